"""What `dataset` returns. `api.results` offers it to callers."""

from dataclasses import dataclass
from pathlib import Path

from propensity.store.result import TableResult


@dataclass
class TrainingTable(TableResult):
    """A product's labelled rows, written to a file."""

    path: Path
    product: str
    rows: int
    splits: dict[str, dict[str, int]]
    reconciliation: dict[str, dict[str, int]]
    missing: dict[str, int]  # by feature table: rows for which it had nothing, or nothing recent enough
    notes: list[str]
