"""What the commands about a committed campaign return."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from propensity.store.result import Result


@dataclass
class Story(Result):
    """Why one customer is on or off a campaign's lists."""

    campaign: str
    customer: str
    story: list[str]
    arm: str | None
    offers: list[dict[str, Any]]
    products: dict[str, str]  # what became of each
    channels: dict[str, str]


@dataclass
class Readout(Result):
    """What a campaign achieved against its control group."""

    campaign: str
    verdict: str
    ready: bool
    come_back_on: str | None
    waiting: dict[str, dict[str, str]]  # products whose windows are still open
    overall: dict[str, Any] | None
    products: dict[str, dict[str, Any]]
    channels: dict[str, dict[str, Any]]  # each over all products
    warnings: list[str]
    report: Path


@dataclass
class ExperimentReadout(Result):
    """Each arm of an experiment against its control."""

    control: str
    outcome_is_money: bool
    arms: dict[str, dict[str, Any]]
    warnings: list[str]
