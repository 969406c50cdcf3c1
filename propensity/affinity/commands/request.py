"""What the `cf` commands share: checked arguments, the training events, and fitted methods."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from pathlib import Path

from propensity.affinity.base import Method
from propensity.affinity.commands.event_file import Reading
from propensity.affinity.commands.training_data import TrainingData
from propensity.affinity.methods import make_method
from propensity.specs.errors import InputError
from propensity.specs.loading import validate


class Request:
    """One command's arguments. The events are read only when first asked for, so a wrong argument is reported at once."""

    def __init__(
        self,
        train: Path,
        reading: Mapping[str, object],
        methods: Sequence[str],
        seed: int,
        progress: Callable[[str], None],
    ) -> None:
        self.train = train
        self.seed = seed
        self.progress = progress
        self.reading = validate(Reading, dict(reading), "cf")
        if not 0 <= seed < 2**31:
            raise InputError(f"--seed is {seed}. Give a whole number from 0 to {2**31 - 1:,}.")
        self._named = list(dict.fromkeys(methods))
        for name in self._named:
            make_method(name)

    @cached_property
    def data(self) -> TrainingData:
        self.progress(f"reading {self.train}")
        return TrainingData(self.train, self.reading)

    @property
    def notes(self) -> list[str]:
        return list(dict.fromkeys(self.data.notes))

    def names(self, for_ratings: list[str], otherwise: list[str]) -> list[str]:
        """The methods that were asked for, or the command's own choice."""
        return self._named or (for_ratings if self.reading.rating else otherwise)

    def unfitted(self, name: str, *, rates: bool) -> Method:
        """With `rates`, the scores must be ratings if there are any, even from a method that only ranks."""
        method = make_method(name, self.seed)
        if not self.reading.rating or method.predicts_ratings:
            return method
        if not rates:
            self.data.notes.append(f"{name} ignores ratings: every row counts as interest in its item.")
            return method
        self.data.notes.append(
            f"{name} ranks items and ignores ratings, so its scores were blended with `means` to predict them. "
            "Leave out --rating to see how well it ranks."
        )
        return make_method("blend", self.seed, members=f"means+{name}", round=method.settings.round)

    def fitted(self, name: str, *, rates: bool = False) -> Method:
        events = self.data.events
        self.progress(f"fitting {name}")
        return self.unfitted(name, rates=rates).fit(events)

    @property
    def inputs(self) -> list[Path | None]:
        return [self.train, self.reading.users, self.reading.items]


def check_top(top: int, least: int = 1) -> None:
    if top < least:
        raise InputError(f"--top is {top}. Ask for {least} or more.")
