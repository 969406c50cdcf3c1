"""Differences between randomised groups."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import special

from propensity.evaluation.metrics import RESAMPLES, Z_95, wilson
from propensity.evaluation.ranking import Floats

# With fewer responses than this in the two groups together, no verdict is given.
FEWEST_RESPONSES = 20
STEPS = np.linspace(0, 1, 51)


def rate_difference(hits: float, rows: float, control_hits: float, control_rows: float) -> dict[str, float]:
    """Newcombe's interval, which is built from Wilson's and so holds at rates near zero; and the score test."""
    rate = hits / rows
    base = control_hits / control_rows
    low, high = wilson(rate, rows)
    base_low, base_high = wilson(base, control_rows)
    pooled = (hits + control_hits) / (rows + control_rows)
    error = np.sqrt(pooled * (1 - pooled) * (1 / rows + 1 / control_rows))
    return {
        "uplift": rate - base,
        "uplift_low": rate - base - float(np.hypot(rate - low, base_high - base)),
        "uplift_high": rate - base + float(np.hypot(high - rate, base - base_low)),
        "p_value": float(2 * special.ndtr(-abs(rate - base) / error)) if error else 1.0,
    }


def holm(p_values: list[float]) -> list[float]:
    """P-values that allow for having looked at all of them."""
    order = np.argsort(p_values)
    adjusted = np.minimum(np.maximum.accumulate(np.array(p_values)[order] * np.arange(len(order), 0, -1)), 1)
    return adjusted[np.argsort(order)].tolist()


def share_p_value(count: int, total: int, expected: float) -> float:
    """The exact two-sided chance of a split at least this far from the planned one."""
    return float(
        min(2 * min(special.bdtr(count, total, expected), special.bdtrc(count - 1, total, expected) if count else 1), 1)
    )


def _gain_curve(order: NDArray[Any], treated: NDArray[np.bool_], labels: NDArray[np.bool_], weights: Floats) -> Floats:
    """At each depth, the extra responses for each customer of the whole population, had those been contacted."""
    gains = weights * labels * np.where(treated, 1 / weights[treated].sum(), -1 / weights[~treated].sum())
    return np.interp(
        STEPS, np.append(0, np.cumsum(weights[order])) / weights.sum(), np.append(0, np.cumsum(gains[order]))
    )


def qini(
    rankings: dict[str, Floats],
    treated: NDArray[np.bool_],
    labels: NDArray[np.bool_],
    weights: Floats,
    customers: NDArray[Any],
) -> dict[str, Any]:
    """For each way to rank: its Qini curve, the area above random, and uplift by decile, with 95% intervals.

    `advantage` is the first ranking's area less the second's, on the same resamples.
    """
    orders = {name: np.argsort(-scores, kind="stable") for name, scores in rankings.items()}
    distinct, customer = np.unique(customers, return_inverse=True)
    random = np.random.default_rng(0)
    factors = (
        np.ones(len(distinct)) if not draw else random.exponential(size=len(distinct))
        for draw in range(RESAMPLES // 2 + 1)
    )
    curves = np.array(
        [
            [_gain_curve(order, treated, labels, weights * factor[customer]) for order in orders.values()]
            for factor in factors
        ]
    )

    def with_interval(values: Floats) -> dict[str, Any]:
        margin = Z_95 * values[1:].std(axis=0)
        return {
            "value": values[0].tolist(),
            "low": (values[0] - margin).tolist(),
            "high": (values[0] + margin).tolist(),
        }

    areas = np.trapezoid(curves, STEPS) - curves[:, :, -1] / 2
    by_ranking = {
        name: {
            "curve": curves[0, at].tolist(),
            "area": with_interval(areas[:, at]),
            "deciles": with_interval(np.diff(curves[:, at, ::5]) * 10),
        }
        for at, name in enumerate(orders)
    }
    return {
        "share": STEPS.tolist(),
        "average": with_interval(curves[:, 0, -1]),
        "rankings": by_ranking,
        "advantage": with_interval(areas[:, 0] - areas[:, 1]),
    }
