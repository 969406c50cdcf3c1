"""A channel's file with the columns, the separator and the size that its sender takes."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from operator import itemgetter
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from propensity.engines.base import Engine
from propensity.engines.duck import DuckEngine
from propensity.engines.expressions import Expression
from propensity.specs.campaign import Export
from propensity.specs.errors import InputError
from propensity.tables import codes
from propensity.tables.export import csv_header, csv_lines, export
from propensity.tables.table import name_key
from propensity.targeting.details import column_or_rule

MB = 1_000_000  # the smaller of its two meanings


def write_for_sender(rows: Iterable[pa.Table], sender: Export, path: Path, ids: Sequence[str], where: str) -> list[str]:
    """Returns the files' names. The pieces of one that is too large are NAME, NAME.2 and so on, best offers first."""
    rules = {heading: column_or_rule(text, where) for heading, text in sender.columns.items()}
    id_keys = {*map(name_key, ids)}
    id_headings = [
        heading for heading, rule in rules.items() if rule.is_column and name_key(rule.columns[0]) in id_keys
    ]
    names = []
    with DuckEngine() as engine:
        batches = (_columns(engine, batch, rules) for batch in rows)
        for number, pieces in groupby(_pieces(batches, sender, where), itemgetter(0)):
            file = path.with_suffix(f".{number + 1}{path.suffix}") if number else path
            export((piece for _, piece in pieces), file, id_headings, sender.separator)
            names.append(file.name)
    return names


def _columns(engine: Engine, rows: pa.Table, rules: dict[str, Expression]) -> pa.Table:
    cells = {name_key(name): rows[name] for name in rows.column_names}
    for rule in rules.values():
        for name in rule.columns:
            if name_key(name) not in cells:
                raise InputError(f'{rule.where} names "{name}", which this campaign does not have. Remove it.')
    columns = {heading: cells[name_key(rule.columns[0])] for heading, rule in rules.items() if rule.is_column}
    if computed := {heading: rule for heading, rule in rules.items() if not rule.is_column}:
        keys = dict.fromkeys(["rank", *(name_key(name) for rule in computed.values() for name in rule.columns)])
        aliases = {key: f"c{at}" for at, key in enumerate(keys)}
        inputs = pa.table({alias: codes.plain(cells[key]) for key, alias in aliases.items()})

        def resolve(name: str) -> tuple[str, pa.DataType]:
            return aliases[name_key(name)], inputs[aliases[name_key(name)]].type

        table = engine.table("rows", inputs)
        for heading, rule in computed.items():
            advice = "Customers' columns are text here: for arithmetic, write CAST(COLUMN AS DOUBLE)."
            with engine.blaming(f"{rule.where} cannot be worked out", advice):
                columns[heading] = engine.fetch(f"SELECT {rule.sql(resolve)} AS value FROM {table}").column(0)
        engine.drop(table)
    return pa.table({heading: columns[heading] for heading in rules})


def _pieces(batches: Iterable[pa.Table], sender: Export, where: str) -> Iterator[tuple[int, pa.Table]]:
    """The rows, each run of them with the number of its file. Sizes are those of CSV, header included."""
    if not sender.max_mb:
        yield from ((0, rows) for rows in batches)
        return
    header = len(csv_header(list(sender.columns), sender.separator)[0].as_buffer())
    capacity = room = int(sender.max_mb * MB) - header
    number = 0
    for rows in batches:
        sizes = np.asarray(pc.binary_length(csv_lines(rows, (), sender.separator)), np.int64)
        if sizes.max(initial=0) > capacity:
            raise InputError(f"{where}: one row is larger than `max_mb: {sender.max_mb:g}`. Raise it.")
        while (fitting := int(np.searchsorted(np.cumsum(sizes), room, side="right"))) < len(rows):
            yield number, rows[:fitting]
            rows, sizes = rows[fitting:], sizes[fitting:]
            number += 1
            room = capacity
        yield number, rows
        room -= int(sizes.sum())
