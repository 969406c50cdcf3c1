"""What our own committed campaigns offered, as a command's engine sees it."""

from weakref import WeakKeyDictionary

import pyarrow as pa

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
    """In order of date."""
    if warehouse not in _campaigns:
        campaigns = Ledger(warehouse.layout).campaigns()
        _campaigns[warehouse] = sorted(campaigns, key=lambda campaign: campaign.record.date)
    return [campaign for campaign in _campaigns[warehouse] if campaign.record.campaign != except_for]


def offers_of(warehouse: Warehouse, campaign: StoredCampaign) -> str:
    """A relation of the campaign's offers, those that its controls would have had included."""
    relations = _relations.setdefault(warehouse, {})
    name = campaign.record.campaign
    if name not in relations:
        stored = warehouse.engine.parquet("ledger", [campaign.verified(ASSIGNMENTS)])
        # An earlier release may have spelt ids differently: it kept the capitals of e-mail addresses.
        parts = len(campaign.record.customer_id) or 1
        ids = [sql.id_text(sql.key_part("customer", at, parts), pa.string()) for at in range(parts)]
        columns = "product, channel, arm, probability, inside_cutoff, draw_probability, inclusion_probability"
        query = f"SELECT {sql.joined_key(ids)} AS customer, {columns} FROM {stored}"
        relations[name] = warehouse.engine.view("offers", query)
    return relations[name]
