"""A folder that holds one campaign. It has the same files in lists/ and in ledger/."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

from propensity.specs.errors import InputError
from propensity.store.campaign_record import ASSIGNMENTS, AUDIENCE, FORMAT, MANIFEST, CampaignRecord
from propensity.tables.atomic import copy_privately, read_json, to_json


class DamagedManifestError(InputError):
    """A folder has a campaign's files, but no manifest that can be read."""


def checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@dataclass(frozen=True)
class StoredCampaign:
    """A campaign's record, and the folder with its files."""

    record: CampaignRecord
    folder: Path
    where: str  # the folder, for messages

    def is_intact(self, file: str) -> bool:
        path = self.folder / file
        return path.is_file() and checksum(path) == self.record.files.get(file)

    def verified(self, file: str) -> Path:
        if not self.is_intact(file):
            raise InputError(f"{self.where}/{file}: is missing, cut short or altered. Restore it from a backup.")
        return self.folder / file

    def lost_files(self) -> dict[str, str]:
        """The checksums of lists that were edited or deleted before the ledger had a copy."""
        return {file: digest for file, digest in self.record.files.items() if not (self.folder / file).exists()}

    def is_same_send(self, other: StoredCampaign) -> bool:
        ours, theirs = self.record, other.record
        return (ours.campaign, ours.date, ours.origin) == (theirs.campaign, theirs.date, theirs.origin)


def read_campaign(folder: Path, root: Path) -> StoredCampaign | None:
    """None if the folder is not a campaign's. A record of format 1 comes back as one of today's."""
    where = folder.relative_to(root).as_posix()
    try:
        manifest = read_json(folder / MANIFEST)
        if manifest["campaign"] and manifest["format"] > FORMAT:
            raise InputError(
                f"{where}: is in format {manifest['format']}, newer than this release reads. Upgrade propensity."
            )
        if manifest["format"] == 1:
            manifest |= {"format": FORMAT, "origin": manifest["files"][ASSIGNMENTS]}
        return StoredCampaign(CampaignRecord.model_validate(manifest), folder, where)
    except FileNotFoundError, NotADirectoryError, ValueError, KeyError, TypeError:
        if not any((folder / file).exists() for file in (ASSIGNMENTS, AUDIENCE)):
            return None
    raise DamagedManifestError(f"{where}/{MANIFEST}: is missing or damaged. Restore the folder from a backup.")


def seal(folder: Path, record: CampaignRecord, lost: dict[str, str] | None = None) -> None:
    """Record the checksum of every file in the folder, and of those that were `lost`, and write the manifest."""
    written = sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())
    record.files = (lost or {}) | {file: checksum(folder / file) for file in written}
    record.origin = record.origin or record.files[ASSIGNMENTS]
    write_manifest(folder, record)


def write_manifest(folder: Path, record: CampaignRecord) -> None:
    (folder / MANIFEST).write_bytes(to_json(record.model_dump(mode="json")).encode())


def copy_file(file: str, source: Path, target: Path) -> None:
    """Never a link: an edit to a list must not reach the ledger."""
    (target / file).parent.mkdir(parents=True, exist_ok=True)
    copy_privately(source / file, target / file)


def copy_verified(campaign: StoredCampaign, target: Path) -> None:
    """For a folder that is to be sealed again, which would vouch for a file that had been altered."""
    for file in campaign.record.files:
        if file.startswith("ledger/") or (campaign.folder / file).exists():
            campaign.verified(file)
            copy_file(file, campaign.folder, target)
