"""The example telecom's customers, and the true laws of what they buy."""

from dataclasses import dataclass
from datetime import date
from typing import Any

import numpy as np
from numpy.typing import NDArray

from propensity.evaluation.ranking import Floats, expit
from propensity.warehouse.logs import day_number

FIRST_DAY = day_number(date(2025, 7, 1))
CHANNELS = ("sms", "push", "email")
TRAITS = ("travels", "streams", "drives", "reads", "uses_app", "spends")
# Bought with no prompting. They are never promoted, but show a customer's tastes.
EXTRAS = 24
MEDIAN_PRICE = 8.0


@dataclass(frozen=True)
class DemoProduct:
    """One of the example company's products, and the true law of who buys it."""

    code: str
    appeal: Floats  # of each trait, in log odds
    base: float
    price: float
    repeat_after_days: int | None  # None: bought once


class World:
    """Hidden traits drive both what the tables show and what people buy, so every true probability is known."""

    def __init__(self, customers: int, products: int = 4, seed: int = 0) -> None:
        draw = np.random.default_rng([seed, 0])
        self.size = customers
        self.seed = seed
        self.traits = draw.standard_normal((len(TRAITS), customers), np.float32)
        self.age = np.clip(draw.normal(42, 15, customers) - 4 * self.traits[1], 14, 90).astype(np.int16)
        self.joined = (
            np.where(
                draw.random(customers) < 0.85, -draw.integers(1, 3000, customers), draw.integers(0, 240, customers)
            )
            + FIRST_DAY
        )
        self.left = np.where(
            draw.random(customers) < 0.05, np.maximum(self.joined, FIRST_DAY) + draw.integers(30, 400, customers), 10**6
        )
        self.has_phone = draw.random(customers) < 0.95
        self.has_app = self.traits[4] > -0.8
        laws = np.random.default_rng(1)
        self.offerings = [
            DemoProduct("roaming", np.array([1.5, 0, 0, 0, 0.2, 0.4]), -4.6, 15, 30),
            DemoProduct("video", np.array([0, 1.4, 0, -0.2, 0.3, 0.5]), -4.9, 10, None),
            DemoProduct("parking", np.array([0.2, 0, 1.6, 0, 0.4, 0]), -4.8, 20, 30),
            DemoProduct("books", np.array([0, 0.3, 0, 1.6, 0.2, 0.2]), -4.9, 7, None),
            *(
                DemoProduct(f"offer_{number}", laws.normal(0, 0.55, len(TRAITS)), laws.uniform(-5.2, -4), 10, 30)
                for number in range(5, products + 1)
            ),
        ][:products]
        self.extras_appeal = np.eye(len(TRAITS))[np.arange(EXTRAS) % 4] + laws.normal(0, 0.2, (EXTRAS, len(TRAITS)))

    def present(self, day: Any, who: Any = slice(None)) -> NDArray[np.bool_]:
        return (self.joined[who] <= day) & (day < self.left[who])

    def probability(self, offering: DemoProduct, who: Any, channel: Any) -> Floats:
        """Of buying within two weeks of a contact in that channel; with None for the channel, of buying anyway."""
        interest = offering.base + offering.appeal @ self.traits[:, who]
        if channel is None:
            return expit(interest - 2.0)
        by_channel = np.stack(
            [np.full(len(interest), 0.4), 0.5 * self.traits[4, who] - 0.2, 0.02 * (self.age[who] - 42) - 0.6]
        )
        return expit(interest + by_channel[channel, np.arange(len(interest))])

    def signal(self, trait: str, who: Any, noise: float, draw: np.random.Generator) -> Floats:
        """What a table shows of a trait."""
        values = self.traits[TRAITS.index(trait), who]
        return values + noise * draw.standard_normal(len(values), np.float32)
