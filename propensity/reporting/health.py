"""The plain questions that an analyst would ask of a model, each with an answer."""

from math import sqrt

from propensity.evaluation.limits import FEWEST_TO_JUDGE, NEGLIGIBLE_AUC, SHIFTED_PSI, is_miscalibrated
from propensity.reporting.figures import Figures, HealthCheck, HeldOutFigures
from propensity.reporting.verdict import FEW_RESPONDERS, percent

# Boosted trees always do somewhat better on their own rows; this is beyond the usual.
OVERFIT_AUC = 0.08

RESPONDERS = "Enough {words.responders}"
SIMPLE_RULE = "Better than a simple rule"
OVERFIT = "Not overfitted"
OUT_OF_TIME = "Holds out of time"
CALIBRATED = "Calibrated in each channel"
POPULATION = "Trained on customers like those it will score"

Answer = tuple[bool | None, str]  # None if it could not be checked


def health_checks(figures: Figures) -> list[HealthCheck]:
    answers = (
        {RESPONDERS: _responders(figures)}
        if figures.borrowed
        else {
            RESPONDERS: _responders(figures),
            SIMPLE_RULE: _simple_rule(figures),
            OVERFIT: _overfit(figures),
            OUT_OF_TIME: _out_of_time(figures),
            CALIBRATED: _calibrated(figures),
            "No suspected leaks": _leaks(figures),
            POPULATION: _population(figures),
        }
    )
    return [
        HealthCheck(check=name.format(words=figures.words), passed=passed, detail=detail)
        for name, (passed, detail) in answers.items()
    ]


def _responders(figures: Figures) -> Answer:
    return figures.responders >= FEW_RESPONDERS, f"{figures.responders:,} {figures.words.responses} to learn from."


def _simple_rule(figures: Figures) -> Answer:
    rule = figures.simple_rule
    if not rule or not figures.test:
        return None, "No column could serve as one."
    kind = "recency rule" if rule.is_recency else "best single number"
    named = f'{kind}, "{figures.name_of(rule.column)}"'
    if rule.frequency:
        named = f'recency and frequency rule, "{figures.name_of(rule.column)}" with "{figures.name_of(rule.frequency)}"'
    is_ahead = figures.test.roc_auc > rule.roc_auc + NEGLIGIBLE_AUC
    detail = f"AUC {figures.test.roc_auc:.2f}, against {rule.roc_auc:.2f} for the {named}."
    if is_ahead and figures.test.intervals["roc_auc"][0] <= max(rule.roc_auc, 0.5):
        return (
            None,
            f"{detail} With {figures.test.positives:,} {figures.words.buyers} to judge by, that lead may be chance.",
        )
    return is_ahead, detail


def _overfit(figures: Figures) -> Answer:
    if not (test := figures.test) or test.positives < FEWEST_TO_JUDGE:
        return None, f"The test rows have too few {figures.words.responders}."
    passed = figures.train_roc_auc - test.intervals["roc_auc"][1] < OVERFIT_AUC
    detail = (
        f"AUC {figures.train_roc_auc:.2f} on its own rows and {test.roc_auc:.2f} on new ones. Only new ones count here."
    )
    return passed, detail


def _out_of_time(figures: Figures) -> Answer:
    test, oot = figures.test, figures.oot
    if not test or not oot:
        return None, "There are no later rows to try it on."
    if oot.positives < FEWEST_TO_JUDGE:
        return None, f"The latest rows have only {oot.positives} {figures.words.responders}."
    passed = oot.intervals["roc_auc"][1] >= test.intervals["roc_auc"][0]
    if figures.cutoff.rule == "recall" and figures.objective == "response":
        passed = passed and oot.intervals["recall"][1] >= figures.cutoff.asked
    kept = f"the cutoff {figures.words.keeps} {percent(oot.recall)} of their {figures.words.sales}"
    return passed, f"AUC {oot.roc_auc:.2f} on the latest rows, against {test.roc_auc:.2f}; {kept}."


def _calibrated(figures: Figures) -> Answer:
    if figures.meaning == "like owners":
        return None, "A table of who owns what has no responses to compare the scores with."
    faults = []
    for split, when in ((figures.test, ""), (figures.oot, " lately")):
        if split is None:
            continue
        for channel, rows in (split.channels or {"overall": split}).items():
            if _level_is_off(rows):
                faults.append(
                    f"{channel}{when}: {percent(rows.mean_probability)} predicted, {percent(rows.response_rate)} real"
                )
    if faults:
        remedy = " The model in use carries the latest level." if figures.periods > 1 else ""
        return False, "; ".join(faults) + "." + remedy
    if max(split.positives if split else 0 for split in (figures.test, figures.oot)) < FEWEST_TO_JUDGE:
        return None, f"The held-out rows have too few {figures.words.responders}."
    return True, f"Predicted and real {figures.words.response} agree."


def _level_is_off(rows: HeldOutFigures) -> bool:
    predicted = rows.mean_probability
    standard_error = sqrt(predicted * (1 - predicted) / rows.rows)
    return is_miscalibrated(rows.response_rate / predicted, (rows.response_rate - predicted) / standard_error)


def _leaks(figures: Figures) -> Answer:
    if not figures.suspects:
        return True, "No single column knows the answer."
    names = ", ".join(f'"{suspect.column}"' for suspect in figures.suspects)
    return False, f"See the warning about {names}."


def _population(figures: Figures) -> Answer:
    if figures.meaning == "like owners":
        return None, "It learnt from owners, and nothing shows that those who look like them will buy."
    if not (drift := figures.audience_drift):
        return None, "A table does not say whom it will score. Try `propensity monitor --table FILE`."
    if figures.meaning == "lapses" and figures.objective == "response":
        if drift.score_psi < SHIFTED_PSI:
            return True, "It learnt from all active customers."
        return False, "The latest active customers are unlike those of the months before."
    if drift.score_psi < SHIFTED_PSI:
        return True, "Those who were contacted look like all eligible customers."
    worst = max(drift.features, key=lambda name: drift.features[name].psi)
    detail = f'Those contacted are unlike the eligible customers, most of all in "{figures.name_of(worst)}". Let campaigns `explore:`.'
    return False, detail
