"""`build`: a model and a report for each product."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import cache, partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

from propensity.api.results import Build, ProductBuild
from propensity.dataset.from_logs import LogDatasets
from propensity.dataset.from_table import table_dataset
from propensity.dataset.sample import Dataset
from propensity.dataset.sources import table_rows
from propensity.model import files
from propensity.model.cut_model import make_cut_model
from propensity.reporting.pages import read_summary, write_index, write_product_page
from propensity.reporting.summary import summarise
from propensity.specs.errors import InputError
from propensity.specs.product import Product
from propensity.specs.source import Source
from propensity.store.fingerprints import digest, source_digest
from propensity.store.layout import Layout
from propensity.store.models import Versions
from propensity.tables.atomic import write_json
from propensity.tracking.runs import track
from propensity.warehouse.warehouse import Warehouse

# These take effect at once, on the model that there is.
NEEDS_NO_TRAINING = {"title", "channels", "cutoff", "margin", "cost"}
LIBRARIES = ("propensity", "lightautoml", "catboost", "lightgbm", "scikit-learn", "numpy")

Progress = Callable[[str], None]


class Stages:
    """Tells the user what is happening, and times it."""

    def __init__(self, product: str, progress: Progress) -> None:
        self._product, self._progress = product, progress
        self._starts: list[tuple[str, float]] = []

    def __call__(self, stage: str) -> None:
        self._starts.append((stage, time.perf_counter()))
        self._progress(f"{self._product}: {stage}")

    def seconds(self) -> dict[str, float]:
        ends = [start for _, start in self._starts[1:]] + [time.perf_counter()]
        return {stage: round(end - start, 2) for (stage, start), end in zip(self._starts, ends, strict=True)}


class Builder:
    def __init__(self, warehouse: Warehouse, progress: Progress, since: dict[str, int | None] | None = None) -> None:
        """`since` has, for products whose buyers have changed, the first day to learn from."""
        self._since, self._can_track = since or {}, True
        self._warehouse, self._layout, self._progress = warehouse, warehouse.layout, progress
        self._logs = cache(lambda: LogDatasets(warehouse))
        self._digests: dict[str, str] = {}
        self.errors: dict[str, Exception] = {}

    @contextmanager
    def _isolated(self, name: str, alone: bool) -> Iterator[None]:
        """One product's failure does not stop the rest."""
        try:
            yield
        except Exception as error:
            if alone:
                raise
            if not isinstance(error, InputError | OSError):
                logging.getLogger(__name__).exception("%s failed", name)
            self.errors[name] = error

    def run(self, names: list[str], force: bool, alone: bool) -> list[ProductBuild]:
        """If `alone`, a failure is raised."""
        isolated, stale, built = partial(self._isolated, alone=alone), {}, {}
        for name in names:
            with isolated(name):
                product = self._layout.product(name)
                inputs, records = self._inputs(product), _records(Versions(self._layout, name))
                # Rows from before a change in who buys stay out of later builds too, until the spec changes.
                inherited = records[0]["since"] if records and records[0]["inputs"]["spec"] == inputs["spec"] else None
                if force or self._since.get(name) or all(record["inputs"] != inputs for record in records):
                    if not product.table:
                        self._progress(f"{name}: labelling")
                        self._logs().add(name, product, self._since.get(name) or inherited)
                    stale[name] = inputs
        for name in (name for name in names if name not in self.errors):
            with isolated(name):
                number, decision = (
                    self._train(name, self._layout.product(name), stale[name]) if name in stale else (None, None)
                )
                built[name] = self._publish(name, number, decision)
        failed = {
            name: ProductBuild(name, "failed", error=str(error) or repr(error)) for name, error in self.errors.items()
        }
        return [(built | failed)[name] for name in names]

    def _publish(self, name: str, number: int | None, decision: str | None) -> ProductBuild:
        """The model is saved by now, and nothing here can lose it."""
        versions = Versions(self._layout, name)
        built = ProductBuild(
            name,
            "unchanged" if decision is None else "built",
            number or versions.numbers()[-1],
            versions.champion(),
            decision,
        )
        try:
            summary = current_summary(self._layout, name, self._progress)
        except (InputError, OSError):
            raise
        except Exception as error:
            built.warnings = [
                f"The model is saved, but its report could not be drawn ({error!r}). Build again to retry."
            ]
            return built
        built.verdict, built.cutoff, built.warnings = summary["verdict"], summary["cutoff"], list(summary["warnings"])
        built.roc_auc = (summary["test"] or summary["oot"] or {}).get("roc_auc")
        built.report = self._layout.reports / name / "index.html"
        if decision is not None and self._can_track:
            self._progress(f"{name}: recording in MLflow")
            built.warnings += (trouble := track(self._layout, name, number))
            self._can_track = not trouble  # fifty products should not each wait for a dead server
        return built

    def _inputs(self, product: Product) -> dict[str, str]:
        company = self._layout.company
        sources: list[Source | None] = [product.table]
        if not product.table:
            sources = [
                product.contacts,
                product.purchases,
                company.customers,
                company.contacts,
                company.purchases,
                company.ratings,
            ]
            sources += self._layout.feature_tables.values()
        described = [
            source.model_dump_json(exclude_defaults=True, exclude={"url", "description", "complete_through"})
            if source
            else ""
            for source in sources
        ]
        for source, key in zip(sources, described, strict=True):
            if source and key and key not in self._digests:
                self._digests[key] = source_digest(self._layout, source)
        own = product.model_dump(exclude={*NEEDS_NO_TRAINING, "table", "contacts", "purchases"}, exclude_defaults=True)
        return {
            "spec": digest(own, described, company.customer_id, company.timezone),
            "data": digest(
                [self._digests[key] for key in described if key],
                product.purchases and product.purchases.complete_through,
            ),
        }

    def _dataset(self, name: str, product: Product) -> Dataset:
        if not product.table:
            return self._logs().dataset(name)
        rows = table_rows(self._warehouse, name, product)
        return table_dataset(self._warehouse.local, rows, product, self._layout.where(name))

    def _train(self, name: str, product: Product, inputs: dict[str, str]) -> tuple[int, str]:
        """Returns the new version, and what became of it."""
        stages, versions = Stages(name, self._progress), Versions(self._layout, name)
        stages("reading")
        dataset = self._dataset(name, product)

        from propensity.training.carry_over import deepened_for_recall, with_previous_depths
        from propensity.training.comparison import Decision, decide
        from propensity.training.recipe import train

        model, evidence = train(dataset, product, self._layout.root, stages)
        evidence.record.update(
            inputs=inputs,
            built_at=datetime.now(UTC).isoformat(timespec="seconds"),
            seconds=stages.seconds(),
            libraries={library: version(library) for library in LIBRARIES},
        )
        with versions.lock():
            decision, champion = Decision(True, "It is the first champion."), versions.champion()
            if champion and files.is_whole(folder := versions.path(champion)):
                previous = files.load_model(folder)
                decision = decide(evidence, dataset, champion, previous, files.load_evidence(folder))
                if not dataset.recall_is_verified and dataset.audience and not previous.predicts_uplift:
                    model = with_previous_depths(model, previous, dataset)
            elif champion:
                decision = Decision(True, f"It replaces version {champion}, which cannot be opened.")
            if dataset.recall_is_verified and dataset.audience and not model.predicts_uplift:
                day, audience = dataset.audience.latest()
                model = deepened_for_recall(model, audience, day)
            make_cut_model(name, 0, model, product, self._layout.company)  # a cutoff that cannot be met changes nothing
            evidence.record["decision"], evidence.record["promoted"] = decision.reason, decision.promote
            number = versions.add(lambda folder: files.save(folder, model, evidence))
            if decision.promote:
                versions.promote(number)
        return number, decision.reason


def build(root: Path, wanted: tuple[str, ...], force: bool, progress: Progress) -> Build:
    layout = Layout(root)
    names = layout.product_names(wanted)
    with Warehouse(layout) as warehouse:
        builder = Builder(warehouse, progress)
        products = builder.run(names, force, alone=len(names) == 1)
    errors = list(builder.errors.values())
    if len(errors) == len(names) and all(isinstance(error, InputError) for error in errors):
        raise type(errors[0])("\n".join(dict.fromkeys(map(str, errors))))
    return Build(products, write_index(layout, {built.product: built.error for built in products}))


def _records(versions: Versions) -> list[dict[str, Any]]:
    """Of the champion, and of the newest version if that lost to it or was rolled back."""
    history = versions.history()
    if not history or not files.is_whole(versions.path(history[-1])):
        return []
    records, newest = [files.load_record(versions.path(history[-1]))], versions.numbers()[-1]
    if newest != history[-1] and files.is_whole(versions.path(newest)):
        record = files.load_record(versions.path(newest))
        # One that won but was never recorded as champion comes from a build that was killed, and is built again.
        records += [record] if not record["promoted"] or newest <= versions.newest_seen() else []
    return records


def current_summary(layout: Layout, name: str, progress: Progress) -> dict[str, Any]:
    """The champion's figures under today's spec. The report is written again only if it no longer shows them."""
    product, versions = layout.product(name), Versions(layout, name)
    number = versions.require_champion()
    folder = versions.path(number)
    shown = product.model_dump(include=NEEDS_NO_TRAINING), layout.company.model_dump(include={"channels"})
    fingerprint = digest(shown, number, (folder / files.MANIFEST).read_bytes(), version("propensity"))
    summary = read_summary(layout, name)
    if summary and summary.get("fingerprint") == fingerprint and (layout.reports / name / "index.html").exists():
        return summary
    progress(f"{name}: writing the report")
    cut_model = make_cut_model(name, number, files.load_model(folder), product, layout.company)
    summary = summarise(cut_model, files.load_evidence(folder), product, layout.company)
    report = layout.reports / name
    write_json(report / "metrics.json", summary)
    write_product_page(layout, summary, report / "index.html")
    write_json(report / "metrics.json", summary | {"fingerprint": fingerprint})  # now it can vouch for the page
    return summary
