"""Replacing files in many folders as one step.

The new files gather in a draft, which one rename makes binding. From then on, whoever next reads the ledger moves
those that are left into place.
"""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from propensity.store.campaign_folder import checksum
from propensity.store.layout import Layout
from propensity.tables.atomic import atomic_file, read_json, to_json

PENDING = ".rewrite"
_TARGETS = "targets.json"


class Rewrite:
    """The new contents of some files, gathered while the old ones stay in place."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.drafts: dict[Path, Path] = {}  # by the file that each replaces

    def draft_of(self, target: Path) -> Path:
        """Where to write what `target` is to hold."""
        return self.drafts.setdefault(target, self._folder / f"{len(self.drafts)}{target.suffix}")

    def outcome(self, target: Path) -> Path:
        """Where to read what `target` will hold, whether or not it changes."""
        return self.drafts.get(target, target)


@contextmanager
def rewriting(layout: Layout) -> Iterator[Rewrite]:
    """Hold the ledger's lock around this."""
    with atomic_file(layout.ledger / PENDING) as folder:
        folder.mkdir()
        rewrite = Rewrite(folder)
        yield rewrite
        targets = []
        for target, draft in rewrite.drafts.items():
            if target.exists():
                _check_replaceable(target)
            # A workspace may be moved or copied between a kill and the next command.
            place = target.relative_to(layout.root) if target.is_relative_to(layout.root) else target
            targets.append({"target": place.as_posix(), "draft": draft.name, "replaces": _state(target)})
        (folder / _TARGETS).write_bytes(to_json(targets).encode())
    finish_rewrite(layout)


def _check_replaceable(target: Path) -> None:
    """Fail while nothing has changed, not halfway: Excel locks a file that it has open."""
    if not os.access(target.resolve().parent, os.W_OK):
        raise PermissionError(13, "Its folder cannot be written", str(target))
    if os.name == "nt":
        target.open("r+b").close()


def _state(path: Path) -> str | None:
    return checksum(path) if path.is_file() else None


def is_rewrite_pending(layout: Layout) -> bool:
    return (layout.ledger / PENDING).exists()


def finish_rewrite(layout: Layout) -> None:
    """Hold the ledger's lock around this. A file that was written anew or deleted meanwhile is left so."""
    folder = layout.ledger / PENDING
    if (folder / _TARGETS).exists():
        for entry in read_json(folder / _TARGETS):
            target = (layout.root / entry["target"]).resolve()
            if _state(target) == entry["replaces"]:
                with atomic_file(target) as draft:
                    shutil.copyfile(folder / entry["draft"], draft)
                    if target.exists():
                        shutil.copymode(target, draft)
        (folder / _TARGETS).unlink()
    shutil.rmtree(folder, ignore_errors=True)
