"""The products that take part in a run."""

from dataclasses import dataclass
from typing import Self

from propensity.model.champions import load_cut_model
from propensity.model.cut_model import CutModel
from propensity.specs.campaign import Campaign
from propensity.specs.channels import ChannelKey, channel_key
from propensity.specs.company import Company
from propensity.specs.errors import InputError
from propensity.specs.product import UNKNOWN_GAIN, Cutoff, Meaning, Product
from propensity.store.layout import Layout
from propensity.store.models import Versions
from propensity.targeting.candidates.source import CandidateSource

_NEEDS_TABLE = (
    "was built from a table. To include it, name the customers to score with `table:` in the campaign's file."
)


@dataclass(frozen=True)
class Offering:
    """A product as it is offered in this run."""

    name: str
    product: Product
    cut_model: CutModel | None  # None where the scores come from a file
    allowed_channels: frozenset[ChannelKey] | None  # None where any channel will do
    is_cutoff_asked: bool = False  # the command gave a cutoff in place of the product's

    @classmethod
    def of(cls, name: str, product: Product, company: Company, cut_model: CutModel | None, asked: bool = False) -> Self:
        listed = [frozenset(map(channel_key, names)) for names in (product.channels, company.channels) if names]
        has_no_channels = cut_model is not None and cut_model.channels == [None]
        allowed = None if has_no_channels or not listed else frozenset.intersection(*listed)
        return cls(name, product, cut_model, allowed, asked)

    @property
    def scoring_model(self) -> CutModel:
        assert self.cut_model is not None
        return self.cut_model

    @property
    def is_uplift(self) -> bool:
        return self.product.objective == "uplift"

    @property
    def extra_columns(self) -> list[str]:
        """Those that its scores have, and not every product's."""
        return ["uplift"] * self.is_uplift + ["expected_spend"] * self.product.is_valued_by_spend

    def score_means(self, layout: Layout) -> Meaning:
        """A file of scores is taken for the product's own model's, if it has one."""
        has_model = self.cut_model or Versions(layout, self.name).champion()
        return self.product.score_meaning if has_model or self.product.goal == "lapse" else "responds"

    def sales_range(self, expected: float, contacts: float) -> tuple[float, float] | None:
        """None for a file of scores, whose past is not known, and for uplift, which the level's movement does not bound."""
        return self.cut_model.sales_range(expected, contacts) if self.cut_model and not self.is_uplift else None

    def is_offered_in(self, channel: str | None) -> bool:
        return self.allowed_channels is None or channel_key(channel) in self.allowed_channels


@dataclass(frozen=True)
class Lineup:
    """The products of a run, and a note on each that was skipped."""

    offerings: list[Offering]
    notes: list[str]
    is_every_product: bool  # none was asked for by name


def lineup_for(
    layout: Layout,
    wanted: tuple[str, ...],
    source: CandidateSource,
    cutoff: Cutoff | None = None,
    campaign: Campaign | None = None,
) -> Lineup:
    """Those that cannot be scored from this source are skipped by name; outside a campaign, a named one is an error.

    `cutoff` replaces the products' own.
    """
    offerings, obstacles = [], list[str]()
    notes = []
    products = {name: layout.product_terms(name) for name in layout.product_names(wanted)}
    has_table_products = any(product.table for product in products.values())
    for name, product in products.items():
        if campaign and product.has_unknown_gain:
            obstacle: str | None = UNKNOWN_GAIN
        elif campaign and product.table and not source.scores:
            obstacle = _no_model(layout, name) if campaign.table else _NEEDS_TABLE
        else:
            obstacle = _obstacle(layout, name, product, source, has_table_products and not wanted)
        if obstacle:
            if (wanted or len(products) == 1) and not campaign:
                raise InputError(f'"{name}" {obstacle}')
            obstacles.append(f'"{name}": it {obstacle}')
            continue
        if cutoff:
            product = product.model_copy(update={"cutoff": cutoff})
        cut_model = None
        if not source.scores:
            layout.product(name)  # it must have something to learn from
            cut_model = load_cut_model(layout, name, product, None if source.table else source.day)
            if cut_model.version != Versions(layout, name).champion():
                notes.append(f"{name}: scored by version {cut_model.version}, as the champion knows what came later.")
            if cut_model.model.is_borrowed:
                notes.append(f"{name}: its scores are borrowed from other products, so treat its offers as a trial.")
        offerings.append(Offering.of(name, product, layout.company, cut_model, asked=cutoff is not None))
    if not offerings:
        raise InputError("No product is left. " + " ".join(obstacles))
    return Lineup(offerings, [f"Skipped {obstacle}" for obstacle in obstacles] + notes, not wanted)


def _obstacle(layout: Layout, name: str, product: Product, source: CandidateSource, tables_only: bool) -> str | None:
    if source.scores:
        return None
    if product.table and not source.table and not product.from_holdings:
        return "was built from a table, so name the customers to score with --table FILE."
    if not product.table and not source.table and not source.day:
        return "was built from logs, so name the day with --date YYYY-MM-DD."
    if not product.table and source.table and tables_only:
        return "was built from logs, so it is scored with --date."
    return _no_model(layout, name)


def _no_model(layout: Layout, name: str) -> str | None:
    if not Versions(layout, name).champion():
        return f"has no model yet. Run `propensity build {name}` first."
    return None
