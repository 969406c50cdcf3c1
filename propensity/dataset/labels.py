"""From the logs to labelled rows, with every contact and purchase counted under one heading."""

from dataclasses import dataclass, replace
from datetime import date

from dateutil.relativedelta import relativedelta

from propensity.audience.conditions import evaluate_rules
from propensity.audience.population import CustomerBase
from propensity.audience.sales import keep_sales, owns, repeat_share
from propensity.dataset.from_ledger import experiment_log
from propensity.dataset.windows import keep_first_contacts
from propensity.engines.base import Engine
from propensity.engines.expressions import Expression
from propensity.specs.product import Product
from propensity.warehouse.feature_source import Spine
from propensity.warehouse.logs import DAY, Log, day_date, day_number
from propensity.warehouse.warehouse import Warehouse, product_keys

CONTACT_RESPONSE_DAYS, MONTHLY_RESPONSE_DAYS = 14, 30


@dataclass(frozen=True)
class Labels:
    """A product's labelled rows, and what became of every contact and purchase."""

    relation: (
        str  # customer, day, channel, label, closes (its window's last day), within (tells a customer's rows apart)
    )
    last_window_day: int  # counted from the row's day
    reconciliation: dict[str, dict[str, int]]
    repeat_share: float
    through: int  # the last day whose purchases count


def response_days(product: Product) -> int:
    return product.response_days or (
        CONTACT_RESPONSE_DAYS if product.contacts or product.objective == "uplift" else MONTHLY_RESPONSE_DAYS
    )


def complete_through(warehouse: Warehouse, product: Product) -> int:
    assert product.purchases is not None
    stated = product.purchases.complete_through
    return day_number(stated) if stated else warehouse.log(product.purchases).last_whole_day


def days_of(engine: Engine, relation: str) -> list[int]:
    return [day for (day,) in engine.rows(f"SELECT DISTINCT day FROM {relation} ORDER BY 1")]


class _Funnel:
    """Rows narrowed step by step, counting what each step takes away."""

    def __init__(self, engine: Engine, query: str) -> None:
        self._engine = engine
        self.relation = engine.keep("rows", query)
        self.rows = engine.count(self.relation)
        self.lost: dict[str, int] = {}

    def narrow(self, heading: str, query: str) -> None:
        self.move(heading, self._engine.keep("rows", query))

    def move(self, heading: str, relation: str) -> None:
        self._engine.drop(self.relation)
        self.relation, before, self.rows = relation, self.rows, self._engine.count(relation)
        self.lost[heading] = before - self.rows


def label_rows(
    warehouse: Warehouse, customers: CustomerBase, name: str, product: Product, before: int | None = None
) -> Labels:
    """With `before`, as things stood at the start of that day."""
    assert product.purchases is not None
    engine, keys, days = warehouse.engine, product_keys(name, product), response_days(product)
    purchases, contacts = (
        warehouse.log(product.purchases),
        warehouse.log(product.contacts) if product.contacts else None,
    )
    if product.objective == "uplift":
        contacts = experiment_log(warehouse, name)
    first_day = purchases.first_day
    if before is not None:
        purchases = _earlier(purchases, before)
        contacts = contacts and _earlier(contacts, before)
    through = min(complete_through(warehouse, product), (before or 10**6) - 1)
    # Unless both logs have times, nobody can say which came first within a day, and whole days are compared.
    timed = bool(contacts and contacts.has_times and purchases.has_times)
    sales = keep_sales(purchases, keys, timed)
    midnight = f"CAST(day AS BIGINT) * {DAY}"
    if contacts:
        opens, closes, last_window_day = f"s.t + {int(timed)}", f"s.t + {days * DAY}", days
        channel = "channel" if "channel" in contacts.columns else "CAST(NULL AS VARCHAR)"
        selects = f"customer, {'moment' if timed else midnight} AS t, day, {channel} AS channel"
        funnel = _Funnel(engine, f"SELECT {selects} FROM {contacts.relation} WHERE {contacts.about(keys)}")
        funnel.lost = _others(contacts, funnel.rows)
    else:
        opens, closes, last_window_day = "s.t", f"s.t + {days * DAY - 1}", days - 1
        population = customers.on_days(product, _month_starts(first_day, through - last_window_day), scoring=False)
        funnel = _Funnel(
            engine, f"SELECT customer, {midnight} AS t, day, CAST(NULL AS VARCHAR) AS channel FROM ({population}) AS p"
        )

    funnel.narrow(
        "to an owner", f"SELECT s.* FROM {funnel.relation} AS s ANTI JOIN {sales} AS p ON {owns(product, opens)}"
    )
    if contacts:
        funnel.move("a reminder inside an open window", keep_first_contacts(engine, funnel.relation, days * DAY))
        funnel.narrow("window not closed yet", f"SELECT * FROM {funnel.relation} WHERE day + {days} <= {through}")
        funnel.narrow("not a customer that day", customers.among(funnel.relation, days_of(engine, funnel.relation)))
    if product.eligible:
        rule = Expression(product.eligible, f"{warehouse.layout.where(name)}: eligible")
        feature_sources = warehouse.shared_feature_sources | warehouse.product_feature_sources(name, product)
        judged = evaluate_rules(
            warehouse, Spine(funnel.relation, days_of(engine, funnel.relation)), {"ok": rule}, feature_sources
        )
        funnel.narrow("not eligible", f"SELECT customer, t, day, channel FROM {judged} WHERE ok")
        engine.drop(judged)

    inside = f"p.customer = s.customer AND p.t >= {opens} AND p.t <= {closes}"
    stands = f"{inside} AND p.refunded > {closes}"
    responses = engine.keep(
        "responses",
        f"SELECT s.customer, s.t, MIN(p.t) AS bought FROM {funnel.relation} AS s JOIN {sales} AS p ON {stands} GROUP BY 1, 2",
    )
    labelled = engine.keep(
        "labelled",
        f"""SELECT s.customer, s.day, s.channel, r.t IS NOT NULL AS label, CAST(s.day AS BIGINT) AS within,
            s.day + {last_window_day} AS closes
        FROM {funnel.relation} AS s LEFT JOIN {responses} AS r ON s.customer = r.customer AND s.t = r.t""",
    )
    lines, sold, responded = (
        engine.count(f"{purchases.relation} WHERE {purchases.about(keys)}"),
        engine.count(sales),
        engine.count(responses),
    )
    in_window, standing = (
        engine.count(f"{sales} AS p SEMI JOIN {funnel.relation} AS s ON {on}") for on in (inside, stands)
    )
    credited = engine.count(f"(SELECT DISTINCT customer, bought FROM {responses}) AS firsts")
    reconciliation = {
        "contacts" if contacts else "customer months": {
            **funnel.lost,
            "a row with a response": responded,
            "a row with no response": funnel.rows - responded,
        },
        "purchases": {
            **_others(purchases, lines),
            "a refund": lines - sold,
            "outside every row's window": sold - in_window,
            "refunded inside its window": in_window - standing,
            "a further purchase in the same window": standing - credited,
            "credited as a response": credited,
        },
    }
    repeats = repeat_share(purchases, sales)
    engine.drop(sales, responses, funnel.relation)
    return Labels(labelled, last_window_day, reconciliation, repeats, through)


def _earlier(log: Log, before: int) -> Log:
    return replace(log, relation=log.engine.view("earlier", f"SELECT * FROM {log.relation} WHERE day < {before}"))


def _others(log: Log, about_product: int) -> dict[str, int]:
    return {"no customer id": log.rows_without_id, "another product": log.rows - log.rows_without_id - about_product}


def _month_starts(first: int, last: int) -> list[int]:
    """From the first whole month of the log: before it, nobody could be seen to buy."""
    start: date = day_date(first - 1) + relativedelta(months=1, day=1)
    starts = []
    while day_number(start) <= last:
        starts.append(day_number(start))
        start += relativedelta(months=1)
    return starts
