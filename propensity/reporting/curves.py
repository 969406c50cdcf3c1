"""Figures at every depth, for one set of held-out rows."""

from typing import Any

import numpy as np

from propensity.evaluation.metrics import response_intervals, wilson
from propensity.evaluation.ranking import Floats, Ranking
from propensity.model.evidence import HeldOut
from propensity.reporting.figures import Deciles, DepthCurve, RecallLevels, Reliability

DEPTHS = np.arange(1, 101) / 100
RECALL_LEVELS = (0.5, 0.8, 0.9, 0.95)


def _rounded(values: Any) -> list[float]:
    return [float(f"{value:.6g}") for value in values]


def depth_curve(
    rows: HeldOut, ranking: Ranking, customers: int, earnings: Floats | None, costs: Floats | None
) -> DepthCurve:
    """Contacts and profit are for as many `customers` as the training data has. `costs` are by channel position.

    `earnings` are what contacting each row would have brought.
    """
    recalls = ranking.recall_at(DEPTHS)
    responders = len(np.unique(rows.customers[rows.labels]))
    low, high = zip(*(wilson(recall, responders) for recall in recalls), strict=True)
    curve = DepthCurve(
        share=_rounded(DEPTHS),
        contacts=_rounded(np.round(DEPTHS * customers)),
        threshold=_rounded(ranking.threshold_at(DEPTHS)),
        recall=_rounded(recalls),
        recall_low=_rounded(low),
        recall_high=_rounded(high),
        precision=_rounded(recalls * ranking.rate / DEPTHS),
        lift=_rounded(recalls / DEPTHS),
        false_positive_rate=_rounded((DEPTHS - recalls * ranking.rate) / (1 - ranking.rate)),
    )
    if earnings is None or costs is None:
        return curve
    # A row in a channel that is not offered would get no contact, so it neither costs nor earns.
    earned = np.nan_to_num(rows.weights * (earnings - costs[rows.channels]))
    if np.isnan(costs[rows.channels]).all():
        return curve
    total = np.append(0, np.cumsum(np.bincount(ranking.steps, earned))) / ranking.rows
    return curve.model_copy(update={"profit": _rounded(customers * np.interp(DEPTHS, ranking.shares, total))})


def recall_levels(ranking: Ranking) -> RecallLevels:
    depths = ranking.shares[np.searchsorted(ranking.recalls, RECALL_LEVELS)]
    return RecallLevels(
        label=[f"{level:.0%}" for level in RECALL_LEVELS],
        share=_rounded(depths),
        lift=_rounded(ranking.recall_at(depths) / depths),
    )


def reliability(ranking: Ranking) -> Reliability:
    predicted, actual = ranking.calibration()
    low, high = response_intervals(actual, np.full(10, 0.1), int(ranking.labels.sum()))
    return Reliability(predicted=_rounded(predicted), actual=_rounded(actual), low=_rounded(low), high=_rounded(high))


def deciles(ranking: Ranking) -> Deciles:
    groups = reliability(ranking)
    lift = _rounded(ranking.calibration()[1] / ranking.rate)
    return Deciles(decile=list(range(1, 11)), lift=lift, **groups.to_dict())
