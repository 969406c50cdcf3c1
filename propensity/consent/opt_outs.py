"""Whom the opt-outs stop, in which channel. Whatever is in doubt stops the customer, or else the run."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from propensity.audience.people import People
from propensity.consent.channel_words import KnownChannels, read_cell, unknown_words_note
from propensity.consent.known import IdKey, RuleKey
from propensity.consent.matching import KeyMatches, match_key
from propensity.consent.reading import OptOutRows, naming, read_opt_outs
from propensity.engines import sql
from propensity.engines.base import Engine
from propensity.engines.expressions import Expression
from propensity.specs.data import OptOuts
from propensity.specs.errors import InputError, listing
from propensity.specs.loading import inline
from propensity.store.layout import COMPANY_FILE
from propensity.warehouse.matching import FEWEST_TO_JUDGE, example_ids
from propensity.warehouse.warehouse import Warehouse


@dataclass(frozen=True)
class FileMatch:
    """How well one file of opt-outs, or one table, matches those whom the company knows."""

    name: str
    ids: int  # distinct ids, addresses or phones
    matched: int


@dataclass(frozen=True)
class OptOutMatches:
    """Who opted out, and what the analyst should know about how that was decided."""

    stopped: list[str]  # for each channel, a query of the `position` of each row that opted out of it
    notes: list[str]
    files: list[FileMatch]


@dataclass(frozen=True)
class _RowCounts:
    """Counts of the opt-outs' rows."""

    by_file: Counter[int]
    keyless: Counter[int]  # by file
    doubtful: Counter[int]  # by source
    by_cell: list[Counter[str]]  # for each source, by the text in its channel column


def match_opt_outs(
    warehouse: Warehouse,
    people: People,
    sources: Sequence[OptOuts],
    channels: Sequence[str | None],
    where: str = f"{COMPANY_FILE}: opt_outs",
    may_be_empty: bool = False,
    other_channels: Collection[str | None] = (),
) -> OptOutMatches:
    """A channel of None is unnamed, and any opt-out stops it. `other_channels` are known, but not on offer now."""
    nobody = f"SELECT position FROM {people.relation} WHERE FALSE"
    engine = warehouse.engine
    with naming(where):
        rows = read_opt_outs(warehouse, people, sources, may_be_empty)
        if not rows.key_rules:
            return OptOutMatches([nobody] * len(channels), [], [FileMatch(file.name, 0, 0) for file in rows.files])
        counts = _count_rows(engine, rows, len(sources))
        notes = _judge_sources(sources, rows, counts, may_be_empty)
        matches = []
        for number, rule in enumerate(rows.key_rules):
            labels = ", ".join(source.label for source in sources if rule in source.by.values())
            key = RuleKey(warehouse, people, Expression(rule, f"{labels}: by")) if rule else IdKey(warehouse, people)
            opt_outs = f"SELECT source, file, id, channel FROM {rows.relation} WHERE key_rule = {number}"
            matches.append(match_key(engine, opt_outs, key, people.name))
            notes += key.notes
        files = [_judge_file(engine, sources, rows, at, counts, matches) for at in range(len(rows.files))]
    notes += _notes_on_matches(sources, rows, counts, matches)
    conditions, about_words = _channel_conditions(warehouse, sources, counts, channels, other_channels)
    stops = engine.keep("stops", " UNION ALL ".join(match.stops for match in matches))
    stopped = [f"SELECT DISTINCT position FROM {stops} WHERE {condition}" for condition in conditions]
    return OptOutMatches(stopped, notes + about_words, files)


def _channel_conditions(
    warehouse: Warehouse,
    sources: Sequence[OptOuts],
    counts: _RowCounts,
    channels: Sequence[str | None],
    other_channels: Collection[str | None],
) -> tuple[list[str], list[str]]:
    """For each channel, a condition on an opt-out's `source` and `channel` for it to stop that one; and notes."""
    known_channels = KnownChannels(warehouse, [*channels, *other_channels])
    spared: list[list[str]] = [[] for _ in channels]
    notes = []
    for number, source in enumerate(sources):
        meanings = {cell: read_cell(cell, source, known_channels.has) for cell in counts.by_cell[number]}
        unknown_words: Counter[str] = Counter()
        for cell, meaning in meanings.items():
            unknown_words.update(dict.fromkeys(meaning.unknown_words, counts.by_cell[number][cell]))
        if unknown_words:
            notes.append(unknown_words_note(source, unknown_words, channels))
        for tests, channel in zip(spared, channels, strict=True):
            cells = sorted(cell for cell, meaning in meanings.items() if not meaning.stops(channel))
            tests.append(f"(source = {number} AND {sql.among('channel', cells)})")
    return [f"NOT ({' OR '.join(tests)})" for tests in spared], notes


def _count_rows(engine: Engine, rows: OptOutRows, sources: int) -> _RowCounts:
    counts = _RowCounts(Counter(), Counter(), Counter(), [Counter() for _ in range(sources)])
    for source, file, cell, total, keyless, doubtful in engine.rows(
        f"""SELECT source, file, channel, COUNT(*) AS n, COUNT_IF(is_keyless) AS keyless, COUNT_IF(is_doubtful) AS doubtful
        FROM {rows.relation} WHERE is_first GROUP BY source, file, channel"""
    ):
        counts.by_file[file] += total
        counts.keyless[file] += int(keyless)
        counts.doubtful[source] += int(doubtful)
        counts.by_cell[source][cell] += total
    return counts


def _judge_sources(sources: Sequence[OptOuts], rows: OptOutRows, counts: _RowCounts, may_be_empty: bool) -> list[str]:
    """A source with no opt-outs has probably lost them. One file of many may be a day on which nobody left."""
    notes = []
    for number, source in enumerate(sources):
        if not counts.by_cell[number] and not may_be_empty:
            advice = "Check its `where:`, which no row passes" if source.where else "Restore it"
            raise InputError(f"{source.label}: the list is empty. {advice}, or remove this source.")
        empty = [file.name for at, file in enumerate(rows.files) if file.source == number and not counts.by_file[at]]
        if empty:
            notes.append(f"Nobody is stopped by {listing(empty)}: no rows{' pass `where:`' if source.where else ''}.")
        if doubtful := counts.doubtful[number]:
            notes.append(
                f"{source.label}: `where:` is unknown for {doubtful:,} rows, as it is when a cell is blank. Blank "
                f"consent is not consent, so they count as opt-outs. If they are not, write:\n"
                f"  where: {inline(f'COALESCE({source.where}, FALSE)')}"
            )
    return notes


def _judge_file(
    engine: Engine,
    sources: Sequence[OptOuts],
    rows: OptOutRows,
    number: int,
    counts: _RowCounts,
    matches: list[KeyMatches],
) -> FileMatch:
    """Ids that match nobody are usually in the wrong form, and then the people behind them would be contacted."""
    file = rows.files[number]
    keyed = [match for match in matches if number in match.by_file]
    if counts.by_file[number] and not keyed:
        fault = "`join:` finds a customer for" if sources[file.source].join else "there is an id in"
        raise InputError(f"{file.name}: matches nobody: {fault} none of its rows. Check its columns.")
    matched = sum(match.by_file[number].matched for match in keyed)
    for match in keyed:
        tally = match.by_file[number]
        # Where another of its columns matches, a few values of this one may be unknown by chance.
        if not tally.matched and (not matched or tally.ids >= FEWEST_TO_JUDGE):
            examples = example_ids(engine, (file.name, f"SELECT id FROM ({match.opt_outs}) AS o WHERE file = {number}"))
            raise InputError(
                f"{file.name}: matches nobody in {', '.join(match.searched)}. It has values like {examples}, and "
                f"{match.people[0]} has {example_ids(engine, match.people) or 'none'}. Make them agree: `id:` or `by:` "
                "says which column to match, and `columns:` can rewrite one."
            )
    return FileMatch(file.name, sum(match.by_file[number].ids for match in keyed), matched)


def _notes_on_matches(
    sources: Sequence[OptOuts], rows: OptOutRows, counts: _RowCounts, matches: list[KeyMatches]
) -> list[str]:
    """By source, so that a folder of daily files does not bury the other notes."""
    notes = []
    for number, source in enumerate(sources):
        files = [at for at, file in enumerate(rows.files) if file.source == number]

        def names(affected: Sequence[int]) -> str:
            return listing((rows.files[at].name for at in affected), most=3).replace('"', "")

        if keyless := [at for at in files if counts.keyless[at]]:
            fault = "find no customer through `join:`" if source.join else "have no id"
            notes.append(
                f"{names(keyless)}: {sum(counts.keyless[at] for at in keyless):,} rows {fault}, and stop nobody."
            )
        for match in matches:
            tallies = {at: match.by_file[at] for at in files if at in match.by_file}
            if respelt := {at: tally.respelt for at, tally in tallies.items() if tally.respelt}:
                notes.append(
                    f"{names(list(respelt))}: {sum(respelt.values()):,} ids match only in another spelling, such as "
                    "with other letter case, zeros or punctuation. Those customers are stopped."
                )
            if unmatched := {at: tally for at, tally in tallies.items() if tally.matched < tally.ids}:
                total = sum(tally.ids for tally in unmatched.values())
                missing = total - sum(tally.matched for tally in unmatched.values())
                notes.append(
                    f"{names(list(unmatched))}: {missing:,} of {total:,} ids match nobody in "
                    f"{', '.join(match.searched)}. Unless they are former customers, check how they are written."
                )
    return notes
