"""A job, which is a few plain commands in a row, as a WorkflowTemplate and the CronWorkflow that schedules it."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from propensity.specs.company import Company
from propensity.specs.deployment import Deployment
from propensity.specs.errors import InputError
from propensity.store.fingerprints import digest
from propensity.tables.atomic import write_text

API = "argoproj.io/v1alpha1"
MOUNT = "/workspace"
DATE = "{{workflow.parameters.date}}"
# Argo adds a timestamp to a CronWorkflow's name, and one that is then too long never runs.
LONGEST_NAME = 52
# Late data exits with 75, and a deleted pod is an Error. An evicted pod counts as Failed, like a mistake in a spec, and
# differs in its exit code: that of SIGKILL or SIGTERM, or -1 for none. A step that outgrew its memory would do so again.
WORTH_RETRYING = (
    '(lastRetry.status == "Error" or lastRetry.exitCode in ["75", "137", "143", "-1"])'
    ' and not (lastRetry.message contains "OOMKilled")'
)
# Where MLflow is and how to sign in there, if the Secret says.
MLFLOW_VARIABLES = (
    "MLFLOW_TRACKING_URI",
    "MLFLOW_REGISTRY_URI",
    "MLFLOW_TRACKING_USERNAME",
    "MLFLOW_TRACKING_PASSWORD",
    "MLFLOW_TRACKING_TOKEN",
    "DATABRICKS_HOST",
    "DATABRICKS_TOKEN",
)


@dataclass(frozen=True)
class ScheduledJob:
    """Commands to run one after another, on a cron schedule."""

    name: str
    schedule: str
    steps: dict[str, list[str]]  # each step's arguments


class _NoAliases(yaml.SafeDumper):
    """Writes a repeated value out in full, so that each step reads alone."""

    def ignore_aliases(self, data: object) -> bool:
        return True


def check_image(image: str) -> None:
    if not re.fullmatch(r"[\w][\w.:/@-]*", image):
        raise InputError(
            f'"{image}" is not the name of an image. Give one such as registry.example.com/propensity:1.0.'
        )


def write_manifests(job: ScheduledJob, image: str, company: Company, variables: list[str], folder: Path) -> list[Path]:
    manifests = {
        folder / f"{job.name}.template.yaml": workflow_template(job, image, company.deploy, variables),
        folder / f"{job.name}.cron.yaml": cron_workflow(job, company.deploy, company.timezone),
    }
    for path, manifest in manifests.items():
        write_text(path, yaml.dump(manifest, Dumper=_NoAliases, sort_keys=False, allow_unicode=True, width=120))
    return list(manifests)


def resource_name(kind: str, subject: str | None = None) -> str:
    """Valid in Kubernetes, and different for different subjects, whatever their length and alphabet."""
    if subject is None:
        return f"propensity-{kind}"
    name = f"propensity-{kind}-{subject}"
    if re.fullmatch(r"[a-z0-9-]*[a-z0-9]", name) and len(name) <= LONGEST_NAME:
        return name
    return f"{re.sub('[^a-z0-9]+', '-', name.lower())[: LONGEST_NAME - 9].rstrip('-')}-{digest(subject)[:8]}"


def _metadata(job: ScheduledJob, settings: Deployment) -> dict[str, Any]:
    namespace = {"namespace": settings.namespace} if settings.namespace else {}
    return {"name": job.name, **namespace, "labels": {"app.kubernetes.io/name": "propensity"}}


def workflow_template(job: ScheduledJob, image: str, settings: Deployment, variables: list[str]) -> dict[str, Any]:
    """`variables` are read from the Secret; their values never enter a manifest."""
    environment = [
        {"name": name, "valueFrom": {"secretKeyRef": {"name": settings.secret, "key": name}}} for name in variables
    ]
    environment += [
        {"name": name, "valueFrom": {"secretKeyRef": {"name": settings.secret, "key": name, "optional": True}}}
        for name in MLFLOW_VARIABLES
        if name not in variables
    ]
    resources = {"cpu": settings.cpu, "memory": settings.memory}
    steps = [
        {
            "name": name,
            "retryStrategy": {
                "limit": str(settings.retries),
                "retryPolicy": "Always",
                "expression": WORTH_RETRYING,
                "backoff": {"duration": f"{settings.retry_minutes}m"},
            },
            "container": {
                "image": image,
                "command": ["propensity"],
                "args": arguments,
                "workingDir": MOUNT,
                "env": environment,
                "resources": {"requests": resources, "limits": resources},
                "volumeMounts": [{"name": "workspace", "mountPath": MOUNT}],
            },
        }
        for name, arguments in job.steps.items()
    ]
    # The image does not run as root, and a new volume belongs to root.
    volume_owner = {"fsGroup": settings.fs_group, "fsGroupChangePolicy": "OnRootMismatch"}
    spec = {
        "entrypoint": "main",
        # Runs never overlap, so one that hangs would hold up all the later ones.
        "activeDeadlineSeconds": 3600 * settings.run_hours + 60 * settings.retries * settings.retry_minutes,
        **({} if settings.fs_group == "none" else {"securityContext": volume_owner}),
        **({"serviceAccountName": settings.service_account} if settings.service_account else {}),
        # Unlike workflow.scheduledTime, this is filled in on a run by hand too. It stays the same through retries.
        "arguments": {"parameters": [{"name": "date", "value": "{{workflow.creationTimestamp}}"}]},
        "volumes": [{"name": "workspace", "persistentVolumeClaim": {"claimName": settings.volume_claim}}],
        "templates": [{"name": "main", "steps": [[{"name": name, "template": name}] for name in job.steps]}, *steps],
    }
    return {"apiVersion": API, "kind": "WorkflowTemplate", "metadata": _metadata(job, settings), "spec": spec}


def cron_workflow(job: ScheduledJob, settings: Deployment, timezone: str) -> dict[str, Any]:
    spec = {
        "schedules": [job.schedule],
        "timezone": timezone,
        "concurrencyPolicy": "Forbid",
        "startingDeadlineSeconds": 3600,
        "workflowSpec": {"workflowTemplateRef": {"name": job.name}},
    }
    return {"apiVersion": API, "kind": "CronWorkflow", "metadata": _metadata(job, settings), "spec": spec}
