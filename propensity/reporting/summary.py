"""Every figure of a product's report, computed from the saved model."""

from contextlib import suppress

import numpy as np

from propensity.dataset.splits import OOT, SPLIT_NAMES, TEST
from propensity.evaluation.metrics import measure
from propensity.evaluation.ranking import Floats, Ranking
from propensity.model.cut_model import CutModel, contact_cost, make_cut_model
from propensity.model.evidence import Evidence, HeldOut
from propensity.model.spend import earning_units
from propensity.reporting.curves import deciles, depth_curve, recall_levels, reliability
from propensity.reporting.figures import Figures, HeldOutFigures, Summary
from propensity.reporting.headline import Headline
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
    # Other sales are no campaign's profit.
    margin = product.score_worth if cut_model.meaning in ("responds", "lapses") else None
    stated_margin = None if margin is None else product.unit_margin
    headline = Headline(cut_model, evidence, company, margin, costs)
    test = _split_figures(evidence, TEST, measured, margin, costs)
    oot = _split_figures(evidence, OOT, measured, margin, costs, headline.inside_out_of_time())
    record = evidence.record.to_dict()
    del record["profile"]  # for monitoring, not for reading
    if not product.is_valued_by_spend:
        record.pop("spend", None)
    used = [feature.name for feature in model.features]
    suspects = [suspect.column for suspect in evidence.record.suspects]
    candidates = [*evidence.record.stability, *evidence.record.permutation_importance, *suspects]
    if rule := evidence.record.simple_rule:
        candidates += [rule.column, rule.frequency or rule.column]
    wordings = {column: cut_model.names.wording(column) for column in used}
    figures = Figures(
        product=cut_model.name,
        title=product.title or cut_model.name,
        version=cut_model.version,
        objective="uplift" if model.predicts_uplift else "response",
        features=used,
        feature_names=cut_model.names.distinct([*used, *candidates]) | cut_model.names.distinct(used),
        empty_means={name: words.empty_means for name, words in wordings.items() if words.empty_means != "unknown"},
        channel=model.channel,
        margin=None if product.is_valued_by_spend else stated_margin,
        share_of_spend=stated_margin if product.is_valued_by_spend else None,
        save_rate=product.save_rate,
        customers=model.customers,
        meaning=cut_model.meaning,
        periods=model.movement.periods,
        knows_latest_customers=model.population is not None,
        cutoff=headline.cutoff(),
        depths=[] if model.predicts_uplift else headline.depths(),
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
    evidence: Evidence,
    split: int,
    measured: CutModel,
    margin: float | None,
    costs: Floats | None,
    inside: Floats | None = None,
) -> HeldOutFigures | None:
    """`inside` says which of its rows the cutoff takes, if not those that `measured` would."""
    rows = evidence.held_out.take(evidence.held_out.splits == split)
    if not rows.measurable:
        return None
    if inside is None:
        inside = _inside(rows, measured)
    names = measured.model.channels
    sizes = np.bincount(rows.channels, minlength=len(names))[: len(names)]
    channels = {}
    for position in sorted(np.argsort(-sizes, kind="stable")[:MOST_CHANNELS]):
        in_channel = rows.take(rows.channels == position)
        if in_channel.measurable:
            channels[names[position]] = _figures(in_channel, inside[rows.channels == position], measured, margin, costs)
    size = evidence.record.splits[SPLIT_NAMES[split]]  # counted, where the weights only estimate it
    return _figures(rows, inside, measured, margin, costs).model_copy(
        update={"rows": size.rows, "positives": size.positives, "channels": channels}
    )


def _figures(
    rows: HeldOut, inside: Floats, measured: CutModel, margin: float | None, costs: Floats | None
) -> HeldOutFigures:
    ranking = rows.ranking()
    uncalibrated = Ranking(rows.uncalibrated, rows.labels, rows.weights)
    units = earning_units(rows.labels, rows.spends, _expected_spends(rows, measured), measured.model.goal)
    return HeldOutFigures(
        rows=round(ranking.rows),
        positives=round(ranking.responders),
        **measure(ranking, inside, rows.customers),
        curve=depth_curve(rows, ranking, measured.model.customers, None if margin is None else margin * units, costs),
        recall_levels=recall_levels(ranking),
        calibration=deciles(ranking),
        uncalibrated=reliability(uncalibrated),
        ece_before=uncalibrated.ece(),
    )


def _costs(cut_model: CutModel, product: Product, company: Company) -> Floats | None:
    """By channel position, with NaN for a channel that is not offered; None unless the offered ones all have one."""
    model = cut_model.model
    channels = dict(zip(cut_model.channels, cut_model.positions, strict=True))
    offered = {
        channel: at for channel, at in channels.items() if not channel or company.uses_channel(channel)
    } or channels
    with suppress(InputError):
        prices = {channel: contact_cost(channel, product, company, "") for channel in offered}
        costs = np.full(len(model.calibration.curves), np.mean(list(prices.values())))
        costs[: len(model.channels)] = np.nan
        # Of channels that the model cannot tell apart, a list takes the first.
        for channel in reversed(offered):
            costs[offered[channel]] = prices[channel]
        return costs
    return None


def _inside(rows: HeldOut, cut_model: CutModel) -> Floats:
    if cut_model.rule.counts_rows:
        assert cut_model.depth is not None
        return rows.ranking().inside(cut_model.depth)
    scores = cut_model.cut_scores(rows.probabilities, _expected_spends(rows, cut_model))
    return (scores >= cut_model.own_thresholds[rows.channels]).astype(float)


def _expected_spends(rows: HeldOut, cut_model: CutModel) -> Floats | None:
    return rows.expected_spends if cut_model.is_valued_by_spend else None
