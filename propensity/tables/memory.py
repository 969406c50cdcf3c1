"""Rows that are in memory already, so that they can be typed like a file's."""

from collections.abc import Iterator, Sequence

import pyarrow as pa

from propensity.tables.table import Table


class MemoryTable(Table):
    """An Arrow table behind the interface of a file."""

    def __init__(self, name: str, rows: pa.Table) -> None:
        super().__init__(name)
        self._rows = rows
        self.columns = rows.column_names

    def batches(self, columns: Sequence[str]) -> Iterator[pa.Table]:
        yield self._rows.select(list(columns))

    def locate(self, row: int) -> str:
        return self.name  # a position here means nothing in the user's file
