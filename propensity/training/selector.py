"""The fast stage: a quick CatBoost model, and the features that it cannot do without."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from propensity.dataset.sample import Sample
from propensity.evaluation.limits import FEWEST_IN_A_GROUP
from propensity.evaluation.ranking import Floats, log_losses
from propensity.model.ensemble import UNITS, Ensemble
from propensity.model.features import Bins, spans
from propensity.tables.threads import cores, side_by_side
from propensity.training.boosters import Rows, catboost_booster, catboost_settings
from propensity.training.encoding import Encoded
from propensity.training.overlooked import overlooked

FOLDS = 4
# Folds are scored until they hold this many responders, so only small data needs all of them.
ENOUGH_HELD_OUT = 1_500
MOST_RESPONDERS = 15_000
OTHERS_PER_RESPONDER = 3
FEWEST_OTHERS = 16_000  # with few responders, every row counts and costs little
SHUFFLES = 3
# Up to this many features, one is dropped only if it does harm or nothing: pruning a short list gains no time.
ROOM_FOR_DOUBT = 25
# With more responders the blend can use weaker features, and useless ones mislead it less.
RESPONDERS_FOR_ONE_MORE = 3_000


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
    room = ROOM_FOR_DOUBT + int(np.bincount(sample.labels, minlength=2).min()) // RESPONDERS_FOR_ONE_MORE
    rows = balanced_rows(sample.labels, MOST_RESPONDERS)
    encoded = Encoded(encoded.features, encoded.bins.take(rows, axis=1))
    sample = sample.take(rows)
    labels = sample.labels
    span_of = spans(encoded.features)
    sums, held_out_rows = _shuffle_each(encoded, sample, seed)
    importance = dict(zip(span_of, (sums[:, 0] / held_out_rows).tolist(), strict=True))
    # In standard errors: shuffling a useless feature helps as often as it hurts.
    certainty = dict(zip(span_of, sums[:, 0] / np.sqrt(np.maximum(sums[:, 1], 1e-30)), strict=True))
    ranked = sorted((name for name in span_of if name != channel), key=lambda name: -importance[name])
    if top:
        kept = ranked[:top]
        reasons = dict.fromkeys(ranked[top:], f"not among the top {top} by permutation importance")
    else:
        thin = labels.sum() < ENOUGH_HELD_OUT
        kept = [name for name in ranked if certainty[name] > (1.5 if thin else 2)] or ranked[:1]
        known = [*kept, channel] if channel else kept
        kept += overlooked(encoded, labels, known)
        doubtful = [name for name in ranked if name not in kept and certainty[name] > (-2 if thin else 0)]
        kept += doubtful[: max(room - len(kept), len(kept) // 4 if thin else 0)]
        reasons = {name: "its permutation importance is not clearly above zero" for name in ranked if name not in kept}
    return Selected([name for name in span_of if name in kept or name == channel], importance, reasons)


def balanced_rows(labels: NDArray[np.bool_], most_responders: int) -> NDArray[np.int64]:
    """The first rows of each outcome. The sample is in hash order, so they are a random part of it."""
    rarer, commoner = sorted((np.flatnonzero(labels), np.flatnonzero(~labels)), key=len)
    rarer = rarer[:most_responders]
    return np.sort(np.append(rarer, commoner[: max(OTHERS_PER_RESPONDER * len(rarer), FEWEST_OTHERS)]))


def _shuffle_each(encoded: Encoded, sample: Sample, seed: int) -> tuple[Floats, int]:
    """`_rise_in_loss` for each feature, summed over as many folds as it takes; and the rows that those hold."""
    folds = sample.folds(FOLDS)
    responders = np.cumsum(np.bincount(folds, sample.labels, FOLDS))
    count = min(int(np.searchsorted(responders, ENOUGH_HELD_OUT)) + 1, FOLDS)
    rate, trees = (0.25, 150) if responders[-1] > 2_000 else (0.1, 300)
    settings = catboost_settings(depth=4, rate=rate, l2=20, seed=seed)
    settings |= {"num_trees": trees, "rsm": min(max(40 / len(encoded.bins), 0.15), 1)}
    rows = Rows(encoded.bins, sample.labels)

    def rises(fold: int) -> list[tuple[float, float]]:
        held_out = rows.take(np.flatnonzero(folds == fold))
        train = rows.take(np.flatnonzero(folds != fold))
        model = catboost_booster(settings, train, held_out, max(cores() // count, 1)).model
        scores = model.score(held_out.bins)
        random = np.random.default_rng([seed, fold])
        return [
            _rise_in_loss(model, held_out.bins, scores, held_out.labels, span, random)
            for span in spans(encoded.features).values()
        ]

    return np.sum(side_by_side(rises, range(count)), axis=0), int((folds < count).sum())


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
