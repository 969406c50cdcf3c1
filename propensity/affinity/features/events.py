"""Purchases and ratings as arrays of codes."""

import hashlib
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

Keys = tuple[str, ...]  # of one product's items
DAY_BITS = 16
LAST_DAY = 2**DAY_BITS - 1  # in the year 2149


@dataclass(frozen=True)
class ItemEvents:
    """Purchases and ratings, one for each user, item and day. They are sorted by user and item, latest first."""

    users: NDArray[Any]
    items: NDArray[Any]
    days: NDArray[Any]
    ratings: NDArray[Any]  # NaN for a purchase

    @classmethod
    def of(cls, users: NDArray[Any], rows: pa.Table) -> Self:
        if not len(rows):
            return cls(np.empty(0, np.int32), np.empty(0, np.int32), np.empty(0, np.int32), np.empty(0, np.float32))
        events = cls(users.astype(np.int32), *(rows[name].to_numpy() for name in ("item", "day", "rating")))
        pairs = users.astype(np.int64) * (int(events.items.max()) + 1) + events.items
        return events.take(np.argsort((pairs << DAY_BITS) - events.days.clip(0, LAST_DAY)))

    def take(self, rows: NDArray[Any]) -> Self:
        return replace(self, **{name: values[rows] for name, values in vars(self).items()})

    def known_to(self, users: NDArray[Any], days: NDArray[Any]) -> Self:
        """For each of these users and days, that user's earlier events. Its `users` are places in those arrays."""
        wanted = users.astype(self.users.dtype)
        starts = np.searchsorted(self.users, wanted)
        counts = np.searchsorted(self.users, wanted, side="right") - starts
        places = np.repeat(np.arange(len(users), dtype=np.int32), counts)
        events = np.arange(len(places)) + (starts + counts - np.cumsum(counts))[places]
        is_earlier = self.days[events] < days[places]
        events = events[is_earlier]
        return type(self)(places[is_earlier], self.items[events], self.days[events], self.ratings[events])

    def renumbered(self) -> tuple[Self, NDArray[np.int32], NDArray[np.int32]]:
        """With no gaps in the codes, so that people and things that came later cannot show; and the old codes."""
        users, user_codes = _renumbered(self.users)
        items, item_codes = _renumbered(self.items)
        return replace(self, users=user_codes, items=item_codes), users, items

    def digests(self) -> list[str]:
        return [hashlib.sha256(column.data).hexdigest() for column in (self.users, self.items, self.days)]

    @property
    def are_purchases(self) -> NDArray[np.bool_]:
        return np.asarray(np.isnan(self.ratings))

    def mean_rating(self, month: int) -> float:
        given = self.ratings[(self.days < month) & ~self.are_purchases]
        return float(given.mean(dtype=np.float64)) if len(given) else 0.0

    def liked_before(self, month: int, least_rating: float) -> NDArray[np.bool_]:
        """The purchases, and the ratings of at least this much, from before the month."""
        return (self.days < month) & ~(self.ratings < least_rating)


def _renumbered(codes: NDArray[np.int32]) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    present = np.bincount(codes) > 0
    return np.flatnonzero(present).astype(np.int32), (np.cumsum(present, dtype=np.int32) - 1)[codes]
