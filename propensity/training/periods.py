"""A dataset's rows by period, and a model brought to the level of the latest one."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from propensity.dataset.sample import Dataset, Sample
from propensity.dataset.splits import OOT_SHARE
from propensity.evaluation.levels import PERIOD_DAYS, LevelForecast, Movement, forecast_level, odds_shift, periods_back
from propensity.evaluation.ranking import Floats
from propensity.model.model import Model

Periods = NDArray[np.int64]  # of each sampled row: 0 for the latest, 1 for the one before
# A short history is cut into at least this many, so that there is some movement to see.
FEWEST_PERIODS = 3


def periods_of(dataset: Dataset) -> Periods | None:
    """None if the rows have no order in time."""
    if dataset.contact_days is not None:
        span = int(np.ptp(dataset.contact_days))
        return periods_back(dataset.contact_days, np.clip(span // FEWEST_PERIODS, 1, PERIOD_DAYS))
    return None if dataset.places is None else periods_back(dataset.places, OOT_SHARE)


def at_latest_level(
    model: Model, sample: Sample, periods: Periods, fitted: Floats, out_of_fold: Floats, calibrating: NDArray[np.bool_]
) -> Model:
    """`fitted` are the model's own probabilities for the rows, and `out_of_fold` those of models that had not seen them.

    Only what the model has not learnt of the latest period for itself is added, or it would count twice.
    """
    weights = sample.weights
    # The level is known to be right on the calibrating rows, so what is off there comes from having seen them.
    seen = (weights * sample.labels)[calibrating].sum() / (weights * fitted)[calibrating].sum()
    level = _forecast(sample, periods, fitted * seen).level
    latest = periods == 0
    shift = odds_shift(fitted[latest], weights[latest], weights[latest] @ fitted[latest] * np.exp(level))
    # A model can tell past periods apart by features that drift, and so seem to have foreseen moves that it had not.
    spread = max(_forecast(sample, periods, expected).spread for expected in (out_of_fold, np.ones(len(sample))))
    calibration = replace(model.calibration, curves=model.calibration.curves + shift)
    return replace(model, calibration=calibration, movement=Movement(spread, int(periods.max()) + 1))


def _forecast(sample: Sample, periods: Periods, probabilities: Floats) -> LevelForecast:
    responses = sample.weights * sample.labels
    # Half a sale at the overall level keeps a period of a few stray rows from having a wild one.
    one_sale = responses.sum() / sample.labels.sum()
    sales = np.bincount(periods, responses) + one_sale / 2
    rates = np.minimum(sales / np.bincount(periods, sample.weights), 0.5)
    variances = (np.bincount(periods, responses**2) + one_sale**2 / 2) * (1 - rates) / sales**2
    expected = np.bincount(periods, sample.weights * probabilities)
    levels = np.log(sales / (expected + one_sale / 2 * expected.sum() / responses.sum()))
    return forecast_level(levels[::-1], variances[::-1])
