"""Scoring for every method that ends as a vector and a bias for each user and item."""

import numpy as np

from propensity.affinity.base import Method
from propensity.affinity.interactions import Array, Codes, Days, Floats, Matrix
from propensity.affinity.kernels import dense_dots
from propensity.specs.errors import InputError


class FactorModel(Method):
    """A method whose score is a dot product of user and item factors, plus their biases."""

    def _keep(self, users: Array, items: Array, user_bias: Array | float = 0, item_bias: Array | float = 0) -> None:
        if not (np.isfinite(users).all() and np.isfinite(items).all()):
            raise InputError(f'Method "{self.name}": the fit ran away. Lower its learning_rate, or use its defaults.')
        self.user_factors = np.ascontiguousarray(users, np.float32)
        self.item_factors = np.ascontiguousarray(items, np.float32)
        self.user_bias = np.full(len(users), user_bias, np.float32)
        self.item_bias = np.full(len(items), item_bias, np.float32)

    def _narrowed(self, factors: int) -> int:
        """With more factors than the data can fill, a model copies what each user has and says nothing of the rest."""
        users = self.known_users.sum()
        items = self.known_items.sum()
        events = self.owned.nnz
        supported = max(4, events / users, (events / items) ** 0.5)
        return round(min(factors, min(users, items) ** 0.5, supported))

    def raw_pairs(self, users: Codes, items: Codes, times: Days | None = None) -> Floats:
        dots = dense_dots(self.user_factors, self.item_factors, users, items)
        return dots + self.user_bias[users] + self.item_bias[items]

    def raw_grid(self, users: Codes, items: Codes) -> Floats:
        grid = self.user_factors[users] @ self.item_factors[items].T
        grid += self.user_bias[users, None]
        grid += self.item_bias[items]
        return grid

    def item_vectors(self) -> Floats | Matrix:
        return self.item_factors
