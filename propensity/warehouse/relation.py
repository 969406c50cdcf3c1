"""A table inside the engine, known by the user's column names."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import pyarrow as pa

from propensity.engines import sql
from propensity.engines.base import Engine
from propensity.tables.table import Table


class Relation(Table):
    """In SQL its columns have plain aliases, so no name of the user's needs to survive any engine's quoting."""

    def __init__(self, engine: Engine, name: str, relation: str, aliases: dict[str, str], order: str = "") -> None:
        super().__init__(name)
        self.engine, self.relation, self.aliases, self._order = engine, relation, aliases, order
        self.columns = list(aliases)

    @cached_property
    def _schema(self) -> pa.Schema:
        return self.engine.schema(self.relation)

    def resolve(self, name: str, needed_by: str) -> tuple[str, pa.DataType]:
        alias = self.aliases[self.find(name, needed_by)]
        return alias, self._schema.field(alias).type

    def key(self, names: Sequence[str], needed_by: str) -> str:
        """SQL for these columns as one id."""
        return sql.joined_key([sql.id_text(*self.resolve(name, needed_by)) for name in names])

    def text(self, name: str, needed_by: str) -> str:
        """SQL for a column that is not an id, as text."""
        return sql.value_text(*self.resolve(name, needed_by))

    def batches(self, columns: Sequence[str]) -> Iterator[pa.Table]:
        selects = ", ".join(self.aliases[name] for name in columns)
        order = f" ORDER BY {self._order}" if self._order else ""
        for batch in self.engine.batches(f"SELECT {selects} FROM {self.relation}{order}"):
            yield batch.rename_columns(list(columns))

    def locate(self, row: int) -> str:
        return self.name
