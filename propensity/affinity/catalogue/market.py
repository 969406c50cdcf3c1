"""The catalogue as it stood on one day: what sells, what is rising, and what is bought with what."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from propensity.affinity.features.events import Keys
from propensity.store.fitted import Arrays


@dataclass(frozen=True)
class Offer:
    """A question for the catalogue model: who will buy any of these items within so many days?"""

    keys: Keys
    window: int
    repeat_after: int  # the days for which a buyer is not among those asked about


@dataclass(frozen=True)
class Standing:
    """One product's place in the market."""

    inputs: NDArray[np.float32]
    share_of_visits: NDArray[Any]  # at each half-life
    share_of_new_items: NDArray[Any]  # likewise, of the items that customers bought for the first time
    taste_weights: NDArray[np.float32]  # a row for each best seller


@dataclass(frozen=True)
class Market:
    """Arrays by item have one more entry, for the items that it does not know."""

    day: int
    first_day: int  # of the log
    items: NDArray[np.int32]  # the log's codes, ascending
    popularity: NDArray[Any]  # by item, against that of the items in the average history
    trend: NDArray[Any]
    best_sellers: NDArray[np.int32]  # places in `items`, most buyers first
    standings: Sequence[Standing]  # of the first few best sellers, and then of the products that were asked for

    @classmethod
    def of(cls, day: int, items: NDArray[np.int32], arrays: Arrays) -> Self:
        by_product = (arrays[name] for name in Standing.__dataclass_fields__)
        standings = [Standing(*values) for values in zip(*by_product, strict=True)]
        first_day = int(arrays["first_day"][0])
        return cls(day, first_day, items, arrays["popularity"], arrays["trend"], arrays["best_sellers"], standings)

    def places(self, items: NDArray[Any]) -> NDArray[Any]:
        """Of the log's codes, in the arrays by item."""
        place_of = np.full(items.max(initial=self.items[-1]) + 1, len(self.items), np.int32)
        place_of[self.items] = np.arange(len(self.items))
        return place_of[items]
