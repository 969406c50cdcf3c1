"""Changes to a model that need no training."""

from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from propensity.dataset.sample import NextCustomers, Sample
from propensity.evaluation.cutoffs import CutoffCurve, quantiles
from propensity.evaluation.ranking import Floats, expit, log_losses, logit
from propensity.model.calibration import Calibration
from propensity.model.features import Bins, encode
from propensity.model.model import Model
from propensity.model.population import Population
from propensity.training.calibrators import platt


def for_customers(model: Model, customers: NextCustomers, previous: Model | None = None) -> Model:
    """With its cutoffs set on these customers, whom the next list will choose from.

    When a product is bought once, its likeliest buyers drain away, and yesterday's threshold keeps less and less.
    With `previous`, that champion's shares of customers are kept. Rows that our own lists chose say nothing of the
    sales below the cutoff, so a cutoff set from them would keep 90% of the last 90%, again and again.
    """
    bins = _bins(model, customers.features, customers.day)
    gains, spends = model.gains(bins), model.spend.expected(bins) if model.spend else None
    population = Population.of(gains, None, customers.count, customers.day or 0, spends)
    if model.population:
        population = replace(population, held_out=model.population.held_out)
    if model.predicts_uplift:
        return replace(model, population=population)
    thresholds = np.array([quantiles(in_slot) for in_slot in gains])
    if previous:
        curve = previous.channel_curve
        curve = replace(curve, thresholds=thresholds, channels=np.full_like(curve.channels, -1))
    else:
        curve = model.channel_curve.among(thresholds)
    return replace(model, cutoff_curve=curve, channel_curve=curve, population=population)


def expected_recall(
    model: Model, thresholds: Floats, positions: NDArray[np.int32], features: pa.Table, day: Any
) -> float:
    """Of these customers' expected sales in the offered channels, the share that is inside the cutoff."""
    probabilities = model.gains(_bins(model, features, day))[positions]
    return float(probabilities[probabilities >= thresholds[:, None]].sum() / probabilities.sum())


def _bins(model: Model, features: pa.Table, day: Any) -> Bins:
    return encode(model.features, features, day, later=model.channel)[0]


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

    if model.population:
        gains = model.population.gains
        gains = np.where(np.isfinite(gains), expit(correct(logit(gains))), gains)
        model = replace(model, population=replace(model.population, gains=gains))
    calibration = Calibration(model.calibration.knots, correct(model.calibration.curves))
    return replace(
        model, calibration=calibration, cutoff_curve=moved(model.cutoff_curve), channel_curve=moved(model.channel_curve)
    )
