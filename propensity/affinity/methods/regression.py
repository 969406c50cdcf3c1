"""One Bayesian factorisation machine, which `mf`, `nmf`, `svdpp` and `fm` all fit with different inputs.

An event has a code in each field: its user, its item, its day. A code's bias and vector are sums over its features,
and the prediction is the sum of the biases and of the dot products between fields. Working on codes instead of events
(Rendle, 2013) makes a user's whole history as cheap a feature as their id.

A sweep updates one weight at a time. It either draws the weight (Gibbs sampling), or takes its mean and remembers
its variance (variational ALS). Both learn from the data how much to regularise each group of features.
"""

import dataclasses
from collections.abc import Sequence
from itertools import combinations, pairwise

import numpy as np
from scipy import sparse

from propensity.affinity.interactions import Array, Codes, Floats, Matrix
from propensity.affinity.kernels import dense_dots, parts
from propensity.affinity.methods import regression_kernels as loops
from propensity.tables.threads import in_threads

BIAS = 0  # the dimensions after it are the factors
START_SIZE = 0.1
START_VARIANCE = 0.1
FEATURE_START_VARIANCE = 0.02
# Factors start as noise. Judged at once they would be shrunk to nothing, so the priors wait.
SWEEPS_BEFORE_PRIORS = 5
# A user is taken to be as noisy as everyone else, as firmly as if this many ratings had shown it.
STEADINESS = 10
# Events are shared out by their number alone, so that the result does not depend on the number of cores.
EVENTS_PER_THREAD = 1_000_000
MOST_THREADS = 4


@dataclasses.dataclass
class Field:
    """`features` are matrices of codes by features, each a group with its own prior, besides the code itself."""

    codes: Codes
    size: int
    features: Sequence[Matrix] = ()
    interacts: bool = True
    means: Floats = dataclasses.field(init=False)  # dimensions by codes
    spreads: Floats = dataclasses.field(init=False)


class _Group:
    """Features of one field that share a prior, with their weights."""

    def __init__(self, features: Matrix, dimensions: int, variance: float) -> None:
        self.design = parts(features.T.tocsr())
        self.weights = np.zeros((dimensions, features.shape[1]), np.float32)
        self.priors = [(0.0, variance)] * dimensions


class Regression:
    """`targets` should have mean 0 and variance 1. The first field is the user, and two or three fields interact.

    No weight of a factor goes below `floor`.
    """

    def __init__(self, fields: list[Field], targets: Floats, factors: int, seed: int, floor: float) -> None:
        self._fields = fields
        self._floor = floor
        self._draw = np.random.default_rng(seed)
        self._sweeps = 0
        self._noise = 0.5
        self._groups = [self._started(field, 1 + factors * field.interacts) for field in fields]
        self._errors = targets.copy()
        self._trust = np.ones_like(targets)
        for one, other in combinations([field for field in fields if field.interacts], 2):
            self._errors -= dense_dots(one.means[1:].T.copy(), other.means[1:].T.copy(), one.codes, other.codes)
        shares = min(MOST_THREADS, 1 + len(targets) // EVENTS_PER_THREAD)
        self._shares = list(pairwise(len(targets) * share // shares for share in range(shares + 1)))

    def _started(self, field: Field, dimensions: int) -> list[_Group]:
        field.means, field.spreads = np.zeros((2, dimensions, field.size), np.float32)
        groups = [_Group(sparse.eye_array(field.size, dtype=np.float32, format="csr"), dimensions, START_VARIANCE)]
        groups += [_Group(features, dimensions, FEATURE_START_VARIANCE) for features in field.features]
        start = START_SIZE * self._draw.standard_normal((dimensions - 1, field.size), np.float32)
        field.means[1:] = groups[0].weights[1:] = start.clip(min=self._floor)
        return groups

    def sweep(self, *, sample: bool) -> None:
        self._sample = sample
        doubt = 0.0
        for dimension in range(max(len(field.means) for field in self._fields)):
            for field, groups in zip(self._fields, self._groups, strict=True):
                if dimension < len(field.means):
                    doubt += self._update(field, groups, dimension)
        squares = float(np.einsum("i,i,i->", self._errors, self._errors, self._trust, dtype=np.float64))
        self._noise = self._variance(squares + doubt, len(self._errors))
        self._sweeps += 1
        if sample and self._sweeps > SWEEPS_BEFORE_PRIORS:
            self._weigh_users()

    def _weigh_users(self) -> None:
        """Some users rate more erratically than others. Unless they count for less, the factors fit their noise."""
        users = self._fields[0].codes
        surprise = np.bincount(users, self._errors**2) / self._noise
        self._trust = ((STEADINESS + np.bincount(users)) / (STEADINESS + surprise)).astype(np.float32)[users]

    def _update(self, field: Field, groups: list[_Group], dimension: int) -> float:
        """Returns how much the doubt about this field adds to the expected squared error."""
        partners = [other for other in self._fields if other is not field and other.interacts and dimension != BIAS]
        # The loops take three fields whatever the number of partners, so that they are compiled once.
        viewed = [field, *partners, field, field][:3]
        view, first, second = ((one.codes, one.means[dimension], one.spreads[dimension]) for one in viewed)

        def gather(share: tuple[int, int]) -> Array:
            sums = np.zeros((field.size, 2))
            loops.gather(view, first, second, len(partners), self._errors[slice(*share)], self._trust, share[0], sums)
            return sums

        def correct(share: tuple[int, int]) -> None:
            loops.correct(view, first, second, len(partners), self._errors[slice(*share)], share[0], change)

        each = in_threads if len(self._shares) > 1 else map
        sums = np.add.reduce(list(each(gather, self._shares)))
        change, spread = np.zeros((2, field.size), np.float32)
        for group in groups:
            self._solve(group, dimension, sums, (change, spread))
        list(each(correct, self._shares))
        field.means[dimension] += change
        if self._sample:
            return 0.0
        field.spreads[dimension] = spread
        return float((spread * sums[:, 0]).sum())

    def _solve(self, group: _Group, dimension: int, sums: Array, moved: tuple[Floats, Floats]) -> None:
        weights = group.weights[dimension]
        shocks = self._draw.standard_normal(len(weights), np.float32) if self._sample else np.zeros_like(weights)
        floor = -np.inf if dimension == BIAS else self._floor
        count, total, squares, variances = loops.solve(
            group.design, sums, weights, group.priors[dimension], self._noise, shocks, floor, moved
        )
        if self._sweeps >= SWEEPS_BEFORE_PRIORS or dimension == BIAS:
            mean = total / (count + 1)
            variance = self._variance(squares - mean * total + (0 if self._sample else variances), count)
            if self._sample:
                mean += self._draw.normal() * (variance / (count + 1)) ** 0.5
            group.priors[dimension] = mean, variance

    def _variance(self, squares: float, count: int) -> float:
        """Under a weak prior, worth one observation."""
        return (squares + START_VARIANCE) / (self._draw.chisquare(count + 1) if self._sample else count + 1)
