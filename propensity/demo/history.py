"""The example telecom's logs: contacts, and the purchases that follow from the true probabilities."""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from propensity.demo.tables import ids
from propensity.demo.world import CHANNELS, EXTRAS, MEDIAN_PRICE, DemoProduct, World
from propensity.tables.export import export

RESPONSE_DAYS = 14
REFUND_SHARE = 0.02


def _moments(days: NDArray[Any], hours: Any) -> pa.Array:
    return pa.array(((days * 24 + hours) * 3600).astype(np.int64), pa.timestamp("s"))


class History:
    """The contacts, purchases and top-ups of the example company, as they build up."""

    def __init__(self, world: World) -> None:
        self.world = world
        self._draw = np.random.default_rng([world.seed, 3])
        self.contacts: list[pa.Table] = []
        self.purchases: list[pa.Table] = []
        self.top_ups: list[pa.Table] = []
        self._bought = {offering.code: np.full(world.size, -(10**6), np.int32) for offering in world.offerings}

    def may_buy(self, offering: DemoProduct, who: Any, day: Any) -> NDArray[np.bool_]:
        lapsed = day - self._bought[offering.code][who] >= (offering.repeat_after_days or 10**5)
        return self.world.present(day, who) & lapsed

    def send(self, offering: DemoProduct, who: NDArray[Any], day: int, channels: NDArray[Any]) -> None:
        columns = {"product": pa.repeat(offering.code, len(who)), "channel": pa.array(CHANNELS).take(channels)}
        self.contacts.append(
            pa.table({"customer_id": ids(who), "sent_at": _moments(np.full(len(who), day), 9), **columns})
        )
        self.decide(offering, who, day, channels)

    def decide(self, offering: DemoProduct, who: NDArray[Any], day: int, channels: NDArray[Any] | None) -> None:
        """Who buys in the two weeks from `day`, after a contact or, with no channels, anyway."""
        buys = self._draw.random(len(who)) < self.world.probability(offering, who, channels)
        buyers = who[buys & self.may_buy(offering, who, day)]
        days = day + np.minimum(self._draw.geometric(0.25, len(buyers)) - 1, RESPONSE_DAYS - 1)
        self._bought[offering.code][buyers] = days
        self._sell(offering.code, buyers, days, offering.price)

    def _sell(self, code: str, who: NDArray[Any], days: NDArray[Any], price: float) -> None:
        columns = {
            "bought_at": _moments(days, self._draw.uniform(10, 22, len(who))),
            "product": pa.repeat(code, len(who)),
        }
        self.purchases.append(pa.table({"customer_id": ids(who), **columns, "amount": np.full(len(who), float(price))}))

    def random_wave(self, day: int, share: float, offerings: list[DemoProduct] | None = None) -> None:
        """Each product goes to a random share of the customers; over the same two weeks the rest may buy anyway."""
        world = self.world
        everyone = np.arange(self.world.size)
        for offering in offerings or world.offerings:
            chosen = (self._draw.random(world.size) < share) & self.may_buy(offering, everyone, day)
            self.send(offering, everyone[chosen], day, self._draw.integers(0, len(CHANNELS), chosen.sum()))
            self.decide(offering, everyone[~chosen], day, None)

    def daily_life(self, first: int, days: int) -> None:
        """Extras, some of them refunded, and top-ups."""
        world = self.world
        for number in range(EXTRAS):
            rates = 0.0005 * days * np.exp(world.extras_appeal[number] @ world.traits)
            who, when = self._events(rates, first, days)
            self._sell(f"extra_{number + 1}", who, when, MEDIAN_PRICE)
            refunded = self._draw.random(len(who)) < REFUND_SHARE
            self._sell(f"extra_{number + 1}", who[refunded], when[refunded] + 2, -MEDIAN_PRICE)
        who, when = self._events(0.02 * days * np.exp(0.4 * world.traits[5]), first, days)
        amounts = 5.0 * np.ceil(np.exp(0.4 * world.signal("spends", who, 1, self._draw) + 0.8))
        self.top_ups.append(
            pa.table(
                {
                    "customer_id": ids(who),
                    "paid_at": _moments(when, self._draw.uniform(7, 23, len(who))),
                    "amount": amounts,
                }
            )
        )

    def _events(self, rates: NDArray[Any], first: int, days: int) -> tuple[NDArray[Any], NDArray[Any]]:
        who = np.repeat(np.arange(len(rates)), self._draw.poisson(rates))
        when = first + self._draw.integers(0, days, len(who))
        present = self.world.present(when, who)
        return who[present], when[present]

    def write(self, root: Path, before: int) -> None:
        """The logs as they stood at the start of a day."""
        end = _moments(np.array([before]), 0)[0]
        for name, tables in {"contacts": self.contacts, "purchases": self.purchases, "top_ups": self.top_ups}.items():
            log = pa.concat_tables(tables)
            export([log.filter(pa.compute.less(log.column(1), end))], root / "data" / f"{name}.parquet")
