"""From where a table is to a relation of its rows, as they are stored."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

from propensity.engines import sql
from propensity.engines.base import Engine
from propensity.specs.source import Place
from propensity.store.cache import sweep
from propensity.store.fingerprints import digest, file_digest, place_digest
from propensity.store.layout import Layout
from propensity.tables.files import FileSet, open_files, partition_values, source_files
from propensity.tables.formats import PARQUET_SUFFIXES
from propensity.tables.postgres import PostgresTable
from propensity.tables.table import Table, column_names, name_key
from propensity.tables.typed import TypedReader
from propensity.warehouse.relation import Relation
from propensity.warehouse.staging import POSITION, Needs, stage

# Only the rows whose partition column, first, has one of these values; or only one of a source's files.
Only = tuple[str, Sequence[str]] | Path


class Places:
    """Reads files and tables into one engine. What the engine cannot read by itself is typed once, and cached as Parquet."""

    def __init__(self, layout: Layout, engine: Engine) -> None:
        self.layout, self.engine = layout, engine
        self.notes: list[str] = []
        self._digests: dict[str, str] = {}

    def files(self, place: Place) -> list[Path]:
        """There are none for a table of a database."""
        return [] if place.url or self._is_catalogue(place) else self._files(place, None)

    def reads_apart(self, place: Place, column: str) -> bool:
        """Whether some partitions can be read without the rest."""
        return bool(place.url) or self._is_catalogue(place) or bool(self._folder_values(place, column))

    def _is_catalogue(self, place: Place) -> bool:
        return bool(place.bd_name) and (self.layout.company.engine == "spark" or not place.path)

    def _folder_values(self, place: Place, column: str) -> dict[Path, str]:
        """Each file's value of a column that is a `key=value` folder; nothing if it is not one."""
        values = {}
        for file in source_files(place.label, self.layout.root):
            folders = {
                name_key(key): value for key, value in partition_values(file, place.label, self.layout.root).items()
            }
            if name_key(column) not in folders:
                return {}
            values[file] = folders[name_key(column)]
        return values

    def _files(self, place: Place, only: Only | None) -> list[Path]:
        if isinstance(only, Path):
            return [only]
        if only and (by_file := self._folder_values(place, only[0])):
            return [file for file, value in by_file.items() if value in only[1]] or list(by_file)[-1:]
        return source_files(place.label, self.layout.root)

    def _table(self, place: Place, only: Only | None) -> Table:
        if place.url:
            database = PostgresTable(place)
            if isinstance(only, tuple) and (column := database.lookup(only[0])):
                database.restrict(column, only[1])
            return database
        return (
            FileSet(self._files(place, only), place, self.layout.root) if only else open_files(place, self.layout.root)
        )

    def _direct(self, place: Place, only: Only | None) -> Relation | None:
        """What the engine can read as it is."""
        if self._is_catalogue(place):
            table = place.table or getattr(place, "name", "")
            return self.aliased(place.label, self.engine.catalogue("catalogue", str(place.bd_name), table))
        files = [] if place.url or place.types or place.missing else self._files(place, only)
        if not files or any(file.suffix.lower() not in PARQUET_SUFFIXES for file in files):
            return None
        folders = partition_values(files[0], place.label, self.layout.root)
        with self.engine.blaming(f"{place.label}: is not whole Parquet", "Copy or export it again."):
            return self.aliased(
                place.label, self.engine.parquet("files", files, files[0].parents[len(folders)] if folders else None)
            )

    def _read(self, place: Place, needs: Needs, only: Only | None) -> Relation:
        if not needs.in_order and (direct := self._direct(place, only)):
            return direct
        how = (
            asdict(needs),
            only if isinstance(only, tuple) and self.reads_apart(place, only[0]) else None,
            place.model_dump(include=set(Place.model_fields) - {"url"}),
            self.layout.company.timezone,
        )
        path = self.layout.cache / "tables" / f"{digest(how, self._digest(place, only))}.parquet"
        if not path.exists():
            sweep(path.parent)
            reader = TypedReader(self._table(place, only), place, self.layout.company.timezone)
            stage(reader, needs, path)
            self.notes += [note for note in reader.table.notes if note not in self.notes]
        with suppress(OSError):
            path.touch()
        return self.aliased(place.label, self.engine.parquet("staged", [path]))

    def _digest(self, place: Place, only: Only | None) -> str:
        if isinstance(only, Path):
            return digest(only, file_digest(only, self.layout.cache))
        if (key := repr((place.path, place.url, place.table))) not in self._digests:
            self._digests[key] = place_digest(self.layout, place)
        return self._digests[key]

    def aliased(self, label: str, relation: str) -> Relation:
        stored = self.engine.schema(relation).names
        aliases = ["position" if name == POSITION else f"c{number}" for number, name in enumerate(stored)]
        selects = ", ".join(f"{sql.quote(name)} AS {alias}" for name, alias in zip(stored, aliases, strict=True))
        named = dict(zip(column_names(stored, label), aliases, strict=True))
        order = named.pop(POSITION, "")
        return Relation(
            self.engine, label, self.engine.view("source", f"SELECT {selects} FROM {relation}"), named, order
        )
