"""Reading C++ brace initializers as text: just what Android's test generator writes."""

import json
import math
import re
from contextlib import suppress
from typing import Any

from nnhal.client.cases.fields import brief

_COMMENT = re.compile(r'("(?:[^"\\\n]|\\.)*")|//[^\n]*|/\*.*?\*/', re.DOTALL)
_SPACE = re.compile(r"\s*")
_KEY = re.compile(r"\s*\.(\w+)\s*=")
# A list of plain values is matched whole, since nearly all of a large file is such lists.
_VALUE = re.compile(
    r"\s*+(?:(?P<buffer>TestBuffer::createFromVector<\w+>\s*\()"
    r"|\{(?P<flat>[^{}=;]*+)\}|(?P<brace>\{)|(?P<word>[^\s,{};]++))"
)
_AFTER = re.compile(r"\s*+(,?)\s*+(\}?)")
_CLOSE_CALL = re.compile(r"\s*\)")
_ENUM = re.compile(r"Test\w+::(\w+)")
_NUMBER = re.compile(r"([-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)[fFuU]?")
# The generator itself spells these "inf.0f" and "nan.0f".
_NON_FINITE = re.compile(
    r"([-+]?)(?:std::numeric_limits<\w+>::)?"
    r"(?:(inf|infinity|huge_valf?)|nan|quiet_nan)(?:\.0f|\(\))?",
    re.IGNORECASE,
)
_PLAIN_NUMBERS = re.compile(r"[-+0-9.eE,\s]*")
_MAX_DEPTH = 16


class CppError(ValueError):
    """The text is not an initializer that can be read, at offset `position`."""

    def __init__(self, position: int, cause: str) -> None:
        super().__init__(cause)
        self.position = position


class Struct(dict[str, Any]):
    """The fields of `{.name = value, ...}`, and the offset of its brace."""

    position: int


def without_comments(text: str) -> str:
    """Removes C++ comments, and keeps the line numbers."""
    return _COMMENT.sub(lambda match: match[1] or " " + "\n" * match[0].count("\n"), text)


def read_value(text: str, position: int, depth: int = 0) -> tuple[object, int]:
    """Parses the value at `position`, and returns it with the offset of its end.

    An enumerator becomes its name, and a TestBuffer a list.
    """
    match = _VALUE.match(text, position)
    if not match:
        raise _unexpected(text, position, "a value")
    if depth > _MAX_DEPTH:
        raise CppError(match.end(), "braces are nested too deeply")
    if match["word"]:
        return _word(match["word"], match.start("word")), match.end()
    if match["brace"]:
        return _braces(text, match.end(), depth + 1)
    if not match["buffer"]:
        return _flat(match["flat"], match.start("flat")), match.end()
    value, position = read_value(text, match.end(), depth + 1)
    if not (close := _CLOSE_CALL.match(text, position)):
        raise _unexpected(text, position, '")"')
    return value, close.end()


def _braces(text: str, position: int, depth: int) -> tuple[object, int]:
    struct, items = Struct(), []
    struct.position = position
    is_struct = _KEY.match(text, position)
    while True:
        if not is_struct:
            item, position = read_value(text, position, depth)
            items.append(item)
        elif not (key := _KEY.match(text, position)):
            raise _unexpected(text, position, '".name ="')
        elif key[1] in struct:
            raise CppError(key.end(), f".{key[1]} appears twice")
        else:
            struct[key[1]], position = read_value(text, key.end(), depth)
        after = _AFTER.match(text, position)
        if not after or not (after[1] or after[2]):
            raise _unexpected(text, position, '"," or "}"')
        position = after.end()
        if after[2]:
            return struct if is_struct else items, position


def _flat(text: str, position: int) -> list[float | str]:
    plain = f"{text},".replace("f,", ",")
    if _PLAIN_NUMBERS.fullmatch(plain) and text != "f":
        with suppress(ValueError):
            return list(json.loads(f"[{plain[:-1]}]"))
    words = text.split(",")
    if not words[-1].strip():
        words.pop()
    values = []
    for word in words:
        values.append(_word(word.strip(), position + len(word) - len(word.lstrip())))
        position += len(word) + 1
    return values


def _word(word: str, position: int) -> float | str:
    if word in ("true", "false"):
        return word == "true"
    if match := _NUMBER.fullmatch(word):
        number = float(match[1])
        return int(number) if match[1].lstrip("+-").isdigit() and abs(number) < 2**53 else number
    if match := _ENUM.fullmatch(word):
        return match[1]
    if match := _NON_FINITE.fullmatch(word):
        return math.nan if not match[2] else -math.inf if match[1] == "-" else math.inf
    raise CppError(position, f"{brief(word)} is not a number, true, false or an enumerator")


def _unexpected(text: str, position: int, wanted: str) -> CppError:
    position = space.end() if (space := _SPACE.match(text, position)) else position
    if position == len(text):
        return CppError(len(text.rstrip()), "the model is cut short")
    found = text[position : position + 20].partition("\n")[0]
    return CppError(position, f"expected {wanted}, found {brief(found)}")
