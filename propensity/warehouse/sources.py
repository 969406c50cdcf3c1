"""From a source in a spec to a relation: read, joined, filtered and given its computed columns."""

from dataclasses import replace
from functools import partial

from propensity.engines.expressions import Expression
from propensity.specs.errors import InputError, listing
from propensity.specs.source import Join, Source
from propensity.tables.postgres import PostgresTable
from propensity.tables.table import name_key
from propensity.warehouse.matching import Side, check_match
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
