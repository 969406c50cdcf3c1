"""Select, blend, calibrate and cut: once without the held-out rows, to measure, and once with them, to ship."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from propensity.dataset.sample import Dataset, Sample
from propensity.dataset.splits import OOT, TEST, TRAIN
from propensity.dataset.stability import check_stability
from propensity.evaluation.cutoffs import CutoffCurve
from propensity.evaluation.ranking import Floats, Ranking, expit
from propensity.model.ensemble import Ensemble
from propensity.model.evidence import HeldOut
from propensity.model.features import Bins, encode
from propensity.model.model import Model
from propensity.model.packing import packed
from propensity.model.profile import Drift, Profile, drift, profile
from propensity.model.record import BlendMember, CalibrationChoice, Findings, SplitSize
from propensity.specs.errors import InputError
from propensity.specs.product import Product
from propensity.tables import codes
from propensity.training.ablation import ablate
from propensity.training.calibrate import ScoredRows, carried_over, choose_method, fit_calibration
from propensity.training.calibrators import Method, methods_to_try
from propensity.training.catalogue_line import Leaning, catalogue_scores, fit_leaning
from propensity.training.encoding import Encoded, fit_encoding
from propensity.training.explanations import explain
from propensity.training.leaks import check_leaks
from propensity.training.next_list import JudgedRows, with_holders_cutoffs, with_latest_cutoffs, with_population
from propensity.training.periods import at_latest_level, periods_of
from propensity.training.screening import screen
from propensity.training.selector import select_features, unusable
from propensity.training.simple_rule import simple_rule
from propensity.training.stand_in import stand_in
from propensity.training.trained import TrainedModel
from propensity.training.twins import twins
from propensity.training.uplift import judge_uplift, with_uplift_cutoffs
from propensity.warehouse.histories import LIFT, LIKE_LIFT, is_from_other_products

if TYPE_CHECKING:
    from propensity.training.blend import FittedBlend

FEWEST_TO_TRAIN = 20
# With fewer responders than this, choosing among many features flatters the out-of-fold scores.
THIN = 1_000
# With more than this, three folds are as good as five.
PLENTY = 2_000

Stage = Callable[[str], None]


# The work is spread over the cores by fold. BLAS's own threads would only spin beside them.
@threadpool_limits.wrap(limits=1)
def train(dataset: Dataset, product: Product, workspace: Path, stage: Stage, is_reported: bool = True) -> TrainedModel:
    """Unless `is_reported`, the model is the same, but the findings lack what only a report shows."""
    if dataset.borrowing:
        stage("borrowing from the catalogue")
        return stand_in(dataset, product)
    sample = dataset.sample
    channel = dataset.channel
    methods = methods_to_try(product.calibration, workspace, dataset.where)
    in_train = sample.splits == TRAIN
    train_sample = sample.take(in_train)
    responders = _check_enough(train_sample, dataset.where)

    stage("looking for leaks")
    stability = check_stability(dataset, product.selection.keep, is_reported)
    all_rows = fit_encoding(dataset, sample.folds(5), stability.trends)
    suspects = check_leaks(dataset, all_rows, product)
    dropped = stability.dropped | unusable(all_rows, channel) | (twins(dataset) if product.is_any_purchase else {})
    training = dataset.part(in_train, without=dropped)
    outside_train = dataset.part(~in_train, without=dropped)
    folds = train_sample.folds(3 if responders > PLENTY else 5)
    candidates = fit_encoding(training, folds, stability.trends) if training.kinds else None
    if candidates is None or (candidates.bins == candidates.bins[:, :1]).all():
        raise InputError(
            f"{dataset.where}: no column is left to learn from: each is empty, constant, an id or excluded. "
            "Add what was known about each customer before the contact."
        )

    stage("selecting features")
    selected = select_features(candidates, train_sample, channel, product.selection.top, product.seed)
    chosen = candidates.only(selected.kept)
    final = all_rows.only(selected.kept)

    stage("training the blend")
    from propensity.training.blend import fit_blend  # seconds to import, so not before the input is known to be good

    in_folds = chosen
    visible = None
    if responders < THIN and selected.dropped:
        in_folds, visible = screen(candidates, train_sample.labels, folds, channel, selected.kept)
    blend = fit_blend(in_folds.bins, train_sample.labels, folds, product.seed, visible)
    measured = blend.of_folds() if in_folds is chosen else blend.refit(chosen.bins, train_sample.labels)
    learnt_from_others = [name for name in dataset.kinds if is_reported and is_from_other_products(name)]
    lifts = [name for name in learnt_from_others if name in (LIFT, LIKE_LIFT)]
    affinity, catalogue = ablate([learnt_from_others, lifts], chosen, train_sample, folds, outside_train)
    stage("refitting on all rows")
    shipped = packed(blend.refit(final.bins, sample.labels))

    stage("calibrating")
    # Every row now gets a score from a model that never trained on it.
    outside_bins = encode(chosen.features, outside_train.features, outside_train.days)[0]
    blended = np.empty(len(sample))
    blended[in_train] = blend.out_of_fold
    blended[~in_train] = measured.score(outside_bins)
    # Only the model that ships may ask the held-out rows how far to lean on the catalogue.
    importance = blend.importance(in_folds.features, selected.kept)
    trial_leaning = fit_leaning(blend.out_of_fold, chosen, training, product, importance)
    leaning = fit_leaning(blended, final, dataset, product, importance)
    measured = trial_leaning.ensemble(measured, chosen)
    out_of_fold_scores = np.empty(len(sample))
    out_of_fold_scores[in_train] = trial_leaning.scores(blend.out_of_fold, chosen)
    out_of_fold_scores[~in_train] = measured.score(outside_bins)
    channels, slots = _channel_positions(dataset, final)
    scored = ScoredRows(sample, out_of_fold_scores, channels, slots)
    method, losses = choose_method(methods, scored.take(in_train))
    every_row = np.ones(len(train_sample), bool)
    trial = _finish(training, chosen, measured, methods[method], out_of_fold_scores[in_train], every_row)
    # The latest rows only set the level, after the curves: the shipped model has learnt part of it for itself.
    calibrating = in_train | (sample.splits == TEST)
    shipped = leaning.ensemble(shipped, final)
    model = _finish(dataset, final, shipped, methods[method], leaning.scores(blended, final), calibrating)
    trial, model = (replace(finished, goal=product.goal) for finished in (trial, model))
    probabilities = trial.calibration.probabilities(out_of_fold_scores, channels)
    judged = JudgedRows(sample, final.bins, channels, probabilities)
    model = _for_next_list(model, trial, dataset, judged, calibrating, product.objective == "uplift")

    stage("explaining")
    shap_importance, explanations = explain(model, final, dataset, channels, probabilities) if is_reported else ({}, [])
    expected_spends, spend = None, None
    if product.is_valued_by_spend:
        from propensity.training.spend import with_spend

        stage("modelling the spend")
        model, expected_spends, spend = with_spend(model, dataset, list(training.kinds), all_rows, product.seed)
    uncalibrated = expit(out_of_fold_scores + train_sample.log_odds_shift)
    held_out = HeldOut(
        sample.splits,
        sample.labels,
        sample.weights,
        sample.customers,
        sample.within,
        channels,
        uncalibrated,
        probabilities,
        spends=sample.spends,
        expected_spends=expected_spends,
    ).take(np.isin(sample.splits, (TEST, OOT)))
    customers, audience_drift = _profiles(model, dataset)
    findings = Findings(
        splits={name: SplitSize(**size) for name, size in dataset.splits.items()},
        counts=dataset.counts,
        notes=dataset.notes,
        coverage=dataset.coverage,
        recall_is_verified=dataset.recall_is_verified,
        since=dataset.since,
        sampled_rows=len(sample),
        last_day=None if dataset.contact_days is None else int(dataset.contact_days.max()),
        suspects=suspects,
        dropped=dataset.dropped | dropped | selected.dropped,
        stability=stability.tests,
        affinity=affinity,
        catalogue=catalogue,
        blend=_members(blend, leaning, chosen, train_sample),
        folds=int(folds.max()) + 1,
        calibration=CalibrationChoice(method=method, log_loss=losses),
        train_roc_auc=Ranking(measured.score(chosen.bins), train_sample.labels, train_sample.weights).roc_auc(),
        simple_rule=simple_rule(dataset) if is_reported else None,
        model_importance=leaning.importance(importance),
        permutation_importance={name: selected.importance[name] for name in selected.kept},
        shap_importance=shap_importance,
        explanations=explanations,
        audience_drift=audience_drift,
    )
    if spend:
        findings = findings.model_copy(update={"spend": spend})
    if product.objective == "uplift":
        judges: list[tuple[Model, Bins, NDArray[Any]]] = [(trial, outside_bins, ~in_train)]
        for fold, ensemble in enumerate(blend.fold_models()):
            fold_model = replace(trial, features=in_folds.features, ensemble=ensemble)
            judges.append((fold_model, in_folds.bins[:, folds == fold], np.flatnonzero(in_train)[folds == fold]))
        trial_channels = trial.channel_positions(dataset.features[channel]) if channel else channels
        findings = findings.model_copy(update={"uplift": judge_uplift(trial, judges, sample, trial_channels)})
    cutoff_curve = trial.channel_curve if dataset.origins else trial.cutoff_curve
    return TrainedModel(model, held_out, cutoff_curve, findings, customers)


def _members(blend: FittedBlend, leaning: Leaning, encoded: Encoded, sample: Sample) -> dict[str, BlendMember]:
    members = {
        name: BlendMember(weight=weight * (1 - leaning.weight), roc_auc=blend.member_aucs[name])
        for name, weight in blend.weights.items()
    }
    if leaning.weight:
        roc_auc = Ranking(catalogue_scores(encoded), sample.labels).roc_auc()
        members["Catalogue model"] = BlendMember(weight=leaning.weight, roc_auc=roc_auc)
    return members


def _for_next_list(
    model: Model, trial: Model, dataset: Dataset, rows: JudgedRows, calibrating: NDArray[np.bool_], is_uplift: bool
) -> Model:
    """With the level, the cutoffs and the customers that are most like tomorrow's."""
    if dataset.holders:
        return with_holders_cutoffs(model, trial, dataset.holders)
    periods = periods_of(dataset)
    if periods is not None:
        model = at_latest_level(model, rows.sample, periods, rows.fitted(model), rows.out_of_fold, calibrating)
    if is_uplift:
        model = replace(with_uplift_cutoffs(model, rows.bins, rows.sample), predicts_uplift=True)
    elif periods is not None:
        model = with_latest_cutoffs(model, rows, periods)
    return with_population(model, rows, periods)


def _check_enough(sample: Sample, where: str) -> int:
    responders, others = (len(np.unique(sample.customers[sample.labels == label])) for label in (True, False))
    if min(responders, others) < FEWEST_TO_TRAIN:
        raise InputError(
            f"{where}: too few customers are left to train on: {responders:,} who responded and {others:,} who did "
            f"not; a model needs {FEWEST_TO_TRAIN} of each. Check that the id names one customer, and hold fewer "
            "rows out under `split:`."
        )
    return int(min(sample.labels.sum(), (~sample.labels).sum()))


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
    out_of_fold_scores: Floats,
    calibrating: NDArray[np.bool_],
) -> Model:
    """The ensemble that was fitted to `dataset`, calibrated and cut by the scores of models that had not seen its rows."""
    sample = dataset.sample
    scores = ensemble.score(encoded.bins)
    channels, slots = _channel_positions(dataset, encoded)
    fitted = fit_calibration(method, ScoredRows(sample, out_of_fold_scores, channels, slots).take(calibrating))
    calibration = carried_over(fitted, out_of_fold_scores[calibrating], scores[calibrating])
    out_of_fold = Ranking(fitted.probabilities(out_of_fold_scores, channels), sample.labels, sample.weights)
    in_sample = Ranking(calibration.probabilities(scores, channels), sample.labels, sample.weights)
    pooled = CutoffCurve.of(out_of_fold, in_sample, channels, sample.customers, 1)
    by_channel = CutoffCurve.of(out_of_fold, in_sample, channels, sample.customers, slots)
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
        date_orders=dataset.date_orders,
        knows_blank_channel=bool(dataset.channel and dataset.features[dataset.channel].null_count),
        origins={name: list(dataset.origins[name]) for name in names if name in dataset.origins},
        coverage=dataset.coverage,
    )


def _usual_spellings(dataset: Dataset) -> list[str]:
    """Of the channels, in the order of their keys."""
    if not dataset.channel:
        return []
    counted = pc.value_counts(codes.plain(dataset.features[dataset.channel]).drop_null())
    rarest_first = sorted(zip(counted.field("counts").to_pylist(), counted.field("values").to_pylist(), strict=True))
    texts = [text for _, text in rarest_first]
    commonest = dict(zip(codes.keys_of(texts), texts, strict=True))
    return [commonest[key] for key in sorted(commonest)]


def _profiles(model: Model, dataset: Dataset) -> tuple[Profile, Drift | None]:
    """The profile that `monitor` compares with, and how unlike the training rows those customers are."""
    if dataset.audience is None:
        return profile(model, dataset.features, dataset.days, dataset.sample.weights), None
    assert dataset.days is not None
    day, audience = dataset.audience.latest()
    eligible = profile(model, audience, day)
    recent = dataset.part(dataset.days >= np.quantile(dataset.days, 0.8, method="lower"))
    contacted = profile(model, recent.features, recent.days, recent.sample.weights, like=eligible)
    return eligible, drift(model, eligible, contacted)
