"""Pieces of SQL. We write DuckDB's dialect, keeping to what translates to Spark's."""

from collections.abc import Iterable, Sequence

import pyarrow as pa

# Between the parts of a composite id.
KEY_SEPARATOR = "\x1f"
# What an e-mail address looks like, as a pattern for LIKE.
ADDRESS = "%@%.%"
SPACES = " \t\r\n\u00a0"
# Not three zeros: 1.000 may be a thousand.
_INTEGER_WITH_DECIMALS = "^-?(0|[1-9][0-9]*)([.,]00?|[.]0{4,})$"


def quote(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def among(column: str, values: Iterable[str]) -> str:
    listed = ", ".join(map(literal, values))
    return f"{column} IN ({listed})" if listed else "FALSE"


def is_address(text: str) -> str:
    return f"{text} LIKE {literal(ADDRESS)}"


def value_text(column: str, stored: pa.DataType) -> str:
    """A value of any type as trimmed text, null where blank, so that 17850, 17850.0 and "17850" are one."""
    text = f"CAST({column} AS VARCHAR)"
    if pa.types.is_integer(stored):
        return text
    if pa.types.is_decimal(stored):
        return f"REGEXP_REPLACE({text}, '[.]0+$', '')" if stored.scale else text
    if pa.types.is_floating(stored):
        integer = f"CAST(TRY_CAST({column} AS BIGINT) AS VARCHAR)"
        return f"CASE WHEN {column} = ROUND({column}) THEN {integer} ELSE {text} END"
    # Every row of every log comes through here, so the slow functions wait behind quick tests.
    is_padded = " OR ".join(f"{text} LIKE {literal(pattern)}" for pattern in ("%\t%", "%\n%", "%\r%"))
    has_decimals = f"({text} LIKE '%.0%' OR {text} LIKE '%,0%')"
    trimmed = f"TRIM({text}, {literal(SPACES)})"
    return f"""CASE WHEN {has_decimals} AND REGEXP_MATCHES({trimmed}, {literal(_INTEGER_WITH_DECIMALS)})
        THEN REGEXP_REPLACE({trimmed}, '[.,]0+$', '')
        WHEN {is_padded} THEN NULLIF({trimmed}, '') ELSE NULLIF(TRIM({text}), '') END"""


def id_text(column: str, stored: pa.DataType) -> str:
    """The form in which ids are equal: as `value_text`, with an e-mail address in lower case.

    `audience.draws.customer_keys` does the same to Arrow columns.
    """
    text = value_text(column, stored)
    if pa.types.is_integer(stored) or pa.types.is_floating(stored):
        return text
    return f"CASE WHEN {is_address(f'CAST({column} AS VARCHAR)')} THEN LOWER({text}) ELSE {text} END"


def whole_id(text: str) -> str:
    """The whole number whose `id_text` this is. Null if there is none, as for 007 or 7.5."""
    number = f"TRY_CAST({text} AS BIGINT)"
    return f"CASE WHEN CAST({number} AS VARCHAR) = {text} THEN {number} END"


def joined_key(parts: Sequence[str]) -> str:
    """Null where any part is."""
    return f" || {literal(KEY_SEPARATOR)} || ".join(parts)


def key_part(key: str, position: int, parts: int) -> str:
    return key if parts == 1 else f"SPLIT_PART({key}, {literal(KEY_SEPARATOR)}, {position + 1})"
