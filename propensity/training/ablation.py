"""What a group of features adds: one quick model with them and one without, on the held-out rows."""

import numpy as np
from numpy.typing import NDArray

from propensity.dataset.sample import Dataset, Sample
from propensity.dataset.splits import OOT, SPLIT_NAMES, TEST
from propensity.evaluation.ranking import Ranking
from propensity.model.features import encode
from propensity.model.record import Ablation, AblationAuc
from propensity.tables.threads import side_by_side
from propensity.training.boosters import Rows, catboost_booster, catboost_settings
from propensity.training.encoding import Encoded
from propensity.training.selector import balanced_rows

MOST_RESPONDERS = 5_000


def ablate(
    groups: list[list[str]], encoded: Encoded, training: Sample, folds: NDArray[np.int64], held_out: Dataset
) -> list[Ablation]:
    """The same quick model on both sides makes the comparison fair, but its figures are not the blend's."""
    features = tuple(feature.name for feature in encoded.features)
    rests = [tuple(name for name in features if name not in group) for group in groups]
    sides = [side for side in dict.fromkeys([features, *rests]) if side] if set(rests) != {features} else []
    fitted = side_by_side(lambda side: _quick_aucs(encoded.only(side), training, folds, held_out), sides)
    aucs = dict(zip(sides, fitted, strict=True))
    ablations = []
    for group, rest in zip(groups, rests, strict=True):
        used = [name for name in group if name in features]
        by_split = {}
        for split, auc in aucs[features].items() if used else ():
            by_split[split] = (
                AblationAuc(with_group=auc, without=aucs[rest][split]) if rest else AblationAuc(with_group=auc)
            )
        ablations.append(Ablation(offered=group, used=used, roc_auc=by_split))
    return ablations


def _quick_aucs(encoded: Encoded, training: Sample, folds: NDArray[np.int64], held_out: Dataset) -> dict[str, float]:
    """For each held-out split that has both outcomes."""
    used = balanced_rows(training.labels, MOST_RESPONDERS)
    train, stop_on = (
        Rows(encoded.bins, training.labels).take(used[part]) for part in (folds[used] > 0, folds[used] == 0)
    )
    settings = catboost_settings(depth=4, rate=0.15, l2=20, seed=0) | {"num_trees": 200}
    model = catboost_booster(settings, train, stop_on, 1).model
    scores = model.score(encode(encoded.features, held_out.features, held_out.days)[0])
    sample = held_out.sample
    aucs = {}
    for split in (TEST, OOT):
        rows = sample.splits == split
        if len(np.unique(sample.labels[rows])) == 2:
            aucs[SPLIT_NAMES[split]] = Ranking(scores[rows], sample.labels[rows], sample.weights[rows]).roc_auc()
    return aucs
