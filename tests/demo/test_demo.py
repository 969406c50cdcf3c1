import json

import pandas as pd

from tests.support import command, snapshot


def test_the_demo_runs_everything(tmp_path):
    run = command("demo", tmp_path, "--customers", 8000, "--json")
    assert run.exit_code == 0
    assert {product["status"] for product in json.loads(run.stdout)["build"]["products"]} == {"built"}
    assert 500 < len(pd.read_csv(tmp_path / "lists" / "roaming.csv")) < 7300
    assert 0 < len(pd.read_csv(tmp_path / "lists" / "march" / "sms.csv")) <= 4000


def test_the_demo_leaves_other_work_alone(built):
    before = snapshot(built.path)
    assert (command("demo", built.path).exit_code, snapshot(built.path)) == (2, before)
