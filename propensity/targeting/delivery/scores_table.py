"""The scores table: a row for each score, with what the rules and the cutoff made of it."""

import shutil
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from propensity.specs.errors import InputError
from propensity.store.outputs import Output
from propensity.tables.export import export
from propensity.tables.table import BATCH_ROWS, name_key
from propensity.targeting.candidates.base import Part, check_column_names
from propensity.targeting.cutoff import Judge, Verdicts
from propensity.targeting.likeness import UnlikeTrainingError
from propensity.targeting.pipeline import Screened
from propensity.targeting.rules import PERMITTED, RULE_NAMES
from propensity.targeting.tally import Tally

SCORE_COLUMNS = ("product", "channel", "probability", "selected")
VERDICT_COLUMNS = ("inside_cutoff", "left_off")
_NEVER_EMPTY = ("product", "probability", "selected", "inside_cutoff")


def constant(text: str, rows: int) -> pa.Array:
    return pa.DictionaryArray.from_arrays(np.zeros(rows, np.int32), [text], safe=False)


def _table(ids: pa.Table, product: str, verdicts: Verdicts, extras: Collection[str]) -> pa.Table:
    scores, (channels, candidates) = verdicts.scores, verdicts.codes.shape
    has_score = ~np.isnan(scores.probabilities.T.ravel())
    cells = slice(None) if has_score.all() else np.flatnonzero(has_score)

    def column(values: np.ndarray) -> np.ndarray:
        return np.broadcast_to(values, (channels, candidates)).T.ravel()[cells]

    if channels > 1 or not has_score.all():
        ids = ids.take(column(np.arange(candidates)))
    codes = column(verdicts.codes)
    columns = {
        "product": constant(product, len(codes)),
        "channel": scores.channel_column(column(scores.channels)),
        "probability": column(scores.probabilities),
        "selected": column(verdicts.selected),
    }
    if "uplift" in extras:
        columns["uplift"] = pa.nulls(len(codes), pa.float64()) if scores.uplifts is None else column(scores.uplifts)
    if "expected_spend" in extras:
        columns["expected_spend"] = (
            pa.nulls(len(codes), pa.float64()) if scores.spends is None else column(scores.spends)
        )
    columns["inside_cutoff"] = column(verdicts.inside)
    is_permitted = codes == PERMITTED
    if is_permitted.all():
        columns["left_off"] = pa.nulls(len(codes), pa.dictionary(pa.int8(), pa.string()))
    else:
        columns["left_off"] = pa.DictionaryArray.from_arrays(codes, RULE_NAMES, mask=is_permitted, safe=False)
    table = pa.table([*ids.columns, *columns.values()], [*ids.column_names, *columns])
    # Parquet writes a column much sooner if it cannot be empty.
    fields = [field.with_nullable(field.name not in _NEVER_EMPTY) for field in table.schema]
    return pa.Table.from_arrays(table.columns, schema=pa.schema(fields))


def _tables(
    judge: Judge, id_names: list[str], extras: Collection[str], part: Part
) -> tuple[list[pa.Table], list[Tally]]:
    tables, tallies, ids = [], [], part.ids.rename_columns(id_names)
    for offering, verdicts in zip(judge.stops.offerings, judge.verdicts(part), strict=True):
        tables.append(_table(ids, offering.name, verdicts, extras))
        tallies.append(Tally.of(verdicts))
    return tables, tallies


def _write_part(
    judge: Judge, id_names: list[str], extras: Collection[str], folder: Path, part: Part
) -> tuple[Path, list[Tally]]:
    tables, tallies = _tables(judge, id_names, extras, part)
    export(tables, path := folder / f"part-{part.number:05}.parquet")
    return path, tallies


class ScoresTable:
    """The scores of several runs, one after another. `tallies` fills as they are written."""

    def __init__(self, runs: Sequence[Screened]) -> None:
        self._runs, self.id_names = list(runs), runs[0].candidates.id_names
        if len({tuple(map(name_key, run.candidates.id_names)) for run in runs}) > 1:
            raise InputError("These products have different id columns, so they cannot share a file. Score each alone.")
        check_column_names(self.id_names, (*SCORE_COLUMNS, *VERDICT_COLUMNS))
        offerings = [offering for run in runs for offering in run.candidates.offerings]
        self._extras = {column for offering in offerings for column in offering.extra_columns}
        check_column_names(self.id_names, sorted(self._extras))
        self.tallies = {offering.name: Tally() for offering in offerings}
        self.notes: list[str] = []

    def _conclude(self) -> None:
        """Once every row has been seen. A product whose data is unlike training's must start again and select nobody."""
        self.notes, must_repeat = [], False
        for at, run in enumerate(self._runs):
            unlike = set()
            for product, offering in enumerate(run.candidates.offerings):
                try:
                    self.notes += self.tallies[offering.name].conclude(run.candidates.warehouse.layout, offering)
                except UnlikeTrainingError as error:
                    self.notes.append(str(error))
                    unlike.add(product)
            if unlike - run.judge.unlike_training:
                self._runs[at], must_repeat = (
                    replace(run, judge=replace(run.judge, unlike_training=frozenset(unlike))),
                    True,
                )
        if must_repeat:
            self.tallies = dict.fromkeys(self.tallies, Tally())
            raise _StartAgainError

    def _add(self, run: Screened, tallies: Iterable[Tally]) -> None:
        for offering, tally in zip(run.candidates.offerings, tallies, strict=True):
            self.tallies[offering.name] += tally

    def _written_by_workers(self, run: Screened) -> Iterator[Path]:
        write = partial(_write_part, run.judge, self.id_names, self._extras, run.candidates.engine.folder("scores"))
        for path, tallies in run.candidates.visit(write):
            self._add(run, tallies)
            yield path

    def _batches(self) -> Iterator[pa.Table]:
        for run in self._runs:
            if run.candidates.is_distributed:
                for path in self._written_by_workers(run):
                    yield pq.read_schema(path).empty_table()
                    yield from map(pa.table, pq.ParquetFile(path).iter_batches(BATCH_ROWS))
                continue
            for tables, tallies in run.candidates.visit(partial(_tables, run.judge, self.id_names, self._extras)):
                self._add(run, tallies)
                yield from tables
        self._conclude()

    def _write_parts(self, output: Output) -> None:
        with output.folder_of_parts(self.id_names) as draft:
            for part in self._written_by_workers(self._runs[0]):
                shutil.move(part, draft)
            self._conclude()
            (draft / "_SUCCESS").touch()

    def write(self, output: Output) -> None:
        """A cluster's Parquet is a folder of parts. Everything else is one file, which passes through this process."""
        is_folder = output.path.suffix.lower() == ".parquet" and not output.path.is_file()
        if is_folder and len(self._runs) == 1 and self._runs[0].candidates.is_distributed:
            _until_settled(partial(self._write_parts, output))
        else:
            _until_settled(lambda: output.write(self._batches(), self.id_names))

    def in_memory(self) -> pa.Table:
        return _until_settled(lambda: pa.concat_tables(self._batches()))


class _StartAgainError(Exception):
    """What was written so far must be thrown away."""


def _until_settled[T](deliver: Callable[[], T]) -> T:
    try:
        return deliver()
    except _StartAgainError:
        return deliver()
