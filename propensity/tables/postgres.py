"""A PostgreSQL table, read through ADBC."""

import os
import re
from collections.abc import Iterator, Sequence
from typing import Any
from urllib.parse import quote, unquote

import pyarrow as pa

from propensity.specs.errors import DatabaseDownError, InputError
from propensity.specs.source import Place
from propensity.tables.table import Table, column_names

_VARIABLE = re.compile(r"\$\{(\w+)\}")
# Types that Arrow has. NUMERIC is read as text, which is exact for ids and is parsed where it is an amount.
_NATIVE = ("smallint", "integer", "bigint", "real", "double precision", "boolean")
_DATES = ("date", "timestamp without time zone", "timestamp with time zone")
# Left to itself, libpq waits for as long as the system lets it.
CONNECT_SECONDS = 30
# The classes of error that pass by themselves: a lost connection, too many clients, a restart, a conflict on a standby.
_PASSING_STATES = ("08", "53300", "57P", "40001")
# While connecting there is no such code, only libpq's words.
_PASSING_WORDS = re.compile(
    "Is the server running|timeout expired|closed the connection|connection has been closed|terminating connection|"
    "the database system is|too many (clients|connections)|connection slots|Temporary failure in name|"
    "could not receive data|SSL SYSCALL|no connection to the server"
)


def _identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _select(name: str, kind: str) -> str:
    column = _identifier(name)
    if kind in _DATES:  # infinity would overflow into the past
        return f"CASE {column} WHEN 'infinity' THEN '9999-12-31' WHEN '-infinity' THEN '0001-01-02' ELSE {column} END"
    return column if kind in _NATIVE else f"{column}::text"


class PostgresTable(Table):
    """One table or view of a PostgreSQL database, with the columns that the user may read."""

    def __init__(self, place: Place) -> None:
        super().__init__(place.label)
        self._url, self._secrets = self._expand(str(place.url))
        self._only = "TRUE"
        # PostgreSQL resolves the name, so that schema.table and "Quoted Names" mean what they do there.
        described = self._rows(
            """SELECT attrelid::regclass::text AS tab, attname::text AS name, format_type(atttypid, NULL) AS type,
                has_column_privilege(attrelid, attnum, 'SELECT') AS is_readable,
                EXISTS (SELECT FROM pg_index JOIN pg_class ON oid = indexrelid WHERE indrelid = attrelid AND indkey[0] = attnum
                    AND indisvalid AND indpred IS NULL AND relam = (SELECT oid FROM pg_am WHERE amname = 'btree')) AS is_indexed
            FROM pg_attribute WHERE attrelid = COALESCE(to_regclass(quote_ident($1)), to_regclass($1))
            AND attnum > 0 AND NOT attisdropped ORDER BY attnum""",
            place.table,
        )
        if not described:
            raise InputError(f"{self.name}: the database has no such table. Check `table:`, as in sales.contacts.")
        self._table = described[0]["tab"]
        readable = [column for column in described if column["is_readable"]]
        if not readable:
            raise InputError(
                f"{self.name}: this user may read none of its columns. Ask for SELECT on those that you need."
            )
        self.columns = column_names([column["name"] for column in readable], self.name)
        self._described = dict(zip(self.columns, readable, strict=True))
        self._selects = {name: _select(column["name"], column["type"]) for name, column in self._described.items()}

    def _expand(self, url: str) -> tuple[str, list[str]]:
        variables = _VARIABLE.findall(url)
        if unset := [name for name in variables if name not in os.environ]:
            raise InputError(f"{self.name}: `url:` needs the environment variable {unset[0]}. Set it.")
        # A password often holds @ or /, which a url must have escaped.
        url = re.sub(r"(?<=:)\$\{(\w+)\}(?=@)", lambda match: quote(os.environ[match[1]], safe=""), url)
        url = _VARIABLE.sub(lambda match: os.environ[match[1]], url)
        if not re.match(r"postgres(ql)?(\+\w+)?://", url):
            raise InputError(f"{self.name}: `url:` should begin with postgresql://, the one database that is read.")
        passwords = re.findall(r"://[^:/]*:(.+)@", url) + re.findall(r"password=([^&]+)", url)
        pieces = [
            piece for password in passwords for piece in (password, unquote(password), *re.split("[@/]", password))
        ]
        if "connect_timeout=" not in url and "PGCONNECT_TIMEOUT" not in os.environ:
            url += f"{'&' if '?' in url else '?'}connect_timeout={CONNECT_SECONDS}"
        return re.sub(r"^\w+(\+\w+)?", "postgresql", url), sorted({url, *filter(None, pieces)}, key=len, reverse=True)

    def _query(self, query: str, *parameters: object) -> Iterator[pa.Table]:
        from adbc_driver_postgresql import dbapi

        try:
            with dbapi.connect(self._url) as connection, connection.cursor() as cursor:
                # Values are compared and summed as text, so a user's own settings must not change or shorten it.
                cursor.execute("SET DateStyle = ISO")
                cursor.execute("SET extra_float_digits = 3")
                cursor.execute(query, parameters or None)
                reader = cursor.fetch_record_batch()
                yield reader.schema.empty_table()
                yield from (pa.Table.from_batches([batch]) for batch in reader)
        except (dbapi.Error, OSError, pa.ArrowException) as error:
            message = " ".join(str(error).split())
            for secret in self._secrets:
                message = message.replace(secret, "***")
            if (getattr(error, "sqlstate", None) or "").startswith(_PASSING_STATES) or _PASSING_WORDS.search(message):
                raise DatabaseDownError(
                    f"{self.name}: PostgreSQL cannot be reached ({message}). Run this again when it is up, or check `url:`."
                ) from None
            raise InputError(f"{self.name}: PostgreSQL could not be read ({message}). Check `url:`.") from None

    def _rows(self, query: str, *parameters: object) -> list[dict[str, Any]]:
        return pa.concat_tables(self._query(query, *parameters)).to_pylist()

    def _key(self, column: str) -> str:
        """SQL for a column in a form that its index serves."""
        described = self._described[column]
        return _identifier(described["name"]) + ("" if described["type"] in (*_NATIVE, *_DATES) else "::text")

    def distinct(self, column: str) -> list[str | None]:
        key, table, described = self._key(column), self._table, self._described[column]
        values = f"SELECT DISTINCT {key} AS value FROM {table}"
        if described["is_indexed"] and described["type"] in (*_NATIVE, *_DATES, "text", "character varying"):
            # DISTINCT reads every row. This steps through the index from each value to the next.
            values = f"""WITH RECURSIVE propensity_steps AS (
                    (SELECT {key} AS value FROM {table} ORDER BY 1 LIMIT 1) UNION ALL
                    SELECT (SELECT {key} FROM {table} WHERE {key} > step.value ORDER BY 1 LIMIT 1)
                    FROM propensity_steps AS step WHERE step.value IS NOT NULL)
                SELECT value FROM propensity_steps WHERE value IS NOT NULL
                UNION ALL (SELECT {key} FROM {table} WHERE {key} IS NULL LIMIT 1)"""
        return [row["value"] for row in self._rows(f"SELECT value::text FROM ({values}) AS distinct_values")]

    def restrict(self, column: str, values: Sequence[str]) -> None:
        """Read only the rows with these values, as `distinct` spelt them. The column then comes spelt that way too."""
        listed = ", ".join("E'" + value.replace("\\", "\\\\").replace("'", "''") + "'" for value in values)
        self._only = f"{self._key(column)} IN ({listed})" if values else "FALSE"
        self._selects[column] = f"{self._key(column)}::text"

    def query(self, columns: Sequence[str]) -> str:
        selects = ", ".join(f"{self._selects[name]} AS c{number}" for number, name in enumerate(columns))
        return f"SELECT {selects} FROM {self._table} WHERE {self._only}"

    def checksum(self, columns: Sequence[str]) -> str:
        """Of what `batches` would give, worked out on the server."""
        total = "count(*) || ':' || COALESCE(sum(hashtextextended(ROW(wanted.*)::text, 0)), 0)"
        [row] = self._rows(f"SELECT {total} AS total FROM ({self.query(columns)}) AS wanted")
        return f"{[(name, self._described[name]['type']) for name in columns]}{row['total']}"

    def server_state(self) -> str | None:
        """Changes whenever anything is committed on the server. None where the rows could change without that.

        They can in a view, a foreign or unlogged table, under row security, and on a standby, whose snapshots do not
        list the transactions in progress. The statistics' counts of changed rows are no use: they lag, and can be reset.
        """
        [row] = self._rows(
            """WITH RECURSIVE family AS (
                SELECT to_regclass($1)::oid AS member UNION SELECT inhrelid FROM pg_inherits JOIN family ON inhparent = member)
            SELECT CASE WHEN bool_and(relkind IN ('r', 'p', 'm') AND relpersistence = 'p' AND NOT relrowsecurity)
                AND NOT pg_is_in_recovery() THEN concat_ws(' ', pg_postmaster_start_time(), current_database(), current_user,
                    current_setting('TimeZone'), to_regclass($1)::oid, txid_current_snapshot()) END AS state
            FROM pg_class JOIN family ON oid = member""",
            self._table,
        )
        return row["state"]

    def batches(self, columns: Sequence[str]) -> Iterator[pa.Table]:
        for batch in self._query(self.query(columns)):
            yield batch.rename_columns(list(columns))

    def locate(self, row: int) -> str:
        return self.name
