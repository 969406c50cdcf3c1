"""HTML pages that open offline, each with its figures as JSON beside it."""

from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any
from urllib.parse import quote

import jinja2

from propensity.evaluation.limits import SHIFTED_PSI
from propensity.reporting.charts import SPLIT_TITLES, records
from propensity.reporting.figures import Summary
from propensity.reporting.product_charts import held_out_parts, product_charts
from propensity.reporting.verdict import amount, percent, points
from propensity.store.layout import Layout
from propensity.tables.atomic import read_json, write_json, write_text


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
    environment.filters.update(points=points, amount=amount, signed="{:+,.0f}".format)
    environment.globals.update(split_titles=SPLIT_TITLES, shifted_psi=SHIFTED_PSI)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return environment


@cache
def _bundle() -> str:
    import vl_convert

    bundle = vl_convert.javascript_bundle()  # type: ignore[call-arg]  # its stub asks for an optional argument
    return bundle.replace("</script", "<\\/script")


def chart_library(layout: Layout) -> str:
    """Vega and Vega-Lite as one script. Bundling takes seconds, so the workspace keeps the result."""
    path = layout.cache / f"vega-{version('vl-convert-python')}.js"
    if not path.is_file():
        write_text(path, _bundle())
    return path.read_text(encoding="utf-8")


def write_page(layout: Layout, path: Path, template: str, **values: Any) -> Path:
    library = chart_library(layout) if values.get("charts") else ""
    write_text(path, _templates().get_template(template).render({"charts": {}, "library": library, **values}))
    return path


def write_with_json(layout: Layout, page: Path, template: str, figures: dict[str, Any], **values: Any) -> Path:
    write_json(page.with_name(f"{page.stem}.json"), figures)
    return write_page(layout, page, template, m=figures, **values)


def write_product_page(layout: Layout, summary: Summary, page: Path) -> Path:
    parts = held_out_parts(summary)
    explorer = [
        {"split": title, "channel": channel, "rows": list(map(_explored, records(figures.curve.to_dict())))}
        for title, channel, figures in parts
    ]
    return write_page(
        layout,
        page,
        "product.html",
        m=summary.to_dict(),
        charts=product_charts(summary),
        parts=parts,
        explorer=explorer,
    )


def _explored(depth: dict[str, float]) -> dict[str, str]:
    """One position of the cutoff explorer, as it is shown."""
    return {
        **{name: percent(depth[name]) for name in ("recall", "precision", "threshold")},
        **{name: f"{depth[name]:,.0f}" for name in ("contacts", "profit") if name in depth},
        "share": f"{depth['share']:.0%}",
        "interval": f"{percent(depth['recall_low'])} to {percent(depth['recall_high'])}",
        "lift": f"{depth['lift']:.2f}",
        "yaml": f"cutoff: {{share: {depth['share']:g}}}",
    }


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
        concerns = summary.warnings + [check.detail for check in summary.health if check.passed is False]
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
