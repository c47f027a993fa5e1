"""Typed access to a JSON object, with errors that name the field."""

import json
from collections.abc import Collection, Iterator
from typing import Any, NoReturn

from nnhal.common.support.spelling import suggestion

_REQUIRED: Any = object()
_KINDS: dict[type, str] = {
    bool: "true or false",
    int: "a whole number",
    float: "a number",
    str: "a string",
    list: "a list",
    dict: "an object",
}

# Where each of these keys belongs. Ignoring a misplaced one as a user's note would change a
# verdict.
_HOMES = {
    **dict.fromkeys(("atol", "rtol", "bias", "mse"), "an output's tolerance"),
    **dict.fromkeys(("tolerance", "ignored"), "an output's operand"),
    **dict.fromkeys(("relaxed", "expectFailure", "multinomialTolerance"), "the case itself"),
    **dict.fromkeys(("scales", "channelDim"), "an operand's channelQuant"),
}


class FieldError(ValueError):
    """A field is wrong. The message starts with its path, such as "operands[2].scale"."""


def brief(value: object) -> str:
    """Formats a JSON value for a message, in at most 40 characters."""
    text = json.dumps(value, ensure_ascii=False, default=str)
    return text if len(text) <= 40 else text[:37] + "..."


class Fields:
    """One JSON object. Unknown keys are left for users' notes, unless they look like a typo."""

    def __init__(self, value: object, path: str, known: Collection[str]) -> None:
        if not isinstance(value, dict):
            raise FieldError(f"{path or 'a case'} must be an object, not {brief(value)}")
        self._values: dict[str, Any] = value
        self._prefix = f"{path}." if path else ""
        for key in value:
            if key in known:
                continue
            if key in _HOMES:
                self.fail(key, f"is not a field here; it belongs in {_HOMES[key]}")
            if meant := suggestion(key, known, 0.8):
                self.fail(key, f"is not a field; did you mean {meant}?")

    def fail(self, key: str, fact: str) -> NoReturn:
        raise FieldError(f"{self._prefix}{key} {fact}")

    def get(self, key: str, kind: type, default: Any = _REQUIRED) -> Any:
        value = self._values.get(key)
        if value is None:
            return self.fail(key, "is missing") if default is _REQUIRED else default
        return self._checked(key, value, kind)

    def raw(self, key: str) -> object:
        return self._values.get(key)

    def items(self, key: str, kind: type, default: Any = _REQUIRED) -> Any:
        """Returns a list field whose items must be of `kind`, as a tuple."""
        values = self.get(key, list, default)
        if values is default:
            return default
        return tuple(self._checked(f"{key}[{i}]", value, kind) for i, value in enumerate(values))

    def counts(self, key: str, default: Any = _REQUIRED) -> Any:
        """Returns a list field of unsigned 32-bit numbers, as a tuple."""
        values = self.items(key, int, default)
        for position, value in enumerate(values or ()):
            if not 0 <= value < 2**32:
                self.fail(f"{key}[{position}]", f"is {value}, must be an unsigned 32-bit number")
        return values

    def child(self, key: str, known: Collection[str]) -> "Fields | None":
        value = self._values.get(key)
        return None if value is None else Fields(value, self._prefix + key, known)

    def children(
        self, key: str, known: Collection[str], default: Any = _REQUIRED
    ) -> Iterator["Fields"]:
        for position, value in enumerate(self.get(key, list, default)):
            yield Fields(value, f"{self._prefix}{key}[{position}]", known)

    def _checked(self, key: str, value: Any, kind: type) -> Any:
        if type(value) is kind:
            return value
        if kind is float and type(value) is int and abs(value) < 2**1000:
            return float(value)
        if kind is int and type(value) is float and value.is_integer():
            return int(value)
        return self.fail(key, f"is {brief(value)}, must be {_KINDS[kind]}")
