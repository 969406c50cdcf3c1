"""Draw the experiment's groups first, then give everyone else the best offers within the limits."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from propensity.audience.draws import draw_digits, drawn_below, scaled
from propensity.campaign.allocation import Allocation, allocate
from propensity.campaign.offers import OfferMatrices, OfferMatrix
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
        limits.append(Limit("the budget", np.tile(costs, (shape[0], 1)), spec.budget))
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

    def deal_draws(self, engine: Engine, name: str, everyone: str, room: str | None) -> None:
        """`room` has how many more contacts the cap allows those who have had any."""
        # The salt has the campaign's name, so the same people are not the controls of every campaign.
        explores, is_control = (drawn_below("customer", f"{arm}:{name}", getattr(self.spec, arm)) for arm in ARMS[1:])
        pick = f"CASE WHEN {explores} THEN {draw_digits('customer', f'offer:{name}')} END"
        slots, join = str(self.most_offers), ""
        if room:
            slots = f"GREATEST(LEAST(COALESCE(r.room, {slots}), {slots}), 0)"
            join = f"LEFT JOIN {room} AS r ON e.position = r.position"
        selects = f"e.position, {pick} AS pick, {is_control} AS is_control, CAST({slots} AS TINYINT) AS slots"
        self.matrices.parts.spread(engine, "draws", f"SELECT {selects} FROM {everyone} AS e {join}")

    def allocate(self, engine: Engine, explored: NDArray[np.int64], where: str) -> Allocation:
        """`explored` is the number of explore offers in each cell."""
        parts, left = self.matrices.parts, []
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

    def draw(self, part: int, matrix: OfferMatrix) -> NDArray[np.int64]:
        """Save the part with its arms. Returns the number of explore offers in each cell."""
        places, people = self.matrices.parts.read("draws", part)
        people, permitted = people.take(np.argsort(places)), matrix.permitted
        for limit in self.limits:  # a channel or product that is switched off is not explored either
            if not limit.is_minimum and limit.bound == 0:
                np.logical_and(permitted, limit.use == 0, out=permitted)
        by_cell = permitted.reshape(len(people), -1)
        explorers = np.flatnonzero(np.asarray(people["pick"].is_valid()) & by_cell.any(axis=1))
        options = by_cell[explorers].cumsum(axis=1)
        picks = (scaled(people["pick"].take(explorers)) * options[:, -1]).astype(int)
        cells, arms = (options > picks[:, None]).argmax(axis=1), people["is_control"].to_numpy() * np.int8(CONTROL)
        arms[explorers] = EXPLORE
        drawn = {
            "open": permitted & matrix.inside,
            "slots": people["slots"].to_numpy(),
            "arms": arms,
            "explored": cells,
        }
        self.matrices.save(part, matrix)
        self.matrices.parts.save(part, drawn)
        return np.bincount(cells, minlength=by_cell.shape[1])

    def _problem(self, limits: list[Limit], part: int) -> Problem:
        load = partial(self.matrices.parts.load, part)
        gains = load("uplifts" if self.matrices.has_uplifts else "probabilities")
        return Problem(gains, load("open"), self.margins, self.costs, load("slots"), load("arms") == CONTACT, limits)

    def plan(self, allocation: Allocation, part: int) -> Plan:
        parts, spec, problem = self.matrices.parts, self.spec, self._problem(self.limits, part)
        matrix, arms, cells = self.matrices.load(part), parts.load(part, "arms"), parts.load(part, "explored")
        choices, permitted = allocation.rule.choices(problem, parts.span(part).start), matrix.permitted
        by_rule = choices != NOTHING
        customers, products = np.nonzero(by_rule & (arms != EXPLORE)[:, None])
        channels = np.concatenate([choices[customers, products], cells % len(self.costs)], dtype=np.int64)
        customers = np.concatenate([customers, np.flatnonzero(arms == EXPLORE)])
        products = np.concatenate([products, cells // len(self.costs)])
        draw_chances = spec.explore / permitted.sum(axis=(1, 2))[customers]
        inclusions = draw_chances * permitted[customers, products].sum(axis=1)
        inclusions += (1 - spec.explore) * (1 - spec.control) * by_rule[customers, products]
        offers = customers, products, channels, draw_chances, inclusions
        return Plan(matrix, problem, choices, arms, *offers)
