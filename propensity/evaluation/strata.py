"""Differences between two arms that are compared within strata, and whose rows may share a unit of randomisation."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import special

from propensity.evaluation.experiments import rate_difference
from propensity.evaluation.ranking import Floats

# With fewer responses than this in a stratum, an arm's own rows say too little about how much they vary.
FEWEST_FOR_SPREAD = 5


@dataclass(frozen=True)
class ArmOutcomes:
    """One arm's outcomes, summed up by stratum."""

    rows: Floats
    responses: Floats  # outcomes that are not zero
    means: Floats  # zero where there are no rows
    scatter: Floats  # the sum of squared deviations from the mean
    # By pair of strata, the sum of the products of deviations, over every two rows of one customer or household.
    shared: Floats | None = None

    @classmethod
    def of_values(cls, values: Floats, strata: NDArray[np.int64], count: int) -> Self:
        rows = np.bincount(strata, minlength=count).astype(float)
        means = np.bincount(strata, values, count) / np.maximum(rows, 1)
        scatter = np.bincount(strata, (values - means[strata]) ** 2, count)
        return cls(rows, np.bincount(strata, values != 0, count).astype(float), means, scatter.astype(float))

    @classmethod
    def of_counts(cls, rows: Floats, responses: Floats) -> Self:
        means = responses / np.maximum(rows, 1)
        return cls(rows, responses, means, responses * (1 - means))


def comparable(treated: ArmOutcomes, control: ArmOutcomes) -> NDArray[np.bool_]:
    return (treated.rows > 0) & (control.rows > 0)


def _variance_terms(arm: ArmOutcomes, other: ArmOutcomes, shares: Floats) -> Floats:
    """What each stratum adds to the variance of the arm's weighted mean, were its rows independent."""
    spreads = arm.scatter / np.maximum(arm.rows - 1, 1)
    if np.count_nonzero(shares) > 1:
        # Fifty controls of whom none bought would otherwise count as certain. Both arms together say more.
        both = np.maximum(arm.rows + other.rows, 2)
        between = arm.rows * other.rows / both * (arm.means - other.means) ** 2
        pooled = (arm.scatter + other.scatter + between) / (both - 1)
        spreads = np.where((arm.responses < FEWEST_FOR_SPREAD) | (spreads == 0), pooled, spreads)
    return shares**2 * spreads / np.maximum(arm.rows, 1)


def _effective_rows(arm: ArmOutcomes, other: ArmOutcomes, shares: Floats) -> float:
    """How many independent, equal rows would give the arm's weighted rate as precisely."""
    rate = float(shares @ arm.means)
    each_row = shares / np.maximum(arm.rows, 1)
    variance = float(_variance_terms(arm, other, shares).sum())
    if arm.shared is not None:
        variance += float(each_row @ arm.shared @ each_row)
    if variance <= 0 or not 1e-12 < rate < 1 - 1e-12:
        return float(1 / (each_row @ shares))
    return rate * (1 - rate) / variance + 1


def stratified_rates(treated: ArmOutcomes, control: ArmOutcomes, weights: Floats) -> dict[str, float]:
    """Newcombe's interval and the score test, at each arm's effective size. Only comparable strata may have weight."""
    shares = weights / weights.sum()
    rows = _effective_rows(treated, control, shares)
    control_rows = _effective_rows(control, treated, shares)
    rate, control_rate = (min(float(shares @ arm.means), 1) for arm in (treated, control))
    return rate_difference(rate * rows, rows, control_rate * control_rows, control_rows)


def stratified_means(treated: ArmOutcomes, control: ArmOutcomes, weights: Floats) -> dict[str, float]:
    """Welch's interval and test. Only comparable strata may have weight."""
    shares = weights / weights.sum()
    difference = float(shares @ (treated.means - control.means))
    terms = np.append(_variance_terms(treated, control, shares), _variance_terms(control, treated, shares))
    variance = float(terms.sum())
    for arm in (treated, control):
        if arm.shared is not None:
            each_row = shares / np.maximum(arm.rows, 1)
            variance += float(each_row @ arm.shared @ each_row)
    error = float(np.sqrt(max(variance, 0)))
    margin, p_value = 0.0, float(not difference)
    if error:
        freedom = terms.sum() ** 2 / (terms**2 / np.maximum(np.append(treated.rows, control.rows) - 1, 1)).sum()
        margin = float(special.stdtrit(freedom, 0.975)) * error
        p_value = float(2 * special.stdtr(freedom, -abs(difference) / error))
    return {
        "uplift": difference,
        "uplift_low": difference - margin,
        "uplift_high": difference + margin,
        "p_value": p_value,
    }
