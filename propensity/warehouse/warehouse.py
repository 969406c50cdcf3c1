"""One command's view of the company's data. Whatever several products need is read once."""

from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import cached_property, partial
from typing import Self

from propensity.affinity.features.fits import MonthlyFits
from propensity.affinity.features.scores import Keys, ProductAffinities
from propensity.engines.base import Engine
from propensity.specs.data import Contacts, Purchases
from propensity.specs.errors import InputError
from propensity.specs.product import Product
from propensity.store.layout import COMPANY_FILE, Layout
from propensity.tables import codes
from propensity.warehouse.affinity import AffinityScores, affinity_methods, item_events
from propensity.warehouse.events import Events, events_table
from propensity.warehouse.feature_source import FeatureSource, Key
from propensity.warehouse.logs import Log, read_log
from propensity.warehouse.matching import Side, check_match
from propensity.warehouse.snapshots import Snapshots
from propensity.warehouse.sources import Sources


def product_keys(name: str, product: Product) -> list[str]:
    """Empty for `codes: all`, which `Log.about` takes for every row."""
    return codes.keys_of(product.log_codes(name))


def _log_key(spec: Contacts | Purchases) -> str:
    return spec.model_dump_json(exclude={"complete_through"})


class Warehouse:
    """The engine, logs and feature sources of one command, each opened when it is first needed."""

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self.company = layout.company
        self._open = ExitStack()
        self._logs: dict[str, Log] = {}
        self._affinities: dict[str, ProductAffinities] = {}
        self._expected_products: dict[str, dict[Keys, set[str]]] = {}
        self._matches: dict[tuple[Side, Side], float] = {}

    @cached_property
    def engine(self) -> Engine:
        if self.company.engine != "spark":
            return self.local
        from propensity.engines.spark import SparkEngine

        return self._open.enter_context(SparkEngine(self.layout.cache, self.company.timezone, self.company.spark))

    @cached_property
    def local(self) -> Engine:
        """For rows that are in this process already."""
        from propensity.engines.duck import DuckEngine

        return self._open.enter_context(DuckEngine(self.layout.cache, self.company.timezone))

    @cached_property
    def sources(self) -> Sources:
        return Sources(self.layout, self.engine)

    def log(self, spec: Contacts | Purchases) -> Log:
        """With those that the spec has of `product`, `campaign`, `channel`, `until_day`, `amount` and `basket`."""
        key = _log_key(spec)
        if key not in self._logs:
            read = partial(read_log, self.sources, spec, self.company.customer_id, spec.time)
            coded = {"product": spec.product, "campaign": spec.campaign}
            self._logs[key] = (
                read(coded | {"channel": spec.channel}, until=spec.until)
                if isinstance(spec, Contacts)
                else read(coded, {"amount": spec.amount}, spec.order)
            )
        return self._logs[key]

    @cached_property
    def customers(self) -> Snapshots | None:
        spec = self.company.customers
        return Snapshots(self.sources, "customers", spec, self.company.customer_id) if spec else None

    def known_ids(self, *logs: Contacts | Purchases | None) -> list[Side]:
        """The customers of each source that names many, the fullest first."""
        sides = [
            (spec.label, f"SELECT customer AS id FROM {self.log(spec).relation}")
            for spec in logs
            if spec and self.company.customer_id
        ]
        return [self._listed_ids, *sides] if self._listed_ids else sides

    @cached_property
    def _listed_ids(self) -> Side | None:
        table = self.customers
        return (table.label, table.rows(table.used_on(None))) if table else None

    def check_logs_match(self, *logs: Contacts | Purchases | None) -> dict[str, float]:
        """For each log, the share of its ids that the fullest source has; an error if that is next to none."""
        first, *others = self.known_ids(*logs)
        for other in others:
            if (first, other) not in self._matches:
                self._matches[first, other] = check_match(self.engine, other, first)
        return {other[0]: self._matches[first, other] for other in others}

    def _history(
        self, name: str, spec: Contacts | Purchases | None, only: Callable[[Log], str]
    ) -> dict[str, FeatureSource]:
        if spec is None:
            return {}
        key = Key(self.company.customer_id, self.company.customer_id, COMPANY_FILE)
        values = {"spend": "amount"} if isinstance(spec, Purchases) and spec.amount else {}
        read = partial(self.log, spec)
        return {
            name: Events(name, spec.label, read, key, lambda: values, only=only, complete_through=spec.complete_through)
        }

    @cached_property
    def shared_feature_sources(self) -> dict[str, FeatureSource]:
        """The features that are the same for every product."""
        feature_sources: dict[str, FeatureSource] = {
            name: events_table(self.sources, spec)
            if spec.kind == "events"
            else Snapshots(self.sources, name, spec, spec.primary_key, spec.features)
            for name, spec in self.layout.feature_tables.items()
        }
        for name in ("purchases", "contacts"):
            feature_sources |= self._history(f"all_{name}", getattr(self.company, name), lambda log: "TRUE")
        return feature_sources

    def product_feature_sources(self, name: str, product: Product) -> dict[str, FeatureSource]:
        """Ask for every product's before attaching any: the products named by then share the work on their affinities."""
        keys = product_keys(name, product)
        feature_sources: dict[str, FeatureSource] = {}
        for log in ("purchases", "contacts"):
            feature_sources |= self._history(f"product_{log}", getattr(product, log), lambda log: log.about(keys))
        catalogue = (
            self.company.purchases if self.company.purchases and self.company.purchases.product else product.purchases
        )
        if catalogue and catalogue.product and not product.is_any_purchase:
            methods = affinity_methods(product, self.layout.where(name))
            expected = self._expected_products.setdefault(_log_key(catalogue), {})
            expected.setdefault(tuple(keys), set()).update(method.lower() for method in methods)
            feature_sources["affinity"] = AffinityScores(partial(self._affinities_in, catalogue), methods, tuple(keys))
        return feature_sources

    def _affinities_in(self, purchases: Purchases) -> ProductAffinities:
        key = _log_key(purchases)
        if key not in self._affinities:
            wanted = []
            for name in self.layout.product_names():
                with suppress(InputError):  # it is reported when that product's turn comes
                    wanted += product_keys(name, self.layout.product_terms(name))
            events = item_events(self.log(purchases), self._ratings(purchases))
            fits = MonthlyFits(self.engine, events, wanted, self.layout.cache)
            self._affinities[key] = ProductAffinities(fits, self._expected_products[key])
        return self._affinities[key]

    def _ratings(self, purchases: Purchases) -> Log | None:
        spec = self.company.ratings
        if not spec:
            return None
        log = read_log(
            self.sources, spec, self.company.customer_id, spec.time, {"item": spec.item}, {"rating": spec.rating}
        )
        raters = spec.label, f"SELECT customer AS id FROM {log.relation}"
        check_match(self.engine, raters, self.known_ids(purchases)[0])
        return log

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._open.close()
