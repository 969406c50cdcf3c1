"""What a campaign earned: those contacted against the controls, as they were assigned."""

from datetime import date, timedelta
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from propensity.audience.offers import offers_of
from propensity.audience.sales import keep_sales
from propensity.campaign.figures import (
    MISMATCH,
    ArmComparison,
    CampaignFigures,
    OpenWindow,
    ProductFigures,
    Recall,
    conclude,
    uplift_figures,
)
from propensity.dataset.labels import complete_through
from propensity.engines import sql
from propensity.evaluation.experiments import rate_difference, share_p_value
from propensity.evaluation.metrics import wilson
from propensity.specs.errors import InputError
from propensity.store.campaign_folder import StoredCampaign
from propensity.store.campaign_record import CampaignRecord
from propensity.tables import codes
from propensity.warehouse.logs import DAY, Log, day_date
from propensity.warehouse.matching import check_match
from propensity.warehouse.warehouse import Warehouse

FEWEST_FOR_RECALL = 10
# A shorter list may by chance hold next to no buyers.
FEWEST_TO_MATCH = 5_000


def read_out(warehouse: Warehouse, campaign: StoredCampaign) -> CampaignFigures:
    record, offers = campaign.record, offers_of(warehouse, campaign)
    waiting: dict[str, OpenWindow] = {}
    outcomes: dict[str, pa.Table] = {}
    warnings = []
    for name, terms in record.products.items():
        product = warehouse.layout.product_terms(name)
        if product.purchases is None:
            raise InputError(
                "propensity.yaml: a readout needs `purchases:`, to see who bought. Add it, or use --table."
            )
        warnings += _contacted_controls(warehouse, offers, record, name)
        closes = record.date + timedelta(terms.response_days)
        through = day_date(complete_through(warehouse, product))
        if through < closes:
            waiting[name] = OpenWindow(window_closes=str(closes), purchases_complete_through=str(through))
            continue
        log = warehouse.log(product.purchases)
        if not outcomes:
            listed = "the lists", f"SELECT customer AS id FROM {offers}"
            check_match(warehouse.engine, log.side, listed, fewest=FEWEST_TO_MATCH)
        outcomes[name] = _outcomes(log, offers, record, name)

    products = {name: _product(rows, record.products[name].promised_recall) for name, rows in outcomes.items()}
    conclude(list(products.values()))
    conclude([channel for figures in products.values() for channel in figures["channels"].values()])
    if waiting:
        last_close = max(date.fromisoformat(window["window_closes"]) for window in waiting.values())
        return CampaignFigures(False, str(last_close + timedelta(1)), waiting, products, None, warnings)
    by_arm = dict(warehouse.engine.rows(f"SELECT arm, COUNT(DISTINCT customer) AS n FROM {offers} GROUP BY 1"))
    overall = _overall(pa.concat_tables(outcomes.values()), products)
    return CampaignFigures(True, None, {}, products, overall, [*warnings, *_check_arms(by_arm, record.control_share)])


def _outcomes(purchases: Log, offers: str, record: CampaignRecord, name: str) -> pa.Table:
    """One product's offers. Each row stands for a number of `offers` that are alike."""
    terms = record.products[name]
    closes = record.day + terms.response_days
    sales = keep_sales(purchases, codes.keys_of(terms.codes))
    buyers = f"""SELECT DISTINCT customer FROM {sales}
        WHERE day >= {record.day} AND day <= {closes} AND refunded > {closes * DAY}"""
    each = f"""SELECT o.*, b.customer IS NOT NULL AS bought,
            inclusion_probability > {record.explore_share + 1e-9} AS listed
        FROM {offers} AS o LEFT JOIN ({buyers}) AS b ON o.customer = b.customer WHERE o.product = {sql.literal(name)}"""
    alike = "arm, channel, bought, inside_cutoff, draw_probability, listed"
    rows = purchases.engine.fetch(
        f"""SELECT {alike}, COUNT(*) AS offers, SUM(probability) AS expected FROM ({each}) AS e
        GROUP BY {alike} ORDER BY {alike}"""
    )
    channels = pc.index_in(rows["channel"], pa.array(record.channels, pa.string()), skip_nulls=False)
    costs = np.array(record.costs)[channels.to_numpy()] * rows["offers"].to_numpy()
    return rows.append_column("cost", pa.array(costs)).append_column("margin", pa.repeat(terms.margin, len(rows)))


def _contacted_controls(warehouse: Warehouse, offers: str, record: CampaignRecord, name: str) -> list[str]:
    """A warning, if a contact log shows that controls heard of the product inside its window."""
    if not record.outlook.controls:
        return []
    terms, shared = record.products[name], warehouse.company.contacts
    specs = [warehouse.layout.product_terms(name).contacts, shared if shared and shared.product else None]
    try:
        logs = [warehouse.log(spec) for spec in specs if spec]
    except InputError as error:  # the figures need no contact log, so they are still given
        return [f'It is not known whether controls were contacted about "{name}". {error}']
    if not logs:
        return []
    window = f"day >= {record.day} AND day <= {record.day + terms.response_days}"
    keys = codes.keys_of(terms.codes)
    contacts = dict.fromkeys(
        f"SELECT customer FROM {log.relation} WHERE {log.about(keys)} AND {window}" for log in logs
    )
    [(controls, contacted)] = warehouse.engine.rows(
        f"""SELECT COUNT(*) AS controls, COUNT(c.customer) AS contacted FROM {offers} AS o
        LEFT JOIN (SELECT DISTINCT customer FROM ({" UNION ALL ".join(contacts)}) AS l) AS c ON o.customer = c.customer
        WHERE o.arm = 'control' AND o.product = {sql.literal(name)}"""
    )
    if not contacted:
        return []
    return [
        f'The contact log shows that {contacted:,} of the {controls:,} controls for "{name}" were contacted about it '
        "inside its window. They still count as controls, so the effect may look smaller than it is."
    ]


def _total(rows: pa.Table, column: str = "offers") -> Any:
    return pc.sum(rows[column], min_count=0).as_py()


def _product(rows: pa.Table, promised_recall: float | None) -> ProductFigures:
    names = pc.unique(rows["channel"]).drop_null().sort().to_pylist()
    channels = {name: _compare(rows.filter(pc.equal(rows["channel"], name))) for name in names}
    return {**_compare(rows), "promised_recall": promised_recall, **_recall(rows), "channels": channels}


def _compare(rows: pa.Table) -> ArmComparison:
    sent, held = (rows.filter(pc.equal(rows["arm"], arm)) for arm in ("contact", "control"))
    hits, control_hits = (_total(part.filter(part["bought"])) for part in (sent, held))
    offers, controls = _total(sent), _total(held)
    figures = ArmComparison(
        rows=offers,
        responses=hits,
        rate=hits / offers if offers else None,
        predicted_rate=_total(sent, "expected") / offers if offers else None,
        control_rows=controls,
        control_responses=control_hits,
        control_rate=control_hits / controls if controls else None,
        cost=_total(sent, "cost"),
        uplift=None,
    )
    if not offers or not controls:
        return figures
    difference = rate_difference(hits, offers, control_hits, controls)
    margin = float(np.average(sent["margin"], weights=sent["offers"]))
    sales, fewest, most = (difference[end] * offers for end in ("uplift", "uplift_low", "uplift_high"))
    earnings = ArmComparison(
        incremental_sales=sales,
        incremental_sales_low=fewest,
        incremental_sales_high=most,
        incremental_profit=sales * margin - figures["cost"],
        incremental_profit_low=fewest * margin - figures["cost"],
        incremental_profit_high=most * margin - figures["cost"],
    )
    return figures | uplift_figures(difference) | earnings


def _overall(rows: pa.Table, products: dict[str, ProductFigures]) -> ArmComparison:
    overall = _compare(rows)
    measured = [figures for figures in products.values() if figures["uplift"] is not None]
    if measured:  # each product's extra sales at its own margin, and their errors added as independent
        below = [figures["incremental_profit"] - figures["incremental_profit_low"] for figures in measured]
        above = [figures["incremental_profit_high"] - figures["incremental_profit"] for figures in measured]
        profit = sum(figures["incremental_profit"] for figures in measured)
        overall["incremental_profit"] = profit
        overall["incremental_profit_low"] = profit - float(np.linalg.norm(below))
        overall["incremental_profit_high"] = profit + float(np.linalg.norm(above))
    conclude([overall])
    return overall


def _recall(rows: pa.Table) -> Recall:
    """Explore offers went to anyone, so their sales show how many lie inside the cutoff, and on the list."""
    sales = rows.filter(pc.and_(pc.equal(rows["arm"], "explore"), rows["bought"]))
    if _total(sales) < FEWEST_FOR_RECALL:
        return Recall(explored_sales=_total(sales), achieved_recall=None, list_recall=None)
    chances = sales["draw_probability"].to_numpy()
    weights = sales["offers"].to_numpy() / chances
    recall = float(np.average(sales["inside_cutoff"].to_numpy(), weights=weights))
    low, high = wilson(recall, weights.sum() ** 2 / (weights / chances).sum())
    return Recall(
        explored_sales=_total(sales),
        achieved_recall=recall,
        achieved_recall_low=low,
        achieved_recall_high=high,
        list_recall=float(np.average(sales["listed"].to_numpy(), weights=weights)),
    )


def _check_arms(customers: dict[str, int], planned: float) -> list[str]:
    sent, held = customers.get("contact", 0), customers.get("control", 0)
    if not held:
        return ["There was no control group, so nobody can say who would have bought anyway."]
    if share_p_value(held, sent + held, planned) < MISMATCH:
        return [
            f"Controls are {held / (sent + held):.1%} of the chosen, against a planned {planned:.1%}. The groups may not be alike."
        ]
    return []
