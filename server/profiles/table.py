"""Strict access to a TOML table, with errors that name the key."""

import json
from collections.abc import Collection, Iterator, Mapping
from typing import Any, NoReturn

from nnhal.common.support.spelling import suggestion


class BadKey(ValueError):
    """A key or its value is wrong. The message starts with the key."""


def shown(value: object) -> str:
    """Formats a value for a message. A table or a list is only called that."""
    if isinstance(value, dict | list):
        return "a table" if isinstance(value, dict) else "a list"
    return json.dumps(value, ensure_ascii=False) if isinstance(value, str | bool) else str(value)


def hint(word: str, choices: Collection[str]) -> str:
    """Returns advice for the end of a message about a `word` that is not among `choices`."""
    if meant := suggestion(word, choices):
        return f"; did you mean {meant}?"
    return f"; use {', '.join(choices)}" if len(choices) <= 20 else ""


class Table:
    """One table of a profile. `outer` has the keys of the file's top level."""

    def __init__(self, values: Mapping[str, Any], prefix: str, outer: Collection[str]) -> None:
        self._values, self._prefix, self._outer = values, prefix, outer

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def path(self, key: str) -> str:
        return self._prefix + key

    def fail(self, key: str, fact: str) -> NoReturn:
        raise BadKey(f"{self.path(key)} {fact}")

    def only(self, keys: Collection[str]) -> "Table":
        """Returns this table. Raises BadKey if it has a key outside `keys`."""
        for key in self:
            if key not in keys:
                self.unknown(key, keys)
        return self

    def unknown(self, key: str, keys: Collection[str]) -> NoReturn:
        if key in self._outer:  # In TOML, a table goes on until the next heading.
            self.fail(key, f"is not a key here; move {key} above the first [heading]")
        self.fail(key, f"is not a key{hint(key, keys)}")

    def get(self, key: str, kind: type, wanted: str) -> Any:
        """Returns the value, or None if it is absent. `wanted` describes `kind` for a message."""
        value = self._values.get(key)
        if value is None or type(value) is kind or (kind is float and type(value) is int):
            return value
        quoted = isinstance(value, str) and kind in (int, float, bool)
        return self.fail(key, f"is {shown(value)}, must be {wanted}{', without quotes' * quoted}")

    def number(self, key: str, low: float, high: float, default: float | None = None) -> float:
        value = self.get(key, float, "a number")
        if value is None:
            return self.fail(key, "is missing") if default is None else default
        if not low <= value <= high:
            self.fail(key, f"is {value}, must be from {low:g} to {high:g}")
        return float(value)

    def items(self, key: str, kind: type, wanted: str) -> list[Any] | None:
        values: list[Any] | None = self.get(key, list, f"a list of {wanted}, in [brackets]")
        for value in values or ():
            if type(value) is not kind:
                self.fail(key, f"has {shown(value)}, must have only {wanted}")
        return values

    def table(self, key: str) -> "Table":
        """Returns a table within this one, which is empty if it is absent."""
        return Table(self.get(key, dict, "a table") or {}, f"{self.path(key)}.", self._outer)
