"""What a build learnt about its model, kept so that reports and comparisons need no retraining."""

import hmac
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from propensity.evaluation.cutoffs import CutoffCurve, numbered_as_met
from propensity.evaluation.ranking import Floats, Ranking

if TYPE_CHECKING:
    from propensity.model.record import EvidenceRecord


@dataclass(frozen=True)
class HeldOut:
    """Test and out-of-time rows, scored by a model that was selected, trained and calibrated without them."""

    splits: NDArray[np.int8]
    labels: NDArray[np.bool_]
    weights: Floats
    customers: Floats  # a hash of the id while training; once anonymised, a number that only groups rows
    within: NDArray[np.int64]
    channels: NDArray[np.int32]
    uncalibrated: Floats
    probabilities: Floats
    # By which two versions find the customers that both held out. They mean nothing without the workspace's secret.
    tokens: Floats | None = None
    # For a product that is valued by spend.
    spends: Floats | None = None  # NaN where nothing was bought
    expected_spends: Floats | None = None

    def take(self, rows: NDArray[Any]) -> Self:
        return replace(self, **{name: values[rows] for name, values in self.arrays().items()})

    def customer_tokens(self, secret: bytes) -> Floats:
        if self.tokens is not None:
            return self.tokens
        hashes, customer = np.unique(self.customers, return_inverse=True)
        digests = b"".join(hmac.digest(secret, value.tobytes(), "sha256")[:8] for value in hashes)
        return (np.frombuffer(digests, "<u8") >> 11).astype(float)[customer]

    def anonymised(self, secret: bytes) -> Self:
        """With nothing, not even the rows' order, that a guessed id could be checked against."""
        order = np.lexsort((self.labels, self.weights, self.within, self.channels, self.uncalibrated, self.splits))
        rows = replace(self, tokens=self.customer_tokens(secret)).take(order)
        return replace(rows, customers=numbered_as_met(rows.customers).astype(float))

    @property
    def measurable(self) -> bool:
        return bool(self.labels.any() and not self.labels.all())

    def ranking(self) -> Ranking:
        return Ranking(self.probabilities, self.labels, self.weights)

    def arrays(self) -> dict[str, Any]:
        return {name: values for name, values in vars(self).items() if values is not None}


@dataclass(frozen=True)
class Evidence:
    """All that a version keeps besides its model."""

    held_out: HeldOut
    cutoff_curve: CutoffCurve  # of the model that scored `held_out`
    record: EvidenceRecord
