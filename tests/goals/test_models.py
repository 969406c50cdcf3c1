"""Models of a planted lapse and planted baskets, through every command."""

import shutil

import numpy as np
import pandas as pd
import pytest

from propensity import Workspace
from propensity.dataset.sample import Sample
from propensity.model.features import Feature
from propensity.specs.errors import InputError, LateDataError
from propensity.training.encoding import Encoded
from propensity.training.spend import fit_spend
from tests.goals.shop import BASKETS, DAY, LAPSE, customers_and_purchases, open_shop, words_of_buying
from tests.support import dataset_of, edit_product, edit_yaml, metrics_of, save

PEOPLE, PURCHASES = customers_and_purchases(2_000)
VALUED = {"margin": {"share_of_spend": "30%"}, "save_rate": "10%"}


@pytest.fixture(scope="module")
def shop_once(tmp_path_factory):
    workspace = open_shop(tmp_path_factory.mktemp("shop"), LAPSE | VALUED | {"selection": {"top": 3}})
    workspace.build()
    return workspace


@pytest.fixture
def shop(shop_once, tmp_path):
    return Workspace(shutil.copytree(shop_once.path, tmp_path / "shop"))


def test_the_active_are_scored_for_their_lapse_and_their_basket(shop):
    scores = shop.score(date=DAY).to_pandas().merge(PEOPLE)
    assert set(scores.id) == set(PURCHASES.id[PURCHASES["at"] >= "2025-08-17"])
    by_mood = scores.groupby("mood").probability.mean()
    assert by_mood["unhappy"] > 0.4 > 0.2 > by_mood["happy"]
    # Three purchases a month, for those who make any.
    for basket, spend in scores.groupby("basket").expected_spend.mean().items():
        assert spend == pytest.approx(3 * BASKETS[basket], rel=0.15)
    listed = shop.target_list("offer", date=DAY, top=50)
    assert listed.left_off["not active"] > 100
    assert listed.to_pandas().merge(scores, on="id").eval("expected_spend_x == expected_spend_y").all()


def test_the_report_speaks_of_leavers_and_judges_the_spend(shop):
    metrics = metrics_of(shop)
    assert "about to lapse" in metrics["verdict"]
    assert words_of_buying(shop.path / "reports" / "offer" / "index.html") == []
    assert metrics["dropped"]["product_purchases_count_30d"] == "the same as all_purchases_count_30d"
    spend = metrics["spend"]["held_out"]["oot"]
    assert spend["predicted"] == pytest.approx(spend["actual"], rel=0.1)
    assert spend["error"] < 0.7 * spend["error_of_average"]
    assert spend["rank_correlation"] > 0.7


def test_the_profit_cutoff_and_campaigns_weigh_the_chance_by_the_spend(shop):
    edit_product(shop, cutoff={"profit": True}, margin={"share_of_spend": "40%"})
    assert shop.build().products[0].status == "unchanged"
    result = shop.score(date=DAY)
    scores = result.to_pandas().set_index("id")
    values = scores.probability * 0.1 * 0.4 * scores.expected_spend - 0.5
    assert scores.selected.equals(values >= 0)
    assert 0.1 < scores.selected.mean() < 0.9
    assert metrics_of(shop)["cutoff"]["expected_profit"] == pytest.approx(values[values >= 0].sum(), rel=0.01)

    edit_yaml(shop.path / "campaigns" / "autumn.yaml", budget=25)
    for source in ({}, {"scores": result.path}):
        run = shop.campaign("autumn", **source)
        sent = pd.read_csv(run.lists[0]).merge(PEOPLE)
        assert sent.expected_value.tolist() == pytest.approx(values.nlargest(50).tolist())
        assert set(sent.basket) == {"large"}
    assert words_of_buying(run.report) == []


def test_a_committed_list_from_a_file_keeps_each_customers_spend(shop):
    rows = dataset_of(shop)[0].query("date == '2025-09-01'").drop(columns=["channel", "date"])
    table = {"table": rows, "date": "2025-09-01"}
    scores = shop.score("offer", **table).to_pandas().set_index("id")
    listed = shop.target_list("offer", commit="stay", **table).to_pandas()
    assert listed.expected_spend.tolist() == scores.expected_spend[listed.id].tolist()


def test_a_late_log_or_another_goal_stops_the_list(shop):
    with pytest.raises(LateDataError, match="every customer would seem to be lapsing"):
        shop.target_list("offer", date="2025-10-12")
    (shop.path / "products" / "offer.yaml").write_text("repeat_after_days: 0")
    with pytest.raises(InputError, match="another `goal:` than its model"):
        shop.target_list("offer", date=DAY)


def test_a_backtest_counts_lapses(shop):
    result = shop.backtest(periods=1)
    [period] = result.products["offer"].periods
    active = set(PURCHASES.id[PURCHASES["at"].between("2025-07-18", "2025-08-31")])
    leavers = active - set(PURCHASES.id[PURCHASES["at"] >= "2025-09-01"])
    assert (period.date, period.rows, period.sales) == ("2025-09-01", len(active), len(leavers))
    assert period.roc_auc > 0.8
    baskets = PEOPLE.basket[PEOPLE.id.isin(leavers)].map(BASKETS).sum()
    assert period.profit_of_everyone + 0.5 * len(active) == pytest.approx(0.1 * 0.3 * 3 * baskets, rel=0.25)
    assert words_of_buying(result.report) == []


def test_uplift_is_the_fall_in_lapsing(shop):
    """An offer keeps the young among those who would lapse, and nobody else."""
    edit_product(shop, save_rate=None, margin=20)
    edit_yaml(shop.path / "campaigns" / "autumn.yaml", control=0.5)
    with pytest.raises(InputError, match="not what a contact gains"):
        shop.campaign("autumn")
    edit_product(shop, save_rate=1, margin=10**5, cutoff={"share": 1})
    sent = pd.read_csv(shop.campaign("autumn", commit=True).lists[0]).id
    is_saved = PEOPLE.id.isin(sent) & (PEOPLE.age < 50)
    stayers = PEOPLE.id[is_saved | (np.arange(len(PEOPLE)) % 2 == 0)]
    days = pd.date_range(DAY, periods=30).strftime("%Y-%m-%d")
    october = pd.DataFrame({"id": stayers, "at": np.resize(days, len(stayers)), "amount": 10})
    save(pd.concat([PURCHASES, october]), shop.path / "purchases.csv")

    edit_product(shop, save_rate=None, margin=20, objective="uplift", cutoff=None, selection=None)
    shop.build()
    uplifts = shop.score(date="2025-10-31").to_pandas().merge(PEOPLE)
    assert uplifts.uplift[uplifts.age < 50].mean() > 0.25
    assert abs(uplifts.uplift[uplifts.age >= 50].mean()) < 0.15
    assert metrics_of(shop)["uplift"]["sms"]["average"]["low"] > 0
    assert words_of_buying(shop.path / "reports" / "offer" / "index.html") == []


@pytest.mark.parametrize("buyers", [30, 80, 400])
def test_spends_that_nothing_foretells_stay_near_their_average(buyers):
    random = np.random.default_rng(buyers)
    encoded = Encoded([Feature(f"x{at}", "number") for at in range(20)], random.integers(1, 60, (20, buyers), np.uint8))
    spends, ones, numbers = random.lognormal(3, 1, buyers), np.ones(buyers), np.arange(buyers)
    sample = Sample(ones > 0, ones, np.zeros(buyers, np.int8), numbers / buyers, numbers, ones, spends)
    expected = np.exp(fit_spend(encoded, sample, ones > 0, None, None, 0).over(encoded).score(encoded.bins))
    assert expected.mean() == pytest.approx(spends.mean())
    assert expected.std() < 0.1 * spends.std()
