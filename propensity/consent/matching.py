"""Opt-outs of one key, matched to the people at hand and then to everyone else whom the company knows."""

from dataclasses import dataclass

from propensity.consent.known import IdKey
from propensity.consent.spellings import is_phone, pair_ids, shape
from propensity.engines.base import Engine
from propensity.warehouse.matching import Side


@dataclass(frozen=True)
class MatchCounts:
    """Counts of one file's distinct ids."""

    ids: int
    matched: int  # to anyone known
    respelt: int  # to the people at hand, and only in another spelling


@dataclass(frozen=True)
class KeyMatches:
    """What the opt-outs of one key matched."""

    opt_outs: str  # a query of `source`, `file`, `id` and `channel`
    people: Side
    stops: str  # a query of `position`, `source` and `channel`
    by_file: dict[int, MatchCounts]  # for the files that have ids
    searched: list[str]  # the names of the tables in which they were looked for


def match_key(engine: Engine, opt_outs: str, key: IdKey, people_name: str) -> KeyMatches:
    pairing = pair_ids(engine, opt_outs, key.of_people, key.parts, key.are_contact_details)
    pairs = pairing.pairs
    searched = [people_name]
    recognised = []
    if pairing.inexact:
        pairs = _without_namesakes(engine, pairs, key)
        sides = [*filter(None, [key.of_customers]), *key.of_logs]
        recognised += _recognise(engine, opt_outs, pairs, key, sides, searched)
    by_file = _tally(engine, opt_outs, pairs, recognised)
    # Labelled tables are wide and slow to read, so they are opened only to save the run.
    if not all(tally.matched for tally in by_file.values()):
        recognised += _recognise(engine, opt_outs, pairs, key, key.of_tables(), searched)
        by_file = _tally(engine, opt_outs, pairs, recognised)
    stops = f"""SELECT s.position, o.source, o.channel FROM ({opt_outs}) AS o
        JOIN ({pairs}) AS p ON o.id = p.wanted JOIN ({key.of_people}) AS s ON p.known = s.id"""
    return KeyMatches(opt_outs, (people_name, key.of_people), stops, by_file, list(dict.fromkeys(searched)))


def _without_namesakes(engine: Engine, pairs: str, key: IdKey) -> str:
    """7 does not stop 007 where the company has both as customers, even if only 007 is at hand.

    They must be in one snapshot, or in one log if there is no list of customers. Otherwise they may be one customer,
    whom two systems or two years spell differently.
    """
    logs = [] if key.of_customers else key.of_logs
    registers = [f"SELECT id, {at} AS part FROM ({query}) AS l" for at, (_, query) in enumerate(logs)]
    register = key.of_customers[1] if key.of_customers else " UNION ALL ".join(registers)
    respelt = f"SELECT wanted, known FROM ({pairs}) AS p WHERE NOT is_exact"
    if key.are_contact_details:
        respelt += f" AND NOT {is_phone('wanted')}"
    if not register or not engine.count(f"({respelt}) AS r"):
        return pairs
    with_part = f"SELECT DISTINCT wanted, known, part FROM ({respelt}) AS r JOIN ({register}) AS a ON r.wanted = a.id"
    namesakes = engine.keep(
        "namesakes",
        f"SELECT wanted, known FROM ({with_part}) AS w SEMI JOIN ({register}) AS b ON w.known = b.id AND w.part = b.part",
    )
    return f"SELECT p.* FROM ({pairs}) AS p ANTI JOIN {namesakes} AS n ON p.wanted = n.wanted AND p.known = n.known"


def _recognise(
    engine: Engine, opt_outs: str, pairs: str, key: IdKey, sides: list[Side], searched: list[str]
) -> list[str]:
    """Queries of the opt-outs, as `wanted`, that are not at hand but are in these tables. Adds to `searched`."""
    if not sides:
        return []
    everyone = " UNION ALL ".join(f"SELECT {at} AS side, id FROM ({query}) AS t" for at, (_, query) in enumerate(sides))
    at_hand = f"SELECT DISTINCT id FROM ({key.of_people}) AS p"
    # Those at hand become one null for each table. Grouping all their ids as well would not fit in memory.
    known = engine.keep(
        "known",
        f"""SELECT DISTINCT e.side, CASE WHEN p.id IS NULL THEN e.id END AS id
        FROM ({everyone}) AS e LEFT JOIN ({at_hand}) AS p ON e.id = p.id WHERE e.id IS NOT NULL""",
    )
    # A table whose ids are nothing like the people's cannot show that the opt-outs would have matched them.
    alike = {side for (side,) in engine.rows(f"SELECT side FROM {known} WHERE id IS NULL")}
    if len(alike) < len(sides):
        shapes = f"SELECT DISTINCT {shape('id')} AS shape FROM ({at_hand}) AS p"
        others = f"SELECT DISTINCT side, {shape('id')} AS shape FROM {known} WHERE side NOT IN ({_listed(alike)})"
        query = f"""SELECT DISTINCT side FROM ({others}) AS o CROSS JOIN (SELECT COUNT(*) AS n FROM ({at_hand}) AS p) AS c
            LEFT JOIN ({shapes}) AS s ON o.shape = s.shape WHERE s.shape IS NOT NULL OR c.n = 0"""
        alike |= {side for (side,) in engine.rows(query)}
    searched += [sides[at][0] for at in sorted(alike)]
    absent = f"SELECT o.id FROM ({opt_outs}) AS o ANTI JOIN ({pairs}) AS p ON o.id = p.wanted"
    elsewhere = f"SELECT id FROM {known} WHERE id IS NOT NULL AND side IN ({_listed(alike)})"
    pairing = pair_ids(engine, absent, elsewhere, key.parts, key.are_contact_details)
    engine.drop(known)
    return [f"SELECT wanted FROM ({pairing.pairs}) AS p"]


def _listed(sides: set[int]) -> str:
    return ", ".join(map(str, [-1, *sorted(sides)]))  # SQL has no empty list


def _tally(engine: Engine, opt_outs: str, pairs: str, recognised: list[str]) -> dict[int, MatchCounts]:
    matches = [f"SELECT wanted, NOT is_exact AS is_respelt FROM ({pairs}) AS p"]
    matches += [f"SELECT wanted, FALSE AS is_respelt FROM ({query}) AS r" for query in recognised]
    by_id = f"SELECT wanted, BOOL_AND(is_respelt) AS is_respelt FROM ({' UNION ALL '.join(matches)}) AS m GROUP BY 1"
    counts = engine.rows(
        f"""SELECT file, COUNT(*) AS ids, COUNT(wanted) AS matched, COUNT_IF(COALESCE(is_respelt, FALSE)) AS respelt
        FROM (SELECT DISTINCT file, id FROM ({opt_outs}) AS o WHERE id IS NOT NULL) AS o
        LEFT JOIN ({by_id}) AS m ON o.id = m.wanted GROUP BY file"""
    )
    return {file: MatchCounts(*map(int, numbers)) for file, *numbers in counts}
