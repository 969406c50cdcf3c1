"""A campaign's page and its readout's, each with its verdict."""

from pathlib import Path

from propensity.campaign.figures import TOO_FEW, CampaignFigures
from propensity.reporting.charts import bars
from propensity.reporting.pages import write_with_json
from propensity.reporting.verdict import percent, points
from propensity.specs.errors import listing
from propensity.store.campaign_record import CampaignRecord
from propensity.store.layout import Layout


def campaign_verdict(record: CampaignRecord) -> str:
    if record.cancellation:
        return f"Cancelled at {record.cancellation.when}: it was never sent, and counts for nothing."
    if taken_off := record.outlook.contacts - record.standing_contacts:
        left = f"{record.standing_contacts:,} offers are left, after {taken_off:,} were withdrawn or erased."
        return f"{left} The plan was: {_plan_verdict(record)}"
    return _plan_verdict(record)


def _plan_verdict(record: CampaignRecord) -> str:
    outlook = record.outlook
    send = f"Send {outlook.contacts:,} offers to {outlook.customers_contacted:,} of {outlook.customers:,} customers"
    cost = f"for a cost of {outlook.cost:,.2f}"
    if holdings := _offered(record, "holds it"):
        return f"{send}, {cost}. The scores of {listing(holdings)} say who is like an owner, so no number of sales is expected."
    sales = f"about {outlook.expected_sales:,.0f} {'extra ' if record.objective == 'uplift' else ''}sales"
    sales += _range(outlook.sales_range)
    if anyway := _offered(record, "buys anyway"):
        uncontacted = sum(outlook.products[name].expected_sales for name in anyway)
        earning = [product for name, product in outlook.products.items() if name not in anyway and product.contacts]
        others = ""
        if earning:
            others = (
                f" From the other products, about {sum(product.expected_sales for product in earning):,.0f} sales and "
                f"{sum(product.expected_profit for product in earning):,.0f} profit are expected."
            )
        return (
            f"{send}, {cost}. About {uncontacted:,.0f} sales of {listing(anyway)} would happen anyway"
            f"{'' if earning else _range(outlook.sales_range)}: with no contact log, only the control group can show "
            f"what the campaign adds.{others}"
        )
    if not _has_margins(record):
        return f"{send}: {sales} are expected."
    return (
        f"{send}: {sales} and {outlook.expected_profit:,.0f} profit{_range(outlook.profit_range)} are expected, {cost}."
    )


def _offered(record: CampaignRecord, score_means: str) -> list[str]:
    names = [name for name, terms in record.products.items() if terms.score_means == score_means]
    return [name for name in names if record.outlook.products[name].contacts]


def _has_margins(record: CampaignRecord) -> bool:
    """A committed list needs none."""
    return all(terms.margin for terms in record.products.values())


def _range(bounds: tuple[float, float] | None) -> str:
    return " (90% range {:,.0f} to {:,.0f})".format(*bounds) if bounds else ""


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
    funnels = [product.funnel for product in outlook.products.values()]
    stages = [stage for stage in funnels[0] if any(funnel.get(stage) for funnel in funnels)]
    earns = _has_margins(record) and not (_offered(record, "buys anyway") or _offered(record, "holds it"))
    return write_with_json(layout, page, "campaign.html", shown, o=outlook, charts=charts, stages=stages, earns=earns)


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
