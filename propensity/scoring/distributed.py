"""Scoring a day's customers where their rows are. Only a few rows and the counts come to this process."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import pyarrow as pa

from propensity.audience.consent import BARRIERS, PERMITTED, barriers_in
from propensity.audience.draws import draw_digits
from propensity.engines import sql
from propensity.engines.ordering import keep_best
from propensity.model.cut_model import CutModel
from propensity.scoring.lists import described, numbered
from propensity.scoring.population import Population, Setting
from propensity.scoring.predict import describe_oddities, predict
from propensity.scoring.scores import EDGE, Tally, stream_scores
from propensity.scoring.shortlist import best_channels
from propensity.tables import codes
from propensity.tables.typed import TypedReader
from propensity.warehouse.relation import Relation

# Unseen and empty values are counted in this many rows, which are a random few if the positions are shuffled.
INSPECTED_ROWS = 20_000
_TIES = f"{draw_digits('customer', 'tie')}, customer"


@dataclass(frozen=True)
class Work:
    """What the workers do with a batch, whose columns go by their names in SQL."""

    offer: CutModel
    setting: Setting
    aliases: dict[str, str]

    def _named(self, rows: pa.Table) -> pa.Table:
        return rows.select(list(self.aliases.values())).rename_columns(list(self.aliases))

    def oddities(self, rows: pa.Table) -> Counter[tuple[str, str]]:
        return predict(self.offer, self.setting.typed(self.offer.model, self._named(rows))).oddities

    def scores(self, rows: pa.Table) -> pa.Table:
        population = self.setting.population(self.offer.model, self._named(rows))
        return pa.concat_tables(stream_scores(self.offer, population, Tally(self.offer.name)))

    def best(self, rows: pa.Table) -> pa.Table:
        predicted = predict(self.offer, self.setting.typed(self.offer.model, self._named(rows)))
        barriers = barriers_in(rows, len(self.offer.channels)) if "barrier0" in rows.column_names else None
        best = best_channels(predicted, barriers, self.offer.channels)
        return best.append_column("position", rows["position"]).append_column("customer", rows["customer"])

    def listed(self, keep: Sequence[str], rows: pa.Table) -> pa.Table:
        """After two columns to put it in order by."""
        batch = self.setting.typed(self.offer.model, self._named(rows))
        table = described(self.offer, keep, batch, rows)
        return pa.table([rows["gain"], rows["customer"], *table.columns], ["gain", "customer", *table.column_names])


def _plain(work: Callable[[pa.Table], pa.Table], names: list[str] | None, rows: pa.Table) -> pa.Table:
    table = work(rows)
    return pa.table([codes.plain(column) for column in table.columns], names or table.column_names)


class InEngine:
    def __init__(self, offer: CutModel, population: Population, timezone: str) -> None:
        rows = population.reader.table
        assert isinstance(rows, Relation)
        self._offer, self._population, self._rows, self._engine = offer, population, rows, rows.engine
        self._work = Work(offer, Setting(population.as_of, timezone, population.id_columns), rows.aliases)

    def _map(self, query: str, work: Callable[[pa.Table], pa.Table], rename: bool = False) -> tuple[str, list[str]]:
        """A relation of what `work` makes, and its names for the columns. If `rename`, they are c0, c1... in SQL."""
        columns = self._engine.schema(self._engine.view("work", query)).empty_table()
        names = work(columns).column_names
        transform = partial(_plain, work, [f"c{at}" for at in range(len(names))] if rename else None)
        return self._engine.map("worked", query, transform, transform(columns).schema), names

    @cached_property
    def _inspected(self) -> tuple[Counter[tuple[str, str]], int]:
        some = self._engine.fetch(f"SELECT * FROM {self._rows.relation} WHERE position < {INSPECTED_ROWS}")
        return self._work.oddities(some), len(some)

    @property
    def notes(self) -> list[str]:
        return describe_oddities(self._offer, *self._inspected)

    def _top(self, best: str, candidates: int) -> str:
        return keep_best(
            self._engine, f"SELECT * FROM {best} WHERE barrier = {PERMITTED}", self._offer.size(candidates), _TIES
        )

    def with_edges(self) -> Population:
        """For a cutoff that counts rows: the population, with a column that says who is within that count."""
        engine, rows = self._engine, self._rows
        best = self._map(f"SELECT * FROM {rows.relation}", self._work.best)[0]
        top = self._top(best, engine.count(best))
        engine.drop(best)
        edges = f"SELECT position, edge FROM {top} CROSS JOIN (SELECT MIN(gain) AS edge FROM {top}) AS e"
        joined = f"SELECT r.*, t.edge FROM {rows.relation} AS r LEFT JOIN ({edges}) AS t ON r.position = t.position"
        marked = Relation(engine, rows.name, engine.view("marked", joined), rows.aliases | {EDGE: "edge"}, "position")
        return replace(self._population, reader=TypedReader(marked, timezone=self._work.setting.timezone))

    def scores(self, tally: Tally, with_uplift: bool) -> str:
        """A query of the scores."""
        scored, names = self._map(f"SELECT * FROM {self._rows.relation}", self._work.scores)
        counts = self._engine.rows(f"SELECT COUNT(*) AS n, COUNT_IF(selected) AS s FROM {scored}")[0]
        tally.rows, tally.selected = (int(count or 0) for count in counts)
        tally.customers = tally.rows // len(self._offer.channels)
        tally.note_oddities(self._offer, *self._inspected)
        padding = ", CAST(NULL AS DOUBLE) AS uplift" if with_uplift and "uplift" not in names else ""
        return f"SELECT {', '.join(map(sql.quote, names))}{padding} FROM {scored}"

    def target_list(
        self, permissions: str | None, keep: Sequence[str]
    ) -> tuple[Iterator[pa.Table], int, dict[str, int]]:
        """The list in order, the number of candidates, and how many each barrier left off."""
        engine, rows = self._engine, self._rows.relation
        query = f"SELECT * FROM {rows}"
        if permissions:
            barriers = ", ".join(f"p.barrier{at}" for at in range(len(self._offer.channels)))
            query = f"SELECT r.*, {barriers} FROM {rows} AS r JOIN ({permissions}) AS p ON r.position = p.position"
        best = self._map(query, self._work.best)[0]
        counts = dict(engine.rows(f"SELECT barrier, COUNT(*) AS n FROM {best} GROUP BY 1"))
        candidates = counts.get(PERMITTED, 0)
        chosen = f"SELECT * FROM {best} WHERE barrier = {PERMITTED} AND inside"
        if self._offer.counts_rows:
            chosen = (
                f"SELECT b.* FROM {best} AS b SEMI JOIN {self._top(best, candidates)} AS t ON b.position = t.position"
            )
        listed, names = self._map(
            f"""SELECT r.*, b.channel, b.channel_position, b.probability, b.gain
            FROM {rows} AS r JOIN ({chosen}) AS b ON r.position = b.position""",
            partial(self._work.listed, keep),
            rename=True,
        )
        in_order = engine.batches(f"SELECT * FROM {listed} ORDER BY c0 DESC, {draw_digits('c1', 'tie')}, c1")
        tables = numbered(pa.table(batch.columns[2:], names[2:]) for batch in in_order)
        return tables, candidates, {reason: counts[code] for code, reason in BARRIERS.items() if code in counts}
