"""Each recipe of docs/recipes.md, run from the page's own YAML and commands."""

import json
import os
import re
import shlex
import shutil
from contextlib import chdir
from io import StringIO
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

from tests.support import command, contacts, save, truth_of, write_yaml

PAGE = (Path(__file__).parents[1] / "docs" / "recipes.md").read_text(encoding="utf-8")
DAY = pd.Timestamp("2026-03-01")


def blocks_of(heading):
    """The language and text of each code block under a heading."""
    section = PAGE.split(f"\n## {heading}\n")[1].split("\n## ")[0]
    return re.findall(r"```(\w+)\n(.*?)```", section, re.DOTALL)


def merged(settings, additions):
    nested = {key: merged(settings[key], value) for key, value in additions.items() if key in settings}
    return settings | additions | nested


def write_spec(text):
    name, is_added = re.match(r"# (\S+\.yaml)(, added)?\n", text).groups()
    path = Path(name)
    if is_added:
        write_yaml(path, merged(yaml.safe_load(path.read_text(encoding="utf-8")) or {}, yaml.safe_load(text)))
    else:
        path.parent.mkdir(exist_ok=True)
        path.write_text(text, encoding="utf-8")


def follow(blocks, folder):
    """Do as a reader would. Returns each command's JSON."""
    results = []
    with chdir(folder):
        for language, text in blocks:
            if language == "yaml":
                write_spec(text)
            for line in text.splitlines() if language == "sh" else []:
                program, *arguments = shlex.split(line)
                if program == "cd":
                    os.chdir(*arguments)
                    continue
                assert program == "propensity"
                ran = command(*arguments, "--json")
                assert ran.exit_code == 0, ran.output
                results.append(json.loads(ran.stdout))
    return results


def sent(folder, campaign):
    return pd.concat(pd.read_csv(path) for path in (folder / "lists" / campaign).glob("*.csv"))


def held_back(folder, campaign):
    return pd.read_csv(folder / "lists" / campaign / "control" / "held_out.csv")


def days_since_buying(folder, product=None):
    """By customer, from the purchase log."""
    sales = pd.read_parquet(folder / "data" / "purchases.parquet").query("amount > 0")
    if product:
        sales = sales[sales["product"] == product]
    return (DAY - sales.groupby("customer_id").bought_at.max().dt.normalize()).dt.days


def append(path, rows):
    save(pd.concat([pd.read_parquet(path), rows]), path)


def test_every_recipe_is_run():
    source = Path(__file__).read_text(encoding="utf-8")
    assert set(re.findall(r"^## (.+)", PAGE, re.MULTILINE)) == set(re.findall(r'blocks_of\("(\w.+?)"\)', source))


def test_cross_sell_goes_to_recent_buyers_of_one_product_who_lack_the_other(telecom):
    follow(blocks_of("Cross-sell"), telecom.path)

    offers = sent(telecom.path, "cross_sell")
    assert len(offers) > 30
    assert set(offers["product"]) == {"video"}
    assert (offers.customer_id.map(days_since_buying(telecom.path, "roaming")) <= 90).all()
    assert not offers.customer_id.isin(days_since_buying(telecom.path, "video").index).any()


def test_win_back_goes_to_lapsed_buyers_and_holds_a_fifth_back(telecom):
    follow(blocks_of("Win-back"), telecom.path)

    offers, controls = sent(telecom.path, "win_back"), held_back(telecom.path, "win_back")
    chosen = pd.concat([offers, controls]).customer_id
    assert len(offers) > 200
    assert chosen.is_unique
    assert (chosen.map(days_since_buying(telecom.path)) > 60).all()
    assert len(controls) / len(chosen) == pytest.approx(0.2, abs=0.05)


def test_a_launch_measures_its_effect_and_teaches_a_model(telecom, telecom_once):
    *first_wave, afterwards = blocks_of("A launch")
    folder, world = telecom.path, telecom_once[1].world
    ids = pd.read_parquet(folder / "data" / "customers.parquet").customer_id
    example = pd.read_csv(StringIO(dict(first_wave)["csv"])).head(1)
    drawn = ids.sample(4000, random_state=0)
    save(example.drop(columns="customer_id").merge(drawn, how="cross")[example.columns], folder / "flat.csv")
    follow(first_wave, folder)

    offers = sent(folder, "launch")
    assert len(offers) == pytest.approx(3000, rel=0.1)
    assert offers.customer_id.isin(drawn).all()
    opt_outs = pd.read_csv(folder / "data" / "opt_outs.csv").query("channel == 'email'")
    assert not offers.customer_id.isin(opt_outs.customer_id).any()

    # Travellers like scooters, and a message makes anyone five times as likely to buy.
    is_contacted = ids.isin(offers.customer_id).to_numpy()
    chance = np.where(is_contacted, 1, 0.2) / (1 + np.exp(3.6 - 1.5 * world.traits[0]))
    buyers = ids[np.random.default_rng(0).random(len(ids)) < chance]
    messages = offers[["customer_id", "product", "channel"]].assign(sent_at=DAY + pd.Timedelta(hours=9))
    append(folder / "data" / "contacts.parquet", messages)
    sales = buyers.to_frame().assign(product="e_scooters", amount=10.0, bought_at=DAY + pd.Timedelta(days=3))
    earlier = pd.read_parquet(folder / "data" / "purchases.parquet").query("product.str.startswith('extra')")
    recent = earlier[earlier.bought_at >= DAY - pd.Timedelta(days=20)]
    everyday_sales = recent.assign(bought_at=recent.bought_at + pd.Timedelta(days=20))
    append(folder / "data" / "purchases.parquet", pd.concat([sales, everyday_sales]))
    readout, _ = follow([afterwards], folder)

    effect = readout["products"]["e_scooters"]
    assert effect["conclusion"] == "it worked"
    assert effect["uplift_low"] < 0.8 * chance[is_contacted].mean() < effect["uplift_high"]
    metrics = json.loads((folder / "reports" / "e_scooters" / "metrics.json").read_bytes())
    assert "days_abroad" in metrics["features"]
    assert metrics["test"]["roc_auc"] > 0.7
    assert not any("verif" in str(warning) for warning in metrics["warnings"])


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    """The workspace that the sampled extract leaves, and the customers whom it scored."""
    folder = tmp_path_factory.mktemp("extract")
    past = contacts(16_000, seed=1, intercept=-4.16)
    assert truth_of(past).mean() == pytest.approx(0.04, abs=0.002)
    past.attrs = {}
    past = past.rename(columns={"id": "customer_id", "y": "bought"})
    save(past[(past.bought == "yes") | (past.index % 5 == 0)], folder / "extract.csv")
    fresh = contacts(4_000, seed=2, intercept=-4.16)
    customers = pd.DataFrame(fresh).rename(columns={"id": "customer_id"}).drop(columns="y")
    customers.attrs = {}
    save(customers, folder / "customers.csv")
    follow(blocks_of("A sampled extract"), folder)
    return folder / "shop", customers.assign(truth=truth_of(fresh))


def test_a_sampled_extract_gives_the_true_probabilities(shop):
    folder, customers = shop
    scores = pd.read_csv(folder / "scores.csv")
    assert scores.probability.mean() == pytest.approx(customers.truth.mean(), rel=0.15)
    assert scores.probability.corr(customers.truth) > 0.85


def test_each_days_call_list_is_full_and_takes_the_next_best(shop, tmp_path):
    folder = shutil.copytree(shop[0], tmp_path / "shop")
    customers = shop[1].drop(columns=["channel", "truth"])
    save(customers.assign(phone="+999" + customers.customer_id), folder / "data" / "customers.csv")
    follow(blocks_of("A call list with a daily capacity"), folder)

    monday, tuesday = sent(folder, "monday"), sent(folder, "tuesday")
    assert len(monday) == len(tuesday) == 200
    assert set(monday.channel) == set(tuesday.channel) == {"call"}
    assert (monday.phone.astype(str).str[-7:] == monday.customer_id.astype(str)).all()
    assert not tuesday.customer_id.isin(pd.concat([monday, held_back(folder, "monday")]).customer_id).any()
    assert monday.probability.min() >= tuesday.probability.max()


def test_the_model_keeps_more_sales_than_todays_rule(telecom):
    [backtest] = follow(blocks_of("Comparing with today's rule"), telecom.path)

    [period] = backtest["products"]["roaming"]["periods"]
    assert set(period["rules"]) == {"random", "recency and frequency", "monthly_bill"}
    # The bill says little about who travels, and the model has their days abroad.
    assert period["recall"] > period["rules"]["monthly_bill"]["recall"]
    assert (telecom.path / "reports" / "backtest.html").is_file()
