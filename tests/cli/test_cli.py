import json
from pathlib import Path

import pandas as pd
import pytest

from propensity.cli import sent
from tests.support import command, contacts, edit_product, in_new_process, save, snapshot, write_yaml


def test_three_commands_from_a_table_to_a_list(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    contacts(2000, 1).to_csv("Past calls.csv", sep=";", index=False)
    made = command(
        "init", "space", "--table", "Past calls.csv", "--target", "Y", "--id", "id", "--exclude", "noise", "--json"
    )
    assert json.loads(made.stdout)["product"] == "Past-calls"
    Path("space").rename("moved")
    Path("Past calls.csv").rename("next.csv")
    build = command("-C", "moved", "build", "--json")
    assert json.loads(build.stdout)["products"][0]["status"] == "built"
    assert "training" in build.stderr
    assert Path("moved/reports/index.html").exists()
    listed = command("-C", "moved", "list", "Past-calls", "--table", "next.csv", "--top", "50", "--out", "list.csv")
    assert "already responded" in listed.stdout
    assert len(pd.read_csv("list.csv")) == 50
    assert pd.read_csv("list.csv").channel.isna().all()


def rewrite(change):
    return lambda workspace: save(change(pd.read_csv(workspace.path / "past.csv")), workspace.path / "past.csv")


BAD_INPUT = {
    "no such file": lambda workspace: (workspace.path / "past.csv").unlink(),
    'has no column "y"': rewrite(lambda table: table.drop(columns="y")),
    "only one class": rewrite(lambda table: table.assign(y="no")),
    "only 12 of": rewrite(lambda table: table.assign(y=table.index < 12)),
    "--positive": rewrite(lambda table: table.assign(y=table.index % 2 + 1)),
    "no rows": rewrite(lambda table: table[:0]),
    "no column is left": rewrite(lambda table: table[["id", "y"]].assign(channel="sms", age=3)),
    'line 7: column "income" holds "12 kg"': rewrite(
        lambda t: t.assign(income=t.income.astype(str).mask(t.index == 5, "12 kg"))
    ),
    'Did you mean "cutoff"?': lambda workspace: edit_product(workspace, cutof={"recall": 0.8}),
    'Did you mean "income"?': lambda workspace: edit_product(workspace, exclude=["incom"]),
    "cutoff.recall": lambda workspace: edit_product(workspace, cutoff={"recall": 90}),
    '"fax"': lambda workspace: edit_product(workspace, channels=["fax"]),
}


@pytest.mark.parametrize("message", BAD_INPUT)
def test_bad_input_gets_one_message_and_changes_nothing(built, message):
    BAD_INPUT[message](built)
    before = snapshot(built.path)
    run = command("-C", built.path, "build", "--json")
    assert run.exit_code == 2
    assert message in run.stderr
    assert message in json.loads(run.stdout)["error"]
    assert snapshot(built.path) == before


def test_a_bad_row_late_in_the_file_leaves_the_earlier_list(built):
    out = built.path / "list.csv"
    out.write_text("earlier")
    fresh = contacts(500, 2).astype(str)
    fresh.loc[499, "income"] = "lots"
    for arguments in (["score"], ["list", "offer"]):
        run = command("-C", built.path, *arguments, "--table", save(fresh, built.path / "fresh.csv"), "--out", out)
        assert (run.exit_code, out.read_text()) == (2, "earlier")
        assert "line 501" in run.stderr
    assert not list(built.path.glob(".draft*"))


def test_one_failing_product_does_not_stop_the_rest(built):
    write_yaml(built.path / "products" / "broken.yaml", {"table": {"path": "absent.csv", "target": "y"}})
    run = command("-C", built.path, "build", "--json")
    assert run.exit_code == 1
    assert [product["status"] for product in json.loads(run.stdout)["products"]] == ["failed", "unchanged"]


@pytest.mark.parametrize(
    "extra", [["--target", "z"], ["--target", "y", "--product", "../out"], ["--target", "tariff"], []]
)
def test_init_checks_before_it_writes(tmp_path, extra):
    run = command("init", tmp_path / "space", "--table", save(contacts(200, 1), tmp_path / "past.csv"), *extra)
    assert run.exit_code == 2
    assert not (tmp_path / "space").exists()


def test_init_never_overwrites_a_product(built):
    before = snapshot(built.path)
    run = command("init", built.path, "--table", built.path / "past.csv", "--target", "y", "--product", "offer")
    assert (run.exit_code, snapshot(built.path)) == (2, before)


def test_the_skeleton_is_a_valid_workspace(tmp_path):
    assert command("init", tmp_path).exit_code == 0
    save(contacts(1200, 1), tmp_path / "past.csv")
    assert command("init", tmp_path, "--table", tmp_path / "past.csv", "--target", "y").exit_code == 0
    assert command("-C", tmp_path, "build").exit_code == 0


@pytest.mark.parametrize("launcher", [["-m", "propensity"], [Path(__file__).parents[2] / "cli.py"]])
def test_help_imports_nothing_heavy(launcher):
    run = in_new_process("-X", "importtime", *launcher, "--help", check=True)
    assert "build" in run.stdout
    imported = {line.rsplit("|", 1)[-1].strip() for line in run.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"numpy", "pandas", "pyarrow", "pydantic"}


def test_erase_shows_a_partitioned_table_on_one_line():
    days = [f"data/usage/day=2026-01-0{day}/part.parquet" for day in (1, 2, 3)]
    lone = ["data/customers.csv", "data/app/week=2026-01-04/part.parquet", "data/a=b.csv"]
    assert sent._by_table([*days, *lone]) == ["data/usage: 3 files, which --json names", *lone]
