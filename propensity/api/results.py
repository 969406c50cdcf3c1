"""What the commands return. With --json, the command line prints these as they are."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from propensity.checking.findings import Finding
from propensity.dataset.results import TrainingTable as TrainingTable
from propensity.registry.results import Comparison as Comparison
from propensity.registry.results import ModelVersion as ModelVersion
from propensity.registry.results import ProductBuild as ProductBuild


@dataclass
class Initialised:
    """A new workspace, or a new product in one."""

    workspace: Path
    files: list[Path]
    product: str | None = None
    table: Path | None = None
    notes: list[str] = field(default_factory=list)


@dataclass
class Build:
    """What `build` did for each product."""

    products: list[ProductBuild]
    index: Path

    @property
    def failed(self) -> list[ProductBuild]:
        return [product for product in self.products if product.status == "failed"]


@dataclass
class ProductScores:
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
class Scores:
    """The scores table that was written."""

    path: Path
    rows: int
    products: list[ProductScores]
    notes: list[str]


@dataclass
class TargetList:
    """One product's ranked list."""

    path: Path
    product: str
    rows: int
    candidates: int
    expected_responses: float
    left_off: dict[str, int]
    notes: list[str]


@dataclass
class ProductsAdded:
    """The product files that were written."""

    files: list[Path]
    notes: list[str]


@dataclass
class Check:
    """All that `check` looked at."""

    findings: list[Finding]

    @property
    def status(self) -> int:
        """As the command exits: 2 if anything is wrong, else 75 if anything is late, else 0."""
        levels = {finding.level for finding in self.findings}
        return 2 if "error" in levels else 75 if "late" in levels else 0


@dataclass
class CampaignRun:
    """A campaign's lists, and what to expect of them."""

    campaign: str
    committed: bool
    verdict: str
    lists: list[Path]
    report: Path
    outlook: dict[str, Any]
    notes: list[str]


@dataclass
class Story:
    """Why one customer is on or off a campaign's lists."""

    campaign: str
    customer: str
    story: list[str]
    arm: str | None
    offers: list[dict[str, Any]]
    products: dict[str, str]  # what became of each
    channels: dict[str, str]


@dataclass
class Readout:
    """What a campaign achieved against its control group."""

    campaign: str
    verdict: str
    ready: bool
    come_back_on: str | None
    waiting: dict[str, dict[str, str]]  # products whose windows are still open
    overall: dict[str, Any] | None
    products: dict[str, dict[str, Any]]
    warnings: list[str]
    report: Path


@dataclass
class ExperimentReadout:
    """Each arm of an experiment against its control."""

    control: str
    outcome_is_money: bool
    arms: dict[str, dict[str, Any]]
    warnings: list[str]


@dataclass
class ProductHealth:
    """The monitor's verdict on one champion, and what was done about it."""

    product: str
    version: int
    verdict: str  # fine, recalibrate or retrain
    reasons: list[str]
    drift: dict[str, Any] | None
    live: dict[str, Any] | None
    action: str | None = None
    failed: bool = False


@dataclass
class Monitoring:
    """The monitor's verdicts on one day."""

    date: str
    products: list[ProductHealth]
    report: Path


@dataclass
class ModelVersions:
    """The saved versions of some products."""

    versions: list[ModelVersion]


@dataclass
class Promotion:
    """A change of champion."""

    product: str
    champion: int
    previous: int | None
    notes: list[str]


@dataclass
class Assembly:
    """A day's scoring data, saved."""

    path: Path
    products: list[str]
    notes: list[str]


@dataclass
class Deployed:
    """The Argo manifests that were written, and the keys that their Secret needs."""

    files: list[Path]
    secret_keys: list[str]
    notes: list[str]
