"""Reaching MLflow: a server if one is named, and otherwise SQLite inside the workspace."""

import logging
import os
import re
import shutil
import sqlite3
import uuid
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock

from propensity.specs.deployment import Mlflow
from propensity.store.fingerprints import digest
from propensity.store.layout import Layout
from propensity.tables.atomic import scratch
from propensity.tracking.calls import created, every_page

DATABASE, ARTIFACTS = "mlflow.db", "mlruns"
# By default MLflow tries a dead server for minutes.
FIRST_CALL = {"MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0", "MLFLOW_HTTP_REQUEST_TIMEOUT": "4"}
LATER_CALLS = {
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "30",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
}
# A pooled connection would go on reading a database that has been set aside or deleted.
NO_OPEN_FILES = {"MLFLOW_SQLALCHEMYSTORE_POOLCLASS": "NullPool"}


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


@dataclass(frozen=True)
class Destination:
    """Where a workspace's runs and registered models go, and what they are called there."""

    root: Path
    tracking: str
    registry: str
    names: Mlflow

    @classmethod
    def of(cls, layout: Layout) -> Destination:
        tracking = os.environ.get("MLFLOW_TRACKING_URI") or _uri(layout.root / DATABASE)
        return cls(layout.root, tracking, os.environ.get("MLFLOW_REGISTRY_URI") or tracking, layout.company.mlflow)

    @property
    def database(self) -> Path:
        return self.root / DATABASE

    @property
    def lock_file(self) -> Path:
        return self.root / ".mlflow.lock"

    @property
    def artifacts(self) -> Path:
        return self.root / ARTIFACTS

    @property
    def is_local(self) -> bool:
        return self.tracking == _uri(self.database)

    @property
    def has_private_registry(self) -> bool:
        return self.registry == _uri(self.database)

    @property
    def key(self) -> str:
        """A digest, because an address may hold a password."""
        return digest(self.tracking, self.registry, self.names.experiment, self.names.prefix)


def _uri(database: Path) -> str:
    return f"sqlite:///{database.as_posix()}"


@contextmanager
def connected(destination: Destination, notes: list[str]) -> Iterator[tuple[Any, str]]:
    """A client and the experiment's id. Whatever the user should hear of is added to `notes`."""
    os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"  # it starts at import
    os.environ.setdefault("MLFLOW_LOGGING_LEVEL", "ERROR")
    logging.getLogger("alembic").setLevel(logging.ERROR)
    from mlflow import MlflowClient

    name = destination.names.experiment
    # Processes that create one SQLite database at the same time can break it.
    with FileLock(destination.lock_file), _unless_set(NO_OPEN_FILES):
        if destination.is_local:
            _follow_move(_open_local(destination, notes), destination)
        with _unless_set(FIRST_CALL):
            client = MlflowClient(destination.tracking, destination.registry)
            is_new = client.get_experiment_by_name(name) is None
        with _unless_set(LATER_CALLS):
            if is_new:  # though another workspace on the same server may be quicker
                location = destination.artifacts.as_uri() if destination.is_local else None
                created(lambda: client.create_experiment(name, location))
            experiment = client.get_experiment_by_name(name)
            assert experiment is not None
            yield client, experiment.experiment_id


def _open_local(destination: Destination, notes: list[str]) -> Any:
    """MLflow makes its database in many steps, and cannot go on from where a killed process stopped."""
    from mlflow import MlflowClient

    try:
        return MlflowClient(destination.tracking, destination.tracking)
    except Exception:
        has_runs = any(destination.artifacts.glob("*/artifacts"))
        if has_runs or not destination.database.exists():
            raise
    aside = destination.database.rename(destination.root / f"{DATABASE}.unfinished-{uuid.uuid4().hex[:8]}")
    notes.append(f"{DATABASE} could not be opened and had no builds, so it was made anew. The old one is {aside.name}.")
    return MlflowClient(destination.tracking, destination.tracking)


def _follow_move(client: Any, destination: Destination) -> None:
    """The work is done on a copy of the database, so that a kill loses nothing."""
    from mlflow import MlflowClient

    from propensity.tracking.moving import remake

    moved = []
    for experiment in every_page(client.search_experiments):
        location = experiment.artifact_location
        if re.fullmatch(f"file:.*/{ARTIFACTS}", location) and location != destination.artifacts.as_uri():
            moved.append(experiment)
    if not moved:
        return
    with scratch(destination.root) as folder:
        draft = folder / DATABASE
        _copy_database(destination.database, draft)
        replaced = remake(MlflowClient(_uri(draft), _uri(draft)), moved, destination.artifacts)
        _copy_database(draft, destination.database)
    if destination.has_private_registry:  # a registry elsewhere still names the old runs
        for run_folder in replaced:
            shutil.rmtree(run_folder, ignore_errors=True)


def _copy_database(source: Path, target: Path) -> None:
    """In one transaction, which programs that have the target open also see."""
    with closing(sqlite3.connect(source)) as reading, closing(sqlite3.connect(target)) as writing:
        reading.backup(writing)
