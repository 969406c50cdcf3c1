"""Each model version as an MLflow run and a registered version. The workspace is the record; MLflow follows it."""

import os
import re
import tempfile
import time
import warnings
from importlib.metadata import version as installed
from pathlib import Path
from typing import Any

from propensity.model import files
from propensity.model.cut_model import make_cut_model
from propensity.reporting.pages import read_summary, write_product_page
from propensity.reporting.product_charts import still_charts
from propensity.reporting.summary import summarise
from propensity.specs.errors import shorten
from propensity.store.fingerprints import digest
from propensity.store.layout import Layout
from propensity.store.models import Versions
from propensity.tables.atomic import write_json
from propensity.tracking.store import connected

ALIAS = "champion"
IDENTITY = "propensity_checksum"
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


def track(layout: Layout, name: str, built: int | None = None) -> list[str]:
    """Make sure that MLflow has the version just built, the newest and the champion, and the alias. Returns any warning."""
    if os.environ.get("PROPENSITY_TRACKING", "").lower() == "off" or not layout.company.tracking:
        return []
    versions = Versions(layout, name)
    try:
        with warnings.catch_warnings(), connected(layout) as (client, experiment):
            warnings.simplefilter("ignore")
            champion = versions.require_champion()
            registered = {
                number: _registered(client, experiment, layout, versions, number)
                for number in sorted({champion, built or champion, *versions.numbers()[-1:]})
            }
            client.set_registered_model_alias(name, ALIAS, registered[champion])
    except Exception as error:  # whatever goes wrong there, the model is safe here
        cause = shorten(re.sub(r"//[^/\s]*@", "//***@", " ".join(str(error).split())), 160)
        return [
            f"MLflow was not updated ({cause}). The model is saved, and the next build or promotion catches MLflow up."
        ]
    return []


def _registered(client: Any, experiment: str, layout: Layout, versions: Versions, number: int) -> str:
    from mlflow.exceptions import MlflowException

    name = versions.product
    checksum = digest((versions.path(number) / files.MANIFEST).read_bytes())
    for known in client.search_model_versions(f"tags.{IDENTITY} = '{checksum}'"):
        if known.name == name:
            return str(known.version)
    run = client.create_run(
        experiment, run_name=f"{name} v{number}", tags={"product": name, "version": str(number)}
    ).info
    try:
        _fill_run(client, run.run_id, layout, versions, number)
        try:
            client.create_registered_model(name)
        except MlflowException as error:
            if error.error_code != "RESOURCE_ALREADY_EXISTS":
                raise
        tags = {IDENTITY: checksum, "propensity_version": str(number)}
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
        requirements = [f"propensity=={installed('propensity')}"]
        mlflow.pyfunc.save_model(
            str(artifacts / "model"), pyfunc.__name__, str(data), signature=signature, pip_requirements=requirements
        )
        client.log_artifacts(run, str(artifacts))
