"""A part's plan as totals that add up over the parts."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from propensity.campaign.plan import ARMS, CONTACT, EXPLORE, Plan
from propensity.campaign.problem import NOTHING
from propensity.evaluation.ranking import Floats


@dataclass(frozen=True)
class Sums:
    """The totals of one part's plan, or of all."""

    # These four are by arm, product and channel.
    offers: NDArray[np.int64]
    probabilities: Floats
    gains: Floats
    values: Floats
    customers: NDArray[np.int64]  # by arm, those with an offer
    possible: Floats  # by product, the sales expected if everyone whom it is for had it in their best channel
    stopped: NDArray[np.int64]  # by product and stage, those without an offer of it
    separate_lists: float
    random: float

    @classmethod
    def of(cls, plan: Plan, stage_count: int) -> Self:
        stages = plan.matrix.stages
        matrix, offers = plan.matrix, (plan.customers, plan.products, plan.channels)
        shape = len(ARMS), *matrix.inside.shape[1:]
        groups = np.ravel_multi_index((plan.arms[plan.customers], *offers[1:]), shape)

        def total(amounts: Floats | None) -> NDArray[Any]:
            return np.bincount(groups, amounts, np.prod(shape)).reshape(shape)

        best = np.zeros(stages.shape)
        for channel in range(shape[2]):
            np.fmax(best, matrix.probabilities[:, :, channel], out=best)
        # An explore offer may go to someone outside the cutoff.
        stops = stages + np.arange(shape[1], dtype=np.int32) * stage_count
        size = shape[1] * stage_count
        stopped = np.bincount(stops.ravel(), minlength=size) - np.bincount(stops[offers[:2]], minlength=size)
        return cls(
            total(None),
            total(matrix.probabilities[offers]),
            total(matrix.gains[offers]),
            total(plan.values),
            np.bincount(plan.arms[np.unique(plan.customers)], minlength=len(ARMS)),
            best.sum(axis=0, where=matrix.in_audience),
            stopped.reshape(shape[1], stage_count),
            *_baselines(plan),
        )

    @classmethod
    def join(cls, parts: list[Self]) -> Self:
        by_field = zip(*(vars(part).values() for part in parts), strict=True)
        totals: list[Any] = [np.sum(by_part, axis=0) for by_part in by_field]
        return cls(*totals)


def sent(by_arm: NDArray[Any]) -> NDArray[Any]:
    return by_arm[CONTACT] + by_arm[EXPLORE]


def _baselines(plan: Plan) -> tuple[float, float]:
    """The optimised number of contacts in each product and channel, given out by separate lists and at random."""
    problem, choices = plan.problem, plan.choices
    random, taken, lists = 0.0, np.zeros(len(choices)), np.zeros(len(choices))
    for product in range(choices.shape[1]):
        chosen = choices[problem.counted, product]
        free = problem.counted.copy()
        for channel, count in enumerate(np.bincount(chosen[chosen != NOTHING], minlength=len(problem.costs))):
            if not count:
                continue
            values = problem.values(slice(None), product, channel)
            random += count * values[plan.matrix.permitted[:, product, channel] & problem.counted].mean()
            rows = np.flatnonzero(problem.open[:, product, channel] & free)
            top = rows[np.argpartition(-values[rows], count - 1)[:count]] if count < len(rows) else rows
            free[top] = False
            taken[top] += values[top]
            lists[top] += 1
    # Whoever is on more lists than they may get offers gets some of them, at random.
    shares = np.minimum(problem.slots / np.maximum(lists, 1), 1)
    if problem.households is not None:  # and of a household's customers on the lists, one is kept, at random
        households = problem.households - problem.households[0]
        shares /= np.maximum(np.bincount(households, lists > 0), 1)[households]
    return float(taken @ shares), float(random)
