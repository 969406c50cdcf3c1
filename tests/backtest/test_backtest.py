"""A backtest gives what could have been sent at the time, and what it would have achieved."""

import json

import numpy as np
import pandas as pd
import pytest

from propensity import InputError, Workspace
from tests.support import (
    command,
    contacts,
    edit_product,
    open_page,
    save,
    snapshot,
    table_workspace,
    write_yaml,
)

WAVES = [f"2025-{month:02}-03" for month in range(1, 6)]
CUSTOMERS = 1200
RULE = "interest"


def history():
    """Interest drives sales throughout, and mood only from the last wave on. A tenth of the customers join late."""
    draw = np.random.default_rng(0)
    people = pd.DataFrame({"id": [f"c{number}" for number in range(CUSTOMERS)]})
    people = people.assign(interest=draw.normal(size=CUSTOMERS).round(3), mood=draw.normal(size=CUSTOMERS).round(3))
    people["joined"] = np.where(draw.random(CUSTOMERS) < 0.1, WAVES[-1], "2024-01-01")
    sent = pd.concat(people[people.joined <= day].assign(at=day) for day in WAVES).reset_index(drop=True)
    log_odds = -2.3 + sent.interest + 2.5 * sent.mood * (sent["at"] == WAVES[-1])
    sent["bought"] = draw.random(len(sent)) < 1 / (1 + np.exp(-log_odds))
    return people, sent


def company(folder, through):
    """As its files stood at the end of that day."""
    people, sent = history()
    sent = sent[sent["at"] <= through]
    sales = sent[sent.bought].assign(at=lambda rows: (pd.to_datetime(rows["at"]) + pd.Timedelta(days=2)).astype(str))
    save(people[people.joined <= through].drop(columns="joined"), folder / "traits.csv")
    save(sent[["id", "at"]], folder / "contacts.csv")
    save(sales[["id", "at"]], folder / "purchases.csv")
    logs = {log: {"path": f"{log}.csv", "time": "at", "complete_through": through} for log in ("contacts", "purchases")}
    write_yaml(folder / "propensity.yaml", {"customer_id": "id", **logs})
    write_yaml(folder / "features" / "traits.yaml", {"kind": "static", "path": "traits.csv"})
    write_yaml(folder / "products" / "offer.yaml", {"repeat_after_days": 0, "margin": 20, "cost": 0.5})
    return Workspace(folder)


@pytest.fixture(scope="module")
def replayed(tmp_path_factory):
    workspace = company(tmp_path_factory.mktemp("replayed"), "2025-05-31")
    before = snapshot(workspace.path)
    done = command("-C", workspace.path, "backtest", "--periods", 2, "--rule", RULE, "--rule", "mood", "--json")
    written = {path.name for path in snapshot(workspace.path).keys() - before.keys()}
    return workspace, json.loads(done.stdout)["products"]["offer"], written


def test_it_writes_only_its_report(replayed):
    assert replayed[2] == {"backtest.html", "backtest.json"}


def test_no_period_knows_what_changed_in_it(replayed):
    april, may = replayed[1]["periods"]
    assert [april["date"], may["date"]] == WAVES[-2:]
    assert april["roc_auc"] > 0.7 > may["roc_auc"]
    assert may["rules"]["mood"]["recall"] > may["recall"]
    strongest = max(may["rules"], key=lambda rule: april["rules"][rule]["sales"] + may["rules"][rule]["sales"])
    assert f'Your rule "{strongest}" kept' in replayed[1]["verdict"]


def test_a_rule_is_judged_at_the_size_of_the_models_list(replayed):
    sent = history()[1]
    for period in replayed[1]["periods"]:
        wave = sent[sent["at"] == period["date"]]
        size = round(period["share"] * len(wave))
        kept = wave.nlargest(size, RULE).bought.sum()
        assert (period["rows"], period["sales"]) == (len(wave), wave.bought.sum())
        assert period["rules"][RULE]["sales"] == pytest.approx(kept, abs=1)  # a tie at the edge is shared
        assert period["rules"]["random"]["recall"] == pytest.approx(period["share"])
        assert period["messages_saved"] == pytest.approx(len(wave) - size)
        assert period["profit"] == pytest.approx(20 * period["actual"] - 0.5 * size)


def test_later_data_changes_no_earlier_period_and_the_list_is_the_one_of_that_day(replayed, tmp_path):
    earlier = company(tmp_path, "2025-04-20")
    done = command("-C", tmp_path, "backtest", "--periods", 1, "--rule", RULE, "--rule", "mood", "--json")
    [april] = json.loads(done.stdout)["products"]["offer"]["periods"]
    assert april == replayed[1]["periods"][0]

    earlier.build(as_of=april["date"])
    scores = pd.read_parquet(earlier.score(date=april["date"]).path)
    wave = history()[1].query("at == @april['date']").merge(scores, on="id")
    listed = wave[wave.selected]
    assert (len(listed) / len(wave), listed.bought.sum(), listed.probability.sum()) == pytest.approx(
        (april["share"], april["actual"], april["predicted"]), rel=1e-5
    )


def test_the_page_opens_offline(replayed, browser):
    page, faults = open_page(browser, replayed[0].path / "reports" / "backtest.html")
    assert not faults
    assert all(text in page.inner_text("main") for text in ("A random list", "Your rule mood", WAVES[-1]))


@pytest.mark.parametrize("roles", [{"date": "day"}, {"ordered": True}], ids=["dated", "ordered"])
def test_later_rows_change_no_earlier_period_of_a_table(tmp_path, roles):
    table = contacts(3000, seed=2, intercept=-2)
    table["day"] = (pd.Timestamp("2025-01-01") + pd.to_timedelta(np.arange(3000) // 20, "D")).astype(str)
    table.loc[::50, "y"] = None
    spec = {"cutoff": {"share": 0.3}, "exclude": ["noise", *(["day"] if "ordered" in roles else [])]}
    rules = ["CASE WHEN tariff = 'Gold' THEN 10 ELSE 0 END + noise"]
    results = [
        table_workspace(tmp_path / name, rows, spec, id="id", channel="channel", **roles).backtest(
            periods=1, rules=rules
        )
        for name, rows in {"short": table[:2900], "long": table}.items()
    ]
    [period], [later] = (result.products["offer"].periods for result in results)
    assert period == later
    april = table[table.day.str.startswith("2025-04")]  # May is not over
    rows = april if "date" in roles else table[period.first_row - 1 : period.last_row]
    rows = rows.dropna().assign(rule=lambda rows: 10 * (rows.tariff == "gold") + rows.noise)
    kept = (rows.nlargest(round(0.3 * len(rows)), "rule").y == "yes").sum()
    assert (period.rows, period.rules[rules[0]].sales) == pytest.approx((len(rows), kept))
    assert period.share == pytest.approx(0.3, abs=0.005)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rules": "incom"}, 'no column "incom".*income'),
        ({"rules": "y = 'yes'"}, "uses the outcome"),
        ({"rules": "tariff"}, "gives text"),
        ({"rules": "SELECT 1"}, "may not use"),
        ({"periods": 0}, "1 or more"),
    ],
)
def test_bad_options_are_refused_before_any_training(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        table_workspace(tmp_path, contacts(200, seed=1), ordered=True).backtest(**options)


def test_a_product_with_no_past_is_refused(tmp_path):
    with pytest.raises(InputError, match="which rows came first"):
        table_workspace(tmp_path / "table", contacts(200, seed=1)).backtest()
    young = company(tmp_path / "young", "2025-02-10")  # the second wave's window is still open
    with pytest.raises(InputError, match="two whole periods"):
        young.backtest()
    edit_product(young, objective="uplift")
    with pytest.raises(InputError, match="readout"):
        young.backtest()
