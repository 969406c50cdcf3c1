"""HTML pages that open offline, each with its figures as JSON beside it."""

from contextlib import suppress
from functools import cache, partial
from importlib.metadata import version
from pathlib import Path
from typing import Any
from urllib.parse import quote

import jinja2

from propensity.evaluation.limits import SHIFTED_PSI
from propensity.model.naming import FeatureNames
from propensity.reporting.brief import brief_of
from propensity.reporting.charts import SPLIT_TITLES
from propensity.reporting.figures import ListFigures, Summary
from propensity.reporting.product_charts import held_out_parts, product_charts
from propensity.reporting.verdict import amount, is_no_better_than_random, money, percent, points
from propensity.specs.words import WORDS
from propensity.store.layout import Layout
from propensity.tables.atomic import read_json, write_json, write_text


@jinja2.pass_context
def _money(context: jinja2.runtime.Context, value: float | None, signed: bool = False) -> str:
    return money(value, context["currency"], signed)


@cache
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("propensity.reporting"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(percent=percent, count="{:,.0f}".format, fixed="{:.{}f}".format, segment=quote)
    environment.filters.update(points=points, amount=amount, money=_money, signed="{:+,.0f}".format)
    environment.globals.update(split_titles=SPLIT_TITLES, shifted_psi=SHIFTED_PSI, words_by_goal=WORDS)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return environment


@cache
def _bundle() -> str:
    import vl_convert

    return vl_convert.javascript_bundle()  # type: ignore[call-arg]  # its stub asks for an optional argument


def chart_library_path(layout: Layout) -> Path:
    return layout.cache / f"vega-{version('vl-convert-python')}.js"


def chart_library(layout: Layout) -> str:
    """Vega and Vega-Lite as one script. Bundling takes seconds, so the workspace keeps the result."""
    path = chart_library_path(layout)
    if not path.is_file():
        write_text(path, _bundle())
    return path.read_text(encoding="utf-8").replace("</script", "<\\/script")


def write_page(layout: Layout, path: Path, template: str, **values: Any) -> Path:
    library = chart_library(layout) if values.get("charts") else ""
    shared: dict[str, Any] = {"charts": {}, "library": library, "currency": layout.company.currency}
    shared["feature_name"] = partial(_feature_name, layout)
    shared["words_of"] = lambda product: layout.product_terms(product).words
    write_text(path, _templates().get_template(template).render(shared | values))
    return path


def _feature_name(layout: Layout, product: str, column: str) -> str:
    return FeatureNames.of(product, layout.product_terms(product), layout.company).wording(column).name


def write_with_json(layout: Layout, page: Path, template: str, figures: dict[str, Any], **values: Any) -> Path:
    write_json(page.with_name(f"{page.stem}.json"), figures)
    return write_page(layout, page, template, m=figures, **values)


def write_product_page(layout: Layout, summary: Summary, page: Path) -> Path:
    currency = layout.company.currency
    explorer = [_explored(figures, currency) for figures in summary.depths] if summary.held_out else []
    if explorer and summary.is_cut_by_value:  # no share would give the cutoff's own list
        shares = [figures.share for figures in summary.depths]
        explorer[shares.index(summary.cutoff.share)]["yaml"] = "cutoff: {profit: true}"
    return write_page(
        layout,
        page,
        "product.html",
        m=summary.to_dict(),
        charts=product_charts(summary),
        parts=held_out_parts(summary),
        explorer=explorer,
        cutoff=summary.cutoff,
        brief=brief_of(summary, currency),
        best=summary.most_profitable,
        name_of=summary.name_of,
        words=summary.words,
    )


def _explored(figures: ListFigures, currency: str | None) -> dict[str, str]:
    """One position of the depth slider, as it is shown."""
    shown = {
        "share": percent(figures.share),
        "contacts": f"{figures.contacts:,}",
        "cost": money(figures.cost, currency),
        "recall": percent(figures.recall),
        "lift": f"{figures.lift:.1f}",
        "threshold": percent(figures.lowest_score),
        "yaml": f"cutoff: {{share: {figures.share:.3g}}}" if figures.share else "–",
    }
    if figures.recall_interval:
        shown["interval"] = " to ".join(map(percent, figures.recall_interval))
    if figures.expected_sales_range:
        shown["sales"] = f"{figures.expected_sales:,.0f}"
        shown["sales_range"] = " to ".join(f"{bound:,.0f}" for bound in figures.expected_sales_range)
    if figures.expected_profit_range:
        shown["profit"] = money(figures.expected_profit, currency)
        shown["profit_range"] = " to ".join(money(bound, currency) for bound in figures.expected_profit_range)
    return shown


def _read(path: Path) -> Any:
    with suppress(OSError, ValueError):
        return read_json(path)
    return None


def read_summary(layout: Layout, product: str) -> Summary | None:
    """None if it is missing or damaged: it can always be worked out again."""
    with suppress(OSError, ValueError):
        return Summary.model_validate_json((layout.reports / product / "metrics.json").read_bytes())
    return None


def write_index(layout: Layout, outcomes: dict[str, str | None] | None = None) -> Path:
    """`outcomes` has the error of each product that was just built, or None. Others keep their last."""
    failures = (_read(layout.reports / "index.json") or {}).get("failures", {}) | (outcomes or {})
    monitored = _read(layout.reports / "monitor.json") or {"date": None, "products": []}
    alarms = {
        (health["product"], health["version"]): health["verdict"]
        for health in monitored["products"]
        if health["verdict"] != "fine"
    }
    products = [_index_row(layout, name, failures.get(name), alarms) for name in layout.product_names()]
    figures = {"status": {row["name"]: row["status"] for row in products}, "failures": failures}
    shown = {"products": products, "campaigns": _campaigns(layout), "monitored": monitored["date"]}
    return write_with_json(layout, layout.reports / "index.html", "index.html", figures, **shown)


def _index_row(layout: Layout, name: str, failure: str | None, alarms: dict[tuple[str, int], str]) -> dict[str, Any]:
    summary = read_summary(layout, name)
    status = "not built"
    concerns = []
    if summary:
        status = alarms.get((name, summary.version), "ready")
        concerns = [summary.verdict] if summary.held_out is None or is_no_better_than_random(summary) else []
        concerns += summary.warnings + [
            f"{check.check}? No. {check.detail}" for check in summary.health if check.passed is False
        ]
    if failure:
        status = "failed"
    return {"name": name, "m": summary, "status": status, "failure": failure, "concerns": concerns}


def _campaigns(layout: Layout) -> list[dict[str, Any]]:
    """Newest first."""
    campaigns = []
    for path in sorted((layout.reports / "campaigns").glob("*.json")):
        if campaign := _read(path):
            campaigns.append(campaign | {"has_readout": (path.parent / "readouts" / path.name).exists()})
    return sorted(campaigns, key=lambda campaign: campaign["date"], reverse=True)
