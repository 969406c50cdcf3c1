"""Collaborative filtering on its own: files in, figures or files out, and no workspace.

Every function takes the file of events and, as keywords, what its columns mean: `user` and `item`, and optionally
`rating`, `time` and `weight`; files of attributes as `users` and `items`; and `separator`, `decimal`, `encoding`,
`date_format` and `sheet`. Each raises `InputError` when the input is at fault.
"""

from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING

from propensity.affinity.commands.results import Evaluation, Neighbours, Written
from propensity.api.workspace import AnyPath, Names, Progress

__all__ = ["Evaluation", "Neighbours", "Written", "evaluate", "item_map", "predict", "recommend", "similar"]

if TYPE_CHECKING:
    from propensity.affinity.commands.request import Request


def _request(
    train: AnyPath, reading: dict[str, AnyPath | None], methods: Names, seed: int, progress: Progress
) -> Request:
    from propensity.affinity.commands.request import Request

    return Request(Path(train), reading, _listed(methods), seed, progress)


def _listed(names: Names) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def _path(path: AnyPath | None) -> Path | None:
    return Path(path) if path else None


def _quiet(stage: str) -> None:
    pass


def evaluate(
    train: AnyPath,
    *,
    test: AnyPath | None = None,
    folds: int | None = None,
    test_from: str | date | None = None,
    methods: Names = (),
    seed: int = 0,
    progress: Progress = _quiet,
    **reading: AnyPath | None,
) -> Evaluation:
    """Compare methods on a test file, in k folds, or on the events from a date; else on the latest fifth."""
    from propensity.affinity.commands.evaluate import Holdout, evaluate

    return evaluate(_request(train, reading, methods, seed, progress), Holdout(test, folds, test_from))


def predict(
    train: AnyPath,
    *,
    pairs: AnyPath,
    out: AnyPath,
    methods: Names = (),
    seed: int = 0,
    progress: Progress = _quiet,
    **reading: AnyPath | None,
) -> Written:
    """Write a prediction for each row of `pairs`, in its order. Several methods give a column each."""
    from propensity.affinity.commands.lists import predict

    return predict(_request(train, reading, methods, seed, progress), Path(pairs), Path(out))


def recommend(
    train: AnyPath,
    *,
    out: AnyPath,
    top: int = 10,
    for_users: AnyPath | None = None,
    method: str | None = None,
    seed: int = 0,
    progress: Progress = _quiet,
    **reading: AnyPath | None,
) -> Written:
    """Write the best items that each user does not have: for the users in the file `for_users`, or for all."""
    from propensity.affinity.commands.lists import recommend

    return recommend(_request(train, reading, method or (), seed, progress), _path(for_users), top, Path(out))


def similar(
    train: AnyPath,
    *,
    to: Names = (),
    top: int = 10,
    metric: str = "cosine",
    out: AnyPath | None = None,
    method: str | None = None,
    seed: int = 0,
    progress: Progress = _quiet,
    **reading: AnyPath | None,
) -> Neighbours:
    """The nearest items, by `cosine` or `dot`, to those in `to` or to every item."""
    from propensity.affinity.commands.lists import similar

    return similar(_request(train, reading, method or (), seed, progress), _listed(to), top, metric, _path(out))


def item_map(
    train: AnyPath,
    *,
    out: AnyPath,
    category: str | None = None,
    label: str | None = None,
    top: int = 2000,
    method: str | None = None,
    seed: int = 0,
    progress: Progress = _quiet,
    **reading: AnyPath | None,
) -> Written:
    """Write a page that maps the `top` most popular items. `category` and `label` are columns of `items`."""
    from propensity.affinity.commands.item_map import lay_out
    from propensity.reporting.item_map import write_item_map

    page = Path(out)
    items = lay_out(_request(train, reading, method or (), seed, progress), category, label, top, page)
    write_item_map(page, items)
    return Written(page.absolute(), len(items.points), [items.method], items.notes)
