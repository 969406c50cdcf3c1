"""One command's view of the company's data. Whatever several products need is read once."""

from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import cached_property, partial
from typing import Self

from propensity.engines.base import Engine
from propensity.specs.data import Contacts, Purchases
from propensity.specs.errors import InputError
from propensity.specs.product import Product
from propensity.store.layout import COMPANY_FILE, Layout
from propensity.tables import codes
from propensity.warehouse.affinity import AUTOMATIC, AffinityScores, Tastes
from propensity.warehouse.events import Events, events_table
from propensity.warehouse.feature_source import FeatureSource, Key
from propensity.warehouse.logs import Log, read_log
from propensity.warehouse.matching import Side, check_match
from propensity.warehouse.snapshots import Snapshots
from propensity.warehouse.sources import Sources


def product_keys(name: str, product: Product) -> list[str]:
    return codes.keys_of(product.codes or [name])


class Warehouse:
    def __init__(self, layout: Layout) -> None:
        self.layout, self.company = layout, layout.company
        self._open = ExitStack()
        self._logs: dict[str, Log] = {}
        self._tastes: dict[str, Tastes] = {}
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
        """With `product`; and `channel` for contacts, `amount` and `basket` for purchases, where the spec has them."""
        key = spec.model_dump_json(exclude={"complete_through"})
        if key not in self._logs:
            read = partial(read_log, self.sources, spec, self.company.customer_id, spec.time)
            self._logs[key] = (
                read({"product": spec.product, "channel": spec.channel})
                if isinstance(spec, Contacts)
                else read({"product": spec.product}, {"amount": spec.amount}, spec.order)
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
        return {name: Events(name, spec.label, partial(self.log, spec), key, lambda: values, only=only)}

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
        keys, feature_sources = product_keys(name, product), dict[str, FeatureSource]()
        for log in ("purchases", "contacts"):
            feature_sources |= self._history(f"product_{log}", getattr(product, log), lambda log: log.about(keys))
        catalogue = (
            self.company.purchases if self.company.purchases and self.company.purchases.product else product.purchases
        )
        if catalogue and catalogue.product:
            methods = [
                m for given in product.affinity if given != "none" for m in (AUTOMATIC if given == "auto" else [given])
            ]
            for method in set(methods) - set(AUTOMATIC):
                self._check_method(name, method)
            feature_sources["affinity"] = AffinityScores(
                partial(self._tastes_in, catalogue), list(dict.fromkeys(methods)), keys
            )
        return feature_sources

    def _check_method(self, product: str, method: str) -> None:
        from propensity.affinity.methods import make_method

        try:
            make_method(method)
        except InputError as error:
            raise InputError(f"{self.layout.where(product)}: `affinity:` {error}") from None

    def _tastes_in(self, purchases: Purchases) -> Tastes:
        log, spec = self.log(purchases), self.company.ratings
        if log.relation not in self._tastes:
            wanted = []
            for name in self.layout.product_names():
                with suppress(InputError):  # it is reported when that product's turn comes
                    wanted += product_keys(name, self.layout.product_terms(name))
            ratings = None
            if spec:
                ratings = read_log(
                    self.sources,
                    spec,
                    self.company.customer_id,
                    spec.time,
                    {"item": spec.item},
                    {"rating": spec.rating},
                )
                check_match(
                    self.engine,
                    (spec.label, f"SELECT customer AS id FROM {ratings.relation}"),
                    self.known_ids(purchases)[0],
                )
            self._tastes[log.relation] = Tastes(log, ratings, wanted, self.layout.cache)
        return self._tastes[log.relation]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._open.close()
