"""The user's own SQL: `eligible`, `reachable`, `where` and computed columns.

Each is one expression over known columns. It is parsed and written out again, never pasted, and only the
operators and functions listed here get through, so it can read no file and does the same on every run.
"""

from collections.abc import Callable

import pyarrow as pa
import sqlglot
from sqlglot import exp

from propensity.specs.errors import InputError, shorten

_OPERATORS = """Column Identifier Literal Boolean Null Paren Not And Or EQ NEQ GT GTE LT LTE NullSafeEQ NullSafeNEQ
Is In Between Like ILike Escape Add Sub Mul Div IntDiv Mod Neg DPipe Case If Cast TryCast DataType DataTypeParam
Interval Var"""
_FUNCTIONS = """Abs Round Floor Ceil Sqrt Pow Ln Log Exp Sign Greatest Least Coalesce Nullif Lower Upper Trim Length
Substring Left Right Concat Replace SplitPart Contains StartsWith EndsWith RegexpLike RegexpReplace RegexpExtract
Year Month Day Quarter Hour DayOfWeek Extract DateDiff DateTrunc TimestampTrunc StrToTime TimeToStr Date"""
ALLOWED = frozenset(_OPERATORS.split() + _FUNCTIONS.split())
MAX_CHARACTERS = 20_000


class Expression:
    def __init__(self, text: str, where: str) -> None:
        self.where = f"{where} `{shorten(text)}`"
        advice = (
            "Write one SQL expression, such as age >= 18 AND tariff <> 'staff', with \"double quotes\" round odd names."
        )
        try:
            parsed = sqlglot.parse(text, read="duckdb") if len(text) <= MAX_CHARACTERS else []
        except (sqlglot.errors.SqlglotError, RecursionError):
            parsed = []
        if len(parsed) != 1 or parsed[0] is None:
            raise InputError(f"{self.where} cannot be read. {advice}")
        self._tree = parsed[0]
        for node in self._tree.walk():
            if type(node).__name__ not in ALLOWED:
                raise InputError(f"{self.where} may not use {shorten(node.sql('duckdb'), 40)}. {advice}")
        self.is_column = isinstance(self._tree, exp.Column)
        self.columns = list(dict.fromkeys(_name(column) for column in self._tree.find_all(exp.Column)))

    def sql(self, resolve: Callable[[str], tuple[str, pa.DataType]]) -> str:
        """`resolve` gives the SQL and the type of a named column."""

        def rewrite(node: exp.Expr) -> exp.Expr:
            if not isinstance(node, exp.Column):
                return node
            reference, stored = resolve(_name(node))
            words = _words_compared_with(node)
            if words and stored in (pa.string(), pa.large_string()):
                # Codes match whatever their case, here as everywhere else.
                for word in words:
                    word.set("this", word.this.strip().lower())
                reference = f"LOWER(TRIM({reference}))"
            return sqlglot.parse_one(reference, read="duckdb")

        tree = exp.paren(self._tree.copy())
        for column in list(tree.find_all(exp.Column)):
            column.replace(rewrite(column))
        return tree.sql("duckdb", comments=False)

    def condition(self, resolve: Callable[[str], tuple[str, pa.DataType]]) -> str:
        """Unknown means no."""
        return f"COALESCE(CAST({self.sql(resolve)} AS BOOLEAN), FALSE)"


def _name(column: exp.Column) -> str:
    return ".".join(part.name for part in column.parts)


def _words_compared_with(column: exp.Column) -> list[exp.Expr]:
    comparison = column.parent
    if not isinstance(comparison, exp.EQ | exp.NEQ | exp.In):
        return []
    operands: list[exp.Expr] = list(comparison.iter_expressions())
    others = [node for node in operands if node is not column]
    return others if all(node.is_string for node in others) else []
