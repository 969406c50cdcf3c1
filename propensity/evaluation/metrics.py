"""A model's figures on rows that it never saw, with 95% intervals."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from propensity.evaluation.ranking import Floats, Ranking

Z_95 = 1.959963984540054
RESAMPLES = 200
# On many rows the intervals are narrow, and their width need not be known as closely.
FEWEST_RESAMPLES = 50
RESAMPLED_ROWS = 1_000_000
UNBOUNDED = ("lift", "top_decile_lift")


def wilson(rate: float, trials: float, z: float = Z_95) -> tuple[float, float]:
    """An interval for a proportion that holds up near 0 and 1. Unlike SciPy's, it takes weighted counts."""
    spread = z * z / trials
    middle = rate + spread / 2
    half = np.sqrt(max(spread * (rate * (1 - rate) + spread / 4), 0))
    return float(max((middle - half) / (1 + spread), 0)), float(min((middle + half) / (1 + spread), 1))


def response_intervals(rates: Floats, shares: Floats, responses: int) -> tuple[Floats, Floats]:
    """The 95% intervals of groups' rates. However rows are weighted, the evidence is the `responses` really seen."""
    trials = max(responses, 1) / max(float(rates @ shares), 1e-12) * shares
    low, high = np.array([wilson(rate, count) for rate, count in zip(rates, trials, strict=True)]).T
    return low, high


def _figures(ranking: Ranking, selected: Floats) -> dict[str, float]:
    contacts = ranking.weights @ selected
    sales = ranking.weights @ (selected * ranking.labels)
    precision = sales / contacts if contacts else 0.0
    return {
        "roc_auc": ranking.roc_auc(),
        "pr_auc": ranking.pr_auc(),
        "brier": ranking.brier(),
        "ece": ranking.ece(),
        "top_decile_lift": float(ranking.recall_at(0.1)) * 10,
        "share": min(float(contacts / ranking.rows), 1),
        "recall": min(float(sales / ranking.responders), 1),
        "precision": float(precision),
        "f1": float(2 * sales / (contacts + ranking.responders)),
        "lift": float(precision / ranking.rate),
    }


def measure(ranking: Ranking, selected: Floats, customers: NDArray[Any]) -> dict[str, Any]:
    """`selected` is how much of each row is inside the cutoff: 0 or 1, or a fraction where the cutoff splits a tie.

    The intervals come from reweighting whole customers at random, since one customer's rows move together.
    """
    figures = _figures(ranking, selected)
    distinct, customer = np.unique(customers, return_inverse=True)
    random = np.random.default_rng(0)
    resampled = [
        list(_figures(ranking.reweighted(random.exponential(size=len(distinct))[customer]), selected).values())
        for _ in range(np.clip(RESAMPLED_ROWS // len(customers), FEWEST_RESAMPLES, RESAMPLES))
    ]
    intervals = {
        name: [max(value - margin, 0), value + margin if name in UNBOUNDED else min(value + margin, 1)]
        for (name, value), margin in zip(figures.items(), (Z_95 * np.std(resampled, axis=0)).tolist(), strict=True)
    }
    # Resampling sees no doubt when every one of a few responders was kept.
    low, high = wilson(figures["recall"], len(np.unique(customer[ranking.labels])))
    intervals["recall"] = [min(low, intervals["recall"][0]), max(high, intervals["recall"][1])]
    mean = float(ranking.step_rows @ ranking.thresholds / ranking.rows)
    return {**figures, "response_rate": ranking.rate, "mean_probability": mean, "intervals": intervals}
