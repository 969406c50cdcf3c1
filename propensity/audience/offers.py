"""What our own committed campaigns offered, as a command's engine sees it.

Every reader of the ledger comes here, where cancelled campaigns and withdrawn offers stop counting.
"""

from weakref import WeakKeyDictionary

import pyarrow as pa
import pyarrow.parquet as pq

from propensity.engines import sql
from propensity.store.campaign_folder import StoredCampaign
from propensity.store.campaign_record import ASSIGNMENTS
from propensity.store.ledger import Ledger
from propensity.warehouse.warehouse import Warehouse

# A logged contact this soon after a committed one, for the same product and channel, is that same contact.
SENDING_DAYS = 7

# Fifty products of one command read the ledger, and verify each campaign's file, once.
_campaigns = WeakKeyDictionary[Warehouse, list[StoredCampaign]]()
_relations = WeakKeyDictionary[Warehouse, dict[str, str]]()


def committed_campaigns(warehouse: Warehouse, except_for: str = "") -> list[StoredCampaign]:
    """In order of date. `except_for` leaves out one campaign, and those that were planned around it."""
    if warehouse not in _campaigns:
        campaigns = [campaign for campaign in Ledger(warehouse.layout).campaigns() if not campaign.record.cancellation]
        _campaigns[warehouse] = sorted(campaigns, key=lambda campaign: campaign.record.date)
    campaigns = _campaigns[warehouse]
    excepted = next((campaign.record for campaign in campaigns if campaign.record.campaign == except_for), None)
    return [campaign for campaign in campaigns if not excepted or campaign.record.precedes(excepted)]


def stored_customer(campaign: StoredCampaign) -> str:
    """SQL for the `customer` of a campaign's files. An earlier release kept the capitals of e-mail addresses."""
    parts = len(campaign.record.customer_id) or 1
    return sql.joined_key([sql.id_text(sql.key_part("customer", at, parts), pa.string()) for at in range(parts)])


def offers_of(warehouse: Warehouse, campaign: StoredCampaign) -> str:
    """A relation of the offers that stand, those that its controls would have had included.

    `unit` is what the arms were drawn by: the customer, or their `one_per` value.
    """
    relations = _relations.setdefault(warehouse, {})
    name = campaign.record.campaign
    if name not in relations:
        path = campaign.verified(ASSIGNMENTS)
        present = pq.read_schema(path).names
        unit = "COALESCE(CAST(unit AS VARCHAR), CAST(customer AS VARCHAR))" if "unit" in present else "customer"
        stands = "withdrawn IS NULL" if "withdrawn" in present else "TRUE"
        columns = (
            "product, channel, arm, probability, expected_value, inside_cutoff, draw_probability, inclusion_probability"
        )
        spend = "expected_spend" if "expected_spend" in present else "CAST(NULL AS DOUBLE)"
        query = f"""SELECT {stored_customer(campaign)} AS customer, {unit} AS unit, {columns}, {spend} AS expected_spend
            FROM {warehouse.engine.parquet("ledger", [path])} WHERE {stands}"""
        relations[name] = warehouse.engine.view("offers", query)
    return relations[name]
