"""Which reader opens which kind of file."""

from pathlib import Path

from propensity.specs.errors import InputError
from propensity.specs.source import Dialect
from propensity.tables.table import Table

PARQUET_SUFFIXES = (".parquet", ".pq")
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
TABLE_SUFFIXES = (*PARQUET_SUFFIXES, *WORKBOOK_SUFFIXES, ".csv", ".tsv", ".txt", ".gz")


def open_file(path: Path, name: str, dialect: Dialect) -> Table:
    # Each reader is imported when it is needed, because start-up is a large share of a short run.
    try:
        if path.suffix.lower() in PARQUET_SUFFIXES:
            from propensity.tables.parquet import ParquetFile

            return ParquetFile(path, name)
        if path.suffix.lower() in WORKBOOK_SUFFIXES:
            from propensity.tables.workbook import Sheet

            return Sheet(path, name, dialect.sheet)
        from propensity.tables.delimited import DelimitedFile

        return DelimitedFile(path, name, dialect)
    except OSError as error:
        raise InputError(f"{name}: cannot be read ({error}). Check its permissions, or copy it again.") from None
