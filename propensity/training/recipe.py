"""Select, blend, calibrate and cut: once without the held-out rows, to measure, and once with them, to ship."""

from collections.abc import Callable
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from propensity.dataset.sample import Dataset, Sample
from propensity.dataset.splits import OOT, TEST, TRAIN
from propensity.dataset.stability import check_stability
from propensity.evaluation.cutoffs import CutoffCurve
from propensity.evaluation.ranking import Ranking, expit
from propensity.model.ensemble import Ensemble
from propensity.model.evidence import Evidence, HeldOut
from propensity.model.features import encode
from propensity.model.model import Model
from propensity.model.profile import drift, profile
from propensity.specs.errors import InputError
from propensity.specs.product import Product
from propensity.tables import codes
from propensity.tables.threads import cores
from propensity.training.ablation import ablate
from propensity.training.calibrate import Scored, carried_over, choose_method, fit_calibration
from propensity.training.calibrators import METHODS, Method, own_class
from propensity.training.encoding import Encoded, fit_encoding
from propensity.training.explanations import explain, simple_rule
from propensity.training.leaks import check_leaks
from propensity.training.screening import screen
from propensity.training.selector import select_features, unusable
from propensity.training.uplift import judge_uplift, with_uplift_cutoffs

FEWEST_TO_TRAIN = 20
# With fewer responders than this, choosing among many features flatters the out-of-fold scores.
THIN = 1_000
# With more than this, three folds are as good as five.
PLENTY = 5_000

Stage = Callable[[str], None]


def train(dataset: Dataset, product: Product, workspace: Path, stage: Stage) -> tuple[Model, Evidence]:
    sample, channel = dataset.sample, dataset.channel
    name = product.calibration
    methods = METHODS if name == "auto" else {name: METHODS.get(name) or own_class(name, workspace, dataset.where)}
    in_train = sample.splits == TRAIN
    known = sample.take(in_train)
    responders = _check_enough(known, dataset.where)

    stage("looking for leaks")
    stability = check_stability(dataset, product.selection.keep)
    everyone = fit_encoding(dataset, sample.folds(5), stability.trends)
    suspects = check_leaks(dataset, everyone, product)
    dropped = stability.dropped | unusable(everyone, dataset.features, channel)
    training, others = dataset.part(in_train, without=dropped), dataset.part(~in_train, without=dropped)
    folds = known.folds(3 if responders > PLENTY else 5)
    candidates = fit_encoding(training, folds, stability.trends) if training.kinds else None
    if candidates is None or (candidates.bins == candidates.bins[:, :1]).all():
        raise InputError(
            f"{dataset.where}: no column is left to learn from: each is empty, constant, an id or excluded. "
            "Add what was known about each customer before the contact."
        )

    stage("selecting features")
    selected = select_features(candidates, known, channel, product.selection.top, product.seed)
    chosen, final = candidates.only(selected.kept), everyone.only(selected.kept)

    stage("training the blend")
    from propensity.training.blend import fit_blend  # seconds to import, so not before the input is known to be good

    with threadpool_limits(cores()):
        in_folds, visible = chosen, None
        if responders < THIN and selected.dropped:
            in_folds, visible = screen(candidates, known.labels, folds, channel, selected.kept)
        blend = fit_blend(in_folds.bins, known.labels, folds, product.seed, visible)
        measured = blend.of_folds() if in_folds is chosen else blend.refit(chosen.bins, known.labels)
        affinity = ablate(
            [name for name in dataset.kinds if name.startswith("affinity_")], chosen, known, folds, others
        )
        stage("refitting on all rows")
        shipped = blend.refit(final.bins, sample.labels)

    stage("calibrating")
    # Every row now gets a score from a model that never trained on it.
    unseen, other_bins = np.empty(len(sample)), encode(chosen.features, others.features, others.days)[0]
    unseen[in_train], unseen[~in_train] = blend.out_of_fold, measured.score(other_bins)
    channels, slots = _channel_positions(dataset, final)
    scored = Scored(sample, unseen, channels, slots)
    method, losses = choose_method(methods, scored.take(in_train))
    trial = _finish(training, chosen, measured, methods[method], scored.take(in_train), np.ones(len(known), bool))
    # The shipped model has learnt the latest period for itself; to correct it for that drift would count it twice.
    model = _finish(dataset, final, shipped, methods[method], scored, in_train | (sample.splits == TEST))

    stage("explaining")
    own_positions = trial.channel_positions(dataset.features[channel]) if channel else channels
    probabilities = trial.calibration.probabilities(unseen, channels)
    columns = sample.splits, sample.labels, sample.weights, sample.customers, sample.within, channels
    held_out = HeldOut(*columns, expit(unseen + known.log_odds_shift), probabilities).take(
        np.isin(sample.splits, (TEST, OOT))
    )
    record: dict[str, Any] = {
        **dataset.record(),
        "suspects": [asdict(suspect) for suspect in suspects],
        "dropped": dataset.dropped | dropped | selected.dropped,
        "stability": stability.tests,
        "affinity": affinity,
        "blend": {
            name: {"weight": weight, "roc_auc": blend.member_aucs[name]} for name, weight in blend.weights.items()
        },
        "folds": int(folds.max()) + 1,
        "calibration": {"method": method, "log_loss": losses},
        "train_roc_auc": Ranking(measured.score(chosen.bins), known.labels, known.weights).roc_auc(),
        "simple_rule": simple_rule(dataset, selected.kept),
        "model_importance": blend.importance(in_folds.features, selected.kept),
        "permutation_importance": {name: selected.importance[name] for name in selected.kept},
        **explain(model, final, dataset, channels, probabilities),
        **_profiles(model, dataset),
    }
    if product.objective == "uplift":
        model = replace(with_uplift_cutoffs(model, final.bins, sample), predicts_uplift=True)
        by_fold = [
            (
                replace(trial, features=in_folds.features, ensemble=ensemble),
                in_folds.bins[:, folds == fold],
                np.flatnonzero(in_train)[folds == fold],
            )
            for fold, ensemble in enumerate(blend.fold_models())
        ]
        record["uplift"] = judge_uplift(trial, [*by_fold, (trial, other_bins, ~in_train)], sample, own_positions)
    return model, Evidence(held_out, trial.channel_curve if dataset.origins else trial.cutoff_curve, record)


def _check_enough(known: Sample, where: str) -> int:
    responders, others = (len(np.unique(known.customers[known.labels == label])) for label in (True, False))
    if min(responders, others) < FEWEST_TO_TRAIN:
        raise InputError(
            f"{where}: too few customers are left to train on: {responders:,} who responded and {others:,} who did "
            f"not; a model needs {FEWEST_TO_TRAIN} of each. Check that the id names one customer, and hold fewer "
            "rows out under `split:`."
        )
    return int(min(known.labels.sum(), (~known.labels).sum()))


def _channel_positions(dataset: Dataset, encoded: Encoded) -> tuple[NDArray[np.int32], int]:
    for feature in encoded.features:
        if feature.name == dataset.channel:
            return feature.level_positions(dataset.features[feature.name]), len(feature.levels) + 2
    return np.zeros(len(dataset.sample), np.int32), 1


def _finish(
    dataset: Dataset,
    encoded: Encoded,
    ensemble: Ensemble,
    method: Method,
    unseen: Scored,
    calibrating: NDArray[np.bool_],
) -> Model:
    """The ensemble that was fitted to `dataset`, calibrated and cut by the scores of models that had not seen its rows."""
    sample, scores = dataset.sample, ensemble.score(encoded.bins)
    channels, slots = _channel_positions(dataset, encoded)
    unseen = Scored(sample, unseen.scores, channels, slots)
    fitted = fit_calibration(method, unseen.take(calibrating))
    calibration = carried_over(fitted, unseen.scores[calibrating], scores[calibrating])
    out_of_fold, own = (
        Ranking(curves.probabilities(values, channels), sample.labels, sample.weights)
        for curves, values in ((fitted, unseen.scores), (calibration, scores))
    )
    pooled, by_channel = (CutoffCurve.of(out_of_fold, own, channels, sample.customers, groups) for groups in (1, slots))
    names = [feature.name for feature in encoded.features]
    return Model(
        encoded.features,
        ensemble,
        calibration,
        pooled,
        by_channel,
        channel=dataset.channel,
        channels=_usual_spellings(dataset),
        control=dataset.control,
        predicts_uplift=False,
        customers=dataset.customers,
        dated=dataset.dated,
        knows_blank_channel=bool(dataset.channel and dataset.features[dataset.channel].null_count),
        origins={name: list(dataset.origins[name]) for name in names if name in dataset.origins},
        coverage=dataset.coverage,
    )


def _usual_spellings(dataset: Dataset) -> list[str]:
    """Of the channels, in the order of their keys."""
    if not dataset.channel:
        return []
    counted = pc.value_counts(codes.plain(dataset.features[dataset.channel]).drop_null())
    texts = [
        text
        for _, text in sorted(
            zip(counted.field("counts").to_pylist(), counted.field("values").to_pylist(), strict=True)
        )
    ]
    return [text for _, text in sorted(dict(zip(codes.keys_of(texts), texts, strict=True)).items())]


def _profiles(model: Model, dataset: Dataset) -> dict[str, Any]:
    """The profile that `monitor` compares with, and how unlike the training rows those customers are."""
    if dataset.audience is None:
        return {
            "profile": profile(model, dataset.features, dataset.days, dataset.sample.weights),
            "audience_drift": None,
        }
    assert dataset.days is not None
    day, audience = dataset.audience.latest()
    scored, recent = (
        profile(model, audience, day),
        dataset.part(dataset.days >= np.quantile(dataset.days, 0.8, method="lower")),
    )
    return {
        "profile": scored,
        "audience_drift": drift(
            model, scored, profile(model, recent.features, recent.days, recent.sample.weights, like=scored)
        ),
    }
