"""Whose each row of a labelled table is, and which of that customer's rows, whatever the order of the file."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from propensity.tables import codes

# Up to this many identical rows, or a thousandth of the table, may be one customer exported again and again.
MOST_COPIES = 20


def customer_numbers(keys: pa.Array) -> NDArray[np.int64]:
    """Counted from 0, with no gaps. A row with no id is a customer of its own."""
    encoded = keys.dictionary_encode()
    numbers = np.array(encoded.indices.fill_null(-1), np.int64)
    numbers[numbers < 0] = len(encoded.dictionary) + np.arange(keys.null_count)
    return numbers


def keyed_rows(
    ids: pa.Array | None, digests: NDArray[np.uint64] | None, labels: NDArray[np.bool_], times: NDArray[Any] | None
) -> pa.Table:
    """Position, customer, within, label and, with `times`, day. No `digests` are needed if each row has its own id."""
    keys = None if ids is None else codes.plain(ids).cast(pa.string())
    within = np.zeros(len(labels), np.int64)
    if digests is not None:
        order = (labels, digests) if times is None else (labels, digests, times)
        if keys is None:
            keys = _stand_ins(digests, order)
        elif keys.null_count:
            keys = pc.coalesce(keys, _stand_ins(digests, order))
        within, _ = _number_within(keys.dictionary_encode().indices.to_numpy(), order)
    columns = {"position": np.arange(len(labels)), "customer": keys, "within": within, "label": labels}
    return pa.table(columns if times is None else columns | {"day": times})


def _stand_ins(digests: NDArray[np.uint64], order: tuple[NDArray[Any], ...]) -> pa.Array:
    """What serves each row for an id."""
    keys = pa.array(digests).cast(pa.string())
    copy, copies = _number_within(digests, order)
    # Many identical rows are many customers who look alike. Kept together, they would skew every split.
    alike = copies > max(MOST_COPIES, len(digests) // 1000)
    if not alike.any():
        return keys
    return pc.if_else(alike, pc.binary_join_element_wise(keys, pa.array(copy).cast(pa.string()), "#"), keys)


def _number_within(groups: NDArray[Any], by: tuple[NDArray[Any], ...]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Each row's place in its group, and the size of that group."""
    _, group, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    places = np.zeros(len(groups), np.int64)
    if len(sizes) < len(groups):
        order = np.lexsort((*by, group))
        places[order] = np.arange(len(groups)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    return places, sizes[group]
