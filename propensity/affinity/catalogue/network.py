"""A small neural network that corrects a first guess at the log odds of a purchase.

Its inputs are smooth rates, on which it ranks better than boosted trees and trains many times faster. It is written out
because scikit-learn's takes no first guess, and torch is too slow to import for scoring.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from propensity.affinity.catalogue.kernels import add_layer
from propensity.evaluation.ranking import expit

Block = NDArray[np.float32]  # a row for each input, a column for each customer

WIDTHS = (32, 16)
BATCH = 512
MOST_STEPS = 1_200
MOST_PASSES = 8
RATE = 0.004
WEIGHT_DECAY = 0.2
LEVEL_RATE, LEVEL_DECAY = 0.02, 0.01
SCORED_AT_ONCE = 4_096  # so that the layers stay in the processor's cache


@dataclass(frozen=True)
class Examples:
    """Pairs of a customer and a product, on past days."""

    inputs: NDArray[np.float32]  # a row for each pair: the customer's, the product's, then those of both
    guesses: NDArray[np.float32]  # log odds, as they are among the sampled pairs
    bought: NDArray[np.bool_]
    groups: NDArray[np.int64]  # from 0; the same for one product on one day

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        """Each part keeps groups of its own."""
        firsts = np.cumsum([0, *(part.groups.max(initial=0) + 1 for part in parts)])
        parts = [replace(part, groups=part.groups + first) for part, first in zip(parts, firsts, strict=False)]
        return cls(*(np.concatenate([getattr(part, name) for part in parts]) for name in vars(parts[0])))


@dataclass(frozen=True)
class Network:
    """Two layers of rectified units."""

    first: NDArray[np.float32]  # a row for each unit, a column for each input
    first_bias: NDArray[np.float32]
    second: NDArray[np.float32]
    second_bias: NDArray[np.float32]
    output: NDArray[np.float32]  # one row
    output_bias: NDArray[np.float32]

    def for_customers(self, inputs: Block) -> Block:
        """Their part of the first layer, which is the same for every product."""
        sums = np.repeat(self.first_bias[:, None], inputs.shape[1], axis=1)
        add_layer(inputs, self.first[:, : len(inputs)].copy(), sums)
        return sums

    def corrections(self, customers: Block, product: NDArray[np.float32], pairs: Block) -> NDArray[np.float32]:
        """`customers` comes from `for_customers`."""
        of_product = (self.first[:, -len(pairs) - len(product) : -len(pairs)] * product).sum(axis=1, keepdims=True)
        of_pairs = self.first[:, -len(pairs) :].copy()
        corrections = np.empty(pairs.shape[1], np.float32)
        for start in range(0, len(corrections), SCORED_AT_ONCE):
            rows = slice(start, start + SCORED_AT_ONCE)
            sums = np.add(customers[:, rows], of_product, order="C")
            add_layer(pairs[:, rows].copy(), of_pairs, sums)
            for weights, bias in ((self.second, self.second_bias), (self.output, self.output_bias)):
                units = np.maximum(sums, 0, out=sums)
                sums = np.repeat(bias[:, None], units.shape[1], axis=1)
                add_layer(units, weights, sums)
            corrections[rows] = sums[0]
        return corrections


def fit_network(examples: Examples) -> Network:
    """By AdamW. Each group has a level of its own, so that a promotion or a season is not blamed on who the customers were."""
    draw = np.random.default_rng(0)
    means = examples.inputs.mean(axis=0, dtype=np.float64).astype(np.float32)
    scales = examples.inputs.std(axis=0, dtype=np.float64).astype(np.float32) + np.float32(0.05)
    shapes = [(WIDTHS[0], len(means)), (WIDTHS[0],), WIDTHS[::-1], (WIDTHS[1],), (1, WIDTHS[1]), (1,)]
    ends = np.cumsum([np.prod(shape) for shape in shapes])
    weights, momentum, variance = np.zeros((3, ends[-1]), np.float32)
    network = Network(*(part.reshape(shape) for part, shape in zip(np.split(weights, ends[:-1]), shapes, strict=True)))
    for layer in (network.first, network.second):
        layer[:] = draw.standard_normal(layer.shape) / np.sqrt(layer.shape[1])
    levels = np.zeros(examples.groups.max() + 1, np.float32)
    steps = min(MOST_PASSES * len(examples.bought) // BATCH + 20, MOST_STEPS)
    for step in range(1, steps + 1):
        rows = draw.integers(len(examples.bought), size=BATCH)
        groups = examples.groups[rows]
        inputs = (examples.inputs.take(rows, axis=0) - means) / scales
        errors, gradient = _gradient(network, inputs, examples.guesses[rows] + levels[groups], examples.bought[rows])
        # A step is shared among a group's rows, or a catalogue of a few products would overshoot.
        step_sizes = np.minimum(LEVEL_RATE, 0.2 / np.bincount(groups)[groups]).astype(np.float32)
        np.subtract.at(levels, groups, step_sizes * (errors + LEVEL_DECAY * levels[groups]))
        momentum += 0.1 * (gradient - momentum)
        variance += 0.01 * (gradient**2 - variance)
        direction = momentum / (1 - 0.9**step) / (np.sqrt(variance / (1 - 0.99**step)) + 1e-7)
        weights -= RATE * min(2 * (1 - step / steps) + 0.02, 1) * (direction + WEIGHT_DECAY * weights)
    network.first[:] /= scales
    network.first_bias[:] -= network.first @ means
    return network


def _gradient(network: Network, inputs: Any, guesses: Any, bought: Any) -> tuple[Any, Any]:
    """Each row's error, and the slope of the mean log loss in each weight."""
    first = np.maximum(inputs @ network.first.T + network.first_bias, 0)
    second = np.maximum(first @ network.second.T + network.second_bias, 0)
    errors = (expit(second @ network.output[0] + network.output_bias + guesses) - bought).astype(np.float32)
    at_output = errors[:, None] / len(errors)
    at_second = at_output * network.output * (second > 0)
    at_first = at_second @ network.second * (first > 0)
    slopes = []
    for at_layer, layer_inputs in ((at_first, inputs), (at_second, first), (at_output, second)):
        slopes += [(at_layer.T @ layer_inputs).ravel(), at_layer.sum(axis=0)]
    return errors, np.concatenate(slopes)
