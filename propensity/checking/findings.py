"""What `check` has found."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Literal

from propensity.specs.errors import DatabaseDownError, InputError, LateDataError

# Below this share of matching ids, a source is probably about other people, or spells them differently.
POOR_MATCH = 0.5

Level = Literal["ok", "warning", "late", "error"]


@dataclass
class Finding:
    """One thing that was checked, and how it went."""

    level: Level
    subject: str
    message: str


class CheckFindings:
    """Collects findings, each message once."""

    def __init__(self, progress: Callable[[str], None], is_dated: bool) -> None:
        self._progress = progress
        self.late: Level = "late" if is_dated else "warning"  # lateness is a fault only on a day that was asked about
        self.items: list[Finding] = []

    def add(self, level: Level, subject: str, message: str) -> None:
        if all(message != known.message for known in self.items):
            self.items.append(Finding(level, subject, message))

    def add_match(self, subject: str, share: float | None) -> None:
        if share is not None:
            level: Level = "warning" if share < POOR_MATCH else "ok"
            self.add(level, subject, f"{subject}: {share:.0%} of its ids match the customers'.")

    @contextmanager
    def about(self, subject: str, level: Level = "error") -> Iterator[None]:
        """A fault inside becomes a finding of this level, and the check goes on."""
        self._progress(f"checking {subject}")
        try:
            yield
        except InputError as error:
            late: Level = (
                "late" if isinstance(error, DatabaseDownError) else self.late
            )  # on any day, it is no mere warning
            self.add(late if isinstance(error, LateDataError) else level, subject, str(error))
