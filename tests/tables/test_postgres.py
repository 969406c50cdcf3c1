"""Against a real server, started here on loopback."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pandas as pd
import pytest
from adbc_driver_postgresql import dbapi

from propensity.specs.source import Place
from propensity.store.fingerprints import table_digest
from propensity.tables.postgres import PostgresTable
from tests.support import command, dataset_of, edit_yaml, free_port, log_workspace, require, snapshot

PASSWORD = "s3cret@/word"


@pytest.fixture(scope="module")
def server():
    found = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    programs = Path(require(found, "PostgreSQL")).resolve().parent
    user = {"user": "nobody"} if os.geteuid() == 0 else {}  # it refuses to run as root
    port = free_port()
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o777)
        Path(folder, "password").write_text(PASSWORD)

        def run(program, *arguments):
            subprocess.run(
                [programs / program, "-D", "data", *arguments], cwd=folder, check=True, capture_output=True, **user
            )

        run("initdb", "-U", "analyst", "-A", "scram-sha-256", "--pwfile", "password", "-E", "UTF8", "--no-sync")
        run("pg_ctl", "-l", "log", "-w", "-o", f"-c autovacuum=off -p {port} -h 127.0.0.1 -k {folder}", "start")
        try:
            yield port
        finally:
            run("pg_ctl", "-m", "immediate", "stop")


def execute(port, *statements):
    url = f"host=127.0.0.1 port={port} user=analyst password={PASSWORD} dbname=postgres"
    with dbapi.connect(url, autocommit=True) as connection, connection.cursor() as cursor:
        for statement in statements:
            cursor.execute(statement)


@pytest.fixture
def workspace(server, tmp_path, monkeypatch):
    execute(
        server,
        "DROP SCHEMA IF EXISTS crm CASCADE",
        "CREATE SCHEMA crm",
        "CREATE TABLE crm.sales (id numeric, at timestamptz, amount numeric(9, 3), extra jsonb)",
        "INSERT INTO crm.sales VALUES (9007199254740993, '2025-02-20 10:00Z', 1.125), "
        "(7, '2025-03-02 10:00+03', 5), (8, '2025-12-31 10:00Z', 1)",
        'CREATE TABLE crm."Profile" (id text, day date, "Tariff ""name""" varchar(9), vip boolean)',
        """INSERT INTO crm."Profile" VALUES ('7', '2025-02-01', 'old', false), ('7', '2025-03-01', 'gold', true)""",
    )
    monkeypatch.setenv("CRM_PASSWORD", PASSWORD)
    url = f"postgresql://analyst:${{CRM_PASSWORD}}@127.0.0.1:{server}/postgres"
    contacts = [("7", "2025-03-01 09:00", "sms"), ("9007199254740993", "2025-03-01 09:00", "sms")]
    company = {"purchases": {"path": None, "url": url, "table": "crm.sales"}}
    profile = {"path": None, "url": url, "table": 'crm."Profile"', "partition_col_name": "day"}
    return log_workspace(tmp_path, contacts, [], {"repeat_after_days": 0}, company, profile=(profile, {"unused": []}))


def test_logs_and_feature_tables_are_read_and_a_change_is_seen(workspace, server):
    table, _ = dataset_of(workspace)
    columns = ["id", "label", 'Tariff "name"', "all_purchases_spend_sum_30d"]
    assert table[columns].fillna("").to_numpy().tolist() == [["7", 1, "gold", 0], ["9007199254740993", 0, "", 1.125]]
    execute(server, "UPDATE crm.sales SET at = '2025-06-01 10:00Z' WHERE id = 7")
    assert list(dataset_of(workspace)[0].label) == [0, 0]
    assert not any(PASSWORD.encode() in content for content in snapshot(workspace.path).values())


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("postgresql://analyst:wrong-s3cret@127.0.0.1:PORT/postgres", "authentication failed"),
        ("postgresql://analyst:s3cret%zz@127.0.0.1:PORT/postgres", "Check `url:`"),
        ("postgresql://analyst:${NOT_SET_ANYWHERE}@127.0.0.1:PORT/postgres", "NOT_SET_ANYWHERE"),
        ("mysql://analyst:s3cret@127.0.0.1:PORT/postgres", "postgresql://"),
    ],
)
def test_a_failure_never_shows_the_password(workspace, server, url, message):
    edit_yaml(workspace.path / "features" / "profile.yaml", url=url.replace("PORT", str(server)))
    run = command("-C", workspace.path, "dataset", "offer", "--out", workspace.path / "out.csv", "--json")
    assert run.exit_code == 2
    assert message in run.stderr
    assert "s3cret" not in run.output


def test_a_missing_table_is_named(workspace):
    edit_yaml(workspace.path / "features" / "profile.yaml", table="crm.absent")
    assert "crm.absent: the database has no such table" in pd.DataFrame(workspace.check().findings).message.str.cat()


def url_of(port, user="analyst"):
    return f"postgresql://{user}:${{CRM_PASSWORD}}@127.0.0.1:{port}/postgres"


def points(workspace):
    return dataset_of(workspace)[0].points.fillna(-1).tolist()


@pytest.mark.parametrize(("kind", "key"), [("timestamp", ""), ("timestamptz(3)", "UNIQUE"), ("text", "UNIQUE")])
def test_partitions_of_any_type_are_matched(workspace, server, kind, key):
    execute(
        server,
        f"CREATE TABLE crm.usage (id int, day {kind} {key}, points int, stay daterange)",
        "INSERT INTO crm.usage VALUES (7, '2025-01-01', 1), (7, '2025-02-01', 2), (7, '2025-04-01', 3)",
    )
    edit_yaml(workspace.path / "features" / "profile.yaml", table="crm.usage")
    assert points(workspace) == [2, -1]


@pytest.mark.parametrize("kind", ["date", "timestamp", "timestamptz"])
def test_infinity_is_after_every_day(workspace, server, kind):
    execute(
        server,
        f"CREATE TABLE crm.people (id text, since {kind}, until {kind})",
        "INSERT INTO crm.people VALUES ('7', '-infinity', 'infinity'), ('9007199254740993', '2020-01-01', '2021-01-01')",
    )
    customers = {"url": url_of(server), "table": "crm.people", "since": "since", "until": "until"}
    edit_yaml(workspace.path / "propensity.yaml", customers=customers, timezone="Asia/Tokyo")
    assert list(dataset_of(workspace)[0].id) == ["7"]


def test_a_change_is_seen_whatever_the_names_and_with_only_some_columns_granted(workspace, server):
    execute(
        server,
        "CREATE TABLE crm.points AS SELECT 7 AS id, date '2025-02-01' AS day, 1 AS t, 1 AS wanted, 5 AS points, 9 AS pay",
        f"CREATE ROLE guest LOGIN PASSWORD '{PASSWORD}'",
        "GRANT USAGE ON SCHEMA crm TO guest",
        "GRANT SELECT (id, day, t, wanted, points) ON crm.points TO guest",
    )
    edit_yaml(workspace.path / "features" / "profile.yaml", url=url_of(server, "guest"), table="crm.points")
    assert points(workspace) == [5, -1]
    execute(server, "UPDATE crm.points SET points = 8")
    assert points(workspace) == [8, -1]


def test_only_what_is_read_is_checked_for_changes(workspace, server):
    # Working out `broken`, or any value of the later partition, is an error.
    execute(
        server,
        """CREATE VIEW crm.fragile AS SELECT id, day, 1 / (day - day) AS broken, 28 / (date '2025-03-01' - day) AS points
        FROM crm."Profile\"""",
    )
    settings = {"table": "crm.fragile", "features": ["points"], "day_delay": 5}
    edit_yaml(workspace.path / "features" / "profile.yaml", **settings)
    assert points(workspace) == [1, -1]


def test_an_idle_server_is_not_scanned_and_a_slow_transaction_is_not_missed(workspace, server, monkeypatch):
    scans, checksum = [], PostgresTable.checksum
    monkeypatch.setattr(PostgresTable, "checksum", lambda *arguments: scans.append(1) or checksum(*arguments))
    table = PostgresTable(Place(url=url_of(server), table="crm.sales"))

    def digest():
        return table_digest(table, ["amount"], workspace.path / ".cache")

    url = f"host=127.0.0.1 port={server} user=analyst password={PASSWORD} dbname=postgres"
    with dbapi.connect(url) as slow, slow.cursor() as cursor:
        cursor.execute("UPDATE crm.sales SET amount = 6 WHERE id = 7")
        execute(server, "CREATE VIEW crm.recent AS SELECT * FROM crm.sales WHERE at > now()")
        before = digest()
        assert (digest(), len(scans)) == (before, 1)
        slow.commit()
    assert digest() != before
    assert PostgresTable(Place(url=url_of(server), table="crm.recent")).server_state() is None


def test_a_database_that_is_down_is_worth_another_try(workspace, tmp_path):
    # The folder holds no server's socket.
    edit_yaml(workspace.path / "features" / "profile.yaml", url=f"postgresql:///postgres?host={tmp_path.parent}")
    run = command("-C", workspace.path, "dataset", "offer", "--out", workspace.path / "out.csv")
    assert (run.exit_code, "cannot be reached" in run.stderr) == (75, True)
    assert workspace.check().status == 75


def test_a_connection_lost_while_reading_is_worth_another_try(workspace, server):
    execute(server, "CREATE VIEW crm.cut AS SELECT *, pg_terminate_backend(pg_backend_pid()) AS cut FROM crm.sales")
    edit_yaml(workspace.path / "features" / "profile.yaml", table="crm.cut", partition_col_name=None, kind="static")
    assert command("-C", workspace.path, "dataset", "offer", "--out", workspace.path / "out.csv").exit_code == 75
