"""Which rules a file of scores was written under, where those rules read columns that the scores do not have.

A campaign on those scores cannot work such a rule out again. With the receipt it knows that `left_off` has the answer;
without one, it stops.
"""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from propensity.specs.source import Place
from propensity.store.fingerprints import place_digest
from propensity.store.layout import Layout
from propensity.tables.atomic import read_json, write_json


def _folder(layout: Layout) -> Path:
    return layout.cache / "receipts"


def write_receipt(layout: Layout, scores: Path, rules: Mapping[str, str]) -> None:
    if rules:
        with suppress(OSError):  # a read-only workspace can still be scored
            write_json(_folder(layout) / f"{place_digest(layout, Place(path=str(scores)))}.json", rules)


def read_receipt(layout: Layout, scores: Place) -> dict[str, str]:
    """Empty unless the file is, byte for byte, one that `score` wrote."""
    if _folder(layout).is_dir():
        with suppress(OSError, ValueError):
            return read_json(_folder(layout) / f"{place_digest(layout, scores)}.json")
    return {}
