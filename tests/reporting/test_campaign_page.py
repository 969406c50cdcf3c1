"""A campaign's page, its readout's and the item map, as a browser shows them."""

import json
import re
import shutil
from urllib.parse import unquote

import numpy as np
import pandas as pd
import pytest

from propensity import Workspace
from propensity.affinity.commands.results import ItemMap, MapPoint
from propensity.reporting.budget import budget_sentence
from propensity.reporting.campaign import campaign_verdict, write_campaign_report
from propensity.reporting.item_map import write_item_map
from propensity.store.campaign_record import BudgetPoint, CampaignRecord
from propensity.store.layout import Layout
from tests.campaign.test_campaign import company, controls, numbered, run
from tests.support import edit_yaml, open_page, save, write_yaml
from tests.targeting.company import DAY

IDS = numbered(2000)
OPTED_OUT = IDS[:70]


@pytest.fixture(scope="module")
def drafted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("march")
    save({"id": OPTED_OUT}, folder / "opt_outs.csv")
    campaign = {"budget": 12, "capacity": {"push": 900}, "control": 0.2, "explore": 0.1}
    workspace = company(folder, IDS, campaign, currency="EUR", opt_outs={"path": "opt_outs.csv"})
    sent, _ = run(workspace)
    return folder, sent


@pytest.fixture
def march(drafted, tmp_path):
    return Workspace(shutil.copytree(drafted[0], tmp_path / "march"))


def page_of(workspace):
    return workspace.path / "reports" / "campaigns" / "march.html"


def record_of(workspace):
    return CampaignRecord.model_validate(json.loads(page_of(workspace).with_suffix(".json").read_bytes()))


def text_of(path):
    body = path.read_text(encoding="utf-8").split("<main>")[1].split("</main>")[0]
    return " ".join(re.sub("<[^>]*>", "", body).split())


def links_of(path):
    """The files that a page links to. Each link, to a file or within the page, must lead somewhere."""
    html = path.read_text(encoding="utf-8").split("</main>")[0]
    links = re.findall(r'<a [^>]*href="([^"]*)"', html)
    assert all(f'id="{link[1:]}"' in html for link in links if link.startswith("#"))
    files = {(path.parent / unquote(link)).resolve() for link in links if not link.startswith("#")}
    assert all(file.is_file() for file in files)
    return files


def number(text):
    return float(re.search(r"-?[\d,.]+", text)[0].replace(",", ""))


def repeated_figures(page):
    texts = {}
    for name, text in page.eval_on_selector_all("[data-same]", "all => all.map(e => [e.dataset.same, e.textContent])"):
        assert texts.setdefault(name, text) == text, name
    return texts


def test_every_total_is_that_of_the_send_files_with_their_explore_offers(browser, drafted, march):
    sent = drafted[1]
    page, faults = open_page(browser, page_of(march))
    shown = {name: number(text) for name, text in repeated_figures(page).items()}
    assert shown["explored"] > 100
    assert (shown["offers"], shown["customers"], shown["controls"]) == (len(sent), len(IDS), len(controls(march)))
    assert shown["cost"] == pytest.approx(sent.channel.map({"sms": 0.04, "push": 0.002}).sum(), abs=0.005)
    assert shown["sales"] == round(sent.probability.sum())
    assert shown["profit"] == round(sent.expected_value.sum())
    bars = page.eval_on_selector_all(
        "#chart-compared .role-mark path", "all => all.map(bar => bar.__data__.datum.value)"
    )
    assert round(bars[0]) == shown["profit"]
    assert round(bars[0] - bars[-1]) == shown["over random"]
    assert number(page.inner_text("main").split("earn more than")[1].split()[0]) >= shown["profit"]
    for chart, figure in (("sales", "expected_sales"), ("profit", "expected_profit")):
        plan = page.eval_on_selector(f"#chart-budget-{chart} .mark-symbol path", "dot => dot.__data__.datum")
        assert (round(plan["cost"], 2), round(plan[figure])) == (shown["cost"], shown[chart])

    rows = page.eval_on_selector_all(".fates tr", "all => all.map(row => [...row.cells].map(cell => cell.innerText))")
    *fates, everyone = rows[1:]
    assert sum(number(row[1]) for row in fates) == number(everyone[1])
    assert not re.search(r"\.[A-Z]", page.inner_text("main"))  # no two sentences run together
    assert fates[0] == ["Opted out\nThey asked not to be contacted, in the channels that could reach them.", "70", "70"]
    assert faults == []


@pytest.mark.parametrize(("notes", "score_means"), [(3, "responds"), (30, "buys anyway")])
def test_the_first_page_fits_a_sheet_however_much_there_is_to_say(browser, march, notes, score_means):
    record = record_of(march)
    for at in range(30):
        record.products[f"a_product_with_a_long_name_{at}"] = record.products["a"]
        record.outlook.products[f"a_product_with_a_long_name_{at}"] = record.outlook.products["a"]
    record.notes = ["Some data came late. " * 6] * notes
    record.products["b"].score_means = score_means
    record.outlook.products["a"].expected_profit, record.outlook.detectable_uplift = -1, 0.5
    page, _ = open_page(browser, write_campaign_report(Layout(march.path), record), 688)  # A4 within its margins
    assert page.get_by_text("Some data came late").count() == notes
    page.add_style_tag(content="main > :not(.brief) { display: none } .brief { break-after: auto }")
    assert len(re.findall(rb"/Type\s*/Page\b", page.pdf(format="A4"))) == 1


def test_the_page_follows_a_campaign_from_draft_to_readout_and_cancellation(browser, march):
    path = page_of(march)
    assert "Draft, for approval" in text_of(path)
    sent, result = run(march, commit=True)
    assert result.verdict.startswith("Committed to")
    assert "Committed." in text_of(path)
    assert not re.search("Draft|--commit", text_of(path))

    save({"id": [*OPTED_OUT, *sent.id[:25]]}, march.path / "opt_outs.csv")
    march.recheck("march")
    assert f"25 offers were withdrawn or erased, which leaves {len(sent) - 25:,}" in text_of(path)
    assert "The rules were checked again: opted out (25)." in text_of(path)
    assert links_of(path) == {march.path / "reports" / "index.html"}

    buyers = save({"id": [*sent.id[::3], *controls(march).id[::10]]}, march.path / "bought.csv")
    readout = march.readout("march", outcomes=buyers)
    assert readout.report in links_of(path)
    assert path in links_of(readout.report)
    page, faults = open_page(browser, readout.report)
    shown = repeated_figures(page)
    assert shown["profit"] == f"{readout.overall['incremental_profit']:,.0f} EUR"
    explored = record_of(march).outlook.explored - sent.id[:25].isin(explorers(march)).sum()
    assert f"The {explored:,} that went out at random" in page.inner_text(".brief")
    assert faults == []

    assert "EUR" in result.verdict
    assert "EUR" in readout.verdict

    march.erase(sent.id.iloc[-1])
    assert f"26 offers were withdrawn or erased, which leaves {len(sent) - 26:,}" in text_of(path)

    march.cancel("march")
    assert "It was never sent" in text_of(path)
    assert readout.report not in links_of(path)


def explorers(workspace):
    offers = pd.read_parquet(workspace.path / "lists" / "march" / "ledger" / "assignments.parquet")
    return offers.customer[offers.arm == "explore"]


@pytest.mark.parametrize("score_means", ["buys anyway", "like owners"])
def test_scores_that_promise_no_sales_are_kept_out_of_the_totals(drafted, march, score_means):
    record, of_b = record_of(march), drafted[1].query("product == 'b'")
    record.products["a"].score_means = score_means
    promise = f"{of_b.probability.sum():,.0f} sales of b, and {of_b.expected_value.sum():,.0f} EUR profit"
    text = text_of(write_campaign_report(Layout(march.path), record))
    assert promise in text
    assert f"{record.outlook.expected_profit:,.0f}" not in text + campaign_verdict(record, "EUR")
    assert "more or less money" not in text

    record.products["b"].score_means = score_means
    assert "profit" not in text_of(write_campaign_report(Layout(march.path), record)).split("Products and channels")[0]


def test_a_campaign_that_reaches_nobody_says_so(march):
    save({"id": IDS}, march.path / "opt_outs.csv")
    report = march.campaign("march", scores=march.path / "scores.csv").report
    assert "Nobody gets an offer" in text_of(report)


def test_a_campaign_links_to_the_reports_of_its_models(unruled):
    edit_yaml(unruled.path / "products" / "offer.yaml", margin=10)
    write_yaml(unruled.path / "campaigns" / "march.yaml", {"date": str(DAY)})
    report = unruled.campaign("march").report
    assert unruled.path / "reports" / "offer" / "index.html" in links_of(report)
    assert "Nine times in ten, expect" in text_of(report)


@pytest.mark.parametrize(
    ("cost", "said"),
    [
        (
            100,
            "Spending only €50 would bring about 10 sales and €450 profit; spending €200 would bring about 25 sales and "
            "€1,050 profit, and beyond €300 more stops paying.",
        ),
        (300, "Spending only €150 would bring about 22 sales and €975 profit; more money would add next to nothing"),
        (0, "Spending €300 would bring about 30 sales and €1,200 profit, and beyond that more stops paying."),
    ],
)
def test_the_budget_sentence_reads_the_curve(march, cost, said):
    points = [(0, 0), (100, 20), (300, 30)]
    curve = [
        BudgetPoint(cost=spent, expected_sales=sales, expected_profit=50 * sales - spent) for spent, sales in points
    ]
    outlook = record_of(march).outlook.model_copy(update={"cost": cost, "budget_curve": curve})
    assert budget_sentence(outlook, "sales", "€").startswith(said)


def test_the_map_finds_and_names_the_item_that_is_meant(browser, tmp_path):
    places = np.random.default_rng(0).uniform(0, 100, (30, 2)).tolist()
    points = [MapPoint(str(100 + at), f"Film {at} (2012)", "", 5, *place) for at, place in enumerate(places)]
    # The second is drawn over the middle of the first.
    points += [MapPoint("12", "Alien", "", 50, 50, 50), MapPoint("120x", "Aliens", "", 50, 50.5, 50)]
    write_item_map(tmp_path / "map.html", ItemMap(points, "als", len(points), None, []))
    page, faults = open_page(browser, tmp_path / "map.html")

    def lit(search, count):
        page.fill("#search", search)
        dots = '.role-mark path[opacity="0.85"]'
        page.wait_for_function(f"document.querySelectorAll('{dots}').length == {count}", timeout=10_000)
        return {dot.evaluate("dot => dot.__data__.datum.id"): dot.bounding_box() for dot in page.locator(dots).all()}

    def named_at(box):
        page.mouse.move(0, 0)
        page.mouse.move(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
        return page.locator("#vg-tooltip-element.visible .value").first.inner_text()

    both = lit("ali", 2)
    assert (named_at(both["12"]), named_at(both["120x"])) == ("Alien", "Aliens")
    assert list(lit(" ALIEN ", 1)) == ["12"]
    assert named_at(both["120x"]) == "Alien"  # a faded item is not named
    assert not lit("no such film", 0)
    assert list(lit("12", 1)) == ["12"]
    assert page.locator(".mark-text text", has_text="Alien").count() == 1
    assert faults == []
