"""What `monitor` returns."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from propensity.store.result import Result


@dataclass
class ProductHealth(Result):
    """The monitor's verdict on one champion, and what was done about it."""

    product: str
    version: int
    verdict: str  # fine, not checked, recalibrate or retrain
    reasons: list[str]
    drift: dict[str, Any] | None
    live: dict[str, Any] | None
    action: str | None = None
    failed: bool = False


@dataclass
class Monitoring(Result):
    """The monitor's verdicts on one day."""

    date: str
    products: list[ProductHealth]
    report: Path
