import json
import re

import numpy as np
import pyarrow as pa
import pytest
from scipy.stats import binomtest
from sklearn import metrics as reference

from propensity.dataset.sample import Sample
from propensity.evaluation.levels import Movement
from propensity.model import files
from propensity.model.features import encode
from propensity.monitoring.live import live_quality
from propensity.registry import publish
from propensity.reporting.brief import brief_of
from propensity.reporting.figures import Summary
from propensity.reporting.health import health_checks
from propensity.reporting.pages import write_index
from propensity.reporting.verdict import percent
from propensity.store.layout import Layout
from tests.support import contacts, edit_product, list_of, metrics_of, open_page, scores_of, table_workspace, write_yaml


def test_the_explorer_and_the_tables_show_the_figures_of_metrics_json(browser, telecom):
    metrics = metrics_of(telecom, "roaming")
    page, faults = open_page(browser, telecom.path / "reports" / "roaming" / "index.html")
    assert page.inner_text(".verdict") == metrics["verdict"]
    assert page.locator(".checks li").count() == 7
    assert all(f"{metrics[split]['roc_auc']:.3f}" in page.inner_text("#figures") for split in ("test", "oot"))
    assert "cutoff" in page.inner_text("#chart-gains")

    def shown(figure):
        return page.inner_text(f"[data-figure={figure}]")

    cutoff = metrics["cutoff"]
    assert f"top {shown('share')} and keep {shown('recall')} of sales: {shown('lift')} times" in metrics["verdict"]
    assert shown("sales_range") == "{:,.0f} to {:,.0f}".format(*cutoff["expected_sales_range"])
    assert shown("yaml") == f"cutoff: {{share: {cutoff['share']:.3g}}}"
    page.fill("#depth", "25")
    quarter = metrics["depths"][24]
    assert [shown(name) for name in ("recall", "profit")] == [
        percent(quarter["recall"]),
        f"{quarter['expected_profit']:,.0f} EUR",
    ]
    assert shown("yaml") == "cutoff: {share: 0.25}"
    drawn = page.inner_html("#chart-gains")
    page.select_option("#channel", "sms")
    page.wait_for_function("drawn => document.getElementById('chart-gains').innerHTML != drawn", arg=drawn)
    assert faults == []


def test_the_index_sorts_and_keeps_a_failure_in_view(browser, telecom):
    write_yaml(telecom.path / "products" / "absent.yaml", {})
    telecom.build(), telecom.build("video")
    page, _ = open_page(browser, telecom.path / "reports" / "index.html")
    assert "failed" in page.inner_text("tbody tr")
    by_auc = sorted(["roaming", "video"], key=lambda name: metrics_of(telecom, name)["test"]["roc_auc"])
    for expected in (by_auc[1], by_auc[0]):
        page.click("text=AUC")
        assert page.locator("tbody a").last.get_attribute("href").startswith(expected)


def test_reported_figures_agree_with_scikit_learn(built):
    held, test = files.load_evidence(built.path / "models" / "offer" / "v1").held_out, metrics_of(built)["test"]
    for name, metric in {
        "roc_auc": reference.roc_auc_score,
        "pr_auc": reference.average_precision_score,
        "brier": reference.brier_score_loss,
    }.items():
        assert test[name] == pytest.approx(metric(held.labels, held.probabilities, sample_weight=held.weights))
    false_positives, recalls, _ = reference.roc_curve(held.labels, held.probabilities, sample_weight=held.weights)
    np.testing.assert_allclose(
        np.interp(test["curve"]["false_positive_rate"], false_positives + np.arange(len(recalls)) * 1e-12, recalls),
        test["curve"]["recall"],
        atol=0.02,
    )
    assert sum(channel["positives"] for channel in test["channels"].values()) == test["positives"]


def test_explanations_find_what_was_planted_and_add_up(built):
    metrics = metrics_of(built)
    income = next(feature for feature in metrics["explanations"] if feature["name"] == "income")
    assert income["dependence"] == sorted(income["dependence"])
    assert income["actual"][-1] == pytest.approx(income["predicted"][-1], rel=0.15)
    for kind in ("model_importance", "permutation_importance", "shap_importance"):
        assert max(metrics[kind], key=metrics[kind].get) == "income"
    assert [check["passed"] for check in metrics["health"]] == [True, True, True, None, True, True, None]

    model, fresh = files.load_model(built.path / "models" / "offer" / "v1"), contacts(200, 2)
    table = pa.table(
        {
            name: pa.array(fresh[name], pa.float32() if fresh[name].dtype.kind in "if" else pa.string())
            for name in metrics["features"]
        }
    )
    log_odds = (
        model.contributions(encode(model.features, table, None)[0]).sum(axis=1, dtype=float) + model.ensemble.average
    )
    explained = model.calibration.probabilities(log_odds, model.channel_positions(table["channel"]))
    np.testing.assert_allclose(explained, scores_of(built, fresh).probability, rtol=1e-4)


@pytest.mark.parametrize(("rule", "passed"), [(0.6, True), (0.68, None), (0.7, False)])
def test_a_lead_over_the_simple_rule_that_may_be_chance_is_not_green(built, rule, passed):
    metrics = metrics_of(built)
    metrics["test"]["roc_auc"] = 0.7
    metrics["test"]["intervals"]["roc_auc"] = (0.65, 0.75)
    metrics["simple_rule"]["roc_auc"] = rule
    checks = {check.check: check.passed for check in health_checks(Summary.model_validate(metrics))}
    assert checks["Better than a simple rule"] is passed


@pytest.mark.parametrize(("real", "passed"), [(0.117, True), (0.125, False), (0.075, False)])
def test_the_report_calls_a_level_wrong_where_the_monitor_would(built, real, passed):
    metrics = metrics_of(built)
    metrics["test"] |= {"channels": {}, "rows": 100_000, "mean_probability": 0.1, "response_rate": real}
    checks = {check.check: check.passed for check in health_checks(Summary.model_validate(metrics))}
    assert checks["Calibrated in each channel"] is passed
    labels = np.arange(100_000) < 100_000 * real
    ones, numbers = np.ones(100_000), np.arange(100_000)
    live = live_quality(0.1 * ones, Sample(labels, ones, 0 * numbers, numbers % 100, numbers, ones))
    assert live.is_miscalibrated is not passed


def test_a_failure_to_draw_never_loses_the_model(tmp_path, monkeypatch):
    workspace = table_workspace(tmp_path, contacts(1200, 1), id="id")
    with monkeypatch.context() as patched:
        patched.setattr(publish, "write_product_page", lambda *_: 1 / 0)
        assert "could not be drawn" in workspace.build().products[0].warnings[0]
    assert len(scores_of(workspace, contacts(10, 2))) == 10
    again = workspace.build().products[0]
    assert (again.status, again.report.exists()) == ("unchanged", True)


def test_a_changed_cutoff_shows_without_retraining(built):
    edit_product(built, cutoff={"profit": True}, margin=10, cost=1)
    built.build()
    metrics = json.loads((built.path / "reports" / "offer" / "metrics.json").read_bytes())
    assert (metrics["version"], metrics["cutoff"]["threshold"]) == (1, 0.1)
    assert metrics["test"]["curve"]["profit"][-1] == pytest.approx(
        12_000 * (10 * metrics["test"]["response_rate"] - 1), rel=1e-4
    )


def test_users_text_stays_text(browser, tmp_path):
    script = "</script><script>alert(1)</script>"
    past = contacts(1500, 1).rename(columns={"income": script}).replace({"gold": script, "sms": script})
    table_workspace(tmp_path, past, {"title": script}, id="id", channel="channel").build()
    for name in ("index.html", "offer/index.html"):
        page, faults = open_page(browser, tmp_path / "reports" / name)
        assert faults == []
        assert script in page.inner_text("main")


def test_currency_and_labels_reach_the_page_and_the_reasons_without_retraining(built):
    write_yaml(built.path / "propensity.yaml", {"currency": "£", "labels": {"income": "Yearly pay"}})
    edit_product(built, margin=10, cost=0.5)
    assert built.build().products[0].status == "unchanged"
    cutoff = metrics_of(built)["cutoff"]
    brief = (built.path / "reports" / "offer" / "index.html").read_text(encoding="utf-8").partition("</section>")[0]
    assert cutoff["cost"] == pytest.approx(0.5 * cutoff["contacts"], abs=0.5)
    assert sum(cutoff["contacts_by_channel"].values()) == cutoff["contacts"]
    assert f"£{cutoff['cost']:,.0f} in all, or £0.50 for a contact" in brief
    assert re.search(r"<b>Yearly pay.</b> \d+% bought where it is highest", brief)
    assert re.search(
        r"Yearly pay: [\d.]+ \(most customers: \S+ or less\)", list_of(built, contacts(300, 2))[0].reasons[0]
    )


def test_a_channel_that_is_not_offered_has_no_cost(built):
    write_yaml(built.path / "propensity.yaml", {"channels": {"sms": {"cost": 0.2}, "email": {"cost": 9}}})
    edit_product(built, margin=10, channels=["sms"])
    built.build()
    metrics = metrics_of(built)
    channels = metrics["test"]["channels"]
    assert [name for name, figures in channels.items() if figures["curve"].get("profit")] == ["sms"]
    assert metrics["cutoff"]["cost"] == pytest.approx(0.2 * metrics["cutoff"]["contacts"], abs=0.2)


def test_a_range_never_has_more_sales_than_contacts(built, monkeypatch):
    wild = Movement(spread=1.5).sales_range
    monkeypatch.setattr(Movement, "sales_range", lambda _, expected, contacts: wild(expected, contacts))
    edit_product(built, margin=10)
    built.build()
    room = [depth["contacts"] - depth["expected_sales_range"][1] for depth in metrics_of(built)["depths"]]
    assert min(room) == pytest.approx(0, abs=0.5)


def test_error_bars_are_those_of_the_rows_in_each_group(built):
    test = metrics_of(built)["test"]
    groups, rows = test["calibration"], test["rows"] / 10
    best = binomtest(round(groups["actual"][0] * rows), round(rows)).proportion_ci(method="wilson")
    assert (groups["low"][0], groups["high"][0]) == pytest.approx((best.low, best.high), abs=0.01)


def test_the_index_and_the_first_page_show_a_leak(built):
    metrics = metrics_of(built)
    metrics["suspects"] = [{"column": "income", "auc": 0.9, "finding": "knows the answer", "stops": False}]
    metrics["warnings"] = ["Suspected leak: income."]
    layout = Layout(built.path)
    (layout.reports / "offer" / "metrics.json").write_text(json.dumps(metrics), encoding="utf-8")
    assert '<div class="warning">Suspected leak: income.</div>' in write_index(layout).read_text(encoding="utf-8")
    assert '"Income" may be known only after the contact' in brief_of(Summary.model_validate(metrics), None).alarm
