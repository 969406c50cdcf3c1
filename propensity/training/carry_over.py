"""Changes to a model that need no training."""

from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from propensity.dataset.sample import Dataset, Sample
from propensity.evaluation.cutoffs import THRESHOLD_POINTS, CutoffCurve
from propensity.evaluation.ranking import Floats, Ranking, expit, log_losses, logit
from propensity.model.calibration import Calibration
from propensity.model.features import encode
from propensity.model.model import Model
from propensity.training.calibrators import platt


def with_previous_depths(model: Model, previous: Model, dataset: Dataset) -> Model:
    """The previous champion's shares of customers, at this model's thresholds for them.

    Rows that our own lists chose say nothing of the sales below the cutoff, so a cutoff set from them would keep 90%
    of the last 90%, again and again.
    """
    assert dataset.audience is not None
    day, audience = dataset.audience.latest()
    probabilities = _in_each_slot(model, audience, day)
    depths = np.linspace(0, 1, THRESHOLD_POINTS)
    thresholds = np.array([Ranking(in_slot, in_slot < 0).threshold_at(depths) for in_slot in probabilities])
    curve = replace(
        previous.channel_curve, thresholds=thresholds, channels=np.full_like(previous.channel_curve.channels, -1)
    )
    return replace(model, cutoff_curve=curve, channel_curve=curve)


def expected_recall(
    model: Model, thresholds: Floats, positions: NDArray[np.int32], features: pa.Table, day: Any
) -> float:
    """Of these customers' expected sales in the offered channels, the share that is inside the cutoff."""
    probabilities = _in_each_slot(model, features, day)[positions]
    return float(probabilities[probabilities >= thresholds[:, None]].sum() / probabilities.sum())


def _in_each_slot(model: Model, features: pa.Table, day: Any) -> Floats:
    slots = np.arange(len(model.calibration.curves), dtype=np.int32)[:, None].repeat(len(features), axis=1)
    return model.probabilities(encode(model.features, features, day, later=model.channel)[0], slots)


def deepened_for_recall(model: Model, features: pa.Table, day: Any) -> Model:
    """Thresholds lowered wherever today's customers need it to reach the recall that each one stands for.

    When a product is bought once, its likeliest buyers drain away, and yesterday's threshold keeps less and less.
    """
    curve = model.channel_curve
    reached = np.append(0, np.cumsum(curve.weights) / curve.weights.sum())
    recalls = reached[np.searchsorted(curve.depths, np.linspace(0, 1, THRESHOLD_POINTS), side="right")]
    descending = -np.sort(-_in_each_slot(model, features, day))
    needed = [in_slot[np.searchsorted(np.cumsum(in_slot)[:-1] / in_slot.sum(), recalls)] for in_slot in descending]
    return replace(model, channel_curve=replace(curve, thresholds=np.minimum(curve.thresholds, needed)))


def recalibrated(model: Model, probabilities: Floats, sample: Sample) -> Model | None:
    """The same ranking and the same list, at the level of these rows; None if that fits held-out ones no better."""
    scores = logit(probabilities) - sample.log_odds_shift
    folds = sample.folds(4)
    ends = np.array([0.0, 1.0])

    def line(rows: NDArray[Any]) -> tuple[float, float]:
        at_zero, at_one = platt(scores[rows], sample.labels[rows], sample.take(rows).calibration_weights, ends)
        return at_zero, at_one - at_zero

    corrected = np.empty(len(scores))
    for fold in np.unique(folds):
        level, slope = line(folds != fold)
        corrected[folds == fold] = level + slope * scores[folds == fold]
    if sample.calibration_weights @ (log_losses(corrected, sample.labels) - log_losses(scores, sample.labels)) >= 0:
        return None
    level, slope = line(folds >= 0)

    def correct(log_odds: Floats) -> Floats:
        return level + slope * (log_odds - sample.log_odds_shift) + sample.log_odds_shift

    def moved(curve: CutoffCurve) -> CutoffCurve:
        return replace(curve, thresholds=expit(correct(logit(curve.thresholds))))

    calibration = Calibration(model.calibration.knots, correct(model.calibration.curves))
    return replace(
        model, calibration=calibration, cutoff_curve=moved(model.cutoff_curve), channel_curve=moved(model.channel_curve)
    )
