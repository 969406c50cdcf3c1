"""What a customer is expected to spend in the window, given that they buy."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from propensity.evaluation.ranking import Floats
from propensity.model.ensemble import Ensemble
from propensity.model.features import Bins
from propensity.specs.product import Goal


@dataclass(frozen=True)
class SpendModel:
    """It reads the same bins as the model that it belongs to, and never the channel."""

    ensemble: Ensemble  # its score is the logarithm of the spend
    average: float  # of those who bought
    features_added: int  # how many of the model's last features only this one reads

    def expected(self, bins: Bins) -> Floats:
        return np.exp(self.ensemble.score(bins))

    def arrays(self) -> dict[str, Any]:
        return {"average": self.average, "features_added": self.features_added, **self.ensemble.arrays()}

    @classmethod
    def from_arrays(cls, average: Any, features_added: Any, **ensemble: Any) -> SpendModel:
        return cls(Ensemble(**ensemble), float(average), int(features_added))


def earning_units(labels: NDArray[np.bool_], spends: Floats | None, expected: Floats | None, goal: Goal) -> Floats:
    """What a margin would be earned on in past rows: a sale, or what was spent.

    Nobody saw what a leaver would have spent had they stayed, so there the expected spend stands in; as it does for a
    purchase with no amount.
    """
    if spends is None or expected is None:
        return labels.astype(float)
    return labels * (expected if goal == "lapse" else np.where(np.isnan(spends), expected, spends))
