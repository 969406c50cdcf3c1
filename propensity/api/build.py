"""`build`: a model and a report for each product."""

from collections.abc import Callable
from datetime import date
from pathlib import Path

from propensity.api.results import Build
from propensity.registry.builder import Builder, BuildRequest
from propensity.reporting.pages import write_index
from propensity.specs.fields import parse_day
from propensity.store.layout import Layout
from propensity.warehouse.logs import day_number
from propensity.warehouse.warehouse import Warehouse


def build(
    root: Path, wanted: tuple[str, ...], force: bool, progress: Callable[[str], None], as_of: str | date | None
) -> Build:
    layout = Layout(root)
    day = None if as_of is None else day_number(parse_day(as_of, layout.company.timezone))
    requests = [BuildRequest(name, force, as_of=day) for name in layout.product_names(wanted)]
    with Warehouse(layout) as warehouse:
        products = Builder(warehouse, progress).run_or_raise(requests)
    index = write_index(layout, {built.product: built.error for built in products})
    return Build(products, index)
