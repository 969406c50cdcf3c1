"""Draw the experiment's groups first, then give everyone else the best offers within the limits."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from propensity.audience.draws import draw_digits, drawn_below, scaled
from propensity.campaign.allocation import Allocation, allocate
from propensity.campaign.offers import OfferMatrices, OfferMatrix, in_margin_units
from propensity.campaign.partitions import PartitionedProblem
from propensity.campaign.problem import NOTHING, Choices, Limit, Problem
from propensity.engines.base import Engine
from propensity.evaluation.ranking import Floats
from propensity.specs.campaign import Campaign
from propensity.specs.channels import channel_key
from propensity.specs.errors import InputError, suggestion
from propensity.tables import codes

CONTACT, EXPLORE, CONTROL = range(3)
ARMS = ("contact", "explore", "control")
BUDGET = "the budget"
HOUSEMATE = "another of the household was chosen"


@dataclass(frozen=True)
class Plan:
    """One part's. The arrays from `customers` on have an entry for each offer: those sent, and those of controls."""

    matrix: OfferMatrix
    problem: Problem
    choices: Choices
    arms: NDArray[np.int8]  # by customer
    customers: NDArray[np.int64]
    products: NDArray[np.int64]
    channels: NDArray[np.int64]
    draw_chances: Floats  # that exploring would draw this very offer for this customer
    inclusions: Floats  # that this customer would be sent this product, by any route

    @property
    def sent(self) -> NDArray[np.bool_]:
        return self.arms[self.customers] != CONTROL

    @property
    def values(self) -> Floats:
        return self.problem.values(self.customers, self.products, self.channels)


def budget_limit(budget: float, costs: Floats, product_count: int) -> Limit:
    return Limit(BUDGET, np.tile(costs, (product_count, 1)), budget)


def stated_limits(spec: Campaign, matrices: OfferMatrices, costs: Floats, where: str) -> list[Limit]:
    shape, limits = matrices.cells, []

    def ones(names: list[str], name: str, setting: str, axis: int) -> Floats:
        spellings = [name, *names]
        key, *keys = (
            [str(channel_key(text)) for text in spellings] if setting == "capacity" else codes.keys_of(spellings)
        )
        if key not in keys:
            raise InputError(
                f'{where}: `{setting}:` names "{name}", which is not in this campaign. {suggestion(name, names)}'
            )
        return (np.indices(shape)[axis] == keys.index(key)).astype(float)

    if spec.budget is not None:
        limits.append(budget_limit(spec.budget, costs, shape[0]))
    for channel, most in spec.capacity.items():
        use = ones([name or "" for name in matrices.channels], channel, "capacity", 1)
        limits.append(Limit(f"the capacity of {channel}", use, most))
    for product, volume in spec.volume.items():
        use = ones(matrices.products, product, "volume", 0)
        limits += [Limit(f"the maximum of {product}", use, volume.max)] if volume.max is not None else []
        limits += [Limit(f"the minimum of {product}", -use, -volume.min)] if volume.min else []
    return limits


@dataclass(frozen=True)
class Planner:
    """Methods that take a part run on the workers."""

    matrices: OfferMatrices
    spec: Campaign
    margins: Floats
    costs: Floats
    limits: list[Limit]  # as the spec states them, before explore offers take their share
    most_offers: int  # for one customer, as the spec and the frequency cap allow
    is_list: bool = False  # everyone inside the cutoff is taken, in their best channel, whatever it earns

    def deal_draws(self, engine: Engine, name: str, everyone: str, room: str | None) -> None:
        """`room` has how many more contacts the cap allows those who have had any.

        With `one_per`, `everyone` has each customer's `household`, and a household's positions follow each other.
        """
        key = "household" if self.spec.one_per else "customer"
        # The salt has the campaign's name, so the same people are not the controls of every campaign.
        explores, is_control = (drawn_below(key, f"{arm}:{name}", getattr(self.spec, arm)) for arm in ARMS[1:])
        pick = f"CASE WHEN {explores} THEN {draw_digits(key, f'offer:{name}')} END"
        slots, join = str(self.most_offers), ""
        if room:
            slots = f"GREATEST(LEAST(COALESCE(r.room, {slots}), {slots}), 0)"
            join = f"LEFT JOIN {room} AS r ON e.position = r.position"
        selects = f"e.position, {pick} AS pick, {is_control} AS is_control, CAST({slots} AS TINYINT) AS slots"
        selects += ", household" if self.spec.one_per else ""
        self.matrices.parts.spread(engine, "draws", f"SELECT {selects} FROM {everyone} AS e {join}")

    def limits_left(self, explored: NDArray[np.int64]) -> list[Limit]:
        """`explored` is the number of explore offers in each cell."""
        left = []
        for limit in self.limits:
            taken = float(limit.use.ravel() @ explored)
            room = limit.bound - taken
            if not limit.is_minimum and room < -1e-9:
                raise InputError(
                    f"the limits conflict: the explore offers alone take {taken:,.6g} of "
                    f"{limit.name}, which is {limit.bound:,.6g}. Lower `explore:`, or raise the limit."
                )
            left.append(replace(limit, bound=room if limit.is_minimum else max(room, 0)))
        return left

    def allocate(self, engine: Engine, explored: NDArray[np.int64], where: str) -> Allocation:
        parts = self.matrices.parts
        starts = [parts.span(part).start for part in parts.numbers]
        try:
            load = partial(self.problem, self.limits_left(explored))
            return allocate(PartitionedProblem(load, parts.rows, starts, engine.each))
        except InputError as error:
            raise InputError(f"{where}: {error}") from None

    def draw(self, part: int, matrix: OfferMatrix) -> NDArray[np.int64]:
        """Save the part's arms; the matrix may change, and is for the caller to save. Returns the explore offers in each cell."""
        places, people = self.matrices.parts.read("draws", part)
        people, permitted = people.take(np.argsort(places)), matrix.permitted
        for limit in self.limits:  # a channel or product that is switched off is not explored either
            if not limit.is_minimum and limit.bound == 0:
                np.logical_and(permitted, limit.use == 0, out=permitted)
        by_cell = permitted.reshape(len(people), -1)
        households = np.arange(len(people))  # the place of each one's first customer
        if self.spec.one_per:
            keys = codes.flat(people["household"])
            households[1:][np.asarray(pc.equal(keys[1:], keys[:-1]))] = 0
            np.maximum.accumulate(households, out=households)
        # A household that explores gets one offer, drawn evenly from all that its customers may receive.
        drawn = np.flatnonzero(np.asarray(people["pick"].is_valid()))
        rows, cells = np.nonzero(by_cell[drawn])
        exploring, first, options = np.unique(households[drawn[rows]], return_index=True, return_counts=True)
        picks = first + (scaled(people["pick"].take(exploring)) * options).astype(int)
        arms = people["is_control"].to_numpy() * np.int8(CONTROL)
        arms[drawn[np.isin(households[drawn], exploring)]] = EXPLORE
        arrays = {
            "open": permitted & matrix.inside,
            "slots": people["slots"].to_numpy(),
            "arms": arms,
            "explorers": drawn[rows[picks]],
            "explored": cells[picks],
        }
        if self.spec.one_per:
            arrays["households"] = self.matrices.parts.span(part).start + households
        self.matrices.parts.save(part, arrays)
        return np.bincount(cells[picks], minlength=by_cell.shape[1])

    def problem(self, limits: list[Limit], part: int) -> Problem:
        load = partial(self.matrices.parts.load, part)
        gains = in_margin_units(self.matrices.load_gains(part), self.matrices.load_spends(part))
        households = load("households") if self.spec.one_per else None
        counted = load("arms") == CONTACT
        return Problem(gains, load("open"), self.margins, self.costs, load("slots"), counted, limits, households)

    def plan(self, allocation: Allocation, part: int) -> Plan:
        parts, spec, problem = self.matrices.parts, self.spec, self.problem(self.limits, part)
        matrix, arms, cells = self.matrices.load(part), parts.load(part, "arms"), parts.load(part, "explored")
        start, permitted = parts.span(part).start, matrix.permitted
        choices = _best_channels(problem) if self.is_list else allocation.rule.choices(problem, start)
        by_rule = choices != NOTHING
        customers, products = np.nonzero(by_rule & (arms != EXPLORE)[:, None])
        channels = np.concatenate([choices[customers, products], cells % len(self.costs)], dtype=np.int64)
        customers = np.concatenate([customers, parts.load(part, "explorers")])
        products = np.concatenate([products, cells // len(self.costs)])
        options = permitted.sum(axis=(1, 2))
        if problem.households is not None:
            households = problem.households - start
            options = np.bincount(households, options).astype(np.int64)[households]
            is_passed_over = np.isin(households, households[customers])
            is_passed_over[customers] = False
            could_be_chosen = matrix.stages == len(self.matrices.stages) - 1
            matrix.stages[could_be_chosen & is_passed_over[:, None]] = self.matrices.stages.index(HOUSEMATE)
        draw_chances = spec.explore / options[customers]
        inclusions = draw_chances * permitted[customers, products].sum(axis=1)
        inclusions += (1 - spec.explore) * (1 - spec.control) * by_rule[customers, products]
        offers = customers, products, channels, draw_chances, inclusions
        return Plan(matrix, problem, choices, arms, *offers)


def _best_channels(problem: Problem) -> Choices:
    best = np.where(problem.open, problem.gains, -np.inf).argmax(axis=2)
    return np.where(problem.open.any(axis=2), best, NOTHING).astype(np.int8)
