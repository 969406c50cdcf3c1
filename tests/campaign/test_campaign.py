import hashlib
import json

import numpy as np
import pandas as pd
import pytest

from propensity import InputError, Workspace
from propensity.campaign import partitions
from propensity.tables import atomic
from tests.support import command, contacts, edit_yaml, list_of, save, snapshot, write_yaml

CHANNELS = {"sms": {"cost": 0.04}, "push": {"cost": 0.002}}


def company(folder, ids, campaign=None, seed=0, **settings):
    """Two products, scored elsewhere in two channels."""
    write_yaml(folder / "propensity.yaml", {"customer_id": "id", "channels": CHANNELS, **settings})
    for name, margin in {"a": 10, "b": 20}.items():
        write_yaml(folder / "products" / f"{name}.yaml", {"margin": margin})
    write_yaml(folder / "campaigns" / "march.yaml", {"date": "2026-03-01", "control": 0, **(campaign or {})})
    scores = pd.MultiIndex.from_product([ids, ["a", "b"], list(CHANNELS)], names=["id", "product", "channel"]).to_frame(
        index=False
    )
    save(scores.assign(probability=np.random.default_rng(seed).beta(2, 30, len(scores))), folder / "scores.csv")
    return Workspace(folder)


def run(workspace, name="march", **options):
    result = workspace.campaign(name, scores=workspace.path / "scores.csv", **options)
    return pd.concat(pd.read_csv(path, dtype={"id": str}) for path in result.lists), result


def controls(workspace, name="march"):
    return pd.read_csv(workspace.path / "lists" / name / "control" / "held_out.csv", dtype={"id": str})


def numbered(count):
    return [str(number) for number in range(count)]


def test_with_no_limits_each_customer_gets_their_most_valuable_offer(tmp_path):
    sent, result = run(company(tmp_path, numbered(300)))
    scores = pd.read_csv(tmp_path / "scores.csv", dtype={"id": str})
    scores["value"] = scores.probability * scores["product"].map({"a": 10, "b": 20}) - scores.channel.map(
        {"sms": 0.04, "push": 0.002}
    )
    assert list(sent) == ["id", "product", "channel", "probability", "expected_value", "rank", "reasons"]
    np.testing.assert_allclose(sent.set_index("id").expected_value.sort_index(), scores.groupby("id").value.max())
    for _, own in sent.groupby("channel"):
        assert own.expected_value.is_monotonic_decreasing
        assert list(own["rank"]) == list(range(1, len(own) + 1))
    assert result.outlook["optimised_value"] > result.outlook["baselines"]["separate_lists"] > 0
    assert result.outlook["optimised_value"] > result.outlook["baselines"]["random"] > 0


@pytest.mark.parametrize("part", [6000, 700], ids=["whole", "in parts"])
def test_limits_are_filled_by_what_is_really_sent(tmp_path, monkeypatch, part):
    monkeypatch.setattr(partitions, "PART_CUSTOMERS", part)
    limits = {
        "budget": 22,
        "capacity": {"Push": 1000},
        "volume": {"a": {"min": 700}},
        "control": "20%",
        "explore": 0.05,
    }
    workspace = company(tmp_path, numbered(6000), limits)
    sent, result = run(workspace)
    held = controls(workspace)
    assert sent.channel.value_counts().to_dict() == {"push": 1000, "sms": 500}
    assert (sent["product"] == "a").sum() == 700
    assert all(limit["binds"] for limit in result.outlook["limits"])
    assert not set(sent.id) & set(held.id)

    ledger = pd.read_parquet(tmp_path / "lists" / "march" / "ledger" / "assignments.parquet")
    by_rule, explored = ledger[ledger.arm == "contact"], ledger[ledger.arm == "explore"]
    assert len(held) / len(by_rule) == pytest.approx(0.25, abs=0.04)
    assert held.probability.mean() == pytest.approx(by_rule.probability.mean(), rel=0.05)
    assert explored.groupby(["product", "channel"]).size().between(50, 100).all()
    assert set(explored.draw_probability) == {0.05 / 4}
    assert by_rule.inclusion_probability.to_numpy() == pytest.approx(0.025 + 0.95 * 0.8)
    assert 0.03 < result.outlook["detectable_uplift"] < 0.08


def test_draws_survive_added_customers_and_the_same_inputs_give_the_same_bytes(tmp_path):
    workspace = company(
        tmp_path, numbered(500), {"control": 0.3, "explore": 0.1, "capacity": {"sms": 100}, "format": "csv"}
    )
    run(workspace)
    first, held = snapshot(tmp_path / "lists"), set(controls(workspace).id)
    run(workspace)
    assert snapshot(tmp_path / "lists") == first
    run(company(tmp_path, numbered(900)[::-1], {"control": 0.3, "explore": 0.1}))
    assert held == {id for id in controls(workspace).id if int(id) < 500}


@pytest.mark.parametrize("seed", range(6))
def test_nobody_barred_is_in_any_file_that_is_sent(tmp_path, monkeypatch, seed):
    monkeypatch.setattr(partitions, "PART_CUSTOMERS", [1000, 90][seed % 2])
    draw, ids = (
        np.random.default_rng(seed),
        np.array(["007", "7", "9007199254740993", "+4915112345678", *numbered(400)[10:]]),
    )
    has_phone, age = (
        draw.random(len(ids)) < 0.8,
        np.where(draw.random(len(ids)) < 0.1, np.nan, draw.integers(10, 60, len(ids))),
    )
    refusals = pd.DataFrame(
        {"id": ["007", *draw.choice(ids[4:], 60)], "channel": [None, *draw.choice(["SMS ", "push", None], 60)]}
    )
    log = pd.DataFrame(
        {
            "id": draw.choice(ids[4:], 500),
            "at": pd.Timestamp("2026-02-28") - pd.to_timedelta(draw.permutation(500) * 2, "h"),
        }
    )
    owners = draw.choice(ids[4:], 50)
    save({"id": ids, "has_phone": has_phone, "age": age}, tmp_path / "customers.csv")
    save(refusals, tmp_path / "opt_outs.csv"), save(log, tmp_path / "log.csv")
    save({"id": owners, "at": "2026-02-27", "what": "A"}, tmp_path / "bought.csv")
    settings = {
        "channels": {"sms": {"cost": 0.04, "reachable": "has_phone"}, "push": {"cost": 0.002}},
        "customers": {"path": "customers.csv"},
        "contacts": {"path": "log.csv", "time": "at"},
        "purchases": {"path": "bought.csv", "time": "at", "product": "what"},
        "opt_outs": {"path": "opt_outs.csv", "channel": "channel"},
        "frequency_cap": {"contacts": 2, "days": 30},
        "holdout": 0.1,
    }
    workspace = company(
        tmp_path, ids, {"offers_per_customer": 2, "explore": [0, 0.5, 1][seed % 3], "control": 0.1}, seed, **settings
    )
    edit_yaml(tmp_path / "products" / "b.yaml", eligible="age >= 18")
    sent, result = run(workspace)

    assert len(sent) > 150
    assert set(sent.id) <= set(ids) - {"007"}
    assert not sent.duplicated(["id", "product"]).any()
    assert not set(sent.id[sent.channel == "sms"]) & set(ids[~has_phone])
    for channel in CHANNELS:
        assert not set(sent.id[sent.channel == channel]) & set(
            refusals.id[refusals.channel.fillna(channel).str.strip().str.lower() == channel]
        )
    assert not set(sent.id[sent["product"] == "a"]) & set(owners)
    assert set(sent.id[sent["product"] == "b"]) <= set(ids[age >= 18])
    recent = log.id[log["at"] >= "2026-01-30"]
    assert pd.concat([sent.id, recent[recent.isin(sent.id)]]).value_counts().max() == 2
    assert min(int(hashlib.md5(f"holdout:{id}".encode()).hexdigest(), 16) for id in sent.id) / 16**32 >= 0.1
    for own in result.outlook["products"].values():
        assert sum(own["funnel"].values()) == len(ids)
        assert min(own["funnel"].values()) >= 0
    assert workspace.why("march", "007").channels["push"] == "opted out"
    assert workspace.why("march", "7").channels["push"] != "opted out"


@pytest.mark.parametrize(
    ("content", "message"),
    [(None, "no such file"), ("", "is empty"), ("id\n", "is empty"), ("id\nC1\n", "matches nobody")],
)
def test_a_bad_opt_out_file_stops_the_run(tmp_path, content, message):
    workspace = company(tmp_path, numbered(20), opt_outs={"path": "opt_outs.csv"})
    if content is not None:
        (tmp_path / "opt_outs.csv").write_text(content)
    with pytest.raises(InputError, match=message):
        run(workspace)
    assert not snapshot(tmp_path / "lists")


def test_consent_holds_for_one_products_list_too(built):
    fresh = contacts(300, 2).drop(columns=["y", "channel"])
    save({"id": fresh.id[:3], "via": ["", "Call", "call, SMS"]}, built.path / "opt_outs.csv")
    write_yaml(built.path / "propensity.yaml", {"opt_outs": {"path": "opt_outs.csv", "channel": "via"}})
    listed, result = list_of(built, fresh, share=1)
    assert list(listed.set_index("id").channel[fresh.id[1:4]]) == ["sms", "email", "call"]
    assert result.left_off == {"opted out": 1}
    assert list_of(built, fresh.assign(channel="call"), share=1)[1].left_off == {"opted out": 3}


def test_a_commit_is_final_and_counts_toward_the_cap_once(tmp_path):
    save({"id": ["0"], "at": "2025-01-01", "what": "a", "via": "sms"}, tmp_path / "log.csv")
    log = {"path": "log.csv", "time": "at", "product": "what", "channel": "via"}
    workspace = company(tmp_path, numbered(50), frequency_cap={"contacts": 2, "days": 30}, contacts=log)
    write_yaml(tmp_path / "campaigns" / "next.yaml", {"date": "2026-03-10", "control": 0, "offers_per_customer": 2})
    run(workspace)
    assert len(run(workspace, "next")[0]) == 100  # a draft is not a contact

    edit_yaml(tmp_path / "campaigns" / "march.yaml", capacity={"push": 5})
    sent, result = run(workspace, commit=True)
    assert "differ from the draft" in result.notes[-1]
    committed = snapshot(tmp_path / "lists" / "march")
    assert len(run(workspace, "next")[0]) == 50
    save(
        sent.assign(at="2026-03-02", what=sent["product"], via=sent.channel.str.upper())[["id", "at", "what", "via"]],
        tmp_path / "log.csv",
    )
    assert len(run(workspace, "next")[0]) == 50

    assert "already" in run(workspace, commit=True)[1].notes[-1]
    with pytest.raises(InputError, match="never overwritten"):
        run(workspace)
    assert snapshot(tmp_path / "lists" / "march") == committed
    (tmp_path / "ledger" / "march" / "ledger" / "assignments.parquet").write_bytes(b"")
    with pytest.raises(InputError, match=r"ledger/march/ledger/assignments\.parquet"):
        run(workspace, "next")


@pytest.mark.parametrize("can_swap", [True, False])
def test_a_new_draft_replaces_our_files_and_keeps_the_users(tmp_path, monkeypatch, can_swap):
    if not can_swap:
        monkeypatch.setattr(atomic, "_exchange", lambda *_: False)
    workspace, folder = company(tmp_path, numbered(20)), tmp_path / "lists" / "march"
    run(workspace)
    (folder / "notes.txt").write_text("mine")
    if not can_swap:
        folder.rename(folder.with_name(".march.previous"))  # as a process killed between two renames leaves it
    edit_yaml(tmp_path / "campaigns" / "march.yaml", format="xlsx")
    workspace.campaign("march", scores=tmp_path / "scores.csv")
    assert {path.name for path in folder.iterdir()} == {
        "sms.xlsx",
        "push.xlsx",
        "notes.txt",
        "manifest.json",
        "control",
        "ledger",
    }


def test_selected_and_empty_channels_in_a_scores_file(tmp_path):
    workspace = company(tmp_path, ["1"])
    save(
        {
            "ID": [1, 2, 3],
            "product": "A",
            "channel": None,
            "probability": [0.5, 0.5, 0.0001],
            "selected": ["yes", "no", "yes"],
        },
        tmp_path / "scores.csv",
    )
    sent, result = run(workspace)
    assert sent[["id", "channel"]].to_numpy().tolist() == [["1", "push"]]
    assert 'Skipped "b"' in result.notes[0]
    assert [workspace.why("march", id).products["a"][:11] for id in "123"] == ["sent", "outside the", "not chosen:"]
    assert "not among" in workspace.why("march", "4").story[0]


@pytest.mark.parametrize(
    ("campaign", "change", "message"),
    [
        ({"volume": {"a": {"min": 30}}}, None, "the minimum of a cannot be met within the customers"),
        (
            {"volume": {"a": {"min": 10}}, "capacity": {"sms": 3, "push": 3}},
            None,
            "capacity of push and the capacity of sms",
        ),
        ({"explore": 1, "capacity": {"sms": 1}}, None, "explore offers alone"),
        ({"capacity": {"smss": 1}}, None, 'Did you mean "sms"'),
        ({}, lambda scores: pd.concat([scores, scores[:2]]), "2 rows repeat"),
        ({}, lambda scores: scores.assign(probability=12), "has the probability 12"),
        ({}, lambda scores: scores.drop(columns="probability"), 'no column "probability"'),
    ],
)
def test_what_cannot_be_done_is_named(tmp_path, campaign, change, message):
    company(tmp_path, numbered(20), campaign)
    if change:
        save(change(pd.read_csv(tmp_path / "scores.csv")), tmp_path / "scores.csv")
    outcome = command("-C", tmp_path, "campaign", "march", "--scores", tmp_path / "scores.csv")
    assert outcome.exit_code == 2
    assert message in outcome.stderr


def test_from_the_models_it_matches_stored_scores_and_has_reasons(telecom):
    write_yaml(telecom.path / "products" / "books.yaml", {"margin": 1})
    edit_yaml(telecom.path / "campaigns" / "march.yaml", products=None, volume=None, budget=60)
    result = telecom.campaign("march")
    assert 'Skipped "books"' in result.notes[0]
    direct = pd.concat(map(pd.read_csv, result.lists))
    stored = pd.concat(map(pd.read_csv, telecom.campaign("march", scores=telecom.score(date="2026-03-01").path).lists))
    same = direct.merge(stored, on=["customer_id", "product", "channel", "probability", "expected_value"])
    assert len(same) > 0.99 * max(len(direct), len(stored))  # a few at the margin may fall either way

    telecom.campaign("march")
    listed = pd.read_csv(telecom.target_list("video", date="2026-03-01", share=1, out=telecom.path / "list.csv").path)
    both = direct.merge(listed, on=["customer_id", "product", "channel"])
    assert len(both) > 100
    assert both.reasons_x.equals(both.reasons_y)
    told = json.loads(command("-C", telecom.path, "why", "march", both.customer_id[0], "--json").stdout)
    assert both.reasons_x[0] in told["story"][0]


def test_parts_change_nothing_and_a_count_cuts_alike_in_scores_lists_and_campaigns(telecom, monkeypatch):
    edit_yaml(telecom.path / "products" / "video.yaml", cutoff={"top": 700})
    write_yaml(telecom.path / "campaigns" / "march.yaml", {"date": "2026-03-01", "explore": 0.05})
    path = telecom.path / "lists" / "march" / "ledger" / "assignments.parquet"
    whole, ledger = telecom.campaign("march"), pd.read_parquet(path)
    monkeypatch.setattr(partitions, "PART_CUSTOMERS", 1500)
    in_parts = telecom.campaign("march")
    pd.testing.assert_frame_equal(pd.read_parquet(path), ledger)
    for name, own in whole.outlook["products"].items():
        assert own["funnel"] == in_parts.outlook["products"][name]["funnel"]
        assert own["expected_recall"] == pytest.approx(in_parts.outlook["products"][name]["expected_recall"])

    scores = pd.read_parquet(telecom.score("video", date="2026-03-01").path)
    best = scores[scores.left_off.isna()].groupby("customer_id").probability.max().sort_values(ascending=False)
    top = set(scores.customer_id[scores.selected])
    assert len(top) == 700
    assert best[list(top)].min() == best.iloc[699]
    offers = (
        ledger[ledger["product"] == "video"]
        .rename(columns={"customer": "customer_id"})
        .merge(scores.drop(columns="inside_cutoff"), on=list(scores)[:3])
    )
    assert offers.inside_cutoff.nunique() == 2
    assert offers.inside_cutoff.equals(offers.selected)

    listed = pd.read_parquet(telecom.target_list("video", date="2026-03-01", out=telecom.path / "list.parquet").path)
    assert set(listed.customer_id) == top
    assert listed.probability.tolist() == best[:700].tolist()
    assert listed["rank"].tolist() == list(range(1, 701))


@pytest.mark.parametrize("customers", [40, 300])
def test_a_limit_on_one_channel_costs_no_control_their_offer(tmp_path, customers):
    workspace = company(tmp_path, numbered(customers), {"control": 0.3})
    run(workspace)
    unlimited = set(controls(workspace).id)
    edit_yaml(tmp_path / "campaigns" / "march.yaml", capacity={"sms": 3})
    sent, _ = run(workspace)
    assert set(controls(workspace).id) == unlimited == set(numbered(customers)) - set(sent.id)
