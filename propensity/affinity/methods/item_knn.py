"""Item neighbours: a user will like an item as they liked the items nearest to it."""

import numpy as np
from pydantic import Field
from scipy import sparse

from propensity.affinity.base import Settings
from propensity.affinity.interactions import Array, Codes, Days, Floats, Interactions, Matrix
from propensity.affinity.kernels import sparse_dots
from propensity.affinity.methods.biases import user_and_item_means
from propensity.affinity.methods.item_weights import ItemModel
from propensity.affinity.methods.similarity import Similarity, nearest

# A few ratings are kept out of the similarities, to choose the damping on.
TRIAL_ONE_IN = 25
FEWEST_TRIED = 40
MOST_TRIED = 20_000
DAMPINGS = np.geomspace(0.25, 64, 17)


class KnnSettings(Settings):
    """The settings of `item-knn`."""

    similarity: Similarity | None = Field(None, description="centred-cosine for ratings, otherwise cosine.")
    neighbours: int = Field(200, ge=1, description="How many are kept for each item.")
    shrinkage: float = Field(25, ge=0, description="Shared users at which a likeness counts half.")
    damping: float | None = Field(None, gt=0, description="The means weigh as much as this many neighbours.")


class ItemKnn(ItemModel):
    """Item-to-item weights from each item's nearest neighbours."""

    Options = KnnSettings
    predicts_ratings = True

    def _fit(self, events: Interactions) -> None:
        similarity = self.settings.similarity
        if events.ratings is None:
            # On whole columns, centred cosine is Pearson's correlation.
            self._link_items(self.owned, "pearson" if similarity == "centred-cosine" else similarity or "cosine")
            return
        self.user_bias, self.item_bias, left = user_and_item_means(events, events.ratings)
        self.centred = events.averages(left)
        values = self.centred if similarity in (None, "centred-cosine") else events.averages(events.ratings)
        trial = np.zeros(0, np.int64)
        if self.settings.damping is None and (count := min(values.nnz // TRIAL_ONE_IN, MOST_TRIED)) >= FEWEST_TRIED:
            trial = np.random.default_rng(self.seed).choice(values.nnz, count, replace=False)
        self._link_items(_without(values, trial), similarity or "centred-cosine")
        # Counted in typical neighbours, the damping means the same under every similarity.
        typical = self.popularity @ self.weights.sum(axis=1) / max(self.popularity @ np.diff(self.weights.indptr), 1e-9)
        dampings = float(typical or 1) * (DAMPINGS if len(trial) else np.array([self.settings.damping or 2]))
        self.damping = self._best_damping(dampings, trial)

    def _link_items(self, values: Matrix, similarity: Similarity) -> None:
        count = self.settings.neighbours
        shrinkage = self.settings.shrinkage
        self._keep(nearest(values, similarity, count, shrinkage, gaps_are_zero=self.levels is None))

    def _best_damping(self, dampings: Array, trial: Array) -> float:
        """No item is its own neighbour, so ratings that the similarities did not see are a fair test."""
        users, items = _rows_of(self.centred, trial), self.centred.indices[trial]
        deviation = sparse_dots(self.centred, self.weights, users, items)
        support = sparse_dots(self.owned, self.weights, users, items)
        errors = deviation / (support + dampings[:, None]) - self.centred.data[trial]
        return float(dampings[(errors**2).sum(axis=1).argmin()])

    def raw_pairs(self, users: Codes, items: Codes, times: Days | None = None) -> Floats:
        support = super().raw_pairs(users, items)
        if self.levels is None:
            return support
        return self._rating(sparse_dots(self.centred, self.weights, users, items), support, users, items)

    def raw_grid(self, users: Codes, items: Codes) -> Floats:
        support = super().raw_grid(users, items)
        if self.levels is None:
            return support
        return self._rating(self._sums(self.centred[users], items), support, users[:, None], items)

    def _rating(self, deviation: Floats, support: Floats, users: Codes, items: Codes) -> Floats:
        return self.user_bias[users] + self.item_bias[items] + deviation / (support + np.float32(self.damping))


def _rows_of(matrix: Matrix, cells: Array) -> Codes:
    return (np.searchsorted(matrix.indptr, cells, side="right") - 1).astype(np.int32)


def _without(matrix: Matrix, cells: Array) -> Matrix:
    starts = (matrix.indptr - np.searchsorted(np.sort(cells), matrix.indptr)).astype(matrix.indptr.dtype)
    return sparse.csr_array((np.delete(matrix.data, cells), np.delete(matrix.indices, cells), starts), matrix.shape)
