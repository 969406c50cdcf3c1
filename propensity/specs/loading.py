"""YAML text to validated specs, with errors that name the file, the line and the key."""

import re
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from propensity.specs.errors import InputError, shorten
from propensity.specs.fields import Spec, UnknownKeyError

MAX_BYTES = 1_000_000
MAX_DEPTH = 20
MAX_VALUES = 100_000

KeyPath = tuple[str | int, ...]


class Document:
    """One YAML file. Every scalar stays text until a spec gives it a type, so `no` and `007` survive."""

    def __init__(self, path: Path | None, name: str) -> None:
        self.name = name
        self._lines: dict[KeyPath, int] = {}
        self.settings: dict[str, Any] = {}
        if path is None:
            return
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{name}: is larger than {MAX_BYTES:,} bytes, so it is not a spec. Move it elsewhere.")
        try:
            # PyYAML's reader decodes the bytes (UTF-8 or UTF-16); we only need the text to expand tabs.
            reader = yaml.reader.Reader(path.read_bytes())
            text = re.sub(r"(?m)(?<=[:-])[\t\u00a0]+|\t+(?=#|\r?$)", " ", reader.buffer.rstrip("\0"))
            text = re.sub(r"(?m)^[ \t\u00a0]+", lambda gap: gap[0].expandtabs(4).replace("\u00a0", " "), text)
            root = yaml.compose(text, Loader=yaml.BaseLoader)
        except yaml.MarkedYAMLError as error:
            line = error.problem_mark.line + 1 if error.problem_mark else 1
            raise InputError(
                f"{name}, line {line}: this is not valid YAML ({error.problem}). Check the indentation, "
                "and put 'single quotes' round any value with a colon, a backslash or a leading %."
            ) from None
        except yaml.reader.ReaderError:
            raise InputError(f"{name}: is not UTF-8 text. Save it with the UTF-8 encoding.") from None
        except RecursionError:
            raise self._too_large() from None
        settings = None if root is None else self._value(root, ())
        if not isinstance(settings, dict | None):
            raise InputError(f"{name}: should hold lines of the form `key: value`, with a space after the colon.")
        self.settings = settings or {}

    def _too_large(self) -> InputError:
        return InputError(
            f"{self.name}: nests deeper than {MAX_DEPTH} levels or holds more than {MAX_VALUES:,} values. Simplify it."
        )

    def _value(self, node: yaml.Node, at: KeyPath) -> Any:
        self._lines.setdefault(at, node.start_mark.line + 1)
        if len(at) > MAX_DEPTH or len(self._lines) > MAX_VALUES:
            raise self._too_large()
        if isinstance(node, yaml.SequenceNode):
            return [self._value(item, (*at, index)) for index, item in enumerate(node.value)]
        if isinstance(node, yaml.ScalarNode):
            if node.style:
                return node.value
            # Word processors curl quotes, and YAML would keep them as part of the value.
            return None if node.value in ("", "~", "null") else re.sub(r"^[“‘](.*)[”’]$", r"\1", node.value)
        mapping = {}
        for key_node, value_node in node.value:
            key = str(key_node.value).strip()
            line = key_node.start_mark.line + 1
            key = key if at else key.lower()  # deeper keys may be the user's own column names
            if key in mapping:
                raise InputError(
                    f'{self.name}, line {line}: "{shorten(key)}" is already set on line {self._lines[*at, key]}. '
                    "Keep one of the two."
                )
            self._lines[*at, key] = line
            mapping[key] = self._value(value_node, (*at, key))
        return mapping

    def inherit(self, defaults: dict[str, Any], skip: tuple[str, ...] = ()) -> None:
        for key, value in defaults.items():
            if key.lower() not in skip and self.settings.get(key.lower()) is None:
                self.settings[key.lower()] = value

    def parse[S: Spec](self, spec: type[S]) -> S:
        return validate(spec, self.settings, self.name, self._lines)


def validate[S: Spec](
    spec: type[S], settings: dict[str, Any], where: str, lines: dict[KeyPath, int] | None = None
) -> S:
    """The spec, or an InputError about its first fault."""
    try:
        return spec.model_validate(settings)
    except ValidationError as failure:
        error = failure.errors()[0]
    at = error["loc"]
    cause = error.get("ctx", {}).get("error")
    if isinstance(cause, UnknownKeyError):
        at = (*at, cause.key)
    if "url" in repr(error["input"]).lower() or "://" in repr(error["input"]):
        error["input"] = "…"  # it may hold a password
    if cause is not None:
        what = str(cause)
    elif error["type"] == "missing":
        what = "is missing. Add it"
    elif error["type"] in ("model_type", "dict_type"):
        what = f"should hold keys, as in {{key: value}}, but is {shorten(repr(error['input']))}"
    else:
        what = f"{error['msg'].removeprefix('Input ').split(', unable')[0]}, but is {shorten(repr(error['input']))}"
    line = next((lines[at[:depth]] for depth in range(len(at), 0, -1) if lines and at[:depth] in lines), None)
    place = f"{where}, line {line}" if line else where
    key = f'"{shorten(".".join(map(str, at)))}" ' if at else ""
    raise InputError(f"{place}: {key}{what}{'' if what.endswith(('.', '?')) else '.'}")


def inline(value: Any) -> str:
    """A value as one line of YAML, quoted wherever it needs to be, for files and messages that we write."""
    return yaml.safe_dump([value], default_flow_style=True, allow_unicode=True, width=2**30, sort_keys=False)[1:-2]
