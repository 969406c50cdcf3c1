"""Random-looking numbers that depend on the customer and the purpose, and on nothing else."""

import hashlib
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from propensity.engines import sql
from propensity.engines.base import Engine
from propensity.engines.ordering import keep_numbered
from propensity.tables import codes
from propensity.tables.table import name_key

# A draw is this many hex digits of md5("PURPOSE:KEY"), scaled to 0..1: all that a double holds exactly.
DIGITS = 13


def draw_digits(key: str, purpose: str) -> str:
    """SQL for a draw, as text that sorts as the number does. Every engine agrees on md5."""
    return f"SUBSTR(MD5({sql.literal(purpose + ':')} || {key}), 1, {DIGITS})"


def drawn_below(key: str, purpose: str, share: float) -> str:
    return "TRUE" if share >= 1 else f"{draw_digits(key, purpose)} < '{int(share * 16**DIGITS):0{DIGITS}x}'"


def keep_shuffled(engine: Engine, label: str, query: str) -> str:
    """The query's rows with a `position`, in the order by which ties between customers are broken."""
    return keep_numbered(engine, label, query, draw_digits("customer", "tie"))


def scaled(digits: codes.Cells) -> NDArray[np.float64]:
    return np.asarray(pc.binary_join_element_wise("0x", codes.plain(digits), "").cast(pa.int64())) / 16.0**DIGITS


def draws(keys: codes.Cells, purpose: str) -> NDArray[np.float64]:
    from propensity.engines.duck import DuckEngine

    with DuckEngine() as engine:
        table = engine.table("keys", pa.table({"id": codes.plain(keys).cast(pa.string())}))
        return scaled(engine.fetch(f"SELECT {draw_digits('id', purpose)} AS digits FROM {table}").column(0))


def customer_keys(ids: pa.Table) -> pa.Array:
    """One value for each row's id, null where any part of it is missing. It is what `sql.id_text` gives in SQL."""
    parts = [_id_part(column) for column in ids.columns]
    if len(parts) == 1:
        return parts[0]
    return pc.binary_join_element_wise(*(part.cast(pa.string()) for part in parts), sql.KEY_SEPARATOR)


def _id_part(cells: codes.Cells) -> pa.Array:
    values = codes.plain(cells)
    if pa.types.is_integer(values.type):
        return values
    text = codes.as_text(values)
    if not pc.any(pc.match_substring(text, "@")).as_py():
        return text
    return pc.if_else(pc.match_like(text, sql.ADDRESS), pc.utf8_lower(text), text)


def row_digests(table: pa.Table) -> NDArray[np.uint64]:
    """What stands in for an id: a digest of each row's values, whatever the order of the columns."""
    total = np.zeros(len(table), np.uint64)
    for name in table.column_names:
        cells = codes.flat(table[name])
        if cells.type == pa.float32():
            values = cells.to_numpy(zero_copy_only=False)
            # Adding zero makes -0.0 equal to 0.0.
            bits = np.where(np.isfinite(values), values + np.float32(0), np.float32(np.inf)).view(np.uint32)
        else:
            encoded = codes.distinct(cells)
            levels = [*codes.code_keys(encoded.dictionary).fill_null("").to_pylist(), ""]
            bits = np.array([_digest(level) for level in levels])[encoded.indices.fill_null(len(levels) - 1)]
        mixed = (bits ^ _digest(name_key(name))) * np.uint64(0x9E3779B97F4A7C15)
        mixed ^= mixed >> np.uint64(32)
        mixed *= np.uint64(0xBF58476D1CE4E5B9)
        total += mixed ^ (mixed >> np.uint64(29))
    return total


@lru_cache(maxsize=2**16)  # each batch of a file has much the same levels
def _digest(text: str) -> np.uint64:
    return np.uint64(int.from_bytes(hashlib.md5(text.encode(), usedforsecurity=False).digest()[:8]))
