"""Errors that say where the fault is, what it is, and what to do."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(Exception):
    """The user's input is at fault. The command line prints the message and exits with status 2."""


class LateDataError(InputError):
    """Data that should exist has not arrived. Exit status 75 tells a scheduler to try again."""


class DatabaseDownError(LateDataError):
    """The server cannot be reached just now."""


def listing(values: Iterable[object], most: int = 8) -> str:
    """The first few values, quoted, for a message."""
    quoted = [f'"{shorten(str(value))}"' for value in values]
    more = f" and {len(quoted) - most:,} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + more


def shorten(text: str, most: int = 80) -> str:
    return text if len(text) <= most else text[: most - 1] + "…"


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, or else lists the known ones."""
    by_lower_case = {candidate.lower(): candidate for candidate in known}
    nearest = get_close_matches(name.lower(), by_lower_case, n=1)
    if nearest:
        return f'Did you mean "{by_lower_case[nearest[0]]}"?'
    if not by_lower_case:
        return "There are none yet."
    return f"Choose from {listing(by_lower_case.values(), most=25)}."
