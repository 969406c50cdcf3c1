"""Prices for the shared limits, by Dantzig-Wolfe decomposition.

Customers are cut into ranges. Each set of prices tried gives every range one plan, and a small linear programme
mixes the plans within the limits. Its duals suggest the next prices, and any prices prove an upper bound.

Asking every customer is dear when there are many, so a sample finds the prices, and everyone is asked only to confirm them.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from propensity.campaign.partitions import AllocationRule, PartitionedProblem, Ranges, within
from propensity.campaign.problem import Problem
from propensity.evaluation.ranking import Floats
from propensity.specs.errors import InputError

RANGES = 48
MOST_ROUNDS = 400
GAP = 2e-5
# The duals swing wildly, so the next prices stay this near the best so far.
STEADINESS = 0.6
SPLIT = 12
SAMPLED_ROUNDS = 5
TINY = 1e-7
MET = 1e-6  # a minimum that is short by less than this is met


@dataclass(frozen=True)
class Plans:
    """One entry for each plan: whose it is, the prices that made it, what it earns and what it uses."""

    ranges: NDArray[np.int64]
    trials: NDArray[np.int64]
    values: Floats
    sales: Floats
    uses: Floats

    @classmethod
    def join(cls, parts: list["Plans"]) -> "Plans":
        return cls(*(np.concatenate(arrays) for arrays in zip(*(vars(part).values() for part in parts), strict=True)))

    def take(self, wanted: NDArray[Any]) -> "Plans":
        return Plans(*(array[wanted] for array in vars(self).values()))


@dataclass(frozen=True)
class PlanMixture:
    """The best weights for the plans so far, and the prices that those imply."""

    weights: Floats
    value: float
    prices: Floats
    shortfall: float  # of the minimums
    slack: Floats  # how far each plan is from being worth using


@dataclass(frozen=True)
class Priced:
    """The final prices, and the offers that they settle."""

    prices: Floats
    bound: float
    rule: AllocationRule
    undecided: NDArray[np.int64]  # customers whom the mix gives only part of an offer


@dataclass(frozen=True)
class Optimum:
    """What the best plan within some bounds earns, sells and uses, if offers may be split."""

    value: float
    sales: float
    uses: Floats


def _cut(start: int, end: int, parts: int) -> Ranges:
    edges = np.unique(np.linspace(start, end, parts + 1).astype(np.int64))
    return np.column_stack([edges[:-1], edges[1:]])


def _responses(requests: list[tuple[Floats, Ranges]], problem: Problem, first: int) -> tuple[NDArray[np.int64], Floats]:
    """Which of all the requests' ranges reach this part, and there the value, the sales and then the uses of each."""
    choices = np.empty(problem.open.shape[:2], np.int8)
    costs = np.tile(problem.costs, len(problem.margins))
    numbers = []
    totals = []
    before = 0
    uses = problem.uses
    for prices, ranges in requests:
        touching, local_ranges = within(ranges, problem, first)
        earned, contacts = problem.respond(problem.charges(prices), local_ranges, choices)
        numbers.append(before + touching)
        totals.append(np.column_stack([earned[:, 0] - contacts @ costs, earned[:, 1], contacts @ uses.T]))
        before += len(ranges)
    return np.concatenate(numbers), np.concatenate(totals)


class Pricing:
    """The search for the prices of one problem's limits."""

    def __init__(
        self, partitioned: PartitionedProblem, penalty: float | None = None, range_count: int = RANGES, gap: float = GAP
    ) -> None:
        self._partitioned = partitioned
        self._ranges = _cut(0, partitioned.customers, range_count)
        self._gap = gap
        problem = partitioned.sample
        self._trials: list[Floats] = []
        self._known: Plans | None = None
        self._minimums = np.flatnonzero([limit.is_minimum for limit in problem.limits])
        # Falling short of a minimum costs more than any contact could displace.
        paid = problem.costs[problem.costs > 0]
        spread = paid.max() / paid.min() if len(paid) else 1
        best_revenue = (problem.gains.max(axis=(0, 2), where=problem.open, initial=1) * problem.margins).max()
        self._penalty = penalty or 10 * (1 + min(spread, 1e4)) * (best_revenue + problem.costs.max())

    def _plans(self, wanted: list[tuple[int, Ranges, int]]) -> Plans:
        """For each trial, ranges, and number of the first range."""
        asked = np.concatenate([ranges for _, ranges, _ in wanted])
        totals = np.zeros((len(asked), 2 + len(self._partitioned.sample.limits)))
        requests = [(self._trials[trial], ranges) for trial, ranges, _ in wanted]
        for rows, part_totals in self._partitioned.visit(partial(_responses, requests), asked):
            totals[rows] += part_totals
        numbers = np.concatenate([first + np.arange(len(ranges)) for _, ranges, first in wanted])
        trials = np.concatenate([np.full(len(ranges), trial) for trial, ranges, _ in wanted])
        return Plans(numbers, trials, totals[:, 0], totals[:, 1], totals[:, 2:])

    def _sampled_prices(self, prices: Floats, used: Floats | None) -> list[Floats]:
        """The prices that share the limits best in the sample, allowing for how unlike everyone it was at `prices`."""
        sample = self._partitioned.sample
        share = len(sample.slots) / self._partitioned.customers
        bounds = sample.bounds
        if used is not None:
            used_in_sample = _responses([(prices, np.array([[0, len(sample.slots)]]))], sample, 0)[1][0, 2:]
            bounds = bounds - used + used_in_sample / share
        limits = [
            replace(limit, bound=share * (bound if limit.is_minimum else max(bound, 0)))
            for limit, bound in zip(sample.limits, bounds, strict=True)
        ]
        pricing = Pricing(PartitionedProblem.of(replace(sample, limits=limits), len(sample.slots)), self._penalty)
        plans, mix, best, _ = pricing.search()
        return list(np.unique([best, *(pricing._trials[at] for at in plans.trials[mix.weights > 0])], axis=0))

    def _mix(self, plans: Plans, bounds: Floats) -> PlanMixture:
        # SciPy is slow to import, and scoring imports this file.
        from scipy import sparse
        from scipy.optimize import linprog

        count = len(plans.values)
        limits = len(bounds)
        one_each = sparse.csr_array((np.ones(count), (plans.ranges, np.arange(count))))
        elastic = -np.eye(limits)[:, self._minimums]
        matrix = sparse.block_array([[sparse.csr_array(plans.uses.T), sparse.csr_array(elastic)], [one_each, None]])
        objective = np.concatenate([-plans.values, np.full(len(self._minimums), self._penalty)])
        upper = np.concatenate([bounds, np.ones(one_each.shape[0])])
        solved = linprog(objective, matrix, upper, method="highs-ds", options={"presolve": False})
        if not solved.success:
            solved = linprog(objective, matrix, upper, method="highs-ipm")
        if not solved.success:
            raise RuntimeError(f"Pricing the limits failed: {solved.message}")
        prices = np.maximum(-solved.ineqlin.marginals[:limits], 0)
        return PlanMixture(
            solved.x[:count], -solved.fun, prices, solved.x[count:].sum(), solved.lower.marginals[:count]
        )

    def charges(self, trial: int) -> Floats:
        return self._partitioned.sample.charges(self._trials[trial])

    def search(
        self, bounds: Floats | None = None, known: Plans | None = None
    ) -> tuple[Plans, PlanMixture, Floats, float]:
        """The plans, their best mix, the best prices and the bound that those prove.

        A later search, for other `bounds` than the limits', can start from the plans that are `known` from an earlier one.
        """
        partitioned = self._partitioned
        bounds = partitioned.sample.bounds if bounds is None else bounds
        prices = best = self._mix(known, bounds).prices if known else np.zeros(len(bounds))
        bound = np.inf
        kept = [known] if known else []
        value = -np.inf
        used = None
        for turn in range(MOST_ROUNDS):
            sampled = [] if partitioned.is_one_part or turn >= SAMPLED_ROUNDS else self._sampled_prices(best, used)
            trials = range(len(self._trials), len(self._trials) + 1 + len(sampled))
            self._trials += [prices, *sampled]
            new = self._plans([(trial, self._ranges, 0) for trial in trials])
            for trial in trials:
                trial_plans = new.take(new.trials == trial)
                uses = trial_plans.uses.sum(axis=0)
                proven = float(trial_plans.values.sum() + self._trials[trial] @ (bounds - uses))
                if proven < bound:
                    bound = proven
                    best = self._trials[trial]
                    used = uses
            plans = Plans.join([*kept, new])
            mix = self._mix(plans, bounds)
            if bound - mix.value <= self._gap * abs(bound) + TINY:
                break
            prices = mix.prices if mix.value <= value else STEADINESS * best + (1 - STEADINESS) * mix.prices
            value = mix.value
            useful = np.argsort(np.where(mix.weights > 0, -1, mix.slack), kind="stable")[: 8 * RANGES + 4 * len(bounds)]
            kept = [plans.take(np.sort(useful))]
        return plans, mix, best, bound

    def optimum(self, bounds: Floats) -> Optimum | None:
        """For other bounds than the limits' own, if they can be met. Each call starts from what the one before found."""
        self._known, mix, _, _ = self.search(bounds, self._known)
        weights, plans = mix.weights, self._known
        if mix.shortfall > MET:
            return None
        return Optimum(float(weights @ plans.values), float(weights @ plans.sales), weights @ plans.uses)

    def solve(self) -> Priced:
        plans, mix, prices, bound = self.search()
        if mix.shortfall > MET:
            raise conflict(self._partitioned)
        sample = self._partitioned.sample
        ranges = self._ranges
        bounds = sample.bounds
        decided: dict[int, list[Ranges]] = {}
        undecided = []
        # Only as many ranges as there are limits mix several plans. Cut those smaller until each is one customer.
        while True:
            pieces: list[Ranges] = []
            wanted: list[tuple[int, Ranges, int]] = []
            is_used = (mix.weights > 1e-10) & ((plans.values != 0) | plans.uses.any(axis=1))
            for number, (start, end) in enumerate(ranges):
                mixed = np.flatnonzero((plans.ranges == number) & is_used)
                has_one_plan = len(mixed) == 1 and mix.weights[mixed[0]] > 1 - 1e-10
                if has_one_plan or (len(mixed) and end - start == 1):
                    decided.setdefault(plans.trials[mixed[mix.weights[mixed].argmax()]], []).append(ranges[number])
                    bounds = bounds - mix.weights[mixed] @ plans.uses[mixed]
                    undecided += [] if has_one_plan else [start]
                elif len(mixed):
                    smaller = _cut(start, end, SPLIT)
                    wanted += [(trial, smaller, len(pieces)) for trial in plans.trials[mixed]]
                    pieces += list(smaller)
            if not pieces:
                break
            plans = self._plans(wanted)
            ranges = np.array(pieces)
            mix = self._mix(plans, bounds + TINY)
        # The mix cannot see controls, so where it picks no plan they follow the prices. A tie goes to no offer.
        charges = sample.charges(prices)
        by_trial = [(self.charges(trial), np.array(settled)) for trial, settled in decided.items()]
        return Priced(
            prices, bound, AllocationRule(charges + TINY * np.abs(charges), by_trial), np.array(undecided, np.int64)
        )


def conflict(partitioned: PartitionedProblem) -> InputError:
    """With nothing to earn and only shortfall to lose, the limits that have a price are those that conflict."""
    problem = partitioned.sample
    _, mix, _, _ = Pricing(
        partitioned.with_terms(margins=0 * problem.margins, costs=0 * problem.costs), penalty=1
    ).search()
    involved = [
        limit for limit, price in zip(problem.limits, mix.prices, strict=True) if price > 1e-9
    ] or problem.limits
    wanted = [limit.name for limit in involved if limit.is_minimum]
    others = [limit.name for limit in involved if not limit.is_minimum]
    obstacle = (
        " and ".join(others) or "the customers who may be contacted, are inside the cutoff and have room for an offer"
    )
    short = f" At best, {np.ceil(mix.shortfall - MET):,.0f} contacts are lacking." if mix.shortfall > MET else ""
    return InputError(
        f"The limits conflict: {' and '.join(wanted)} cannot be met within {obstacle}.{short} Loosen one of them."
    )
