"""An engine's errors, in the user's words."""

import re
from collections.abc import Collection
from pathlib import Path

from propensity.specs.errors import InputError
from propensity.tables.parquet import ParquetFile

# A message of ours inside an engine's error begins with this, as it does in the traceback of one of Spark's workers.
EXPLAINED = "InputError: "
_DAMAGE = r"(?i:FAILED_READ_FILE|TProtocol|don't know what type|decompress|corrupt|out of buffer|Failed to read file|in Parquet file)"
# By what DuckDB's message or Spark's holds. The first that matches is taken.
_REASONS = {
    r"Binder Error|Catalog Error|Parser Error|DATATYPE_MISMATCH|WRONG_NUM_ARGS|UNRESOLVED_ROUTINE|PARSE_SYNTAX|UNSUPPORTED_DATATYPE": (
        "a function or an operator is given the wrong kind of value, or the wrong number of them"
    ),
    r"(?i:overflow|out of range)": "a number is too large for its type",
    r"Could not parse string|format specifier|CANNOT_PARSE_TIMESTAMP|DATETIME_PATTERN": "a date does not follow its format",
    r"Conversion Error|CAST_INVALID_INPUT": "a value cannot be turned into the kind that is needed",
    r"PATTERN|missing [\])]|unexpected \)|invalid (perl|escape|char)|repetition operator": "a pattern is not valid",
    r"TABLE_OR_VIEW_NOT_FOUND|SCHEMA_NOT_FOUND": "nothing has that name",
    _DAMAGE: "a file is damaged, or changed while it was being read",
    r"OutOfMemory": "the engine ran out of memory",
}


def refusal(message: str) -> str:
    """SQL that fails with the text of `message`, which is SQL too."""
    # In two pieces, because other errors quote the query.
    return f"ERROR('{EXPLAINED[:5]}' || '{EXPLAINED[5:]}' || {message})"


def raise_if_explained(error: Exception, files: Collection[Path]) -> None:
    """`files` are the Parquet files that the engine has opened."""
    if message := re.search(rf"{EXPLAINED}(.+?)(?: SQLSTATE: |\n\n|\n\tat |\Z)", str(error), re.DOTALL):
        raise InputError(message[1].strip()) from None
    if re.search(_DAMAGE, str(error)):
        # DuckDB does not always say which file it was. Our own reader does.
        for file in [file for file in files if str(file) in str(error)] or files:
            table = ParquetFile(file, str(file))
            for _ in table.batches(table.columns):
                pass


def plain_reason(error: Exception) -> str:
    text = re.sub(r"\n\s+at .*", "", str(error))  # without Java's stack
    return next(
        (reason for sign, reason in _REASONS.items() if re.search(sign, text)),
        "a value is not valid, or the engine failed",
    )
