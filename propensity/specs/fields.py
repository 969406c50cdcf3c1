"""The base of every spec, and field types that accept values as people type them."""

import re
from datetime import date, datetime
from typing import Annotated, Any
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from propensity.specs.errors import InputError, suggestion


class UnknownKeyError(ValueError):
    """A key that the spec does not have."""

    def __init__(self, key: str, known: list[str]) -> None:
        super().__init__(f"is not a known key. {suggestion(key, known)}")
        self.key = key


class Spec(BaseModel):
    """Settings that users write: frozen once read, and with no unknown keys."""

    # Building validators on first use keeps commands that never meet a spec quick to start.
    model_config = ConfigDict(frozen=True, allow_inf_nan=False, str_strip_whitespace=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        settings = {}
        for key, value in given.items():
            name = str(key).lower()
            if name not in cls.model_fields:
                raise UnknownKeyError(key, list(cls.model_fields))
            if name in settings:
                raise ValueError(f'has the key "{name}" twice. Keep one')
            if value is not None:  # a key with nothing after it means the default
                settings[name] = value
        return settings


def _typed_number(value: Any) -> Any:
    """Read `10%`, `0,9` and `100,000`; refuse `1,234`, which could be either."""
    if not isinstance(value, str):
        return value
    text = re.sub(r"[\s_]", "", value)
    if text.endswith("%"):
        return float(text[:-1].replace(",", ".")) / 100
    if re.fullmatch(r"[1-9]\d{0,2}((,\d{3}){2,}|,000|(,\d{3})+\.\d+)", text):
        return text.replace(",", "")
    if re.fullmatch(r"[1-9]\d{0,2},\d{3}", text):
        raise ValueError(f'"{value}" could mean {text.replace(",", "")} or {text.replace(",", ".")}. Write one')
    return text.replace(",", ".")


def _whole_number(value: Any) -> Any:
    if isinstance(value, str) and re.fullmatch(r"\d{1,3}([,. _]\d{3})+", value):
        return re.sub(r"\D", "", value)
    return value


def as_list(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _typed_day(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    if match := re.fullmatch(r"(\d{4})([-/.]?)(\d\d?)\2(\d\d?)(?:[T ]00:00\S*)?", value.strip()):
        return date(int(match[1]), int(match[3]), int(match[4]))
    if match := re.fullmatch(r"(\d\d?)\.(\d\d?)\.(\d{4})", value.strip()):
        return date(int(match[3]), int(match[2]), int(match[1]))
    raise ValueError(f'is "{value}". Write a date as year-month-day, such as 2026-03-01')


def _cron(line: str) -> str:
    from croniter import croniter

    if len(line.split()) not in (1, 5) or not croniter.is_valid(line, strict=True):
        raise ValueError('is not a cron line. It has five fields, as in "0 0 11 * *" for the 11th of each month')
    return line


def parse_day(value: str | date, timezone: str = "UTC") -> date:
    """A date from the command line or the Python API. A scheduler's instant, or `today`, is taken in `timezone`."""
    try:
        if str(value).lower() == "today":
            return datetime.now(ZoneInfo(timezone)).date()
        if ":" in str(value):
            moment = datetime.fromisoformat(str(value))
            return (moment.astimezone(ZoneInfo(timezone)) if moment.tzinfo else moment).date()
        return _typed_day(str(value))
    except ValueError:
        raise InputError(f'"{value}" is not a date. Write it as year-month-day, such as 2026-03-01.') from None


Cron = Annotated[str, AfterValidator(_cron)]
Day = Annotated[date, BeforeValidator(_typed_day)]
Number = Annotated[float, BeforeValidator(_typed_number)]
Share = Annotated[Number, Field(ge=0, le=1)]
Count = Annotated[int, BeforeValidator(_whole_number), Field(ge=0, le=2**62)]
Text = Annotated[str, Field(min_length=1)]
Names = Annotated[list[Text], BeforeValidator(as_list)]
