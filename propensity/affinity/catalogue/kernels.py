"""The catalogue model's compiled loops. Unlike a matrix library's, a row's result does not depend on the other rows."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from propensity.tables.compiling import compiled

BLOCK = 512


@compiled
def add_layer(inputs: NDArray[np.float32], weights: NDArray[np.float32], sums: NDArray[np.float32]) -> None:
    """sums += weights @ inputs, with a column for each customer."""
    in_fours = len(inputs) - len(inputs) % 4
    for start in range(0, sums.shape[1], BLOCK):
        end = start + BLOCK
        for unit in range(len(sums)):
            out = sums[unit, start:end]
            for at in range(0, in_fours, 4):
                a, b, c, d = weights[unit, at], weights[unit, at + 1], weights[unit, at + 2], weights[unit, at + 3]
                first, second = inputs[at, start:end], inputs[at + 1, start:end]
                third, fourth = inputs[at + 2, start:end], inputs[at + 3, start:end]
                for row in range(len(out)):
                    out[row] += a * first[row] + b * second[row] + c * third[row] + d * fourth[row]
            for at in range(in_fours, len(inputs)):
                weight, values = weights[unit, at], inputs[at, start:end]
                for row in range(len(out)):
                    out[row] += weight * values[row]


@compiled
def sum_tastes(
    rows: NDArray[np.int64],
    starts: NDArray[np.int64],
    columns: NDArray[np.int32],
    amounts: NDArray[np.float32],
    weights: NDArray[np.float32],
) -> NDArray[Any]:
    """Four sums of weights over each row's items, and four more in which each item counts by its amount."""
    sums = np.empty((8, len(rows)), np.float32)
    for at in range(len(rows)):
        a = b = c = d = e = f = g = h = np.float32(0)
        for cell in range(starts[rows[at]], starts[rows[at] + 1]):
            of_item, amount = weights[columns[cell]], amounts[cell]
            a, b, c, d = a + of_item[0], b + of_item[1], c + of_item[2], d + of_item[3]
            e, f = e + amount * of_item[4], f + amount * of_item[5]
            g, h = g + amount * of_item[6], h + amount * of_item[7]
        sums[0, at], sums[1, at], sums[2, at], sums[3, at] = a, b, c, d
        sums[4, at], sums[5, at], sums[6, at], sums[7, at] = e, f, g, h
    return sums
