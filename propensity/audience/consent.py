"""Who may be contacted in which channel, whatever the product: reach, opt-outs, the frequency cap, the holdout."""

import re
from collections.abc import Sequence
from datetime import date

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from propensity.audience.conditions import evaluate_rules
from propensity.audience.draws import drawn_below
from propensity.engines import sql
from propensity.engines.expressions import Expression
from propensity.specs.company import Company
from propensity.specs.errors import InputError, listing
from propensity.store.campaign_record import ASSIGNMENTS
from propensity.store.layout import COMPANY_FILE
from propensity.store.ledger import Ledger
from propensity.tables import codes
from propensity.warehouse.feature_source import Spine
from propensity.warehouse.logs import day_number
from propensity.warehouse.matching import example_ids, match_rates
from propensity.warehouse.staging import Needs
from propensity.warehouse.warehouse import Warehouse

PERMITTED, UNREACHABLE, OPTED_OUT, CAPPED, HELD_OUT = range(5)
BARRIERS = {
    UNREACHABLE: "not reachable",
    OPTED_OUT: "opted out",
    CAPPED: "at the frequency cap",
    HELD_OUT: "in the lasting holdout",
}
NO_CAP = 100
# A logged contact this soon after a committed one, for the same product and channel, is that same contact.
SENDING_DAYS = 7
_EVERY_CHANNEL = ("", "all", "any", "allchannels", "everything")


def barriers_in(rows: pa.Table, channels: int) -> NDArray[np.int8]:
    """From rows of `permissions`, by customer and channel: the first thing in the way, or PERMITTED."""
    return np.column_stack([rows[f"barrier{at}"].to_numpy() for at in range(channels)])


def has_policy(company: Company) -> bool:
    reach = any(channel and channel.reachable for channel in company.channels.values())
    return bool(reach or company.opt_outs or company.frequency_cap or company.holdout)


def permissions(
    warehouse: Warehouse,
    customers: str,
    ids: Sequence[str],
    channels: Sequence[str | None],
    day: date,
    campaign: str = "",
) -> tuple[str, list[str]]:
    """A query of `position`, `customer`, the `room` left under the cap and each channel's barrier; and notes.

    `customers` is a relation of `customer`, `day` and `position`.
    """
    company, notes = warehouse.company, list[str]()
    rules = {
        f"reach{at}": Expression(spec.reachable, f"{COMPANY_FILE}: channels.{channel}.reachable")
        for at, channel in enumerate(channels)
        if (spec := company.channel(channel)) and spec.reachable
    }
    rows = (
        evaluate_rules(warehouse, Spine(customers, [day_number(day)]), rules, warehouse.shared_feature_sources)
        if rules
        else customers
    )
    refusals = _refusals(warehouse, customers, ids, channels, notes)
    cap = company.frequency_cap
    room = f"GREATEST(LEAST({cap.contacts} - COALESCE(r.contacts, 0), {NO_CAP}), 0)" if cap else str(NO_CAP)
    barriers = [
        f"""CAST(CASE WHEN NOT {f"reach{at}" if f"reach{at}" in rules else "TRUE"} THEN {UNREACHABLE}
            WHEN {f"o.refused{at}" if refusals else "FALSE"} THEN {OPTED_OUT} WHEN {room} = 0 THEN {CAPPED}
            WHEN {drawn_below("s.customer", "holdout", company.holdout)} THEN {HELD_OUT}
            ELSE {PERMITTED} END AS TINYINT) AS barrier{at}"""
        for at in range(len(channels))
    ]
    joins = f"LEFT JOIN ({refusals}) AS o ON s.customer = o.customer " if refusals else ""
    joins += f"LEFT JOIN ({_recent(warehouse, day, cap.days, campaign)}) AS r ON s.customer = r.customer" if cap else ""
    selects = f"s.position, s.customer, CAST({room} AS TINYINT) AS room, {', '.join(barriers)}"
    return f"SELECT {selects} FROM {rows} AS s {joins}", notes


def _letters(channel: str | None) -> str:
    """Consent errs toward matching: "E-Mail" is "email"."""
    return re.sub(r"[\W_]", "", channel or "").lower()


def _refusals(
    warehouse: Warehouse, customers: str, ids: Sequence[str], channels: Sequence[str | None], notes: list[str]
) -> str | None:
    """A query of customer, and for each channel whether they have opted out of it."""
    engine, company = warehouse.engine, warehouse.company
    if not company.opt_outs:
        return None
    spec, *others = company.opt_outs
    if others or spec.id or spec.by or spec.channels:
        raise InputError(f"{COMPANY_FILE}: opt_outs: this command takes one source, keyed by the customer id.")
    relation = warehouse.sources.open(spec, Needs([*ids, *([spec.channel] if spec.channel else [])]))
    channel = f"COALESCE({relation.key([spec.channel], '`opt_outs.channel`')}, '')" if spec.channel else "''"
    rows = engine.keep(
        "opt_outs",
        f"SELECT {relation.key(ids, 'the customer id')} AS id, {channel} AS channel FROM {relation.relation}",
    )
    own, audience = (spec.label, f"SELECT id FROM {rows}"), ("the customers", f"SELECT customer AS id FROM {customers}")
    listed, _, matched = match_rates(engine, own, audience)
    if not listed:
        raise InputError(
            f"{spec.label}: the opt-out list is empty, so no list was written. Restore it, or remove `opt_outs:`."
        )
    # A small audience may hold nobody who opted out; the company's other data then shows that the ids are right.
    if not matched and not any(
        match_rates(engine, own, other)[2] for other in warehouse.known_ids(company.contacts, company.purchases)
    ):
        raise InputError(
            f"{spec.label}: the opt-out list matches nobody, so no list was written. It has ids like "
            f"{example_ids(engine, own)}, and the customers have {example_ids(engine, audience)}. Make them agree."
        )
    # One cell may name several channels.
    named = {
        text: {_letters(part) for part in re.split(r"[,;/|]", text)}
        for (text,) in engine.rows(f"SELECT DISTINCT channel FROM {rows}")
    }
    known = {*_EVERY_CHANNEL, *map(_letters, [*channels, *company.channels])}
    if unknown := sorted(text for text, parts in named.items() if not parts & known):
        notes.append(
            f"{spec.label}: names channels that are not offered here, and so stop nothing: {listing(unknown)}."
        )
    refused = [
        sql.among(
            "channel",
            (
                text
                for text, parts in named.items()
                if not name or parts <= {*_EVERY_CHANNEL} or parts & {_letters(name), "all"}
            ),
        )
        for name in channels
    ]
    selects = ", ".join(f"BOOL_OR({test}) AS refused{at}" for at, test in enumerate(refused))
    return f"SELECT id AS customer, {selects} FROM {rows} GROUP BY id"


def _recent(warehouse: Warehouse, day: date, days: int, campaign: str) -> str:
    """A query of customer and their number of contacts: those logged, and those committed and not yet in the log."""
    engine, layout, today = warehouse.engine, warehouse.layout, day_number(day)
    specs = [
        warehouse.company.contacts,
        *(layout.product_terms(name).contacts for name in layout.spec_files("products")),
    ]
    logs = {(log := warehouse.log(spec)).relation: log for spec in specs if spec}.values()
    selects = [
        "SELECT customer, day, "
        + ", ".join(
            name if name in log.columns else f"CAST(NULL AS VARCHAR) AS {name}" for name in ("product", "channel")
        )
        + f" FROM {log.relation} WHERE day >= {today - days} AND day <= {today}"
        for log in logs
    ]
    nothing = pa.table({"customer": [], "day": [], "product": [], "channel": []}, _CONTACTS)
    # Two products may read one log through different filters.
    logged = engine.keep("logged", " UNION ".join(selects) or f"SELECT * FROM {engine.table('nothing', nothing)}")
    counts = [f"SELECT customer FROM {logged}"]
    # A campaign committed for a later day counts too: this one must not push that one over the cap.
    for committed in Ledger(layout).campaigns():
        sent = committed.record
        if abs(sent.day - today) > days or sent.campaign == campaign:
            continue
        same = f"l.day >= {sent.day} AND l.day <= {sent.day + SENDING_DAYS} AND COALESCE(l.channel = c.channel, TRUE)"
        pairs = [(name, key) for name, terms in sent.products.items() for key in codes.keys_of(terms.codes)]
        known_as = engine.table("codes", pa.table(list(zip(*pairs, strict=True)), ["name", "code"]))
        stored = engine.parquet("ledger", [committed.verified(ASSIGNMENTS)])
        ledger = engine.view(
            "sent",
            f"SELECT customer, product, LOWER(channel) AS channel FROM {stored} WHERE arm <> 'control'",
        )
        in_log = f"SELECT l.*, k.name FROM {logged} AS l JOIN {known_as} AS k ON COALESCE(l.product = k.code, TRUE)"
        counts.append(
            f"SELECT c.customer FROM {ledger} AS c ANTI JOIN ({in_log}) AS l "
            f"ON l.customer = c.customer AND l.name = c.product AND {same}"
        )
    return f"SELECT customer, COUNT(*) AS contacts FROM ({' UNION ALL '.join(counts)}) AS u GROUP BY customer"


_CONTACTS = pa.schema({"customer": pa.string(), "day": pa.int32(), "product": pa.string(), "channel": pa.string()})
