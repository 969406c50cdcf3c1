"""A readout's verdict and its page."""

from pathlib import Path

from propensity.campaign.figures import NOT_SENT, TOO_FEW, ArmComparison, CampaignFigures
from propensity.reporting.pages import write_with_json
from propensity.reporting.verdict import percent, points
from propensity.store.campaign_record import CampaignRecord
from propensity.store.layout import Layout


def readout_verdict(record: CampaignRecord, figures: CampaignFigures) -> str:
    overall = figures.overall
    if overall is None:
        return (
            "Not all response windows have closed, and a figure now would be too low. Come back on "
            f"{figures.come_back_on} or later, once the purchase log has reached that day."
        )
    if overall["conclusion"] == NOT_SENT:
        return (
            "It seems never to have been sent: the contact log does not show its offers, and no gain shows either. "
            f"If it was not, run `propensity cancel {record.campaign}`. If it was, bring the log up to date."
        )
    if overall["conclusion"] == TOO_FEW:
        return (
            f"Too few to tell: {overall['responses']:,} of {overall['rows']:,} contacted and "
            f"{overall['control_responses']:,} of {overall['control_rows']:,} controls bought."
        )
    earned = _with_interval(
        overall["incremental_sales"], "extra sales", overall["incremental_sales_low"], overall["incremental_sales_high"]
    )
    if "incremental_profit" in overall:
        earned += f" and {_profit(overall)}"
    return (
        f"{overall['conclusion'].capitalize()}: {percent(overall['rate'])} of those contacted bought, against "
        f"{percent(overall['control_rate'])} of the controls. That is {points(overall['uplift'])}, about {earned}."
    )


def _profit(figures: ArmComparison) -> str:
    return _with_interval(
        figures["incremental_profit"], "profit", figures["incremental_profit_low"], figures["incremental_profit_high"]
    )


def _with_interval(value: float, unit: str, low: float, high: float) -> str:
    return f"{value:z,.0f} {unit} ({low:z,.0f} to {high:z,.0f})"


def _page(layout: Layout, campaign: str) -> Path:
    return layout.reports / "campaigns" / "readouts" / f"{campaign}.html"


def write_readout_report(layout: Layout, record: CampaignRecord, figures: CampaignFigures) -> Path:
    shown = {"campaign": record.campaign, "verdict": readout_verdict(record, figures), **vars(figures)}
    return write_with_json(layout, _page(layout, record.campaign), "readout.html", shown)


def remove_readout_report(layout: Layout, campaign: str) -> None:
    page = _page(layout, campaign)
    for path in (page, page.with_suffix(".json")):
        path.unlink(missing_ok=True)
