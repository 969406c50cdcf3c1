"""`models`: list, compare, promote and roll back."""

from collections.abc import Callable
from pathlib import Path

from propensity.api.results import Comparison, ModelVersions, Promotion
from propensity.registry.catalogue import compare_versions, describe_version, pair_to_compare
from propensity.registry.promotion import choose_champion
from propensity.registry.publish import refresh_report
from propensity.reporting.pages import write_index
from propensity.store.layout import Layout
from propensity.store.models import Versions
from propensity.tracking.runs import track


def list_models(root: Path, wanted: tuple[str, ...]) -> ModelVersions:
    layout = Layout(root)
    rows = []
    for name in layout.product_names(wanted):
        versions = Versions(layout, name)
        rows += [describe_version(versions, number) for number in versions.numbers()]
    return ModelVersions(rows)


def compare(root: Path, name: str, given: tuple[int | str, ...]) -> Comparison:
    layout = Layout(root)
    versions = Versions(layout, layout.product_names((name,))[0])
    return compare_versions(versions, *pair_to_compare(versions, given))


def promote(root: Path, name: str, given: int | str | None, progress: Callable[[str], None]) -> Promotion:
    """With no version, go back to the champion before this one."""
    layout = Layout(root)
    champion, previous = choose_champion(layout, name, given)
    refresh_report(layout, name, progress)
    write_index(layout)
    return Promotion(name, champion, previous, track(layout, name))
