"""A campaign: the whole pipeline, from candidates to its files and its record."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from propensity.campaign.offers import OfferMatrices
from propensity.campaign.outlook import outlook
from propensity.campaign.plan import Planner, stated_limits
from propensity.campaign.sums import Sums
from propensity.evaluation.ranking import Floats
from propensity.specs.campaign import Campaign
from propensity.specs.errors import InputError
from propensity.specs.source import Source
from propensity.store.campaign_record import CampaignRecord, ProductTerms
from propensity.store.fingerprints import source_digest
from propensity.store.layout import COMPANY_FILE, Layout
from propensity.store.ledger import Ledger
from propensity.targeting.candidates.base import Candidates, check_column_names, distinct_channels
from propensity.targeting.candidates.source import CandidateSource
from propensity.targeting.choice.allocate import BARRIERS, allocate_offers, offer_matrices
from propensity.targeting.context import RuleContext
from propensity.targeting.delivery.campaign_files import write_ledger_files, write_part, write_send_files
from propensity.targeting.details import LIST_COLUMNS, check_exports
from propensity.targeting.lineup import Lineup, Offering
from propensity.targeting.pipeline import Progress, campaign_candidates, screen
from propensity.targeting.tally import Tally
from propensity.warehouse.warehouse import Warehouse


def run_campaign(
    warehouse: Warehouse,
    ledger: Ledger,
    name: str,
    spec: Campaign,
    lineup: Lineup,
    source: CandidateSource,
    commit: bool,
    progress: Progress,
    is_list: bool = False,
) -> tuple[CampaignRecord, list[Tally]]:
    """With `is_list`, everyone inside the one product's cutoff is taken, as for any list of it."""
    layout = warehouse.layout
    progress("finding the customers")
    candidates = campaign_candidates(warehouse, lineup, source, spec)
    offerings, context = candidates.offerings, RuleContext(candidates, name, spec)
    where, channels = context.where, settle_channels(candidates, is_list)
    extra_columns = [column for offering in offerings for column in offering.extra_columns]
    check_column_names([*candidates.id_names, *spec.keep], [*LIST_COLUMNS, *extra_columns])
    check_exports(spec, channels, where)
    if households := context.households():
        with candidates.engine.blaming(f"{where}: `one_per` cannot be worked out", "Correct it."):
            candidates.group(households)
    planner, about_costs = _planner(layout, spec, offerings, offer_matrices(candidates, channels), where, is_list)

    screened = screen(candidates, progress, context=context)
    allocation, tallies = allocate_offers(screened, planner, where)
    progress("writing the lists")
    sums = Sums.join(list(candidates.visit(partial(write_part, planner, allocation))))

    about_scores = [
        note for offering, tally in zip(offerings, tallies, strict=True) for note in tally.conclude(layout, offering)
    ]
    # A save rate is an assumption, so no range can be put on what follows from it.
    sales_ranges = [None if offering.product.save_rate else offering.sales_range for offering in offerings]
    record = CampaignRecord(
        campaign=name,
        date=spec.date,
        committed=commit,
        spec=spec.model_dump(mode="json"),
        objective="uplift" if any(offering.is_uplift for offering in offerings) else "response",
        customer_id=candidates.id_names,
        channels=planner.matrices.channels,
        costs=planner.costs.tolist(),
        stages=planner.matrices.stages,
        barriers=BARRIERS,
        products={offering.name: _terms(layout, offering) for offering in offerings},
        inputs=_input_digests(layout, source, spec),
        scores=source.stored_source(layout.root).model_dump(mode="json") if source.scores else None,
        list_cutoff=offerings[0].product.cutoff.model_dump() if is_list else None,
        outlook=outlook(planner, allocation, sums, sales_ranges),
        notes=list(
            dict.fromkeys([*lineup.notes, *screened.notes, *about_scores, *about_costs, *warehouse.sources.notes])
        ),
    )
    with ledger.writing(record) as folder:
        write_ledger_files(candidates.engine, folder, planner, context.details)
        record.lists = write_send_files(folder, record)
    return record, tallies


def settle_channels(candidates: Candidates, is_list: bool = False) -> list[str | None]:
    """A campaign uses the channels of propensity.yaml or, if that has none, all that are on offer, as a list does."""
    declared = [] if is_list else candidates.warehouse.company.channels
    channels = distinct_channels(declared or sorted(candidates.channels, key=str)) or [None]
    if None in candidates.channels:  # a model with no channels serves them all
        candidates.channels = channels
    return channels


def _planner(
    layout: Layout, spec: Campaign, offerings: Sequence[Offering], matrices: OfferMatrices, where: str, is_list: bool
) -> tuple[Planner, list[str]]:
    for offering in offerings:
        if offering.product.margin is None and not is_list:
            earned_on = "a customer who stays" if offering.product.goal == "lapse" else "one sale"
            raise InputError(
                f"{layout.where(offering.name)}: a campaign needs the profit on {earned_on}. Add a line such as "
                "`margin: 12`."
            )
    # A product with a save rate may join either kind.
    objectives = {offering.product.objective: offering.name for offering in offerings if not offering.product.save_rate}
    if len(objectives) > 1:
        raise InputError(
            f'{where}: "{objectives["uplift"]}" is valued by uplift and "{objectives["response"]}" by response, and '
            "the two cannot be compared. List products of one kind under `products:`."
        )
    # A product that was skipped keeps to its maximum by itself.
    skipped = set(layout.spec_files("products")) - set(matrices.products)
    volume = {name: limits for name, limits in spec.volume.items() if name not in skipped or limits.min}
    spec, cap = spec.model_copy(update={"volume": volume}), layout.company.frequency_cap
    products = [offering.product for offering in offerings]
    margins = np.array([0 if product.has_unknown_gain else product.unit_margin or 0 for product in products], float)
    costs, notes = _costs(layout, spec, offerings, matrices.channels)
    most_offers = min(spec.offers_per_customer, cap.contacts) if cap else spec.offers_per_customer
    limits = stated_limits(spec, matrices, costs, where)
    return Planner(matrices, spec, margins, costs, limits, most_offers, is_list), [] if is_list else notes


def _costs(
    layout: Layout, spec: Campaign, offerings: Sequence[Offering], channels: Sequence[str | None]
) -> tuple[Floats, list[str]]:
    costs, notes = [], []
    product_costs = {offering.product.cost for offering in offerings}
    agreed_cost = next(iter(product_costs)) if len(product_costs) == 1 else None
    for channel in channels:
        declared = layout.company.channel(channel)
        cost = declared.cost if declared and declared.cost is not None else agreed_cost
        if cost is None and (spec.budget is not None or any(product_costs)):
            raise InputError(
                f"{COMPANY_FILE}: this campaign needs each channel's cost. Add `channels: {{{channel or 'sms'}: {{cost: 0.04}}}}`."
            )
        if cost is None:
            notes.append(f"{COMPANY_FILE} gives no cost for {channel or 'a contact'}, so it counts as free.")
        costs.append(cost or 0.0)
    return np.array(costs), notes


def _terms(layout: Layout, offering: Offering) -> ProductTerms:
    product, cut_model = offering.product, offering.cut_model
    terms = ProductTerms(
        codes=product.log_codes(offering.name),
        margin=product.unit_margin or 0,
        response_days=product.window_days,
        score_means=offering.score_means(layout),
        is_valued_by_spend=product.is_valued_by_spend,
        save_rate=product.save_rate,
    )
    if cut_model is None:
        return terms
    promise = None if offering.is_uplift else cut_model.promise
    return terms.model_copy(update={"model": cut_model.version, "promised_recall": promise})


def _input_digests(layout: Layout, source: CandidateSource, campaign: Campaign) -> dict[str, str]:
    company = layout.company
    sources: dict[str, Source | None] = {"scores": source.file_source()} if source.scores else {}
    sources |= {f"opt_outs {at + 1}" if at else "opt_outs": opt_outs for at, opt_outs in enumerate(company.opt_outs)}
    sources |= {"table": campaign.table} | {f"suppress {at + 1}": named for at, named in enumerate(campaign.suppress)}
    sources |= {name: getattr(company, name) for name in ("customers", "contacts", "purchases")}
    sources |= {} if source.scores else layout.feature_tables
    return {name: source_digest(layout, spec) for name, spec in sources.items() if spec and not spec.bd_name}
