"""Settings for CatBoost and LightGBM, and a single fit of each."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import catboost
import numpy as np
from numpy.typing import NDArray

from propensity.evaluation.ranking import Floats, logit
from propensity.model.ensemble import Ensemble
from propensity.model.features import Bins
from propensity.model.kernels import CONDITIONS
from propensity.training.trees import from_catboost, from_lightgbm

MOST_TREES = 2_000


@dataclass(frozen=True)
class Rows:
    """Binned rows with their outcomes."""

    bins: Bins
    labels: NDArray[np.bool_]
    offsets: Floats | None = None  # the log odds that trees go on from; they are no part of the fitted model

    def take(self, rows: NDArray[np.int64]) -> Rows:
        return Rows(
            self.bins.take(rows, axis=1), self.labels[rows], None if self.offsets is None else self.offsets[rows]
        )

    def table(self) -> NDArray[np.float32]:
        return np.asfortranarray(self.bins.T, np.float32)


@dataclass(frozen=True)
class Trees:
    """What a booster fitted."""

    model: Ensemble
    count: int
    gains: Floats  # by column, in the library's own measure


# From settings, the rows to fit, any rows to stop early on, and the number of threads that it may use.
Booster = Callable[[dict[str, Any], Rows, Rows | None, int], Trees]


def _patience(rate: float) -> int:
    """How many trees may bring nothing before the fit ends. Smaller steps need longer to show their worth."""
    return round(10 + 1.5 / rate)


def catboost_settings(depth: int, rate: float, l2: float, seed: int) -> dict[str, Any]:
    return {
        "max_depth": depth,
        "learning_rate": rate,
        "l2_leaf_reg": l2,
        "num_trees": MOST_TREES,
        "od_type": "Iter",
        "od_wait": _patience(rate),
        "boosting_type": "Plain",
        "bootstrap_type": "MVS",
        "subsample": 0.5,
        "rsm": 0.5,
        "random_strength": 0,
        "leaf_estimation_iterations": 1,
        "max_bin": 254,  # the columns are binned already
        "random_seed": seed,
        "allow_writing_files": False,
        "verbose": 0,
    }


def catboost_booster(settings: dict[str, Any], train: Rows, stop_on: Rows | None, threads: int) -> Trees:
    def pool(rows: Rows) -> Any:
        offsets = None if rows.offsets is None else rows.offsets[:, None]
        return catboost.Pool(rows.table(), rows.labels.astype(np.float32), baseline=offsets, thread_count=threads)

    width = len(train.bins)
    from_average = train.offsets is None
    if (train.bins == train.bins[:, :1]).all():  # CatBoost refuses a table with nothing to split on
        return Trees(Ensemble.of(width, float(logit(train.labels.mean())) if from_average else 0), 0, np.zeros(width))
    model = catboost.CatBoost(
        {
            **settings,
            "objective": "Logloss:hints=skip_train~true",  # nobody reads the loss on the training rows
            "boost_from_average": from_average,
            "thread_count": threads,
        }
    )
    model.fit(pool(train), eval_set=stop_on and pool(stop_on))
    return Trees(from_catboost(model), model.tree_count_, np.nan_to_num(model.get_feature_importance(thread_count=1)))


def lightgbm_settings(leaves: int, rate: float, l2: float, seed: int) -> dict[str, Any]:
    return {
        "objective": "binary",
        "num_leaves": leaves,
        "max_depth": CONDITIONS,  # so that every path fits one table of the saved model
        "learning_rate": rate,
        "reg_lambda": l2,
        "min_data_in_leaf": 15,
        "min_data_in_bin": 1,
        "feature_fraction": 0.4,
        "bagging_fraction": 0.8,
        "bagging_freq": 1,
        "num_trees": MOST_TREES,
        "deterministic": True,
        "force_col_wise": True,
        "random_state": seed,
        "verbosity": -1,
    }


def lightgbm_booster(settings: dict[str, Any], train: Rows, stop_on: Rows | None, threads: int) -> Trees:
    """On one thread, whatever it is offered: OpenMP's threads spin while they wait, which ruins a busy machine."""
    import lightgbm

    def dataset(rows: Rows, like: Any = None) -> Any:
        return lightgbm.Dataset(rows.table(), rows.labels, init_score=rows.offsets, reference=like, params=settings)

    settings = {**settings, "num_threads": 1}
    count = settings.pop("num_trees")
    rows = dataset(train)
    if stop_on is None:
        booster = lightgbm.train(settings, rows, count)
    else:
        stop = lightgbm.early_stopping(_patience(settings["learning_rate"]), verbose=False)
        booster = lightgbm.train(settings, rows, count, [dataset(stop_on, like=rows)], callbacks=[stop])
    return Trees(from_lightgbm(booster), booster.num_trees(), booster.feature_importance("gain"))
