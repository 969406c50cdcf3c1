"""Keeping a product's report in step with its champion."""

from collections.abc import Callable
from importlib.metadata import version

from propensity.model import files
from propensity.model.cut_model import make_cut_model
from propensity.registry.inputs import NEEDS_NO_TRAINING
from propensity.reporting.figures import Summary
from propensity.reporting.pages import read_summary, write_product_page
from propensity.reporting.summary import summarise
from propensity.store.fingerprints import digest
from propensity.store.layout import Layout
from propensity.store.models import Versions
from propensity.tables.atomic import write_json

Progress = Callable[[str], None]


def refresh_report(layout: Layout, name: str, progress: Progress) -> Summary:
    """The champion's figures under today's spec. The report is written again only if it no longer shows them."""
    product = layout.product(name)
    versions = Versions(layout, name)
    number = versions.require_champion()
    folder = versions.path(number)
    report = layout.reports / name
    settings = (
        product.model_dump(include=NEEDS_NO_TRAINING),
        layout.company.model_dump(include={"channels", "currency", "labels"}),
    )
    fingerprint = digest(settings, number, (folder / files.MANIFEST).read_bytes(), version("propensity"))
    summary = read_summary(layout, name)
    if summary and summary.fingerprint == fingerprint and (report / "index.html").exists():
        return summary
    progress(f"{name}: writing the report")
    cut_model = make_cut_model(name, number, files.load_model(folder), product, layout.company)
    summary = summarise(cut_model, files.load_evidence(folder), product, layout.company)
    write_json(report / "metrics.json", summary.to_dict())
    write_product_page(layout, summary, report / "index.html")
    summary = summary.model_copy(update={"fingerprint": fingerprint})  # only now can it vouch for the page
    write_json(report / "metrics.json", summary.to_dict())
    return summary
