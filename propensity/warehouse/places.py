"""From where a table is to a relation of its rows, as they are stored."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

from propensity.engines import sql
from propensity.engines.base import Engine
from propensity.specs.source import Place
from propensity.store.cache import sweep
from propensity.store.fingerprints import digest, files_digest, table_digest
from propensity.store.layout import Layout
from propensity.tables import lakes
from propensity.tables.atomic import atomic_file, restrict
from propensity.tables.files import DataFile, data_files, open_files
from propensity.tables.postgres import PostgresTable
from propensity.tables.table import Table, column_names, name_key
from propensity.tables.typed import TypedReader
from propensity.warehouse.relation import Relation
from propensity.warehouse.staging import POSITION, Needs, recall_reading, stage

# Only the rows whose partition column, first, has one of these values; or only one of a source's files.
Only = tuple[str, Sequence[str]] | Path


class Places:
    """Reads files and tables into one engine. What the engine cannot read by itself is typed once, and cached as Parquet."""

    def __init__(self, layout: Layout, engine: Engine) -> None:
        self.layout, self.engine = layout, engine
        self.notes: list[str] = []
        self._digests: dict[str, str] = {}
        self._listings: dict[str, list[DataFile]] = {}
        self._opened: dict[object, Relation] = {}

    def files(self, place: Place) -> list[Path]:
        """There are none for a table of a database."""
        return [] if place.url or self._is_catalogue(place) else [file.path for file in self._listing(place)]

    def reads_apart(self, place: Place, column: str) -> bool:
        """Whether some partitions can be read without the rest."""
        return bool(place.url) or self._is_catalogue(place) or bool(self._folder_values(place, column))

    def _is_catalogue(self, place: Place) -> bool:
        return bool(place.bd_name) and (self.layout.company.engine == "spark" or not place.path)

    def unfinished(self, place: Place) -> list[DataFile]:
        """The files of the `key=value` folders that are only partly written."""
        files = self._listing(place) if self.files(place) else []
        partitions = {
            file.path.parent: file.path.parents[: len(file.folders)]
            for file in files
            if file.folders and not file.delta
        }
        folders = set(lakes.unfinished(partitions))
        return [file for file in files if file.path.parent in folders]

    def _listing(self, place: Place) -> list[DataFile]:
        """Taken once, so that a command sees one state of a folder that is being written to."""
        if place.location not in self._listings:
            self._listings[place.location] = data_files(place.location, self.layout.root)
        return self._listings[place.location]

    def _folder_values(self, place: Place, column: str) -> dict[Path, str]:
        """Each file's value of a column that the files are partitioned by; nothing if they are not."""
        values = {}
        for file in self._listing(place):
            partition = {name_key(key): value for key, value in file.partition.items()}
            if name_key(column) not in partition:
                return {}
            values[file.path] = partition[name_key(column)]
        return values

    def _files(self, place: Place, only: Only | None) -> list[DataFile]:
        files = self._listing(place)
        if isinstance(only, Path):
            return [file for file in files if file.path == only]
        if only and (by_file := self._folder_values(place, only[0])):
            return [file for file in files if by_file[file.path] in only[1]] or files[-1:]
        return files

    def _table(self, place: Place, only: Only | None) -> Table:
        if place.url:
            database = PostgresTable(place)
            if isinstance(only, tuple) and (column := database.lookup(only[0])):
                database.restrict(column, only[1])
            return database
        return open_files(place, self.layout.root, self._files(place, only))

    def _direct(self, place: Place, only: Only | None) -> Relation | None:
        """What the engine can read as it is."""
        if self._is_catalogue(place):
            table = place.table or getattr(place, "name", "")
            return self.aliased(place.label, self.engine.catalogue("catalogue", str(place.bd_name), table))
        files = [] if place.url or place.types or place.missing else self._files(place, only)
        if not files or not all(file.is_plain_parquet for file in files):
            return None
        depth = len(files[0].folders)
        paths = [file.path for file in files]
        if (key := (place.label, depth, *paths)) not in self._opened:
            with self.engine.blaming(f"{place.label}: is not whole Parquet", "Copy or export it again."):
                stored = self.engine.parquet("files", paths, paths[0].parents[depth] if depth else None)
                self._opened[key] = self.aliased(place.label, stored)
        return self._opened[key]

    def _read(self, place: Place, needs: Needs, only: Only | None) -> Relation:
        if not needs.in_order and (direct := self._direct(place, only)):
            return direct
        how = (
            asdict(needs),
            only if isinstance(only, tuple) and self.reads_apart(place, only[0]) else None,
            place.model_dump(include=set(Place.model_fields) - {"url"}),
            self.layout.company.timezone,
        )
        path = self.layout.cache / "tables" / f"{digest(how, self._digest(place, needs, only))}.parquet"
        if not path.exists():
            if not self.engine.can_write_cache:
                path = self.engine.folder("staged") / path.name
            sweep(path.parent)
            reader = TypedReader(self._table(place, only), place, self.layout.company.timezone)
            with atomic_file(path) as draft:
                stage(reader, needs, draft)
                restrict(draft, [] if place.url else [file.path for file in self._files(place, only)])
        with suppress(OSError):
            path.touch()
        relation = self.aliased(place.label, self.engine.parquet("staged", [path]))
        recall_reading(path, relation)
        self.notes += [note for note in relation.notes if note not in self.notes]
        return relation

    def _digest(self, place: Place, needs: Needs, only: Only | None) -> str:
        """Of no more than will be read."""
        key = repr((place.path, place.url, place.table, needs if place.url else None, only))
        if key not in self._digests:
            table = self._table(place, only) if place.url else None
            if isinstance(table, PostgresTable):
                columns = [name for name in table.columns if needs.role(name)] or table.columns[:1]
                self._digests[key] = table_digest(table, columns, self.layout.cache)
            else:
                files = self._files(place, only)
                name = only if isinstance(only, Path) else None  # notes about a file name it
                self._digests[key] = digest(name, files_digest(files, self.layout.cache))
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
