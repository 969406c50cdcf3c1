"""Replacing files in many folders as one step.

The new files gather in a draft, which one rename makes binding. From then on, whoever next reads the ledger moves
those that are left into place.
"""

import os
import shutil
from collections.abc import Container, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from propensity.store.campaign_folder import StoredCampaign, checksum
from propensity.store.campaign_record import MANIFEST
from propensity.store.layout import Layout
from propensity.store.outputs import portable_name
from propensity.tables.atomic import atomic_file, copy_privately, read_json, restrict, to_json

PENDING = ".rewrite"
_TARGETS = "targets.json"


class Rewrite:
    """The new contents of some files, gathered while the old ones stay in place."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._numbers = count()
        self.drafts: dict[Path, Path | None] = {}  # by the file that each replaces; none to delete it

    def draft_of(self, target: Path) -> Path:
        """Where to write what `target` is to hold."""
        draft = self.drafts[target] = self._folder / f"{next(self._numbers)}{target.suffix}"
        return draft

    def bring_into_line(self, copy: StoredCampaign, newest: StoredCampaign, spared: Container[Path] = ()) -> list[Path]:
        """Give a campaign's folder the newest version of each file that it has unedited. Returns those files."""
        manifest, files = (copy.folder / MANIFEST).resolve(), newest.record.files
        if copy.record != newest.record:
            copy_privately(newest.folder / MANIFEST, self.draft_of(manifest))
        settled = [manifest]
        for file in copy.record.files | files:
            target = (copy.folder / file).resolve()
            is_edited = not copy.is_intact(file) if file in copy.record.files else target.exists()
            if is_edited or target in spared or (file in files and not (newest.folder / file).exists()):
                continue
            if file not in files:
                self.drafts[target] = None
            elif copy.record.files.get(file) != files[file]:
                copy_privately(newest.folder / file, self.draft_of(target))
            settled.append(target)
        return settled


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
                if draft:
                    restrict(draft, [target])
            # A workspace may be moved or copied between a kill and the next command.
            place = portable_name(layout, target)
            targets.append({"target": place, "draft": draft and draft.name, "replaces": _state(target)})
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
            if _state(target) != entry["replaces"]:
                continue
            if entry["draft"] is None:
                target.unlink()
                continue
            with atomic_file(target) as draft:
                shutil.copyfile(folder / entry["draft"], draft)
        (folder / _TARGETS).unlink()
    shutil.rmtree(folder, ignore_errors=True)
