"""The same work on both engines, and on a real standalone cluster on loopback."""

import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from importlib.util import find_spec
from pathlib import Path

import pandas as pd
import pytest

from propensity import InputError
from propensity.affinity.catalogue import model as catalogue_model
from propensity.affinity.catalogue import survey
from propensity.affinity.features import coded_log, fits
from propensity.campaign import partitions
from propensity.engines.parts import Parts
from propensity.engines.spark import SparkEngine, start_session
from propensity.specs.deployment import Spark
from tests.amendments.test_whole_loop import loop_from_logs
from tests.engines import cases
from tests.support import (
    dataset_of,
    edit_product,
    edit_yaml,
    free_port,
    log_workspace,
    require,
    save,
    spy,
    wait_for_port,
    write_yaml,
)
from tests.targeting import contract
from tests.targeting.company import DAY
from tests.warehouse.test_time_properties import check_against_reference

# On so few rows, compiling and planning again cost more than they save. The cluster keeps Spark's usual way of running queries.
SHORT_LIVED_JVM = "-XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=256m"
SMALL_DATA = {
    "spark.driver.extraJavaOptions": f"{SHORT_LIVED_JVM} -XX:+UseSerialGC",
    "spark.sql.shuffle.partitions": "2",
    "spark.sql.adaptive.enabled": "false",
    "spark.sql.codegen.wholeStage": "false",
    "spark.sql.codegen.factoryMode": "NO_CODEGEN",
    "spark.broadcast.compress": "false",
    "spark.buffer.pageSize": "256k",
}


@pytest.fixture(scope="module", autouse=True)
def spark_home():
    require(shutil.which("java"), "Java")
    home = Path(require(find_spec("pyspark"), "PySpark").origin).parent
    session = start_session(Spark(config=SMALL_DATA))
    yield home
    session.stop()


def on_both(workspace, work):
    found = []
    for engine in ("duckdb", "spark"):
        edit_yaml(workspace.path / "propensity.yaml", engine=engine)
        found.append(work())
    return found


def read_scores(path):
    scores = pd.read_parquet(path)
    return scores.sort_values([scores.columns[0], "product", "channel"], ignore_index=True)


def test_every_operator_and_function_gives_its_known_answer(tmp_path):
    with SparkEngine(tmp_path, cases.TIMEZONE, Spark()) as engine:
        cases.check_rules(engine)


def test_files_whose_types_differ_are_one_table(tmp_path):
    with SparkEngine(tmp_path, cases.TIMEZONE, Spark()) as engine:
        cases.check_unlike_files(engine, tmp_path)


def test_spark_agrees_with_the_slow_reference(tmp_path):
    check_against_reference(tmp_path, 4, "spark")


def test_the_same_rows_labels_splits_and_features(telecom):
    (local, counted), (on_spark, counted_too) = on_both(telecom, lambda: dataset_of(telecom, "video"))
    pd.testing.assert_frame_equal(local, on_spark, check_dtype=False, rtol=1e-6)
    assert counted.reconciliation == counted_too.reconciliation


def watch_driver(monkeypatch):
    """Lists of the rows in each result that Spark hands over, and of the parts that this process loads."""
    fetched = spy(monkeypatch, SparkEngine, "fetch", lambda rows, _: len(rows))
    return fetched, spy(monkeypatch, Parts, "load", lambda _, part, name: part)


def test_the_same_model_scores_and_list(unruled, monkeypatch):
    monkeypatch.setattr(partitions, "PART_CUSTOMERS", 600)
    fetched, loaded = watch_driver(monkeypatch)
    edit_product(unruled, cutoff={"share": 0.4})

    def work():
        unruled.build(force=True)
        fetched.clear(), loaded.clear()
        scores = unruled.score(date=DAY, out=unruled.path / f"{time.monotonic_ns()}.parquet")
        listed = unruled.target_list("offer", date=DAY, keep=["interest"], out=unruled.path / "list.csv")
        return (read_scores(scores.path), pd.read_csv(listed.path)), (scores.products, listed.left_off)

    (local, counts), (on_spark, counts_too) = on_both(unruled, work)
    for tables in zip(local, on_spark, strict=True):
        pd.testing.assert_frame_equal(*tables, atol=1e-6, rtol=0)
    assert counts == counts_too
    assert max(fetched) < 600
    assert set(loaded) <= {0}


def test_the_same_campaign_from_every_kind_of_feature(telecom, monkeypatch):
    monkeypatch.setattr(partitions, "PART_CUSTOMERS", 2500)
    monkeypatch.setattr(coded_log, "PART_EVENTS", 4000)
    monkeypatch.setattr(fits, "FITTED_EVENTS", 2500)
    monkeypatch.setattr(catalogue_model, "SURVEYED_EVENTS", 2500)
    monkeypatch.setattr(survey, "FEW_BUYERS", 0)
    fetched, loaded = watch_driver(monkeypatch)
    (telecom.path / "products" / "roaming.yaml").unlink()
    edit_yaml(telecom.path / "campaigns" / "march.yaml", products=None, volume=None, budget=10, capacity={"push": 300})

    def work():
        loaded.clear()
        campaign = telecom.campaign("march")
        sent = pd.concat(map(pd.read_csv, campaign.lists))
        assert (sent.channel == "push").sum() == 300
        assert 9.95 < campaign.outlook["cost"] <= 10 + 1e-9
        return sent, campaign.outlook["products"]["video"]["funnel"]

    (local, funnel), (on_spark, funnel_too) = on_both(telecom, work)
    pd.testing.assert_frame_equal(local, on_spark, atol=1e-6, rtol=0)
    assert funnel == funnel_too
    # Only the samples came to the driver.
    assert max(fetched) < 5000 < sum(funnel.values())
    assert set(loaded) == {0}


def test_a_catalogue_table_through_a_session_that_is_running_and_a_workers_error(tmp_path):
    from pyspark.sql import SparkSession

    workspace = log_workspace(
        tmp_path, [("a", "2025-03-01", "sms")], [("a", "2025-12-31", 1)], company={"engine": "spark"}, suffix=".parquet"
    )
    dataset_of(workspace)
    session = SparkSession.getActiveSession()
    rows = save({"id": "a", "day": ["2025-02-01", "2025-04-01"], "x": [5, 6]}, tmp_path / "rows.parquet")
    session.read.parquet(str(rows)).createOrReplaceGlobalTempView("profile")
    write_yaml(tmp_path / "features" / "profile.yaml", {"bd_name": "global_temp", "partition_col_name": "day"})
    assert list(dataset_of(workspace)[0].x) == [5]
    save({"id": ["a"], "at": ["some day"], "amount": [1]}, tmp_path / "purchases.parquet")
    with pytest.raises(InputError, match=r'^purchases\.parquet: column "at" holds "some day"'):
        dataset_of(workspace)


def test_a_cluster_finishes_with_one_of_two_workers_killed(unruled, spark_home, tmp_path):
    expected, port = read_scores(unruled.score(date=DAY, out=tmp_path / "expected.parquet").path), free_port()
    environment = os.environ | {
        "SPARK_HOME": str(spark_home),
        "SPARK_LOCAL_IP": "127.0.0.1",
        "SPARK_DAEMON_MEMORY": "512m",
        "JAVA_TOOL_OPTIONS": SHORT_LIVED_JVM,
    }
    environment["SPARK_MASTER_OPTS"] = "-Dspark.master.rest.enabled=false"
    master = f"spark://127.0.0.1:{port}"
    config = {"spark.driver.host": "127.0.0.1", "spark.executor.memory": "600m", "spark.sql.shuffle.partitions": "4"}
    edit_yaml(unruled.path / "propensity.yaml", engine="spark", spark={"master": master, "config": config})

    def kill(process):
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()

    with ExitStack() as running:

        def start(*command, **options):
            process = subprocess.Popen(
                list(map(str, command)), env=environment, cwd=tmp_path, start_new_session=True, **options
            )
            running.callback(kill, process)
            return process

        def daemon(name, *arguments):
            own = [f"org.apache.spark.deploy.{name}", "--host", "127.0.0.1", "--webui-port", free_port(), *arguments]
            return start(spark_home / "bin" / "spark-class", *own, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)

        daemon("master.Master", "--port", port)
        wait_for_port(port)
        workers = [
            daemon("worker.Worker", "--cores", 1, "--memory", "1g", "--work-dir", tmp_path / f"work{n}", master)
            for n in range(2)
        ]
        with (tmp_path / "log").open("w") as log:
            score = [
                "-m",
                "propensity",
                "-C",
                unruled.path,
                "score",
                "--date",
                DAY,
                "--out",
                tmp_path / "found.parquet",
            ]
            scoring = start(sys.executable, *score, stdout=log, stderr=log)

        def has_worked(number):
            return any(
                path.read_text().count("Finished task") >= 3 for path in (tmp_path / f"work{number}").rglob("stderr")
            )

        while not (has_worked(0) and has_worked(1)):
            assert scoring.poll() is None, (tmp_path / "log").read_text()
            time.sleep(0.2)
        kill(workers[0])
        assert scoring.wait(timeout=300) == 0, (tmp_path / "log").read_text()
    pd.testing.assert_frame_equal(read_scores(tmp_path / "found.parquet"), expected, atol=1e-6, rtol=0)


def test_from_logs_to_a_send_a_recheck_and_a_readout(unruled):
    loop_from_logs(unruled, "spark")


# Each command and each kind of candidates twice. DuckDB runs all nine pairs.
SKIPPED_WAYS = [("score", "scores"), ("list", "date"), ("campaign", "file")]


@pytest.mark.parametrize(("command", "kind"), [way for way in contract.WAYS if way not in SKIPPED_WAYS])
def test_every_rule_holds(planted, monkeypatch, command, kind):
    monkeypatch.setattr(partitions, "PART_CUSTOMERS", 900)
    edit_yaml(planted.workspace.path / "propensity.yaml", engine="spark")
    contract.check(planted, command, kind)
