"""One month's fit of one method, as each customer's percentile for each item: raw scores grow as histories lengthen."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

STEPS = 50_000  # of a percentile
RANKED_USERS = 200_000  # among whom the percentiles are found
Arrays = dict[str, NDArray[Any]]
# What a fit consists of, by whether the method can score a history that it was not fitted on.
ARRAYS = {True: ("weights", "spans", "ranks"), False: ("percentiles",)}


@dataclass(frozen=True)
class Seen:
    """Purchases and ratings, one for each user, item and day."""

    users: NDArray[Any]
    items: NDArray[Any]
    days: NDArray[Any]
    ratings: NDArray[Any]  # NaN for a purchase

    def mean_rating(self, month: int) -> float:
        given = self.ratings[(self.days < month) & ~np.isnan(self.ratings)]
        return float(given.mean(dtype=np.float64)) if len(given) else 0.0

    def known(self, month: int, liked: float) -> NDArray[np.bool_]:
        """What was bought or liked before the month."""
        return (self.days < month) & ~(self.ratings < liked)


def fit(
    method: str, events: list[NDArray[Any]], shape: tuple[int, int], wanted: NDArray[Any], folds_in: bool
) -> Arrays:
    """With a row for each wanted item: what each item in a history adds to its score, or else each user's percentile."""
    from propensity.affinity.interactions import Interactions
    from propensity.affinity.methods import make_method

    fitted = make_method(method).fit(Interactions(events[0], events[1], shape, times=events[2]))
    if folds_in:
        weights = fitted.history_weights(wanted)[:, :-1]  # less the stand-in for unknown items
        grid = fitted.owned[: min(shape[0], RANKED_USERS), :-1] @ np.ascontiguousarray(weights.T)
    else:
        grid = fitted.score_grid(np.arange(shape[0]), wanted)
    grid = np.ascontiguousarray(grid.T)
    spans = np.column_stack([grid.min(axis=1), grid.max(axis=1)])
    # Counting into fine, even steps takes a tenth of the time of sorting.
    counts = np.array([np.bincount(_steps(*own), minlength=STEPS + 1) for own in zip(grid, spans, strict=True)])
    ranks = (np.cumsum(counts, axis=1) - counts / 2) * (STEPS / grid.shape[1])
    scale = {"spans": spans, "ranks": ranks.astype(np.uint16)}
    return scale | {"weights": weights} if folds_in else {"percentiles": _ranked(grid, scale)}


def _ranked(scores: NDArray[Any], scale: Arrays) -> NDArray[np.uint16]:
    by_item = zip(scores, scale["spans"], scale["ranks"], strict=True)
    return np.array([ranks[_steps(own, span)] for own, span, ranks in by_item])


def _steps(scores: NDArray[Any], span: NDArray[Any]) -> NDArray[np.intp]:
    return ((scores - span[0]) * (STEPS / (span[1] - span[0] or 1))).clip(0, STEPS).astype(np.intp)


@dataclass(frozen=True)
class Percentiles:
    """For the items of one product, of which the best counts."""

    month: int
    liked: float
    users: NDArray[Any] | None  # those that were fitted, if no others can be scored
    items: NDArray[Any]  # those that were fitted, ascending
    fitted: Arrays

    def of(self, users: NDArray[Any], first: int, seen: Seen) -> NDArray[np.float32]:
        """`users` and those of `seen` are counted from `first`. Whoever has no history gets NaN."""
        if self.users is None:
            has_history, scores = self._folded_in(users, seen)
            found = _ranked(scores, self.fitted)
        else:
            places = np.searchsorted(self.users, first + users).clip(max=len(self.users) - 1)
            has_history, found = self.users[places] == first + users, self.fitted["percentiles"][:, places]
        return np.where(has_history, found.max(axis=0) / STEPS, np.nan).astype(np.float32)

    def _folded_in(self, users: NDArray[Any], seen: Seen) -> tuple[NDArray[np.bool_], NDArray[np.float32]]:
        from scipy import sparse

        is_wanted = np.zeros(max(users.max(), seen.users.max()) + 1, bool)
        is_wanted[users] = True
        places = np.full(max(self.items[-1], seen.items.max()) + 1, -1, np.int32)
        places[self.items] = np.arange(len(self.items))
        rows = np.flatnonzero(is_wanted[seen.users] & seen.known(self.month, self.liked))
        rows = rows[places[seen.items[rows]] >= 0]
        cells = seen.users[rows], places[seen.items[rows]]
        owned = sparse.csr_array((np.ones(len(rows), np.float32), cells), shape=(len(is_wanted), len(self.items)))
        owned.data[:] = 1
        return np.diff(owned.indptr)[users] > 0, (owned @ np.ascontiguousarray(self.fitted["weights"].T))[users].T
