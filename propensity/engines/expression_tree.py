"""A user's rule as sqlglot's tree: what it may hold, and the guards that make it mean the same on every engine."""

from collections.abc import Callable

import pyarrow as pa
import sqlglot
from sqlglot import exp

from propensity.engines.operands import DOUBLE, FLAG, NUMBERS, TEXT, Operands, fill, finite, stored_kind
from propensity.engines.sql import value_text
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


class ExpressionTree:
    """What an `Expression` parses to."""

    def __init__(self, text: str, where: str) -> None:
        self.where = where
        advice = (
            "Write one SQL expression, such as age >= 18 AND tariff <> 'staff', with \"double quotes\" round odd names."
        )
        try:
            parsed = sqlglot.parse(text, read="duckdb") if len(text) <= MAX_CHARACTERS else []
        except sqlglot.errors.SqlglotError, RecursionError:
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
        return self._tree_for(resolve).sql("duckdb", comments=False)

    def condition(self, resolve: Callable[[str], tuple[str, pa.DataType]]) -> str:
        holds = Operands(self.where).convert(self._tree_for(resolve), FLAG)
        return f"COALESCE(CAST({holds.sql('duckdb', comments=False)} AS BOOLEAN), FALSE)"

    def _tree_for(self, resolve: Callable[[str], tuple[str, pa.DataType]]) -> exp.Expr:
        tree = exp.paren(self._tree)
        operands = Operands(self.where)
        nodes = list(tree.walk(prune=lambda node: isinstance(node, exp.Column | exp.DataType)))
        # Innermost first, so that a guard which repeats its operand repeats the guarded form of it.
        for node in reversed(nodes):
            if isinstance(node, exp.Column):
                node.replace(_cell(node, *resolve(_name(node))))
            else:
                node.replace(_guarded(operands.settle(node)))
        tree.meta.update(tree.this.meta)
        return tree


def _name(column: exp.Column) -> str:
    return ".".join(part.name for part in column.parts)


def _cell(column: exp.Column, reference: str, stored: pa.DataType) -> exp.Expr:
    """A column's value, null where it is unknown. Words that it is compared with are put in lower case."""
    value = sqlglot.parse_one(reference, read="duckdb")
    kind = stored_kind(stored)
    value.meta.update(kind=kind, columns=[_name(column)])
    words = _words_compared_with(column)
    # A rule that compares with '' asks whether the cell is blank, and that is known.
    names_blank = any(not word.this.strip() for word in words)
    if kind != TEXT:
        value = finite(value) if pa.types.is_floating(stored) else value
        if names_blank and (len(words) == 1 or kind != FLAG):
            text = value_text("$x", stored) if kind in NUMBERS else "CAST($x AS VARCHAR)"
            value = fill(f"COALESCE({text}, '')", TEXT, x=value)
    elif not words:
        value = fill("CASE WHEN TRIM($x) <> '' THEN $x END", TEXT, x=value)
    else:
        # Codes match whatever their case, here as everywhere else.
        for word in words:
            word.set("this", word.this.strip().lower())
        value = fill(f"{'COALESCE' if names_blank else 'NULLIF'}(LOWER(TRIM($x)), '')", TEXT, x=value)
    value.meta["is_column"] = True
    return value


def _guarded(node: exp.Expr) -> exp.Expr:
    """Make a function unknown where it has no answer; each engine would fail, or give NaN, in its own cases."""
    if isinstance(node, exp.Sqrt):
        node.this.replace(fill("CASE WHEN $x >= 0 THEN $x END", DOUBLE, x=node.this))
    elif isinstance(node, exp.Ln | exp.Log):
        if node.expression:  # the first is the base
            node.this.replace(fill("NULLIF($x, 1)", DOUBLE, x=node.this))
        for operand in list(node.iter_expressions()):
            operand.replace(fill("CASE WHEN $x > 0 THEN $x END", DOUBLE, x=operand))
    return finite(node) if isinstance(node, exp.Pow | exp.Exp) else node


def _words_compared_with(column: exp.Column) -> list[exp.Expr]:
    comparison = column.parent
    if not isinstance(comparison, exp.EQ | exp.NEQ | exp.In):
        return []
    operands: list[exp.Expr] = list(comparison.iter_expressions())
    others = [node for node in operands if node is not column]
    return others if all(node.is_string for node in others) else []
