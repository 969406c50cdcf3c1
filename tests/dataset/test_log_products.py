"""Building and scoring products from logs."""

import shutil
from datetime import date, timedelta

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from propensity import InputError, LateDataError
from propensity.demo.world import CHANNELS
from propensity.model import champions
from propensity.warehouse.logs import day_number
from tests.support import (
    command,
    contacts,
    dataset_of,
    edit_product,
    edit_yaml,
    list_of,
    log_workspace,
    metrics_of,
    save,
    table_workspace,
    write_yaml,
)

TODAY = "2026-03-01"


def scores_on(workspace, *products, day=TODAY):
    return pd.read_parquet(workspace.score(products, date=day).path)


def test_every_eligible_customer_is_scored_in_every_channel_near_the_truth(telecom, telecom_once):
    history = telecom_once[1]
    world, scores = history.world, scores_on(telecom)
    assert (telecom.path / "scores" / f"{TODAY}.parquet").exists()
    assert not scores.duplicated(["customer_id", "product", "channel"]).any()
    for offering in world.offerings[:2]:
        own = scores[scores["product"] == offering.code]
        who = own.customer_id.astype(int).to_numpy() - 10_000_001
        truth = world.probability(offering, who, own.channel.map(CHANNELS.index).to_numpy())
        assert set(own.channel) == set(CHANNELS)
        assert np.corrcoef(np.log(truth), np.log(own.probability))[0, 1] > 0.6
        assert 0.85 < truth[own.inside_cutoff].sum() / truth.sum() < 0.98
        assert own.probability.mean() == pytest.approx(truth.mean(), rel=0.25)
        assert world.present(day_number(date(2026, 3, 1)), who).all()

    customers = pd.read_parquet(telecom.path / "data" / "customers.parquet")
    bought = pd.read_parquet(telecom.path / "data" / "purchases.parquet").query("product == 'video'").customer_id
    there = (customers.joined_on <= date(2026, 3, 1)) & ~(customers.left_on.fillna(date.max) <= date(2026, 3, 1))
    expected = customers.customer_id[there & (customers.age >= 18) & ~customers.customer_id.isin(bought)]
    assert set(scores.customer_id[scores["product"] == "video"]) == set(expected.astype(str))


def test_scoring_a_past_day_sees_what_training_saw(telecom, monkeypatch):
    # The features are what is compared, so one model scores both, though it has seen that day's outcomes.
    monkeypatch.setattr(champions, "_version_for", lambda versions, champion, *_: champion)
    table, _ = dataset_of(telecom, "roaming")
    day = table.date.max()
    from_table = pd.read_parquet(
        telecom.score("roaming", table=save(table[table.date == day], telecom.path / "rows.parquet")).path
    )
    both = from_table.merge(scores_on(telecom, "roaming", day=day), on=["customer_id", "channel"])
    assert len(both) == len(from_table) > 500
    assert both.probability_x.equals(both.probability_y)


def test_a_list_by_date_carries_a_phone_number_as_it_is(telecom):
    result = telecom.target_list("video", date=TODAY, top=40, keep="phone", out=telecom.path / "list.csv")
    listed = pd.read_csv(result.path, dtype=str).dropna(subset="phone")
    assert result.rows == 40
    assert ("+999" + listed.customer_id).equals(listed.phone)
    assert {"not eligible", "owns it already"} <= set(result.left_off)


def test_choosing_each_customers_best_channel_does_not_let_everyone_in(telecom):
    result = telecom.target_list("roaming", date=TODAY, recall=0.8, out=telecom.path / "list.csv")
    edit_product(telecom, "roaming", cutoff={"recall": 0.8})
    telecom.build("roaming")
    assert result.rows / result.candidates == pytest.approx(metrics_of(telecom, "roaming")["cutoff"]["share"], abs=0.15)


def test_nobody_eligible_is_an_empty_list(telecom):
    edit_product(telecom, "video", eligible="age > 200")
    assert telecom.target_list("video", date=TODAY, out=telecom.path / "list.csv").rows == 0
    assert set(scores_on(telecom)["product"]) == {"roaming"}


def test_late_data_is_noted_and_very_late_data_stops_scoring(telecom):
    shutil.rmtree(telecom.path / "data" / "usage" / "day=2026-02-28")
    assert "day=2026-02-28" in telecom.score(date=TODAY).notes[0]
    with pytest.raises(LateDataError, match="usage"):
        telecom.score(date="2026-03-10")
    assert command("-C", telecom.path, "score", "--date", "2026-03-10").exit_code == 75


def test_a_rerun_skips_what_is_unchanged_and_one_failure_stops_nothing(telecom):
    write_yaml(telecom.path / "products" / "parkin.yaml", {})
    edit_product(telecom, "video", cutoff={"top": 10})
    built = telecom.build().products
    assert [product.status for product in built] == ["failed", "unchanged", "unchanged"]
    assert "Set `codes:`" in built[0].error
    assert metrics_of(telecom, "video")["cutoff"]["rule"] == "top"
    assert "Skipped" in telecom.score(date=TODAY).notes[0]


def test_products_add_and_the_question_about_repeats(telecom):
    added = telecom.add_products("Extra_1", "roaming")
    assert [file.name for file in added.files] == ["extra_1.yaml"]
    assert "contacts: none" in added.files[0].read_text()
    buyers = pd.read_parquet(telecom.path / "data" / "purchases.parquet").groupby("product").customer_id.nunique()
    telecom.add_products(top=6)
    assert {path.stem for path in (telecom.path / "products").iterdir()} == {
        *buyers.nlargest(6).index,
        "extra_1",
        "roaming",
        "video",
    }
    with pytest.raises(InputError, match='Did you mean "books"'):
        telecom.add_products("bookz")

    write_yaml(added.files[0], {"contacts": "none"})
    with pytest.raises(InputError, match="repeat_after_days"):
        telecom.build("extra_1")
    edit_yaml(added.files[0], repeat_after_days=0)
    telecom.build("extra_1")
    scores = scores_on(telecom, "extra_1")
    assert set(scores.channel) == set(CHANNELS)
    assert (scores.groupby("customer_id").probability.nunique() == 1).all()


def monthly_company(folder, columns, spec=None):
    """3,000 customers, contacted on the 5th of ten months. `columns` makes a month's snapshot from what is hidden."""
    draw, sent, bought, snapshots = np.random.default_rng(0), [], [("0", date(2026, 1, 1), 1)], []
    for month in range(1, 13):
        interest = draw.normal(size=3000)
        buys = draw.random(3000) < 1 / (1 + np.exp(3 - 1.2 * interest))
        shown = columns(month, interest, buys, draw)
        snapshots.append(pd.DataFrame({"id": np.arange(3000), "day": date(2025, month, 1), **shown}))
        if month <= 10:
            sent += [(who, date(2025, month, 5), "sms") for who in range(3000)]
            bought += [(str(who), date(2025, month, 5) + timedelta(3), 1) for who in np.flatnonzero(buys)]
    table = {"partition_col_name": "day", **(spec or {})}, pd.concat(snapshots)
    return log_workspace(folder, sent, bought, {"repeat_after_days": 0}, suffix=".parquet", t=table), interest


def test_a_column_that_reveals_the_purchase_before_it_is_published_has_no_effect(tmp_path):
    workspace, _ = monthly_company(
        tmp_path, lambda month, interest, buys, draw: {"bought_this_month": buys}, {"day_delay": 9}
    )
    workspace.build()
    assert metrics_of(workspace)["test"]["roc_auc"] == pytest.approx(0.5, abs=0.04)
    edit_yaml(tmp_path / "features" / "t.yaml", day_delay=0)
    with pytest.raises(InputError, match='leak: "bought_this_month"'):
        workspace.build()


def test_broken_features_go_and_one_that_grows_with_the_calendar_keeps_its_signal(tmp_path):
    def columns(month, interest, buys, draw):
        return {
            "lifetime_points": month * (10 + interest),
            "died": draw.normal(size=3000) if month < 9 else np.nan,
            "new_units": draw.lognormal(size=3000) * (1000 if month >= 9 else 1),
            "recoded": draw.choice(["a", "b"] if month < 9 else ["A1", "B1"], 3000),
            "steady": draw.normal(size=3000),
        }

    workspace, december = monthly_company(tmp_path, columns)
    edit_product(workspace, known_in_advance=["lifetime_points"])
    workspace.build()
    metrics = metrics_of(workspace)
    assert {name for name, why in metrics["dropped"].items() if why.startswith("unstable")} >= {
        "died",
        "new_units",
        "recoded",
    }
    assert metrics["stability"]["steady"]["oot"]["ks"] < 0.05
    assert metrics["oot"]["roc_auc"] > 0.75
    scores = scores_on(workspace, day="2025-12-05").assign(id=lambda table: table.id.astype(int)).sort_values("id")
    assert roc_auc_score(december > 1, scores.probability) > 0.98


def test_a_labelled_table_can_be_joined_filtered_and_computed(tmp_path):
    past = contacts(3000, 1)
    save(pd.DataFrame({"tariff": ["gold", "may", "jun", "basic"], "fee": [9, 1, 1, 1]}), tmp_path / "tariffs.csv")
    source = {
        "join": {"path": "tariffs.csv", "using": "tariff"},
        "where": "region < 5",
        "columns": {"y": "outcome", "twice": "2 * income"},
    }
    workspace = table_workspace(
        tmp_path, past.rename(columns={"y": "outcome"}), {"exclude": ["outcome", "income", "tariff"]}, id="id", **source
    )
    workspace.build()
    assert {"fee", "twice"} <= set(metrics_of(workspace)["features"])
    table, _ = dataset_of(workspace)
    assert list(table.id) == list(past.id[past.region < 5])
    assert list(table.label) == list(past.y[past.region < 5] == "yes")
    listed, result = list_of(workspace, contacts(400, 2).drop(columns="y"), top=5)
    assert result.candidates == 400
    assert "fee = 9" in listed.reasons[0]


def test_a_habit_in_our_own_history_features_is_no_leak(tmp_path):
    draw, weeks = np.random.default_rng(0), [date(2025, 1, 1) + timedelta(7 * week) for week in range(26)]
    bought = [(who, day, 4) for who in range(500) for day in weeks if draw.random() < (0.8 if who < 100 else 0.004)]
    bought += [(who, date(2024, 12, 31), 4) for who in range(500)]
    workspace = log_workspace(tmp_path, None, bought, {"repeat_after_days": 0, "response_days": 30})
    table, _ = dataset_of(workspace)
    assert roc_auc_score(table.label, table.product_purchases_count_90d) > 0.9
    workspace.build()
    assert metrics_of(workspace)["suspects"] == []
