"""One month's fit of one method, as each customer's percentile for each item: raw scores grow as histories lengthen."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from propensity.affinity.features.events import ItemEvents

# These fold in: they can score a history that they were not fitted on.
AUTOMATIC = ("ease", "svd")
STEPS = 50_000  # of a percentile
RANKED_USERS = 200_000  # among whom the percentiles are found
Arrays = dict[str, NDArray[Any]]


def folds_in(method: str) -> bool:
    return method.partition(":")[0] in AUTOMATIC


def array_names(method: str) -> tuple[str, ...]:
    """What `fit` returns for this method."""
    return ("weights", "spans", "ranks") if folds_in(method) else ("percentiles",)


def fit(method: str, events: list[NDArray[Any]], shape: tuple[int, int], wanted: NDArray[Any]) -> Arrays:
    """With a row for each wanted item: what each item in a history adds to its score, or else each user's percentile."""
    from propensity.affinity.interactions import Interactions
    from propensity.affinity.methods import make_method

    users, items, days = events
    fitted = make_method(method).fit(Interactions(users, items, shape, times=days))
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


class Histories:
    """What some users of one part had before a month. Their matrix is built once, for every method and product."""

    def __init__(self, users: NDArray[Any], first: int, events: ItemEvents, month: int) -> None:
        """`users` and those of `events` are counted from the position `first`."""
        self.users = users
        self.first = first
        self._events = events
        self._month = month
        self._matrices: dict[tuple[float, bytes], Any] = {}

    def matrix(self, items: NDArray[Any], least_rating: float) -> Any:
        """A row for each of `users` and a column for each of `items`: 1 where they bought or liked it."""
        key = least_rating, items.tobytes()
        if key not in self._matrices:
            self._matrices[key] = self._build(items, least_rating)
        return self._matrices[key]

    def _build(self, items: NDArray[Any], least_rating: float) -> Any:
        from scipy import sparse

        events = self._events
        is_wanted = np.zeros(max(self.users.max(), events.users.max()) + 1, bool)
        is_wanted[self.users] = True
        columns = np.full(max(items[-1], events.items.max()) + 1, -1, np.int32)
        columns[items] = np.arange(len(items))
        rows = np.flatnonzero(is_wanted[events.users] & events.liked_before(self._month, least_rating))
        rows = rows[columns[events.items[rows]] >= 0]
        cells = events.users[rows], columns[events.items[rows]]
        owned = sparse.csr_array((np.ones(len(rows), np.float32), cells), shape=(len(is_wanted), len(items)))
        owned.data[:] = 1
        return owned[self.users]


@dataclass(frozen=True)
class Percentiles:
    """A fit for some items, of which a user's best counts."""

    least_rating: float  # that counts as liking
    users: NDArray[Any] | None  # those that were fitted, if no others can be scored
    items: NDArray[Any]  # those that were fitted, ascending
    keys: list[str]  # of the items that are scored
    arrays: Arrays  # with a row for each key

    def only(self, keys: tuple[str, ...]) -> Self | None:
        """None if nobody had bought any of these items before the month."""
        fitted = [key for key in keys if key in self.keys]
        if not fitted:
            return None
        rows = [self.keys.index(key) for key in fitted]
        return replace(self, keys=fitted, arrays={name: array[rows] for name, array in self.arrays.items()})

    def of(self, histories: Histories) -> NDArray[np.float32]:
        """Whoever has no history gets NaN."""
        if self.users is None:
            owned = histories.matrix(self.items, self.least_rating)
            has_history = np.diff(owned.indptr) > 0
            scores = owned @ np.ascontiguousarray(self.arrays["weights"].T)
            ranks = _ranked(scores.T, self.arrays)
        else:
            positions = histories.first + histories.users
            places = np.searchsorted(self.users, positions).clip(max=len(self.users) - 1)
            has_history = self.users[places] == positions
            ranks = self.arrays["percentiles"][:, places]
        return np.where(has_history, ranks.max(axis=0) / STEPS, np.nan).astype(np.float32)
