"""What `recheck`, `cancel` and `erase` return."""

from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from propensity.store.result import Result


@dataclass
class Amended(Result):
    """A committed campaign after a recheck or a cancellation."""

    campaign: str
    verdict: str
    at: datetime
    withdrawn: int  # offers taken off the send files
    controls_withdrawn: int
    by_rule: dict[str, int]  # both together
    contacts: int  # offers that are left to send
    lists: list[Path]
    notes: list[str]


@dataclass
class Erased(Result):
    """What an erasure changed, and what is left for the user to do. It names no customer."""

    at: datetime
    customers: int  # those asked for who were found anywhere
    not_found: int
    campaigns: list[str]
    files: list[Path]  # that were rewritten
    still_in: list[str]  # the user's own files and tables that hold them
    notes: list[str]
