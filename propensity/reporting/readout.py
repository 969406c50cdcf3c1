"""A readout's verdict and its page."""

from pathlib import Path

from propensity.campaign.figures import NOT_SENT, TOO_FEW, ArmComparison, CampaignFigures
from propensity.reporting.campaign import readout_page, write_campaign_report
from propensity.reporting.pages import write_with_json
from propensity.reporting.verdict import money, percent, points
from propensity.specs.words import WORDS
from propensity.store.campaign_record import CampaignRecord
from propensity.store.layout import Layout


def readout_verdict(record: CampaignRecord, figures: CampaignFigures, currency: str | None) -> str:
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
    bought = "stayed" if record.is_all_lapse else "bought"
    if overall["conclusion"] == TOO_FEW:
        return (
            f"Too few to tell: {overall['responses']:,} of {overall['rows']:,} contacted and "
            f"{overall['control_responses']:,} of {overall['control_rows']:,} controls {bought}."
        )
    earned = "{incremental_sales:z,.0f} {gain} ({incremental_sales_low:z,.0f} to {incremental_sales_high:z,.0f})"
    earned = earned.format(**overall, gain=_gain_word(record))
    if "incremental_profit" in overall:
        earned += f" and {_profit(overall, currency)}"
    return (
        f"{overall['conclusion'].capitalize()}: {percent(overall['rate'])} of those contacted {bought}, against "
        f"{percent(overall['control_rate'])} of the controls. That is {points(overall['uplift'])}, about {earned}."
    )


def _gain_word(record: CampaignRecord) -> str:
    goals = {"lapse" if terms.is_lapse else "buy" for terms in record.products.values()}
    return " and ".join(WORDS[goal].extra_sales for goal in sorted(goals))


def _profit(figures: ArmComparison, currency: str | None) -> str:
    amounts = figures["incremental_profit"], figures["incremental_profit_low"], figures["incremental_profit_high"]
    return "{} profit ({} to {})".format(*(money(round(amount), currency) for amount in amounts))


def write_readout_report(layout: Layout, record: CampaignRecord, figures: CampaignFigures) -> Path:
    verdict = readout_verdict(record, figures, layout.company.currency)
    shown = {"campaign": record.campaign, "verdict": verdict, **vars(figures)}
    page = write_with_json(
        layout, readout_page(layout, record.campaign), "readout.html", shown, record=record, gain=_gain_word(record)
    )
    write_campaign_report(layout, record)  # which now links here
    return page


def remove_readout_report(layout: Layout, campaign: str) -> None:
    page = readout_page(layout, campaign)
    for path in (page, page.with_suffix(".json")):
        path.unlink(missing_ok=True)
