"""Committed campaigns that are in lists/ and not in the ledger: those of format 1, and those whose record was lost."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from propensity.specs.errors import InputError
from propensity.store.campaign_folder import (
    DamagedManifestError,
    StoredCampaign,
    checksum,
    copy_file,
    read_campaign,
    write_manifest,
)
from propensity.store.campaign_record import ASSIGNMENTS, MANIFEST, CampaignRecord
from propensity.store.layout import Layout, check_name
from propensity.store.lists import campaign_folders
from propensity.tables import listing
from propensity.tables.atomic import atomic_file


def folder_key(name: str) -> str:
    """Names with one key are one folder on macOS and Windows."""
    return unicodedata.normalize("NFC", name).casefold()


def _possible_folders(layout: Layout, record: CampaignRecord) -> tuple[Path, Path]:
    name = check_name(record.campaign, "campaign")
    return layout.ledger / name, layout.ledger / f"{name}~{record.date}"


def new_ledger_folder(layout: Layout, record: CampaignRecord) -> Path:
    """ledger/NAME, unless that is taken on some system: format 1 let `March` and `march` both be committed."""
    usual, spare = _possible_folders(layout, record)
    taken = {folder_key(path.name) for path in layout.ledger.glob("*")}
    return spare if folder_key(usual.name) in taken else usual


def _recorded_campaigns(layout: Layout) -> list[StoredCampaign]:
    campaigns = (read_campaign(folder, layout.root) for folder in listing.children(layout.ledger))
    return [campaign for campaign in campaigns if campaign]


def committed_campaigns(layout: Layout) -> dict[str, StoredCampaign]:
    """Each by its name, once whatever the ledger lacks has been copied into it. Nothing in lists/ is changed."""
    # A commit reaches the ledger before lists/, so in this order one that is under way never looks lost.
    listed, damaged = _committed_in_lists(layout)
    recorded = _recorded_campaigns(layout)
    copies = _by_name([*recorded, *listed])
    _check_damaged_are_copies(damaged, [*recorded, *listed])
    campaigns = {campaign.record.campaign: campaign for campaign in reversed(recorded)}
    for name in sorted(copies.keys() - campaigns.keys()):
        campaigns[name] = _migrate(layout, copies[name])
    return dict(sorted(campaigns.items()))


def _committed_in_lists(layout: Layout) -> tuple[list[StoredCampaign], dict[Path, DamagedManifestError]]:
    committed, damaged = [], {}
    for folder in campaign_folders(layout):
        try:
            campaign = read_campaign(folder, layout.root)
        except DamagedManifestError as error:
            damaged[folder] = error
            continue
        if campaign and campaign.record.committed:
            committed.append(campaign)
    return committed, damaged


def _by_name(campaigns: Iterable[StoredCampaign]) -> dict[str, list[StoredCampaign]]:
    copies = defaultdict[str, list[StoredCampaign]](list)
    for campaign in campaigns:
        name = campaign.record.campaign
        copies[name].append(campaign)
        first = copies[name][0]
        if not campaign.is_same_send(first):
            raise InputError(
                f'{first.where} and {campaign.where}: are two different committed campaigns, both named "{name}". '
                f'If both were sent, give `"campaign"` a new name in {campaign.where}/{MANIFEST}. If one was '
                "never sent, move its folder out of the workspace."
            )
    return copies


def _check_damaged_are_copies(damaged: dict[Path, DamagedManifestError], known: list[StoredCampaign]) -> None:
    """A folder whose manifest cannot be read may be the only trace of a send."""
    origins = {campaign.record.origin for campaign in known}
    origins |= {campaign.record.files.get(ASSIGNMENTS, "") for campaign in known}
    for folder, error in damaged.items():
        offers = folder / ASSIGNMENTS
        if not offers.is_file() or checksum(offers) not in origins:
            raise DamagedManifestError(f"{error} If it was never committed, delete it.")


def _migrate(layout: Layout, copies: list[StoredCampaign]) -> StoredCampaign:
    """The campaign in the ledger; or where it lies, if the workspace cannot be written or its offers are damaged."""
    # A copy from before a recheck or a cancellation would undo it.
    newest = max((copy.record for copy in copies), key=lambda record: len(record.amendments))
    copies = [replace(copy, record=newest) for copy in sorted(copies, key=lambda copy: copy.record != newest)]
    source = next((copy for copy in copies if copy.is_intact(ASSIGNMENTS)), None)
    if source is None:
        return copies[0]
    record = source.record
    target = new_ledger_folder(layout, record)
    # No lock is needed: of two commands that migrate at once, the second finds it done or fails to rename.
    if _recorded(layout, source) is None:
        with suppress(OSError), atomic_file(target) as draft:
            for file in record.files:
                holder = next((copy for copy in copies if copy.is_intact(file)), None)
                if holder:
                    copy_file(file, holder.folder, draft)
            write_manifest(draft, record)
    return _recorded(layout, source) or source


def _recorded(layout: Layout, campaign: StoredCampaign) -> StoredCampaign | None:
    for folder in _possible_folders(layout, campaign.record):
        stored = read_campaign(folder, layout.root)
        if stored and stored.is_same_send(campaign):
            return stored
    return None
