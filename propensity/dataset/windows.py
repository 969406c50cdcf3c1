"""Response windows: how long each is, which contacts open one, and whose a purchase is where they overlap."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
from dateutil.relativedelta import relativedelta

from propensity.engines.base import Engine
from propensity.specs.product import LONGEST_WINDOW
from propensity.warehouse.logs import DAY, Log, day_date, day_number

# Rows that are closer together than this have nearly the same features, and only cost time.
FEWEST_DAYS_APART = 7


@dataclass(frozen=True)
class Windows:
    """SQL about the window of a row `s`. What is the same for every row is a constant, and takes no column."""

    timed: bool  # if not, every time is a midnight
    opens: str  # the first instant at which a purchase counts
    span: str  # from the row's `t` to the last such instant
    last_day: str  # counted from the row's day
    by_campaign: bool = False  # the rows have `campaign`, and only one campaign's windows exclude each other

    @classmethod
    def whole_days(cls, days: int) -> Windows:
        """From the start of the row's day."""
        return cls(False, "s.t", str(days * DAY - 1), str(days - 1))

    @classmethod
    def after(cls, contacts: Log, purchases: Log, days: int) -> Windows:
        # Unless both logs have times, nobody can say which came first within a day, and whole days are compared.
        timed = contacts.has_times and purchases.has_times
        span, last_day = ("span", "last_day") if "until_day" in contacts.columns else (str(days * DAY), str(days))
        by_campaign = "campaign" in contacts.columns and "campaign" in purchases.columns
        return cls(timed, f"s.t + {int(timed)}", span, last_day, by_campaign)

    @property
    def differ(self) -> bool:
        return not self.span.isdigit()

    @property
    def series(self) -> list[str]:
        """The columns that rows share if one can be a reminder of another."""
        return ["customer", "campaign"] if self.by_campaign else ["customer"]

    @property
    def columns(self) -> str:
        return ", ".join([*self.series, "t", "day", "channel", *(["span", "last_day"] if self.differ else [])])

    @property
    def closes(self) -> str:
        return f"s.t + {self.span}"

    @property
    def holds_sale(self) -> str:
        """A join condition: the sale `p` falls inside the window."""
        return f"p.customer = s.customer AND p.t >= {self.opens} AND p.t <= {self.closes}"

    def same_series(self, other: str) -> str:
        return " AND ".join(f"s.{column} = {other}.{column}" for column in self.series)


def regular_days(first: int, last: int, window_days: int) -> list[int]:
    """The days of rows that no contact opens: the first of each month, and later ones whose windows fit in it.

    They start with the first whole month from `first` on: before it, nobody could be seen to buy.
    """
    month = day_date(first - 1) + relativedelta(months=1, day=1)
    days: list[int] = []
    while (start := day_number(month)) <= last:
        month += relativedelta(months=1)
        latest = max(day_number(month) - window_days, start)
        days += range(start, min(latest, last) + 1, max(window_days, FEWEST_DAYS_APART))
    return days


def contact_rows(contacts: Log, keys: list[str], windows: Windows, days: int) -> str:
    """A query of `windows.columns`. A contact with no last day, or with one that stands for never, gets `days`."""
    clock = "moment" if windows.timed else f"CAST(day AS BIGINT) * {DAY}"
    channel = "channel" if "channel" in contacts.columns else "CAST(NULL AS VARCHAR)"
    selects = ["customer", f"{clock} AS t", "day", f"{channel} AS channel"]
    if windows.by_campaign:
        selects.append("COALESCE(campaign, '') AS campaign")
    if windows.differ:
        is_stated = f"until_day - day <= {LONGEST_WINDOW}"
        span = "until_moment - moment" if windows.timed else f"CAST(until_day - day AS BIGINT) * {DAY}"
        selects.append(f"CASE WHEN {is_stated} THEN {span} ELSE {days * DAY} END AS span")
        selects.append(f"CASE WHEN {is_stated} THEN until_day - day ELSE {days} END AS last_day")
    return f"SELECT {', '.join(selects)} FROM {contacts.relation} WHERE {contacts.about(keys)}"


def keep_first_contacts(engine: Engine, contacts: str, windows: Windows) -> str:
    """The contacts that no earlier row's window holds.

    A contact long after the last one always opens a window. Runs of closer ones have to be walked in order.
    """
    series = ", ".join(windows.series)
    order = "t, channel NULLS LAST"
    lists = "LIST_SORT(ARRAY_AGG(t)) AS times"
    if windows.differ:
        longest = engine.rows(f"SELECT COALESCE(MAX(span), 0) AS span FROM {contacts}")[0][0]
        order += ", span DESC"
        lists += ", LIST_SORT(ARRAY_AGG(STRUCT_PACK(t := t, span := span))) AS spans"
    else:
        longest = int(windows.span)
    spaced = engine.keep(
        "spaced", f"SELECT *, t - LAG(t) OVER (PARTITION BY {series} ORDER BY {order}) AS gap FROM {contacts}"
    )
    close = f"SELECT DISTINCT {series} FROM {spaced} WHERE gap <= {longest}"
    runs = f"""
        SELECT {series}, {lists} FROM {spaced} AS s SEMI JOIN ({close}) AS c ON {windows.same_series("c")}
        WHERE gap IS NULL OR gap > 0 GROUP BY {series}"""
    schema = pa.schema(dict.fromkeys(windows.series, pa.string()) | {"t": pa.int64()})
    opening = engine.map("opening", runs, partial(_openers, windows.series, longest), schema)
    first = engine.keep(
        "first",
        f"""SELECT {windows.columns} FROM {spaced} WHERE gap IS NULL OR gap > {longest}
        UNION ALL
        SELECT {windows.columns} FROM (SELECT * FROM {spaced} WHERE gap > 0 AND gap <= {longest}) AS s
        SEMI JOIN {opening} AS o ON {windows.same_series("o")} AND s.t = o.t""",
    )
    engine.drop(spaced, opening)
    return first


def _openers(series: list[str], longest: int, batch: pa.Table) -> pa.Table:
    lists = batch["times"].combine_chunks()
    times = lists.flatten().to_numpy()
    has_spans = "spans" in batch.column_names
    closes = times + (batch["spans"].combine_chunks().flatten().field("span").to_numpy() if has_spans else longest)
    lengths = lists.value_lengths().to_numpy()
    starts = np.cumsum(lengths) - lengths
    open_until = closes[starts].copy()
    opens = np.zeros(len(times), bool)
    customers = np.arange(len(lengths))
    for place in range(1, lengths.max()):  # every customer's second contact, then every third, and so on
        customers = customers[lengths[customers] > place]
        at = starts[customers] + place
        opens[at] = times[at] > open_until[customers]
        open_until[customers] = np.where(opens[at], closes[at], open_until[customers])
    openers = batch.select(series).take(np.repeat(np.arange(len(lengths)), lengths)[opens])
    return openers.append_column("t", pa.array(times[opens]))


def keep_credited(engine: Engine, sales: str, rows: str, windows: Windows) -> str:
    """The sales, with those that name no campaign given that of the earliest window that holds them."""
    ranked = f"""
        SELECT p.customer, p.t, s.campaign, ROW_NUMBER() OVER (PARTITION BY p.customer, p.t ORDER BY s.t, s.campaign) AS n
        FROM {sales} AS p JOIN {rows} AS s ON {windows.holds_sale} WHERE p.campaign IS NULL"""
    return engine.keep(
        "credited",
        f"""SELECT p.customer, p.day, p.t, p.refunded, COALESCE(p.campaign, e.campaign) AS campaign FROM {sales} AS p
        LEFT JOIN (SELECT * FROM ({ranked}) AS r WHERE n = 1) AS e ON p.customer = e.customer AND p.t = e.t""",
    )
