"""What the manifests ask of Argo and Kubernetes."""

import re
from datetime import datetime
from itertools import islice
from types import SimpleNamespace

import pytest
import yaml
from croniter import croniter

from propensity import InputError
from tests.support import log_workspace


def deployed(folder, **settings):
    """The specs of a WorkflowTemplate and its CronWorkflow."""
    workspace = log_workspace(folder, company={"deploy": settings})
    files = workspace.deploy(image="propensity:1", out=folder / "argo", monitor=True).files
    return [yaml.safe_load(file.read_bytes())["spec"] for file in files[:2]]


@pytest.mark.parametrize(
    ("status", "exit_code", "message", "is_retried"),
    [
        ("Failed", "75", "main: Error (exit code 75)", True),
        ("Error", "-1", "pod deleted", True),
        ("Failed", "137", "The node was low on resource: memory.", True),
        ("Failed", "143", "Pod was terminated in response to imminent node shutdown.", True),
        ("Failed", "-1", "Pod was rejected: The node had condition: [DiskPressure].", True),
        ("Failed", "137", "main: OOMKilled (exit code 137)", False),
        ("Failed", "2", "main: Error (exit code 2)", False),
        ("Failed", "1", "main: Error (exit code 1)", False),
    ],
)
def test_late_data_and_lost_pods_are_retried_and_mistakes_are_not(tmp_path, status, exit_code, message, is_retried):
    """Apart from `contains`, the expression is also Python."""
    last_retry = SimpleNamespace(status=status, exitCode=exit_code, message=message)
    for step in deployed(tmp_path)[0]["templates"][1:]:
        expression = re.sub(r'([\w.]+) contains ("\w+")', r"\2 in \1", step["retryStrategy"]["expression"])
        assert eval(expression, {"lastRetry": last_retry}) == is_retried


def test_a_hung_run_ends_before_the_next_days_and_after_its_last_retry(tmp_path):
    assert 12 * 30 * 60 < deployed(tmp_path)[0]["activeDeadlineSeconds"] < 24 * 3600
    assert deployed(tmp_path, retries=48, retry_minutes=60, run_hours=2)[0]["activeDeadlineSeconds"] == 50 * 3600


def test_the_volume_is_given_to_a_group_unless_the_cluster_chooses_one(tmp_path):
    assert deployed(tmp_path)[0]["securityContext"]["fsGroup"] == 1000
    assert "securityContext" not in deployed(tmp_path, fs_group="none")[0]


@pytest.mark.parametrize(
    ("line", "for_argo"),
    [
        ("*/15 6-18 1,15 JAN-jul wed", "*/15 6-18 1,15 jan-jul wed"),
        ("0 6 * * 7", "0 6 * * 0"),
        ("0 6 * * 5-7", "0 6 * * 0,5,6"),
        ("0 6 * * sat-sun", "0 6 * * 0,6"),
        ("7 22-1 7 nov-feb *", "7 0,1,22,23 7 1,2,11,12 *"),
        ("@Daily", "@daily"),
    ],
)
def test_a_schedule_is_put_in_argos_terms_and_keeps_its_times(tmp_path, line, for_argo):
    def times(schedule):
        return list(islice(croniter(schedule, datetime(2026, 1, 1)).all_next(), 50))

    assert deployed(tmp_path, schedule=line)[1]["schedules"] == [for_argo]
    assert times(for_argo) == times(line)


@pytest.mark.parametrize("key", ["schedule", "monitor_schedule"])
@pytest.mark.parametrize("line", ["0 6 L * *", "0 6 * * 1#2", "0 6 * * L5", "0 6 15W * *", "R 6 * * *"])
def test_a_schedule_that_argo_cannot_express_is_refused(tmp_path, key, line):
    with pytest.raises(InputError, match=r"propensity\.yaml: Argo cannot read"):
        deployed(tmp_path, **{key: line})
    assert not (tmp_path / "argo").exists()
