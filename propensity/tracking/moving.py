"""A local store after its workspace has moved.

MLflow stores absolute paths, and has no call to change them. So each run is made again in the new place, and each
registered model again from those, with the same version numbers, tags and aliases.
"""

from pathlib import Path
from typing import Any

from mlflow.entities import Metric, Param

from propensity.tracking.calls import every_page, registered_versions


def remake(client: Any, experiments: list[Any], artifacts: Path) -> list[Path]:
    """Returns the folders of the runs that were replaced."""
    new_runs: dict[str, Any] = {}
    for experiment in experiments:
        new_runs |= _remake_experiment(client, experiment, artifacts)
    for model in every_page(client.search_registered_models):
        versions = list(registered_versions(client, model.name))
        if any(version.run_id in new_runs for version in versions):
            _remake_model(client, model, versions, new_runs)
    return [artifacts / run_id for run_id in new_runs]


def _remake_experiment(client: Any, experiment: Any, artifacts: Path) -> dict[str, Any]:
    """Each new run, by the id of the old one."""
    old_id = experiment.experiment_id
    client.rename_experiment(old_id, f"{experiment.name} (before move {old_id})")
    new_id = client.create_experiment(experiment.name, artifacts.as_uri(), experiment.tags)
    new_runs = {}
    for old in every_page(client.search_runs, [old_id]):
        new = client.create_run(new_id, old.info.start_time, old.data.tags).info
        client.log_batch(
            new.run_id,
            [Metric(key, value, old.info.start_time, 0) for key, value in old.data.metrics.items()],
            [Param(key, value) for key, value in old.data.params.items()],
        )
        files = artifacts / old.info.run_id / "artifacts"
        if files.is_dir():
            client.log_artifacts(new.run_id, str(files))
        client.set_terminated(new.run_id, old.info.status, old.info.end_time)
        new_runs[old.info.run_id] = new
    client.delete_experiment(old_id)
    return new_runs


def _remake_model(client: Any, model: Any, versions: list[Any], new_runs: dict[str, Any]) -> None:
    by_number = {int(version.version): version for version in versions}
    client.delete_registered_model(model.name)
    client.create_registered_model(model.name, model.tags, model.description)
    # MLflow counts from 1, so a number that was deleted has to be used up, and deleted again at the end.
    numbers = range(1, max(by_number) + 1)
    for number in numbers:
        old = by_number.get(number, versions[0])
        source = old.source
        run_id = old.run_id
        if new := new_runs.get(run_id):
            source = new.artifact_uri + source.rpartition(f"{run_id}/artifacts")[2]
            run_id = new.run_id
        client.create_model_version(model.name, source, run_id, old.tags, description=old.description)
        if old.current_stage != "None":
            client.transition_model_version_stage(model.name, str(number), old.current_stage)
    for number in set(numbers) - set(by_number):
        client.delete_model_version(model.name, str(number))
    for alias, number in model.aliases.items():
        client.set_registered_model_alias(model.name, alias, str(number))
