"""A campaign's folder without some customers, with its lists written again and its checksums true."""

from datetime import datetime
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from propensity.amendments.scrubbing import Traces, open_table
from propensity.amendments.stored_rows import rewrite_parquet, stored_keys
from propensity.store.campaign_folder import StoredCampaign, copy_file, copy_verified, seal
from propensity.store.campaign_record import ASSIGNMENTS, Amendment, CampaignRecord
from propensity.tables import codes
from propensity.tables.table import BATCH_ROWS, name_key
from propensity.targeting.delivery.campaign_files import write_send_files


def ledger_files(record: CampaignRecord) -> list[str]:
    """Each has a column `customer`. The other files are made from these."""
    return [file for file in record.files if file.startswith("ledger/")]


def _theirs(record: CampaignRecord, traces: Traces, rows: pa.Table) -> pa.Array:
    return pc.is_in(stored_keys(rows, record.customer_id), traces.keys)


def _holds(path: Path, record: CampaignRecord, traces: Traces) -> bool:
    with pq.ParquetFile(path) as file:
        batches = file.iter_batches(BATCH_ROWS, columns=["customer"])
        return any(pc.any(_theirs(record, traces, pa.table(batch))).as_py() for batch in batches)


def without_customers(campaign: StoredCampaign, traces: Traces, at: datetime, work: Path) -> StoredCampaign:
    """The campaign as it is to be, in a folder under `work`; or itself, if it has no trace of them."""
    record, folder, only_theirs = campaign.record, work / "others", work / "theirs"
    notes = [traces.unmentioned(note) for note in record.notes]
    holding = [file for file in ledger_files(record) if _holds(campaign.verified(file), record, traces)]
    if not holding and notes == record.notes:
        return campaign

    theirs = partial(_theirs, record, traces)
    if record.committed:
        copy_verified(campaign, folder)
    else:  # a draft lies in lists/, where the user may have edited it
        for file in filter(campaign.is_intact, record.files):
            copy_file(file, campaign.folder, folder)
    for file in holding:
        rewrite_parquet(campaign.folder / file, folder / file, lambda rows: rows.filter(pc.invert(theirs(rows))))
    for file in ledger_files(record):
        rewrite_parquet(campaign.folder / file, only_theirs / file, lambda rows: rows.filter(theirs(rows)))
    offers = pq.read_table(only_theirs / ASSIGNMENTS)
    arms = [offer["arm"] for offer in offers.to_pylist() if not offer.get("withdrawn")]
    controls = arms.count("control")
    amended = record.amended(Amendment(action="erase", at=at, offers=len(arms) - controls, controls=controls))
    amended.notes = notes
    if arms:
        amended.lists = write_send_files(folder, record)
    if len(offers) and record.spec.get("export"):
        # Lists from before a recheck have the offers that it withdrew.
        pq.write_table(
            offers.select([name for name in offers.column_names if name != "withdrawn"]), only_theirs / ASSIGNMENTS
        )
        their_files = [only_theirs / file for file in write_send_files(only_theirs, record)]
        _trace_values(traces, their_files, [folder / file for file in amended.lists if (folder / file).exists()])
    seal(folder, amended, campaign.lost_files())
    return StoredCampaign(amended, folder, campaign.where)


def _trace_values(traces: Traces, their_files: list[Path], other_files: list[Path]) -> None:
    """A sender's file may have no id. An edited copy of it is cleaned by the addresses that nobody else has."""
    others = [open_table(path) for path in other_files]
    for table in map(open_table, their_files):
        rows = table.read()
        for name in table.columns:
            values = codes.code_keys(rows[name]).drop_null()
            for other in others:
                if len(values) and (column := other.lookup(name)):
                    values = values.filter(pc.invert(pc.is_in(values, codes.code_keys(other.read([column])[column]))))
            traces.values[name_key(name)].update(values.to_pylist())
