"""Where a table is, and how to read it."""

import codecs
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, StringConstraints, field_validator, model_validator

from propensity.specs.fields import Names, Spec, Text

Kind = Literal["number", "category", "flag", "date"]
SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "comma": ",", "semicolon": ";", "pipe": "|"}
KIND_NAMES = {"text": "category", "string": "category", "boolean": "flag", "numeric": "number"}
# The name under which a DataFrame is saved, so that it can be read like any file.
FRAME_FILE = "given-as-dataframe.parquet"
FRAME_LABEL = "the DataFrame"


def _kind(name: Any) -> Any:
    return KIND_NAMES.get(name.lower(), name.lower()) if isinstance(name, str) else name


class Dialect(Spec):
    """How a file was saved. Whatever is left out is worked out from the file."""

    separator: Annotated[str, StringConstraints(strip_whitespace=False)] | None = None
    decimal: Literal[".", ","] | None = None
    encoding: Text | None = None
    date_format: Text | None = Field(None, description="As for strptime, such as %d/%m/%Y.")
    sheet: Text | None = Field(None, description="Needed when several sheets of a workbook have the columns.")

    @field_validator("separator")
    @classmethod
    def _separator(cls, given: str) -> str:
        separator = SEPARATOR_NAMES.get(given.lower(), given)
        if not separator or not separator.isascii() or set(separator) & set('"\r\n\0') or len(separator) > 1:
            raise ValueError('should be one character, such as ";", or the word tab')
        return separator

    @field_validator("encoding")
    @classmethod
    def _encoding(cls, name: str) -> str:
        try:
            "".encode(name)
        except LookupError:
            raise ValueError("is not a known encoding. Common ones are utf-8, utf-16, cp1252 and cp1251") from None
        return codecs.lookup(name).name


class Place(Dialect):
    """Files, a PostgreSQL table, or on Spark a table of the catalogue."""

    path: Text | None = Field(None, description="A file, a glob, or a folder of files, relative to the workspace.")
    url: Text | None = Field(None, description="postgresql://...; ${VAR} is read from the environment.", repr=False)
    bd_name: Text | None = Field(None, description="A database of Spark's catalogue.")
    table: Text | None = None
    types: dict[Text, Annotated[Kind, BeforeValidator(_kind)]] = Field({}, description="Settles a column's type.")
    missing: dict[Text, Names] = Field({}, description="For each column, further values that mean unknown.")

    @model_validator(mode="after")
    def _one_place(self) -> Self:
        if bool(self.path) == bool(self.url) and not (self.bd_name and not self.url):
            raise ValueError("needs either `path:`, or `url:` with `table:`")
        if self.url and not self.table:
            raise ValueError("has `url:` and needs `table:` too")
        if self.path and "://" in self.path:
            raise ValueError("has an address in `path:`, which takes files on this machine. A database goes in `url:`")
        return self

    @property
    def location(self) -> str:
        """The path, or else the table's name. Never the url, which may hold a password."""
        return self.path or ".".join(part for part in (self.bd_name, self.table) if part)

    @property
    def is_frame(self) -> bool:
        """It is our own copy of a DataFrame, at a path that means nothing to the user."""
        return self.location.endswith(FRAME_FILE)

    @property
    def label(self) -> str:
        """For messages."""
        return FRAME_LABEL if self.is_frame else self.location


class Join(Place):
    """A table that adds columns to a source."""

    using: Names = Field(min_length=1, description="Columns of both tables, which pick one row of this one.")


class Source(Place):
    """Joined, then filtered, then given computed columns."""

    join: Annotated[list[Join], BeforeValidator(lambda given: [given] if isinstance(given, dict) else given)] = []
    where: Text | None = None
    columns: dict[Text, Text] = {}

    @property
    def is_plain_file(self) -> bool:
        return bool(self.path) and not (self.join or self.where or self.columns)
