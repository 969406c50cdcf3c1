"""How a population looks to a model, and how far one look is from another."""

from typing import Any

import numpy as np
import pyarrow as pa
from pydantic import Field

from propensity.evaluation.distributions import psi
from propensity.evaluation.ranking import Floats, Ranking
from propensity.model.features import Feature, encode, spans
from propensity.model.model import Model
from propensity.store.record import StoredRecord

GROUPS = 10


class Profile(StoredRecord):
    """How a set of customers is spread over a model's features and scores."""

    rows: int
    # Shares of rows. A number has empty, then each bin; a category has each level, then empty, then new.
    features: dict[str, list[float]]
    edges: list[float]  # the probabilities between groups of scores
    scores: list[float]  # the share of rows in each of those groups
    mean: float  # probability


class FeatureDrift(StoredRecord):
    """How far one feature has moved between two profiles."""

    psi: float  # the population stability index
    missing_before: float  # the share of rows with no value, in the first profile
    missing: float  # and in the second
    new_categories: float = Field(alias="unseen")  # the share with a value that training never saw


class Drift(StoredRecord):
    """How far the scores and the features have moved between two profiles."""

    score_psi: float  # the population stability index of the probabilities
    mean_score_before: float  # in the first profile
    mean_score: float  # in the second
    features: dict[str, FeatureDrift]  # all but the channel


def profile(
    model: Model, features: pa.Table, days: Any, weights: Floats | None = None, like: Profile | None = None
) -> Profile:
    """Scores are grouped by their own tenths, or by those of `like`."""
    weights = np.ones(len(features)) if weights is None else weights
    bins = encode(model.features, features, days, later=model.channel)[0]
    span_of = spans(model.features)
    shares = {}
    for feature in _customer_features(model):
        if feature.kind == "category":
            counts = np.bincount(feature.level_positions(features[feature.name]), weights, len(feature.levels) + 2)
        else:
            counts = np.bincount(bins[span_of[feature.name]][0], weights, len(feature.edges) + 2)
        shares[feature.name] = (counts / weights.sum()).round(6).tolist()
    every_channel = np.arange(max(len(model.channels), 1), dtype=np.int32)[:, None].repeat(len(features), axis=1)
    scores = model.probabilities(bins, every_channel).mean(axis=0)
    edges = like.edges if like else _decile_edges(scores, weights)
    by_score = np.bincount(np.searchsorted(edges, scores), weights, len(edges) + 1) / weights.sum()
    mean = float(np.average(scores, weights=weights))
    return Profile(rows=len(features), features=shares, edges=edges, scores=by_score.tolist(), mean=mean)


def drift(model: Model, before: Profile, after: Profile) -> Drift:
    features = {
        feature.name: _feature_drift(
            feature, np.array(before.features[feature.name]), np.array(after.features[feature.name])
        )
        for feature in _customer_features(model)
    }
    score_psi = psi(np.array(before.scores), np.array(after.scores))
    return Drift(score_psi=score_psi, mean_score_before=before.mean, mean_score=after.mean, features=features)


def _decile_edges(scores: Floats, weights: Floats) -> list[float]:
    return np.unique(Ranking(scores, scores < 0, weights).threshold_at(np.arange(1, GROUPS) / GROUPS)).tolist()


def _customer_features(model: Model) -> list[Feature]:
    return [feature for feature in model.features if feature.name != model.channel]


def _feature_drift(feature: Feature, earlier: Floats, later: Floats) -> FeatureDrift:
    if feature.kind == "category":
        return FeatureDrift(
            psi=psi(earlier, later),
            missing_before=earlier[-2],
            missing=later[-2],
            new_categories=max(later[-1] - earlier[-1], 0),
        )
    # About ten groups, as the usual limits of the index assume.
    groups = np.append(0, 1 + ((np.cumsum(earlier[1:]) - earlier[1:] / 2) * GROUPS).astype(int))
    index = psi(np.bincount(groups, earlier), np.bincount(groups, later))
    return FeatureDrift(psi=index, missing_before=earlier[0], missing=later[0], new_categories=0)
