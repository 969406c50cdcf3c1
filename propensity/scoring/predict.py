"""One batch through one model."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from propensity.evaluation.ranking import Floats
from propensity.model.cut_model import CutModel
from propensity.model.features import encode, spans
from propensity.scoring.population import Batch
from propensity.tables import codes

# Below these shares of rows, a change in the data is too small to mention.
UNSEEN_SHARE = 0.01
EMPTY_SHARE = 0.99
# A column that was this empty in training is sparse by nature, not lost from the export.
SPARSE_SHARE = 0.9


@dataclass(frozen=True)
class Predictions:
    """Arrays have a row for each offered channel, or a single row if the customers came with their own."""

    probabilities: Floats
    thresholds: Floats
    positions: NDArray[np.int32]
    channels: NDArray[np.int32]  # into `names`
    names: pa.Array
    oddities: Counter[tuple[str, str]]
    uplifts: Floats | None = None

    @property
    def gains(self) -> Floats:
        """What customers are ranked and cut by."""
        return self.probabilities if self.uplifts is None else self.uplifts

    @cached_property
    def inside(self) -> NDArray[np.bool_]:
        return self.gains >= self.thresholds

    def used_names(self) -> list[str | None]:
        return self.names.take(np.flatnonzero(np.bincount(self.channels.ravel()))).to_pylist()

    def channel_column(self, channels: NDArray[np.int32]) -> pa.Array:
        # Given a dictionary with repeats, Arrow's Parquet writer pads the file with whatever was in memory.
        return self.names.dictionary_encode().take(channels)


def predict(offer: CutModel, batch: Batch) -> Predictions:
    model, rows = offer.model, len(batch.rows)
    bins, unseen = encode(model.features, batch.features, batch.days, later=model.channel)
    oddities = Counter({(name, "unseen"): count for name, count in unseen.items()})
    for feature, span in zip(model.features, spans(model.features).values(), strict=True):
        if feature.empty_share >= SPARSE_SHARE:
            continue
        if feature.kind != "category":
            oddities[feature.name, "empty"] = rows - int(np.count_nonzero(bins[span]))
        elif feature.name != model.channel:
            oddities[feature.name, "empty"] = batch.features[feature.name].null_count
    offered = np.broadcast_to(offer.positions[:, None], (len(offer.positions), rows))
    if model.channel not in batch.features.column_names:
        channels = np.broadcast_to(np.arange(len(offered), dtype=np.int32)[:, None], offered.shape)
        names = pa.array(offer.channels, pa.string())
        asked = (
            np.vstack([offered, np.full(rows, model.control_position, np.int32)]) if model.predicts_uplift else offered
        )
        found = model.probabilities(bins, asked)
        uplifts = found[:-1] - found[-1] if model.predicts_uplift else None
        return Predictions(
            found[: len(offered)], offer.thresholds[:, None], offered, channels, names, oddities, uplifts
        )

    cells = codes.distinct(batch.features[model.channel])
    own = model.channel_positions(cells).copy()
    blank = own == len(model.channels)
    if blank.any() and not model.knows_blank_channel:
        own[blank] = offer.positions[model.probabilities(bins[:, blank], offered[:, blank]).argmax(axis=0)]
    is_new = own > len(model.channels)
    oddities[str(model.channel), "unseen"] = int(is_new.sum())
    # A known channel is spelt as the spec or the training data spelt it; a new one, as it came.
    spellings: list[str | None] = [*model.channels, None]
    for position, name in zip(offer.positions, offer.channels, strict=True):
        spellings[position] = name
    channels = np.where(is_new, len(spellings) + np.asarray(pc.fill_null(cells.indices, 0)), own).astype(np.int32)
    names = pa.concat_arrays([pa.array(spellings, pa.string()), codes.plain(cells.dictionary)])
    return Predictions(
        model.probabilities(bins, own[None]),
        offer.own_thresholds[own][None],
        own[None],
        channels[None],
        names,
        oddities,
    )


def describe_oddities(offer: CutModel, oddities: Counter[tuple[str, str]], rows: int) -> list[str]:
    notes = []
    for (name, kind), count in oddities.items():
        if kind == "unseen" and count and count >= UNSEEN_SHARE * rows:
            notes.append(
                f'{offer.name}: in {count / rows:.0%} of the rows, "{name}" has a value that training never saw. '
                "They were scored without it."
            )
        elif kind == "empty" and count and count >= EMPTY_SHARE * rows:
            notes.append(f'{offer.name}: "{name}" is empty in {count / rows:.0%} of the rows. Check the export.')
    return notes
