"""DuckDB's kept tables, of which the largest move to compressed files once they outgrow its memory.

Left to itself, DuckDB writes out their blocks much as they are in memory, which for a log takes five to ten times the
space, and writes them again after each query that reads them.
"""

import threading
from pathlib import Path

import duckdb

from propensity.engines.sql import literal, quote

# Shares of the memory. Moving takes time, so it begins only when it must; from then on, joins and groups get room too.
FIRST_SHARE, LATER_SHARE = 1.0, 0.4
_CELL_BYTES = {"boolean": 1, "tinyint": 1, "integer": 4, "float": 4, "date": 4, "varchar": 16}
_USUAL_CELL_BYTES = 8
COMPRESSED = "FORMAT parquet, COMPRESSION zstd, COMPRESSION_LEVEL 1, WRITE_BLOOM_FILTER false"

Cursor = duckdb.DuckDBPyConnection


def exact_path(file: Path) -> str:
    """As SQL. DuckDB takes every path that it reads for a glob."""
    return literal("".join(f"[{letter}]" if letter in "*?[" else letter for letter in str(file)))


class Shelf:
    """A table that has moved leaves a view of the same name, rows, order and types."""

    def __init__(self, memory: int, folder: Path) -> None:
        self._memory = memory
        self._share = FIRST_SHARE
        self._folder = folder
        self._held: dict[str, int] = {}  # about how many bytes each table in memory takes
        self._lock = threading.Lock()

    def add(self, cursor: Cursor, name: str, rows: int) -> None:
        """The table has been made, or has grown, by so many rows. This makes room for them."""
        width = sum(_CELL_BYTES.get(stored.id, _USUAL_CELL_BYTES) for stored in cursor.table(name).types)
        with self._lock:
            self._held[name] = self._held.get(name, 0) + rows * width
            while sum(self._held.values()) > self._share * self._memory:
                self._share = LATER_SHARE
                self._move(cursor, max(self._held, key=self._held.__getitem__))

    def is_in_memory(self, name: str) -> bool:
        return name in self._held

    def drop(self, cursor: Cursor, name: str) -> None:
        with self._lock:
            cursor.execute(f"DROP {'TABLE' if name in self._held else 'VIEW'} {name}")
            self._held.pop(name, None)
        self._file(name).unlink(missing_ok=True)

    def _file(self, name: str) -> Path:
        return self._folder / f"{name}.parquet"

    def _move(self, cursor: Cursor, name: str) -> None:
        table = cursor.table(name)
        typed = zip(map(quote, table.columns), table.types, strict=True)
        selects = ", ".join(f"CAST({column} AS {stored}) AS {column}" for column, stored in typed)
        cursor.execute(f"COPY {name} TO {literal(str(self._file(name)))} ({COMPRESSED}, PARQUET_VERSION v2)")
        rows = f"SELECT {selects} FROM read_parquet({exact_path(self._file(name))}, hive_partitioning = false)"
        cursor.execute(f"BEGIN; DROP TABLE {name}; CREATE VIEW {name} AS {rows}; COMMIT")
        del self._held[name]
