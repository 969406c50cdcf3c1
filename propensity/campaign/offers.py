"""Every customer, product and channel of a campaign, with its probability and whether it may be offered."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, fields

import numpy as np
from numpy.typing import NDArray

from propensity.engines.parts import Parts
from propensity.evaluation.ranking import Floats


@dataclass(frozen=True)
class OfferMatrix:
    """One part of the customers."""

    # By customer, product and channel.
    probabilities: Floats  # NaN where there is no score
    uplifts: Floats | None  # measured, or by a save rate; the probabilities of a product that has neither
    inside: NDArray[np.bool_]  # the cutoff
    permitted: NDArray[np.bool_]  # no rule stops it
    # By customer and product.
    stages: NDArray[np.int8]  # the furthest that any channel got
    in_audience: NDArray[np.bool_]  # the product is for them, whether or not they may be contacted
    spends: Floats | None  # 1 for a product whose margin is on a sale
    # By customer and channel: what stands in its way, whatever the product.
    barriers: NDArray[np.int8]
    # By product and channel: how the product's model numbers that channel.
    model_channels: NDArray[np.int32]

    @property
    def gains(self) -> Floats:
        return self.probabilities if self.uplifts is None else self.uplifts


def in_margin_units(gains: Floats, spends: Floats | None) -> Floats:
    """What a product's margin is earned on: sales, or spend."""
    return gains if spends is None else gains * spends[:, :, None]


@dataclass(frozen=True)
class OfferMatrices:
    """A matrix for each part. Customers are in the order of a hash of their id, so that ties fall at random."""

    parts: Parts
    products: list[str]
    channels: list[str | None]
    stages: list[str]  # their names; the last is that of an offer that could be chosen
    # Places among the products.
    with_uplifts: Sequence[int] = ()
    with_spends: Sequence[int] = ()

    @property
    def cells(self) -> tuple[int, int]:
        return len(self.products), len(self.channels)

    def blank(self, customers: int) -> OfferMatrix:
        shape = customers, *self.cells
        return OfferMatrix(
            probabilities=np.full(shape, np.nan),
            uplifts=np.full(shape, np.nan) if self.with_uplifts else None,
            inside=np.zeros(shape, bool),
            permitted=np.zeros(shape, bool),
            stages=np.zeros(shape[:2], np.int8),
            in_audience=np.zeros(shape[:2], bool),
            spends=np.ones(shape[:2]) if self.with_spends else None,
            barriers=np.zeros((customers, len(self.channels)), np.int8),
            model_channels=np.zeros(self.cells, np.int32),
        )

    def save(self, part: int, matrix: OfferMatrix, only: Collection[str] = ()) -> None:
        arrays = {name: getattr(matrix, name) for name in only} or vars(matrix)
        self.parts.save(part, {name: array for name, array in arrays.items() if array is not None})

    def load(self, part: int) -> OfferMatrix:
        names = [field.name for field in fields(OfferMatrix) if field.name not in ("uplifts", "spends")]
        uplifts = self.parts.load(part, "uplifts") if self.with_uplifts else None
        arrays = {name: self.parts.load(part, name) for name in names}
        return OfferMatrix(uplifts=uplifts, spends=self.load_spends(part), **arrays)

    def load_gains(self, part: int) -> Floats:
        return self.parts.load(part, "uplifts" if self.with_uplifts else "probabilities")

    def load_spends(self, part: int) -> Floats | None:
        return self.parts.load(part, "spends") if self.with_spends else None
