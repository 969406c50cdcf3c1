"""The people to score, read in batches and typed as the model was trained."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from propensity.dataset.from_holdings import mixed
from propensity.dataset.from_table import contact_days, feature_column
from propensity.model.features import floats
from propensity.model.model import Model
from propensity.specs.errors import InputError, listing
from propensity.tables.memory import MemoryTable
from propensity.tables.threads import in_threads
from propensity.tables.typed import TypedReader
from propensity.warehouse.logs import day_number


@dataclass(frozen=True)
class Batch:
    """Some rows, typed for one model."""

    rows: NDArray[np.int64]  # positions in the table
    ids: pa.Table
    features: pa.Table  # with the channel, if the table has it
    days: Any  # one number for all rows, or an array, or None
    cells: pa.Table  # as read
    dates: NDArray[Any] | None = None  # the rows' own, whichever day they are seen from


@dataclass
class BatchReader:
    """A table's rows, as one model needs them."""

    reader: TypedReader
    model: Model
    id_columns: Sequence[str]  # as the spec spells them; none means row numbers
    date_column: str | None = None
    as_of: date | None = None
    may_be_empty: bool = False
    reads_arms: bool = False  # the rows are an experiment's, each to be scored in the arm that it got
    supplied: Mapping[str, pa.ChunkedArray] = field(default_factory=dict)  # numbers that the table lacks, for every row
    _notes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        table, model = self.reader.table, self.model
        self.reader.assume_date_orders(model.date_orders)
        needed = list(
            {name: 0 for feature in model.features for name in feature.mix or [feature.name] if name != model.channel}
        )
        needed = [name for name in needed if name not in self.supplied]
        absent = [name for name in needed if table.lookup(name) is None]
        if len(absent) > 1:
            raise InputError(
                f"{table.name}: has no columns {listing(absent)}, which the model needs. "
                f"Export them too. Its columns are {listing(table.columns)}."
            )
        self._columns = {name: table.find(name, "the model") for name in needed}
        # An experiment's arm says what a customer got then, not what to offer now.
        if model.channel and (self.reads_arms or not model.control) and (column := table.lookup(model.channel)):
            self._columns[model.channel] = column
        self._ids = {name: table.find(name, "the id") for name in self.id_columns}
        self._date = table.lookup(self.date_column) if self.date_column else None
        self._needs_days = model.dated and any(feature.kind == "date" or feature.trend for feature in model.features)
        if self._needs_days and not self._date and not self.as_of:
            self.as_of = date.today()
            self._notes.append(
                f'{table.name} has no column "{self.date_column}", so its dates count as seen from today, '
                f"{self.as_of}. For another day, add --date."
            )

    @property
    def notes(self) -> list[str]:
        return [*self.reader.table.notes, *self._notes]

    @property
    def has_channels(self) -> bool:
        return self.model.channel in self._columns

    @property
    def has_dates(self) -> bool:
        return self._date is not None

    @property
    def id_names(self) -> list[str]:
        return list(self._ids) or ["row"]

    def map[T](self, work: Callable[[int, Batch], T], extra: Sequence[str] = ()) -> Iterator[T]:
        """Apply `work` to each batch and its number, in order. The batch's cells have the `extra` columns too."""
        table = self.reader.table
        wanted = [*self._columns.values(), *self._ids.values(), *([self._date] if self._date else []), *extra]
        wanted = list(dict.fromkeys(wanted)) or table.columns[:1]

        def with_first_rows() -> Iterator[tuple[int, pa.Table]]:
            first = 0
            for cells in filter(len, table.batches(wanted)):
                yield first, cells
                first += len(cells)
            if not first and not self.may_be_empty:
                raise InputError(f"{table.name}: has a header and no rows. Export it again.")
            if not first:
                yield 0, table.read(wanted)

        return in_threads(lambda item: work(item[0], self.typed(*item[1])), enumerate(with_first_rows()))

    def typed(self, first: int, cells: pa.Table) -> Batch:
        rows = np.arange(first, first + len(cells))
        needs_dates = self._needs_days and not self.as_of
        days = contact_days(self.reader, self._date, cells[self._date], first, needs_dates) if self._date else None
        origin = pa.scalar(day_number(self.as_of), pa.float32()) if self.as_of else days
        features = {
            feature.name: feature_column(
                self.reader, feature.kind, column, cells[column], origin if self.model.dated else None, first
            )
            for feature in self.model.features
            if not feature.mix and (column := self._columns.get(feature.name))
        }
        features |= {name: values.slice(first, len(cells)).cast(pa.float32()) for name, values in self.supplied.items()}
        for feature in (feature for feature in self.model.features if feature.mix):
            flags = (
                self.reader.convert("flag", self._columns[name], cells[self._columns[name]], first)
                for name in feature.mix
            )
            features[feature.name] = mixed([floats(flag) for flag in flags], list(feature.mix.values()))
        ids = {name: self.reader.ids(column, cells[column], first) for name, column in self._ids.items()}
        # A table with no columns still has to know its length.
        typed = pa.table(features) if features else cells.select([])
        dates = None if days is None else days.to_numpy(zero_copy_only=False)
        seen_from = day_number(self.as_of) if self.as_of else dates
        return Batch(rows, pa.table(ids or {"row": rows + 1}), typed, seen_from, cells, dates)


def typed_batch(model: Model, rows: pa.Table, day: date, timezone: str) -> Batch:
    """Some of a day's customers, as the feature tables gave them."""
    reader = TypedReader(MemoryTable("The feature tables", rows), timezone=timezone)
    return BatchReader(reader, model, (), as_of=day).typed(0, rows)
