"""`cf evaluate`: each method fitted on some events and judged on the others."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from os import PathLike
from pathlib import Path

import numpy as np

from propensity.affinity import quality, splits
from propensity.affinity.commands.request import Request
from propensity.affinity.commands.results import Evaluation
from propensity.affinity.interactions import Interactions
from propensity.specs.errors import InputError
from propensity.specs.fields import parse_day

RATING_METHODS = ["means", "item-knn", "mf", "fm"]
RANKING_METHODS = ["popular", "item-knn", "als", "ease"]
LATEST_SHARE = 0.2


@dataclass(frozen=True)
class Holdout:
    """Which events are tested on: another file, each fold in turn, or the latest."""

    test: str | PathLike[str] | None
    folds: int | None
    test_from: str | date | None

    def check(self, request: Request) -> None:
        given = sum(choice is not None for choice in (self.test, self.folds, self.test_from))
        if given > 1 or not (self.test or self.folds is not None or request.reading.time):
            raise InputError(
                "Say in one way what to test on: --test FILE, --folds N, or --time COLUMN for the latest events "
                "(with --test-from DATE to say where they start)."
            )
        if self.folds is not None and self.folds < 2:
            raise InputError(f"--folds is {self.folds}. Ask for 2 or more; 5 is usual.")

    def title(self) -> str:
        if self.test or self.folds:
            return str(self.test or f"{self.folds} folds")
        return f"events from {parse_day(self.test_from)}" if self.test_from else f"the latest {LATEST_SHARE:.0%}"

    def parts(self, request: Request) -> Iterator[tuple[Interactions, Interactions]]:
        """Pairs of training and test events."""
        events = request.data.events
        if self.test:
            yield events, request.data.test_events(Path(self.test))
        elif self.folds:
            fold_of = splits.folds(events, self.folds, request.seed)
            if fold_of.max() < self.folds - 1:
                raise InputError(f"{request.train}: has fewer pairs than the {self.folds} folds. Ask for fewer folds.")
            yield from ((events.take(fold_of != fold), events.take(fold_of == fold)) for fold in range(self.folds))
        else:
            assert events.times is not None
            if self.test_from:
                late = events.times >= (parse_day(self.test_from) - date(1970, 1, 1)).days
            else:
                late = splits.latest(events.times, LATEST_SHARE)
            if late.all() or not late.any():
                raise InputError(
                    f"{request.train}: testing on {self.title()} leaves nothing to {'train' if late.any() else 'test'} "
                    f'on. Choose a --test-from among the dates in "{request.reading.time}", or use --folds.'
                )
            yield events.take(~late), events.take(late)


def evaluate(request: Request, holdout: Holdout) -> Evaluation:
    holdout.check(request)
    title = holdout.title()
    tested = 0
    runs: dict[str, list[dict[str, float]]] = {name: [] for name in request.names(RATING_METHODS, RANKING_METHODS)}
    for train, test in holdout.parts(request):
        if test.ratings is None and not len(quality.new_items(test, train.owned())[0]):
            raise InputError(
                f"{title}: every tested item is one that its user already has, and those are never recommended. "
                "Test on events that training lacks."
            )
        for name, figures in runs.items():
            request.progress(f"fitting {name}" + (f", fold {len(figures) + 1}" if holdout.folds else ""))
            figures.append(_judged(request, name, train, test))
        tested += len(test)
    methods = {name: _means(figures) for name, figures in runs.items()}
    events = request.data.events
    return Evaluation(methods, title, *events.shape, len(events), tested, request.notes)


def _means(folds: list[dict[str, float]]) -> dict[str, float]:
    return {figure: float(np.mean([fold[figure] for fold in folds])) for figure in folds[0]}


def _judged(request: Request, name: str, train: Interactions, test: Interactions) -> dict[str, float]:
    method = request.unfitted(name, rates=True)
    started = time.perf_counter()
    judge = quality.ranking_quality if test.ratings is None else quality.rating_errors
    return judge(method.fit(train), test) | {"seconds": time.perf_counter() - started}
