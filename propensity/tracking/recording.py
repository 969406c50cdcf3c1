"""Each model version as an MLflow run and a registered version."""

import tempfile
import time
from importlib.metadata import version as installed
from pathlib import Path
from typing import Any

from propensity.model import files
from propensity.model.cut_model import make_cut_model
from propensity.reporting.pages import read_summary, write_product_page
from propensity.reporting.product_charts import still_charts
from propensity.reporting.summary import summarise
from propensity.store.layout import Layout
from propensity.store.models import Versions
from propensity.tables.atomic import write_json
from propensity.tracking.calls import every_page, registered_versions
from propensity.tracking.registered import ALIAS, IDENTITY, checksum

REGISTERED_AS = "registered_model"
METRICS = (
    "roc_auc",
    "pr_auc",
    "brier",
    "ece",
    "top_decile_lift",
    "precision",
    "recall",
    "f1",
    "lift",
    "rows",
    "positives",
)


def record_versions(
    client: Any, experiment: str, layout: Layout, versions: Versions, name: str, numbers: list[int], champion: int
) -> None:
    """Register those of the versions that are not under `name` yet, and point the alias at the champion."""
    wanted = {checksum(versions, number): number for number in numbers}
    registered = {}
    for version in registered_versions(client, name):
        if number := wanted.get(version.tags.get(IDENTITY)):
            registered[number] = version.version
        if len(registered) == len(wanted):
            break
    _close_killed_runs(client, experiment, name)
    for number in numbers:
        if number not in registered:
            registered[number] = _record(client, experiment, layout, versions, name, number)
        if number == champion:
            client.set_registered_model_alias(name, ALIAS, str(registered[number]))


def _close_killed_runs(client: Any, experiment: str, name: str) -> None:
    """The workspace's lock is held, so no run of this registered model is really under way."""
    for run in every_page(client.search_runs, [experiment], "attributes.status = 'RUNNING'"):
        if run.data.tags.get(REGISTERED_AS) == name:
            is_whole = any(version.run_id == run.info.run_id for version in registered_versions(client, name))
            client.set_terminated(run.info.run_id, "FINISHED" if is_whole else "KILLED")


def _record(client: Any, experiment: str, layout: Layout, versions: Versions, name: str, number: int) -> str:
    run_tags = {"product": versions.product, "version": str(number), REGISTERED_AS: name}
    run = client.create_run(experiment, run_name=f"{versions.product} v{number}", tags=run_tags).info
    try:
        _fill_run(client, run.run_id, layout, versions, number)
        tags = {IDENTITY: checksum(versions, number), "propensity_version": str(number)}
        registered = client.create_model_version(name, f"{run.artifact_uri}/model", run.run_id, tags)
    except BaseException:
        client.set_terminated(run.run_id, "FAILED")
        raise
    client.set_terminated(run.run_id)
    return str(registered.version)


def _fill_run(client: Any, run: str, layout: Layout, versions: Versions, number: int) -> None:
    import mlflow.pyfunc
    from mlflow.entities import Metric, Param

    from propensity.tracking import pyfunc

    name = versions.product
    folder = versions.path(number)
    product = layout.product(name)
    model = files.load_model(folder)
    summary = read_summary(layout, name)
    if not summary or summary.version != number:
        summary = summarise(
            make_cut_model(name, number, model, product, layout.company),
            files.load_evidence(folder),
            product,
            layout.company,
        )
    parameters = {
        "objective": product.objective,
        "features": len(summary.features),
        "folds": summary.folds,
        "calibration": summary.calibration.method,
        "cutoff_rule": summary.cutoff.rule,
        "cutoff_asked": summary.cutoff.asked,
        "seed": product.seed,
        "blend": ", ".join(f"{learner}: {member.weight:.2f}" for learner, member in summary.blend.items()),
        **{f"{library}_version": release for library, release in summary.libraries.items()},
    }
    metrics = {f"cutoff_{key}": getattr(summary.cutoff, key) for key in ("threshold", "share", "recall", "lift")}
    for split, figures in {"test": summary.test, "oot": summary.oot}.items():
        if figures:
            metrics |= {f"{split}_{key}": getattr(figures, key) for key in METRICS}
    metrics["build_seconds"] = sum(summary.seconds.values())
    now = int(time.time() * 1000)
    client.log_batch(
        run,
        [Metric(key, value, now, 0) for key, value in metrics.items() if value is not None],
        [Param(key, str(value)) for key, value in parameters.items()],
    )
    with tempfile.TemporaryDirectory() as scratch:
        artifacts = Path(scratch, "artifacts")
        data = Path(scratch, "version")
        write_product_page(layout, summary, artifacts / "report.html")
        write_json(artifacts / "metrics.json", summary.to_dict())
        (artifacts / "charts").mkdir()
        for chart, picture in still_charts(summary).items():
            (artifacts / "charts" / f"{chart}.svg").write_text(picture, encoding="utf-8")
        signature = pyfunc.signature(model, pyfunc.pack(data, folder, name, product, layout.company))
        mlflow.pyfunc.save_model(
            str(artifacts / "model"),
            pyfunc.__name__,
            str(data),
            # The `propensity` on PyPI is somebody else's, so the model carries its own code.
            code_paths=[str(Path(__file__).parents[1])],
            signature=signature,
            pip_requirements=[f"{library}=={installed(library)}" for library in pyfunc.LIBRARIES],
        )
        client.log_artifacts(run, str(artifacts))
