"""Affinity as a feature of models built from logs, and models built from a table of who owns what."""

from datetime import date

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from propensity import InputError, Workspace
from propensity.affinity.features import coded_log, fits
from propensity.affinity.interactions import Interactions
from propensity.affinity.methods import make_method
from tests.shop import shop
from tests.support import dataset_of, edit_product, edit_yaml, metrics_of, save, write_yaml


def test_taste_is_found_and_the_report_says_what_it_added(tmp_path):
    workspace, _ = shop(tmp_path, taste_matters=True, days=212)
    workspace.build()
    added = metrics_of(workspace)["affinity"]["roc_auc"]["test"]
    assert added["with"] > 0.7 > 0.65 > added["without"]
    metrics = metrics_of(workspace)
    assert metrics["catalogue"]["used"] == ["catalogue_lift"]
    assert metrics["blend"]["Catalogue model"]["roc_auc"] > 0.7
    assert sum(member["weight"] for member in metrics["blend"].values()) == pytest.approx(1)
    assert "What the catalogue model added" in (tmp_path / "reports" / "offer" / "index.html").read_text()
    scored = pd.read_parquet(workspace.score(date="2025-08-01").path)
    assert roc_auc_score(scored.id.astype(int) % 4 == 0, scored.probability) > 0.95


def test_purchases_that_are_noise_give_no_signal(tmp_path):
    workspace, _ = shop(tmp_path, taste_matters=False, customers=8000, days=182)
    workspace.build()
    assert metrics_of(workspace)["test"]["roc_auc"] == pytest.approx(0.5, abs=0.02)
    table, _ = dataset_of(workspace)
    for name in ("affinity_ease", "affinity_svd", "catalogue_lift"):
        assert roc_auc_score(table.label, table[name]) == pytest.approx(0.5, abs=0.02)


def test_later_purchases_change_no_score_and_no_history_is_missing(tmp_path):
    workspace, log = shop(tmp_path, taste_matters=True, customers=400)
    save({"id": [*range(400), 999], "joined": "2024-01-01"}, tmp_path / "customers.csv")
    edit_yaml(tmp_path / "propensity.yaml", customers={"path": "customers.csv", "since": "joined"})
    edit_product(workspace, affinity=["auto", "als", "item-knn"], exclude=["catalogue_lift"])
    names = ["affinity_ease", "affinity_svd", "affinity_als", "affinity_item-knn"]
    original, _ = dataset_of(workspace)
    assert original[names][original.id == "999"].isna().all(axis=None)
    assert original[names][original.date > "2025-08"].notna().mean().min() > 0.95
    later = log["at"] >= date(2025, 7, 1)
    save(log.assign(item=log["item"].mask(later, "new " + log["item"])), tmp_path / "log.parquet")
    changed, _ = dataset_of(workspace)
    earlier = original[names][original.date <= "2025-07-01"]
    assert earlier.notna().any().all()
    pd.testing.assert_frame_equal(earlier, changed[names][changed.date <= "2025-07-01"])

    edit_product(workspace, affinity="eese")
    with pytest.raises(InputError, match='Did you mean "ease"'):
        dataset_of(workspace)


def test_scores_are_the_methods_own_in_any_number_of_parts_and_a_sample_comes_close(tmp_path, monkeypatch):
    workspace, log = shop(tmp_path, taste_matters=True, customers=1200)
    edit_product(
        workspace, exclude=["catalogue_lift"], codes=["i7"], affinity=["auto", "item-knn"], repeat_after_days=0
    )
    monkeypatch.setattr(coded_log, "PART_EVENTS", 3000)
    table = dataset_of(workspace)[0].query("date == '2025-10-01'")
    past = log[log["at"] < date(2025, 10, 1)]
    items, names = pd.factorize(past["item"], sort=True)
    for method in ("ease", "svd", "item-knn"):
        fitted = make_method(method).fit(Interactions(past.id.to_numpy(), items, (1200, len(names))))
        ranks = pd.Series(fitted.score_grid(np.arange(1200), [names.get_loc("i7")])[:, 0]).rank(pct=True)
        np.testing.assert_allclose(table[f"affinity_{method}"], ranks[table.id.astype(int)], atol=0.01)

    monkeypatch.setattr(fits, "FITTED_EVENTS", 8000)
    sampled = dataset_of(workspace)[0].query("date == '2025-10-01'")
    assert sampled.affinity_ease.notna().all()
    assert not sampled.affinity_ease.equals(table.affinity_ease)
    assert roc_auc_score(sampled.id.astype(int) % 4 == 0, sampled.affinity_ease) > 0.95


def test_ratings_speak_for_customers_who_have_bought_nothing_else(tmp_path):
    workspace, log = shop(tmp_path, taste_matters=True, customers=600)
    save(log[log.id < 500], tmp_path / "log.parquet")
    films = pd.DataFrame([(who, film) for who in range(600) for film in range(4)], columns=["id", "film"])
    save(films.assign(stars=np.where(films.id % 4 == films.film, 5, 1), at="2025-01-01"), tmp_path / "ratings.csv")
    save({"id": range(600), "joined": "2024-01-01"}, tmp_path / "customers.csv")
    ratings = {"path": "ratings.csv", "item": "film", "rating": "stars", "time": "at"}
    edit_yaml(tmp_path / "propensity.yaml", ratings=ratings, customers={"path": "customers.csv", "since": "joined"})
    edit_product(workspace, exclude=["catalogue_lift"])
    table, _ = dataset_of(workspace)
    only_rated = table[(table.id.astype(int) >= 500) & (table.date == "2025-10-01")]
    assert roc_auc_score(only_rated.id.astype(int) % 4 == 0, only_rated.affinity_ease) == 1


def holdings(folder, table, products):
    save(table, folder / "customers.csv")
    write_yaml(
        folder / "propensity.yaml", {"customer_id": "ID", "holdings": {"path": "customers.csv", "products": products}}
    )
    return Workspace(folder)


def test_holdings_give_the_next_best_product_and_never_list_an_owner(tmp_path):
    draw, names = np.random.default_rng(0), ["life", "motor", "funeral", "home", "travel"]
    table = pd.DataFrame(draw.random((4000, 5)) < 0.3, columns=names).assign(
        ID=range(4000), age=draw.integers(20, 80, 4000)
    )
    table["funeral"] = draw.random(4000) < 0.03 + 0.3 * table.life + 0.3 * (table.age > 60)
    workspace = holdings(tmp_path, table.astype(int).replace({"motor": {0: None}}), names)
    assert not workspace.build("funeral", "motor").failed
    scored = pd.read_parquet(workspace.score().path).astype({"ID": int}).query("product == 'funeral'").merge(table)
    assert len(scored) == (~table.funeral).sum()
    by_group = scored.groupby([scored.life, scored.age > 60]).probability.mean()
    assert by_group.idxmax() == (True, True)
    assert by_group[False, False] < 0.5 * min(by_group[True, False], by_group[False, True])
    result = workspace.target_list("motor", share=1, out=tmp_path / "list.csv")
    assert set(pd.read_csv(result.path).ID) == set(table.ID[~table.motor])
    assert result.left_off == {"owns it already": table.motor.sum()}


@pytest.mark.parametrize("owned", [[2], [1, 2, 3]], ids=["always two", "any number"])
def test_the_count_of_other_products_does_not_give_the_answer_away(tmp_path, owned):
    draw, names = np.random.default_rng(0), list("abcd")
    flags = draw.random((6000, 4)).argsort(axis=1) < draw.choice(owned, (6000, 1))
    workspace = holdings(
        tmp_path, pd.DataFrame(flags, columns=names).assign(ID=range(6000), age=draw.random(6000)), names
    )
    workspace.build("a")
    assert metrics_of(workspace, "a")["test"]["roc_auc"] == pytest.approx(0.5, abs=0.05)
