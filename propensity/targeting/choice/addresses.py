"""Where customers share an address, one of them keeps that channel: the one whose best offer in it is worth most."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from propensity.campaign.offers import OfferMatrix
from propensity.campaign.plan import Planner
from propensity.engines.base import Engine
from propensity.engines.parts import Parts
from propensity.specs.channels import channel_key
from propensity.specs.errors import InputError
from propensity.targeting.context import RuleContext
from propensity.targeting.rules import PERMITTED, RULE_NAMES, SHARED_ADDRESS

# Where this many customers, and this share of them, would lose the channel, the column holds no addresses.
FEWEST_TO_DOUBT, DOUBTFUL_SHARE = 50, 0.9


def deal_sharers(context: RuleContext, parts: Parts, channels: Sequence[str | None]) -> bool:
    """False if nobody shares one. With `one_per`, sharing within a household is no obstacle: only one is chosen."""
    engine, queries = context.warehouse.engine, []
    keys = [channel_key(channel) for channel in channels]
    for at, rule in context.address_rules.items():
        if (key := channel_key(context.candidates.channels[at])) not in keys:
            continue
        shared = engine.keep(
            "shared",
            f"""SELECT address{at} AS address, COUNT(*) AS customers FROM {context.addresses}
            WHERE address{at} IS NOT NULL GROUP BY address{at} HAVING MIN(unit) <> MAX(unit)""",
        )
        [(losers,)] = engine.rows(f"SELECT CAST(COALESCE(SUM(customers - 1), 0) AS BIGINT) AS n FROM {shared}")
        if losers >= max(FEWEST_TO_DOUBT, DOUBTFUL_SHARE * parts.rows):
            raise InputError(
                f"{rule.where} is taken for the address, and {losers:,} of {parts.rows:,} customers repeat another's. "
                "Name the column that messages go to with `address:`, under the channel's `export:`."
            )
        if losers:
            queries.append(
                f"""SELECT a.position, a.unit, s.address, {keys.index(key)} AS channel
                FROM {context.addresses} AS a JOIN {shared} AS s ON a.address{at} = s.address"""
            )
    if queries:
        parts.spread(engine, "sharers", " UNION ALL ".join(queries))
    return bool(queries)


def write_claims(planner: Planner, part: int, matrix: OfferMatrix) -> None:
    """On a worker: what the address is worth to each sharer whom the rules let through."""
    parts = planner.matrices.parts
    places, sharers = parts.read("sharers", part, ["unit", "address", "channel"])
    if not len(places):
        return
    cells = places, slice(None), sharers["channel"].to_numpy()
    permitted = matrix.permitted[cells]
    is_open = permitted & matrix.inside[cells]
    gains = matrix.gains[cells] * (1 if matrix.spends is None else matrix.spends[places])
    worth = np.where(is_open, gains * np.where(planner.margins > 0, planner.margins, 1), -np.inf)
    claims = sharers.append_column("worth", pa.array(worth.max(axis=1)))
    parts.write("claims", part, claims.filter(permitted.any(axis=1)))


def deal_losers(engine: Engine, parts: Parts) -> None:
    claims = engine.parquet("claims", parts.written("claims"))
    winner = "FIRST_VALUE(unit) OVER (PARTITION BY channel, address ORDER BY worth DESC, position)"
    losers = f"SELECT position, channel FROM (SELECT *, {winner} AS winner FROM {claims}) AS c WHERE unit <> winner"
    parts.spread(engine, "losers", losers)


def close_lost_channels(parts: Parts, part: int, matrix: OfferMatrix) -> None:
    places, losers = parts.read("losers", part)
    if not len(places):
        return
    code, channels = RULE_NAMES.index(SHARED_ADDRESS), losers["channel"].to_numpy()
    matrix.permitted[places, :, channels] = False
    matrix.barriers[places, channels] = code + 1
    permitted, stages = matrix.permitted[places], matrix.stages[places]
    remaining = np.where(permitted.any(axis=2), PERMITTED + (permitted & matrix.inside[places]).any(axis=2), code)
    matrix.stages[places] = np.minimum(stages, remaining)
