import json
import re

import numpy as np
import pandas as pd
import pytest

from propensity import InputError
from propensity.tables import parquet
from tests.support import contacts, edit_product, in_new_process, list_of, save, scores_of, table_workspace, write_yaml


@pytest.fixture
def fresh():
    return contacts(2000, seed=2).drop(columns="y")


def test_rows_keep_their_order_and_channel_whatever_the_columns_order(built, fresh):
    scores = scores_of(built, fresh)
    assert list(scores) == ["id", "product", "channel", "probability", "selected", "inside_cutoff", "left_off"]
    assert scores[["id", "channel"]].equals(fresh[["id", "channel"]])
    other = fresh.iloc[:, ::-1].assign(extra="x", channel=fresh.channel.str.upper() + " ", visits=fresh.visits * 1.0)
    pd.testing.assert_frame_equal(
        scores_of(built, other.rename(columns={"income": " Income"})), scores, check_exact=True
    )


def test_batches_and_file_type_change_nothing(built, fresh, monkeypatch):
    monkeypatch.setattr(parquet, "BATCH_ROWS", 300)
    pd.testing.assert_frame_equal(scores_of(built, fresh, "fresh.parquet"), scores_of(built, fresh), check_exact=True)
    built.target_list("offer", table=built.path / "fresh.parquet", top=90, out=built.path / "batched.parquet")
    pd.testing.assert_frame_equal(pd.read_parquet(built.path / "batched.parquet"), list_of(built, fresh, top=90)[0])


def test_without_a_channel_everyone_is_scored_in_every_channel(built, fresh):
    everywhere = scores_of(built, fresh.drop(columns="channel"))
    assert len(everywhere) == 3 * len(fresh)
    own = fresh[["id", "channel"]].merge(everywhere)
    assert own.probability.equals(scores_of(built, fresh).probability)

    edit_product(built, channels=["email", "SMS"])
    listed, _ = list_of(built, fresh.drop(columns="channel"), share=1)
    best = everywhere[everywhere.channel != "call"].groupby("id").probability.max()
    assert set(listed.channel) == {"SMS"}
    assert listed.set_index("id").probability.sort_index().equals(best)


def test_a_blank_channel_gets_the_best_one(built, fresh):
    fresh.loc[:9, "channel"] = None
    assert set(scores_of(built, fresh).channel[:10]) == {"call"}


def test_a_missing_column_is_named(built, fresh):
    with pytest.raises(InputError, match='no column "income", which the model needs'):
        scores_of(built, fresh.drop(columns="income"))


def test_an_unseen_category_is_scored_and_its_share_reported(built, fresh):
    fresh.loc[:799, "tariff"] = "platinum"
    result = built.score(table=save(fresh, built.path / "new.csv"))
    assert result.products[0].unseen["tariff"] == 0.4
    assert "40%" in result.notes[0]
    assert pd.read_parquet(built.path / "scores" / "new.parquet").probability.between(0, 1).all()


def test_the_list_is_the_selected_rows_best_first_with_reasons(built, fresh):
    scores, (listed, result) = scores_of(built, fresh), list_of(built, fresh.assign(phone="+49 151 007"), keep="phone")
    assert set(listed.id) == set(scores.id[scores.selected])
    assert listed.probability.is_monotonic_decreasing
    assert list(listed["rank"]) == list(range(1, len(listed) + 1))
    assert set(listed.phone) == {"+49 151 007"}
    assert result.expected_responses == pytest.approx(listed.probability.sum())
    assert (listed.reasons.str.count("; ") == 2).all()
    best = fresh.set_index("id").loc[listed.id[0]]
    assert set(listed.reasons[0].split("; ")[:2]) == {"tariff = gold", f"income = {best.income:.4g}"}
    assert listed.reasons.iloc[-1].endswith("(lowers the score)")


def test_each_way_to_cut(built, fresh):
    assert len(list_of(built, fresh, top=123)[0]) == 123
    assert len(list_of(built, fresh, top=10**6)[0]) == 2000
    assert len(list_of(built, fresh, share=0.25)[0]) == 500
    everyone = list_of(built, fresh, recall=1)[0].probability
    assert list_of(built, fresh, recall=0.5)[0].probability.sum() / everyone.sum() == pytest.approx(0.52, abs=0.05)
    assert list_of(built, fresh, lift=2)[0].probability.mean() / everyone.mean() == pytest.approx(2, abs=0.2)
    with pytest.raises(InputError, match="no list reaches a lift of 50"):
        list_of(built, fresh, lift=50)
    with pytest.raises(InputError, match="recall and top"):
        list_of(built, fresh, recall=0.5, top=5)


def test_scores_agree_with_the_list_about_a_top_n_cutoff(built, fresh):
    edit_product(built, cutoff={"top": 77})
    scores = scores_of(built, fresh)
    assert set(scores.id[scores.selected]) == set(list_of(built, fresh)[0].id)
    assert scores.selected.sum() == 77


def test_a_profit_cutoff_uses_each_channels_cost(built, fresh):
    edit_product(built, cutoff={"profit": True})
    with pytest.raises(InputError, match="margin"):
        scores_of(built, fresh)
    edit_product(built, margin=10, cost=0.5)
    write_yaml(built.path / "propensity.yaml", {"channels": {"Call": {"cost": 3}}})
    scores = scores_of(built, fresh)
    assert scores.inside_cutoff.equals(scores.probability * 10 >= np.where(scores.channel == "call", 3, 0.5))


def test_responders_repeats_and_rows_without_an_id_are_left_off_and_counted(built, fresh):
    table = pd.concat([fresh[:100].assign(y="no"), fresh[:10].assign(y="YES"), fresh[10:30].assign(y=None, income=3.0)])
    table = pd.concat([table, fresh[100:105].assign(id=None)])
    listed, result = list_of(built, table, share=1)
    assert set(listed.id) == set(fresh.id[10:100])
    assert len(listed) == 90
    assert result.left_off == {"no id": 5, "already responded": 20, "further rows of the same customer": 20}
    assert listed.set_index("id").reasons[fresh.id[10:30]].str.contains("income = 3").all()


def test_an_empty_list_still_has_its_columns(built, fresh):
    listed, _ = list_of(built, fresh.assign(y="yes"))
    assert listed.empty
    assert list(listed) == ["id", "product", "channel", "probability", "selected", "rank", "reasons"]


@pytest.mark.parametrize("roles", [{"id": "id"}, {}])
def test_ties_break_the_same_way_after_shuffling(tmp_path, roles):
    past = contacts(10_000, 1, intercept=-5.5)[["id", "tariff", "visits", "y"]]
    workspace = table_workspace(
        tmp_path, past, {"calibration": "isotonic", "exclude": [] if roles else ["id"]}, **roles
    )
    workspace.build()
    fresh = past.drop(columns="y")
    first, second = (
        list_of(workspace, t, top=500, keep="id")[0] for t in (fresh, fresh.sample(frac=1, random_state=0))
    )
    assert len(first) == 500
    assert first.probability.nunique() < 30
    assert list(first.id) == list(second.id)


@pytest.mark.parametrize("suffix", ["csv", "parquet", "xlsx"])
def test_ids_come_out_as_they_went_in(built, fresh, suffix):
    ids = ["007", "7", "9007199254740993", "+4915112345678", "17850.0", "NA"]
    out = built.path / f"list.{suffix}"
    built.target_list("offer", table=save(fresh[:6].assign(id=ids), built.path / "ids.csv"), share=1, out=out)
    as_text = {} if suffix == "parquet" else {"dtype": {"id": str}, "keep_default_na": False}
    as_text |= {"engine": "openpyxl"} if suffix == "xlsx" else {}
    listed = {"csv": pd.read_csv, "parquet": pd.read_parquet, "xlsx": pd.read_excel}[suffix](out, **as_text)
    assert set(listed.id) == {"007", "7", "9007199254740993", "+4915112345678", "17850", "NA"}
    assert sorted(listed.probability) == pytest.approx(sorted(scores_of(built, fresh[:6]).probability), rel=1e-9)


def test_the_output_cannot_replace_an_input(built):
    with pytest.raises(InputError, match="would be lost"):
        built.score(table=built.path / "past.csv", out=built.path / "past.csv")


def test_a_moved_workspace_scores_the_same_in_a_new_process_without_training_libraries(
    built_once, built, fresh, tmp_path
):
    path = save(fresh, tmp_path / "fresh.csv")
    program = f"""
import sys, propensity
workspace = propensity.Workspace({str(built.path)!r})
workspace.score(table={str(path)!r}, out="moved.csv")
workspace.target_list("offer", table={str(path)!r}, out="list.csv")
print(*sorted({{"lightautoml", "torch", "mlflow", "catboost", "lightgbm", "sklearn"}} & set(sys.modules)))
"""
    run = in_new_process("-c", program, cwd=tmp_path, check=True)
    assert run.stdout.strip() == ""
    built_once.score(table=path, out=tmp_path / "here.csv")
    assert (tmp_path / "moved.csv").read_bytes() == (tmp_path / "here.csv").read_bytes()


@pytest.mark.parametrize("file", ["model.npz", "model.json", "manifest.json"])
def test_a_damaged_model_is_refused_by_name(built, fresh, file):
    path = built.path / "models" / "offer" / "v1" / file
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(InputError, match=re.escape(f"models/offer/v1/{file}")):
        scores_of(built, fresh)


def test_a_newer_format_is_refused(built, fresh):
    path = built.path / "models" / "offer" / "v1" / "manifest.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format": 99}))
    with pytest.raises(InputError, match="format 99"):
        scores_of(built, fresh)


def test_an_emptied_column_is_mentioned_unless_it_was_always_sparse(tmp_path):
    table = contacts(6000, seed=3)
    table["claim"] = np.where((table.index % 25 == 0) | ((table.y == "yes") & (table.index % 9 == 0)), 1.5, np.nan)
    workspace = table_workspace(tmp_path, table, id="id", channel="channel")
    workspace.build()
    assert "claim" in (tmp_path / "models" / "offer" / "v1" / "model.json").read_text()
    result = workspace.score(
        table=save(contacts(300, seed=4).assign(claim=np.nan, visits=np.nan), tmp_path / "now.csv")
    )
    assert "expect_change: [visits]" in result.notes[0]
    edit_product(workspace, expect_change="income")
    _, result = list_of(workspace, contacts(300, seed=4).drop(columns="y").assign(claim=np.nan, income=np.nan))
    assert [note for note in result.notes if "Check the export" in note] == [
        'offer: "income" is empty in 100% of the rows. Check the export.'
    ]


def test_the_channel_is_stored_once_for_each_name(built):
    scored = built.score(table=save(contacts(5000, seed=3), built.path / "fresh.csv"))
    assert scored.path.read_bytes().count(b"email") == 1
