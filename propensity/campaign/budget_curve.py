"""What other budgets would bring, with every other limit as it is: the allocation's pricing, repeated on a sample."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from propensity.campaign.partitions import PartitionedProblem
from propensity.campaign.plan import BUDGET, CONTACT, EXPLORE, Planner, budget_limit
from propensity.campaign.prices import Pricing
from propensity.campaign.problem import Problem
from propensity.campaign.sums import Sums
from propensity.evaluation.ranking import Floats
from propensity.store.campaign_record import BudgetPoint

SAMPLE_CUSTOMERS = 40_000
# Of the most that pays. They are closer together near nothing, where the curve bends most.
SHARES = (0.85, 0.7, 0.55, 0.42, 0.3, 0.22, 0.165, 0.12, 0.085, 0.055, 0.03, 0.015, 0)
GAP = 3e-3


def budget_curve(planner: Planner, sums: Sums) -> list[BudgetPoint]:
    """By rising cost, from the least that the minimums allow to where more stops paying. Empty if money decides nothing."""
    if planner.is_list or not planner.costs.any():
        return []
    sample = _sample(planner, sums)
    points = np.array(list(_falling_budgets(sample))[::-1]) * (planner.matrices.parts.rows / len(sample.slots))
    if len(points) < 2:
        return []
    costs = (sums.offers * planner.costs).sum(axis=(1, 2))
    by_arm = np.column_stack([costs, sums.gains.sum(axis=(1, 2)), sums.values.sum(axis=(1, 2))])
    budget = planner.spec.budget
    has_money_left = budget is None or bool(budget - costs[[CONTACT, EXPLORE]].sum() >= planner.costs.max())
    points = _through_plan(points, by_arm[CONTACT], has_money_left) + by_arm[EXPLORE]
    return [BudgetPoint(cost=cost, expected_sales=sales, expected_profit=profit) for cost, sales, profit in points]


def _sample(planner: Planner, sums: Sums) -> Problem:
    """The first customers, with their share of each limit. The first limit is a budget that pays for everything."""
    others = [limit for limit in planner.limits_left(sums.offers[EXPLORE].ravel()) if limit.name != BUDGET]
    part = replace(planner.problem(others, 0), sales_by_cell=planner.matrices.load_gains(0))
    customers = part.in_households(np.array([min(SAMPLE_CUSTOMERS, len(part.slots))]))[0]
    share = customers / planner.matrices.parts.rows
    everything = customers * len(part.margins) * planner.costs.max()
    limits = [replace(limit, bound=limit.bound * share) for limit in others]
    return replace(
        part.take(slice(customers)), limits=[budget_limit(everything, part.costs, len(part.margins)), *limits]
    )


def _falling_budgets(sample: Problem) -> Iterator[tuple[float, float, float]]:
    """The cost, sales and profit of the best plan at each."""
    pricing = Pricing(PartitionedProblem.of(sample, len(sample.slots)), gap=GAP)
    bounds = sample.bounds
    optimum = pricing.optimum(bounds)
    most = float(optimum.uses[0]) if optimum else 0
    for share in (1, *SHARES) if most else ():
        if share < 1:
            optimum = pricing.optimum(np.append(share * most, bounds[1:]))
        if optimum is None:
            return
        yield float(optimum.uses[0]), optimum.sales, optimum.value


def _through_plan(points: Floats, plan: Floats, is_the_end: bool) -> Floats:
    """Correct for how unlike everyone the sample is, from the one point that is known exactly."""
    cost, sales, profit = plan
    costs = points[:, 0]
    if cost and (is_the_end or cost > costs[-1]):
        points = points * (cost / costs[-1])
    costs = points[:, 0]

    def scaled(figures: Floats, known: float) -> Floats:
        sampled = np.interp(cost, costs, figures)
        return figures * (known / sampled) if min(known, sampled) > 0 else figures

    # Profit can be near nothing, so it is the revenue that is scaled.
    return np.column_stack([costs, scaled(points[:, 1], sales), scaled(points[:, 2] + costs, profit + cost) - costs])
