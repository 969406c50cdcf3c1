"""`campaign`: one list across all products."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from propensity.api.results import CampaignRun
from propensity.audience.consent import permissions
from propensity.campaign.board import STAGES, Scorer
from propensity.campaign.files import LIST_COLUMNS, write_files, write_part
from propensity.campaign.from_models import scorer_of_models
from propensity.campaign.from_scores import ScoresFile
from propensity.campaign.outlook import outlook
from propensity.campaign.plan import Planner, stated_limits
from propensity.campaign.sums import Sums
from propensity.dataset.labels import response_days
from propensity.evaluation.ranking import Floats
from propensity.model.champions import load_cut_model
from propensity.reporting.campaign import campaign_verdict, write_campaign_report
from propensity.reporting.pages import write_index
from propensity.scoring.scores import check_id_names
from propensity.specs.campaign import Campaign
from propensity.specs.errors import InputError
from propensity.specs.product import Product
from propensity.specs.source import Source
from propensity.store.campaign_record import CampaignRecord, ProductTerms
from propensity.store.fingerprints import source_digest
from propensity.store.layout import COMPANY_FILE, Layout
from propensity.store.ledger import Ledger, never_overwritten
from propensity.store.models import Versions
from propensity.tables import codes
from propensity.targeting.source import CandidateSource
from propensity.warehouse.warehouse import Warehouse, product_keys

Progress = Callable[[str], None]


@dataclass(frozen=True)
class Lineup:
    """The products that take part, and where their scores come from."""

    products: dict[str, Product]
    scorer: Scorer
    ids: list[str]
    models: dict[str, dict[str, Any]]  # by product, for the manifest
    inputs: dict[str, str]
    notes: list[str]


def run_campaign(root: Path, name: str, scores: CandidateSource, commit: bool, progress: Progress) -> CampaignRun:
    layout = Layout(root)
    spec, ledger = layout.campaign(name), Ledger(layout)
    with ledger.lock():
        remarks = []
        if committed := ledger.committed(name):
            # A schedule that fires twice must neither fail nor record the contacts again.
            if not (commit and committed.record.was_made_from(spec)):
                raise never_overwritten(committed)
            ledger.restore_lists(committed)
            record, remarks = committed.record, ["It was committed already, so nothing was changed."]
        else:
            draft = ledger.draft(name)
            with Warehouse(layout) as warehouse:
                record = _run(warehouse, ledger, name, spec, scores, commit, progress)
            if commit and draft and draft.record.files != record.files:
                remarks = ["The data or the spec changed, so these lists differ from the draft. Send these."]
    report = write_campaign_report(layout, record)
    write_index(layout)
    notes, lists = [*record.notes, *remarks], ledger.send_files(record)
    return CampaignRun(
        name, record.committed, campaign_verdict(record), lists, report, record.outlook.model_dump(), notes
    )


def _run(
    warehouse: Warehouse,
    ledger: Ledger,
    campaign: str,
    spec: Campaign,
    scores: CandidateSource,
    commit: bool,
    progress: Progress,
) -> CampaignRecord:
    layout, where = warehouse.layout, f"campaigns/{campaign}.yaml"
    lineup, engine = _lineup(warehouse, spec, scores, where, progress), warehouse.engine
    products, scorer, boards, ids = lineup.products, lineup.scorer, lineup.scorer.boards, lineup.ids
    check_id_names(ids, LIST_COLUMNS)
    if set(spec.volume) - set(products):  # a limit on a product that was skipped
        skipped = [name for name in spec.volume if name in layout.spec_files("products") and name not in products]
        spec = spec.model_copy(
            update={"volume": {name: own for name, own in spec.volume.items() if name not in skipped or own.min}}
        )
    margins = np.array([product.margin for product in products.values()], float)
    costs, about_costs = _costs(layout, spec, products, boards.channels)
    planner = Planner(boards, spec, margins, costs, stated_limits(spec, boards, costs, where))
    progress("applying consent and contact limits")
    allowed, about_consent = permissions(warehouse, boards.everyone, ids, boards.channels, spec.date, campaign)
    progress("scoring")
    about_scores = scorer.conclude(engine, sum(engine.each(scorer.fill, boards.parts.numbers), Counter()))
    progress("allocating offers")
    allocation = planner.allocate(engine, campaign, allowed, where)
    progress("writing the lists")
    sums = Sums.join(engine.each(partial(write_part, planner, allocation, scorer), boards.parts.numbers))
    company = layout.company
    named: dict[str, Source | None] = {
        **{f"opt_outs.{at}" if at else "opt_outs": source for at, source in enumerate(company.opt_outs)},
        "customers": company.customers,
        "contacts": company.contacts,
        "purchases": company.purchases,
    }
    named |= {} if scores.table else layout.feature_tables
    record = CampaignRecord(
        campaign=campaign,
        date=spec.date,
        committed=commit,
        spec=layout.campaign(campaign).model_dump(mode="json"),
        objective="uplift" if boards.has_uplifts else "response",
        customer_id=ids,
        channels=boards.channels,
        costs=costs.tolist(),
        stages=list(STAGES),
        products={
            name: ProductTerms(
                codes=product.codes or [name],
                margin=margin,
                response_days=response_days(product),
                **lineup.models.get(name, {}),
            )
            for (name, product), margin in zip(products.items(), margins, strict=True)
        },
        inputs=lineup.inputs
        | {name: source_digest(layout, source) for name, source in named.items() if source and not source.bd_name},
        outlook=outlook(planner, allocation, sums),
        notes=[*lineup.notes, *about_scores, *about_costs, *about_consent, *warehouse.sources.notes],
    )
    with ledger.writing(record) as folder:
        record.lists = write_files(engine, folder, boards, ids, spec.format)
    return record


def _lineup(warehouse: Warehouse, spec: Campaign, scores: CandidateSource, where: str, progress: Progress) -> Lineup:
    layout, notes, products = warehouse.layout, [], dict[str, Product]()
    source = scores.table and Source.model_construct(
        path=str(scores.table), **scores.dialect.model_dump(exclude_unset=True)
    )
    file = ScoresFile(warehouse, source) if isinstance(source, Source) else None
    names = layout.product_names(tuple(spec.products))
    for name in names:
        product = layout.product_terms(name)
        if file and not file.products & {*product_keys(name, product), *codes.keys_of([name])}:
            notes.append(f'Skipped "{name}": the file has no scores for it.')
        elif not file and not Versions(layout, name).champion():
            notes.append(f'Skipped "{name}": it has no model yet.')
        elif not file and product.table:
            notes.append(f'Skipped "{name}": it was built from a table. To include it, score that and use --scores.')
        elif product.margin is None:
            raise InputError(
                f"{layout.where(name)}: a campaign needs the profit on one sale. Add a line such as `margin: 12`."
            )
        else:
            products[name] = product
    if not products:
        raise InputError(f"{where}: no product is left. {' '.join(notes)}")
    objectives = {product.objective: name for name, product in products.items()}
    if len(objectives) > 1:
        raise InputError(
            f'{where}: "{objectives["uplift"]}" is valued by uplift and "{objectives["response"]}" by response, and '
            "the two cannot be compared. List products of one kind under `products:`."
        )
    if file and isinstance(source, Source):
        progress("reading the scores")
        scorer = file.scorer(products, spec.date, "uplift" in objectives)
        if not spec.products and (
            unknown := file.products
            - {key for name in names for key in product_keys(name, layout.product_terms(name))}
            - {*codes.keys_of(names)}
        ):
            notes.append(f"Skipped, with scores but no file in products/: {', '.join(sorted(map(str, unknown)))}.")
        return Lineup(products, scorer, file.ids, {}, {"scores": source_digest(layout, source)}, notes)
    offers = [(load_cut_model(layout, name, product), product) for name, product in products.items()]
    models = {
        offer.name: {"model": offer.version, "promised_recall": None if offer.model.predicts_uplift else offer.promise}
        for offer, _ in offers
    }
    champions = scorer_of_models(warehouse, offers, spec.date, progress)
    return Lineup(products, champions, layout.company.customer_id, models, {}, notes)


def _costs(
    layout: Layout, spec: Campaign, products: dict[str, Product], channels: list[str | None]
) -> tuple[Floats, list[str]]:
    costs, notes = [], []
    own = {product.cost for product in products.values()}
    for channel in channels:
        declared = layout.company.channel(channel)
        cost = declared.cost if declared and declared.cost is not None else next(iter(own)) if len(own) == 1 else None
        if cost is None and (spec.budget is not None or any(own)):
            raise InputError(
                f"{COMPANY_FILE}: this campaign needs each channel's cost. Add `channels: {{{channel or 'sms'}: {{cost: 0.04}}}}`."
            )
        if cost is None:
            notes.append(f"{COMPANY_FILE} gives no cost for {channel or 'a contact'}, so it counts as free.")
        costs.append(cost or 0.0)
    return np.array(costs), notes
