"""Every labelled row, with its split and its features, as a file."""

from collections.abc import Callable

import pyarrow as pa

from propensity.dataset.from_logs import LogDatasets
from propensity.dataset.from_table import split_table
from propensity.dataset.results import TrainingTable
from propensity.dataset.sources import labelled_table, table_rows
from propensity.dataset.splits import SPLIT_NAMES
from propensity.specs.product import Product
from propensity.store.outputs import Output
from propensity.tables import codes
from propensity.warehouse.features import RESERVED
from propensity.warehouse.warehouse import Warehouse


def export_from_logs(
    warehouse: Warehouse, name: str, product: Product, output: Output, progress: Callable[[str], None]
) -> TrainingTable:
    logs = LogDatasets(warehouse)
    labelled = logs.label(name, product)
    progress(f"{name}: joining features")
    matched: dict[str, int] = {}  # by feature table; filled as the rows are written
    rows = output.write(logs.every_row(labelled, matched), warehouse.layout.company.customer_id)
    missing = {table: rows - count for table, count in matched.items()}
    return TrainingTable(
        output.path,
        name,
        rows,
        labelled.rows.summary(),
        labelled.labels.reconciliation,
        missing,
        warehouse.sources.notes,
    )


def export_from_table(warehouse: Warehouse, name: str, product: Product, output: Output) -> TrainingTable:
    spec = labelled_table(warehouse.layout, product)
    table = table_rows(warehouse, name, product)
    split = split_table(warehouse.local, table, product, warehouse.layout.where(name))
    rows = warehouse.local.fetch(f"SELECT * FROM {split.relation} ORDER BY position")
    columns = {
        table.ids.column_names[0]: table.ids.column(0),
        "date": rows["day"].cast(pa.date32()) if spec.date else pa.nulls(len(rows), pa.date32()),
        "channel": table.features[table.roles.channel] if table.roles.channel else pa.nulls(len(rows), pa.string()),
        "label": rows["label"].cast(pa.int8()),
        "split": pa.array(SPLIT_NAMES).take(rows["split"]),
    }
    if "weight" in rows.column_names:
        columns["weight"] = rows["weight"]
    reserved = {*RESERVED, *columns}
    for feature, kind in table.kinds.items():
        cells = table.features[feature]
        if kind == "date":  # the date itself, as in the source, and not its age
            days = pa.compute.subtract(rows["day"], cells) if spec.date else cells
            cells = days.cast(pa.int32()).cast(pa.date32())
        if feature != table.roles.channel:
            columns[f"table.{feature}" if feature.lower() in reserved else feature] = codes.plain(cells)
    output.write([pa.table(columns)], table.ids.column_names)
    return TrainingTable(output.path, name, len(rows), split.summary(), {"rows": table.counts}, {}, table.notes)
