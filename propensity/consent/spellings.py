"""Which ids are the same, though two systems spell them differently.

Each id has one plain form, without letter case, leading zeros or a phone's punctuation. It may have derived forms too:
a phone without its country, a CRM's id without its check letters, a hash. Two ids match where the plain form of one is
any form of the other. That makes it a join on equality, which stays quick for millions of ids.
"""

from dataclasses import dataclass

from propensity.engines import sql
from propensity.engines.base import Engine

# Shorter numbers are ids, in which punctuation and the first digits tell customers apart.
FEWEST_PHONE_DIGITS = 7
_NUMBER = "^[+( ]*[0-9][0-9 \u00a0()./\u2010-\u2013-]*$"
# Salesforce adds three characters to an id of 15, so that it survives a change of case.
_LONG_CRM_ID = "^[0-9A-Za-z]{15}[0-5A-Za-z]{3}$"
_HASH_LENGTHS = {"MD5": 32, "SHA256": 64}


@dataclass(frozen=True)
class Pairing:
    """The known ids that some wanted ids stand for."""

    pairs: str  # a query of `wanted`, `known` and `is_exact`
    inexact: int  # how many wanted ids have no exact match


def pair_ids(engine: Engine, wanted: str, known: str, parts: int, are_contact_details: bool = False) -> Pairing:
    """`wanted` and `known` are queries with a column `id`, which has this many parts.

    An id with an exact match has no other, except that a phone among contact details is one phone in all its spellings.
    """
    looked_up = engine.keep(
        "looked_up",
        f"""SELECT w.id, k.id IS NOT NULL AS is_exact
        FROM ({_distinct(wanted)}) AS w LEFT JOIN ({_distinct(known)}) AS k ON w.id = k.id""",
    )
    exact = f"SELECT id AS wanted, id AS known, is_exact FROM {looked_up} WHERE is_exact"
    is_open = f"NOT is_exact OR {is_phone('id')}" if are_contact_details else "NOT is_exact"
    tests = ["NOT is_exact", "TRUE"]
    tests += [f"REGEXP_MATCHES(id, '^[0-9A-Fa-f]{{{length}}}$')" for length in _HASH_LENGTHS.values()]
    counts = ", ".join(f"COUNT_IF({test}) AS n{at}" for at, test in enumerate(tests))
    [(inexact, still_open, *hashed)] = engine.rows(f"SELECT {counts} FROM {looked_up} WHERE {is_open}")
    if not still_open:
        return Pairing(exact, 0)

    # Hashing is slow, so the known ids, which are many, are hashed only if a hash is wanted.
    hashes = [function for function, count in zip(_HASH_LENGTHS, hashed, strict=True) if count]
    wanted_forms = _forms(f"SELECT id FROM {looked_up} WHERE {is_open}", parts, are_contact_details, [*_HASH_LENGTHS])
    known_forms = _forms(known, parts, are_contact_details, hashes)
    # Two numbers that both name their country must name the same one.
    is_derived = "(w.form = w.plain OR k.form = k.plain) AND NOT (w.id LIKE '%+%' AND k.id LIKE '%+%')"
    # Short CRM ids may differ in case alone, so the one with the same case is the one that is meant.
    keeps_case = "LENGTH(w.id) + LENGTH(k.id) = 33 AND SUBSTR(w.id, 1, 15) = SUBSTR(k.id, 1, 15)"
    candidates = f"""SELECT DISTINCT w.id AS wanted, k.id AS known, CASE WHEN {keeps_case} THEN 0 ELSE 1 END AS distance
        FROM ({wanted_forms}) AS w JOIN ({known_forms}) AS k ON w.form = k.form
        WHERE w.id <> k.id AND (w.plain = k.plain OR {is_derived})"""
    ranked = f"SELECT *, MIN(distance) OVER (PARTITION BY wanted) AS nearest FROM ({candidates}) AS c"
    respelt = engine.keep("respelt", f"SELECT wanted, known FROM ({ranked}) AS r WHERE distance = nearest")
    return Pairing(f"{exact} UNION ALL SELECT wanted, known, FALSE AS is_exact FROM {respelt}", int(inexact))


def is_phone(text: str) -> str:
    return f"COALESCE(LENGTH({_digits(_bare(text))}) > {FEWEST_PHONE_DIGITS}, FALSE)"


def shape(text: str) -> str:
    """SQL for what the ids of one system have in common: being addresses, or numbers, or having a prefix."""
    bare = _bare(text)
    return f"""CASE WHEN {sql.is_address(text)} THEN '@' WHEN REGEXP_MATCHES({bare}, '{_NUMBER}') THEN ''
        WHEN REGEXP_MATCHES({bare}, '^[^0-9]+[0-9]+$') THEN LOWER(RTRIM({bare}, '0123456789')) ELSE '*' END"""


def _distinct(ids: str) -> str:
    return f"SELECT DISTINCT id FROM ({ids}) AS ids WHERE id IS NOT NULL"


def _bare(text: str) -> str:
    """Exports put an apostrophe first, to keep spreadsheets from taking the cell for a number."""
    return f"CASE WHEN {text} LIKE '''%' THEN TRIM(SUBSTR({text}, 2)) ELSE {text} END"


def _digits(text: str) -> str:
    """Without leading zeros, which covers the 0 and 00 that are dialled first. Null for what is not a number."""
    digits = f"REGEXP_REPLACE(REPLACE({text}, '(0)', ''), '[^0-9]', '', 'g')"
    return f"CASE WHEN REGEXP_MATCHES({text}, '{_NUMBER}') THEN LTRIM({digits}, '0') END"


def _forms(ids: str, parts: int, are_contact_details: bool, hashes: list[str]) -> str:
    """A query of `id`, its `plain` form and `form`, with a row for each of its forms."""
    numbers = range(parts)
    bare = ", ".join(f"{_bare(sql.key_part('id', at, parts))} AS bare{at}" for at in numbers)
    digits = ", ".join(f"{_digits(f'bare{at}')} AS digits{at}" for at in numbers)
    plain = ", ".join(
        f"""CASE WHEN LENGTH(digits{at}) >= {FEWEST_PHONE_DIGITS} THEN digits{at}
        WHEN {sql.is_address(f"bare{at}")} THEN LOWER(bare{at}) ELSE LTRIM(LOWER(bare{at}), '0') END AS plain{at}"""
        for at in numbers
    )
    rows = f"SELECT *, {plain} FROM (SELECT *, {digits} FROM (SELECT id, {bare} FROM ({ids}) AS i) AS b) AS d"
    plain_parts = [f"plain{at}" for at in numbers]
    forms = [sql.joined_key(plain_parts)]
    for at in numbers:
        derived = _derived_forms(f"bare{at}", f"digits{at}", are_contact_details, hashes)
        forms += [sql.joined_key([*plain_parts[:at], form, *plain_parts[at + 1 :]]) for form in derived]
    return f"SELECT id, {forms[0]} AS plain, UNNEST([{', '.join(forms)}]) AS form FROM ({rows}) AS p"


def _derived_forms(bare: str, digits: str, are_contact_details: bool, hashes: list[str]) -> list[str]:
    """SQL for each; null where it does not apply."""
    is_dialled = "TRUE" if are_contact_details else f"({bare} LIKE '%+%' OR {bare} LIKE '00%')"
    # A spreadsheet drops the plus sign. Then only its length tells a phone from an id, so more is asked of that.
    is_international = f"LENGTH({digits}) BETWEEN CASE WHEN {is_dialled} THEN 10 ELSE 11 END AND 15"
    fewest = f"CASE WHEN {is_dialled} THEN {FEWEST_PHONE_DIGITS} ELSE 9 END"
    forms = []
    for country_digits in (1, 2, 3):
        national = f"LTRIM(SUBSTR({digits}, {country_digits + 1}), '0')"
        forms.append(f"CASE WHEN {is_international} AND LENGTH({national}) >= {fewest} THEN {national} END")
    # Where the country is +7, the digit that is dialled first is 8.
    forms.append(f"CASE WHEN LENGTH({digits}) = 11 AND {digits} LIKE '8%' THEN '7' || SUBSTR({digits}, 2) END")
    is_long_crm_id = f"{digits} IS NULL AND LENGTH({bare}) = 18 AND REGEXP_MATCHES({bare}, '{_LONG_CRM_ID}')"
    forms.append(f"CASE WHEN {is_long_crm_id} THEN LTRIM(LOWER(SUBSTR({bare}, 1, 15)), '0') END")
    hashed = [(sql.is_address(bare), f"LOWER({bare})")]
    hashed += [(f"LENGTH({digits}) > {FEWEST_PHONE_DIGITS}", phone) for phone in (bare, digits, f"'+' || {digits}")]
    for function in hashes:
        forms += [f"CASE WHEN {applies} THEN LTRIM({function}({text}), '0') END" for applies, text in hashed]
    return forms
