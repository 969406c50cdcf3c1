"""Against SQLite, and against a real MLflow server on loopback."""

import json
import re
import shutil
import signal
import socket
import subprocess
import sys
from importlib.metadata import packages_distributions, requires
from pathlib import Path

import pandas as pd
import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from propensity import Workspace
from tests.support import command, contacts, edit_yaml, in_new_process, save, scores_of, write_yaml

# As on a machine that has only the model's requirements. The first argument lists the modules that it lacks.
PREDICT = """
import importlib.metadata, json, sys
sys.modules.update(dict.fromkeys(json.loads(sys.argv[1])))
find = importlib.metadata.Distribution.from_name
importlib.metadata.Distribution.from_name = lambda name: find("absent" if name == "propensity" else name)
import mlflow
from mlflow.pyfunc import scoring_server
mlflow.set_tracking_uri(sys.argv[2])
model = mlflow.pyfunc.load_model("models:/offer@champion")
rows = scoring_server.parse_csv_input("fresh.csv", model.metadata.get_input_schema())
model.predict(rows).to_parquet("served.parquet")
print(sys.modules["propensity"].__file__)
"""
# The command line, killed just before the nth call of a function.
KILLED = """
import os, pkgutil, signal, sys
owner, name, calls = pkgutil.resolve_name(sys.argv.pop(1)), sys.argv.pop(1), [None] * int(sys.argv.pop(1))
real = getattr(owner, name)
def fatal(*arguments, **options):
    calls.pop()
    return real(*arguments, **options) if calls else os.kill(os.getpid(), signal.SIGKILL)
setattr(owner, name, fatal)
from propensity.cli.main import main
main()
"""


def uri_of(workspace):
    return f"sqlite:///{workspace.path}/mlflow.db"


def client_of(uri):
    from mlflow import MlflowClient

    return MlflowClient(uri, uri)


def champion_in(uri, name="offer"):
    return int(client_of(uri).get_model_version_by_alias(name, "champion").tags["propensity_version"])


def runs_in(uri):
    client = client_of(uri)
    return client.search_runs([client.get_experiment_by_name("propensity").experiment_id])


def kill(workspace, owner, function, call, *arguments):
    run = in_new_process("-c", KILLED, owner, function, call, "-C", workspace.path, *arguments)
    assert run.returncode == -signal.SIGKILL, run.stderr


def modules_outside(requirements):
    """Every installed module that neither these bring nor what they require."""
    brought = {"pip", "setuptools", "propensity"}
    waiting = [Requirement(line) for line in requirements]
    while waiting:
        requirement = waiting.pop()
        name = canonicalize_name(requirement.name)
        if name not in brought and (not requirement.marker or requirement.marker.evaluate({"extra": ""})):
            brought.add(name)
            waiting += map(Requirement, requires(name) or [])
    providers = packages_distributions()
    return [module for module, names in providers.items() if not brought & set(map(canonicalize_name, names))]


def test_a_moved_store_keeps_its_runs_numbers_and_aliases_and_serves_our_scores(local, tmp_path):
    assert local.rollback("offer").notes == []
    client = client_of(uri_of(local))
    client.create_model_version("offer", "unused")
    client.delete_model_version("offer", "2")
    client.delete_model_version("offer", "3")
    assert local.promote("offer", 2).notes == []
    client.set_registered_model_alias("offer", "fallback", "1")
    before = {version.version: version.tags for version in client.search_model_versions()}

    moved = Workspace(shutil.move(local.path, tmp_path / "moved here"))
    outcome = moved.build().products[0]
    assert outcome.status == "unchanged"
    assert not [warning for warning in outcome.warnings if "MLflow" in warning]
    client = client_of(uri_of(moved))
    assert {version.version: version.tags for version in client.search_model_versions()} == before
    aliases = client.get_registered_model("offer").aliases
    assert {alias: int(number) for alias, number in aliases.items()} == {"champion": max(before), "fallback": 1}
    runs = runs_in(uri_of(moved))
    assert [run.info.status for run in runs] == ["FINISHED"] * 3
    assert len(list((moved.path / "mlruns").iterdir())) == 3
    for run in runs:
        assert run.data.params["objective"] == "response"
        assert 0.6 < run.data.metrics["test_roc_auc"] < 0.9
        artifacts = {item.path for item in client.list_artifacts(run.info.run_id)}
        assert artifacts == {"charts", "metrics.json", "model", "report.html"}
    assert not list((moved.path / "mlruns").rglob("*.pkl"))

    expected = scores_of(moved, pd.read_csv(moved.path / "past.csv", dtype=str).drop(columns="y").head(200))
    requirements = next((moved.path / "mlruns").rglob("requirements.txt")).read_text().splitlines()
    assert not [line for line in requirements if re.match("propensity|torch|lightautoml", line)]
    absent = json.dumps(modules_outside(requirements))
    served = in_new_process("-c", PREDICT, absent, uri_of(moved), cwd=moved.path)
    assert served.returncode == 0, served.stderr
    assert Path(served.stdout.strip()).parts[-3:] == ("code", "propensity", "__init__.py")
    assert expected["id"][7] == "00007"
    pd.testing.assert_frame_equal(pd.read_parquet(moved.path / "served.parquet"), expected, check_exact=True)


def test_the_next_command_mends_a_kill_while_the_database_is_made(untracked):
    kill(untracked, "alembic.runtime.migration:HeadMaintainer", "update_to_step", 3, "models", "rollback", "offer")
    assert "made anew" in command("-C", untracked.path, "models", "list").stderr
    assert champion_in(uri_of(untracked)) == 1


def test_the_next_command_mends_a_kill_while_recording(local, monkeypatch):
    local.promote("offer", 2)
    kill(local, "mlflow:MlflowClient", "create_model_version", 1, "models", "rollback", "offer")
    assert champion_in(uri_of(local)) == 2
    assert command("-C", local.path, "models", "list").exit_code == 0
    assert champion_in(uri_of(local)) == 1
    assert sorted(run.info.status for run in runs_in(uri_of(local))) == ["FINISHED", "FINISHED", "KILLED"]

    monkeypatch.setitem(sys.modules, "mlflow", None)  # with nothing left to do, it is not even imported
    assert "MLflow" not in command("-C", local.path, "build").output


def test_a_damaged_database_that_has_builds_is_left_alone(local):
    local.promote("offer", 2)
    moved = Workspace(shutil.move(local.path, local.path.with_name("moved")))
    (moved.path / "mlflow.db").write_text("damaged" * 100)
    assert "MLflow was not updated" in moved.promote("offer", 2).notes[0]
    assert (moved.path / "mlflow.db").read_text() == "damaged" * 100


def test_workspaces_on_one_server_keep_their_own_aliases(untracked, built, server, tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", server)
    client = client_of(server)
    assert untracked.promote("offer", 2).notes == []
    assert not (untracked.path / "mlflow.db").exists()
    for tag in client.get_registered_model("offer").tags:  # as the first release left it
        client.delete_registered_model_tag("offer", tag)

    assert "models:/offer-2@champion" in built.promote("offer", 1).notes[0]
    assert untracked.promote("offer", 2).notes == []
    copy = Workspace(shutil.copytree(untracked.path, tmp_path / "copy"))
    assert "models:/offer-3@champion" in copy.promote("offer", 2).notes[0]
    moved = Workspace(shutil.move(untracked.path, tmp_path / "moved"))
    assert moved.promote("offer", 2).notes == []
    assert "models:/offer-3@champion" in copy.promote("offer", 2).notes[0]
    assert [champion_in(server, name) for name in ("offer", "offer-2", "offer-3")] == [2, 1, 2]
    assert len(client.search_model_versions("name = 'offer'")) == 1

    import mlflow

    monkeypatch.setattr(sys, "path", sys.path.copy())  # MLflow puts the model's code on it
    model = mlflow.pyfunc.load_model("models:/offer-2@champion")
    expected = scores_of(built, contacts(200, 2))
    served = model.predict(pd.read_csv(built.path / "fresh.csv", dtype={"id": str}))
    pd.testing.assert_frame_equal(served, expected, check_exact=True)


def test_unity_catalog_needs_a_prefix_and_a_prefix_gives_three_parts(local, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("MLFLOW_REGISTRY_URI", "databricks-uc")
        patch.setitem(sys.modules, "mlflow", None)  # it is refused before anything is contacted
        assert "CATALOG.SCHEMA." in local.promote("offer", 2).notes[0]
    edit_yaml(local.path / "propensity.yaml", mlflow={"prefix": "main.marketing.", "experiment": "/Shared/offers"})
    assert local.promote("offer", 2).notes == []
    assert champion_in(uri_of(local), "main.marketing.offer") == 2
    assert client_of(uri_of(local)).get_experiment_by_name("/Shared/offers")


@pytest.mark.parametrize("listens", [False, True], ids=["refuses", "never answers"])
def test_a_dead_server_costs_a_warning_at_each_build_and_nothing_else(untracked, monkeypatch, listens):
    with socket.socket() as dead:
        dead.bind(("127.0.0.1", 0))
        if listens:
            dead.listen()
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://user:s3cret@127.0.0.1:{dead.getsockname()[1]}")
        outcome = untracked.build().products[0]
        assert "MLflow" not in command("-C", untracked.path, "models", "list").output
    assert outcome.champion == 2
    assert "MLflow was not updated" in outcome.warnings[-1]
    assert "s3cret" not in outcome.warnings[-1]
    assert "s3cret" not in (untracked.path / ".cache" / "mlflow" / "offer.json").read_text()


def test_four_builds_at_once_lose_nothing(tmp_path):
    save(contacts(1200, 1), tmp_path / "past.csv")
    long_name = "очень длинное название продукта с общим началом у обоих, но "
    names = ["offer", "offer", f"{long_name}а", f"{long_name}б"]
    for name in names:
        write_yaml(tmp_path / "products" / f"{name}.yaml", {"table": {"path": "past.csv", "target": "y", "id": "id"}})
    build = [sys.executable, "-m", "propensity", "-C", tmp_path, "build", "--force"]
    builds = [
        subprocess.Popen([*build, name], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) for name in names
    ]
    for process in builds:
        output = process.communicate()[0]
        assert process.returncode == 0, output
        assert "MLflow was not" not in output
    client = client_of(f"sqlite:///{tmp_path}/mlflow.db")
    assert sorted(version.name for version in client.search_model_versions()) == sorted(names)
    assert client.get_model_version_by_alias("offer", "champion").tags["propensity_version"] == "2"
    assert sorted(path.name for path in Path(tmp_path, "models", "offer").glob("v*")) == ["v1", "v2"]
