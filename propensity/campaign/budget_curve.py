"""What other budgets would bring, with every other limit as it is: the allocation's pricing, repeated on a sample."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache

import numpy as np

from propensity.campaign.partitions import PartitionedProblem
from propensity.campaign.plan import BUDGET, CONTACT, EXPLORE, Planner, budget_limit
from propensity.campaign.prices import MET, Pricing
from propensity.campaign.problem import NOTHING, Problem
from propensity.campaign.sums import Sums
from propensity.evaluation.ranking import Floats
from propensity.store.campaign_record import BudgetPoint

SAMPLE_CUSTOMERS = 40_000
# Of the most that pays. They are closer together near nothing, where the curve bends most.
SHARES = (0.85, 0.7, 0.55, 0.42, 0.3, 0.2, 0.13, 0.08, 0.05, 0.03, 0.015, 0)
GAP = 3e-3


def budget_curve(planner: Planner, sums: Sums) -> list[BudgetPoint]:
    """By rising cost, from the least that the minimums allow to where more stops paying. Empty if money decides nothing."""
    if planner.is_list or not planner.costs.any():
        return []
    sample = _sample(planner, sums)
    gains = planner.matrices.load_gains(0)  # the sample's own are in spend, where a margin is on that
    points = np.array(list(_falling_budgets(sample, gains))[::-1]) * (planner.matrices.parts.rows / len(sample.slots))
    if len(points) < 2:
        return []
    costs = (sums.offers * planner.costs).sum(axis=(1, 2))
    by_arm = np.column_stack([costs, sums.gains.sum(axis=(1, 2)), sums.values.sum(axis=(1, 2))])
    budget = planner.spec.budget
    has_money_left = budget is None or budget - costs[[CONTACT, EXPLORE]].sum() >= planner.costs.max()
    points = _through_plan(points, by_arm[CONTACT], has_money_left) + by_arm[EXPLORE]
    return [BudgetPoint(cost=cost, expected_sales=sales, expected_profit=profit) for cost, sales, profit in points]


def _sample(planner: Planner, sums: Sums) -> Problem:
    """The first customers, with their share of each limit. The first limit is a budget that pays for everything."""
    others = [limit for limit in planner.limits_left(sums.offers[EXPLORE].ravel()) if limit.name != BUDGET]
    part = planner.problem(others, 0)
    customers = part.in_households(np.array([min(SAMPLE_CUSTOMERS, len(part.slots))]))[0]
    share = customers / planner.matrices.parts.rows
    everything = customers * len(part.margins) * planner.costs.max()
    limits = [replace(limit, bound=limit.bound * share) for limit in others]
    return replace(
        part.take(slice(customers)), limits=[budget_limit(everything, part.costs, len(part.margins)), *limits]
    )


def _sales(sample: Problem, gains: Floats, charges: Floats) -> float:
    """What the counted customers would buy, if all chose at these charges."""
    choices = np.empty(sample.open.shape[:2], np.int8)
    sample.respond(charges, np.array([[0, len(sample.slots)]]), choices)
    customers, products = np.nonzero(choices != NOTHING)
    return float(gains[customers, products, choices[customers, products]] @ sample.counted[customers])


def _falling_budgets(sample: Problem, gains: Floats) -> Iterator[tuple[float, float, float]]:
    """The cost, sales and profit of the best plan at each. Every search starts from the plans of the one before."""
    pricing = Pricing(PartitionedProblem.of(sample, len(sample.slots)), range_count=1, gap=GAP)
    sales_of = cache(lambda trial: _sales(sample, gains, pricing.charges(trial)))
    bounds = sample.bounds
    plans, mix, _, _ = pricing.search()
    most = float(mix.weights @ plans.uses[:, 0])
    for share in (1, *SHARES) if most else ():
        if share < 1:
            bounds[0] = share * most
            plans, mix, _, _ = pricing.search(bounds, plans)
        if mix.shortfall > MET:
            return
        sales = sum(mix.weights[at] * sales_of(plans.trials[at]) for at in np.flatnonzero(mix.weights > 0))
        yield float(mix.weights @ plans.uses[:, 0]), float(sales), float(mix.weights @ plans.values)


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
