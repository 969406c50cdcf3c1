"""What a campaign earned: those contacted against the controls, as they were assigned."""

from datetime import date, timedelta

import numpy as np

from propensity.audience.offers import offers_of
from propensity.campaign.buyers import Buyers
from propensity.campaign.comparison import CampaignArms
from propensity.campaign.delivery_checks import check_arm_sizes, check_delivery
from propensity.campaign.figures import (
    NOT_SENT,
    WORKED,
    ArmComparison,
    CampaignFigures,
    ProductFigures,
    Recall,
    conclude,
)
from propensity.engines import sql
from propensity.engines.base import Engine
from propensity.evaluation.experiments import FEWEST_RESPONSES
from propensity.evaluation.metrics import wilson
from propensity.store.campaign_folder import StoredCampaign
from propensity.store.campaign_record import CampaignRecord
from propensity.warehouse.warehouse import Warehouse

FEWEST_FOR_RECALL = 10


def read_out(warehouse: Warehouse, campaign: StoredCampaign, buyers: Buyers) -> CampaignFigures:
    engine, record, offers = warehouse.engine, campaign.record, offers_of(warehouse, campaign)
    figures = CampaignFigures(ready=not buyers.waiting, waiting=buyers.waiting, warnings=list(buyers.warnings))
    if buyers.waiting:
        last_close = max(date.fromisoformat(window["window_closes"]) for window in buyers.waiting.values())
        figures.come_back_on = str(last_close + timedelta(1))
    deliveries = {name: check_delivery(warehouse, offers, record, name) for name in record.products}
    figures.warnings += [warning for delivery in deliveries.values() for warning in delivery.warnings]
    if not buyers.by_product:
        return figures

    figures.warnings += [
        f'What was spent on "{name}" is not known, so its profit takes each buyer\'s expected spend.'
        for name in buyers.by_product
        if record.products[name].is_valued_by_spend and name not in buyers.spending
    ]
    outcomes = _keep_outcomes(engine, offers, buyers)
    arms = CampaignArms(engine, outcomes, record)
    products = figures.products = {name: _product(engine, outcomes, arms, record, name) for name in buyers.by_product}
    conclude(list(products.values()))
    conclude([channel for product in products.values() for channel in product["channels"].values()])
    for name, product in products.items():
        if deliveries[name].seems_unsent:
            _mark_unsent(product, *product["channels"].values())
    if buyers.waiting:
        return figures

    names = list(products)
    figures.overall = arms.compare(names)
    figures.channels = {channel: arms.compare(names, channel) for channel in arms.channels(names)}
    conclude([figures.overall])
    conclude(list(figures.channels.values()))
    offered = [name for name in names if products[name]["rows"]]
    if offered and all(deliveries[name].seems_unsent for name in offered):
        _mark_unsent(figures.overall, *figures.channels.values())
    figures.warnings += [*check_arm_sizes(engine, offers, record.control_share), *_check_controls_buy(figures.overall)]
    return figures


def _keep_outcomes(engine: Engine, offers: str, buyers: Buyers) -> str:
    """A relation of the offers whose outcome is known, with `bought`, and `units`: what the margin was earned on."""
    queries = []
    for name, query in buyers.by_product.items():
        spend, join = "CAST(NULL AS DOUBLE)", ""
        if name in buyers.spending:
            spend, join = "m.spend", f"JOIN ({buyers.spending[name]}) AS m ON b.customer = m.customer"
        queries.append(
            f"SELECT b.customer, {sql.literal(name)} AS product, {spend} AS spend FROM ({query}) AS b {join}"
        )
    units = "CASE WHEN s.customer IS NULL THEN 0 ELSE COALESCE(s.spend, o.expected_spend, 1) END"
    return engine.keep(
        "outcomes",
        f"""SELECT o.*, s.customer IS NOT NULL AS bought, {units} AS units FROM {offers} AS o
        LEFT JOIN ({" UNION ALL ".join(queries)}) AS s ON o.customer = s.customer AND o.product = s.product
        WHERE {sql.among("o.product", buyers.by_product)}""",
    )


def _product(engine: Engine, outcomes: str, arms: CampaignArms, record: CampaignRecord, name: str) -> ProductFigures:
    figures: ProductFigures = {
        **arms.compare([name]),
        "promised_recall": record.products[name].promised_recall,
        **_recall(engine, outcomes, record, name),
        "channels": {channel: arms.compare([name], channel) for channel in arms.channels([name])},
    }
    uplift, stayed = figures["uplift"], figures["control_rate"]
    if record.products[name].is_lapse and uplift is not None and stayed is not None and stayed < 1:
        figures["save_rate"] = uplift / (1 - stayed)
    return figures


def _mark_unsent(*comparisons: ArmComparison) -> None:
    """A clear effect shows that it was sent, whatever the log has."""
    for figures in comparisons:
        if figures["conclusion"] != WORKED:
            figures["conclusion"] = NOT_SENT


def _check_controls_buy(overall: ArmComparison) -> list[str]:
    """A sender's own report of sales has its recipients and nobody else."""
    if overall["control_responses"] or (overall["rate"] or 0) * overall["control_rows"] < FEWEST_RESPONSES:
        return []
    return [
        f"None of the {overall['control_rows']:,} controls bought. Unless only those contacted could buy, their "
        "purchases are missing, and the uplift is too high."
    ]


def _recall(engine: Engine, outcomes: str, record: CampaignRecord, name: str) -> Recall:
    """Explore offers went to anyone, so their sales show how many lie inside the cutoff, and on the list."""
    rows = engine.fetch(
        f"""SELECT inside_cutoff, draw_probability, inclusion_probability > {record.explore_share + 1e-9} AS listed,
            COUNT(*) AS sales
        FROM {outcomes} WHERE arm = 'explore' AND {"NOT " * record.products[name].is_lapse}bought AND product = {sql.literal(name)}
        GROUP BY 1, 2, 3 ORDER BY 1, 2, 3"""
    )
    sales = int(rows["sales"].to_numpy().sum())
    if sales < FEWEST_FOR_RECALL:
        return Recall(explored_sales=sales, achieved_recall=None, list_recall=None)
    chances = rows["draw_probability"].to_numpy()
    weights = rows["sales"].to_numpy() / chances
    recall = float(np.average(rows["inside_cutoff"].to_numpy(), weights=weights))
    low, high = wilson(recall, weights.sum() ** 2 / (weights / chances).sum())
    return Recall(
        explored_sales=sales,
        achieved_recall=recall,
        achieved_recall_low=low,
        achieved_recall_high=high,
        list_recall=float(np.average(rows["listed"].to_numpy(), weights=weights)),
    )
