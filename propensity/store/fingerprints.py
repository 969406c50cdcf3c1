"""Digests of what a result was made from, to tell whether it is still good."""

import hashlib
import json
import time
import uuid
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from propensity.specs.source import Place, Source
from propensity.store.cache import sweep
from propensity.store.layout import Layout
from propensity.tables.atomic import write_text
from propensity.tables.files import DataFile, data_files
from propensity.tables.postgres import PostgresTable

# A file system's clock is coarse: a file touched this recently could change again without its times changing.
SETTLED_NANOSECONDS = 2_000_000_000


def digest(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()[:32]


def file_digest(path: Path, cache: Path) -> str:
    """Of the content. It is read again unless size, times and inode are all as they were."""
    state = path.stat()
    memo = cache / "digests" / digest(path.resolve(), state.st_size, state.st_mtime_ns, state.st_ctime_ns, state.st_ino)
    with suppress(OSError):
        return memo.read_text(encoding="ascii")
    is_settled = time.time_ns() - max(state.st_ctime_ns, state.st_mtime_ns) > SETTLED_NANOSECONDS
    with path.open("rb") as file:
        checksum = hashlib.file_digest(file, "sha256").hexdigest()
    if is_settled:
        with suppress(OSError):  # a read-only workspace can still be scored
            write_text(memo, checksum)
    return checksum


def files_digest(files: Sequence[DataFile], cache: Path) -> str:
    return digest(
        [(file.partition, file_digest(file.path, cache), *(file.delta.state if file.delta else ())) for file in files]
    )


def table_digest(table: PostgresTable, columns: Sequence[str], cache: Path) -> str:
    """Of these columns, in the rows that the table is restricted to. They are read again unless the server has been idle."""
    state = table.server_state()
    memo = cache / "digests" / digest(state, table.query(columns))
    if state:
        with suppress(OSError):
            return memo.read_text(encoding="ascii")
    checksum = digest(table.checksum(columns))
    if state:
        with suppress(OSError):
            sweep(memo.parent)
            write_text(memo, checksum)
    return checksum


def place_digest(layout: Layout, place: Place) -> str:
    if place.url:
        table = PostgresTable(place)
        return table_digest(table, table.columns, layout.cache)
    if place.bd_name and (layout.company.engine == "spark" or not place.path):
        return uuid.uuid4().hex  # a catalogue does not say when its rows change
    return files_digest(data_files(place.location, layout.root), layout.cache)


def source_digest(layout: Layout, source: Source) -> str:
    return digest([place_digest(layout, place) for place in (source, *source.join)])
