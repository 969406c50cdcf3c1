"""Saved versions as the user sees them: one by one, and side by side."""

from dataclasses import asdict

from propensity.dataset.splits import TEST
from propensity.model import files
from propensity.registry.comparison import PairedAuc, common_rows, paired
from propensity.registry.results import Comparison, ModelVersion
from propensity.specs.errors import InputError
from propensity.store.models import Versions


def describe_version(versions: Versions, number: int) -> ModelVersion:
    row = ModelVersion(versions.product, number, number == versions.champion())
    try:
        evidence = files.load_evidence(versions.path(number))
    except InputError as error:
        row.note = str(error)
        return row
    test = evidence.held_out.take(evidence.held_out.splits == TEST)
    row.built_at = evidence.record.built_at
    row.roc_auc = test.ranking().roc_auc() if test.measurable else None
    row.features = len(evidence.record.shap_importance)
    row.note = evidence.record.decision
    return row


def pair_to_compare(versions: Versions, given: tuple[int | str, ...]) -> tuple[int, int]:
    """Two versions; or one and the champion; or the champion and the newest other."""
    preferred = [*map(versions.parse, given), versions.require_champion(), *reversed(versions.numbers())]
    numbers = list(dict.fromkeys(preferred))
    if len(numbers) < 2 or len(given) > 2:
        saved = ", ".join(map(str, versions.numbers()))
        raise InputError(f'Comparing takes two versions, and "{versions.product}" has: {saved}.')
    return numbers[0], numbers[1]


def compare_versions(versions: Versions, first: int, second: int) -> Comparison:
    one, other = (files.load_evidence(versions.path(number)) for number in (first, second))
    in_one, in_other = common_rows(one.held_out, other.held_out, versions.secret)
    figures = paired(one.held_out.take(in_one), other.held_out.probabilities[in_other])
    first_features = set(one.record.shap_importance)
    second_features = set(other.record.shap_importance)
    return Comparison(
        versions.product,
        [first, second],
        _verdict(figures, first, second),
        asdict(figures) if figures else None,
        sorted(first_features - second_features),
        sorted(second_features - first_features),
    )


def _verdict(figures: PairedAuc | None, first: int, second: int) -> str:
    if figures is None:
        return "They have too few held-out rows in common to compare."
    better = "Neither is clearly better"
    if figures.low > 0:
        better = f"Version {first} is better"
    elif figures.high < 0:
        better = f"Version {second} is better"
    return (
        f"{better}: AUC {figures.roc_auc:.3f} for version {first} and {figures.other_roc_auc:.3f} for version "
        f"{second}, on the same {figures.rows:,} held-out rows."
    )
