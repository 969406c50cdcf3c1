"""Which reader opens which kind of file."""

from pathlib import Path

from propensity.specs.errors import InputError
from propensity.specs.source import Dialect
from propensity.tables.table import Table

PARQUET_SUFFIXES = (".parquet", ".pq")
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
JSON_LINES_SUFFIXES = (".jsonl", ".ndjson")
TABLE_SUFFIXES = (*PARQUET_SUFFIXES, *WORKBOOK_SUFFIXES, *JSON_LINES_SUFFIXES, ".csv", ".tsv", ".txt", ".gz", ".zip")


def open_file(path: Path, name: str, dialect: Dialect) -> Table:
    # Each reader is imported when it is needed, because start-up is a large share of a short run.
    try:
        if path.suffix.lower() in PARQUET_SUFFIXES:
            from propensity.tables.parquet import ParquetFile

            return ParquetFile(path, name)
        if path.suffix.lower() in WORKBOOK_SUFFIXES:
            from propensity.tables.workbook import Workbook

            return Workbook(path, name, dialect.sheet)
        if path.name.lower().removesuffix(".gz").endswith((*JSON_LINES_SUFFIXES, ".json")):
            from propensity.tables.json_lines import JsonLinesFile

            return JsonLinesFile(path, name)
        if path.suffix.lower() == ".zip":
            from propensity.tables.archive import Archive

            return Archive(path, name, dialect)
        from propensity.tables.delimited import DelimitedFile

        return DelimitedFile(path, name, dialect)
    except OSError as error:
        raise InputError(f"{name}: cannot be read ({error}). Check its permissions, or copy it again.") from None
