import numpy as np
import pandas as pd
import pytest

from propensity import InputError, Workspace
from propensity.evaluation.experiments import qini
from tests.support import edit_product, list_of, metrics_of, open_page, save, scores_of, table_workspace, write_yaml

UPLIFT = {"objective": "uplift", "treatment": {"column": "arm", "control": "no mail"}}


def experiment(rows, seed, differs=True):
    """The loyal buy anyway. Mail persuades the young, and a call the old."""
    draw = np.random.default_rng(seed)
    table = pd.DataFrame({"id": np.arange(rows), "loyal": draw.random(rows) < 0.3, "age": draw.integers(20, 80, rows)})
    table["arm"] = draw.choice(["No Mail", "Mail", "Call"], rows)
    effect = (
        np.select([table.arm == "Mail", table.arm == "Call"], [table.age < 35, table.age >= 65]) * ~table.loyal
        if differs
        else 0
    )
    return table.assign(y=draw.random(rows) < 0.05 + 0.4 * table.loyal + 0.25 * effect)


def test_qini_of_a_planted_ranking():
    rows = np.arange(40_000)
    treated, persuadable = rows % 2 == 0, rows < 10_000
    figures = qini({"best": -rows, "worst": rows}, treated, treated & persuadable, np.ones(40_000), rows)
    assert figures["average"]["value"] == pytest.approx(0.25)
    assert figures["rankings"]["best"]["area"]["value"] == pytest.approx(0.25 * (1 - 0.25) / 2, abs=1e-3)
    assert figures["rankings"]["best"]["deciles"]["value"] == pytest.approx([1, 1, 0.5, *[0] * 7], abs=1e-3)
    assert figures["advantage"]["low"] > 0


def test_the_list_takes_the_persuadable_each_in_the_arm_that_moves_them(tmp_path, browser):
    workspace = table_workspace(tmp_path, experiment(15_000, 1), {**UPLIFT, "margin": 10, "cost": 1.2}, id="id")
    workspace.build()
    fresh = experiment(2000, 2).drop(columns="y")
    scores = scores_of(workspace, fresh)
    assert set(scores.channel) == {"Call", "Mail"}
    assert scores.selected.equals(scores.uplift * 10 >= 1.2)
    listed = list_of(workspace, fresh)[0].astype({"id": int}).merge(fresh)
    persuadable = ~fresh.loyal & ((fresh.age < 35) | (fresh.age >= 65))
    assert listed.id.isin(fresh.id[persuadable]).mean() > 0.9 < fresh.id[persuadable].isin(listed.id).mean()
    assert ((listed.channel == "Mail") == (listed.age < 50)).mean() > 0.97
    assert listed.uplift.is_monotonic_decreasing
    assert listed.uplift.mean() == pytest.approx(0.25, abs=0.05)
    assert listed.reasons.str.startswith("age").mean() > 0.8
    findings = metrics_of(workspace)["uplift_findings"]
    assert ["is better than ranking by plain" in finding for finding in findings] == [True, True]
    page, faults = open_page(browser, tmp_path / "reports" / "offer" / "index.html")
    assert (faults, page.locator("#chart-qini1 svg").count()) == ([], 1)

    write_yaml(tmp_path / "campaigns" / "next.yaml", {"date": "2026-03-01", "control": 0})
    sent = pd.concat(map(pd.read_csv, workspace.campaign("next", scores=tmp_path / "scores.parquet").lists))
    np.testing.assert_allclose(sent.expected_value, sent.uplift * 10 - 1.2)
    assert set(sent.id) == set(listed.id)


def test_with_no_effect_the_report_says_so(tmp_path):
    workspace = table_workspace(tmp_path, experiment(6000, 1, differs=False), UPLIFT, id="id")
    assert "no clear effect" in workspace.build().products[0].verdict
    assert ["no better than" in finding for finding in metrics_of(workspace)["uplift_findings"]] == [True, True]


def test_without_controls_it_is_an_error_that_explains(built, telecom):
    for workspace, name in ((built, "offer"), (telecom, "video")):
        edit_product(workspace, name, objective="uplift")
        with pytest.raises(InputError, match="needs randomised controls"):
            workspace.build(name)


def test_the_ledgers_controls_train_an_uplift_model(tmp_path):
    people, draw = experiment(12_000, 1)[["id", "loyal", "age"]], np.random.default_rng(0)
    save(people, tmp_path / "people.csv")
    save(people[["id"]].assign(product="offer", channel="mail", probability=0.5), tmp_path / "scores.csv")
    write_yaml(tmp_path / "features" / "people.yaml", {"kind": "static", "path": "people.csv"})
    write_yaml(tmp_path / "products" / "offer.yaml", {"margin": 10, "repeat_after_days": 0})
    company = {"customer_id": "id", "channels": {"mail": {"cost": 1.2}}}
    write_yaml(tmp_path / "propensity.yaml", company)
    for name, day in {"march": "2026-03-01", "april": "2026-04-01"}.items():
        write_yaml(tmp_path / "campaigns" / f"{name}.yaml", {"date": day, "control": 0.5 * (name == "march")})
    workspace = Workspace(tmp_path)
    sent = pd.read_csv(workspace.campaign("march", scores=tmp_path / "scores.csv", commit=True).lists[0])
    buys = draw.random(len(people)) < 0.05 + 0.4 * people.loyal + 0.25 * (people.id.isin(sent.id) & (people.age < 35))
    save(people[buys].assign(at="2026-03-05")[["id", "at"]], tmp_path / "bought.csv")
    write_yaml(
        tmp_path / "propensity.yaml",
        company | {"purchases": {"path": "bought.csv", "time": "at", "complete_through": "2026-03-31"}},
    )
    edit_product(workspace, objective="uplift")
    workspace.build()
    april = pd.read_csv(workspace.campaign("april").lists[0]).merge(people)
    assert (april.age < 35).mean() > 0.9
    assert len(april) == pytest.approx((people.age < 35).sum(), rel=0.2)
