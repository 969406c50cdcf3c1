"""The fast stage: a quick CatBoost model, and the features that it cannot do without."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import rel_entr

from propensity.dataset.sample import Sample
from propensity.evaluation.limits import FEWEST_IN_A_GROUP
from propensity.evaluation.ranking import Floats, expit, log_losses
from propensity.model.ensemble import UNITS, Ensemble
from propensity.model.features import Bins, spans
from propensity.training.boosters import catboost_settings, fit_catboost
from propensity.training.encoding import Encoded

FOLDS = 4
# Folds are scored until they hold this many responders, so only small data needs all of them.
ENOUGH_HELD_OUT = 1_500
MOST_ROWS = 120_000
SHUFFLES = 3
# Up to this many features, one is dropped only if it does harm or nothing: pruning a short list gains no time.
ROOM_FOR_DOUBT = 25
OVERLOOKED_Z = 5.0


@dataclass(frozen=True)
class Selected:
    """The features to train on, and why the others are not."""

    kept: list[str]
    importance: dict[str, float]  # the rise in held-out log loss when the feature is shuffled
    dropped: dict[str, str]


def unusable(encoded: Encoded, channel: str | None) -> dict[str, str]:
    """Features that no model could learn from, and why."""
    span_of = spans(encoded.features)
    reasons = {}
    for feature in encoded.features:
        bins = encoded.bins[span_of[feature.name]]
        if feature.name == channel:
            continue
        if feature.rare_share and not feature.levels:
            reasons[feature.name] = f"none of its values is shared by {FEWEST_IN_A_GROUP} customers"
        elif (bins == bins[:, :1]).all():
            is_empty = not feature.levels if feature.kind == "category" else not bins.any()
            reasons[feature.name] = "it is empty" if is_empty else "it has one value"
    return reasons


def select_features(encoded: Encoded, sample: Sample, channel: str | None, top: int | None, seed: int) -> Selected:
    rows = slice(MOST_ROWS)  # the sample is in hash order, so its start is a random part of it
    bins = encoded.bins[:, rows]
    labels = sample.labels[rows]
    folds = sample.folds(FOLDS)[rows]
    span_of = spans(encoded.features)
    random = np.random.default_rng(seed)
    rises = []
    held_out = np.zeros(len(labels), bool)
    for fold in range(FOLDS):
        in_fold = folds == fold
        settings = catboost_settings(depth=4, rate=0.2 if labels.sum() > 2_000 else 0.1, l2=20, seed=seed)
        settings |= {"num_trees": 300, "od_wait": 20, "rsm": min(max(40 / len(bins), 0.15), 1)}
        model = fit_catboost(settings, bins[:, ~in_fold], labels[~in_fold], (bins[:, in_fold], labels[in_fold]))
        fold_bins = np.ascontiguousarray(bins[:, in_fold])
        scores = model.score(fold_bins)
        rises.append(
            [_rise_in_loss(model, fold_bins, scores, labels[in_fold], span, random) for span in span_of.values()]
        )
        held_out |= in_fold
        if labels[held_out].sum() >= ENOUGH_HELD_OUT:
            break
    sums = np.sum(rises, axis=0)
    importance = dict(zip(span_of, (sums[:, 0] / held_out.sum()).tolist(), strict=True))
    # In standard errors: shuffling a useless feature helps as often as it hurts.
    certainty = dict(zip(span_of, sums[:, 0] / np.sqrt(np.maximum(sums[:, 1], 1e-30)), strict=True))
    ranked = sorted((name for name in span_of if name != channel), key=lambda name: -importance[name])
    if top:
        kept = ranked[:top]
        reasons = dict.fromkeys(ranked[top:], f"not among the top {top} by permutation importance")
    else:
        kept = [name for name in ranked if certainty[name] > 1.5]
        # Held-out rows may hold too few of a rare flag to show its worth, so the rest get a hearing on all rows.
        bins = bins.copy()
        rest = [name for name in ranked if name not in kept]
        for name in rest:
            bins[span_of[name]] = bins[span_of[name]][:, random.permutation(len(labels))]
        expected = expit(model.score(bins))
        kept += [name for name in rest if _overlooked(encoded.bins[span_of[name], rows], labels, expected)]
        thin = labels.sum() < ENOUGH_HELD_OUT
        doubtful = [name for name in ranked if name not in kept and certainty[name] > (-2 if thin else 0)]
        kept += doubtful[: max(ROOM_FOR_DOUBT - len(kept), len(kept) // 4)] or ([] if kept else ranked[:1])
        reasons = {name: "its permutation importance is not clearly above zero" for name in ranked if name not in kept}
    return Selected([name for name in span_of if name in kept or name == channel], importance, reasons)


def _rise_in_loss(
    model: Ensemble, bins: Bins, scores: Floats, labels: NDArray[np.bool_], span: slice, random: np.random.Generator
) -> tuple[float, float]:
    """The sum over rows of the rise in log loss when a feature is shuffled, and the sum of its squares."""
    part = model.part(span)
    if not part:
        return 0, 0
    original = bins[span].copy()
    before = part.units(bins)
    rise = -log_losses(scores, labels)
    for _ in range(SHUFFLES):
        bins[span] = original[:, random.permutation(len(labels))]
        rise += log_losses(scores + (part.units(bins) - before) / UNITS, labels) / SHUFFLES
    bins[span] = original
    return float(rise.sum()), float(rise @ rise)


def _overlooked(columns: Bins, labels: NDArray[np.bool_], probabilities: Floats) -> bool:
    """Whether some bin's response is far from what the quick model expects without this feature."""
    for column in columns:
        rows = np.bincount(column)
        actual = np.bincount(column, labels)
        expected = np.bincount(column, probabilities)
        # The likelihood ratio, because a rare bin holds too few responders for a normal approximation.
        deviance = 2 * (rel_entr(actual, expected) + rel_entr(rows - actual, rows - expected))
        if deviance.max() > OVERLOOKED_Z**2:
            return True
    return False
