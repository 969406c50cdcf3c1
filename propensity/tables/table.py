"""What every kind of table offers: its column names, its rows in batches, and where a row is."""

import unicodedata
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from propensity.specs.errors import InputError, suggestion
from propensity.tables.threads import in_threads

BATCH_ROWS = 131_072
MAX_COLUMNS = 20_000
# A header is looked for among this many rows, and a file's style among their values.
HEAD_ROWS = 200
_TOTALS = ("total", "totals", "grand total", "sum", "summe", "gesamt", "итого", "всего")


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

    def note(self, text: str) -> None:
        """Something about how the file was read that the user should be told, once."""
        if text not in self.notes:
            self.notes.append(text)

    def _is_total(self, last_row: Sequence[Any]) -> bool:
        """A spreadsheet's last line of sums would otherwise be the best customer of all."""
        filled = [text for cell in last_row if (text := str(cell).strip())]
        is_total = 0 < len(filled) < len(last_row) and name_key(filled[0]).rstrip(":") in _TOTALS
        if is_total:
            self.note(f'{self.name}: the last row, "{filled[0]}", was taken for a line of sums and left out.')
        return is_total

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
    return taken(rows, pc.sort_indices(rows, [(key, "ascending") for key in keys]))


def taken(rows: pa.Table, order: Any) -> pa.Table:
    return pa.table(list(in_threads(lambda column: column.take(order), rows.columns)), rows.column_names)


def header_position(rows: Sequence[Sequence[Any]]) -> int:
    """Which of the first rows holds the names: titles and notes above it fill few cells."""
    filled = [sum(bool(str(cell).strip()) for cell in row) for row in rows]
    widest = max(filled)
    # One empty name is allowed for: pandas and R leave the row numbers unnamed.
    enough = max(min(widest, 2), widest - 1 if widest < 5 else 0.7 * widest)
    return next(position for position, count in enumerate(filled) if count >= enough)


def column_names(header: Sequence[Any], where: str) -> list[str]:
    if len(header) > MAX_COLUMNS:
        raise InputError(f"{where}: has {len(header):,} columns; the limit is {MAX_COLUMNS:,}. Export fewer.")
    names = [
        " ".join(unicodedata.normalize("NFC", str(cell)).replace("\ufeff", "").split()) or f"(column {position})"
        for position, cell in enumerate(header, 1)
    ]
    repeated = [name for name, count in Counter(map(name_key, names)).items() if count > 1]
    if repeated:
        raise InputError(f'{where}: has more than one column named "{repeated[0]}". Rename or remove one.')
    return names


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
