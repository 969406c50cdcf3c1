"""The user's own SQL: `eligible`, `reachable`, `where` and computed columns.

Each is one expression over known columns. It is parsed and written out again, never pasted, and only the
operators and functions listed here get through, so it can read no file and does the same on every run.

A blank cell, NaN, infinity and whatever arithmetic has no answer are all unknown. Left to the engines, NaN would be
larger than every number, and pass `x > 5` and `x <> 0`.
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
Year Month Day Quarter Hour DayOfWeek Extract DateDiff DateTrunc TimestampTrunc StrToTime TimeToStr Date
MD5 SHA2"""
ALLOWED = frozenset(_OPERATORS.split() + _FUNCTIONS.split())
MAX_CHARACTERS = 20_000


class Expression:
    """One checked SQL expression, and the columns that it names."""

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
        tree = exp.paren(self._tree.copy())
        # Innermost first, so that a guard which repeats its operand repeats the guarded form of it.
        for node in reversed(list(tree.walk())):
            if isinstance(node, exp.Column):
                node.replace(sqlglot.parse_one(_cell(node, *resolve(_name(node))), read="duckdb"))
            else:
                _guard(node)
        return tree.sql("duckdb", comments=False)

    def condition(self, resolve: Callable[[str], tuple[str, pa.DataType]]) -> str:
        """Unknown means no."""
        return f"COALESCE(CAST({self.sql(resolve)} AS BOOLEAN), FALSE)"


def _name(column: exp.Column) -> str:
    return ".".join(part.name for part in column.parts)


def _cell(column: exp.Column, reference: str, stored: pa.DataType) -> str:
    """SQL for a column's value, null where it is unknown. Words that it is compared with are put in lower case."""
    words = _words_compared_with(column)
    names_blank = any(not word.this.strip() for word in words)
    if stored not in (pa.string(), pa.large_string()):
        value = _finite(reference) if pa.types.is_floating(stored) else reference
        return f"COALESCE(CAST({value} AS VARCHAR), '')" if names_blank and len(words) == 1 else value
    if not words:
        return f"CASE WHEN TRIM({reference}) <> '' THEN {reference} END"
    # Codes match whatever their case, here as everywhere else.
    for word in words:
        word.set("this", word.this.strip().lower())
    # A rule that compares with '' asks whether the cell is blank, and that is known.
    return f"{'COALESCE' if names_blank else 'NULLIF'}(LOWER(TRIM({reference})), '')"


def _finite(number: str) -> str:
    return f"CASE WHEN ABS({number}) < CAST('Infinity' AS DOUBLE) THEN {number} END"


def _guard(node: exp.Expr) -> None:
    """Make an operation unknown where it has no answer; each engine would fail, or give NaN, in its own cases."""

    def rewrite(part: exp.Expr, template: str) -> None:
        part.replace(sqlglot.parse_one(template.format(f"({part.sql('duckdb', comments=False)})"), read="duckdb"))

    if isinstance(node, exp.Div | exp.IntDiv | exp.Mod):
        rewrite(node.expression, "NULLIF({0}, 0)")
    elif isinstance(node, exp.Sqrt):
        rewrite(node.this, "CASE WHEN {0} >= 0 THEN {0} END")
    elif isinstance(node, exp.Ln | exp.Log):
        for operand in list(node.iter_expressions()):
            rewrite(operand, "CASE WHEN {0} > 0 THEN {0} END")
    elif isinstance(node, exp.MD5 | exp.SHA2):
        rewrite(node.this, "CAST({0} AS VARCHAR)")
    elif isinstance(node, exp.Pow | exp.Exp) or (isinstance(node, exp.Cast) and node.is_type("float", "double")):
        rewrite(node, _finite("{0}"))


def _words_compared_with(column: exp.Column) -> list[exp.Expr]:
    comparison = column.parent
    if not isinstance(comparison, exp.EQ | exp.NEQ | exp.In):
        return []
    operands: list[exp.Expr] = list(comparison.iter_expressions())
    others = [node for node in operands if node is not column]
    return others if all(node.is_string for node in others) else []
