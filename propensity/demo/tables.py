"""The example telecom's customer list and feature tables, published as its specs say."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from propensity.demo.world import CHANNELS, FIRST_DAY, World
from propensity.tables.export import export
from propensity.tables.threads import in_threads
from propensity.warehouse.logs import day_date

FIRST_ID = 10_000_001
TARIFFS = pa.array(["prepaid", "basic", "plus", "unlimited"])
AREAS = pa.array(["village", "town", "suburb", "city"])


def ids(who: Any) -> pa.Array:
    return pa.array(np.asarray(who, np.int64) + FIRST_ID)


def write_customers(world: World, root: Path) -> None:
    everyone = np.arange(world.size)
    table = {
        "customer_id": ids(everyone),
        "joined_on": pa.array(world.joined.astype(np.int32)).cast(pa.date32()),
        "left_on": pa.array(world.left.astype(np.int32), mask=world.left > FIRST_DAY + 3000).cast(pa.date32()),
        "age": pa.array(world.age, mask=everyone % 97 == 0),
        "has_phone": world.has_phone,
        "has_app": world.has_app,
        "phone": pc.if_else(
            world.has_phone, pc.binary_join_element_wise("+999", ids(everyone).cast(pa.string()), ""), None
        ),
    }
    export([pa.table(table)], root / "data" / "customers.parquet")
    draw = np.random.default_rng([world.seed, 4])
    refusing = everyone[draw.random(world.size) < 0.04]
    channels = pa.array([*CHANNELS, None]).take(draw.integers(0, len(CHANNELS) + 1, len(refusing)))
    export([pa.table({"customer_id": ids(refusing), "channel": channels})], root / "data" / "opt_outs.csv")


def write_snapshots(world: World, root: Path, days: Iterable[int]) -> None:
    """The partitions dated on these days."""

    def write(day: int) -> None:
        dated = day_date(day)
        who = np.flatnonzero(world.present(day))
        draw = np.random.default_rng([world.seed, 1, day])

        def shown(trait: str, noise: float) -> Any:
            return world.signal(trait, who, noise, draw)

        def publish(folder: str, **columns: Any) -> None:
            export([pa.table({"customer_id": ids(who), **columns})], root / "data" / folder / "part.parquet")

        publish(
            f"usage/day={dated}",
            data_gb=np.exp(0.8 * shown("streams", 0.6) + 1).round(1),
            days_abroad=np.clip(1.5 * shown("travels", 0.5) - 0.5, 0, 7).astype(np.int8),
            call_minutes=np.exp(0.4 * shown("spends", 2) + 3.5).astype(np.int16),
        )
        if dated.weekday() == 6:
            publish(
                f"app/week={dated}",
                app_sessions=(np.exp(0.7 * shown("uses_app", 0.5) + 1) * world.has_app[who]).astype(np.int16),
                map_opens=np.exp(0.9 * shown("drives", 0.7)).astype(np.int16),
                articles_read=np.exp(0.8 * shown("reads", 1.5) + 0.5).astype(np.int16),
            )
        if dated.day == 1:
            steady = np.random.default_rng([world.seed, 2]).standard_normal((2, world.size))[:, who]
            publish(
                f"profile/month={dated:%Y-%m}",
                tariff=TARIFFS.take(np.digitize(world.traits[5, who] + 0.7 * steady[0], [-0.8, 0.2, 1.2])),
                area=AREAS.take(np.digitize(0.4 * world.traits[2, who] + steady[1], [-1, 0, 0.7])),
                age_band=world.age[who] // 10 * 10,
                tenure_months=((day - world.joined[who]) // 30).astype(np.int16),
                monthly_bill=np.exp(0.35 * shown("spends", 0.4) + 3.1).round(2),
            )

    list(in_threads(write, days))
