"""Fine, not checked, recalibrate or retrain."""

from propensity.evaluation.limits import SHIFTED_PSI
from propensity.model.profile import FeatureDrift
from propensity.monitoring.figures import CustomerDrift, LiveQuality
from propensity.specs.words import WORDS, Words
from propensity.warehouse.histories import LIFT, LIKE_LIFT

FINE, NOT_CHECKED, RECALIBRATE, RETRAIN = "fine", "not checked", "recalibrate", "retrain"
# A feature with a smaller share of the model's SHAP importance cannot spoil a list alone.
IMPORTANT_SHARE = 0.1
# A feature that turns empty or unknown for this share of customers has more likely broken than drifted.
BROKEN_SHARE = 0.2
# Among fewer customers, chance alone can look like drift.
FEWEST_CUSTOMERS = 300


def judge(
    drift: CustomerDrift | None, live: LiveQuality | None, importance: dict[str, float], words: Words = WORDS["buy"]
) -> tuple[str, list[str]]:
    """The verdict, and the reasons for it."""
    reasons = []
    if live and live.ranking_has_decayed:
        reasons.append(
            f"Its live AUC is {live.roc_auc:.2f}, where {live.expected_roc_auc:.2f} was to be expected of these rows."
        )
    if drift and drift.rows >= FEWEST_CUSTOMERS:
        reasons += _shifts(drift, importance)
    if reasons:
        return RETRAIN, reasons
    if live and live.is_miscalibrated:
        reasons.append(
            f"It still ranks well, but predicted {live.predicted_responses:,.0f} {words.sales} where there "
            f"were {live.responses:,}."
        )
    if drift and drift.recall_has_slipped:
        reasons.append(
            f"Among today's customers its cutoff {words.keeps} about {drift.expected_recall:.0%} of {words.sales}, "
            "short of the promise."
        )
    if reasons:
        return RECALIBRATE, reasons
    return _without_alarm(drift, live)


def _without_alarm(drift: CustomerDrift | None, live: LiveQuality | None) -> tuple[str, list[str]]:
    """It is fine only if both checks were made."""
    saw_customers = drift is not None and drift.rows >= FEWEST_CUSTOMERS
    if live and saw_customers:
        return FINE, []
    return NOT_CHECKED, [
        "It does as expected on the latest outcomes." if live else "There are too few new outcomes to judge it live.",
        "Its customers have not shifted." if saw_customers else "There are too few customers to look for drift.",
    ]


def _shifts(drift: CustomerDrift, importance: dict[str, float]) -> list[str]:
    shifts = []
    if drift.score_psi >= SHIFTED_PSI:
        shifts.append(f"Its scores have shifted (PSI {drift.score_psi:.2f}).")
    total = sum(importance[name] for name in drift.features) or 1
    for name, feature in drift.features.items():
        if importance[name] >= IMPORTANT_SHARE * total and (shift := _feature_shift(name, feature)):
            shifts.append(shift)
    return shifts


def _feature_shift(name: str, feature: FeatureDrift) -> str | None:
    if feature.missing - feature.missing_before >= BROKEN_SHARE:
        return f'"{name}" is missing for {feature.missing:.0%} of customers, against {feature.missing_before:.0%}. Check its table.'
    if feature.new_categories >= BROKEN_SHARE:
        return f'"{name}" has values that training never saw for {feature.new_categories:.0%} of customers.'
    # The catalogue model is fitted anew each month, so its spread moves by itself. Harm would show in the scores.
    if feature.psi >= SHIFTED_PSI and name not in (LIFT, LIKE_LIFT):
        return f'"{name}" has shifted (PSI {feature.psi:.2f}).'
    return None
