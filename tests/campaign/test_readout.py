import json
from datetime import date, timedelta

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from propensity import InputError, Workspace
from propensity.evaluation.experiments import holm, mean_difference, rate_difference, share_p_value
from tests.support import command, edit_yaml, save, write_yaml


def test_the_interval_matches_newcombes_worked_example():
    result = rate_difference(56, 70, 48, 80)
    assert (result["uplift_low"], result["uplift_high"]) == pytest.approx((0.0524, 0.3339), abs=1e-4)


@pytest.mark.parametrize(
    ("rate", "rows", "controls"), [(0.001, 90_000, 10_000), (0.001, 20_000, 20_000), (0.1, 2_000, 300)]
)
def test_with_no_effect_about_95_percent_of_intervals_cover_zero(rate, rows, controls):
    draw = np.random.default_rng(0)
    result = [
        rate_difference(draw.binomial(rows, rate), rows, draw.binomial(controls, rate), controls) for _ in range(3000)
    ]
    assert 0.935 < np.mean([figures["uplift_low"] <= 0 <= figures["uplift_high"] for figures in result]) < 0.97


def test_money_and_arm_sizes_agree_with_scipy_and_holm_with_its_definition():
    draw = np.random.default_rng(0)
    one, other = draw.exponential(2, 300), draw.exponential(1.5, 120)
    result, welch = mean_difference(one, other), stats.ttest_ind(one, other, equal_var=False)
    assert (result["uplift_low"], result["uplift_high"], result["p_value"]) == pytest.approx(
        (*welch.confidence_interval(), welch.pvalue)
    )
    assert share_p_value(460, 1000, 0.5) == pytest.approx(stats.binomtest(460, 1000).pvalue)
    assert holm([0.04, 0.01, 0.03]) == pytest.approx([0.06, 0.03, 0.06])


def test_an_experiment_from_a_table(tmp_path):
    arms = ["None"] * 1000 + ["Mail "] * 500 + ["mail"] * 500 + ["Call"] * 800 + ["Tiny"] * 3
    bought = ["yes"] * 50 + ["no"] * 950 + ["yes"] * 120 + ["no"] * 880 + ["yes"] * 44 + ["no"] * 759
    path = save(
        {"Arm": arms, "bought": bought, "spend": [12.5 * (value == "yes") for value in bought]}, tmp_path / "test.csv"
    )
    result = json.loads(
        command("readout", "--table", path, "--arm", "arm", "--control", "none", "--outcome", "bought", "--json").stdout
    )
    assert {name: (figures["rows"], figures["rate"]) for name, figures in result["arms"].items()} == {
        "Call": (800, 0.055),
        "Mail": (1000, 0.12),
        "None": (1000, 0.05),
        "Tiny": (3, 0),
    }
    assert [result["arms"][name]["conclusion"] for name in ("Mail", "Call")] == ["it worked", "no clear effect"]
    assert '"Call" has 800 rows' in result["warnings"][0]
    money = Workspace().read_experiment(path, arm="arm", control="None", outcome="spend")
    assert money.arms["Mail"]["uplift"] == pytest.approx(12.5 * 0.07)
    with pytest.raises(InputError, match='Did you mean "None"'):
        Workspace().read_experiment(path, arm="arm", control="Nobe", outcome="spend")


def sent_campaign(folder, customers):
    """Product a is bought by 10% anyway and 20% when contacted, inside its cutoff; b by 10% either way."""
    ids, draw = np.arange(customers), np.random.default_rng(0)
    scores = pd.DataFrame(
        {
            "id": ids,
            "product": np.where(ids % 2, "a", "b"),
            "channel": "sms",
            "probability": 0.2,
            "selected": ids % 8 > 1,
        }
    )
    save(scores, folder / "scores.csv")
    for name in "ab":
        write_yaml(folder / "products" / f"{name}.yaml", {"margin": 10, "response_days": 14})
    write_yaml(folder / "campaigns" / "march.yaml", {"date": "2026-03-01", "control": 0.3, "explore": 0.3})
    write_yaml(folder / "propensity.yaml", {"customer_id": "id", "channels": {"sms": {"cost": 0.5}}})
    workspace = Workspace(folder)
    with pytest.raises(InputError, match="not committed"):
        workspace.readout("march")
    sent = pd.read_csv(workspace.campaign("march", scores=folder / "scores.csv", commit=True).lists[0])
    chance = np.where(scores.selected, 0.1 + 0.1 * (scores.id.isin(sent.id) & (scores["product"] == "a")), 0.1)
    sales = scores[draw.random(customers) < chance].assign(
        at=lambda rows: [date(2026, 3, 1) + timedelta(int(d)) for d in draw.integers(0, 15, len(rows))]
    )
    outside = scores.assign(at=np.where(ids % 3, date(2026, 2, 28), date(2026, 3, 16)))
    save(pd.concat([sales, outside])[["id", "product", "at"]], folder / "bought.csv")
    edit_yaml(folder / "propensity.yaml", purchases={"path": "bought.csv", "time": "at", "product": "product"})
    return workspace


def test_a_campaign_is_read_as_it_was_assigned(tmp_path):
    workspace = sent_campaign(tmp_path, 40_000)
    result = workspace.readout("march")
    a, b = result.products["a"], result.products["b"]
    assert (a["conclusion"], b["conclusion"], result.warnings) == ("it worked", "no clear effect", [])
    assert a["uplift"] == pytest.approx(0.1, abs=0.02)
    assert a["uplift_high"] - a["uplift_low"] == pytest.approx(0.026, abs=0.003)
    assert a["predicted_rate"] == pytest.approx(0.2)
    assert a["incremental_profit"] == pytest.approx(a["rows"] * (10 * a["uplift"] - 0.5))
    assert a["channels"]["sms"]["rows"] == a["rows"]
    assert a["achieved_recall_low"] < 0.75 * 0.2 / (0.75 * 0.2 + 0.25 * 0.1) < a["achieved_recall_high"]
    assert result.overall["incremental_profit"] == pytest.approx(a["incremental_profit"] + b["incremental_profit"])

    edit_yaml(
        tmp_path / "propensity.yaml",
        purchases={"path": "bought.csv", "time": "at", "product": "product", "complete_through": "2026-03-14"},
    )
    early = workspace.readout("march")
    assert (early.ready, early.come_back_on, early.products, early.overall) == (False, "2026-03-16", {}, None)


def test_a_small_campaign_is_too_few_to_tell(tmp_path):
    result = sent_campaign(tmp_path, 100).readout("march")
    assert result.verdict.startswith("Too few to tell")
    assert result.products["a"]["achieved_recall"] is None


def test_a_readout_counts_the_controls_who_were_contacted_anyway(tmp_path):
    workspace = sent_campaign(tmp_path, 400)
    held = pd.read_csv(tmp_path / "lists" / "march" / "control" / "held_out.csv").query("product == 'a'").id.tolist()
    treated = pd.read_csv(tmp_path / "lists" / "march" / "sms.csv").id.tolist()
    inside = [(held[0], "03-01", "a"), (held[0], "03-02", "a"), (held[1], "03-15", "A")]
    harmless = [(held[2], "02-28", "a"), (held[3], "03-16", "a"), (held[4], "03-02", "b"), (treated[0], "03-01", "a")]
    edit_yaml(tmp_path / "propensity.yaml", contacts={"path": "log.csv", "time": "at", "product": "product"})

    def warnings(rows):
        save([{"id": id, "at": f"2026-{day}", "product": product} for id, day, product in rows], tmp_path / "log.csv")
        return workspace.readout("march").warnings

    assert "It is not known" in workspace.readout("march").warnings[0]
    assert warnings(harmless) == []
    [warning] = warnings(inside + harmless)
    assert f'2 of the {len(held)} controls for "a"' in warning
