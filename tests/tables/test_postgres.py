"""Against a real server, started here on loopback."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pandas as pd
import pytest
from adbc_driver_postgresql import dbapi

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
        run("pg_ctl", "-l", "log", "-w", "-o", f"-p {port} -h 127.0.0.1 -k {folder}", "start")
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
