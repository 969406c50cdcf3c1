"""A product's periods taken together, and in words."""

from dataclasses import dataclass
from math import hypot

from propensity.backtest.results import RANDOM, SIMPLE_RULE, PeriodResult, ProductBacktest
from propensity.evaluation.metrics import Z_95
from propensity.reporting.verdict import percent
from propensity.specs.words import WORDS


@dataclass(frozen=True)
class ListTotals:
    """One way of choosing a list, over all the periods."""

    name: str
    sales: float
    recall: float
    profit: float | None
    messages_for_same_sales: float
    model_is: str | None  # better, worse or level, allowing for chance; None for the model itself


@dataclass(frozen=True)
class Totals:
    """All the periods together."""

    rows: float
    sales: float
    messages: float
    profit_of_everyone: float | None
    model: ListTotals
    rules: list[ListTotals]


def _sum(amounts: list[float | None]) -> float | None:
    known = [amount for amount in amounts if amount is not None]
    return sum(known) if len(known) == len(amounts) else None


def totals(periods: list[PeriodResult]) -> Totals:
    """Of the rules, those that every period has."""
    sales = sum(period.sales for period in periods)
    kept = sum(period.actual for period in periods)
    messages = sum(period.share * period.rows for period in periods)
    model = ListTotals("model", kept, kept / sales, _sum([period.profit for period in periods]), messages, None)
    names = [name for name in periods[-1].rules if all(name in period.rules for period in periods)]
    return Totals(
        rows=sum(period.rows for period in periods),
        sales=sales,
        messages=messages,
        profit_of_everyone=_sum([period.profit_of_everyone for period in periods]),
        model=model,
        rules=[_rule_totals(periods, name, model) for name in names],
    )


def _rule_totals(periods: list[PeriodResult], name: str, model: ListTotals) -> ListTotals:
    kept = sum(period.rules[name].sales for period in periods)
    chance = Z_95 * hypot(*(period.rules[name].gap_error * period.sales for period in periods))
    model_is = "level"
    if abs(model.sales - kept) > max(chance, 0.5):
        model_is = "better" if model.sales > kept else "worse"
    return ListTotals(
        name=name,
        sales=kept,
        recall=kept / sum(period.sales for period in periods),
        profit=_sum([period.rules[name].profit for period in periods]),
        messages_for_same_sales=sum(period.rules[name].share_for_same_sales * period.rows for period in periods),
        model_is=model_is,
    )


def verdict(product: ProductBacktest) -> str:
    """The model against its strongest rival."""
    overall = totals(product.periods)
    rival = max(overall.rules, key=lambda rule: rule.sales)
    has_both = all(len(period.simple_rule_columns) == 2 for period in product.periods)
    names = {RANDOM: "A random list", SIMPLE_RULE: "The recency and frequency rule" if has_both else "A simple rule"}
    rival_name = names.get(rival.name, f'Your rule "{rival.name}"')
    words = WORDS[product.goal]
    endings = {
        "better": "the model did better",
        "worse": "the model did worse",
        "level": "too close to call",
    }
    return (
        f"Lists of {percent(overall.messages / overall.rows)} of the customers {words.kept} "
        f"{percent(overall.model.recall)} of the {words.sales}. {rival_name} {words.kept} {percent(rival.recall)} at the same "
        f"size: {endings[str(rival.model_is)]}."
    )
