import os
import shutil
import signal
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from propensity import Workspace
from tests.support import edit_product, free_port, table_workspace, wait_for_port, write_yaml


@pytest.fixture(autouse=True)
def tracking_on(untracked_once, monkeypatch):
    monkeypatch.delenv("PROPENSITY_TRACKING")
    for name in ("MLFLOW_TRACKING_URI", "MLFLOW_REGISTRY_URI"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(scope="session")
def untracked_once(tmp_path_factory):
    """Two versions, the second champion. Ids and branches have leading zeros, and visits are a day earlier in UTC."""
    rows = 1500
    draw = np.random.default_rng(0)
    sent = pd.Timestamp("2025-01-01") + pd.to_timedelta(draw.integers(0, 150, rows), "D")
    idle = draw.integers(1, 9, rows)
    branch = draw.choice(["01", "02", "003"], rows)
    table = {
        "id": [f"{number:05}" for number in range(rows)],
        "sent": sent.strftime("%Y-%m-%d"),
        "visited": (sent - pd.to_timedelta(idle, "D")).strftime("%Y-%m-%dT22:30:00Z"),
        "branch": branch,
        "noise": draw.normal(size=rows).round(2),
        "y": (draw.random(rows) < 0.6 - 0.07 * idle + 0.3 * (branch == "02")).astype(int),
    }
    workspace = table_workspace(tmp_path_factory.mktemp("untracked"), table, id="id", date="sent")
    write_yaml(workspace.path / "propensity.yaml", {"timezone": "Asia/Dubai"})
    workspace.build()
    edit_product(workspace, exclude=["noise"])
    workspace.build()
    workspace.promote("offer", 2)
    return workspace


@pytest.fixture
def untracked(untracked_once, tmp_path):
    return Workspace(shutil.copytree(untracked_once.path, tmp_path / "untracked"))


@pytest.fixture(scope="session")
def empty_database(tmp_path_factory):
    """Making one takes seconds."""
    from mlflow import MlflowClient

    path = tmp_path_factory.mktemp("mlflow") / "mlflow.db"
    MlflowClient(f"sqlite:///{path}")
    return path


@pytest.fixture
def local(untracked, empty_database):
    shutil.copy(empty_database, untracked.path)
    return untracked


@pytest.fixture(scope="session")
def server(empty_database, tmp_path_factory):
    folder = tmp_path_factory.mktemp("server")
    port = free_port()
    store = f"sqlite:///{shutil.copy(empty_database, folder)}"
    command = [sys.executable, "-m", "mlflow", "server", "--host", "127.0.0.1", "--port", str(port), "--workers", "1"]
    command += ["--backend-store-uri", store, "--artifacts-destination", str(folder / "artifacts")]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    environment = os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    with subprocess.Popen(command, cwd=folder, env=environment, start_new_session=True, **quiet) as process:
        try:
            wait_for_port(port)
            yield f"http://127.0.0.1:{port}"
        finally:
            os.killpg(process.pid, signal.SIGKILL)
