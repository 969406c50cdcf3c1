"""`score` and `list`."""

from collections.abc import Callable, Iterator
from datetime import date
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from propensity.api.results import Assembly, ProductScores, Scores, TargetList
from propensity.audience.consent import barriers_in, has_policy, permissions
from propensity.engines.base import Engine
from propensity.model.cut_model import CutModel, make_cut_model
from propensity.scoring.distributed import InEngine
from propensity.scoring.lists import carried_columns, target_list
from propensity.scoring.on_date import OnDate
from propensity.scoring.population import Population
from propensity.scoring.scores import Tally, stream_scores
from propensity.scoring.shortlist import Gate, Outcome, shortlist
from propensity.specs.errors import InputError
from propensity.specs.loading import validate
from propensity.specs.product import Cutoff, Product
from propensity.store.cache import sweep
from propensity.store.fingerprints import digest
from propensity.store.layout import Layout
from propensity.store.outputs import check_not_an_input
from propensity.tables.atomic import atomic_folder
from propensity.tables.export import export
from propensity.targeting.audiences import Audiences, load_offers
from propensity.targeting.source import AnyPath, CandidateSource
from propensity.warehouse.logs import day_number
from propensity.warehouse.warehouse import Warehouse

Progress = Callable[[str], None]
ASSEMBLED_DAYS = 3  # how long assembled data is kept


def _file_stem(who: CandidateSource, wanted: tuple[str, ...]) -> str:
    """Scoring one product must not replace the day's scores of the others."""
    stem = who.table.name.split(".")[0] if who.table else str(who.day or "holdings")
    return f"{stem}-{wanted[0]}" if len(wanted) == 1 else f"{stem}-{digest(sorted(wanted))[:8]}" if wanted else stem


def assemble(root: Path, wanted: tuple[str, ...], who: CandidateSource, progress: Progress) -> Assembly:
    layout = Layout(root)
    offers, notes = load_offers(layout, wanted, who)
    offers, folder = [(offer, product) for offer, product in offers if not product.table], layout.cache / "assembled"
    with Warehouse(layout) as warehouse:
        if (on_date := Audiences(warehouse, offers, who, progress).on_date) is None:
            raise InputError("Only products built from logs have data to assemble.")
        sweep(folder, ASSEMBLED_DAYS)
        on_date.save(folder / _file_stem(who, wanted), offers)
    return Assembly(folder / _file_stem(who, wanted), [offer.name for offer, _ in offers], [*notes, *on_date.notes])


def score(
    root: Path, wanted: tuple[str, ...], who: CandidateSource, out: AnyPath | None, assembled: bool, progress: Progress
) -> Scores:
    layout, stem = Layout(root), _file_stem(who, wanted)
    offers, notes = load_offers(layout, wanted, who)
    path = Path(out).expanduser().absolute() if out else layout.scores / f"{stem}.parquet"
    check_not_an_input(layout, path, who.table)
    tallies, any_uplift = (
        [Tally(offer.name) for offer, _ in offers],
        any(offer.model.predicts_uplift for offer, _ in offers),
    )
    with Warehouse(layout) as warehouse:
        audiences = Audiences(
            warehouse, offers, who, progress, layout.cache / "assembled" / stem if assembled else None
        )
        ids = audiences.id_names()

        def populations() -> Iterator[tuple[CutModel, Product, Population, Tally]]:
            for (offer, product), tally in zip(offers, tallies, strict=True):
                progress(f"{offer.name}: scoring")
                with audiences.of(offer, product) as (population, tally.left_out):
                    if audiences.on_date and not product.table and offer.counts_rows:
                        yield offer, product, InEngine(offer, population, layout.company.timezone).with_edges(), tally
                    else:
                        yield offer, product, population, tally

        def batches() -> Iterator[pa.Table]:
            for offer, product, population, tally in populations():
                for batch in stream_scores(
                    offer, population, tally, _outcome(product, population) if product.from_holdings else None
                ):
                    if any_uplift and not offer.model.predicts_uplift:
                        batch = batch.append_column("uplift", pa.nulls(len(batch), pa.float64()))
                    yield batch.rename_columns([*ids, *batch.column_names[len(ids) :]])

        if audiences.on_date and warehouse.engine.is_distributed and not any(product.table for _, product in offers):
            queries = [
                InEngine(offer, population, layout.company.timezone).scores(tally, any_uplift)
                for offer, _, population, tally in populations()
            ]
            _write_from_engine(warehouse.engine, " UNION ALL ".join(queries), path, ids)
        else:
            export(batches(), path, ids)
    products = [ProductScores(t.product, t.left_out, t.customers, t.rows, t.selected, t.unseen) for t in tallies]
    notes += [*audiences.notes, *(note for tally in tallies for note in tally.notes)]
    return Scores(path, sum(tally.rows for tally in tallies), products, list(dict.fromkeys(notes)))


def _write_from_engine(engine: Engine, query: str, path: Path, ids: list[str]) -> None:
    """Parquet is written by the workers, as a folder of parts. Other formats are one file, and pass through here."""
    if path.suffix.lower() != ".parquet" or path.is_file():
        export(engine.batches(query), path, ids)
        return
    with atomic_folder(path) as draft:
        draft.rmdir()
        engine.write(query, draft)


def make_list(
    root: Path,
    name: str,
    who: CandidateSource,
    out: AnyPath,
    rule: dict[str, Any],
    keep: tuple[str, ...],
    progress: Progress,
) -> TargetList:
    layout, path = Layout(root), Path(out).expanduser().absolute()
    [(offer, product)], _ = load_offers(layout, (name,), who)
    check_not_an_input(layout, path, who.table)
    if asked := {key: value for key, value in rule.items() if value is not None}:
        cutoff = validate(Cutoff, {**asked, "confidence": product.cutoff.confidence}, "The cutoff")
        offer = make_cut_model(
            name, offer.version, offer.model, product.model_copy(update={"cutoff": cutoff}), layout.company
        )
    with Warehouse(layout) as warehouse:
        audiences = Audiences(warehouse, [(offer, product)], who, progress, shuffled=True)
        with audiences.of(offer, product, keep) as (population, left_out):
            carried = carried_columns(population, keep)
            progress(f"{name}: scoring")
            if isinstance(on_date := audiences.on_date, OnDate):
                scoring, allowed, notes = InEngine(offer, population, layout.company.timezone), None, list[str]()
                if has_policy(layout.company):
                    allowed, notes = permissions(
                        warehouse, on_date.everyone, population.id_columns, offer.channels, on_date.day
                    )
                tables, candidates, left_off = scoring.target_list(allowed, carried)
                notes = [*scoring.notes, *notes]
            else:
                gate = _gate(warehouse, population, who.day or date.today())
                listed = shortlist(offer, population, _outcome(product, population), gate)
                progress(f"{name}: finding each customer's reasons")
                tables = target_list(offer, population, listed, carried)
                candidates, left_off, notes = listed.candidates, listed.left_off, listed.notes
            expected: list[float] = []

            def summed() -> Iterator[pa.Table]:
                for table in tables:
                    expected.append(pc.sum(table["probability"]).as_py() or 0.0)
                    yield table

            rows = export(summed(), path, population.id_names)
    notes = [*audiences.notes, *population.notes, *notes]
    return TargetList(path, name, rows, candidates, sum(expected), left_out | left_off, notes)


def _outcome(product: Product, population: Population) -> Outcome | None:
    spec, table = product.table, population.reader.table
    if spec and spec.other_products:
        return Outcome(table.find(spec.target, "leaving its owners out"), None, "owns it already")
    target = table.lookup(spec.target) if spec else None
    return Outcome(target, spec.positive, "already responded") if spec and target else None


def _gate(warehouse: Warehouse, population: Population, day: date) -> Gate | None:
    """Consent and contact limits hold for one product's list as they do for a campaign."""
    if not has_policy(warehouse.company):
        return None
    if not population.id_columns:
        raise InputError(
            "propensity.yaml has rules about who may be contacted, and they need each customer's id. "
            "Add `id:` under the product's `table:`."
        )

    def gate(keys: pa.ChunkedArray, channels: list[str | None]) -> tuple[NDArray[np.int8], list[str]]:
        days = pa.repeat(pa.scalar(day_number(day), pa.int32()), len(keys))
        rows = pa.table({"customer": keys.cast(pa.string()), "day": days, "position": pa.arange(0, len(keys))})
        ids = warehouse.company.customer_id or population.id_columns
        query, notes = permissions(warehouse, warehouse.engine.table("listed", rows), ids, channels, day)
        return barriers_in(warehouse.engine.fetch(f"{query} ORDER BY s.position"), len(channels)), notes

    return gate
