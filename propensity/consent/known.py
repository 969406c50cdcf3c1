"""The values that opt-outs are compared with: those of the people at hand, and of everyone else the company knows."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property, partial

import pyarrow as pa

from propensity.audience.conditions import rule_inputs
from propensity.audience.people import People
from propensity.consent.spellings import pair_ids
from propensity.engines import sql
from propensity.engines.expressions import Expression
from propensity.specs.data import Contacts, Purchases
from propensity.specs.errors import InputError, listing
from propensity.specs.product import Product
from propensity.tables.table import name_key
from propensity.warehouse.logs import day_date
from propensity.warehouse.matching import Side
from propensity.warehouse.staging import Needs
from propensity.warehouse.warehouse import Warehouse

Resolve = Callable[[str], tuple[str, pa.DataType]]


def product_specs(warehouse: Warehouse) -> list[Product]:
    products = []
    for name in warehouse.layout.spec_files("products"):
        with suppress(InputError):  # it is reported when that product's turn comes
            products.append(warehouse.layout.product_terms(name))
    return products


def company_logs(warehouse: Warehouse) -> list[Contacts | Purchases]:
    """The company's logs and its products', each once."""
    if not warehouse.company.customer_id:
        return []
    specs = [warehouse.company.contacts, warehouse.company.purchases]
    for product in product_specs(warehouse):
        specs += [product.contacts, product.purchases]
    return list({spec.model_dump_json(exclude={"complete_through"}): spec for spec in specs if spec}.values())


class IdKey:
    """People as their customer id names them.

    A source that cannot be read is passed over: it could only have vouched for opt-outs, never added one.
    """

    are_contact_details = False

    def __init__(self, warehouse: Warehouse, people: People) -> None:
        self._warehouse, self._engine, self._people = warehouse, warehouse.engine, people
        self.parts = len(people.ids)
        self.notes: list[str] = []

    @cached_property
    def of_people(self) -> str:
        """A query of `position` and `id`."""
        return f"SELECT position, customer AS id FROM {self._people.relation}"

    @cached_property
    def of_customers(self) -> Side | None:
        """With a column `part` too, for the snapshot."""
        if table := self._warehouse.customers:
            with suppress(InputError):
                return table.label, table.rows(table.used_on(None))
        return None

    @cached_property
    def of_logs(self) -> list[Side]:
        sides = []
        for spec in company_logs(self._warehouse):
            with suppress(InputError):
                sides.append((spec.label, f"SELECT customer AS id FROM {self._warehouse.log(spec).relation}"))
        return sides

    def of_tables(self) -> list[Side]:
        """From the labelled tables, which are all that some companies have."""
        sides = {}
        for table in filter(None, (product.table for product in product_specs(self._warehouse))):
            with suppress(InputError):
                if columns := self._table_columns(table.id):
                    rows = self._warehouse.sources.open(table, Needs(columns))
                    resolve = partial(rows.resolve, needed_by="its spec")
                    sides[table.label] = self._table_ids(rows.relation, columns, resolve)
        return list(sides.items())

    def _table_columns(self, id_column: str | None) -> Sequence[str]:
        return [id_column] if id_column else self._people.ids

    def _table_ids(self, rows: str, columns: Sequence[str], resolve: Resolve) -> str:
        return f"SELECT {sql.joined_key([sql.id_text(*resolve(name)) for name in columns])} AS id FROM {rows}"


class RuleKey(IdKey):
    """People as a rule under `by:` names them. Where the scored file and `customers` differ, both values count."""

    are_contact_details = True

    def __init__(self, warehouse: Warehouse, people: People, rule: Expression) -> None:
        super().__init__(warehouse, people)
        self.parts = 1
        self._rule = rule
        if not rule.columns:
            raise InputError(f"{rule.where} names no column. Write the customers' column without quotes round it.")

    @cached_property
    def of_people(self) -> str:
        people, rule = self._people, self._rule
        queries = []
        if people.file and self._is_within(people.file.names):
            rows = people.file.read(Needs(rule.columns, in_order=True))
            queries.append(self._values(rows.relation, partial(rows.resolve, needed_by=rule.where), "position"))
        elif self._is_within(people.ids):
            queries.append(self._values(people.relation, partial(_id_part, "customer", people.ids), "position"))
        if not (queries or people.ids):
            raise InputError(
                f"{rule.where} needs {listing(rule.columns)}, which {people.name} lacks. Add that to the file; or add "
                "`id:` under the product's `table:`, so that it can be looked up in `customers`."
            )
        with self._engine.blaming(f"{rule.where} cannot be worked out", "Correct it."):
            if people.ids and not self._is_within(people.ids) and self._customer_values:
                queries.append(self._looked_up(self._customer_values, is_needed=not queries))
            if queries:
                return self._kept(queries)
        features = self._warehouse.shared_feature_sources
        with rule_inputs(self._warehouse, people.spine, [rule], features, people.file, rule.columns) as inputs:
            queries = [self._values(inputs.relation, reading.__getitem__, "position") for reading in inputs.readings]
            return self._kept(queries)

    @cached_property
    def of_customers(self) -> Side | None:
        table = self._warehouse.customers
        if table and self._customer_values:
            return table.label, f"SELECT id, part FROM {self._customer_values}"
        return None

    @cached_property
    def of_logs(self) -> list[Side]:
        ids = self._warehouse.company.customer_id
        if not self._is_within(ids):
            return []
        resolve = partial(_id_part, "id", ids)
        logs = IdKey(self._warehouse, self._people).of_logs
        return [(name, self._values(f"(SELECT DISTINCT id FROM ({query}) AS l) AS d", resolve)) for name, query in logs]

    def _table_columns(self, id_column: str | None) -> Sequence[str]:
        return self._rule.columns

    def _table_ids(self, rows: str, columns: Sequence[str], resolve: Resolve) -> str:
        return self._values(rows, resolve)

    def _is_within(self, columns: Sequence[str]) -> bool:
        return set(map(name_key, self._rule.columns)) <= set(map(name_key, columns))

    def _values(self, rows: str, resolve: Resolve, *carried: str) -> str:
        """A query of the `carried` columns of `rows`, and the rule's value as `id`."""
        rule, selects = self._rule, "".join(f"{name}, " for name in carried)
        if rule.is_column:
            return f"SELECT {selects}{sql.id_text(*resolve(rule.columns[0]))} AS id FROM {rows}"
        # A sender may have hashed an address as it was written, or in lower case, so the rule is tried on both.
        written = {name: resolve(name) for name in rule.columns}
        tidied = dict(written)
        inputs, differences = ["*"], ["FALSE"]
        for at, (name, (reference, stored)) in enumerate(written.items()):
            if stored in (pa.string(), pa.large_string()):
                tidied[name] = f"tidied{at}", stored
                inputs.append(f"{sql.id_text(reference, stored)} AS tidied{at}")
                differences.append(f"{reference} <> tidied{at}")
        as_written = f"CASE WHEN {' OR '.join(differences)} THEN {rule.sql(written.__getitem__)} END"
        values = f"""SELECT {selects}UNNEST([{rule.sql(tidied.__getitem__)}, {as_written}]) AS value
            FROM (SELECT {", ".join(inputs)} FROM {rows}) AS t"""
        return f"SELECT {selects}{sql.id_text('value', pa.string())} AS id FROM ({values}) AS v"

    def _kept(self, queries: list[str]) -> str:
        rows = f"SELECT position, id FROM ({' UNION ALL '.join(queries)}) AS v WHERE id IS NOT NULL"
        kept = self._engine.keep(
            "keyed", f"SELECT k.* FROM ({rows}) AS k SEMI JOIN {self._people.relation} AS p ON k.position = p.position"
        )
        return f"SELECT position, id FROM {kept}"

    @cached_property
    def _customer_values(self) -> str | None:
        """A relation of `customer`, `part` and `id`, if `customers` has the rule's columns."""
        table, ids = self._warehouse.customers, self._warehouse.company.customer_id
        if not table or not self._is_within([*ids, *table.columns(day_date(self._people.day))]):
            return None
        columns = [name for name in self._rule.columns if name_key(name) not in map(name_key, ids)]
        # The newest snapshot counts too, so that a late or outdated one hides nobody's address.
        partitions = list(dict.fromkeys([*table.used_on([self._people.day]), *table.used_on(None)[-1:]]))
        rows = self._engine.view("customers", table.rows(partitions, columns, Needs(columns)))
        schema = self._engine.schema(rows)

        def resolve(name: str) -> tuple[str, pa.DataType]:
            if name not in columns:
                return _id_part("customer", ids, name)
            alias = f"f{columns.index(name)}"
            return alias, schema.field(alias).type

        values = self._values(f"(SELECT *, id AS customer FROM {rows}) AS c", resolve, "customer", "part")
        with self._engine.blaming(f"{self._rule.where} cannot be worked out", "Correct it."):
            return self._engine.keep("customer_values", values)

    def _looked_up(self, customer_values: str, is_needed: bool) -> str:
        """A query of the people's values in `customers`, which may spell their ids another way."""
        people = self._people
        known = f"SELECT customer AS id FROM {customer_values}"
        pairing = pair_ids(self._engine, people.side[1], known, len(people.ids))
        if is_needed and pairing.inexact:
            paired = f"SELECT DISTINCT wanted FROM ({pairing.pairs}) AS p"
            [(everyone, listed)] = self._engine.rows(
                f"""SELECT COUNT(*) AS n, COUNT(wanted) AS listed
                FROM {people.relation} AS s LEFT JOIN ({paired}) AS p ON s.customer = p.wanted"""
            )
            columns = listing(self._rule.columns)
            if not listed:
                raise InputError(
                    f"{self._rule.where} cannot be worked out: nobody in {people.name} is in `customers`, which holds "
                    f"{columns}. Make their ids agree, or add that to {people.name}."
                )
            if listed < everyone:
                self.notes.append(
                    f"{everyone - listed:,} rows of {people.name} are not in `customers`, so they have no {columns} "
                    "to compare with the opt-outs."
                )
        return f"""SELECT s.position, c.id FROM {people.relation} AS s
            JOIN ({pairing.pairs}) AS p ON s.customer = p.wanted JOIN {customer_values} AS c ON p.known = c.customer"""


def _id_part(key: str, ids: Sequence[str], name: str) -> tuple[str, pa.DataType]:
    return sql.key_part(key, list(map(name_key, ids)).index(name_key(name)), len(ids)), pa.string()
