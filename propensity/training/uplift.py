"""Uplift from a model that knows "no contact" as one more channel: the difference that a contact makes."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from propensity.dataset.sample import Sample
from propensity.evaluation.cutoffs import THRESHOLD_POINTS, CutoffCurve
from propensity.evaluation.experiments import qini
from propensity.evaluation.ranking import Floats, Ranking
from propensity.model.features import Bins
from propensity.model.model import Model
from propensity.model.record import ChannelUplift


def in_every_channel(model: Model, bins: Bins) -> Floats:
    """The chance of buying, which for a lapse is that of staying."""
    channels = np.arange(len(model.channels), dtype=np.int32)[:, None].repeat(bins.shape[1], axis=1)
    probabilities = model.probabilities(bins.copy(), channels)
    return 1 - probabilities if model.goal == "lapse" else probabilities


def with_uplift_cutoffs(model: Model, bins: Bins, sample: Sample) -> Model:
    """Nobody's own uplift is ever seen, so here a sale is each customer's expected extra sale, in their best channel."""
    probabilities = in_every_channel(model, bins)
    treated = model.treated_positions
    best = (probabilities[treated] - probabilities[model.control_positions[treated]]).max(axis=0)
    ranking = Ranking(best, best > 0, sample.weights)
    gainers = np.argsort(-best, kind="stable")[: max(int((best > 0).sum()), 1)]
    curve = CutoffCurve(
        ranking.depths()[gainers],
        np.maximum(best * sample.weights, 1e-12)[gainers],
        np.full(len(gainers), -1, np.int32),
        np.arange(len(gainers), dtype=np.int32),
        np.maximum(ranking.threshold_at(np.linspace(0, 1, THRESHOLD_POINTS)), 0)[None],
    )
    return replace(model, cutoff_curve=curve, channel_curve=curve)


def judge_uplift(
    model: Model, held_out: Sequence[tuple[Model, Bins, NDArray[Any]]], sample: Sample, channels: NDArray[np.int32]
) -> dict[str, ChannelUplift]:
    """Each treated channel against its controls. `held_out` has models, each with the bins and rows it never saw."""
    probabilities = np.empty((len(model.channels), len(sample)))
    for fold_model, bins, rows in held_out:
        probabilities[:, rows] = in_every_channel(fold_model, bins)
    is_lapse = model.goal == "lapse"
    bought = sample.labels != is_lapse
    by_channel = {}
    for position in model.treated_positions:
        control = model.control_positions[position]
        rows = np.isin(channels, (position, control))
        treated = probabilities[position, rows]
        untreated = probabilities[control, rows]
        rankings = {"uplift": treated - untreated, "propensity": 1 - untreated if is_lapse else treated}
        by_channel[model.channels[position]] = ChannelUplift.model_validate(
            qini(rankings, channels[rows] == position, bought[rows], sample.weights[rows], sample.customers[rows])
        )
    return by_channel
