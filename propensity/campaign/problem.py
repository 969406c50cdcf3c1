"""The allocation problem, and what every customer would choose at given prices.

Few limits are shared between customers. Give each a price, and every customer's best offers can be found alone.
A cell is one product in one channel.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from propensity.evaluation.ranking import Floats
from propensity.tables.compiling import compiled
from propensity.tables.threads import cores, in_threads

NOTHING = -1
Choices = NDArray[np.int8]  # for each customer and product, the channel or NOTHING
_BY_CUSTOMER = ("gains", "open", "slots", "counted", "households", "sales_by_cell")
_CELLS_FOR_THREADS = 500_000  # fewer take less time than starting a thread does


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
    sales_by_cell: Floats | None = None  # by customer and cell, where the gains are spend. It decides nothing.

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
    def join(parts: list[Problem]) -> Problem:
        arrays: dict[str, Any] = {
            name: np.concatenate([getattr(part, name) for part in parts]) for name in parts[0]._by_customer
        }
        return replace(parts[0], **arrays)

    @cached_property
    def uses(self) -> Floats:
        """By limit and flattened cell."""
        return np.array([limit.use.ravel() for limit in self.limits]).reshape(
            len(self.limits), len(self.margins) * len(self.costs)
        )

    @cached_property
    def _sparse_uses(self) -> Any:
        from scipy import sparse  # slow to import, and scoring imports this file

        return sparse.csr_array(self.uses)

    def used_by(self, contacts: Floats) -> Floats:
        """How much of each limit is taken by each row of contacts by cell."""
        return np.asarray(self._sparse_uses @ contacts.T).T

    @property
    def bounds(self) -> Floats:
        return np.array([limit.bound for limit in self.limits], float)

    def charges(self, prices: Floats) -> Floats:
        """What a contact in each cell must earn: its cost, and the price of the limits that it uses.

        Several rows of prices give as many entries.
        """
        return self.costs + (prices @ self.uses).reshape(*prices.shape[:-1], *self.open.shape[1:])

    def values(self, customers: Any, products: Any, channels: Any) -> Floats:
        return self.gains[customers, products, channels] * self.margins[products] - self.costs[channels]

    def respond(self, charges: Floats, ranges: NDArray[np.int64], choices: Choices) -> tuple[Floats, Floats]:
        """Fill `choices` for the customers in each range; return each range's revenue and sales, and its contacts by cell.

        `charges` are the same for all, or have an entry for each range.
        """
        ranges = self.in_households(ranges)
        cells = self.open.shape[1:]
        charges = charges.reshape(-1, *cells)
        entries = np.arange(len(ranges)) * (len(charges) > 1)
        sales = self.gains if self.sales_by_cell is None else self.sales_by_cell
        totals = np.zeros((len(ranges), 2))
        contacts = np.zeros((len(ranges), *cells))

        def work(part: slice) -> None:
            by_range = entries[part], ranges[part], choices, totals[part], contacts[part]
            _respond(self.gains, sales, self.open, self.margins, self.slots, self.counted, charges, *by_range)
            if self.households is not None:
                _keep_one_each(self.gains, sales, self.margins, self.counted, self.households, charges, *by_range)

        if (ranges[:, 1] - ranges[:, 0]).sum() * np.prod(cells) < _CELLS_FOR_THREADS:
            work(slice(None))
        else:
            step = -(-len(ranges) // cores())
            list(in_threads(work, (slice(start, start + step) for start in range(0, len(ranges), step))))
        return totals, contacts.reshape(len(ranges), int(np.prod(cells)))


@compiled
def _respond(
    gains: Floats,
    sales: Floats,
    is_open: NDArray[np.bool_],
    margins: Floats,
    slots: NDArray[np.int8],
    counted: NDArray[np.bool_],
    all_charges: Floats,
    entries: NDArray[np.int64],
    ranges: NDArray[np.int64],
    choices: Choices,
    totals: Floats,
    contacts: Floats,
) -> None:
    _, products, channels = all_charges.shape
    surplus = np.empty(products)
    best = np.empty(products, np.int8)
    for part in range(len(ranges)):
        charges = all_charges[entries[part]]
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
                    totals[part, 0] += gains[customer, product, best[product]] * margins[product]
                    totals[part, 1] += sales[customer, product, best[product]]
                    contacts[part, product, best[product]] += 1


@compiled
def _keep_one_each(
    gains: Floats,
    sales: Floats,
    margins: Floats,
    counted: NDArray[np.bool_],
    households: NDArray[np.int64],
    all_charges: Floats,
    entries: NDArray[np.int64],
    ranges: NDArray[np.int64],
    choices: Choices,
    totals: Floats,
    contacts: Floats,
) -> None:
    """Take back the offers of all in a household but the one whose offers earn most over their charges."""
    for part in range(len(ranges)):
        charges = all_charges[entries[part]]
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
                    totals[part, 0] -= gains[loser, product, channel] * margins[product]
                    totals[part, 1] -= sales[loser, product, channel]
                    contacts[part, product, channel] -= 1
