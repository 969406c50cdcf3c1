"""Sources of opt-outs, read file by file into one relation."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from propensity.audience.people import People
from propensity.consent.spellings import pair_ids
from propensity.engines.expressions import Expression
from propensity.specs.data import OptOuts
from propensity.specs.errors import InputError, listing
from propensity.specs.source import Join
from propensity.tables.files import file_label
from propensity.tables.table import name_key
from propensity.warehouse.matching import Side
from propensity.warehouse.relation import Relation
from propensity.warehouse.sources import Sources
from propensity.warehouse.staging import Needs
from propensity.warehouse.warehouse import Warehouse

# Engines plan a union of thousands of queries badly, so a folder of daily files is read this many at a time.
READ_TOGETHER = 50
_DOUBTFUL = "propensity doubtful"

# What opt-outs name people by: the text of a rule under `by:`, or None for the customer id.
KeyRule = str | None


@dataclass(frozen=True)
class OptOutFile:
    """One file of a source, or a table of a database."""

    name: str
    source: int  # its place among the sources


@dataclass(frozen=True)
class OptOutRows:
    """Every opt-out, once for each of its source's keys."""

    # Of `source`, `file` and `key_rule`, which are places in lists; `id`; `channel`; `is_first`, which is true once for
    # each row of a file; `is_doubtful`, where `where:` was unknown; and `is_keyless`, where the row names nobody at all.
    relation: str
    files: list[OptOutFile]
    key_rules: list[KeyRule]


class _CautiousSources(Sources):
    """Other sources leave out a row that is in doubt. Here that would mean contacting someone, so it stays."""

    def _keep(self, label: str, query: str) -> str:
        return self.engine.view(label, query)  # all the files are computed together afterwards

    def _filter(self, relation: Relation, where: Expression) -> Relation:
        holds = f"CAST({self._value(relation, where)} AS BOOLEAN)"
        rows = f"SELECT *, {holds} IS NULL AS doubtful FROM {relation.relation} WHERE COALESCE({holds}, TRUE)"
        aliases = relation.aliases | {_DOUBTFUL: "doubtful"}
        return Relation(self.engine, relation.name, self.engine.view("filtered", rows), aliases)

    def _fit_lookup(self, left: Side, join: Join, lookup: str) -> str:
        """One address may belong to several customers, and be spelt another way there."""
        known = f"SELECT wanted AS id FROM {lookup}"
        pairs = pair_ids(self.engine, left[1], known, len(join.using), are_contact_details=True).pairs
        selects = "".join(f", l.{name}" for name in self.engine.schema(lookup).names if name != "wanted")
        return self.engine.view(
            "lookup", f"SELECT p.wanted{selects} FROM ({pairs}) AS p JOIN {lookup} AS l ON p.known = l.wanted"
        )


class _KeptNeeds(Needs):
    """Keeps the column that `_CautiousSources` adds, though no file is asked for it."""

    def role(self, column: str) -> str | None:
        return "others" if column == _DOUBTFUL else super().role(column)


@contextmanager
def naming(where: str) -> Iterator[None]:
    """Errors about a file say which setting it was read for."""
    try:
        yield
    except InputError as error:
        if str(error).startswith(where):
            raise
        raise type(error)(f"{where}: {error}") from None


def read_opt_outs(warehouse: Warehouse, people: People, sources: Sequence[OptOuts], may_be_empty: bool) -> OptOutRows:
    """Each file is typed by itself, because the files of one folder often come from different systems."""
    engine = warehouse.engine
    reader = _CautiousSources(warehouse.layout, engine)
    reader.notes = warehouse.sources.notes
    files: list[OptOutFile] = []
    key_rules: list[KeyRule] = []
    kept = []
    for number, source in enumerate(sources):
        queries = []
        paths: Sequence[Path | None] = reader.files(source) or [None]
        for path in paths:
            name = file_label(path, warehouse.layout.root) if path else source.label
            files.append(OptOutFile(name, number))
            # Otherwise a file without even a header is refused: that is what a failed copy leaves.
            if may_be_empty and path and not path.stat().st_size:
                continue
            with naming(name):
                keys = _keys(reader, source, path, people)
                key_rules += [rule for rule in dict.fromkeys(rule for rule, _ in keys) if rule not in key_rules]
                for rule, rows in _queries(reader, source, path, keys):
                    places = f"{number} AS source, {len(files) - 1} AS file, {key_rules.index(rule)} AS key_rule"
                    queries.append(f"SELECT {places}, r.* FROM ({rows}) AS r")
        with engine.blaming(f"{source.label}: cannot be read", "Check its files, and its `where:` and `columns:`."):
            for first in range(0, len(queries), READ_TOGETHER):
                kept.append(engine.keep("opt_outs", " UNION ALL ".join(queries[first : first + READ_TOGETHER])))
    everything = " UNION ALL ".join(f"SELECT * FROM {part}" for part in kept)
    return OptOutRows(f"({everything}) AS opt_outs", files, key_rules)


def _keys(reader: Sources, source: OptOuts, path: Path | None, people: People) -> list[tuple[KeyRule, list[str]]]:
    """Each way in which a file names people, and its columns for that."""
    keys: list[tuple[KeyRule, list[str]]] = [(rule, [column]) for column, rule in source.by.items()]
    if keys and not source.id:
        return keys
    if not people.ids:
        raise InputError(
            f"names customers by their id, and {people.name} has none. Add `id:` under the product's `table:`, or "
            "match another column with `by:`."
        )
    columns = source.id or list(people.ids)
    company_id = reader.layout.company.customer_id
    if not source.id and columns != company_id and len(columns) == len(company_id):
        # A product's table may have its own name for the company's id.
        header = set(map(name_key, reader.header(source, path)))
        if not header >= set(map(name_key, columns)) and header >= set(map(name_key, company_id)):
            columns = company_id
    if len(columns) != len(people.ids):
        raise InputError(
            f"`id:` is {listing(columns)}, but the customer id is {listing(people.ids)}. Name a column for each "
            "part, in that order; or match one part with `by:`."
        )
    return [(None, columns), *keys]


def _queries(
    reader: Sources, source: OptOuts, path: Path | None, keys: list[tuple[KeyRule, list[str]]]
) -> Iterator[tuple[KeyRule, str]]:
    """For each key, a query of one file's rows."""
    texts = [column for _, columns in keys for column in columns]
    relation = reader.open(source, _KeptNeeds([*texts, *filter(None, [source.channel])]), path)
    ids = [relation.key(columns, "`by:`" if rule else "the customer id") for rule, columns in keys]
    channel = f"COALESCE({relation.text(source.channel, '`channel:`')}, '')" if source.channel else "''"
    is_keyless = " AND ".join(f"({key}) IS NULL" for key in ids)
    flags = f"{relation.aliases.get(_DOUBTFUL, 'FALSE')} AS is_doubtful, {is_keyless} AS is_keyless"
    for at, (rule, _) in enumerate(keys):
        selects = f"{ids[at]} AS id, {channel} AS channel, {at == 0} AS is_first, {flags}"
        yield rule, f"SELECT {selects} FROM {relation.relation}"
