"""Nothing done in lists/ changes what was sent, and what an earlier release committed there is taken in whole."""

import json
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

from propensity import InputError, Workspace
from propensity.audience.offers import committed_campaigns, offers_of
from propensity.store.campaign_folder import checksum
from propensity.store.campaign_record import ASSIGNMENTS, AUDIENCE
from propensity.store.layout import Layout
from propensity.store.ledger import Ledger
from propensity.warehouse.warehouse import Warehouse
from tests.campaign.test_campaign import company, numbered, run
from tests.store.test_faults import READ_ONLY, killed_copies, relative
from tests.support import in_new_process, snapshot, write_yaml

FORMAT_1 = Path(__file__).parents[1] / "fixtures" / "format_1"


@pytest.fixture(scope="module")
def committed_once(tmp_path_factory):
    workspace = company(tmp_path_factory.mktemp("sent"), numbered(30), frequency_cap={"contacts": 2, "days": 30})
    write_yaml(
        workspace.path / "campaigns" / "next.yaml", {"date": "2026-03-10", "control": 0, "offers_per_customer": 2}
    )
    run(workspace, commit=True)
    return workspace.path


@pytest.fixture
def sent(committed_once, tmp_path):
    """Thirty customers have had one of their two contacts."""
    return Workspace(shutil.copytree(committed_once, tmp_path / "sent"))


@pytest.fixture
def old(tmp_path):
    return shutil.copytree(FORMAT_1, tmp_path / "old")


def recorded(root):
    return {campaign.record.campaign: campaign.where for campaign in Ledger(Layout(root)).campaigns()}


def edit_manifest(folder, **changes):
    path = folder / "manifest.json"
    path.write_text(json.dumps(json.loads(path.read_bytes()) | changes))


def without_new_keys(now, then):
    return {key: without_new_keys(now[key], then[key]) for key in then} if isinstance(then, dict) else now


def spoil(folder):
    for path in snapshot(folder):
        if path.name != "manifest.json":
            path.write_text("edited in place")


TIDYING = {
    "delete": shutil.rmtree,
    "delete all": lambda folder: shutil.rmtree(folder.parent),
    "copy": lambda folder: shutil.copytree(folder, folder.with_name("march - Copy")),
    "file away": lambda folder: shutil.move(folder, folder.parent / "2026" / "sent"),
    "take the next name": lambda folder: folder.rename(folder.with_name("next")),
    "edit": spoil,
    "lose the manifest": lambda folder: (folder / "manifest.json").unlink(),
}


@pytest.mark.parametrize("tidy", TIDYING.values(), ids=TIDYING)
def test_tidying_lists_changes_nothing(sent, tidy):
    story, ledger = sent.why("march", "7"), snapshot(sent.path / "ledger")
    tidy(sent.path / "lists" / "march")
    assert sorted(run(sent, "next")[0].id) == sorted(numbered(30))
    assert sent.why("march", "7") == story
    assert "already" in sent.campaign("march", scores=sent.path / "scores.csv", commit=True).notes[-1]
    assert snapshot(sent.path / "ledger") == ledger


def test_committing_again_puts_back_what_is_missing_and_keeps_edits(sent):
    folder = sent.path / "lists" / "march"
    before = snapshot(folder)
    shutil.rmtree(folder)
    run(sent, commit=True)
    assert snapshot(folder) == before
    (folder / "sms.csv").unlink()
    (folder / "push.csv").write_text("id\n")
    run(sent, commit=True)
    assert snapshot(folder) == before | {folder / "push.csv": b"id\n"}


def test_a_draft_never_replaces_another_campaigns_edited_lists(sent):
    folder = (sent.path / "lists" / "march").rename(sent.path / "lists" / "next")
    (folder / "push.csv").write_text("edited")
    with pytest.raises(InputError, match='lists/next: holds the lists of the committed campaign "march"'):
        run(sent, "next", commit=True)
    assert (list(recorded(sent.path)), (folder / "push.csv").read_text()) == (["march"], "edited")


def test_a_lost_record_comes_back_from_its_lists_or_stops_the_run(sent):
    before = snapshot(sent.path / "ledger")
    shutil.rmtree(sent.path / "ledger")
    assert len(run(sent, "next")[0]) == 30
    assert snapshot(sent.path / "ledger") == before
    shutil.rmtree(sent.path / "ledger")
    (sent.path / "lists" / "march" / ASSIGNMENTS).unlink()
    with pytest.raises(InputError, match=r"lists/march/ledger/assignments\.parquet: is missing"):
        run(sent, "next")


@pytest.mark.parametrize(("changes", "message"), [({"format": 99}, "newer than"), ({"date": None}, "damaged")])
def test_a_record_that_cannot_be_read_stops_the_run(sent, changes, message):
    edit_manifest(sent.path / "ledger" / "march", **changes)
    with pytest.raises(InputError, match=f"ledger/march.*{message}"):
        run(sent, "next")


def test_a_name_in_other_case_is_the_same_campaign(sent):
    (sent.path / "campaigns" / "march.yaml").unlink()
    (sent.path / "campaigns" / "next.yaml").rename(sent.path / "campaigns" / "March.yaml")
    with pytest.raises(InputError, match="never overwritten"):
        run(sent, "March", commit=True)


def test_format_1_is_taken_in_once_whatever_became_of_its_folder(old):
    original = relative(old / "lists" / "march")
    shutil.copytree(old / "lists" / "march", old / "lists" / "march - Copy")
    (old / "lists" / "march - Copy" / "call.csv").unlink()
    moved = shutil.move(old / "lists" / "march", old / "lists" / "2026" / "spring")
    (moved / "sms.csv").write_text("saved from a spreadsheet")
    (old / "lists" / "manifest.json").write_text('{"format": 7, "of": "something else"}')
    before = snapshot(old / "lists")
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(recorded, [old] * 4)) == [{"march": "ledger/march"}] * 4
    assert snapshot(old / "lists") == before
    assert [path.name for path in (old / "ledger").glob("[!.]*")] == ["march"]

    migrated = relative(old / "ledger" / "march")
    then, now = (json.loads(files.pop(Path("manifest.json"))) for files in (original, migrated))
    assert migrated == original
    assert without_new_keys(now, then) == then | {"format": 2}

    shutil.rmtree(old / "lists")
    assert "already" in Workspace(old).campaign("march", scores=old / "scores.csv", commit=True).notes[-1]
    assert relative(old / "lists" / "march") == relative(old / "ledger" / "march")


def test_two_sends_of_one_name_are_refused_until_one_is_renamed(old):
    other = shutil.copytree(old / "lists" / "march", old / "lists" / "sent before")
    edit_manifest(other, date="2025-03-01")
    with pytest.raises(InputError, match="lists/march and lists/sent before: are two different"):
        recorded(old)
    assert not (old / "ledger").exists()
    edit_manifest(other, campaign="March")
    folders = recorded(old)
    assert set(folders) == {"march", "March"}
    assert len({where.lower() for where in folders.values()}) == 2


def test_a_format_1_folder_with_a_damaged_manifest_stops_the_run(old):
    (old / "lists" / "march" / "manifest.json").write_text("{")
    with pytest.raises(InputError, match=r"lists/march/manifest\.json: is missing or damaged"):
        recorded(old)


def test_format_1_is_read_in_place_in_a_read_only_workspace(old):
    first = pd.read_csv(old / "lists" / "march" / "sms.csv").id[0]
    told = in_new_process("-c", READ_ONLY, "-C", old, "why", "march", first)
    assert "gets offer by sms" in told.stdout, told.stderr
    assert not (old / "ledger").exists()


@pytest.mark.skipif(sys.platform == "win32", reason="it needs fork and POSIX signals")
def test_a_killed_migration_is_done_again(old, tmp_path):
    for copy in killed_copies(Workspace(old), 12, "why", "march", "1"):
        assert recorded(copy.path) == {"march": "ledger/march"}
        assert relative(copy.path / "ledger") == relative(tmp_path / "whole" / "ledger")


def test_addresses_that_were_recorded_with_capitals_are_the_same_customers(tmp_path):
    ids = [f"reader{number}@example.com" for number in range(5)]
    workspace = company(tmp_path, ids, frequency_cap={"contacts": 1, "days": 30})
    run(workspace, commit=True)
    shutil.rmtree(tmp_path / "lists")
    folder, checksums = tmp_path / "ledger" / "march", {}
    for file in (ASSIGNMENTS, AUDIENCE):
        rows = pq.read_table(folder / file)
        pq.write_table(rows.set_column(0, "customer", pc.utf8_title(rows["customer"])), folder / file)
        checksums[file] = checksum(folder / file)
    edit_manifest(folder, files=checksums)
    assert workspace.why("march", ids[0].upper()).arm == "contact"
    with Warehouse(Layout(tmp_path)) as warehouse:
        offers = offers_of(warehouse, *committed_campaigns(warehouse))
        assert sorted(warehouse.engine.fetch(f"SELECT customer FROM {offers}")["customer"].to_pylist()) == ids
