"""Features of a customer's own purchases, beyond plain counts."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from propensity.affinity.features.cohort import Cohort
from propensity.affinity.features.series import HALF_LIVES, SEASON

Items = NDArray[np.int32] | None  # a product's codes; None for any purchase
Feature = Callable[[Items, Cohort], NDArray[Any]]


def faded(half_life: int, items: Items, cohort: Cohort) -> NDArray[Any]:
    series = cohort.purchases_of(items)
    return cohort.spread(series, series.faded[:, HALF_LIVES.index(half_life)].round(4), 0)


def usual_gap(items: Items, cohort: Cohort) -> NDArray[Any]:
    series = cohort.purchases_of(items)
    return cohort.spread(series, series.usual_gap, np.nan)


def overdue(items: Items, cohort: Cohort) -> NDArray[Any]:
    """The days since the last purchase, in usual gaps."""
    series = cohort.purchases_of(items)
    return cohort.spread(series, series.last / series.usual_gap, np.nan)


def share_of_visits(items: Items, cohort: Cohort) -> NDArray[Any]:
    """Recent visits count for more."""
    series, visits = cohort.purchases_of(items), cohort.visits
    all_visits = visits.faded[np.searchsorted(visits.keys, series.keys), SEASON]
    return cohort.spread(series, (series.faded[:, SEASON] / all_visits).round(4), 0)


def tenure(items: Items, cohort: Cohort) -> NDArray[Any]:
    series = cohort.purchases_of(items)
    return cohort.spread(series, series.first, np.nan)


def breadth(items: Items, cohort: Cohort) -> NDArray[Any]:
    return np.bincount(cohort.pairs[0], minlength=len(cohort))


def _rhythm(prefix: str) -> dict[str, Feature]:
    counts: dict[str, Feature] = {f"{prefix}_faded_{days}d": partial(faded, days) for days in HALF_LIVES}
    return counts | {f"{prefix}_usual_gap": usual_gap, f"{prefix}_overdue": overdue}


OF_ANY_PURCHASE = _rhythm("history_visits") | {"history_tenure": tenure, "history_breadth": breadth}
OF_THE_PRODUCT = _rhythm("history_product") | {"history_product_share_of_visits": share_of_visits}


def is_zero_without_purchases(name: str) -> bool:
    """The others are unknown then."""
    return not name.endswith(("_usual_gap", "_overdue", "_tenure"))
