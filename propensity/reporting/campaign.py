"""A campaign's verdict and its page."""

from dataclasses import dataclass
from pathlib import Path

from propensity.reporting.budget import budget_charts, budget_sentence
from propensity.reporting.charts import Chart, bars
from propensity.reporting.pages import read_summary, write_with_json
from propensity.reporting.prospects import Prospects
from propensity.reporting.verdict import money, percent
from propensity.specs.errors import listing
from propensity.store.campaign_record import CampaignRecord, Outlook
from propensity.store.layout import Layout
from propensity.targeting.rules import RULES

MEANINGS = {rule.name: rule.meaning for rule in RULES} | {
    "outside the cutoff": "Their score is below the product's cutoff, the line that its list stops at.",
    "not chosen": "They could have had it, but another offer was better, or it would not pay within the limits.",
}


@dataclass(frozen=True)
class ModelReport:
    """The report of a product that a model scored."""

    is_of_that_version: bool
    has_warnings: bool


def campaign_verdict(record: CampaignRecord, currency: str | None) -> str:
    if record.cancellation:
        return f"Cancelled at {record.cancellation.when}: it was never sent, and counts for nothing."
    plan = _plan_verdict(record, currency)
    if taken_off := record.outlook.contacts - record.standing_contacts:
        left = f"{record.standing_contacts:,} offers are left, after {taken_off:,} were withdrawn or erased."
        return f"{left} The plan was {plan}"
    return f"Committed to {plan}" if record.committed else f"Send {plan}"


def _plan_verdict(record: CampaignRecord, currency: str | None) -> str:
    outlook, prospects = record.outlook, Prospects.of(record)
    offers = f"{outlook.contacts:,} offers to {outlook.customers_contacted:,} of {outlook.customers:,} customers"
    cost = f"for a cost of {money(outlook.cost, currency)}"
    promised = prospects.promised
    gain = f"about {promised.expected_sales:,.0f} {prospects.sales_word}{_range(promised.sales_range)}"
    if prospects.has_profit:
        gain += f" and {money(promised.expected_profit, currency)} profit"
        if promised.profit_range:
            gain += " (90% range {} to {})".format(*(money(end, currency) for end in promised.profit_range))
    assumed = [
        f'It assumes that "{name}" keeps {percent(rate)} of leavers.' for name, rate in prospects.save_rates.items()
    ]
    if not prospects.unpromising:
        return " ".join([f"{offers}: {gain} are expected{f', {cost}' if prospects.has_margins else ''}.", *assumed])
    sentences = [f"{offers}, {cost}."]
    if prospects.owned:
        sentences.append(
            f"The scores of {listing(prospects.owned)} say who is like an owner, so no number of sales is expected."
        )
    if prospects.bought_anyway:
        sentences.append(
            f"About {prospects.anyway.expected_sales:,.0f} sales of {listing(prospects.bought_anyway)} would happen "
            f"anyway{_range(prospects.anyway.sales_range)}: with no contact log, only the control group can show what "
            "the campaign adds."
        )
    for name in prospects.lapsing:
        leavers = outlook.products[name]
        sentences.append(
            f"About {leavers.expected_sales:,.0f} of them are expected to lapse{_range(leavers.sales_range)}: only the "
            "control group can show how many the contact keeps."
        )
    if prospects.responding:
        sentences.append(f"From the other products, {gain} are expected.")
    return " ".join([*sentences, *assumed])


def _range(bounds: tuple[float, float] | None) -> str:
    return " (90% range {:,.0f} to {:,.0f})".format(*bounds) if bounds else ""


def readout_page(layout: Layout, campaign: str) -> Path:
    return layout.reports / "campaigns" / "readouts" / f"{campaign}.html"


def write_campaign_report(layout: Layout, record: CampaignRecord) -> Path:
    outlook, prospects, currency = record.outlook, Prospects.of(record), layout.company.currency
    # Explore offers are drawn before any plan is made, so every plan that is compared has the same ones.
    explore_profit = outlook.expected_profit - outlook.optimised_value
    charts: dict[str, Chart] = {}
    if prospects.is_all_profit:
        charts["compared"] = _against_simpler_plans(outlook, explore_profit)
    about_budget = None
    # Another budget may bring in a product that this plan leaves out, so every product's scores must promise sales.
    if outlook.budget_curve and all(map(record.promises_gain, record.products)):
        charts |= budget_charts(outlook, prospects.sales_word, currency)
        about_budget = budget_sentence(outlook, prospects.sales_word, currency)
    gains = {name: outlook.optimised_value - value for name, value in outlook.baselines}
    return write_with_json(
        layout,
        layout.reports / "campaigns" / f"{record.campaign}.html",
        "campaign.html",
        {**record.model_dump(mode="json"), "verdict": campaign_verdict(record, currency), "gains": gains},
        record=record,
        outlook=outlook,
        prospects=prospects,
        charts=charts,
        about_budget=about_budget,
        most_profit=outlook.upper_bound + explore_profit,
        left_out=_left_out(outlook),
        model_reports=_model_reports(layout, record),
        has_readout=record.committed and readout_page(layout, record.campaign).exists(),
    )


def _against_simpler_plans(outlook: Outlook, explore_profit: float) -> Chart:
    profits = {
        "This campaign": outlook.expected_profit,
        "Separate top lists": outlook.baselines.separate_lists + explore_profit,
        "Random customers": outlook.baselines.random + explore_profit,
    }
    return bars(profits, "Expected profit", pattern=",.0f")


def _left_out(outlook: Outlook) -> dict[str, str]:
    """Each reason that kept someone from an offer, in the order of the rules, with its meaning."""
    funnels = [product.funnel for product in outlook.products.values()]
    reasons = [reason for reason in funnels[0] if reason not in ("sent", "held as a control")]
    return {reason: MEANINGS.get(reason, "") for reason in reasons if any(funnel.get(reason) for funnel in funnels)}


def _model_reports(layout: Layout, record: CampaignRecord) -> dict[str, ModelReport]:
    reports = {}
    for name, terms in record.products.items():
        summary = read_summary(layout, name) if terms.model else None
        if summary and (layout.reports / name / "index.html").exists():
            is_same = summary.version == terms.model
            has_failed = any(check.passed is False for check in summary.health)
            reports[name] = ModelReport(is_same, is_same and (has_failed or bool(summary.warnings)))
    return reports
