"""EASE (Steck, 2019): each item regressed on all the others, in closed form.

The cost is cubic in the catalogue. So only the most popular items, the head, are solved together. Each other item
is regressed on the head, and speaks for the head in return; two items outside the head say nothing of each other.
"""

import numpy as np
from pydantic import Field
from scipy import linalg, sparse

from propensity.affinity.base import Settings
from propensity.affinity.interactions import Array, Codes, Floats, Interactions, Matrix
from propensity.affinity.kernels import blocks
from propensity.affinity.methods.item_weights import ItemModel, strongest

# Above this share of filled cells, dense multiplication beats sparse.
DENSE_FROM = 0.03


class EaseSettings(Settings):
    """The settings of `ease`."""

    regularisation: float = Field(250, gt=0)
    head: int = Field(4000, ge=2, description="How many of the most popular items are solved together.")
    neighbours: int = Field(1000, ge=1, description="Weights kept for each item of the head; a tenth for the rest.")


class Ease(ItemModel):
    """Item-to-item weights from one ridge regression."""

    Options = EaseSettings

    def _fit(self, events: Interactions) -> None:
        settings = self.settings
        order = self.catalogue()
        head, tail = order[: settings.head], order[settings.head :]
        owned = self.owned[:, head]
        gram = gram_matrix(owned)
        gram[np.diag_indices_from(gram)] += settings.regularisation
        inverse = linalg.inv(gram, overwrite_a=True, assume_a="pos").astype(np.float32, order="C")
        precision = inverse.diagonal().copy()
        weights = inverse / -precision[:, None]
        np.fill_diagonal(weights, 0)
        pieces = [self._placed(strongest(weights, settings.neighbours), head, head)]
        owners = self.owned[:, tail].T.tocsr()
        for block in blocks(len(tail), len(head)):
            together = owners[block] @ owned
            slopes = (together.toarray() if together.nnz > DENSE_FROM * np.prod(together.shape) else together) @ inverse
            unexplained = owners[block].sum(axis=1) + settings.regularisation - together.multiply(slopes).sum(axis=1)
            kept = strongest(slopes, max(1, settings.neighbours // 10))
            # The joint inverse is symmetric, so the weights in one direction give those in the other.
            back = kept.multiply(1 / unexplained[:, None]).multiply(1 / precision).T
            pieces += [self._placed(kept, tail[block], head), self._placed(back, head, tail[block])]
        values, rows, columns = map(np.concatenate, zip(*pieces, strict=True))
        self._keep(sparse.csr_array((values, (rows, columns)), shape=(events.shape[1],) * 2, dtype=np.float32))

    def history_weights(self, items: Codes) -> Floats:
        return self.weights[items].toarray()

    @staticmethod
    def _placed(weights: Matrix, rows: Codes, columns: Codes) -> tuple[Floats, Codes, Codes]:
        cells = weights.tocoo()
        return cells.data, rows[cells.row], columns[cells.col]


def gram_matrix(owned: Matrix) -> Array:
    """For each pair of items, how many users have both."""
    users, items = owned.shape
    if owned.nnz < DENSE_FROM * users * items:
        return (owned.T @ owned).toarray().astype(np.float64)
    gram = np.zeros((items, items))
    for block in blocks(users, items):
        rows = owned[block].toarray()
        gram += rows.T @ rows
    return gram
