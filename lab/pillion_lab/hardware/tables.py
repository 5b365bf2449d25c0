"""Reads a TOML file key by key, and collects everything that is wrong with it."""

import codecs
import difflib
import re
import tomllib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

from pillion_lab.errors import LabError

T = TypeVar("T")
Parser = Callable[[Any], T]
"""Raises ValueError with what the value must be."""

REQUIRED: Any = object()


def read_toml(path: Path) -> dict[str, Any]:
    try:
        data = path.read_bytes()
        is_wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        return tomllib.loads(data.decode("utf-16" if is_wide else "utf-8-sig"))
    except OSError as error:
        raise LabError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        line = data[: error.start].count(b"\n") + 1
        raise LabError(f"{path}: line {line} is not UTF-8: save the file as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise LabError(f"{path} is not TOML: {error}") from None


class Table:
    """A bad or missing value reads as None, so nothing may be used while there are `problems`."""

    def __init__(self, values: dict[str, Any], place: str, problems: list[str]) -> None:
        self.values = values
        self._place = place
        self._problems = problems
        self._known: list[str] = []

    def complain(self, key: str, problem: str) -> None:
        self._problems.append(f"{self._place}{key} {problem}")

    def take(self, key: str, parse: Parser[object], default: object = REQUIRED) -> Any:
        self._known.append(key)
        if key not in self.values:
            if default is not REQUIRED:
                return default
            self.complain(key, "is missing")
            return None
        try:
            return parse(self.values[key])
        except ValueError as error:
            self.complain(key, f"must be {error}, not {self.values[key]!r}")
            return None

    def table(self, key: str, *, required: bool = False) -> "Table":
        values = self.take(key, any_table, REQUIRED if required else {})
        # The keys of a table that is not there are not worth a complaint each.
        return Table(values or {}, f"{self._place}{key}.", [] if values is None else self._problems)

    def tables(self, key: str) -> list["Table"]:
        def parse(value: Any) -> object:
            if not value or type(value) is not list or any(type(v) is not dict for v in value):
                raise ValueError(f"one or more tables, each under [[{key}]]")
            return value

        found = enumerate(self.take(key, parse) or (), 1)
        return [Table(values, f"{key}[{number}].", self._problems) for number, values in found]

    def reject_unknown_keys(self) -> None:
        for key in self.values:
            if key not in self._known:
                close = difflib.get_close_matches(key.lower(), self._known, 1)
                cure = f"did you mean {close[0]}?" if close else f"use {', '.join(self._known)}"
                self.complain(key if key.isprintable() else repr(key), f"is unknown: {cure}")


def any_table(value: Any) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise ValueError("a table")
    return value


def flag(value: Any) -> bool:
    if not isinstance(value, bool):
        raise ValueError("true or false")
    return value


def whole(lowest: int, highest: int) -> Parser[int]:
    def parse(value: Any) -> int:
        if type(value) is not int or not lowest <= value <= highest:
            raise ValueError(f"a whole number from {lowest} to {highest}")
        return value

    return parse


def number(lowest: float, highest: float) -> Parser[float]:
    def parse(value: Any) -> float:
        if type(value) not in (int, float) or not lowest <= value <= highest:
            raise ValueError(f"a number from {lowest:g} to {highest:g}")
        return float(value)

    return parse


def text(pattern: str, what: str) -> Parser[str]:
    def parse(value: Any) -> str:
        if not isinstance(value, str) or not re.fullmatch(pattern, value, re.ASCII):
            raise ValueError(what)
        return value

    return parse


def one_of(choices: Sequence[str]) -> Parser[str]:
    return text("|".join(map(re.escape, choices)), f"one of {', '.join(map(repr, choices))}")


def list_of(parse_item: Parser[T]) -> Parser[tuple[T, ...]]:
    def parse(value: Any) -> tuple[T, ...]:
        if not isinstance(value, list) or not value:
            raise ValueError("a list of one or more values, in square brackets")
        try:
            items = tuple(map(parse_item, value))
        except ValueError as error:
            raise ValueError(f"a list in which each is {error}") from None
        if len(set(items)) < len(items):
            raise ValueError("a list without repeats")
        return items

    return parse
