"""Scoring for methods that weigh each item in a user's history."""

import numpy as np
from scipy import sparse

from propensity.affinity.base import Method
from propensity.affinity.interactions import Codes, Days, Floats, Matrix
from propensity.affinity.kernels import BLOCK_CELLS, best_columns, sparse_dots


def strongest(weights: Floats, count: int) -> Matrix:
    """A sparse copy that keeps the weights of greatest size in each row."""
    columns, _ = best_columns(np.abs(weights), count)
    starts = np.arange(len(weights) + 1, dtype=np.int32) * np.int32(columns.shape[1])
    values = np.take_along_axis(weights, columns, axis=1)
    matrix = sparse.csr_array((values.ravel(), columns.ravel(), starts), shape=weights.shape)
    matrix.eliminate_zeros()
    return matrix


class ItemModel(Method):
    """A method whose score is a sum of weights over the items in a user's history."""

    def _keep(self, weights: Matrix) -> None:
        """A row of `weights` holds what each item in a history adds to that row's item."""
        self.weights = weights
        self.by_history_item = weights.T.tocsr()

    def raw_pairs(self, users: Codes, items: Codes, times: Days | None = None) -> Floats:
        return sparse_dots(self.owned, self.weights, users, items)

    def raw_grid(self, users: Codes, items: Codes) -> Floats:
        return self._sums(self.owned[users], items)

    def _sums(self, histories: Matrix, items: Codes) -> Floats:
        if len(items) * histories.shape[1] <= BLOCK_CELLS:
            return histories @ self.weights[items].T.toarray("C")
        if 2 * len(items) < histories.shape[1]:
            return (histories @ self.weights[items].T).toarray()
        return (histories @ self.by_history_item).toarray()[:, items]
