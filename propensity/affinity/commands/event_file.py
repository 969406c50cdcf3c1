"""A file of events read into arrays, with its ids still as text."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field, model_validator

from propensity.affinity.interactions import Array, Codes, Days
from propensity.specs.errors import InputError
from propensity.specs.fields import Text
from propensity.specs.source import Dialect, Source
from propensity.tables import codes
from propensity.tables.files import open_files
from propensity.tables.numbers import known_text, plain_numbers
from propensity.tables.table import name_key
from propensity.tables.typed import TypedReader

ROLES = ("user", "item", "rating", "time", "weight")
SECONDS_PER_DAY = 86_400
# From each size up, a number in a time column counts this many units a day. Between the last two it is a date,
# as 20260301 or as a spreadsheet's day; below them it counts days from any start.
_UNITS = ((1e17, 1e9), (1e14, 1e6), (1e11, 1e3), (1e8, 1))
_SMALLEST_DATE = 10_000
_LARGEST_VALUE = 1e15  # its square must fit a float32


class Reading(Dialect):
    """What the columns mean, and how the files were saved."""

    user: Text
    item: Text
    rating: Text | None = None
    time: Text | None = None
    weight: Text | None = None
    users: Path | None = Field(None, description="A file of the users' attributes.")
    items: Path | None = None

    @model_validator(mode="after")
    def _one_role_each(self) -> Self:
        roles: dict[str, str] = {}
        for role in ROLES:
            if (name := getattr(self, role)) and (other := roles.setdefault(name_key(name), role)) != role:
                raise ValueError(f'--{other} and --{role} both name the column "{name}". Give each its own')
        return self

    def open(self, path: Path) -> TypedReader:
        source = Source(path=str(path), **self.model_dump(include=set(Dialect.model_fields)))
        return TypedReader(open_files(source, Path.cwd()), source)


@dataclass(frozen=True)
class Rows:
    """Ids by role as dictionary-encoded text, null where empty; numbers by role, NaN where empty."""

    ids: dict[str, pa.DictionaryArray]
    numbers: dict[str, Array]

    def __len__(self) -> int:
        return len(next(iter(self.ids.values())))


def read_rows(reader: TypedReader, reading: Reading, needed: Sequence[str], optional: Sequence[str] = ()) -> Rows:
    """The columns in these roles. A role that `reading` gives no column is passed over."""
    table = reader.table
    names = {role: table.find(name, f"--{role}") for role in needed if (name := getattr(reading, role))}
    names |= {role: column for role in optional if (column := table.lookup(getattr(reading, role) or ""))}
    pieces: dict[str, list[pa.Array]] = {role: [] for role in names}
    first_row = 0
    for batch in table.batches(list(names.values())):
        for role, name in names.items():
            pieces[role].append(_converted(_READERS[role], reader, name, batch[name], first_row))
        first_row += len(batch)
    if not first_row:
        raise InputError(f"{table.name}: has a header but no rows. Export it again.")
    ids = {role: pa.chunked_array(pieces.pop(role)).combine_chunks() for role in ROLES[:2] if role in pieces}
    return Rows(ids, {role: np.concatenate(arrays) for role, arrays in pieces.items()})


def coded(ids: pa.DictionaryArray, vocabulary: pa.Array) -> Codes:
    """Each id's position in the vocabulary, or -1."""
    return pc.index_in(ids.dictionary, vocabulary).take(ids.indices).fill_null(-1).to_numpy()


Convert = Callable[[TypedReader, str, codes.Cells, int], pa.Array | Array]


def _converted(convert: Convert, reader: TypedReader, name: str, cells: codes.Cells, first_row: int) -> pa.Array:
    try:
        return convert(reader, name, cells, first_row)
    except InputError as error:
        # The reader's advice is about a spec, and these commands have none.
        fault, advice, _ = str(error).partition("Correct it, or add")
        more = ", or say how the dates are written with --date-format" if convert is _days else ""
        raise InputError(f"{fault}Correct it or empty the cell{more}." if advice else fault) from None


def read_ids(reader: TypedReader, name: str, cells: codes.Cells, first_row: int = 0) -> pa.DictionaryArray:
    encoded = reader.ids(name, cells, first_row).dictionary_encode()
    return pa.DictionaryArray.from_arrays(encoded.indices, encoded.dictionary.cast(pa.string()))


def _numbers(reader: TypedReader, name: str, cells: codes.Cells, first_row: int) -> Array:
    values = reader.numbers(name, cells, first_row).cast(pa.float64()).to_numpy(zero_copy_only=False)
    return np.where(np.abs(values) < _LARGEST_VALUE, values, np.nan).astype(np.float32)


def _days(reader: TypedReader, name: str, cells: codes.Cells, first_row: int) -> Days:
    array = codes.plain(cells)
    numbers = plain_numbers(known_text(array)) if codes.is_text(array) else array
    if numbers is not None and (pa.types.is_integer(numbers.type) or pa.types.is_floating(numbers.type)):
        values = numbers.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
        values = np.where(np.isfinite(values), values, np.nan)
        largest = np.nanmax(values, initial=0)
        if largest < _SMALLEST_DATE:
            return values
        if per_second := next((units for size, units in _UNITS if largest >= size), None):
            return values / (per_second * SECONDS_PER_DAY)
    moments = reader.moments(name, cells, first_row).cast(pa.timestamp("s", "UTC"), safe=False)
    return moments.cast(pa.int64()).to_numpy(zero_copy_only=False) / SECONDS_PER_DAY


_READERS: dict[str, Convert] = dict(zip(ROLES, (read_ids, read_ids, _numbers, _days, _numbers), strict=True))
