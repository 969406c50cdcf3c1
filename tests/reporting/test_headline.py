"""The headline is about the list that would be sent now."""

import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from propensity import Workspace
from propensity.model import files
from propensity.model.cut_model import make_cut_model
from propensity.reporting.health import health_checks
from propensity.reporting.pages import write_product_page
from propensity.reporting.summary import summarise
from propensity.store.layout import Layout
from tests.support import edit_product, metrics_of, save, scores_of, table_workspace, write_yaml


def summary_of(workspace, name, **changes):
    layout, folder = Layout(workspace.path), workspace.path / "models" / name / "v1"
    product = layout.product(name).model_copy(update=changes)
    cut_model = make_cut_model(name, 1, files.load_model(folder), product, layout.company)
    return summarise(cut_model, files.load_evidence(folder), product, layout.company)


@pytest.mark.parametrize("cutoff", [{"recall": 0.7}, {"top": 300}, {"profit": True}])
def test_from_logs_it_is_the_list_of_the_day_after_the_log_ends(telecom, cutoff):
    edit_product(telecom, "roaming", cutoff=cutoff)
    summary = summary_of(telecom, "roaming")
    headline = summary.cutoff
    listed = telecom.target_list("roaming", date=headline.date, out=telecom.path / "list.csv")
    assert headline.share == pytest.approx(listed.rows / listed.candidates, abs=0.02)
    assert headline.recall == pytest.approx(summary.oot.recall)
    at_random = listed.candidates / headline.candidates  # opt-outs take some
    if "top" not in cutoff:
        assert headline.expected_sales * at_random == pytest.approx(listed.expected_responses, rel=0.1)
    assert [figures.recall for figures in summary.depths if figures.share == headline.share] == [headline.recall]


def test_sales_with_no_contact_log_are_never_called_profit(telecom):
    summary = summary_of(telecom, "roaming", contacts=None)
    assert "buy anyway" in summary.verdict
    assert summary.cutoff.expected_sales > 0
    assert (summary.cutoff.expected_profit, summary.oot.curve.profit) == (None, None)
    page = write_product_page(Layout(telecom.path), summary, telecom.path / "page.html").read_text(encoding="utf-8")
    assert "not what a campaign earns" in page
    assert 'data-figure="profit"' not in page


def test_a_check_on_too_few_responders_is_not_green(telecom):
    summary = summary_of(telecom, "roaming")
    thin = {
        name: getattr(summary, name).model_copy(update={"positives": 9, "channels": {}}) for name in ("test", "oot")
    }
    passed = {check.check: check.passed for check in health_checks(summary.model_copy(update=thin))}
    assert (passed["Holds out of time"], passed["Not overfitted"]) == (None, None)
    assert passed["Calibrated in each channel"] is not True


def month(number, level, size=2000):
    """Its customers, with their true chances. `boom` gives away the month, as a price index would."""
    draw = np.random.default_rng(number)
    rows = pd.DataFrame({"id": np.arange(size) + 2000 * number, "x": draw.normal(size=size).round(3)})
    chances = 1 / (1 + np.exp(-level - rows.x.to_numpy()))
    return rows.assign(boom=int(level > -2), day=f"2025-{number:02}-01", y=draw.random(size) < chances), chances


@pytest.mark.parametrize("roles", [{"date": "day"}, {"ordered": True}], ids=["unforeseen", "learnt"])
def test_after_a_jump_in_response_the_level_follows_and_the_cutoff_still_cuts(tmp_path, roles):
    past = pd.concat(month(number, -3 if number < 6 else -1.8)[0] for number in range(1, 7))
    unused = "boom" if "date" in roles else "day"
    workspace = table_workspace(tmp_path, past.drop(columns=unused), {"cutoff": {"recall": 0.8}}, id="id", **roles)
    workspace.build()
    following, chances = month(7, -1.8, 20_000)
    scores, headline = scores_of(workspace, following.drop(columns="y")), metrics_of(workspace)["cutoff"]
    assert scores.probability.mean() == pytest.approx(chances.mean(), rel=0.12)
    assert scores.selected.mean() == pytest.approx(headline["share"], abs=0.035)  # 3 standard errors
    assert 0.79 < chances[scores.selected].sum() / chances.sum() < 0.88
    low, high = headline["expected_sales_range"]
    assert low < 0.75 * headline["expected_sales"] < 1.3 * headline["expected_sales"] < high  # it has been seen to move


def test_for_holdings_it_is_the_list_of_non_owners_and_promises_no_sales(tmp_path):
    draw = np.random.default_rng(0)
    rows = pd.DataFrame({"id": np.arange(2500), "age": draw.normal(size=2500).round(2)})
    owned = {"current": 0.9, "loan": 1 / (1 + np.exp(1.7 - 0.8 * rows.age)), "card": 0.2, "savings": 0.2}
    save(rows.assign(**{name: draw.binomial(1, chance, 2500) for name, chance in owned.items()}), tmp_path / "own.csv")
    holdings = {"path": "own.csv", "products": list(owned)}
    write_yaml(tmp_path / "propensity.yaml", {"customer_id": "id", "holdings": holdings})
    write_yaml(tmp_path / "products" / "loan.yaml", {"margin": 50, "cost": 1})
    workspace = Workspace(tmp_path)
    workspace.build("loan")
    metrics, listed = metrics_of(workspace, "loan"), workspace.target_list("loan", out=tmp_path / "list.csv")
    assert (metrics["cutoff"]["contacts"], metrics["cutoff"]["candidates"]) == (listed.rows, listed.candidates)
    assert not re.search("sales|respon", metrics["verdict"])
    assert not {"expected_sales", "expected_profit"} & {key for row in metrics["depths"] for key in row}


def test_a_version_of_the_first_release_still_has_a_headline(tmp_path):
    stored = Workspace(shutil.copytree(Path(__file__).parents[1] / "fixtures" / "format_1", tmp_path / "stored"))
    summary = summary_of(stored, "offer")
    scores = pd.read_csv(stored.path / "scores.csv")
    assert not summary.knows_latest_customers
    assert summary.cutoff.share == pytest.approx(scores.selected.mean(), abs=0.1)
    low, high = summary.cutoff.expected_sales_range
    assert 0 < low < summary.cutoff.expected_sales < high
    assert summary.verdict in write_product_page(Layout(stored.path), summary, tmp_path / "page.html").read_text(
        "utf-8"
    )
