"""DuckDB's SQL as Spark's. sqlglot translates the words; these are the functions that would then mean something else."""

import re
from collections.abc import Callable
from typing import Any

import sqlglot
from sqlglot import exp

from propensity.specs.errors import InputError

_UNITS = {
    spelling: unit
    for unit, spellings in {
        "YEAR": "year years y yr yrs",
        "QUARTER": "quarter quarters",
        "MONTH": "month months mon mons",
        "WEEK": "week weeks w weekofyear",
        "DAY": "day days d dayofmonth",
        "HOUR": "hour hours h hr hrs",
        "MINUTE": "minute minutes m min mins",
        "SECOND": "second seconds s sec secs",
    }.items()
    for spelling in spellings.split()
}
_OTHER_PARTS = {
    "doy": "DAYOFYEAR({0})",
    "dayofyear": "DAYOFYEAR({0})",
    "isoyear": "EXTRACT(YEAROFWEEK FROM {0})",
    "weekday": "DAYOFWEEK({0}) - 1",
    "dayofweek": "DAYOFWEEK({0}) - 1",
    "decade": "YEAR({0}) DIV 10",
    # A time with no zone counts as UTC.
    "epoch": """UNIX_MICROS(IF(TYPEOF({0}) = 'timestamp', CAST({0} AS TIMESTAMP), TO_TIMESTAMP(CAST(CAST({0} AS TIMESTAMP_NTZ)
        AS STRING) || 'Z'))) / 1e6""",
}
_TIME_PATTERNS = {"Y": "yyyy", "y": "yy", "m": "MM", "d": "dd", "H": "HH", "I": "hh", "M": "mm", "S": "ss", "j": "DDD"}
_TIME_PATTERNS |= {
    "-m": "M",
    "-d": "d",
    "-H": "H",
    "-I": "h",
    "b": "MMM",
    "B": "MMMM",
    "a": "EEE",
    "A": "EEEE",
    "p": "a",
}
_REGEX_FLAGS = {"c": "", "g": "", "i": "(?iu)", "s": "(?s)"}


def for_spark(query: str) -> str:
    tree = sqlglot.parse_one(query, read="duckdb")
    for node in reversed(list(tree.find_all(*_TRANSLATIONS, bfs=False))):  # operands first
        translate = _TRANSLATIONS.get(type(node))
        if translate and (text := translate(node)):
            node.replace(exp.Var(this=f"({text})"))
    return tree.sql("spark", copy=False)


def _sql(node: exp.Expr) -> str:
    return node.sql("spark") if isinstance(node, exp.Literal | exp.Column) else f"({node.sql('spark')})"


def _text(value: str) -> str:
    return _sql(exp.Literal.string(value))


def _unsupported(what: str) -> InputError:
    return InputError(f"A rule uses {what}, which Spark cannot work out as DuckDB does. Write the rule another way.")


def _unit(name: str) -> str:
    if name.lower() not in _UNITS:
        raise _unsupported(f"the part of a date '{name.lower()}'")
    return _UNITS[name.lower()]


def _is_positive(node: exp.Expr | None) -> bool:
    return node is None or (node.is_int and node.to_py() > 0)


def _unknown_to_sqlglot(node: exp.Anonymous) -> str | None:
    if node.name.upper() == "TRY_STRPTIME":
        return _read_time(*node.expressions)
    name = {"ERROR": "RAISE_ERROR", "ROUND_EVEN": "BROUND"}.get(node.name.upper())
    return name and f"{name}({', '.join(map(_sql, node.expressions))})"


def _log(node: exp.Log) -> str:
    """Spark's is natural, and by way of natural ones LOG(10, 1000) is not quite 3."""
    return (
        f"LOG10({_sql(node.expression)}) / LOG10({_sql(node.this)})" if node.expression else f"LOG10({_sql(node.this)})"
    )


def _cast(node: exp.Cast) -> str | None:
    """Spark writes ten million as 1.0E7."""
    if not (node.is_type(*exp.DataType.TEXT_TYPES) and isinstance(node.this, exp.Cast) and node.this.is_type("double")):
        return None
    number = _sql(node.this)
    digits = f"REGEXP_REPLACE(CAST(CAST({number} AS DECIMAL(38, 21)) AS STRING), '([.][0-9]+?)0*$', '$1')"
    return f"IF(ABS({number}) >= 1e-4 AND ABS({number}) < 1e16, {digits}, CAST({number} AS STRING))"


def _try_cast(node: exp.TryCast) -> str | None:
    """DuckDB reads 0x1F as a whole number, which is how a rule draws a sample from an md5."""
    if not (
        node.is_type(*exp.DataType.INTEGER_TYPES)
        and isinstance(node.this, exp.Cast)
        and node.this.is_type(*exp.DataType.TEXT_TYPES)
    ):
        return None
    text = _sql(node.this)
    digits = f"IF({text} RLIKE '^0[xX][0-9a-fA-F]{{1,16}}$', CONV(SUBSTRING({text}, 3), 16, 10), {text})"
    return f"TRY_CAST({digits} AS {node.to.sql('spark')})"


def _date_diff(node: exp.DateDiff) -> str:
    """DuckDB counts the boundaries that are crossed, and Spark the whole units that have passed."""
    unit, start, end = _unit(node.text("unit")), _sql(node.expression), _sql(node.this)
    if unit in ("DAY", "WEEK"):
        return f"DATEDIFF({end}, {start}) DIV {7 if unit == 'WEEK' else 1}"
    start, end = (f"DATE_TRUNC('{unit}', {moment})" for moment in (start, end))
    return f"TIMESTAMPDIFF({unit}, {start}, {end})"


def _date_trunc(node: exp.Expr) -> str:
    return f"DATE_TRUNC('{_unit(node.text('unit'))}', {_sql(node.this)})"


def _extract(node: exp.Extract) -> str:
    if template := _OTHER_PARTS.get(node.name.lower()):
        return template.format(_sql(node.expression))
    return f"CAST(EXTRACT({_unit(node.name)} FROM {_sql(node.expression)}) AS BIGINT)"


def _interval(node: exp.Interval) -> str | None:
    """Spark takes only a number that is written out, and has no quarters."""
    if not isinstance(node.unit, exp.Var):
        return None
    unit = _unit(node.unit.name)
    length = {"QUARTER": "3 MONTH", "WEEK": "7 DAY"}.get(unit, f"1 {unit}")
    return f"INTERVAL {length} * CAST({_sql(node.this)} AS DOUBLE)"


def _time_pattern(written: exp.Expr, is_read: bool) -> str:
    if not written.is_string:
        raise _unsupported("a date format that is not written out")
    pieces = re.findall(r"%-?.|[^%]+", written.name)
    pattern = ""
    for at, piece in enumerate(pieces):
        if not piece.startswith("%"):
            pattern += "'" + piece.replace("'", "''") + "'"
        elif piece[1:] not in _TIME_PATTERNS:
            raise _unsupported(f"the date format {piece}")
        else:
            # DuckDB reads 5 as well as 05, which Spark can do only where something ends the number.
            neighbours = pieces[max(at - 1, 0) : at] + pieces[at + 1 : at + 2]
            is_ended = not any(neighbour.startswith("%") for neighbour in neighbours)
            letters = _TIME_PATTERNS[piece[1:]]
            pattern += letters[0] if is_read and is_ended and piece[1] in "mdHIMS" else letters
    return _text(pattern)


def _read_time(text: exp.Expr, written: exp.Expr) -> str:
    moment = f"CAST(TRY_TO_TIMESTAMP(TRIM({_sql(text)}), {_time_pattern(written, is_read=True)}) AS TIMESTAMP_NTZ)"
    if "%y" in written.name:  # DuckDB's two-digit years start at 1969, and Spark's at 2000
        return f"IF(YEAR({moment}) >= 2069, {moment} - INTERVAL 100 YEAR, {moment})"
    return moment


def _write_time(node: exp.TimeToStr) -> str:
    return f"DATE_FORMAT({_sql(node.this)}, {_time_pattern(node.args['format'], is_read=False)})"


def _substring(node: exp.Substring) -> str | None:
    """In DuckDB, place 0 is before the first character, and a negative length counts backwards."""
    start, length = node.args["start"], node.args.get("length")
    if _is_positive(start) and _is_positive(length):
        return None
    text = _sql(node.this)
    first = f"IF({_sql(start)} < 0, LENGTH({text}) + {_sql(start)}, {_sql(start)} - 1)"
    if length is None:
        return f"SUBSTRING({text}, IF({first} < 0, 0, {first}) + 1)"
    low, high = (f"({first} + IF({_sql(length)} {sign} 0, 0, {_sql(length)}))" for sign in "><")
    return f"SUBSTRING(LEFT({text}, {high}), IF({low} < 0, 0, {low}) + 1)"


def _left_or_right(node: exp.Expr) -> str | None:
    """In DuckDB, a negative count is how many to leave off."""
    if _is_positive(node.expression):
        return None
    text, count = _sql(node.this), _sql(node.expression)
    return f"{node.key.upper()}({text}, IF({count} < 0, LENGTH({text}) + {count}, {count}))"


def _split_part(node: exp.SplitPart) -> str | None:
    delimiter, place = node.args["delimiter"], node.args["part_index"]
    if delimiter.is_string and delimiter.name and _is_positive(place):
        return None
    text, mark, number = _sql(node.this), _sql(delimiter), _sql(place)
    return f"""CASE WHEN {number} = 0 THEN LEFT({text}, 0) WHEN {mark} = '' THEN SUBSTRING({text}, {number}, 1)
        ELSE SPLIT_PART({text}, {mark}, NULLIF({number}, 0)) END"""


def _like(node: exp.Expr) -> None:
    """DuckDB has no escape character unless one is named, and Spark has the backslash."""
    pattern = node.expression
    if not isinstance(node.parent, exp.Escape) and (not pattern.is_string or "\\" in pattern.name):
        pattern.replace(exp.Var(this=rf"REPLACE({_sql(pattern)}, '\\', '\\\\')"))


def _regex(pattern: exp.Expr, options: exp.Expr | None, template: str = "{}") -> str:
    """An RE2 pattern as Java's."""
    flags = options.name if options else ""
    if options and not (options.is_string and set(flags) <= set(_REGEX_FLAGS)):
        raise _unsupported(f"the options {options.sql()} of a pattern")
    before, after = ("".join(map(_REGEX_FLAGS.__getitem__, flags)) + template).split("{}")
    if not pattern.is_string:
        return f"CONCAT({_text(before)}, {_sql(pattern)}, {_text(after)})"
    java = re.sub(r"\[:([a-z]+):\]", lambda match: rf"\p{{{match[1].title()}}}", pattern.name)
    java = java.replace(r"\p{Word}", r"\w").replace(r"\p{Xdigit}", r"\p{XDigit}").replace(r"\p{Ascii}", r"\p{ASCII}")
    return _text(before + re.sub(r"\(\?P?<\w+>", "(", java).replace("(?i)", "(?iu)") + after)


def _regexp_matches(node: exp.RegexpLike) -> str:
    return f"{_sql(node.this)} RLIKE {_regex(node.expression, node.args.get('flag'))}"


def _regexp_extract(node: exp.RegexpExtract) -> str:
    pattern = _regex(node.expression, node.args.get("parameters"))
    return f"REGEXP_EXTRACT({_sql(node.this)}, {pattern}, {_sql(node.args.get('group') or exp.Literal.number(0))})"


def _regexp_replace(node: exp.RegexpReplace) -> str:
    r"""DuckDB replaces the first match unless told 'g', and writes \1 for $1."""
    replacement, options = node.args["replacement"], node.args.get("modifiers")
    is_global = bool(options and "g" in options.name)
    added_groups = 0 if is_global else 2

    def in_java(match: re.Match[str]) -> str:
        if match[1]:  # a digit that follows is escaped, or it would be read as part of the group's number
            return f"${int(match[1]) + added_groups}" + (f"\\{match[2]}" if match[2] else "")
        return "\\$" if match[0] == "$" else match[0]

    kept = "" if is_global else "$1"
    if replacement.is_string:
        java = re.sub(r"\\(\d)(\d?)|\\\\|\$", in_java, replacement.name)
        value = _text(kept + ("\\" if java[:1].isdigit() else "") + java)
    else:
        value = rf"CONCAT('{kept}', REGEXP_REPLACE({_sql(replacement)}, '[$0-9]', '\\\\$0'))"
    pattern = _regex(node.expression, options, "{}" if is_global else r"\A([\s\S]*?)({})")
    return f"REGEXP_REPLACE({_sql(node.this)}, {pattern}, {value})"


# Each gives Spark's SQL for a node, or None where sqlglot's will do.
_TRANSLATIONS: dict[type[exp.Expr], Callable[[Any], str | None]] = {
    exp.Anonymous: _unknown_to_sqlglot,
    exp.Log: _log,
    exp.Cast: _cast,
    exp.TryCast: _try_cast,
    exp.DateDiff: _date_diff,
    exp.DateTrunc: _date_trunc,
    exp.TimestampTrunc: _date_trunc,
    exp.Extract: _extract,
    exp.Interval: _interval,
    exp.TimeToStr: _write_time,
    exp.Substring: _substring,
    exp.Left: _left_or_right,
    exp.Right: _left_or_right,
    exp.SplitPart: _split_part,
    exp.Like: _like,
    exp.ILike: _like,
    exp.RegexpLike: _regexp_matches,
    exp.RegexpExtract: _regexp_extract,
    exp.RegexpReplace: _regexp_replace,
}
