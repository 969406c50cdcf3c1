"""The blend's members: LightAutoML learners that can also hand over their fold models and be fitted once more."""

from typing import Any, Protocol

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from propensity.evaluation.ranking import expit, log_losses
from propensity.model.ensemble import Ensemble
from propensity.model.features import Bins
from propensity.training import lama
from propensity.training.boosters import catboost_settings, fit_catboost, fit_lightgbm, lightgbm_settings
from propensity.training.linear import fit_linear
from propensity.training.trees import from_catboost, from_lightgbm

# More rows bear more trees: twice the rows, about this power of two as many.
TREE_GROWTH = 0.4


class Member(Protocol):
    """What the blend needs of a learner."""

    features: list[str]
    visible: NDArray[np.bool_] | None

    def fold_models(self) -> list[Ensemble]: ...

    def get_features_score(self) -> pd.Series: ...

    def refit(self, bins: Bins, labels: NDArray[np.bool_], growth: float) -> Ensemble:
        """One fit with nothing held out, on `growth` times as many rows as a fold model had."""


def _grown(trees: list[int], growth: float) -> int:
    return max(round(float(np.mean(trees)) * growth**TREE_GROWTH), 1)


class ScreenedLearner:
    """A learner that sees, in each fold, only that fold's columns. The rest are made constant."""

    visible: NDArray[np.bool_] | None = None
    models: list[Any]

    def _screened(self, train: Any) -> Any:
        if self.visible is not None:
            train.data = train.data * self.visible[len(self.models)]
        return train

    def fit_predict_single_fold(self, train: Any, valid: Any) -> Any:
        return super().fit_predict_single_fold(self._screened(train), valid)  # type: ignore[misc]


class CatBoostMember(ScreenedLearner, lama.BoostCB):
    """CatBoost's symmetric trees."""

    def __init__(self, settings: dict[str, Any]) -> None:
        super().__init__({**settings, "verbose_eval": 0})
        self._settings = settings

    def _infer_params(self) -> Any:
        settings, *others = super()._infer_params()
        # LightAutoML misspells Logloss, and so drops this; without it the first trees only find the base rate.
        return {**settings, "boost_from_average": True}, *others

    def fold_models(self) -> list[Ensemble]:
        return [from_catboost(model) for model in self.models]

    def refit(self, bins: Bins, labels: NDArray[np.bool_], growth: float) -> Ensemble:
        trees = _grown([model.tree_count_ for model in self.models], growth)
        return fit_catboost({**self._settings, "num_trees": trees}, bins, labels)


class LightGBMMember(ScreenedLearner, lama.BoostLGBM):
    """LightGBM's leaf-wise trees."""

    def __init__(self, settings: dict[str, Any]) -> None:
        super().__init__({**settings, "verbose_eval": 0})
        self._settings = settings

    def fold_models(self) -> list[Ensemble]:
        return [from_lightgbm(model) for model in self.models]

    def refit(self, bins: Bins, labels: NDArray[np.bool_], growth: float) -> Ensemble:
        trees = _grown([model.best_iteration for model in self.models], growth)
        return fit_lightgbm({**self._settings, "num_trees": trees}, bins, labels)


class LinearMember(ScreenedLearner, lama.TabularMLAlgo):
    """A logistic regression on the bins, with the best of a few penalties in each fold."""

    _name = "Linear"

    def __init__(self, penalties: list[float]) -> None:
        super().__init__()
        self._penalties = penalties

    def fit_predict_single_fold(self, train: Any, valid: Any) -> tuple[tuple[float, Ensemble], NDArray[Any]]:
        bins, valid_bins = (
            np.ascontiguousarray(np.asarray(part.data).T, np.uint8) for part in (self._screened(train), valid)
        )
        models = fit_linear(bins, np.asarray(train.target) == 1, self._penalties)
        self._some_bins = valid_bins[:, :5_000]
        scores = [model.score(valid_bins) for model in models]
        best = int(np.argmin([log_losses(score, np.asarray(valid.target)).mean() for score in scores]))
        return (self._penalties[best], models[best]), expit(scores[best])

    def fold_models(self) -> list[Ensemble]:
        return [model for _, model in self.models]

    def get_features_score(self) -> pd.Series:
        """Like a tree's gain, this grows with the square of a column's effect."""
        return pd.Series(np.mean([self._variances(model) for model in self.fold_models()], axis=0), self.features)

    def _variances(self, model: Ensemble) -> NDArray[Any]:
        return np.take_along_axis(model.linear, self._some_bins, axis=1).var(axis=1)

    def refit(self, bins: Bins, labels: NDArray[np.bool_], growth: float) -> Ensemble:
        return fit_linear(bins, labels, [np.exp(np.mean([np.log(penalty) for penalty, _ in self.models]))])[0]


def choose_members(responders: int, seed: int) -> dict[str, Member]:
    """Sized by the number of responders, which is what limits how much there is to learn; rows are not."""
    rate = float(np.interp(np.log10(responders), [3.5, 4, 5], [0.05, 0.1, 0.15]))
    members: dict[str, Member] = {
        "CatBoost": CatBoostMember(catboost_settings(4 if responders < 500 else 6, rate, l2=5, seed=seed)),
        "LightGBM, small trees": LightGBMMember(lightgbm_settings(6, 1.5 * rate, l2=20, seed=seed)),
        "Linear": LinearMember([1000, 100, 10] if responders < 2_000 else [30]),
    }
    if responders >= 500:
        members["LightGBM, large trees"] = LightGBMMember(lightgbm_settings(24, 0.8 * rate, l2=10, seed=seed))
    return members
