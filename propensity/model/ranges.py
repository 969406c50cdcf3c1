"""The values that a number had in training, and which of today's lie far outside them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

# The ends leave out this share of the rows, and at least this many, so that no one person's value is one.
TAIL_SHARE, TAIL_ROWS = 0.001, 3
# A real segment, such as the very oldest customers, may reach this far beyond an end. Another unit goes much further.
SLACK = 1.5
# Zeros are usual if at least this share of the training rows had one. They then say nothing about the unit.
USUAL_ZEROS = 0.01


def training_range(values: NDArray[np.float32]) -> list[float]:
    """The low end and the high end of the values other than zero, and the share of zeros; nothing if there are too few."""
    known = values[np.isfinite(values)]
    others = known[known != 0]
    tail = max(int(TAIL_SHARE * len(others)), TAIL_ROWS)
    if len(others) <= 4 * tail:
        return []
    low, high = np.partition(others, [tail, -1 - tail])[[tail, -1 - tail]]
    return [float(f"{low:.3g}"), float(f"{high:.3g}"), round(1 - len(others) / len(known), 4)]


def range_from_edges(edges: list[float]) -> list[float]:
    """Format 1 kept only the bins' edges, which stop well short of the ends."""
    if len(edges) < 10:
        return []
    low, high = edges[0], edges[-1]
    return [low / 4 if low > 0 else 4 * low, 4 * high if high > 0 else high / 4, 1.0]


def far_outside(
    values: NDArray[Any], known_range: list[float], is_date: bool
) -> tuple[NDArray[Any], NDArray[np.bool_]]:
    """The values that can be judged, and which of them lie far outside."""
    low, high, zeros = known_range
    judged = values[np.isfinite(values) & ((values != 0) | (zeros < USUAL_ZEROS))]
    if is_date:  # a date has no unit to change, and each month's file is a little later than the last
        reach = max((high - low) * (SLACK - 1), 366)
        return judged, (judged < low - reach) | (judged > high + reach)
    lowest = low / SLACK if low > 0 else low * SLACK
    highest = high * SLACK if high > 0 else high / SLACK
    return judged, (judged < lowest) | (judged > highest)
