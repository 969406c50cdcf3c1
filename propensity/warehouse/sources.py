"""From a source in a spec to a relation: read, joined, filtered and given its computed columns."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path

from propensity.engines import sql
from propensity.engines.base import Engine
from propensity.engines.expressions import Expression
from propensity.specs.errors import InputError, listing
from propensity.specs.source import Join, Place, Source
from propensity.store.cache import sweep
from propensity.store.fingerprints import digest, file_digest, place_digest
from propensity.store.layout import Layout
from propensity.tables.files import PARQUET_SUFFIXES, FileSet, open_files, partition_values, source_files
from propensity.tables.postgres import PostgresTable
from propensity.tables.table import Table, column_names, name_key
from propensity.tables.typed import TypedReader
from propensity.warehouse.matching import Side, check_match
from propensity.warehouse.relation import Relation
from propensity.warehouse.staging import POSITION, Needs, stage

# Only the rows whose partition column, first, has one of these values; or only one of a source's files.
Only = tuple[str, Sequence[str]] | Path


class Sources:
    """Opens sources in one engine. What the engine cannot read by itself is typed once, and cached as Parquet."""

    def __init__(self, layout: Layout, engine: Engine) -> None:
        self.layout, self.engine = layout, engine
        self.notes: list[str] = []
        self._digests: dict[str, str] = {}

    def header(self, source: Source, only: Only | None = None) -> list[str]:
        """Every column's name, without reading the rows."""
        names: dict[str, str] = {}
        for place, part in [(source, only), *((join, None) for join in source.join)]:
            table = self._direct(place, part) or self._table(place, part)
            names = {name_key(name): name for name in table.columns} | names
        names |= {name_key(name): name for name in source.columns}
        return sorted(names.values(), key=str.lower)

    def partitions(self, source: Source, column: str) -> list[str | None]:
        """A column's distinct values, from folder names or the database where that saves reading rows."""
        if self._is_catalogue(source) or column in source.columns:
            pass
        elif source.url and (stored_name := (database := PostgresTable(source)).lookup(column)):
            return database.distinct(stored_name)
        elif source.path and (by_file := self._folder_values(source, column)):
            return [value or None for value in dict.fromkeys(by_file.values())]
        relation = self.open(source, Needs(texts=[column]))
        values = relation.text(column, "`partition_col_name:`")
        return [value for (value,) in self.engine.rows(f"SELECT DISTINCT {values} AS value FROM {relation.relation}")]

    def files(self, place: Place) -> list[Path]:
        """There are none for a table of a database."""
        return [] if place.url or self._is_catalogue(place) else self._files(place, None)

    def reads_apart(self, place: Place, column: str) -> bool:
        """Whether some partitions can be read without the rest."""
        return bool(place.url) or self._is_catalogue(place) or bool(self._folder_values(place, column))

    def open(self, source: Source, needs: Needs, only: Only | None = None) -> Relation:
        """`only` saves reading where it can; the caller still filters."""
        where = Expression(source.where, f"{source.label}: where") if source.where else None
        computed = {
            name: Expression(text, f"{source.label}: the column {name},") for name, text in source.columns.items()
        }
        used = [name for rule in (where, *computed.values()) if rule for name in rule.columns]
        # A computed column that merely renames another passes its role on.
        renamed = [rule.columns[0] for name, rule in computed.items() if rule.is_column and needs.role(name) == "texts"]
        inputs = replace(
            needs,
            texts=[
                *(name for name in needs.texts if name not in computed),
                *renamed,
                *(n for j in source.join for n in j.using),
            ],
            times=[name for name in needs.times if name not in computed],
            others=None if needs.others is None else [*needs.others, *used, *computed],
        )
        relation = self._read(source, inputs, only)
        self._require(source, relation, [*needs.texts, *needs.times, *needs.dates, *(needs.others or ()), *used], only)
        if not (source.join or where or computed):
            return relation
        for join in source.join:
            relation = self._join(relation, join, replace(inputs, in_order=False))
        with self.engine.blaming(f"{source.label}: `where:` or `columns:` cannot be worked out", "Correct it."):
            if where:
                relation = self._filter(relation, where)
            query, aliases = relation.relation, dict(relation.aliases)
            for number, (name, rule) in enumerate(computed.items()):
                relation = Relation(self.engine, source.label, query, aliases)
                value = self._value(relation, rule)
                query = self.engine.view("computed", f"SELECT *, {value} AS computed{number} FROM {query}")
                aliases = {old: alias for old, alias in aliases.items() if name_key(old) != name_key(name)}
                aliases[name] = f"computed{number}"
            aliases = {name: alias for name, alias in aliases.items() if needs.role(name) and name != POSITION}
            selects = [*aliases.values(), *(["position"] if needs.in_order else [])]
            kept = self._keep("source", f"SELECT {', '.join(selects)} FROM {query}")
        return Relation(self.engine, source.label, kept, aliases, "position" if needs.in_order else "")

    def _keep(self, label: str, query: str) -> str:
        return self.engine.keep(label, query)

    def _value(self, relation: Relation, rule: Expression) -> str:
        return rule.sql(partial(relation.resolve, needed_by=rule.where))

    def _filter(self, relation: Relation, where: Expression) -> Relation:
        condition = where.condition(partial(relation.resolve, needed_by=where.where))
        filtered = self.engine.view("filtered", f"SELECT * FROM {relation.relation} WHERE {condition}")
        return Relation(self.engine, relation.name, filtered, relation.aliases)

    def _require(self, source: Source, relation: Relation, names: list[str], only: Only | None) -> None:
        """Name a missing column now, while the whole header is at hand to suggest from."""
        if absent := [name for name in names if relation.lookup(name) is None]:
            everything = Relation(self.engine, source.label, "", dict.fromkeys(self.header(source, only), ""))
            for name in absent:
                everything.find(name, "its spec")

    def _join(self, left: Relation, join: Join, needs: Needs) -> Relation:
        right = self._read(join, replace(needs, times=(), dates=[*needs.times, *needs.dates]), None)
        left_key, right_key = (side.key(join.using, "`using:`") for side in (left, right))
        added = {name: f"{right.relation}_{alias}" for name, alias in right.aliases.items() if not left.lookup(name)}
        added = {name: alias for name, alias in added.items() if needs.role(name)}
        selects = "".join(f", {right.aliases[name]} AS {alias}" for name, alias in added.items())
        lookup = self._keep("lookup", f"SELECT {right_key} AS wanted{selects} FROM {right.relation}")
        lookup = self._fit_lookup((left.name, f"SELECT {left_key} AS id FROM {left.relation}"), join, lookup)
        selects = "".join(f", {alias}" for alias in added.values())
        joined = self.engine.view(
            "joined", f"SELECT l.*{selects} FROM {left.relation} AS l LEFT JOIN {lookup} ON {left_key} = wanted"
        )
        return Relation(self.engine, left.name, joined, left.aliases | added)

    def _fit_lookup(self, left: Side, join: Join, lookup: str) -> str:
        """The relation to join on its column `wanted`; an error if it would multiply rows, or match next to none."""
        repeated = (
            f"SELECT wanted FROM {lookup} WHERE wanted IS NOT NULL GROUP BY 1 HAVING COUNT(*) > 1 ORDER BY 1 LIMIT 3"
        )
        if examples := [key for (key,) in self.engine.rows(repeated)]:
            raise InputError(
                f"{join.label}: has more than one row for {', '.join(join.using)} = {listing(examples)}, so joining "
                f"it would multiply the rows of {left[0]}. Remove the repeats, or add a column to `using:`."
            )
        check_match(self.engine, left, (join.label, f"SELECT wanted AS id FROM {lookup}"))
        return lookup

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
