"""`explain`, held to shap's own explainer and drawn by shap's own plots."""

import catboost
import lightgbm
import matplotlib.pyplot as plt
import numpy as np
import pytest
import shap

from propensity import InputError
from propensity.model.champions import load_cut_model
from propensity.store.layout import Layout
from propensity.training.trees import from_catboost, from_lightgbm
from tests.support import contacts, table_workspace
from tests.targeting.company import DAY
from tests.training.test_uplift import UPLIFT, experiment


@pytest.mark.parametrize("library", ["lightgbm", "catboost"])
def test_the_kernel_gives_the_values_of_shaps_tree_explainer(library):
    draw = np.random.default_rng(0)
    bins = draw.integers(0, 40, (6, 2000)).astype(np.uint8)
    labels = draw.random(2000) < 0.1 + 0.5 * (bins[0] > 20) * (bins[1] < 15) + bins[2] / 150
    x = bins.T.astype(np.float32)
    if library == "lightgbm":
        settings = {"objective": "binary", "num_leaves": 20, "max_depth": 8, "verbosity": -1, "num_threads": 1}
        booster = lightgbm.train(settings, lightgbm.Dataset(x, labels), 20)
        ours = from_lightgbm(booster)
    else:
        booster = catboost.CatBoostClassifier(20, 0.2, 5, verbose=0, allow_writing_files=False, thread_count=1)
        ours = from_catboost(booster.fit(x, labels))
    theirs = shap.TreeExplainer(booster)(x[:300])
    assert np.abs(theirs.values).max() > 0.3
    np.testing.assert_allclose(ours.shap(bins[:, :300]), theirs.values, atol=1e-5)
    np.testing.assert_allclose(ours.average, theirs.base_values, atol=1e-5)


def probabilities(workspace, explanation):
    """Each row's sum, put through the calibration of the channel that it was explained in."""
    layout = Layout(workspace.path)
    model = load_cut_model(layout, "offer", layout.product("offer")).model
    channels = [model.channels.index(name) for name in explanation[:, model.channel].data]
    return model.calibration.probabilities(explanation.base_values + explanation.values.sum(axis=1), np.array(channels))


def test_a_tables_rows_are_explained_in_order_with_their_real_values(built):
    table = contacts(400, seed=2).drop(columns="y").sample(frac=1, random_state=0)
    explanation = built.explain("offer", table=table)
    assert list(explanation.instance_names) == table.id.tolist()
    for name in ("income", "tariff", "visits", "channel"):
        assert explanation[:, name].data.tolist() == table[name].tolist()
    scores = built.score(table=table).to_pandas()
    np.testing.assert_allclose(probabilities(built, explanation), scores.probability, atol=1e-5)
    assert np.corrcoef(explanation[:, "income"].values, table.income)[0, 1] > 0.9

    unassigned = table.drop(columns="channel")
    best = built.score(table=unassigned).to_pandas().groupby("id", sort=False).probability.max()
    np.testing.assert_allclose(probabilities(built, built.explain("offer", table=unassigned)), best, atol=1e-5)


def test_shaps_plots_draw_it_even_with_gaps(built):
    plt.switch_backend("agg")
    table = contacts(100, seed=2)
    table.loc[:4, ["tariff", "income"]] = None
    explanation = built.explain("offer", table=table)
    shap.plots.waterfall(explanation[7], show=False)
    assert any(f"{table.tariff[7]} = tariff" in label.get_text() for label in plt.gcf().axes[0].get_yticklabels())
    for plot, part in [
        (shap.plots.waterfall, explanation[0]),
        (shap.plots.beeswarm, explanation),
        (shap.plots.bar, explanation),
        (shap.plots.scatter, explanation[:, "income"]),
        (shap.plots.scatter, explanation[:, "tariff"]),
    ]:
        plt.close("all")
        plot(part, show=False)
        assert plt.gcf().axes[0].has_data()
    plt.close("all")


def test_a_days_customers_are_those_who_are_scored(planted):
    workspace = planted.workspace
    best = workspace.score(date=DAY).to_pandas().groupby("id").probability.max()
    explanation = workspace.explain("offer", date=DAY)
    assert sorted(explanation.instance_names) == sorted(best.index)
    np.testing.assert_allclose(probabilities(workspace, explanation), best[list(explanation.instance_names)], atol=1e-5)
    assert 0 < len(workspace.explain("offer", date=DAY, sample=50)) <= 50
    with pytest.raises(InputError, match="name the day"):
        workspace.explain("offer")


def test_an_uplift_is_explained_by_what_the_contact_changes(tmp_path):
    workspace = table_workspace(tmp_path, experiment(5000, 1), UPLIFT, id="id")
    workspace.build()
    table = experiment(500, 2).drop(columns="y")
    explanation = workspace.explain("offer", table=table)
    effects = explanation.base_values + explanation.values.sum(axis=1)
    persuadable = (~table.loyal & ((table.age < 35) | (table.age >= 65))).to_numpy()
    assert effects[persuadable].mean() > effects[table.loyal].mean() + 0.5
    assert "No Mail" not in explanation[:, "arm"].data
