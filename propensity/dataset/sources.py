"""Opening the sources that a workspace's specs name."""

from propensity.dataset.from_holdings import check_one_row_each, hide_one
from propensity.dataset.from_table import TableRows, read_table_rows
from propensity.specs.errors import InputError
from propensity.specs.product import LabelledTable, Product
from propensity.specs.source import Source
from propensity.store.layout import Layout
from propensity.tables.files import open_files
from propensity.tables.typed import TypedReader
from propensity.warehouse.relation import Relation
from propensity.warehouse.warehouse import Warehouse


def labelled_table(layout: Layout, product: Product) -> LabelledTable:
    assert product.table is not None
    ids = [product.table.id] if product.table.id else layout.company.customer_id
    if len(ids) > 1:
        raise InputError(
            f"{product.table.label}: a labelled table has one id column. Name it with `id:` under `table:`."
        )
    return product.table.model_copy(
        update={
            "id": next(iter(ids), None),
            "channel": product.treatment.column if product.treatment else product.table.channel,
        }
    )


def open_reader(
    warehouse: Warehouse, source: Source, texts: list[str], date_orders: dict[str, str] | None = None
) -> TypedReader:
    """A source's rows in their own order. `texts` are the columns to keep exactly as they are written."""
    if source.is_plain_file:
        return TypedReader(open_files(source, warehouse.layout.root), source, warehouse.company.timezone)
    from propensity.warehouse.staging import Needs

    present = set(map(str.lower, warehouse.sources.header(source)))
    needs = Needs(
        [name for name in texts if name.lower() in present], others=None, in_order=True, date_orders=date_orders or {}
    )
    return TypedReader(warehouse.sources.open(source, needs), source, warehouse.company.timezone)


def table_rows(warehouse: Warehouse, name: str, product: Product) -> TableRows:
    spec, where = labelled_table(warehouse.layout, product), warehouse.layout.where(name)
    reader = open_reader(warehouse, spec, [column for column in (spec.id, spec.channel) if column])
    rows = read_table_rows(reader, spec, product, where, warehouse.local.folder("table"))
    if isinstance(reader.table, Relation):
        warehouse.engine.drop(reader.table.relation)
    if not spec.other_products:
        return rows
    check_one_row_each(rows, reader.table.name)
    return hide_one(rows, spec.other_products, product, where)
