"""Whether a new build should replace the champion. It does, unless the same held-out rows show that it is worse."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from propensity.dataset.sample import Dataset
from propensity.dataset.splits import OOT, TEST
from propensity.evaluation.limits import FEWEST_TO_JUDGE, NEGLIGIBLE_AUC
from propensity.evaluation.metrics import RESAMPLES, Z_95
from propensity.evaluation.ranking import Floats, Ranking
from propensity.model.champions import last_outcome_day
from propensity.model.evidence import Evidence, HeldOut
from propensity.model.features import encode
from propensity.model.model import Model
from propensity.model.record import EvidenceRecord, Findings
from propensity.specs.product import Product


@dataclass(frozen=True)
class Decision:
    """Whether a new version becomes champion, and why."""

    promote: bool
    reason: str


@dataclass(frozen=True)
class PairedAuc:
    """Two models on the same rows."""

    rows: int
    roc_auc: float
    other_roc_auc: float
    difference: float  # the first less the other
    low: float  # its 95% interval
    high: float


def paired(rows: HeldOut, other: Floats) -> PairedAuc | None:
    """The probabilities of `rows` against `other` ones; None if there are too few rows to tell."""
    if min(rows.labels.sum(), (~rows.labels).sum()) < FEWEST_TO_JUDGE:
        return None
    first = rows.ranking()
    second = Ranking(other, rows.labels, rows.weights)
    distinct, customer = np.unique(rows.customers, return_inverse=True)
    random = np.random.default_rng(0)
    differences = []
    for _ in range(RESAMPLES):
        factors = random.exponential(size=len(distinct))[customer]
        differences.append(first.reweighted(factors).roc_auc() - second.reweighted(factors).roc_auc())
    margin = Z_95 * float(np.std(differences))
    difference = first.roc_auc() - second.roc_auc()
    return PairedAuc(
        len(other), first.roc_auc(), second.roc_auc(), difference, difference - margin, difference + margin
    )


def common_rows(one: HeldOut, other: HeldOut, secret: bytes) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Where each has the rows that both held out: the same customer, occasion and outcome."""
    keys = [rows.customer_tokens(secret) + 1j * (2 * rows.within + rows.labels) for rows in (one, other)]
    _, in_one, in_other = np.intersect1d(keys[0], keys[1], return_indices=True)
    return in_one, in_other


def knows_more(champion: EvidenceRecord, outcomes_through: int | None, product: Product) -> bool:
    """Whether it has seen later outcomes than a build with `--as-of`. Rows without dates may be of any day."""
    seen_through = last_outcome_day(champion, product)
    return seen_through is None or seen_through > (outcomes_through or 0)


def suspects_in_use(model: Model, findings: Findings) -> list[str]:
    used = {feature.name for feature in model.features}
    return [suspect.column for suspect in findings.suspects if suspect.column in used]


def decide(
    held_out: HeldOut, dataset: Dataset, version: int, champion: Model, evidence: Evidence, secret: bytes
) -> Decision:
    """`held_out` and `dataset` are the new build's. The rest is the champion's, built from the same spec."""
    if any(dataset.kinds.get(feature.name) != feature.kind for feature in champion.features):
        return Decision(
            True, f"It replaces version {version}, which uses a column that is gone or has changed its type."
        )
    rows = dataset.part(np.isin(dataset.sample.splits, (TEST, OOT)))
    channels = champion.channel_positions(rows.features[champion.channel]) if champion.channel else held_out.channels
    champion_today = champion.probabilities(encode(champion.features, rows.features, rows.days)[0], channels[None])[0]
    # The champion has learnt from every row up to its last day. Before that, only its stored predictions are fair.
    compared = None
    if evidence.record.last_day is not None and rows.contact_days is not None:
        later = rows.contact_days > evidence.record.last_day
        compared = paired(held_out.take(later), champion_today[later])
    if compared is None:
        in_new, in_old = common_rows(held_out, evidence.held_out, secret)
        common = held_out.take(in_new)
        compared = paired(common, evidence.held_out.probabilities[in_old])
        # If it cannot do as well on today's values of rows that it has even seen, its old figures came from a leak.
        if compared and Ranking(champion_today[in_new], common.labels, common.weights).roc_auc() < compared.roc_auc:
            return Decision(True, f"It replaces version {version}, which does worse on the data as it is now.")
    if compared is None:
        return Decision(True, f"It replaces version {version}; they have too few held-out rows in common to compare.")
    figures = (
        f"AUC {compared.roc_auc:.3f} against {compared.other_roc_auc:.3f} on the same {compared.rows:,} held-out rows"
    )
    if compared.high < 0 and compared.difference < -NEGLIGIBLE_AUC:
        return Decision(False, f"Version {version} stays champion, because the new build is worse: {figures}.")
    return Decision(True, f"It replaces version {version}, and is no worse: {figures}.")
