"""`campaign`: one list across all products."""

from dataclasses import replace
from pathlib import Path

from propensity.api.results import CampaignRun
from propensity.reporting.campaign import campaign_verdict, write_campaign_report
from propensity.reporting.pages import write_index
from propensity.store.layout import Layout
from propensity.store.ledger import Ledger, never_overwritten
from propensity.targeting.campaign_run import run_campaign
from propensity.targeting.candidates.source import CandidateSource
from propensity.targeting.lineup import lineup_for
from propensity.targeting.pipeline import Progress
from propensity.warehouse.warehouse import Warehouse


def campaign(root: Path, name: str, source: CandidateSource, commit: bool, progress: Progress) -> CampaignRun:
    layout = Layout(root)
    spec, ledger = layout.campaign(name), Ledger(layout)
    with ledger.lock():
        remarks = []
        if committed := ledger.committed(name):
            # A schedule that fires twice must neither fail nor record the contacts again.
            if not (commit and committed.record.was_made_from(spec)):
                raise never_overwritten(committed)
            ledger.restore_lists(committed)
            record, remarks = committed.record, ["It was committed already, so nothing was changed."]
        else:
            draft = ledger.draft(name)
            source = replace(source, day=spec.date)
            lineup = lineup_for(layout, tuple(spec.products), source, campaign=spec)
            with Warehouse(layout) as warehouse:
                record, _ = run_campaign(warehouse, ledger, name, spec, lineup, source, commit, progress)
            if commit and draft and draft.record.files != record.files:
                remarks = ["The data or the spec changed, so these lists differ from the draft. Send these."]
    report = write_campaign_report(layout, record)
    write_index(layout)
    notes, lists = [*record.notes, *remarks], ledger.send_files(record)
    return CampaignRun(
        name, record.committed, campaign_verdict(record), lists, report, record.outlook.model_dump(), notes
    )
