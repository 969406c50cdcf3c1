"""Reaching MLflow: a server if one is named, and otherwise SQLite inside the workspace."""

import logging
import os
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import Any

from filelock import FileLock

from propensity.store.layout import Layout

EXPERIMENT = "propensity"
DATABASE, ARTIFACTS = "mlflow.db", "mlruns"
# By default MLflow tries a dead server for minutes.
FIRST_CALL = {"MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0", "MLFLOW_HTTP_REQUEST_TIMEOUT": "4"}
LATER_CALLS = {
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "30",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
}


@contextmanager
def _unless_set(settings: dict[str, str]) -> Iterator[None]:
    """MLflow takes these only from the environment."""
    added = {name: value for name, value in settings.items() if name not in os.environ}
    os.environ.update(added)
    try:
        yield
    finally:
        for name in added:
            os.environ.pop(name, None)


@contextmanager
def connected(layout: Layout) -> Iterator[tuple[Any, str]]:
    """A client and the experiment's id."""
    os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"  # it starts at import
    os.environ.setdefault("MLFLOW_LOGGING_LEVEL", "ERROR")
    logging.getLogger("alembic").setLevel(logging.ERROR)
    from mlflow import MlflowClient
    from mlflow.exceptions import MlflowException

    server = os.environ.get("MLFLOW_TRACKING_URI")
    location = None if server else (layout.root / ARTIFACTS).as_uri()
    with ExitStack() as stack:
        # Processes that create one SQLite database at the same time can break it for good.
        stack.enter_context(FileLock(layout.root / ".mlflow.lock"))
        uri = server or f"sqlite:///{(layout.root / DATABASE).as_posix()}"
        with _unless_set(FIRST_CALL):
            client = MlflowClient(uri, registry_uri=os.environ.get("MLFLOW_REGISTRY_URI", uri))
            experiment = client.get_experiment_by_name(EXPERIMENT)
        stack.enter_context(_unless_set(LATER_CALLS))
        if experiment is None:
            try:
                client.create_experiment(EXPERIMENT, location)
            except MlflowException as error:  # another workspace on the same server may have been quicker
                if error.error_code != "RESOURCE_ALREADY_EXISTS":
                    raise
            experiment = client.get_experiment_by_name(EXPERIMENT)
        elif location and experiment.artifact_location != location:
            _follow_move(layout, experiment.artifact_location, location)
        assert experiment is not None
        yield client, experiment.experiment_id


def _follow_move(layout: Layout, old: str, new: str) -> None:
    """MLflow stores absolute paths, and has no call to change them."""
    places = {
        "experiments": ["artifact_location"],
        "runs": ["artifact_uri"],
        "model_versions": ["source", "storage_location"],
    }
    with closing(sqlite3.connect(layout.root / DATABASE)) as database, database:
        for table, columns in places.items():
            for column in columns:
                database.execute(f"UPDATE {table} SET {column} = replace({column}, ?, ?)", (old, new))
