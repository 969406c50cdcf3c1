"""A plan as files: one to send for each channel, and apart from them the controls and the ledger."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from propensity.campaign.allocation import Allocation
from propensity.campaign.offers import OfferMatrices
from propensity.campaign.plan import ARMS, Plan, Planner
from propensity.campaign.sums import Sums
from propensity.engines.base import Engine
from propensity.engines.duck import DuckEngine
from propensity.specs.campaign import Campaign
from propensity.store.campaign_record import ASSIGNMENTS, AUDIENCE, CampaignRecord
from propensity.store.fingerprints import digest
from propensity.tables.export import export
from propensity.tables.table import BATCH_ROWS, name_key
from propensity.targeting.candidates.base import Part
from propensity.targeting.candidates.customers import id_columns
from propensity.targeting.delivery.ranked_list import numbered
from propensity.targeting.delivery.sender_files import write_for_sender
from propensity.targeting.details import DETAILS, EXTRA_COLUMNS, LIST_COLUMNS, Details, detail_name, export_for


def channel_file(channel: str | None) -> str:
    """A channel's name may come from data, so it cannot be trusted as a path."""
    if channel is None or re.fullmatch(r"\w[\w -]{0,60}", channel):
        return channel or "all"
    return f"{re.sub(r'[^A-Za-z0-9_-]+', '_', channel)[:40].strip('_')}_{digest(channel)[:6]}"


def _reasons(part: Part, plan: Plan) -> pa.Array:
    by_product = [pa.array([], pa.string())]
    for product in np.unique(plan.products):
        offers = plan.products == product
        model_channels = plan.matrix.model_channels[product, plan.channels[offers]]
        by_product.append(part.reasons(product, plan.customers[offers], model_channels))
    return pa.concat_arrays(by_product).take(np.argsort(np.argsort(plan.products, kind="stable")))


def _extra_columns(matrices: OfferMatrices, plan: Plan) -> dict[str, pa.Array]:
    """Each is empty for the offers of products that do not have it."""
    columns, matrix = {}, plan.matrix
    if matrix.uplifts is not None:
        uplifts = matrix.uplifts[plan.customers, plan.products, plan.channels]
        columns["uplift"] = pa.array(uplifts, mask=~np.isin(plan.products, matrices.with_uplifts))
    if matrix.spends is not None:
        spends = matrix.spends[plan.customers, plan.products]
        columns["expected_spend"] = pa.array(spends, mask=~np.isin(plan.products, matrices.with_spends))
    return columns


def write_part(planner: Planner, allocation: Allocation, part: Part) -> Sums:
    """On a worker: the part's offers, and each of its customers' fate."""
    matrices, plan = planner.matrices, planner.plan(allocation, part.number)
    keys = part.keys(np.arange(len(part.span)))
    matrix, offers = plan.matrix, (plan.customers, plan.products, plan.channels)
    households = plan.problem.households
    table = {
        "customer": keys.take(plan.customers),
        "product": pa.array(matrices.products).take(plan.products),
        "channel": pa.array(matrices.channels, pa.string()).take(plan.channels),
        "probability": matrix.probabilities[offers],
        "expected_value": plan.values,
        "reasons": _reasons(part, plan),
        **_extra_columns(matrices, plan),
        "arm": pa.array(ARMS).take(plan.arms[plan.customers]),
        "inside_cutoff": matrix.inside[offers],
        "draw_probability": plan.draw_chances,
        "inclusion_probability": plan.inclusions,
        **({} if households is None else {"unit": households[plan.customers]}),
        "tie": (part.span.start + plan.customers) * len(matrices.products) + plan.products,
    }
    matrices.parts.write("offers", part.number, pa.table(table))
    audience = {"customer": keys, "arm": plan.arms}
    for name, columns in {"barrier": matrix.barriers, "stage": matrix.stages}.items():
        audience |= {f"{name}{at}": column for at, column in enumerate(np.ascontiguousarray(columns.T))}
    matrices.parts.write("audience", part.number, pa.table(audience))
    return Sums.of(plan, len(matrices.stages))


def write_ledger_files(engine: Engine, folder: Path, planner: Planner, details: Details) -> None:
    """Join the parts, a batch at a time, the most valuable offers first."""
    matrices, worth = planner.matrices, "expected_value"
    if planner.is_list:
        worth = "uplift" if matrices.with_uplifts else "probability"
    offers = engine.parquet("offers", matrices.parts.written("offers"))
    names = engine.schema(offers).names[:-1]
    in_order = engine.batches(f"SELECT {', '.join(names)} FROM {offers} ORDER BY {worth} DESC, tie")
    export(map(_with_dictionaries, in_order), folder / ASSIGNMENTS)
    export(map(pq.read_table, matrices.parts.written("audience")), folder / AUDIENCE)
    details.write(folder, offers)


def _with_dictionaries(offers: pa.Table) -> pa.Table:
    """So that the file holds each of these names once."""
    repeated = ("product", "channel", "arm")
    return pa.table(
        {name: offers[name].dictionary_encode() if name in repeated else offers[name] for name in offers.column_names}
    )


def write_send_files(folder: Path, record: CampaignRecord) -> list[str]:
    """Write the files to send, and the controls', from the folder's ledger/ alone. Returns the names of the former.

    Offers that were withdrawn are left out.
    """
    spec, ids = Campaign.model_validate(record.spec), record.customer_id
    for file in record.lists:  # a file that was split may have fewer pieces now
        (folder / file).unlink(missing_ok=True)
    is_control, in_channel = pc.field("arm") == "control", pc.field("channel")
    files = []
    with _details_by_offer(folder) as details:
        for channel in record.channels:
            wanted = ~is_control & (in_channel == channel if channel else in_channel.is_null())
            path = folder / f"{channel_file(channel)}.{spec.format}"
            if sender := export_for(spec, channel):
                rows = _listed(folder, record, wanted, details)
                files += write_for_sender(rows, sender, path, ids, f"campaigns/{record.campaign}.yaml: export")
            else:
                export(_listed(folder, record, wanted, _kept(details, spec.keep)), path, ids)
                files.append(path.name)
    export(_listed(folder, record, is_control), folder / f"control/held_out.{spec.format}", ids)
    return files


def whole_list(folder: Path, record: CampaignRecord) -> Iterator[pa.Table]:
    """What `list --commit` sends, in every channel, with the columns of any other list."""
    with _details_by_offer(folder) as details:
        yield from _listed(folder, record, pc.field("arm") != "control", details)


@contextmanager
def _details_by_offer(folder: Path) -> Iterator[pa.Table | None]:
    """The customers' columns, with a row for each row of the assignments. They stay on disk until they are used."""
    if not (folder / DETAILS).exists():
        yield None
        return
    names = pq.read_schema(folder / DETAILS).names[1:]
    with DuckEngine() as engine:
        offers, details = (engine.parquet("ledger", [folder / file]) for file in (ASSIGNMENTS, DETAILS))
        batches = engine.batches(
            f"""SELECT d.* EXCLUDE (customer) FROM (SELECT customer, ROW_NUMBER() OVER () AS place FROM {offers}) AS o
            LEFT JOIN {details} AS d ON o.customer = d.customer ORDER BY o.place"""
        )
        first, path = next(batches), str(engine.folder("details") / "rows.arrow")
        with pa.ipc.new_stream(path, first.schema) as writer:
            for batch in chain([first], batches):
                writer.write_table(batch)
        yield pa.ipc.open_stream(pa.memory_map(path)).read_all().rename_columns([*map(detail_name, names)])


def _kept(details: pa.Table | None, keep: Sequence[str]) -> pa.Table | None:
    if details is None:
        return None
    return details.select([name for name in details.column_names if name_key(name) in map(name_key, keep)])


def _listed(
    folder: Path, record: CampaignRecord, wanted: pc.Expression, details: pa.Table | None = None
) -> Iterator[pa.Table]:
    return numbered(_as_listed(record, offers, customers) for offers, customers in _offers(folder, wanted, details))


def _offers(folder: Path, wanted: pc.Expression, details: pa.Table | None) -> Iterator[tuple[pa.Table, pa.Table]]:
    """Batches of the wanted offers that stand, each with its customers' details."""
    with pq.ParquetFile(folder / ASSIGNMENTS, read_dictionary=["product", "channel"]) as file:
        if "withdrawn" in file.schema_arrow.names:
            wanted &= pc.field("withdrawn").is_null()
        first = 0
        for batch in file.iter_batches(BATCH_ROWS) if file.metadata.num_rows else [file.read()]:
            offers = pa.table(batch).append_column("place", pa.arange(0, len(batch))).filter(wanted)
            yield offers, pa.table({}) if details is None else details.slice(first, len(batch)).take(offers["place"])
            first += len(batch)


def _as_listed(record: CampaignRecord, offers: pa.Table, details: pa.Table) -> pa.Table:
    columns = id_columns(offers["customer"], record.customer_id)
    for name in filter(offers.column_names.__contains__, (*LIST_COLUMNS, *EXTRA_COLUMNS)):
        if name == "expected_value" and record.list_cutoff:  # a list needs no margin, so it may have no value
            columns["selected"] = pa.repeat(True, len(offers))
        else:
            columns[name] = offers[name]
    return pa.table(columns | dict(zip(details.column_names, details.columns, strict=True)))
