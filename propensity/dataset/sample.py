"""The rows that a build works on: every responder, and enough of the others, weighted to stand for the rest."""

from collections.abc import Container
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from propensity.audience.draws import draw_digits, drawn_below, scaled
from propensity.dataset.splits import OOT, SplitRows
from propensity.engines.base import Engine
from propensity.specs.source import Kind

# Past about twelve non-responders for each responder, more of them cost time and teach next to nothing.
OTHERS_PER_RESPONDER = 12
# Once responders are many, half as many for each further one will do.
MANY_RESPONDERS = 3_000
FEWEST_OTHERS = 10_000
MOST_OTHERS = 300_000
MOST_RESPONDERS = 150_000


@dataclass(frozen=True)
class Sample:
    """The sampled rows' outcomes and weights, in the order of the customers' hashes, whatever the file's order."""

    labels: NDArray[np.bool_]
    weights: NDArray[np.float64]
    splits: NDArray[np.int8]
    customers: NDArray[np.float64]  # the customer's fold draw
    within: NDArray[np.int64]  # tells one customer's rows apart
    # The part of each weight that differs within a class, as by our own targeting; the rest undoes sampling.
    exposures: NDArray[np.float64]
    spends: NDArray[np.float64] | None = None  # in the window, where value differs by it; NaN if nothing was bought

    def __len__(self) -> int:
        return len(self.labels)

    def take(self, rows: NDArray[Any]) -> Self:
        return replace(self, **{name: values[rows] for name, values in vars(self).items() if values is not None})

    def folds(self, count: int) -> NDArray[np.int64]:
        """Customers dealt out in hash order, responders first, so that even a few responders reach every fold."""
        _, customer = np.unique(self.customers, return_inverse=True)
        responded = np.bincount(customer, self.labels) > 0
        return (np.argsort(np.argsort(~responded, kind="stable")) % count)[customer]

    @property
    def log_odds_shift(self) -> float:
        """What takes log odds that are right for the sample to those that are right for everyone."""
        sampling = self.weights / self.exposures
        return float(np.log(sampling[self.labels].mean() / sampling[~self.labels].mean()))

    @property
    def calibration_weights(self) -> NDArray[np.float64]:
        """Scaled to the evidence that they hold, so that a few heavy rows do not pass for many."""
        return self.exposures * self.exposures.sum() / (self.exposures @ self.exposures)


@dataclass(frozen=True)
class Audience:
    """The features of random eligible customers on a few days, whether or not they were contacted."""

    days: NDArray[np.int32]
    features: pa.Table

    def latest(self) -> tuple[int, pa.Table]:
        return int(self.days.max()), self.features.filter(self.days == self.days.max())


@dataclass(frozen=True)
class NextCustomers:
    """The features of some of those whom a list would choose from now."""

    features: pa.Table
    day: int | None  # None for a table of who owns what
    count: int  # of them all


@dataclass(frozen=True)
class Holders:
    """Customers of a table of who owns what, with all their other products in view, as a list scores them."""

    non_owners: NextCustomers
    tested: pa.Table  # the features of owners and non-owners who are kept out of training
    owns: NDArray[np.bool_]  # for each of those


@dataclass(frozen=True)
class Borrowing:
    """What stands in for the responders that a new or small product lacks."""

    like: list[str]
    buyers: int  # of the product itself, ever
    responders: int  # the customers among its rows who bought
    first_day: int  # of the rows that say anything of its level
    sales_per_window: float  # of late, for one of the like products or else for itself
    response_rate: float | None  # to the latest contacts about other products, if it is promoted
    spend: float | None  # by a buyer, in one window


@dataclass(frozen=True)
class Dataset:
    """What training needs, however it was put together."""

    where: str  # the spec, for messages
    sample: Sample
    features: pa.Table
    kinds: dict[str, Kind]
    channel: str | None  # the feature that holds the channel
    customers: int  # among all labelled rows
    splits: dict[str, dict[str, int]]
    dropped: dict[str, str] = field(default_factory=dict)  # columns that are not features, and why
    # For each source, what became of its rows.
    counts: dict[str, dict[str, int]] = field(default_factory=dict)
    days: NDArray[np.int32] | None = None  # of the sample's rows, where the model will be told the day
    contact_days: NDArray[np.int32] | None = None  # of the sample's rows, wherever they have dates
    control: str | None = None  # the value of the channel that means no contact
    audience: Audience | None = None
    next_customers: NextCustomers | None = None  # from logs
    holders: Holders | None = None
    borrowing: Borrowing | None = None  # if there are too few responders for a model of its own
    places: NDArray[np.float64] | None = None  # of the sample's rows in an `ordered` table, from 0 to 1
    recall_is_verified: bool = True
    since: int | None = None  # rows before this day were left out, because who buys had changed
    dated: bool = False  # date features are ages
    date_orders: dict[str, str] = field(default_factory=dict)  # see Model
    mixes: dict[str, dict[str, float]] = field(default_factory=dict)  # features that are sums of flags
    origins: dict[str, tuple[str, str]] = field(default_factory=dict)  # each feature's table and column
    coverage: dict[str, float] = field(default_factory=dict)  # by feature table: the share of rows that it knew
    notes: list[str] = field(default_factory=list)

    def is_computed_from_logs(self, feature: str) -> bool:
        """Whether we worked it out ourselves, from the days before each row's, and not read it from a user's table."""
        return feature in self.origins and self.origins[feature][0] not in self.coverage

    def part(self, rows: NDArray[np.bool_], without: Container[str] = ()) -> Self:
        kinds = {name: kind for name, kind in self.kinds.items() if name not in without}
        times = {"days": self.days, "contact_days": self.contact_days, "places": self.places}
        kept: dict[str, Any] = {name: values[rows] for name, values in times.items() if values is not None}
        features = self.features.select(list(kinds)).filter(rows)
        return replace(self, sample=self.sample.take(rows), features=features, kinds=kinds, **kept)


def keep_sample(engine: Engine, rows: SplitRows) -> str:
    """A relation of the sampled rows, with `fold`. `rows` has `within`, which tells one customer's rows apart."""
    counted = min(rows.responders, (rows.responders + MANY_RESPONDERS) / 2)
    others = np.clip(OTHERS_PER_RESPONDER * counted, FEWEST_OTHERS, MOST_OTHERS)
    responder, other = (
        drawn_below("customer || ':' || CAST(within AS VARCHAR)", "sample", rate)
        for rate in (MOST_RESPONDERS / max(rows.responders, 1), others / max(rows.others, 1))
    )
    selects = f"*, {draw_digits('customer', 'fold')} AS fold"
    return engine.keep(
        "sample", f"SELECT {selects} FROM {rows.relation} WHERE CASE WHEN label THEN {responder} ELSE {other} END"
    )


def fetch_sample(engine: Engine, query: str, rows: SplitRows) -> tuple[Sample, pa.Table]:
    """The sample, and the query's columns in the same order."""
    table = engine.fetch(query).sort_by([("fold", "ascending"), ("within", "ascending")])
    labels = table["label"].to_numpy()
    splits = table["split"].to_numpy().astype(np.int8)
    strata = splits * 2 + labels
    weights = rows.counts.ravel()[strata] / np.bincount(strata)[strata]
    exposures = table["exposure"].to_numpy().astype(float) if "exposure" in table.column_names else np.ones(len(table))
    sample = Sample(labels, weights * exposures, splits, scaled(table["fold"]), table["within"].to_numpy(), exposures)
    if "spend" in table.column_names:
        sample = replace(sample, spends=table["spend"].to_numpy())
    return sample, table


def split_notes(rows: SplitRows, dated: bool) -> list[str]:
    if dated and not rows.counts[OOT].any():
        return ["There is too little before the latest date to hold it out, so there is no out-of-time check."]
    return []
