"""For each period: what was known before it, and what then happened. The only step that tells logs from tables."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from propensity.audience.conditions import rule_inputs
from propensity.backtest.periods import LONGEST_PAUSE, Period, dated_periods, ordered_periods
from propensity.dataset.from_logs import LogDatasets
from propensity.dataset.from_table import feature_column, split_table, table_dataset
from propensity.dataset.labels import Labels
from propensity.dataset.sample import Dataset, Sample, fetch_sample, keep_sample
from propensity.dataset.sources import labelled_table
from propensity.dataset.table_history import TableHistory
from propensity.dataset.windows import regular_days
from propensity.engines.expressions import Expression
from propensity.evaluation.ranking import Floats
from propensity.specs.errors import InputError
from propensity.specs.product import Product, Split
from propensity.specs.source import Kind
from propensity.tables.memory import MemoryTable
from propensity.tables.table import name_key
from propensity.tables.typed import TypedReader
from propensity.warehouse.feature_source import Spine
from propensity.warehouse.staging import Needs
from propensity.warehouse.warehouse import Warehouse, product_keys

Rules = dict[str, Expression]  # by their text
MONTH = 31  # days, at most


@dataclass(frozen=True)
class Outcomes:
    """A period's rows: every sale, and enough of the others, weighted to stand for the rest."""

    sample: Sample
    reader: TypedReader  # of their features, as the tables hold them
    days: NDArray[np.int32] | None
    rule_scores: dict[str, Floats]

    def features(self, kinds: dict[str, Kind]) -> pa.Table:
        """These columns, typed as they were in training."""
        present = [name for name in kinds if name in self.reader.table.columns]
        cells = self.reader.table.read(present)
        days = None if self.days is None else pa.array(self.days, pa.float32())
        return pa.table({name: feature_column(self.reader, kinds[name], name, cells[name], days) for name in present})


@dataclass(frozen=True)
class Replay:
    """One period, whose data is put together only when it is asked for."""

    period: Period
    is_dated: bool
    past: Callable[[], Dataset]
    outcomes: Callable[[], Outcomes]


def _refuse(error: InputError) -> Dataset:
    raise error


def _latest(periods: list[Period], count: int, where: str) -> list[Period]:
    """The first has nothing before it to learn from."""
    if len(periods) < 2:
        raise InputError(
            f"{where}: a backtest needs two whole periods with sales, one to learn from and one to replay, and there "
            f"{'is one' if periods else 'are none'}. Add more history."
        )
    return periods[1:][-count:]


def _rule_scores(values: pa.ChunkedArray, rule: Expression) -> Floats:
    """Highest first, and unknown last."""
    if pa.types.is_string(values.type) or pa.types.is_large_string(values.type):
        raise InputError(
            f"{rule.where} gives text, and a rule ranks by a number, a date or a condition. Write, for example, "
            "CASE WHEN tariff = 'gold' THEN 2 ELSE 1 END."
        )
    if pa.types.is_temporal(values.type):
        values = pc.cast(values, pa.int32() if values.type.bit_width == 32 else pa.int64())
    scores: Floats = values.cast(pa.float64(), safe=False).to_numpy()
    return np.where(np.isnan(scores), -np.inf, scores)


def log_replays(
    warehouse: Warehouse, logs: LogDatasets, name: str, product: Product, count: int, rules: Rules
) -> list[Replay]:
    """Ask for every product's before using any: they are then labelled once each, and share their feature joins."""
    labels = logs.labels(name, product)
    try:
        periods = _latest(_log_periods(warehouse, name, product, labels), count, warehouse.layout.where(name))
        return [_log_replay(warehouse, logs, name, product, labels, period, rules) for period in periods]
    finally:
        warehouse.engine.drop(labels.relation)


def _log_periods(warehouse: Warehouse, name: str, product: Product, labels: Labels) -> list[Period]:
    engine = warehouse.engine
    if product.contacts:
        contacts = warehouse.log(product.contacts)
        closes = f"day + {product.window_days}"
        if "until_day" in contacts.columns:
            closes = f"COALESCE(until_day, {closes})"
        still_open = f"{contacts.about(product_keys(name, product))} AND {closes} > {labels.through}"
        first_open = engine.rows(f"SELECT MIN(day) AS day FROM {contacts.relation} WHERE {still_open}")[0][0]
        next_day = min(first_open or labels.through + 1, labels.through + 1)
    else:
        window = product.window_days
        first_open = labels.through - window + 2
        nearby = regular_days(first_open - MONTH, first_open + MONTH, window)
        next_day = min(day for day in nearby if day >= first_open)
    counts = "day, COUNT_IF(label) AS sales, COUNT(*) AS n"
    by_day = engine.rows(f"SELECT {counts} FROM {labels.relation} WHERE day < {next_day} GROUP BY day ORDER BY day")
    days, sales, rows = np.array(by_day, np.int64).reshape(-1, 3).T.tolist()
    return dated_periods(days, sales, rows, next_day)


def _log_replay(
    warehouse: Warehouse, logs: LogDatasets, name: str, product: Product, labels: Labels, period: Period, rules: Rules
) -> Replay:
    past_key = f"{name} before {period.first}"
    period_key = f"{name} from {period.first}"
    rule_scores: dict[str, Floats] = {}

    def outcomes() -> Outcomes:
        sample, cells, days = logs.cells(period_key)
        reader = TypedReader(MemoryTable("The feature tables", cells), timezone=warehouse.company.timezone)
        return Outcomes(sample, reader, days.to_numpy(), rule_scores)

    try:
        logs.add_past(past_key, name, product, labels, period.first)
    except InputError as error:
        return Replay(period, True, partial(_refuse, error), outcomes)
    spine = logs.add_outcomes(period_key, past_key, labels, period.first, period.last)
    rule_scores.update(_rules_on_logs(warehouse, spine, name, product, rules))
    return Replay(period, True, partial(logs.dataset, past_key), outcomes)


def _rules_on_logs(
    warehouse: Warehouse, spine: Spine, name: str, product: Product, rules: Rules
) -> Iterator[tuple[str, Floats]]:
    """Each rule's scores as of each row's day, in the order of the sample."""
    if not rules:
        return
    sources = warehouse.shared_feature_sources | warehouse.product_feature_sources(name, product)
    with rule_inputs(warehouse, spine, rules.values(), sources) as inputs:
        resolve = inputs.readings[0].__getitem__
        selects = ", ".join(f"{rule.sql(resolve)} AS rule{at}" for at, rule in enumerate(rules.values()))
        values = warehouse.engine.fetch(f"SELECT {selects} FROM {inputs.relation} ORDER BY fold, within")
    for at, (text, rule) in enumerate(rules.items()):
        yield text, _rule_scores(values[f"rule{at}"], rule)


def table_replays(warehouse: Warehouse, name: str, product: Product, count: int, rules: Rules) -> list[Replay]:
    where = warehouse.layout.where(name)
    assert product.table is not None
    if not (product.table.date or product.table.ordered):
        raise InputError(
            f"{where}: a backtest needs to know which rows came first. Add `date:` under `table:`, or "
            "`ordered: true` if the rows are in time order."
        )
    history = TableHistory(warehouse, name, product)
    rule_scores = dict(_rules_on_table(warehouse, product, history.roles.target, rules))

    def past(period: Period) -> Dataset:
        return table_dataset(warehouse.local, history.known_before(period.first), product, where)

    def outcomes(period: Period) -> Outcomes:
        # The earlier rows come too, because `base_rate` describes a whole table.
        positions = np.flatnonzero(history.has_outcome & (history.times <= period.last))
        table = history.rows(positions)
        in_period = replace(table, rows=table.rows.filter(history.times[positions] >= period.first))
        split = split_table(warehouse.local, in_period, product.model_copy(update={"split": Split()}), where)
        sample, sampled = fetch_sample(warehouse.local, f"SELECT * FROM {keep_sample(warehouse.local, split)}", split)
        if "weight" in sampled.column_names:
            sample = replace(sample, weights=sample.weights * sampled["weight"].to_numpy())
        chosen = positions[sampled["position"].to_numpy()]
        days = history.times[chosen].astype(np.int32) if history.roles.date else None
        return Outcomes(sample, history.reader(chosen), days, {text: rule_scores[text][chosen] for text in rules})

    return [
        Replay(period, bool(history.roles.date), partial(past, period), partial(outcomes, period))
        for period in _latest(_table_periods(history), count, where)
    ]


def _table_periods(history: TableHistory) -> list[Period]:
    if not history.roles.date:
        return ordered_periods(history.labels, history.has_outcome)
    days, day_of_row, rows = np.unique(history.times[history.has_outcome], return_inverse=True, return_counts=True)
    sales = np.bincount(day_of_row, history.labels[history.has_outcome]).astype(int)
    return dated_periods(days.tolist(), sales.tolist(), rows.tolist(), _expected_next(days.tolist()))


def _expected_next(days: Sequence[int]) -> int:
    """A table does not say where it stops being whole, so its next row is expected at the pace of its last ones."""
    if len(days) < 2:
        return days[-1] + 1
    starts = [0, *(np.flatnonzero(np.diff(days) > LONGEST_PAUSE) + 1).tolist()]
    last_wave = days[-1] - days[starts[-1]]
    if len(starts) > 1 and last_wave <= LONGEST_PAUSE:
        wave_before = days[starts[-1] - 1] - days[starts[-2]]
        return days[-1] + 1 + (LONGEST_PAUSE if last_wave >= wave_before else 0)
    return days[-1] + int(np.diff(days[-LONGEST_PAUSE:]).min())


def _rules_on_table(warehouse: Warehouse, product: Product, target: str, rules: Rules) -> Iterator[tuple[str, Floats]]:
    """Each rule's score for every row of the table. A rule may use a column that the model may not."""
    if not rules:
        return
    for rule in rules.values():
        if name_key(target) in map(name_key, rule.columns):
            raise InputError(f'{rule.where} uses the outcome "{target}", which nobody knows in advance. Leave it out.')
    columns = [column for rule in rules.values() for column in rule.columns]
    spec = labelled_table(warehouse.layout, product)
    header = MemoryTable(spec.label, pa.table({name: [] for name in warehouse.sources.header(spec)}))
    for rule in rules.values():
        for column in rule.columns:
            header.find(column, rule.where)
    table = warehouse.sources.open(spec, Needs(others=columns, in_order=True))
    for text, rule in rules.items():
        value = rule.sql(partial(table.resolve, needed_by=rule.where))
        with warehouse.engine.blaming(f"{rule.where} cannot be worked out", "Correct it."):
            values = warehouse.engine.fetch(f"SELECT {value} AS score FROM {table.relation} ORDER BY position")
        yield text, _rule_scores(values["score"], rule)
