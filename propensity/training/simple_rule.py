"""The rule to beat: what a good analyst would do with recency and frequency, and no model."""

import re
from dataclasses import dataclass
from itertools import product as pairs_of

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from propensity.dataset.sample import Dataset
from propensity.dataset.splits import TEST, TRAIN
from propensity.evaluation.ranking import Floats, Ranking
from propensity.model.features import floats
from propensity.model.record import SimpleRule

_RECENCY = re.compile(r"(?i)recency|days.?(since|ago)|since.?last|last.?(purchase|order|visit)")
_FREQUENCY = re.compile(r"(?i)frequency|(^|[\W_])(count|orders|purchases|visits|transactions|trips|baskets)([\W_]|$)")
_MONEY = re.compile(r"(?i)spend|amount|value|revenue|_sum_|_mean_")
MOST_ROWS = 20_000
FINALISTS = 3  # of each kind of column
RECENCY_WEIGHTS = (0.1, 0.3, 0.5, 0.7, 0.9)


@dataclass(frozen=True)
class RankRule:
    """Customers in the order of a weighted sum of their ranks in one or two columns."""

    weights: dict[str, float]  # by column, recency first; negative where low values come first
    recency: str | None  # the column in which unknown means longest ago; in any other it means none

    def scores(self, features: pa.Table, row_weights: Floats) -> Floats:
        ranks = [_ranks(features, name, name == self.recency, row_weights) for name in self.weights]
        return np.array(list(self.weights.values())) @ np.array(ranks)


def _ranks(features: pa.Table, name: str, is_recency: bool, row_weights: Floats) -> Floats:
    """The share of the rows that have a lower value, with half of those that tie."""
    values = floats(features[name]).astype(float)
    values[np.isnan(values)] = np.inf if is_recency else -np.inf
    _, steps = np.unique(values, return_inverse=True)
    shares = np.bincount(steps, row_weights) / row_weights.sum()
    return (np.cumsum(shares) - shares / 2)[steps]


def _columns(dataset: Dataset) -> tuple[list[str], list[str]]:
    """Those that say how long ago, and those that say how often."""
    numbers = [name for name, kind in dataset.kinds.items() if kind == "number"]
    recency = [name for name, kind in dataset.kinds.items() if kind == "date"]
    recency += [name for name in numbers if _RECENCY.search(name)]
    counts = [name for name in numbers if _FREQUENCY.search(name) and not _MONEY.search(name)]
    return recency, [name for name in counts if name not in recency]


def fit_simple_rule(dataset: Dataset, rows: NDArray[np.bool_]) -> RankRule | None:
    """The columns, directions and weights that rank these rows best. With neither kind of column, the best number."""
    chosen = np.flatnonzero(rows)[:MOST_ROWS]
    sample = dataset.sample.take(chosen)
    recency, frequency = _columns(dataset)
    names = recency + frequency or [name for name, kind in dataset.kinds.items() if kind != "category"]
    if not names or len(np.unique(sample.labels)) < 2:
        return None
    features = dataset.features.select(names).take(chosen)
    ranks = {name: _ranks(features, name, name in recency, sample.weights) for name in names}

    def auc(weights: dict[str, float]) -> float:
        scores = np.sum([weight * ranks[name] for name, weight in weights.items()], axis=0)
        return Ranking(scores, sample.labels, sample.weights).roc_auc()

    alone = {name: auc({name: 1}) for name in names}
    signs = {name: 1.0 if alone[name] >= 0.5 else -1.0 for name in names}
    strongest = sorted(names, key=lambda name: -abs(alone[name] - 0.5))
    candidates = [{strongest[0]: signs[strongest[0]]}]
    finalists = ([name for name in strongest if name in kind][:FINALISTS] for kind in (recency, frequency))
    for how_recent, how_often in pairs_of(*finalists):
        for weight in RECENCY_WEIGHTS:
            candidates.append({how_recent: signs[how_recent] * weight, how_often: signs[how_often] * (1 - weight)})
    best = max(candidates, key=auc)
    return RankRule(best, next((name for name in best if name in recency), None))


def simple_rule(dataset: Dataset) -> SimpleRule | None:
    """For the report: fitted on the training rows, and judged on the test rows."""
    rule = fit_simple_rule(dataset, dataset.sample.splits == TRAIN)
    in_test = dataset.sample.splits == TEST
    test = dataset.sample.take(in_test)
    if rule is None or len(np.unique(test.labels)) < 2:
        return None
    column, *frequency = rule.weights
    scores = rule.scores(dataset.features.select(list(rule.weights)).filter(in_test), test.weights)
    roc_auc = Ranking(scores, test.labels, test.weights).roc_auc()
    return SimpleRule(
        column=column, frequency=next(iter(frequency), None), is_recency=bool(rule.recency), roc_auc=roc_auc
    )
