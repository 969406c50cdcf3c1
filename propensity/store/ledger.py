"""lists/NAME/: a campaign's lists. Once committed, the folders together are the ledger of who was contacted."""

import hashlib
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any

from filelock import FileLock

from propensity.specs.errors import InputError
from propensity.store.layout import Layout, check_name
from propensity.tables.atomic import atomic_folder, read_json, restore_folder, to_json

FORMAT = 1
MANIFEST = "manifest.json"
ASSIGNMENTS = "ledger/assignments.parquet"
AUDIENCE = "ledger/audience.parquet"


def checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


class CampaignFolder:
    def __init__(self, layout: Layout, name: str) -> None:
        self.name, self.path = name, layout.lists / check_name(name, "campaign")

    def manifest(self) -> dict[str, Any] | None:
        restore_folder(self.path)
        try:
            manifest = read_json(self.path / MANIFEST)
            if manifest["format"] > FORMAT:
                raise InputError(
                    f"lists/{self.name}: is in format {manifest['format']}, newer than this release reads. Upgrade propensity."
                )
            return manifest
        except (FileNotFoundError, NotADirectoryError):
            if not (self.path / ASSIGNMENTS).exists():
                return None
        except (ValueError, KeyError, TypeError):
            pass
        raise InputError(f"lists/{self.name}/{MANIFEST}: is missing or damaged. Restore the folder from a backup.")

    def verified(self, file: str) -> Path:
        manifest, path = self.manifest(), self.path / file
        if not manifest or not path.is_file() or checksum(path) != manifest["files"].get(file):
            raise InputError(f"lists/{self.name}/{file}: is missing, cut short or altered. Restore it from a backup.")
        return path

    @contextmanager
    def replacing(self, manifest: dict[str, Any]) -> Iterator[Path]:
        """Yield a folder to fill. One rename then puts the lists, and the word that they are committed, in place."""
        earlier = self.manifest()
        with atomic_folder(self.path) as draft:
            yield draft
            written = sorted(path for path in draft.rglob("*") if path.is_file())
            manifest["files"] = {path.relative_to(draft).as_posix(): checksum(path) for path in written}
            (draft / MANIFEST).write_bytes(to_json({"format": FORMAT, **manifest}).encode())
            for path in self.path.rglob("*"):  # whatever the user has put beside the lists is theirs
                name = path.relative_to(self.path).as_posix()
                if path.is_file() and name not in (earlier or {}).get("files", ()) and not (draft / name).exists():
                    (draft / name).parent.mkdir(parents=True, exist_ok=True)
                    shutil.copy2(path, draft / name)


def lock(layout: Layout) -> FileLock:
    """Campaigns take turns, because each must see the contacts that the last one committed."""
    layout.lists.mkdir(parents=True, exist_ok=True)
    return FileLock(layout.lists / ".lock")


def campaigns(layout: Layout) -> Iterator[tuple[CampaignFolder, dict[str, Any]]]:
    names = {
        path.name.removeprefix(".").removesuffix(".previous")
        for pattern in ("[!.]*/", ".*.previous/")
        for path in layout.lists.glob(pattern)
    }
    for name in sorted(names):
        if manifest := (folder := CampaignFolder(layout, name)).manifest():
            yield folder, manifest


@dataclass(frozen=True)
class Committed:
    path: Path
    day: int
    codes: dict[str, list[str]]  # what the logs call each product
    control: float
    explore: float


def committed_contacts(layout: Layout, first: int = 0, last: int = 10**6, except_for: str = "") -> Iterator[Committed]:
    for folder, manifest in campaigns(layout):
        day = (date.fromisoformat(manifest["date"]) - date(1970, 1, 1)).days
        if manifest["committed"] and first <= day <= last and folder.name != except_for:
            codes, spec = {name: own["codes"] for name, own in manifest["products"].items()}, manifest["spec"]
            yield Committed(folder.verified(ASSIGNMENTS), day, codes, spec["control"], spec["explore"])
