"""Shops export an order's status, buyer and time on its first line only."""

from collections.abc import Sequence

from propensity.engines import sql
from propensity.tables.codes import NO_ID
from propensity.warehouse.relation import Relation

# A column that few orders fill, such as the day of cancelling, could be on first lines by chance below this many.
FEWEST_TO_SHOW = 5


def fill_lines(relation: Relation, order_id: str, columns: Sequence[str]) -> tuple[Relation, list[str]]:
    """Those of the columns that are written once for each order, repeated on its other lines; and notes on that."""
    engine, rows = relation.engine, relation.relation
    known = {}
    for name in dict.fromkeys(filter(None, map(relation.lookup, columns))):
        known[name] = f"({sql.value_text(*relation.resolve(name, ''))}) IS NOT NULL"
    counts = ", ".join(f"COUNT_IF(NOT ({test})) AS n{at}" for at, test in enumerate(known.values()))
    [blanks] = engine.rows(f"SELECT {counts} FROM {rows}") if known else [()]
    order = relation.key([order_id], "`order:`")
    order = f"CASE WHEN NOT ({sql.among(f'({order})', NO_ID)}) THEN {order} END"
    filled, notes = {}, []
    for (name, is_known), blank in zip(known.items(), blanks, strict=True):
        if blank and (lines := _lines_to_fill(relation, order, is_known)):
            alias = relation.aliases[name]
            of_order = f"MAX(CASE WHEN {is_known} THEN {alias} END) OVER (PARTITION BY {order})"
            filled[alias] = f"CASE WHEN {order} IS NULL THEN {alias} ELSE {of_order} END AS {alias}"
            notes.append(
                f'{relation.name}: "{name}" is written once for each order, and holds for {lines:,} more lines.'
            )
    if not filled:
        return relation, []
    selects = ", ".join(filled.get(alias, alias) for alias in engine.schema(rows).names)
    return Relation(
        engine, relation.name, engine.view("lines", f"SELECT {selects} FROM {rows}"), relation.aliases
    ), notes


def _lines_to_fill(relation: Relation, order: str, is_known: str) -> int:
    """0 if the column is about single lines, as "returned" would be."""
    has_positions = "position" in relation.engine.schema(relation.relation).names
    is_first = f"MIN(CASE WHEN {is_known} THEN position END) = MIN(position)" if has_positions else "TRUE"
    orders = f"""SELECT COUNT(*) AS size, COUNT_IF({is_known}) AS known, {is_first} AS is_first
        FROM {relation.relation} WHERE {order} IS NOT NULL GROUP BY {order} HAVING COUNT(*) > 1"""
    [counts] = relation.engine.rows(
        f"""SELECT COUNT_IF(known > 1 OR NOT is_first) AS against, COUNT_IF(known = 1) AS once, COUNT(*) AS orders,
        SUM(CASE WHEN known = 1 THEN size - 1 END) AS to_fill FROM ({orders}) AS o"""
    )
    against, once, all_orders, to_fill = (int(count or 0) for count in counts)
    is_shown = once == all_orders or (has_positions and once >= FEWEST_TO_SHOW)
    return to_fill if is_shown and not against else 0
