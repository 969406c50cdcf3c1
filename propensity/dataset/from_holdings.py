"""Training rows from a table of who owns what: hide one owned product, and ask whether it was this one."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from propensity.audience.draws import draws
from propensity.dataset.from_table import TableRows
from propensity.dataset.sample import Holders, NextCustomers
from propensity.specs.errors import InputError, listing
from propensity.specs.product import Product
from propensity.tables import codes
from propensity.tables.columns import StoredColumns
from propensity.tables.table import name_key

AFFINITY = "affinity_ease"
MOST_HOLDERS = 10_000  # of each kind


def mixed(flags: list[NDArray[Any]], weights: list[float]) -> pa.Array:
    """One flag, with empty as no; or a weighted sum of several, unknown for someone who has none of them."""
    owned = np.array([flag > 0 for flag in flags])
    total = sum(np.float32(weight) * has_it for weight, has_it in zip(weights, owned, strict=True))
    return pa.array(total, pa.float32(), mask=~owned.any(axis=0) if len(flags) > 1 else None)


def _owners(table: TableRows, name: str, where: str) -> NDArray[np.bool_]:
    if table.kinds[name] in ("number", "flag"):
        return np.asarray(table.features[name].to_numpy() > 0)
    words = codes.code_keys(table.features[name])  # such as S and N, which elsewhere are categories
    if not pc.all(codes.is_among(words.drop_null(), codes.YES + codes.NO)).as_py():
        raise InputError(f'{where}: the column "{name}" of `holdings:` should hold only 0 and 1, or yes and no.')
    return np.asarray(codes.is_among(words, codes.YES))


def check_one_row_each(table: TableRows, file: str) -> None:
    """From several rows, nobody can tell what a customer owns now, and an earlier one would count them a non-owner."""
    if table.roles.id is None:
        return
    repeated = pc.unique(table.ids.column(0).filter(pc.greater(table.rows["within"], 0))).drop_null()
    if len(repeated):
        raise InputError(
            f"{file}: `holdings:` needs one row for each customer, but {len(repeated):,} have several rows, such as "
            f"{listing(map(str, repeated[:3].to_pylist()))}. Keep the latest, with a line under `holdings:` such as "
            "`where: \"month = '2026-03-01'\"`."
        )


def hide_one(table: TableRows, others: list[str], product: Product, where: str) -> TableRows:
    """An owner gives one row, with this product hidden. Anyone else gives a row for each product that they own."""
    wanted = {name_key(name) for name in others}
    flags = [name for name in table.kinds if name_key(name) in wanted]
    owned = np.array([_owners(table, name, where) for name in flags]).reshape(len(flags), len(table.rows))
    owners = table.rows["label"].to_numpy()
    keys = table.rows["customer"]
    hidden, rows = np.nonzero(np.vstack([owned & ~owners, owners]))
    visible = owned[:, rows] & (np.arange(len(flags))[:, None] != hidden)
    labels = owners[rows]
    within = table.rows["within"].to_numpy()[rows] * (len(flags) + 1) + hidden
    chances = draws(pc.binary_join_element_wise(keys.take(rows), pa.array(within).cast(pa.string()), ":"), "balance")
    kept = chances < _keep_rates(visible.sum(axis=0), labels)
    rows = rows[kept]
    visible = visible[:, kept]

    mixes = {name: {name: 1.0} for name in flags}
    trains = draws(keys, "test") >= product.split.test_size
    if product.affinity != ["none"] and len(flags) > 1:
        mixes[AFFINITY] = dict(zip(flags, _ease_weights(np.vstack([owned, owners])[:, trains]), strict=True))

    def features_of(rows: NDArray[np.int64], visible: NDArray[np.bool_]) -> Iterator[tuple[str, codes.Cells]]:
        for name in table.kinds:
            if name not in flags:
                yield name, table.features[name].take(rows)
        for name, weights in mixes.items():
            yield name, mixed([visible[flags.index(flag)] for flag in weights], list(weights.values()))

    def in_full_view(rows: NDArray[np.int64]) -> pa.Table:
        return pa.table(dict(features_of(rows, owned[:, rows])))

    by_draw = np.argsort(draws(keys, "watch"), kind="stable")
    non_owners, *tested_groups = (
        by_draw[among[by_draw]][:MOST_HOLDERS] for among in (~owners, ~trains & owners, ~trains & ~owners)
    )
    tested = np.concatenate(tested_groups)
    holders = Holders(
        NextCustomers(in_full_view(non_owners), None, int((~owners).sum())), in_full_view(tested), owners[tested]
    )
    table = replace(table, holders=holders)
    features = StoredColumns(table.features.folder)
    for name, cells in features_of(rows, visible):
        features.extend(name, cells)
    columns = {
        "position": np.arange(len(rows)),
        "customer": keys.take(rows),
        "within": within[kept],
        "label": labels[kept],
    }
    kinds = table.kinds | {name: "flag" if name in flags else "number" for name in mixes}
    return replace(table, rows=pa.table(columns), ids=table.ids.take(rows), features=features, kinds=kinds, mixes=mixes)  # type: ignore[arg-type]


def _keep_rates(counts: NDArray[np.int64], labels: NDArray[np.bool_]) -> NDArray[np.float64]:
    """Thin the rows until the response is the same for every number of products in view.

    Hiding alone is not enough in a short catalogue: with all the others in view, the hidden one must be this.
    """
    positives, negatives = np.bincount(counts, labels), np.bincount(counts, ~labels)
    mixed_counts = (positives > 0) & (negatives > 0)
    odds = positives[mixed_counts].sum() / max(negatives[mixed_counts].sum(), 1)
    surplus = positives / np.maximum(odds * negatives, 1e-12)
    return (np.where(labels, 1 / np.maximum(surplus[counts], 1e-12), surplus[counts])) * mixed_counts[counts]


def _ease_weights(owned: NDArray[np.bool_]) -> list[float]:
    """How much each product speaks for the last one."""
    from propensity.affinity.interactions import Interactions
    from propensity.affinity.methods import make_method

    products, customers = owned.shape
    items, users = np.nonzero(owned)
    # One more user for each product, who has only that: their scores are its weights.
    alone = np.arange(products - 1)
    events = Interactions(
        np.append(users, customers + alone), np.append(items, alone), (customers + len(alone), products)
    )
    return make_method("ease").fit(events).score_grid(customers + alone, [products - 1]).ravel().tolist()
