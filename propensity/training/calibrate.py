"""Choosing a calibration method, and fitting it by channel."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from propensity.dataset.sample import Sample
from propensity.evaluation.ranking import Floats, log_losses
from propensity.model.calibration import Calibration
from propensity.training.calibrators import LEAST_SLOPE, Method, fit_correction

KNOTS = 256
SUREST = 10.0  # in log odds
# A channel with this many responders gets half its own curve and half the pooled one.
HALF_TRUST = 300
FEWEST_FOR_OWN_CURVE = 30
CHANNEL_SHIFT_PULL = 25.0  # a prior standard deviation of 0.2 in log odds


@dataclass(frozen=True)
class ScoredRows:
    """Rows with scores from models that did not train on them."""

    sample: Sample
    scores: Floats
    channels: NDArray[np.int32]
    channel_slots: int

    def take(self, rows: NDArray[np.bool_]) -> ScoredRows:
        return ScoredRows(self.sample.take(rows), self.scores[rows], self.channels[rows], self.channel_slots)


def choose_method(methods: dict[str, Method], rows: ScoredRows) -> tuple[str, dict[str, float]]:
    """The method with the least held-out log loss. A later, freer one must win by more than chance."""
    folds = rows.sample.folds(4)
    labels = rows.sample.labels
    losses = {name: np.empty(len(labels)) for name in methods}
    for fold in np.unique(folds):
        in_fold = folds == fold
        for name, method in methods.items():
            fitted = _by_channel(method, rows.take(~in_fold))
            losses[name][in_fold] = log_losses(
                fitted.log_odds(rows.scores[in_fold], rows.channels[in_fold]), labels[in_fold]
            )
    losses = {name: loss * rows.sample.exposures / rows.sample.exposures.mean() for name, loss in losses.items()}
    best = next(iter(methods))
    for name in methods:
        gain = losses[best] - losses[name]
        if gain.mean() > 2 * gain.std() / np.sqrt(len(gain)):
            best = name
    return best, {name: float(loss.mean()) for name, loss in losses.items()}


def fit_calibration(method: Method, rows: ScoredRows) -> Calibration:
    """Fitted on the sample as it is, and then shifted by exactly what sampling did to the odds."""
    fitted = _by_channel(method, rows)
    return Calibration(fitted.knots, fitted.curves + rows.sample.log_odds_shift)


def carried_over(calibration: Calibration, fitted_to: Floats, scores: Floats) -> Calibration:
    """The same curves for another model's scores of the same rows.

    A model fitted to more rows is shrunk less. Stretching it as much as the fold models would overshoot.
    """
    stretch = np.clip(scores.std() / max(fitted_to.std(), 1e-9), 0.5, 2)
    return Calibration((calibration.knots - fitted_to.mean()) * stretch + scores.mean(), calibration.curves)


def _by_channel(method: Method, rows: ScoredRows) -> Calibration:
    scores = rows.scores
    labels = rows.sample.labels
    weights = rows.sample.calibration_weights
    knots = np.linspace(scores.min() - 0.5, scores.max() + 0.5, KNOTS)
    pooled = method(scores, labels, weights, knots)
    curves = np.tile(pooled, (rows.channel_slots, 1))
    present = np.unique(rows.channels)
    for channel in present if len(present) > 1 else []:
        in_channel = rows.channels == channel
        start = np.interp(scores[in_channel], knots, pooled)
        level = np.ones((1, in_channel.sum()))
        curves[channel] += fit_correction(
            level, start, labels[in_channel], weights[in_channel], np.array([CHANNEL_SHIFT_PULL])
        )
        evidence = min(weights[in_channel] @ labels[in_channel], weights[in_channel] @ ~labels[in_channel])
        if evidence >= FEWEST_FOR_OWN_CURVE:
            trust = evidence / (evidence + HALF_TRUST)
            curves[channel] += trust * (
                method(scores[in_channel], labels[in_channel], weights[in_channel], knots) - curves[channel]
            )
    return Calibration(knots, _strictly_rising(curves, knots))


def _strictly_rising(curves: Floats, knots: Floats) -> Floats:
    """A flat stretch would tie customers whom the model told apart."""
    # So would a probability that rounds to 1.
    beyond = np.maximum(np.abs(curves) - SUREST, 0)
    curves = curves - np.sign(curves) * (beyond - np.log1p(beyond))
    ramp = LEAST_SLOPE / 20 * knots
    level = curves - ramp
    from_below = np.maximum.accumulate(level, axis=1)
    from_above = np.minimum.accumulate(level[:, ::-1], axis=1)[:, ::-1]
    return (from_below + from_above) / 2 + ramp
