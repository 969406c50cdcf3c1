"""Whether a log names customers as a command's people are named. If it does not, a rule on it stops nobody."""

from dataclasses import dataclass

from propensity.audience.people import People
from propensity.engines.base import Engine
from propensity.warehouse.logs import Log
from propensity.warehouse.matching import FEWEST_TO_JUDGE, LEAST_MATCH, Side, match_rates
from propensity.warehouse.warehouse import Warehouse

# An audience of up to this share of a log's customers may well be all newcomers.
SMALL_AUDIENCE = 0.25


@dataclass(frozen=True)
class IdOverlap:
    """Counts of distinct ids."""

    logged: int
    people: int
    common: int
    respelt: int  # people whom the log has only in other case, or with other leading zeros
    recent: int  # logged within the days that the rule looks at
    recent_common: int


def _agree(common: int, *sizes: int) -> bool:
    return common > 0 and common >= LEAST_MATCH * min(sizes)


def _by_id(logged: str, people: People) -> str:
    """`logged` is a query of `id` and `recent`."""
    both = f"""SELECT id, 1 AS logged, 0 AS person, recent FROM ({logged}) AS l
        UNION ALL SELECT id, 0 AS logged, 1 AS person, 0 AS recent FROM ({people.side[1]}) AS p"""
    return f"""SELECT id, MAX(logged) AS logged, MAX(person) AS person, MAX(recent) AS recent
        FROM ({both}) AS b WHERE id IS NOT NULL GROUP BY id"""


def _overlap(engine: Engine, logged: str, people: People) -> IdOverlap:
    # Ids that match exactly share one group, so only the others are respelt.
    by_spelling = f"""SELECT SUM(logged) AS logged, SUM(person) AS people, SUM(logged * person) AS common,
            SUM(recent) AS recent, SUM(recent * person) AS recent_common
        FROM ({_by_id(logged, people)}) AS i GROUP BY CASE WHEN logged <> person THEN LTRIM(LOWER(id), '0') END"""
    query = f"""SELECT SUM(logged) AS logged, SUM(people) AS people, SUM(common) AS common,
            COUNT_IF(common = 0 AND logged > 0 AND people > 0) AS respelt, SUM(recent) AS recent,
            SUM(recent_common) AS recent_common
        FROM ({by_spelling}) AS s"""
    return IdOverlap(*(int(count or 0) for count in engine.rows(query)[0]))


def _spelt_differently(engine: Engine, logged: str, people: People) -> bool:
    """For ids that hardly overlap: are they of different kinds, or the same but for punctuation or a prefix?"""
    plain = "REGEXP_REPLACE(LOWER(id), '[ ._+()/#:-]', '', 'g')"
    number = f"REGEXP_REPLACE({plain}, '^[a-z]*0*', '', 'g')"
    core = f"CASE WHEN REGEXP_MATCHES({plain}, '^[a-z]*[0-9]+$') THEN {number} ELSE {plain} END"
    kind = "CASE WHEN id LIKE '%@%' THEN 'address' WHEN REGEXP_MATCHES(id, '^[0-9]+$') THEN 'number' ELSE 'code' END"
    query = f"""WITH ids AS (SELECT logged, person, {core} AS core, {kind} AS kind FROM ({_by_id(logged, people)}) AS i)
        SELECT kind, SUM(logged) AS logged, SUM(person) AS people FROM ids GROUP BY kind
        UNION ALL SELECT 'alike' AS kind, COUNT(*) AS logged, COUNT(*) AS people
        FROM (SELECT core FROM ids WHERE logged <> person GROUP BY core HAVING MAX(logged) = 1 AND MAX(person) = 1) AS c"""
    counts = {kind: (int(in_log), int(in_people)) for kind, in_log, in_people in engine.rows(query)}
    alike, _ = counts.pop("alike")
    logged_ids, people_ids = map(sum, zip(*counts.values(), strict=True))
    of_one_kind = sum(min(pair) for pair in counts.values())
    return _agree(alike, logged_ids, people_ids) or not _agree(of_one_kind, logged_ids, people_ids)


def _other_sources(warehouse: Warehouse, log: Log) -> list[Side]:
    company = warehouse.company
    logs = [spec for spec in (company.purchases, company.contacts) if spec and spec.label != log.name]
    return warehouse.known_ids(*logs)


def matching_share(warehouse: Warehouse, log: Log, people: People, looks_back: int | None) -> float | None:
    """The share of the log's ids that are the people's, or else the company's. None if they are other ids."""
    engine = warehouse.engine
    is_recent = "TRUE" if looks_back is None else f"day >= {people.day - looks_back} AND day <= {people.day}"
    logged = f"SELECT customer AS id, CASE WHEN {is_recent} THEN 1 ELSE 0 END AS recent FROM {log.relation}"
    ids = _overlap(engine, logged, people)
    share = ids.common / ids.logged
    if not ids.people:
        return share
    if not _agree(ids.common, ids.logged, ids.people):
        return _share_without_overlap(warehouse, log, logged, people, ids)
    # Ids that never had a leading zero do not vouch for those that lost theirs.
    if ids.respelt >= min(FEWEST_TO_JUDGE, ids.common) and _agree(ids.respelt, ids.logged, ids.people):
        return None
    # Nor do old rows vouch for those since a change of system.
    if ids.recent >= FEWEST_TO_JUDGE and not _agree(ids.recent_common, ids.recent, ids.people):
        recent = f"{logged} WHERE {is_recent}"
        if _spelt_differently(engine, recent, people):
            return None
    return share


def _share_without_overlap(warehouse: Warehouse, log: Log, logged: str, people: People, ids: IdOverlap) -> float | None:
    """Next to none of the people is in the log. Either they are new, or one side has other ids."""
    engine = warehouse.engine
    shares, knows_the_people = [], False
    for source in _other_sources(warehouse, log):
        known, _, known_logged = match_rates(engine, source, (log.name, logged))
        _, _, known_people = match_rates(engine, source, people.side)
        has_the_people = _agree(known_people, known, ids.people)
        knows_the_people |= has_the_people
        if _agree(known_logged, known, ids.logged):
            if has_the_people:
                return known_logged / ids.logged
            shares.append(known_logged / ids.logged)
    if _spelt_differently(engine, logged, people):
        return None
    is_by_chance = min(ids.logged, ids.people) < FEWEST_TO_JUDGE
    log_is_the_stranger = knows_the_people and not shares and warehouse.company.customers is not None
    if ids.logged >= FEWEST_TO_JUDGE and log_is_the_stranger:
        return None
    if is_by_chance or ids.people <= SMALL_AUDIENCE * ids.logged:
        return max(shares, default=ids.common / ids.logged)
    return None
