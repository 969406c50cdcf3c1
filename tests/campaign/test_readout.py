import json
from datetime import date, timedelta

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy import stats

from propensity import InputError, Workspace
from propensity.campaign.comparison import CampaignArms
from propensity.engines.duck import DuckEngine
from propensity.evaluation.experiments import holm, rate_difference, share_p_value
from propensity.evaluation.strata import ArmOutcomes, comparable, stratified_means, stratified_rates
from propensity.store.campaign_record import CampaignRecord, ProductTerms
from tests.campaign.test_campaign import company, controls, run
from tests.support import command, edit_yaml, save, write_yaml


def unstratified(*groups):
    return [*(ArmOutcomes.of_values(values, np.zeros(len(values), int), 1) for values in groups), np.ones(1)]


def test_the_interval_matches_newcombes_worked_example():
    result = rate_difference(56, 70, 48, 80)
    assert (result["uplift_low"], result["uplift_high"]) == pytest.approx((0.0524, 0.3339), abs=1e-4)
    assert stratified_rates(*unstratified(1.0 * (np.arange(70) < 56), 1.0 * (np.arange(80) < 48))) == pytest.approx(
        result
    )


@pytest.mark.parametrize(
    ("rate", "rows", "controls"), [(0.001, 90_000, 10_000), (0.001, 20_000, 20_000), (0.1, 2_000, 300)]
)
def test_with_no_effect_about_95_percent_of_intervals_cover_zero(rate, rows, controls):
    draw = np.random.default_rng(0)
    result = [
        rate_difference(draw.binomial(rows, rate), rows, draw.binomial(controls, rate), controls) for _ in range(3000)
    ]
    assert 0.935 < np.mean([figures["uplift_low"] <= 0 <= figures["uplift_high"] for figures in result]) < 0.97


def test_money_and_arm_sizes_agree_with_scipy_and_holm_with_its_definition():
    draw = np.random.default_rng(0)
    one, other = draw.exponential(2, 300), draw.exponential(1.5, 120)
    result, welch = stratified_means(*unstratified(one, other)), stats.ttest_ind(one, other, equal_var=False)
    assert (result["uplift_low"], result["uplift_high"], result["p_value"]) == pytest.approx(
        (*welch.confidence_interval(), welch.pvalue)
    )
    assert stratified_means(*unstratified(np.zeros(5), np.zeros(9))) == {
        "uplift": 0,
        "uplift_low": 0,
        "uplift_high": 0,
        "p_value": 1,
    }
    assert share_p_value(460, 1000, 0.5) == pytest.approx(stats.binomtest(460, 1000).pvalue)
    assert holm([0.04, 0.01, 0.03]) == pytest.approx([0.06, 0.03, 0.06])


def test_an_experiment_from_a_table(tmp_path):
    arms = ["None"] * 1000 + ["Mail "] * 500 + ["mail"] * 500 + ["Call"] * 800 + ["Tiny"] * 3
    bought = ["yes"] * 50 + ["no"] * 950 + ["yes"] * 120 + ["no"] * 880 + ["yes"] * 44 + ["no"] * 759
    path = save(
        {"Arm": arms, "bought": bought, "spend": [12.5 * (value == "yes") for value in bought]}, tmp_path / "test.csv"
    )
    result = json.loads(
        command("readout", "--table", path, "--arm", "arm", "--control", "none", "--outcome", "bought", "--json").stdout
    )
    assert {name: (figures["rows"], figures["rate"]) for name, figures in result["arms"].items()} == {
        "Call": (800, 0.055),
        "Mail": (1000, 0.12),
        "None": (1000, 0.05),
        "Tiny": (3, 0),
    }
    assert [result["arms"][name]["conclusion"] for name in ("Mail", "Call")] == ["it worked", "no clear effect"]
    assert '"Call" has 800 rows' in result["warnings"][0]
    money = Workspace().read_experiment(path, arm="arm", control="None", outcome="spend")
    assert money.arms["Mail"]["uplift"] == pytest.approx(12.5 * 0.07)
    with pytest.raises(InputError, match='Did you mean "None"'):
        Workspace().read_experiment(path, arm="arm", control="Nobe", outcome="spend")


def sent_campaign(folder, customers):
    """Product a is bought by 10% anyway and 20% when contacted, inside its cutoff; b by 10% either way."""
    ids, draw = np.arange(customers), np.random.default_rng(0)
    scores = pd.DataFrame(
        {
            "id": ids,
            "product": np.where(ids % 2, "a", "b"),
            "channel": "sms",
            "probability": 0.2,
            "selected": ids % 8 > 1,
        }
    )
    save(scores, folder / "scores.csv")
    for name in "ab":
        write_yaml(folder / "products" / f"{name}.yaml", {"margin": 10, "response_days": 14})
    write_yaml(folder / "campaigns" / "march.yaml", {"date": "2026-03-01", "control": 0.3, "explore": 0.3})
    write_yaml(folder / "propensity.yaml", {"customer_id": "id", "channels": {"sms": {"cost": 0.5}}})
    workspace = Workspace(folder)
    with pytest.raises(InputError, match="not committed"):
        workspace.readout("march")
    sent = pd.read_csv(workspace.campaign("march", scores=folder / "scores.csv", commit=True).lists[0])
    chance = np.where(scores.selected, 0.1 + 0.1 * (scores.id.isin(sent.id) & (scores["product"] == "a")), 0.1)
    sales = scores[draw.random(customers) < chance].assign(
        at=lambda rows: [date(2026, 3, 1) + timedelta(int(d)) for d in draw.integers(0, 15, len(rows))]
    )
    outside = scores.assign(at=np.where(ids % 3, date(2026, 2, 28), date(2026, 3, 16)))
    save(pd.concat([sales, outside])[["id", "product", "at"]], folder / "bought.csv")
    edit_yaml(folder / "propensity.yaml", purchases={"path": "bought.csv", "time": "at", "product": "product"})
    return workspace


def test_a_campaign_is_read_as_it_was_assigned(tmp_path):
    workspace = sent_campaign(tmp_path, 40_000)
    result = workspace.readout("march")
    a, b = result.products["a"], result.products["b"]
    assert (a["conclusion"], b["conclusion"], result.warnings) == ("it worked", "no clear effect", [])
    assert a["uplift"] == pytest.approx(0.1, abs=0.02)
    assert a["uplift_high"] - a["uplift_low"] == pytest.approx(0.026, abs=0.003)
    assert a["predicted_rate"] == pytest.approx(0.2)
    assert a["incremental_profit"] == pytest.approx(a["rows"] * (10 * a["uplift"] - 0.5))
    assert a["channels"]["sms"]["rows"] == a["rows"]
    assert a["achieved_recall_low"] < 0.75 * 0.2 / (0.75 * 0.2 + 0.25 * 0.1) < a["achieved_recall_high"]
    assert result.overall["incremental_profit"] == pytest.approx(a["incremental_profit"] + b["incremental_profit"])

    edit_yaml(
        tmp_path / "propensity.yaml",
        purchases={"path": "bought.csv", "time": "at", "product": "product", "complete_through": "2026-03-14"},
    )
    early = workspace.readout("march")
    assert (early.ready, early.come_back_on, early.products, early.overall) == (False, "2026-03-16", {}, None)


def test_a_small_campaign_is_too_few_to_tell(tmp_path):
    result = sent_campaign(tmp_path, 100).readout("march")
    assert result.verdict.startswith("Too few to tell")
    assert result.products["a"]["achieved_recall"] is None


def test_a_readout_counts_the_controls_who_were_contacted_anyway(tmp_path):
    workspace = sent_campaign(tmp_path, 400)
    held = pd.read_csv(tmp_path / "lists" / "march" / "control" / "held_out.csv").query("product == 'a'").id.tolist()
    treated = pd.read_csv(tmp_path / "lists" / "march" / "sms.csv").id.tolist()
    inside = [(held[0], "03-01", "a"), (held[0], "03-02", "a"), (held[1], "03-15", "A")]
    harmless = [(held[2], "02-28", "a"), (held[3], "03-16", "a"), (held[4], "03-02", "b")]
    harmless += [(id, "03-01", "a" if id % 2 else "b") for id in treated]
    edit_yaml(tmp_path / "propensity.yaml", contacts={"path": "log.csv", "time": "at", "product": "product"})

    def warnings(rows):
        save([{"id": id, "at": f"2026-{day}", "product": product} for id, day, product in rows], tmp_path / "log.csv")
        return workspace.readout("march").warnings

    assert "It is not known" in workspace.readout("march").warnings[0]
    assert warnings(harmless) == []
    [warning] = warnings(inside + harmless)
    assert f'2 of the {len(held)} controls for "a"' in warning


WAVES = {  # each stratum's treated, controls, rate without contact, and uplift
    "unequal waves": [(9000, 1000, 0.02, 0.02), (5000, 5000, 0.2, 0.05)],
    "a large wave with few controls": [(9000, 50, 0.02, 0.01), (2000, 2000, 0.2, 0.02)],
    "rare sales": [(20_000, 2000, 0.001, 0), (5000, 5000, 0.003, 0)],
    "many small shops": [(12, 1 + shop % 3, 0.02 + shop / 500, 0.03) for shop in range(200)],
}


@pytest.mark.parametrize("waves", WAVES.values(), ids=WAVES)
def test_stratified_intervals_cover_the_planted_uplift(waves):
    draw, (rows, held, base, uplift) = np.random.default_rng(0), np.array(waves).T
    covered = []
    for _ in range(1000):
        treated = ArmOutcomes.of_counts(rows, draw.binomial(rows.astype(int), base + uplift))
        control = ArmOutcomes.of_counts(held, draw.binomial(held.astype(int), base))
        result = stratified_rates(treated, control, rows * comparable(treated, control))
        covered.append(result["uplift_low"] <= np.average(uplift, weights=rows) <= result["uplift_high"])
    assert 0.93 < np.mean(covered) < 0.985


def test_stratified_intervals_of_money_cover_the_planted_uplift():
    draw, covered = np.random.default_rng(0), []

    def spend(sizes, rates):
        strata = np.repeat([0, 1], sizes)
        bought = draw.random(len(strata)) < np.array(rates)[strata]
        return ArmOutcomes.of_values(bought * draw.exponential(40, len(strata)), strata, 2)

    for _ in range(500):
        result = stratified_means(spend([1500, 500], [0.15, 0.45]), spend([400, 900], [0.1, 0.4]), np.array([3.0, 1]))
        covered.append(result["uplift_low"] <= 0.05 * 40 <= result["uplift_high"])
    assert 0.925 < np.mean(covered) < 0.975


@pytest.mark.parametrize("shared_by", ["customer", "household"])
def test_intervals_allow_for_offers_that_are_bought_together(shared_by):
    """Four offers share one mood, so intervals that took them for strangers would cover about two times in three."""
    draw, units, margins = np.random.default_rng(0), 600, {"a": 5, "b": 10, "c": 20, "d": 40}
    terms = {name: ProductTerms(codes=[name], margin=margin, response_days=7) for name, margin in margins.items()}
    record = CampaignRecord.model_construct(products=terms, channels=["sms"], costs=[0.0])
    unit = np.repeat(np.arange(units), 4)
    is_treated = unit >= 200
    offers = {
        "unit": unit,
        "customer": unit if shared_by == "customer" else np.arange(len(unit)),
        "product": np.tile(list(margins), units),
        "channel": ["sms"] * len(unit),
        "arm": np.where(is_treated, "contact", "control"),
        "probability": np.zeros(len(unit)),
    }
    covered = []
    with DuckEngine() as engine:
        for _ in range(60):
            bought = draw.random(units)[unit] < 0.2 + 0.1 * is_treated
            outcomes = engine.table("outcomes", pa.table(offers | {"bought": bought}))
            result = CampaignArms(engine, outcomes, record).compare(list(margins))
            covered.append(result["incremental_profit_low"] <= 400 * 0.1 * 75 <= result["incremental_profit_high"])
    assert np.mean(covered) > 0.88
    by_unit = rate_difference(bought[800::4].sum(), 400, bought[:800:4].sum(), 200)
    assert {key: result[key] for key in by_unit} == pytest.approx(by_unit, abs=0.001)


def test_arms_are_compared_within_strata(tmp_path):
    cells = [("May", "mail", 900, 45), ("may ", "none", 100, 2), ("", "mail", 500, 115), ("", "none", 500, 100)]
    cells += [("June", "mail", 70, 70)]
    rows = [
        {"wave": wave, "arm": arm, "bought": int(row < sales), "spend": 30 * (row < sales), "id": f"{wave}{arm}{row}"}
        for wave, arm, size, sales in cells
        for row in range(size)
    ]
    path = save(rows, tmp_path / "waves.csv")
    flags = "--arm", "arm", "--control", "none", "--outcome", "bought", "--stratum", "Wave", "--json"
    result = json.loads(command("readout", "--table", path, *flags).stdout)
    assert result["arms"]["mail"]["uplift"] == pytest.approx(0.03)
    assert '70 rows of "mail" have no control' in result["warnings"][0]
    money = Workspace().read_experiment(path, arm="arm", control="none", outcome="spend", stratum="wave")
    assert money.arms["mail"]["uplift"] == pytest.approx(0.9)
    with pytest.raises(InputError, match='no value of "id" has both'):
        Workspace().read_experiment(path, arm="arm", control="none", outcome="spend", stratum="id")


def test_a_campaign_that_the_contact_log_lacks_is_not_called_a_failure(tmp_path):
    workspace = sent_campaign(tmp_path, 400)
    sent = pd.read_csv(tmp_path / "lists" / "march" / "sms.csv")[["id", "product"]].assign(at="2026-03-02")
    edit_yaml(tmp_path / "propensity.yaml", contacts={"path": "log.csv", "time": "at", "product": "product"})
    save(sent.assign(at="2026-02-01"), tmp_path / "log.csv")
    assert "never to have been sent" in workspace.readout("march").verdict
    save(sent[::2], tmp_path / "log.csv")
    half = workspace.readout("march")
    assert "never" not in half.verdict
    assert "The others still count as contacted" in half.warnings[0]


@pytest.fixture(scope="module")
def without_a_log(tmp_path_factory):
    """Each customer has both offers. Returns every offer too, with `bought` for a fifth of them."""
    ids = [f"{number:05}" for number in range(1, 601)]
    workspace = company(tmp_path_factory.mktemp("listed"), ids, {"control": 0.3, "offers_per_customer": 2})
    sent, _ = run(workspace, commit=True)
    offers = pd.concat([sent.assign(treated=True), controls(workspace).assign(treated=False)], ignore_index=True)
    return workspace, offers.assign(bought=np.random.default_rng(0).random(len(offers)) < 0.2)


def test_a_file_of_buyers_is_read_however_it_spells_them(without_a_log, tmp_path):
    workspace, offers = without_a_log
    buyers = offers[offers.bought][["id", "product"]].assign(date="2026-03-02")
    clean = workspace.readout("march", outcomes=save(buyers, tmp_path / "clean.csv"))
    sales = offers[offers.treated].groupby("product").bought.sum().to_dict()
    assert {name: figures["responses"] for name, figures in clean.products.items()} == sales
    for parts in (clean.products, clean.channels):
        assert sum(part["incremental_profit"] for part in parts.values()) == pytest.approx(
            clean.overall["incremental_profit"]
        )
    assert "{incremental_profit_low:,.0f} to {incremental_profit_high:,.0f}".format(**clean.overall) in clean.verdict

    others = offers[~offers.bought][["id", "product"]]
    noise = [others[:5].assign(date="2026-02-28"), others[:7].assign(product="z"), others[:1].assign(id="999999")]
    messy = pd.concat([buyers, buyers[:9], *noise])
    messy = messy.assign(id=messy.id.astype(int), product=messy["product"].str.upper()).rename(columns=str.title)
    result = workspace.readout("march", outcomes=save(messy, tmp_path / "messy.csv"))
    assert result.overall == clean.overall
    for words in ("1 of its", "7 rows are of products", "outside the window"):
        assert words in " ".join(result.warnings)


def test_a_file_of_buyers_that_would_mislead_is_refused(without_a_log, tmp_path):
    workspace, offers = without_a_log
    buyers = offers[offers.bought][["id", "product"]]
    refused = {
        "are this campaign's customers": buyers.assign(id="C-" + buyers.id),
        "several offers": buyers[["id"]],
        'names the products "z"': buyers.assign(product="z"),
        "names everyone": offers[["id", "product", "bought"]],
        'has no column "id"': buyers.rename(columns={"id": "who"}),
        "names nobody": buyers[:0],
    }
    for message, rows in refused.items():
        with pytest.raises(InputError, match=message):
            workspace.readout("march", outcomes=save(rows, tmp_path / "buyers.csv"))
    with pytest.raises(InputError, match="--outcomes FILE"):
        workspace.readout("march")
    recipients = save(buyers[offers.treated[buyers.index]], tmp_path / "buyers.csv")
    assert "purchases are missing" in workspace.readout("march", outcomes=recipients).warnings[-1]
