"""How much memory DuckDB may use.

It writes most work that does not fit to disk, but fails on some statements that join and group very many rows at once.
"""

import os
from collections.abc import Callable

import duckdb

from propensity.engines.sql import literal

USUAL = "2GB"


class Memory:
    """The usual amount, and more once a statement needs it. An amount that the user has set is never exceeded."""

    def __init__(self, database: duckdb.DuckDBPyConnection) -> None:
        self._database = database
        available = self._setting()  # DuckDB's own default is most of what the machine or the container has
        stated = os.environ.get("PROPENSITY_MEMORY")
        database.execute(f"SET memory_limit = {literal(stated or USUAL)}")
        self.limit = self._setting()
        self._most = self.limit if stated else available

    def _setting(self) -> int:
        [(size,)] = self._database.execute("SELECT parse_formatted_bytes(current_setting('memory_limit'))").fetchall()
        return int(size)

    def enough_for[T](self, statement: Callable[[], T]) -> T:
        """The statement must leave nothing behind when it fails."""
        while True:
            limit = self.limit
            try:
                return statement()
            except duckdb.OutOfMemoryException:
                if limit >= self._most:
                    raise
            self.limit = max(self.limit, min(2 * limit, self._most))  # another thread may have raised it meanwhile
            with self._database.cursor() as cursor:
                cursor.execute(f"SET memory_limit = '{self.limit}B'")
