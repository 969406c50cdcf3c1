"""A recheck withdraws whom a rule stops by now, from both arms alike; a cancellation frees everyone."""

import json
import shutil
import sys
from datetime import UTC, datetime

import pandas as pd
import pytest

from propensity import InputError, Workspace
from propensity.dataset.from_ledger import ledger_rows
from propensity.store.layout import Layout
from propensity.store.ledger import Ledger
from propensity.warehouse.warehouse import Warehouse
from tests.amendments.traces import altered_files
from tests.campaign.test_campaign import company, controls, numbered, run
from tests.store.test_faults import killed_copies
from tests.store.test_ledger import FORMAT_1
from tests.support import command, edit_yaml, save, snapshot, write_yaml

IDS = numbered(120)


@pytest.fixture(scope="module")
def committed_once(tmp_path_factory):
    campaign = {"control": 0.4, "offers_per_customer": 2}
    workspace = company(tmp_path_factory.mktemp("march"), IDS, campaign, frequency_cap={"contacts": 2, "days": 30})
    write_yaml(workspace.path / "campaigns" / "next.yaml", {"date": "2026-03-10", "control": 0})
    run(workspace, commit=True)
    return workspace.path


@pytest.fixture
def march(committed_once, tmp_path):
    """Everyone has both products, or is a control for both, and that fills the cap."""
    return Workspace(shutil.copytree(committed_once, tmp_path / "march"))


def offers(workspace):
    files = (workspace.path / "lists" / "march").glob("*.csv")
    sent = pd.concat(pd.read_csv(path, dtype={"id": str}) for path in files)
    return pd.concat([sent.assign(treated=True), controls(workspace).assign(treated=False)], ignore_index=True)


def pairs(rows):
    return set(zip(rows.id, rows["product"], strict=True))


def add_source(workspace, name, rows, **settings):
    save(rows, workspace.path / f"{name}.csv")
    edit_yaml(workspace.path / "propensity.yaml", **{name: {"path": f"{name}.csv", **settings}})


def add_log(workspace, name, rows):
    add_source(workspace, name, rows, time="at", product="product", complete_through="2026-04-30")


def standing_rows(workspace):
    with Warehouse(Layout(workspace.path)) as warehouse:
        rows = ledger_rows(warehouse, "a")
        return warehouse.engine.count(f"({rows}) AS l") if rows else 0


def test_late_opt_outs_leave_both_arms_and_nobody_takes_their_place(march):
    before, started = offers(march), datetime.now(UTC).replace(microsecond=0)
    add_source(march, "opt_outs", {"id": IDS[:40], "via": ["", "push"] * 20}, channel="via")
    stopped = before.id.isin(IDS[:40:2]) | (before.id.isin(IDS[:40]) & (before.channel == "push"))
    result = march.recheck("march")
    assert pairs(offers(march)) == pairs(before[~stopped])
    assert (result.withdrawn, result.controls_withdrawn) == (
        (stopped & before.treated).sum(),
        (stopped & ~before.treated).sum(),
    )
    assert (result.by_rule, result.contacts) == ({"opted out": stopped.sum()}, (~stopped & before.treated).sum())
    assert started <= result.at <= datetime.now(UTC)
    assert altered_files(march.path / "lists" / "march") == []
    assert standing_rows(march) == (~stopped & (before["product"] == "a")).sum()

    (march.path / "opt_outs.csv").write_text(f"id,via\n{IDS[50]},\n")
    assert json.loads(command("-C", march.path, "recheck", "march", "--json").stdout)["by_rule"] == {"opted out": 2}
    assert pairs(offers(march)) == pairs(before[~stopped & (before.id != IDS[50])])
    story = march.why("march", IDS[0])
    assert story.products == {"a": "withdrawn: opted out", "b": "withdrawn: opted out"}
    assert f"withdrawn by a recheck at {result.at:%Y-%m-%d %H:%M}" in story.story[0]
    assert set(IDS[:40:2]) <= set(run(march, "next")[0].id)  # neither the cap nor being a control holds them now


def test_a_purchase_withdraws_only_if_it_came_before_the_day(march):
    days = ["2026-02-28"] * 10 + ["2026-03-01"] * 10 + ["2026-03-04"] * 10
    add_log(march, "purchases", {"id": IDS[:30], "at": days, "product": "a"})
    add_source(march, "customers", {"id": IDS, "has_a": [number < 35 for number in range(len(IDS))]})
    before = pairs(offers(march))
    assert march.recheck("march").by_rule == {"owns it already": 10}
    edit_yaml(march.path / "products" / "a.yaml", eligible="NOT has_a")
    march.recheck("march")
    assert before - pairs(offers(march)) == {(id, "a") for id in IDS[:10] + IDS[30:35]}


def test_the_cap_counts_other_sends_alone(march):
    before = offers(march)
    logged = before[before.treated][["id", "product"]].assign(at="2026-03-01")
    others = {"id": IDS[:20] + IDS[:10], "product": "z", "at": ["2026-03-01"] * 20 + ["2026-02-20"] * 10}
    vague = {"id": IDS[20:40], "product": "a", "at": "2026-03-01"}
    add_log(march, "contacts", pd.concat([logged, pd.DataFrame(others), pd.DataFrame(vague)]))
    worse = before[before.id.isin(IDS[10:20])].sort_values("expected_value").drop_duplicates("id")
    assert march.recheck("march").by_rule == {"at the frequency cap": 30}
    assert pairs(before) - pairs(offers(march)) == pairs(before[before.id.isin(IDS[:10])]) | pairs(worse)


def test_a_later_campaign_does_not_thin_one_arm(tmp_path):
    """It can reach only the controls, who then look as if they were at the cap."""
    workspace = company(tmp_path, IDS, {"control": 0.5}, frequency_cap={"contacts": 1, "days": 30})
    write_yaml(tmp_path / "campaigns" / "early.yaml", {"date": "2026-02-25", "control": 0})
    run(workspace, commit=True)
    assert set(run(workspace, "early", commit=True)[0].id) <= set(controls(workspace).id)
    assert workspace.recheck("march").by_rule == {}


def test_an_edited_list_is_kept_aside_only_when_it_is_outdated(march):
    folder = march.path / "lists" / "march"
    (folder / "push.csv").write_text("edited")
    assert (march.recheck("march").notes, (folder / "push.csv").read_text()) == ([], "edited")
    add_source(march, "opt_outs", {"id": IDS[:40]})
    assert "lists/march/outdated/2" in march.recheck("march").notes[-1]
    assert (altered_files(folder), (folder / "outdated" / "2" / "push.csv").read_text()) == ([], "edited")


def test_a_rule_that_cannot_be_worked_out_changes_nothing(march):
    edit_yaml(march.path / "propensity.yaml", opt_outs={"path": "gone.csv"})
    before = snapshot(march.path)
    with pytest.raises(InputError, match=r"gone\.csv"):
        march.recheck("march")
    with pytest.raises(InputError, match="not committed"):
        march.cancel("next")
    assert snapshot(march.path) == before


def test_a_cancelled_campaign_counts_for_nothing_and_its_record_stays(march):
    sent = offers(march).treated.sum()
    result = march.cancel("march")
    assert result.withdrawn == sent
    assert sorted(run(march, "next")[0].id) == sorted(IDS)
    assert standing_rows(march) == 0
    assert f"cancelled at {result.at:%Y-%m-%d %H:%M}" in march.why("march", IDS[0]).story[0]
    for refused in (march.readout, march.recheck, lambda name: run(march, name, commit=True)):
        with pytest.raises(InputError, match="was cancelled"):
            refused("march")
    again = march.cancel("march")
    assert (again.at, "already" in again.notes[0]) == (result.at, True)


def test_old_copies_of_format_1_do_not_undo_a_cancellation(tmp_path):
    root = shutil.copytree(FORMAT_1, tmp_path / "old")
    shutil.copytree(root / "lists" / "march", root / "lists" / "a copy")
    assert Workspace(root).recheck("march").by_rule == {}
    Workspace(root).cancel("march")
    shutil.rmtree(root / "ledger")
    assert Ledger(Layout(root)).committed("march").record.cancellation
    assert altered_files(root / "ledger" / "march") == []


@pytest.mark.skipif(sys.platform == "win32", reason="it needs fork and POSIX signals")
@pytest.mark.parametrize("action", ["recheck", "cancel"])
def test_a_kill_leaves_it_done_or_not_begun(march, tmp_path, action):
    add_source(march, "opt_outs", {"id": IDS[:40]})
    before, outcomes = pairs(offers(march)), set()
    for copy in killed_copies(march, 9, action, "march"):
        after = pairs(offers(Workspace(tmp_path / "whole")))
        assert pairs(offers(copy)) in (before, after)
        is_done = bool(Ledger(Layout(copy.path)).committed("march").record.amendments)
        outcomes.add(is_done)
        assert pairs(offers(copy)) == (after if is_done else before)
        ledger, lists = (copy.path / folder / "march" for folder in ("ledger", "lists"))
        assert altered_files(ledger) == altered_files(lists) == []
        assert (ledger / "manifest.json").read_bytes() == (lists / "manifest.json").read_bytes()
    assert outcomes == {False, True}
