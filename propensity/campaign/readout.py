"""What a campaign earned: those contacted against the controls, as they were assigned."""

from datetime import date, timedelta
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from propensity.audience.sales import keep_sales
from propensity.dataset.labels import complete_through
from propensity.engines import sql
from propensity.evaluation.experiments import FEWEST_RESPONSES, holm, rate_difference, share_p_value
from propensity.evaluation.metrics import wilson
from propensity.specs.errors import InputError
from propensity.store.campaign_folder import StoredCampaign
from propensity.store.campaign_record import ASSIGNMENTS
from propensity.tables import codes
from propensity.warehouse.logs import DAY, day_date, day_number
from propensity.warehouse.matching import check_match
from propensity.warehouse.warehouse import Warehouse

SIGNIFICANCE = 0.05
MISMATCH = 0.001
FEWEST_FOR_RECALL = 10
TOO_FEW = "too few to tell"


def conclusion(figures: dict[str, Any], responses: float) -> str:
    if figures.get("uplift") is None or responses < FEWEST_RESPONSES:
        return TOO_FEW
    if figures["p_adjusted"] >= SIGNIFICANCE:
        return "no clear effect"
    return "it worked" if figures["uplift"] > 0 else "it did harm"


def conclude(group: list[dict[str, Any]]) -> None:
    """Judge comparisons that are looked at together, allowing for how many they are."""
    tested = [figures for figures in group if figures.get("p_value") is not None]
    for figures, adjusted in zip(tested, holm([figures["p_value"] for figures in tested]), strict=True):
        figures["p_adjusted"] = adjusted
    for figures in group:
        figures["conclusion"] = conclusion(figures, figures["responses"] + figures.get("control_responses", 0))


def read_out(warehouse: Warehouse, campaign: StoredCampaign) -> dict[str, Any]:
    manifest = campaign.record.model_dump(mode="json")
    engine, sent_on = warehouse.engine, date.fromisoformat(manifest["date"])
    ledger, products, waiting, outcomes = (
        engine.parquet("ledger", [campaign.verified(ASSIGNMENTS)]),
        {},
        {},
        list[pa.Table](),
    )
    costs = dict(zip(manifest["channels"], manifest["costs"], strict=True))
    for name, terms in manifest["products"].items():
        product, closes = warehouse.layout.product_terms(name), sent_on + timedelta(terms["response_days"])
        if product.purchases is None:
            raise InputError(
                "propensity.yaml: a readout needs `purchases:`, to see who bought. Add it, or use --table."
            )
        log, through = warehouse.log(product.purchases), day_date(complete_through(warehouse, product))
        if through < closes:
            waiting[name] = {"window_closes": str(closes), "purchases_complete_through": str(through)}
            continue
        if not outcomes:
            check_match(
                engine,
                (log.name, f"SELECT customer AS id FROM {log.relation}"),
                ("the lists", f"SELECT customer AS id FROM {ledger}"),
                fewest=5_000,
            )
        sales = keep_sales(log, codes.keys_of(terms["codes"]))
        window = (
            f"day >= {day_number(sent_on)} AND day <= {day_number(closes)} AND refunded > {day_number(closes) * DAY}"
        )
        outcome = f"""SELECT l.*, b.customer IS NOT NULL AS bought FROM {ledger} AS l
            LEFT JOIN (SELECT DISTINCT customer FROM {sales} WHERE {window}) AS b ON l.customer = b.customer
            WHERE l.product = {sql.literal(name)}"""
        alike = "arm, channel, bought, inside_cutoff, draw_probability, listed"
        rows = engine.fetch(
            f"""SELECT {alike}, COUNT(*) AS offers, SUM(probability) AS expected
            FROM (SELECT *, inclusion_probability > {manifest["spec"]["explore"] + 1e-9} AS listed FROM ({outcome}) AS o) AS o
            GROUP BY {alike} ORDER BY {alike}"""
        )
        unit_costs = np.array([costs[channel] for channel in manifest["channels"]])[
            pc.index_in(rows["channel"], pa.array(manifest["channels"], pa.string()), skip_nulls=False).to_numpy()
        ]
        outcomes.append(
            rows := rows.append_column("cost", pa.array(unit_costs * rows["offers"].to_numpy())).append_column(
                "margin", pa.repeat(float(terms["margin"]), len(rows))
            )
        )
        products[name] = {
            **_compare(rows),
            "promised_recall": terms.get("promised_recall"),
            **_recall(rows),
            "channels": {
                channel: _compare(rows.filter(pc.equal(rows["channel"], channel)))
                for channel in pc.unique(rows["channel"]).drop_null().sort().to_pylist()
            },
        }
    conclude(list(products.values()))
    conclude([figures for own in products.values() for figures in own["channels"].values()])
    come_back = max((date.fromisoformat(own["window_closes"]) + timedelta(1) for own in waiting.values()), default=None)
    found: dict[str, Any] = {
        "ready": not waiting,
        "come_back_on": come_back and str(come_back),
        "waiting": waiting,
        "products": products,
        "overall": None,
        "warnings": [],
    }
    if not waiting:
        customers = dict(engine.rows(f"SELECT arm, COUNT(DISTINCT customer) AS n FROM {ledger} GROUP BY 1"))
        found["overall"], found["warnings"] = (
            _overall(pa.concat_tables(outcomes), products),
            _check_arms(customers, manifest),
        )
    return found


def _total(rows: pa.Table, column: str = "offers") -> Any:
    return pc.sum(rows[column], min_count=0).as_py()


def _compare(rows: pa.Table) -> dict[str, Any]:
    """Each row stands for a number of offers that are alike."""
    sent, held = (rows.filter(pc.equal(rows["arm"], arm)) for arm in ("contact", "control"))
    hits, control_hits = (_total(part.filter(part["bought"])) for part in (sent, held))
    offers, controls = _total(sent), _total(held)
    figures: dict[str, Any] = {
        "rows": offers,
        "responses": hits,
        "rate": hits / offers if offers else None,
        "predicted_rate": _total(sent, "expected") / offers if offers else None,
        "control_rows": controls,
        "control_responses": control_hits,
        "control_rate": control_hits / controls if controls else None,
        "cost": _total(sent, "cost"),
        "uplift": None,
    }
    if offers and controls:
        figures |= rate_difference(hits, offers, control_hits, controls)
        margin = float(np.average(sent["margin"], weights=sent["offers"]))
        for end in ("", "_low", "_high"):
            figures[f"incremental_sales{end}"] = sales = figures[f"uplift{end}"] * offers
            figures[f"incremental_profit{end}"] = sales * margin - figures["cost"]
    return figures


def _overall(rows: pa.Table, products: dict[str, dict[str, Any]]) -> dict[str, Any]:
    overall, measured = _compare(rows), [own for own in products.values() if own["uplift"] is not None]
    if measured:  # each product's extra sales at its own margin, and their errors added as independent
        overall["incremental_profit"] = total = sum(own["incremental_profit"] for own in measured)
        for end, sign in (("_low", -1), ("_high", 1)):
            spread = np.linalg.norm([own[f"incremental_profit{end}"] - own["incremental_profit"] for own in measured])
            overall[f"incremental_profit{end}"] = total + sign * float(spread)
    conclude([overall])
    return overall


def _recall(rows: pa.Table) -> dict[str, Any]:
    """Explore offers went to anyone, so their sales show how many lie inside the cutoff, and on the list."""
    sales = rows.filter(pc.and_(pc.equal(rows["arm"], "explore"), rows["bought"]))
    if _total(sales) < FEWEST_FOR_RECALL:
        return {"explored_sales": _total(sales), "achieved_recall": None, "list_recall": None}
    chances = sales["draw_probability"].to_numpy()
    weights = sales["offers"].to_numpy() / chances
    recall = float(np.average(sales["inside_cutoff"].to_numpy(), weights=weights))
    low, high = wilson(recall, weights.sum() ** 2 / (weights / chances).sum())
    listed = float(np.average(sales["listed"].to_numpy(), weights=weights))
    return {
        "explored_sales": _total(sales),
        "achieved_recall": recall,
        "achieved_recall_low": low,
        "achieved_recall_high": high,
        "list_recall": listed,
    }


def _check_arms(customers: dict[str, int], manifest: dict[str, Any]) -> list[str]:
    sent, held = customers.get("contact", 0), customers.get("control", 0)
    planned = manifest["spec"]["control"]
    if not held:
        return ["There was no control group, so nobody can say who would have bought anyway."]
    if share_p_value(held, sent + held, planned) < MISMATCH:
        return [
            f"Controls are {held / (sent + held):.1%} of the chosen, against a planned {planned:.1%}. The groups may not be alike."
        ]
    return []
