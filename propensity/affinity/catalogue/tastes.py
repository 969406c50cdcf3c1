"""What each best seller in a history says of another product, by four kinds of collaborative filtering.

Each is a rough view, and they err differently, so together they say more than the best one.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from propensity.affinity.interactions import Matrix
from propensity.affinity.methods.ease import gram_matrix

PENALTY, PENALTY_BY_SIZE = 150, 0.3
# How many directions of taste are kept, and how far popular items are scaled down first.
BROAD, NARROW = (24, 0.1), (8, 0.5)
POWER_STEPS = 6


class Tastes:
    """Fitted on a matrix of customers by best sellers."""

    def __init__(self, owned: Matrix) -> None:
        self.together = gram_matrix(owned)
        sizes = self.together.diagonal()
        self._inverse = np.linalg.inv(self.together + np.diag(PENALTY + PENALTY_BY_SIZE * sizes))
        self._directions = [self._main_directions(count, (sizes + 20) ** -power) for count, power in (BROAD, NARROW)]
        self._company = self.together.sum(axis=1) - sizes

    def _main_directions(self, count: int, scales: NDArray[Any]) -> NDArray[Any]:
        """Scaled so that `directions @ directions.T` regresses a product on them."""
        scaled = self.together * scales * scales[:, None]
        basis = np.random.default_rng(0).standard_normal((len(scaled), count))
        for _ in range(POWER_STEPS):
            basis = np.linalg.qr(scaled @ basis)[0]
        spreads, turns = np.linalg.eigh(basis.T @ scaled @ basis)
        return np.asarray(scales[:, None] * (basis @ turns) / np.sqrt(np.abs(spreads) + 1e-3))

    def weights(
        self, together: NDArray[Any], means: NDArray[Any], own: Sequence[NDArray[Any]], scale: int = 1
    ) -> NDArray[np.float32]:
        """By product, best seller and kind. A product's `own` columns say nothing of it.

        `together` has a column for each product: how much of each best seller its buyers had. `means` is how much of
        the product the average customer had. They were counted among `scale` times as many customers as were fitted.
        """
        others = np.ones(together.shape, bool)
        ridge = self._inverse @ together
        for product, columns in enumerate(own):
            others[columns, product] = False
            # As if those columns had been left out of the regression, which is what EASE does.
            inverse = self._inverse[:, columns]
            ridge[:, product] -= inverse @ np.linalg.solve(inverse[columns], ridge[columns, product])
        regressions = [ridge, *(directions @ (directions.T @ together) for directions in self._directions)]
        by_chance = np.outer(self._company, (together * others).sum(axis=0)) / max(self._company.sum(), 1)
        lifts = np.log((together + 2) / (by_chance + 2))
        kinds = np.array([*(regression / (scale * means) for regression in regressions), lifts]) * others
        return np.ascontiguousarray(kinds.T, np.float32)
