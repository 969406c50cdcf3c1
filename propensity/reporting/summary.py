"""Every figure of a product's report, computed from the saved model. This is metrics.json."""

from contextlib import suppress
from typing import Any

import numpy as np

from propensity.dataset.splits import OOT, SPLIT_NAMES, TEST
from propensity.evaluation.metrics import measure
from propensity.evaluation.ranking import Floats, Ranking
from propensity.model.cut_model import CutModel, contact_cost, make_cut_model
from propensity.model.evidence import Evidence, HeldOut
from propensity.reporting.curves import curves
from propensity.reporting.health import health_checks
from propensity.reporting.verdict import uplift_findings, verdict, warnings_about
from propensity.specs.company import Company
from propensity.specs.errors import InputError
from propensity.specs.product import Product

MOST_CHANNELS = 8


def summarise(cut_model: CutModel, evidence: Evidence, product: Product, company: Company) -> dict[str, Any]:
    record, model = dict(evidence.record), cut_model.model
    del record["profile"]  # for monitoring, not for reading
    # The same rule on the model that the held-out rows can judge, so that they had no say in their own cutoff.
    measured = make_cut_model(cut_model.name, cut_model.version, model, product, company, curve=evidence.cutoff_curve)
    costs = _costs(cut_model, product, company)

    def figures(rows: HeldOut) -> dict[str, Any] | None:
        if not rows.measurable:
            return None
        ranking = rows.ranking()
        counts = {"rows": round(ranking.rows), "positives": round(ranking.responders)}
        return (
            counts
            | measure(ranking, _inside(rows, ranking, measured), rows.customers)
            | curves(rows, model.customers, product.margin, costs)
        )

    splits: dict[str, Any] = {}
    for split in (TEST, OOT):
        rows = evidence.held_out.take(evidence.held_out.splits == split)
        splits[SPLIT_NAMES[split]] = found = figures(rows)
        if found:
            largest = np.argsort(
                -np.bincount(rows.channels, minlength=len(model.channels))[: len(model.channels)], kind="stable"
            )
            by_channel = {
                model.channels[at]: figures(rows.take(rows.channels == at)) for at in sorted(largest[:MOST_CHANNELS])
            }
            found |= record["splits"][SPLIT_NAMES[split]] | {
                "channels": {name: own for name, own in by_channel.items() if own}
            }
    summary = {
        "product": cut_model.name,
        "title": product.title or cut_model.name,
        "version": cut_model.version,
        "objective": "uplift" if model.predicts_uplift else "response",
        "features": [feature.name for feature in model.features],
        "customers": model.customers,
        "cutoff": _cutoff(cut_model, splits["test"] or splits["oot"] or {}),
        **splits,
        **record,
    }
    summary["uplift_findings"] = uplift_findings(summary) if model.predicts_uplift else []
    return {
        "verdict": verdict(summary),
        "warnings": warnings_about(summary, product),
        "health": health_checks(summary),
        **summary,
    }


def _costs(cut_model: CutModel, product: Product, company: Company) -> Floats | None:
    """By channel position; None unless the offered channels all have one."""
    with suppress(InputError):
        offered = [contact_cost(channel, product, company, "") for channel in cut_model.channels]
        costs = np.full(len(cut_model.model.calibration.curves), np.mean(offered))
        costs[cut_model.positions] = offered
        return costs
    return None


def _cutoff(cut_model: CutModel, held_out: dict[str, Any]) -> dict[str, Any]:
    rule, depth, achieved = cut_model.rule, cut_model.depth, held_out
    if depth is None and cut_model.model.predicts_uplift:
        depth = max(float((cut_model.curve.thresholds[0] >= cut_model.thresholds.min()).mean()), 1e-4)
    if depth is not None:  # every responder has an out-of-fold score, and together they say the most
        achieved = {"share": depth, "recall": (recall := cut_model.curve.recall_at(depth)), "lift": recall / depth}
    return {
        "rule": rule.rule,
        "asked": cut_model.promise or getattr(rule, rule.rule),
        "confidence": rule.confidence if cut_model.promise else None,
        "threshold": float(cut_model.own_thresholds[cut_model.positions].min()),
        "thresholds": dict(zip(map(str, cut_model.channels), cut_model.thresholds.tolist(), strict=True))
        if cut_model.model.channel
        else {},
        **{name: achieved.get(name) for name in ("share", "recall", "lift")},
    }


def _inside(rows: HeldOut, ranking: Ranking, cut_model: CutModel) -> Floats:
    if cut_model.counts_rows:
        assert cut_model.depth is not None
        return np.clip((cut_model.depth - ranking.shares[:-1]) / np.diff(ranking.shares), 0, 1)[ranking.steps]
    return (rows.probabilities >= cut_model.own_thresholds[rows.channels]).astype(float)
