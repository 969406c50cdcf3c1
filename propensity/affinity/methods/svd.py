"""Truncated SVD: of who has what, or of ratings less their user and item means."""

import numpy as np
from pydantic import Field
from scipy import linalg

from propensity.affinity.base import Settings
from propensity.affinity.interactions import Codes, Floats, Interactions, Matrix, refilled
from propensity.affinity.kernels import dense_dots
from propensity.affinity.methods.biases import user_and_item_means
from propensity.affinity.methods.factors import FactorModel

SPARE_FACTORS = 8  # a few more than are wanted make the wanted ones settle sooner
POWER_STEPS = 5


class SvdSettings(Settings):
    """The settings of `svd`."""

    factors: int = Field(24, ge=1, le=1000)
    refills: int = Field(40, ge=0, description="How often missing ratings are filled in from the last fit.")


class Svd(FactorModel):
    """Factors from the leading singular vectors."""

    Options = SvdSettings
    predicts_ratings = True

    def _fit(self, events: Interactions) -> None:
        rank = self._narrowed(self.settings.factors)
        if events.ratings is None:
            basis = item_directions(self.owned, rank, self.seed)
            self._keep(self.owned @ basis[:, :rank], basis[:, :rank])
            return
        user_bias, item_bias, left = user_and_item_means(events, events.ratings)
        self._keep(*self._completed(events.averages(left), rank), user_bias, item_bias)

    def history_weights(self, items: Codes) -> Floats:
        return self.item_factors[items] @ self.item_factors.T if self.levels is None else super().history_weights(items)

    def _completed(self, matrix: Matrix, rank: int) -> tuple[Floats, Floats]:
        """Soft-impute. A gap is not a zero, so gaps take the last fit's values and the SVD is taken again."""
        basis = item_directions(matrix, rank, self.seed)
        rows: Codes = np.repeat(np.arange(matrix.shape[0], dtype=np.int32), np.diff(matrix.indptr))
        users, items = np.zeros((matrix.shape[0], 1), np.float32), np.zeros((matrix.shape[1], 1), np.float32)
        for _ in range(self.settings.refills + 1):
            errors = refilled(matrix, matrix.data - dense_dots(users, items, rows, matrix.indices))
            image = errors @ basis + users @ (items.T @ basis)
            basis, sizes = _directions(errors.T @ image + items @ (users.T @ image))
            # The first singular value that is left out shows what noise alone would give.
            noise = sizes[min(rank, len(sizes) - 1)]
            shrinkage = np.maximum(1 - noise / np.maximum(sizes[:rank], 1e-12), 0)
            projected = errors @ basis[:, :rank] + users @ (items.T @ basis[:, :rank])
            users, items = projected * np.sqrt(shrinkage), basis[:, :rank] * np.sqrt(shrinkage)
        return users, items


def item_directions(matrix: Matrix, rank: int, seed: int) -> Floats:
    """The leading right singular vectors, and the spare ones after them."""
    basis = np.random.default_rng(seed).standard_normal((matrix.shape[1], rank + SPARE_FACTORS), np.float32)
    for _ in range(POWER_STEPS):
        basis, _ = _directions(matrix.T @ (matrix @ basis))
    return basis


def _directions(twice_multiplied: Floats) -> tuple[Floats, Floats]:
    """One step of subspace iteration: the items' singular vectors, and the singular values."""
    basis, squares, _ = linalg.svd(twice_multiplied, full_matrices=False)
    return np.ascontiguousarray(basis), np.sqrt(squares)
