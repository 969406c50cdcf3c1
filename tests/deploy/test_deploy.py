import json
import re
import shutil
from importlib.util import find_spec
from pathlib import Path

import pandas as pd
import pytest
import yaml

from propensity import InputError
from tests.support import command, edit_product, edit_yaml, require, snapshot, write_yaml

LONG = "очень длинное название продукта с общим началом у обоих, но "


def manifests(workspace, *options):
    run = command(
        "-C",
        workspace.path,
        "deploy",
        "--image",
        "example/propensity:1",
        "--out",
        workspace.path / "argo",
        "--json",
        *options,
    )
    return [yaml.safe_load(Path(file).read_text(encoding="utf-8")) for file in json.loads(run.stdout)["files"]]


def run_steps(workspace, template, moment="2026-02-28T23:30:00Z"):
    """As Argo would: in order, until one fails. That moment is already 1 March in Berlin."""
    by_name = {part["name"]: part for part in template["spec"]["templates"]}
    for [step] in by_name[template["spec"]["entrypoint"]]["steps"]:
        container = by_name[step["template"]]["container"]
        assert container["command"] == ["propensity"]
        run = command(
            "-C",
            workspace.path,
            *(argument.replace("{{workflow.parameters.date}}", moment) for argument in container["args"]),
        )
        if run.exit_code:
            break
    return step["name"], run


@pytest.fixture
def everything(telecom, monkeypatch):
    monkeypatch.setenv("CRM_PASSWORD", "s3cret")
    for name in (f"{LONG}а", f"{LONG}б", "Fast_Lane", "fast-lane"):
        write_yaml(telecom.path / "products" / f"{name}.yaml", {})
    write_yaml(
        telecom.path / "features" / "crm.yaml",
        {"kind": "static", "url": "postgresql://a:${CRM_PASSWORD}@db/crm", "table": "t"},
    )
    edit_yaml(
        telecom.path / "propensity.yaml",
        deploy={"namespace": "marketing", "service_account": "scoring", "memory": "16Gi"},
    )
    return manifests(telecom, "--monitor") + manifests(telecom, "--together")


def test_manifests_keep_the_limits_that_the_schema_misses(everything):
    templates, crons = everything[::2], everything[1::2]
    assert len({template["metadata"]["name"] for template in templates}) == 8
    for template, cron in zip(templates, crons, strict=True):
        assert re.fullmatch(r"[a-z0-9][a-z0-9-]{0,50}[a-z0-9]", cron["metadata"]["name"])
        assert cron["spec"]["workflowSpec"]["workflowTemplateRef"]["name"] == template["metadata"]["name"]
        assert (len(cron["spec"]["schedules"]), cron["spec"]["timezone"]) == (1, "Europe/Berlin")
        assert all(re.fullmatch("[a-z-]+", part["name"]) for part in template["spec"]["templates"])
    text = json.dumps(everything)
    assert '"key": "CRM_PASSWORD"' in text
    assert "s3cret" not in text
    assert "scheduledTime" not in text


def test_manifests_fit_argos_schema_with_no_unknown_key(everything):
    """Hera's models are generated from Argo's schema."""
    require(find_spec("hera"), "hera")
    from hera.workflows import models

    def validate(manifest):
        model = getattr(models, manifest["kind"])
        model.model_validate_json(json.dumps(manifest), strict=True, extra="forbid", by_name=False)

    for manifest in everything:
        validate(manifest)
    everything[0]["spec"]["securityContext"]["fs_group"] = 1000
    with pytest.raises(ValueError, match="fs_group"):
        validate(everything[0])


@pytest.mark.parametrize(
    ("options", "products", "file"), [(["video"], ["video"], "2026-03-01-video"), (["--together"], [], "2026-03-01")]
)
def test_the_steps_give_the_scores_of_score_date_however_often_they_run(telecom, options, products, file):
    template = manifests(telecom, *options)[0]
    expected = pd.read_parquet(telecom.score(products, date="2026-03-01", out=telecom.path / "direct.parquet").path)
    for _ in range(2):
        last, run = run_steps(telecom, template)
        assert (last, run.exit_code) == ("score", 0)
    assert [path.name for path in snapshot(telecom.path / "scores")] == [f"{file}.parquet"]
    pd.testing.assert_frame_equal(
        pd.read_parquet(telecom.path / "scores" / f"{file}.parquet"), expected, check_exact=True
    )


def test_with_a_partition_removed_the_first_step_fails_and_names_it(telecom):
    shutil.rmtree(telecom.path / "data" / "usage" / "day=2026-02-28")
    template = manifests(telecom, "video")[0]
    last, run = run_steps(telecom, template)
    assert (last, run.exit_code) == ("check", 75)
    assert "day=2026-02-28" in run.stderr


def test_the_monitoring_workflow_runs(telecom):
    last, run = run_steps(telecom, manifests(telecom, "--together", "--monitor")[2])
    assert (last, run.exit_code) == ("monitor", 0)
    assert "video: not checked" in run.stdout


def test_data_assembled_for_another_champion_is_refused(telecom):
    with pytest.raises(InputError, match="Nothing has been assembled"):
        telecom.score("video", date="2026-03-01", assembled=True)
    telecom.assemble("video", date="2026-03-01")
    edit_product(telecom, "video", selection={"top": 3})
    telecom.build("video")
    with pytest.raises(InputError, match="new champion"):
        telecom.score("video", date="2026-03-01", assembled=True)
