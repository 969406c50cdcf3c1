"""Gives each operation in a user's rule the kinds of value that it needs.

Left to themselves, the engines convert values in different ways, and fail in words that name no column. Here every
conversion is spelt out, and a value that does not fit raises our own message from inside the query. So a column with no
values, whose type is only a guess, fits any rule.
"""

import re
from collections.abc import Collection, Sequence
from functools import cache
from typing import Any

import pyarrow as pa
import sqlglot
from sqlglot import exp

from propensity.engines.failures import refusal
from propensity.engines.sql import literal
from propensity.specs.errors import InputError

INTEGER, DECIMAL, REAL, DOUBLE = NUMBERS = ("BIGINT", "DECIMAL(38, 9)", "REAL", "DOUBLE")  # narrowest first
TEXT, FLAG, DATE, TIME, INTERVAL = "VARCHAR", "BOOLEAN", "DATE", "TIMESTAMP", "INTERVAL"
# The name of a type in SQL. None is for NULL, and for what no rule can use.
Kind = str | None

_WORDS = {TEXT: "text", FLAG: "yes or no", DATE: "a date", TIME: "a date", INTERVAL: "a length of time"}
_WORDS |= dict.fromkeys(NUMBERS, "a number")
# What a quoted value must look like to be read as another kind.
_SPELLINGS = {FLAG: r"t|f|true|false|y|n|yes|no|1|0", DATE: r"\d+[-/]\d+[-/]\d.*|-?infinity|epoch", INTERVAL: r".*\d.*"}
_SPELLINGS |= {TIME: _SPELLINGS[DATE], **dict.fromkeys(NUMBERS, r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?")}

# The kind of each function's result, and of its operands by sqlglot's names for them.
_SIGNATURES: dict[str, tuple[Kind, dict[str, str]]] = {
    name: signature
    for names, signature in {
        "Not And Or": (FLAG, {"this": FLAG, "expression": FLAG}),
        "Like ILike Contains StartsWith EndsWith RegexpLike": (FLAG, {"this": TEXT, "expression": TEXT}),
        "Escape": (FLAG, {}),
        "DPipe Concat": (TEXT, {"this": TEXT, "expression": TEXT, "expressions": TEXT}),
        "Lower Upper Trim MD5 SHA2 RegexpExtract": (TEXT, {"this": TEXT, "expression": TEXT}),
        "Replace RegexpReplace": (TEXT, {"this": TEXT, "expression": TEXT, "replacement": TEXT}),
        "Substring Left Right": (TEXT, {"this": TEXT, "start": INTEGER, "length": INTEGER, "expression": INTEGER}),
        "SplitPart": (TEXT, {"this": TEXT, "delimiter": TEXT, "part_index": INTEGER}),
        "Length": (INTEGER, {"this": TEXT}),
        "Sqrt Pow Ln Log Exp": (DOUBLE, {"this": DOUBLE, "expression": DOUBLE}),
        "Year Month Day Quarter Hour DayOfWeek DateDiff": (INTEGER, {"this": TIME, "expression": TIME}),
        "Extract": (INTEGER, {"expression": TIME}),
        "DateTrunc TimestampTrunc": (TIME, {"this": TIME}),
        "TimeToStr": (TEXT, {"this": TIME}),
        "Interval": (INTERVAL, {}),
        "Boolean": (FLAG, {}),
    }.items()
    for name in names.split()
}
_DATE_PARTS = exp.Extract | exp.Year | exp.Quarter | exp.Month | exp.Day | exp.Hour
_COMPARISONS = exp.EQ | exp.NEQ | exp.GT | exp.GTE | exp.LT | exp.LTE | exp.NullSafeEQ | exp.NullSafeNEQ


@cache
def _parsed(template: str) -> exp.Expr:
    return sqlglot.parse_one(template, read="duckdb")


def fill(template: str, kind: Kind, **parts: exp.Expr) -> exp.Expr:
    """SQL in which each `$name` stands for one of the parts."""
    tree = exp.Paren(this=_parsed(template).copy())
    for blank in list(tree.find_all(exp.Placeholder)):
        part = parts[blank.name].copy()
        blank.replace(part if isinstance(part, exp.Paren | exp.Literal | exp.Func) else exp.Paren(this=part))
    columns = [name for part in parts.values() for name in part.meta.get("columns", ())]
    tree.meta.update(kind=kind, columns=list(dict.fromkeys(columns)))
    return tree


def finite(number: exp.Expr) -> exp.Expr:
    return fill("CASE WHEN ABS($x) < CAST('Infinity' AS DOUBLE) THEN $x END", kind_of(number), x=number)


def kind_of(node: exp.Expr) -> Kind:
    return node.meta.get("kind")


def stored_kind(stored: pa.DataType) -> Kind:
    types = pa.types
    tests = {INTEGER: types.is_integer, DECIMAL: types.is_decimal, REAL: types.is_float32, DOUBLE: types.is_floating}
    tests |= {FLAG: types.is_boolean, DATE: types.is_date, TIME: types.is_timestamp}
    if stored in (pa.string(), pa.large_string()):
        return TEXT
    return next((kind for kind, holds in tests.items() if holds(stored)), None)


def _named_kind(named: exp.DataType) -> Kind:
    if named.is_type("bit"):
        return None
    groups: dict[str, Collection[Any]] = {
        INTEGER: exp.DataType.INTEGER_TYPES,
        REAL: ["float"],
        DOUBLE: ["double"],
        DECIMAL: exp.DataType.REAL_TYPES,
    }
    groups |= {TEXT: exp.DataType.TEXT_TYPES, FLAG: ["boolean"], DATE: ["date"]}
    groups |= {TIME: ["timestamp", "timestampntz", "timestamptz", "datetime"], INTERVAL: ["interval"]}
    return next((kind for kind, types in groups.items() if named.is_type(*types)), None)


def _widest(nodes: Sequence[exp.Expr]) -> Kind:
    return max((kind for kind in map(kind_of, nodes) if kind in NUMBERS), key=NUMBERS.index, default=None)


def _spells(word: exp.Expr, kind: str) -> bool:
    return bool(re.fullmatch(_SPELLINGS[kind], word.name.strip(), re.IGNORECASE))


class Operands:
    """Rewrites the operations of one rule, each after its operands."""

    def __init__(self, where: str) -> None:
        self._where = " ".join(where.split())

    def settle(self, node: exp.Expr) -> exp.Expr:
        """The node or what replaces it, marked with its kind and the columns that it comes from."""
        columns = [name for part in node.iter_expressions() for name in part.meta.get("columns", ())]
        node.meta["columns"] = list(dict.fromkeys(columns))
        if isinstance(node, exp.Cast):
            return self._cast(node.this, node.to.sql("duckdb"), _named_kind(node.to), isinstance(node, exp.TryCast))
        if isinstance(node, exp.Date) and node.this:
            return self._cast(node.this, DATE, DATE)
        if isinstance(node, exp.StrToTime):
            text, pattern = self.convert(node.this, TEXT), node.args["format"]
            parsed = fill("TRY_STRPTIME($x, $pattern)", TIME, x=text, pattern=pattern)
            return self._checked(text, parsed, f"a date written as {pattern.name}")
        if isinstance(node, _DATE_PARTS) and kind_of(value := node.args.get("expression") or node.this) == INTERVAL:
            part = node.name.lower() if isinstance(node, exp.Extract) else node.key
            if part == "epoch":
                return fill("EXTRACT(epoch FROM CAST('1970-01-01' AS TIMESTAMP) + $x)", DOUBLE, x=value)
            extract = exp.Extract(this=exp.var(part), expression=value)
            extract.meta.update(node.meta, kind=INTEGER)
            return extract
        if isinstance(node, exp.TimeToStr) and node.this.is_string and not node.args["format"].is_string:
            return self.settle(exp.TimeToStr(this=node.args["format"], format=node.this))  # DuckDB takes either order
        if isinstance(node, exp.Add | exp.Sub) and {DATE, TIME} & set(map(kind_of, node.iter_expressions())):
            return self._date_arithmetic(node)
        if isinstance(node, exp.Add | exp.Sub | exp.Mul | exp.Div | exp.IntDiv | exp.Mod):
            return self._arithmetic(node)
        if isinstance(node, exp.Neg | exp.Abs | exp.Round | exp.Floor | exp.Ceil | exp.Sign):
            return self._of_one_number(node)
        node.meta["kind"] = self._settle_operands(node)
        return node

    def _settle_operands(self, node: exp.Expr) -> Kind:
        operands = list(node.iter_expressions())
        if isinstance(node, exp.Literal):
            return (
                TEXT if node.is_string else INTEGER if node.is_int else DOUBLE if "e" in node.name.lower() else DECIMAL
            )
        if isinstance(node, exp.Paren):
            return kind_of(node.this)
        if isinstance(node, _COMPARISONS | exp.In | exp.Between | exp.Nullif):
            self._unify(operands, are_compared=True)
            return kind_of(node.this) if isinstance(node, exp.Nullif) else FLAG
        if isinstance(node, exp.Coalesce | exp.Greatest | exp.Least):
            return self._unify(operands, are_compared=not isinstance(node, exp.Coalesce))
        if isinstance(node, exp.Is):
            if isinstance(node.expression, exp.Boolean):
                self._replace(node.this, FLAG)
            return FLAG
        if isinstance(node, exp.Case) or (isinstance(node, exp.If) and not isinstance(node.parent, exp.Case)):
            return self._choice(node)
        kind, needs = _SIGNATURES.get(type(node).__name__, (None, {}))
        if isinstance(node, exp.Extract) and node.name.lower() == "epoch":
            kind = DOUBLE
        for operand in operands:
            if operand.arg_key in needs:
                self._replace(operand, needs[operand.arg_key])
        return kind

    def _choice(self, node: exp.Expr) -> Kind:
        branches = node.args["ifs"] if isinstance(node, exp.Case) else [node]
        if isinstance(node, exp.Case) and node.this:
            self._unify([node.this, *(branch.this for branch in branches)], are_compared=True)
        else:
            for branch in branches:
                self._replace(branch.this, FLAG)
        results = [branch.args["true"] for branch in branches] + [node.args.get("default"), node.args.get("false")]
        node.meta["columns"] = [name for part in filter(None, results) for name in part.meta.get("columns", ())]
        return self._unify(list(filter(None, results)), are_compared=False)

    def _unify(self, operands: list[exp.Expr], are_compared: bool) -> Kind:
        """Bring values to one kind. The rule's own values say what was meant, so a column gives way to them."""
        typed = [operand for operand in operands if kind_of(operand) not in (None, TEXT)]
        if not typed:
            return TEXT if any(map(kind_of, operands)) else None
        constants = [operand for operand in typed if not operand.meta["columns"] and kind_of(operand) != FLAG]
        leading = set(map(kind_of, constants or typed))
        kind = next((kind for kind in (TIME, DATE, INTERVAL) if kind in leading), _widest(typed) or FLAG)
        texts = [operand for operand in operands if kind_of(operand) == TEXT]
        has_words = any(text.is_string and not _spells(text, kind) for text in texts)
        if has_words or (not are_compared and not all(text.is_string for text in texts)):
            for operand in typed:
                operand.replace(self._refused(operand, TEXT) if are_compared else self.convert(operand, TEXT))
            return TEXT
        for operand in operands:
            if kind_of(operand) == TEXT and kind in NUMBERS and not operand.is_string:
                # Codes such as 007 are kept as text, and may still be compared with a number.
                exact = DECIMAL if kind in (INTEGER, DECIMAL) else DOUBLE
                operand.replace(self._cast(operand, exact, exact))
            else:
                self._replace(operand, kind)
        return kind

    def _arithmetic(self, node: exp.Expr) -> exp.Expr:
        if INTERVAL in map(kind_of, node.iter_expressions()):
            if isinstance(node, exp.Add | exp.Sub) and kind_of(node.this) != INTERVAL:
                self._replace(node.this, TIME)
                return self._date_arithmetic(node)
            node.meta["kind"] = INTERVAL
            return node
        for operand in list(node.iter_expressions()):
            self._replace(operand, DOUBLE)
        kind = node.meta["kind"] = _widest([node.this, node.expression])
        if isinstance(node, exp.Div) or (isinstance(node, exp.IntDiv) and kind != INTEGER):
            template = "CAST($x AS DOUBLE) / NULLIF($y, 0)" if kind == DECIMAL else "$x / NULLIF($y, 0)"
            return fill(template, REAL if kind == REAL else DOUBLE, x=node.this, y=node.expression)
        if isinstance(node, exp.IntDiv | exp.Mod):
            node.expression.replace(fill("NULLIF($y, 0)", kind, y=node.expression))
        return node

    def _date_arithmetic(self, node: exp.Expr) -> exp.Expr:
        left, right, sign = node.this, node.expression, "+" if isinstance(node, exp.Add) else "-"
        if sign == "+" and kind_of(left) not in (DATE, TIME):
            left, right = right, left
        if kind_of(right) == INTERVAL:
            start = "CAST($x AS TIMESTAMP)" if kind_of(left) == DATE else "$x"
            return fill(f"{start} {sign} $y", TIME, x=left, y=right)
        if kind_of(left) == DATE and kind_of(right) == INTEGER:
            return fill(f"$x {sign} CAST($y AS INTEGER)", DATE, x=left, y=right)
        if sign == "+" or kind_of(right) in NUMBERS:
            if kind_of(left) == DATE:
                return fill(
                    f"$x {sign} CAST($y AS INTEGER)", DATE, x=left, y=self._refused(right, INTEGER, "a whole number")
                )
            return fill("CAST($x AS TIMESTAMP)", TIME, x=self._refused(left, DATE, "a day with no time of day"))
        if TIME in (kind_of(left), kind_of(right)):
            return fill("$x - $y", INTERVAL, x=self.convert(left, TIME), y=self.convert(right, TIME))
        return fill("DATE_DIFF('day', $y, $x)", INTEGER, x=self.convert(left, DATE), y=self.convert(right, DATE))

    def _of_one_number(self, node: exp.Expr) -> exp.Expr:
        if kind_of(node.this) != INTERVAL:
            self._replace(node.this, DOUBLE)
        kind = node.meta["kind"] = kind_of(node.this)
        if isinstance(node, exp.Sign):
            return fill("CAST($x AS INTEGER)", INTEGER, x=node)
        if isinstance(node, exp.Floor | exp.Ceil) and kind in (INTEGER, DOUBLE):
            return fill("CAST($x AS DOUBLE)", DOUBLE, x=node)
        return node

    def _replace(self, node: exp.Expr, kind: str) -> None:
        node.replace(self.convert(node, kind))

    def convert(self, node: exp.Expr, kind: str) -> exp.Expr:
        """Where a number is needed, any kind of number will do; and a date will do for a time."""
        given = kind_of(node)
        if given is None or _WORDS[given] == _WORDS[kind]:
            return node
        if node.is_string and kind in NUMBERS and _spells(node, kind):
            return self.settle(exp.Literal(this=node.name.strip(), is_string=False))
        if given == FLAG and kind in NUMBERS:
            return self._cast(node, "INTEGER", INTEGER)
        if kind == TEXT or (given == TEXT and kind not in NUMBERS) or (given in NUMBERS and kind == FLAG):
            return self._cast(node, kind, kind)
        return self._refused(node, kind)

    def _cast(self, node: exp.Expr, target: str, kind: Kind, may_fail: bool = False) -> exp.Expr:
        given = kind_of(node)
        if given and kind and TEXT not in (given, kind) and len({given in (DATE, TIME), kind in (DATE, TIME)}) == 2:
            return fill(f"CAST(NULL AS {target})", kind, x=node) if may_fail else self._refused(node, kind)
        value = "$x"
        if kind == INTEGER:  # DuckDB rounds, where Spark would cut off
            exact = f"TRY_CAST(CAST($x AS VARCHAR) AS {target})"  # which also reads 0x1F
            rounded = {DECIMAL: "ROUND($x)", TEXT: f"COALESCE({exact}, ROUND(TRY_CAST($x AS {DECIMAL})))"}
            value = (rounded | dict.fromkeys((REAL, DOUBLE), "ROUND_EVEN($x, 0)")).get(str(given), value)
        elif kind == TEXT and given == DOUBLE:
            value = "CAST($x AS DOUBLE)"  # which tells the translation for Spark how to write it
        is_checked = given == TEXT and kind not in (TEXT, None) and not may_fail
        result = fill(f"{'TRY_CAST' if may_fail or is_checked else 'CAST'}({value} AS {target})", kind, x=node)
        if is_checked:
            result = self._checked(node, result, _WORDS[str(kind)])
        return finite(result) if kind in (REAL, DOUBLE) and given != INTEGER else result

    def _checked(self, node: exp.Expr, result: exp.Expr, needed: str) -> exp.Expr:
        """`result`, which is null where the node's value does not fit."""
        failure = self._failure(node, needed)
        template = f"CASE WHEN $x IS NOT NULL AND $result IS NULL THEN {failure} ELSE $result END"
        return fill(template, kind_of(result), x=node, result=result)

    def _refused(self, node: exp.Expr, kind: str, needed: str = "") -> exp.Expr:
        """Null of that kind, so long as the node has no value."""
        if node.is_string:
            raise InputError(f"{self._where} cannot be worked out: '{node.name}' is not {_WORDS[kind]}. Correct it.")
        failure = self._failure(node, needed or _WORDS[kind])
        return fill(f"CASE WHEN $x IS NOT NULL THEN {failure} ELSE CAST(NULL AS {kind}) END", kind, x=node)

    def _failure(self, node: exp.Expr, needed: str) -> str:
        columns = " and ".join(f'"{name}"' for name in node.meta.get("columns", ()))
        subject = f"the column {columns} holds" if node.meta.get("is_column") else f"from {columns} it gets"
        advice = "Correct the rule, or the column's type with `types:`."
        if kind_of(node) == TEXT and needed == "a number":
            advice = f"Compare text with text in 'single quotes'. {advice}"
        given = _WORDS.get(str(kind_of(node)), "a value")
        before = literal(f'{self._where} cannot be worked out: {subject if columns else "it has"} {given}, "')
        after = literal(f'", where {needed} is needed. {advice}')
        return refusal(f"{before} || SUBSTRING(CAST($x AS VARCHAR), 1, 60) || {after}")
