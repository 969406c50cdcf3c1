"""Draw the experiment's groups first, then give everyone else the best offers within the limits."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from propensity.audience.consent import PERMITTED, barriers_in
from propensity.audience.draws import draw_digits, drawn_below, scaled
from propensity.campaign.allocation import Allocation, allocate
from propensity.campaign.board import Board, Boards
from propensity.campaign.partitions import PartitionedProblem
from propensity.campaign.problem import NOTHING, Choices, Limit, Problem
from propensity.engines.base import Engine
from propensity.evaluation.ranking import Floats
from propensity.specs.campaign import Campaign
from propensity.specs.errors import InputError, suggestion
from propensity.tables import codes

CONTACT, EXPLORE, CONTROL = range(3)
ARMS = ("contact", "explore", "control")


@dataclass(frozen=True)
class Plan:
    """One part's. The arrays from `customers` on have an entry for each offer: those sent, and those of controls."""

    board: Board
    problem: Problem
    keys: pa.ChunkedArray
    barriers: NDArray[np.int8]
    choices: Choices
    arms: NDArray[np.int8]  # by customer
    permitted: NDArray[np.bool_]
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


def stated_limits(spec: Campaign, boards: Boards, costs: Floats, where: str) -> list[Limit]:
    shape, limits = boards.cells, []

    def ones(names: list[str], name: str, setting: str, axis: int) -> Floats:
        keys = codes.keys_of(names)
        if (key := codes.keys_of([name])[0]) not in keys:
            raise InputError(
                f'{where}: `{setting}:` names "{name}", which is not in this campaign. {suggestion(name, names)}'
            )
        return (np.indices(shape)[axis] == keys.index(key)).astype(float)

    if spec.budget is not None:
        limits.append(Limit("the budget", np.tile(costs, (shape[0], 1)), spec.budget))
    for channel, most in spec.capacity.items():
        use = ones([name or "" for name in boards.channels], channel, "capacity", 1)
        limits.append(Limit(f"the capacity of {channel}", use, most))
    for product, volume in spec.volume.items():
        use = ones(boards.products, product, "volume", 0)
        limits += [Limit(f"the maximum of {product}", use, volume.max)] if volume.max is not None else []
        limits += [Limit(f"the minimum of {product}", -use, -volume.min)] if volume.min else []
    return limits


@dataclass(frozen=True)
class Planner:
    """Methods that take a part run on the workers."""

    boards: Boards
    spec: Campaign
    margins: Floats
    costs: Floats
    limits: list[Limit]  # as the spec states them, before explore offers take their share

    def allocate(self, engine: Engine, name: str, permissions: str, where: str) -> Allocation:
        parts = self.boards.parts
        # The salt has the campaign's name, so the same people are not the controls of every campaign.
        explores, is_control = (drawn_below("customer", f"{arm}:{name}", getattr(self.spec, arm)) for arm in ARMS[1:])
        pick = f"CASE WHEN {explores} THEN {draw_digits('customer', f'offer:{name}')} END"
        parts.spread(
            engine, "people", f"SELECT *, {pick} AS pick, {is_control} AS is_control FROM ({permissions}) AS p"
        )
        explored, left = np.sum(engine.each(self._draw, parts.numbers), axis=0), []
        for limit in self.limits:
            room = limit.bound - (taken := float(limit.use.ravel() @ explored))
            if not limit.is_minimum and room < -1e-9:
                raise InputError(
                    f"{where}: the limits conflict: the explore offers alone take {taken:,.6g} of "
                    f"{limit.name}, which is {limit.bound:,.6g}. Lower `explore:`, or raise the limit."
                )
            left.append(replace(limit, bound=room if limit.is_minimum else max(room, 0)))
        try:
            return allocate(PartitionedProblem(partial(self._problem, left), parts.rows, parts.size, engine.each))
        except InputError as error:
            raise InputError(f"{where}: {error}") from None

    def _people(self, part: int) -> tuple[pa.Table, NDArray[np.int8]]:
        rows, people = self.boards.parts.read("people", part)
        people = people.take(np.argsort(rows))
        return people, barriers_in(people, len(self.costs))

    def _draw(self, part: int) -> NDArray[np.int64]:
        """Returns the number of explore offers in each cell."""
        board, (people, barriers) = self.boards.load(part), self._people(part)
        permitted = board.scored() & (barriers == PERMITTED)[:, None, :]
        for limit in self.limits:  # a channel or product that is switched off is not explored either
            if not limit.is_minimum and limit.bound == 0:
                permitted &= limit.use == 0
        by_cell = permitted.reshape(len(people), -1)
        explorers = np.flatnonzero(np.asarray(people["pick"].is_valid()) & by_cell.any(axis=1))
        options = by_cell[explorers].cumsum(axis=1)
        picks = (scaled(people["pick"].take(explorers)) * options[:, -1]).astype(int)
        cells, arms = (options > picks[:, None]).argmax(axis=1), people["is_control"].to_numpy() * np.int8(CONTROL)
        arms[explorers] = EXPLORE
        slots = np.minimum(people["room"].to_numpy(), self.spec.offers_per_customer).astype(np.int8)
        drawn = {
            "permitted": permitted,
            "open": permitted & board.inside,
            "slots": slots,
            "arms": arms,
            "explored": cells,
        }
        self.boards.parts.save(part, drawn)
        return np.bincount(cells, minlength=by_cell.shape[1])

    def _problem(self, limits: list[Limit], part: int) -> Problem:
        load = partial(self.boards.parts.load, part)
        gains = load("uplifts" if self.boards.has_uplifts else "probabilities")
        return Problem(gains, load("open"), self.margins, self.costs, load("slots"), load("arms") == CONTACT, limits)

    def plan(self, allocation: Allocation, part: int) -> Plan:
        parts, spec, problem = self.boards.parts, self.spec, self._problem(self.limits, part)
        permitted, arms, cells = (parts.load(part, name) for name in ("permitted", "arms", "explored"))
        choices, (people, barriers) = allocation.rule.choices(problem, parts.span(part).start), self._people(part)
        by_rule = choices != NOTHING
        customers, products = np.nonzero(by_rule & (arms != EXPLORE)[:, None])
        channels = np.concatenate([choices[customers, products], cells % len(self.costs)], dtype=np.int64)
        customers = np.concatenate([customers, np.flatnonzero(arms == EXPLORE)])
        products = np.concatenate([products, cells // len(self.costs)])
        draw_chances = spec.explore / permitted.sum(axis=(1, 2))[customers]
        inclusions = draw_chances * permitted[customers, products].sum(axis=1)
        inclusions += (1 - spec.explore) * (1 - spec.control) * by_rule[customers, products]
        offers = customers, products, channels, draw_chances, inclusions
        return Plan(self.boards.load(part), problem, people["customer"], barriers, choices, arms, permitted, *offers)
