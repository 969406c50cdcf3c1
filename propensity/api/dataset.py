"""`dataset`: the training table, for the user's own eyes or tools."""

from collections.abc import Callable
from pathlib import Path

from propensity.api.results import TrainingTable
from propensity.dataset.export import export_from_logs, export_from_table
from propensity.store.layout import Layout
from propensity.store.outputs import Output
from propensity.warehouse.warehouse import Warehouse


def write_dataset(root: Path, name: str, out: Path, progress: Callable[[str], None]) -> TrainingTable:
    layout = Layout(root)
    product = layout.product(name)
    output = Output(layout, out)
    progress(f"{name}: labelling")
    with Warehouse(layout) as warehouse:
        if product.table:
            return export_from_table(warehouse, name, product, output)
        return export_from_logs(warehouse, name, product, output, progress)
