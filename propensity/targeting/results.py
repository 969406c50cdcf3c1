"""What the commands that score and list return."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from propensity.store.result import Result, TableResult


@dataclass
class ProductScores(Result):
    """One product's part of a scores table."""

    product: str
    left_out: dict[str, int] = field(default_factory=dict)
    customers: int = 0
    rows: int = 0
    selected: int = 0
    unseen: dict[str, float] = field(default_factory=dict)  # by column, the share of rows with a new category
    inside_cutoff: int = 0
    left_off: dict[str, int] = field(default_factory=dict)  # customers with a score whom a rule stops in every channel


@dataclass
class Scores(TableResult):
    """The scores table that was written."""

    path: Path
    rows: int
    products: list[ProductScores]
    notes: list[str]


@dataclass
class TargetList(TableResult):
    """One product's ranked list."""

    path: Path
    product: str
    rows: int
    candidates: int
    expected_responses: float | None  # None where the scores add up to no number of sales, as for holdings
    left_off: dict[str, int]
    notes: list[str]
    responses_range: tuple[float, float] | None = None  # holds nine times in ten
    buys_anyway: bool = False  # the responses are purchases that need no contact
    committed: str | None = None  # its name in the ledger
    controls: int = 0  # chosen, and held back
    goal: str = "buy"  # with "lapse", the responses are customers who lapse


@dataclass
class CampaignRun(Result):
    """A campaign's lists, and what to expect of them."""

    campaign: str
    committed: bool
    verdict: str
    lists: list[Path]
    report: Path
    outlook: dict[str, Any]
    notes: list[str]


@dataclass
class Assembly(Result):
    """A day's scoring data, saved."""

    path: Path
    products: list[str]
    notes: list[str]
