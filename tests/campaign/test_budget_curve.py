import numpy as np
import pandas as pd
import pytest

from propensity import Workspace
from propensity.campaign import budget_curve, partitions
from tests.support import edit_yaml, save, write_yaml

CUSTOMERS = 16_000


@pytest.fixture
def shop(tmp_path):
    """Calls sell more than texts, and cost far more. Scores are rounded, so that many tie."""
    channels = {"sms": {"cost": 0.2}, "call": {"cost": 1}}
    write_yaml(tmp_path / "propensity.yaml", {"customer_id": "id", "channels": channels})
    for name, margin in {"a": 10, "b": 25}.items():
        write_yaml(tmp_path / "products" / f"{name}.yaml", {"margin": margin})
    offers = pd.MultiIndex.from_product([range(CUSTOMERS), ["a", "b"], channels], names=["id", "product", "channel"])
    scores = offers.to_frame(index=False)
    chance = np.random.default_rng(0).beta(2, 40, len(scores)) * np.where(scores.channel == "call", 1.6, 1)
    save(scores.assign(probability=chance.round(3)), tmp_path / "scores.parquet")
    write_yaml(tmp_path / "campaigns" / "march.yaml", {"date": "2026-03-01", "format": "parquet"})
    return Workspace(tmp_path)


def outlook(shop, **keys):
    edit_yaml(shop.path / "campaigns" / "march.yaml", **keys)
    return shop.campaign("march", scores=shop.path / "scores.parquet").outlook


@pytest.mark.parametrize(
    "keys",
    [{}, {"budget": 2800, "explore": 0.02, "capacity": {"call": 2400}, "volume": {"a": {"min": 1600}}}],
    ids=["no limits", "other limits"],
)
def test_the_curve_agrees_with_real_runs_at_other_budgets(shop, monkeypatch, keys):
    monkeypatch.setattr(partitions, "PART_CUSTOMERS", 12_000)
    monkeypatch.setattr(budget_curve, "SAMPLE_CUSTOMERS", 10_000)
    plan = outlook(shop, **keys)
    curve = pd.DataFrame(plan["budget_curve"])
    assert curve.cost.is_monotonic_increasing
    assert np.interp(plan["cost"], curve.cost, curve.expected_sales) == pytest.approx(plan["expected_sales"])
    for share in (0.2, 0.5, 0.9):
        budget = round(share * curve.cost.max())
        real = outlook(shop, budget=budget)
        for figure in ("expected_sales", "expected_profit"):
            assert np.interp(budget, curve.cost, curve[figure]) == pytest.approx(real[figure], rel=0.02)
    assert outlook(shop, budget=10**6)["cost"] == pytest.approx(curve.cost.max(), rel=0.02)


def test_it_begins_at_nothing_and_free_contacts_have_none(shop):
    assert outlook(shop)["budget_curve"][0] == {"cost": 0, "expected_sales": 0, "expected_profit": 0}
    edit_yaml(shop.path / "propensity.yaml", channels={"sms": {"cost": 0}, "call": {"cost": 0}})
    assert outlook(Workspace(shop.path))["budget_curve"] == []
