"""`backtest`: how the lists would have done in past periods."""

from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path

from propensity.backtest.results import Backtest
from propensity.backtest.run import run_backtest
from propensity.backtest.verdict import totals
from propensity.reporting.backtest import write_backtest_page
from propensity.store.layout import Layout
from propensity.warehouse.warehouse import Warehouse


def backtest(
    root: Path, wanted: tuple[str, ...], periods: int, rules: tuple[str, ...], progress: Callable[[str], None]
) -> Backtest:
    layout = Layout(root)
    products = {name: layout.product(name) for name in layout.product_names(wanted)}
    with Warehouse(layout) as warehouse:
        result = run_backtest(warehouse, products, periods, rules, progress)
    progress("writing the report")
    figures = {
        name: asdict(product) | {"totals": asdict(totals(product.periods)), "title": products[name].title or name}
        for name, product in result.products.items()
    }
    result.report = write_backtest_page(layout, figures, result.skipped)
    return result
