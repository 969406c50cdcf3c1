"""Refunds that cancel a sale only together, such as 40 and then 20 of a sale of 60."""

from collections.abc import Iterator
from itertools import combinations

import pyarrow as pa

from propensity.engines.base import Engine

# A sale's parts are the latest few refunds in a row, or any choice among the latest five. With a wider choice,
# some of a busy customer's small refunds would add up to a price by chance.
MOST_PARTS = 24
MOST_MIXED_PARTS = 5

_VOIDED = pa.schema({"customer": pa.string(), "line": pa.int64(), "voided": pa.int64()})


def keep_after_part_refunds(engine: Engine, lines: str, columns: list[str]) -> str:
    """The sales' `columns` and `refunded`. `lines` has sales, and with a `step` of -1 refunds that equal no sale."""
    several = f"SELECT customer FROM {lines} WHERE step < 0 GROUP BY customer HAVING COUNT(*) > 1"
    order = ", ".join(["moment", "step DESC", "price", "refunded", *columns])
    numbered = engine.keep(
        "numbered",
        f"""SELECT l.*, ROW_NUMBER() OVER (PARTITION BY customer ORDER BY {order}) AS line
        FROM {lines} AS l SEMI JOIN ({several}) AS c ON l.customer = c.customer""",
    )
    # In whole ten-thousandths, so that sums are exact.
    amount = "CAST(ROUND(price * step * 10000) AS BIGINT)"
    line = f"STRUCT_PACK(line := line, t := t, amount := {amount}, refunded := refunded)"
    histories = f"SELECT customer, LIST_SORT(ARRAY_AGG({line})) AS history FROM {numbered} WHERE price > 0 GROUP BY 1"
    voided = engine.map("voided", histories, _voided_sales, _VOIDED)
    selects = ", ".join(f"l.{column}" for column in columns)
    sales = engine.keep(
        "sales",
        f"""SELECT {selects}, l.refunded FROM {lines} AS l ANTI JOIN ({several}) AS c ON l.customer = c.customer
        WHERE step > 0
        UNION ALL
        SELECT {selects}, COALESCE(v.voided, l.refunded) AS refunded FROM {numbered} AS l
        LEFT JOIN {voided} AS v ON l.customer = v.customer AND l.line = v.line WHERE step > 0""",
    )
    engine.drop(numbered, voided)
    return sales


def _voided_sales(batch: pa.Table) -> pa.Table:
    voided = []
    for customer, history in zip(batch["customer"].to_pylist(), batch["history"].to_pylist(), strict=True):
        voided += [{"customer": customer, "line": line, "voided": t} for line, t in _walk(history)]
    return pa.Table.from_pylist(voided, _VOIDED)


def _walk(history: list[dict[str, int]]) -> Iterator[tuple[int, int]]:
    """Each sale that parts add up to, with the time of its last part. A part is used once."""
    sales_by_price: dict[int, list[dict[str, int]]] = {}
    parts: dict[int, int] = {}  # the amounts of unused refunds, by line
    for line in history:
        if line["amount"] > 0:
            sales_by_price.setdefault(line["amount"], []).append(line)
            continue
        parts[line["line"]] = -line["amount"]
        if len(parts) > MOST_PARTS:
            del parts[next(iter(parts))]
        for chosen in _choices(list(parts)):
            sales = sales_by_price.get(sum(parts[part] for part in chosen), [])
            standing = (sale for sale in reversed(sales) if sale["line"] < chosen[0] and sale["refunded"] > line["t"])
            if latest := next(standing, None):
                latest["refunded"] = line["t"]
                for part in chosen:
                    del parts[part]
                yield latest["line"], line["t"]
                break


def _choices(parts: list[int]) -> Iterator[list[int]]:
    """Sets that end with the latest part: unbroken runs first, then the others."""
    for start in reversed(range(len(parts) - 1)):
        yield parts[start:]
    *earlier, latest = parts[-MOST_MIXED_PARTS:]
    for size in range(1, len(earlier)):
        for chosen in combinations(earlier, size):
            yield [*chosen, latest]
