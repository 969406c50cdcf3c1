"""Some customers, each on a day, with what they had bought before it."""

from collections.abc import Callable, Hashable
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from propensity.affinity.features.events import DAY_BITS, LAST_DAY, ItemEvents
from propensity.affinity.features.series import Series


class Cohort:
    """Its rows are counted from 0. What several columns need is worked out once."""

    def __init__(self, events: ItemEvents, days: NDArray[Any], positions: NDArray[Any]) -> None:
        """The users of `events` are its rows. `positions` are the same customers' numbers in the whole log."""
        self.events = events
        self.days = days
        self.positions = positions
        self._shared: dict[Hashable, Any] = {}
        self._last_product: tuple[bytes, Series] | None = None

    def __len__(self) -> int:
        return len(self.days)

    def shared[T](self, key: Hashable, make: Callable[[], T]) -> T:
        if key not in self._shared:
            self._shared[key] = make()
        return self._shared[key]

    @cached_property
    def _purchases(self) -> tuple[NDArray[np.int64], NDArray[Any], NDArray[Any]]:
        """Each one's row, item and age in days."""
        are_purchases = self.events.are_purchases
        events = self.events if are_purchases.all() else self.events.take(are_purchases)
        ages = np.minimum(self.days[events.users] - events.days, LAST_DAY)
        return events.users.astype(np.int64), events.items, ages

    @cached_property
    def pairs(self) -> tuple[NDArray[np.int64], NDArray[np.int64], Series]:
        """The purchases of each item by each row: the rows, the items and their series."""
        rows, items, ages = self._purchases
        series = Series.of((rows << 32) + items, ages)
        return series.keys >> 32, series.keys & (2**32 - 1), series

    @cached_property
    def _row_ages(self) -> NDArray[np.int64]:
        rows, _, ages = self._purchases
        return (rows << DAY_BITS) + ages

    @cached_property
    def visits(self) -> Series:
        """By row, the days on which it bought anything."""
        return _by_row(self._row_ages)

    @cached_property
    def _by_item(self) -> tuple[NDArray[Any], NDArray[np.int64]]:
        order = np.argsort(self._purchases[1])
        return self._purchases[1][order], self._row_ages[order]

    def purchases_of(self, items: NDArray[np.int32] | None) -> Series:
        """By row, the days on which it bought any of these items; None stands for all."""
        if items is None:
            return self.visits
        if not self._last_product or self._last_product[0] != items.tobytes():
            sorted_items, row_ages = self._by_item
            ranges = zip(np.searchsorted(sorted_items, items), np.searchsorted(sorted_items, items + 1), strict=True)
            bought = np.concatenate([row_ages[:0], *(row_ages[start:stop] for start, stop in ranges)])
            self._last_product = items.tobytes(), _by_row(bought)
        return self._last_product[1]

    def spread(self, series: Series, values: NDArray[Any], otherwise: float) -> NDArray[Any]:
        """The values of a series that is keyed by row, for every row."""
        for_all = np.full((len(self), *values.shape[1:]), otherwise, np.result_type(values, otherwise))
        for_all[series.keys] = values
        return for_all


Column = Callable[[Cohort], NDArray[Any]]  # a value for each row, NaN where unknown


def _by_row(row_ages: NDArray[np.int64]) -> Series:
    ordered = np.sort(row_ages)  # several times faster than np.unique, which hashes
    distinct = ordered[np.diff(ordered, prepend=-1) > 0]
    return Series.of(distinct >> DAY_BITS, distinct & LAST_DAY)
