"""From the logs to labelled rows, with every contact and purchase counted under one heading."""

from dataclasses import dataclass, replace

from propensity.audience.conditions import evaluate_rules
from propensity.audience.log_gaps import last_day_before_gap, purchase_gaps
from propensity.audience.population import CustomerBase
from propensity.audience.sales import keep_sales, makes_active, owns, repeat_share
from propensity.dataset.from_ledger import experiment_log
from propensity.dataset.windows import Windows, contact_rows, keep_credited, keep_first_contacts, regular_days
from propensity.engines.base import Engine
from propensity.engines.expressions import Expression
from propensity.specs.errors import InputError, listing
from propensity.specs.product import NEVER, Product
from propensity.warehouse.feature_source import Spine
from propensity.warehouse.logs import DAY, Log, day_number
from propensity.warehouse.warehouse import Warehouse, product_keys

# A month has room for only one longer window.
HALF_A_MONTH = 15


@dataclass(frozen=True)
class Labels:
    """A product's labelled rows, and what became of every contact and purchase."""

    # customer, day, channel, label, closes (its window's last day) and within (tells one customer's rows apart).
    # For a product that is valued by spend, `spend` too, which is null where nothing was bought.
    relation: str
    reconciliation: dict[str, dict[str, int]]
    repeat_share: float
    through: int  # the last day whose purchases count


def complete_through(warehouse: Warehouse, product: Product) -> int:
    assert product.purchases is not None
    log, stated = warehouse.log(product.purchases), product.purchases.complete_through
    through = day_number(stated) if stated else log.last_whole_day
    return last_day_before_gap(log, product.purchases, through) if product.goal == "lapse" else through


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
    engine, keys, days = warehouse.engine, product_keys(name, product), product.window_days
    purchases, contacts = (
        warehouse.log(product.purchases),
        warehouse.log(product.contacts) if product.contacts else None,
    )
    if product.objective == "uplift":
        contacts = experiment_log(warehouse, name)
    is_lapse, whole_log = product.goal == "lapse", purchases
    if before is not None:
        purchases = _earlier(purchases, before)
        contacts = contacts and _earlier(contacts, before)
    through = min(complete_through(warehouse, product), (before or 10**6) - 1)
    if contacts:
        if product.objective != "uplift":  # controls have no campaign to name, so there every purchase counts
            _check_campaigns(contacts, purchases, warehouse.layout.where(name))
        windows = Windows.whole_days(days) if is_lapse else Windows.after(contacts, purchases, days)
        funnel = _Funnel(engine, contact_rows(contacts, keys, windows, days))
        funnel.lost = _others(contacts, funnel.rows)
    else:
        windows = Windows.whole_days(days)
        row_days = regular_days(whole_log.first_day, through - days + 1, days)
        population = customers.on_days(product, row_days, scoring=False)
        selects = f"customer, CAST(day AS BIGINT) * {DAY} AS t, day, CAST(NULL AS VARCHAR) AS channel"
        funnel = _Funnel(engine, f"SELECT {selects} FROM ({population}) AS p")
    sales = keep_sales(purchases, keys, windows.timed)

    if windows.differ:
        funnel.narrow("sent after its last day", f"SELECT * FROM {funnel.relation} WHERE last_day >= 0")
    if is_lapse:
        is_active = makes_active(product, windows.opens)
        funnel.narrow("not active", f"SELECT s.* FROM {funnel.relation} AS s SEMI JOIN {sales} AS p ON {is_active}")
        if gaps := purchase_gaps(whole_log, product.purchases, through):
            spoilt = ", ".join(map(str, {gap - earlier for gap in gaps for earlier in range(days)}))
            is_whole = f"day NOT IN ({spoilt}) OR day + {windows.last_day} > {through}"
            funnel.narrow("a gap in the purchase log", f"SELECT * FROM {funnel.relation} WHERE {is_whole}")
    else:
        is_owner = owns(product, windows.opens)
        funnel.narrow("to an owner", f"SELECT s.* FROM {funnel.relation} AS s ANTI JOIN {sales} AS p ON {is_owner}")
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

    spending = _spending(funnel.relation, purchases, keys, windows) if product.is_valued_by_spend else None
    labelled, bought, outcomes = _match_sales(engine, funnel.relation, sales, windows, is_lapse, spending)
    lines = engine.count(f"{purchases.relation} WHERE {purchases.about(keys)}")
    by_outcome = {"a row with a response": bought, "a row with no response": funnel.rows - bought}
    if is_lapse:
        by_outcome = {"a row that lapsed": funnel.rows - bought, "a row that bought again": bought}
    regular_rows = "customer months" if days > HALF_A_MONTH else "customer periods"
    reconciliation = {
        "contacts" if contacts else regular_rows: funnel.lost | by_outcome,
        "purchases": {**_others(purchases, lines), "a refund": lines - sum(outcomes.values()), **outcomes},
    }
    repeats = repeat_share(purchases, sales)
    engine.drop(sales, funnel.relation)
    return Labels(labelled, reconciliation, repeats, through)


def _spending(rows: str, purchases: Log, keys: list[str], windows: Windows) -> str:
    """A query of what was spent in each row's window, less what was refunded in it."""
    columns = "customer, amount, " + ("moment" if windows.timed else f"CAST(day AS BIGINT) * {DAY}") + " AS t"
    belongs = windows.holds_sale
    if windows.by_campaign:
        columns += ", campaign"
        belongs += " AND COALESCE(p.campaign, s.campaign) = s.campaign"
    lines = f"SELECT {columns} FROM {purchases.relation} WHERE {purchases.about(keys)}"
    series = ", ".join(f"s.{column}" for column in windows.series)
    # Rounded, so that the order in which an engine adds them up cannot show.
    return f"""SELECT {series}, s.t, ROUND(SUM(p.amount), 6) AS spend
        FROM {rows} AS s JOIN ({lines}) AS p ON {belongs} GROUP BY {series}, s.t"""


def _match_sales(
    engine: Engine, rows: str, sales: str, windows: Windows, is_lapse: bool, spending: str | None
) -> tuple[str, int, dict[str, int]]:
    """The labelled rows, how many of them have a purchase, and what became of the sales."""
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
    selects = f"s.customer, s.day, s.channel, r.t IS {'NULL' if is_lapse else 'NOT NULL'} AS label, {within} AS within"
    selects += f", s.day + {windows.last_day} AS closes"
    joins = f"LEFT JOIN {responses} AS r ON {windows.same_series('r')} AND s.t = r.t"
    if spending:
        selects += ", CASE WHEN r.t IS NOT NULL THEN m.spend END AS spend"
        joins += f" LEFT JOIN ({spending}) AS m ON {windows.same_series('m')} AND s.t = m.t"
    labelled = engine.keep("labelled", f"SELECT {selects} FROM {rows} AS s {joins}")
    outcomes = {}
    left = engine.count(sales)
    for heading, condition in conditions.items():
        outcomes[heading] = left - engine.count(f"{sales} AS p SEMI JOIN {rows} AS s ON {condition}")
        left -= outcomes[heading]
    credited = engine.count(f"(SELECT DISTINCT {series}, bought FROM {responses} AS s) AS firsts")
    outcomes["a further purchase in the same window"] = left - credited
    outcomes["the first in a window" if is_lapse else "credited as a response"] = credited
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
