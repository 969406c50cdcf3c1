"""One command's view of the company's data. Whatever several products need is read once."""

from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import cache, cached_property, partial
from typing import Self

from propensity.affinity.catalogue.market import Offer
from propensity.engines.base import Engine
from propensity.specs.data import Contacts, Purchases
from propensity.specs.errors import InputError
from propensity.specs.product import CONTACT_RESPONSE_DAYS, Product
from propensity.store.layout import COMPANY_FILE, Layout
from propensity.tables import codes
from propensity.warehouse.events import Events, events_table
from propensity.warehouse.feature_source import FeatureSource, Key
from propensity.warehouse.histories import (
    Computed,
    HistorySource,
    PurchaseHistories,
    affinity_methods,
    catalogue_offers,
)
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
        self._histories: dict[str, PurchaseHistories] = {}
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

        def rows(log: Log) -> str:
            return f"SELECT * FROM {log.relation} WHERE {only(log)}"

        return {
            name: Events(name, spec.label, read, key, lambda: values, rows=rows, complete_through=spec.complete_through)
        }

    def _responses(self, purchases: Purchases, contacts: Contacts) -> Events:
        """The purchases that soon followed a contact about the same product. Each is known from its own day on."""

        # Kept, because this join and those that summarise it do not fit in memory together.
        @cache
        def after_a_contact(bought: Log) -> str:
            sent = self.log(contacts)
            same = ["customer", *(["product"] if "product" in sent.columns and "product" in bought.columns else [])]
            conditions = [f"c.{column} = p.{column}" for column in same]
            conditions.append(f"c.day <= p.day AND c.day >= p.day - {CONTACT_RESPONSE_DAYS}")
            query = (
                f"SELECT p.* FROM {bought.relation} AS p SEMI JOIN {sent.relation} AS c ON {' AND '.join(conditions)}"
            )
            return f"SELECT * FROM {self.engine.keep('responses', query)}"

        key = Key(self.company.customer_id, self.company.customer_id, COMPANY_FILE)
        read = partial(self.log, purchases)
        through = purchases.complete_through
        return Events("all_responses", purchases.label, read, key, dict, (90, 365), None, after_a_contact, through)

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
        if self.company.purchases and self.company.contacts:
            feature_sources["all_responses"] = self._responses(self.company.purchases, self.company.contacts)
        return feature_sources

    def product_feature_sources(self, name: str, product: Product) -> dict[str, FeatureSource]:
        keys = product_keys(name, product)
        feature_sources: dict[str, FeatureSource] = {}
        for log in ("purchases", "contacts"):
            feature_sources |= self._history(f"product_{log}", getattr(product, log), lambda log: log.about(keys))
        # A log gives one source, so that it is gone through once.
        computed: dict[PurchaseHistories, dict[str, Computed]] = {}
        if product.purchases:
            histories = self._histories_in(product.purchases)
            computed[histories] = histories.own_features(tuple(keys) if product.purchases.product else ())
            if product.purchases.product:
                computed[histories] |= histories.lifts(self._offers_of(name, product))
        catalogue = self._catalogue_of(product)
        affinities = self._histories_in(catalogue) if catalogue and keys else None
        if affinities:
            methods = affinity_methods(product, self.layout.where(name))
            computed[affinities] = affinities.affinities(methods, tuple(keys)) | computed.get(affinities, {})
        for histories, features in computed.items():
            source = "affinity" if histories is affinities else "history"
            feature_sources[source] = HistorySource(source, histories, features)
        return feature_sources

    def _catalogue_of(self, product: Product) -> Purchases | None:
        """The log that shows what else customers buy."""
        return next((log for log in (self.company.purchases, product.purchases) if log and log.product), None)

    def keys_called(self, name: str) -> list[str]:
        """Those of the product of that name; or else it is a code of the log."""
        is_product = name in self.layout.product_names()
        return product_keys(name, self.layout.product_terms(name)) if is_product else codes.keys_of([name])

    def like_keys(self, product: Product) -> list[str]:
        return [key for name in product.like for key in self.keys_called(name)]

    def _offers_of(self, name: str, product: Product) -> dict[str, Offer]:
        return catalogue_offers(product, tuple(product_keys(name, product)), tuple(self.like_keys(product)))

    def _all_offers(self) -> list[Offer]:
        offers: list[Offer] = []
        for name in self.layout.product_names():
            with suppress(InputError):  # it is reported when that product's turn comes
                offers += self._offers_of(name, self.layout.product_terms(name)).values()
        return offers

    def _histories_in(self, purchases: Purchases) -> PurchaseHistories:
        key = _log_key(purchases)
        if key not in self._histories:
            self._histories[key] = PurchaseHistories(
                partial(self.log, purchases), partial(self._ratings, purchases), self._all_offers, self.layout.cache
            )
        return self._histories[key]

    def _ratings(self, purchases: Purchases) -> Log | None:
        spec = self.company.ratings
        if not spec or not purchases.product:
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
