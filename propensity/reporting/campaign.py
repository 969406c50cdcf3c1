"""A campaign's page, from its manifest."""

from pathlib import Path
from typing import Any

from propensity.reporting.charts import bars
from propensity.reporting.pages import write_with_json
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


def write_readout_report(layout: Layout, readout: dict[str, Any]) -> Path:
    return write_with_json(
        layout, layout.reports / "campaigns" / "readouts" / f"{readout['campaign']}.html", "readout.html", readout
    )
