"""The page of a backtest."""

from pathlib import Path
from typing import Any

from propensity.reporting.pages import write_with_json
from propensity.store.layout import Layout


def write_backtest_page(layout: Layout, products: dict[str, dict[str, Any]], skipped: dict[str, str]) -> Path:
    """Each product has its periods, as the command returns them, and their `totals`."""
    figures = {"products": products, "skipped": skipped}
    has_index = (layout.reports / "index.html").exists()
    return write_with_json(layout, layout.reports / "backtest.html", "backtest.html", figures, has_index=has_index)
