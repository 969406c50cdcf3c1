"""`check`: find what is wrong with specs, data and rules before any training or scoring."""

from collections.abc import Callable
from datetime import date
from pathlib import Path

from propensity.api.results import Check
from propensity.checking.data import check_sources, check_training_rows
from propensity.checking.findings import CheckFindings
from propensity.checking.rules import check_rules
from propensity.specs.fields import parse_day
from propensity.store.layout import Layout
from propensity.store.models import Versions
from propensity.warehouse.warehouse import Warehouse


def check(root: Path, wanted: tuple[str, ...], given_day: str | date | None, progress: Callable[[str], None]) -> Check:
    layout, findings, products = Layout(root), CheckFindings(progress, is_dated=given_day is not None), {}
    company = layout.company
    day = None if given_day is None else parse_day(given_day, company.timezone)
    # Logs can be checked before there is any product.
    if wanted or company.holdings or layout.spec_files("products") or not company.purchases:
        for name in layout.product_names(wanted):
            with findings.about(name):
                products[name] = layout.product(name)
    with Warehouse(layout) as warehouse:
        if company.purchases or any(not product.table for product in products.values()):
            with findings.about("the feature tables"):
                check_sources(warehouse, findings, products, bool(wanted), day)
        with findings.about("who may be contacted"):
            check_rules(warehouse, findings, products, day)
        for name, product in products.items():
            # A scheduled run asks only whether the day can be scored, not whether a model could be built.
            if not (day and Versions(layout, name).champion()):
                with findings.about(name):
                    check_training_rows(warehouse, findings, name, product)
        for note in warehouse.sources.notes:
            findings.add("ok", "the sources", note)
    return Check(findings.items)
