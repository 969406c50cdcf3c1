"""Numbering very many rows, without sorting them all on one worker."""

from propensity.engines.base import Engine


def keep_numbered(engine: Engine, label: str, query: str, digits: str) -> str:
    """The query's rows with a `position` from 0, in the order of `digits`, which is SQL for hex digits, and `customer`."""
    drawn = engine.keep(
        "drawn", f"SELECT *, SUBSTR(digits, 1, 2) AS heap FROM (SELECT *, {digits} AS digits FROM ({query}) AS q) AS d"
    )
    heaps = f"SELECT heap, SUM(COUNT(*)) OVER (ORDER BY heap) - COUNT(*) AS earlier FROM {drawn} GROUP BY heap"
    columns = ", ".join(f"d.{name}" for name in engine.schema(drawn).names[:-2])
    numbered = engine.keep(
        label,
        f"""SELECT {columns},
            CAST(h.earlier + ROW_NUMBER() OVER (PARTITION BY d.heap ORDER BY d.digits, d.customer) - 1 AS BIGINT) AS position
        FROM {drawn} AS d JOIN ({heaps}) AS h ON d.heap = h.heap""",
    )
    engine.drop(drawn)
    return numbered
