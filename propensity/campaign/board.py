"""Every customer, product and channel of a campaign, with its probability and whatever stands in its way."""

from abc import ABC, abstractmethod
from collections import Counter
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from propensity.audience.consent import BARRIERS, PERMITTED
from propensity.audience.standing import CANDIDATE, NOT_ELIGIBLE, OWNER
from propensity.campaign.partitions import part_size
from propensity.engines.base import Engine
from propensity.engines.parts import Parts
from propensity.evaluation.ranking import Floats

# How far a customer got with a product. Each stage is past all those before it.
STAGES = ("not eligible", "owns it already", "no score", *BARRIERS.values(), "outside the cutoff", "could be chosen")
NO_SCORE, OUTSIDE, OPEN = 2, len(STAGES) - 2, len(STAGES) - 1


@dataclass(frozen=True)
class Board:
    """One part of the customers. Arrays are by customer, product and channel."""

    probabilities: Floats  # NaN where there is no score
    inside: NDArray[np.bool_]
    standing: NDArray[np.int8]
    uplifts: Floats | None

    @property
    def gains(self) -> Floats:
        return self.probabilities if self.uplifts is None else self.uplifts

    def scored(self) -> NDArray[np.bool_]:
        """The offers of a product to those whom it is for."""
        return ~np.isnan(self.probabilities) & (self.standing == CANDIDATE)[:, :, None]

    def stages(self, barriers: NDArray[np.int8]) -> NDArray[np.int8]:
        """For each customer and product, the furthest stage that any channel reached."""
        furthest = np.full(self.standing.shape, NO_SCORE, np.int8)
        for channel, barrier in enumerate(barriers.T):
            reached = np.where(barrier == PERMITTED, OUTSIDE, NO_SCORE + barrier).astype(np.int8)[:, None]
            reached = reached + ((reached == OUTSIDE) & self.inside[:, :, channel])
            np.maximum(furthest, reached, out=furthest, where=~np.isnan(self.probabilities[:, :, channel]))
        furthest[self.standing == NOT_ELIGIBLE], furthest[self.standing == OWNER] = 0, 1
        return furthest


@dataclass(frozen=True)
class Boards:
    """A board for each part. Customers are in the order of a hash of their id, so that ties fall at random."""

    parts: Parts
    everyone: str  # a relation of `customer`, `day` and `position`
    products: list[str]
    channels: list[str | None]
    has_uplifts: bool

    @classmethod
    def of(cls, engine: Engine, everyone: str, products: list[str], channels: list[str | None], uplifts: bool) -> Self:
        parts = Parts(engine.folder("campaign"), engine.count(everyone), part_size(len(products) * len(channels)))
        return cls(parts, everyone, products, channels, uplifts)

    @property
    def cells(self) -> tuple[int, int]:
        return len(self.products), len(self.channels)

    def spread_standing(self, engine: Engine, product: int, relation: str) -> None:
        barred = f"SELECT position, standing FROM {relation} WHERE standing <> {CANDIDATE}"
        self.parts.spread(engine, f"standing{product}", barred)

    def blank(self, part: int) -> Board:
        shape = len(self.parts.span(part)), *self.cells
        standing = np.full(shape[:2], CANDIDATE, np.int8)
        for product in range(len(self.products)):
            rows, found = self.parts.read(f"standing{product}", part)
            if len(rows):
                standing[rows, product] = found["standing"].to_numpy()
        uplifts = np.full(shape, np.nan) if self.has_uplifts else None
        return Board(np.full(shape, np.nan), np.zeros(shape, bool), standing, uplifts)

    def save(self, part: int, board: Board) -> None:
        self.parts.save(part, {name: array for name, array in vars(board).items() if array is not None})

    def load(self, part: int) -> Board:
        probabilities, inside, standing = (
            self.parts.load(part, name) for name in ("probabilities", "inside", "standing")
        )
        return Board(probabilities, inside, standing, self.parts.load(part, "uplifts") if self.has_uplifts else None)


class Scorer(ABC):
    """Where a campaign's probabilities come from. It is sent to the workers."""

    boards: Boards

    @abstractmethod
    def fill(self, part: int) -> Counter[Any]:
        """Save the part's board, and count whatever `conclude` needs."""

    @abstractmethod
    def conclude(self, engine: Engine, counts: Counter[Any]) -> list[str]:
        """Once every part is filled. Returns notes for the analyst."""

    def reasons(self, part: int, customers: NDArray[Any], products: NDArray[Any], channels: NDArray[Any]) -> pa.Array:
        return pa.repeat(pa.scalar("", pa.string()), len(customers))
