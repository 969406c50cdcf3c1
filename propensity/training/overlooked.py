"""A second hearing, on all the selector's rows, for features that the quick model's trees happened not to use."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import rel_entr

from propensity.evaluation.ranking import Floats, expit
from propensity.model import kernels
from propensity.model.features import Bins, spans
from propensity.training.encoding import Encoded
from propensity.training.linear import fit_linear, normal_scores

# In standard errors. Each is set by how many tries chance gets: one for each bin, each cut, or each pair of columns.
BIN_Z = 5.0
CUT_Z = 4.0
PAIR_Z = 4.5
PENALTY = 10
MOST_COLUMNS_FOR_PAIRS = 400


def overlooked(encoded: Encoded, labels: NDArray[np.bool_], kept: list[str]) -> list[str]:
    """The other features that tell something which a linear model of the kept ones does not know."""
    known = encoded.only(kept).bins
    expected = expit(fit_linear(known, labels, [PENALTY])[0].score(known))
    is_telling = _tells_alone(encoded.bins, labels, expected)
    if len(encoded.bins) <= MOST_COLUMNS_FOR_PAIRS:
        is_telling |= _tells_in_a_pair(encoded.bins, labels, expected)
    return [name for name, span in spans(encoded.features).items() if name not in kept and is_telling[span].any()]


def _tells_alone(bins: Bins, labels: NDArray[np.bool_], expected: Floats) -> NDArray[np.bool_]:
    """By column: whether the response in one bin, or up to one cut, is far from the expected."""
    rows, actual, foreseen, variance = (
        kernels.sums_by_bin(bins, weights)
        for weights in (np.ones(len(labels)), labels.astype(float), expected, expected * (1 - expected))
    )
    # The likelihood ratio, because a rare bin holds too few responders for a normal approximation.
    deviance = 2 * (rel_entr(actual, foreseen) + rel_entr(rows - actual, rows - foreseen))
    below = np.cumsum(variance, axis=1)
    # The added variance stops a handful of rows winning by chance.
    squares = np.cumsum(actual - foreseen, axis=1) ** 2 / (below * (1 - below / below[:, -1:]) + 5)
    return np.asarray((deviance.max(axis=1) > BIN_Z**2) | (squares.max(axis=1) > CUT_Z**2))


def _tells_in_a_pair(bins: Bins, labels: NDArray[np.bool_], expected: Floats) -> NDArray[np.bool_]:
    """By column: whether its product with another follows the errors. Trees are slow to find such a pair."""
    counts = kernels.sums_by_bin(bins, np.ones(len(labels)))
    by_bin = normal_scores(counts)
    by_bin[:, 0] = -1.0 * ~counts[:, 2:].any(axis=1)  # a flag's "no"; in a number, unknown lies in the middle
    by_bin -= (by_bin * counts).sum(axis=1, keepdims=True) / len(labels)
    values = np.array([scores[column] for scores, column in zip(by_bin.astype(np.float32), bins, strict=True)])
    weighted = values * (labels - expected).astype(np.float32)
    squares = (weighted @ values.T) ** 2 / (weighted**2 @ (values**2).T + 5)
    np.fill_diagonal(squares, 0)
    # Both must find the other their best partner, or every look-alike of a pair would come in with it.
    partners = squares.argmax(axis=1)
    return np.asarray((partners[partners] == np.arange(len(bins))) & (squares.max(axis=1) > PAIR_Z**2))
