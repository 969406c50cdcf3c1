"""What `build` and `models` return. `api.results` offers these to callers."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from propensity.store.result import Result


@dataclass
class ProductBuild(Result):
    """What `build` did for one product, and its champion's figures."""

    product: str
    status: Literal["built", "unchanged", "failed"]
    version: int | None = None  # the newest
    champion: int | None = None
    decision: str | None = None  # whether the new version became champion, and why
    verdict: str | None = None
    cutoff: dict[str, Any] | None = None
    roc_auc: float | None = None
    report: Path | None = None
    warnings: list[str] = field(default_factory=list)
    error: str | None = None


@dataclass
class ModelVersion(Result):
    """One saved version of a product's model."""

    product: str
    version: int
    champion: bool
    built_at: str | None = None
    roc_auc: float | None = None
    features: int | None = None
    note: str = ""  # what became of it when it was built, or why it cannot be opened


@dataclass
class Comparison(Result):
    """Two versions on the rows that both held out."""

    product: str
    versions: list[int]
    verdict: str
    paired: dict[str, Any] | None
    features_only_in_first: list[str]
    features_only_in_second: list[str]
