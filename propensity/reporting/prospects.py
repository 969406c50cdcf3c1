"""What a campaign's scores can promise. The verdict, the first page and the tables all take their totals from here."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

from propensity.specs.words import WORDS
from propensity.store.campaign_record import CampaignRecord, Totals


@dataclass(frozen=True)
class Prospects:
    """The products that have offers, by what their scores mean."""

    responding: list[str]  # their scores say what a contact brings
    bought_anyway: list[str]
    owned: list[str]  # their scores say who is like an owner
    lapsing: list[str]  # their scores say who will lapse, and not whom a contact keeps
    promised: Totals  # by the responding products
    anyway: Totals
    has_margins: bool  # a committed list needs none
    sales_word: str
    save_rates: dict[str, float]  # of the responding products whose gain is assumed

    @classmethod
    def of(cls, record: CampaignRecord) -> Self:
        products = record.outlook.products
        offered: dict[str, list[str]] = {"responds": [], "buys anyway": [], "like owners": [], "lapses": []}
        for name, terms in record.products.items():
            if products[name].contacts:
                offered["responds" if record.promises_gain(name) else terms.score_means].append(name)
        promised: Totals = record.outlook
        if offered["buys anyway"] or offered["like owners"] or offered["lapses"]:
            promised = _total([products[name] for name in offered["responds"]])
        return cls(
            responding=offered["responds"],
            bought_anyway=offered["buys anyway"],
            owned=offered["like owners"],
            lapsing=offered["lapses"],
            promised=promised,
            anyway=_total([products[name] for name in offered["buys anyway"]]),
            has_margins=all(terms.margin for terms in record.products.values()),
            sales_word=_sales_word(record),
            save_rates={name: rate for name in offered["responds"] if (rate := record.products[name].save_rate)},
        )

    @property
    def unpromising(self) -> list[str]:
        """The products whose scores do not say what their offers add."""
        return [*self.bought_anyway, *self.owned, *self.lapsing]

    @property
    def has_profit(self) -> bool:
        return self.has_margins and bool(self.responding)

    @property
    def is_all_profit(self) -> bool:
        """Whether the value that the plan was chosen for can be called profit."""
        return self.has_profit and not self.unpromising


def _sales_word(record: CampaignRecord) -> str:
    saved = WORDS["lapse"].extra_sales
    if record.is_all_lapse:
        return saved
    sales = "extra sales" if record.objective == "uplift" else "sales"
    return f"{sales} and {saved}" if any(terms.is_lapse for terms in record.products.values()) else sales


def _total(products: Sequence[Totals]) -> Totals:
    return Totals(
        contacts=sum(product.contacts for product in products),
        expected_sales=sum(product.expected_sales for product in products),
        cost=sum(product.cost for product in products),
        expected_profit=sum(product.expected_profit for product in products),
        sales_range=_added(product.sales_range for product in products),
        profit_range=_added(product.profit_range for product in products),
    )


def _added(ranges: Iterable[tuple[float, float] | None]) -> tuple[float, float] | None:
    low = high = 0.0
    for bounds in ranges:
        if bounds is None:
            return None
        low += bounds[0]
        high += bounds[1]
    return low, high
