"""One month's fit of one method, as each customer's percentile for each item: raw scores grow as histories lengthen."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from propensity.affinity.features.cohort import Cohort
from propensity.affinity.features.events import ItemEvents
from propensity.store.fitted import Arrays

# These fold in: they can score a history that they were not fitted on.
AUTOMATIC = ("ease", "svd")
STEPS = 50_000  # of a percentile
RANKED_USERS = 200_000  # among whom the percentiles are found


def folds_in(method: str) -> bool:
    return method.partition(":")[0] in AUTOMATIC


def fit(method: str, events: ItemEvents, shape: tuple[int, int], wanted: NDArray[Any]) -> Arrays:
    """With a row for each wanted item: what each item in a history adds to its score, or else each user's percentile."""
    from propensity.affinity.interactions import Interactions
    from propensity.affinity.methods import make_method

    fitted = make_method(method).fit(Interactions(events.users, events.items, shape, times=events.days))
    if folds_in(method):
        weights = fitted.history_weights(wanted)[:, :-1]  # less the stand-in for unknown items
        grid = fitted.owned[: min(shape[0], RANKED_USERS), :-1] @ np.ascontiguousarray(weights.T)
    else:
        grid = fitted.score_grid(np.arange(shape[0]), wanted)
    grid = np.ascontiguousarray(grid.T)
    spans = np.column_stack([grid.min(axis=1), grid.max(axis=1)])
    # Counting into fine, even steps takes a tenth of the time of sorting.
    counts = np.array(
        [np.bincount(_steps(row, span), minlength=STEPS + 1) for row, span in zip(grid, spans, strict=True)]
    )
    ranks = (np.cumsum(counts, axis=1) - counts / 2) * (STEPS / grid.shape[1])
    scale = {"spans": spans, "ranks": ranks.astype(np.uint16)}
    return scale | {"weights": weights} if folds_in(method) else {"percentiles": _ranked(grid, scale)}


def _ranked(scores: NDArray[Any], scale: Arrays) -> NDArray[np.uint16]:
    by_item = zip(scores, scale["spans"], scale["ranks"], strict=True)
    return np.array([ranks[_steps(row, span)] for row, span, ranks in by_item])


def _steps(scores: NDArray[Any], span: NDArray[Any]) -> NDArray[np.intp]:
    return ((scores - span[0]) * (STEPS / (span[1] - span[0] or 1))).clip(0, STEPS).astype(np.intp)


@dataclass(frozen=True)
class Percentiles:
    """A fit for some items, of which a user's best counts."""

    month: int  # its first day
    least_rating: float  # that counts as liking
    users: NDArray[Any] | None  # those that were fitted, if no others can be scored
    items: NDArray[Any]  # those that were fitted, ascending
    scored: NDArray[Any]  # the items that are scored, ascending
    arrays: Arrays  # with a row for each of those

    def only(self, items: NDArray[Any]) -> Self:
        rows = np.flatnonzero(np.isin(self.scored, items))
        arrays = {name: array[rows] for name, array in self.arrays.items()}
        return replace(self, scored=self.scored[rows], arrays=arrays)

    def __call__(self, cohort: Cohort) -> NDArray[np.float32]:
        """NaN for whoever has no history, and for all if nobody had bought these items before the month."""
        if not len(self.scored):
            return np.full(len(cohort), np.nan, np.float32)
        if self.users is None:
            key = "owned", self.month, self.least_rating, self.items.tobytes()
            owned = cohort.shared(key, partial(self._owned, cohort))
            has_history = np.diff(owned.indptr) > 0
            scores = owned @ np.ascontiguousarray(self.arrays["weights"].T)
            ranks = _ranked(scores.T, self.arrays)
        else:
            places = np.searchsorted(self.users, cohort.positions).clip(max=len(self.users) - 1)
            has_history = self.users[places] == cohort.positions
            ranks = self.arrays["percentiles"][:, places]
        return np.where(has_history, ranks.max(axis=0) / STEPS, np.nan).astype(np.float32)

    def _owned(self, cohort: Cohort) -> Any:
        """A row for each of the cohort and a column for each fitted item: 1 where they bought or liked it."""
        from scipy import sparse

        events = cohort.events
        columns = np.full(events.items.max(initial=self.items[-1]) + 1, -1, np.int32)
        columns[self.items] = np.arange(len(self.items))
        rows = np.flatnonzero(events.liked_before(self.month, self.least_rating) & (columns[events.items] >= 0))
        cells = events.users[rows], columns[events.items[rows]]
        owned = sparse.csr_array((np.ones(len(rows), np.float32), cells), shape=(len(cohort), len(self.items)))
        owned.data[:] = 1
        return owned
