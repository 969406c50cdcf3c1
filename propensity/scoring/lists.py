"""A product's target list."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial

import numpy as np
import pyarrow as pa

from propensity.model.cut_model import CutModel
from propensity.model.reasons import reasons_in
from propensity.scoring.population import Batch, Population
from propensity.scoring.scores import SCORE_COLUMNS, check_id_names, constant
from propensity.scoring.shortlist import Shortlist, ranked
from propensity.tables import codes

LIST_COLUMNS = (*SCORE_COLUMNS, "rank", "reasons")


def carried_columns(population: Population, keep: Sequence[str]) -> list[str]:
    """The columns to carry along, as the table spells them, less those that a list has anyway."""
    table = population.reader.table
    present = {table.lookup(name) for name in population.id_columns}
    if population.has_channels:
        present.add(
            table.lookup("channel") if table.lookup(str(population.model.channel)) == table.lookup("channel") else None
        )
    carried = [column for column in dict.fromkeys(table.find(name, "--keep") for name in keep) if column not in present]
    check_id_names([*population.id_columns, *carried], LIST_COLUMNS + (() if population.id_columns else ("row",)))
    return carried


def described(offer: CutModel, keep: Sequence[str], batch: Batch, own: pa.Table) -> pa.Table:
    """A list's columns, but for the rank. `own` has each row's best channel."""
    columns = {
        **dict(zip(batch.ids.column_names, batch.ids.columns, strict=True)),
        "product": constant(offer.name, len(own)),
        "channel": own["channel"],
        "probability": own["probability"],
        "selected": np.ones(len(own), bool),
        **({"uplift": own["gain"]} if offer.model.predicts_uplift else {}),
        "reasons": reasons_in(offer.model, batch.features, batch.days, own["channel_position"].to_numpy()),
    }
    return pa.table(columns | {name: codes.plain(batch.cells[name]) for name in keep})


def numbered(in_order: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """With each row's rank, before its reasons."""
    first = 1
    for rows in in_order:
        yield rows.add_column(rows.column_names.index("reasons"), "rank", pa.arange(first, first := first + len(rows)))


def target_list(offer: CutModel, population: Population, listed: Shortlist, keep: Sequence[str]) -> Iterator[pa.Table]:
    return numbered([ranked(listed, population, partial(described, offer, keep), keep)])
