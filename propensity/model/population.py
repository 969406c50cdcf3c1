"""The latest customers that a build saw, as scores alone: enough to tell what any cutoff would list."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from propensity.evaluation.ranking import Floats

MOST_KEPT = 8_000


@dataclass(frozen=True)
class Population:
    """Customers of equal weight, in the order of their scores, so that nothing says who they are."""

    # Probabilities or uplifts: a row for each channel position, a column for each customer. Rows of a table come
    # with their own channel, and have minus infinity in the others.
    gains: Floats
    count: int  # of the customers that they stand for
    day: int = 0  # on which they would be listed; 0 for a table
    # For logs, the quantiles of the probabilities of the out-of-time rows, who may be quite other customers.
    held_out: Floats = field(default_factory=lambda: np.empty(0))
    # What each is expected to spend; empty unless the model has a spend.
    spends: Floats = field(default_factory=lambda: np.empty(0))

    @classmethod
    def of(cls, gains: Floats, weights: Floats | None, count: int, day: int = 0, spends: Floats | None = None) -> Self:
        order = np.lexsort(np.vstack([gains, gains.max(axis=0)]))
        if weights is not None or len(order) > MOST_KEPT:
            reached = np.cumsum(np.ones(len(order)) if weights is None else weights[order])
            order = order[np.searchsorted(reached, (np.arange(MOST_KEPT) + 0.5) / MOST_KEPT * reached[-1])]
        return cls(gains[:, order], count, day, spends=np.empty(0) if spends is None else spends[order])

    @property
    def has_own_channels(self) -> bool:
        return bool(np.isinf(self.gains).any())

    def arrays(self) -> dict[str, Any]:
        return dict(vars(self))
