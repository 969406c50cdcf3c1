"""Tables with a row for each customer: dated snapshots, and static ones."""

from collections.abc import Sequence
from copy import copy
from datetime import date
from functools import cached_property
from typing import Self

import pyarrow as pa

from propensity.engines import sql
from propensity.specs.data import Published
from propensity.specs.errors import InputError, listing
from propensity.tables.table import is_unnamed, name_key
from propensity.warehouse.feature_source import Attachment, FeatureSource, Key, Spine
from propensity.warehouse.logs import day_date, day_number
from propensity.warehouse.matching import check_match
from propensity.warehouse.places import Only
from propensity.warehouse.publication import Calendar, Partition
from propensity.warehouse.relation import Relation
from propensity.warehouse.sources import Sources
from propensity.warehouse.staging import Needs

# A table with years of daily partitions is checked this many at a time.
CHECKED_TOGETHER = 12


class Snapshots(FeatureSource):
    """Each day is mapped to its partition first, which makes the join a plain one on any engine."""

    def __init__(
        self, sources: Sources, name: str, spec: Published, key: list[str], features: Sequence[str] = ()
    ) -> None:
        self.name, self.label = name, spec.label
        self._sources, self._engine, self.spec, self._features = sources, sources.engine, spec, features
        id_columns = [column for column in key if name_key(column) != name_key(spec.partition_col_name or "")]
        self.key = Key(id_columns, sources.layout.company.customer_id, spec.label)
        self._texts: Sequence[str] = ()

    def with_texts(self, columns: Sequence[str]) -> Self:
        """The same table, which attaches these columns as they are written: a phone number is not a quantity."""
        table = copy(self)
        table._texts = columns
        return table

    @cached_property
    def calendar(self) -> Calendar | None:
        column = self.spec.partition_col_name
        if not column:
            return None
        values = self._sources.partitions(self.spec, column)
        unfinished = []
        for file in self._sources.unfinished(self.spec):
            unfinished += [value for key, value in file.folders.items() if name_key(key) == name_key(column)]
        return Calendar(self.spec, values, self._sources.layout.company.timezone, unfinished)

    def _only(self, partitions: Sequence[Partition]) -> Only | None:
        column = self.spec.partition_col_name
        return (column, [value for partition in partitions for value in partition.values]) if column else None

    def columns(self, day: date) -> list[str]:
        if self._features:
            return list(self._features)
        newest = (self.calendar.published(day) or self.calendar.partitions[:1])[-1:] if self.calendar else []
        keys = {name_key(name) for name in (*self.key.columns, self.spec.partition_col_name or "")}
        header = self._sources.header(self.spec, self._only(newest))
        return [name for name in header if name_key(name) not in keys and not is_unnamed(name)]

    def rows(self, partitions: Sequence[Partition], columns: Sequence[str] = (), needs: Needs | None = None) -> str:
        """A query of id, part (the partition's day) and the columns as f0, f1..."""
        relation = self._open(partitions, columns, needs or Needs(others=columns))
        return self._select(relation, relation.key(self.key.columns, "`primary_key:`"), partitions, columns)

    def _open(self, partitions: Sequence[Partition], columns: Sequence[str], needs: Needs) -> Relation:
        partition = [self.spec.partition_col_name] if self.spec.partition_col_name else []
        texts = [*self.key.columns, *partition, *needs.texts]
        # A column may be newer than these partitions; then the newest one says what type it has.
        for read in (partitions, [*partitions, *(self.calendar.partitions[-1:] if self.calendar else [])]):
            if not columns or {*map(name_key, columns)} <= {
                *map(name_key, self._sources.header(self.spec, self._only(read)))
            }:
                break
        return self._sources.open(self.spec, Needs(texts, (), needs.dates, needs.others), self._only(read))

    def _select(self, relation: Relation, key: str, partitions: Sequence[Partition], columns: Sequence[str]) -> str:
        selects = [f"{key} AS id", "0 AS part"]
        selects += [f"{relation.resolve(name, 'its spec')[0]} AS f{number}" for number, name in enumerate(columns)]
        if not self.spec.partition_col_name:
            return f"SELECT {', '.join(selects)} FROM {relation.relation}"
        alias, stored = relation.resolve(self.spec.partition_col_name, "`partition_col_name:`")
        # Compared in the column's own type, so that the engine can skip what it does not need.
        kind = "DATE" if pa.types.is_date(stored) else "BIGINT" if pa.types.is_integer(stored) else None
        value = alias if kind else sql.value_text(alias, stored)
        days = {
            f"CAST({sql.literal(text)} AS {kind})" if kind else sql.literal(text): day_number(part.dated)
            for part in partitions
            for text in part.values
        }
        if days:
            selects[1] = f"CASE {value} {' '.join(f'WHEN {text} THEN {day}' for text, day in days.items())} END AS part"
        condition = f"{value} IN ({', '.join(days)})" if days else "FALSE"
        return f"SELECT {', '.join(selects)} FROM {relation.relation} WHERE {condition}"

    def by_day(self, days: Sequence[int]) -> tuple[list[Partition], str]:
        """The partitions that these days use, and a relation of day and part."""
        used = {day: self.calendar.on(day_date(day)) if self.calendar else None for day in days}
        parts = [day_number(part.dated) if part else None if self.calendar else 0 for part in used.values()]
        mapping = pa.table({"day": pa.array(used, pa.int32()), "part": pa.array(parts, pa.int32())})
        return list(dict.fromkeys(filter(None, used.values()))), self._engine.table("calendar", mapping)

    def attach(self, spine: Spine, columns: Sequence[str]) -> Attachment:
        texts = {name_key(name) for name in self._texts}
        needs = Needs([name for name in columns if name_key(name) in texts], others=columns)
        partitions, mapping = self.by_day(spine.days)
        relation = self._open(partitions, columns, needs)
        customer = self.key.of("s.customer")
        ours, theirs = self._comparable_keys(relation, "w.id")
        if spine.once:
            wanted = f"SELECT {customer} AS id, day, place FROM {spine.relation} AS s"
        else:
            wanted = f"SELECT DISTINCT {customer} AS id, day FROM {spine.relation} AS s"
        selects = ["w.id", "w.day", *(f"t.f{number}" for number in range(len(columns)))]
        selects += ["w.place"] if spine.once else []
        query = f"""
            SELECT {"DISTINCT" if self.spec.drop_duplicates else ""} {", ".join(selects)}
            FROM ({self._select(relation, theirs, partitions, columns)}) AS t
            JOIN (SELECT w.*, {ours} AS sought, m.part FROM ({wanted}) AS w JOIN {mapping} AS m ON w.day = m.day) AS w
            ON t.id = w.sought AND t.part = w.part"""
        with self.reading(self._engine):
            attached = (self._engine.view if spine.once else self._engine.keep)("snapshot", query)
        on = f"{{t}}.id = {customer} AND {{t}}.day = s.day"
        return Attachment(attached, on, [None] * len(columns), by_place=spine.once)

    def _comparable_keys(self, relation: Relation, ours: str) -> tuple[str, str]:
        """SQL for our key and for the table's. Whole numbers stay so, which saves writing every row's id as text."""
        alias, stored = relation.resolve(self.key.columns[0], "`primary_key:`")
        if len(self.key.columns) == 1 and pa.types.is_integer(stored) and stored != pa.uint64():
            return sql.whole_id(ours), f"CAST({alias} AS BIGINT)"
        return ours, relation.key(self.key.columns, "`primary_key:`")

    def edition(self, day: int) -> object:
        return self.calendar and self.calendar.on(day_date(day))

    def first_seen(self, through: date) -> str | None:
        if not self.key.is_whole or not self.calendar:
            return None
        published = self.calendar.published(through)
        days = {
            "part": [day_number(part.dated) for part in published],
            "day": [day_number(part.usable) for part in published],
        }
        usable = self._engine.table("usable", pa.table(days, pa.schema(dict.fromkeys(days, pa.int32()))))
        return f"SELECT id AS customer, day FROM ({self.rows(published)}) AS t JOIN {usable} AS u ON t.part = u.part"

    def used_on(self, days: Sequence[int] | None) -> list[Partition]:
        """All partitions, if no days are given."""
        return self.by_day(days)[0] if days is not None else self.calendar.partitions if self.calendar else []

    def check_ids(self, known: tuple[str, str], days: Sequence[int] | None = None) -> float | None:
        theirs = f"SELECT {self.key.of('id')} AS id FROM ({known[1]}) AS known"
        partitions = self.used_on(days)
        spread = partitions[:: -max(-(-len(partitions) // CHECKED_TOGETHER), 1)][::-1]
        return check_match(self._engine, (self.label, self.rows(spread)), (known[0], theirs))

    def check_keys(self, days: Sequence[int] | None = None) -> None:
        partitions, column = self.used_on(days), self.spec.partition_col_name
        if not (column and self._sources.reads_apart(self.spec, column)):
            self._check_keys_in(partitions)
            return
        for first in range(0, len(partitions), CHECKED_TOGETHER):
            self._check_keys_in(partitions[first : first + CHECKED_TOGETHER])

    def _check_keys_in(self, partitions: list[Partition]) -> None:
        def repeated(rows: str) -> list[tuple[str, int]]:
            query = f"SELECT id, part FROM ({rows}) AS t WHERE id IS NOT NULL GROUP BY 1, 2 HAVING COUNT(*) > 1"
            return self._engine.rows(f"{query} ORDER BY 2, 1 LIMIT 3")

        copies = repeated(self.rows(partitions))
        if not copies:
            return
        columns = self.columns(partitions[-1].usable if partitions else date.max)
        conflicts = repeated(f"SELECT DISTINCT * FROM ({self.rows(partitions, columns)}) AS t")
        if conflicts or not self.spec.drop_duplicates:
            examples = conflicts or copies
            place = f" in the partition {day_date(examples[0][1])}" if self.calendar else ""
            keys = listing(key.replace(sql.KEY_SEPARATOR, ", ") for key, part in examples if part == examples[0][1])
            advice = (
                "that conflict. Keep one row for each"
                if conflicts
                else "that are the same. Add `drop_duplicates: true`"
            )
            raise InputError(f"{self.label}: the key {keys}{place} has duplicate rows {advice}.")

    def lateness(self, day: date) -> tuple[bool, str] | None:
        if not self.calendar:
            return None
        published, overdue = self.calendar.published(day), self.calendar.overdue(day)
        is_unusable = self.calendar.on(day) is None
        newest = f"the newest is {published[-1].dated}" if published else "none had been published"
        if unfinished := self.calendar.awaited(day):
            return is_unusable, (
                f"{self.name} ({self.label}): the partition {self.spec.partition_col_name}={unfinished.values[0]} is needed "
                f"on {day} and is only partly written, since it has no _SUCCESS file. Of the whole ones, {newest}."
            )
        if not is_unusable and not overdue:
            return None
        wanted = (
            f"the partition {self.spec.partition_col_name}={overdue:{self.spec.partition_col_format or '%Y-%m-%d'}}"
            if overdue
            else "a recent partition"
        )
        return is_unusable, f"{self.name} ({self.label}): {wanted} is needed on {day} and is not there; {newest}."
