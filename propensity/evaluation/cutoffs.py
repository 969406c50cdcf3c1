"""From out-of-fold scores to a threshold on the model that is used."""

from collections.abc import Iterator
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from propensity.evaluation.ranking import Floats, Ranking

THRESHOLD_POINTS = 5_001
# A lift that rests on fewer responders than this is luck.
FEWEST_FOR_LIFT = 10
FEWEST_FOR_OWN_DEPTHS = 200  # rows of one channel


def numbered_as_met(customers: NDArray[Any]) -> NDArray[np.int64]:
    """A number for each customer, in the order of their first rows. Their hashes' order would tell who is who."""
    _, first_rows, distinct = np.unique(customers, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first_rows))[distinct]


def responders_needed(responders: int, recall: float, confidence: float) -> int:
    """The list must reach this many of the known responders, best first; one more than there are means everyone.

    Whatever the scores, the share of future responders above the k-th known one is at least `recall` with the
    probability that Binomial(responders, recall) is below k. The sum is written out because scoring would wait
    most of a second for scipy.stats to load.
    """
    if recall >= 1:
        return responders + 1
    hits = np.arange(1, responders + 1)
    steps = np.log((responders - hits + 1) / hits * recall / (1 - recall))
    chances = np.exp(responders * np.log1p(-recall) + np.concatenate([[0], np.cumsum(steps)]))
    return min(int(np.searchsorted(np.cumsum(chances), confidence)), responders) + 1


def quantiles(scores: Floats, weights: Floats | None = None) -> Floats:
    """The score at evenly spaced depths, highest first."""
    return Ranking(scores, scores < 0, weights).threshold_at(np.linspace(0, 1, THRESHOLD_POINTS))


def depth_groups(channels: NDArray[Any]) -> Iterator[tuple[int, NDArray[np.bool_]]]:
    """Each channel, and the rows among which its depths are counted: its own, or all if those are few."""
    for channel in np.unique(channels).tolist():
        in_channel = channels == channel
        yield channel, in_channel if in_channel.sum() >= FEWEST_FOR_OWN_DEPTHS else np.ones(len(channels), bool)


def depths_within(ranking: Ranking, channels: NDArray[Any]) -> Floats:
    depths = np.empty(len(channels))
    for channel, among in depth_groups(channels):
        depths[channels == channel] = ranking.among(among).depths()[channels[among] == channel]
    return depths


def _sales_by_depth(probabilities: Floats) -> tuple[Floats, Floats]:
    """From their quantiles: each depth, and the share of expected sales above it."""
    sales = np.append(0, np.cumsum(probabilities[1:] + probabilities[:-1]))
    return np.linspace(0, 1, len(probabilities)), sales / sales[-1]


def depths_for_sales(shares: Any, probabilities: Floats) -> Floats:
    """How deep a list must go to hold these shares of the expected sales, given the quantiles of the probabilities."""
    depths, sales = _sales_by_depth(probabilities)
    return np.interp(shares, sales, depths)


def carried_depths(depths: Any, before: Floats, after: Floats) -> Floats:
    """The depths among other customers that hold the same shares of expected sales. Each is given by its quantiles.

    Among like customers a depth stays as it is. Where the likeliest buyers have gone, it moves down.
    """
    return depths_for_sales(np.interp(depths, *_sales_by_depth(before)), after)


@dataclass(frozen=True)
class CutoffCurve:
    """All that is needed to set a cutoff later, without the training data.

    A model scores its own training responders too well, and other models' scores are on another scale. What
    carries over from the fold models is depth: how far down the population each responder was found.
    """

    depths: Floats  # of each responder, ascending
    weights: Floats  # of the same responders
    channels: NDArray[np.int32]
    customers: NDArray[np.int32]  # numbered, because one customer's responses are not independent
    # The final model's probability at evenly spaced depths: a row for each group, or one for all.
    thresholds: Floats

    @classmethod
    def of(
        cls, out_of_fold: Ranking, final: Ranking, channels: NDArray[Any], customers: NDArray[Any], groups: int = 1
    ) -> Self:
        """With as many `groups` as there are channel positions, depth is counted within each channel."""
        grid = np.linspace(0, 1, THRESHOLD_POINTS)
        depths = depths_within(out_of_fold, channels) if groups > 1 else out_of_fold.depths()
        thresholds = np.tile(final.threshold_at(grid), (groups, 1))
        for channel, among in depth_groups(channels) if groups > 1 else []:
            thresholds[channel] = final.among(among).threshold_at(grid)
        responded = out_of_fold.labels
        return cls.of_responders(
            depths[responded], out_of_fold.weights[responded], channels[responded], customers[responded], thresholds
        )

    @classmethod
    def of_responders(
        cls, depths: Floats, weights: Floats, channels: NDArray[Any], customers: NDArray[Any], thresholds: Floats
    ) -> Self:
        order = np.argsort(depths, kind="stable")
        numbers = numbered_as_met(customers[order]).astype(np.int32)
        return cls(depths[order], weights[order], channels[order].astype(np.int32), numbers, thresholds)

    def among(self, thresholds: Floats) -> Self:
        """For other customers, whose probabilities have these quantiles in each channel position.

        No responder is placed higher than the customers' own probabilities say that so many sales are to be found.
        """
        before = np.broadcast_to(self.thresholds, thresholds.shape)
        reached = np.cumsum(self.weights) / self.weights.sum()
        depths = np.empty(len(self.depths))
        for channel in np.unique(self.channels):
            rows = self.channels == channel
            carried = carried_depths(self.depths[rows], before[channel], thresholds[channel])
            depths[rows] = np.maximum(carried, depths_for_sales(reached[rows], thresholds[channel]))
        return self.of_responders(depths, self.weights, self.channels, self.customers, thresholds)

    def arrays(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def thresholds_at(self, depth: float) -> Floats:
        return self.thresholds[:, int(np.ceil(depth * (THRESHOLD_POINTS - 1)))] * (depth < 1)

    def depth_for_recall(self, recall: float, confidence: float, channels: list[int] | None = None) -> float:
        """Deep enough for all responders, and also for those in `channels` alone."""
        depth = 0.0
        groups = [np.ones(len(self.depths), bool)]
        if channels:
            groups.append(np.isin(self.channels, channels))
        for among in groups:
            by_customer = np.bincount(self.customers[among], self.weights[among])
            if by_customer.any():
                independent = round(by_customer.sum() ** 2 / (by_customer**2).sum())
                needed = responders_needed(independent, recall, confidence) / independent
                reached = np.cumsum(self.weights[among]) / by_customer.sum()
                depth = max(depth, np.append(self.depths[among], 1)[np.searchsorted(reached, needed - 1e-9)])
        return float(depth)

    def recall_at(self, depth: float) -> float:
        """A depth among customers who tie takes its share of their sales."""
        depths, step = np.unique(self.depths, return_inverse=True)
        reached = np.cumsum(np.bincount(step, self.weights))
        return float(np.interp(depth, np.append(0, depths), np.append(0, reached / reached[-1])))

    def _lifts(self) -> Floats:
        lifts = np.cumsum(self.weights) / self.weights.sum() / self.depths
        lifts[: FEWEST_FOR_LIFT - 1] = 0
        return lifts

    def best_lift(self) -> float:
        return max(float(self._lifts().max()), 1)

    def depth_for_lift(self, lift: float) -> float:
        """The longest list that responds at least `lift` times as well as a random one; 0 if there is none."""
        return 1.0 if lift <= 1 else float(self.depths[self._lifts() >= lift].max(initial=0))
