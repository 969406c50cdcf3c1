"""The allocation problem, and what every customer would choose at given prices.

Few limits are shared between customers. Give each a price, and every customer's best offers can be found alone.
A cell is one product in one channel.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from propensity.evaluation.ranking import Floats
from propensity.tables.compiling import compiled
from propensity.tables.threads import cores, in_threads

NOTHING = -1
Choices = NDArray[np.int8]  # for each customer and product, the channel or NOTHING
_BY_CUSTOMER = ("gains", "open", "slots", "counted", "households")


@dataclass(frozen=True)
class Limit:
    """The sum of `use` over the contacts may not pass `bound`. A minimum is written with both negative."""

    name: str
    use: Floats  # by cell
    bound: float

    @property
    def is_minimum(self) -> bool:
        return bool((self.use < 0).any())


@dataclass(frozen=True)
class Problem:
    """What each offer would earn, who may get it, and the limits that all offers share."""

    gains: Floats  # by customer and cell: a probability, or an uplift
    open: NDArray[np.bool_]  # by customer and cell: may be chosen
    margins: Floats
    costs: Floats
    slots: NDArray[np.int8]  # the most offers that each customer may get
    # The others, such as controls, are given offers by the same rule, but use up nothing and earn nothing.
    counted: NDArray[np.bool_]
    limits: list[Limit]
    # Ascending, and the same for customers of whom only one may get offers. All of them are counted, or none.
    households: NDArray[np.int64] | None = None

    @property
    def _by_customer(self) -> list[str]:
        return [name for name in _BY_CUSTOMER if getattr(self, name) is not None]

    def take(self, customers: Any) -> Self:
        return replace(self, **{name: getattr(self, name)[customers] for name in self._by_customer})

    def in_households(self, ranges: NDArray[np.int64]) -> NDArray[np.int64]:
        """The same ranges, where a household belongs to the one that has its first customer."""
        if self.households is None:
            return ranges
        return np.where(ranges > 0, np.searchsorted(self.households, self.households[ranges - 1], "right"), 0)

    @staticmethod
    def join(parts: "list[Problem]") -> "Problem":
        arrays: dict[str, Any] = {
            name: np.concatenate([getattr(part, name) for part in parts]) for name in parts[0]._by_customer
        }
        return replace(parts[0], **arrays)

    @property
    def uses(self) -> Floats:
        """By limit and flattened cell."""
        return np.array([limit.use.ravel() for limit in self.limits]).reshape(
            len(self.limits), len(self.margins) * len(self.costs)
        )

    @property
    def bounds(self) -> Floats:
        return np.array([limit.bound for limit in self.limits], float)

    def charges(self, prices: Floats) -> Floats:
        """What a contact in each cell must earn: its cost, and the price of the limits that it uses."""
        return self.costs + (prices @ self.uses).reshape(self.open.shape[1:])

    def values(self, customers: Any, products: Any, channels: Any) -> Floats:
        return self.gains[customers, products, channels] * self.margins[products] - self.costs[channels]

    def respond(self, charges: Floats, ranges: NDArray[np.int64], choices: Choices) -> tuple[Floats, Floats]:
        """Fill `choices` for the customers in each range; return each range's revenue and its contacts by cell."""
        ranges = self.in_households(ranges)
        revenue = np.zeros(len(ranges))
        contacts = np.zeros((len(ranges), *self.open.shape[1:]))

        def work(part: slice) -> None:
            arrays = self.gains, self.open, self.margins, self.slots, self.counted
            _respond(*arrays, charges, ranges[part], choices, revenue[part], contacts[part])
            if self.households is not None:
                terms = self.gains, self.margins, self.counted, self.households
                _keep_one_each(*terms, charges, ranges[part], choices, revenue[part], contacts[part])

        if (ranges[:, 1] - ranges[:, 0]).sum() < 20_000:
            work(slice(None))
        else:
            step = -(-len(ranges) // cores())
            list(in_threads(work, (slice(start, start + step) for start in range(0, len(ranges), step))))
        return revenue, contacts.reshape(len(ranges), charges.size)

    def sales(self, charges: Floats) -> float:
        """What the counted customers would buy, if all chose at these charges."""
        choices = np.empty(self.open.shape[:2], np.int8)
        self.respond(charges, np.array([[0, len(self.slots)]]), choices)
        customers, products = np.divmod(np.flatnonzero(choices != NOTHING), len(self.margins))
        return float(self.gains[customers, products, choices[customers, products]] @ self.counted[customers])


@compiled
def _respond(
    gains: Floats,
    is_open: NDArray[np.bool_],
    margins: Floats,
    slots: NDArray[np.int8],
    counted: NDArray[np.bool_],
    charges: Floats,
    ranges: NDArray[np.int64],
    choices: Choices,
    revenue: Floats,
    contacts: Floats,
) -> None:
    products, channels = charges.shape
    surplus = np.empty(products)
    best = np.empty(products, np.int8)
    for part in range(len(ranges)):
        for customer in range(ranges[part, 0], ranges[part, 1]):
            for product in range(products):
                most = 0.0
                channel = 0
                for other in range(channels):
                    value = gains[customer, product, other] * margins[product] - charges[product, other]
                    value = value if is_open[customer, product, other] else 0.0
                    channel = other if value > most else channel
                    most = value if value > most else most
                surplus[product] = most
                best[product] = channel
                choices[customer, product] = NOTHING
            for _ in range(slots[customer]):
                most = 0.0
                product = 0
                for other in range(products):
                    product = other if surplus[other] > most else product
                    most = max(surplus[other], most)
                if most <= 0:
                    break
                surplus[product] = 0
                choices[customer, product] = best[product]
                if counted[customer]:
                    revenue[part] += gains[customer, product, best[product]] * margins[product]
                    contacts[part, product, best[product]] += 1


@compiled
def _keep_one_each(
    gains: Floats,
    margins: Floats,
    counted: NDArray[np.bool_],
    households: NDArray[np.int64],
    charges: Floats,
    ranges: NDArray[np.int64],
    choices: Choices,
    revenue: Floats,
    contacts: Floats,
) -> None:
    """Take back the offers of all in a household but the one whose offers earn most over their charges."""
    for part in range(len(ranges)):
        start, stop = ranges[part]
        best = start
        most = 0.0
        for customer in range(start, stop):
            surplus = 0.0
            for product in range(len(margins)):
                channel = choices[customer, product]
                if channel != NOTHING:
                    surplus += gains[customer, product, channel] * margins[product] - charges[product, channel]
            is_first = customer == start or households[customer] != households[customer - 1]
            loser = best if surplus > most else customer
            if is_first or surplus > most:
                best = customer
                most = surplus
            if is_first:
                continue
            for product in range(len(margins)):
                channel = choices[loser, product]
                choices[loser, product] = NOTHING
                if channel != NOTHING and counted[loser]:
                    revenue[part] -= gains[loser, product, channel] * margins[product]
                    contacts[part, product, channel] -= 1
