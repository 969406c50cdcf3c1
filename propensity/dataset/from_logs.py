"""Datasets from logs and feature tables. Products' samples share one pass over the tables."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from propensity.audience.eligibility import keep_inactive, keep_ineligible, keep_owners
from propensity.audience.people import People
from propensity.audience.population import CustomerBase, some_of
from propensity.dataset.few_sales import borrowing_for
from propensity.dataset.from_ledger import NO_CONTACT, Exposed, weigh_by_inclusion
from propensity.dataset.from_table import feature_column, typed_features
from propensity.dataset.labelled import Labelled
from propensity.dataset.labels import Labels, days_of, label_rows
from propensity.dataset.sample import (
    Audience,
    Borrowing,
    Dataset,
    NextCustomers,
    Sample,
    fetch_sample,
    keep_sample,
    split_notes,
)
from propensity.dataset.splits import SPLIT_NAMES, TRAIN, assign_splits
from propensity.engines import sql
from propensity.specs.product import Product, Split
from propensity.tables import codes
from propensity.tables.memory import MemoryTable
from propensity.tables.table import in_order
from propensity.tables.typed import TypedReader
from propensity.warehouse.feature_source import Spine
from propensity.warehouse.features import Origin, catalogue, fetch_features, find_feature, join_features, runs_of_days
from propensity.warehouse.logs import day_date
from propensity.warehouse.warehouse import Warehouse

CHANNEL = "channel"
# A table that knows fewer of the rows than this has its ids checked.
SUSPICIOUS_COVERAGE = 0.05
AUDIENCE = 8_000  # customers
RECENT_RESPONDERS = 300  # the fewest to retrain on, when older rows are left out
CHUNK_CELLS = 100_000_000


@dataclass(frozen=True)
class Drawn:
    """Relations that are waiting for their features."""

    labelled: Labelled
    sample: str
    customers: int = 0
    audience: str | None = None
    borrowing: Borrowing | None = None


class LogDatasets:
    """Makes the datasets of several products, or of several periods of each. A key names each; by default its product."""

    def __init__(self, warehouse: Warehouse) -> None:
        self._warehouse, self._engine = warehouse, warehouse.engine
        self._customers = CustomerBase(warehouse)
        self._drawn: dict[str, Drawn] = {}
        self._shared: tuple[str, dict[Origin, str], dict[str, float]] | None = None
        self._specific: tuple[str, str, dict[Origin, str]] | None = None  # of the product that was last asked for
        self._matched: set[str] = set()
        self._watched: dict[object, str] = {}

    def label(
        self,
        name: str,
        product: Product,
        start: Callable[[str], int | None] = lambda rows: None,
        before: int | None = None,
    ) -> Labelled:
        """`start` is shown the labelled rows, and may name the first day to keep."""
        labels = self.labels(name, product, before)
        since = start(labels.relation)
        labelled = self._split(name, product, labels, f"day >= {since}" if since else "TRUE", before)
        self._engine.drop(labels.relation)
        return replace(labelled, since=since)

    def labels(self, name: str, product: Product, before: int | None = None) -> Labels:
        """Every labelled row. Its relation is the caller's to drop."""
        self._warehouse.check_logs_match(product.contacts, product.purchases)
        return label_rows(self._warehouse, self._customers, name, product, before)

    def _split(self, name: str, product: Product, labels: Labels, condition: str, before: int | None) -> Labelled:
        """The labelled rows that meet the condition."""
        warehouse, engine, where = self._warehouse, self._engine, self._warehouse.layout.where(name)
        relation = engine.view("chosen", f"SELECT * FROM {labels.relation} WHERE {condition}")
        # An experiment's two arms are compared with each other, and rows without contacts were chosen by no list.
        was_chosen = product.contacts and product.objective != "uplift"
        exposed = weigh_by_inclusion(warehouse, name, relation) if was_chosen else Exposed(relation, True)
        rows = assign_splits(engine, exposed.relation, product.split, where, True, "closes")
        engine.drop(exposed.relation)
        days = days_of(engine, rows.relation)
        feature_sources = warehouse.shared_feature_sources | warehouse.product_feature_sources(name, product)
        features = catalogue(
            feature_sources.values(), day_date(max(days, default=10**5)), warehouse.company.customer_id
        )
        for setting, names in {
            "known_in_advance": product.known_in_advance,
            "selection.keep": product.selection.keep,
        }.items():
            for feature in names:
                find_feature(feature, features, f"{where}: `{setting}:`")
        excluded = [find_feature(feature, features, f"{where}: `exclude:`") for feature in product.exclude]
        kept = {feature: origin for feature, origin in features.items() if feature not in excluded}
        last_window_closes = engine.rows(f"SELECT MAX(closes) AS closes FROM {rows.relation}")[0][0] or 0
        through = self._outcomes_through(product, last_window_closes)
        verified = exposed.recall_is_verified
        return Labelled(name, product, labels, rows, days, kept, excluded, verified, None, before, through)

    def _outcomes_through(self, product: Product, last_day: int) -> int:
        """`complete_through` may vouch for days after the log's last row, today among them. They hold nothing to learn."""
        assert product.purchases is not None
        return int(min(last_day, max(self._warehouse.log(product.purchases).rows_by_day, default=0)))

    def add(self, name: str, product: Product, since: int | None = None, before: int | None = None) -> None:
        """Label a product and draw its sample. Add every product before asking for the first dataset."""
        engine = self._engine

        def start(rows: str) -> int | None:
            enough = f"SELECT day FROM {rows} WHERE label ORDER BY day DESC LIMIT {RECENT_RESPONDERS}"
            return since and min(since, engine.rows(f"SELECT MIN(day) AS day FROM ({enough}) AS r")[0][0] or since)

        self._draw_to_train(name, self.label(name, product, start, before))

    def add_past(self, key: str, name: str, product: Product, labels: Labels, before: int) -> None:
        """Like `add` with `before`, from labels that several periods share."""
        labels = replace(labels, through=min(labels.through, before - 1))
        self._draw_to_train(key, self._split(name, product, labels, f"closes < {before}", before))

    def add_outcomes(self, key: str, trained_on: str, labels: Labels, first: int, last: int) -> Spine:
        """A sample of the rows of these days, with the features of the dataset that has the key `trained_on`."""
        past = self._drawn[trained_on].labelled
        product = past.product.model_copy(update={"split": Split()})
        labelled = self._split(past.name, product, labels, f"day BETWEEN {first} AND {last}", None)
        self._drawn[key] = Drawn(replace(labelled, features=past.features), keep_sample(self._engine, labelled.rows))
        self._engine.drop(labelled.rows.relation)
        return Spine(self._drawn[key].sample, labelled.days)

    def outcomes_through(self, key: str) -> int:
        return self._drawn[key].labelled.outcomes_through

    def _draw_to_train(self, key: str, labelled: Labelled) -> None:
        engine = self._engine
        try:
            if borrowing := borrowing_for(self._warehouse, labelled):
                # It has seen every sale, whether or not a window holds it, and may have no rows at all.
                through = self._outcomes_through(labelled.product, labelled.labels.through)
                # It reads no feature table, and so few rows could not even tell what kinds their columns are.
                tables = self._warehouse.layout.feature_tables
                from_logs = {name: origin for name, origin in labelled.features.items() if origin[0] not in tables}
                days = labelled.days or [through]
                labelled = replace(labelled, days=days, features=from_logs, outcomes_through=through)
            customers = engine.count(f"(SELECT DISTINCT customer FROM {labelled.rows.relation}) AS c")
            sample = keep_sample(engine, labelled.rows)
            self._drawn[key] = Drawn(labelled, sample, customers, self._audience(labelled), borrowing)
        finally:
            engine.drop(labelled.rows.relation)

    def add_recent(
        self, name: str, product: Product, features: dict[str, Origin], first: int, before: int, days: int
    ) -> bool:
        """Like `add`, for the last `days` of rows from `first` on, and these features. False if there are none."""

        def start(rows: str) -> int:
            return max(first, (self._engine.rows(f"SELECT MAX(day) AS day FROM {rows}")[0][0] or first) - days)

        labelled = self.label(name, product.model_copy(update={"split": Split()}), start, before)
        if has_rows := min(labelled.rows.responders, labelled.rows.others) > 0:
            self._drawn[name] = Drawn(replace(labelled, features=features), keep_sample(self._engine, labelled.rows))
        self._engine.drop(labelled.rows.relation)
        return has_rows

    def _list_day(self, labelled: Labelled) -> int:
        """The day after the log ends; or the last labelled one, if a table is too late for a list on that day."""
        day = labelled.labels.through + 1
        sources = self._warehouse.shared_feature_sources
        lateness = [sources[name].lateness(day_date(day)) for name in self._warehouse.layout.feature_tables]
        return labelled.days[-1] if any(late and late[0] for late in lateness) else day

    def _next_customers(self, labelled: Labelled, days: NDArray[np.int32], features: pa.Table) -> NextCustomers | None:
        day = self._list_day(labelled)
        if not (days == day).any():
            return None
        customers = self._customers.on_days(labelled.product, [day], scoring=labelled.before is None)
        everyone = self._engine.count(f"({customers}) AS c")
        eligible = features.filter(days == day)
        return NextCustomers(eligible, day, round(int((days == day).sum()) * max(everyone / AUDIENCE, 1)))

    def _audience(self, labelled: Labelled) -> str:
        """Some of those who would be scored next, or would have been on the last labelled day and a few before."""
        engine, product, queries = self._engine, labelled.product, []
        trained = days_of(engine, f"{labelled.rows.relation} WHERE split = {TRAIN}") or labelled.days
        earlier = {trained[round(share * (len(trained) - 1))]: AUDIENCE // 4 for share in (0, 0.5, 1)}
        # A list of customers without dates has those who came later too.
        is_present = labelled.before is None
        for day, size in (earlier | {labelled.days[-1]: AUDIENCE, self._list_day(labelled): AUDIENCE}).items():
            if (key := (day, size, is_present, repr((product.contacts, product.purchases)))) not in self._watched:
                everyone = some_of(self._customers.on_days(product, [day], scoring=is_present), size)
                self._watched[key] = engine.keep("watched", f"SELECT *, 0 AS position FROM ({everyone}) AS w")
            people = People(
                "the customers", self._watched[key], day, self._warehouse.company.customer_id, is_for_sending=False
            )
            query = f"SELECT s.customer, s.day FROM {people.relation} AS s"
            for keep_left_out in (keep_ineligible, keep_owners, keep_inactive):
                if left_out := keep_left_out(self._warehouse, people, labelled.name, product):
                    query += f" ANTI JOIN {left_out} ON s.customer = {left_out}.customer"
            queries.append(query)
        return engine.view("audience", " UNION ALL ".join(queries))

    def _coverage(self, product: Product, spine: Spine, known_rows: dict[str, int]) -> dict[str, float]:
        """For each feature table, the share of the rows that it knew; an error if that is down to its ids."""
        tables, feature_sources = self._warehouse.layout.feature_tables, self._warehouse.shared_feature_sources
        rows = max(self._engine.count(spine.relation), 1)
        coverage = {name: count / rows for name, count in known_rows.items() if name in tables}
        for name, share in coverage.items():
            if share < SUSPICIOUS_COVERAGE and name not in self._matched:
                feature_sources[name].check_ids(self._warehouse.known_ids(product.contacts, product.purchases)[0])
                self._matched.add(name)
        return coverage

    def _spine(self, wanted: list[Drawn]) -> Spine:
        """Each customer and day once, however many samples have them."""
        relations = [relation for drawn in wanted for relation in (drawn.sample, drawn.audience) if relation]
        union = " UNION ALL ".join(f"SELECT customer, day FROM {relation}" for relation in relations)
        pairs = self._engine.keep("pairs", f"SELECT DISTINCT customer, day FROM ({union}) AS u")
        return Spine(pairs, days_of(self._engine, pairs))

    def _shared_features(self) -> tuple[str, dict[Origin, str], dict[str, float]]:
        if self._shared is None:
            feature_sources, everyone = self._warehouse.shared_feature_sources, list(self._drawn.values())
            origins = [
                origin
                for drawn in everyone
                for origin in drawn.labelled.features.values()
                if origin[0] in feature_sources
            ]
            spine = self._spine(everyone)
            joined = join_features(self._engine, feature_sources, spine, origins)
            coverage = self._coverage(everyone[0].labelled.product, spine, joined.known_rows)
            self._shared = self._engine.keep("shared", joined.query), joined.aliases, coverage
            joined.release()
        return self._shared

    def _specific_features(self, name: str, product: Product) -> tuple[str, dict[Origin, str]]:
        """The product's own history and affinities, for all its samples at once. One product's are held at a time."""
        if self._specific is None or self._specific[0] != name:
            if self._specific:
                self._engine.drop(self._specific[1])
                self._specific = None
            shared_aliases = self._shared_features()[1]
            wanted = [drawn for drawn in self._drawn.values() if drawn.labelled.name == name]
            origins = [origin for drawn in wanted for origin in drawn.labelled.features.values()]
            unshared = [origin for origin in origins if origin not in shared_aliases]
            spine = self._spine(wanted)
            sources = self._warehouse.product_feature_sources(name, product)
            joined = join_features(self._engine, sources, spine, unshared)
            self._specific = name, self._engine.keep("specific", joined.query), joined.aliases
            joined.release()
            self._engine.drop(spine.relation)
        return self._specific[1:]

    def _with_features(self, labelled: Labelled, relation: str) -> tuple[str, dict[Origin, str]]:
        """A query of the relation's rows with their features, and each feature's column."""
        shared, shared_aliases, _ = self._shared_features()
        specific, specific_aliases = self._specific_features(labelled.name, labelled.product)
        aliases = shared_aliases | specific_aliases
        selects = "".join(f", {aliases[origin]}" for origin in labelled.features.values())
        query = f"""SELECT s.*{selects} FROM {relation} AS s
            JOIN {shared} AS f ON s.customer = f.customer AND s.day = f.day
            JOIN {specific} AS p ON s.customer = p.customer AND s.day = p.day"""
        return query, aliases

    def cells(self, key: str) -> tuple[Sample, pa.Table, pa.Array]:
        """The sample, its features and channel as the tables hold them, and its days."""
        labelled = self._drawn[key].labelled
        query, aliases = self._with_features(labelled, self._drawn[key].sample)
        sample, table = fetch_sample(self._engine, query, labelled.rows)
        cells = self._named(table, labelled, aliases)
        if table["channel"].null_count < len(table):
            cells = cells.append_column(CHANNEL, self._channels(labelled.product, table["channel"]))
        return sample, cells, codes.flat(table["day"])

    def dataset(self, key: str) -> Dataset:
        drawn, (sample, cells, days) = self._drawn[key], self.cells(key)
        labelled, channel = drawn.labelled, CHANNEL if CHANNEL in cells.column_names else None
        reader = TypedReader(MemoryTable("The feature tables", cells), timezone=self._warehouse.company.timezone)
        features, kinds, dropped = typed_features(reader, cells, channel, days.cast(pa.float32()), sample.customers)
        query, aliases = self._with_features(labelled, str(drawn.audience))
        rows = in_order(self._engine.fetch(query), ["day", "customer"])
        watched, origin = self._named(rows, labelled, aliases), codes.flat(rows["day"]).cast(pa.float32())
        audience = {
            feature: feature_column(reader, kind, feature, watched[feature], origin)
            for feature, kind in kinds.items()
            if feature != channel
        }
        watched_days = rows["day"].to_numpy()
        in_past = watched_days <= labelled.days[-1]
        notes = [*self._warehouse.sources.notes, *split_notes(labelled.rows, dated=not drawn.borrowing)]
        if labelled.since:
            notes.append(
                f"It learnt only from contacts since {day_date(labelled.since)}, because who buys had changed."
            )
        return Dataset(
            self._warehouse.layout.where(labelled.name),
            sample,
            features,
            kinds,
            channel,
            drawn.customers,
            labelled.rows.summary(),
            dropped | dict.fromkeys(labelled.excluded, "excluded in the spec"),
            labelled.labels.reconciliation,
            days=days.to_numpy(),
            contact_days=days.to_numpy(),
            control=NO_CONTACT if labelled.product.objective == "uplift" else None,
            audience=Audience(watched_days[in_past], pa.table(audience).filter(in_past))
            if audience and in_past.any()
            else None,
            next_customers=self._next_customers(labelled, watched_days, pa.table(audience)) if audience else None,
            borrowing=drawn.borrowing,
            recall_is_verified=labelled.recall_is_verified,
            since=labelled.since,
            dated=True,
            origins=labelled.features,
            coverage=self._shared_features()[2],
            notes=notes,
        )

    @staticmethod
    def _named(table: pa.Table, labelled: Labelled, aliases: dict[Origin, str]) -> pa.Table:
        return table.select([aliases[origin] for origin in labelled.features.values()]).rename_columns(
            list(labelled.features)
        )

    def _channels(self, product: Product, keys: codes.Cells) -> pa.Array:
        """Spelt as propensity.yaml spells them, or else as the log usually does."""
        if not (product.contacts and product.contacts.channel):
            return codes.plain(keys)
        declared = self._warehouse.company.channels
        spellings = {key: text for key, (text, _) in self._warehouse.log(product.contacts).spellings("channel").items()}
        spellings |= dict(zip(codes.keys_of(declared), declared, strict=True))
        return codes.each_distinct(
            keys, lambda distinct: pa.array([spellings.get(key, key) for key in distinct.to_pylist()], pa.string())
        )

    def every_row(self, labelled: Labelled, known_rows: dict[str, int]) -> Iterator[pa.Table]:
        """The whole training table, a few days at a time. `known_rows` collects how many rows each feature table knew."""
        engine, ids = self._engine, self._warehouse.company.customer_id
        feature_sources = self._warehouse.shared_feature_sources | self._warehouse.product_feature_sources(
            labelled.name, labelled.product
        )
        by_day = dict(engine.rows(f"SELECT day, COUNT(*) AS n FROM {labelled.rows.relation} GROUP BY 1"))
        parts = "".join(f", {sql.key_part('customer', at, len(ids))} AS id{at}" for at in range(len(ids)))
        for days in runs_of_days(feature_sources, by_day, CHUNK_CELLS // max(len(labelled.features), 1)):
            between = f"day BETWEEN {days[0]} AND {days[-1]}" if len(days) else "FALSE"
            place = "ROW_NUMBER() OVER (ORDER BY day, customer, within) - 1 AS place"
            rows = f"SELECT *{parts}, {place} FROM {labelled.rows.relation} WHERE {between}"
            spine = Spine(engine.keep("spine", rows), days)
            features, known = fetch_features(engine, feature_sources, spine, labelled.features.values())
            for name in self._coverage(labelled.product, spine, known):
                known_rows[name] = known_rows.get(name, 0) + known[name]
            batch = engine.fetch(f"SELECT * FROM {spine.relation} ORDER BY place")
            engine.drop(spine.relation)
            columns = {name: batch[f"id{at}"] for at, name in enumerate(ids)} | {
                "date": batch["day"].cast(pa.date32()),
                CHANNEL: self._channels(labelled.product, batch["channel"]),
                "label": batch["label"].cast(pa.int8()),
                "split": pa.array(SPLIT_NAMES).take(batch["split"]),
            }
            if "spend" in batch.column_names:
                columns["spend_in_window"] = batch["spend"]
            yield pa.table(columns | {name: features[origin] for name, origin in labelled.features.items()})
