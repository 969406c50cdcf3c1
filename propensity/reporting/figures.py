"""metrics.json: the figures of a product's report."""

from typing import Literal

from propensity.model.record import Explanation, Findings, Provenance
from propensity.specs.product import Meaning
from propensity.specs.words import WORDS, Words
from propensity.store.record import StoredRecord


class DepthCurve(StoredRecord):
    """Figures for a list of each length, from 1% of the customers to all of them."""

    share: list[float]  # of customers contacted
    contacts: list[float]  # among as many customers as the training data has
    threshold: list[float]  # the lowest probability on the list
    recall: list[float]  # the share of sales kept
    recall_low: list[float]  # its 95% interval
    recall_high: list[float]
    precision: list[float]  # the response of the list
    lift: list[float]  # that response over the average
    false_positive_rate: list[float]  # the share of non-buyers contacted
    profit: list[float] | None = None  # absent without a margin and costs


class RecallLevels(StoredRecord):
    """How deep a list must go to keep some round shares of sales."""

    label: list[str]  # such as "90%"
    share: list[float]  # of customers contacted
    lift: list[float]  # of that list


class Reliability(StoredRecord):
    """Predicted against real response, in ten equal groups, best first."""

    predicted: list[float]
    actual: list[float]
    low: list[float] = []  # the 95% interval of the real response
    high: list[float] = []


class Deciles(Reliability):
    """The ten groups of the calibrated model."""

    decile: list[int]  # 1 to 10
    lift: list[float]  # each group's response over the average


class HeldOutFigures(StoredRecord):
    """How the model did on one split, or on one channel's rows in it."""

    rows: int
    positives: int  # responses
    roc_auc: float
    pr_auc: float  # average precision
    brier: float  # the mean squared error of the probabilities
    ece: float  # the expected calibration error
    top_decile_lift: float
    share: float  # of rows inside the cutoff; the next four are at the cutoff too
    recall: float
    precision: float
    f1: float
    lift: float
    response_rate: float  # of all these rows
    mean_probability: float  # what the model predicted for it
    intervals: dict[str, list[float]]  # 95%, low and high, for each of the figures from roc_auc to lift
    curve: DepthCurve
    recall_levels: RecallLevels
    calibration: Deciles
    uncalibrated: Reliability
    ece_before: float  # before calibration
    channels: dict[str, HeldOutFigures] = {}  # a split's largest channels; absent in a channel's own figures


class ListFigures(StoredRecord):
    """What to expect of a list of the latest customers."""

    share: float | None  # of those customers that is on it
    recall: float | None  # the share of sales kept
    lift: float | None  # the list's response over the average
    contacts: int | None = None
    lowest_score: float | None = None  # on the list
    recall_interval: list[float] | None = None  # 95%, low and high
    expected_sales: float | None = None  # absent for holdings and uplift
    expected_sales_range: list[float] | None = None  # 90%, with the level's movement between periods
    expected_extra_sales: float | None = None  # for uplift: those that the contacts cause
    cost: float | None = None  # of the contacts; absent unless each offered channel has one
    expected_profit: float | None = None  # absent without a margin and costs, or if the sales would happen anyway
    expected_profit_range: list[float] | None = None


class CutoffFigures(ListFigures):
    """The spec's cutoff, and the list that it would give now."""

    rule: str  # recall, lift, top, share or profit
    asked: bool | int | float  # the rule's value
    confidence: float | None  # with which a recall is promised
    threshold: float  # the lowest probability inside, for rows that come with a channel
    thresholds: dict[str, float]  # by channel, for customers scored in all of them
    candidates: int | None = None  # the latest customers
    date: str | None = None  # on which they would be listed; None for a table
    contacts_by_channel: dict[str, int] = {}  # absent where the model does not choose a channel
    is_out_of_time: bool = False  # the recall is that of the latest held-out rows, and not out of fold


class Performance(StoredRecord):
    """A version under today's spec."""

    product: str
    title: str  # the spec's, or else the product's name
    version: int
    objective: Literal["response", "uplift"]
    features: list[str]  # that the model uses
    feature_names: dict[str, str] = {}  # what people call each feature, by its column
    empty_means: dict[str, str] = {}  # for a feature whose empty cells are not unknown: "never" or "none"
    channel: str | None = None  # the feature that holds the channel
    margin: float | None = None  # on one sale; None if the sales are no campaign's profit
    share_of_spend: float | None = None  # in place of `margin`
    save_rate: float | None = None
    customers: int  # in the training data
    meaning: Meaning = "responds"  # of a score
    periods: int = 0  # over which the level's movement was measured
    knows_latest_customers: bool = False  # the first release's versions do not
    cutoff: CutoffFigures
    depths: list[ListFigures] = []  # at each whole percent, with the cutoff in place of the nearest
    test: HeldOutFigures | None  # None unless its rows have both outcomes
    oot: HeldOutFigures | None  # the same, out of time


# Keys are written from the last base to the first.
class Figures(Provenance, Findings, Performance):
    """All that the report's conclusions are drawn from."""

    @property
    def words(self) -> Words:
        return WORDS["lapse" if self.meaning == "lapses" else "buy"]

    @property
    def is_cut_by_value(self) -> bool:
        """The list is then not the top of the ranking by probability."""
        return self.cutoff.rule == "profit" and self.spend is not None

    @property
    def held_out(self) -> HeldOutFigures | None:
        """The figures to quote."""
        return self.test or self.oot

    @property
    def most_profitable(self) -> ListFigures | None:
        """Among the depths; None without a margin and costs."""
        priced = [figures for figures in self.depths if figures.expected_profit is not None]
        return max(priced, key=lambda figures: figures.expected_profit or 0, default=None)

    def name_of(self, column: str) -> str:
        return self.feature_names.get(column, column)

    def groups_of(self, feature: Explanation) -> list[str]:
        return [group.replace("unknown", self.empty_means.get(feature.name, "unknown")) for group in feature.groups]


class HealthCheck(StoredRecord):
    """A plain question about the model, and its answer."""

    check: str
    passed: bool | None  # None if it could not be checked
    detail: str  # the figures behind the answer


class Conclusions(StoredRecord):
    """The figures in plain words."""

    verdict: str  # one sentence on what to do
    warnings: list[str]  # to read before using the model
    health: list[HealthCheck]


class Summary(Figures, Conclusions):
    """The whole of metrics.json."""

    uplift_findings: list[str]  # a sentence for each treated channel
    fingerprint: str | None = None  # of what the page beside it shows; absent until that page is written
