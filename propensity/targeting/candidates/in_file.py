"""The rows of a file, for one product.

They stream from the file, unless a step has to see them twice. Then they are typed once and wait on disk.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from datetime import date
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from propensity.audience.draws import customer_keys, row_digests
from propensity.audience.people import FileColumns, People
from propensity.dataset.sources import labelled_table, open_reader
from propensity.dataset.target import is_response
from propensity.engines.base import Engine
from propensity.engines.expressions import Expression
from propensity.engines.parts import Parts
from propensity.model.reasons import reasons_in
from propensity.specs.product import Product
from propensity.specs.source import Dialect, Source
from propensity.tables import codes
from propensity.tables.table import BATCH_ROWS, name_key, stack
from propensity.tables.threads import in_threads
from propensity.tables.typed import TypedReader
from propensity.targeting.candidates.base import Candidates, Part, RepeatedRows, Rows, distinct_channels
from propensity.targeting.candidates.batches import Batch, BatchReader
from propensity.targeting.candidates.log_features import missing_log_features
from propensity.targeting.candidates.source import CandidateSource
from propensity.targeting.lineup import Offering
from propensity.targeting.scores import NO_ID, OWNS_IT, RESPONDED, PartScores, predict
from propensity.warehouse.logs import day_number
from propensity.warehouse.relation import Relation
from propensity.warehouse.staging import Needs, stage
from propensity.warehouse.warehouse import Warehouse

_TABLES = ("ids", "features", "cells")  # those of a batch, which wait on disk


class FilePart(Part):
    """One batch of the file. Its cells are only the columns to carry along."""

    def __init__(
        self, offering: Offering, number: int, batch: Batch, has_ids: bool, responded: NDArray[np.bool_] | None
    ) -> None:
        first = int(batch.rows[0]) if len(batch.rows) else 0
        self.number, self.span = number, range(first, first + len(batch.rows))
        self.batch, self.responded = batch, responded
        self._offering, self._has_ids = offering, has_ids

    @property
    def ids(self) -> pa.Table:
        return self.batch.ids

    def keys(self, rows: Rows) -> pa.Array:
        if self._has_ids:
            return customer_keys(self.ids.take(rows)).cast(pa.string())
        features = self.batch.features
        shown = self.kept(rows) | {name: features[name].take(rows) for name in features.column_names}
        return pa.array(row_digests(pa.table(shown)) if shown else self.batch.rows[rows]).cast(pa.string())

    def score(self, product: int) -> PartScores:
        scores = predict(self._offering.scoring_model, self.batch)
        if any(column.null_count for column in self.ids.columns):
            scores.marked[NO_ID] = np.asarray(customer_keys(self.ids).is_null())
        if self.responded is not None and self._offering.product.from_holdings:
            scores.marked[OWNS_IT] = self.responded
            scores.probabilities[:, self.responded] = np.nan  # the score means "if they take one more product"
        elif self.responded is not None:
            scores.marked[RESPONDED] = self.responded
        return scores

    def reasons(self, product: int, rows: Rows, model_channels: NDArray[Any]) -> pa.Array:
        features, days = self.batch.features, self.batch.days
        chosen = features.take(rows) if features.num_columns else self.ids.take(rows).select([])
        return reasons_in(self._offering.scoring_model, chosen, days[rows] if np.ndim(days) else days, model_channels)

    def kept(self, rows: Rows) -> dict[str, pa.Array]:
        cells = self.batch.cells
        return {name: codes.plain(cells[name].take(rows)) for name in cells.column_names}


class FileCandidates(Candidates):
    """The rows of a file, in its order."""

    def __init__(
        self, warehouse: Warehouse, offering: Offering, batches: BatchReader, day: date, keep: Sequence[str] = ()
    ) -> None:
        self.warehouse, self.offerings, self.day = warehouse, [offering], day
        self.id_names, self._batches, self._table = batches.id_names, batches, batches.reader.table
        self._kept = _carried_columns(batches, keep)
        spec = offering.product.table
        if spec and spec.other_products:
            self._target: str | None = self._table.find(spec.target, "leaving its owners out")
        else:
            self._target = self._table.lookup(spec.target) if spec else None
        self.shows_responses = bool(self._target and batches.id_columns)
        channels = offering.scoring_model.channels
        if batches.has_channels:
            channels = [*channels, *warehouse.company.channels, None]
        self.channels = distinct_channels(filter(offering.is_offered_in, channels))
        self._spooled: list[FilePart] = []

    @property
    def notes(self) -> list[str]:  # type: ignore[override]
        return self._batches.notes

    @property
    def engine(self) -> Engine:
        return self.warehouse.local

    def read[T](self, work: Callable[[FilePart], T]) -> Iterable[T]:
        """One pass over the file itself."""
        spec = self.offerings[0].product.table
        positive = spec.positive if spec and not spec.other_products else None

        def as_part(number: int, batch: Batch) -> T:
            responded = None
            if self._target:
                responded = np.asarray(is_response(batch.cells[self._target], positive).fill_null(False))
            batch = replace(batch, cells=batch.cells.select(self._kept))
            return work(FilePart(self.offerings[0], number, batch, bool(self._batches.id_columns), responded))

        return self._batches.map(as_part, [*self._kept, *filter(None, [self._target])])

    def visit[T](self, work: Callable[[Part], T], numbers: Sequence[int] | None = None) -> Iterable[T]:
        if not self._spooled:
            return self.read(work)
        return in_threads(lambda number: work(self._part(number)), numbers or range(len(self._spooled)))

    @cached_property
    def _folder(self) -> Path:
        return self.engine.folder("candidates")

    @cached_property
    def scratch(self) -> Parts:
        self._spool()
        return Parts(self._folder, self._spooled[-1].span.stop, BATCH_ROWS)

    def _spool(self) -> None:
        folder = self._folder

        def spool(part: FilePart) -> FilePart:
            """What is left of the part holds only its small arrays."""
            for name in _TABLES:
                table = getattr(part.batch, name)
                with pa.ipc.new_stream(str(folder / f"{name}{part.number}"), table.schema) as writer:
                    writer.write_table(table)
            part.batch = replace(part.batch, rows=np.empty(0, np.int64), **dict.fromkeys(_TABLES, pa.table({})))
            return part

        self._spooled = self._spooled or list(self.read(spool))

    def _part(self, number: int) -> FilePart:
        spooled = self._spooled[number]
        tables = {
            name: pa.ipc.open_stream(pa.memory_map(str(self._folder / f"{name}{number}"))).read_all()
            for name in _TABLES
        }
        batch = replace(spooled.batch, rows=np.arange(spooled.span.start, spooled.span.stop), **tables)
        return FilePart(self.offerings[0], number, batch, bool(self._batches.id_columns), spooled.responded)

    @cached_property
    def _keys(self) -> pa.ChunkedArray:
        """Each row's id; its number, if the file has no ids."""
        self._spool()
        return stack(list(self.visit(lambda part: pa.table({"key": customer_keys(part.ids)}))), ["key"])["key"]

    @cached_property
    def people(self) -> People:
        return file_people(self.warehouse, self._batches.reader, self._keys, self._batches.id_columns, self.day)

    @cached_property
    def repeated_rows(self) -> RepeatedRows | None:
        if not self._batches.id_columns:
            return None
        keys = codes.flat(self._keys)
        if not keys.null_count and pc.all(pc.less(keys[:-1], keys[1:]), min_count=0).as_py():
            return None
        encoded = keys.dictionary_encode()
        if len(encoded.dictionary) + keys.null_count == len(keys):
            return None
        customers = np.asarray(encoded.indices.fill_null(len(encoded.dictionary)), np.int64)
        positions = np.flatnonzero((np.bincount(customers)[customers] > 1) & np.asarray(keys.is_valid()))
        customers = customers[positions]
        is_latest, has_responded = np.ones(len(positions), bool), np.zeros(len(positions), bool)
        if self._batches.has_dates:
            dates = [part.batch.dates for part in self._spooled if part.batch.dates is not None]
            days = np.nan_to_num(np.concatenate(dates)[positions], nan=-np.inf)
            latest = np.full(customers.max() + 1, -np.inf)
            np.maximum.at(latest, customers, days)
            is_latest = days == latest[customers]
        if self._target:
            has_responded = np.concatenate([part.responded for part in self._spooled])[positions]
        return RepeatedRows(positions, customers, is_latest, has_responded)


def file_people(warehouse: Warehouse, reader: TypedReader, keys: codes.Cells, ids: Sequence[str], day: date) -> People:
    """A file's rows as the rules see them. `keys` has an entry for each row."""
    engine, table = warehouse.engine, reader.table
    rows = engine.table("listed", pa.table({"customer": keys, "position": pa.arange(0, len(keys))}))
    selects = f"CAST(customer AS VARCHAR) AS customer, {day_number(day)} AS day, position"
    relation = engine.view("listed", f"SELECT {selects} FROM {rows} WHERE customer IS NOT NULL")

    def read(needs: Needs) -> Relation:
        stage(reader, needs, path := engine.folder("columns") / "rows.parquet")
        return warehouse.sources.aliased(table.name, engine.parquet("columns", [path]))

    return People(table.name, relation, day_number(day), ids, FileColumns(table.columns, read))


def _carried_columns(batches: BatchReader, keep: Sequence[str]) -> list[str]:
    """The columns to carry along, as the table spells them, less those that a list has anyway."""
    table = batches.reader.table
    present = {table.lookup(name) for name in batches.id_columns}
    if batches.has_channels and table.lookup(str(batches.model.channel)) == table.lookup("channel"):
        present.add(table.lookup("channel"))
    return [column for column in dict.fromkeys(table.find(name, "--keep") for name in keep) if column not in present]


def open_batches(
    warehouse: Warehouse, offering: Offering, source: CandidateSource, keep: Sequence[str] = ()
) -> BatchReader:
    if source.table:
        return table_batches(warehouse, offering, source.file_source(), source.day, keep)
    # A table of who owns what is its own audience.
    holdings, ids = labelled_table(warehouse.layout, offering.product), id_and_date(warehouse, offering.product)[0]
    return BatchReader(open_reader(warehouse, holdings, [*ids, *keep]), offering.scoring_model.model, ids)


def table_batches(
    warehouse: Warehouse, offering: Offering, table: Source, day: date | None, keep: Sequence[str] = ()
) -> BatchReader:
    """The table, read as the product's training table was."""
    product, model = offering.product, offering.scoring_model.model
    ids, date_column = id_and_date(warehouse, product)
    reader = open_reader(warehouse, as_in_training(warehouse, table, product), [*ids, *keep], model.date_orders)
    from_logs = missing_log_features(warehouse, offering, reader, ids, day)
    return BatchReader(reader, model, ids, date_column, day, supplied=from_logs)


def id_and_date(warehouse: Warehouse, product: Product) -> tuple[list[str], str]:
    """The columns that say, in a file to be scored for the product, whom and which day a row is about."""
    if not product.table:
        return warehouse.company.customer_id, "date"
    spec = labelled_table(warehouse.layout, product)
    return [spec.id] if spec.id else [], str(spec.date or "")


def as_in_training(warehouse: Warehouse, source: Source, product: Product) -> Source:
    """With the training table's settings, joins and computed columns, as far as this file has what they need."""
    if not (trained_on := product.table):
        return source
    # How the training file was saved says nothing about another file, unless it is a copy of the same export.
    is_same = Path(source.label).name == Path(trained_on.label).name
    keys = ("missing", *(Dialect.model_fields if is_same else ()))
    source = source.model_copy(update={key: getattr(source, key) or getattr(trained_on, key) for key in keys})

    def has(names: Iterable[str]) -> bool:
        return {*map(name_key, names)} <= {*map(name_key, warehouse.sources.header(source))}

    for join in trained_on.join:
        if join not in source.join and has(join.using):
            source = source.model_copy(update={"join": [*source.join, join]})
    for name, text in trained_on.columns.items():
        if name not in source.columns and has(Expression(text, source.label).columns):
            source = source.model_copy(update={"columns": source.columns | {name: text}})
    return source
