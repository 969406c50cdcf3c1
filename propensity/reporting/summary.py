"""Every figure of a product's report, computed from the saved model."""

from contextlib import suppress

import numpy as np

from propensity.dataset.splits import OOT, SPLIT_NAMES, TEST
from propensity.evaluation.metrics import measure
from propensity.evaluation.ranking import Floats, Ranking
from propensity.model.cut_model import CutModel, contact_cost, make_cut_model
from propensity.model.evidence import Evidence, HeldOut
from propensity.reporting.curves import deciles, depth_curve, recall_levels, reliability
from propensity.reporting.figures import CutoffFigures, Figures, HeldOutFigures, Summary
from propensity.reporting.health import health_checks
from propensity.reporting.verdict import uplift_findings, verdict, warnings_about
from propensity.specs.company import Company
from propensity.specs.errors import InputError
from propensity.specs.product import Product

MOST_CHANNELS = 8


def summarise(cut_model: CutModel, evidence: Evidence, product: Product, company: Company) -> Summary:
    model = cut_model.model
    # The same rule on the model that the held-out rows can judge, so that they had no say in their own cutoff.
    measured = make_cut_model(cut_model.name, cut_model.version, model, product, company, curve=evidence.cutoff_curve)
    costs = _costs(cut_model, product, company)
    test, oot = (_split_figures(evidence, split, measured, product.margin, costs) for split in (TEST, OOT))
    record = evidence.record.to_dict()
    del record["profile"]  # for monitoring, not for reading
    figures = Figures(
        product=cut_model.name,
        title=product.title or cut_model.name,
        version=cut_model.version,
        objective="uplift" if model.predicts_uplift else "response",
        features=[feature.name for feature in model.features],
        customers=model.customers,
        cutoff=_cutoff(cut_model, test or oot),
        test=test,
        oot=oot,
        **record,
    )
    return Summary(
        verdict=verdict(figures),
        warnings=warnings_about(figures, product),
        health=health_checks(figures),
        uplift_findings=uplift_findings(figures),
        **figures.to_dict(),
    )


def _split_figures(
    evidence: Evidence, split: int, measured: CutModel, margin: float | None, costs: Floats | None
) -> HeldOutFigures | None:
    rows = evidence.held_out.take(evidence.held_out.splits == split)
    if not rows.measurable:
        return None
    names = measured.model.channels
    sizes = np.bincount(rows.channels, minlength=len(names))[: len(names)]
    channels = {}
    for position in sorted(np.argsort(-sizes, kind="stable")[:MOST_CHANNELS]):
        in_channel = rows.take(rows.channels == position)
        if in_channel.measurable:
            channels[names[position]] = _figures(in_channel, measured, margin, costs)
    size = evidence.record.splits[SPLIT_NAMES[split]]  # counted, where the weights only estimate it
    return _figures(rows, measured, margin, costs).model_copy(
        update={"rows": size.rows, "positives": size.positives, "channels": channels}
    )


def _figures(rows: HeldOut, measured: CutModel, margin: float | None, costs: Floats | None) -> HeldOutFigures:
    ranking = rows.ranking()
    uncalibrated = Ranking(rows.uncalibrated, rows.labels, rows.weights)
    return HeldOutFigures(
        rows=round(ranking.rows),
        positives=round(ranking.responders),
        **measure(ranking, _inside(rows, ranking, measured), rows.customers),
        curve=depth_curve(rows, ranking, measured.model.customers, margin, costs),
        recall_levels=recall_levels(ranking),
        calibration=deciles(ranking),
        uncalibrated=reliability(uncalibrated),
        ece_before=uncalibrated.ece(),
    )


def _costs(cut_model: CutModel, product: Product, company: Company) -> Floats | None:
    """By channel position; None unless the offered channels all have one."""
    with suppress(InputError):
        offered = [contact_cost(channel, product, company, "") for channel in cut_model.channels]
        costs = np.full(len(cut_model.model.calibration.curves), np.mean(offered))
        costs[cut_model.positions] = offered
        return costs
    return None


def _cutoff(cut_model: CutModel, held_out: HeldOutFigures | None) -> CutoffFigures:
    rule = cut_model.rule
    share = cut_model.depth
    recall = lift = None
    if share is None and cut_model.model.predicts_uplift:
        share = max(float((cut_model.curve.thresholds[0] >= cut_model.thresholds.min()).mean()), 1e-4)
    if share is not None:  # every responder has an out-of-fold score, and together they say the most
        recall = cut_model.curve.recall_at(share)
        lift = recall / share
    elif held_out:
        share, recall, lift = held_out.share, held_out.recall, held_out.lift
    by_channel = dict(zip(map(str, cut_model.channels), cut_model.thresholds.tolist(), strict=True))
    return CutoffFigures(
        rule=rule.rule,
        asked=cut_model.promise or getattr(rule, rule.rule),
        confidence=rule.confidence if cut_model.promise else None,
        threshold=float(cut_model.own_thresholds[cut_model.positions].min()),
        thresholds=by_channel if cut_model.model.channel else {},
        share=share,
        recall=recall,
        lift=lift,
    )


def _inside(rows: HeldOut, ranking: Ranking, cut_model: CutModel) -> Floats:
    if cut_model.rule.counts_rows:
        assert cut_model.depth is not None
        return np.clip((cut_model.depth - ranking.shares[:-1]) / np.diff(ranking.shares), 0, 1)[ranking.steps]
    return (rows.probabilities >= cut_model.own_thresholds[rows.channels]).astype(float)
