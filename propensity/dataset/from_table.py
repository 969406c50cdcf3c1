"""A dataset from one labelled table. Its features wait on disk, and only the sampled rows of them come back."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from propensity.audience.draws import customer_keys, row_digests
from propensity.dataset.identifiers import IdentifierSearch
from propensity.dataset.row_keys import customer_numbers, keyed_rows
from propensity.dataset.sample import Dataset, Holders, fetch_sample, keep_sample, split_notes
from propensity.dataset.splits import FEWEST_RESPONDERS, SplitRows, assign_splits
from propensity.dataset.target import read_labels
from propensity.dataset.weights import evened_out, read_weights, weights_for_rate
from propensity.engines.base import Engine
from propensity.specs.errors import InputError, listing
from propensity.specs.product import LabelledTable, Product
from propensity.specs.source import Kind
from propensity.tables import codes
from propensity.tables.columns import StoredColumns, each_column
from propensity.tables.table import Table, is_unnamed
from propensity.tables.typed import TypedReader


@dataclass(frozen=True)
class Roles:
    """The spec's columns as the table spells them."""

    target: str
    id: str | None
    date: str | None
    channel: str | None
    weight: str | None
    features: list[str]
    dropped: dict[str, str]


@dataclass(frozen=True)
class TableRows:
    """A labelled table, read and typed."""

    roles: Roles
    rows: pa.Table  # position, customer, within, label; day if there is an order in time; weight if sampled
    ids: pa.Table
    features: StoredColumns
    kinds: dict[str, Kind]
    counts: dict[str, int]
    notes: list[str]
    mixes: dict[str, dict[str, float]] = field(default_factory=dict)
    holders: Holders | None = None
    date_orders: dict[str, str] = field(default_factory=dict)


def find_roles(table: Table, spec: LabelledTable, product: Product, where: str) -> Roles:
    target = table.find(spec.target, f"`target:` in {where}")
    id_column, date, channel, weight = (
        table.find(name, f"`{role}:` in {where}") if (name := getattr(spec, role)) else None
        for role in ("id", "date", "channel", "weight")
    )
    for name in product.known_in_advance:
        table.find(name, f"`known_in_advance:` in {where}")
    dropped = {name: "it has no name" for name in table.columns if is_unnamed(name)}
    dropped |= {table.find(name, f"`exclude:` in {where}"): "excluded in the spec" for name in product.exclude}
    if channel in dropped:
        raise InputError(f'{where}: "{channel}" is both the channel and in `exclude:`. Remove it from one.')
    features = [name for name in table.columns if name not in (target, id_column, date, weight, *dropped)]
    if not features:
        raise InputError(f"{table.name}: has no columns to learn from. Add what was known about each customer.")
    return Roles(target, id_column, date, channel, weight, features, dropped)


def read_table_rows(reader: TypedReader, spec: LabelledTable, product: Product, where: str, scratch: Path) -> TableRows:
    roles = find_roles(reader.table, spec, product, where)
    reader.check_settings()
    used = [name for name in (roles.target, roles.id, roles.date, roles.weight, *roles.features) if name]
    cells = StoredColumns(scratch, used, reader.table.batches(used))
    if not len(cells):
        raise InputError(f"{reader.table.name}: has a header and no rows. Export it again.")
    labels = _labels(reader, spec, roles.target, cells[roles.target])
    known = labels.is_valid()

    def with_outcome(values: Any) -> Any:
        return values.filter(known) if labels.null_count else values

    days = contact_days(reader, roles.date, cells[roles.date], needed=known) if roles.date else None
    ids = pa.table(
        {roles.id: reader.ids(roles.id, cells[roles.id])} if roles.id else {"row": np.arange(len(cells)) + 1}
    )
    keys = customer_keys(ids) if roles.id else None
    customers = None if keys is None else customer_numbers(keys)
    has_unique_ids = customers is not None and customers.max() + 1 == len(cells) and not ids.column(0).null_count
    columns = StoredColumns(scratch)
    kinds, dropped = _type_columns(
        reader,
        cells.select(roles.features),
        roles.channel,
        days,
        customers,
        keep=lambda name, values: columns.extend(name, with_outcome(values)),
    )
    roles.dropped.update(dropped)
    if not kinds:
        reasons = "; ".join(f'"{name}": {reason}' for name, reason in dropped.items())
        raise InputError(
            f"{where}: no column is left to learn from ({reasons}). Add what was known about each customer."
        )
    counts = {"no outcome": labels.null_count, "a response": labels.true_count, "no response": labels.false_count}
    notes = list(reader.table.notes)
    if labels.null_count:
        notes.append(f'{labels.null_count:,} rows have no outcome in "{roles.target}", and were left out.')
    ids = with_outcome(ids)
    if nameless := ids.column(0).null_count:
        notes.append(f"{nameless:,} rows have no id. They were used, each as a customer of its own.")
    times = with_outcome(days).to_numpy().astype(np.int32) if days else np.arange(len(ids)) if spec.ordered else None
    responses = labels.drop_null().to_numpy(zero_copy_only=False)
    # What identifies a customer is no feature, but it does tell customers apart where there is no id.
    digests = None if has_unique_ids else _digests(columns)
    rows = keyed_rows(keys and with_outcome(keys), digests, responses, times)
    if roles.weight:
        rows = rows.append_column("weight", pa.array(read_weights(reader, roles.weight, cells[roles.weight], known)))
    elif spec.base_rate:
        rows = rows.append_column("weight", pa.array(weights_for_rate(responses, spec.base_rate)))
    return TableRows(roles, rows, ids, columns.select(kinds), kinds, counts, notes, date_orders=reader.date_orders)


def _labels(reader: TypedReader, spec: LabelledTable, target: str, outcomes: codes.Cells) -> pa.Array:
    if spec.other_products:  # an empty flag means not owned
        outcomes = codes.as_text(outcomes).fill_null("0")
        for name in spec.other_products:
            reader.table.find(name, "`holdings.products`")
    return read_labels(reader, target, outcomes, spec.positive)


def _digests(columns: StoredColumns) -> NDArray[np.uint64]:
    """A row's digest is the sum of its cells'."""
    total = np.zeros(len(columns), np.uint64)
    for part in each_column(
        lambda name: row_digests(pa.table({name: columns[name]})), columns.column_names, len(total)
    ):
        total += part
    return total


def contact_days(
    reader: TypedReader, name: str, cells: codes.Cells, first_row: int = 0, needed: Any = True
) -> pa.Array:
    days = reader.convert("date", name, cells, first_row)
    reader.require_dates(name, days, first_row, needed)
    return days


def typed_features(
    reader: TypedReader, cells: pa.Table, channel: str | None, days: pa.Array | None, customers: NDArray[Any] | None
) -> tuple[pa.Table, dict[str, Kind], dict[str, str]]:
    """The features, their kinds, and why the other columns cannot be features. `customers` tells whose each row is."""
    columns: dict[str, pa.Array] = {}
    numbers = None if customers is None else customer_numbers(pa.array(customers))
    kinds, dropped = _type_columns(reader, cells, channel, days, numbers, keep=columns.__setitem__)
    return pa.table(columns).select(list(kinds)), kinds, dropped


def _type_columns(
    reader: TypedReader,
    cells: pa.Table | StoredColumns,
    channel: str | None,
    days: pa.Array | None,
    customers: NDArray[np.int64] | None,
    keep: Callable[[str, pa.Array], None],
) -> tuple[dict[str, Kind], dict[str, str]]:
    """As `typed_features`, but each typed column goes to `keep`, even one that identifies customers."""
    search = IdentifierSearch(reader, customers)

    def typed(name: str) -> tuple[Kind, pa.Array] | None:
        column = cells[name]
        kind = "category" if name == channel else reader.kind(name, column)
        if kind is None:
            return None
        values = feature_column(reader, kind, name, column, days)
        if name != channel:
            search.look_at(name, kind, column, values)
        return kind, values

    # Sorted, so that the order of the file's columns makes no difference to the model.
    names = sorted(cells.column_names, key=str.lower)
    kinds: dict[str, Kind] = {}
    dropped = {}
    for name, column in zip(names, each_column(typed, names, len(cells)), strict=True):
        if column is None:
            dropped[name] = "it holds lists or records"
        else:
            kinds[name], values = column
            keep(name, values)
    for name in sorted(search.identifiers(cells), key=str.lower):
        dropped[name] = "it looks like an id: its values identify customers"
        del kinds[name]
    return kinds, dropped


def feature_column(
    reader: TypedReader, kind: Kind, name: str, cells: codes.Cells, days: Any, first_row: int = 0
) -> pa.Array:
    """A date becomes its age on the row's day, where that is known: ages repeat, and dates do not."""
    values = reader.convert(kind, name, cells, first_row)
    return pc.subtract(days, values) if kind == "date" and days is not None else values


def split_table(engine: Engine, table: TableRows, product: Product, where: str) -> SplitRows:
    if product.split.oot_dates and not table.roles.date:
        raise InputError(f"{where}: split.oot_dates needs the rows' dates. Add `date:` under `table:`.")
    rows = engine.table("rows", table.rows)
    split = assign_splits(engine, rows, product.split, where, "day" in table.rows.column_names)
    engine.drop(rows)
    return split


def table_dataset(engine: Engine, table: TableRows, product: Product, where: str) -> Dataset:
    rows = split_table(engine, table, product, where)
    if min(rows.responders, rows.others) < FEWEST_RESPONDERS:
        rare = "responders" if rows.responders < rows.others else "non-responders"
        raise InputError(
            f"{where}: too few {rare}: only {min(rows.responders, rows.others):,} of {len(table.rows):,} rows; a model "
            f"needs {FEWEST_RESPONDERS}. Add more past contacts, or check `target:` and `positive:`."
        )
    drawn = keep_sample(engine, rows)
    sample, sampled = fetch_sample(engine, f"SELECT * FROM {drawn}", rows)
    engine.drop(drawn, rows.relation)
    customers = pc.count_distinct(table.rows["customer"]).as_py()
    counts = {"rows": table.counts}
    if "weight" in table.rows.column_names:
        sample, copied = evened_out(sample, sampled["weight"].to_numpy())
        sampled = sampled.take(copied)
        weights, labels = table.rows["weight"].to_numpy(), table.rows["label"].to_numpy()
        customers = max(round(customers * weights.mean()), 1)
        counts["contacts that the rows stand for"] = {
            "a response": round(weights[labels].sum()),
            "no response": round(weights[~labels].sum()),
        }
    return Dataset(
        where,
        sample,
        table.features.take(sampled["position"].to_numpy()),
        table.kinds,
        table.roles.channel,
        customers,
        rows.summary(),
        table.roles.dropped,
        counts,
        contact_days=sampled["day"].to_numpy() if table.roles.date else None,
        control=_control(table, product, where),
        mixes=table.mixes,
        holders=table.holders,
        places=sampled["day"].to_numpy() / len(table.rows)
        if "day" in table.rows.column_names and not table.roles.date
        else None,
        dated=table.roles.date is not None,
        date_orders=table.date_orders,
        notes=[*table.notes, *split_notes(rows, "day" in table.rows.column_names)],
    )


def _control(table: TableRows, product: Product, where: str) -> str | None:
    if not product.treatment or not table.roles.channel:
        return None
    channels = table.features[table.roles.channel]
    arms = codes.distinct(channels).dictionary.drop_null().to_pylist()
    control, keys = codes.keys_of([product.treatment.control])[0], set(codes.keys_of(arms))
    if control not in keys or len(keys) < 2 or channels.null_count:
        raise InputError(
            f'{where}: `treatment:` needs every row to have an arm, with the control "{product.treatment.control}" '
            f'and at least one other. "{table.roles.channel}" holds {listing(arms)}.'
        )
    return control
