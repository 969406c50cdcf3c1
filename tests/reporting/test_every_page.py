"""Each kind of page as its readers meet it: on a phone, on paper, in the dark and without a mouse."""

import html
import re
import shutil
from pathlib import Path

import numpy as np
import pytest

from propensity import Workspace
from propensity.affinity.commands.results import ItemMap, MapPoint
from propensity.reporting.figures import Summary
from propensity.reporting.item_map import write_item_map
from propensity.reporting.pages import write_product_page
from propensity.store.layout import Layout
from tests.support import metrics_of, open_page, write_yaml

PAGES = {
    "product": "roaming/index.html",
    "index": "index.html",
    "monitor": "monitor.html",
    "backtest": "backtest.html",
    "campaign": "campaigns/next.html",
    "readout": "campaigns/readouts/past.html",
    "item map": "map.html",
}
DESKTOP, PHONE, TABLET = 1200, 390, 720
PAPER = 688  # the pixels between the margins of an A4 sheet


@pytest.fixture(scope="module")
def company(telecom_once, tmp_path_factory):
    workspace = Workspace(shutil.copytree(telecom_once[0].path, tmp_path_factory.mktemp("pages") / "telecom"))
    write_yaml(workspace.path / "campaigns" / "past.yaml", {"date": "2026-02-01", "budget": 40, "explore": 0.2})
    workspace.backtest("roaming", periods=1)
    write_yaml(workspace.path / "campaigns" / "next.yaml", {"date": "2026-03-01", "budget": 40, "explore": 0.2})
    workspace.campaign("next")
    # The models know too much to score a day whose outcomes are in, so that campaign takes a file of scores.
    workspace.campaign("past", scores=workspace.score(date="2026-03-01").path, commit=True)
    workspace.readout("past")
    workspace.monitor()
    places = np.random.default_rng(0).normal(size=(40, 2)).tolist()
    points = [
        MapPoint(str(at), f"Film {at}", f"Genre number {at % 12}", 5 + at, x, y) for at, (x, y) in enumerate(places)
    ]
    write_item_map(workspace.path / "reports" / "map.html", ItemMap(points, "als", len(points), "genre", []))
    return workspace


@pytest.fixture(scope="module", params=PAGES)
def opened(request, browser, company):
    path = company.path / "reports" / PAGES[request.param]
    page, faults = open_page(browser, path, DESKTOP)
    page.add_script_tag(path=Path(__file__).with_name("inspect_page.js"))
    yield page, faults, path
    page.close()


@pytest.fixture
def page(opened):
    opened[0].emulate_media(media="screen", color_scheme="light")
    return opened[0]


def resize(page, width):
    page.set_viewport_size({"width": width, "height": 900})
    page.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")


def test_it_stands_alone_and_names_nobody(opened):
    page, faults, path = opened
    text = path.read_text(encoding="utf-8")
    assert faults == []
    assert len(text) < 3_000_000
    assert "10000123" not in text
    assert ("University of Washington Interactive Data Lab" in html.unescape(text)) == ("vegaEmbed" in text)
    for link in page.eval_on_selector_all("a", "links => links.map(link => link.getAttribute('href'))"):
        assert (path.parent / link.partition("#")[0]).exists()


def test_each_figure_that_appears_twice_is_equal(opened):
    page, _, path = opened
    figures = page.evaluate("inspectPage.repeatedFigures()")
    assert {name: texts for name, texts in figures.items() if len(set(texts)) > 1} == {}
    if path.as_posix().endswith((PAGES["product"], PAGES["campaign"], PAGES["backtest"])):
        assert any(len(texts) > 1 for texts in figures.values())


def test_every_control_is_reached_by_keyboard_and_shows_it(page):
    for _ in range(page.evaluate("inspectPage.controlCount()") + 3):
        page.keyboard.press("Tab")
    assert page.evaluate("inspectPage.unreached()") == []


def test_it_is_readable_in_both_themes(page):
    papers = set()
    for theme in ("light", "dark"):
        page.emulate_media(color_scheme=theme)
        papers.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
        assert page.evaluate("inspectPage.faint()") == [], theme
    assert len(papers) == 2


def test_nothing_is_lost_on_paper_or_on_a_phone(page):
    page.evaluate("document.querySelectorAll('details').forEach(details => details.open = true)")
    cells = page.evaluate("inspectPage.cellCount()")
    for media, width in (("screen", TABLET), ("print", PAPER), ("screen", PHONE)):
        page.emulate_media(media=media)
        resize(page, width)
        assert page.evaluate("inspectPage.clipped()") == [], (media, width)
        assert page.evaluate("inspectPage.cellCount()") == cells


def troubled_product(company):
    """Roaming's page, had every check failed."""
    metrics = metrics_of(company, "roaming")
    metrics["health"] = [check | {"passed": False} for check in metrics["health"]]
    metrics["suspects"] = [
        {"column": name, "auc": 0.9, "finding": "", "stops": False} for name in metrics["features"][:3]
    ]
    metrics |= {"recall_is_verified": False, "warnings": ["One", "Two"]}
    return write_product_page(Layout(company.path), Summary.model_validate(metrics), company.path / "troubled.html")


@pytest.mark.parametrize("kind", ["product", "campaign", "troubled product"])
def test_the_first_page_is_plain_and_has_one_sheet_to_itself(browser, company, kind):
    page = browser.new_page()
    path = company.path / "reports" / PAGES[kind] if kind in PAGES else troubled_product(company)
    source = path.read_text(encoding="utf-8")
    page.set_content(source[: source.index("</section>")] + "</section><p>The analyst's part")
    text = page.inner_text(".brief")
    assert not re.search(r"AUC|SHAP|PSI|[Rr]ecall|[Cc]alibrat|\w_\w", text)
    for paper in ("A4", "Letter"):
        assert len(re.findall(rb"/Type\s*/Page\b", page.pdf(format=paper))) == 2
    page.close()


def test_going_back_restores_the_figures_with_the_controls(browser, company):
    page, _ = open_page(browser, company.path / "reports" / PAGES["product"])
    best = max(metrics_of(company, "roaming")["depths"], key=lambda depth: depth["expected_profit"])
    page.click("#most-profitable")
    assert page.inner_text("[data-figure=contacts]") == f"{best['contacts']:,}"
    page.fill("#depth", "25")
    page.select_option("#channel", "sms")
    page.click("text=All products")
    page.wait_for_selector("#products")
    page.go_back()
    page.wait_for_selector("figure:has(#chart-calibration) h3:has-text('sms')")
    assert page.input_value("#depth") == page.inner_text("[data-figure=share]").removesuffix("%") == "25"
    assert page.evaluate("views.calibration.then(({view}) => view.signal('channel'))") == "sms"
    page.close()
