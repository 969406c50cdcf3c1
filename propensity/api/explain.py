"""`explain`: a product's scores as an object that `shap.plots` can draw. The only importer of shap."""

from pathlib import Path

import numpy as np
from shap import Explanation as Explanation

from propensity.specs.errors import InputError
from propensity.store.layout import Layout
from propensity.targeting.candidates.source import CandidateSource
from propensity.targeting.explanation import explain_rows, starting_score
from propensity.targeting.lineup import lineup_for
from propensity.targeting.pipeline import Progress
from propensity.warehouse.warehouse import Warehouse


def explain(root: Path, name: str, source: CandidateSource, sample: int, progress: Progress) -> Explanation:
    if sample < 1:
        raise InputError(f"sample={sample}: should be a number of customers, such as 1000.")
    layout = Layout(root)
    [offering] = lineup_for(layout, (name,), source).offerings
    progress(f"{name}: explaining")
    with Warehouse(layout) as warehouse:
        parts = explain_rows(warehouse, offering, source, sample)
    ids = [id for part in parts for id in part.ids]
    return Explanation(
        np.concatenate([part.contributions for part in parts], dtype=np.float64),
        base_values=np.full(len(ids), starting_score(offering.scoring_model)),
        data=np.concatenate([part.values for part in parts]),
        feature_names=[feature.name for feature in offering.scoring_model.model.features],
        instance_names=ids,
    )
