"""Against SQLite, and against a real MLflow server on loopback."""

import os
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from propensity import Workspace
from tests.support import (
    contacts,
    edit_product,
    free_port,
    in_new_process,
    save,
    scores_of,
    table_workspace,
    wait_for_port,
    write_yaml,
)

LOAD = """
import sys, mlflow, pandas
mlflow.set_tracking_uri(sys.argv[1])
model = mlflow.pyfunc.load_model("models:/offer@champion")
assert "income" in model.metadata.signature.inputs.input_names()
model.predict(pandas.read_csv("fresh.csv", dtype={"id": str})).to_parquet("loaded.parquet")
"""


@pytest.fixture(autouse=True)
def tracking_on(built_once, monkeypatch):
    monkeypatch.delenv("PROPENSITY_TRACKING")
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)


def client_of(uri):
    from mlflow import MlflowClient

    return MlflowClient(uri, uri)


def assert_mlflow_scores_the_same(workspace, uri):
    expected = scores_of(workspace, contacts(200, 2))
    run = in_new_process("-c", LOAD, uri, cwd=workspace.path)
    assert run.returncode == 0, run.stderr
    pd.testing.assert_frame_equal(pd.read_parquet(workspace.path / "loaded.parquet"), expected, check_exact=True)


def test_each_build_is_a_run_and_the_alias_follows_the_champion_even_after_a_move(built, tmp_path):
    edit_product(built, exclude=["visits"])
    assert built.build().products[0].warnings == []
    moved = Workspace(shutil.move(built.path, tmp_path / "moved here"))
    assert moved.rollback("offer").notes == []
    uri = f"sqlite:///{moved.path}/mlflow.db"
    client = client_of(uri)
    assert client.get_model_version_by_alias("offer", "champion").tags["propensity_version"] == "1"
    runs = client.search_runs([client.get_experiment_by_name("propensity").experiment_id])
    assert [run.info.status for run in runs] == ["FINISHED"] * 2
    assert runs[0].data.params.keys() == runs[1].data.params.keys()
    for run in runs:
        assert 0.7 < run.data.metrics["test_roc_auc"] < 0.8
        assert {item.path for item in client.list_artifacts(run.info.run_id)} == {
            "charts",
            "metrics.json",
            "model",
            "report.html",
        }
    assert not list((moved.path / "mlruns").rglob("*.pkl"))
    assert_mlflow_scores_the_same(moved, uri)


def test_a_real_server(built, tmp_path, monkeypatch):
    port = free_port()
    store = [
        "--backend-store-uri",
        f"sqlite:///{tmp_path}/server.db",
        "--artifacts-destination",
        str(tmp_path / "artifacts"),
    ]
    command = [
        sys.executable,
        "-m",
        "mlflow",
        "server",
        "--host",
        "127.0.0.1",
        "--port",
        str(port),
        "--workers",
        "1",
        *store,
    ]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    environment = os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    with subprocess.Popen(command, cwd=tmp_path, env=environment, start_new_session=True, **quiet) as server:
        try:
            wait_for_port(port)
            monkeypatch.setenv("MLFLOW_TRACKING_URI", uri := f"http://127.0.0.1:{port}")
            assert built.promote("offer", 1).notes == []
            assert_mlflow_scores_the_same(built, uri)
        finally:
            os.killpg(server.pid, signal.SIGKILL)
    assert not (built.path / "mlflow.db").exists()


@pytest.mark.parametrize("listens", [False, True], ids=["refuses", "never answers"])
def test_a_dead_server_costs_a_warning_and_not_the_model(tmp_path, monkeypatch, listens):
    with socket.socket() as dead:
        dead.bind(("127.0.0.1", 0))
        if listens:
            dead.listen()
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://user:s3cret@127.0.0.1:{dead.getsockname()[1]}")
        outcome = table_workspace(tmp_path, contacts(1200, 1), id="id").build().products[0]
    assert outcome.champion == 1
    assert "MLflow was not updated" in outcome.warnings[-1]
    assert "s3cret" not in outcome.warnings[-1]


def test_four_builds_at_once_lose_nothing(tmp_path):
    save(contacts(1200, 1), tmp_path / "past.csv")
    long_name = "очень длинное название продукта с общим началом у обоих, но "
    names = ["offer", "offer", f"{long_name}а", f"{long_name}б"]
    for name in names:
        write_yaml(tmp_path / "products" / f"{name}.yaml", {"table": {"path": "past.csv", "target": "y", "id": "id"}})
    command = [sys.executable, "-m", "propensity", "-C", tmp_path, "build", "--force"]
    builds = [
        subprocess.Popen([*command, name], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        for name in names
    ]
    for process in builds:
        output = process.communicate()[0]
        assert process.returncode == 0, output
        assert "MLflow was not" not in output
    client = client_of(f"sqlite:///{tmp_path}/mlflow.db")
    assert sorted(version.name for version in client.search_model_versions()) == sorted(names)
    assert client.get_model_version_by_alias("offer", "champion").tags["propensity_version"] == "2"
    assert sorted(path.name for path in Path(tmp_path, "models", "offer").glob("v*")) == ["v1", "v2"]
