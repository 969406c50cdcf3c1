"""Looking for files. To pathlib, glob and os.walk, what may not be read is not there, and so would stop nobody."""

import glob
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from stat import S_ISREG

from propensity.specs.errors import InputError


def _refusal(error: OSError) -> InputError:
    return InputError(
        f"{error.filename}: cannot be read ({error.strerror}). Get access to it, or move it, and run the command again."
    )


def _refuse_unless_absent(error: OSError) -> None:
    if not isinstance(error, FileNotFoundError | NotADirectoryError):
        raise _refusal(error) from None


def is_file(path: Path) -> bool:
    """A link that leads nowhere is refused too: its file may be on a disk that is not connected."""
    try:
        return S_ISREG(path.stat().st_mode)
    except OSError as error:
        if path.is_symlink() or isinstance(error, PermissionError):
            raise _refusal(error) from None
        return False  # Windows has an error of its own for a name with a * in it


def walk(
    folder: Path, is_wanted: Callable[[str], bool], *, follow_links: bool = False
) -> Iterator[tuple[Path, list[str]]]:
    """This folder and those under it, each with the names of its files. Names that are not wanted are passed over."""
    for parent, folders, files in os.walk(folder, onerror=_refuse_unless_absent, followlinks=follow_links):
        # A disk's lost+found is closed to all but root.
        folders[:] = sorted(name for name in folders if is_wanted(name) and name != "lost+found")
        yield Path(parent), sorted(filter(is_wanted, files))


def children(folder: Path) -> list[Path]:
    """Those that are not hidden. A folder that is absent has none."""
    try:
        return sorted(path for path in folder.iterdir() if not path.name.startswith("."))
    except OSError as error:
        _refuse_unless_absent(error)
        return []


def matching(pattern: Path, root: Path, is_wanted: Callable[[Path], bool]) -> list[Path]:
    """What a glob names. Every wanted folder in which it looks must be open to us."""

    def wanted_matches(text: str) -> list[Path]:
        matches = map(Path, glob.glob(text, root_dir=root, recursive=True))
        return [root / match for match in matches if is_wanted(match)]

    for step in (pattern, *pattern.parents):
        if not glob.has_magic(str(step)):
            break
        for folder in wanted_matches(f"{step.parent}/"):
            if glob.has_magic(step.name):
                children(folder)
            else:
                is_file(folder / step.name)
    return wanted_matches(str(pattern))
