"""The most valuable offers within every limit: prices settle almost everyone, and an exact solver the rest."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from propensity.campaign.partitions import AllocationRule, PartitionedProblem
from propensity.campaign.prices import GAP, Priced, Pricing, conflict
from propensity.campaign.problem import NOTHING, Choices, Problem
from propensity.evaluation.ranking import Floats

FIRST_REACH = 2
OPTIONS = 3
HOUSEMATES = 8  # of an undecided customer, who may take their place
# A count, not a time: the answer must not depend on how busy the machine is.
MOST_NODES = 100
EXACT_UP_TO = 400  # open offers


@dataclass(frozen=True)
class Allocation:
    """Who gets which offers, and how near the best that is."""

    rule: AllocationRule
    bound: float  # no allocation within the limits is worth more
    prices: Floats  # what one more unit of each limit is worth


@dataclass(frozen=True)
class UndecidedCustomers:
    """Customers whose offers may still change, and the contacts and value of everyone else."""

    customers: NDArray[np.int64]
    problem: Problem
    choices: Choices
    other_contacts: Floats
    other_value: float

    @classmethod
    def pick(cls, customers: NDArray[np.int64], problem: Problem, choices: Choices, first: int) -> UndecidedCustomers:
        picked = choices[customers]
        choices[customers] = NOTHING
        return cls(first + customers, problem.take(customers), picked, *contacts_by_cell(problem, choices))

    @classmethod
    def join(cls, parts: list[UndecidedCustomers]) -> UndecidedCustomers:
        return cls(
            np.concatenate([part.customers for part in parts]),
            Problem.join([part.problem for part in parts]),
            np.concatenate([part.choices for part in parts]),
            np.sum([part.other_contacts for part in parts], axis=0),
            sum(part.other_value for part in parts),
        )

    def settled(self, rule: AllocationRule, choices: Choices) -> tuple[AllocationRule, Floats]:
        """The rule with these choices in place of theirs, and how much of each limit is then left."""
        changed = (choices != self.choices).any(axis=1)
        problem = self.problem
        exceptions = rule.exceptions | dict(zip(self.customers[changed].tolist(), choices[changed], strict=True))
        used = problem.uses @ (self.other_contacts + contacts_by_cell(problem, choices)[0])
        return replace(rule, exceptions=exceptions), problem.bounds - used


def contacts_by_cell(problem: Problem, choices: Choices) -> tuple[Floats, float]:
    """Of the counted customers: the number of contacts in each flattened cell, and their value."""
    customers, products = np.nonzero((choices != NOTHING) & problem.counted[:, None])
    channels = choices[customers, products]
    counts = np.bincount(products * len(problem.costs) + channels, minlength=len(problem.margins) * len(problem.costs))
    return counts.astype(float), float(problem.values(customers, products, channels).sum())


def allocate(partitioned: PartitionedProblem) -> Allocation:
    if not partitioned.sample.limits:
        charges = partitioned.sample.charges(np.empty(0))
        return Allocation(
            AllocationRule(charges, [(charges, np.array([[0, partitioned.customers]]))]), 0.0, np.empty(0)
        )
    priced = Pricing(partitioned).solve()
    return Allocation(_without_needless_losses(partitioned, *_settle(partitioned, priced)), priced.bound, priced.prices)


def _settle(partitioned: PartitionedProblem, priced: Priced) -> tuple[AllocationRule, Floats]:
    """Round the undecided customers, with room to change the offers of others who are near the margin."""
    sample = partitioned.sample
    charges = partitioned.sample.charges(priced.prices)
    is_small = partitioned.is_one_part and int(sample.open.sum()) <= EXACT_UP_TO
    reach = partitioned.customers if is_small else FIRST_REACH
    while True:
        is_last = reach >= partitioned.customers
        undecided = UndecidedCustomers.join(
            partitioned.visit(partial(_undecided_in, priced, reach, len(sample.slots) * reach // FIRST_REACH))
        )
        options = charges.size if is_last or reach > FIRST_REACH else OPTIONS + int(sample.slots.max())
        if (choices := _solve_exactly(undecided, charges, options, is_small)) is not None:
            return undecided.settled(priced.rule, choices)
        if is_last:
            raise conflict(partitioned)
        reach *= 8


def _undecided_in(priced: Priced, reach: int, searched: int, problem: Problem, first: int) -> UndecidedCustomers:
    choices = priced.rule.choices(problem, first)
    free = priced.undecided[(priced.undecided >= first) & (priced.undecided < first + len(choices))] - first
    if first < searched:
        free = np.union1d(free, _near_the_margin(problem, choices, problem.charges(priced.prices), reach))
    if (households := problem.households) is not None:
        housemates = np.flatnonzero(np.isin(households, households[free]))
        is_early = housemates - np.searchsorted(households, households[housemates]) < HOUSEMATES
        free = np.union1d(free, housemates[is_early | (choices[housemates] != NOTHING).any(axis=1)])
    return UndecidedCustomers.pick(free, problem, choices, first)


def _surplus(problem: Problem, charges: Floats, customers: NDArray[np.int64]) -> Floats:
    return np.where(problem.open[customers], problem.gains[customers] * problem.margins[:, None] - charges, -np.inf)


def _near_the_margin(problem: Problem, choices: Choices, charges: Floats, reach: int) -> NDArray[np.int64]:
    """For each cell, those who would lose least by leaving it, and those who would lose least by joining it."""
    customers = np.flatnonzero(problem.counted)
    if len(customers) <= reach:
        return customers
    surplus = _surplus(problem, charges, customers)
    offered = choices[customers]
    has = offered[:, :, None] == np.arange(len(problem.costs))
    weakest = np.where(has, surplus, np.inf).min(axis=(1, 2))
    is_full = (offered != NOTHING).sum(axis=1) >= problem.slots[customers]
    displaced = np.where(is_full, weakest, 0)
    if problem.households is not None:  # joining takes the offers of a housemate away
        households = problem.households[customers] - problem.households[0]
        earned = np.where(has, surplus, 0).sum(axis=(1, 2))
        displaced = displaced + np.bincount(households, earned)[households] - earned
    nearest = []
    spare = np.maximum(np.where(has, -np.inf, surplus).max(axis=(1, 2)), 0)
    for product, channel in np.ndindex(charges.shape):
        inside = has[:, product, channel]
        cell = surplus[:, product, channel]
        for losses in (np.where(inside, cell - spare, np.inf), np.where(inside, np.inf, displaced - cell)):
            least = np.argpartition(losses, reach)[:reach]
            nearest.append(least[np.isfinite(losses[least])])
    return customers[np.concatenate(nearest)]


def _solve_exactly(undecided: UndecidedCustomers, charges: Floats, options: int, to_the_end: bool) -> Choices | None:
    # SciPy is slow to import, and scoring imports this file.
    from scipy import sparse
    from scipy.optimize import Bounds, LinearConstraint, milp

    problem = undecided.problem
    choices = np.full_like(undecided.choices, NOTHING)
    free = np.arange(len(undecided.customers))
    room = problem.bounds - problem.uses @ undecided.other_contacts
    channels = len(problem.costs)
    surplus = _surplus(problem, charges, free).reshape(len(free), charges.size)
    wanted = (undecided.choices[:, :, None] == np.arange(channels)).reshape(surplus.shape)
    np.put_along_axis(wanted, np.argsort(-surplus, axis=1, kind="stable")[:, :options], True, axis=1)
    rows, cells = np.nonzero(wanted & np.isfinite(surplus))
    if not len(rows):
        return choices if (room >= -1e-9).all() else None
    products = cells // channels
    offers = np.arange(len(rows))
    pairs = np.unique(rows * len(problem.margins) + products, return_inverse=True)[1]
    # In units of each limit's smallest use, so that the solver's tolerance is less than one contact.
    scale = np.array([1 / np.abs(limit.use[limit.use != 0]).min(initial=1) for limit in problem.limits])
    blocks = [
        [sparse.csr_array(problem.uses[:, cells] * scale[:, None])],
        [sparse.csr_array((np.ones(len(rows)), (rows, offers)), shape=(len(free), len(rows)))],
        [sparse.csr_array((np.ones(len(rows)), (pairs, offers)))],
    ]
    upper = [room * scale, problem.slots, np.ones(pairs.max() + 1)]
    if problem.households is not None:
        # A further variable for each customer says that they are their household's one. Only then have they any slots.
        households = np.unique(problem.households, return_inverse=True)[1]
        pair_rows = np.unique(rows * len(problem.margins) + products) // len(problem.margins)
        blocks[0].append(None)
        blocks[1].append(sparse.diags_array(-problem.slots.astype(float)))
        blocks[2].append(-sparse.eye_array(len(free), format="csr")[pair_rows])
        blocks.append([None, sparse.csr_array((np.ones(len(free)), (households, free)))])
        upper = [room * scale, np.zeros(len(free) + len(pair_rows)), np.ones(households.max() + 1)]
    matrix = sparse.block_array(blocks)
    values = np.zeros(matrix.shape[1])
    values[: len(rows)] = problem.values(rows, products, cells % channels)
    # A last variable, fixed at one, carries everyone else's value, so that the gap is a share of the whole.
    solved = milp(
        -np.append(values, undecided.other_value),
        integrality=np.ones(len(values) + 1),
        bounds=Bounds(np.append(np.zeros(len(values)), 1), 1),
        constraints=LinearConstraint(
            sparse.hstack([matrix, sparse.csr_array((matrix.shape[0], 1))]), ub=np.concatenate(upper)
        ),
        options={"mip_rel_gap": 1e-9 if to_the_end else GAP, "node_limit": MOST_NODES * (100 if to_the_end else 1)},
    )
    if solved.x is None:
        return None
    taken = solved.x[: len(rows)] > 0.5
    choices[rows[taken], products[taken]] = cells[taken] % channels
    return choices


def _without_needless_losses(partitioned: PartitionedProblem, rule: AllocationRule, left: Floats) -> AllocationRule:
    """A contact that loses money stays only while a minimum needs it."""
    spare = {
        int(np.flatnonzero(limit.use.any(axis=1))[0]): round(room)
        for limit, room in zip(partitioned.sample.limits, left, strict=True)
        if limit.is_minimum and round(room) > 0
    }
    if not spare:
        return rule
    undecided = UndecidedCustomers.join(partitioned.visit(partial(_losing, rule, spare)))
    choices = undecided.choices.copy()
    for product, count in spare.items():
        choices[_worst_losses(undecided.problem, choices, product, count), product] = NOTHING
    return undecided.settled(rule, choices)[0]


def _losing(rule: AllocationRule, spare: dict[int, int], problem: Problem, first: int) -> UndecidedCustomers:
    choices = rule.choices(problem, first)
    worst = [_worst_losses(problem, choices, product, count) for product, count in spare.items()]
    return UndecidedCustomers.pick(np.unique(np.concatenate(worst)), problem, choices, first)


def _worst_losses(problem: Problem, choices: Choices, product: int, count: int) -> NDArray[np.int64]:
    customers = np.flatnonzero((choices[:, product] != NOTHING) & problem.counted)
    values = problem.values(customers, product, choices[customers, product])
    worst = np.argsort(values, kind="stable")[:count]
    return customers[worst[values[worst] < 0]]
