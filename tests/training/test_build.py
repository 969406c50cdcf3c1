import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from propensity import InputError
from tests.support import contacts, edit_product, list_of, metrics_of, scores_of, table_workspace, truth_of


def test_fresh_customers_are_ranked_calibrated_and_kept_as_promised(built):
    fresh = contacts(40_000, seed=2)
    scores, truth, bought = scores_of(built, fresh.drop(columns="y")), truth_of(fresh), fresh.y == "yes"
    assert roc_auc_score(bought, scores.probability) > roc_auc_score(bought, truth) - 0.01
    for channel in ("sms", "email"):
        assert scores.probability[fresh.channel == channel].mean() == pytest.approx(
            truth[fresh.channel == channel].mean(), rel=0.1
        )
    assert 0.895 < truth[scores.selected].sum() / truth.sum() < 0.94
    # A text column that drives the target is really used.
    assert scores.probability[fresh.tariff == "gold"].mean() > 2 * scores.probability[fresh.tariff == "may"].mean()


def test_metrics_hold_the_documented_keys(built):
    metrics = metrics_of(built)
    assert {"income", "tariff", "visits", "channel"} <= set(metrics["features"])
    assert metrics["oot"] is None
    assert metrics["test"]["rows"] == pytest.approx(2400, rel=0.06)
    assert metrics["test"]["positives"] == pytest.approx(metrics["test"]["rows"] * metrics["test"]["response_rate"])
    cutoff = metrics["cutoff"]
    assert cutoff["lift"] == pytest.approx(cutoff["recall"] / cutoff["share"])
    assert 0 < cutoff["threshold"] < 0.1
    assert metrics["test"]["ece"] < 0.03


def test_sampling_a_rare_response_is_undone(tmp_path):
    past, fresh = contacts(150_000, 1, intercept=-6.5), contacts(30_000, 2, intercept=-6.5)
    workspace = table_workspace(tmp_path, past, file="past.parquet", id="id")
    workspace.build()
    metrics = metrics_of(workspace)
    assert metrics["sampled_rows"] < 12_000
    assert metrics["test"]["response_rate"] == pytest.approx(metrics["test"]["positives"] / metrics["test"]["rows"])
    assert scores_of(workspace, fresh).probability.mean() == pytest.approx(truth_of(fresh).mean(), rel=0.12)


@pytest.mark.parametrize("with_id", [True, False])
def test_the_order_of_rows_and_columns_changes_nothing(tmp_path, with_id):
    past, fresh = contacts(2500, 1), contacts(500, 2)
    past = past.assign(id=past.id.str[:-1]) if with_id else past.drop(columns="id")
    scores = []
    for name, table in {"a": past, "b": past.sample(frac=1, random_state=0).iloc[:, ::-1]}.items():
        workspace = table_workspace(tmp_path / name, table, **({"id": "id"} if with_id else {}))
        workspace.build()
        scores.append(scores_of(workspace, fresh))
    pd.testing.assert_frame_equal(*scores, check_exact=True)


@pytest.mark.parametrize("roles", [{"id": "id"}, {}], ids=["by id", "identical rows"])
def test_a_customers_copies_cannot_flatter_the_figures(tmp_path, roles):
    draw = np.random.default_rng(0)
    people = pd.DataFrame(draw.normal(size=(3000, 5))).add_prefix("x").assign(y=draw.random(3000) < 0.3)
    table = people.assign(id=people.index) if roles else people
    workspace = table_workspace(tmp_path, pd.concat([table] * 5), **roles)
    workspace.build()
    metrics = metrics_of(workspace)
    assert metrics["test"]["roc_auc"] < 0.58
    assert max(member["roc_auc"] for member in metrics["blend"].values()) < 0.56
    assert "cannot be told apart from a random list" in metrics["verdict"]


def test_a_table_of_few_distinct_rows_is_still_split_evenly(tmp_path):
    past = contacts(6000, 1)[["tariff", "y"]]
    workspace = table_workspace(tmp_path, past)
    workspace.build()
    assert metrics_of(workspace)["test"]["rows"] == pytest.approx(1200, rel=0.1)
    assert scores_of(workspace, {"tariff": ["gold"]}).probability[0] == pytest.approx(
        (past.y[past.tariff == "gold"] == "yes").mean(), rel=0.1
    )


@pytest.mark.parametrize("roles", [{"date": "day"}, {"ordered": True}])
def test_the_latest_rows_are_held_out_and_then_learnt_from(tmp_path, roles):
    past = contacts(8000, 1).drop(columns="id")
    late = np.arange(8000) >= 6800
    past.loc[late, "y"] = np.where(past.noise[late] > 1, "yes", "no")  # a rule that only the latest rows follow
    past["era"] = late.astype(int) + (np.arange(8000) % 50 == 0)
    if "date" in roles:
        past["day"] = pd.Timestamp("2025-01-01") + pd.to_timedelta(np.arange(8000) // 80, "D")
    workspace = table_workspace(tmp_path, past, {"selection": {"top": 7}}, **roles)
    workspace.build()
    metrics = metrics_of(workspace)
    assert metrics["oot"]["rows"] == 1200
    assert metrics["oot"]["roc_auc"] < 0.65 < metrics["test"]["roc_auc"]
    fresh = contacts(2000, 2).assign(era=1)
    assert roc_auc_score(fresh.noise > 1, scores_of(workspace, fresh).probability) > 0.7


def test_a_date_column_means_its_age_on_the_day(tmp_path):
    draw = np.random.default_rng(0)
    day, age = (
        pd.Timestamp("2024-01-01") + pd.to_timedelta(draw.integers(0, 300, 3000), "D"),
        draw.integers(1, 100, 3000),
    )
    past = {
        "day": day,
        "last_visit": day - pd.to_timedelta(age, "D"),
        "y": draw.random(3000) < np.where(age < 20, 0.3, 0.08),
    }
    workspace = table_workspace(tmp_path, past, date="day")
    workspace.build()
    recent, lapsed = scores_of(workspace, {"last_visit": ["2030-05-25", "2030-03-20"]}, date="2030-06-01").probability
    assert recent > 2 * lapsed


def test_near_copies_of_the_signal_stay_and_most_noise_goes(tmp_path):
    draw = np.random.default_rng(0)
    signal = draw.normal(size=6000)
    table = pd.DataFrame(draw.normal(size=(6000, 200))).add_prefix("noise")
    table[[f"copy{n}" for n in range(5)]] = signal[:, None] + draw.normal(0, 0.05, (6000, 5))
    workspace = table_workspace(
        tmp_path, table.assign(y=draw.random(6000) < 1 / (1 + np.exp(1 - signal))), file="a.parquet"
    )
    workspace.build()
    features = metrics_of(workspace)["features"]
    assert any(name.startswith("copy") for name in features)
    assert sum(name.startswith("noise") for name in features) < 40
    assert len(metrics_of(workspace)["dropped"]) == 205 - len(features)


def test_a_very_rare_strong_flag_is_kept(tmp_path):
    past = contacts(60_000, 1, intercept=-4.5).assign(flag=0)
    past[[f"n{n}" for n in range(40)]] = np.random.default_rng(1).normal(size=(60_000, 40))
    past.loc[:29, "flag"] = 1
    past.loc[:23, "y"] = "yes"
    workspace = table_workspace(tmp_path, past, file="past.parquet", id="id")
    workspace.build()
    flagged, plain = (scores_of(workspace, past[100:400].assign(flag=flag)).probability.mean() for flag in (1, 0))
    assert flagged > 3 * plain


def test_selection_top_keeps_the_channel_too(tmp_path):
    workspace = table_workspace(tmp_path, contacts(4000, 1), {"selection": {"top": 2}}, id="id", channel="channel")
    workspace.build()
    assert metrics_of(workspace)["features"] == ["channel", "income", "tariff"]


def test_odd_names_and_odd_columns_all_train(tmp_path):
    draw, names = np.random.default_rng(0), ["ARPU, руб", "a[1]", "a:1", "a b", "a_b", "select", "it's"]
    table = pd.DataFrame(draw.normal(size=(3000, 7)), columns=names)
    table["y"] = draw.random(3000) < 1 / (1 + np.exp(1 - 0.6 * table.sum(axis=1)))
    table = table.assign(empty=None, constant=1, truthy=table["select"] > 1, email=[f"{n}@x" for n in range(3000)])
    table.loc[:20, "a b"] = np.resize([np.inf, -np.inf, 1e39], 21)
    workspace = table_workspace(tmp_path, table)
    workspace.build()
    metrics = metrics_of(workspace)
    assert set(names) <= set(metrics["features"])
    assert [metrics["dropped"][name][:14] for name in ("empty", "constant", "email")] == [
        "it is empty",
        "it has one val",
        "it looks like ",
    ]
    odd = scores_of(workspace, table.iloc[[50] * 4].assign(**{"a b": [np.inf, -np.inf, 1e39, None]}))
    assert odd.probability.nunique() == 1


LEAKS = {
    "equals the target": lambda bought, draw: bought.astype(int),
    "as text": lambda bought, draw: np.where(bought, "won", "lost"),
    "nearly equals it": lambda bought, draw: draw.normal(4 * bought),
    "filled for some buyers": lambda bought, draw: np.where(bought & (draw.random(len(bought)) < 0.3), 9.5, np.nan),
    "zero for the rest": lambda bought, draw: bought * (draw.random(len(bought)) < 0.3) * draw.random(len(bought)),
}


@pytest.mark.parametrize("leak", LEAKS)
def test_a_leak_stops_the_build_by_name(tmp_path, leak):
    past = contacts(3000, 1)
    past["after, call"] = LEAKS[leak]((past.y == "yes").to_numpy(), np.random.default_rng(0))
    with pytest.raises(InputError, match=r"exclude: \[noise, 'after, call'\]"):
        table_workspace(tmp_path, past, {"exclude": ["noise"]}, id="id").build()
    assert not (tmp_path / "models").exists()


def test_an_order_number_that_only_buyers_have_never_reaches_the_model(tmp_path):
    past = contacts(1200, 1, intercept=-2)
    past["receipt"] = [f"A{row}" if sold == "yes" else None for row, sold in enumerate(past.y)]
    workspace = table_workspace(tmp_path, past, id="id")
    workspace.build()
    assert "identify customers" in metrics_of(workspace)["dropped"]["receipt"]
    assert metrics_of(workspace)["test"]["roc_auc"] < 0.85


def test_a_suspect_is_flagged_until_it_is_cleared(tmp_path):
    past = contacts(2000, 1)
    past["duration"] = np.random.default_rng(0).normal(1.7 * (past.y == "yes"))
    workspace = table_workspace(tmp_path, past, id="id")
    assert "exclude: [duration]" in workspace.build().products[0].warnings[0]
    page = (tmp_path / "reports" / "offer" / "index.html").read_text(encoding="utf-8")
    assert (
        page.index("known only after the contact") < page.index("Contact the top") < page.index("exclude: [duration]")
    )
    edit_product(workspace, known_in_advance=["Duration"])
    assert not any("leak" in warning for warning in workspace.build().products[0].warnings)


@pytest.mark.parametrize(
    ("values", "positive"), [(("no", "yes"), None), (("False", "True"), None), ((2, 1), "1"), (("1.0", "0.0"), "0")]
)
def test_the_score_is_the_chance_of_the_positive_value_even_when_it_is_common(tmp_path, values, positive):
    past = contacts(1200, 1, intercept=0)
    rate = (past.y == "yes").mean()
    workspace = table_workspace(
        tmp_path, past.assign(y=np.where(past.y == "yes", values[1], values[0])), positive=positive
    )
    workspace.build()
    assert rate > 0.57
    assert scores_of(workspace, past).probability.mean() == pytest.approx(rate, abs=0.03)


def test_a_new_cutoff_needs_no_training_and_new_data_does(built):
    edit_product(built, cutoff={"share": "10%"})
    assert built.build().products[0].status == "unchanged"
    assert metrics_of(built)["cutoff"]["share"] == pytest.approx(0.1)
    assert len(list_of(built, contacts(1000, 2).drop(columns="y"))[0]) == 100
    past = built.path / "past.csv"
    past.write_text("".join(past.read_text().splitlines(keepends=True)[:2000]))
    assert (built.build().products[0].status, metrics_of(built)["version"]) == ("built", 2)
    assert (built.path / "models" / "offer" / "v1" / "model.npz").exists()


def test_chance_among_hundreds_of_columns_does_not_flatter_the_cutoff(tmp_path):
    def table(rows, seed):
        draw = np.random.default_rng(seed)
        columns = pd.DataFrame(draw.normal(size=(rows, 400)).astype("f4")).add_prefix("x")
        return columns.assign(y=draw.random(rows) < 1 / (1 + np.exp(2.8 - 0.8 * columns.x7)))

    workspace, fresh = table_workspace(tmp_path, table(3000, 0), file="a.parquet"), table(12_000, 1)
    workspace.build()
    fresh.to_parquet(tmp_path / "fresh.parquet")
    scores = pd.read_parquet(workspace.score(table=tmp_path / "fresh.parquet").path)
    assert roc_auc_score(fresh.y, scores.probability) > roc_auc_score(fresh.y, fresh.x7) - 0.05
    assert scores.inside_cutoff[fresh.y].mean() >= 0.88
    assert scores.inside_cutoff[fresh.y].mean() == pytest.approx(metrics_of(workspace)["cutoff"]["recall"], abs=0.05)
