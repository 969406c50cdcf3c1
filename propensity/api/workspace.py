"""The Python API. Each method imports its own machinery, so a command pays only for what it uses."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from datetime import date as Date
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from propensity.api import results

if TYPE_CHECKING:
    from propensity.amendments.results import Amended, Erased
    from propensity.api.explain import Explanation
    from propensity.backtest.results import Backtest
    from propensity.targeting.candidates.source import CandidateSource


class Frame(Protocol):
    """A pandas, Polars or Arrow table, or anything else with Arrow's stream interface."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


AnyPath = str | PathLike[str]
AnyTable = AnyPath | Frame
Progress = Callable[[str], None]
Names = str | Iterable[str]


def _names(*given: Names) -> tuple[str, ...]:
    return tuple(name for names in given for name in ([names] if isinstance(names, str) else names))


class Workspace:
    """A folder of specs, models, lists and reports.

    Methods raise `InputError` when the input is at fault. Those that read a file take `separator`, `decimal`,
    `encoding`, `date_format` and `sheet`, and take a pandas, Polars or Arrow table in its place.
    `progress` is called with a few words at each stage of long work.
    """

    def __init__(self, path: AnyPath = ".", progress: Progress | None = None) -> None:
        self.path = Path(path).expanduser().absolute()
        self.progress: Progress = progress or (lambda stage: None)

    def _as_file(self, table: AnyTable | None, commit: str | None = None) -> AbstractContextManager[AnyPath | None]:
        """A DataFrame is saved, so that from here on there are only files. `commit` names a campaign that records it."""
        if table is None or isinstance(table, str | PathLike):
            return nullcontext(table)
        from propensity.store.frames import copy_for_campaign, passing_copy
        from propensity.store.layout import Layout

        layout = Layout(self.path)
        return copy_for_campaign(layout, table, commit) if commit else passing_copy(layout, table)

    @contextmanager
    def _source(
        self,
        dialect: dict[str, str | None],
        table: AnyTable | None = None,
        date: str | Date | None = None,
        scores: AnyTable | None = None,
        commit: str | None = None,
    ) -> Iterator[CandidateSource]:
        from propensity.targeting.candidates.source import CandidateSource

        with self._as_file(table, commit) as table_file, self._as_file(scores, commit) as scores_file:
            yield CandidateSource.of(self.path, table_file, date, dialect, scores_file)

    def init(
        self,
        table: AnyTable | None = None,
        target: str | None = None,
        *,
        positive: str | None = None,
        id: str | None = None,
        date: str | None = None,
        channel: str | None = None,
        ordered: bool = False,
        exclude: Names = (),
        product: str | None = None,
        **dialect: str | None,
    ) -> results.Initialised:
        """Make the workspace from one labelled table, which is copied into it; without one, write a skeleton."""
        from propensity.api.init import init

        roles = {
            "target": target,
            "positive": positive,
            "id": id,
            "date": date,
            "channel": channel,
            "ordered": ordered or None,
        }
        with self._as_file(table) as file:
            return init(self.path, file, roles, _names(exclude), product, dialect)

    def add_products(self, *codes: Names, top: int | None = None) -> results.ProductsAdded:
        """Write a product file for each of these codes of the purchase log, or for its `top` best sellers."""
        from propensity.api.products import add_products

        return add_products(self.path, _names(*codes), top)

    def check(self, *products: Names, date: str | Date | None = None) -> results.Check:
        """Validate specs and data; with a date, also that all that scoring needs on that day has arrived.

        Faults are returned, not raised: see `Check.status`.
        """
        from propensity.api.check import check

        return check(self.path, _names(*products), date, self.progress)

    def dataset(self, product: str, *, out: AnyPath | None = None) -> results.TrainingTable:
        """Write every labelled row, with its split and its features."""
        from propensity.api.dataset import write_dataset

        return write_dataset(self.path, product, Path(out).expanduser().absolute() if out else None, self.progress)

    def build(self, *products: Names, force: bool = False, as_of: str | Date | None = None) -> results.Build:
        """Select, blend, calibrate, cut and report; all products by default.

        A product that fails does not stop the rest: see `Build.failed`. If all fail on their input, this raises.
        With `as_of`, only what was known before that day is used.
        """
        from propensity.api.build import build

        return build(self.path, _names(*products), force, self.progress, as_of)

    def backtest(self, *products: Names, periods: int = 3, rules: Names = ()) -> Backtest:
        """Replay the last periods, each with only what was known before it, beside simple rules and your own."""
        from propensity.api.backtest import backtest

        return backtest(self.path, _names(*products), periods, _names(rules), self.progress)

    def assemble(self, *products: Names, date: str | Date) -> results.Assembly:
        """Save a day's scoring data, with only the columns that the champions use."""
        from propensity.api.score import assemble

        with self._source({}, date=date) as source:
            return assemble(self.path, _names(*products), source, self.progress)

    def score(
        self,
        *products: Names,
        table: AnyTable | None = None,
        date: str | Date | None = None,
        out: AnyPath | None = None,
        assembled: bool = False,
        scores: AnyTable | None = None,
        **dialect: str | None,
    ) -> results.Scores:
        """Write each customer's probability, and whether the cutoff and the rules select them.

        With `assembled`, from what `assemble` saved for the same products and date. With `scores`, the rules are
        applied to probabilities that exist already.
        """
        from propensity.api.score import score

        with self._source(dialect, table, date, scores) as source:
            return score(self.path, _names(*products), source, out, assembled, self.progress)

    def target_list(
        self,
        product: str,
        *,
        out: AnyPath | None = None,
        table: AnyTable | None = None,
        date: str | Date | None = None,
        recall: float | str | None = None,
        lift: float | str | None = None,
        top: int | str | None = None,
        share: float | str | None = None,
        keep: Names = (),
        scores: AnyTable | None = None,
        commit: str | None = None,
        **dialect: str | None,
    ) -> results.TargetList:
        """Write one product's ranked list. `recall`, `lift`, `top` or `share` replaces the spec's cutoff.

        With `commit`, it is recorded in the ledger under that name, less a control group.
        """
        from propensity.api.score import make_list

        rule = {"recall": recall, "lift": lift, "top": top, "share": share}
        with self._source(dialect, table, date, scores, commit) as source:
            return make_list(self.path, product, source, out, rule, _names(keep), self.progress, commit)

    def explain(
        self,
        product: str,
        *,
        table: AnyTable | None = None,
        date: str | Date | None = None,
        sample: int = 10_000,
        **dialect: str | None,
    ) -> Explanation:
        """How much each feature moves each score, in log odds, for `shap.plots` to draw.

        It has every row of `table`, in order; or, from at most `sample` of the day's customers, those who are scored.
        """
        from propensity.api.explain import explain

        with self._source(dialect, table, date) as source:
            return explain(self.path, product, source, sample, self.progress)

    def campaign(
        self, name: str, *, scores: AnyTable | None = None, commit: bool = False, **dialect: str | None
    ) -> results.CampaignRun:
        """Decide who gets which product in which channel. It is a draft until `commit` records it in the ledger."""
        from propensity.api.campaign import campaign

        with self._source(dialect, scores=scores, commit=name if commit else None) as source:
            return campaign(self.path, name, source, commit, self.progress)

    def why(self, campaign: str, *id: str) -> results.Story:
        """Why a customer is on or off a campaign's lists. A composite id is given in its parts."""
        from propensity.api.why import why

        return why(self.path, campaign, tuple(map(str, id)))

    def recheck(self, campaign: str) -> Amended:
        """Before sending a committed campaign: withdraw whoever a rule stops by now. It adds nobody."""
        from propensity.api.amend import recheck

        return recheck(self.path, campaign, self.progress)

    def cancel(self, campaign: str) -> Amended:
        """Record that a committed campaign was never sent. It no longer counts for caps, readouts or training."""
        from propensity.api.amend import cancel

        return cancel(self.path, campaign)

    def erase(self, *id: Names, ids: AnyTable | None = None, **dialect: str | None) -> Erased:
        """Remove these customers, or those in the file `ids`, from everything that propensity has written."""
        from propensity.api.amend import erase

        with self._source(dialect, ids) as source:
            return erase(self.path, _names(*id), source, self.progress)

    def readout(self, campaign: str, *, outcomes: AnyTable | None = None, **dialect: str | None) -> results.Readout:
        """What a committed campaign achieved against its control group. `outcomes` is a file of those who bought."""
        from propensity.api.readout import read_campaign

        with self._source(dialect, outcomes) as source:
            return read_campaign(self.path, campaign, source, self.progress)

    def read_experiment(
        self,
        table: AnyTable | None,
        *,
        arm: str | None,
        control: str | None,
        outcome: str | None,
        stratum: str | None = None,
        **dialect: str | None,
    ) -> results.ExperimentReadout:
        """Each arm of an experiment run elsewhere against its control. The outcome is yes or no, or money.

        With `stratum`, arms are compared within each of that column's values, and then combined.
        """
        from propensity.api.readout import read_table

        with self._source(dialect, table) as source:
            return read_table(self.path, source, arm, control, outcome, stratum)

    def monitor(
        self,
        *products: Names,
        date: str | Date | None = None,
        table: AnyTable | None = None,
        retrain: bool = False,
        **dialect: str | None,
    ) -> results.Monitoring:
        """Each champion's drift and live quality, with a verdict that `retrain` acts on."""
        from propensity.api.monitor import monitor

        with self._source(dialect, table, date) as source:
            return monitor(self.path, _names(*products), source, retrain, self.progress)

    def list_models(self, *products: Names) -> results.ModelVersions:
        from propensity.api.models import list_models

        return list_models(self.path, _names(*products))

    def compare_models(self, product: str, *versions: int | str) -> results.Comparison:
        """Two versions on the rows that both held out; by default the champion and the newest other."""
        from propensity.api.models import compare

        return compare(self.path, product, versions)

    def promote(self, product: str, version: int | str) -> results.Promotion:
        from propensity.api.models import promote

        return promote(self.path, product, version, self.progress)

    def rollback(self, product: str) -> results.Promotion:
        """Go back to the champion before this one."""
        from propensity.api.models import promote

        return promote(self.path, product, None, self.progress)

    def deploy(
        self, *products: Names, image: str, out: AnyPath, together: bool = False, monitor: bool = False
    ) -> results.Deployed:
        """Write Argo manifests: for each product, or `together` for all; with `monitor`, also for retraining."""
        from propensity.api.deploy import deploy

        return deploy(self.path, _names(*products), image, Path(out).expanduser().absolute(), together, monitor)
