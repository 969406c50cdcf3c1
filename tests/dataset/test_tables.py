"""Labelled tables that were sampled, are in time order, or say who owns what."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy.special import expit

from propensity import InputError, Workspace
from propensity.dataset.from_table import table_dataset
from propensity.dataset.sources import table_rows
from propensity.store.layout import Layout
from propensity.tables import delimited
from propensity.warehouse.warehouse import Warehouse
from tests.support import (
    command,
    contacts,
    dataset_of,
    list_of,
    metrics_of,
    save,
    scores_of,
    table_workspace,
    write_yaml,
)


def population(rows, seed):
    draw = np.random.default_rng(seed)
    table = pd.DataFrame(
        {"id": np.arange(rows), "interest": draw.normal(size=rows), "north": draw.integers(0, 2, rows)}
    )
    return table.assign(y=draw.binomial(1, expit(table.interest - 4.3)))


def training_set(workspace):
    layout = Layout(workspace.path)
    product = layout.product("offer")
    with Warehouse(layout) as warehouse:
        return table_dataset(warehouse.local, table_rows(warehouse, "offer", product), product, "offer")


def test_weights_that_differ_by_segment_give_the_populations_probabilities_cutoff_and_counts(tmp_path):
    everyone = population(60_000, 1)
    everyone["stands_for"] = np.where(everyone.y == 1, 1, np.where(everyone.north == 1, 8, 40))
    past = everyone[np.random.default_rng(2).random(len(everyone)) < 1 / everyone.stands_for]
    workspace = table_workspace(tmp_path, past, {"cutoff": {"share": 0.2}}, id="id", weight="stands_for")
    workspace.build()
    metrics, now = metrics_of(workspace), population(30_000, 3)
    assert "stands_for" not in [*metrics["features"], *metrics["stability"]]
    assert metrics["customers"] == pytest.approx(60_000, rel=0.05)
    scores = scores_of(workspace, now.drop(columns="y"))
    truth = expit(now.interest - 4.3)
    assert list(scores.probability.groupby(now.north).mean()) == pytest.approx([truth.mean()] * 2, rel=0.15)
    top_lift = truth.nlargest(3000).mean() / truth.mean()
    assert metrics["test"]["top_decile_lift"] == pytest.approx(top_lift, rel=0.2)
    assert dataset_of(workspace)[0].weight.sum() == past.stands_for.sum()
    live = workspace.monitor(table=workspace.path / "past.csv").products[0].live
    assert live["calibration_ratio"] == pytest.approx(1, abs=0.1)
    listed, _ = list_of(workspace, now.drop(columns="y"), lift=2.5)
    assert truth[listed.id.astype(int)].mean() / truth.mean() == pytest.approx(2.5, rel=0.12)


@pytest.mark.parametrize("base_rate", [0.02, 0.5])
def test_a_base_rate_weighs_the_class_that_was_thinned(tmp_path, base_rate):
    past = population(2000, 1).assign(y=[1, 0, 0, 0] * 500)
    dataset = training_set(table_workspace(tmp_path, past, id="id", base_rate=base_rate))
    sample = dataset.sample
    assert (len(sample), sample.weights.min()) == (2000, 1)
    assert np.average(sample.labels, weights=sample.weights) == pytest.approx(base_rate)
    assert expit(np.log(1 / 3) + sample.log_odds_shift) == pytest.approx(base_rate)


def test_rows_that_count_alike_customers_teach_each_segments_rate(tmp_path):
    segments = np.arange(200).repeat(2)
    past = pd.DataFrame({"age": segments / 4, "y": [1, 0] * 200})
    past["n"] = np.where(past.y == 1, np.where(segments < 100, 10, 30), 500)
    dataset = training_set(table_workspace(tmp_path, past, weight="n"))
    sample, is_older = dataset.sample, dataset.features["age"].to_numpy() >= 25
    assert sample.labels[is_older].sum() == 3 * sample.labels[~is_older].sum()
    assert sample.weights.sum() == pytest.approx(past.n.sum())


@pytest.mark.parametrize(
    ("weight", "keys", "message"),
    [(None, {}, "line 4.*no weight above 0"), (-1, {}, "no weight above 0"), (1, {"base_rate": 0.1}, "Keep one")],
)
def test_unsound_weights_are_an_error(tmp_path, weight, keys, message):
    past = population(4, 1).assign(y=[0, 1, 0, 1], n=[1, 1, weight, 1])
    with pytest.raises(InputError, match=message):
        dataset_of(table_workspace(tmp_path, past, weight="n", **keys))


@pytest.mark.parametrize("roles", [{"id": "id"}, {}])
def test_the_sample_is_the_same_in_any_format_order_and_size_of_batch(tmp_path, monkeypatch, roles):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 50_000)
    past = population(16_000, 1).round(3)
    past["id"] //= 2
    # Few customers of the sample share a branch, and one cell alone shows that `shop` holds codes.
    past["branch"] = [f"b{number % 130}" for number in past.id]
    past["shop"] = [*["5", "6", "7"] * 5333, "08"]
    past["holder"] = "person " + past.id.astype(str)
    as_written = training_set(table_workspace(tmp_path / "csv", past, **roles))
    shuffled = past.sample(frac=1, random_state=0)
    as_shuffled = training_set(table_workspace(tmp_path / "parquet", shuffled, file="past.parquet", **roles))
    assert len(as_written.sample) < 0.7 * len(past)
    assert as_written.kinds == {"branch": "category", "interest": "number", "north": "number", "shop": "category"}
    assert as_written.features.to_pydict() == as_shuffled.features.to_pydict()
    assert list(as_written.sample.labels) == list(as_shuffled.sample.labels)
    responders = as_written.features["interest"].filter(as_written.sample.labels)
    assert sorted(responders.to_pylist()) == pytest.approx(sorted(past.interest[past.y == 1]))


def test_a_bad_cell_in_a_late_batch_is_named_by_its_line(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 10_000)
    past = population(3000, 1).astype({"interest": str})
    past.loc[2900, "interest"] = "12 kg"
    with pytest.raises(InputError, match='line 2902: column "interest" holds "12 kg"'):
        training_set(table_workspace(tmp_path, past, id="id"))


def test_the_features_of_rows_outside_the_sample_are_not_held_in_memory(tmp_path):
    past = population(100_000, 1).assign(y=[1, *[0] * 499] * 200)
    past = past.join(pd.DataFrame(np.random.default_rng(0).random((len(past), 60), "f4")).add_prefix("f"))
    layout = Layout(table_workspace(tmp_path, past, file="past.parquet", id="id").path)
    with Warehouse(layout) as warehouse:
        before = pa.total_allocated_bytes()
        rows = table_rows(warehouse, "offer", layout.product("offer"))
        assert pa.total_allocated_bytes() - before < past.memory_usage().sum() / 5
        assert rows.features["f59"].to_pylist() == list(past.f59)


def test_init_ordered_holds_out_the_last_rows(tmp_path):
    file = save(contacts(2000, 1), tmp_path / "offer.csv")
    assert command("init", tmp_path / "shop", "--table", file, "--target", "y", "--ordered").exit_code == 0
    table, _ = dataset_of(Workspace(tmp_path / "shop"))
    assert list(np.flatnonzero(table.split == "oot")) == list(range(1700, 2000))


def test_holdings_with_several_rows_for_a_customer_are_an_error_whose_advice_works(tmp_path):
    draw = np.random.default_rng(0)
    owned = pd.DataFrame(draw.integers(0, 2, (200, 3)), columns=["life", "motor", "pet"]).assign(id=range(200))
    save(pd.concat(owned.assign(month=month) for month in ("2026-02-01", "2026-03-01")), tmp_path / "owned.csv")
    holdings = {"path": "owned.csv", "products": ["life", "motor", "pet"]}
    write_yaml(tmp_path / "propensity.yaml", {"customer_id": "id", "holdings": holdings})
    with pytest.raises(InputError, match='200 have several rows, such as "0"'):
        dataset_of(Workspace(tmp_path), "life")
    latest = holdings | {"where": "month = '2026-03-01'"}
    write_yaml(tmp_path / "propensity.yaml", {"customer_id": "id", "holdings": latest})
    assert dataset_of(Workspace(tmp_path), "life")[1].rows > 0
