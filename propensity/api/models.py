"""`models`: list, compare, promote and roll back."""

from collections.abc import Callable
from pathlib import Path

from propensity.api.build import current_summary
from propensity.api.results import Comparison, ModelVersion, ModelVersions, Promotion
from propensity.dataset.splits import TEST
from propensity.model import files
from propensity.model.cut_model import make_cut_model
from propensity.reporting.pages import write_index
from propensity.specs.errors import InputError
from propensity.store.layout import Layout
from propensity.store.models import Versions
from propensity.tracking.runs import track


def list_models(root: Path, wanted: tuple[str, ...]) -> ModelVersions:
    layout, found = Layout(root), []
    for name in layout.product_names(wanted):
        versions = Versions(layout, name)
        for number in versions.numbers():
            row = ModelVersion(name, number, number == versions.champion())
            try:
                evidence = files.load_evidence(versions.path(number))
                test, record = evidence.held_out.take(evidence.held_out.splits == TEST), evidence.record
                row.built_at, row.note, row.features = (
                    record["built_at"],
                    record["decision"],
                    len(record["shap_importance"]),
                )
                row.roc_auc = test.ranking().roc_auc() if test.measurable else None
            except InputError as error:
                row.note = str(error)
            found.append(row)
    return ModelVersions(found)


def _version(versions: Versions, given: int | str) -> int:
    number = str(given).lower().removeprefix("v")
    if not number.isdecimal() or int(number) not in versions.numbers():
        raise InputError(
            f'"{versions.product}" has no version {given}. It has: {", ".join(map(str, versions.numbers())) or "none"}.'
        )
    return int(number)


def compare(root: Path, name: str, given: tuple[int | str, ...]) -> Comparison:
    """Two versions; or one and the champion; or the champion and the newest other."""
    from propensity.training.comparison import common_rows, paired

    layout = Layout(root)
    versions = Versions(layout, layout.product_names((name,))[0])
    numbers = [
        *(_version(versions, each) for each in given),
        versions.require_champion(),
        *reversed(versions.numbers()),
    ]
    if len(numbers := list(dict.fromkeys(numbers))) < 2 or len(given) > 2:
        raise InputError(f'Comparing takes two versions, and "{name}" has: {", ".join(map(str, versions.numbers()))}.')
    first, second = numbers[:2]
    one, other = (files.load_evidence(versions.path(number)) for number in (first, second))
    mine, theirs = common_rows(one.held_out, other.held_out)
    figures = paired(one.held_out.take(mine), other.held_out.probabilities[theirs])
    verdict = "They have too few held-out rows in common to compare."
    if figures:
        better = (
            f"Version {first} is better"
            if figures["low"] > 0
            else f"Version {second} is better"
            if figures["high"] < 0
            else "Neither is clearly better"
        )
        verdict = f"{better}: AUC {figures['roc_auc']:.3f} for version {first} "
        verdict += (
            f"and {figures['other_roc_auc']:.3f} for version {second}, on the same {figures['rows']:,} held-out rows."
        )
    features = [set(evidence.record["shap_importance"]) for evidence in (one, other)]
    return Comparison(
        name, [first, second], verdict, figures, sorted(features[0] - features[1]), sorted(features[1] - features[0])
    )


def promote(root: Path, name: str, given: int | str | None, progress: Callable[[str], None]) -> Promotion:
    """With no version, go back to the champion before this one."""
    layout = Layout(root)
    product, versions = layout.product(name), Versions(layout, name)
    with versions.lock():
        history = versions.history()
        if given is None and len(history) < 2:
            raise InputError(f'"{name}" has had no earlier champion to go back to. See `propensity models list`.')
        changed = history[:-1] if given is None else [*history, _version(versions, given)]
        make_cut_model(
            name, changed[-1], files.load_model(versions.path(changed[-1])), product, layout.company
        )  # it must work
        if changed[-1:] != history[-1:]:
            versions.set_history(changed)
    current_summary(layout, name, progress)
    write_index(layout)
    return Promotion(name, changed[-1], next(reversed(history), None), track(layout, name))
