"""Setting a newly trained model against the champion."""

from dataclasses import dataclass
from importlib.metadata import version

from propensity.dataset.sample import Dataset
from propensity.model import files
from propensity.model.cut_model import make_cut_model
from propensity.model.evidence import Evidence
from propensity.model.model import Model
from propensity.model.record import EvidenceRecord, Inputs
from propensity.registry.comparison import Decision, decide, knows_more, suspects_in_use
from propensity.registry.promotion import NewVersion, save_version, timestamp
from propensity.specs.company import Company
from propensity.specs.errors import listing
from propensity.specs.product import Product
from propensity.store.models import Versions
from propensity.training.carry_over import for_customers
from propensity.training.trained import TrainedModel

LIBRARIES = ("propensity", "lightautoml", "catboost", "lightgbm", "scikit-learn", "numpy")


@dataclass(frozen=True)
class Challenger:
    """A newly trained model, with what it was made from."""

    trained: TrainedModel
    product: Product
    dataset: Dataset
    inputs: Inputs
    seconds: dict[str, float]  # by stage


def challenge(
    versions: Versions, challenger: Challenger, company: Company, history_seen: list[int] | None
) -> NewVersion:
    """Save it as a version, which becomes champion unless it is worse. `history_seen` is as for `save_version`."""
    trained = challenger.trained
    with versions.lock():
        decision, champion = _meet_champion(versions, challenger)
        model = with_safe_cutoffs(trained.model, champion, challenger.dataset)
        # A cutoff that cannot be met is refused before anything changes.
        make_cut_model(versions.product, 0, model, challenger.product, company)
        record = EvidenceRecord(
            **trained.findings.to_dict(),
            profile=trained.profile,
            inputs=challenger.inputs,
            built_at=timestamp(),
            seconds=challenger.seconds,
            libraries={library: version(library) for library in LIBRARIES},
            decision=decision.reason,
            promoted=decision.promote,
        )
        return save_version(versions, model, Evidence(trained.held_out, trained.cutoff_curve, record), history_seen)


def _meet_champion(versions: Versions, challenger: Challenger) -> tuple[Decision, Model | None]:
    """The decision, and the champion's model if there is one that opens."""
    number = versions.champion()
    if number is None:
        return Decision(True, "It is the first champion."), None
    folder = versions.path(number)
    if not files.is_whole(folder):
        return Decision(True, f"It replaces version {number}, which cannot be opened."), None
    champion = files.load_model(folder)
    evidence = files.load_evidence(folder)
    outcomes_through = challenger.trained.findings.outcomes_through
    if challenger.inputs.as_of is not None and knows_more(evidence.record, outcomes_through, challenger.product):
        # Nor may its cutoffs be carried over.
        return Decision(False, f"Version {number} stays champion, because it has seen later outcomes."), None
    suspects = suspects_in_use(challenger.trained.model, challenger.trained.findings)
    if suspects and not suspects_in_use(champion, evidence.record):
        reason = f"Version {number} stays champion, because the new build may have a leak in {listing(suspects)}."
        return Decision(False, f"{reason}\n{challenger.product.leak_remedies(suspects)}"), champion
    if challenger.inputs.spec != evidence.record.inputs.spec:
        return Decision(True, f"It replaces version {number}, because the product's spec or sources changed."), champion
    if champion.is_borrowed:
        return Decision(
            True, f"It replaces version {number}, which borrowed from the catalogue on fewer sales."
        ), champion
    if challenger.trained.model.is_borrowed:
        reason = f"Version {number} stays champion, because the logs now have too few of its sales. Check that they are whole."
        return Decision(False, reason), champion
    return decide(
        challenger.trained.held_out, challenger.dataset, number, champion, evidence, versions.secret
    ), champion


def with_safe_cutoffs(model: Model, champion: Model | None, dataset: Dataset) -> Model:
    """Cutoffs that keep their recall among all eligible customers, and not only among those who were contacted."""
    if not dataset.next_customers:
        return model
    keeps_shares = not dataset.recall_is_verified and champion and not champion.predicts_uplift
    return for_customers(model, dataset.next_customers, champion if keeps_shares else None)
