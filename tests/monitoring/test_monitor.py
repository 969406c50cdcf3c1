"""A small shop whose customers' interest is known, watched from month to month."""

import json
import shutil
from datetime import date, timedelta

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from propensity import Workspace
from propensity.model.profile import FeatureDrift
from propensity.monitoring.figures import CustomerDrift
from propensity.monitoring.verdict import judge
from tests.support import command, contacts, log_workspace, metrics_of, save, write_yaml

SIZE = 12_000


class Shop:
    def __init__(self, folder):
        self.folder, self.draw = folder, np.random.default_rng(0)
        self.people = pd.DataFrame(
            {"id": np.arange(SIZE), "x": self.draw.normal(size=SIZE), "z": self.draw.normal(size=SIZE)}
        )
        self.sent, self.bought, self.log_odds = [], [], -3 + 1.3 * self.people.x
        for month in (1, 2, 3):
            self.contact(date(2025, month, 1), self.draw.choice(SIZE, 2500, replace=False))

    @property
    def truth(self):
        return 1 / (1 + np.exp(-self.log_odds))

    def contact(self, day, customers):
        self.sent += [(id, day, "sms") for id in customers]
        self.bought += [
            (id, day + timedelta(2), 1) for id in customers[self.draw.random(len(customers)) < self.truth[customers]]
        ]
        self.today = (day + timedelta(32)).replace(day=1)
        company = {
            "purchases": {"complete_through": self.today - timedelta(1)},
            "customers": {"path": "people.parquet"},
            "channels": {"sms": {"cost": 0}},
        }
        product = {"repeat_after_days": 0, "margin": 1, "cutoff": {"recall": 0.8}, "selection": {"top": 2}}
        product["known_in_advance"] = ["x", "z"]
        self.workspace = log_workspace(
            self.folder, self.sent, self.bought, product, company, ".parquet", people=({"kind": "static"}, self.people)
        )

    def campaign(self, explore):
        name = f"{self.today:%B}"
        write_yaml(self.folder / "campaigns" / f"{name}.yaml", {"date": self.today, "control": 0, "explore": explore})
        self.contact(self.today, pd.read_csv(self.workspace.campaign(name, commit=True).lists[0]).id.to_numpy())

    def scores(self):
        return (
            pd.read_parquet(self.workspace.score(date=self.today).path)
            .astype({"id": int})
            .sort_values("id", ignore_index=True)
        )

    def true_recall(self):
        return self.truth[self.scores().selected].sum() / self.truth.sum()


@pytest.fixture
def shop(tmp_path):
    shop = Shop(tmp_path)
    shop.workspace.build()
    return shop


def test_a_targeted_list_looks_worse_and_raises_no_alarm(shop):
    at_first = shop.workspace.monitor(retrain=True).products[0]
    assert (at_first.verdict, at_first.live, at_first.action) == ("not checked", None, None)
    shop.campaign(explore=0.05)
    health = json.loads(command("-C", shop.folder, "monitor", "--retrain", "--json").stdout)["products"][0]
    assert (health["verdict"], health["action"]) == ("fine", None)
    assert health["live"]["roc_auc"] < metrics_of(shop.workspace)["test"]["roc_auc"] - 0.04
    assert json.loads((shop.folder / "reports" / "monitor.json").read_bytes())["products"][0] == health


def test_a_change_of_level_is_recalibrated_and_the_list_stays(shop):
    shop.log_odds += 0.8
    shop.campaign(explore=0.05)
    before = shop.scores()
    assert shop.workspace.monitor(retrain=True).products[0].verdict == "recalibrate"
    after = shop.scores()
    assert after.probability.mean() == pytest.approx(shop.truth.mean(), rel=0.12)
    assert (after.selected == before.selected).mean() > 0.999
    health = shop.workspace.monitor().products[0]
    assert (health.version, health.verdict) == (2, "fine")
    assert health.live["calibration_ratio"] == pytest.approx(1, abs=0.03)
    # The customers are the same, so the new level must not read as drift.
    assert health.drift["score_psi"] < 0.01
    assert health.drift["mean_score_before"] == pytest.approx(health.drift["mean_score"], rel=0.1)


def test_when_the_likeliest_buyers_drain_away_the_cutoff_goes_deeper(shop):
    staying = (shop.people.x < 1) | (shop.people.id % 8 == 0)
    save(shop.people[staying], shop.folder / "people.parquet")

    def recall():
        return shop.truth[staying].to_numpy()[shop.scores().selected].sum() / shop.truth[staying].sum()

    assert recall() < 0.77
    assert shop.workspace.monitor(retrain=True).products[0].verdict == "recalibrate"
    assert recall() > 0.79


def test_a_change_in_who_buys_is_retrained_from_the_new_rows(shop):
    shop.log_odds = -3 + 1.3 * shop.people.z
    shop.campaign(explore=0.2)
    health = shop.workspace.monitor(retrain=True).products[0]
    assert health.verdict == "retrain"
    assert "replaces version 1" in health.action
    assert roc_auc_score(shop.people.z > 1, shop.scores().probability) > 0.95


@pytest.mark.parametrize(
    ("verdict", "choice", "stage"),
    [
        ("recalibrate", "promote", "looking for drift"),
        ("recalibrate", "rollback", "assembling features"),
        ("retrain", "promote", "training the blend"),
        ("retrain", "rollback", "looking for drift"),
    ],
)
def test_a_champion_chosen_while_the_monitor_ran_stays(shop, verdict, choice, stage):
    models = shop.folder / "models" / "offer"
    shutil.copytree(models / "v1", models / "v2")
    if choice == "rollback":
        shop.workspace.promote("offer", 2)
    shop.log_odds = shop.log_odds + 0.8 if verdict == "recalibrate" else -3 + 1.3 * shop.people.z
    shop.campaign(explore=0.2)
    chosen = []

    def choose(progress):
        if progress.endswith(stage):
            promotion = shop.workspace.promote("offer", 2) if choice == "promote" else shop.workspace.rollback("offer")
            chosen.append(promotion.champion)

    health = Workspace(shop.folder, choose).monitor(retrain=True).products[0]
    [champion] = chosen
    assert (health.verdict, health.failed) == (verdict, False)
    assert f"Version {champion} stays champion, because it was chosen while version 3" in health.action
    versions = shop.workspace.list_models().versions
    assert [row.version for row in versions if row.champion] == [champion]
    assert "models promote offer 3" in versions[2].note
    assert metrics_of(shop.workspace)["version"] == champion
    assert shop.workspace.promote("offer", 3).previous == champion


def test_a_feature_that_shifts_or_empties_is_named(shop):
    for values, reason in [
        (shop.people.x + 1, '"x" has shifted'),
        (shop.people.x.where(shop.people.id % 2 == 0), '"x" is missing for 50%'),
    ]:
        save(shop.people.assign(x=values), shop.folder / "people.parquet")
        health = shop.workspace.monitor().products[0]
        assert health.verdict == "retrain"
        assert reason in " ".join(health.reasons)


@pytest.mark.parametrize(
    ("name", "missing", "score_psi", "is_alarm"),
    [
        ("catalogue_lift", 0, 0.05, False),
        ("catalogue_like_lift", 0, 0.05, False),
        ("catalogue_lift", 0, 0.3, True),
        ("catalogue_lift", 0.5, 0.05, True),
        ("income", 0, 0.05, True),
    ],
)
def test_a_refitted_catalogue_is_no_alarm_until_it_moves_the_scores(name, missing, score_psi, is_alarm):
    feature = FeatureDrift(psi=0.4, missing_before=0, missing=missing, new_categories=0)
    drift = CustomerDrift(
        score_psi=score_psi, mean_score_before=0.1, mean_score=0.1, features={name: feature}, rows=5000
    )
    assert (judge(drift, None, {name: 1})[0] == "retrain") == is_alarm


@pytest.mark.parametrize("explore", [0, 0.15])
def test_retraining_on_our_own_lists_does_not_erode_recall(shop, explore):
    first = shop.scores().selected.mean()
    for _ in range(3):
        shop.campaign(explore)
    outcome = shop.workspace.build().products[0]
    assert outcome.champion == 2
    assert shop.true_recall() > 0.79
    assert any("unverified" in warning for warning in outcome.warnings) == (not explore)
    if not explore:
        assert shop.scores().selected.mean() == pytest.approx(first, abs=0.03)


def test_a_product_from_a_table_is_watched_on_a_newer_one(built):
    [unwatched] = built.monitor().products
    assert unwatched.verdict == "not checked"
    assert "--table" in unwatched.reasons[0]
    assert 'class="open"' in (built.path / "reports" / "monitor.html").read_text(encoding="utf-8")
    newer = contacts(8000, 2)
    no_outcomes = save(newer.drop(columns="y"), built.path / "newer.csv")
    assert built.monitor(table=no_outcomes).products[0].verdict == "not checked"
    assert built.monitor(table=save(newer, built.path / "newer.csv")).products[0].verdict == "fine"
    health = built.monitor(
        table=save(newer.assign(y=newer.y[::-1].to_numpy(), tariff="new"), built.path / "newer.csv")
    ).products[0]
    assert health.verdict == "retrain"
    assert health.drift["features"]["tariff"]["unseen"] == 1
