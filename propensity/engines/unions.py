"""Parquet files whose columns differ, as one table. Left to the engines, one would widen the types and one refuse."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import pyarrow as pa

from propensity.engines.sql import quote
from propensity.tables.parquet import Footer, read_footer


def alike_files(files: Sequence[Path]) -> list[tuple[Footer, list[Path]]]:
    groups: dict[Footer, list[Path]] = {}
    for file in files:
        groups.setdefault(read_footer(file, str(file)), []).append(file)
    return list(groups.items())


def union_by_name(schemas: Mapping[str, pa.Schema]) -> str:
    """A query of all these relations' rows. Names match whatever their case, and a column that one lacks is null."""
    columns: dict[str, dict[str, pa.Field]] = {}
    for relation, schema in schemas.items():
        for field in schema:
            columns.setdefault(field.name.lower(), {})[relation] = field
    selects: dict[str, list[str]] = {relation: [] for relation in schemas}
    for fields in columns.values():
        name = quote(next(iter(fields.values())).name)
        common = _common_type({field.type for field in fields.values()})
        for relation, values in selects.items():
            has_values = relation in fields and not pa.types.is_null(fields[relation].type)
            value = quote(fields[relation].name) if has_values else "NULL"
            values.append(f"CAST({value} AS {common}) AS {name}" if common else f"{value} AS {name}")
    return " UNION ALL ".join(f"SELECT {', '.join(values)} FROM {relation}" for relation, values in selects.items())


def _common_type(stored: set[pa.DataType]) -> str | None:
    """None where both engines widen the types alike by themselves."""
    types = pa.types
    stored = {kind for kind in stored if not types.is_null(kind)}
    if len(stored) < 2 or all(types.is_date(kind) or types.is_timestamp(kind) for kind in stored):
        return None
    if all(types.is_integer(kind) or types.is_decimal(kind) for kind in stored) or any(map(types.is_nested, stored)):
        return None
    others = {kind for kind in stored if not (types.is_integer(kind) or types.is_boolean(kind))}
    if not others:
        return "BIGINT"
    return "DOUBLE" if all(types.is_floating(kind) or types.is_decimal(kind) for kind in others) else "VARCHAR"
