"""Features that are worked out from each customer's events, part by part on the workers.

A column is a function of a `Cohort`. Most of the work is the same for every column of every product, so the cohort
keeps it.
"""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from propensity.affinity.features.coded_log import CodedLog, part_events
from propensity.affinity.features.cohort import Cohort, Column
from propensity.affinity.features.events import ItemEvents
from propensity.engines.parts import Parts


@dataclass(frozen=True)
class Stretch:
    """Days that share their fits, and so their columns."""

    days: Sequence[int]
    columns: Sequence[Column]


def keep_columns(log: CodedLog, rows: str, stretches: Sequence[Stretch], width: int) -> str:
    """A relation of `id`, `day`, and f0, f1... for those of `rows` (customer and day) whom the log knows."""
    engine = log.engine
    asked = replace(log.parts, folder=engine.folder("asked"))
    joined = f"{rows} AS s JOIN {log.users} AS u ON s.customer = u.customer"
    asked.spread(engine, "rows", f"SELECT DISTINCT u.position, s.customer, s.day FROM {joined}")
    engine.each(partial(_write_rows, log.parts, asked, stretches, width), asked.numbers)
    if files := asked.written("values"):
        relation = engine.keep("values", f"SELECT * FROM {engine.parquet('values', files)}")
    else:
        schema = {"id": pa.string(), "day": pa.int32()} | {f"f{at}": pa.float32() for at in range(width)}
        relation = engine.table("values", pa.schema(schema).empty_table())
    shutil.rmtree(asked.folder)
    return relation


def _write_rows(history: Parts, asked: Parts, stretches: Sequence[Stretch], width: int, part: int) -> None:
    users, rows = asked.read("rows", part)
    if not len(rows):
        return
    events = part_events(history, part)
    days = rows["day"].to_numpy()
    values = np.full((width, len(rows)), np.nan, np.float32)
    for stretch in stretches:
        inside = np.flatnonzero(np.isin(days, stretch.days))
        if len(inside):
            positions = history.span(part).start + users[inside]
            cohort = Cohort(events.known_to(users[inside], days[inside]), days[inside], positions)
            values[:, inside] = [column(cohort) for column in stretch.columns]
    columns = {f"f{at}": pa.array(column, from_pandas=True) for at, column in enumerate(values)}
    asked.write("values", part, pa.table({"id": rows["customer"], "day": rows["day"], **columns}))


def save_columns(log: CodedLog, people: str, day: int, columns: Sequence[Column], saved: Parts) -> None:
    """For a relation of `customer` and `position`, on one day. `saved_column` reads them by position."""
    engine = log.engine
    dealt = replace(saved, folder=engine.folder("dealt"))
    users = (
        f"SELECT p.position, u.position AS known_as FROM {people} AS p JOIN {log.users} AS u ON p.customer = u.customer"
    )
    query = f"""SELECT p.position, p.known_as, h.item, h.day, h.rating
        FROM {log.history} AS h JOIN ({users}) AS p ON h.position = p.known_as WHERE h.day < {day}"""
    dealt.spread(engine, "events", query)
    engine.each(partial(_save_part, dealt, day, columns, saved), saved.numbers)
    shutil.rmtree(dealt.folder)


def _save_part(dealt: Parts, day: int, columns: Sequence[Column], saved: Parts, part: int) -> None:
    places, rows = dealt.read("events", part)
    positions = np.full(len(dealt.span(part)), -1)
    if len(rows):
        positions[places] = rows["known_as"].to_numpy()
    cohort = Cohort(ItemEvents.of(places, rows), np.full(len(positions), day), positions)
    values = np.empty((len(columns), len(positions)), np.float32)
    for row, column in zip(values, columns, strict=True):
        row[:] = column(cohort)
    saved.save(part, {"values": values})


def saved_column(saved: Parts, number: int, span: range) -> NDArray[np.float32]:
    """One column's values for a span of positions, which need not be one part's."""
    parts = range(span.start // saved.size, -(-span.stop // saved.size))
    values = np.concatenate([saved.load(part, "values")[number] for part in parts])
    return values[span.start - parts.start * saved.size :][: len(span)]
