"""The `cf` commands, from files to files."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from propensity.affinity.methods import NAMES
from propensity.api import cf
from tests.affinity.test_affinity import ITEMS, LIKES, TASTES, USERS, planted
from tests.support import command, open_page, save

EVENTS = ["--train", "events.csv", "--user", "who", "--item", "what"]
RATINGS = ["--train", "ratings.csv", "--user", "who", "--item", "what", "--rating", "stars"]


def as_table(events):
    table = pd.DataFrame({"who": [f"{u:04}" for u in events.users], "what": [f"{i:03}" for i in events.items]})
    table["day"] = pd.Timestamp("2026-01-01") + pd.to_timedelta(np.arange(len(table)) * 7 % 100, unit="D")
    return table if events.ratings is None else table.assign(stars=events.ratings)


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save(as_table(planted(False)), Path("events.csv"))
    save(as_table(planted(True)), Path("ratings.csv"))
    save({"what": [f"{i:03}" for i in range(ITEMS)], "kind": list("abc") * (ITEMS // 3)}, Path("items.csv"))
    save({"who": [f"{u:04}" for u in range(USERS)], "age": [20, 40, 60] * (USERS // 3)}, Path("users.csv"))


def result_of(*arguments):
    result = command("cf", *arguments, "--json")
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout)


def read(name):
    return pd.read_csv(name, dtype={"who": str, "what": str, "similar_item": str})


@pytest.mark.parametrize("split", [["--folds", 3], ["--time", "day"], ["--time", "day", "--test-from", "2026-03-20"]])
def test_evaluate_tells_a_good_method_from_the_baseline(split):
    rated = result_of("evaluate", *RATINGS, *split, "--method", "means", "--method", "mf")["methods"]
    assert set(rated["mf"]) == {"rmse", "mae", "seconds"}
    assert rated["mf"]["rmse"] < 0.7 < 1 < rated["means"]["rmse"]
    ranked = result_of("evaluate", *EVENTS, *split)["methods"]
    assert set(ranked["ease"]) == {"precision_at_10", "recall_at_10", "ndcg_at_10", "seconds"}
    assert ranked["ease"]["ndcg_at_10"] > 1.5 * ranked["popular"]["ndcg_at_10"]


@pytest.mark.parametrize("name", ["mf", "ease"])
def test_predict_gives_the_ratings_that_evaluate_judged(name):
    table = read("ratings.csv")
    test = pd.concat([table[::5], pd.DataFrame({"who": ["new"], "what": ["000"], "stars": [3]})])[::-1]
    save(test, Path("test.csv"))
    save(table.drop(table.index[::5]), Path("ratings.csv"))
    judged = result_of("evaluate", *RATINGS, "--test", "test.csv", "--method", name)
    written = result_of("predict", *RATINGS, "--pairs", "test.csv", "--out", "out.csv", "--method", name)
    out = read("out.csv")
    assert out[["who", "what"]].to_numpy().tolist() == test[["who", "what"]].to_numpy().tolist()
    rmse = np.sqrt(np.mean((out.prediction - test.stars.to_numpy()) ** 2))
    assert rmse == pytest.approx(judged["methods"][name]["rmse"], rel=1e-5)
    assert any('"new"' in note for note in written["notes"])


def test_every_way_to_write_a_time_gives_the_same_split():
    table = read("events.csv")
    seconds = pd.to_datetime(table.day).dt.as_unit("s").astype("int64")
    tested = set()
    for day in (table.day, seconds, seconds * 1000, table.day.str.replace("-", ""), pd.to_datetime(table.day)):
        save(table.assign(day=day), Path("events.parquet"))
        roles = {"user": "who", "item": "what", "time": "day", "methods": "popular"}
        tested.add(cf.evaluate("events.parquet", test_from="2026-03-20", **roles).tested)
    assert tested == {(table.day >= "2026-03-20").sum()}


def test_recommend_keeps_ids_and_never_lists_what_is_owned():
    ids = ["007", "7", "9007199254740993", "+4915112345678"]
    save({"who": [*ids, "007", "007", "7", None], "what": ["01"] * 4 + ["1", "x", "1", "x"]}, Path("events.csv"))
    save({"who": [*ids, "stranger", "7"]}, Path("for.csv"))
    result = result_of("recommend", *EVENTS, "--for", "for.csv", "--top", 5, "--out", "out.csv")
    lists = read("out.csv").groupby("who").what.agg(list).to_dict()
    assert lists == {"7": ["x"], ids[2]: ["1", "x"], ids[3]: ["1", "x"], "stranger": ["01", "1", "x"]}
    assert any("1 with no user" in note for note in result["notes"])


def test_ids_that_differ_only_in_case_stay_apart_and_are_pointed_out():
    save({"who": ["a", "b"], "what": ["Tea", "tea"]}, Path("events.csv"))
    result = result_of("recommend", *EVENTS, "--top=1", "--out=out.csv")
    assert read("out.csv").what.tolist() == ["tea", "Tea"]
    assert '"Tea", "tea"' in result["notes"][0]


def test_attribute_files_serve_a_user_with_no_events():
    result_of("recommend", *RATINGS, "--users=users.csv", "--items=items.csv", "--method=means", "--out=out.csv")
    newcomer = read("out.csv").query(f"who == '{USERS - 1:04}'")
    assert newcomer["rank"].tolist() == list(range(1, 11))
    assert LIKES[-1, newcomer.what.astype(int)].all()


def test_similar_prints_or_writes_neighbours():
    near = result_of("similar", *EVENTS, "--to", "004", "--top", 3)["similar"]
    assert [int(row["similar_item"]) % TASTES for row in near] == [1, 1, 1]
    result_of("similar", *EVENTS, "--metric", "dot", "--top", 1, "--out", "out.csv")
    owned = planted(False).owned().toarray()
    assert read("out.csv").score[0] == (owned.T @ owned)[0, 1:].max()
    assert "similar_item" in command("cf", "similar", *EVENTS, "--to", "004").stdout


def test_the_map_draws_offline_keeps_text_as_text_and_leaves_nothing_else(browser, tmp_path):
    script = "</script><script>alert(1)</script>"
    save(read("items.csv").replace({"a": script}).assign(title=script), Path("items.csv"))
    before = set(tmp_path.iterdir())
    result_of("map", *EVENTS, "--items=items.csv", "--category=kind", "--label=title", "--out=map.html")
    assert set(tmp_path.iterdir()) - before == {tmp_path / "map.html"}
    page, faults = open_page(browser, tmp_path / "map.html", 380)
    dots = page.locator(".mark-symbol.role-mark path")
    drawn = dots.evaluate_all("all => all.map(dot => [dot.getAttribute('fill'), dot.__data__.x, dot.__data__.y])")
    colours, places = np.array([dot[0] for dot in drawn]), np.array([dot[1:] for dot in drawn])
    neighbours = np.linalg.norm(places[:, None] - places, axis=2).argsort(axis=1)[:, 1]
    assert (len(drawn), len(set(colours))) == (ITEMS - 1, TASTES)
    assert (colours[neighbours] == colours).all()
    page.fill("#search", "004")
    page.wait_for_function("document.querySelectorAll('.role-mark path[opacity=\"0.85\"]').length == 1")
    assert page.evaluate("document.documentElement.scrollWidth") <= 380
    assert faults == []


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["evaluate", *EVENTS], "--test FILE, --folds N"),
        (["evaluate", *EVENTS, "--folds=3", "--test=events.csv"], "in one way"),
        (["evaluate", *EVENTS, "--folds=1"], "2 or more"),
        (["evaluate", *EVENTS, "--folds=99999"], "fewer folds"),
        (["evaluate", *EVENTS, "--test=events.csv"], "already has"),
        (["evaluate", *EVENTS, "--test=strangers.csv"], '("y") hardly match'),
        (["evaluate", *EVENTS, "--time=day", "--test-from=2030-01-01"], "nothing to test"),
        (["evaluate", *EVENTS, "--folds=2", "--method=eas"], 'Did you mean "ease"'),
        (["evaluate", *EVENTS, "--folds=2", "--method=mf:factor=3"], 'Did you mean "factors"'),
        (["evaluate", *EVENTS, "--folds=2", "--method=mf:factors=0"], "greater than or equal to 1"),
        (["evaluate", *EVENTS, "--folds=2", "--rating=star"], 'no column "star", which --rating needs'),
        (["evaluate", *EVENTS, "--folds=2", "--rating=who"], "--user and --rating both"),
        (["evaluate", *RATINGS, "--test=strangers.csv"], 'line 2: column "stars" holds "good"'),
        (["evaluate", *EVENTS, "--folds=2", "--items=strangers.csv"], "hardly match"),
        (["recommend", *EVENTS, "--out=events.csv"], "would be lost"),
        (["recommend", *EVENTS, "--out=out.csv", "--top=0"], "1 or more"),
        (["similar", *EVENTS, "--metric=cosin"], 'Did you mean "cosine"'),
        (["map", *EVENTS, "--out=map.png"], ".html"),
        (["map", *EVENTS, "--category=kind"], 'no column "kind"'),
    ],
)
def test_bad_input_gets_one_message(arguments, message):
    save({"who": ["x"], "what": ["y"], "stars": ["good"]}, Path("strangers.csv"))
    result = command("cf", *arguments)
    assert result.exit_code == 2
    assert message in result.stderr
    assert "in the spec" not in result.stderr


def test_help_names_every_method():
    text = command("cf", "evaluate", "--help").stdout
    listed = re.findall(r"[a-z-]+", text[text.index("means,") : text.index("Settings")])
    assert sorted(listed) == sorted([*NAMES, "or"])
