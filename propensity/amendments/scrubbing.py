"""Taking some customers out of one file."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import partial, reduce
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
from markupsafe import escape

from propensity.amendments.inventory import Naming
from propensity.amendments.stored_rows import rewrite_parquet
from propensity.audience.draws import customer_keys
from propensity.audience.id_file import id_columns_in
from propensity.engines.sql import KEY_SEPARATOR
from propensity.specs.errors import shorten
from propensity.specs.source import Dialect
from propensity.tables import codes
from propensity.tables.atomic import to_json
from propensity.tables.export import export
from propensity.tables.formats import PARQUET_SUFFIXES, TABLE_SUFFIXES, open_file
from propensity.tables.table import Table, name_key

_ERASED = "(erased)"


def open_table(path: Path) -> Table:
    return open_file(path, str(path), Dialect())


class Traces:
    """What gives the erased customers away: their ids, and the values that only they had in a sender's file."""

    def __init__(self, keys: Iterable[str]) -> None:
        self.keys = pa.array(sorted(keys), pa.string())
        self.values = defaultdict[str, set[str]](set)  # by a column's `name_key`
        self._shown = {key.replace(KEY_SEPARATOR, ", ") for key in self.keys.to_pylist()}

    def has_columns_in(self, table: Table, namings: Sequence[Naming]) -> bool:
        return bool(id_columns_in(table, namings) or self._traced_columns(table))

    def are_in(self, table: Table, namings: Sequence[Naming]) -> bool:
        id_columns, traced = id_columns_in(table, namings), self._traced_columns(table)
        needed = dict.fromkeys([*(name for columns in id_columns for name in columns), *traced])
        return any(pc.any(self._theirs(id_columns, traced, rows)).as_py() for rows in table.batches(list(needed)))

    def write_without(self, path: Path, table: Table, namings: Sequence[Naming], draft: Path) -> None:
        id_columns = id_columns_in(table, namings)
        theirs = partial(self._theirs, id_columns, self._traced_columns(table))

        def others(rows: pa.Table) -> pa.Table:
            return rows.filter(pc.invert(theirs(rows)))

        if path.suffix.lower() in PARQUET_SUFFIXES:
            rewrite_parquet(path, draft, others)
        else:
            ids = [name for columns in id_columns for name in columns]
            export(map(others, table.batches(table.columns)), draft, ids, table.separator or ",")

    def _traced_columns(self, table: Table) -> list[str]:
        return [name for name in table.columns if self.values.get(name_key(name))]

    def _theirs(self, id_columns: list[list[str]], traced: list[str], rows: pa.Table) -> pa.Array:
        masks = [pc.is_in(customer_keys(rows.select(names)).cast(pa.string()), self.keys) for names in id_columns]
        masks += [codes.is_among(codes.code_keys(rows[name]), self.values[name_key(name)]) for name in traced]
        return reduce(pc.or_, masks)

    def may_be_in(self, path: Path) -> bool:
        """For a file with no column that is known to be the id."""
        words = {part for key in self.keys.to_pylist() for part in key.split(KEY_SEPARATOR)}
        if path.suffix.lower() not in TABLE_SUFFIXES:
            text = path.read_text(encoding="utf-8", errors="replace")
            return bool(re.search(rf"(?i)(?<!\w)({'|'.join(map(re.escape, words))})(?!\w)", text))
        table, wanted = open_table(path), codes.keys_of(words)
        columns = (column for rows in table.batches(table.columns) for column in rows.columns)
        return any(pc.any(codes.is_among(codes.code_keys(column), wanted)).as_py() for column in columns)

    def unmentioned(self, text: str, suffix: str = "") -> str:
        """Without the ids that a message quoted as examples. The text is plain, or a .json or .html file's."""
        quote = _written('"', suffix)
        shown = {_written(shorten(id), suffix) for id in self._shown}
        return quote.join(_ERASED if piece in shown else piece for piece in text.split(quote))


def _written(message: str, suffix: str) -> str:
    if suffix == ".json":
        return to_json(message).strip()[1:-1]
    return str(escape(message)) if suffix == ".html" else message
