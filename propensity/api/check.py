"""`check`: find what is wrong with specs and data before any training or scoring."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import date
from pathlib import Path

from propensity.api.results import Check, Finding
from propensity.audience.conditions import CUSTOMERS
from propensity.dataset.from_logs import LogDatasets
from propensity.dataset.from_table import table_dataset
from propensity.dataset.sources import table_rows
from propensity.model.champions import load_cut_model
from propensity.scoring.assembled import origins_of
from propensity.specs.errors import InputError, listing
from propensity.specs.fields import parse_day
from propensity.specs.product import Product
from propensity.store.layout import Layout
from propensity.store.models import Versions
from propensity.warehouse.feature_source import FeatureSource
from propensity.warehouse.logs import day_date, day_number
from propensity.warehouse.snapshots import Snapshots
from propensity.warehouse.warehouse import Warehouse

POOR_MATCH = 0.5


class Checker:
    def __init__(self, warehouse: Warehouse, progress: Callable[[str], None]) -> None:
        self._warehouse, self._layout, self._progress = warehouse, warehouse.layout, progress
        self.findings: list[Finding] = []

    def _add(self, finding: Finding) -> None:
        if all(finding.message != known.message for known in self.findings) or finding.level == "ok":
            self.findings.append(finding)

    @contextmanager
    def _about(self, subject: str) -> Iterator[None]:
        self._progress(f"checking {subject}")
        try:
            yield
        except InputError as error:
            self._add(Finding("error", subject, str(error)))

    def _match(self, subject: str, share: float | None) -> None:
        if share is not None:
            level = "warning" if share < POOR_MATCH else "ok"
            self._add(Finding(level, subject, f"{subject}: {share:.0%} of its ids match the customers'."))  # type: ignore[arg-type]

    def run(self, wanted: tuple[str, ...], day: date | None) -> None:
        products, company = {}, self._warehouse.company
        for name in (
            self._layout.product_names(wanted)
            if wanted or company.holdings or self._layout.spec_files("products")
            else []
        ):
            with self._about(name):
                products[name] = self._layout.product(name)
        if not products and not company.purchases:
            self._layout.product_names()
        if company.purchases or any(not product.table for product in products.values()):
            with self._about("the feature tables"):
                self._check_sources(products, bool(wanted), day)
        # A scheduled run asks only whether the day can be scored, not whether a model could be built.
        for name, product in products.items():
            if not (day and Versions(self._layout, name).champion()):
                with self._about(name):
                    self._check_product(name, product)

    def _check_sources(self, products: dict[str, Product], only_used: bool, day: date | None) -> None:
        warehouse, company = self._warehouse, self._warehouse.company
        logs = company.contacts, company.purchases
        if not company.purchases:
            logs = next((product.contacts, product.purchases) for product in products.values() if not product.table)
        feature_sources = dict(warehouse.shared_feature_sources)
        if only_used and day and all(Versions(self._layout, name).champion() for name in products):
            offers = [load_cut_model(self._layout, name, product) for name, product in products.items()]
            used = {table for cut_model in offers for table, _ in origins_of(cut_model).values()}
            if not any(product.eligible for product in products.values()):
                feature_sources = {
                    name: feature_source
                    for name, feature_source in feature_sources.items()
                    if name in used or name == "all_purchases"
                }
        feature_sources |= {CUSTOMERS: warehouse.customers} if warehouse.customers else {}
        with self._about("the logs"):
            for name, share in warehouse.check_logs_match(*logs).items():
                self._match(name, share)
        for name, feature_source in feature_sources.items():
            with self._about(feature_source.label):
                is_table = name in self._layout.feature_tables
                latest = day or day_date(warehouse.log(logs[1]).last_whole_day if logs[1] else 0)
                self._check_feature_source(feature_source, day, latest)
                if is_table and not any(
                    finding.level == "late" and finding.subject == feature_source.label for finding in self.findings
                ):
                    days = [day_number(day)] if day else None
                    self._match(feature_source.label, feature_source.check_ids(warehouse.known_ids(*logs)[0], days))

    def _check_feature_source(self, feature_source: FeatureSource, day: date | None, latest: date) -> None:
        if late := feature_source.lateness(latest):
            self._add(Finding("late" if day else "warning", feature_source.label, late[1]))
        if isinstance(feature_source, Snapshots):
            partitions = feature_source.used_on([day_number(latest)])
            if partitions or not feature_source.calendar:
                feature_source.rows(
                    partitions, feature_source.columns(latest)
                )  # every column is there, and can be typed
            if feature_source.calendar and (gaps := feature_source.calendar.missing(latest)):
                self._add(
                    Finding(
                        "warning",
                        feature_source.label,
                        f"{feature_source.label}: partitions are missing: {listing(gaps)}.",
                    )
                )
            feature_source.check_keys([day_number(day)] if day else None)

    def _check_product(self, name: str, product: Product) -> None:
        where = self._layout.where(name)
        if product.table:
            splits = table_dataset(
                self._warehouse.local, table_rows(self._warehouse, name, product), product, where
            ).splits
        else:
            logs = LogDatasets(self._warehouse)
            labelled = logs.label(name, product)
            self._warehouse.engine.drop(labelled.rows.relation)
            splits = labelled.rows.summary()
            try:
                logs.check_enough(labelled)
            except InputError as error:  # the data is sound, though there is no model to be had from it yet
                self._add(Finding("warning", name, str(error)))
                return
        rows, responses = (sum(split[key] for split in splits.values()) for key in ("rows", "positives"))
        self._add(Finding("ok", name, f"{name}: {rows:,} labelled rows, {responses:,} of them responses."))


def check(root: Path, wanted: tuple[str, ...], day: str | date | None, progress: Callable[[str], None]) -> Check:
    with Warehouse(Layout(root)) as warehouse:
        checker = Checker(warehouse, progress)
        checker.run(wanted, None if day is None else parse_day(day, warehouse.company.timezone))
    return Check(checker.findings)
