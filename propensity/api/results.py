"""What the commands return. With --json, the command line prints these as they are."""

from dataclasses import dataclass, field
from pathlib import Path

from propensity.campaign.results import ExperimentReadout as ExperimentReadout
from propensity.campaign.results import Readout as Readout
from propensity.campaign.results import Story as Story
from propensity.checking.findings import Finding
from propensity.dataset.results import TrainingTable as TrainingTable
from propensity.monitoring.results import Monitoring as Monitoring
from propensity.monitoring.results import ProductHealth as ProductHealth
from propensity.registry.results import Comparison as Comparison
from propensity.registry.results import ModelVersion as ModelVersion
from propensity.registry.results import ProductBuild as ProductBuild
from propensity.store.result import Result
from propensity.targeting.results import Assembly as Assembly
from propensity.targeting.results import CampaignRun as CampaignRun
from propensity.targeting.results import ProductScores as ProductScores
from propensity.targeting.results import Scores as Scores
from propensity.targeting.results import TargetList as TargetList


@dataclass
class Initialised(Result):
    """A new workspace, or a new product in one."""

    workspace: Path
    files: list[Path]
    product: str | None = None
    table: Path | None = None
    notes: list[str] = field(default_factory=list)


@dataclass
class Build(Result):
    """What `build` did for each product."""

    products: list[ProductBuild]
    index: Path

    @property
    def failed(self) -> list[ProductBuild]:
        return [product for product in self.products if product.status == "failed"]


@dataclass
class ProductsAdded(Result):
    """The product files that were written."""

    files: list[Path]
    notes: list[str]


@dataclass
class Check(Result):
    """All that `check` looked at."""

    findings: list[Finding]

    @property
    def status(self) -> int:
        """As the command exits: 2 if anything is wrong, else 75 if anything is late, else 0."""
        levels = {finding.level for finding in self.findings}
        return 2 if "error" in levels else 75 if "late" in levels else 0


@dataclass
class ModelVersions(Result):
    """The saved versions of some products."""

    versions: list[ModelVersion]


@dataclass
class Promotion(Result):
    """A change of champion."""

    product: str
    champion: int
    previous: int | None
    notes: list[str]


@dataclass
class Deployed(Result):
    """The Argo manifests that were written, and the keys that their Secret needs."""

    files: list[Path]
    secret_keys: list[str]
    notes: list[str]
