"""Every change of champion. Each is made under the product's lock."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime

from propensity.model import files
from propensity.model.cut_model import make_cut_model
from propensity.model.evidence import Evidence
from propensity.model.model import Model
from propensity.specs.errors import InputError
from propensity.store.layout import Layout
from propensity.store.models import Versions


@dataclass(frozen=True)
class NewVersion:
    """A version that was just saved, and what became of it."""

    number: int
    promoted: bool
    decision: str


def timestamp() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def save_version(versions: Versions, model: Model, evidence: Evidence, history_seen: list[int] | None) -> NewVersion:
    """Save it, and make it champion if its record says so.

    Unattended work gives the history of champions that it started from. If that has changed, someone has chosen a
    champion since, and their choice stands.
    """
    evidence = replace(evidence, held_out=evidence.held_out.anonymised(versions.secret))
    with versions.lock():
        history = versions.history()
        if history and history_seen is not None and history != history_seen:
            number = versions.next_number()
            decision = (
                f"Version {history[-1]} stays champion, because it was chosen while version {number} was being made. "
                f"To use the new one, run `propensity models promote {versions.product} {number}`."
            )
            record = evidence.record.model_copy(update={"promoted": False, "decision": decision})
            evidence = replace(evidence, record=record)
        number = versions.add(lambda folder: files.save(folder, model, evidence))
        if evidence.record.promoted:
            versions.promote(number)
    return NewVersion(number, evidence.record.promoted, evidence.record.decision)


def choose_champion(layout: Layout, name: str, version: int | str | None) -> tuple[int, int | None]:
    """Promote a version, or with None go back to the champion before. Returns the new champion and the old."""
    product = layout.product(name)
    versions = Versions(layout, name)
    with versions.lock():
        history = versions.history()
        previous = versions.champion()
        if version is not None:
            new_history = [*history, versions.parse(version)]
        elif len(history) > 1:
            new_history = history[:-1]
        else:
            raise InputError(f'"{name}" has had no earlier champion to go back to. See `propensity models list`.')
        champion = new_history[-1]
        # A version that cannot be opened, or cannot meet today's cutoff, is refused before anything changes.
        make_cut_model(name, champion, files.load_model(versions.path(champion)), product, layout.company)
        if champion != previous:
            versions.set_history(new_history)
    return champion, previous
