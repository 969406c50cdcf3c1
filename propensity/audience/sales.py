"""A product's sales, and who owns it."""

from propensity.audience.part_refunds import keep_after_part_refunds
from propensity.specs.product import NEVER, Product
from propensity.warehouse.logs import DAY, Log

# Past this share of buyers coming back, "bought once" is probably not what the user means.
COMMON_REPEATS = 0.2
FEWEST_BUYERS_TO_JUDGE = 20
_NOT_REFUNDED = 2**62


def keep_sales(log: Log, product_keys: list[str], timed: bool = False) -> str:
    """A relation of customer, day, t, refunded and, if the log has it, campaign. Times are midnights unless `timed`.

    A refund cancels the latest earlier sale of the same amount that is not cancelled yet, as brackets pair up.
    Refunds that are left over cancel a sale when they add up to it.
    """
    engine = log.engine
    clock = "moment" if timed else f"CAST(day AS BIGINT) * {DAY}"
    copied = ["customer", "day", *(["campaign"] if "campaign" in log.columns else [])]
    selects = ", ".join(copied)
    rows = f"FROM {log.relation} WHERE {log.about(product_keys)}"
    if "amount" not in log.columns:
        return engine.keep("sales", f"SELECT {selects}, {clock} AS t, {_NOT_REFUNDED} AS refunded {rows}")
    order = ", ".join(["moment", "step DESC", *copied[2:]])
    pairs = f"(PARTITION BY customer, price, depth ORDER BY {order})"
    query = f"""
        WITH lines AS (
            SELECT {selects}, moment, {clock} AS t, COALESCE(ROUND(ABS(amount), 4), -1) AS price,
                CASE WHEN amount < 0 THEN -1 ELSE 1 END AS step {rows}
        ), refunds AS (SELECT DISTINCT customer, price FROM lines WHERE step < 0),
        nested AS (
            SELECT l.*, SUM(step) OVER (PARTITION BY l.customer, l.price ORDER BY {order} ROWS UNBOUNDED PRECEDING)
                + CASE WHEN step < 0 THEN 1 ELSE 0 END AS depth
            FROM lines AS l SEMI JOIN refunds AS r ON l.customer = r.customer AND l.price = r.price
        ), paired AS (SELECT *, LEAD(t) OVER {pairs} AS refunded, LAG(t) OVER {pairs} AS sold FROM nested)
        SELECT {selects}, moment, t, price, step, COALESCE(refunded, {_NOT_REFUNDED}) AS refunded FROM paired
        WHERE step > 0 OR sold IS NULL
        UNION ALL
        SELECT {selects}, moment, t, price, step, {_NOT_REFUNDED} AS refunded
        FROM lines AS l ANTI JOIN refunds AS r ON l.customer = r.customer AND l.price = r.price"""
    lines = engine.keep("sales", query)
    if not engine.count(f"{lines} WHERE step < 0"):
        return lines
    sales = keep_after_part_refunds(engine, lines, [*copied, "t"])
    engine.drop(lines)
    return sales


def owns(product: Product, opens: str) -> str:
    """A join condition: the sale `p` makes the row `s` an owner at the time `opens`."""
    days = NEVER if product.repeat_after_days is None else product.repeat_after_days
    held = f"p.t < {opens} AND p.refunded >= {opens} AND p.day > s.day - {days}"
    return f"p.customer = s.customer AND {held if days else 'FALSE'}"


def makes_active(product: Product, opens: str) -> str:
    """A join condition: the sale `p` makes the row `s` an active customer at the time `opens`."""
    recent = f"p.t < {opens} AND p.refunded >= {opens} AND p.day >= s.day - {product.active_days}"
    return f"p.customer = s.customer AND {recent}"


def repeat_share(log: Log, sales: str) -> float:
    """Of the buyers, those who bought on more than one day; 0 if there are too few to say."""
    by_buyer = f"SELECT MAX(day) > MIN(day) AS again FROM {sales} WHERE refunded = {_NOT_REFUNDED} GROUP BY customer"
    buyers, again = log.engine.rows(f"SELECT COUNT(*) AS n, COUNT_IF(again) AS again FROM ({by_buyer}) AS b")[0]
    return int(again) / buyers if buyers >= FEWEST_BUYERS_TO_JUDGE else 0.0
