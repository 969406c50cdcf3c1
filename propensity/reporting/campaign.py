"""A campaign's page and its readout's, each with its verdict."""

from pathlib import Path

from propensity.campaign.figures import TOO_FEW, CampaignFigures
from propensity.reporting.charts import bars
from propensity.reporting.pages import write_with_json
from propensity.reporting.verdict import percent, points
from propensity.store.campaign_record import CampaignRecord
from propensity.store.layout import Layout


def campaign_verdict(record: CampaignRecord) -> str:
    outlook = record.outlook
    extra = "extra " if record.objective == "uplift" else ""
    return (
        f"Send {outlook.contacts:,} offers to {outlook.customers_contacted:,} of {outlook.customers:,} customers: "
        f"about {outlook.expected_sales:,.0f} {extra}sales and {outlook.expected_profit:,.0f} profit are expected, "
        f"for a cost of {outlook.cost:,.2f}."
    )


def write_campaign_report(layout: Layout, record: CampaignRecord) -> Path:
    outlook = record.outlook
    compared = {
        "This campaign": outlook.optimised_value,
        "Separate top lists": outlook.baselines.separate_lists,
        "Random customers": outlook.baselines.random,
    }
    volumes: dict[str, float] = {name: product.contacts for name, product in outlook.products.items()}
    charts = {
        "compared": bars(compared, "Expected profit", pattern=",.0f"),
        "volumes": bars(volumes, "Contacts", most=100, pattern=",.0f"),
    }
    gains = {name: outlook.optimised_value - value for name, value in outlook.baselines}
    shown = {**record.model_dump(mode="json"), "verdict": campaign_verdict(record), "gains": gains}
    page = layout.reports / "campaigns" / f"{record.campaign}.html"
    return write_with_json(layout, page, "campaign.html", shown, o=outlook, charts=charts)


def readout_verdict(figures: CampaignFigures) -> str:
    overall = figures.overall
    if overall is None:
        return (
            "Not all response windows have closed, and a figure now would be too low. Come back on "
            f"{figures.come_back_on} or later, once the purchase log has reached that day."
        )
    if overall["conclusion"] == TOO_FEW:
        return (
            f"Too few to tell: {overall['responses']:,} of {overall['rows']:,} contacted and "
            f"{overall['control_responses']:,} of {overall['control_rows']:,} controls bought."
        )
    return (
        f"{overall['conclusion'].capitalize()}: {percent(overall['rate'])} of those contacted bought, against "
        f"{percent(overall['control_rate'])} of the controls. That is {points(overall['uplift'])}, about "
        f"{overall['incremental_sales']:,.0f} extra sales and {overall['incremental_profit']:,.0f} profit."
    )


def write_readout_report(layout: Layout, campaign: str, figures: CampaignFigures) -> Path:
    shown = {"campaign": campaign, "verdict": readout_verdict(figures), **vars(figures)}
    page = layout.reports / "campaigns" / "readouts" / f"{campaign}.html"
    return write_with_json(layout, page, "readout.html", shown)
