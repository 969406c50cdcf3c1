"""What the `cf` commands return."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from propensity.store.result import Result


@dataclass
class Evaluation(Result):
    """Each method's figures on held-out events."""

    methods: dict[str, dict[str, float]]
    split: str
    users: int
    items: int
    events: int
    tested: int
    notes: list[str]


@dataclass
class Written(Result):
    """A file that a command wrote, and the methods behind it."""

    path: Path
    rows: int
    methods: list[str]
    notes: list[str]


@dataclass
class Neighbours(Result):
    """Each item's nearest others, in a file or as rows."""

    path: Path | None
    rows: int
    methods: list[str]
    similar: list[dict[str, Any]]  # the rows themselves, when no file is written
    notes: list[str]


@dataclass(frozen=True)
class MapPoint:
    """One item on the map."""

    id: str
    label: str
    category: str
    users: int
    x: float
    y: float


@dataclass(frozen=True)
class ItemMap:
    """The most popular items on a plane, ready to be drawn."""

    points: list[MapPoint]
    method: str
    catalogue_size: int
    category_column: str | None
    notes: list[str]
