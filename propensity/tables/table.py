"""What every kind of table offers: its column names, its rows in batches, and where a row is."""

import unicodedata
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from propensity.specs.errors import InputError, suggestion
from propensity.tables.threads import in_threads

BATCH_ROWS = 131_072
MAX_COLUMNS = 20_000
# A header is looked for among this many rows, and a file's style among their values.
HEAD_ROWS = 200


def name_key(name: str) -> str:
    """The form in which two spellings of a name or a code are equal."""
    return " ".join(unicodedata.normalize("NFC", name).split()).lower()


class Table(ABC):
    """Cells come as the file holds them: text from CSV, typed from Parquet."""

    columns: list[str]
    separator: str | None = None

    def __init__(self, name: str) -> None:
        self.name = name
        self.notes: list[str] = []
        self.date_orders: dict[str, str] = {}  # by `name_key`: day or month first, as a reader has settled it

    def note(self, text: str) -> None:
        """Something about how the file was read that the user should be told, once."""
        if text not in self.notes:
            self.notes.append(text)

    @property
    def distinct_columns(self) -> list[str]:
        """Those that can be read whatever they hold: all but a name that the file has twice."""
        return self.columns

    def parts(self) -> Sequence[Table]:
        """The files that it is made of, in order."""
        return [self]

    @abstractmethod
    def batches(self, columns: Sequence[str]) -> Iterator[pa.Table]: ...

    def locate(self, row: int) -> str:
        """Where the user finds data row `row`, counted from 0."""
        return f"{self.name}, row {row + 1}"

    def read(self, columns: Sequence[str] | None = None) -> pa.Table:
        columns = self.columns if columns is None else columns
        return stack(list(self.batches(columns)), columns)

    def lookup(self, name: str) -> str | None:
        """This table's spelling of a column name."""
        if name in self.columns:
            return name
        key = name_key(name)
        return next((column for column in self.columns if name_key(column) == key), None)

    def find(self, name: str, needed_by: str) -> str:
        column = self.lookup(name)
        if column is None:
            raise InputError(
                f'{self.name}: has no column "{name}", which {needed_by} needs. {suggestion(name, self.columns)}'
            )
        return column


def stack(batches: list[pa.Table], columns: Sequence[str]) -> pa.Table:
    """Batches as one table. A column whose type differs between files becomes text."""
    stacked = {}
    for name in columns:
        chunks = [chunk for batch in batches for chunk in batch[name].chunks or [pa.array([], batch[name].type)]]
        if len({chunk.type for chunk in chunks}) != 1:
            stacked[name] = pa.chunked_array([chunk.cast(pa.string()) for chunk in chunks], pa.string())
        else:
            stacked[name] = pa.chunked_array(chunks)
    return pa.table(stacked)


def in_order(rows: pa.Table, keys: Sequence[str]) -> pa.Table:
    order = pc.sort_indices(rows, [(key, "ascending") for key in keys])
    return pa.table(list(in_threads(lambda column: column.take(order), rows.columns)), rows.column_names)


def lined_up(rows: pa.Table, places: NDArray[np.int64], size: int) -> pa.Table:
    """A table of `size` rows with each of these in its place, and nulls elsewhere."""
    order = np.full(size, -1)
    order[places] = np.arange(len(places))
    return rows.take(pa.array(order, mask=order < 0))


def tidy_names(header: Sequence[Any], where: str) -> list[str]:
    if len(header) > MAX_COLUMNS:
        raise InputError(f"{where}: has {len(header):,} columns; the limit is {MAX_COLUMNS:,}. Export fewer.")
    return [
        " ".join(unicodedata.normalize("NFC", str(cell)).replace("\ufeff", "").split()) or f"(column {position})"
        for position, cell in enumerate(header, 1)
    ]


def column_names(header: Sequence[Any], where: str) -> list[str]:
    names = tidy_names(header, where)
    repeated = [name for name, count in Counter(map(name_key, names)).items() if count > 1]
    if repeated:
        raise repeated_column(where, repeated[0])
    return names


def repeated_column(where: str, name: str) -> InputError:
    return InputError(f'{where}: has more than one column named "{name}". Rename or remove one.')


def is_unnamed(column: str) -> bool:
    return column.startswith(("(column ", "Unnamed: ", "__index_level_"))


def without_empty_rows(texts: pa.Table) -> pa.Table:
    empty = None
    for column in texts.columns:
        blank = pc.equal(pc.utf8_trim_whitespace(column), "")
        empty = blank if empty is None else pc.and_(empty, blank)
        if not pc.any(empty).as_py():
            return texts
    return texts.filter(pc.invert(empty))
