"""Delta tables. Their log says which files are live, and how the rows differ from what those files store."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote, urlparse
from urllib.request import url2pathname

import pyarrow as pa

from propensity.specs.errors import InputError, listing, shorten
from propensity.tables.table import Table, column_names

LOG_FOLDER = "_delta_log"
# The protocol forbids reading a table that has a feature which the reader does not know.
_KNOWN_FEATURES = frozenset(
    {"columnMapping", "deletionVectors", "timestampNtz", "typeWidening", "v2Checkpoint", "vacuumProtocolCheck"}
    | {"variantType", "variantType-preview"}
)


@dataclass(frozen=True)
class DeltaEntry:
    """What a table's log says about one of its live files."""

    schema: pa.Schema
    stored_names: dict[str, str]  # each column's name in the files, which a rename does not change
    partition: dict[str, str]
    live_rows: pa.Array | None  # false where a row was deleted; the file may go on past its end

    @property
    def is_as_stored(self) -> bool:
        return self.live_rows is None and list(self.stored_names) == list(self.stored_names.values())

    @property
    def state(self) -> list[object]:
        """Whatever can change the rows while the file stays the same."""
        flags = b"" if self.live_rows is None else self.live_rows.to_numpy(zero_copy_only=False).tobytes()
        return [self.stored_names, list(map(str, self.schema.types)), hashlib.sha256(flags).hexdigest()]


def live_files(folder: Path, label: str) -> dict[Path, DeltaEntry]:
    try:
        from deltalake import DeltaTable
        from deltalake.exceptions import DeltaError
    except ImportError:
        raise InputError(f"{label}: is a Delta table, which needs the delta extra: pip install '.[delta]'.") from None
    advice = "Export it as plain Parquet, or read it from Spark's catalogue with `bd_name:`."
    try:
        table = DeltaTable(folder)
        features = set(table.protocol().reader_features or ())
        mapping = table.metadata().configuration.get("delta.columnMapping.mode", "none")
        if unknown := sorted(features - _KNOWN_FEATURES) + (["column mapping by id"] if mapping == "id" else []):
            raise InputError(f"{label}: this Delta table uses {listing(unknown)}, which is not read. {advice}")
        actions = pa.table(table.get_add_actions(flatten=False))
        deletions = pa.table(table.deletion_vectors()) if "deletionVectors" in features else None
        schema = pa.schema(table.schema().to_arrow())
    except (DeltaError, OSError) as error:
        reason = shorten(" ".join(str(error).split()), 160)
        raise InputError(f"{label}: the Delta table's log cannot be read ({reason}). {advice}") from None
    stored_names = {}
    for field in json.loads(table.schema().to_json())["fields"]:
        is_mapped = mapping == "name"
        stored_names[field["name"]] = (
            field["metadata"]["delta.columnMapping.physicalName"] if is_mapped else field["name"]
        )
    live_rows = {}
    if deletions is not None:
        for uri, flags in zip(deletions["filepath"].to_pylist(), deletions["selection_vector"], strict=True):
            live_rows[Path(url2pathname(urlparse(uri).path)).resolve()] = flags.values
    partition_columns = table.metadata().partition_columns
    partitions = actions["partition"].to_pylist() if partition_columns and len(actions) else [{}] * len(actions)
    entries = {}
    for path, values in zip(actions["path"].to_pylist(), partitions, strict=True):
        file = folder / unquote(path)
        if not file.is_file():
            raise InputError(f"{label}: the Delta table's log names {path}, which is not in its folder. Copy it again.")
        partition = {name: "" if values[name] is None else str(values[name]) for name in partition_columns}
        entries[file] = DeltaEntry(schema, stored_names, partition, live_rows.pop(file.resolve(), None))
    if live_rows:
        raise InputError(f"{label}: the Delta table's deleted rows cannot be matched to its files. {advice}")
    return entries


class DeltaFile(Table):
    """One live file, with the table's present columns and without its deleted rows.

    deltalake's own scan promises no order of rows, and a file's columns are read apart and matched by position.
    """

    def __init__(self, stored: Table, entry: DeltaEntry) -> None:
        super().__init__(stored.name)
        self._stored, self._entry = stored, entry
        fields = [field for field in entry.schema if field.name not in entry.partition]
        self.columns = column_names([field.name for field in fields], stored.name)
        self._fields = dict(zip(self.columns, fields, strict=True))

    def batches(self, columns: Sequence[str]) -> Iterator[pa.Table]:
        stored_names = {
            name: self._stored.lookup(self._entry.stored_names[self._fields[name].name]) for name in columns
        }
        first_row = 0
        for batch in self._stored.batches(list(filter(None, stored_names.values())) or self._stored.columns[:1]):
            rows = pa.table(
                {
                    name: batch[stored_name] if stored_name else pa.nulls(len(batch), self._fields[name].type)
                    for name, stored_name in stored_names.items()
                }
            )
            if self._entry.live_rows is not None:
                flags = self._entry.live_rows[first_row : first_row + len(batch)]
                rows = rows.filter(pa.concat_arrays([flags, pa.repeat(True, len(batch) - len(flags))]))
            first_row += len(batch)
            yield rows
