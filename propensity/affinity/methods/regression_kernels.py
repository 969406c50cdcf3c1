"""The loops of `regression`. A value has a mean and a spread (its variance), which is 0 while sampling."""

import numpy as np

from propensity.affinity.interactions import Array, Codes, Floats
from propensity.tables.compiling import vectorised

# A field as the events see it: each event's code, and each code's mean and spread in one dimension.
View = tuple[Codes, Floats, Floats]


@vectorised
def gather(
    field: View, first: View, second: View, partners: int, errors: Floats, trust: Floats, start: int, sums: Array
) -> None:
    """For each of a field's codes, the curvature and the slope of the expected squared error. A bias has no partner."""
    codes = field[0][start:]
    means = field[1]
    trust = trust[start:]
    first_codes, second_codes = first[0][start:], second[0][start:]
    for event in range(len(errors)):
        code = np.uint32(codes[event])
        lever = np.float32(1)
        spread = np.float32(0)
        pull = np.float32(0)
        if partners:
            other = np.uint32(first_codes[event])
            lever, spread = first[1][other], first[2][other]
            if partners == 2:
                other = np.uint32(second_codes[event])
                pull = spread * second[1][other] + second[2][other] * lever
                lever, spread = lever + second[1][other], spread + second[2][other]
            pull += spread * means[code]
        sums[code, 0] += trust[event] * (lever * lever + spread)
        sums[code, 1] += trust[event] * (lever * errors[event] - pull)


@vectorised
def correct(field: View, first: View, second: View, partners: int, errors: Floats, start: int, change: Floats) -> None:
    """Bring the errors up to date after a field's means have moved by `change`."""
    codes = field[0][start:]
    first_codes = first[0][start:]
    second_codes = second[0][start:]
    for event in range(len(errors)):
        lever = first[1][np.uint32(first_codes[event])] if partners else np.float32(1)
        if partners == 2:
            lever += second[1][np.uint32(second_codes[event])]
        errors[event] -= lever * change[np.uint32(codes[event])]


@vectorised
def solve(
    design: tuple[Array, Array, Array],
    sums: Array,
    weights: Floats,
    prior: tuple[float, float],
    noise: float,
    shocks: Floats,
    floor: float,
    moved: tuple[Floats, Floats],
) -> tuple[int, float, float, float]:
    """Set each feature of a group in turn to its best value given all the others, plus `shocks` standard deviations.

    Adds each code's change and spread to `moved`. Returns, over the features that have events: their number, and
    the sums of their weights, of the squares of these, and of their variances.
    """
    starts, codes, values = design
    change, spread = moved
    prior_mean, prior_variance = prior
    count = 0
    total = 0.0
    squares = 0.0
    variances = 0.0
    for feature in range(len(weights)):
        members = codes[starts[feature] : starts[feature + 1]]
        amounts = values[starts[feature] : starts[feature + 1]]
        curvature = slope = 0.0
        for at in range(len(members)):
            curvature += amounts[at] * amounts[at] * sums[np.uint32(members[at]), 0]
            slope += amounts[at] * sums[np.uint32(members[at]), 1]
        variance = 1 / (curvature / noise + 1 / prior_variance)
        weight = variance * ((slope + curvature * weights[feature]) / noise + prior_mean / prior_variance)
        if curvature > 0:
            weight = max(weight + shocks[feature] * np.sqrt(variance), floor)
            count = count + 1
            total = total + weight
            squares = squares + weight**2
            variances = variances + variance
        step = weight - weights[feature]
        weights[feature] = weight
        for at in range(len(members)):
            code = np.uint32(members[at])
            sums[code, 1] -= amounts[at] * step * sums[code, 0]
            change[code] += amounts[at] * step
            spread[code] += amounts[at] * amounts[at] * variance
    return count, total, squares, variances
