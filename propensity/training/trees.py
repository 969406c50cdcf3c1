"""The boosters' trees, copied into our own ensemble. Both were trained on bins, so a threshold is a cut."""

import json
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from catboost import CatBoostError

from propensity.model.ensemble import Condition, Ensemble, Leaves


def from_lightgbm(booster: Any) -> Ensemble:
    trees = booster.dump_model()["tree_info"]
    leaves = (leaf for tree in trees for leaf in _lightgbm_leaves(tree["tree_structure"], []))
    return Ensemble.of(booster.num_feature(), 0.0, leaves)


def _lightgbm_leaves(node: dict[str, Any], path: list[tuple[Condition, bool, float]]) -> Iterator[Leaves]:
    if "leaf_value" in node:
        answers = np.array([[step[1] for step in path]], bool)
        shares = np.array([[step[2] for step in path]])
        yield Leaves([step[0] for step in path], answers, shares, np.array([node["leaf_value"]]))
        return
    condition = (node["split_feature"], int(node["threshold"]))
    for above, child in ((False, node["left_child"]), (True, node["right_child"])):
        share = child.get("internal_count", child.get("leaf_count")) / node["internal_count"]
        yield from _lightgbm_leaves(child, [*path, (condition, above, share)])


def from_catboost(model: Any) -> Ensemble:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.json")
        try:
            model.save_model(str(path), format="json")
        except CatBoostError as error:  # it can only be the disk
            raise OSError(str(error)) from None
        trees = json.loads(path.read_bytes())["oblivious_trees"]
    _, bias = model.get_scale_and_bias()
    return Ensemble.of(len(model.feature_names_), bias, map(_catboost_leaves, trees))


def _catboost_leaves(tree: dict[str, Any]) -> Leaves:
    conditions = [(split["float_feature_index"], int(split["border"])) for split in tree["splits"] or []]
    weights = np.array(tree["leaf_weights"], float)
    values = np.array(tree["leaf_values"], float)
    # Bit k of a leaf's number answers split k, and CatBoost's SHAP values take the last split as the root.
    leaves = np.flatnonzero(weights)
    reached = np.array([weights.reshape(-1, 1 << k).sum(axis=1)[leaves >> k] for k in range(len(conditions) + 1)]).T
    answers = (leaves[:, None] >> np.arange(len(conditions)) & 1).astype(bool)
    shares = reached[:, :-1] / reached[:, 1:]
    # A split that is repeated tells nothing new: only the copy nearest the root counts.
    distinct = list({condition: k for k, condition in enumerate(conditions)}.values())
    return Leaves([conditions[k] for k in distinct], answers[:, distinct], shares[:, distinct], values[leaves])
