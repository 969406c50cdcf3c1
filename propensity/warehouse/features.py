"""Features by name, joined to rows as they were known on each row's day. Training and scoring both come here."""

import operator
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import date
from functools import partial
from itertools import pairwise
from typing import NoReturn

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from propensity.engines.base import Engine
from propensity.engines.parts import Parts
from propensity.specs.errors import InputError, suggestion
from propensity.tables.table import lined_up, name_key
from propensity.tables.threads import in_threads
from propensity.warehouse.feature_source import Attachment, FeatureSource, Spine

# Columns of the training table that are not features.
RESERVED = ("date", "channel", "label", "split")

Origin = tuple[str, str]  # a feature source's name, and its own name for the column
_Attached = tuple[str, Attachment, dict[Origin, str]]  # a source's name, its attachment, and SQL for each feature
# How far a run of days may be from its usual number of rows, in order to end with a partition.
SHORTEST_RUN, LONGEST_RUN = 0.4, 1.25


def catalogue(feature_sources: Iterable[FeatureSource], day: date, customer_id: list[str]) -> dict[str, Origin]:
    """Every feature under its own name, or as table.name where that name is not its alone."""
    origins = [
        (feature_source.name, column) for feature_source in feature_sources for column in feature_source.columns(day)
    ]
    uses = Counter(name_key(name) for name in (*RESERVED, *customer_id, *(column for _, column in origins)))
    return {
        column if uses[name_key(column)] == 1 else f"{table}.{column}": (table, column) for table, column in origins
    }


def find_feature(name: str, features: Mapping[str, Origin], needed_by: str, others: Iterable[str] = ()) -> str:
    for known, (table, column) in features.items():
        if name_key(name) in (name_key(known), name_key(f"{table}.{column}")):
            return known
    raise InputError(
        f'{needed_by} names "{name}", which is not a known column. {suggestion(name, [*features, *others])}'
    )


@dataclass(frozen=True)
class Joined:
    """A query with the spine's columns and one for each feature. Call `release` when it has been read."""

    engine: Engine
    query: str
    aliases: dict[Origin, str]
    known_rows: dict[str, int]  # by source: how many of the spine's customers and days it knew; see `Attachment`
    parts: list[str]

    def release(self) -> None:
        self.engine.drop(*self.parts)


def _attached(
    feature_sources: Mapping[str, FeatureSource], spine: Spine, origins: Iterable[Origin]
) -> Iterator[_Attached]:
    by_source: dict[str, list[str]] = {}
    for table, column in dict.fromkeys(origins):
        by_source.setdefault(table, []).append(column)
    for table, columns in by_source.items():
        if table not in feature_sources:
            raise InputError(f'The model uses the feature table "{table}", which is gone. Restore it, or build again.')
        attached = feature_sources[table].attach(spine, columns)
        values = {}
        for number, (column, default) in enumerate(zip(columns, attached.defaults, strict=True)):
            value = f"{attached.relation}.f{number}"
            values[table, column] = f"COALESCE({value}, {default})" if default else value
        yield table, attached, values


def _left_join(attached: Attachment) -> str:
    return f"LEFT JOIN {attached.relation} ON {attached.on.replace('{t}', attached.relation)}"


def _refuse_duplicates(feature_source: FeatureSource, spine: Spine) -> NoReturn:
    """A join must never add rows."""
    feature_source.check_keys(spine.days)
    raise InputError(f"{feature_source.label}: has duplicate keys. Run `propensity check`.")


def join_features(
    engine: Engine, feature_sources: Mapping[str, FeatureSource], spine: Spine, origins: Iterable[Origin]
) -> Joined:
    selects = ["s.*"]
    joins = []
    aliases = {}
    known_rows = {}
    parts = []
    for table, attached, values in _attached(feature_sources, spine, origins):
        parts.append(name := attached.relation)
        rows, known_rows[table] = engine.rows(
            f"SELECT SUM(n) AS n, COUNT(*) AS ids FROM (SELECT COUNT(*) AS n FROM {name} GROUP BY id, day) AS t"
        )[0]
        if (rows or 0) > known_rows[table]:
            _refuse_duplicates(feature_sources[table], spine)
        joins.append(_left_join(attached))
        for number, (origin, value) in enumerate(values.items()):
            aliases[origin] = f"{name}_f{number}"
            selects.append(f"{value} AS {aliases[origin]}")
    return Joined(
        engine, f"SELECT {', '.join(selects)} FROM {spine.relation} AS s {' '.join(joins)}", aliases, known_rows, parts
    )


def _by_position(attached: Attachment, spine: Spine, values: Iterable[str], prefix: str) -> str:
    """A query of `position`, which is the spine's place; then PREFIX_known, PREFIX_f0, PREFIX_f1... It may lack some."""
    selects = "".join(f", {value} AS {prefix}_f{number}" for number, value in enumerate(values))
    if attached.by_place:
        return f"SELECT place AS position, TRUE AS {prefix}_known{selects} FROM {attached.relation}"
    known = f"{attached.relation}.id IS NOT NULL AS {prefix}_known"
    return f"SELECT s.place AS position, {known}{selects} FROM {spine.relation} AS s {_left_join(attached)}"


def _has_repeats(places: NDArray[np.int64]) -> bool:
    return bool(np.bincount(places).max(initial=0) > 1)


def _known(is_known: pa.ChunkedArray) -> int:
    return int(is_known.to_numpy().sum())


@dataclass(frozen=True)
class SpreadFeatures:
    """Features that were dealt out into parts."""

    aliases: dict[Origin, str]  # each one's column in `Parts.read_beside`
    known_rows: dict[str, int]  # by source: how many of the spine's rows it knew


def spread_features(
    engine: Engine,
    feature_sources: Mapping[str, FeatureSource],
    spine: Spine,
    origins: Iterable[Origin],
    parts: Parts,
    name: str,
) -> SpreadFeatures:
    """Put the features beside the rows of `name`, one source at a time. The spine has their `position`."""
    placed = engine.view("placed", f"SELECT customer, day, position AS place FROM {spine.relation}")
    spine = replace(spine, relation=placed, once=True)
    aliases: dict[Origin, str] = {}
    written = {}
    for table, attached, values in _attached(feature_sources, spine, origins):
        prefix = attached.relation
        with feature_sources[table].reading(engine):
            beside = parts.spread_beside(engine, name, _by_position(attached, spine, values.values(), prefix))
        engine.drop(attached.relation)
        written[table] = beside, f"{prefix}_known"
        aliases |= {origin: f"{prefix}_f{number}" for number, origin in enumerate(values)}
    known_rows = dict.fromkeys(written, 0)
    for counts in engine.each(partial(_count_known, parts, written), parts.numbers if written else []):
        for table, known in counts.items():
            if known is None:
                _refuse_duplicates(feature_sources[table], spine)
            known_rows[table] += known
    return SpreadFeatures(aliases, known_rows)


def _count_known(parts: Parts, written: dict[str, tuple[str, str]], part: int) -> dict[str, int | None]:
    """For each source, how many rows of the part it knew; None if it gave one of them twice."""
    counts = {}
    for table, (name, column) in written.items():
        places, rows = parts.read(name, part, [column])
        counts[table] = None if _has_repeats(places) else _known(rows[column]) if len(rows) else 0
    return counts


def fetch_features(
    engine: Engine, feature_sources: Mapping[str, FeatureSource], spine: Spine, origins: Iterable[Origin]
) -> tuple[dict[Origin, pa.ChunkedArray], dict[str, int]]:
    """The features in the order of the spine's `place`, which counts from 0; and how many rows each source knew.

    Lining the sources up here takes far less time than joining and sorting very wide rows in the engine.
    """
    size = engine.count(spine.relation)

    def fetch(source: _Attached) -> tuple[_Attached, pa.Table, int]:
        table, attached, values = source
        with feature_sources[table].reading(engine):
            rows = engine.fetch(_by_position(attached, spine, values.values(), "source"))
        places = rows["position"].to_numpy()
        if _has_repeats(places):
            _refuse_duplicates(feature_sources[table], spine)
        return source, lined_up(rows.select(range(2, rows.num_columns)), places, size), _known(rows["source_known"])

    columns: dict[Origin, pa.ChunkedArray] = {}
    known_rows = {}
    # A partition is often one row group, which the engine reads on one core.
    sources = _attached(feature_sources, replace(spine, once=True), origins)
    for (table, attached, values), rows, known in in_threads(fetch, sources):
        engine.drop(attached.relation)
        columns.update(zip(values, rows.columns, strict=True))
        known_rows[table] = known
    return columns, known_rows


def runs_of_days(
    feature_sources: Mapping[str, FeatureSource], rows_by_day: Mapping[int, int], rows_in_run: int
) -> Iterator[list[int]]:
    """The days in order, in runs of about that many rows. There is always one run, if only an empty one.

    A run ends where most tables move on to another partition, so that the next run need not read the same one again.
    """
    days = sorted(rows_by_day)
    editions = [[source.edition(day) for source in feature_sources.values()] for day in days]
    moves = [sum(map(operator.ne, today, next_day, strict=True)) for today, next_day in pairwise(editions)]
    earlier = np.cumsum([0, *(rows_by_day[day] for day in days)])
    first = 0
    while first < len(days) - 1 and earlier[-1] - earlier[first] > LONGEST_RUN * rows_in_run:
        sizes = earlier[first + 1 : -1] - earlier[first]
        fitting = np.flatnonzero(sizes <= LONGEST_RUN * rows_in_run)
        ends = [first + at for at in fitting if sizes[at] >= SHORTEST_RUN * rows_in_run]
        last = int(max(ends, key=lambda end: (moves[end], end), default=first + fitting.max(initial=0)))
        yield days[first : last + 1]
        first = last + 1
    yield days[first:]
