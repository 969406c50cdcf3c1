"""Building the products whose inputs have changed, and reusing the rest."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property

from propensity.dataset.from_logs import LogDatasets
from propensity.dataset.from_table import table_dataset
from propensity.dataset.sample import Dataset
from propensity.dataset.sources import table_rows
from propensity.dataset.table_history import TableHistory
from propensity.model.record import EvidenceRecord, Inputs
from propensity.registry.first_files import FirstFiles
from propensity.registry.inputs import InputDigests, settled_builds
from propensity.registry.promotion import NewVersion
from propensity.registry.publish import Progress, refresh_report
from propensity.registry.results import ProductBuild
from propensity.specs.errors import InputError
from propensity.specs.product import Product
from propensity.store.models import Versions
from propensity.tracking.runs import is_behind, track
from propensity.warehouse.logs import day_date
from propensity.warehouse.warehouse import Warehouse


@dataclass(frozen=True)
class BuildRequest:
    """A product to build, and on what terms."""

    name: str
    force: bool = False  # even if its inputs are unchanged
    since: int | None = None  # the first day to learn from, if who buys has changed
    history_seen: list[int] | None = None  # of champions; if given, a champion chosen after that stays
    as_of: int | None = None  # the day from which everything is hidden


class Stages:
    """Tells the user what is happening, and times it."""

    def __init__(self, product: str, progress: Progress) -> None:
        self._product = product
        self._progress = progress
        self._starts: list[tuple[str, float]] = []

    def __call__(self, stage: str) -> None:
        self._starts.append((stage, time.perf_counter()))
        self._progress(f"{self._product}: {stage}")

    def seconds(self) -> dict[str, float]:
        ends = [start for _, start in self._starts[1:]] + [time.perf_counter()]
        return {stage: round(end - start, 2) for (stage, start), end in zip(self._starts, ends, strict=True)}


def _was_known(record: EvidenceRecord, as_of: int | None) -> bool:
    """Whether what a version found out can have been known before that day."""
    return as_of is None or (record.outcomes_through is not None and record.outcomes_through < as_of)


class Builder:
    """One run over several products, which share their reading of the logs. One's failure does not stop the rest."""

    def __init__(self, warehouse: Warehouse, progress: Progress) -> None:
        self._warehouse = warehouse
        self._layout = warehouse.layout
        self._progress = progress
        self._digests = InputDigests(warehouse.layout)
        self._can_track = True
        self._raises = False
        self._errors: dict[str, Exception] = {}

    def run(self, requests: list[BuildRequest]) -> list[ProductBuild]:
        # All are labelled first, so that the feature tables are joined once.
        stale = {}
        for request in requests:
            with self._isolated(request.name):
                stale[request.name] = self._prepare(request)
        builds = {}
        with FirstFiles(self._layout) as first_files:
            if any(stale.values()):
                first_files.start()
            for request in requests:
                if request.name in self._errors:
                    continue
                with self._isolated(request.name):
                    inputs = stale[request.name]
                    new = self._train(request, inputs) if inputs else None
                    first_files.collect()
                    builds[request.name] = self._publish(request, new)
        for name, error in self._errors.items():
            builds[name] = ProductBuild(name, "failed", error=str(error) or repr(error))
        return [builds[request.name] for request in requests]

    def run_or_raise(self, requests: list[BuildRequest]) -> list[ProductBuild]:
        """As `run`, but a lone product's failure is raised, and so is bad input that fails them all."""
        self._raises = len(requests) == 1
        builds = self.run(requests)
        errors = list(self._errors.values())
        if len(errors) == len(requests) and all(isinstance(error, InputError) for error in errors):
            raise type(errors[0])("\n".join(dict.fromkeys(map(str, errors))))
        return builds

    @contextmanager
    def _isolated(self, name: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if self._raises:
                raise
            if not isinstance(error, InputError | OSError):
                logging.getLogger(__name__).exception("%s failed", name)
            self._errors[name] = error

    @cached_property
    def _logs(self) -> LogDatasets:
        return LogDatasets(self._warehouse)

    def _prepare(self, request: BuildRequest) -> Inputs | None:
        """Label the product's rows and return its inputs; or None, if a version was built from the same."""
        product = self._layout.product(request.name)
        if request.as_of is not None and product.table and not product.table.date:
            raise InputError(
                f"{self._layout.where(request.name)}: --as-of needs the rows' dates. Add `date:` under `table:`."
            )
        inputs = self._digests.of(product, request.as_of)
        settled = list(settled_builds(Versions(self._layout, request.name), request.as_of).values())
        if not request.force and not request.since and any(record.inputs == inputs for record in settled):
            return None
        if not product.table:
            # Rows from before a change in who buys stay out of later builds too, until the spec changes.
            inherited = settled[0].since if settled and settled[0].inputs.spec == inputs.spec else None
            if settled and not _was_known(settled[0], request.as_of):
                inherited = None
            self._progress(f"{request.name}: labelling")
            self._logs.add(request.name, product, request.since or inherited, request.as_of)
        return inputs

    def _dataset(self, name: str, product: Product, as_of: int | None) -> Dataset:
        if not product.table:
            return self._logs.dataset(name)
        if as_of is None:
            rows = table_rows(self._warehouse, name, product)
        else:
            rows = TableHistory(self._warehouse, name, product).known_before(as_of)
        return table_dataset(self._warehouse.local, rows, product, self._layout.where(name))

    def _outcomes_through(self, name: str, product: Product, dataset: Dataset) -> int | None:
        if not product.table:
            return self._logs.outcomes_through(name)
        return None if dataset.contact_days is None else int(dataset.contact_days.max())

    def _train(self, request: BuildRequest, inputs: Inputs) -> NewVersion:
        product = self._layout.product(request.name)
        stages = Stages(request.name, self._progress)
        stages("reading")
        dataset = self._dataset(request.name, product, request.as_of)

        # An unchanged build needs neither.
        from propensity.registry.challenger import Challenger, challenge
        from propensity.training.recipe import train

        trained = train(dataset, product, self._layout.root, stages)
        seen: dict[str, object] = {"outcomes_through": self._outcomes_through(request.name, product, dataset)}
        if request.as_of is not None:
            seen["notes"] = [*trained.findings.notes, f"It knows only what was known before {day_date(request.as_of)}."]
        trained = replace(trained, findings=trained.findings.model_copy(update=seen))
        challenger = Challenger(trained, product, dataset, inputs, stages.seconds())
        return challenge(Versions(self._layout, request.name), challenger, self._layout.company, request.history_seen)

    def _publish(self, request: BuildRequest, new: NewVersion | None) -> ProductBuild:
        """The model is saved by now, and nothing here can lose it."""
        name = request.name
        versions = Versions(self._layout, name)
        if new:
            build = ProductBuild(name, "built", new.number, versions.champion(), new.decision)
        else:
            settled = settled_builds(versions, request.as_of)
            build = ProductBuild(name, "unchanged", list(settled)[-1], versions.champion())
        try:
            summary = refresh_report(self._layout, name, self._progress)
        except InputError, OSError:
            raise
        except Exception as error:
            build.warnings = [
                f"The model is saved, but its report could not be drawn ({error!r}). Build again to retry."
            ]
            return build
        build.verdict = summary.verdict
        build.cutoff = summary.cutoff.to_dict()
        build.warnings = list(summary.warnings)
        build.roc_auc = summary.held_out.roc_auc if summary.held_out else None
        build.report = self._layout.reports / name / "index.html"
        if self._can_track and (new or is_behind(self._layout, name)):
            self._progress(f"{name}: recording in MLflow")
            notes = track(self._layout, name, new.number if new else None)
            build.warnings += notes
            # Fifty products should not each wait for a dead server.
            self._can_track = not (notes and is_behind(self._layout, name))
        return build
