"""From the logs to labelled rows, with every contact and purchase counted under one heading."""

from dataclasses import dataclass, replace
from datetime import date

from dateutil.relativedelta import relativedelta

from propensity.audience.conditions import evaluate_rules
from propensity.audience.population import CustomerBase
from propensity.audience.sales import keep_sales, owns, repeat_share
from propensity.dataset.from_ledger import experiment_log
from propensity.dataset.windows import Windows, contact_rows, keep_credited, keep_first_contacts
from propensity.engines.base import Engine
from propensity.engines.expressions import Expression
from propensity.specs.errors import InputError, listing
from propensity.specs.product import NEVER, Product
from propensity.warehouse.feature_source import Spine
from propensity.warehouse.logs import DAY, Log, day_date, day_number
from propensity.warehouse.warehouse import Warehouse, product_keys

CONTACT_RESPONSE_DAYS, MONTHLY_RESPONSE_DAYS = 14, 30


@dataclass(frozen=True)
class Labels:
    """A product's labelled rows, and what became of every contact and purchase."""

    # customer, day, channel, label, closes (its window's last day) and within (tells one customer's rows apart)
    relation: str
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
    if contacts:
        if product.objective != "uplift":  # controls have no campaign to name, so there every purchase counts
            _check_campaigns(contacts, purchases, warehouse.layout.where(name))
        windows = Windows.after(contacts, purchases, days)
        funnel = _Funnel(engine, contact_rows(contacts, keys, windows, days))
        funnel.lost = _others(contacts, funnel.rows)
    else:
        windows = Windows.monthly(days)
        population = customers.on_days(product, _month_starts(first_day, through - days + 1), scoring=False)
        selects = f"customer, CAST(day AS BIGINT) * {DAY} AS t, day, CAST(NULL AS VARCHAR) AS channel"
        funnel = _Funnel(engine, f"SELECT {selects} FROM ({population}) AS p")
    sales = keep_sales(purchases, keys, windows.timed)

    if windows.differ:
        funnel.narrow("sent after its last day", f"SELECT * FROM {funnel.relation} WHERE last_day >= 0")
    funnel.narrow(
        "to an owner",
        f"SELECT s.* FROM {funnel.relation} AS s ANTI JOIN {sales} AS p ON {owns(product, windows.opens)}",
    )
    if contacts:
        funnel.move("a reminder inside an open window", keep_first_contacts(engine, funnel.relation, windows))
        if windows.by_campaign:
            # While the windows that are still open can take their share, so that later data changes no label.
            credited_sales = keep_credited(engine, sales, funnel.relation, windows)
            engine.drop(sales)
            sales = credited_sales
        funnel.narrow(
            "window not closed yet", f"SELECT * FROM {funnel.relation} WHERE day + {windows.last_day} <= {through}"
        )
        funnel.narrow("not a customer that day", customers.among(funnel.relation, days_of(engine, funnel.relation)))
    if product.eligible:
        rule = Expression(product.eligible, f"{warehouse.layout.where(name)}: eligible")
        feature_sources = warehouse.shared_feature_sources | warehouse.product_feature_sources(name, product)
        judged = evaluate_rules(
            warehouse, Spine(funnel.relation, days_of(engine, funnel.relation)), {"ok": rule}, feature_sources
        )
        funnel.narrow("not eligible", f"SELECT {windows.columns} FROM {judged} WHERE ok")
        engine.drop(judged)

    labelled, responded, outcomes = _match_sales(engine, funnel.relation, sales, windows)
    lines = engine.count(f"{purchases.relation} WHERE {purchases.about(keys)}")
    reconciliation = {
        "contacts" if contacts else "customer months": {
            **funnel.lost,
            "a row with a response": responded,
            "a row with no response": funnel.rows - responded,
        },
        "purchases": {**_others(purchases, lines), "a refund": lines - sum(outcomes.values()), **outcomes},
    }
    repeats = repeat_share(purchases, sales)
    engine.drop(sales, funnel.relation)
    return Labels(labelled, reconciliation, repeats, through)


def _match_sales(engine: Engine, rows: str, sales: str, windows: Windows) -> tuple[str, int, dict[str, int]]:
    """The labelled rows, how many of them are responses, and what became of the sales."""
    conditions = {"outside every row's window": windows.holds_sale}
    belongs = windows.holds_sale
    within = "CAST(s.day AS BIGINT)"
    if windows.by_campaign:
        belongs = conditions["for another campaign"] = f"{belongs} AND p.campaign = s.campaign"
        within += f" + {NEVER} * (ROW_NUMBER() OVER (PARTITION BY s.customer, s.day ORDER BY s.t, s.campaign) - 1)"
    stands = conditions["refunded inside its window"] = f"{belongs} AND p.refunded > {windows.closes}"
    series = ", ".join(f"s.{column}" for column in windows.series)
    responses = engine.keep(
        "responses",
        f"SELECT {series}, s.t, MIN(p.t) AS bought FROM {rows} AS s JOIN {sales} AS p ON {stands} GROUP BY {series}, s.t",
    )
    labelled = engine.keep(
        "labelled",
        f"""SELECT s.customer, s.day, s.channel, r.t IS NOT NULL AS label, {within} AS within,
            s.day + {windows.last_day} AS closes
        FROM {rows} AS s LEFT JOIN {responses} AS r ON {windows.same_series("r")} AND s.t = r.t""",
    )
    outcomes = {}
    left = engine.count(sales)
    for heading, condition in conditions.items():
        outcomes[heading] = left - engine.count(f"{sales} AS p SEMI JOIN {rows} AS s ON {condition}")
        left -= outcomes[heading]
    credited = engine.count(f"(SELECT DISTINCT {series}, bought FROM {responses} AS s) AS firsts")
    outcomes |= {"a further purchase in the same window": left - credited, "credited as a response": credited}
    responded = engine.count(responses)
    engine.drop(responses)
    return labelled, responded, outcomes


def _check_campaigns(contacts: Log, purchases: Log, where: str) -> None:
    """Codes that find no contact would turn every response that has one into none."""
    if "campaign" not in purchases.columns:
        return
    if "campaign" not in contacts.columns:
        raise InputError(
            f"{where}: its purchases name a campaign, and its contacts do not. Add `campaign:` under `contacts:`, "
            "or remove it under `purchases:`."
        )
    sent, named = contacts.spellings("campaign"), purchases.spellings("campaign")
    if sent and named and not sent.keys() & named.keys():
        raise InputError(
            f"{where}: no purchase names a campaign that a contact has. {purchases.name} has "
            f"{listing(text for text, _ in named.values())}, and {contacts.name} has "
            f"{listing(text for text, _ in sent.values())}. Make them alike with `columns:`."
        )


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
