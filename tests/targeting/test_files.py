"""Rules on the columns of a scored file, and what a file of scores remembers of them."""

import hashlib

import numpy as np
import pandas as pd
import pytest

from propensity import InputError, LateDataError
from propensity.campaign import partitions
from tests.campaign.test_campaign import company, numbered, run
from tests.support import contacts, edit_product, edit_yaml, list_of, save, scores_of, table_workspace, write_yaml


@pytest.fixture
def fresh():
    table = contacts(400, seed=2).drop(columns=["y", "channel"])
    return table.assign(subscribed=np.resize(["yes", "yes", "no", ""], 400), email=table.id + "@example.com")


def set_company(workspace, **settings):
    write_yaml(workspace.path / "propensity.yaml", settings)


def campaign_on_scores(workspace):
    edit_product(workspace, margin=1000)
    write_yaml(workspace.path / "campaigns" / "march.yaml", {"date": "2026-03-01", "control": 0, "explore": 1})
    return pd.concat(
        pd.read_csv(path, dtype={"id": str})
        for path in workspace.campaign("march", scores=workspace.path / "scores.parquet").lists
    )


@pytest.mark.parametrize("where", ["product", "defaults", "reachable"])
def test_a_rule_reads_the_scored_file_and_blank_is_no(built, fresh, where):
    if where == "product":
        edit_product(built, eligible="subscribed")
    elif where == "defaults":
        set_company(built, product_defaults={"eligible": "subscribed"})
    else:
        set_company(built, channels={"E-Mail": {"reachable": "subscribed"}})
    listed, result = list_of(built, fresh, share=1)
    assert set(listed.id) == set(fresh.id[fresh.subscribed == "yes"])
    assert result.left_off == {"not reachable" if where == "reachable" else "not eligible": 200}
    with pytest.raises(InputError, match='names "subscribed", which is not a known column'):
        list_of(built, fresh.drop(columns="subscribed"))
    assert built.build().products[0].status == "unchanged"


def test_a_model_with_no_channels_obeys_each_of_the_companys(tmp_path, fresh):
    workspace = table_workspace(tmp_path, contacts(1500, 1).drop(columns=["id", "channel"]))
    workspace.build()
    set_company(workspace, channels={"sms": {"cost": 1}, "email": {"cost": 1}})
    assert len(scores_of(workspace, fresh)) == 400
    set_company(workspace, channels={"sms": {"reachable": "region = 1"}, "email": {"reachable": "subscribed"}})
    listed = list_of(workspace, fresh, share=1)[0].set_index("row").channel.sort_index()
    expected = pd.Series(
        np.select([fresh.subscribed == "yes", fresh.region == 1], ["email", "sms"], None), fresh.index + 1
    )
    assert listed.to_dict() == expected.dropna().to_dict()
    set_company(workspace, holdout=0.1)
    with pytest.raises(InputError, match="`holdout:` needs each customer's id"):
        scores_of(workspace, fresh)


def test_where_the_file_and_the_customers_disagree_the_answer_is_no(built, fresh):
    save(fresh[["id"]].assign(subscribed=fresh.index % 3 > 0), built.path / "customers.csv")
    set_company(built, customer_id="id", customers={"path": "customers.csv"})
    edit_product(built, eligible="subscribed")
    assert set(list_of(built, fresh, share=1)[0].id) == set(
        fresh.id[(fresh.subscribed == "yes") & (fresh.index % 3 > 0)]
    )


def test_a_customers_latest_rows_speak_for_all_their_rows(built, fresh):
    spec = {"path": "past.csv", "target": "y", "id": "id", "channel": "channel", "date": "day"}
    edit_product(built, eligible="subscribed", table=spec, cutoff={"recall": 1})
    rows = pd.concat(
        [fresh[:4].assign(day="2026-01-01"), fresh[:4].assign(day="2026-02-01"), fresh[3:4].assign(day="2026-02-01")]
    )
    rows["subscribed"] = ["yes", "yes", "no", "yes", "yes", "no", "yes", "yes", "no"]
    rows["channel"] = "sms"
    assert scores_of(built, rows).left_off.isna().tolist() == [
        True,
        False,
        False,
        False,
        True,
        False,
        True,
        False,
        False,
    ]
    for date in (None, "2026-03-01"):
        listed, _ = list_of(built, rows, share=1, keep="day", date=date)
        assert dict(zip(listed.id, listed.day, strict=True)) == dict.fromkeys(fresh.id[[0, 2]], "2026-02-01")


def test_one_address_in_two_spellings_is_one_customer(built, fresh):
    rows = fresh.assign(id=fresh.email)
    listed, result = list_of(built, pd.concat([rows, rows[:30].assign(id=rows.id.str.upper())]), share=1)
    assert sorted(listed.id.str.lower()) == sorted(rows.id)
    assert result.left_off == {"further rows of the same customer": 30}


def test_a_campaign_on_scores_keeps_to_what_only_the_scored_table_showed(built, fresh):
    save({"Address": fresh.email[:8].str.upper()}, built.path / "stop.csv")
    set_company(built, opt_outs=[{"path": "stop.csv", "by": {"Address": "email"}}])
    edit_product(built, eligible="subscribed")
    scores_of(built, fresh.assign(y=fresh.index % 5 == 0))
    allowed = (fresh.subscribed == "yes") & (fresh.index % 5 > 0) & (fresh.index >= 8)
    assert set(campaign_on_scores(built).id) == set(fresh.id[allowed])

    save({"Address": fresh.email[:20]}, built.path / "stop.csv")
    with pytest.raises(InputError, match=r"stop\.csv changed after these scores were written"):
        campaign_on_scores(built)


def test_a_rule_that_came_after_the_scores_is_not_taken_as_applied(built, fresh):
    scores_of(built, fresh)
    edit_product(built, eligible="subscribed")
    with pytest.raises(InputError, match='"subscribed", which is not a known column'):
        campaign_on_scores(built)


def test_a_file_of_scores_can_bring_a_rules_column_and_be_unselected_by_hand(tmp_path):
    workspace = company(tmp_path, numbered(6), {"explore": 1, "products": ["a"]})
    edit_yaml(tmp_path / "products" / "a.yaml", eligible="age >= 18")
    scores = {
        "id": numbered(5),
        "product": "a",
        "channel": "sms",
        "probability": 0.5,
        "age": [30, 12, 30, 30, 30],
        "selected": [True, True, False, False, True],
        "inside_cutoff": [True, True, True, False, True],
        "left_off": ["", "", "", "", "asked us by phone"],
    }
    save(scores, tmp_path / "scores.csv")
    assert sorted(run(workspace)[0].id) == ["0", "3"]  # exploring may go outside the cutoff
    assert {workspace.why("march", id).products["a"] for id in "24"} == {"left off in the file of scores"}


def test_an_empty_list_says_which_rule_emptied_it(built, fresh):
    edit_product(built, eligible="income > 100")
    listed, result = list_of(built, fresh, top=10)
    assert listed.empty
    assert result.notes == ["offer: nobody is selected (not eligible: 400)."]


def test_a_log_too_old_for_today_stops_a_list_and_selects_nobody_in_scores(built, fresh):
    days = pd.date_range("2020-01-01", periods=400).strftime("%Y-%m-%d")
    save({"id": fresh.id, "at": days}, built.path / "log.csv")
    cap = {"contacts": 1, "days": 30}
    set_company(built, customer_id="id", contacts={"path": "log.csv", "time": "at"}, frequency_cap=cap)
    with pytest.raises(LateDataError, match=r"log\.csv: ends on 2021-02-03"):
        list_of(built, fresh)
    with pytest.raises(LateDataError):
        scores_of(built, fresh, date="2026-01-01")
    scores = scores_of(built, fresh)
    assert (set(scores.left_off), scores.selected.any(), scores.inside_cutoff.any()) == (
        {"rules not checked"},
        False,
        True,
    )
    assert list_of(built, fresh, date="2021-02-04")[1].left_off == {"at the frequency cap": 30}


def test_a_rule_does_not_read_a_table_that_has_stopped(built, fresh):
    save({"id": fresh.id[:50], "at": "2025-01-10"}, built.path / "complaints.csv")
    write_yaml(built.path / "features" / "complaints.yaml", {"kind": "events", "path": "complaints.csv", "time": "at"})
    set_company(built, customer_id="id")
    edit_product(built, eligible="complaints_count_30d = 0")
    assert list_of(built, fresh, date="2025-01-12")[1].left_off == {"not eligible": 50}
    with pytest.raises(LateDataError, match=r"complaints\.csv: ends on 2025-01-10"):
        list_of(built, fresh, date="2025-12-01")


@pytest.mark.parametrize("digits", [0, 2, 6], ids=["mostly ties", "ties", "few ties"])
@pytest.mark.parametrize("top", [1, 333, 999, 5000])
def test_a_count_takes_the_customers_of_a_full_sort(tmp_path, monkeypatch, digits, top):
    monkeypatch.setattr(partitions, "PART_CUSTOMERS", 300)
    workspace = company(tmp_path, ["1"])
    edit_yaml(tmp_path / "products" / "a.yaml", objective="uplift")
    uplifts = (np.random.default_rng(0).uniform(-1, 1, 1000) ** 9).round(digits)
    scores = pd.DataFrame(
        {"id": numbered(1000), "product": "a", "channel": "sms", "probability": 0.5, "uplift": uplifts}
    )
    path = workspace.target_list(
        "a", scores=save(scores, tmp_path / "scores.csv"), top=top, out=tmp_path / "list.parquet"
    ).path
    scores["tie"] = [hashlib.md5(f"tie:{id}".encode()).hexdigest() for id in scores.id]
    assert (
        pd.read_parquet(path).id.tolist()
        == scores.sort_values(["uplift", "tie"], ascending=[False, True]).id[:top].tolist()
    )
