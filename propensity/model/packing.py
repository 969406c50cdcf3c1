"""The same model in fewer tables, since scoring takes a fixed time for each."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from propensity.model.ensemble import NEVER, Ensemble
from propensity.model.kernels import CONDITIONS


def packed(ensemble: Ensemble) -> Ensemble:
    """Different trees often ask the same questions. Each leaf moves to the table that lacks the fewest of its own."""
    distinct, conditions = np.unique(ensemble.columns * 256 + ensemble.cuts, return_inverse=True)
    paths, path_of_leaf = np.unique(ensemble.leaf_tables * 256 + ensemble.leaf_asked, return_inverse=True)
    asked = _bits(paths % 256)
    in_paths = conditions.reshape(-1, CONDITIONS)[paths // 256]
    table_of_path, slots = _fill_tables(in_paths, asked, len(distinct))

    tables = np.full((table_of_path.max(initial=0) + 1, CONDITIONS), NEVER)
    tables[table_of_path[np.nonzero(asked)[0]], slots[asked]] = distinct[in_paths[asked]]
    leaves, old_slots = np.nonzero(asked[path_of_leaf])
    new_slots = slots[path_of_leaf[leaves], old_slots]

    def moved(by_slot: NDArray[Any], unasked: float) -> NDArray[Any]:
        values = np.full_like(by_slot, unasked)
        values[leaves, new_slots] = by_slot[leaves, old_slots]
        return values

    return replace(
        ensemble,
        columns=(tables // 256).astype(np.int32),
        cuts=(tables % 256).astype(np.uint8),
        leaf_tables=table_of_path[path_of_leaf],
        leaf_asked=np.packbits(moved(asked[path_of_leaf], False), bitorder="little"),
        leaf_answers=np.packbits(moved(_bits(ensemble.leaf_answers), False), bitorder="little"),
        leaf_shares=moved(ensemble.leaf_shares, 1),
    )


def _bits(values: NDArray[Any]) -> NDArray[np.bool_]:
    return np.unpackbits(values.astype(np.uint8)[:, None], axis=1, bitorder="little") == 1


def _fill_tables(
    conditions: NDArray[np.int64], asked: NDArray[np.bool_], count: int
) -> tuple[NDArray[np.int32], NDArray[np.int8]]:
    """For each path its table, and there the slot of each of its conditions. The longest paths choose first."""
    slot_in = np.full((count, len(conditions)), -1, np.int8)  # by condition and table
    filled = np.zeros(len(conditions), np.int8)
    tables = np.zeros(len(conditions), np.int32)
    slots = np.zeros(conditions.shape, np.int8)
    opened = 0
    for path in np.argsort(-asked.sum(axis=1), kind="stable"):
        wanted = conditions[path, asked[path]]
        lacking = (slot_in[wanted, : opened + 1] < 0).sum(axis=0, dtype=np.int8)
        table = int(np.argmin(np.where(filled[: opened + 1] + lacking <= CONDITIONS, lacking, CONDITIONS + 1)))
        added = wanted[slot_in[wanted, table] < 0]
        slot_in[added, table] = filled[table] + np.arange(len(added))
        filled[table] += len(added)
        opened = max(opened, table + 1)
        tables[path] = table
        slots[path, asked[path]] = slot_in[wanted, table]
    return tables, slots
