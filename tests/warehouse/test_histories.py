"""History features and the catalogue model's score: their values, and that they never know the future."""

import shutil
from datetime import date, timedelta

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from propensity.affinity.catalogue import model
from propensity.affinity.features import coded_log, fits
from tests.shop import shop
from tests.support import dataset_of, edit_product, edit_yaml, log_workspace, save, write_yaml

DAY = date(2025, 5, 1)


def test_history_features_are_what_a_plain_calculation_gives(tmp_path):
    workspace, log = shop(tmp_path, customers=60, days=160)
    edit_product(workspace, repeat_after_days=0, affinity="none")
    rows = dataset_of(workspace)[0].query(f"date == '{DAY}'")
    assert len(rows) == 60
    assert not rows.columns.str.startswith(("catalogue", "affinity")).any()
    for row in rows.itertuples():
        past = log[(log.id == int(row.id)) & (log["at"] < DAY)]
        faded = {}
        for name, lines in {"visits": past, "product": past[past["item"].isin(["i0", "i1", "i2"])]}.items():
            ages = np.array(sorted({(DAY - day).days for day in lines["at"]}))
            gap = np.diff(ages).mean() if len(ages) > 1 else np.nan
            expected = {f"faded_{days}d": (0.5 ** (ages / days)).sum() for days in (7, 30, 120)}
            expected |= {"usual_gap": gap, "overdue": ages.min(initial=999) / gap}
            for measure, value in expected.items():
                assert getattr(row, f"history_{name}_{measure}") == pytest.approx(value, abs=1e-4, nan_ok=True)
            faded[name] = expected["faded_120d"]
        assert row.history_product_share_of_visits == pytest.approx(faded["product"] / faded["visits"], abs=1e-4)
        assert (row.history_tenure, row.history_breadth) == ((DAY - past["at"].min()).days, past["item"].nunique())


def test_only_a_purchase_soon_after_a_contact_is_a_past_response(tmp_path):
    contacts = [(who, day, "sms") for who in "abc" for day in ("2025-01-10", "2025-03-01")]
    purchases = [("a", "2025-01-24", 5), ("b", "2025-01-25", 5), ("b", "2025-01-09", 5), ("c", "2025-03-01", 5)]
    workspace = log_workspace(tmp_path, contacts, [*purchases, ("z", "2025-04-01", 5)], {"repeat_after_days": 0})
    rows = dataset_of(workspace)[0].query("date == '2025-03-01'").set_index("id")
    assert rows.all_responses_count_90d.to_dict() == {"a": 1, "b": 0, "c": 0}
    assert rows.all_responses_days_since_last.dropna().to_dict() == {"a": 36}


@pytest.mark.parametrize(("seed", "window"), [(1, 30), (2, 14), (3, 7)])
def test_later_data_changes_no_earlier_row_even_where_the_fits_take_samples(tmp_path, monkeypatch, seed, window):
    for module, limit in ((model, "SURVEYED_EVENTS"), (fits, "FITTED_EVENTS"), (coded_log, "PART_EVENTS")):
        monkeypatch.setattr(module, limit, 1500)
    workspace, log = shop(tmp_path, customers=500, days=150, seed=seed)
    edit_product(workspace, repeat_after_days=0, response_days=window, like=["i11"])
    cut = date(2025, 4, 5) + timedelta(int(np.random.default_rng(seed).integers(20)))
    save(log[log["at"] < cut], tmp_path / "log.parquet")
    edit_yaml(tmp_path / "products" / "offer.yaml", purchases={"complete_through": date(2025, 5, 30)})
    earlier = dataset_of(workspace)[0].query(f"date <= '{cut}'").drop(columns=["label", "split"])
    assert earlier.query("date >= '2025-04'").catalogue_lift.nunique() > 400
    assert list(tmp_path.glob(".cache/catalogue/*/first_output.npy"))

    # What comes later has new customers and new items, which shift every code.
    later = log[log["at"] >= cut]
    newcomers = later.assign(id=later.id + 1000, item="a" + later["item"])
    save(pd.concat([log, newcomers]).sample(frac=1, random_state=seed), tmp_path / "log.parquet")
    shutil.rmtree(tmp_path / ".cache")
    whole = dataset_of(workspace)[0].query(f"date <= '{cut}'")
    pd.testing.assert_frame_equal(earlier, whole[earlier.columns], check_exact=True)


def test_it_learns_from_other_products_a_rhythm_that_one_product_is_too_small_to_show(tmp_path):
    """Everything is bought again after 90 days and no sooner, so recent buyers are the worst prospects."""
    draw = np.random.default_rng(0)
    pairs = [(who, f"i{item}") for who in range(600) for item in draw.choice(20, 4, replace=False)]
    pairs += [(who, "rare") for who in range(0, 600, 15)]
    lines = [
        (who, date(2025, 1, 1) + timedelta(int(day)), item)
        for who, item in pairs
        for day in range(draw.integers(90), 335, 90)
    ]
    workspace, _ = shop(tmp_path, customers=10)
    save(pd.DataFrame(lines, columns=["id", "at", "item"]), tmp_path / "log.parquet")
    edit_product(workspace, codes=["rare"], repeat_after_days=0)
    owners = dataset_of(workspace)[0].query("date >= '2025-09' and product_purchases_count_365d > 0")
    assert roc_auc_score(owners.label, owners.history_product_faded_30d) < 0.1
    assert roc_auc_score(owners.label, owners.catalogue_lift) > 0.9


def test_a_product_with_hardly_a_buyer_in_the_sample_is_seen_through_all_its_buyers(tmp_path, monkeypatch):
    monkeypatch.setattr(model, "SURVEYED_EVENTS", 2500)
    workspace, log = shop(tmp_path, customers=3000, days=155)
    niche = pd.DataFrame({"id": range(1, 100, 4), "at": date(2025, 2, 10), "item": "niche"})
    save(pd.concat([log, niche]), tmp_path / "log.parquet")
    edit_product(workspace, codes=["niche"])
    rows = dataset_of(workspace)[0].query(f"date == '{DAY}'")
    assert roc_auc_score(rows.id.astype(int) % 4 == 1, rows.catalogue_lift) > 0.9


def test_scoring_gives_the_datasets_values_however_the_work_is_shared_out(tmp_path, monkeypatch):
    workspace, _ = shop(tmp_path, customers=500, days=185)
    write_yaml(tmp_path / "products" / "other.yaml", {"codes": ["i12", "i13"], "repeat_after_days": 0})
    workspace.build(as_of="2025-06-01")
    together = workspace.score(date="2025-06-01").to_pandas().query("product == 'other'").set_index("id").probability
    monkeypatch.setattr(coded_log, "PART_EVENTS", 700)
    (tmp_path / "products" / "offer.yaml").unlink()
    alone = workspace.score(date="2025-06-01").to_pandas().set_index("id").probability
    rows = dataset_of(workspace, "other")[0].query("date == '2025-06-01'").drop(columns=["channel", "label"])
    from_rows = workspace.score(table=rows, date="2025-06-01").to_pandas().set_index("id").probability
    assert together.nunique() > 100
    assert together.to_dict() == alone.to_dict() == from_rows.to_dict()
    # A file that lacks them gets them from the logs: as of the day that is asked for, or else of its own dates.
    for table, day in ((rows[["id"]][::-1].astype(int), "2025-06-01"), (rows[["id", "date"]], None)):
        from_ids = workspace.score(table=table, date=day).to_pandas().astype({"id": str}).set_index("id").probability
        assert from_ids.to_dict() == together.to_dict()
