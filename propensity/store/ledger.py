"""ledger/NAME/: the committed campaigns. They alone decide caps, controls, readouts and training weights.

A record arrives by the rename of a whole folder, and changes by one `Rewrite`. Each leaves a mark in it, which is
removed once lists/NAME shows the same, so that the next command can finish what a killed one left undone.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from propensity.specs.errors import InputError
from propensity.store import lists
from propensity.store.campaign_folder import DamagedManifestError, StoredCampaign, copy_verified, seal
from propensity.store.campaign_record import ASSIGNMENTS, CampaignRecord
from propensity.store.layout import Layout, check_name
from propensity.store.ledger_migration import committed_campaigns, folder_key, new_ledger_folder
from propensity.store.rewrite import Rewrite, finish_rewrite, is_rewrite_pending, rewriting
from propensity.tables.atomic import atomic_file, scratch

LISTS_ARE_BEHIND = ".lists-are-behind"


class Ledger:
    """The campaigns of one workspace. It reads them once, and again on taking the lock or writing."""

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self._lock = FileLock(layout.ledger / ".lock")
        self._campaigns: dict[str, StoredCampaign] | None = None

    @contextmanager
    def lock(self) -> Iterator[None]:
        """Campaigns take turns, because each must see the contacts that the last one committed."""
        self.layout.ledger.mkdir(parents=True, exist_ok=True)
        with self._lock:
            self._campaigns = None
            yield

    def campaigns(self) -> list[StoredCampaign]:
        """Every committed campaign, in order of name. What still counts is in `audience.offers`."""
        if self._campaigns is None:
            if is_rewrite_pending(self.layout):
                with self._lock:
                    finish_rewrite(self.layout)
            self._campaigns = committed_campaigns(self.layout)
            for campaign in self._campaigns.values():
                if (campaign.folder / LISTS_ARE_BEHIND).exists():
                    # The lock may be held by the command that is still at it, or the workspace may be read-only.
                    with suppress(OSError, InputError), self._lock.acquire(timeout=0):
                        self.restore_lists(campaign)
        return list(self._campaigns.values())

    def committed(self, name: str) -> StoredCampaign | None:
        """Of this name, or else of one that differs only in case."""
        key = folder_key(check_name(name, "campaign"))
        alike = [campaign for campaign in self.campaigns() if folder_key(campaign.record.campaign) == key]
        return min(alike, key=lambda campaign: campaign.record.campaign != name, default=None)

    def require(self, name: str) -> StoredCampaign:
        """The committed campaign of this name, which must not have been cancelled."""
        campaign = self.committed(name)
        if campaign is None:
            raise InputError(
                f'The campaign "{name}" is not committed, so nobody is known to have been contacted. '
                "Run it with --commit."
            )
        if campaign.record.cancellation:
            raise never_overwritten(campaign)
        return campaign

    def draft(self, name: str) -> StoredCampaign | None:
        """What lists/NAME holds, if that is a draft of this campaign."""
        listed = lists.listed_campaign(self.layout, name)
        if listed and not listed.record.committed and folder_key(listed.record.campaign) == folder_key(name):
            return listed
        return None

    def send_files(self, record: CampaignRecord) -> list[Path]:
        return [lists.list_folder(self.layout, record.campaign) / file for file in record.lists]

    @contextmanager
    def writing(self, record: CampaignRecord) -> Iterator[Path]:
        """Yield a folder to fill, which then becomes a draft or a commit, as the record says."""
        name = record.campaign
        with self.lock():
            if committed := self.committed(name):
                raise never_overwritten(committed)
            earlier = self._replaceable_list(name)
            if not record.committed:
                with lists.replacing(lists.list_folder(self.layout, name), earlier) as folder:
                    yield folder
                    seal(folder, record)
                return
            record.sequence = 1 + max((campaign.record.sequence for campaign in self.campaigns()), default=0)
            target = new_ledger_folder(self.layout, record)
            with atomic_file(target) as folder:
                folder.mkdir()
                yield folder
                seal(folder, record)
                (folder / LISTS_ARE_BEHIND).touch()
            self._campaigns = None
            self.restore_lists(StoredCampaign(record, target, target.relative_to(self.layout.root).as_posix()))

    @contextmanager
    def amending(self, campaign: StoredCampaign, record: CampaignRecord) -> Iterator[tuple[Path, Rewrite]]:
        """Yield a copy of a committed campaign's folder, to take its place with this record, and the step that does it."""
        with self._lock:
            if campaign.folder.parent != self.layout.ledger:
                campaign.verified(ASSIGNMENTS)
                raise InputError(f"{campaign.where}: could not be copied to ledger/. Check that you may write there.")
            with suppress(DamagedManifestError):  # stop now, not halfway, if lists/NAME cannot be brought into line
                self._replaceable_list(record.campaign)
            with scratch(self.layout.ledger) as folder, rewriting(self.layout) as rewrite:
                copy_verified(campaign, folder)
                yield folder, rewrite
                seal(folder, record, campaign.lost_files())
                rewrite.bring_into_line(campaign, StoredCampaign(record, folder, campaign.where))
                rewrite.draft_of(campaign.folder / LISTS_ARE_BEHIND).touch()
            self._campaigns = None
            self.restore_lists(StoredCampaign(record, campaign.folder, campaign.where))

    def restore_lists(self, campaign: StoredCampaign) -> None:
        """Make lists/NAME show a committed campaign. If it does, what is missing is put back, and edits stay."""
        name, mark = campaign.record.campaign, campaign.folder / LISTS_ARE_BEHIND
        folder = lists.list_folder(self.layout, name)
        with self._lock:
            try:
                listed = lists.listed_campaign(self.layout, name)
            except DamagedManifestError:
                listed = None
            if listed and listed.record != campaign.record:
                lists.replace_list(folder, self._replaceable_list(name), campaign)
            elif not listed and (mark.exists() or not folder.exists()):
                lists.replace_list(folder, None, campaign)
            else:
                lists.put_back_missing_files(folder, campaign)
            mark.unlink(missing_ok=True)

    def _replaceable_list(self, name: str) -> StoredCampaign | None:
        """What lists/NAME holds. Another campaign's sent lists give way only if the ledger has their every byte."""
        listed = lists.listed_campaign(self.layout, name)
        if not listed or not listed.record.committed or listed.record.campaign == name:
            return listed
        recorded = self.committed(listed.record.campaign)
        if recorded and recorded.folder.parent == self.layout.ledger:
            present = [file for file in listed.record.files if (listed.folder / file).exists()]
            if all(listed.is_intact(file) and recorded.is_intact(file) for file in present):
                return listed
        raise InputError(
            f'{listed.where}: holds the lists of the committed campaign "{listed.record.campaign}", which would be '
            "lost. Give that folder another name."
        )


def never_overwritten(campaign: StoredCampaign) -> InputError:
    if cancellation := campaign.record.cancellation:
        return InputError(
            f"{campaign.where}: this campaign was cancelled at {cancellation.when}, as never sent, and its record "
            "stays. To send it after all, commit it under a new name."
        )
    return InputError(
        f"{campaign.where}: this campaign is committed, and is never overwritten. For another send, copy "
        f"campaigns/{campaign.record.campaign}.yaml under a new name."
    )
