"""A file's columns, looked up by customer."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import date
from functools import cached_property, partial
from typing import Self

from propensity.audience.draws import keep_shuffled
from propensity.audience.people import FileColumns, People
from propensity.specs.errors import InputError, listing
from propensity.specs.product import Product
from propensity.specs.source import Source
from propensity.tables.table import name_key
from propensity.targeting.candidates.in_file import as_in_training, id_and_date
from propensity.warehouse.logs import day_number
from propensity.warehouse.relation import Relation
from propensity.warehouse.staging import Needs
from propensity.warehouse.warehouse import Warehouse


@dataclass(frozen=True)
class CustomerFile:
    """A campaign's table, or a file of scores. A customer may have several rows in it, or none."""

    warehouse: Warehouse
    source: Source
    ids: Sequence[str]
    date_column: str = ""
    hidden: Collection[str] = ()  # columns that say nothing about the customer

    @classmethod
    def of_table(
        cls, warehouse: Warehouse, table: Source, products: Sequence[Product], ids: Sequence[str] = ()
    ) -> Self:
        """A campaign's table, with what its products' training tables add to it."""
        from_tables = [product for product in products if product.table]
        roles = [id_and_date(warehouse, product) for product in from_tables or products]
        roles = [(list(ids) or product_ids, date_column) for product_ids, date_column in roles]
        if not all(product_ids for product_ids, _ in roles):
            raise InputError(
                f"{table.label}: controls and the ledger need each customer's id. Add `id:` under the product's `table:`."
            )
        if len({tuple(map(name_key, product_ids)) for product_ids, _ in roles}) > 1:
            names = listing(dict.fromkeys(name for product_ids, _ in roles for name in product_ids))
            raise InputError(f"{table.label}: these products call their id {names}. Give them one name for it.")
        for product in from_tables:
            table = as_in_training(warehouse, table, product)
        header = set(map(name_key, warehouse.sources.header(table)))
        return cls(
            warehouse,
            table,
            roles[0][0],
            next((column for _, column in roles if column and name_key(column) in header), ""),
        )

    @cached_property
    def _keys(self) -> str:
        """A relation of each row's `customer`."""
        rows = self.warehouse.sources.open(self.source, Needs(self.ids))
        key = rows.key(self.ids, "the customer id")
        return self.warehouse.engine.view("keys", f"SELECT {key} AS customer FROM {rows.relation}")

    def people(self, day: date) -> tuple[People, int]:
        """Its customers, in the order by which ties are broken; and how many rows have no id."""
        engine, keys, name = self.warehouse.engine, self._keys, self.source.label
        named = f"SELECT DISTINCT customer, {day_number(day)} AS day FROM {keys} WHERE customer IS NOT NULL"
        everyone = keep_shuffled(engine, "everyone", named)
        if not engine.count(everyone):
            raise InputError(f"{name}: no row has an id. Export it again.")
        return People(name, everyone, day_number(day), self.ids), engine.count(f"{keys} WHERE customer IS NULL")

    def columns_for(self, people: People) -> FileColumns:
        names = [name for name in self.warehouse.sources.header(self.source) if name_key(name) not in self.hidden]
        return FileColumns(names, partial(self._read, people, False), partial(self._read, people, True))

    @cached_property
    def _has_repeats(self) -> bool:
        counts = f"SELECT COUNT(customer) - COUNT(DISTINCT customer) AS repeats FROM {self._keys}"
        return bool(self.warehouse.engine.rows(counts)[0][0])

    def _read(self, people: People, latest_only: bool, needs: Needs) -> Relation:
        engine = self.warehouse.engine
        latest_by = self.date_column if latest_only and self.date_column and self._has_repeats else ""
        dates = [latest_by] if latest_by else []
        rows = self.warehouse.sources.open(
            self.source, Needs([*self.ids, *needs.texts], dates=dates, others=needs.others)
        )
        aliases = {name: rows.resolve(name, "a rule")[0] for name in (*needs.texts, *(needs.others or ()))}
        keyed = f"SELECT *, {rows.key(self.ids, 'the customer id')} AS customer FROM {rows.relation}"
        if latest_by:
            age = (
                f"RANK() OVER (PARTITION BY customer ORDER BY {rows.resolve(latest_by, 'its date')[0]} DESC NULLS LAST)"
            )
            keyed = f"SELECT * FROM (SELECT *, {age} AS age FROM ({keyed}) AS k) AS a WHERE age = 1"
        # Of someone who has left the file nothing is known, so no rule holds for them.
        query = f"""SELECT DISTINCT e.position, {", ".join(dict.fromkeys(aliases.values()))}
            FROM {people.relation} AS e LEFT JOIN ({keyed}) AS r ON e.customer = r.customer"""
        return Relation(engine, rows.name, engine.view("columns", query), aliases)
