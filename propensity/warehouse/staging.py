"""CSV files, workbooks and database tables, typed by the one reader and written as Parquet for the engine."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from propensity.tables import codes, dates, overlap
from propensity.tables.columns import StoredColumns, each_column
from propensity.tables.table import Table, name_key
from propensity.tables.typed import TypedReader

POSITION = "propensity position"
GROUP_ROWS = 122_880  # as DuckDB's own row groups have
_HOW_READ = b"propensity"


@dataclass(frozen=True)
class Needs:
    """The columns that are wanted from a source. Names that it does not have are for the caller to report."""

    texts: Sequence[str] = ()  # ids and codes, kept as they are written
    times: Sequence[str] = ()  # which every row must have
    dates: Sequence[str] = ()  # which may be empty
    others: Sequence[str] | None = ()  # None for all
    in_order: bool = False
    is_log: bool = False  # its files may overlap, and a row that two of them have is one event
    order_id: str | None = None  # the column that an order's lines share
    of_order: Sequence[str] = ()  # columns that may be on an order's first line only
    date_orders: Mapping[str, str] = field(default_factory=dict)  # for dates that do not show theirs

    def role(self, column: str) -> str | None:
        for role in ("texts", "times", "dates", "others"):
            names = getattr(self, role)
            if names is None or name_key(column) in map(name_key, names):
                return role
        return None


def stage(reader: TypedReader, needs: Needs, path: Path) -> None:
    table = reader.table
    reader.check_settings()
    reader.assume_date_orders(needs.date_orders)
    for name in filter(table.lookup, [*needs.texts, *needs.times]):
        table.find(name, "its spec")  # which settles a workbook's sheet
    wanted = [name for name in table.columns if needs.role(name)] or table.columns[:1]
    parts = table.parts() if needs.is_log else [table]
    cells, sizes = overlap.read_parts(parts, wanted, f"the rest of {table.name}", path.parent)
    for note in [note for part in parts for note in part.notes]:
        table.note(note)
    order_id = table.lookup(needs.order_id) if needs.order_id else None

    def typed(name: str) -> pa.Array:
        role, column = needs.role(name), cells[name]
        if role == "texts":
            return reader.texts(name, column)
        kind = "date" if role in ("times", "dates") else reader.kind(name, column)
        if kind == "date":
            moments = reader.moments(name, column)
            if role == "times":
                reader.require_dates(name, moments, needed=_starts_order(cells[order_id]) if order_id else True)
            return dates.local_days(moments) if dates.are_whole_days(moments) else moments
        if kind == "category":
            return codes.plain(reader.categories(name, column))
        if kind is None:
            return codes.flat(column)
        numbers = reader.numbers(name, column)
        numbers = codes.null_where(numbers, pc.invert(pc.is_finite(numbers)))
        return pc.not_equal(numbers, 0) if kind == "flag" else _whole_if_possible(numbers)

    group_starts = range(0, max(len(cells), 1), GROUP_ROWS)
    columns = StoredColumns(path.parent)
    for name, values in zip(wanted, each_column(typed, wanted, len(cells)), strict=True):
        for first in group_starts:
            columns.extend(name, values[first : first + GROUP_ROWS])
    is_repeat = np.zeros(len(cells), bool)
    if len(parts) > 1:
        compared = chain((columns[name] for name in wanted), overlap.other_columns(parts, wanted, path.parent))
        is_repeat = overlap.repeats(sizes, compared)
        if is_repeat.any():
            table.note(f"{table.name}: its files overlap. {is_repeat.sum():,} rows that came again were counted once.")

    def row_group(first: int) -> pa.Table:
        positions = first + np.flatnonzero(~is_repeat[first : first + GROUP_ROWS])
        rows = columns.take(positions)
        return rows.append_column(POSITION, pa.array(positions)) if needs.in_order or needs.order_id else rows

    how_read = json.dumps({"notes": table.notes, "date_orders": reader.date_orders})
    with pq.ParquetWriter(path, row_group(len(cells)).schema.with_metadata({_HOW_READ: how_read})) as writer:
        for first in group_starts:
            writer.write_table(row_group(first))


def recall_reading(path: Path, table: Table) -> None:
    """Give the table that stands for a staged file what was learnt in reading the original, however long ago."""
    how_read = json.loads(pq.read_schema(path).metadata[_HOW_READ])
    table.notes, table.date_orders = how_read["notes"], how_read["date_orders"]


def _starts_order(order_ids: codes.Cells) -> pa.Array:
    ids = codes.as_text(order_ids)
    above = pa.concat_arrays([pa.nulls(1, ids.type), ids])[: len(ids)]
    return pc.not_equal(ids, above).fill_null(True)


def _whole_if_possible(numbers: pa.Array) -> pa.Array:
    """So that a code such as 12 does not turn into "12.0" in a computed column."""
    try:
        return numbers.cast(pa.int64())
    except pa.ArrowInvalid:
        return numbers
