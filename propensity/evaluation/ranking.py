"""Weighted rows in order of score, and what contacting the first of them would achieve."""

from copy import copy
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]


# SciPy has both, but scoring would wait for it to load.
def logit(probability: Any) -> Floats:
    clipped = np.clip(np.asarray(probability, np.float64), 1e-12, 1 - 1e-12)
    return np.log(clipped) - np.log1p(-clipped)


def expit(log_odds: Any) -> Floats:
    return 1 / (1 + np.exp(-log_odds))


def log_losses(log_odds: Floats, labels: NDArray[np.bool_]) -> Floats:
    # np.logaddexp gives the same, several times slower.
    return np.log1p(np.exp(-np.abs(log_odds))) + np.maximum(log_odds, 0) - labels * log_odds


class Ranking:
    """Rows with equal scores form one step, and a depth inside a step takes its share of it."""

    def __init__(self, scores: Floats, labels: NDArray[np.bool_], weights: Floats | None = None) -> None:
        descending, self.steps = np.unique(-scores, return_inverse=True)
        self.thresholds: Floats = -descending
        self.labels = labels
        self._weigh(np.ones(len(scores)) if weights is None else weights)

    def _weigh(self, weights: Floats) -> None:
        self.weights = weights
        self.step_rows = np.bincount(self.steps, weights)
        self.step_responders = np.bincount(self.steps, weights * self.labels)
        rows = np.cumsum(self.step_rows)
        responders = np.cumsum(self.step_responders)
        self.rows = float(rows[-1])
        self.responders = float(responders[-1])
        # Both start at 0, before the first step.
        self.shares: Floats = np.concatenate([[0], rows / self.rows])
        self.recalls: Floats = np.concatenate([[0], responders / (self.responders or 1)])

    def reweighted(self, factors: Floats) -> Self:
        other = copy(self)
        other._weigh(self.weights * factors)
        return other

    def among(self, rows: NDArray[np.bool_]) -> Ranking:
        return Ranking(self.thresholds[self.steps[rows]], self.labels[rows], self.weights[rows])

    def depths(self) -> Floats:
        """For each row, the share that scores at least as high."""
        return self.shares[self.steps + 1]

    @property
    def rate(self) -> float:
        return self.responders / self.rows

    def recall_at(self, shares: Any) -> Floats:
        return np.interp(shares, self.shares, self.recalls)

    def threshold_at(self, shares: Any) -> Floats:
        """The highest threshold that takes in at least this share of the rows."""
        return self.thresholds[np.minimum(np.searchsorted(self.shares[1:], shares), len(self.thresholds) - 1)]

    def inside(self, share: float) -> Floats:
        """How much of each row is among the first `share` of them: 0 or 1, or a fraction in a step that is split."""
        return np.clip((share - self.shares[:-1]) / np.diff(self.shares), 0, 1)[self.steps]

    def roc_auc(self) -> float:
        others = self.step_rows - self.step_responders
        return float(others @ (self.recalls[1:] + self.recalls[:-1]) / 2 / others.sum())

    def pr_auc(self) -> float:
        """Average precision."""
        return float(np.diff(self.recalls) @ (self.recalls[1:] * self.rate / self.shares[1:]))

    def brier(self) -> float:
        squares = self.step_rows @ self.thresholds**2 - 2 * self.step_responders @ self.thresholds + self.responders
        return float(squares / self.rows)

    def calibration(self, bins: int = 10) -> tuple[Floats, Floats]:
        """The mean score and the real response in bins of equal weight, highest scores first."""
        edges = np.linspace(0, 1, bins + 1)
        expected = np.concatenate([[0], np.cumsum(self.step_rows * self.thresholds) / self.rows])
        predicted = np.diff(np.interp(edges, self.shares, expected)) * bins
        actual = np.diff(self.recall_at(edges)) * self.rate * bins
        return predicted, actual

    def ece(self) -> float:
        predicted, actual = self.calibration()
        return float(np.abs(predicted - actual).mean())
