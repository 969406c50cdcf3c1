"""How the response rate moves from period to period, and what that says of the next one."""

from dataclasses import dataclass
from math import exp, sqrt
from typing import Any

import numpy as np
from numpy.typing import NDArray

from propensity.evaluation.ranking import Floats, expit, logit

Z_90 = 1.6448536269514722
# Four weeks, so that monthly waves fall in periods of their own, February's too.
PERIOD_DAYS = 28
# A level moves by a normal step in its logarithm each period. The size of that step is not known: before any period
# is seen, it is taken to be about 0.15, and within a factor of 2.5 of that two times in three.
_STEPS = np.geomspace(0.01, 2, 60)
_PRIOR = np.exp(-((np.log(_STEPS / 0.15) / np.log(2.5)) ** 2) / 2)
# A calm history does not rule out a turn of season or a jump. With this chance, the next step is of a larger size.
NEW_BEHAVIOUR = 0.2


def periods_back(times: NDArray[Any], length: float) -> NDArray[np.int64]:
    """Each row's period: 0 for the latest, 1 for the one before. A period ends on a time that has rows."""
    distinct, place = np.unique(times, return_inverse=True)
    periods = np.empty(len(distinct), np.int64)
    end = len(distinct)
    period = 0
    while end:
        start = int(np.searchsorted(distinct, distinct[end - 1] - length, side="right"))
        periods[start:end] = period
        end = start
        period += 1
    return periods[place]


def odds_shift(probabilities: Floats, weights: Floats, sales: float) -> float:
    """What to add to these rows' log odds for them to expect this many sales."""
    log_odds = logit(probabilities)
    low, high = -8.0, 8.0
    for _ in range(24):
        middle = (low + high) / 2
        if weights @ expit(log_odds + middle) < sales:
            low = middle
        else:
            high = middle
    return (low + high) / 2


@dataclass(frozen=True)
class LevelForecast:
    """The next period's level, as the logarithm of real over expected sales."""

    level: float
    spread: float  # nine times in ten, the real level is within this of it


def forecast_level(levels: Floats, variances: Floats) -> LevelForecast:
    """From each period's measured level, oldest first, and the variance that chance gives it.

    A Kalman filter follows the level for each possible size of step, and each is believed as far as it foresaw the
    periods. So a thin period moves the level little unless it is known to move, and few periods give a wide range.
    """
    from scipy.special import ndtr  # slow to import, and scoring imports this file

    level = np.full(len(_STEPS), levels[0])
    doubt = np.full(len(_STEPS), variances[0])
    log_belief = np.log(_PRIOR)
    for measured, variance in zip(levels[1:], variances[1:], strict=True):
        doubt = doubt + _STEPS**2
        surprise = measured - level
        log_belief -= (np.log(doubt + variance) + surprise**2 / (doubt + variance)) / 2
        trust = doubt / (doubt + variance)
        level = level + trust * surprise
        doubt = doubt * (1 - trust)
    belief = np.exp(log_belief - log_belief.max())
    belief /= belief.sum()
    forecast = float(belief @ level)
    errors = np.sqrt(belief @ (doubt + (level - forecast) ** 2) + _STEPS**2)
    # Only towards larger steps: a history of wild ones is no reason to expect calm.
    larger = _PRIOR * np.cumsum(belief)
    belief = (1 - NEW_BEHAVIOUR) * belief + NEW_BEHAVIOUR * larger / larger.sum()
    spreads = np.geomspace(0.01, 5, 400)
    covered = (2 * ndtr(spreads[:, None] / errors) - 1) @ belief
    return LevelForecast(forecast, float(np.interp(0.9, covered, spreads)))


@dataclass(frozen=True)
class Movement:
    """How far a product's level may be, next period, from the one that its probabilities carry."""

    # In the logarithm of sales, nine times in ten. This default is what `forecast_level` says of one large period.
    spread: float = 0.47
    periods: int = 0  # that it was measured over

    def sales_range(self, expected: float, contacts: float) -> tuple[float, float]:
        """With 90% confidence: the level's movement, and chance on top of it. A contact sells once at most."""
        chance = Z_90**2 * expected
        below = sqrt((expected * (1 - exp(-self.spread))) ** 2 + chance)
        above = sqrt((expected * (exp(self.spread) - 1)) ** 2 + chance)
        return max(expected - below, 0.0), min(expected + above, float(contacts))

    def arrays(self) -> dict[str, Any]:
        return dict(vars(self))
