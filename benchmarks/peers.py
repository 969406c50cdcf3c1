"""One peer on one split. It runs in the peers' own environment, and prints one JSON line.

    python peers.py NAME SECONDS TRAIN.parquet TEST.parquet SCORES.npy

The target column is y. The time leaves out imports and reading, which flatters the peer.
"""

import json
import sys
import tempfile
import time

import numpy as np
import pandas as pd


def autogluon(train, test, **settings):
    from autogluon.tabular import TabularPredictor

    with tempfile.TemporaryDirectory() as folder:
        started = time.perf_counter()
        predictor = TabularPredictor("y", eval_metric="roc_auc", path=folder, verbosity=0)
        predictor.fit(train, included_model_types=["GBM", "CAT", "XGB"], **settings)
        return time.perf_counter() - started, predictor.predict_proba(test)[1].to_numpy()


def flaml(train, test, seconds):
    from flaml import AutoML

    started, model = time.perf_counter(), AutoML()
    model.fit(train.drop(columns="y"), train.y, task="classification", metric="roc_auc", time_budget=seconds, verbose=0)
    return time.perf_counter() - started, model.predict_proba(test)[:, 1]


def catboost(train, test):
    from catboost import CatBoostClassifier

    text = [name for name in test if not pd.api.types.is_numeric_dtype(test[name])]
    started = time.perf_counter()
    model = CatBoostClassifier(cat_features=text, verbose=0, allow_writing_files=False).fit(
        train.drop(columns="y"), train.y
    )
    return time.perf_counter() - started, model.predict_proba(test)[:, 1]


if __name__ == "__main__":
    name, limit, train_path, test_path, out = sys.argv[1:]
    tables = pd.read_parquet(train_path), pd.read_parquet(test_path).drop(columns="y")
    peers = {
        "autogluon": lambda: autogluon(*tables, time_limit=int(limit)),
        "autogluon-best": lambda: autogluon(
            *tables, presets="best_quality", time_limit=int(limit), num_stack_levels=0, dynamic_stacking=False
        ),
        "flaml": lambda: flaml(*tables, int(limit) // 4),
        "catboost": lambda: catboost(*tables),
    }
    seconds, scores = peers[name]()
    np.save(out, scores)
    print(json.dumps({"seconds": seconds}))
