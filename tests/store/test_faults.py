"""Kills, full disks and commands at once lose nothing, and the next run recovers."""

import json
import signal
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from propensity import Workspace
from propensity.store.layout import Layout
from propensity.store.ledger import Ledger
from tests.campaign.test_campaign import company, numbered
from tests.support import contacts, edit_product, edit_yaml, in_new_process, save, scores_of, snapshot, table_workspace

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="it needs fork and POSIX signals")


def killed_copies(workspace, copies, *arguments):
    run = in_new_process(Path(__file__).with_name("crash.py"), workspace.path, copies, *arguments, check=True)
    folders = run.stdout.splitlines()
    assert len(folders) >= 8, run.stderr
    return map(Workspace, folders)


def relative(folder):
    return {path.relative_to(folder): content for path, content in snapshot(folder).items()}


def test_a_killed_build_leaves_the_old_champion_or_the_new(tmp_path):
    workspace, fresh = table_workspace(tmp_path / "start", contacts(900, 1), id="id"), contacts(20, 2)
    workspace.build()
    old, first = scores_of(workspace, fresh), relative(workspace.path / "models" / "offer" / "v1")
    edit_product(workspace, exclude=["income"])
    outcomes = set()
    copies = killed_copies(workspace, 16, "build")
    new = scores_of(Workspace(tmp_path / "whole"), fresh)
    for copy in copies:
        found = scores_of(copy, fresh)
        assert found.equals(old) or found.equals(new)
        outcomes.add(found.equals(new))
        assert relative(copy.path / "models" / "offer" / "v1") == first
        assert copy.build().products[0].report.exists()
        assert scores_of(copy, fresh).equals(new)
        assert not [path for path in (copy.path / "models").rglob(".draft-*") if any(path.glob("*"))]
    assert outcomes == {False, True}


def test_a_killed_score_leaves_the_old_file_or_the_new(built, tmp_path):
    table = save(contacts(50, 2), built.path / "fresh.csv")
    old = built.score(table=table).path.read_bytes()
    save(contacts(5000, 3), table)
    for copy in killed_copies(built, 30, "score", "--table", "fresh.csv"):
        new = (tmp_path / "whole" / "scores" / "fresh.parquet").read_bytes()
        assert (copy.path / "scores" / "fresh.parquet").read_bytes() in (old, new)
        assert copy.score(table=copy.path / "fresh.csv").path.read_bytes() == new
        assert [path.name for path in (copy.path / "scores").iterdir()] == ["fresh.parquet"]


def test_a_killed_commit_leaves_the_old_lists_or_the_new_and_the_ledger_agrees(tmp_path):
    workspace = company(tmp_path / "start", numbered(200), {"control": 0.2})
    workspace.campaign("march", scores=workspace.path / "scores.csv")
    old = relative(workspace.path / "lists")
    edit_yaml(workspace.path / "campaigns" / "march.yaml", capacity={"sms": 10})
    outcomes = set()
    for copy in killed_copies(workspace, 30, "campaign", "march", "--scores", "scores.csv", "--commit"):
        new, found = relative(tmp_path / "whole" / "lists"), relative(copy.path / "lists")
        assert found in (old, new)
        is_committed = Ledger(Layout(copy.path)).committed("march") is not None
        outcomes.add((is_committed, found == new))
        assert relative(copy.path / "lists") == (new if is_committed else old)  # reading the ledger mended them
        assert copy.campaign("march", scores=copy.path / "scores.csv", commit=True).report.exists()
        assert relative(copy.path / "lists") == new
    assert outcomes == {(False, False), (True, False), (True, True)}


def small_files_only():
    import resource

    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))


@pytest.mark.parametrize("suffix", ["csv", "parquet", "xlsx", None], ids=str)
def test_a_disk_that_fills_up_is_one_message_and_loses_nothing(built, suffix):
    (built.path / f"list.{suffix}").write_text("earlier")
    arguments = ["list", "offer", "--table", "past.csv", "--out", f"list.{suffix}"] if suffix else ["build", "--force"]
    before = snapshot(built.path)
    run = in_new_process("-m", "propensity", *arguments, cwd=built.path, preexec_fn=small_files_only)
    assert run.returncode == 1
    assert "disk has room" in run.stderr
    assert "Traceback" not in run.stderr
    assert snapshot(built.path) == before


READ_ONLY = """
import os, sys
from propensity.cli.main import main
def refuse(event, details):
    writes = event in ("os.mkdir", "os.rename", "os.utime") or (event == "open" and details[2] & (os.O_WRONLY | os.O_RDWR))
    if writes and str(details[0]).startswith(sys.argv[2] + "/") and not (event == "os.mkdir" and os.path.isdir(details[0])):
        raise OSError(30, "Read-only file system", str(details[0]))
    if event in ("socket.connect", "socket.getaddrinfo", "socket.sendto"):
        os._exit(99)
sys.addaudithook(refuse)
main()
"""


def test_a_read_only_workspace_can_be_scored_but_not_built(telecom, tmp_path):
    """Permissions mean nothing to root, so the refusals are raised from an audit hook."""
    before = snapshot(telecom.path)
    scored = in_new_process(
        "-c", READ_ONLY, "-C", telecom.path, "score", "--date", "2026-03-01", "--out", tmp_path / "out.csv"
    )
    assert scored.returncode == 0, scored.stderr
    assert len(pd.read_csv(tmp_path / "out.csv")) > 10_000
    refused = in_new_process("-c", READ_ONLY, "-C", telecom.path, "build", "video", "--force")
    assert (refused.returncode, "Read-only file system" in refused.stderr, "Traceback" in refused.stderr) == (
        1,
        True,
        False,
    )
    assert snapshot(telecom.path) == before


def test_a_build_with_tracking_opens_no_connection(tmp_path, monkeypatch):
    for name in ("PROPENSITY_TRACKING", "MLFLOW_DISABLE_TELEMETRY", "PYTEST_CURRENT_TEST", "CI", "MLFLOW_TRACKING_URI"):
        monkeypatch.delenv(name, raising=False)
    table_workspace(tmp_path, contacts(900, 1), id="id")
    run = in_new_process("-c", READ_ONLY.replace("if writes and", "if False and"), "-C", tmp_path, "build")
    assert run.returncode == 0, run.stderr
    assert (tmp_path / "mlflow.db").exists()


@pytest.mark.parametrize("stage", ["labelling", "selecting features", "training the blend"])
def test_ctrl_c_stops_cleanly(telecom, stage):
    before = snapshot(telecom.path)
    command = [sys.executable, "-m", "propensity", "-C", telecom.path, "build", "--force"]
    restore = {"preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)}  # a test runner may have it ignored
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, **restore) as build:
        next(line for line in build.stderr if stage in line)
        build.send_signal(signal.SIGINT)
        assert "Traceback" not in build.stderr.read()
    assert build.returncode == 130
    assert snapshot(telecom.path) == before


def test_two_commits_at_once_record_the_contacts_once(tmp_path):
    company(tmp_path, numbered(300))
    command = [sys.executable, "-m", "propensity", "campaign", "march", "--scores", "scores.csv", "--commit", "--json"]
    runs = [
        subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) for _ in range(2)
    ]
    notes = [json.loads(run.communicate()[0])["notes"] for run in runs]
    assert sorted(map(len, notes)) == [0, 1]
    assert len(pd.read_parquet(tmp_path / "lists" / "march" / "ledger" / "assignments.parquet")) == 300
