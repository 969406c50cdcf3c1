"""A softmax network over a user's history and the attributes of users and items.

Training ends by working out every user's vector, so a saved model scores without torch.
"""

from dataclasses import replace
from typing import Self

import numpy as np
from pydantic import Field
from scipy import sparse
from threadpoolctl import threadpool_limits

from propensity.affinity.base import Settings
from propensity.affinity.interactions import Array, Floats, Interactions, Matrix, resized
from propensity.affinity.methods.factors import FactorModel
from propensity.tables.threads import cores

FEWEST_STEPS, MOST_STEPS = 150, 5000
EVENTS_PER_STEP = 200
START_SIZE = 0.05


class NeuralSettings(Settings):
    """The settings of `neural`."""

    factors: int = Field(64, ge=1, le=1000)
    candidates: int = Field(2000, ge=10, description="A larger catalogue is sampled down to this many at each step.")
    learning_rate: float = Field(0.005, gt=0, le=1)
    steps: int | None = Field(None, ge=1, description="Left out, it grows with the number of events.")


class Neural(FactorModel):
    """Factors from a network, which can go on learning from new events."""

    Options = NeuralSettings
    uses_attributes = True

    def _fit(self, events: Interactions) -> None:
        self.weights: dict[str, Floats] = {}
        self._train(events, np.flatnonzero(np.diff(self.owned.indptr)), self.owned.nnz)

    def update(self, batch: Interactions) -> Self:
        """Learn from further events without starting again. The shape may have grown; old codes keep their meaning.

        Attributes are those of the batch, in the same columns as before, or else those already known.
        """
        if not hasattr(self, "weights"):
            return self.fit(batch)
        if any(new < old - 1 for new, old in zip(batch.shape, self.owned.shape, strict=True)):
            raise ValueError(f"a batch of shape {batch.shape} is smaller than what was fitted")
        user_features = self.attributes[0] if batch.user_features is None else batch.user_features
        item_features = self.attributes[1] if batch.item_features is None else batch.item_features
        events = replace(batch, user_features=user_features, item_features=item_features).with_blanks()
        earlier = np.flatnonzero(np.diff(self.owned.indptr))
        self._remember(events, events.owned().maximum(resized(self.owned, *events.shape)))
        # As many earlier users are rehearsed as there are new ones, or the network would forget them.
        changed = np.unique(events.users)
        rehearsed = np.random.default_rng(self.seed).choice(earlier, max(len(changed), 1))
        with threadpool_limits(cores()):
            self._train(events, np.concatenate([changed, rehearsed]), len(events))
        return self

    def _train(self, events: Interactions, users: Array, new_events: int) -> None:
        from propensity.affinity.methods.network import Network

        settings = self.settings
        self.attributes = (
            _or_none(events.user_features, events.shape[0]),
            _or_none(events.item_features, events.shape[1]),
        )
        self._grow(events.shape[1])
        network = Network(self.weights, self.owned, self.attributes, self.seed)
        steps = settings.steps or int(np.clip(new_events / EVENTS_PER_STEP, FEWEST_STEPS, MOST_STEPS))
        network.train(users, steps, settings.learning_rate, settings.candidates)
        self.weights = network.weights()
        self._keep(*network.factors(settings.candidates))

    def _grow(self, items: int) -> None:
        """Add weights for whatever is new. Those of items and attributes start at 0 unless they are inputs."""
        width = self.settings.factors
        draw = np.random.default_rng(self.seed)
        user_columns, item_columns = (attributes.shape[1] for attributes in self.attributes)
        inputs = {"history": items, "user": user_columns, "inner": width}
        # These names are in saved files. "own" holds each item's vector apart from its attributes.
        for name, rows in (inputs | {"own": items, "item": item_columns, "outer": width, "offset": 1}).items():
            old = self.weights.get(name, np.zeros((0, width), np.float32))
            new = draw.standard_normal((rows - len(old), width), np.float32) * (START_SIZE if name in inputs else 0)
            self.weights[name] = np.vstack([old, new])

    def _link(self, raw: Floats) -> Floats:
        return np.exp(np.minimum(raw, 0))


def _or_none(attributes: Matrix | None, rows: int) -> Matrix:
    """One column that nobody has, where there are no attributes."""
    return sparse.csr_array((rows, 1), dtype=np.float32) if attributes is None else attributes
