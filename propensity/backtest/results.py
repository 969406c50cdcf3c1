"""What `backtest` returns."""

from dataclasses import dataclass, field
from pathlib import Path

from propensity.store.result import Result

RANDOM = "random"
SIMPLE_RULE = "recency and frequency"


@dataclass
class RuleResult:
    """A rule's list, of the same size as the model's."""

    recall: float
    sales: float
    profit: float | None
    share_for_same_sales: float  # how long its list would have to be to keep what the model's kept
    gap_error: float  # the standard error of the model's recall less this one


@dataclass
class PeriodResult:
    """One period's list, from a model and a cutoff that knew nothing of it. Counts are weighted."""

    date: str | None  # its first day; None in an ordered table
    last_date: str | None
    first_row: int | None  # in an ordered table, counted from 1
    last_row: int | None
    rows: float  # those whom the list was chosen from
    sales: float  # among all of them
    share: float  # of the rows, on the list
    recall: float  # the share of the sales that the list kept
    promised_recall: float | None  # None unless the cutoff is a recall
    predicted: float  # sales on the list
    predicted_low: float | None  # its 90% range
    predicted_high: float | None
    actual: float  # sales on the list
    roc_auc: float
    messages_saved: float  # against contacting every row
    profit: float | None  # the margin on the list's sales, less its messages; None without a margin, costs or contacts
    profit_of_everyone: float | None
    simple_rule_columns: list[str]  # those that the recency and frequency rule went by
    rules: dict[str, RuleResult]  # random, the recency and frequency rule, then the analyst's own


@dataclass
class ProductBacktest(Result):
    """One product's periods, oldest first."""

    periods: list[PeriodResult]
    buys_anyway: bool  # nobody was contacted, so its sales are those that came without a campaign
    verdict: str = ""
    notes: list[str] = field(default_factory=list)
    goal: str = "buy"  # with "lapse", each figure of sales counts lapses, and profit rests on the save rate


@dataclass
class Backtest(Result):
    """Every product that could be replayed, and why the others could not."""

    products: dict[str, ProductBacktest]
    skipped: dict[str, str]
    report: Path | None = None
