"""The linear member: a logistic regression that lets each column's line bend in three places."""

import warnings
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from propensity.model.ensemble import Ensemble
from propensity.model.features import Bins

BENDS = np.array([-1.0, 0.0, 1.0])  # in standard deviations
BEND_SCALE = 0.5  # a smaller term is penalised more, so lines bend only on good evidence
MOST_COLUMNS_WITH_BENDS = 120
MOST_TERMS_FOR_NEWTON = 300


def fit_linear(bins: Bins, labels: NDArray[np.bool_], penalties: Sequence[float]) -> list[Ensemble]:
    """One model for each penalty."""
    varies = np.asarray(bins.any(axis=1))
    terms = [_terms(column, bends=varies.sum() <= MOST_COLUMNS_WITH_BENDS) for column in bins]
    terms = [term if is_used or not varies.any() else term[:0] for term, is_used in zip(terms, varies, strict=True)]
    design = np.concatenate([by_bin[:, column] for by_bin, column in zip(terms, bins, strict=True)]).T
    solver = "newton-cholesky" if design.shape[1] <= MOST_TERMS_FOR_NEWTON else "lbfgs"
    regression = LogisticRegression(solver=solver, warm_start=True, tol=2e-4)
    models = []
    for penalty in penalties:
        with warnings.catch_warnings():
            # A fit that stops short is judged on held-out rows like any other.
            warnings.simplefilter("ignore", ConvergenceWarning)
            regression.set_params(C=1 / penalty).fit(design, labels)
        slopes = np.split(regression.coef_[0], np.cumsum([len(by_bin) for by_bin in terms])[:-1])
        values = np.array([slope @ by_bin for slope, by_bin in zip(slopes, terms, strict=True)])
        models.append(Ensemble.of(len(bins), regression.intercept_[0], linear=values))
    return models


def _terms(column: NDArray[np.uint8], bends: bool) -> NDArray[np.float32]:
    """A row for each term, giving its value in each bin. Each averages zero over the rows."""
    counts = np.bincount(column, minlength=256)
    terms = [np.arange(256) == 0] if counts[0] or column.max() <= 1 else []
    if column.max() > 1:
        known = np.where(np.arange(256) > 0, counts, 0)
        normal = ndtri(np.clip((np.cumsum(known) - known / 2) / known.sum(), 0.005, 0.995))
        shapes = [normal, *(BEND_SCALE * np.abs(normal - BENDS[:, None]) if bends and column.max() > 4 else [])]
        terms += [np.where(np.arange(256) > 0, shape, shape @ known / known.sum()) for shape in shapes]
    stacked = np.array(terms, float)
    return (stacked - (stacked @ counts / len(column))[:, None]).astype(np.float32)
