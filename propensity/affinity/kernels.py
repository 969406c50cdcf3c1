"""Small compiled loops that several methods share. They release the GIL, so threads can run them side by side."""

from collections.abc import Iterator

import numpy as np

from propensity.affinity.interactions import Array, Codes, Floats, Matrix
from propensity.tables.compiling import compiled

BLOCK_CELLS = 1 << 21


def blocks(rows: int, width: int) -> Iterator[slice]:
    """Runs of rows, each short enough for a dense array of this width to be small."""
    step = max(1, BLOCK_CELLS // max(width, 1))
    return (slice(start, min(start + step, rows)) for start in range(0, rows, step))


def parts(matrix: Matrix) -> tuple[Array, Array, Array]:
    return matrix.indptr, matrix.indices, matrix.data


def best_columns(scores: Floats, count: int) -> tuple[Codes, Floats]:
    """Each row's highest scores and their columns, best first. Of equal scores the earlier column wins."""
    count = min(count, scores.shape[1])
    columns = np.zeros((len(scores), count), np.int32)
    if count:
        _best_columns(np.ascontiguousarray(scores), np.empty(count, np.float32), columns)
    order = np.argsort(-np.take_along_axis(scores, columns, axis=1), axis=1, kind="stable")
    columns = np.take_along_axis(columns, order, axis=1)
    return columns, np.take_along_axis(scores, columns, axis=1)


@compiled
def _best_columns(scores: Floats, heap: Floats, columns: Codes) -> None:
    """A heap finds the lowest score to keep. NumPy's partition is several times slower on rows full of zeros."""
    for row in range(len(scores)):
        for at in range(len(heap)):
            heap[at] = -np.inf
        for column in range(scores.shape[1]):
            score = scores[row, column]
            if score > heap[0]:
                at, child = 0, 1
                while child < len(heap):
                    child += heap[min(child + 1, len(heap) - 1)] < heap[child]
                    if heap[child] >= score:
                        break
                    heap[at] = heap[child]
                    at, child = child, 2 * child + 1
                heap[at] = score
        filled = 0
        for column in range(scores.shape[1]):
            if scores[row, column] > heap[0]:
                columns[row, filled] = column
                filled += 1
        for column in range(scores.shape[1]):
            if filled == columns.shape[1]:
                break
            if scores[row, column] == heap[0]:
                columns[row, filled] = column
                filled += 1


def sparse_dots(left: Matrix, right: Matrix, left_rows: Codes, right_rows: Codes) -> Floats:
    """For each pair of rows, their dot product."""
    dots = np.zeros(len(left_rows), np.float32)
    order = np.argsort(left_rows, kind="stable")
    _sparse_dots(parts(left), parts(right), left_rows, right_rows, order, np.zeros(left.shape[1], np.float32), dots)
    return dots


@compiled
def _sparse_dots(
    left: tuple[Array, Array, Array],
    right: tuple[Array, Array, Array],
    left_rows: Codes,
    right_rows: Codes,
    order: Array,
    spread: Floats,
    dots: Floats,
) -> None:
    left_starts, left_columns, left_values = left
    starts, columns, values = right
    current = -1
    for pair in order:
        if left_rows[pair] != current:
            if current >= 0:
                for at in range(left_starts[current], left_starts[current + 1]):
                    spread[left_columns[at]] = 0
            current = left_rows[pair]
            for at in range(left_starts[current], left_starts[current + 1]):
                spread[left_columns[at]] = left_values[at]
        total = 0.0
        for at in range(starts[right_rows[pair]], starts[right_rows[pair] + 1]):
            total += spread[columns[at]] * values[at]
        dots[pair] = total


def dense_dots(left: Floats, right: Floats, left_rows: Codes, right_rows: Codes) -> Floats:
    dots = np.empty(len(left_rows), np.float32)
    for block in blocks(len(dots), left.shape[1]):
        dots[block] = np.einsum("ij,ij->i", left[left_rows[block]], right[right_rows[block]])
    return dots
