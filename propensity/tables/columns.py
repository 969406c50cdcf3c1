"""A table that need not fit in memory, for work that must see each column whole.

What a column is, how its numbers and dates are written, and whether it names people all depend on every one of its
cells. Deciding them a batch of rows at a time would make them depend on the order of the rows.
"""

import tempfile
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from propensity.tables import codes
from propensity.tables.threads import in_threads

# Threads work on no more cells than this at once, however many cores there are.
CELLS_AT_ONCE = 16_000_000
# Up to here, compressing would cost more time than the space is worth.
PLAIN_BYTES = 1 << 30


@dataclass(frozen=True)
class _Piece:
    """Some consecutive cells of a column, and where they are in the file."""

    offset: int
    size: int
    rows: int
    type: pa.DataType


class _PieceFile:
    """A file with no name, so that nobody else can open it and it goes even if the process is killed."""

    def __init__(self, folder: Path) -> None:
        self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        # Closing the buffer would try again to write what a full disk has refused.
        weakref.finalize(self, self._file.raw.close)
        self._lock = threading.Lock()
        self._size = 0

    def write(self, cells: codes.Cells) -> _Piece:
        rows = pa.table({"cells": codes.flat(cells)})
        options = pa.ipc.IpcWriteOptions(compression="lz4" if self._size > PLAIN_BYTES else None)
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, rows.schema, options=options) as writer:
            writer.write_table(rows)
        content = sink.getvalue()
        with self._lock:
            offset = self._file.seek(self._size)
            self._file.write(content)
            self._file.flush()
            self._size += len(content)
        return _Piece(offset, len(content), len(cells), cells.type)

    def read(self, piece: _Piece) -> pa.Array:
        content = pa.allocate_buffer(piece.size)
        with self._lock:
            self._file.seek(piece.offset)
            self._file.readinto(content)
        return codes.flat(pa.ipc.open_stream(content).read_all().column(0))


class StoredColumns:
    """Columns in a scratch file, read back as from an Arrow table. One whose type differs between batches is text."""

    def __init__(self, folder: Path, names: Sequence[str] = (), batches: Iterable[pa.Table] = ()) -> None:
        self.folder = folder
        self._file = _PieceFile(folder)
        self._pieces: dict[str, list[_Piece]] = {name: [] for name in names}
        for batch in batches:
            for name in self._pieces:
                self.extend(name, batch[name])

    @property
    def column_names(self) -> list[str]:
        return list(self._pieces)

    def __len__(self) -> int:
        return sum(piece.rows for piece in next(iter(self._pieces.values()), []))

    def extend(self, name: str, cells: codes.Cells) -> None:
        """Add cells to the end of a column, which may be a new one."""
        if pa.types.is_string_view(cells.type):  # Arrow cannot take rows from these
            cells = codes.plain(cells)
        self._pieces.setdefault(name, []).append(self._file.write(cells))

    def select(self, names: Iterable[str]) -> Self:
        selected = copy(self)
        selected._pieces = {name: self._pieces[name] for name in names}
        return selected

    def __getitem__(self, name: str) -> pa.ChunkedArray:
        stored = self._type(name)
        return pa.chunked_array([self._read(piece, stored) for piece in self._pieces[name]], stored)

    def take(self, rows: NDArray[Any]) -> pa.Table:
        """These rows, in this order. Only the pieces that hold them are read."""
        order = np.argsort(rows, kind="stable")
        ascending = rows[order]
        places = np.argsort(order)

        def taken(name: str) -> pa.Array:
            stored = self._type(name)
            chunks = []
            start = 0
            for piece in self._pieces[name]:
                first, last = np.searchsorted(ascending, [start, start + piece.rows])
                if last > first:
                    chunks.append(self._read(piece, stored).take(ascending[first:last] - start))
                start += piece.rows
            return codes.flat(pa.chunked_array(chunks, stored)).take(places)

        return pa.table(list(each_column(taken, self.column_names, len(self))), self.column_names)

    def _type(self, name: str) -> pa.DataType:
        types = {piece.type for piece in self._pieces[name]}
        return types.pop() if len(types) == 1 else pa.string()

    def _read(self, piece: _Piece, stored: pa.DataType) -> pa.Array:
        cells = self._file.read(piece)
        return cells if piece.type == stored else cells.cast(stored)


def each_column[T](work: Callable[[str], T], names: Sequence[str], rows: int) -> Iterator[T]:
    """Like `map`, in threads, for work that holds a whole column of this many rows."""
    at_once = max(CELLS_AT_ONCE // max(rows, 1), 2)
    for first in range(0, len(names), at_once):
        yield from in_threads(work, names[first : first + at_once])
