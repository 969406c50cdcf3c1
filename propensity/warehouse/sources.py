"""From a source in a spec to a relation: read, joined, filtered and given its computed columns."""

from collections import Counter
from dataclasses import replace
from functools import partial

from propensity.engines.expressions import Expression
from propensity.specs.errors import InputError, listing
from propensity.specs.source import Join, Source
from propensity.tables import overlap
from propensity.tables.postgres import PostgresTable
from propensity.tables.table import name_key
from propensity.warehouse.matching import Side, check_match
from propensity.warehouse.order_lines import fill_lines
from propensity.warehouse.places import Only, Places
from propensity.warehouse.relation import Relation
from propensity.warehouse.staging import POSITION, Needs


class Sources(Places):
    """Opens a spec's sources in one engine."""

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
        if needs.is_log and self._parquet_overlaps(source, inputs):
            inputs = replace(inputs, in_order=True)  # then it is read file by file
        relation = as_read = self._read(source, inputs, only)
        self._require(source, relation, [*needs.texts, *needs.times, *needs.dates, *(needs.others or ()), *used], only)
        notes: list[str] = []
        if needs.order_id:
            relation, notes = fill_lines(relation, needs.order_id, [*needs.of_order, *(where.columns if where else [])])
            self.note(*notes)
        if not (source.join or where or computed):
            return relation
        for join in source.join:
            relation = self._join(relation, join, replace(inputs, in_order=False, is_log=False, order_id=None))
        with self.engine.blaming(f"{source.label}: `where:` or `columns:` cannot be worked out", "Correct it."):
            if where:
                relation = self._filter(relation, where)
                notes += relation.notes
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
        self.note(*notes)
        opened = Relation(self.engine, source.label, kept, aliases, "position" if needs.in_order else "")
        opened.notes, opened.date_orders = [*as_read.notes, *notes], as_read.date_orders
        return opened

    def note(self, *notes: str) -> None:
        self.notes += [note for note in notes if note not in self.notes]

    def _parquet_overlaps(self, source: Source, needs: Needs) -> bool:
        """The engine does not tell files apart, so it reads a log by itself only if no two can share a row."""
        files = self.files(source)
        if len(files) < 2 or any("=" in file.parent.name for file in files):
            return False
        exports = overlap.group_exports(files)
        if len(exports) < 2 or not (direct := self._direct(source, None)):
            return False
        if needs.times and not overlap.may_overlap(exports, needs.times[0]):
            return False
        columns = ", ".join(alias for name, alias in direct.aliases.items() if needs.role(name))
        twice = f"SELECT 1 AS one FROM {direct.relation} GROUP BY {columns} HAVING COUNT(*) > 1 LIMIT 1"
        return bool(columns and self.engine.rows(twice))

    def _keep(self, label: str, query: str) -> str:
        return self.engine.keep(label, query)

    def _value(self, relation: Relation, rule: Expression) -> str:
        return rule.sql(partial(relation.resolve, needed_by=rule.where))

    def _filter(self, relation: Relation, where: Expression) -> Relation:
        """With a note on the rows that it drops."""
        holds = f"CAST({self._value(relation, where)} AS BOOLEAN)"
        view = self.engine.view("filtered", f"SELECT * FROM {relation.relation} WHERE {holds}")
        filtered = Relation(self.engine, relation.name, view, relation.aliases)
        verdicts = (
            f"SELECT holds, COUNT(*) AS n FROM (SELECT {holds} AS holds FROM {relation.relation}) AS r GROUP BY 1"
        )
        rows = Counter(dict(self.engine.rows(verdicts)))
        causes = [f"false for {rows[False]:,}"] if rows[False] else []
        if rows[None]:
            causes.append(f"unknown for {rows[None]:,}, as it is when a cell of {listing(where.columns)} is blank")
        if causes:
            dropped = f"{rows[False] + rows[None]:,} of {rows.total():,} rows"
            filtered.note(f"{relation.name}: `where:` left out {dropped}. It is {' and '.join(causes)}.")
        return filtered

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
