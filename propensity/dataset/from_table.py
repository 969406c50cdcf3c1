"""A dataset from one labelled table."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from propensity.audience.draws import customer_keys, row_digests
from propensity.dataset.identifiers import identifying_columns
from propensity.dataset.sample import Dataset, Holders, fetch_sample, keep_sample, split_notes
from propensity.dataset.splits import FEWEST_RESPONDERS, SplitRows, assign_splits
from propensity.dataset.target import read_labels
from propensity.dataset.weights import evened_out, read_weights, weights_for_rate
from propensity.engines.base import Engine
from propensity.specs.errors import InputError, listing
from propensity.specs.product import LabelledTable, Product
from propensity.specs.source import Kind
from propensity.tables import codes
from propensity.tables.table import Table, is_unnamed
from propensity.tables.threads import in_threads
from propensity.tables.typed import TypedReader

# Up to this many identical rows, or a thousandth of the table, may be one customer exported again and again.
MOST_COPIES = 20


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
    features: pa.Table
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


def read_table_rows(reader: TypedReader, spec: LabelledTable, product: Product, where: str) -> TableRows:
    roles = find_roles(reader.table, spec, product, where)
    reader.check_settings()
    used = (roles.target, roles.id, roles.date, roles.weight, *roles.features)
    cells = reader.table.read([name for name in used if name])
    if not len(cells):
        raise InputError(f"{reader.table.name}: has a header and no rows. Export it again.")
    outcome = cells[roles.target]
    if spec.other_products:  # an empty flag means not owned
        outcome = codes.as_text(outcome).fill_null("0")
        for name in spec.other_products:
            reader.table.find(name, "`holdings.products`")
    labels = read_labels(reader, roles.target, outcome, spec.positive)
    known = labels.is_valid()
    days = contact_days(reader, roles.date, cells[roles.date], needed=known) if roles.date else None
    ids = pa.table(
        {roles.id: reader.ids(roles.id, cells[roles.id])} if roles.id else {"row": np.arange(len(cells)) + 1}
    )
    customers = _customer_numbers(ids) if roles.id else None
    columns, kinds, dropped = _typed_columns(reader, cells.select(roles.features), roles.channel, days, customers)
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
        columns, ids, labels, days = (
            columns.filter(known),
            ids.filter(known),
            labels.drop_null(),
            days and days.filter(known),
        )
    if nameless := ids.column(0).null_count:
        notes.append(f"{nameless:,} rows have no id. They were used, each as a customer of its own.")
    times = days.to_numpy().astype(np.int32) if days else np.arange(len(ids)) if spec.ordered else None
    responses = labels.to_numpy(zero_copy_only=False)
    # What identifies a customer is no feature, but it does tell customers apart where there is no id.
    rows = _identify(customer_keys(ids) if roles.id else None, columns, responses, times)
    if roles.weight:
        rows = rows.append_column("weight", pa.array(read_weights(reader, roles.weight, cells[roles.weight], known)))
    elif spec.base_rate:
        rows = rows.append_column("weight", pa.array(weights_for_rate(responses, spec.base_rate)))
    return TableRows(
        roles, rows, ids, columns.select(list(kinds)), kinds, counts, notes, date_orders=reader.date_orders
    )


def _customer_numbers(ids: pa.Table) -> NDArray[np.int64]:
    """A row with no id is a customer of its own."""
    numbers = customer_keys(ids).dictionary_encode().indices.cast(pa.int64())
    return np.asarray(pc.coalesce(numbers, pa.array(np.arange(len(ids)) + len(ids))))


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
    columns, kinds, dropped = _typed_columns(reader, cells, channel, days, customers)
    return columns.select(list(kinds)), kinds, dropped


def _typed_columns(
    reader: TypedReader, cells: pa.Table, channel: str | None, days: pa.Array | None, customers: NDArray[Any] | None
) -> tuple[pa.Table, dict[str, Kind], dict[str, str]]:
    """As `typed_features`, with the columns that identify customers still in the table."""

    def typed(name: str) -> tuple[Kind | None, pa.Array | None]:
        kind = "category" if name == channel else reader.kind(name, cells[name])
        return kind, kind and feature_column(reader, kind, name, cells[name], days)

    # Sorted, so that the order of the file's columns makes no difference to the model.
    names = sorted(cells.column_names, key=str.lower)
    columns = dict(zip(names, in_threads(typed, names), strict=True))
    kinds = {name: kind for name, (kind, _) in columns.items() if kind}
    dropped = {name: "it holds lists or records" for name in names if name not in kinds}
    table = pa.table({name: columns[name][1] for name in kinds})
    candidates = {name: kind for name, kind in kinds.items() if name != channel}
    for name in identifying_columns(reader, cells, table, candidates, customers):
        dropped[name] = "it looks like an id: its values identify customers"
        del kinds[name]
    return table, kinds, dropped


def feature_column(
    reader: TypedReader, kind: Kind, name: str, cells: codes.Cells, days: Any, first_row: int = 0
) -> pa.Array:
    """A date becomes its age on the row's day, where that is known: ages repeat, and dates do not."""
    values = reader.convert(kind, name, cells, first_row)
    return pc.subtract(days, values) if kind == "date" and days is not None else values


def _identify(
    ids: codes.Cells | None, features: pa.Table, labels: NDArray[np.bool_], times: NDArray[Any] | None
) -> pa.Table:
    digests = row_digests(features)
    order = (labels, digests) if times is None else (labels, digests, times)
    keys = pa.array(digests).cast(pa.string())
    if ids is None or ids.null_count:
        copy, copies = _number_within(digests, order)
        # Many identical rows are many customers who look alike. Kept together, they would skew every split.
        alike = copies > max(MOST_COPIES, len(labels) // 1000)
        if alike.any():
            keys = pc.if_else(alike, pc.binary_join_element_wise(keys, pa.array(copy).cast(pa.string()), "#"), keys)
    if ids is not None:
        keys = pc.coalesce(codes.plain(ids).cast(pa.string()), keys)
    within, _ = _number_within(keys.dictionary_encode().indices.to_numpy(), order)
    columns = {"position": np.arange(len(labels)), "customer": keys, "within": within, "label": labels}
    return pa.table(columns if times is None else columns | {"day": times})


def _number_within(groups: NDArray[Any], by: tuple[NDArray[Any], ...]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Each row's place in its group, and the size of that group."""
    _, group, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    places = np.zeros(len(groups), np.int64)
    if len(sizes) < len(groups):
        order = np.lexsort((*by, group))
        places[order] = np.arange(len(groups)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    return places, sizes[group]


def split_table(engine: Engine, table: TableRows, product: Product, where: str) -> SplitRows:
    if product.split.oot_dates and not table.roles.date:
        raise InputError(f"{where}: split.oot_dates needs the rows' dates. Add `date:` under `table:`.")
    return assign_splits(
        engine, engine.table("rows", table.rows), product.split, where, "day" in table.rows.column_names
    )


def table_dataset(engine: Engine, table: TableRows, product: Product, where: str) -> Dataset:
    rows = split_table(engine, table, product, where)
    if min(rows.responders, rows.others) < FEWEST_RESPONDERS:
        rare = "responders" if rows.responders < rows.others else "non-responders"
        raise InputError(
            f"{where}: too few {rare}: only {min(rows.responders, rows.others):,} of {len(table.rows):,} rows; a model "
            f"needs {FEWEST_RESPONDERS}. Add more past contacts, or check `target:` and `positive:`."
        )
    sample, sampled = fetch_sample(engine, f"SELECT * FROM {keep_sample(engine, rows)}", rows)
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
        table.features.take(sampled["position"]),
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
    arms = codes.distinct(table.features[table.roles.channel]).dictionary.drop_null().to_pylist()
    control, keys = codes.keys_of([product.treatment.control])[0], set(codes.keys_of(arms))
    if control not in keys or len(keys) < 2 or table.features[table.roles.channel].null_count:
        raise InputError(
            f'{where}: `treatment:` needs every row to have an arm, with the control "{product.treatment.control}" '
            f'and at least one other. "{table.roles.channel}" holds {listing(arms)}.'
        )
    return control
