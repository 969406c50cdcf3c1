"""The full stage: LightAutoML trains the members on folds grouped by customer, and weighs them."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from propensity.evaluation.ranking import Floats, Ranking, log_losses, logit
from propensity.model.ensemble import Ensemble
from propensity.model.features import Bins, Feature, spans
from propensity.tables.threads import side_by_side
from propensity.training import lama
from propensity.training.members import LINEAR, Member, choose_members

# A member below this weight would cost scoring time and change next to nothing.
LEAST_WEIGHT = 0.15


class LogOddsBlender(lama.WeightedBlender):
    """Averages log odds, not probabilities: the blend is then one sum of trees, and its SHAP values add up."""

    def _optimize(self, splitted_preds: Sequence[Any], eps: float = 1e-7) -> Any:
        self.member_scores = np.array([logit(member.data[:, 0]) for member in splitted_preds])
        self._labels = np.asarray(splitted_preds[0].target)
        self.all_weights = super()._optimize(splitted_preds, eps)
        return self.all_weights

    def _get_weighted_pred(self, splitted_preds: Sequence[Any], wts: Any) -> Any:
        weights = wts if len(wts) == len(self.member_scores) else self.all_weights
        return weights @ self.member_scores

    def score(self, dataset: Floats) -> float:
        return -float(log_losses(dataset, self._labels).mean())


@dataclass(frozen=True)
class FittedBlend:
    """The members as trained on the folds, and their weights."""

    members: dict[str, Member]
    weights: dict[str, float]
    out_of_fold: Floats  # log odds, on the sample's scale
    member_aucs: dict[str, float]
    rows_per_fit: float

    def of_folds(self) -> Ensemble:
        """The average of the fold models, which is what LightAutoML predicts with."""
        models = self.fold_models()
        return Ensemble.weighted_sum((1 / len(models), model) for model in models)

    def fold_models(self) -> list[Ensemble]:
        used = {name: self.members[name].fold_models() for name, weight in self.weights.items() if weight}
        return [
            Ensemble.weighted_sum(zip(map(self.weights.__getitem__, used), models, strict=True))
            for models in zip(*used.values(), strict=True)
        ]

    def importance(self, features: list[Feature], kept: list[str]) -> dict[str, float]:
        """Each member's own measure as shares, weighted as the members are."""
        total = np.zeros(sum(feature.width for feature in features))
        for name, weight in self.weights.items():
            if not weight:
                continue
            gains = np.nan_to_num(self.members[name].get_features_score().sort_index().to_numpy())
            if gains.sum():
                total += weight * gains / gains.sum()
        sums = {name: float(total[span].sum()) for name, span in spans(features).items() if name in kept}
        return {name: value / (sum(sums.values()) or 1) for name, value in sums.items()}

    def refit(self, bins: Bins, labels: NDArray[np.bool_]) -> Ensemble:
        """Each member fitted once on all these rows: it learns from more, and scores several times faster."""
        growth = len(labels) / self.rows_per_fit
        linear = self.members[LINEAR].fit_all(bins, labels)
        used = {name: weight for name, weight in self.weights.items() if weight}
        models = side_by_side(lambda name: self.members[name].refit(bins, labels, growth, linear), used)
        return Ensemble.weighted_sum(zip(used.values(), models, strict=True))


def fit_blend(
    bins: Bins, labels: NDArray[np.bool_], folds: NDArray[np.int64], seed: int, visible: NDArray[np.bool_] | None = None
) -> FittedBlend:
    """`visible` says, by fold and column, what may be learnt from."""
    # Its reader sorts columns by name, and LightGBM refuses many real names, so they are numbered.
    columns = [f"c{column:06}" for column in range(len(bins))]
    frame = pd.DataFrame(bins.T.astype(np.float32), columns=columns).assign(label=labels.astype(np.int8))
    members = choose_members(int(min(labels.sum(), (~labels).sum())), seed)
    for member in members.values():
        member.visible = visible
    reader = lama.PandasToPandasReader(
        lama.Task("binary", metric="logloss"), cv=None, advanced_roles=False, samples=None, n_jobs=1
    )
    blender = LogOddsBlender(max_iters=3, max_nonzero_coef=LEAST_WEIGHT)
    # Without debug, a member that fails is dropped in silence; and so is a column that has no declared role.
    automl = lama.AutoML(
        reader, [[lama.MLPipeline([member]) for member in members.values()]], blender=blender, debug=True
    )
    splits = [(np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)) for fold in np.unique(folds)]
    with warnings.catch_warnings(), np.errstate(invalid="ignore"):
        warnings.simplefilter("ignore")
        scores = automl.fit_predict(frame, {"target": "label", lama.NumericRole(np.float32): columns}, cv_iter=splits)
    for name, member in members.items():
        if member.features != columns or not np.isfinite(scores).all():
            raise RuntimeError(f"LightAutoML did not train {name} on every column and fold.")
    return FittedBlend(
        members,
        dict(zip(members, blender.all_weights.tolist(), strict=True)),
        scores,
        {name: Ranking(alone, labels).roc_auc() for name, alone in zip(members, blender.member_scores, strict=True)},
        len(labels) * (1 - 1 / len(splits)),
    )
