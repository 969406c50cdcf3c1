"""Removing customers from everything that we wrote, in one step."""

import shutil
from collections.abc import Callable, Sequence
from pathlib import Path

import pyarrow as pa

from propensity.amendments.erase_campaign import ledger_files, without_customers
from propensity.amendments.id_search import IdSearch
from propensity.amendments.inventory import ROW_NUMBER, Inventory, Naming, files_under
from propensity.amendments.results import Erased
from propensity.amendments.scrubbing import Traces, open_table
from propensity.audience.draws import customer_keys
from propensity.audience.id_file import listed_ids
from propensity.specs.errors import InputError
from propensity.specs.source import Place
from propensity.store.campaign_record import ASSIGNMENTS, now
from propensity.store.layout import COMPANY_FILE, Layout
from propensity.store.ledger import Ledger
from propensity.store.rewrite import Rewrite, rewriting
from propensity.tables.atomic import DRAFT_MARK, read_json, scratch, to_json
from propensity.tables.files import file_label
from propensity.tables.formats import TABLE_SUFFIXES
from propensity.tables.table import Table
from propensity.targeting.receipts import read_receipt, write_receipt
from propensity.warehouse.warehouse import Warehouse

ERASURES = "erasures.json"
# What the cache has besides copies of data. Without its receipt, a file of scores may no longer serve a campaign.
_HOLDS_NO_CUSTOMER = ("receipts", "digests", "vega-", DRAFT_MARK)


def erase_customers(
    layout: Layout, ids: Sequence[str], id_file: Table | None, progress: Callable[[str], None]
) -> Erased:
    if not (layout.root / COMPANY_FILE).is_file():
        layout.product_names()  # an error, unless this is a workspace
    ledger = Ledger(layout)
    with ledger.lock():
        inventory = Inventory(layout, ledger.campaigns())
        wanted, first_line = _wanted_keys(ids, id_file, inventory.namings)
        progress("looking for them")
        with Warehouse(layout) as warehouse:
            search = IdSearch(warehouse, inventory)
            customers = search.customers(wanted | first_line)
            keys = wanted | set(customers.values())
            still_in = search.sources_with(keys)
        result = Erased(
            now(), len(set(customers.values())), len(wanted - customers.keys()), [], [], still_in, search.notes
        )

        progress("rewriting the files")
        receipts = {output.path: read_receipt(layout, Place(path=str(output.path))) for output in inventory.outputs}
        _clear_copies(inventory)
        traces = Traces(keys)
        with rewriting(layout) as rewrite:
            settled = _erase_from_campaigns(rewrite, inventory, traces, result)
            _erase_from_tables(rewrite, inventory, traces, settled, result)
            _erase_from_reports(rewrite, layout, traces)
            result.files = sorted(rewrite.drafts)
            _record(rewrite, layout, result)
        for path, receipt in receipts.items():
            write_receipt(layout, path, receipt)
    result.notes = list(dict.fromkeys(result.notes))
    return result


def _wanted_keys(ids: Sequence[str], id_file: Table | None, namings: Sequence[Naming]) -> tuple[set[str], set[str]]:
    """With the file's first line, if that may be an id. The parts of a composite id have commas between them."""
    sizes = {len(naming) for naming in namings} or {1}
    keys, first_line = set(), None
    for id in ids:
        parts = id.split(",") if id.count(",") + 1 in sizes else [id]
        if len(parts) not in sizes:
            raise InputError(f"Give each customer's {' and '.join(namings[0])}, in that order, with commas between.")
        keys.add(customer_keys(pa.table({str(at): [part] for at, part in enumerate(parts)}))[0].as_py())
    if id_file:
        listed, first_line = listed_ids(id_file, namings)
        keys.update(listed.to_pylist())
    keys.discard(None)
    if not keys and not first_line:
        raise InputError("Name the customers to erase: their ids, or a file of them with --ids FILE.")
    return keys, {first_line} if first_line else set()


def _clear_copies(inventory: Inventory) -> None:
    """The cache, which is made again when it is needed; and whatever killed commands left behind."""
    layout = inventory.layout
    for path in layout.cache.glob("*"):
        if not path.name.startswith(_HOLDS_NO_CUSTOMER):
            shutil.rmtree(path) if path.is_dir() else path.unlink()
    folders = {output.path.parent for output in inventory.outputs}
    for kept in (layout.cache, layout.ledger, layout.lists, layout.scores, layout.reports):
        folders |= {draft.parent for draft in kept.rglob(f"{DRAFT_MARK}*.lock")}
    for folder in sorted(folders):
        if any(folder.glob(f"{DRAFT_MARK}*.lock")):
            with scratch(folder):  # making one sweeps away those that have no owner
                pass


def _erase_from_campaigns(rewrite: Rewrite, inventory: Inventory, traces: Traces, result: Erased) -> set[Path]:
    """Returns the files that need nothing more. A copy from before a recheck or a cancellation catches up with it."""
    drafts = [
        campaign
        for campaign in inventory.listed
        if not campaign.record.committed and all(map(campaign.is_intact, ledger_files(campaign.record)))
    ]
    settled: set[Path] = set()
    for campaign in (*inventory.committed, *drafts):
        copies = [campaign]
        if campaign.record.committed:
            copies += [copy for copy in inventory.listed if copy.record.committed and copy.is_same_send(campaign)]
        with scratch(inventory.layout.cache) as work:
            newest = without_customers(campaign, traces, result.at, work)
            for copy in copies:
                spared = inventory.source_files if copy.folder.parent != inventory.layout.ledger else set()
                settled.update(rewrite.bring_into_line(copy, newest, spared))
        if newest is not campaign and campaign.record.campaign not in result.campaigns:
            result.campaigns.append(campaign.record.campaign)
    return settled


def _erase_from_tables(
    rewrite: Rewrite, inventory: Inventory, traces: Traces, settled: set[Path], result: Erased
) -> None:
    """Scores, lists and datasets; and whatever the user edited or put in lists/."""
    for path, namings in inventory.written.items():
        if path in settled:
            continue
        label = file_label(path, inventory.layout.root.resolve())
        if path.parent.name == Path(ASSIGNMENTS).parent.name:
            namings = [*namings, ["customer"]]
        try:
            table = open_table(path) if path.suffix.lower() in TABLE_SUFFIXES else None
            if table and traces.has_columns_in(table, namings):
                if traces.are_in(table, namings):
                    traces.write_without(path, table, namings, rewrite.draft_of(path))
            elif not (table and table.lookup(ROW_NUMBER)) and traces.may_be_in(path):
                result.still_in.append(label)
                result.notes.append(f"{label} mentions such an id, but not in an id column, so it was left as it is.")
        except InputError as error:
            rewrite.drafts.pop(path, None)
            result.still_in.append(label)
            result.notes.append(f"{label} could not be cleaned, and may hold them. {error}")


def _erase_from_reports(rewrite: Rewrite, layout: Layout, traces: Traces) -> None:
    """Reports hold figures alone, but a warning in one may quote ids."""
    for path in files_under(layout.reports):
        if path.suffix in (".json", ".html"):
            text = path.read_bytes().decode(errors="replace")
            if (cleaned := traces.unmentioned(text, path.suffix)) != text:
                rewrite.draft_of(path.resolve()).write_bytes(cleaned.encode())


def _record(rewrite: Rewrite, layout: Layout, result: Erased) -> None:
    """Counts alone: even a file's name may hold an id."""
    path = layout.ledger / ERASURES
    entry = {"at": result.at.isoformat(), "customers": result.customers, "files": len(result.files)}
    try:
        earlier = read_json(path) if path.exists() else []
    except ValueError:
        raise InputError(f"ledger/{ERASURES}: is damaged. Restore it from a backup.") from None
    rewrite.draft_of(path.resolve()).write_bytes(to_json([*earlier, entry]).encode())
