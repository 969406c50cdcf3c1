"""Who bought what a campaign offered: from the purchase log, or from a file of buyers."""

from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.compute as pc

from propensity.audience.id_file import listed_ids
from propensity.audience.log_gaps import purchase_gaps
from propensity.audience.offers import offers_of, stored_customer
from propensity.audience.sales import keep_sales
from propensity.campaign.figures import OpenWindow
from propensity.consent.spellings import pair_ids
from propensity.dataset.labels import complete_through
from propensity.dataset.target import is_response
from propensity.engines import sql
from propensity.specs.errors import InputError, LateDataError, listing
from propensity.specs.fields import parse_day
from propensity.store.campaign_folder import StoredCampaign
from propensity.store.campaign_record import AUDIENCE, CampaignRecord
from propensity.tables import codes
from propensity.tables.typed import TypedReader
from propensity.warehouse.logs import DAY, day_date
from propensity.warehouse.matching import FEWEST_TO_JUDGE, LEAST_MATCH, check_match, example_ids, match_rates
from propensity.warehouse.warehouse import Warehouse

# A shorter list may by chance hold next to no buyers.
FEWEST_TO_MATCH = 5_000


@dataclass
class Buyers:
    """Those who bought each product inside its window."""

    by_product: dict[str, str] = field(default_factory=dict)  # queries of `customer`, each once
    spending: dict[str, str] = field(
        default_factory=dict
    )  # queries of `customer` and `spend`, where it is needed and known
    waiting: dict[str, OpenWindow] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)


def logged_buyers(warehouse: Warehouse, campaign: StoredCampaign) -> Buyers:
    record, buyers = campaign.record, Buyers()
    for name, terms in record.products.items():
        product = warehouse.layout.product_terms(name)
        if product.purchases is None:
            raise InputError(
                f'A readout needs to see who bought "{name}". Name a file of their ids with --outcomes FILE. '
                "For a product built from logs, `purchases:` in propensity.yaml serves too."
            )
        closes = day_date(terms.last_day(record.day))
        through = day_date(complete_through(warehouse, product))
        if through < closes:
            buyers.waiting[name] = OpenWindow(window_closes=str(closes), purchases_complete_through=str(through))
            continue
        log = warehouse.log(product.purchases)
        if not buyers.by_product:
            listed = "the lists", f"SELECT customer AS id FROM {offers_of(warehouse, campaign)}"
            check_match(warehouse.engine, log.side, listed, fewest=FEWEST_TO_MATCH)
        last_day, keys = terms.last_day(record.day), codes.keys_of(terms.codes)
        buyers.by_product[name] = f"""SELECT DISTINCT customer FROM {keep_sales(log, keys)}
            WHERE day >= {record.day} AND day <= {last_day} AND refunded > {last_day * DAY}"""
        if terms.is_valued_by_spend and "amount" in log.columns:
            buyers.spending[name] = f"""SELECT customer, COALESCE(ROUND(SUM(amount), 6), 0) AS spend FROM {log.relation}
                WHERE {log.about(keys)} AND day >= {record.day} AND day <= {last_day} GROUP BY customer"""
        gaps = purchase_gaps(log, product.purchases, last_day) if terms.is_lapse else []
        if missing := [day for day in gaps if day >= record.day]:
            raise LateDataError(
                f"{log.name}: has next to no purchases from {day_date(missing[0])} to {day_date(missing[-1])}, inside "
                f'the window of "{name}", so customers who stayed would seem to have lapsed. Restore those days.'
            )
    return buyers


def listed_buyers(warehouse: Warehouse, campaign: StoredCampaign, reader: TypedReader) -> Buyers:
    """Every row is a sale, unless its product, its date or its outcome says otherwise."""
    record, engine, where = campaign.record, warehouse.engine, reader.table.name
    rows, first_line = _read_sales(warehouse, record, reader)
    sales, warnings = _matched_sales(warehouse, campaign, rows, first_line, where)
    buyers = Buyers(warnings=[*reader.table.notes, *warnings, *_check_products(rows, record, where)])
    _check_unnamed_products(warehouse, campaign, sales, where)
    for name, terms in record.products.items():
        is_product = sql.among("product", codes.keys_of([name, *terms.codes])) if terms.codes else "TRUE"
        in_window = f"day >= {record.day} AND day <= {terms.last_day(record.day)}"
        of_product = f"FROM {sales} WHERE COALESCE({is_product}, TRUE)"
        buyers.by_product[name] = f"SELECT DISTINCT customer {of_product} AND COALESCE({in_window}, TRUE)"
        closes = day_date(terms.last_day(record.day))
        if outside := engine.count(f"(SELECT customer {of_product} AND NOT ({in_window})) AS s"):
            buyers.warnings.append(
                f'{where}: {outside:,} rows are dated outside the window of "{name}", {record.date} to {closes}, '
                "and were left out."
            )
        if closes >= parse_day("today", warehouse.company.timezone):
            buyers.warnings.append(f'The window of "{name}" is open until {closes}, so its figures may still grow.')
    return buyers


def _read_sales(warehouse: Warehouse, record: CampaignRecord, reader: TypedReader) -> tuple[pa.Table, str | None]:
    """A table of `id`, `product` and `day`, of which the last two may be null; and the file's line that may be an id."""
    table, purchases = reader.table, warehouse.company.purchases
    ids, first_line = listed_ids(table, [record.customer_id, warehouse.company.customer_id])
    columns = {"id": ids, "product": pa.nulls(len(ids), pa.string()), "day": pa.nulls(len(ids), pa.int32())}
    if product := table.lookup("product") or table.lookup((purchases and purchases.product) or "product"):
        columns["product"] = codes.code_keys(table.read([product])[product])
    if time := table.lookup("date") or table.lookup(purchases.time if purchases else "date"):
        moments = reader.moments(time, table.read([time])[time])
        columns["day"] = pc.local_timestamp(moments).cast(pa.date32()).cast(pa.int32())
    rows = pa.table(columns)
    spec = warehouse.layout.product_terms(next(iter(record.products))).table if len(record.products) == 1 else None
    if spec and (target := table.lookup(spec.target)):
        cells = table.read([target])[target]
        # A file of buyers alone may still have the column, with the one value.
        if len(pc.unique(codes.code_keys(cells))) > 1:
            rows = rows.filter(is_response(cells, spec.positive))
    return rows.filter(rows["id"].is_valid()), first_line


def _matched_sales(
    warehouse: Warehouse, campaign: StoredCampaign, rows: pa.Table, first_line: str | None, where: str
) -> tuple[str, list[str]]:
    """A relation of `customer`, `product` and `day`, with ids spelt as the campaign spells them."""
    engine = warehouse.engine
    listed = len(pc.unique(rows["id"]))
    if first_line:
        rows = pa.concat_tables([rows, pa.Table.from_pylist([{"id": first_line}], rows.schema)])
    sales = engine.table("sales", rows)
    audience = engine.parquet("audience", [campaign.verified(AUDIENCE)])
    known = "the campaign", f"SELECT {stored_customer(campaign)} AS id FROM {audience}"
    pairs = pair_ids(engine, f"SELECT id FROM {sales}", known[1], len(campaign.record.customer_id) or 1).pairs
    # A spelling that could be either of two customers credits neither.
    certain = engine.keep(
        "buyers", f"SELECT wanted, MIN(known) AS customer FROM ({pairs}) AS p GROUP BY wanted HAVING COUNT(*) = 1"
    )
    matched = engine.count(certain)
    strangers = (
        where,
        f"""SELECT s.id FROM {sales} AS s ANTI JOIN {certain} AS c ON s.id = c.wanted
        WHERE s.id <> {sql.literal(first_line or "")}""",
    )
    if not listed and not matched:
        raise InputError(f"{where}: names nobody who bought. Export the buyers' ids again.")
    if not matched or matched < LEAST_MATCH * min(listed, campaign.record.outlook.customers):
        raise InputError(
            f"{where}: only {matched:,} of its {listed:,} ids are this campaign's customers. It has ids like "
            f"{example_ids(engine, strangers)}, and the campaign has {example_ids(engine, known)}. Make them agree."
        )
    warnings = []
    if unmatched := engine.count(f"(SELECT DISTINCT id FROM ({strangers[1]}) AS s) AS u"):
        warnings.append(
            f"{where}: {unmatched:,} of its {listed:,} ids match none of this campaign's customers, and were left out."
        )
    offers = f"SELECT customer AS id FROM {offers_of(warehouse, campaign)} WHERE arm <> 'control'"
    _, sent, bought = match_rates(engine, (where, f"SELECT customer AS id FROM {certain}"), ("the lists", offers))
    if sent >= FEWEST_TO_JUDGE and bought == sent and rows["day"].null_count == len(rows):
        raise InputError(f"{where}: names everyone who was contacted. Keep only the rows of those who bought.")
    query = f"SELECT c.customer, s.product, s.day FROM {sales} AS s JOIN {certain} AS c ON s.id = c.wanted"
    return engine.keep("sales", query), warnings


def _check_products(rows: pa.Table, record: CampaignRecord, where: str) -> list[str]:
    offered = [code for name, terms in record.products.items() for code in (name, *terms.codes)]
    named = rows["product"].drop_null()
    others = named.filter(pc.invert(codes.is_among(named, codes.keys_of(offered))))
    if not len(others) or not all(terms.codes for terms in record.products.values()):  # any purchase may count
        return []
    shown = listing(sorted(pc.unique(others).to_pylist()))
    if len(others) == len(rows):
        raise InputError(
            f"{where}: names the products {shown}, and the campaign offered {listing(dict.fromkeys(offered))}. "
            "Make them agree."
        )
    return [f"{where}: {len(others):,} rows are of products that were not offered ({shown}), and were left out."]


def _check_unnamed_products(warehouse: Warehouse, campaign: StoredCampaign, sales: str, where: str) -> None:
    """One sale would count once for each of the customer's offers."""
    doubtful = f"""SELECT o.customer FROM {offers_of(warehouse, campaign)} AS o
        SEMI JOIN (SELECT customer FROM {sales} WHERE product IS NULL) AS s ON o.customer = s.customer
        GROUP BY o.customer HAVING COUNT(*) > 1"""
    if count := warehouse.engine.count(f"({doubtful}) AS d"):
        raise InputError(
            f"{where}: does not say what was bought by {count:,} customers who had several offers. "
            'Give each row its product, in a column "product".'
        )
