"""A labelled table as it stood at an earlier time."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from propensity.dataset.from_table import TableRows, contact_days, find_roles, read_table_rows
from propensity.dataset.sources import labelled_table, open_reader
from propensity.dataset.target import read_labels
from propensity.specs.errors import InputError
from propensity.specs.product import Product
from propensity.tables.columns import StoredColumns
from propensity.tables.table import BATCH_ROWS, Table
from propensity.tables.typed import TypedReader
from propensity.warehouse.logs import day_date
from propensity.warehouse.warehouse import Warehouse

Positions = NDArray[np.int64]


class _Excerpt(Table):
    """Some rows of a table. Errors still name the line of the user's file."""

    def __init__(self, table: Table, cells: StoredColumns, positions: Positions) -> None:
        super().__init__(table.name)
        self.columns = table.columns
        self.separator = table.separator
        self.notes = table.notes
        self._table = table
        self._cells = cells
        self._positions = positions

    def batches(self, columns: Sequence[str]) -> Iterator[pa.Table]:
        cells = self._cells.select(columns)
        for first in range(0, max(len(self._positions), 1), BATCH_ROWS):
            yield cells.take(self._positions[first : first + BATCH_ROWS])

    def locate(self, row: int) -> str:
        return self._table.locate(int(self._positions[row]))


class TableHistory:
    """A dated or ordered table, read once. Each excerpt is typed and weighed afresh, so later rows cannot shape it."""

    def __init__(self, warehouse: Warehouse, name: str, product: Product) -> None:
        self._product = product
        self._where = warehouse.layout.where(name)
        self._timezone = warehouse.company.timezone
        self._spec = spec = labelled_table(warehouse.layout, product)
        reader = open_reader(warehouse, spec, [column for column in (spec.id, spec.channel) if column])
        self._table = reader.table
        self.roles = roles = find_roles(reader.table, spec, product, self._where)
        names = reader.table.columns
        self._cells = cells = StoredColumns(warehouse.local.folder("table"), names, reader.table.batches(names))
        labels = read_labels(reader, roles.target, cells[roles.target], spec.positive)
        self.has_outcome: NDArray[np.bool_] = labels.is_valid().to_numpy(zero_copy_only=False)
        self.labels: NDArray[np.bool_] = labels.fill_null(False).to_numpy(zero_copy_only=False)
        self.times: Positions = np.arange(len(cells))  # each row's day, or else its position
        if roles.date:
            days = contact_days(reader, roles.date, cells[roles.date], needed=labels.is_valid())
            self.times = days.fill_null(0).to_numpy().astype(np.int64)
        self._date_orders = reader.date_orders

    def known_before(self, time: int) -> TableRows:
        positions = np.flatnonzero(self.has_outcome & (self.times < time))
        if not len(positions):
            when = day_date(time) if self.roles.date else f"row {time + 1:,}"
            raise InputError(f"{self._table.name}: no row has an outcome before {when}. Choose a later day.")
        return self.rows(positions)

    def rows(self, positions: Positions) -> TableRows:
        return read_table_rows(self.reader(positions), self._spec, self._product, self._where, self._cells.folder)

    def reader(self, positions: Positions) -> TypedReader:
        reader = TypedReader(_Excerpt(self._table, self._cells, positions), self._spec, self._timezone)
        reader.assume_date_orders(self._date_orders)  # a few rows may not show whether the day or the month is first
        return reader
