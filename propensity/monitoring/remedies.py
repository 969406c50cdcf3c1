"""Acting on the verdicts. A champion that someone chose while the monitor ran is never replaced."""

from dataclasses import dataclass, replace

import numpy as np

from propensity.dataset.sample import NextCustomers
from propensity.model import files
from propensity.model.model import Model
from propensity.model.profile import Profile
from propensity.monitoring.checkup import Checkup
from propensity.monitoring.verdict import RECALIBRATE, RETRAIN
from propensity.registry.builder import Builder, BuildRequest
from propensity.registry.promotion import save_version, timestamp
from propensity.registry.publish import Progress, refresh_report
from propensity.registry.results import ProductBuild
from propensity.store.layout import Layout
from propensity.store.models import Versions
from propensity.tracking.runs import track
from propensity.training.carry_over import for_customers, recalibrated
from propensity.warehouse.warehouse import Warehouse


@dataclass(frozen=True)
class Action:
    """What was done about one verdict."""

    outcome: str  # in words
    failed: bool = False


def apply_remedies(warehouse: Warehouse, checkups: list[Checkup], progress: Progress) -> dict[str, Action]:
    """By product, for those that need one."""
    requests = [_retraining(checkup) for checkup in checkups if checkup.verdict == RETRAIN]
    actions = {build.product: _after_retraining(build) for build in Builder(warehouse, progress).run(requests)}
    for checkup in checkups:
        if checkup.verdict == RECALIBRATE:
            actions[checkup.champion.name] = _recalibrate(warehouse.layout, checkup, progress)
    return actions


def _retraining(checkup: Checkup) -> BuildRequest:
    since = None
    if checkup.live and checkup.live_rows and checkup.live.ranking_has_decayed:
        since = checkup.live_rows.first_day  # after a change in who buys, the older rows teach the wrong thing
    return BuildRequest(checkup.champion.name, since=since, history_seen=checkup.champion.history)


def _after_retraining(build: ProductBuild) -> Action:
    if build.error:
        return Action(build.error, failed=True)
    return Action(f"Retrained. {build.decision}" if build.decision else "There is no new data to retrain on.")


def _recalibrate(layout: Layout, checkup: Checkup, progress: Progress) -> Action:
    champion = checkup.champion
    version = champion.cut_model.version
    original = champion.cut_model.model
    levelled = original
    if checkup.live and checkup.live_rows and checkup.live.is_miscalibrated and not original.predicts_uplift:
        levelled = recalibrated(original, checkup.live_rows.probabilities, checkup.live_rows.sample) or original
    model = levelled
    if checkup.drift and checkup.customers and checkup.drift.recall_has_slipped:
        watched = checkup.customers
        count = original.candidates if watched.are_sampled else len(watched.features)
        model = for_customers(levelled, NextCustomers(watched.features, int(watched.days.max()), count))
    if model is original:
        return Action(f"Version {version} stays champion: recalibrating did no better on held-out rows.")

    versions = Versions(layout, champion.name)
    evidence = files.load_evidence(versions.path(version))
    note = (
        f"It is version {version} recalibrated to the latest data; the report's held-out figures are from that build."
    )
    changes = {
        "built_at": timestamp(),
        "decision": note,
        "promoted": True,
        "notes": [*evidence.record.notes, note],
        "profile": _moved_profile(evidence.record.profile, original, levelled),
    }
    if checkup.live_rows and checkup.live_rows.outcomes_through:  # so that it never scores a day that it has seen
        changes["outcomes_through"] = checkup.live_rows.outcomes_through
    evidence = replace(evidence, record=evidence.record.model_copy(update=changes))
    new = save_version(versions, model, evidence, champion.history)
    refresh_report(layout, champion.name, progress)
    outcome = f"Version {new.number} is champion. {note}" if new.promoted else f"Recalibrated. {new.decision}"
    return Action(" ".join([outcome, *track(layout, champion.name)]))


def _moved_profile(profile: Profile, before: Model, after: Model) -> Profile:
    """The scores have moved on purpose, and must not be taken for drift."""
    old, new = (np.sort(model.cutoff_curve.thresholds[0]) for model in (before, after))
    return profile.model_copy(
        update={"edges": np.interp(profile.edges, old, new).tolist(), "mean": float(np.interp(profile.mean, old, new))}
    )
