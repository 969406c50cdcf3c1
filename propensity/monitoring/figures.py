"""What the monitor measures, as monitor.json holds it. Each alarm needs an effect that is large and beyond chance."""

from propensity.evaluation import limits
from propensity.model.profile import Drift
from propensity.store.record import StoredRecord

# The loss must be beyond the AUC's interval by this much, because retraining for it throws the older rows away.
AUC_LOSS = 0.03
# The expected recall is an estimate from a sample, and wanders by less than this.
RECALL_SLACK = 0.02


class CustomerDrift(Drift):
    """Today's customers, against those of the day that the champion was built."""

    rows: int  # customers looked at
    promised_recall: float | None = None  # absent unless the product is from logs and cut by recall
    expected_recall: float | None = None  # the share of their expected sales that is inside the cutoff

    @property
    def recall_has_slipped(self) -> bool:
        if self.promised_recall is None or self.expected_recall is None:
            return False
        return self.expected_recall < self.promised_recall - RECALL_SLACK


class LiveQuality(StoredRecord):
    """How the champion did on contacts that came after it."""

    rows: int  # contacts whose windows have closed
    responses: int  # among them
    predicted_responses: float  # the sum of their probabilities
    calibration_ratio: float  # real over predicted
    calibration_z: float  # real less predicted, in standard errors
    ece: float  # the expected calibration error
    roc_auc: float
    roc_auc_interval: list[float]  # 95%, low and high
    expected_roc_auc: float  # of these rows, if the probabilities were right
    top_decile_lift: float
    expected_top_decile_lift: float  # likewise
    population_roc_auc: float  # weighted by each contact's chance of being chosen: noisy, but about all customers
    population_top_decile_lift: float  # likewise

    @property
    def ranking_has_decayed(self) -> bool:
        return self.roc_auc_interval[1] < self.expected_roc_auc - AUC_LOSS

    @property
    def is_miscalibrated(self) -> bool:
        return limits.is_miscalibrated(self.calibration_ratio, self.calibration_z)
