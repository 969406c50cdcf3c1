"""What a build learnt about its model, kept so that reports and comparisons need no retraining."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from propensity.evaluation.cutoffs import CutoffCurve
from propensity.evaluation.ranking import Floats, Ranking

if TYPE_CHECKING:
    from propensity.model.record import EvidenceRecord


@dataclass(frozen=True)
class HeldOut:
    """Test and out-of-time rows, scored by a model that was selected, trained and calibrated without them."""

    splits: NDArray[np.int8]
    labels: NDArray[np.bool_]
    weights: Floats
    customers: Floats  # a hash, never the id
    within: NDArray[np.int64]
    channels: NDArray[np.int32]
    uncalibrated: Floats
    probabilities: Floats

    def take(self, rows: NDArray[Any]) -> Self:
        return replace(self, **{name: values[rows] for name, values in vars(self).items()})

    @property
    def measurable(self) -> bool:
        return bool(self.labels.any() and not self.labels.all())

    def ranking(self) -> Ranking:
        return Ranking(self.probabilities, self.labels, self.weights)

    def arrays(self) -> dict[str, Any]:
        return dict(vars(self))


@dataclass(frozen=True)
class Evidence:
    """All that a version keeps besides its model."""

    held_out: HeldOut
    cutoff_curve: CutoffCurve  # of the model that scored `held_out`
    record: "EvidenceRecord"
