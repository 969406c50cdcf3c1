"""evidence.json: what a build found, and how its version came to be."""

from pydantic import Field

from propensity.dataset.stability import FeatureStability
from propensity.model.profile import Drift, Profile
from propensity.store.record import StoredRecord


class SplitSize(StoredRecord):
    """The labelled rows of one split."""

    rows: int
    positives: int  # responses among them


class Suspect(StoredRecord):
    """A column that may have been recorded after the contact."""

    column: str
    auc: float  # of this column alone, on held-out rows
    finding: str  # in words that follow the column's name
    stops: bool  # the leak is clear enough to stop the build


class AblationAuc(StoredRecord):
    """A quick model's ROC AUC on one split."""

    with_group: float = Field(alias="with")
    without: float = 0.5  # absent if the group is all that there is


class Ablation(StoredRecord):
    """What a group of features adds."""

    offered: list[str]  # the group
    used: list[str]  # those of it that selection kept
    roc_auc: dict[str, AblationAuc]  # by held-out split


class Borrowed(StoredRecord):
    """Why a version has no model of its own, and what it went by."""

    like: list[str]  # the products that it borrows from
    responders: int  # its own, as customers
    roc_auc: float | None  # on those; None if they are too few


class BlendMember(StoredRecord):
    """One learner's part in the blend."""

    weight: float  # of its log odds; the weights add up to 1
    roc_auc: float  # alone, out of fold


class CalibrationChoice(StoredRecord):
    """The calibration method, and those that it was chosen from."""

    method: str  # platt, beta, isotonic or the user's module:Class
    log_loss: dict[str, float]  # held out, by method


class SimpleRule(StoredRecord):
    """The rule to beat: customers in the order of one column, or of recency and frequency together."""

    column: str
    frequency: str | None = None  # the count that is weighed together with a recency column
    is_recency: bool  # otherwise it is the best single number
    roc_auc: float  # on the test rows


class Explanation(StoredRecord):
    """How one feature moves the score. Only the most important features have the figures by group."""

    name: str
    groups: list[str]  # about ten ranges or levels
    shap: list[float | None]  # for each of a few hundred customers, in log odds
    group_of_dot: list[int]  # each of those customers' group
    ordered: bool  # the groups are ranges, from low to high
    actual: list[float | None] | None = None  # by group: the real response
    actual_low: list[float | None] | None = None  # its 95% interval; format 1 has none
    actual_high: list[float | None] | None = None
    predicted: list[float | None] | None = None  # the mean held-out probability
    dependence: list[float | None] | None = None  # the mean probability if everyone were in that group


class Estimate(StoredRecord):
    """A figure with its 95% interval."""

    value: float
    low: float
    high: float


class DecileEstimates(StoredRecord):
    """A figure for each tenth of a list, best first, with 95% intervals."""

    value: list[float]
    low: list[float]
    high: list[float]


class UpliftRanking(StoredRecord):
    """How well one order of customers finds those whom a contact moves."""

    curve: list[float]  # Qini: extra sales for each customer, at each depth
    area: Estimate  # between that curve and a random list's
    deciles: DecileEstimates  # of uplift


class ChannelUplift(StoredRecord):
    """One channel against the controls."""

    share: list[float]  # the depths of the curves
    average: Estimate  # the uplift of contacting everyone
    rankings: dict[str, UpliftRanking]  # by "uplift", and by plain "propensity"
    advantage: Estimate  # the first ranking's area less the second's


class SpendQuality(StoredRecord):
    """The expected spend against the real one, on the rows of one held-out split that had a purchase."""

    rows: int
    predicted: float  # the mean
    actual: float
    error: float  # the mean absolute error
    error_of_average: float  # of expecting the training rows' average from everyone
    rank_correlation: float | None  # Spearman's; None if either is the same for everyone
    predicted_by_group: list[float]  # in groups of equal size, from the highest expected spend down
    actual_by_group: list[float]


class SpendFindings(StoredRecord):
    """What training found out about the spend of those who buy."""

    rows: int  # that it learnt from
    importance: dict[str, float]  # by feature: its share of the gain; empty if everyone gets the average
    held_out: dict[str, SpendQuality]  # by split


class Findings(StoredRecord):
    """What training found out about the data and the model. metrics.json repeats all of it."""

    splits: dict[str, SplitSize]  # train, test, oot and unused, before sampling
    counts: dict[str, dict[str, int]]  # for each source, what became of its rows
    notes: list[str]  # shown among the report's warnings
    coverage: dict[str, float]  # by feature table: the share of rows that it knew
    recall_is_verified: bool  # false if the rows came mostly from our own lists
    since: int | None  # rows before this day number were left out, because who buys had changed
    sampled_rows: int  # those that were trained and tested on
    last_day: int | None  # the day number of the latest contact learnt from
    outcomes_through: int | None = None  # the last day whose outcomes it has seen; see `last_outcome_day`
    suspects: list[Suspect]  # columns that look like leaks
    dropped: dict[str, str]  # columns that are not features, and why
    stability: dict[str, FeatureStability]  # by candidate feature
    affinity: Ablation  # of all that is learnt from other products' buyers
    catalogue: Ablation | None = None  # of the catalogue model alone
    borrowed: Borrowed | None = None  # absent if the product has a model of its own
    blend: dict[str, BlendMember]  # by learner
    folds: int  # of the blend's cross-validation
    calibration: CalibrationChoice
    train_roc_auc: float  # on the rows that it learnt from, to show overfitting
    simple_rule: SimpleRule | None  # None if no column can serve as one
    model_importance: dict[str, float]  # by feature: its share of the members' gain
    permutation_importance: dict[str, float]  # the rise in held-out log loss when it is shuffled
    shap_importance: dict[str, float]  # its mean absolute SHAP value
    explanations: list[Explanation]  # most important first
    audience_drift: Drift | None  # from all eligible customers to those contacted; None for a table
    uplift: dict[str, ChannelUplift] = {}  # by treated channel; absent unless the objective is uplift
    spend: SpendFindings | None = None  # absent unless the product is valued by spend

    @property
    def importance_shares(self) -> dict[str, float]:
        """By feature: its share of what moves the score, or of what moves the spend if that is larger."""
        total = sum(self.shap_importance.values()) or 1
        shares = {name: importance / total for name, importance in self.shap_importance.items()}
        for name, share in self.spend.importance.items() if self.spend else ():
            shares[name] = max(shares.get(name, 0), share)
        return shares

    @property
    def responders(self) -> int:
        return sum(split.positives for split in self.splits.values())


class Inputs(StoredRecord):
    """Digests of what a version was built from. While both hold, building again would change nothing."""

    spec: str  # the settings that training reads
    data: str  # the content of every source
    as_of: int | None = None  # the day number from which everything was hidden, if there was one


class Provenance(StoredRecord):
    """How a version came to be, and what became of it then."""

    inputs: Inputs
    built_at: str  # ISO 8601, in UTC
    seconds: dict[str, float]  # by stage of the build
    libraries: dict[str, str]  # their versions
    decision: str  # why it became champion, or did not
    promoted: bool  # when it was saved; champion.json says what is so now


class EvidenceRecord(Provenance, Findings):
    """The whole of evidence.json."""

    profile: Profile  # of the customers when it was built, for `monitor` to compare with
