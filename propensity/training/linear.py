"""The linear member: a logistic regression that lets each column's line bend.

A column's terms depend only on its bin, so each step of the fit is two passes over the bins, with no design matrix.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import ndtri

from propensity.evaluation.ranking import Floats, logit
from propensity.model import kernels
from propensity.model.ensemble import Ensemble
from propensity.model.features import Bins

BENDS = np.linspace(-1.5, 1.5, 7)  # in standard deviations
BEND_SCALE = 0.33  # a smaller term is penalised more, so lines bend only on good evidence
MOST_COLUMNS_WITH_BENDS = 120
MOST_STEPS = 100
# The fit ends when no coefficient is further than about this many standard errors from its best value.
TOLERANCE = 0.1


def fit_linear(bins: Bins, labels: NDArray[np.bool_], penalties: Sequence[float]) -> list[Ensemble]:
    """One model for each penalty."""
    bins = np.ascontiguousarray(bins)
    counts = kernels.sums_by_bin(bins, np.ones(len(labels)))
    terms = _terms(counts)
    rate = labels.mean()
    curvature = rate * (1 - rate) * (terms * counts[:, None]) @ terms.transpose(0, 2, 1)
    return [_fit(bins, labels, terms, curvature, penalty) for penalty in penalties]


def _fit(bins: Bins, labels: NDArray[np.bool_], terms: Floats, curvature: Floats, penalty: float) -> Ensemble:
    # The search is in units of standard errors, in which a column's terms are uncorrelated: it then takes few steps.
    whitening = np.linalg.inv(np.linalg.cholesky(curvature + penalty * np.eye(terms.shape[1])))
    rate = labels.mean()
    bias_error = 1 / np.sqrt(len(labels) * rate * (1 - rate))

    def model_at(point: Floats) -> tuple[float, Floats, Floats]:
        slopes = np.einsum("cut,cu->ct", whitening, point[1:].reshape(len(bins), -1))
        return float(logit(rate) + bias_error * point[0]), slopes, np.einsum("ct,ctb->cb", slopes, terms)

    def loss_and_gradient(point: Floats) -> tuple[float, Floats]:
        bias, slopes, values = model_at(point)
        scores = bias + kernels.total_by_bin(bins, values)
        odds = np.exp(np.minimum(scores, 500))
        errors = odds / (1 + odds) - labels
        loss = np.log1p(odds).sum() - (scores * labels).sum() + penalty * (slopes**2).sum() / 2
        gradient = np.einsum("ctb,cb->ct", terms, kernels.sums_by_bin(bins, errors)) + penalty * slopes
        return loss, np.append(bias_error * errors.sum(), np.einsum("cut,ct->cu", whitening, gradient))

    start = np.zeros(1 + terms[:, :, 0].size)
    options = {"maxiter": MOST_STEPS, "gtol": TOLERANCE, "ftol": 0}
    bias, _, values = model_at(minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B", options=options).x)
    return Ensemble.of(len(bins), bias, linear=values)


def _shares_of_known(counts: Floats) -> Floats:
    known = counts * (np.arange(256) > 0)
    return known / np.maximum(known.sum(axis=1, keepdims=True), 1)


def normal_scores(counts: Floats) -> Floats:
    """By column and bin: where its middle would lie in a normal distribution. Bin 0, unknown, takes no room."""
    shares = _shares_of_known(counts)
    return np.asarray(ndtri(np.clip(np.cumsum(shares, axis=1) - shares / 2, 0.005, 0.995)))


def _terms(counts: Floats) -> Floats:
    """By column, term and bin. Each term averages zero over the rows, and one that a column lacks is all zero."""
    is_known = np.arange(256) > 0
    shares = _shares_of_known(counts)
    normal = normal_scores(counts)[:, None]
    shapes = normal * counts[:, None, 2:].any(axis=2, keepdims=True)
    if shares.any(axis=1).sum() <= MOST_COLUMNS_WITH_BENDS:
        bends = BEND_SCALE * np.abs(normal - BENDS[:, None]) * counts[:, None, 5:].any(axis=2, keepdims=True)
        shapes = np.concatenate([shapes, bends], axis=1)
    shapes = np.where(is_known, shapes - shapes @ shares[:, :, None], 0)
    unknown = ~is_known - counts[:, :1] / counts.sum(axis=1, keepdims=True)
    return np.concatenate([shapes, unknown[:, None]], axis=1)
