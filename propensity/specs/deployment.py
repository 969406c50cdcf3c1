"""`deploy:`, `mlflow:` and `spark:` in propensity.yaml."""

from typing import Annotated, Literal

from pydantic import Field

from propensity.specs.fields import Count, Cron, Spec, Text

KubernetesName = Annotated[str, Field(pattern=r"^[a-z0-9]([a-z0-9.-]{0,61}[a-z0-9])?$")]
Quantity = Annotated[str, Field(pattern=r"^\d+(\.\d+)?(m|[KMGT]i?)?$")]


class Deployment(Spec):
    """When and where the scheduled workflows run."""

    schedule: Cron = "0 6 * * *"
    monitor_schedule: Cron = "0 3 * * 1"
    namespace: KubernetesName | None = None
    service_account: KubernetesName | None = None
    volume_claim: KubernetesName = Field("propensity-workspace", description="Holds the workspace.")
    secret: KubernetesName = Field("propensity", description="Has a key for each ${VAR} of the specs.")
    cpu: Quantity = "2"
    memory: Quantity = "8Gi"
    retries: Count = Field(12, description="Of a step whose data is late.")
    retry_minutes: Annotated[Count, Field(gt=0)] = 30
    run_hours: Annotated[Count, Field(gt=0)] = Field(12, description="That a run may take, besides its retries' waits.")
    fs_group: Count | Literal["none"] = Field(1000, description="The group that is given the volume's files.")


class Mlflow(Spec):
    """What things are called in MLflow."""

    experiment: Text = "propensity"
    prefix: Annotated[str, Field(pattern=r"^[\w.-]*$")] = Field("", description="Of each registered model's name.")


class Spark(Spec):
    """Which Spark cluster to use, and its settings."""

    master: Text | None = Field(None, description="Left out: the session that is running, or else a local one.")
    config: dict[Text, Text] = {}
