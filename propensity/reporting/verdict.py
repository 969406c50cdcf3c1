"""The figures in plain words."""

import re
import unicodedata

from propensity.dataset.splits import FEWEST_RESPONDERS
from propensity.reporting.figures import Figures
from propensity.specs.product import Product

# With fewer, the test rows hold about 40, and a recall is known only to ten points or so.
FEW_RESPONDERS = 200


def percent(share: float | None) -> str:
    """Enough digits that a rare response does not read as 0%, nor nearly everything as 100%."""
    if share is None:
        return "–"
    if 0 < share < 0.01:
        return f"{float(f'{share * 100:.2g}'):g}%"
    return f"{share:.1%}" if 0 < share < 0.1 or 0.99 < share < 1 else f"{share:.0%}"


def points(difference: float | None) -> str:
    """A difference of two rates."""
    return "–" if difference is None else f"{100 * difference:.2f} points"


def amount(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"


def money(value: float | None, currency: str | None, signed: bool = False) -> str:
    """As in `1,250 EUR`, `€0.04` and `-€12.50`. The price of one message keeps the digits that it needs."""
    if value is None:
        return "–"
    size = round(abs(value), 6)
    if size >= 100 or not size or (size >= 1 and round(size, 2) == round(size)):
        digits = f"{size:,.0f}"
    elif size >= 1:
        digits = f"{size:.2f}"
    else:
        digits = re.sub(r"(?<=\.\d\d)(\d*?)0+$", r"\1", f"{float(f'{size:.3g}'):.6f}")
    sign = "" if not size else "-" if value < 0 else "+" if signed else ""
    if currency and unicodedata.category(currency[-1]) == "Sc":  # a symbol
        return f"{sign}{currency}{digits}"
    return f"{sign}{digits} {currency}" if currency else sign + digits


def is_no_better_than_random(figures: Figures) -> bool:
    return figures.held_out is not None and figures.held_out.intervals["roc_auc"][0] <= 0.5


def verdict(figures: Figures) -> str:
    cutoff, words = figures.cutoff, figures.words
    if figures.borrowed:
        return (
            f"Contact the top {percent(cutoff.share)} as a trial. With too few sales for a model of its own, it borrows "
            "from the catalogue, and promises no share of sales."
        )
    if figures.held_out is None:
        return f"The held-out rows have no {words.responders}, so this model could not be checked."
    if figures.objective == "uplift":
        return _uplift_verdict(figures)
    if is_no_better_than_random(figures):
        return (
            f"This model cannot be told apart from a random list. Add more {words.responders} or better columns before "
            "using it."
        )
    if not cutoff.share:
        return "None of the latest customers is inside this cutoff. Choose a wider one."
    if figures.meaning == "like owners":
        return (
            f"Contact the top {percent(cutoff.share)} of those who do not own it. Such a list finds "
            f"{percent(cutoff.recall)} of today's owners when that is hidden: {cutoff.lift:.1f} times as many as a "
            "random list."
        )
    if figures.meaning in ("buys anyway", "lapses"):
        whom = "are about to lapse" if figures.meaning == "lapses" else "would buy anyway"
        return (
            f"Contact the top {percent(cutoff.share)} and reach {percent(cutoff.recall)} of those who {whom}: "
            f"{cutoff.lift:.1f} times as many as a random list."
        )
    return (
        f"Contact the top {percent(cutoff.share)} and keep {percent(cutoff.recall)} of sales: "
        f"{cutoff.lift:.1f} times the response of a random list."
    )


def _uplift_verdict(figures: Figures) -> str:
    cutoff, is_lapse = figures.cutoff, figures.meaning == "lapses"
    if any(channel.rankings["uplift"].area.low > 0 for channel in figures.uplift.values()):
        gain = "customers whom a contact can save" if is_lapse else "extra sales"
        return f"Contact the top {percent(cutoff.share)} by uplift, and expect to keep {percent(cutoff.recall)} of the {gain}."
    if any(channel.average.low > 0 for channel in figures.uplift.values()):
        effect = "lower lapsing" if is_lapse else "raise sales"
        return f"Contacts {effect}, but this model cannot be shown to know for whom: its list may be no better than a random one."
    return "These contacts have no clear effect, on average or on any group that the model can find."


def uplift_findings(figures: Figures) -> list[str]:
    findings = []
    effect = "lowers lapsing by" if figures.meaning == "lapses" else "adds"
    for channel, uplift in figures.uplift.items():
        average = uplift.average
        against = "no better than"
        if uplift.advantage.low > 0:
            against = "better than"
        elif uplift.advantage.high < 0:
            against = "worse than"
        findings.append(
            f"{channel}: a contact {effect} {points(average.value)} on average ({100 * average.low:.2f} to "
            f"{100 * average.high:.2f}). Ranking by uplift is {against} ranking by plain propensity."
        )
    return findings


def warnings_about(figures: Figures, product: Product) -> list[str]:
    warnings, words = [], figures.words
    if figures.suspects:
        findings = "; ".join(f'"{suspect.column}" {suspect.finding}' for suspect in figures.suspects)
        columns = [suspect.column for suspect in figures.suspects]
        warnings.append(
            f"Suspected leak: {findings}. If it is recorded during or after the contact, these figures are too good "
            f"and the list will disappoint.\n{product.leak_remedies(columns)}"
        )
    if figures.borrowed:
        warnings.append(
            f"Its ranking, level and cutoff are borrowed: {figures.borrowed.responders} of its own customers have "
            f"responded, and a model needs {FEWEST_RESPONDERS}. Give its campaigns `explore:`, and build again as sales "
            "arrive; its own model then takes over."
        )
    elif figures.responders < FEW_RESPONDERS:
        warnings.append(
            f"There are only {figures.responders} {words.responders}, so the figures are rough and the cutoff is cautious."
        )
    if not figures.recall_is_verified:
        warnings.append(
            "Recall is unverified: much of the training data came from our own lists, with too few explore offers to "
            "show what was missed. The cutoff keeps the previous share of customers. Raise `explore:` in campaigns."
        )
    test, oot = figures.test, figures.oot
    if not figures.knows_latest_customers and (oot or figures.last_day or figures.meaning == "like owners"):
        warnings.append(
            "An earlier release built this version, so the headline describes its training rows, and a list may be "
            f"much longer or shorter. Run `propensity build {figures.product} --force`."
        )
    if oot and figures.objective == "response":
        if figures.cutoff.rule == "recall" and oot.intervals["recall"][1] < figures.cutoff.asked:
            warnings.append(f"On the latest rows this cutoff {words.kept} only {percent(oot.recall)} of {words.sales}.")
        if test and oot.intervals["roc_auc"][1] < test.intervals["roc_auc"][0]:
            warnings.append(
                f"The ranking is weaker on the latest rows: AUC {oot.roc_auc:.2f}, against {test.roc_auc:.2f}."
            )
    return [*warnings, *figures.notes]
