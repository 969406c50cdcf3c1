"""Exports that overlap, as when each week's file holds the last thirty days."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from propensity.tables import codes
from propensity.tables.columns import StoredColumns
from propensity.tables.table import Table, is_unnamed, name_key

# How Spark, Hive, Redshift and Snowflake name the pieces of one result.
_PIECE = re.compile(r"part-\d{5}|\d{6}_\d+(\.|$)|.*\d{4}_part_\d\d|data_\d+_\d+_\d+")


def group_exports(files: Iterable[Path]) -> list[list[Path]]:
    """Each file is an export, except that the pieces in one folder make one: equal rows in those are two events."""
    exports: dict[Path, list[Path]] = {}
    for file in files:
        exports.setdefault(file.parent if _PIECE.match(file.name) else file, []).append(file)
    return list(exports.values())


def may_overlap(exports: Sequence[Sequence[Path]], time: str) -> bool:
    """Whether these exports in Parquet cover some time twice, going by their footers."""
    spans = []
    for files in exports:
        bounds = []
        for footer in map(pq.read_metadata, files):
            names = [name_key(name) for name in footer.schema.names]
            for group in map(footer.row_group, range(footer.num_row_groups) if footer.num_rows else ()):
                statistics = group.column(names.index(name_key(time))).statistics if name_key(time) in names else None
                if statistics is None or not statistics.has_min_max:
                    return True
                bounds += [statistics.min, statistics.max]
        spans.append(bounds)
    try:
        in_order = sorted((min(bounds), max(bounds)) for bounds in spans if bounds)
        return any(earlier[1] >= later[0] for earlier, later in pairwise(in_order))
    except TypeError:  # the files store their times in different ways
        return True


def read_parts(
    parts: Sequence[Table], columns: Sequence[str], needed_by: str, scratch: Path
) -> tuple[StoredColumns, list[int]]:
    """Their rows, and how many each part has."""
    cells = StoredColumns(scratch, columns)
    sizes = []
    for part in parts:
        earlier = len(cells)
        for batch in part.batches([part.find(name, needed_by) for name in columns]):
            for name, column in zip(columns, batch.columns, strict=True):
                cells.extend(name, column)
        sizes.append(len(cells) - earlier)
    return cells, sizes


def other_columns(parts: Sequence[Table], known: Sequence[str], scratch: Path) -> Iterator[pa.ChunkedArray]:
    """The rest of what all the parts have, read only if it is asked for. An order number there tells two sales apart."""
    shared = set.intersection(*({*map(name_key, part.distinct_columns)} for part in parts)) - {*map(name_key, known)}
    if names := [name for name in parts[0].columns if name_key(name) in shared and not is_unnamed(name)]:
        cells, _ = read_parts(parts, names, "its other files", scratch)
        yield from (cells[name] for name in names)


def repeats(sizes: Sequence[int], columns: Iterable[codes.Cells]) -> NDArray[np.bool_]:
    """Which rows an earlier export has too. A row counts as often as the export with the most copies has it."""
    exports = np.repeat(np.arange(len(sizes)), sizes)
    is_repeat = np.zeros(len(exports), bool)
    rows = np.arange(len(exports))
    groups = np.zeros(len(rows), np.int64)  # of the rows that are equal so far
    for column in columns:
        if pa.types.is_nested(column.type):
            continue
        cells = column.take(rows)
        encoded = codes.distinct(codes.as_text(cells) if codes.is_text(cells) else cells)
        values = encoded.indices.fill_null(len(encoded.dictionary)).to_numpy()
        _, first, groups = np.unique(
            groups * (len(encoded.dictionary) + 1) + values, return_index=True, return_inverse=True
        )
        is_shared = np.bincount(groups, exports[rows] != exports[rows[first]][groups])[groups] > 0
        rows, groups = rows[is_shared], groups[is_shared]
        if not len(rows):
            return is_repeat
    order = np.argsort(groups, kind="stable")
    rows, groups = rows[order], groups[order]
    _, first, within_export = np.unique(
        groups * (exports[-1] + 1) + exports[rows], return_index=True, return_inverse=True
    )
    copies = np.arange(len(rows)) - first[within_export]
    _, kept = np.unique(groups * len(rows) + copies, return_index=True)
    is_repeat[np.delete(rows, kept)] = True
    return is_repeat
