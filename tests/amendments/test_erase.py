"""After `erase`, only the user's own files hold the customer."""

import json
import shutil
import sys

import pandas as pd
import pytest

from propensity import InputError, Workspace
from propensity.store.layout import Layout
from propensity.store.ledger import Ledger
from tests.amendments.traces import altered_files, files_with
from tests.campaign.test_campaign import company, controls, numbered, run
from tests.store.test_faults import killed_copies
from tests.store.test_ledger import FORMAT_1
from tests.support import command, contacts, edit_product, edit_yaml, save, snapshot, write_yaml

IDS = [f"cust{number:04}x" for number in range(60)]


def test_no_file_that_was_written_holds_them(built, tmp_path):
    root, people = built.path, contacts(300, 7).drop(columns=["y", "channel"])
    people = people.assign(id="cust" + people.id, email=[f"reader{number}@example.com" for number in range(300)])
    table = save(people, root / "people.csv")
    edit_product(built, margin=100, cutoff={"share": 1})
    save({"id": people.id[:3]}, root / "no.csv")
    write_yaml(root / "propensity.yaml", {"channels": {"email": {"cost": 0.01}}, "opt_outs": {"path": "no.csv"}})
    export = {"email": {"columns": {"Email": "email", "Hash": "md5(email)"}, "separator": ";"}}
    for name, day in {"march": "2026-03-01", "draft": "2026-06-01"}.items():
        spec = {"date": day, "table": "people.csv", "control": 0.3, "export": export}
        write_yaml(root / "campaigns" / f"{name}.yaml", spec)
        built.campaign(name, commit=name == "march")
    built.score(table=table)
    outside = [tmp_path / "shared" / name for name in ("scores.csv", "list.xlsx", "dataset.parquet")]
    built.score(table=table, out=outside[0])
    built.target_list("offer", table=table, out=outside[1], keep=["email"])
    built.dataset("offer", out=outside[2])

    march = root / "lists" / "march"
    treated = people[people.email.isin(pd.read_csv(march / "email.csv", sep=";").Email)]
    shutil.copytree(march, root / "lists" / "2026" / "before the recheck")
    edited = pd.read_csv(march / "email.csv", sep=";")[::-1]
    save(edited, march / "email.csv")
    save({"id": [*people.id[:3], treated.id.iloc[1]]}, root / "no.csv")
    built.recheck("march")
    built.readout("march", outcomes=save({"id": people.id[::4]}, root / "bought.csv"))

    trained_on = pd.read_csv(root / "past.csv", dtype=str).id[4321]
    ids = [people.id[0], *treated.id[:2], controls(built).id[0]]
    words = [*ids, *people.email[people.id.isin(ids)]]
    theirs = {name: (root / name).read_bytes() for name in ("people.csv", "no.csv", "past.csv", "bought.csv")}
    listed, scored = pd.read_excel(outside[1], engine="calamine"), pd.read_csv(outside[0])
    assert len(files_with(tmp_path, *words)) > 20

    result = built.erase(*ids, trained_on)
    assert (result.customers, result.not_found, result.campaigns) == (5, 0, ["march", "draft"])
    assert files_with(tmp_path, *words) == {f"workspace/{name}" for name in ("people.csv", "no.csv", "bought.csv")}
    assert trained_on not in set(pd.read_parquet(outside[2]).id.astype(str))
    assert sorted(result.still_in) == sorted(theirs)
    assert theirs == {name: (root / name).read_bytes() for name in theirs}

    pd.testing.assert_frame_equal(pd.read_csv(outside[0]), scored[~scored.id.isin(ids)].reset_index(drop=True))
    assert pd.read_excel(outside[1], engine="calamine").equals(listed[~listed.id.isin(ids)].reset_index(drop=True))
    assert list(pd.read_csv(march / "outdated" / "1" / "email.csv").Email) == [
        email for email in edited.Email if email not in words
    ]
    for manifest in root.glob("l*/**/manifest.json"):
        assert altered_files(manifest.parent) == []
    assert built.readout("march", outcomes=root / "bought.csv").overall["rows"] == len(treated) - 2
    assert "erased" in built.why("march", ids[1]).story[0]
    [entry] = json.loads((root / "ledger" / "erasures.json").read_bytes())
    assert (entry["at"], entry["customers"]) == (result.at.isoformat(), 5)
    assert not {ids[0], ids[2]} & set(pd.read_csv(built.target_list("offer", table=table, out=root / "l.csv").path).id)


def test_a_file_in_pieces_keeps_everyone_else_once(tmp_path):
    export = {"push": {"columns": {"external_id": "id"}, "max_mb": 0.0002}}
    workspace = company(tmp_path, IDS, {"export": export, "capacity": {"sms": 0}})
    assert len(run(workspace, commit=True)[1].lists) > 4
    shutil.copytree(tmp_path / "lists" / "march", tmp_path / "lists" / "copy")
    save({"id": IDS[:20]}, tmp_path / "no.csv")
    edit_yaml(tmp_path / "propensity.yaml", opt_outs={"path": "no.csv"})
    workspace.recheck("march")
    workspace.erase(IDS[10:45])
    for folder in ("ledger/march", "lists/march", "lists/copy"):
        [piece] = (tmp_path / folder).glob("push*")
        assert (sorted(pd.read_csv(piece).external_id), altered_files(piece.parent)) == (IDS[45:], [])


def test_a_list_of_ours_that_serves_as_opt_outs_is_left_alone(tmp_path):
    workspace = company(tmp_path, IDS, {"control": 0.3})
    run(workspace, commit=True)
    held = controls(workspace).id[0]
    edit_yaml(tmp_path / "propensity.yaml", opt_outs={"path": "lists/march/control/held_out.csv"})
    assert "lists/march/control/held_out.csv" in workspace.erase(held).still_in
    assert files_with(tmp_path, held) == {"scores.csv", "lists/march/control/held_out.csv"}


def test_ids_are_taken_as_people_save_them_and_never_guessed(tmp_path):
    workspace = company(tmp_path, ["0007", "7", "0008", "0009", "009", "0010", *numbered(40)[20:]])
    everyone = set(run(workspace, commit=True)[0].id)
    before = snapshot(tmp_path)
    with pytest.raises(InputError, match='"9" could be "0009", "009"'):
        workspace.erase("0010", "9")
    with pytest.raises(InputError, match="Name the customers"):
        workspace.erase()
    assert snapshot(tmp_path) == before
    (tmp_path / "bare.txt").write_text("Customer no.\n8\n 7 \n21\n99\n")
    result = json.loads(command("-C", tmp_path, "erase", "--ids", tmp_path / "bare.txt", "--json").stdout)
    assert (result["customers"], result["not_found"]) == (3, 1)
    workspace.erase("7")
    assert everyone - set(run(workspace, commit=True)[0].id) == {"7", "0008", "21"}


def test_a_composite_id_is_erased_whole(tmp_path):
    workspace = company(tmp_path, IDS[:5], customer_id=["shop", "id"])
    scores = pd.read_csv(tmp_path / "scores.csv")
    save(pd.concat([scores.assign(shop="north"), scores.assign(shop="south")]), tmp_path / "scores.csv")
    run(workspace, commit=True)
    with pytest.raises(InputError, match="shop and id"):
        workspace.erase(IDS[0])
    workspace.erase(f"north,{IDS[0]}")
    left = run(workspace, commit=True)[0]
    assert (len(left), list(left.shop[left.id == IDS[0]])) == (9, ["south"])


def test_ids_that_a_warning_quoted_and_a_killed_command_left_are_gone_too(tmp_path):
    workspace = company(tmp_path, IDS)
    run(workspace, commit=True)
    for folder in ("ledger", "lists"):
        path = tmp_path / folder / "march" / "manifest.json"
        path.write_text(json.dumps(json.loads(path.read_bytes()) | {"notes": [f'It has ids like "{IDS[3]}".']}))
    run(workspace, commit=True)
    save({"id": IDS}, tmp_path / "lists" / ".draft-dead" / "march" / "sms.csv")
    (tmp_path / "lists" / ".draft-dead.lock").touch()
    (tmp_path / "lists" / "march" / "to do.md").write_text(f"Ring {IDS[3]}.")
    assert "reports/campaigns/march.html" in files_with(tmp_path, IDS[3])
    (tmp_path / "bare.txt").write_text(f"{IDS[3]}\n{IDS[4]}\n")
    result = workspace.erase(ids=tmp_path / "bare.txt")
    assert (
        files_with(tmp_path, IDS[3])
        == {*result.still_in, "bare.txt"}
        == {"scores.csv", "lists/march/to do.md", "bare.txt"}
    )


def test_old_copies_of_format_1_cannot_bring_them_back(tmp_path):
    root = shutil.copytree(FORMAT_1, tmp_path / "old")
    copy = shutil.copytree(root / "lists" / "march", root / "lists" / "a copy")
    before = pd.read_csv(copy / "sms.csv", dtype={"id": str})
    Workspace(root).erase(before.id[0])
    shutil.rmtree(root / "ledger")
    shutil.rmtree(root / "lists" / "march")
    assert Workspace(root).why("march", before.id[0]).arm is None
    assert list(pd.read_csv(root / "ledger" / "march" / "sms.csv", dtype={"id": str}).id) == list(before.id[1:])


@pytest.mark.skipif(sys.platform == "win32", reason="it needs fork and POSIX signals")
def test_a_kill_leaves_them_everywhere_or_nowhere(tmp_path):
    workspace = company(tmp_path / "start", IDS, {"control": 0.2})
    gone = run(workspace, commit=True)[0].id.iloc[0]
    shutil.copytree(workspace.path / "lists" / "march", workspace.path / "lists" / "copy")
    save(pd.read_csv(workspace.path / "scores.csv"), workspace.path / "scores" / "old.parquet")

    def holders(root):
        return {file for file in files_with(root, gone) if "/." not in f"/{file}"}

    everywhere, outcomes = holders(workspace.path), set()
    for copy in killed_copies(workspace, 14, "erase", gone):
        was_halfway = holders(copy.path) not in (everywhere, {"scores.csv"})
        is_done = bool(Ledger(Layout(copy.path)).committed("march").record.amendments)
        outcomes.add((is_done, was_halfway))
        assert holders(copy.path) == ({"scores.csv"} if is_done else everywhere)
        assert (copy.path / "ledger" / "erasures.json").exists() == is_done
        for manifest in copy.path.glob("l*/[!.]*/manifest.json"):
            assert altered_files(manifest.parent) == []
        assert files_with(copy.path, gone) == {"scores.csv"} or not is_done
    assert {(False, False), (True, True)} <= outcomes
