"""`dataset`: the training table, for the user's own eyes or tools."""

from collections.abc import Callable
from pathlib import Path

from propensity.api.results import TrainingTable
from propensity.dataset.export import export_from_logs, export_from_table
from propensity.store.layout import Layout
from propensity.store.outputs import Output, default_path
from propensity.warehouse.warehouse import Warehouse


def write_dataset(root: Path, name: str, out: Path | None, progress: Callable[[str], None]) -> TrainingTable:
    layout = Layout(root)
    product = layout.product(name)
    made_from = f"the dataset of {name}"
    output = Output(layout, out or default_path(layout, f"{name}-dataset", made_from), made_from=made_from)
    progress(f"{name}: labelling")
    with Warehouse(layout) as warehouse:
        if product.table:
            table = export_from_table(warehouse, name, product, output)
        else:
            table = export_from_logs(warehouse, name, product, output, progress)
    if out is None:
        output.hold()
    return table.written_to(output)
