"""The user's own SQL: `eligible`, `reachable`, `where` and computed columns.

Each is one expression over known columns. It is parsed and written out again, never pasted, and only the
operators and functions listed in `expression_tree.py` get through, so it can read no file and does the same on
every run.

A blank cell, NaN, infinity and whatever arithmetic has no answer are all unknown. Left to the engines, NaN would be
larger than every number, and pass `x > 5` and `x <> 0`.
"""

from collections.abc import Callable

import pyarrow as pa

from propensity.specs.errors import shorten


class Expression:
    """One checked SQL expression, and the columns that it names."""

    def __init__(self, text: str, where: str) -> None:
        # sqlglot is slow to import, and most files are scored without any rule.
        from propensity.engines.expression_tree import ExpressionTree

        self.where = f"{where} `{shorten(text)}`"
        self._tree = ExpressionTree(text, self.where)
        self.is_column = self._tree.is_column
        self.columns = self._tree.columns

    def sql(self, resolve: Callable[[str], tuple[str, pa.DataType]]) -> str:
        """`resolve` gives the SQL and the type of a named column."""
        return self._tree.sql(resolve)

    def condition(self, resolve: Callable[[str], tuple[str, pa.DataType]]) -> str:
        """Unknown means no."""
        return self._tree.condition(resolve)
