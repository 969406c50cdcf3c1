"""The one way from customers to a list. Commands differ only in where they leave it.

    candidates -> scores -> rules -> cutoff -> choice -> delivery

The rules are worked out before the scores where they can be, so that nobody is scored for a product that is not for them.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date

from propensity.specs.campaign import Campaign
from propensity.specs.errors import DatabaseDownError, InputError, LateDataError, listing
from propensity.specs.fields import parse_day
from propensity.specs.source import Source
from propensity.targeting.candidates.base import Candidates
from propensity.targeting.candidates.customers import CustomerCandidates
from propensity.targeting.candidates.in_file import FileCandidates, open_batches
from propensity.targeting.candidates.in_table import TableCandidates
from propensity.targeting.candidates.on_date import DayCandidates
from propensity.targeting.candidates.scores_file import ScoredCandidates, ScoresFile
from propensity.targeting.candidates.source import CandidateSource
from propensity.targeting.context import RuleContext
from propensity.targeting.cutoff import Judge, settle_cutoffs
from propensity.targeting.lineup import Lineup
from propensity.targeting.rules import RULE_NAMES, UNCHECKED, Stopped
from propensity.targeting.stops import Stops, evaluate, outside_audience
from propensity.warehouse.warehouse import Warehouse

Progress = Callable[[str], None]


@dataclass(frozen=True)
class Screened:
    """Candidates whose rules and cutoff are settled. Visit them with the judge for each part's verdicts."""

    candidates: Candidates
    context: RuleContext
    judge: Judge

    @property
    def notes(self) -> list[str]:
        """Whole once the parts have been visited."""
        return [*self.candidates.notes, *self.context.notes]


def open_candidates(
    warehouse: Warehouse, lineup: Lineup, source: CandidateSource, keep: Sequence[str] = ()
) -> Iterator[Candidates]:
    """Products share their candidates where they can. Each reads a table in its own way, so there each has its own."""
    day = source.day or today(warehouse)
    if source.scores:
        yield _in_scores_file(warehouse, lineup, source, day, keep)
        return
    from_logs = [offering for offering in lineup.offerings if not (source.table or offering.product.table)]
    if from_logs:
        yield DayCandidates(warehouse, from_logs, day, keep, saved_in=source.assembled)
    for offering in lineup.offerings:
        if source.table or offering.product.table:
            yield FileCandidates(warehouse, offering, open_batches(warehouse, offering, source, keep), day, keep)


def campaign_candidates(
    warehouse: Warehouse, lineup: Lineup, source: CandidateSource, spec: Campaign
) -> CustomerCandidates:
    """Each customer once, for all the products, in the order by which ties are broken."""
    if source.scores:
        return _in_scores_file(warehouse, lineup, source, spec.date, (), spec.table)
    if spec.table:
        return TableCandidates(warehouse, lineup.offerings, spec.table, source, spec.date)
    return DayCandidates(warehouse, lineup.offerings, spec.date, shuffled=not spec.one_per)  # or by household, later


def today(warehouse: Warehouse) -> date:
    return parse_day("today", warehouse.company.timezone)


def _in_scores_file(
    warehouse: Warehouse,
    lineup: Lineup,
    source: CandidateSource,
    day: date,
    keep: Sequence[str],
    table: Source | None = None,
) -> ScoredCandidates:
    file = ScoresFile(warehouse, source.file_source())
    offerings = [offering for offering in lineup.offerings if file.has_scores_for(offering)]
    absent = [offering.name for offering in lineup.offerings if not file.has_scores_for(offering)]
    if not offerings:
        raise InputError(
            f"{file.source.label}: has no scores for {listing(absent)}. Its products are {listing(file.products_outside([]))}."
        )
    candidates = ScoredCandidates(warehouse, offerings, file, day, keep, table)
    skipped = [f'Skipped "{name}": the file has no scores for it.' for name in absent]
    if lineup.is_every_product and (unknown := file.products_outside(offerings)):
        skipped.append(f"Skipped, with scores but no file in products/: {', '.join(unknown)}.")
    candidates.notes[:0] = skipped
    return candidates


def screen(
    candidates: Candidates,
    progress: Progress,
    one_row_each: bool = False,
    may_select_nobody: bool = False,
    context: RuleContext | None = None,
) -> Screened:
    """Scores, rules and cutoff. With `may_select_nobody`, a log that is too old for a rule stops every row, not the run."""
    context = context or RuleContext(candidates)
    progress("applying the rules")
    try:
        findings = evaluate(context)
    except LateDataError as error:
        if not may_select_nobody or isinstance(error, DatabaseDownError):
            raise
        context.notes.append(f"{error} To work the rules out for another day than today, add --date.")
        context.judged_on_file.clear()
        findings = [(RULE_NAMES.index(UNCHECKED), Stopped(f"SELECT position FROM {context.people.relation}"))]
    stops = Stops.of(context, findings)
    progress("assembling the data")
    candidates.prepare(outside_audience(findings))
    progress("scoring")
    return Screened(candidates, context, settle_cutoffs(candidates, stops, one_row_each))
