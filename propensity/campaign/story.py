"""One customer's story in a campaign, from what the run recorded."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from propensity.audience.draws import customer_keys
from propensity.engines.sql import KEY_SEPARATOR
from propensity.specs.errors import InputError
from propensity.store.campaign_folder import StoredCampaign
from propensity.store.campaign_record import ARMS, ASSIGNMENTS, AUDIENCE, CampaignRecord

_VERBS = {
    "contact": "gets",
    "explore": "was drawn to explore, and gets at random",
    "control": "is a control, and gets nothing instead of",
}


@dataclass
class CustomerFate:
    """What became of one customer, in sentences and by product and channel."""

    customer: str
    story: list[str]
    arm: str | None
    offers: list[dict[str, Any]]
    products: dict[str, str]
    channels: dict[str, str]


def customer_fate(campaign: StoredCampaign, id: tuple[str, ...]) -> CustomerFate:
    record = campaign.record
    parts = id if len(id) == len(record.customer_id) else tuple(",".join(id).split(","))
    if len(parts) != len(record.customer_id):
        raise InputError(f"Give the customer's {' and '.join(record.customer_id)}, in that order.")
    shown = ", ".join(parts)
    key = _key(parts)
    audience = _rows_of(campaign, AUDIENCE, key)
    cancelled = []
    if record.cancellation:
        cancelled = [f"This campaign was cancelled at {record.cancellation.when}: it was never sent."]
    if not audience:
        absent = f"{shown} was not among this campaign's customers on {record.date}."
        if any(amendment.action == "erase" for amendment in record.amendments):
            absent = f"{absent[:-1]}, or has been erased since."
        return CustomerFate(shown, [*cancelled, absent], None, [], {}, {})

    fate = audience[0]
    arm = ARMS[fate["arm"]]
    offers = _rows_of(campaign, ASSIGNMENTS, key)
    # At the last stage nothing stood in the way, so the choice itself is the reason.
    stages = [*record.stages[:-1], f"not chosen: {_why_not_chosen(arm, offers)}"]
    products = {product: stages[fate[f"stage{at}"]] for at, product in enumerate(record.products)}
    products |= {offer["product"]: _outcome(offer, arm, record) for offer in offers}
    channels = {
        channel or "any channel": record.barriers[fate[f"barrier{at}"]] for at, channel in enumerate(record.channels)
    }
    story = [_sentence(shown, offer, arm, record) for offer in offers] or [f"{shown} is not on this campaign's lists."]
    return CustomerFate(shown, [*cancelled, *story], arm, offers, products, channels)


def _outcome(offer: dict[str, Any], arm: str, record: CampaignRecord) -> str:
    if offer.get("withdrawn"):
        return f"withdrawn: {offer['withdrawn']}"
    if record.cancellation:
        return "cancelled"
    return "held as a control" if arm == "control" else "sent"


def _sentence(shown: str, offer: dict[str, Any], arm: str, record: CampaignRecord) -> str:
    if not (offer.get("withdrawn") or record.cancellation):
        return f"{shown} {_VERBS[arm]} {_describe(offer)}"
    planned = f"{'be a control for' if arm == 'control' else 'get'} {_describe(offer)}"
    if offer.get("withdrawn"):
        return f"{shown} was withdrawn by a recheck at {offer['withdrawn_at']}: {offer['withdrawn']}. They were to {planned}"
    return f"{shown} was to {planned}"


def _key(parts: Sequence[str]) -> str:
    names = [str(at) for at in range(len(parts))]
    return customer_keys(pa.table([[part] for part in parts], names))[0].as_py() or ""


def _rows_of(campaign: StoredCampaign, file: str, key: str) -> list[dict[str, Any]]:
    # An earlier release kept the capitals of e-mail addresses.
    in_any_case = pc.utf8_lower(pc.field("customer")) == pc.utf8_lower(key)
    rows = pq.read_table(campaign.verified(file), filters=in_any_case).to_pylist()
    return [row for row in rows if _key(row.pop("customer").split(KEY_SEPARATOR)) == key]


def _why_not_chosen(arm: str, offers: list[dict[str, Any]]) -> str:
    if arm == "explore":
        return "this customer got a random offer instead"
    return "a better offer won" if offers else "it would not pay its way within the limits"


def _describe(offer: dict[str, Any]) -> str:
    channel = f" by {offer['channel']}" if offer["channel"] else ""
    reasons = f" Reasons: {offer['reasons']}." if offer["reasons"] else ""
    figures = f"probability {offer['probability']:.3g}, expected value {offer['expected_value']:.3g}"
    if offer.get("expected_spend") is not None:
        figures += f", expected spend {offer['expected_spend']:,.2f}"
    return f"{offer['product']}{channel}: {figures}.{reasons}"
