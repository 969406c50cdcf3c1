"""Files and folders that appear whole or not at all."""

import ctypes
import json
import os
import shutil
import stat
import sys
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

DRAFT_MARK = ".draft-"

_journals: list[list[Path]] = []


@contextmanager
def journal() -> Iterator[list[Path]]:
    """Collects what is put in place meanwhile, so that a failure can say what was done before it."""
    published: list[Path] = []
    _journals.append(published)
    try:
        yield published
    finally:
        _journals[:] = [other for other in _journals if other is not published]


def _note_published(target: Path) -> None:
    for published in _journals:
        published.append(target)


def restrict(copy: Path, originals: Iterable[Path]) -> None:
    """Let nobody read the copy who may not read each of these."""
    state = copy.stat()
    mode = stat.S_IMODE(state.st_mode)
    for original in filter(Path.exists, originals):
        original_state = original.stat()
        allowed = original_state.st_mode & (stat.S_IRWXG | stat.S_IRWXO)
        if copy.is_dir() and not original.is_dir():  # whoever may read a file may enter a folder that holds it
            allowed |= (allowed & (stat.S_IRGRP | stat.S_IROTH)) >> 2
        if original_state.st_gid != state.st_gid:  # the copy's group are other people
            allowed = (allowed & stat.S_IRWXO) | (allowed & stat.S_IRWXO) << 3
        mode &= ~(stat.S_IRWXG | stat.S_IRWXO) | allowed
    if mode != stat.S_IMODE(state.st_mode):
        copy.chmod(mode)


def copy_privately(original: Path, copy: Path) -> None:
    """It is no more readable than its original. Make it inside a draft, where nobody sees it until then."""
    shutil.copyfile(original, copy)
    restrict(copy, [original])


def _like_what_it_replaces(draft: Path, target: Path) -> None:
    for path in (draft, *draft.rglob("*")):
        if (earlier := target / path.relative_to(draft)).exists():
            with suppress(OSError, AttributeError):  # we may not be in its group, and Windows has none
                os.chown(path, -1, earlier.stat().st_gid)
            restrict(path, [earlier])


@contextmanager
def atomic_file(target: Path) -> Iterator[Path]:
    """Yield a path to write a file or a new folder at; it becomes `target` if the block finishes."""
    target.parent.mkdir(parents=True, exist_ok=True)
    with scratch(target.parent) as folder:
        draft = folder / target.name
        yield draft
        _flush(draft)
        _like_what_it_replaces(draft, target)
        draft.replace(target)
        _note_published(target)


def _flush(draft: Path) -> None:
    """Without this a power cut could leave the new name on an empty file."""
    for file in draft.rglob("*") if draft.is_dir() else [draft]:
        if file.is_file():
            with file.open("r+b") as handle:
                os.fsync(handle.fileno())


@contextmanager
def atomic_folder(target: Path) -> Iterator[Path]:
    """Like `atomic_file`, for a folder that may be there already. Readers call `restore_folder` first."""
    with scratch(target.parent) as folder:
        draft = folder / target.name
        draft.mkdir()
        yield draft
        _flush(draft)
        _like_what_it_replaces(draft, target)
        if not target.exists():
            draft.rename(target)
        elif not _exchange(draft, target):
            shutil.rmtree(_previous(target), ignore_errors=True)
            target.rename(_previous(target))
            draft.rename(target)
            shutil.rmtree(_previous(target))
        _note_published(target)


def _previous(target: Path) -> Path:
    return target.with_name(f".{target.name}.previous")


def restore_folder(target: Path) -> None:
    """Where folders cannot be swapped in one step, a process may have died between the two."""
    if not target.exists() and _previous(target).exists():
        _previous(target).rename(target)


def _exchange(one: Path, other: Path) -> bool:
    """Linux can swap two folders at once; Python has no name for that call."""
    at_working_folder = -100
    exchange = 2
    swap = getattr(ctypes.CDLL(None), "renameat2", None) if sys.platform == "linux" else None
    return bool(swap and swap(at_working_folder, bytes(one), at_working_folder, bytes(other), exchange) == 0)


@contextmanager
def scratch(parent: Path) -> Iterator[Path]:
    """A hidden folder that goes away afterwards, or, if this process is killed, at the next write beside it."""
    parent.mkdir(parents=True, exist_ok=True)
    for lock_file in parent.glob(f"{DRAFT_MARK}*.lock"):
        # The system frees a dead process's lock, so one that we can take has no owner.
        with suppress(Timeout, OSError):
            with FileLock(lock_file, timeout=0):
                shutil.rmtree(lock_file.with_suffix(""), ignore_errors=True)
            lock_file.unlink(missing_ok=True)
    folder = parent / f"{DRAFT_MARK}{uuid.uuid4().hex}"
    lock_file = folder.with_name(f"{folder.name}.lock")
    try:
        with FileLock(lock_file):
            folder.mkdir(mode=0o700)  # it may hold copies of private files
            try:
                yield folder
            finally:
                shutil.rmtree(folder, ignore_errors=True)
    finally:
        with suppress(OSError):
            lock_file.unlink()


def write_text(target: Path, text: str) -> None:
    with atomic_file(target) as draft:
        draft.write_text(text, encoding="utf-8", newline="\n")


def to_json(document: Any) -> str:
    return json.dumps(document, indent=1, ensure_ascii=False, allow_nan=False, default=str) + "\n"


def write_json(target: Path, document: Any) -> None:
    write_text(target, to_json(document))


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def is_not_draft(name: str) -> bool:
    return not name.startswith(DRAFT_MARK)
