"""Campaigns and readouts on given scores, with every figure worked out by hand."""

import pandas as pd
import pytest

from propensity.specs.errors import InputError
from tests.goals.shop import LAPSE, words_of_buying
from tests.support import edit_product, edit_yaml, log_workspace, save, write_yaml

DAY = "2025-03-01"
IDS = [f"c{at}" for at in range(400)]
EARLIER = [(name, "2025-02-20", 10) for name in IDS] + [("gone", "2024-12-01", 10)]
COMPANY = {"channels": {"sms": {"cost": 1}}, "purchases": {"complete_through": "2025-03-31"}}


def workspace_with(folder, product, scores, **campaign):
    workspace = log_workspace(folder, None, EARLIER, product, COMPANY)
    write_yaml(folder / "campaigns" / "march.yaml", {"date": DAY, "control": 0} | campaign)
    save(pd.DataFrame({"product": "offer", "channel": "sms"} | scores), folder / "scores.csv")
    return workspace, folder / "scores.csv"


def test_a_lapse_is_worth_its_chance_times_the_save_rate_times_the_margin(tmp_path):
    given = {"id": ["c0", "c1", "c2", "gone"], "probability": [0.8, 0.3, 0.1, 0.99]}
    workspace, scores = workspace_with(tmp_path, LAPSE | {"margin": 50}, given)
    with pytest.raises(InputError, match="not what a contact gains"):
        workspace.campaign("march", scores=scores)

    edit_product(workspace, save_rate="10%")
    run = workspace.campaign("march", scores=scores)
    sent = pd.read_csv(run.lists[0]).set_index("id")
    assert sent.expected_value.to_dict() == pytest.approx({"c0": 3, "c1": 0.5})
    assert (run.outlook["expected_sales"], run.outlook["expected_profit"]) == pytest.approx((0.11, 3.5))
    assert "saved customers" in run.verdict
    assert "keeps 10% of leavers" in run.verdict
    assert workspace.why("march", "gone").products == {"offer": "not active"}
    assert run.outlook["products"]["offer"]["funnel"]["not active"] == 1


def test_a_lapse_with_no_value_is_left_out_by_name_and_with_one_it_competes(tmp_path):
    given = {"id": ["c0", "c0", "c1", "c1"], "product": ["offer", "tea"] * 2, "probability": [0.8, 0.3, 0.4, 0.3]}
    workspace, scores = workspace_with(tmp_path, LAPSE | {"margin": 50}, given)
    write_yaml(tmp_path / "products" / "tea.yaml", {"margin": 10, "repeat_after_days": 0})
    run = workspace.campaign("march", scores=scores)
    assert pd.read_csv(run.lists[0])["product"].tolist() == ["tea", "tea"]
    assert any(note.startswith('Skipped "offer"') for note in run.notes)

    edit_product(workspace, save_rate=0.1)
    sent = pd.read_csv(workspace.campaign("march", scores=scores).lists[0]).set_index("id")
    assert sent["product"].to_dict() == {"c0": "offer", "c1": "tea"}
    assert sent.uplift.dropna().to_dict() == pytest.approx({"c0": 0.08})


def test_a_campaign_prefers_the_large_basket(tmp_path):
    given = {"id": IDS[:3], "probability": [0.5, 0.2, 0.4], "expected_spend": [10, 100, 20]}
    product = {"margin": {"share_of_spend": "30%"}, "repeat_after_days": 0}
    workspace, scores = workspace_with(tmp_path, product, given, budget=2)
    run = workspace.campaign("march", scores=scores)
    sent = pd.read_csv(run.lists[0])
    assert (sent.id.tolist(), sent.expected_spend.tolist()) == (["c1", "c2"], [100, 20])
    assert sent.expected_value.tolist() == pytest.approx([5, 1.4])
    assert run.outlook["expected_sales"] == pytest.approx(0.6)
    assert run.outlook["budget_curve"][-1] == pytest.approx(
        {"cost": 3, "expected_sales": 1.1, "expected_profit": 6.9}, 0.02
    )

    save(pd.read_csv(scores).assign(expected_spend=[10, None, 20]), scores)
    with pytest.raises(InputError, match='"c1" has an expected_spend that is empty'):
        workspace.campaign("march", scores=scores)
    save(pd.read_csv(scores).drop(columns="expected_spend"), scores)
    with pytest.raises(InputError, match="expected_spend"):
        workspace.campaign("march", scores=scores)


def test_a_readout_counts_those_who_stayed_and_what_they_spent(tmp_path):
    given = {"id": IDS, "probability": 0.7, "expected_spend": 100}
    product = LAPSE | {"margin": {"share_of_spend": 0.5}, "save_rate": 0.2}
    workspace, scores = workspace_with(tmp_path, product, given, control=0.5)
    sent = pd.read_csv(workspace.campaign("march", scores=scores, commit=True).lists[0]).id.tolist()
    held = sorted(set(IDS) - set(sent))
    later = [(name, "2025-03-30", 60) for name in sent[:120]] + [(name, "2025-03-01", 40) for name in held[:50]]
    later += [(sent[0], "2025-03-30", -20), (sent[-1], "2025-03-31", 999)]
    save(pd.DataFrame(EARLIER + later, columns=["id", "at", "amount"]), tmp_path / "purchases.csv")

    readout = workspace.readout("march")
    figures, fall = readout.products["offer"], 120 / len(sent) - 50 / len(held)
    assert (figures["uplift"], figures["predicted_rate"]) == pytest.approx((fall, 0.3))
    assert figures["save_rate"] == pytest.approx(fall / (1 - 50 / len(held)))
    extra_spend = 120 * 60 - 20 - 50 * 40 * len(sent) / len(held)
    assert figures["incremental_profit"] == pytest.approx(0.5 * extra_spend - len(sent))
    assert figures["incremental_profit_low"] < figures["incremental_profit"] < figures["incremental_profit_high"]
    assert readout.verdict.startswith("It worked")
    assert "saved customers" in readout.verdict
    assert words_of_buying(readout.report) == []

    edit_yaml(
        tmp_path / "propensity.yaml",
        purchases={"path": "purchases.csv", "time": "at", "complete_through": "2025-03-29"},
    )
    assert not workspace.readout("march").ready
