"""`recheck`, `cancel` and `erase`: changes to what was committed."""

from collections.abc import Callable, Sequence
from pathlib import Path

from propensity.amendments.erase import erase_customers
from propensity.amendments.recheck import single_lists, stopped_offers, withdraw
from propensity.amendments.results import Amended, Erased
from propensity.reporting.campaign import write_campaign_report
from propensity.reporting.pages import write_index
from propensity.reporting.readout import remove_readout_report
from propensity.store.campaign_record import Amendment, CampaignRecord
from propensity.store.layout import Layout
from propensity.store.ledger import Ledger
from propensity.store.lists import list_folder, outdated_folder
from propensity.tables.files import file_label, open_files
from propensity.targeting.candidates.source import CandidateSource
from propensity.warehouse.warehouse import Warehouse


def recheck(root: Path, name: str, progress: Callable[[str], None]) -> Amended:
    layout = Layout(root)
    ledger = Ledger(layout)
    with ledger.lock():
        campaign = ledger.require(name)
        progress("applying the rules")
        with Warehouse(layout) as warehouse:
            stopped, notes = stopped_offers(warehouse, campaign)
        progress("writing the lists")
        record = withdraw(ledger, campaign, stopped)
        _update_reports(layout, record, has_changed=len(stopped) > 0)
    amendment, left = record.amendments[-1], record.standing_contacts
    verdict = f"No rule stops anyone by now. Offers to send: {left:,}."
    if len(stopped):
        verdict = (
            f"Offers withdrawn: {amendment.offers:,}, and {amendment.controls:,} among the controls. "
            f"Left to send, from the new files: {left:,}."
        )
    if (outdated := outdated_folder(list_folder(layout, record.campaign), record)).exists():
        notes.append(
            f"Files that you had edited are now in {file_label(outdated, root)}. Make your edits again in the new ones."
        )
    lists = [output.path for output in single_lists(layout, record)] or ledger.send_files(record)
    return Amended(
        name, verdict, amendment.at, amendment.offers, amendment.controls, amendment.by_rule, left, lists, notes
    )


def cancel(root: Path, name: str) -> Amended:
    layout = Layout(root)
    ledger = Ledger(layout)
    with ledger.lock():
        campaign = ledger.committed(name) or ledger.require(name)
        record, notes = campaign.record, ["It was cancelled already, so nothing was changed."]
        cancellation = record.cancellation
        if cancellation is None:
            cancellation = Amendment(action="cancel", offers=record.standing_contacts)
            record, notes = record.amended(cancellation), []
            with ledger.amending(campaign, record):
                pass
        _update_reports(layout, record, has_changed=True)
    verdict = "Cancelled: its offers and its controls no longer count. Do not send its lists."
    return Amended(name, verdict, cancellation.at, cancellation.offers, 0, {}, 0, [], notes)


def _update_reports(layout: Layout, record: CampaignRecord, has_changed: bool) -> None:
    if has_changed:
        remove_readout_report(layout, record.campaign)
    write_campaign_report(layout, record)
    write_index(layout)


def erase(root: Path, ids: Sequence[str], source: CandidateSource, progress: Callable[[str], None]) -> Erased:
    id_file = open_files(source.file_source(), root) if source.table else None
    layout = Layout(root)
    erased, ledger = erase_customers(layout, [str(id) for id in ids], id_file, progress), Ledger(layout)
    with ledger.lock():
        for name in erased.campaigns:
            if campaign := ledger.committed(name) or ledger.draft(name):
                _update_reports(layout, campaign.record, has_changed=False)
    return erased
