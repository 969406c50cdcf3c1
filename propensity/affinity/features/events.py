"""Purchases and ratings as arrays of codes."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray


@dataclass(frozen=True)
class ItemEvents:
    """Purchases and ratings, one for each user, item and day."""

    users: NDArray[Any]
    items: NDArray[Any]
    days: NDArray[Any]
    ratings: NDArray[Any]  # NaN for a purchase

    @classmethod
    def of(cls, users: NDArray[Any], rows: pa.Table) -> Self:
        return cls(users, rows["item"].to_numpy(), rows["day"].to_numpy(), rows["rating"].to_numpy())

    def mean_rating(self, month: int) -> float:
        given = self.ratings[(self.days < month) & ~np.isnan(self.ratings)]
        return float(given.mean(dtype=np.float64)) if len(given) else 0.0

    def liked_before(self, month: int, least_rating: float) -> NDArray[np.bool_]:
        """The purchases, and the ratings of at least this much, from before the month."""
        return (self.days < month) & ~(self.ratings < least_rating)
