"""Acting on a verdict."""

from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

import numpy as np

from propensity.model import files
from propensity.model.model import Model
from propensity.monitoring.checkup import Checkup
from propensity.monitoring.verdict import is_miscalibrated, recall_has_slipped
from propensity.store.layout import Layout
from propensity.store.models import Versions
from propensity.training.carry_over import deepened_for_recall, recalibrated


def recalibrate(layout: Layout, checkup: Checkup) -> tuple[bool, str]:
    cut_model, rows, customers = checkup.champion.cut_model, checkup.live_rows, checkup.customers
    versions, model = Versions(layout, cut_model.name), cut_model.model
    if rows and is_miscalibrated(checkup.live) and not model.predicts_uplift:
        model = recalibrated(model, rows.probabilities, rows.sample) or model
    levelled = model
    if customers and recall_has_slipped(checkup.drift):
        model = deepened_for_recall(model, customers.features, customers.days)
    if model is cut_model.model:
        return False, f"Version {cut_model.version} stays champion: recalibrating did no better on held-out rows."
    evidence = files.load_evidence(versions.path(cut_model.version))
    said = (
        f"It is version {cut_model.version} recalibrated to the latest data; the report's figures are from that build."
    )
    now = datetime.now(UTC).isoformat(timespec="seconds")
    record = evidence.record | {"built_at": now, "decision": said, "notes": [*evidence.record["notes"], said]}
    # The scores have moved on purpose, and must not be taken for drift.
    record["profile"] = _moved_profile(evidence.record["profile"], cut_model.model, levelled)
    with versions.lock():
        number = versions.add(lambda folder: files.save(folder, model, replace(evidence, record=record)))
        versions.promote(number)
    return True, f"Version {number} is champion. {said}"


def _moved_profile(before: dict[str, Any], *models: Model) -> dict[str, Any]:
    old, new = (np.sort(model.cutoff_curve.thresholds[0]) for model in models)
    return before | {
        "edges": np.interp(before["edges"], old, new).tolist(),
        "mean": float(np.interp(before["mean"], old, new)),
    }
