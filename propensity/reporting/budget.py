"""What more or less money would do for a campaign: two charts and a sentence."""

import numpy as np

from propensity.reporting.charts import BLUE, INK, ORANGE, Chart, axis, chart
from propensity.reporting.verdict import money
from propensity.store.campaign_record import Outlook

# The curve comes from a sample, so a budget this near the plan's cost tells nothing new.
SAME_BUDGET = 0.02


def budget_charts(outlook: Outlook, sales_word: str, currency: str | None) -> dict[str, Chart]:
    unit = f" ({currency})" if currency else ""
    return {
        "budget-sales": _against_budget(outlook, "expected_sales", f"Expected {sales_word}", unit),
        "budget-profit": _against_budget(outlook, "expected_profit", f"Expected profit{unit}", unit),
    }


def _against_budget(outlook: Outlook, field: str, title: str, unit: str) -> Chart:
    encoding = {"x": axis("cost", f"Budget{unit}", ",.6~r"), "y": axis(field, title, ",.6~r")}
    tooltip = [
        {"field": "cost", "title": f"Budget{unit}", "format": ",.2f"},
        {"field": field, "title": title, "format": ",.0f"},
    ]
    curve = {"values": [point.model_dump() for point in outlook.budget_curve]}
    plan = {"values": [outlook.model_dump(include={"cost", field})]}
    side = -1 if outlook.cost > outlook.budget_curve[-1].cost / 2 else 1
    label = {"type": "text", "text": "this plan", "color": INK, "align": "left" if side > 0 else "right"}
    dot = {"type": "circle", "color": ORANGE, "size": 120, "opacity": 1}
    return chart(
        {"data": curve, "mark": {"type": "line", "color": BLUE}, "encoding": encoding | {"tooltip": tooltip}},
        {"data": plan, "mark": dot, "encoding": encoding | {"tooltip": tooltip}},
        {"data": plan, "mark": label | {"dx": 6 * side, "dy": 18}, "encoding": encoding},
        height=220,
    )


def budget_sentence(outlook: Outlook, sales_word: str, currency: str | None) -> str:
    """Half the money and twice the money, as far as the curve goes."""
    curve = outlook.budget_curve
    costs = [point.cost for point in curve]

    def brings(cost: float) -> str:
        sales = np.interp(cost, costs, [point.expected_sales for point in curve])
        profit = np.interp(cost, costs, [point.expected_profit for point in curve])
        return f"about {sales:,.0f} {sales_word} and {money(float(profit), currency)} profit"

    less = max(outlook.cost / 2, costs[0])
    more = min(outlook.cost * 2, costs[-1]) or costs[-1]
    clauses = []
    if less < outlook.cost * (1 - SAME_BUDGET):
        clauses.append(f"spending only {money(less, currency)} would bring {brings(less)}")
    if more > outlook.cost * (1 + SAME_BUDGET):
        end = "that" if more == costs[-1] else money(costs[-1], currency)
        clauses.append(
            f"spending {money(more, currency)} would bring {brings(more)}, and beyond {end} more stops paying"
        )
    else:
        clauses.append("more money would add next to nothing, as every offer that pays and is allowed is in the plan")
    sentence = "; ".join(clauses)
    return f"{sentence[0].upper()}{sentence[1:]}."
