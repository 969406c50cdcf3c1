"""What there is to say of a run of purchase days: how many, how recent, how regular."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from propensity.affinity.features.events import LAST_DAY

HALF_LIVES = (7, 30, 120)  # in days
WEEK, MONTH, SEASON = range(3)
FADING = 0.5 ** (np.arange(LAST_DAY + 1)[:, None] / HALF_LIVES)  # what a purchase of each age still counts for


@dataclass(frozen=True)
class Series:
    """One entry for each key that has any purchase."""

    keys: NDArray[np.int64]  # ascending
    count: NDArray[np.int64]
    last: NDArray[Any]  # the age of the latest, in days
    first: NDArray[Any]
    faded: NDArray[np.float64]  # the count at each half-life, a column for each

    @classmethod
    def of(cls, keys: NDArray[np.int64], ages: NDArray[Any]) -> Self:
        """From purchases that are sorted by key, latest first."""
        starts = np.flatnonzero(np.diff(keys, prepend=-1))
        count = np.diff(starts, append=len(keys))
        faded = np.add.reduceat(FADING.take(ages, axis=0), starts)
        return cls(keys[starts], count, ages[starts], ages[starts + count - 1], faded)

    def take(self, entries: NDArray[Any]) -> Self:
        return replace(self, **{name: values[entries] for name, values in vars(self).items()})

    @property
    def usual_gap(self) -> NDArray[np.float64]:
        """The mean number of days between purchases; NaN after only one."""
        return (self.first - self.last) / np.where(self.count > 1, self.count - 1, np.nan)
