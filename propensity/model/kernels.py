"""The compiled loops of scoring.

They work on blocks of rows that fit the processor's cache, one column at a time, so that the compiler turns
each inner loop into vector instructions. They release the GIL, so threads can score batches side by side.
"""

import numpy as np
from numpy.typing import NDArray

from propensity.tables.compiling import compiled

BLOCK = 2048
CONDITIONS = 8  # one byte holds the answers to a table's conditions

# Four Gauss-Legendre points integrate the Shapley weights of up to eight columns exactly.
_POINTS = np.array([0.06943184420297371, 0.33000947820757187, 0.6699905217924281, 0.9305681557970262])
_POINT_WEIGHTS = np.array([0.17392742256872679, 0.3260725774312732, 0.3260725774312732, 0.17392742256872679])


@compiled
def bin_numbers(values: NDArray[np.float32], edges: NDArray[np.float32], bins: NDArray[np.uint8]) -> None:
    """0 where a value is missing or infinite, else 1 + the number of edges below it."""
    counts = np.empty(BLOCK, np.int32)
    for start in range(0, len(values), BLOCK):
        block = values[start : start + BLOCK]
        out = bins[start : start + BLOCK]
        counts[:] = 1
        last = len(edges) - len(edges) % 4
        for at in range(0, last, 4):
            a, b, c, d = edges[at], edges[at + 1], edges[at + 2], edges[at + 3]
            for row in range(len(block)):
                value = block[row]
                counts[row] += np.int32(value > a) + np.int32(value > b) + np.int32(value > c) + np.int32(value > d)
        for edge in edges[last:]:
            for row in range(len(block)):
                counts[row] += np.int32(block[row] > edge)
        for row in range(len(block)):
            out[row] = counts[row] if abs(block[row]) < np.inf else 0


@compiled
def _answers(
    bins: NDArray[np.uint8], columns: NDArray[np.int32], cuts: NDArray[np.uint8], start: int, out: NDArray[np.uint8]
) -> None:
    """Bit k of a row's byte says whether it meets condition k: its bin in columns[k] is above cuts[k]."""
    end = start + len(out)
    x0, x1, x2, x3 = (
        bins[columns[0], start:end],
        bins[columns[1], start:end],
        bins[columns[2], start:end],
        bins[columns[3], start:end],
    )
    x4, x5, x6, x7 = (
        bins[columns[4], start:end],
        bins[columns[5], start:end],
        bins[columns[6], start:end],
        bins[columns[7], start:end],
    )
    c0, c1, c2, c3, c4, c5, c6, c7 = cuts[0], cuts[1], cuts[2], cuts[3], cuts[4], cuts[5], cuts[6], cuts[7]
    for row in range(len(out)):
        low = (x0[row] > c0) | (x1[row] > c1) << 1 | (x2[row] > c2) << 2 | (x3[row] > c3) << 3
        out[row] = low | (x4[row] > c4) << 4 | (x5[row] > c5) << 5 | (x6[row] > c6) << 6 | (x7[row] > c7) << 7


@compiled
def add_tables(
    bins: NDArray[np.uint8],
    columns: NDArray[np.int32],
    cuts: NDArray[np.uint8],
    values: NDArray[np.int32],
    totals: NDArray[np.int32],
) -> None:
    """Add each table's value for each row. The number of tables is a multiple of four."""
    scratch = np.empty((4, BLOCK), np.uint8)
    for start in range(0, len(totals), BLOCK):
        out = totals[start : start + BLOCK]
        a, b, c, d = scratch[0, : len(out)], scratch[1, : len(out)], scratch[2, : len(out)], scratch[3, : len(out)]
        for table in range(0, len(values), 4):
            for next_table in range(4):
                _answers(
                    bins, columns[table + next_table], cuts[table + next_table], start, scratch[next_table, : len(out)]
                )
            first, second, third, fourth = values[table], values[table + 1], values[table + 2], values[table + 3]
            for row in range(len(out)):
                out[row] += first[a[row]] + second[b[row]] + third[c[row]] + fourth[d[row]]


@compiled
def add_by_bin(bins: NDArray[np.uint8], values: NDArray[np.int32], totals: NDArray[np.int32]) -> None:
    for row in range(len(totals)):
        totals[row] += values[bins[row]]


@compiled
def total_by_bin(bins: NDArray[np.uint8], values: NDArray[np.float64]) -> NDArray[np.float64]:
    """For each row, the sum of its bins' values. `values` has a row for each column."""
    totals = np.zeros(bins.shape[1])
    for start in range(0, len(totals), BLOCK):
        out = totals[start : start + BLOCK]
        for column in range(len(bins)):
            block = bins[column, start : start + BLOCK]
            by_bin = values[column]
            for row in range(len(out)):
                out[row] += by_bin[block[row]]
    return totals


@compiled
def sums_by_bin(bins: NDArray[np.uint8], weights: NDArray[np.float64]) -> NDArray[np.float64]:
    """For each column and bin, the sum of the rows' weights."""
    sums = np.zeros((len(bins), 256))
    last = len(bins) - len(bins) % 4
    # Four columns at a time, because in one flag each addition would wait for the one before.
    for at in range(0, last, 4):
        a, b, c, d = bins[at], bins[at + 1], bins[at + 2], bins[at + 3]
        first, second, third, fourth = sums[at], sums[at + 1], sums[at + 2], sums[at + 3]
        for row in range(len(weights)):
            weight = weights[row]
            first[a[row]] += weight
            second[b[row]] += weight
            third[c[row]] += weight
            fourth[d[row]] += weight
    for column in range(last, len(bins)):
        for row in range(len(weights)):
            sums[column, bins[column, row]] += weights[row]
    return sums


@compiled
def tabulate(
    tables: NDArray[np.int32],
    asked: NDArray[np.uint8],
    answers: NDArray[np.uint8],
    values: NDArray[np.float32],
    count: int,
) -> NDArray[np.float64]:
    """Each table's value for each byte of answers: the sum of the leaves that those answers reach."""
    sums = np.zeros((count, 256))
    for leaf in range(len(values)):
        free = 255 - np.int64(asked[leaf])
        others = free
        while True:  # through every subset of the conditions that this leaf does not ask
            sums[tables[leaf], answers[leaf] | others] += values[leaf]
            if others == 0:
                break
            others = (others - 1) & free
    return sums


@compiled
def tabulate_shap(
    columns: NDArray[np.int32],
    tables: NDArray[np.int32],
    asked: NDArray[np.uint8],
    answers: NDArray[np.uint8],
    values: NDArray[np.float32],
    shares: NDArray[np.float32],
) -> NDArray[np.float32]:
    """Tree SHAP for each table and byte of answers, booked to the first condition on each column.

    A leaf is worth its value times a product over the columns on its path: whether the row follows the path
    (column known) or the share of training rows that did (column unknown). The Shapley values of a product are
    one integral each.
    """
    shap = np.zeros((len(columns), 256, CONDITIONS), np.float32)
    slots = np.empty(CONDITIONS, np.int64)
    bits = np.empty(CONDITIONS, np.int64)
    share = np.empty(CONDITIONS)
    by_followed = np.empty((256, CONDITIONS))
    factors = np.empty(CONDITIONS)
    for leaf in range(len(values)):
        table = tables[leaf]
        players = 0
        for slot in range(CONDITIONS):
            if asked[leaf] >> slot & 1:
                player = 0
                while player < players and columns[table, slots[player]] != columns[table, slot]:
                    player += 1
                if player == players:
                    slots[player] = slot
                    bits[player] = 0
                    share[player] = 1.0
                    players += 1
                bits[player] |= 1 << slot
                share[player] *= shares[leaf, slot]
        for followed in range(1 << players):
            by_followed[followed] = 0
            for point in range(len(_POINTS)):
                product = _POINT_WEIGHTS[point] * values[leaf]
                for player in range(players):
                    factors[player] = _POINTS[point] * (followed >> player & 1) + (1 - _POINTS[point]) * share[player]
                    product *= factors[player]
                if product != 0:
                    for player in range(players):
                        by_followed[followed, player] += (
                            ((followed >> player & 1) - share[player]) * product / factors[player]
                        )
        for byte in range(256):
            followed = 0
            for player in range(players):
                followed |= ((byte ^ answers[leaf]) & bits[player] == 0) << player
            for player in range(players):
                shap[table, byte, slots[player]] += by_followed[followed, player]
    return shap


@compiled
def add_shap(
    bins: NDArray[np.uint8],
    columns: NDArray[np.int32],
    cuts: NDArray[np.uint8],
    shap: NDArray[np.float32],
    totals: NDArray[np.float32],
) -> None:
    """Add each table's SHAP values to `totals`, which has a row for each row and a column for each column."""
    scratch = np.empty(256, np.uint8)
    for start in range(0, len(totals), len(scratch)):
        out = totals[start : start + len(scratch)]
        answers = scratch[: len(out)]
        for table in range(len(shap)):
            _answers(bins, columns[table], cuts[table], start, answers)
            contributions = shap[table]
            slots = columns[table].astype(np.uint32)
            for row in range(len(out)):
                for slot in range(CONDITIONS):
                    out[row, slots[slot]] += contributions[answers[row], slot]


@compiled
def follow_curves(
    scores: NDArray[np.float64], rows: NDArray[np.int32], knots: NDArray[np.float64], curves: NDArray[np.float64]
) -> NDArray[np.float64]:
    """Interpolate each score on its row of `curves`; past the evenly spaced knots, the end segments run on."""
    out = np.empty(len(scores))
    per_knot = (len(knots) - 1) / (knots[-1] - knots[0])
    for at in range(len(scores)):
        position = (scores[at] - knots[0]) * per_knot
        knot = min(max(int(position), 0), len(knots) - 2)
        low, high = curves[rows[at], knot], curves[rows[at], knot + 1]
        out[at] = low + (position - knot) * (high - low)
    return out
