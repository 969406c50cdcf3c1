"""Models and reports can be shared, and a suspected leak does not take over."""

import hashlib
import json
import shutil

import numpy as np
import pandas as pd
import pytest
from scipy.stats import spearmanr

from propensity import Workspace
from tests.support import contacts, edit_product, list_of, metrics_of, save, table_workspace


@pytest.fixture(scope="module")
def shared_once(tmp_path_factory):
    """Each customer has three rows. Some employers and one number of cars are those of only a few customers."""
    people = contacts(1500, seed=1, intercept=-2).drop(columns="channel")
    draw = np.random.default_rng(0)
    people["employer"] = np.where(people.tariff == "gold", "big works", draw.choice(["town hall", "school"], 1500))
    people.loc[:35, "employer"] = [f"family firm {number // 9}" for number in range(36)]
    people["cars"] = np.where(people.index < 4, 777, people.income > 0)
    rows = pd.concat([people.drop(columns=["tariff", "income", "noise"])] * 3)
    rows["y"] = draw.random(len(rows)) < np.tile(people.attrs["truth"], 3)
    workspace = table_workspace(tmp_path_factory.mktemp("shared"), rows, id="id")
    workspace.build()
    return workspace


@pytest.fixture
def shared(shared_once, tmp_path):
    return Workspace(shutil.copytree(shared_once.path, tmp_path / "shared"))


def test_no_stored_or_shown_level_is_that_of_a_handful_of_customers(shared):
    assert {"employer", "cars"} <= set(metrics_of(shared)["features"])
    files = [path for name in ("models", "reports") for path in (shared.path / name).rglob("*.*")]
    assert any(b"big works" in path.read_bytes() for path in files)
    assert not [path.name for path in files if b"family firm" in path.read_bytes()]
    [cars] = [chart for chart in metrics_of(shared)["explanations"] if chart["name"] == "cars"]
    assert cars["groups"] == ["0", "1"]
    _, result = list_of(shared, pd.read_csv(shared.path / "past.csv").drop(columns="y"))
    assert not result.notes  # the rare values are no news


def test_neither_a_value_nor_the_order_of_rows_can_be_checked_against_an_id(shared):
    ids = pd.read_csv(shared.path / "past.csv").id.unique()
    draws = [int(hashlib.md5(f"fold:{id}".encode()).hexdigest()[:13], 16) / 16**13 for id in ids]
    folder = shared.path / "models" / "offer" / "v1"
    arrays = {name: values for file in folder.glob("*.npz") for name, values in np.load(file).items()}
    assert not [name for name, values in arrays.items() if np.isin(draws, values).any()]
    for name in ("held_out.customers", "cutoff.customers", "channel.customers"):
        first_met = pd.unique(arrays[name])
        assert first_met.tolist() == list(range(len(first_met)))
    assert spearmanr(np.arange(len(arrays["held_out.uncalibrated"])), arrays["held_out.uncalibrated"])[0] > 0.99
    secret = (shared.path / ".secret").read_bytes()
    assert not [path for path in (shared.path / "models").rglob("*.*") if secret in path.read_bytes()]


def test_a_suspected_leak_waits_for_the_users_word_and_versions_can_still_be_compared(shared):
    past = pd.read_csv(shared.path / "past.csv")
    save(past.assign(seconds=np.random.default_rng(3).normal(2.2 * past.y).round(2)), shared.path / "past.csv")
    edit_product(shared, seed=1)  # not even a changed spec lets it through
    [built] = shared.build().products
    assert (built.version, built.champion) == (2, 1)
    assert "known_in_advance: [seconds]" in built.decision
    held_out = json.loads((shared.path / "models/offer/v1/evidence.json").read_text())["splits"]["test"]["rows"]
    assert shared.compare_models("offer").paired["rows"] > 0.6 * held_out

    edit_product(shared, known_in_advance=["seconds"])
    assert shared.build().products[0].champion == 3
