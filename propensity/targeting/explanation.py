"""Each candidate's score, shared out among the model's features."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from propensity.model.cut_model import CutModel
from propensity.model.features import Feature, encode
from propensity.specs.errors import InputError
from propensity.tables import codes
from propensity.targeting.candidates.base import Part
from propensity.targeting.candidates.batches import Batch
from propensity.targeting.candidates.in_file import open_batches
from propensity.targeting.candidates.on_date import DayCandidates, DayPart
from propensity.targeting.candidates.source import CandidateSource
from propensity.targeting.context import RuleContext
from propensity.targeting.lineup import Offering
from propensity.targeting.pipeline import today
from propensity.targeting.scores import predict
from propensity.targeting.stops import evaluate, outside_audience
from propensity.warehouse.warehouse import Warehouse

UNKNOWN = "(unknown)"


@dataclass(frozen=True)
class ExplainedRows:
    """Some candidates. The arrays have a row for each, and a column for each of the model's features."""

    ids: list[str]
    contributions: NDArray[np.float32]  # in log odds
    values: NDArray[Any]  # what the features held


def explain_rows(warehouse: Warehouse, offering: Offering, source: CandidateSource, sample: int) -> list[ExplainedRows]:
    """Every row of a table, in its order; or those of `sample` customers of the day whom the product is for."""
    cut_model = offering.scoring_model
    if source.table or offering.product.table:
        batches = open_batches(warehouse, offering, source)
        return list(batches.map(lambda _, batch: _explained(cut_model, batch, batch.ids)))
    candidates = DayCandidates(warehouse, [offering], source.day or today(warehouse), most=sample)
    candidates.prepare(outside_audience(evaluate(RuleContext(candidates), audience_only=True)))
    parts = list(filter(None, candidates.visit(partial(_explained_part, cut_model))))
    if not parts:
        raise InputError(f'"{offering.name}" is for none of these customers on {candidates.day}. Check the date.')
    return parts


def starting_score(cut_model: CutModel) -> float:
    """What the contributions add to. In an uplift it is the same with and without the contact, and cancels out."""
    return 0.0 if cut_model.model.predicts_uplift else cut_model.model.ensemble.average


def _explained_part(cut_model: CutModel, part: Part) -> ExplainedRows | None:
    assert isinstance(part, DayPart)
    batch = part.batch(0)
    return _explained(cut_model, batch, part.ids.take(batch.rows)) if batch else None


def _explained(cut_model: CutModel, batch: Batch, ids: pa.Table) -> ExplainedRows:
    """In each row's own channel, or else in its best."""
    model, scores = cut_model.model, predict(cut_model, batch)
    at_best = partial(scores.at, channel_rows=scores.gains.argmax(axis=0), places=np.arange(len(ids)))
    channels = at_best(scores.model_channels)
    bins, _ = encode(model.features, batch.features, batch.days, later=model.channel)
    model.set_channels(bins, channels)
    contributions = model.contributions(bins)
    if model.predicts_uplift:
        model.set_channels(bins, model.control_positions[channels])
        contributions = model.uplift_sign * (contributions - model.contributions(bins))

    columns = []
    for feature in model.features:
        is_channel = feature.name == model.channel
        cells = scores.channel_column(at_best(scores.channels)) if is_channel else batch.features[feature.name]
        columns.append(_values(feature, cells, model.dated))
    id_parts = [codes.plain(column).cast(pa.string()).fill_null("") for column in ids.columns]
    names = pc.binary_join_element_wise(*id_parts, ",").to_pylist()
    return ExplainedRows(names, contributions, np.column_stack(columns))


def _values(feature: Feature, cells: codes.Cells, is_dated: bool) -> NDArray[Any]:
    cells = codes.plain(cells)
    if feature.kind == "date" and not is_dated:
        cells = cells.cast(pa.int32()).cast(pa.date32())
    elif feature.kind != "category":
        # By way of text, 0.1 in single precision becomes 0.1 and not 0.10000000149.
        return cells.cast(pa.string()).cast(pa.float64()).to_numpy(zero_copy_only=False)
    # The plots sort a column's values, which a gap among text would not allow.
    return cells.cast(pa.string()).fill_null(UNKNOWN).to_numpy(zero_copy_only=False)
