"""A product's first page: the manager's questions, answered from the summary with no technical word."""

from dataclasses import dataclass

from propensity.model.record import Explanation
from propensity.reporting import health
from propensity.reporting.figures import Summary
from propensity.reporting.verdict import is_no_better_than_random, money, percent

DRIVERS = 4
# A feature that moves the score by less than this share of what the strongest does is not worth a manager's time.
WEAKEST_DRIVER = 0.1

_FAILED_CHECKS = {
    health.SIMPLE_RULE: "A simple rule would choose customers about as well as this model does.",
    health.OVERFIT: "The model does much better on the customers it learnt from than on others. This page counts only the others.",
    health.OUT_OF_TIME: "The model did worse on the latest customers than on earlier ones, so who {words.buys} may be changing.",
    health.CALIBRATED: (
        "When it was tried on past customers, it forecast too many {words.sales} or too few. Trust its order of customers "
        "more than its number of {words.sales}."
    ),
    health.POPULATION: "It learnt from customers who are unlike many of those it now chooses from.",
}


@dataclass(frozen=True)
class Brief:
    """The sentences under each question."""

    alarm: str | None  # a reason not to act on the rest
    whom: list[str]
    cost: list[str]
    brings: list[str]
    sureness: list[str]
    drivers: dict[str, str]  # a feature's name, and how its groups differ if they clearly do
    worries: list[str]


def brief_of(summary: Summary, currency: str | None) -> Brief:
    return Brief(
        alarm=_alarm(summary),
        whom=_whom(summary),
        cost=_cost(summary, currency),
        brings=_brings(summary, currency),
        sureness=_sureness(summary, currency),
        drivers=dict.fromkeys(map(summary.name_of, summary.features), "")
        if summary.borrowed
        else {summary.name_of(feature.name): _contrast(feature, summary) for feature in _drivers(summary)},
        worries=_worries(summary),
    )


def _alarm(summary: Summary) -> str | None:
    if summary.borrowed:
        source = " and ".join(summary.borrowed.like) or "other products"
        return (
            f"Every figure here is borrowed from {source}, as this one has few or no sales. Treat the list as a trial."
        )
    if not summary.suspects:
        return None
    names = " and ".join(f'"{summary.name_of(suspect.column)}"' for suspect in summary.suspects)
    return (
        f"Check before you approve: {names} may be known only after the contact. If so, these figures are too good, "
        "and the list will disappoint."
    )


def _whom(summary: Summary) -> list[str]:
    cutoff = summary.cutoff
    if not summary.knows_latest_customers or (summary.meaning == "responds" and not (cutoff.date or summary.periods)):
        among = "customers in the data"
    elif summary.meaning == "like owners":
        among = "customers who do not own it"
    elif summary.meaning == "lapses" and cutoff.date:
        among = f"customers who were active on {cutoff.date}"
    elif cutoff.date:
        among = f"customers who could be offered it on {cutoff.date}"
    else:
        among = "customers in the latest period of the data"
    who = "most like its owners" if summary.meaning == "like owners" else f"most likely to {summary.words.buy}"
    if summary.objective == "uplift":
        who = "most likely to be persuaded by a contact (they have the highest uplift)"
    if summary.is_cut_by_value:
        who = "worth a contact, by their chance and their expected spend together"
    sentences = [f"The {cutoff.contacts:,} who are {who}, of {cutoff.candidates:,} {among}."]
    if len(cutoff.contacts_by_channel) > 1:
        split = ", ".join(f"{count:,} by {channel}" for channel, count in cutoff.contacts_by_channel.items())
        sentences.append(f"That is {split}.")
    elif cutoff.contacts_by_channel:
        sentences.append(f"All are contacted by {next(iter(cutoff.contacts_by_channel))}.")
    return [*sentences, "Opt-outs and limits on contact will shorten the list, and may change a customer's channel."]


def _cost(summary: Summary, currency: str | None) -> list[str]:
    cutoff = summary.cutoff
    if not cutoff.contacts:
        return ["Nothing, as nobody is contacted."]
    if cutoff.cost is None:
        return ["Not known: the price of a contact has not been given."]
    each = money(cutoff.cost / cutoff.contacts, currency)
    return [f"{money(cutoff.cost, currency)} in all, or {each} for a contact on average."]


def _brings(summary: Summary, currency: str | None) -> list[str]:
    cutoff = summary.cutoff
    if not cutoff.contacts:
        return ["Nothing."]
    if summary.meaning == "lapses":
        return _saves(summary, currency)
    if cutoff.expected_extra_sales is not None:
        return [f"About {cutoff.expected_extra_sales:,.0f} sales that would not happen without the contact."]
    if cutoff.expected_sales is None:
        return ["Not known: the data shows who owns it, and not who buys it when asked."]
    if summary.meaning == "buys anyway":
        return [
            f"About {cutoff.expected_sales:,.0f} of them would buy anyway.",
            "What a contact adds to that is not known, as there are no past contacts to learn from.",
        ]
    sales = f"About {cutoff.expected_sales:,.0f} sales"
    if profit := _profit(summary, currency):
        return [f"{sales}, each earning {_margin(summary, currency)}.", *profit]
    return [f"{sales}.", "Profit cannot be shown until both the margin on a sale and the price of a contact are given."]


def _saves(summary: Summary, currency: str | None) -> list[str]:
    cutoff = summary.cutoff
    if cutoff.expected_extra_sales is not None:
        return [f"About {cutoff.expected_extra_sales:,.0f} customers who would lapse without the contact."]
    leavers = cutoff.expected_sales or 0
    lapses = f"About {leavers:,.0f} of them are expected to lapse."
    if summary.save_rate is None:
        return [lapses, "How many of those a contact would keep is not known, until it is measured or assumed."]
    saved = (
        f"If a contact keeps {percent(summary.save_rate)} of those, as assumed, {leavers * summary.save_rate:,.0f} stay"
    )
    if profit := _profit(summary, currency):
        return [lapses, f"{saved}, each earning {_margin(summary, currency)}.", *profit]
    return [lapses, f"{saved}."]


def _margin(summary: Summary, currency: str | None) -> str:
    if summary.share_of_spend:
        return f"{percent(summary.share_of_spend)} of what the customer spends"
    return money(summary.margin, currency)


def _profit(summary: Summary, currency: str | None) -> list[str]:
    """Nothing without a margin and costs."""
    cutoff, best = summary.cutoff, summary.most_profitable
    if cutoff.expected_profit is None or best is None or best.expected_profit is None:
        return []
    sentences = [f"After the cost of the contacts, that leaves {money(cutoff.expected_profit, currency)}."]
    if best.expected_profit <= 0:
        sentences.append("No list pays for itself at these prices.")
    elif best.share == cutoff.share:
        sentences.append("No longer or shorter list would earn more.")
    else:
        whom = "everyone" if best.share == 1 else f"the top {percent(best.share)}"
        sentences.append(f"Contacting {whom} would earn the most: {money(best.expected_profit, currency)}.")
    return sentences


def _sureness(summary: Summary, currency: str | None) -> list[str]:
    cutoff, words = summary.cutoff, summary.words
    sentences = []
    for channel, uplift in summary.uplift.items():
        low, high = 1000 * uplift.average.low, 1000 * uplift.average.high
        verb, gain = ("kept", "customers") if summary.meaning == "lapses" else ("added", "sales")
        sentences.append(f"In the past, 1,000 contacts by {channel} {verb} between {low:.0f} and {high:.0f} {gain}.")
    if summary.uplift:
        sentences.append("The figure for this list is the model's estimate, which only a control group can confirm.")
    if sales := cutoff.expected_sales_range:
        profit = ""
        if bounds := cutoff.expected_profit_range:
            profit = f", and a profit of {money(bounds[0], currency)} to {money(bounds[1], currency)}"
        if summary.borrowed:
            return [f"Not sure at all. {sales[0]:,.0f} to {sales[1]:,.0f} sales{profit} would be no surprise."]
        sentences.append(f"Nine times in ten, expect {sales[0]:,.0f} to {sales[1]:,.0f} {words.sales}{profit}.")
        if summary.periods > 1:
            sentences.append(f"That allows for how much {words.sales} moved over {summary.periods} past periods.")
        else:
            sentences.append(
                f"The data does not show how {words.sales} move over time, so that assumes a usual amount."
            )
    if cutoff.recall_interval and summary.recall_is_verified:
        what = "today's owners" if summary.meaning == "like owners" else f"all {words.buyers}"
        low_share, high_share = map(percent, cutoff.recall_interval)
        sentences.append(
            f"Tried on customers whom the model had not seen, such a list found {low_share} to {high_share} of {what}."
        )
    return sentences or ["There is no forecast to be sure of."]


def _drivers(summary: Summary) -> list[Explanation]:
    """The channel is our choice, not something about the customer."""
    if is_no_better_than_random(summary) and summary.objective == "response":
        return []
    strengths = summary.shap_importance
    features = [feature for feature in summary.explanations if feature.name != summary.channel][:DRIVERS]
    return [feature for feature in features if strengths[feature.name] >= WEAKEST_DRIVER * strengths[features[0].name]]


def _contrast(feature: Explanation, summary: Summary) -> str:
    """The groups that most surely buy most and least; nothing if chance could explain the gap."""
    if not (feature.actual and feature.actual_low and feature.actual_high):
        return ""
    lows = [low or 0 for low in feature.actual_low]
    highs = [high or 1 for high in feature.actual_high]
    named = [at for at, group in enumerate(feature.groups) if "all others" not in group]
    best = max(named, key=lows.__getitem__, default=0)
    worst = min(named, key=highs.__getitem__, default=0)
    if lows[best] <= highs[worst]:
        return ""
    groups = [group.strip() for group in summary.groups_of(feature)]
    if feature.ordered:
        known = [at for at, group in enumerate(feature.groups) if group != "unknown"]
        for at, end in ((known[0], "lowest"), (known[-1], "highest")):
            if " to " in groups[at]:
                groups[at] = f"{end} ({groups[at]})"
    verb = "own it" if summary.meaning == "like owners" else summary.words.bought
    return (
        f"{percent(feature.actual[best])} {verb} where it is {groups[best]}, "
        f"against {percent(feature.actual[worst])} where it is {groups[worst]}."
    )


def _worries(summary: Summary) -> list[str]:
    failed = [check.check for check in summary.health if check.passed is False]
    words = summary.words
    worries = [worry.format(words=words) for check, worry in _FAILED_CHECKS.items() if check in failed]
    if health.RESPONDERS.format(words=words) in failed and not summary.borrowed:
        worries.insert(
            0, f"There were only {summary.responders} {words.buyers} to learn from, so every figure is rough."
        )
    if summary.meaning == "lapses" and summary.objective == "response":
        worries.append(
            "Those who are likeliest to lapse need not be those whom a contact keeps. To learn that, hold back a "
            "control group: some of the list, chosen at random, who are not contacted."
        )
    if not summary.recall_is_verified:
        worries.append("It learnt mostly from its own earlier lists, so nobody knows how many buyers it misses.")
    if summary.oot is None:
        worries.append("It could not be tried on a later period, so nothing shows that it will last.")
    if summary.meaning == "like owners":
        worries.append("Looking like an owner does not mean that a customer will buy. Try a small campaign first.")
    elif summary.meaning == "responds" and summary.objective == "response":
        worries.append(
            "Some of these customers would buy without a contact. To learn what the campaign itself earns, keep a "
            "control group: some of the list, chosen at random, who are not contacted."
        )
    if count := len(summary.warnings):
        worries.append(
            f"Ask your analyst about the {'warning' if count == 1 else f'{count} warnings'} after this page."
        )
    return worries or ["None of the checks found a fault."]
