"""Counting contacts where the log and the ledger may each hold the same one."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

import pyarrow as pa

from propensity.audience.log_sources import ContactLog
from propensity.audience.offers import SENDING_DAYS, offers_of
from propensity.engines import sql
from propensity.engines.base import Engine
from propensity.specs.channels import channel_key
from propensity.store.campaign_folder import StoredCampaign
from propensity.tables import codes
from propensity.warehouse.warehouse import Warehouse

_UNKNOWN = "CAST(NULL AS VARCHAR)"


def count_contacts(
    warehouse: Warehouse,
    logs: Sequence[ContactLog],
    campaigns: Sequence[StoredCampaign],
    excepted: Sequence[StoredCampaign],
    first: int,
    last: int,
) -> str:
    """A query of `customer` and `contacts`: those logged from the first day to the last, and the campaigns' offers.

    Logged contacts that may be those of the `excepted` campaigns are left out.
    """
    logged = " UNION ALL ".join(_logged(warehouse, log, first, last) for log in logs)
    if logged and excepted:
        logged = _without_contacts_of(warehouse, logged, excepted)
    offered = _offered(warehouse, campaigns, "arm <> 'control'")
    counted = [f"SELECT customer, 1 AS contacts FROM ({rows}) AS r" for rows in (logged, offered) if rows]
    if not counted:
        return f"SELECT {_UNKNOWN} AS customer, 0 AS contacts LIMIT 0"
    if logged and offered:
        pairs = _possible_pairs(warehouse.engine, logged, offered, campaigns)
        counted += [f"SELECT customer, -1 AS contacts FROM {same}" for same in _one_to_one(warehouse.engine, pairs)]
    total = "CAST(SUM(contacts) AS BIGINT) AS contacts"
    return f"SELECT customer, {total} FROM ({' UNION ALL '.join(counted)}) AS u GROUP BY customer"


def _logged(warehouse: Warehouse, source: ContactLog, first: int, last: int) -> str:
    log = warehouse.log(source.spec)
    only_product = sql.literal(source.product_key) if source.product_key else _UNKNOWN
    product = "product" if "product" in log.columns else only_product
    channel = "channel_text" if "channel" in log.columns else _UNKNOWN
    return f"""SELECT customer, day, {product} AS product, {channel} AS channel FROM {log.relation}
        WHERE customer IS NOT NULL AND day >= {first} AND day <= {last}"""


def _offered(warehouse: Warehouse, campaigns: Sequence[StoredCampaign], condition: str) -> str:
    return " UNION ALL ".join(
        f"""SELECT customer, {number} AS campaign, {campaign.record.day} AS day, product, channel
        FROM {offers_of(warehouse, campaign)} WHERE {condition}"""
        for number, campaign in enumerate(campaigns)
    )


def _without_contacts_of(warehouse: Warehouse, logged: str, campaigns: Sequence[StoredCampaign]) -> str:
    """Controls lose the same rows as the treated would, or the cap would stop more of one arm than of the other."""
    pairs = _possible_pairs(warehouse.engine, logged, _offered(warehouse, campaigns, "TRUE"), campaigns)
    return f"""SELECT l.* FROM ({logged}) AS l ANTI JOIN {pairs} AS p ON l.customer = p.customer AND l.day = p.day
        AND l.product IS NOT DISTINCT FROM p.product AND l.channel IS NOT DISTINCT FROM p.channel"""


def _channel_key(column: str, names: Iterable[str | None]) -> str:
    """SQL for `channel_key`, over the few names that occur. It is null for a missing name."""
    spellings = defaultdict[str, list[str]](list)
    for name in sorted(filter(None, set(names))):
        spellings[channel_key(name)].append(name)
    cases = [f"WHEN {sql.among(column, alike)} THEN {sql.literal(key)}" for key, alike in spellings.items() if key]
    return f"CASE {' '.join(cases)} END" if cases else _UNKNOWN


def _possible_pairs(engine: Engine, logged: str, offered: str, campaigns: Sequence[StoredCampaign]) -> str:
    """A relation of `customer`, `offer` and `contact`, with the contact's `day`, `product` and `channel`.

    Offers and contacts are numbered, for each customer, as they are to be paired.
    """
    known_as = [
        {"campaign": number, "product": name, "code": code}
        for number, campaign in enumerate(campaigns)
        for name, terms in campaign.record.products.items()
        for code in codes.keys_of(terms.contact_codes(name))
    ]
    product_codes = engine.table("codes", pa.Table.from_pylist(known_as))
    logged_channels = [name for (name,) in engine.rows(f"SELECT DISTINCT channel FROM ({logged}) AS l")]
    offered_channels = [name for campaign in campaigns for name in campaign.record.channels]
    # A row that does not say its product or channel could be any offer, so it is used last.
    vagueness = "CAST(product IS NULL AS INTEGER) + CAST(channel IS NULL AS INTEGER)"
    query = f"""
        WITH logged_contacts AS (
            SELECT customer, day, product, channel, {_channel_key("channel", logged_channels)} AS channel_key,
                ROW_NUMBER() OVER (PARTITION BY customer ORDER BY {vagueness}, day, product, channel) AS contact
            FROM ({logged}) AS l
        ), sent_offers AS (
            SELECT customer, campaign, day, product, {_channel_key("channel", offered_channels)} AS channel_key,
                ROW_NUMBER() OVER (PARTITION BY customer ORDER BY day, campaign, product) AS offer
            FROM ({offered}) AS o
        )
        SELECT DISTINCT o.customer, o.offer, l.contact, l.day, l.product, l.channel
        FROM sent_offers AS o
        JOIN {product_codes} AS k ON k.campaign = o.campaign AND k.product = o.product
        JOIN logged_contacts AS l ON l.customer = o.customer
        WHERE l.day >= o.day AND l.day <= o.day + {SENDING_DAYS}
            AND COALESCE(l.product = k.code, TRUE) AND COALESCE(l.channel_key = o.channel_key, TRUE)"""
    return engine.keep("pairs", query)


def _one_to_one(engine: Engine, pairs: str) -> list[str]:
    """Relations of pairs, in which no offer and no logged contact occurs twice.

    Each round settles the pairs that are the first choice of both. Most often one round settles all.
    """
    settled = []
    while engine.count(pairs):
        firsts = f"""SELECT *, MIN(contact) OVER (PARTITION BY customer, offer) AS first_contact,
            MIN(offer) OVER (PARTITION BY customer, contact) AS first_offer FROM {pairs}"""
        same = engine.keep(
            "same",
            f"SELECT customer, offer, contact FROM ({firsts}) AS f WHERE contact = first_contact AND offer = first_offer",
        )
        settled.append(same)
        remaining = f"""SELECT p.* FROM {pairs} AS p
            ANTI JOIN {same} AS a ON p.customer = a.customer AND p.offer = a.offer
            ANTI JOIN {same} AS b ON p.customer = b.customer AND p.contact = b.contact"""
        earlier, pairs = pairs, engine.keep("pairs", remaining)
        engine.drop(earlier)
    return settled
