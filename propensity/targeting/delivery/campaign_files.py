"""A plan as files: one to send for each channel, and apart from them the controls and the ledger."""

import re
from collections.abc import Iterator, Sequence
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
from propensity.store.campaign_record import ASSIGNMENTS, AUDIENCE
from propensity.store.fingerprints import digest
from propensity.tables.export import export
from propensity.tables.table import BATCH_ROWS
from propensity.targeting.candidates.base import Part
from propensity.targeting.candidates.customers import id_columns
from propensity.targeting.delivery.ranked_list import numbered

LIST_COLUMNS = ("product", "channel", "probability", "expected_value", "rank", "reasons")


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


def write_part(planner: Planner, allocation: Allocation, part: Part) -> Sums:
    """On a worker: the part's offers, and each of its customers' fate."""
    matrices, plan = planner.matrices, planner.plan(allocation, part.number)
    keys = part.keys(np.arange(len(part.span)))
    matrix, offers = plan.matrix, (plan.customers, plan.products, plan.channels)
    table = {
        "customer": keys.take(plan.customers),
        "product": pa.array(matrices.products).take(plan.products),
        "channel": pa.array(matrices.channels, pa.string()).take(plan.channels),
        "probability": matrix.probabilities[offers],
        "expected_value": plan.values,
        "reasons": _reasons(part, plan),
        **({} if matrix.uplifts is None else {"uplift": matrix.uplifts[offers]}),
        "arm": pa.array(ARMS).take(plan.arms[plan.customers]),
        "inside_cutoff": matrix.inside[offers],
        "draw_probability": plan.draw_chances,
        "inclusion_probability": plan.inclusions,
        "tie": (part.span.start + plan.customers) * len(matrices.products) + plan.products,
    }
    matrices.parts.write("offers", part.number, pa.table(table))
    audience = {"customer": keys, "arm": plan.arms}
    for name, columns in {"barrier": matrix.barriers, "stage": matrix.stages}.items():
        audience |= {f"{name}{at}": column for at, column in enumerate(np.ascontiguousarray(columns.T))}
    matrices.parts.write("audience", part.number, pa.table(audience))
    return Sums.of(plan, len(matrices.stages))


def write_files(engine: Engine, folder: Path, matrices: OfferMatrices, ids: Sequence[str], suffix: str) -> list[str]:
    """Join the parts, a batch at a time, the most valuable offers first. Returns the names of the files to send."""
    offers = engine.parquet("offers", matrices.parts.written("offers"))
    names = engine.schema(offers).names[:-1]
    in_order = engine.batches(f"SELECT {', '.join(names)} FROM {offers} ORDER BY expected_value DESC, tie")
    export(map(_with_dictionaries, in_order), folder / ASSIGNMENTS)
    export(map(pq.read_table, matrices.parts.written("audience")), folder / AUDIENCE)

    is_control, channel = pc.field("arm") == "control", pc.field("channel")
    lists = {
        f"{channel_file(name)}.{suffix}": ~is_control & (channel == name if name else channel.is_null())
        for name in matrices.channels
    }
    for name, wanted in (lists | {f"control/held_out.{suffix}": is_control}).items():
        export(numbered(_listed(folder / ASSIGNMENTS, wanted, ids)), folder / name, ids)
    return list(lists)


def _with_dictionaries(offers: pa.Table) -> pa.Table:
    """So that the file holds each of these names once."""
    repeated = ("product", "channel", "arm")
    return pa.table(
        {name: offers[name].dictionary_encode() if name in repeated else offers[name] for name in offers.column_names}
    )


def _listed(ledger: Path, wanted: pc.Expression, ids: Sequence[str]) -> Iterator[pa.Table]:
    with pq.ParquetFile(ledger, read_dictionary=["product", "channel"]) as file:
        batches = file.iter_batches(BATCH_ROWS) if file.metadata.num_rows else [file.read()]
        for rows in (pa.table(batch).filter(wanted) for batch in batches):
            columns = id_columns(rows["customer"], ids)
            yield pa.table(
                columns | {name: rows[name] for name in (*LIST_COLUMNS, "uplift") if name in rows.column_names}
            )
