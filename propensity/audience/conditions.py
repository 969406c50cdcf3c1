"""Rules about customers, such as `eligible` and `reachable`, worked out for each row's day."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

import pyarrow as pa

from propensity.audience.people import FileColumns
from propensity.engines.expressions import Expression
from propensity.tables.table import name_key
from propensity.warehouse.feature_source import FeatureSource, Spine
from propensity.warehouse.features import Origin, catalogue, find_feature, join_features
from propensity.warehouse.logs import day_date
from propensity.warehouse.staging import Needs
from propensity.warehouse.warehouse import Warehouse

CUSTOMERS = " customers"  # as the name of a feature source, where no feature table's name can clash with it


@dataclass(frozen=True)
class RuleInputs:
    """A relation of some rows with the columns that their rules name."""

    relation: str
    # Each way to find the named columns. There are two where the scored file and `customers` both have one of them.
    readings: list[dict[str, tuple[str, pa.DataType]]]


@contextmanager
def rule_inputs(
    warehouse: Warehouse,
    spine: Spine,
    rules: Collection[Expression],
    feature_sources: Mapping[str, FeatureSource],
    file: FileColumns | None = None,
    texts: Sequence[str] = (),
) -> Iterator[RuleInputs]:
    """A name is looked for in the scored file and in `customers`, and else among the features.

    `texts` are columns to keep as they are written, such as phone numbers.
    """
    engine, customers, day = warehouse.engine, warehouse.customers, day_date(max(spine.days, default=0))
    customer_columns = {name_key(column): column for column in customers.columns(day)} if customers else {}
    file_columns = file.names if file else ()
    from_file: list[str] = []
    origins: dict[str, Origin] = {}
    features = None
    for rule in rules:
        for name in rule.columns:
            if name_key(name) in map(name_key, file_columns):
                from_file.append(name)
            if name_key(name) in customer_columns:
                origins[name] = CUSTOMERS, customer_columns[name_key(name)]
            elif name not in from_file:
                features = features or catalogue(feature_sources.values(), day, warehouse.company.customer_id)
                known = [*file_columns, *customer_columns.values()]
                origins[name] = features[find_feature(name, features, rule.where, known)]

    file_aliases: dict[str, str] = {}
    if file and from_file:
        read = file.read_latest or file.read
        rows = read(Needs([name for name in texts if name in from_file], others=from_file, in_order=True))
        file_aliases = {name: f"file{at}" for at, name in enumerate(dict.fromkeys(from_file))}
        selects = "".join(f", f.{rows.resolve(name, 'a rule')[0]} AS {alias}" for name, alias in file_aliases.items())
        with_file = (
            f"SELECT s.*{selects} FROM {spine.relation} AS s JOIN {rows.relation} AS f ON s.position = f.position"
        )
        spine = replace(spine, relation=engine.view("with_file", with_file))
    available = {**feature_sources, **({CUSTOMERS: customers.with_texts(texts)} if customers else {})}
    if spine.is_for_sending:  # in a table that has stopped, nobody has complained lately
        for table in {table for table, _ in origins.values()}:
            available[table].require_usable(day)
    joined = join_features(engine, available, spine, origins.values())
    relation = engine.view("rule_inputs", joined.query)
    stored_aliases = {name: joined.aliases[origin] for name, origin in origins.items()}
    choices = [stored_aliases | file_aliases]
    if stored_aliases.keys() & file_aliases.keys():
        choices.append(file_aliases | stored_aliases)
    schema = engine.schema(relation)
    readings = [{name: (alias, schema.field(alias).type) for name, alias in aliases.items()} for aliases in choices]
    with engine.blaming(" or ".join(rule.where for rule in rules) + " cannot be worked out", "Correct it."):
        yield RuleInputs(relation, readings)
    joined.release()


def evaluate_rules(
    warehouse: Warehouse,
    spine: Spine,
    rules: Mapping[str, Expression],
    feature_sources: Mapping[str, FeatureSource],
    file: FileColumns | None = None,
) -> str:
    """A relation of the spine's columns and a true or false one for each rule.

    Unknown is false, and where the scored file and `customers` disagree, so is the rule.
    """
    selects = warehouse.engine.schema(spine.relation).names
    with rule_inputs(warehouse, spine, rules.values(), feature_sources, file) as inputs:
        for name, rule in rules.items():
            conditions = dict.fromkeys(rule.condition(reading.__getitem__) for reading in inputs.readings)
            selects.append(f"{' AND '.join(conditions)} AS {name}")
        query = f"SELECT {', '.join(selects)} FROM {inputs.relation}"
        return warehouse.engine.keep("judged", query)
