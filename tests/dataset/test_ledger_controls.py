"""Uplift from the ledger, where those who are given one channel buy more readily than those given another."""

import numpy as np
import pandas as pd
import pytest

from propensity import Workspace
from tests.support import edit_product, metrics_of, save, write_yaml


def test_each_channel_is_judged_and_scored_against_its_own_controls(tmp_path):
    draw = np.random.default_rng(0)
    people = pd.DataFrame({"id": range(8000), "age": draw.integers(18, 80, 8000), "channel": ["sms", "mail"] * 4000})
    save(people[["id", "age"]], tmp_path / "people.csv")
    save(people.drop(columns="age").assign(product="offer", probability=0.5), tmp_path / "scores.csv")
    write_yaml(tmp_path / "features" / "people.yaml", {"kind": "static", "path": "people.csv"})
    write_yaml(tmp_path / "products" / "offer.yaml", {"margin": 10, "repeat_after_days": 0})
    write_yaml(tmp_path / "campaigns" / "march.yaml", {"date": "2026-03-01", "control": 0.5})
    company = {"customer_id": "id", "channels": {"sms": {"cost": 0.5}, "mail": {"cost": 0.5}}}
    write_yaml(tmp_path / "propensity.yaml", company)
    workspace = Workspace(tmp_path)
    sent = pd.concat(map(pd.read_csv, workspace.campaign("march", scores=tmp_path / "scores.csv", commit=True).lists))
    # Against all controls together, sms would seem to add 20 points and mail to take 10 away.
    chances = np.where(people.channel == "sms", 0.45, 0.05 + 0.1 * people.id.isin(sent.id))
    save(people[draw.random(8000) < chances][["id"]].assign(at="2026-03-05"), tmp_path / "bought.csv")
    purchases = {"path": "bought.csv", "time": "at", "complete_through": "2026-03-31"}
    write_yaml(tmp_path / "propensity.yaml", company | {"purchases": purchases})
    edit_product(workspace, objective="uplift")
    workspace.build()
    added = pytest.approx({"sms": 0, "mail": 0.1}, abs=0.04)
    assert {name: uplift["average"]["value"] for name, uplift in metrics_of(workspace)["uplift"].items()} == added
    scores = pd.read_parquet(workspace.score("offer", date="2026-04-01").path)
    assert scores.groupby("channel").uplift.mean().to_dict() == added
