"""What a group of features adds: one quick model with them and one without, on the held-out rows."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from propensity.dataset.sample import Dataset, Sample
from propensity.dataset.splits import OOT, SPLIT_NAMES, TEST
from propensity.evaluation.ranking import Ranking
from propensity.model.features import encode
from propensity.training.boosters import catboost_settings, fit_catboost
from propensity.training.encoding import Encoded

MOST_ROWS = 60_000


def ablate(
    names: list[str], encoded: Encoded, known: Sample, folds: NDArray[np.int64], others: Dataset
) -> dict[str, Any]:
    """ROC AUC by split. The same quick model on both sides makes the comparison fair, not the figures the blend's."""
    everything = [feature.name for feature in encoded.features]
    used, found = [name for name in names if name in everything], dict[str, Any]()
    early = np.arange(len(known)) < MOST_ROWS
    fit, stop = early & (folds > 0), early & (folds == 0)
    for side, kept in {"with": everything, "without": [name for name in everything if name not in used]}.items():
        if not used or not kept:
            break
        part, settings = (
            encoded.only(kept),
            catboost_settings(depth=4, rate=0.12, l2=20, seed=0) | {"num_trees": 300, "od_wait": 20},
        )
        model = fit_catboost(settings, part.bins[:, fit], known.labels[fit], (part.bins[:, stop], known.labels[stop]))
        scores, sample = model.score(encode(part.features, others.features, others.days)[0]), others.sample
        for split in (TEST, OOT):
            if len(np.unique(sample.labels[rows := sample.splits == split])) == 2:
                found.setdefault(SPLIT_NAMES[split], {})[side] = Ranking(
                    scores[rows], sample.labels[rows], sample.weights[rows]
                ).roc_auc()
    return {"offered": names, "used": used, "roc_auc": found}
