"""Against HiGHS on the whole problem."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import LinearConstraint, linprog, milp

from propensity import InputError
from propensity.campaign import allocation
from propensity.campaign.partitions import PartitionedProblem
from propensity.campaign.problem import Limit, Problem
from tests.support import spy


def allocate(problem, parts=1):
    found = allocation.allocate(PartitionedProblem.of(problem, -(-len(problem.slots) // parts)))
    return SimpleNamespace(choices=found.rule.choices(problem), bound=found.bound, prices=found.prices)


def random_problem(seed, customers, products=4, channels=3, digits=12, binding=False):
    draw, shape = np.random.default_rng(seed), (products, channels)
    gains = draw.beta(1, 25, (customers, products, 1)) * draw.uniform(
        0.5, 1.5, (customers, *shape) if digits > 2 else shape
    )
    costs = np.array([0.2, 0.05, 0.01])[:channels]
    product, channel = np.indices(shape)
    limits = [
        Limit("the budget", costs[channel], customers * (0.02 if binding else draw.uniform(0.01, 0.1))),
        Limit("the capacity", (channel == channels - 1) * 1.0, customers // 5),
        Limit("the minimum", (product == 0) * -1.0, -(customers // (6 if binding else draw.integers(3, 12)))),
        Limit("the maximum", (product == 1) * 1.0, customers // 8),
    ]
    margins = np.append(1, draw.uniform(4, 15, products - 1))
    slots = draw.integers(1, 2 + seed % 3, customers).astype(np.int8)
    return Problem(
        gains.round(digits), draw.random(gains.shape) < 0.8, margins, costs, slots, np.ones(customers, bool), limits
    )


def whole_problem(problem):
    customers, products, channels = np.nonzero(problem.open)
    offers, ones = np.arange(len(customers)), np.ones(len(customers))
    pairs = sparse.csr_array((ones, (customers * len(problem.margins) + products, offers)))
    shared = sparse.csr_array([limit.use[products, channels] for limit in problem.limits])
    each = sparse.csr_array((ones, (customers, offers)), shape=(len(problem.slots), len(offers)))
    upper = np.concatenate([problem.bounds, problem.slots, np.ones(pairs.shape[0])])
    return -problem.values(customers, products, channels), sparse.vstack([shared, each, pairs]), upper


def checked_value(problem, choices):
    customers, products = np.nonzero(choices >= 0)
    channels = choices[customers, products]
    assert problem.open[customers, products, channels].all()
    assert (np.bincount(customers, minlength=len(choices)) <= problem.slots).all()
    counted, values = problem.counted[customers], problem.values(customers, products, channels)
    for limit in problem.limits:
        assert limit.use[products, channels][counted].sum() <= limit.bound + 1e-9, limit.name
    losing = (values < 0) & counted
    assert not losing.any() or (
        set(products[losing]) == {0} and (products[counted] == 0).sum() == -problem.limits[2].bound
    )
    return values[counted].sum()


@pytest.mark.parametrize("seed", range(40))
def test_every_limit_holds_on_small_problems(seed):
    problem = random_problem(seed, customers=[3, 12, 40, 300][seed % 4], digits=[12, 2][seed // 4 % 2])
    (objective, matrix, upper), parts = whole_problem(problem), 3 if len(problem.slots) == 300 and seed > 16 else 1
    best = milp(objective, integrality=1, bounds=(0, 1), constraints=LinearConstraint(matrix, ub=upper))
    if not best.success:
        with pytest.raises(InputError, match="the minimum cannot be met"):
            allocate(problem, parts)
        return
    found = allocate(problem, parts)
    assert checked_value(problem, found.choices) >= -best.fun - 0.005 * abs(best.fun)
    assert found.bound >= -best.fun - 1e-6


@pytest.mark.parametrize(
    ("seed", "digits"), [(0, 12), (1, 12), (3, 2), (6, 1)], ids=["one offer", "two", "ties", "mostly ties"]
)
def test_large_problems_come_within_a_thousandth_of_the_optimum(seed, digits):
    problem = random_problem(seed, 5_000, digits=digits, binding=True)
    best = linprog(*whole_problem(problem), method="highs-ipm")
    for found in (allocate(problem), allocate(problem, parts=7)):
        assert checked_value(problem, found.choices) >= 0.999 * -best.fun
        assert -best.fun - 1e-6 <= found.bound <= 1.001 * -best.fun
        if digits > 2:
            assert (found.prices[:3] > 0).all()
            np.testing.assert_allclose(found.prices, -best.ineqlin.marginals[:4], rtol=0.05, atol=0.003)


def with_volumes(customers, products, digits=12):
    """A budget, and for every product a minimum and a maximum. No contact loses money."""
    problem = random_problem(0, customers, products, 2, digits)
    of_product = np.eye(products)[:, :, None] * np.ones(2)
    limits = [replace(problem.limits[0], bound=customers * 0.04)]
    limits += [Limit(f"maximum {at}", use, customers // (2 * products)) for at, use in enumerate(of_product)]
    limits += [Limit(f"minimum {at}", -use, -(customers // (5 * products))) for at, use in enumerate(of_product)]
    return replace(problem, margins=np.linspace(3, 20, products), limits=limits)


@pytest.mark.parametrize("digits", [12, 2], ids=["distinct", "ties"])
def test_limits_on_every_product_hold_and_reach_the_optimum(digits):
    problem = with_volumes(600, 20, digits)
    best = -linprog(*whole_problem(problem), method="highs-ipm").fun
    for parts in (1, 3):
        found = allocate(problem, parts)
        assert checked_value(problem, found.choices) >= 0.9999 * best
        assert best - 1e-6 <= found.bound <= 1.0001 * best


def test_ten_times_the_limits_take_at_most_twice_the_passes(monkeypatch):
    passes = spy(monkeypatch, PartitionedProblem, "visit", lambda *_: None)
    counts = []
    for products in (8, 80):
        passes.clear()
        problem = with_volumes(3000, products)
        found = allocate(problem)
        counts.append(len(passes))
        assert (found.prices > 0).sum() > products / 2
        assert checked_value(problem, found.choices) >= 0.9999 * found.bound
    assert counts[1] <= 2 * counts[0]


@pytest.mark.parametrize("parts", [1, 4])
def test_a_channel_that_is_switched_off_is_priced_at_its_best_contact(parts):
    problem = random_problem(0, 4000)
    problem = replace(problem, limits=[replace(problem.limits[1], bound=0)])
    values = np.where(problem.open, problem.gains * problem.margins[:, None] - problem.costs, 0).max(axis=1).clip(0)
    best_gain = (values[:, 2] - values[:, :2].max(axis=1)).max()
    assert allocate(problem, parts).prices[0] == pytest.approx(best_gain, rel=0.05)


def test_fewer_customers_than_limits_settle_in_a_few_rounds(monkeypatch):
    passes = spy(monkeypatch, PartitionedProblem, "visit", lambda *_: None)
    problem = with_volumes(1, 12)
    problem.gains[:] = 0.05
    assert allocate(problem).bound == pytest.approx(0, abs=1e-6)
    assert len(passes) < 200


def test_a_minimum_is_met_where_other_offers_bring_in_much_spend():
    problem = random_problem(0, 500, binding=True)
    problem.gains[:, 1:] *= 1e5
    assert (allocate(problem).choices[:, 0] >= 0).sum() == 500 // 6


def best_with_households(problem, integral):
    """With a variable for each customer, which says that they are the one of their household."""
    objective, matrix, upper = whole_problem(problem)
    limits, count = len(problem.limits), len(problem.slots)
    pair_owners = np.arange(matrix.shape[0] - limits - count) // len(problem.margins)
    chosen = sparse.vstack(
        [
            sparse.csr_array((limits, count)),
            sparse.diags_array(-problem.slots.astype(float)),
            -sparse.eye_array(count, format="csr")[pair_owners],
        ]
    )
    one_each = sparse.csr_array((np.ones(count), (problem.households, np.arange(count))))
    upper = np.concatenate([upper[:limits], np.zeros(matrix.shape[0] - limits), np.ones(one_each.shape[0])])
    matrix, objective = sparse.block_array([[matrix, chosen], [None, one_each]]), np.append(objective, np.zeros(count))
    if integral:
        return -milp(objective, integrality=1, bounds=(0, 1), constraints=LinearConstraint(matrix, ub=upper)).fun
    return -linprog(objective, matrix, upper, method="highs-ipm").fun


@pytest.mark.parametrize(("seed", "customers", "digits"), [(1, 30, 12), (2, 2500, 12), (1, 2500, 2)], ids=str)
def test_one_customer_for_each_household_comes_within_a_thousandth_of_the_optimum(seed, customers, digits):
    households = np.sort(np.random.default_rng(seed).integers(0, customers // 2, customers))
    problem = replace(random_problem(seed, customers, digits=digits, binding=True), households=households)
    best = best_with_households(problem, integral=customers < 100)
    for parts in (1, 5) if customers > 100 else (1,):
        found = allocate(problem, parts)
        assert np.bincount(households[(found.choices >= 0).any(axis=1)]).max() == 1
        assert checked_value(problem, found.choices) >= 0.999 * best
        assert found.bound >= best - 1e-6
        assert customers < 100 or found.bound <= 1.001 * best


def test_limits_hold_when_the_sample_is_nothing_like_the_rest():
    problem = random_problem(0, 4000, binding=True)
    problem.open[:1000, 0] = False  # by the sample alone, the minimum could not be met
    problem.gains[:1000] /= 10
    best = linprog(*whole_problem(problem), method="highs-ipm")
    assert checked_value(problem, allocate(problem, parts=4).choices) >= 0.999 * -best.fun


def test_those_who_are_not_counted_get_the_same_rule_even_among_ties():
    problem = random_problem(6, 20_000, digits=1, binding=True)
    problem.counted[np.random.default_rng(0).random(20_000) < 0.4] = False
    choices = allocate(problem, parts=3).choices
    checked_value(problem, choices)
    for channel in range(3):
        np.testing.assert_allclose(
            (choices[problem.counted] == channel).mean(0), (choices[~problem.counted] == channel).mean(0), atol=0.015
        )


@pytest.mark.parametrize("parts", [1, 4])
def test_a_conflict_names_only_the_limits_in_it(parts):
    problem = random_problem(0, 5000)
    problem.limits[0], problem.limits[2] = (
        Limit("the budget", problem.limits[0].use, 5),
        Limit("the minimum", problem.limits[2].use, -600),
    )
    with pytest.raises(InputError, match=r"the minimum cannot be met within the budget\. At best, 100 contacts"):
        allocate(problem, parts)
