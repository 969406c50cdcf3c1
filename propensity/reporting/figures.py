"""metrics.json: the figures of a product's report."""

from typing import Literal

from propensity.model.record import Findings, Provenance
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
    channels: dict[str, "HeldOutFigures"] = {}  # a split's largest channels; absent in a channel's own figures


class CutoffFigures(StoredRecord):
    """The spec's cutoff, and what to expect of it."""

    rule: str  # recall, lift, top, share or profit
    asked: bool | int | float  # the rule's value
    confidence: float | None  # with which a recall is promised
    threshold: float  # the lowest probability inside, for rows that come with a channel
    thresholds: dict[str, float]  # by channel, for customers scored in all of them
    share: float | None  # of customers inside; these three are None if nothing can measure them
    recall: float | None  # the share of sales kept
    lift: float | None  # the list's response over the average


class Performance(StoredRecord):
    """A version under today's spec."""

    product: str
    title: str  # the spec's, or else the product's name
    version: int
    objective: Literal["response", "uplift"]
    features: list[str]  # that the model uses
    customers: int  # in the training data
    cutoff: CutoffFigures
    test: HeldOutFigures | None  # None unless its rows have both outcomes
    oot: HeldOutFigures | None  # the same, out of time


# Keys are written from the last base to the first.
class Figures(Provenance, Findings, Performance):
    """All that the report's conclusions are drawn from."""

    @property
    def held_out(self) -> HeldOutFigures | None:
        """The figures to quote."""
        return self.test or self.oot


class HealthCheck(StoredRecord):
    """A plain question about the model, and its answer."""

    check: str
    passed: bool | None  # None where there is no telling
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
