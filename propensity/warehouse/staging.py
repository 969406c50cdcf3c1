"""CSV files, workbooks and database tables, typed by the one reader and written as Parquet for the engine."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from propensity.tables import codes, dates
from propensity.tables.atomic import atomic_file
from propensity.tables.table import name_key
from propensity.tables.threads import in_threads
from propensity.tables.typed import TypedReader

POSITION = "propensity position"


@dataclass(frozen=True)
class Needs:
    """The columns that are wanted from a source. Names that it does not have are for the caller to report."""

    texts: Sequence[str] = ()  # ids and codes, kept as they are written
    times: Sequence[str] = ()  # which every row must have
    dates: Sequence[str] = ()  # which may be empty
    others: Sequence[str] | None = ()  # None for all
    in_order: bool = False

    def role(self, column: str) -> str | None:
        for role in ("texts", "times", "dates", "others"):
            names = getattr(self, role)
            if names is None or name_key(column) in map(name_key, names):
                return role
        return None


def stage(reader: TypedReader, needs: Needs, path: Path) -> None:
    table = reader.table
    reader.check_settings()
    wanted = [name for name in table.columns if needs.role(name)] or table.columns[:1]
    cells = table.read(wanted)

    def typed(name: str) -> pa.Array:
        role = needs.role(name)
        if role == "texts":
            return reader.texts(name, cells[name])
        kind = "date" if role in ("times", "dates") else reader.kind(name, cells[name])
        if kind == "date":
            moments = reader.moments(name, cells[name])
            if role == "times":
                reader.require_dates(name, moments)
            return dates.local_days(moments) if dates.are_whole_days(moments) else moments
        if kind == "category":
            return codes.plain(reader.categories(name, cells[name]))
        if kind is None:
            return codes.flat(cells[name])
        numbers = reader.numbers(name, cells[name])
        numbers = codes.null_where(numbers, pc.invert(pc.is_finite(numbers)))
        return pc.not_equal(numbers, 0) if kind == "flag" else _whole_if_possible(numbers)

    columns = dict(zip(wanted, in_threads(typed, wanted), strict=True))
    if needs.in_order:
        columns[POSITION] = pa.arange(0, len(cells))
    with atomic_file(path) as draft:
        pq.write_table(pa.table(columns), draft, row_group_size=122_880)


def _whole_if_possible(numbers: pa.Array) -> pa.Array:
    """So that a code such as 12 does not turn into "12.0" in a computed column."""
    try:
        return numbers.cast(pa.int64())
    except pa.ArrowInvalid:
        return numbers
