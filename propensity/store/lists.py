"""lists/: the analyst's copies of campaigns, theirs to send, edit, move or delete."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from propensity.store.campaign_folder import StoredCampaign, copy_file, read_campaign
from propensity.store.campaign_record import ASSIGNMENTS, MANIFEST, CampaignRecord
from propensity.store.layout import Layout, check_name
from propensity.tables import listing
from propensity.tables.atomic import atomic_file, atomic_folder, copy_privately, is_not_draft, restore_folder


def list_folder(layout: Layout, name: str) -> Path:
    return layout.lists / check_name(name, "campaign")


def list_origin(name: str) -> str:
    """What the `--out` file of `list --commit NAME` is recorded as made from, so that a recheck finds it."""
    return f"the committed list {name}"


def listed_campaign(layout: Layout, name: str) -> StoredCampaign | None:
    """Whatever campaign lies in lists/NAME."""
    folder = list_folder(layout, name)
    restore_folder(folder)
    return read_campaign(folder, layout.root)


def campaign_folders(layout: Layout) -> Iterator[Path]:
    """Every folder under lists/ that may hold a campaign, however it was renamed or filed away."""
    for folder, files in listing.walk(layout.lists, is_not_draft, follow_links=True):
        if MANIFEST in files or ASSIGNMENTS in files:
            yield folder


@contextmanager
def replacing(folder: Path, earlier: StoredCampaign | None) -> Iterator[Path]:
    """Yield a folder to fill, which takes this one's place in one rename. The user's files in it are kept."""
    outdated = earlier.record.files if earlier else {}
    with atomic_folder(folder) as draft:
        yield draft
        for path in folder.rglob("*"):
            file = path.relative_to(folder).as_posix()
            if path.is_file() and file not in outdated and not (draft / file).exists():
                (draft / file).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy2(path, draft / file)


def _intact_files(campaign: StoredCampaign) -> list[str]:
    """A list that was edited or deleted before it was migrated has no copy in the ledger."""
    return [*filter(campaign.is_intact, campaign.record.files), MANIFEST]


def replace_list(folder: Path, earlier: StoredCampaign | None, campaign: StoredCampaign) -> None:
    with replacing(folder, earlier) as draft:
        for file in _intact_files(campaign):
            copy_file(file, campaign.folder, draft)
        if earlier and earlier.record.committed and earlier.is_same_send(campaign):
            for file in _edited_files(earlier):
                still_holds = earlier.record.files[file] == campaign.record.files.get(file)
                copy_file(file, folder, draft if still_holds else outdated_folder(draft, campaign.record))


def outdated_folder(folder: Path, record: CampaignRecord) -> Path:
    """Where lists that the user had edited go, when the record's last amendment replaces them."""
    return folder / "outdated" / str(len(record.amendments))


def _edited_files(listed: StoredCampaign) -> list[str]:
    """Those of its lists that the user has changed."""
    lists = [file for file in listed.record.files if not file.startswith("ledger/")]
    return [file for file in lists if (listed.folder / file).is_file() and not listed.is_intact(file)]


def put_back_missing_files(folder: Path, campaign: StoredCampaign) -> None:
    for file in _intact_files(campaign):
        if not (folder / file).exists():
            with atomic_file(folder / file) as draft:
                copy_privately(campaign.folder / file, draft)
