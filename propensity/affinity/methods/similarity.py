"""Each item's nearest neighbours. Only a block of the full item-by-item table exists at any time."""

from typing import Literal, get_args

import numpy as np
from scipy import sparse

from propensity.affinity.interactions import Array, Floats, Matrix
from propensity.affinity.kernels import blocks, parts
from propensity.affinity.methods.item_weights import strongest
from propensity.tables.compiling import compiled
from propensity.tables.threads import in_threads

Similarity = Literal["cosine", "centred-cosine", "pearson", "euclidean"]
COSINE, CENTRED_COSINE, PEARSON, EUCLIDEAN = range(4)


def nearest(values: Matrix, similarity: Similarity, count: int, shrinkage: float, gaps_are_zero: bool) -> Matrix:
    """Items by items: the highest positive similarities between the columns of `values`.

    Pearson and Euclidean look at the users whom two items share, unless `gaps_are_zero`. Either cosine looks at
    whole columns; centring them is the caller's job. A similarity is scaled by shared / (shared + shrinkage).
    """
    by_item = values.T.tocsr()
    items = values.shape[1]
    kind = get_args(Similarity).index(similarity)
    everyone = int(np.count_nonzero(np.diff(values.indptr))) if gaps_are_zero else 0
    totals = np.stack([by_item.sum(axis=1, dtype=np.float64), by_item.power(2).sum(axis=1, dtype=np.float64)])

    def neighbours(block: slice) -> Matrix:
        table = np.zeros((block.stop - block.start, items), np.float32)
        for row, item in enumerate(range(block.start, block.stop)):
            sums = np.zeros((items, 6 if kind >= PEARSON else 2))
            _add_up(parts(by_item), parts(values), item, sums)
            _compare(sums, totals, item, kind, everyone, float(shrinkage), table[row])
        return strongest(table, count)

    return sparse.vstack(list(in_threads(neighbours, blocks(items, items))), format="csr")


@compiled
def _add_up(by_item: tuple[Array, Array, Array], by_user: tuple[Array, Array, Array], item: int, sums: Array) -> None:
    """Over the users shared with each other item: their number and the sum of xy; then of x, y, xx and yy."""
    item_starts, users, item_values = by_item
    user_starts, others, other_values = by_user
    for at in range(item_starts[item], item_starts[item + 1]):
        x = np.float64(item_values[at])
        start = user_starts[users[at]]
        stop = user_starts[users[at] + 1]
        theirs = others[start:stop]
        their_values = other_values[start:stop]
        for position in range(len(theirs)):
            other = np.uint32(theirs[position])
            y = np.float64(their_values[position])
            sums[other, 0] += 1
            sums[other, 1] += x * y
            if sums.shape[1] > 2:
                sums[other, 2] += x
                sums[other, 3] += y
                sums[other, 4] += x * x
                sums[other, 5] += y * y


@compiled
def _compare(sums: Array, totals: Array, item: int, kind: int, everyone: int, shrinkage: float, out: Floats) -> None:
    for other in range(len(sums)):
        shared = sums[other, 0]
        xy = sums[other, 1]
        if shared == 0 or other == item:
            continue
        n, x, y, xx, yy = float(everyone), totals[0, item], totals[0, other], totals[1, item], totals[1, other]
        if kind >= PEARSON and not everyone:
            n, x, y, xx, yy = shared, sums[other, 2], sums[other, 3], sums[other, 4], sums[other, 5]
        if kind == EUCLIDEAN:
            # Of two rows of zeros and ones, only the users who have either item tell anything.
            likeness = 1 / (1 + np.sqrt(max(xx + yy - 2 * xy, 0.0) / (x + y - shared if everyone else n)))
            likeness = 2 * likeness - 1 if everyone else likeness
        else:
            if kind == PEARSON:
                xy, xx, yy = xy - x * y / n, xx - x * x / n, yy - y * y / n
            likeness = max(xy, 0.0) / np.sqrt(xx * yy) if min(xx, yy) > 1e-9 else 0.0
        out[other] = likeness * shared / (shared + shrinkage)
