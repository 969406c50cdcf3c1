"""Plans for ranges of customers, and the linear programme that mixes them within the limits."""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from propensity.campaign.partitions import PartitionedProblem, Ranges, within
from propensity.campaign.problem import Problem
from propensity.evaluation.ranking import Floats


class Request(NamedTuple):
    """Ranges that do not overlap, and the prices at which they are to choose."""

    ranges: Ranges
    numbers: NDArray[np.int64]
    prices: Floats  # one row for all, or a row for each


@dataclass(frozen=True)
class Plans:
    """One entry for each plan: whose it is, the prices that made it, and what it earns, sells and uses."""

    ranges: NDArray[np.int64]
    prices: Floats
    values: Floats
    sales: Floats
    uses: Floats

    @classmethod
    def ask(cls, partitioned: PartitionedProblem, requests: list[Request]) -> list[Plans]:
        """What the customers choose, for each request. Every part is visited once at most."""
        asked = np.concatenate([ranges for ranges, _, _ in requests])
        totals = [np.zeros((len(ranges), 2 + prices.shape[-1])) for ranges, _, prices in requests]
        for responses in partitioned.visit(partial(_responses, requests), asked):
            for total, (touching, part_total) in zip(totals, responses, strict=True):
                total[touching] += part_total
        return [
            cls(numbers, np.broadcast_to(prices, total[:, 2:].shape), total[:, 0], total[:, 1], total[:, 2:])
            for (_, numbers, prices), total in zip(requests, totals, strict=True)
        ]

    @classmethod
    def join(cls, parts: list[Plans]) -> Plans:
        return cls(*(np.concatenate(arrays) for arrays in zip(*(vars(part).values() for part in parts), strict=True)))

    def take(self, wanted: NDArray[Any]) -> Plans:
        return Plans(*(array[wanted] for array in vars(self).values()))

    def distinct(self) -> Plans:
        """Prices that differ a little make the same plan for most ranges."""
        fingerprints = (self.uses * np.random.default_rng(0).random(self.uses.shape[1])).sum(axis=1)
        firsts = np.unique(np.column_stack([self.ranges, self.values, fingerprints]), axis=0, return_index=True)[1]
        return self.take(firsts)

    def regrets(self, prices: Floats) -> tuple[Floats, NDArray[np.int64]]:
        """How much less each plan earns at these prices than the best for its range, and which is each range's best."""
        earned = self.values - self.uses @ prices
        order = np.lexsort((-earned, self.ranges))
        best = order[np.unique(self.ranges[order], return_index=True)[1]]
        return earned[best[self.ranges]] - earned, best


def _responses(requests: list[Request], problem: Problem, first: int) -> list[tuple[NDArray[np.int64], Floats]]:
    """For each request, which ranges reach this part, and there the value, the sales and then the uses of each."""
    choices = np.empty(problem.open.shape[:2], np.int8)
    costs = np.tile(problem.costs, len(problem.margins))
    responses = []
    for ranges, _, prices in requests:
        touching, local_ranges = within(ranges, problem, first)
        charges = problem.charges(prices[touching] if prices.ndim > 1 else prices)
        earned, contacts = problem.respond(charges, local_ranges, choices)
        values = earned[:, 0] - contacts @ costs
        responses.append((touching, np.column_stack([values, earned[:, 1], problem.used_by(contacts)])))
    return responses


@dataclass(frozen=True)
class PlanMixture:
    """The best weights for some plans, and the prices that those imply."""

    weights: Floats  # which add up to one in each range
    prices: Floats
    excess: Floats  # over each limit

    @classmethod
    def of(cls, plans: Plans, bounds: Floats, usual: Floats, lowest: Floats, highest: Floats) -> PlanMixture:
        """Prices stay between `lowest`, which an unused unit of a limit earns, and `highest`, which buys one more.

        Each plan is written as its difference from its range's best at the `usual` prices. That leaves the programme
        sparse, however many limits there are.
        """
        # SciPy is slow to import, and scoring imports this file.
        from scipy import sparse
        from scipy.optimize import linprog

        bases = plans.regrets(usual)[1]
        others = np.setdiff1d(np.arange(len(plans.values)), bases)
        owners = plans.ranges[others]
        changes = plans.uses[others] - plans.uses[bases[owners]]
        gains = plans.values[others] - plans.values[bases[owners]] - changes @ lowest
        rows = np.unique(owners, return_inverse=True)[1]
        count = len(others)
        one_each = sparse.csr_array((np.ones(count), (rows, np.arange(count))), shape=(rows.max(initial=0) + 1, count))
        matrix = sparse.block_array([[sparse.csr_array(changes.T), -sparse.eye_array(len(bounds))], [one_each, None]])
        for_sale = np.isfinite(highest)
        objective = np.concatenate([-gains, np.where(for_sale, highest - lowest, 0)])
        upper = np.concatenate([bounds - plans.uses[bases].sum(axis=0), np.ones(one_each.shape[0])])
        most = np.concatenate([np.ones(count), np.where(for_sale, np.inf, 0)])
        programme = partial(linprog, objective, matrix, upper, bounds=np.column_stack([np.zeros_like(most), most]))
        solved = programme(method="highs-ds", options={"presolve": False})
        if not solved.success:
            solved = programme(method="highs-ipm")
        if not solved.success:
            raise RuntimeError(f"Pricing the limits failed: {solved.message}")
        weights = np.zeros(len(plans.values))
        weights[others] = solved.x[:count].clip(0, 1)
        weights[bases] = (1 - np.bincount(owners, weights[others], len(bases))).clip(0, 1)
        prices = lowest + np.maximum(-solved.ineqlin.marginals[: len(bounds)], 0)
        return cls(weights, prices, solved.x[count:])
