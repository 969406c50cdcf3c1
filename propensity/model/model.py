"""One product's model: typed features in, probabilities and their explanation out."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from propensity.evaluation.cutoffs import CutoffCurve
from propensity.evaluation.levels import Movement
from propensity.evaluation.ranking import Floats
from propensity.model.calibration import Calibration
from propensity.model.ensemble import Ensemble, TermGroup
from propensity.model.features import Bins, Feature, spans
from propensity.model.population import Population
from propensity.model.spend import SpendModel
from propensity.specs.product import Goal


@dataclass(frozen=True)
class Model:
    """All that scoring needs of one version."""

    features: list[Feature]
    ensemble: Ensemble
    calibration: Calibration
    # For rows that come with their own channel, as the training rows did.
    cutoff_curve: CutoffCurve
    # For customers scored in every channel. Each then gets their best, and one threshold would let nearly all in.
    channel_curve: CutoffCurve
    channel: str | None  # the feature that holds the channel
    channels: list[str]  # as the data usually spelt them, in the order of that feature's levels
    control: str | None  # the key of the channel that means no contact
    predicts_uplift: bool
    customers: int  # in the training data
    # Date features are ages on the row's day if the training rows had dates, and otherwise plain dates.
    dated: bool
    # If not, a row with an empty channel has yet to be given one.
    knows_blank_channel: bool
    # For a model built from logs, each feature's table and its name there.
    origins: dict[str, list[str]]
    coverage: dict[str, float]  # by feature table, the share of the training rows that it knew
    movement: Movement = field(default_factory=Movement)
    # By column: whether the training table had the day or the month first. It settles a file that does not show which.
    date_orders: dict[str, str] = field(default_factory=dict)
    population: Population | None = None  # None in the versions of the first release
    # By feature, the share of customers in each bin, as in `Profile`. Only a model that was loaded has them.
    bin_shares: dict[str, list[float]] = field(default_factory=dict)
    goal: Goal = "buy"  # what the probability is of
    spend: SpendModel | None = None  # for a product that was valued by spend when it was built

    @property
    def uplift_sign(self) -> int:
        """A contact is meant to raise the chance of buying, and to lower that of lapsing."""
        return -1 if self.goal == "lapse" else 1

    @property
    def ranking_features(self) -> list[Feature]:
        """Those that the probability depends on. The others, which come last, tell only the spend."""
        return self.features[: len(self.features) - (self.spend.features_added if self.spend else 0)]

    is_borrowed: bool = False  # the catalogue model stands in, for want of responders

    @property
    def candidates(self) -> int:
        """How many customers a list would choose from, as far as the build could tell."""
        return self.population.count if self.population else self.customers

    @cached_property
    def channel_feature(self) -> Feature | None:
        return next((feature for feature in self.features if feature.name == self.channel), None)

    @cached_property
    def control_positions(self) -> NDArray[np.int32]:
        """For each channel position, that of the controls to compare it with; -1 in a model with no controls.

        Controls who were assigned to a channel are the level "CONTROL CHANNEL". A level with none is its own control.
        """
        levels = self.channel_feature.levels if self.channel_feature else []
        if not self.control:
            return np.full(len(levels) + 2, -1, np.int32)
        position = {level: at for at, level in enumerate(levels)}
        return np.array(
            [
                position.get(f"{self.control} {level}", position.get(self.control, at))
                for at, level in enumerate([*levels, None, None])
            ],
            np.int32,
        )

    @cached_property
    def treated_positions(self) -> list[int]:
        return [at for at in range(len(self.channels)) if self.control_positions[at] != at]

    def channel_positions(self, cells: pa.Array) -> NDArray[np.int32]:
        if self.channel_feature is None:
            return np.zeros(len(cells), np.int32)
        return self.channel_feature.level_positions(cells)

    @cached_property
    def _channel_span(self) -> slice:
        return spans(self.features)[self.channel] if self.channel else slice(0)

    @cached_property
    def _parts(self) -> tuple[TermGroup, TermGroup]:
        return self.ensemble.part(self._channel_span, touching=False), self.ensemble.part(self._channel_span)

    def set_channels(self, bins: Bins, positions: NDArray[np.int32]) -> None:
        if self.channel_feature:
            self.channel_feature.encode_positions(positions, bins[self._channel_span])

    def probabilities(self, bins: Bins, channels: NDArray[np.int32]) -> Floats:
        """A row for each way of giving the customers a channel. Only terms that read the channel are repeated."""
        shared, by_channel = self._parts
        units = shared.units(bins)
        out = np.empty((len(channels), bins.shape[1]))
        for row, positions in enumerate(channels):
            self.set_channels(bins, positions)
            scores = self.ensemble.log_odds(units + by_channel.units(bins))
            out[row] = self.calibration.probabilities(scores, positions)
        return out

    def gains(self, bins: Bins) -> Floats:
        """What customers are ranked by, probabilities or uplifts: a row for each channel position."""
        slots = np.arange(len(self.calibration.curves), dtype=np.int32)[:, None].repeat(bins.shape[1], axis=1)
        probabilities = self.probabilities(np.array(bins, order="C"), slots)
        if not self.predicts_uplift:
            return probabilities
        return self.uplift_sign * (probabilities - probabilities[self.control_positions])

    def typical(self, gains: Floats) -> Floats:
        """Each customer's mean over the channels that training saw."""
        return gains[: max(len(self.channels), 1)].mean(axis=0)

    def contributions(self, bins: Bins) -> NDArray[np.float32]:
        """SHAP values in log odds before calibration: a row for each row, a column for each feature."""
        return np.add.reduceat(self.ensemble.shap(bins), [span.start for span in spans(self.features).values()], axis=1)
