"""`campaign`: one list across all products; and one product's list, recorded in the same way."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pyarrow.compute as pc
import pyarrow.parquet as pq

from propensity.api.results import CampaignRun
from propensity.reporting.campaign import campaign_verdict, write_campaign_report
from propensity.reporting.pages import write_index
from propensity.specs.campaign import Campaign
from propensity.specs.errors import InputError
from propensity.specs.loading import validate
from propensity.specs.source import Source
from propensity.store.campaign_record import ASSIGNMENTS, CampaignRecord
from propensity.store.layout import Layout, check_name
from propensity.store.ledger import Ledger, never_overwritten
from propensity.store.ledger_migration import folder_key
from propensity.store.outputs import Output
from propensity.tables.table import name_key
from propensity.targeting.campaign_run import run_campaign
from propensity.targeting.candidates.source import CandidateSource
from propensity.targeting.delivery.campaign_files import whole_list
from propensity.targeting.lineup import Lineup, Offering, lineup_for
from propensity.targeting.pipeline import Progress, today
from propensity.targeting.tally import Tally
from propensity.warehouse.warehouse import Warehouse


def campaign(root: Path, name: str, source: CandidateSource, commit: bool, progress: Progress) -> CampaignRun:
    layout = Layout(root)
    spec, ledger = layout.campaign(name), Ledger(layout)
    with ledger.lock():
        remarks = []
        if committed := ledger.committed(name):
            # A schedule that fires twice must neither fail nor record the contacts again.
            if committed.record.cancellation or not (commit and committed.record.was_made_from(spec)):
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
    verdict = campaign_verdict(record, layout.company.currency)
    return CampaignRun(name, record.committed, verdict, lists, report, record.outlook.model_dump(), notes)


def commit_list(
    layout: Layout,
    name: str,
    lineup: Lineup,
    source: CandidateSource,
    keep: Sequence[str],
    output: Output,
    progress: Progress,
) -> tuple[CampaignRecord, Tally, float]:
    """A list as a campaign of one product. Returns its record, its tally, and the responses expected of those sent to."""
    ledger, [offering] = Ledger(layout), lineup.offerings
    if folder_key(check_name(name, "campaign")) in map(folder_key, layout.spec_files("campaigns")):
        raise InputError(f'--commit "{name}": campaigns/ has a campaign of that name. Give the list another.')
    with ledger.lock(), Warehouse(layout) as warehouse:
        if committed := ledger.committed(name):
            raise InputError(
                f"{committed.where}: is committed, and is never overwritten. Its files are in lists/{name}. For another "
                "send, give --commit a new name."
            )
        settings = {
            "date": source.day or today(warehouse),
            "products": [offering.name],
            "table": _table_of_list(layout, offering, source),
            "keep": [column for column in keep if name_key(column) != "channel"],  # which a list has anyway
            "format": output.path.suffix.lower().lstrip("."),
        }
        spec = validate(Campaign, settings, "The list")
        record, [tally] = run_campaign(warehouse, ledger, name, spec, lineup, source, True, progress, is_list=True)
        stored = ledger.committed(name)
        assert stored is not None
        output.write(whole_list(stored.folder, record), record.customer_id)
        offers = pq.read_table(
            stored.folder / ASSIGNMENTS, columns=["probability"], filters=pc.field("arm") != "control"
        )
    write_campaign_report(layout, record)
    write_index(layout)
    return record, tally, pc.sum(offers["probability"], min_count=0).as_py()


def _table_of_list(layout: Layout, offering: Offering, source: CandidateSource) -> dict[str, Any] | None:
    if source.table:
        return source.stored_source(layout.root).model_dump()
    if offering.product.table and not source.scores:  # a table of who owns what is its own audience
        return offering.product.table.model_dump(include=set(Source.model_fields))
    return None
