"""Working a committed campaign's rules out again, and withdrawing the offers that they stop by now.

Nothing here looks at an offer's arm, so the controls lose the same kind of customer as the treated.
"""

from collections import Counter
from collections.abc import Iterator
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from propensity.amendments.scrubbing import Traces, open_table
from propensity.amendments.stored_rows import rewrite_parquet, stored_keys
from propensity.audience.offers import offers_of
from propensity.engines import sql
from propensity.specs.campaign import Campaign
from propensity.store.campaign_folder import StoredCampaign
from propensity.store.campaign_record import ASSIGNMENTS, Amendment, CampaignRecord
from propensity.store.layout import Layout
from propensity.store.ledger import Ledger
from propensity.store.lists import list_origin
from propensity.store.outputs import WrittenOutput, written_outputs
from propensity.tables import codes
from propensity.targeting.candidates.recorded import RecordedCandidates
from propensity.targeting.context import RuleContext
from propensity.targeting.delivery.campaign_files import write_send_files
from propensity.targeting.rules import RULE_NAMES
from propensity.targeting.scores import NOT_OFFERED
from propensity.targeting.stops import evaluate
from propensity.warehouse.warehouse import Warehouse

_AT_THE_CAP = RULE_NAMES.index("at the frequency cap")
# These read what is known of a customer today, and buying can change that: `NOT has_tv`, say.
_CHANGED_BY_A_SALE = ("outside the audience", "not eligible")


def stopped_offers(warehouse: Warehouse, campaign: StoredCampaign) -> tuple[pa.Table, list[str]]:
    """The `customer`, `product` and `arm` of each standing offer that is stopped, with its rule's `code`; and notes."""
    record, engine = campaign.record, warehouse.engine
    candidates = RecordedCandidates(warehouse, campaign)
    context = RuleContext(candidates, record.campaign, _rules_by_now(warehouse.layout, record))
    offers = engine.keep(
        "standing",
        f"""SELECT p.position, o.customer, o.product, o.channel, o.arm, o.expected_value
        FROM {offers_of(warehouse, campaign)} AS o JOIN {context.people.relation} AS p ON o.customer = p.customer""",
    )
    stops = f"""SELECT position, product, MIN(code) AS code
        FROM ({" UNION ALL ".join(_stops(context, record, offers))}) AS s GROUP BY position, product"""
    judged = f"""SELECT o.*, s.code FROM {offers} AS o
        LEFT JOIN ({stops}) AS s ON o.position = s.position AND o.product = s.product"""
    if context.room_under_cap:
        # Someone with room for one more contact keeps the better of two offers.
        nth = "ROW_NUMBER() OVER (PARTITION BY j.position, j.code ORDER BY j.expected_value DESC, j.product)"
        judged = f"""SELECT j.customer, j.product, j.arm,
                COALESCE(j.code, CASE WHEN {nth} > r.room THEN {_AT_THE_CAP} END) AS code
            FROM ({judged}) AS j LEFT JOIN {context.room_under_cap} AS r ON j.position = r.position"""
    stopped = engine.fetch(f"SELECT customer, product, arm, code FROM ({judged}) AS j WHERE code IS NOT NULL")
    return stopped, list(dict.fromkeys([*context.notes, *warehouse.sources.notes]))


def _rules_by_now(layout: Layout, record: CampaignRecord) -> Campaign:
    """The campaign as it was committed, with the `audience` and `suppress` that its file has today."""
    committed = Campaign.model_validate(record.spec)
    if record.campaign not in layout.spec_files("campaigns"):
        return committed
    today = layout.campaign(record.campaign)
    return committed.model_copy(update={"audience": today.audience, "suppress": today.suppress})


def _stops(context: RuleContext, record: CampaignRecord, offers: str) -> Iterator[str]:
    """Queries of `position`, `product` and `code`."""
    dropped = [name for name in record.channels if name and not context.warehouse.company.uses_channel(name)]
    yield f"""SELECT position, product, {RULE_NAMES.index(NOT_OFFERED)} AS code
        FROM {offers} WHERE {sql.among("channel", dropped)}"""
    responded = _bought_since(context, record)
    for code, stopped in evaluate(context):
        conditions = ["TRUE"]
        if stopped.product is not None:
            conditions.append(f"o.product = {sql.literal(list(record.products)[stopped.product])}")
        if stopped.channel is not None:
            channel = record.channels[stopped.channel]
            conditions.append(f"o.channel = {sql.literal(channel)}" if channel else "o.channel IS NULL")
        joins = f"SEMI JOIN ({stopped.query}) AS s ON o.position = s.position"
        if RULE_NAMES[code] in _CHANGED_BY_A_SALE and responded:
            joins += f" ANTI JOIN ({responded}) AS b ON o.customer = b.customer AND o.product = b.product"
        yield f"SELECT o.position, o.product, {code} AS code FROM {offers} AS o {joins} WHERE {' AND '.join(conditions)}"


def _bought_since(context: RuleContext, record: CampaignRecord) -> str:
    """A query of `customer` and `product`, for purchases on or after the campaign's day. Empty if no rule needs it."""
    queries = []
    for offering in context.candidates.offerings:
        product = offering.product
        if product.purchases and (product.eligible or (context.spec and context.spec.audience)):
            log = context.warehouse.log(product.purchases)
            about = log.about(codes.keys_of(record.products[offering.name].codes))
            queries.append(
                f"""SELECT customer, {sql.literal(offering.name)} AS product FROM {log.relation}
                WHERE {about} AND day >= {record.day}"""
            )
    return " UNION ALL ".join(queries)


def withdraw(ledger: Ledger, campaign: StoredCampaign, stopped: pa.Table) -> CampaignRecord:
    """The offers stay in the record, marked, so that `why` can tell of them."""
    by_rule = Counter(sorted(stopped["code"].to_pylist()))
    controls = stopped["arm"].to_pylist().count("control")
    amendment = Amendment(
        action="recheck",
        offers=len(stopped) - controls,
        controls=controls,
        by_rule={RULE_NAMES[code]: count for code, count in by_rule.items()},
    )
    record = campaign.record.amended(amendment)
    with ledger.amending(campaign, record) as (folder, rewrite):
        if len(stopped):
            rewrite_parquet(campaign.folder / ASSIGNMENTS, folder / ASSIGNMENTS, partial(_marked, record, stopped))
            record.lists = write_send_files(folder, record)
            traces = Traces(stopped["customer"].to_pylist())
            for output in single_lists(ledger.layout, record):
                table = open_table(output.path)
                for column in output.ids:
                    table.find(column, "a recheck")
                traces.write_without(output.path, table, [output.ids], rewrite.draft_of(output.path))
    return record


def single_lists(layout: Layout, record: CampaignRecord) -> list[WrittenOutput]:
    """The file that `list --commit` wrote for it, if that is still there. It is the one that the user will send."""
    return [output for output in written_outputs(layout) if output.made_from == list_origin(record.campaign)]


def _offer_keys(customers: codes.Cells, products: codes.Cells) -> pa.Array:
    return pc.binary_join_element_wise(codes.plain(customers), codes.plain(products), sql.KEY_SEPARATOR)


def _marked(record: CampaignRecord, stopped: pa.Table, offers: pa.Table) -> pa.Table:
    places = pc.index_in(
        _offer_keys(stored_keys(offers, record.customer_id), offers["product"]),
        _offer_keys(stopped["customer"], stopped["product"]),
    )
    rules = pa.array(RULE_NAMES).take(codes.flat(stopped["code"]).take(places))
    times = codes.null_where(pa.repeat(record.amendments[-1].when, len(offers)), rules.is_null())
    for name, marks in {"withdrawn": rules, "withdrawn_at": times}.items():
        if name in offers.column_names:
            marks = pc.coalesce(codes.plain(offers[name]), marks)
            offers = offers.drop_columns(name)
        offers = offers.append_column(name, marks)
    return offers
