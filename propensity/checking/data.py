"""Checks of the logs, the feature tables and each product's training rows."""

import re
from datetime import date

from propensity.audience.conditions import CUSTOMERS
from propensity.checking.findings import CheckFindings
from propensity.dataset.few_sales import borrowing_for
from propensity.dataset.from_logs import LogDatasets
from propensity.dataset.from_table import table_dataset
from propensity.dataset.sources import table_rows
from propensity.model.champions import load_cut_model
from propensity.specs.errors import InputError, listing
from propensity.specs.product import Product
from propensity.specs.source import Source
from propensity.store.models import Versions
from propensity.tables.files import file_label
from propensity.warehouse.feature_source import FeatureSource
from propensity.warehouse.logs import day_date, day_number
from propensity.warehouse.snapshots import Snapshots
from propensity.warehouse.warehouse import Warehouse


def check_sources(
    warehouse: Warehouse, findings: CheckFindings, products: dict[str, Product], only_used: bool, day: date | None
) -> None:
    company = warehouse.company
    contacts, purchases = company.contacts, company.purchases
    if not purchases:
        first = next(product for product in products.values() if not product.table)
        contacts, purchases = first.contacts, first.purchases
    sources = _sources_in_use(warehouse, products) if only_used and day else dict(warehouse.shared_feature_sources)
    sources |= {CUSTOMERS: warehouse.customers} if warehouse.customers else {}
    with findings.about("the logs"):
        for name, share in warehouse.check_logs_match(contacts, purchases).items():
            findings.add_match(name, share)
    tables = [
        spec for name, spec in warehouse.layout.feature_tables.items() if name in sources and spec.kind == "events"
    ]
    for spec in filter(None, [contacts, purchases, *tables]):
        with findings.about(spec.label):
            _check_finished(warehouse, findings, spec, day)
    for name, source in sources.items():
        with findings.about(source.label):
            latest = day or day_date(warehouse.log(purchases).last_whole_day if purchases else 0)
            if lateness := source.lateness(latest):
                findings.add(findings.late, source.label, lateness[1])
            days = [day_number(day)] if day else None
            if isinstance(source, Snapshots):
                _check_partitions(findings, source, latest)
                source.check_keys(days)
            if name in warehouse.layout.feature_tables and not (day and lateness):
                findings.add_match(source.label, source.check_ids(warehouse.known_ids(contacts, purchases)[0], days))


def _sources_in_use(warehouse: Warehouse, products: dict[str, Product]) -> dict[str, FeatureSource]:
    """Those that the champions read; all, where a product has no model yet or a rule may read others."""
    layout, sources = warehouse.layout, warehouse.shared_feature_sources
    if any(product.eligible or not Versions(layout, name).champion() for name, product in products.items()):
        return dict(sources)
    used = {"all_purchases"}
    for name, product in products.items():
        used |= {table for table, _ in load_cut_model(layout, name, product).origins.values()}
    return {name: source for name, source in sources.items() if name in used}


def _check_finished(warehouse: Warehouse, findings: CheckFindings, spec: Source, day: date | None) -> None:
    """A log is read whole, so any of its folders matters, except those of days that are still to come."""
    for file in warehouse.sources.unfinished(spec):
        dated = [value for value in file.folders.values() if re.fullmatch(r"\d{4}-\d\d-\d\d", value)]
        if not (day and dated and dated[0] >= day.isoformat()):
            folder = file_label(file.path.parent, warehouse.layout.root)
            message = (
                f"{folder}: is only partly written, since it has no _SUCCESS file. Wait for its job, or run that again."
            )
            findings.add(findings.late, spec.label, message)


def _check_partitions(findings: CheckFindings, table: Snapshots, day: date) -> None:
    partitions = table.used_on([day_number(day)])
    if partitions or not table.calendar:
        table.rows(partitions, table.columns(day))  # every column is there, and can be typed
    if table.calendar and (gaps := table.calendar.missing(day)):
        findings.add("warning", table.label, f"{table.label}: partitions are missing: {listing(gaps)}.")


def check_training_rows(warehouse: Warehouse, findings: CheckFindings, name: str, product: Product) -> None:
    if product.table:
        rows = table_rows(warehouse, name, product)
        for note in rows.notes:
            findings.add("ok", name, note)
        splits = table_dataset(warehouse.local, rows, product, warehouse.layout.where(name)).splits
    else:
        logs = LogDatasets(warehouse)
        labelled = logs.label(name, product)
        splits = labelled.rows.summary()
        try:
            borrowing = borrowing_for(warehouse, labelled)
        except InputError as error:  # the data is sound, though there is no model to be had from it yet
            findings.add("warning", name, str(error))
            return
        finally:
            warehouse.engine.drop(labelled.rows.relation)
        if borrowing:
            few = f"has {borrowing.responders} responders, too few for a model of its own. It will borrow from the catalogue."
            findings.add("warning", name, f"{warehouse.layout.where(name)}: {few}")
            return
    labelled_rows, responses = (sum(split[key] for split in splits.values()) for key in ("rows", "positives"))
    findings.add(
        "ok", name, f"{name}: {labelled_rows:,} labelled rows, {responses:,} of them {product.words.responses}."
    )
