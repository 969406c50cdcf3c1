"""One probability for each candidate, product and channel."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from propensity.evaluation.ranking import Floats
from propensity.model.cut_model import CutModel
from propensity.model.features import Bins, Feature, encode, floats, spans
from propensity.tables import codes
from propensity.targeting.candidates.batches import Batch

# Below these shares of rows, a change in the data is too small to mention.
NEW_CATEGORY_SHARE = 0.01
EMPTY_SHARE = 0.99
# A column that was this empty in training is sparse by nature, not lost from the export.
SPARSE_SHARE = 0.9
SAMPLED_ROWS = 2_000

# The rules that a candidate's own row can show to apply.
NO_ID, OWNS_IT, RESPONDED = "no id", "owns it already", "already responded"
NOT_OFFERED = "channel not offered"
UNSELECTED = "left off in the file of scores"
FURTHER_ROWS = "further rows of the same customer"


@lru_cache(maxsize=8)  # every feature asks for the same ones
def _evenly(rows: int, count: int) -> NDArray[np.int64]:
    return np.linspace(0, rows, min(count, rows), endpoint=False, dtype=np.int64)


@dataclass(frozen=True)
class InputCounts:
    """How the scored rows differ from those of training, by feature."""

    rows: int = 0
    new_categories: Counter[str] = field(default_factory=Counter)
    empty: Counter[str] = field(default_factory=Counter)
    samples: dict[str, NDArray[np.float32]] = field(default_factory=dict)  # some values of each number, evenly spread

    def __add__(self, other: Self) -> InputCounts:
        rows, samples = self.rows + other.rows, self.samples | other.samples
        for name in self.samples.keys() & other.samples.keys():
            shares = (
                side.samples[name][_evenly(len(side.samples[name]), SAMPLED_ROWS * side.rows // max(rows, 1))]
                for side in (self, other)
            )
            samples[name] = np.concatenate(list(shares))
        return InputCounts(rows, self.new_categories + other.new_categories, self.empty + other.empty, samples)

    def new_category_shares(self) -> dict[str, float]:
        return {name: count / self.rows for name, count in self.new_categories.items() if count}

    def notes(self, product: str, features: Sequence[Feature]) -> list[str]:
        usual = {feature.name: feature.rare_share for feature in features}
        notes = [
            f'{product}: in {share:.0%} of the rows, "{name}" has a value that training never saw. '
            "They were scored without it."
            for name, share in self.new_category_shares().items()
            if share - usual.get(name, 0) >= NEW_CATEGORY_SHARE + usual.get(name, 0) / 2
        ]
        return notes + [
            f'{product}: "{name}" is empty in {count / self.rows:.0%} of the rows. Check the export.'
            for name, count in self.empty.items()
            if count and count >= EMPTY_SHARE * self.rows
        ]


@dataclass(frozen=True)
class PartScores:
    """One product's scores for one part.

    Arrays have a column for each candidate, and a row for each channel; or one row, if each came with their own.
    """

    probabilities: Floats  # NaN where there is no score
    uplifts: Floats | None
    inside: NDArray[np.bool_]  # the cutoff, where that is a threshold
    channels: NDArray[np.int32]  # into `channel_names`; it may have one column that holds for all
    channel_names: list[str | None]
    model_channels: NDArray[np.int32]  # like `channels`, as the model numbers them
    inputs: InputCounts = field(default_factory=InputCounts)
    # By a rule's name, those whom their own rows show it to stop.
    marked: dict[str, NDArray[np.bool_]] = field(default_factory=dict)
    spends: Floats | None = None  # for each candidate, whatever the channel, if the product is valued by spend

    @classmethod
    def blank(cls, channel_names: Sequence[str | None], candidates: int, with_uplifts: bool) -> Self:
        shape, channels = (len(channel_names), candidates), np.arange(len(channel_names), dtype=np.int32)[:, None]
        uplifts = np.full(shape, np.nan) if with_uplifts else None
        return cls(np.full(shape, np.nan), uplifts, np.zeros(shape, bool), channels, list(channel_names), channels)

    @property
    def gains(self) -> Floats:
        """What customers are ranked and cut by."""
        return self.probabilities if self.uplifts is None else self.uplifts

    def among(self, places: NDArray[np.int64], candidates: int) -> Self:
        """These scores, given in every channel, at their places in a part whose other candidates have none."""
        spread = self.blank(self.channel_names, candidates, self.uplifts is not None)
        spread.probabilities[:, places] = self.probabilities
        spread.inside[:, places] = self.inside
        if spread.uplifts is not None:
            spread.uplifts[:, places] = self.uplifts
        if self.spends is not None:
            spends = np.full(candidates, np.nan)
            spends[places] = self.spends
            spread = replace(spread, spends=spends)
        return replace(spread, model_channels=self.model_channels, inputs=self.inputs)

    def in_each(self, channels: Sequence[str | None]) -> Self:
        """These scores, which have no channel, in each of those."""

        def repeated(values: NDArray[Any]) -> NDArray[Any]:
            return np.repeat(values, len(channels), axis=0)

        return replace(
            self,
            probabilities=repeated(self.probabilities),
            uplifts=None if self.uplifts is None else repeated(self.uplifts),
            inside=repeated(self.inside),
            channels=np.arange(len(channels), dtype=np.int32)[:, None],
            channel_names=list(channels),
            model_channels=repeated(self.model_channels),
        )

    def at(self, values: NDArray[Any], channel_rows: NDArray[Any], places: NDArray[Any]) -> NDArray[Any]:
        """One of its arrays at these cells."""
        return np.broadcast_to(values, self.inside.shape)[channel_rows, places]

    @property
    def known_spends(self) -> Floats:
        """NaN in a part where nobody was scored."""
        return np.full(self.inside.shape[1], np.nan) if self.spends is None else self.spends

    def channel_column(self, channels: NDArray[np.int32]) -> pa.Array:
        # Given a dictionary with repeats, Arrow's Parquet writer pads the file with whatever was in memory.
        return pa.array(self.channel_names, pa.string()).dictionary_encode().take(channels)


def predict(cut_model: CutModel, batch: Batch) -> PartScores:
    model = cut_model.model
    bins, new_categories = encode(model.features, batch.features, batch.days, later=model.channel)
    inputs = InputCounts(len(batch.rows), Counter(new_categories))
    sampled = pa.array(_evenly(inputs.rows, SAMPLED_ROWS))
    for feature, span in zip(model.features, spans(model.features).values(), strict=True):
        if feature.known_range:
            inputs.samples[feature.name] = floats(batch.features[feature.name].take(sampled))
        if feature.empty_share >= SPARSE_SHARE:
            continue
        if feature.kind != "category":
            inputs.empty[feature.name] = inputs.rows - int(np.count_nonzero(bins[span]))
        elif feature.name != model.channel:
            inputs.empty[feature.name] = batch.features[feature.name].null_count
    spends = model.spend.expected(bins) if model.spend and cut_model.is_valued_by_spend else None
    if model.channel and model.channel in batch.features.column_names:
        return _in_own_channels(cut_model, bins, batch.features[model.channel], inputs, spends)
    return _in_every_channel(cut_model, bins, inputs, spends)


def _for_everyone(positions: NDArray[np.int32], rows: int) -> NDArray[np.int32]:
    return np.broadcast_to(positions[:, None], (len(positions), rows))


def _in_every_channel(cut_model: CutModel, bins: Bins, inputs: InputCounts, spends: Floats | None) -> PartScores:
    model, positions, uplifts = cut_model.model, cut_model.positions, None
    if model.predicts_uplift:
        controls, control_of = np.unique(model.control_positions[positions], return_inverse=True)
        scored = model.probabilities(bins, _for_everyone(np.append(positions, controls), inputs.rows))
        probabilities = scored[: len(positions)]
        uplifts = model.uplift_sign * (probabilities - scored[len(positions) + control_of])
    else:
        probabilities = model.probabilities(bins, _for_everyone(positions, inputs.rows))
    inside = (
        cut_model.cut_scores(probabilities if uplifts is None else uplifts, spends) >= cut_model.thresholds[:, None]
    )
    channels = np.arange(len(positions), dtype=np.int32)[:, None]
    return PartScores(
        probabilities, uplifts, inside, channels, cut_model.channels, positions[:, None], inputs, spends=spends
    )


def _in_own_channels(
    cut_model: CutModel, bins: Bins, column: codes.Cells, inputs: InputCounts, spends: Floats | None
) -> PartScores:
    model, cells = cut_model.model, codes.distinct(column)
    positions = model.channel_positions(cells).copy()
    blank = positions == len(model.channels)
    if blank.any() and not model.knows_blank_channel:
        in_each = model.probabilities(bins[:, blank], _for_everyone(cut_model.positions, int(blank.sum())))
        positions[blank] = cut_model.positions[in_each.argmax(axis=0)]
    is_new = positions > len(model.channels)
    inputs.new_categories[str(model.channel)] = int(is_new.sum())
    # A known channel is spelt as the spec or the training data spelt it; a new one, as it came.
    names: list[str | None] = [*model.channels, None]
    for position, name in zip(cut_model.positions, cut_model.channels, strict=True):
        names[position] = name
    channels = positions
    if is_new.any():
        channels = np.where(is_new, len(names) + np.asarray(pc.fill_null(cells.indices, 0)), positions).astype(np.int32)
        names += codes.plain(cells.dictionary).to_pylist()
    probabilities = model.probabilities(bins, positions[None])
    inside = cut_model.cut_scores(probabilities, spends) >= cut_model.own_thresholds[positions]
    return PartScores(probabilities, None, inside, channels[None], names, positions[None], inputs, spends=spends)
