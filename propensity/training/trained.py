"""What training hands over."""

from dataclasses import dataclass

from propensity.evaluation.cutoffs import CutoffCurve
from propensity.model.evidence import HeldOut
from propensity.model.model import Model
from propensity.model.profile import Profile
from propensity.model.record import Findings


@dataclass(frozen=True)
class TrainedModel:
    """A model and what training learnt about it, before it is a version."""

    model: Model
    held_out: HeldOut
    cutoff_curve: CutoffCurve  # of the model that scored `held_out`
    findings: Findings
    profile: Profile
