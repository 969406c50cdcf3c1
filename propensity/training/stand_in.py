"""The model of a product with few or no sales: the catalogue's ranking, at a level and with a cutoff that are borrowed."""

from math import hypot, sqrt

import numpy as np
from numpy.typing import NDArray

from propensity.dataset.sample import Borrowing, Dataset
from propensity.dataset.splits import FEWEST_RESPONDERS
from propensity.evaluation.cutoffs import CutoffCurve, depths_for_sales, quantiles
from propensity.evaluation.levels import Z_90, Movement, odds_shift
from propensity.evaluation.ranking import Floats, Ranking, expit, logit
from propensity.model.calibration import Calibration
from propensity.model.ensemble import Ensemble
from propensity.model.evidence import HeldOut
from propensity.model.features import Feature, encode, floats
from propensity.model.model import Model
from propensity.model.profile import profile
from propensity.model.record import Ablation, Borrowed, CalibrationChoice, Findings, SplitSize
from propensity.model.spend import SpendModel
from propensity.specs.errors import InputError
from propensity.specs.product import Product
from propensity.training.catalogue_line import line, log_lifts
from propensity.training.trained import TrainedModel
from propensity.warehouse.histories import LIFT, LIKE_LIFT

BINS = 254
# With this many buyers of its own, the product's own score counts as much as that of the products which it is like.
HALF_OWN = 20
# Another product's score overstates how much customers differ for this one.
LIKE_SLOPE = 0.75
# The borrowed level counts as much as this many sales of its own.
BORROWED_SALES = 2
# The cutoff is set as if on this many responders, among customers who differ only this much as the scores say.
BORROWED_RESPONDERS = 100
CUTOFF_SLOPE = 0.7
FEWEST_FOR_AUC = 10
KNOTS = np.linspace(-20, 20, 256)


def stand_in(dataset: Dataset, product: Product) -> TrainedModel:
    borrowing, customers = dataset.borrowing, dataset.next_customers
    assert borrowing is not None
    if customers is None:
        raise InputError(
            f"{dataset.where}: nobody could be offered it now. Check `eligible:` and `repeat_after_days:`."
        )
    if np.isnan(floats(customers.features[LIFT])).all():
        raise InputError(
            f"{dataset.where}: only {borrowing.responders} customers responded, and a model needs {FEWEST_RESPONDERS}. The "
            "purchase log is too short to borrow from other products. Add more history."
        )
    slopes = _slopes(dataset, borrowing)
    features = [_binned(name, floats(customers.features[name])) for name in slopes]
    bins = encode(features, customers.features, customers.day)[0]
    ensemble = line(features, {feature.name: slopes[feature.name] * log_lifts(feature) for feature in features}, bins)
    scores = ensemble.score(bins)

    counted = dataset.part(np.asarray(dataset.days) >= borrowing.first_day)
    own_scores = ensemble.score(encode(features, counted.features, counted.days)[0])
    own = counted.sample
    rate = borrowing.response_rate or borrowing.sales_per_window / customers.count
    # Those who were contacted may have been chosen by their scores. Other rows are everyone.
    chances = expit(own_scores + _shift_to(scores, rate)) if product.contacts else rate
    sales, expected = float(own.weights @ own.labels), float(np.sum(own.weights * chances))
    shift = _shift_to(scores, rate * (sales + BORROWED_SALES) / (expected + BORROWED_SALES))
    curve = _borrowed_curve(scores + shift, own_scores[own.labels] + shift)
    doubt = Z_90 / sqrt(BORROWED_SALES + min(borrowing.responders, sales))
    model = Model(
        features,
        ensemble,
        Calibration(KNOTS, KNOTS[None] + shift),
        curve,
        curve,
        channel=None,
        channels=[],
        control=None,
        predicts_uplift=False,
        customers=customers.count,
        dated=True,
        knows_blank_channel=False,
        origins={name: list(dataset.origins[name]) for name in slopes},
        coverage={},
        movement=Movement(hypot(Movement().spread, doubt)),
        spend=_flat_spend(dataset, borrowing, len(bins)) if product.is_valued_by_spend else None,
        is_borrowed=True,
    )
    # The scores knew nothing of these sales, so they can judge the ranking, though too roughly for any promise.
    can_judge = min(borrowing.responders, int(own.labels.sum()), int((~own.labels).sum())) >= FEWEST_FOR_AUC
    roc_auc = Ranking(own_scores, own.labels, own.weights).roc_auc() if can_judge else None
    importance = dict(zip(slopes, np.abs(model.contributions(bins)).mean(axis=0).tolist(), strict=True))
    findings = _findings(dataset, borrowing, importance, roc_auc)
    nobody = dataset.sample.take(np.zeros(len(dataset.sample), bool))
    no_channels, no_scores = np.empty(0, np.int32), np.empty(0)
    held_out = HeldOut(
        nobody.splits, nobody.labels, nobody.weights, nobody.customers, nobody.within, no_channels, no_scores, no_scores
    )
    return TrainedModel(model, held_out, curve, findings, profile(model, customers.features, customers.day))


def _slopes(dataset: Dataset, borrowing: Borrowing) -> dict[str, float]:
    if LIKE_LIFT not in dataset.kinds:
        return {LIFT: 1.0}
    # Even with no buyers, its own score knows who tries new things.
    own_share = (borrowing.buyers + HALF_OWN / 4) / (borrowing.buyers + HALF_OWN * 3 / 2)
    return {LIFT: own_share, LIKE_LIFT: LIKE_SLOPE * (1 - own_share)}


def _binned(name: str, lifts: NDArray[np.float32]) -> Feature:
    """In even steps of the logarithm, so that the few who stand out are told apart."""
    known = lifts[np.isfinite(lifts)]
    edges = np.geomspace(known.min() / 2, known.max() * 2, BINS - 1)
    return Feature(name, "number", edges.tolist(), empty_share=1 - len(known) / len(lifts), value_range=[])


def _shift_to(scores: Floats, rate: float) -> float:
    """What to add to these log odds for their mean probability to be this."""
    rate = min(rate, 0.5)
    start = float(logit(np.array([rate]))[0])
    return start + odds_shift(expit(scores + start), np.ones(len(scores)), rate * len(scores))


def _borrowed_curve(log_odds: Floats, of_responders: Floats) -> CutoffCurve:
    """Responders lie where flatter probabilities would put them, and where the product's own have been found."""
    flatter = expit(log_odds.mean() + CUTOFF_SLOPE * (log_odds - log_odds.mean()))
    borrowed = depths_for_sales((np.arange(BORROWED_RESPONDERS) + 0.5) / BORROWED_RESPONDERS, quantiles(flatter))
    above = np.searchsorted(np.sort(-log_odds), -of_responders[:BORROWED_RESPONDERS], side="right")
    depths = np.append(borrowed, np.maximum(above, 1) / len(log_odds))
    count = len(depths)
    thresholds = quantiles(expit(log_odds))[None]
    return CutoffCurve.of_responders(depths, np.ones(count), np.zeros(count), np.arange(count), thresholds)


def _flat_spend(dataset: Dataset, borrowing: Borrowing, width: int) -> SpendModel:
    if not borrowing.spend:
        raise InputError(
            f"{dataset.where}: `share_of_spend` needs what was spent, and neither its purchases nor those of the "
            "products that it is like have an amount. Make `margin:` a number."
        )
    return SpendModel(Ensemble.of(width, float(np.log(borrowing.spend))), borrowing.spend, 0)


def _findings(dataset: Dataset, borrowing: Borrowing, importance: dict[str, float], roc_auc: float | None) -> Findings:
    total = sum(importance.values()) or 1
    notes = list(dataset.notes)
    if borrowing.buyers >= 2 * FEWEST_RESPONDERS:
        notes.append(
            f"{borrowing.buyers:,} customers have bought it, but few inside a window that has closed. If that is a "
            "surprise, see what became of the purchases, below, and check `response_days`."
        )
    return Findings(
        splits={name: SplitSize(**size) for name, size in dataset.splits.items()},
        counts=dataset.counts,
        notes=notes,
        coverage={},
        recall_is_verified=True,
        since=dataset.since,
        sampled_rows=len(dataset.sample),
        last_day=int(np.asarray(dataset.contact_days).max(initial=0)),
        suspects=[],
        dropped={},
        stability={},
        affinity=Ablation(offered=[], used=[], roc_auc={}),
        blend={},
        folds=0,
        calibration=CalibrationChoice(method="borrowed", log_loss={}),
        train_roc_auc=roc_auc or 0.5,
        simple_rule=None,
        model_importance={name: value / total for name, value in importance.items()},
        permutation_importance={},
        shap_importance=importance,
        explanations=[],
        audience_drift=None,
        borrowed=Borrowed(like=borrowing.like, responders=borrowing.responders, roc_auc=roc_auc),
    )
