"""The spend of those who buy: boosted trees for its logarithm, shrunk by how well they foretell held-out customers."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize_scalar
from scipy.stats import rankdata

from propensity.dataset.sample import Dataset, Sample
from propensity.dataset.splits import OOT, SPLIT_NAMES, TEST, TRAIN
from propensity.evaluation.ranking import Floats
from propensity.model.ensemble import Ensemble
from propensity.model.features import spans
from propensity.model.model import Model
from propensity.model.record import SpendFindings, SpendQuality
from propensity.model.spend import SpendModel
from propensity.specs.errors import InputError
from propensity.training.boosters import lightgbm_settings
from propensity.training.encoding import Encoded
from propensity.training.trees import from_lightgbm

FOLDS = 4
PATIENCE = 40  # trees
# With fewer customers, everyone is expected to spend the average.
FEWEST_SPENDERS = 40
# Every feature has to be worked out for every customer who is scored.
MOST_FEATURES = 16
# The trees learn from spends up to this many times the 99th percentile, so that one freak order does not shape them.
CAP_FACTOR = 4
# Prices and baskets drift, so in the level a row counts half after this many days; or later, to keep enough rows.
LEVEL_HALF_LIFE = 45
LEVEL_ROWS = 500
# Between Poisson's loss, which heeds the large spenders most, and the gamma loss, which a few outliers can sway.
TWEEDIE_POWER = 1.5
# Held-out spends must follow the trees by more than this many standard errors before anyone differs from the average.
CHANCE_ERRORS = 2
MOST_SLOPE = 1.25
GROUPS = 5  # in the report


@dataclass(frozen=True)
class SpendFit:
    """The logarithm of the expected spend, over the columns of some features."""

    ensemble: Ensemble | float  # a number if it is the same for everyone
    importance: dict[str, float]  # by feature, in the order of their columns: its share of the trees' gain

    def over(self, encoded: Encoded) -> Ensemble:
        """The same, reading these columns, which have its own among them."""
        width = len(encoded.bins)
        if not isinstance(self.ensemble, Ensemble):
            return Ensemble.of(width, self.ensemble)
        span_of = spans(encoded.features)
        places = np.concatenate([np.arange(width, dtype=np.int32)[span_of[name]] for name in self.importance])
        return replace(self.ensemble, columns=places[self.ensemble.columns], linear=np.zeros((width, 256), np.float32))


def with_spend(
    model: Model, dataset: Dataset, candidates: list[str], everything: Encoded, seed: int
) -> tuple[Model, Floats, SpendFindings]:
    """The model with a spend model; each row's spend as expected by one that knew only the training rows; and its report.

    `everything` has all the dataset's rows and features, and `candidates` names those that are fit to use.
    """
    sample = dataset.sample
    assert sample.spends is not None
    has_spend = np.isfinite(sample.spends)
    in_train = has_spend & (sample.splits == TRAIN)
    if not in_train.any() or min(sample.spends[in_train].sum(), sample.spends[has_spend].sum()) <= 0:
        raise InputError(
            f"{dataset.where}: `share_of_spend` needs what was spent, and its purchases' amounts are empty or add up "
            "to nothing. Check `amount:` under `purchases:`, or make `margin:` a number."
        )
    usable = everything.only(candidates)
    trial = fit_spend(usable, sample, in_train, dataset.days, dataset.channel, seed)
    expected = np.exp(trial.over(usable).score(usable.bins))
    shipped = fit_spend(usable, sample, has_spend, dataset.days, dataset.channel, seed)

    names = [feature.name for feature in model.features]
    added = [name for name in shipped.importance if name not in names]
    parts = [everything.only(names), *([everything.only(added)] if added else [])]
    features = [feature for part in parts for feature in part.features]
    widened = Encoded(features, np.concatenate([part.bins for part in parts]))
    linear = np.pad(model.ensemble.linear, ((0, len(widened.bins) - len(model.ensemble.linear)), (0, 0)))
    model = replace(
        model,
        features=features,
        ensemble=replace(model.ensemble, linear=linear),
        origins=model.origins | {name: list(dataset.origins[name]) for name in added},
        spend=SpendModel(shipped.over(widened), _mean_spend(sample.take(has_spend)), len(added)),
    )
    average = _mean_spend(sample.take(in_train))
    held_out = {}
    for split in (TEST, OOT):
        rows = has_spend & (sample.splits == split)
        if rows.sum() >= GROUPS:
            held_out[SPLIT_NAMES[split]] = _quality(sample.take(rows), expected[rows], average)
    return model, expected, SpendFindings(rows=int(has_spend.sum()), importance=shipped.importance, held_out=held_out)


def _mean_spend(sample: Sample) -> float:
    assert sample.spends is not None
    return float(np.average(sample.spends, weights=sample.weights))


def fit_spend(
    encoded: Encoded,
    sample: Sample,
    rows: NDArray[np.bool_],
    days: NDArray[np.int32] | None,
    channel: str | None,
    seed: int,
) -> SpendFit:
    import lightgbm

    spenders = sample.take(rows)
    assert spenders.spends is not None
    average = _mean_spend(spenders)
    level_weights = spenders.weights * (1 if days is None else _recency(days[rows]))
    latest_average = max(float(np.average(spenders.spends, weights=level_weights)), average / CAP_FACTOR)
    level = SpendFit(float(np.log(latest_average)), {})
    names = [feature.name for feature in encoded.features if feature.name != channel]
    customers = len(np.unique(spenders.customers))
    targets = np.clip(spenders.spends, 0, CAP_FACTOR * np.quantile(spenders.spends, 0.99, method="lower")) / average
    if not names or customers < FEWEST_SPENDERS or np.ptp(targets) < 1e-6:
        return level
    weights = spenders.weights / spenders.weights.mean()

    def pool(features: Encoded) -> lightgbm.Dataset:
        return lightgbm.Dataset(features.bins[:, rows].T.astype(np.float32), targets, weight=weights)

    settings = lightgbm_settings(leaves=6, rate=0.1, l2=10, seed=seed) | {
        "extra_trees": True
    }  # random cuts make smoother curves
    # Each fold starts from the same level. From its own, a fold of large spenders would be expected to spend least.
    settings |= {"objective": "tweedie", "tweedie_variance_power": TWEEDIE_POWER, "boost_from_average": False}
    settings["num_threads"] = 1  # as for every other fit of LightGBM
    most_trees = settings.pop("num_trees")
    candidates = encoded.only(names)
    folds = spenders.folds(FOLDS)
    parts = [(np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)) for fold in range(FOLDS)]
    stop = lightgbm.early_stopping(PATIENCE, verbose=False)
    tried = lightgbm.cv(settings, pool(candidates), most_trees, parts, callbacks=[stop], return_cvbooster=True)
    boosters = tried["cvbooster"]
    assert isinstance(boosters, lightgbm.CVBooster)
    out_of_fold = np.empty(len(targets))
    for booster, (_, held_out) in zip(boosters.boosters, parts, strict=True):
        out_of_fold[held_out] = from_lightgbm(booster).score(candidates.bins[:, np.flatnonzero(rows)[held_out]])
    slope = _trusted_slope(out_of_fold, targets, weights, customers)
    if not slope:
        return level

    gains = np.sum([booster.feature_importance("gain") for booster in boosters.boosters], axis=0)
    by_feature = {name: float(gains[span].sum()) for name, span in spans(candidates.features).items()}
    strongest = sorted(by_feature, key=by_feature.__getitem__, reverse=True)[:MOST_FEATURES]
    chosen = candidates.only(name for name in strongest if by_feature[name])
    trees = from_lightgbm(lightgbm.train(settings, pool(chosen), boosters.best_iteration))
    trees = Ensemble.weighted_sum([(slope, trees)])
    fitted = np.average(np.exp(trees.score(chosen.bins[:, rows])), weights=level_weights)
    total = sum(by_feature[feature.name] for feature in chosen.features)
    importance = {feature.name: by_feature[feature.name] / total for feature in chosen.features}
    return SpendFit(replace(trees, bias=np.array(trees.bias + np.log(latest_average / fitted))), importance)


def _recency(days: NDArray[np.int32]) -> Floats:
    ages = days.max() - days
    return 0.5 ** (ages / max(np.sort(ages)[:LEVEL_ROWS][-1], LEVEL_HALF_LIFE))


def _rank_correlation(expected: Floats, spends: Floats) -> float | None:
    if not np.ptp(expected) or not np.ptp(spends):
        return None
    return float(np.corrcoef(rankdata(expected), rankdata(spends))[0, 1])


def _trusted_slope(scores: Floats, targets: Floats, weights: Floats, customers: int) -> float:
    """How much of the scores' spread holds for other customers, less what chance could explain."""
    errors = (_rank_correlation(scores, targets) or 0) * np.sqrt(customers)
    if errors <= CHANCE_ERRORS:
        return 0.0

    def poisson_loss(slope: float) -> float:
        """At the level that suits the slope best."""
        return float(np.log(weights @ np.exp(slope * scores)) - slope * np.average(scores, weights=weights * targets))

    best = minimize_scalar(poisson_loss, bounds=(0, MOST_SLOPE), method="bounded").x
    return float(best * (1 - (CHANCE_ERRORS / errors) ** 2))


def _quality(sample: Sample, expected: Floats, average: float) -> SpendQuality:
    spends = sample.spends
    assert spends is not None

    def mean(values: Floats, rows: NDArray[np.int64] | slice = slice(None)) -> float:
        return float(np.average(values[rows], weights=sample.weights[rows]))

    groups = np.array_split(np.argsort(-expected, kind="stable"), GROUPS if np.ptp(expected) else 1)
    return SpendQuality(
        rows=len(sample),
        predicted=mean(expected),
        actual=mean(spends),
        error=mean(np.abs(spends - expected)),
        error_of_average=mean(np.abs(spends - average)),
        rank_correlation=_rank_correlation(expected, spends),
        predicted_by_group=[mean(expected, group) for group in groups],
        actual_by_group=[mean(spends, group) for group in groups],
    )
