"""Which contacts open a response window, and which are reminders inside one."""

from functools import partial

import numpy as np
import pyarrow as pa

from propensity.engines.base import Engine


def keep_first_contacts(engine: Engine, contacts: str, window: int) -> str:
    """Of `contacts` (customer, t, day, channel), those that no earlier row's window holds. `window` is in t's units.

    A contact long after the last one always opens a window. Runs of closer ones have to be walked in order.
    """
    spaced = engine.keep(
        "spaced",
        f"SELECT *, t - LAG(t) OVER (PARTITION BY customer ORDER BY t, channel NULLS LAST) AS gap FROM {contacts}",
    )
    close = f"SELECT DISTINCT customer FROM {spaced} WHERE gap <= {window}"
    runs = f"""
        SELECT s.customer, LIST_SORT(ARRAY_AGG(t)) AS times FROM {spaced} AS s
        SEMI JOIN ({close}) AS c ON s.customer = c.customer GROUP BY s.customer"""
    opening = engine.map(
        "opening", runs, partial(_openers, window), pa.schema({"customer": pa.string(), "t": pa.int64()})
    )
    first = engine.keep(
        "first",
        f"""SELECT customer, t, day, channel FROM {spaced} WHERE gap IS NULL OR gap > {window}
        UNION ALL
        SELECT customer, t, day, channel FROM (SELECT * FROM {spaced} WHERE gap > 0 AND gap <= {window}) AS s
        SEMI JOIN {opening} AS o ON s.customer = o.customer AND s.t = o.t""",
    )
    engine.drop(spaced, opening)
    return first


def _openers(window: int, batch: pa.Table) -> pa.Table:
    lists = batch["times"].combine_chunks()
    times = lists.flatten().to_numpy()
    lengths = lists.value_lengths().to_numpy()
    starts = np.cumsum(lengths) - lengths
    opened = times[starts].copy()
    opens = np.zeros(len(times), bool)
    customers = np.arange(len(lengths))
    for place in range(1, lengths.max()):  # every customer's second contact, then every third, and so on
        customers = customers[lengths[customers] > place]
        at = starts[customers] + place
        opens[at] = times[at] > opened[customers] + window
        opened[customers] = np.where(opens[at], times[at], opened[customers])
    return pa.table(
        {"customer": batch["customer"].take(np.repeat(np.arange(len(lengths)), lengths)[opens]), "t": times[opens]}
    )
