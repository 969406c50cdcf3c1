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
    group: list[str], encoded: Encoded, training: Sample, folds: NDArray[np.int64], held_out: Dataset
) -> Ablation:
    """The same quick model on both sides makes the comparison fair, but its figures are not the blend's."""
    features = [feature.name for feature in encoded.features]
    used = [name for name in group if name in features]
    if not used:
        return Ablation(offered=group, used=[], roc_auc={})
    rest = [name for name in features if name not in used]
    sides = [encoded, encoded.only(rest)] if rest else [encoded]
    with_group, *without = side_by_side(lambda side: _quick_aucs(side, training, folds, held_out), sides)
    if without:
        aucs = {split: AblationAuc(with_group=auc, without=without[0][split]) for split, auc in with_group.items()}
    else:
        aucs = {split: AblationAuc(with_group=auc) for split, auc in with_group.items()}
    return Ablation(offered=group, used=used, roc_auc=aucs)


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
