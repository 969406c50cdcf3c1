"""A PostgreSQL table, read through ADBC."""

import os
import re
from collections.abc import Iterator, Sequence
from urllib.parse import quote, unquote

import pyarrow as pa

from propensity.specs.errors import InputError
from propensity.specs.source import Place
from propensity.tables.table import Table, column_names

_VARIABLE = re.compile(r"\$\{(\w+)\}")
# Types that Arrow has. NUMERIC is read as text, which is exact for ids and is parsed where it is an amount.
_NATIVE = ("smallint", "integer", "bigint", "real", "double precision", "boolean", "date", "timestamp")


def _identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


class PostgresTable(Table):
    """One table or view of a PostgreSQL database."""

    def __init__(self, place: Place) -> None:
        super().__init__(place.label)
        self._url, self._secrets = self._expand(str(place.url))
        self._only = "TRUE"
        # PostgreSQL resolves the name, so that schema.table and "Quoted Names" mean what they do there.
        described = pa.concat_tables(
            self._query(
                "SELECT attrelid::regclass::text AS tab, attname::text, format_type(atttypid, atttypmod) "
                "FROM pg_attribute WHERE attrelid = COALESCE(to_regclass(quote_ident($1)), to_regclass($1)) "
                "AND attnum > 0 AND NOT attisdropped ORDER BY attnum",
                place.table,
            )
        )
        if not len(described):
            raise InputError(f"{self.name}: the database has no such table. Check `table:`, as in sales.contacts.")
        tables, stored, types = (column.to_pylist() for column in described.columns)
        self._table = tables[0]
        self.columns = column_names(stored, self.name)
        self._selects = {
            name: _identifier(stored_name) + ("" if kind.startswith(_NATIVE) and "[" not in kind else "::text")
            for name, stored_name, kind in zip(self.columns, stored, types, strict=True)
        }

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
        return re.sub(r"^\w+(\+\w+)?", "postgresql", url), sorted({url, *filter(None, pieces)}, key=len, reverse=True)

    def _query(self, query: str, *parameters: object) -> Iterator[pa.Table]:
        from adbc_driver_postgresql import dbapi

        try:
            with dbapi.connect(self._url) as connection, connection.cursor() as cursor:
                cursor.execute(query, parameters or None)
                reader = cursor.fetch_record_batch()
                yield reader.schema.empty_table()
                yield from (pa.Table.from_batches([batch]) for batch in reader)
        except dbapi.Error as error:
            message = " ".join(str(error).split())
            for secret in self._secrets:
                message = message.replace(secret, "***")
            raise InputError(f"{self.name}: PostgreSQL could not be read ({message}). Check `url:`.") from None

    def distinct(self, column: str) -> list[str | None]:
        query = f"SELECT DISTINCT {self._selects[column]}::text FROM {self._table}"
        return pa.concat_tables(self._query(query)).column(0).to_pylist()

    def restrict(self, column: str, values: Sequence[str]) -> None:
        """Read only the rows with these values, as `distinct` spelt them."""
        listed = ", ".join("E'" + value.replace("\\", "\\\\").replace("'", "''") + "'" for value in values)
        self._only = f"{self._selects[column]} IN ({listed})" if values else "FALSE"

    def checksum(self) -> str:
        """Of every row, worked out on the server."""
        query = f"SELECT count(*) || ':' || COALESCE(sum(hashtextextended(t::text, 0)), 0) FROM {self._table} AS t"
        return f"{self.columns}{pa.concat_tables(self._query(query)).column(0)[0]}"

    def batches(self, columns: Sequence[str]) -> Iterator[pa.Table]:
        selects = ", ".join(self._selects[name] for name in columns)
        for batch in self._query(f"SELECT {selects} FROM {self._table} WHERE {self._only}"):
            yield batch.rename_columns(list(columns))

    def locate(self, row: int) -> str:
        return self.name
