"""Numbering and ranking very many rows, without sorting them all on one worker."""

from propensity.engines.base import Engine

STEPS = 2**14  # of a gain, between 0 and 1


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


def keep_best(engine: Engine, query: str, count: int, ties: str) -> str:
    """The `position` and `gain` of the rows with the highest gains, from -1 to 1. `ties` orders those that are equal."""
    step, edge = f"FLOOR(gain * {STEPS})", -STEPS - 1
    for own, rows in engine.rows(
        f"SELECT {step} AS step, COUNT(*) AS n FROM ({query}) AS q GROUP BY 1 ORDER BY 1 DESC"
    ):
        if rows > count:
            edge = int(own)
            break
        count -= rows
    at_edge = (
        f"SELECT *, ROW_NUMBER() OVER (ORDER BY gain DESC, {ties}) AS place FROM ({query}) AS q WHERE {step} = {edge}"
    )
    return engine.keep(
        "best",
        f"""SELECT position, gain FROM ({query}) AS q WHERE {step} > {edge}
        UNION ALL SELECT position, gain FROM ({at_edge}) AS e WHERE place <= {count}""",
    )
