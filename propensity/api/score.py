"""`assemble`, `score` and `list`: the pipeline, left at three points."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from propensity.api.results import Assembly, ProductScores, Scores, TargetList
from propensity.specs.errors import InputError
from propensity.specs.loading import validate
from propensity.specs.product import Cutoff
from propensity.store.cache import sweep
from propensity.store.layout import Layout, check_name
from propensity.store.lists import list_origin
from propensity.store.outputs import Output, default_path
from propensity.targeting.candidates.on_date import ASSEMBLED_DAYS, DayCandidates
from propensity.targeting.candidates.source import AnyPath, CandidateSource
from propensity.targeting.context import RuleContext
from propensity.targeting.delivery.ranked_list import ranked_list
from propensity.targeting.delivery.scores_table import ScoresTable
from propensity.targeting.lineup import lineup_for
from propensity.targeting.pipeline import Progress, open_candidates, screen
from propensity.targeting.receipts import write_receipt
from propensity.targeting.rules import SHARED_ADDRESS
from propensity.targeting.stops import evaluate, outside_audience
from propensity.targeting.tally import Tally, by_rule
from propensity.warehouse.warehouse import Warehouse


def assemble(root: Path, wanted: tuple[str, ...], source: CandidateSource, progress: Progress) -> Assembly:
    layout = Layout(root)
    lineup, folder = lineup_for(layout, wanted, source), layout.cache / "assembled" / source.file_stem(wanted)
    with Warehouse(layout) as warehouse:
        progress("assembling the data")
        candidates = next(open_candidates(warehouse, lineup, source))
        if not isinstance(candidates, DayCandidates):
            raise InputError("Only products built from logs have data to assemble.")
        sweep(folder.parent, ASSEMBLED_DAYS)
        candidates.save(folder, outside_audience(evaluate(RuleContext(candidates), audience_only=True)))
    return Assembly(folder, [offering.name for offering in candidates.offerings], [*lineup.notes, *candidates.notes])


def score(
    root: Path,
    wanted: tuple[str, ...],
    source: CandidateSource,
    out: AnyPath | None,
    assembled: bool,
    progress: Progress,
) -> Scores:
    layout, stem = Layout(root), source.file_stem(wanted)
    lineup = lineup_for(layout, wanted, source)
    made_from = source.identity(layout, wanted)
    path = Path(out).expanduser().absolute() if out else default_path(layout, stem, made_from)
    output = Output(layout, path, source.file, made_from=made_from)
    if assembled:
        source = replace(source, assembled=layout.cache / "assembled" / stem)
    with Warehouse(layout) as warehouse:
        # Without a date, old rows may be scored for their probabilities alone.
        runs = [
            screen(candidates, progress, may_select_nobody=source.day is None)
            for candidates in open_candidates(warehouse, lineup, source)
        ]
        table = ScoresTable(runs)
        table.write(output)
    write_receipt(layout, path, {subject: rule for run in runs for subject, rule in run.context.judged_on_file.items()})
    notes = [*lineup.notes, *(note for run in runs for note in run.notes)]
    notes += table.notes
    if not out and path.stem != stem and not source.is_frame:
        notes.append(f"scores/{stem}.parquet holds other scores, so these are in scores/{path.name}.")
    products = [_product_scores(name, tally) for name, tally in table.tallies.items()]
    if source.is_frame and not out:
        output.hold()
    rows = sum(product.rows for product in products)
    return Scores(path, rows, products, list(dict.fromkeys(notes))).written_to(output)


def _product_scores(name: str, tally: Tally) -> ProductScores:
    return ProductScores(
        name,
        left_out=by_rule(tally.unscored),
        customers=int(tally.scored.sum()),
        rows=tally.scores,
        selected=tally.selected,
        unseen=tally.inputs.new_category_shares(),
        inside_cutoff=tally.inside,
        left_off=by_rule(tally.scored),
    )


def make_list(
    root: Path,
    name: str,
    source: CandidateSource,
    out: AnyPath | None,
    rule: dict[str, Any],
    keep: tuple[str, ...],
    progress: Progress,
    commit: str | None,
) -> TargetList:
    layout, cutoff = Layout(root), None
    if asked := {key: value for key, value in rule.items() if value is not None}:
        cutoff = validate(Cutoff, {**asked, "confidence": layout.product_terms(name).cutoff.confidence}, "The cutoff")
    lineup = lineup_for(layout, (name,), source, cutoff)
    made_from = list_origin(commit) if commit else f"a list of {source.identity(layout, (name,))}"
    stem = check_name(commit, "campaign") if commit else source.file_stem((name,))
    path = Path(out).expanduser().absolute() if out else default_path(layout, f"{stem}-list", made_from)
    output = Output(layout, path, source.file, made_from=made_from)
    [offering] = lineup.offerings
    if commit is None:
        with Warehouse(layout) as warehouse:
            [candidates] = open_candidates(warehouse, lineup, source, keep)
            screened = screen(candidates, progress, one_row_each=True)
            listed = ranked_list(screened)
            tally, expected, controls = listed.tally, listed.expected_responses, 0
            about_scores = tally.conclude(layout, offering)
            rows = output.write(listed.batches, candidates.id_names)
        notes, sharing = list(dict.fromkeys([*lineup.notes, *screened.notes, *about_scores])), 0
    else:
        from propensity.api.campaign import commit_list  # reports are slow to import

        record, tally, expected = commit_list(layout, commit, lineup, source, keep, output, progress)
        rows, controls, notes = record.outlook.contacts, record.outlook.controls, record.notes
        sharing = record.outlook.products[name].funnel[SHARED_ADDRESS]
    if not (out or commit):
        output.hold()
    meaning = offering.score_means(layout)
    return TargetList(
        path,
        name,
        rows,
        tally.permitted - sharing,
        None if meaning == "like owners" else expected,
        tally.left_off | ({SHARED_ADDRESS: sharing} if sharing else {}),
        notes,
        responses_range=offering.sales_range(expected, rows),
        buys_anyway=meaning == "buys anyway",
        committed=commit,
        controls=controls,
        goal=offering.product.goal,
    ).written_to(output)
