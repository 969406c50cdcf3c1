"""What every engine must give, with answers worked out by hand from DuckDB's documentation and a calendar."""

import hashlib
import math
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from propensity import InputError
from propensity.engines.expressions import Expression

TIMEZONE = "Asia/Tokyo"
ROW = pa.table(
    {
        "n": [7],
        "x": [2.5],
        "big": [12345678.0],
        "price": pa.array([Decimal("2.50")]),
        "s": ["abcabc"],
        "name": [" Éva "],
        "code": ["007"],
        "path": ["a\\b_c"],
        "yes": [True],
        "d": [date(2025, 1, 31)],  # a Friday
        "e": [date(2025, 3, 2)],  # a Sunday
        "t": [datetime(2025, 3, 2, 10, 20, 30, 500_000)],
        "utc": [datetime(2024, 12, 31, 20, tzinfo=UTC)],  # 05:00 on New Year's Day in Tokyo
        "no_text": pa.array([None], pa.string()),
        "blank": pa.array([None], pa.int64()),  # as an empty column of a CSV is typed
        "untyped": pa.nulls(1),
    }
)
ANSWERS = {
    "n = 7 AND NOT (n <> 7 OR FALSE)": True,
    "n > 7 OR n < 7": False,
    "n >= 7 AND n <= 7 AND n BETWEEN 6.5 AND '7' AND n IN (1, 7)": True,
    "n NOT IN (1, NULL)": None,
    "blank IS DISTINCT FROM 1 AND blank IS NOT DISTINCT FROM NULL AND yes IS TRUE AND n IS NOT NULL": True,
    "yes = 1 AND yes = 'yes' AND n AND yes + 1 = 2": True,
    "code = 7 AND code > 6.5 AND code IN (7, 8)": True,
    "name = 'ÉVA'": True,
    "s LIKE 'a_c%' AND s ILIKE 'ABC%' AND s NOT LIKE 'A%' AND n LIKE '7'": True,
    r"path LIKE 'a\b%' AND path LIKE path": True,
    "path LIKE '%!_c' ESCAPE '!' AND NOT s LIKE '%!_c' ESCAPE '!'": True,
    "-n + 2 * 3 - 1": -2,
    "n / 2": 3.5,
    "price / 3": 2.5 / 3,
    "-n // 2": -3,
    "x // 2": 1.25,
    "-n % 4": -3,
    "x % 2": 0.5,
    "n / 0": None,
    "n % 0": None,
    "CASE WHEN n > 9 THEN 'a' WHEN yes THEN 'b' ELSE 'c' END || CASE n WHEN 7 THEN 1 END || IF(yes, '${x}', '')": "b1${x}",
    "s || no_text": None,
    "CAST(x + 0.2 AS INTEGER)": 3,
    "CAST(x AS INTEGER)": 2,
    "CAST(-x - 1 AS BIGINT)": -4,
    "CAST(price AS INTEGER)": 3,
    "CAST('2.5' AS INTEGER) + CAST(code AS INTEGER)": 10,
    "TRY_CAST(s AS INTEGER)": None,
    "TRY_CAST(d AS INTEGER)": None,
    "CAST(x / 3 AS DECIMAL(5, 2))": Decimal("0.83"),
    "CAST(big AS VARCHAR) || ' ' || x || ' ' || price || ' ' || yes || ' ' || d": "12345678.0 2.5 2.50 true 2025-01-31",
    "CAST(t AS VARCHAR)": "2025-03-02 10:20:30.5",
    "CAST(utc AS DATE)": date(2025, 1, 1),
    "CAST('no' AS BOOLEAN)": False,
    "ABS(-x) + SIGN(-n)": 1.5,
    "ROUND(x) + ROUND(n, -1) + ROUND(x / 3, 1)": 13.8,
    "FLOOR(-x) || ' ' || CEIL(x) || ' ' || SIGN(x)": "-3.0 3.0 1",
    "SQRT(n + 2) + POW(n, 2)": 52,
    "LN(n) + EXP(1)": math.log(7) + math.e,
    "LOG(n + 93)": 2,
    "LOG10(n + 993) = 3 AND LOG2(n + 1) = 3": True,
    "LOG(1, n)": None,
    "LN(-n)": None,
    "GREATEST(n, blank, 3) + LEAST(n, NULL, x)": 9.5,
    "COALESCE(blank, NULLIF(n, 7), 4)": 4,
    "LOWER(name) || UPPER(name) || LENGTH(name)": " éva  ÉVA 5",
    "TRIM(name) || TRIM(s, 'ac') || LTRIM(code, '0') || RTRIM(name)": "Évabcab7 Éva",
    "SUBSTRING(s, 2, 3) || SUBSTRING(s, 6)": "bcac",
    "SUBSTRING(s, 0, 2)": "a",
    "SUBSTRING(s, -2) || SUBSTRING(s, -3, 2)": "bcab",
    "SUBSTRING(s, 3, -1)": "b",
    "LEFT(s, 2) || RIGHT(s, 2) || LEFT(s, 0)": "abbc",
    "LEFT(s, -1) || ' ' || RIGHT(s, -4)": "abcab bc",
    "CONCAT(s, no_text, n, blank)": "abcabc7",
    "REPLACE(s, 'a', '$1')": "$1bc$1bc",
    "SPLIT_PART(s, 'b', 2) || SPLIT_PART(s, 'b', 9) || SPLIT_PART(s, '.', 1)": "caabcabc",
    "SPLIT_PART(s, 'b', -1) || SPLIT_PART(s, 'b', 0) || SPLIT_PART(s, '', 2)": "cb",
    "SPLIT_PART(no_text, 'b', 1)": None,
    "CONTAINS(s, 'ca') AND STARTS_WITH(s, 'ab') AND NOT ENDS_WITH(s, 'ab')": True,
    r"REGEXP_MATCHES(code, '^\d[[:digit:]]') AND REGEXP_MATCHES(name, 'éVA', 'i') AND NOT REGEXP_MATCHES(s, 'A')": True,
    "REGEXP_REPLACE(s, 'b', '1')": "a1cabc",
    "REGEXP_REPLACE(s, 'B', '$', 'gi')": "a$ca$c",
    r"REGEXP_REPLACE(s, '(b)(c)|z', '\2\10\0')": "acb0bcabc",
    r"REGEXP_REPLACE(s, '(b)', '<\1>', 'g')": "a<b>ca<b>c",
    "REGEXP_REPLACE(s, 'c', code)": "ab007abc",
    "REGEXP_EXTRACT(s, 'b(c)') || REGEXP_EXTRACT(s, 'B(C)', 1, 'i') || REGEXP_EXTRACT(s, 'z')": "bcc",
    "MD5(n)": hashlib.md5(b"7").hexdigest(),
    "SHA256(name)": hashlib.sha256(" Éva ".encode()).hexdigest(),
    "CONCAT(YEAR(utc), MONTH(utc), DAY(utc), QUARTER(utc), HOUR(utc), HOUR(d))": "202511150",
    "DAYOFWEEK(d) * 10 + DAYOFWEEK(e)": 50,
    "CONCAT(EXTRACT(year FROM t), EXTRACT(week FROM t), EXTRACT(doy FROM t), EXTRACT(second FROM t))": "202596130",
    "EXTRACT(epoch FROM d) - EXTRACT(epoch FROM utc)": (30 * 24 + 4) * 3600,
    "EXTRACT(day FROM t - d) + HOUR(t - d)": 40,
    "EXTRACT(epoch FROM t - e)": 10 * 3600 + 20 * 60 + 30.5,
    "STRFTIME('%Y', d)": "2025",
    "CAST('0x' || LEFT(s, 2) AS INTEGER)": 171,
    "e - d": 30,
    "DATE '2025-03-01' - d > 28": True,
    "d + n": date(2025, 2, 7),
    "d + INTERVAL 1 MONTH": datetime(2025, 2, 28),
    "d - INTERVAL (n) DAY + INTERVAL '2 weeks' + INTERVAL 1 QUARTER + INTERVAL '1 day 2 hours'": datetime(
        2025, 5, 8, 2
    ),
    "t - d BETWEEN INTERVAL 30 DAY AND INTERVAL 31 DAY": True,
    "d < '2025-02-01' AND t > e AND utc > '2025-01-01' AND t < '2025-03-02 11:00:00'": True,
    "DATE_DIFF('month', d, e)": 2,
    "DATE_DIFF('year', DATE '2024-12-31', d) + DATE_DIFF('quarter', DATE '2024-12-31', d)": 2,
    "DATE_DIFF('days', t, d)": -30,
    "DATE_DIFF('day', utc, d)": 30,
    "DATE_DIFF('week', d, e)": 4,
    "DATE_DIFF('hour', t, TIMESTAMP '2025-03-02 11:00:00')": 1,
    "DATE(DATE_TRUNC('month', t))": date(2025, 3, 1),
    "DATE(DATE_TRUNC('week', e))": date(2025, 2, 24),
    "DATE_TRUNC('day', CAST(t AS DATE)) = e": True,
    "STRPTIME('5.03.85 7:08', '%d.%m.%y %H:%M')": datetime(1985, 3, 5, 7, 8),
    "STRPTIME('20250305T07', '%Y%m%dT%H')": datetime(2025, 3, 5, 7),
    "STRFTIME(utc, '%Y-%m-%d at %H:%M, %a %-d %B, day %j')": "2025-01-01 at 05:00, Wed 1 January, day 001",
    "blank = 'gold' OR blank <> 'gold' OR blank IN ('a', 'b') OR blank LIKE 'a%' OR LOWER(blank) = 'a'": None,
    "blank = '' AND blank IN ('', 'no') AND blank IS NULL AND COALESCE(blank, 'none') = 'none'": True,
    "blank > '2025-01-01' OR blank < d OR YEAR(blank) = 1 OR d - blank > 30 OR blank + INTERVAL 1 DAY > d": None,
    "untyped = 'gold' OR untyped > 1 OR no_text > 1 OR no_text + 1 = 2 OR no_text": None,
    "untyped = '' AND COALESCE(untyped, 'none') = 'none'": True,
}


def values_of(engine, rules):
    """All in one query."""
    relation = engine.table("cells", ROW)
    schema = engine.schema(relation)
    selects = [Expression(rule, "where").sql(lambda name: (f'"{name}"', schema.field(name).type)) for rule in rules]
    [values] = engine.rows(f"SELECT {', '.join(f'{it} AS v{at}' for at, it in enumerate(selects))} FROM {relation}")
    return values


def check_rules(engine):
    expected = {rule: pytest.approx(it, rel=1e-12) if isinstance(it, float) else it for rule, it in ANSWERS.items()}
    assert dict(zip(ANSWERS, values_of(engine, ANSWERS), strict=True)) == expected
    with pytest.raises(
        InputError, match=r'^where `s > 5` .* column "s" holds text, "abcabc", where a number .*`types:`\.$'
    ):
        values_of(engine, ["s > 5"])


def check_unlike_files(engine, folder):
    """Times in nanoseconds and INT96, and columns whose types differ from file to file."""
    wall, instant = datetime(2025, 3, 1, 23, 30, 0, 1), datetime(2025, 3, 1, 23, 30, tzinfo=UTC)
    first = {"id": pa.array([1], pa.int32()), "x": [16777217], "code": [7], "day": pa.nulls(1), "flag": [True]}
    first |= {"wall": pa.array([wall], pa.timestamp("ns")), "instant": pa.array([instant], pa.timestamp("ns", "UTC"))}
    second = {"ID": [2**40], "x": pa.array([0.5], pa.float32()), "code": ["007"], "day": [wall.date()], "flag": [0]}
    second |= {"instant": [instant.replace(year=9999)], "small": pa.array([200], pa.uint8())}
    second |= {"level": pa.array(["a"]).dictionary_encode()}
    files = [folder / f"shop={shop}" / "000000_0" for shop in ("01", "02")]
    for file, columns in zip(files, (first, second), strict=True):
        file.parent.mkdir()
        pq.write_table(pa.table(columns), file, use_deprecated_int96_timestamps=columns is second)
    relation = engine.parquet("files", files, folder)
    assert engine.rows(
        f"SELECT id, x, code, day, flag, wall, instant, small, level, shop FROM {relation} ORDER BY 1"
    ) == [
        (1, 16777217, "7", None, 1, wall, instant, None, None, "01"),
        (2**40, 0.5, "007", wall.date(), 0, None, instant.replace(year=9999), 200, "a", "02"),
    ]
