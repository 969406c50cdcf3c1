"""Who had bought or liked what, and the methods fitted on it.

A method is fitted once a month, on everything that was bought or liked before that month, for all products at once.
So a row's score never knows of the purchase that labels it, and it means the same in training and in scoring.
The automatic methods score any history, so they are fitted on a bounded sample and applied on the workers.
"""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np

from propensity.affinity.features.coded_log import UNNAMED_ITEM, CodedLog
from propensity.affinity.features.percentiles import Percentiles, fit, folds_in
from propensity.store.fitted import Arrays, cached_arrays

# With fewer things to buy than this, the purchase counts already say all there is.
FEWEST_ITEMS = 3
FITTED_EVENTS = 10_000_000  # at most, for the automatic methods


class MonthlyFits:
    """Each method's fit for each month, cached on disk."""

    def __init__(self, log: CodedLog, wanted: Sequence[str], cache: Path) -> None:
        """`wanted` has every item that may be scored."""
        self._log = log
        self._wanted = wanted
        self._cache = cache / "affinity"
        self._fits: dict[tuple[str, int], Percentiles] = {}

    def percentiles(self, method: str, month: int) -> Percentiles:
        if (method, month) not in self._fits:
            self._fits[method, month] = self._fit_month(method, month)
        return self._fits[method, month]

    def _fit_month(self, method: str, month: int) -> Percentiles:
        sample = self._log.sample(month, FITTED_EVENTS if folds_in(method) else None)
        least_rating = sample.mean_rating(month)
        is_named = ~np.isin(sample.items, self._log.codes([UNNAMED_ITEM]))
        liked, users, items = sample.take(sample.liked_before(month, least_rating) & is_named).renumbered()
        scored = np.intersect1d(self._log.codes(self._wanted), items if len(items) >= FEWEST_ITEMS else items[:0])
        arrays: Arrays = {}
        if len(scored):
            codes = np.searchsorted(items, scored)
            fitting = partial(fit, method, liked, (len(users), len(items)), codes)
            arrays = cached_arrays(self._cache, [method, liked.digests(), codes.tolist()], fitting)
        return Percentiles(month, least_rating, None if folds_in(method) else users, items, scored, arrays)
