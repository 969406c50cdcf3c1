"""`dataset`: the training table, for the user's own eyes or tools."""

from collections.abc import Callable
from pathlib import Path

import pyarrow as pa

from propensity.api.results import TrainingTable
from propensity.dataset.from_logs import LogDatasets
from propensity.dataset.from_table import split_table
from propensity.dataset.sources import labelled_table, table_rows
from propensity.dataset.splits import SPLIT_NAMES
from propensity.specs.product import Product
from propensity.store.layout import Layout
from propensity.store.outputs import check_not_an_input
from propensity.tables import codes
from propensity.tables.export import export
from propensity.warehouse.features import RESERVED
from propensity.warehouse.warehouse import Warehouse


def write_dataset(root: Path, name: str, out: Path, progress: Callable[[str], None]) -> TrainingTable:
    layout = Layout(root)
    product = layout.product(name)
    check_not_an_input(layout, out)
    progress(f"{name}: labelling")
    with Warehouse(layout) as warehouse:
        if product.table:
            return _from_table(warehouse, name, product, out)
        logs, found = LogDatasets(warehouse), dict[str, int]()
        labelled = logs.label(name, product)
        progress(f"{name}: joining features")
        rows = export(logs.every_row(labelled, found), out, layout.company.customer_id)
        missing = {table: rows - count for table, count in found.items()}
        splits, counts = labelled.rows.summary(), labelled.labels.reconciliation
        return TrainingTable(out, name, rows, splits, counts, missing, warehouse.sources.notes)


def _from_table(warehouse: Warehouse, name: str, product: Product, out: Path) -> TrainingTable:
    spec, where = labelled_table(warehouse.layout, product), warehouse.layout.where(name)
    table = table_rows(warehouse, name, product)
    split = split_table(warehouse.local, table, product, where)
    rows = warehouse.local.fetch(f"SELECT * FROM {split.relation} ORDER BY position")
    columns = {
        table.ids.column_names[0]: table.ids.column(0),
        "date": rows["day"].cast(pa.date32()) if spec.date else pa.nulls(len(rows), pa.date32()),
        "channel": table.features[table.roles.channel] if table.roles.channel else pa.nulls(len(rows), pa.string()),
        "label": rows["label"].cast(pa.int8()),
        "split": pa.array(SPLIT_NAMES).take(rows["split"]),
    }
    for feature, kind in table.kinds.items():
        cells = table.features[feature]
        if kind == "date":  # the date itself, as in the source, and not its age
            days = pa.compute.subtract(rows["day"], cells) if spec.date else cells
            cells = days.cast(pa.int32()).cast(pa.date32())
        if feature != table.roles.channel:
            columns[f"table.{feature}" if feature.lower() in RESERVED else feature] = codes.plain(cells)
    export([pa.table(columns)], out, table.ids.column_names)
    return TrainingTable(out, name, len(rows), split.summary(), {"rows": table.counts}, {}, table.notes)
