"""Products with few or no sales."""

import shutil
from datetime import date

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from propensity import InputError, Workspace
from tests.shop import shop
from tests.support import edit_product, edit_yaml, metrics_of, open_page, save, write_yaml

TODAY = "2025-07-01"
CUSTOMERS = 1200


@pytest.fixture(scope="module")
def launched_once(tmp_path_factory):
    """`offer` has never been sold, and is like two items of the shelf that every fourth customer keeps to."""
    workspace, log = shop(tmp_path_factory.mktemp("launch"), customers=CUSTOMERS, days=181)
    write_yaml(workspace.path / "products" / "pair.yaml", {"codes": ["i10", "i11"], "repeat_after_days": 0})
    write_yaml(workspace.path / "products" / "offer.yaml", {"like": ["pair", "I12"], "margin": 5, "cost": 0.01})
    workspace.build("offer")
    return workspace, log


@pytest.fixture
def launched(launched_once, tmp_path):
    return Workspace(shutil.copytree(launched_once[0].path, tmp_path / "shop")), launched_once[1]


def sell(workspace, log, buyers, months):
    days = [date(2025, months[at % len(months)], 10) for at in range(len(buyers))]
    save(pd.concat([log, pd.DataFrame({"id": buyers, "at": days, "item": "offer"})]), workspace.path / "log.parquet")


def scores(workspace):
    return workspace.score("offer", date=TODAY).to_pandas().astype({"id": int})


def test_with_no_sales_it_takes_the_ranking_and_level_of_the_products_that_it_is_like(launched):
    workspace, log = launched
    scored = scores(workspace)
    assert roc_auc_score(scored.id % 4 == 1, scored.probability) > 0.95
    in_june = log[(log["at"] >= date(2025, 6, 1)) & log["item"].isin(["i10", "i11", "i12"])]
    assert scored.probability.sum() == pytest.approx(len(in_june) / 2, rel=0.25)
    assert scored.selected[scored.id % 4 == 1].mean() > 0.98
    assert scored.selected.mean() < 0.9
    assert "borrowed" in workspace.target_list("offer", date=TODAY).notes[0]
    assert ">borrowed<" in (workspace.path / "reports" / "index.html").read_text()


def test_the_report_says_that_it_borrows_and_promises_nothing(launched, browser):
    workspace, _ = launched
    metrics = metrics_of(workspace)
    assert metrics["borrowed"]["like"] == ["pair", "I12"]
    assert metrics["cutoff"]["confidence"] is None
    assert not metrics["cutoff"].get("recall_interval")
    low, high = metrics["cutoff"]["expected_sales_range"]
    assert high > 8 * low
    page, faults = open_page(browser, workspace.path / "reports" / "offer" / "index.html")
    text = page.inner_text("body")
    assert not faults
    assert "Every figure here is borrowed from pair and I12" in text
    assert "promises no share of sales" in text
    for promise in ("confidence", "Nine times in ten", "Tried on customers"):
        assert promise not in text


def test_a_campaign_explores_below_the_borrowed_cutoff(launched):
    workspace, _ = launched
    write_yaml(workspace.path / "campaigns" / "trial.yaml", {"date": TODAY, "products": ["offer"], "explore": 0.2})
    inside = scores(workspace).set_index("id").inside_cutoff
    workspace.campaign("trial", commit=True)
    offers = pd.read_parquet(next(workspace.path.glob("ledger/trial/**/*.parquet")))
    assert (~inside[offers.customer[offers.arm == "explore"].astype(int)]).sum() > 10


def test_its_own_sales_correct_the_borrowed_level_and_then_its_own_model_takes_over(launched):
    workspace, log = launched
    borrowed_sales = scores(workspace).probability.sum()
    sell(workspace, log, np.arange(2, 120, 4), months=[4, 5, 6])  # ten a month, and to another shelf's customers
    assert workspace.build("offer").products[0].champion == 2
    scored = scores(workspace)
    assert metrics_of(workspace)["borrowed"]["responders"] == 30
    assert 9 < scored.probability.sum() < 12 < borrowed_sales / 3
    by_shelf = scored.groupby(scored.id % 4).probability.mean()
    assert by_shelf[2] > 1.5 * by_shelf[[0, 3]].max()

    sell(workspace, log, np.arange(2, 600, 4), months=[2, 3, 4, 5, 6])
    assert workspace.build("offer").products[0].champion == 3
    metrics = metrics_of(workspace)
    assert not metrics.get("borrowed")
    assert metrics["cutoff"]["confidence"] == 0.9

    sell(workspace, log, np.arange(2, 40, 4), months=[4, 5, 6])  # an export that has lost rows
    assert workspace.build("offer").products[0].champion == 3


def test_the_monitor_asks_for_a_build_once_sales_arrive(launched):
    workspace, log = launched
    july = log[log["at"] <= date(2025, 1, 31)].assign(at=date(2025, 7, 31))
    sell(workspace, pd.concat([log, july]), [1, 5, 9], months=[7])
    (checked,) = workspace.monitor("offer").products
    assert checked.verdict == "retrain"
    assert "3 new sales" in checked.reasons[0]


def test_a_product_that_was_never_promoted_borrows_the_response_to_other_contacts_and_their_spend(launched):
    workspace, log = launched
    sent = pd.DataFrame({"id": range(1000), "at": date(2025, 6, 1), "item": "i12", "channel": "sms"})
    save(sent, workspace.path / "sent.parquet")
    log = pd.concat([log[log["item"] != "i12"], sent[:80].assign(at=date(2025, 6, 3))[log.columns]])
    save(log.assign(paid=np.where(log["item"] == "i12", 40.0, 1.0)), workspace.path / "log.parquet")
    edit_yaml(
        workspace.path / "propensity.yaml",
        purchases={"path": "log.parquet", "time": "at", "product": "item", "amount": "paid"},
        contacts={"path": "sent.parquet", "time": "at", "product": "item", "channel": "channel"},
    )
    save({"id": range(CUSTOMERS), "area": "city"}, workspace.path / "homes.csv")
    write_yaml(workspace.path / "features" / "homes.yaml", {"path": "homes.csv", "kind": "static"})
    edit_product(workspace, like=["i12"], margin={"share_of_spend": 0.3})
    workspace.build("offer")
    scored = scores(workspace)
    assert scored.probability.mean() == pytest.approx(0.08, rel=0.05)
    assert scored.expected_spend.to_numpy() == pytest.approx(40)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"like": []}, r'never has the code "offer".*`like:`'),
        ({"like": ["piar"]}, r'`like:` has "piar", which nobody has bought. Did you mean "pair"'),
        ({"affinity": "none"}, "`like:` borrows from the catalogue model"),
    ],
)
def test_with_nothing_to_borrow_from_it_says_what_to_do(launched, changes, message):
    edit_product(launched[0], **changes)
    with pytest.raises(InputError, match=message):
        launched[0].build("offer")


def test_a_backtest_judges_a_launch_from_its_own_first_month(launched):
    workspace, log = launched
    sell(workspace, log, np.arange(1, 400, 4), months=[6])
    (period,) = workspace.backtest("offer", periods=1).products["offer"].periods
    assert (period.date, period.last_date, period.sales) == ("2025-06-01", "2025-06-01", 100)
    assert period.roc_auc > 0.8
    assert period.promised_recall is None
