"""The blend's members: LightAutoML learners that can also hand over their fold models and be fitted once more."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from propensity.evaluation.ranking import Floats, expit, log_losses
from propensity.model.ensemble import Ensemble
from propensity.model.features import Bins
from propensity.tables.threads import cores, side_by_side
from propensity.training import lama
from propensity.training.boosters import (
    Booster,
    Rows,
    catboost_booster,
    catboost_settings,
    lightgbm_booster,
    lightgbm_settings,
)
from propensity.training.head_start import HeadStart
from propensity.training.linear import fit_linear

# More rows bear more trees: twice the rows, about this power of two as many.
TREE_GROWTH = 0.4
ROWS_FOR_IMPORTANCE = 5_000
LINEAR = "Linear"
# With more responders, small trees find nothing that the larger ones miss.
MOST_FOR_SMALL_TREES = 5_000
# Fewer non-responders than this would save next to no time, and with few responders every row counts.
FEWEST_OTHERS = 12_000


@dataclass(frozen=True)
class Fold:
    """The rows to learn from, and those to be judged on."""

    number: int
    train: Rows
    valid: Rows
    threads: int


@dataclass(frozen=True)
class FoldFit:
    """A member's model for one fold."""

    model: Ensemble
    setting: float  # what the fold's held-out rows chose: a penalty, or a number of trees
    importance: Floats  # by column: about the variance of the log odds that it explains


class Member(lama.TabularMLAlgo):
    """A learner of bins. Its folds are fitted side by side, so that no thread waits for another inside a tree."""

    models: list[FoldFit]
    # By fold and column, what may be learnt from. The other columns are made constant.
    visible: NDArray[np.bool_] | None = None

    def fit_fold(self, fold: Fold) -> FoldFit:
        raise NotImplementedError

    def refit(self, bins: Bins, labels: NDArray[np.bool_], growth: float, linear: Ensemble) -> Ensemble:
        """One fit with nothing held out, on `growth` times a fold model's rows. `linear` was fitted to the same."""
        raise NotImplementedError

    def fit_predict(self, train_valid_iterator: Any) -> Any:
        self._fits = iter(side_by_side(self._fit_and_predict, self._folds(train_valid_iterator)))
        return super().fit_predict(train_valid_iterator)

    def fit_predict_single_fold(self, train: Any, valid: Any) -> tuple[FoldFit, Floats]:
        return next(self._fits)

    def _folds(self, iterator: Any) -> Iterator[Fold]:
        table = iterator.train.to_numpy()
        rows = Rows(np.ascontiguousarray(table.data.T, np.uint8), table.target == 1)
        for number, (train, valid) in enumerate(iterator.iterator):
            seen = rows if self.visible is None else Rows(rows.bins * self.visible[number][:, None], rows.labels)
            yield Fold(number, seen.take(train), rows.take(valid), threads=max(cores() // len(iterator), 1))

    def _fit_and_predict(self, fold: Fold) -> tuple[FoldFit, Floats]:
        fit = self.fit_fold(fold)
        return fit, expit(fit.model.score(fold.valid.bins))

    def fold_models(self) -> list[Ensemble]:
        return [fit.model for fit in self.models]

    def get_features_score(self) -> pd.Series:
        return pd.Series(np.mean([fit.importance for fit in self.models], axis=0), self.features)


class LinearMember(Member):
    """A logistic regression on the bins, with the best of a few penalties in each fold."""

    _name = "Linear"

    def __init__(self, penalties: list[float]) -> None:
        super().__init__()
        self._penalties = penalties

    def fit_fold(self, fold: Fold) -> FoldFit:
        models = fit_linear(fold.train.bins, fold.train.labels, self._penalties)
        best = int(np.argmin([log_losses(model.score(fold.valid.bins), fold.valid.labels).mean() for model in models]))
        effects = np.take_along_axis(models[best].linear, fold.valid.bins[:, :ROWS_FOR_IMPORTANCE], axis=1)
        return FoldFit(models[best], self._penalties[best], effects.var(axis=1).astype(np.float64))

    def fit_all(self, bins: Bins, labels: NDArray[np.bool_]) -> Ensemble:
        return fit_linear(bins, labels, [np.exp(np.mean([np.log(fit.setting) for fit in self.models]))])[0]

    def refit(self, bins: Bins, labels: NDArray[np.bool_], growth: float, linear: Ensemble) -> Ensemble:
        return linear


class TreesMember(Member):
    """Boosted trees that go on from the linear member, which must be trained first."""

    _name = "Trees"

    def __init__(self, booster: Booster, settings: dict[str, Any], linear: LinearMember, start: HeadStart) -> None:
        super().__init__()
        self._booster = booster
        self._settings = settings
        self._linear = linear
        self._start = start

    def fit_fold(self, fold: Fold) -> FoldFit:
        linear = self._linear.models[fold.number]
        train = self._start.rows(fold.train, linear.model)
        valid = self._start.rows(fold.valid, linear.model)
        trees = self._booster(self._settings, train, valid, fold.threads)
        variance = trees.model.score(fold.valid.bins[:, :ROWS_FOR_IMPORTANCE]).var()
        importance = self._start.share**2 * linear.importance + variance * trees.gains / (trees.gains.sum() or 1)
        return FoldFit(self._start.completed(trees.model, linear.model), trees.count, importance)

    def refit(self, bins: Bins, labels: NDArray[np.bool_], growth: float, linear: Ensemble) -> Ensemble:
        count = max(round(float(np.mean([fit.setting for fit in self.models])) * growth**TREE_GROWTH), 1)
        rows = self._start.rows(Rows(bins, labels), linear, is_final=True)
        trees = self._booster({**self._settings, "num_trees": count}, rows, None, cores())
        return self._start.completed(trees.model, linear)


def choose_members(responders: int, seed: int) -> dict[str, Member]:
    """Sized by the number of responders, which is what limits how much there is to learn; rows are not."""

    def by_size(few: float, many: float, most: float) -> float:
        """With 3,000 responders or fewer, with 15,000, and with 100,000."""
        return float(np.interp(np.log(responders), np.log([3_000, 15_000, 100_000]), [few, many, most]))

    linear = LinearMember([1000, 100, 10] if responders < 2_000 else [30])
    members: dict[str, Member] = {LINEAR: linear}
    others_per_responder = max(by_size(4, 2, 1.5), FEWEST_OTHERS / responders)

    def add(name: str, booster: Booster, settings: dict[str, Any], share: float) -> None:
        start = HeadStart(share, others_per_responder, seed=(seed, len(members)))
        members[name] = TreesMember(booster, settings, linear, start)

    rate = by_size(0.07, 0.15, 0.25)
    settings = catboost_settings(4 if responders < 500 else 6, rate, l2=by_size(10, 30, 30), seed=seed)
    # Noise in the choice of splits keeps a small table's trees from all following the same chance.
    add("CatBoost", catboost_booster, settings | {"random_strength": by_size(1, 0, 0)}, by_size(0.4, 0.85, 0.85))
    if responders < MOST_FOR_SMALL_TREES:
        add("LightGBM, small trees", lightgbm_booster, lightgbm_settings(6, 1.5 * rate, l2=20, seed=seed), 0.6)
    if responders >= 500:
        # Each few leaves cost as much to score as a whole CatBoost tree, and the head start leaves them less to find.
        settings = lightgbm_settings(
            round(by_size(24, 12, 12)), by_size(0.05, 0.18, 0.25), l2=by_size(10, 50, 50), seed=seed
        )
        add("LightGBM, large trees", lightgbm_booster, settings, by_size(0, 0.7, 0.7))
    return members
