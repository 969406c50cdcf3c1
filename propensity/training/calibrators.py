"""Calibration methods. Each is fitted to raw scores, labels and weights, and returns its log odds at the knots."""

import importlib
import inspect
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import isotonic_regression

from propensity.evaluation.ranking import Floats, expit, log_losses, logit
from propensity.specs.errors import InputError

Labels = NDArray[np.bool_]
Method = Callable[[Floats, Labels, Floats, Floats], Floats]

# The blend is trained on log loss, so its scores are nearly right as they are. This holds a fit on few
# responders near them, like a prior with a standard deviation of 0.5.
PULL = 4.0
LEAST_SLOPE = 0.02


def fit_correction(terms: Floats, scores: Floats, labels: Labels, weights: Floats, pull: Floats) -> Floats:
    """The coefficients of a penalised logistic regression that starts from `scores`, by Newton's method."""

    def loss(coefficients: Floats) -> float:
        return float(weights @ log_losses(scores + coefficients @ terms, labels) + pull @ coefficients**2 / 2)

    coefficients = np.zeros(len(terms))
    current = loss(coefficients)
    for _ in range(50):
        fitted = expit(scores + coefficients @ terms)
        curvature = (terms * weights * fitted * (1 - fitted)) @ terms.T + np.diag(pull)
        step = np.linalg.solve(curvature, terms @ (weights * (labels - fitted)) - pull * coefficients)
        while (after := loss(coefficients + step)) > current and np.abs(step).max() > 1e-9:
            step /= 2
        coefficients, current = coefficients + step, after
        if np.abs(step).max() < 1e-4:
            break
    return coefficients


def _parametric(
    shapes: Callable[[Floats], list[Floats]], scores: Floats, labels: Labels, weights: Floats, knots: Floats
) -> Floats:
    terms = np.array([np.ones(len(scores)), *shapes(scores)])
    coefficients = fit_correction(terms, scores, labels, weights, np.array([1e-3, *[PULL] * (len(terms) - 1)]))
    # Scores with no signal can fit a falling line, which would turn the ranking upside down.
    if coefficients[1:].min() < LEAST_SLOPE - 1:
        coefficients[1:] = np.maximum(coefficients[1:], LEAST_SLOPE - 1)
        sloped = scores + coefficients[1:] @ terms[1:]
        coefficients[0] = fit_correction(terms[:1], sloped, labels, weights, np.array([1e-3]))[0]
    return knots + coefficients @ np.array([np.ones(len(knots)), *shapes(knots)])


def platt(scores: Floats, labels: Labels, weights: Floats, knots: Floats) -> Floats:
    return _parametric(lambda log_odds: [log_odds], scores, labels, weights, knots)


def beta(scores: Floats, labels: Labels, weights: Floats, knots: Floats) -> Floats:
    """Separate slopes for log p and -log(1 - p)."""
    return _parametric(
        lambda log_odds: [-np.logaddexp(0, -log_odds), np.logaddexp(0, log_odds)], scores, labels, weights, knots
    )


def isotonic(scores: Floats, labels: Labels, weights: Floats, knots: Floats) -> Floats:
    """Through the middle of each step instead of along it, so that different scores stay different."""
    distinct, step = np.unique(scores, return_inverse=True)
    counts = np.bincount(step, weights)
    responders = np.bincount(step, weights * labels)
    starts = isotonic_regression(responders / counts, weights=counts).blocks[:-1]
    rows = np.add.reduceat(counts, starts)
    middles = np.add.reduceat(distinct * counts, starts) / rows
    # A few rows' worth of the smooth curve keeps the end steps off 0 and 1.
    smooth = platt(scores, labels, weights, knots)
    at_middles = np.interp(middles, knots, smooth)
    prior_rows = 1 / np.minimum(expit(at_middles), expit(-at_middles))
    rates = (np.add.reduceat(responders, starts) + prior_rows * expit(at_middles)) / (rows + prior_rows)
    return smooth + np.interp(knots, middles, logit(rates) - at_middles)


METHODS: dict[str, Method] = {"platt": platt, "beta": beta, "isotonic": isotonic}


def methods_to_try(setting: str, workspace: Path, where: str) -> dict[str, Method]:
    """Those that a spec's `calibration:` allows."""
    if setting == "auto":
        return METHODS
    return {setting: METHODS.get(setting) or _users_method(setting, workspace, where)}


def _users_method(reference: str, workspace: Path, where: str) -> Method:
    """The user's class, with scikit-learn's `fit(probabilities, labels)` and `predict(probabilities)`."""
    module, name = reference.split(":")
    contract = "It needs fit(probabilities, labels), and predict(probabilities) that returns one probability for each."
    sys.path.append(str(workspace))
    try:
        calibrator = getattr(importlib.import_module(module), name)
    except Exception as error:
        raise InputError(
            f"{where}: the calibrator {reference} cannot be loaded ({error!r}). "
            "Install its package, or put its file in the workspace folder."
        ) from None
    finally:
        sys.path.remove(str(workspace))

    def method(scores: Floats, labels: Labels, weights: Floats, knots: Floats) -> Floats:
        inside = np.clip(knots, scores.min(), scores.max())
        try:
            fitted = calibrator()
            weighted = {"sample_weight": weights} if "sample_weight" in inspect.signature(fitted.fit).parameters else {}
            fitted.fit(expit(scores), labels.astype(int), **weighted)
            probabilities = np.asarray(fitted.predict(expit(inside)), float).reshape(len(knots))
        except Exception as error:
            raise InputError(f"{where}: the calibrator {reference} failed ({error!r}). {contract}") from error
        if not ((probabilities >= 0) & (probabilities <= 1)).all():
            raise InputError(f"{where}: the calibrator {reference} returned values outside 0 to 1. {contract}")
        return logit(np.clip(probabilities, 1e-6, 1 - 1e-6)) + knots - inside

    return method
