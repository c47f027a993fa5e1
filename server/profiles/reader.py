"""Reads and checks a profile."""

import hashlib
import json
import os
import re
import tomllib
from collections.abc import Collection
from dataclasses import fields
from pathlib import Path
from typing import Any

from nnhal.common.model.capabilities import PerformanceInfo
from nnhal.common.model.enums import DeviceType, OperandType
from nnhal.common.model.operation_type import OperationType
from nnhal.common.operations.extension import is_extension_name
from nnhal.common.support.errors import BadFile, BadInput
from nnhal.common.support.files import read_text
from nnhal.server.profiles.profile import Latency, Profile
from nnhal.server.profiles.rules import Rule, TensorRules, computes_with
from nnhal.server.profiles.table import BadKey, Table, hint, shown

_FOLDER = Path(__file__).parent
_FORMAT = 1
_TENSOR_KEYS = ("types", "constant_types", "ranks")
_KEYS = (
    *("format", "name", "type", "operations", "except_operations", *_TENSOR_KEYS),
    *("relaxed_float16", "per_operation", "performance", "latency"),
)
_OPERATIONS = list(OperationType.__members__)
_TENSOR_TYPES = [kind.name for kind in OperandType if kind.is_tensor]
_COST_RANGE = (1e-30, 1e30)  # Above 0 and finite, in the wire's float32 too.
_MAX_LATENCY_MS = 3_600_000


def built_in_profiles() -> list[str]:
    """Returns the names that `load_profile` takes in place of a path."""
    return sorted(path.stem for path in _FOLDER.glob("*.toml"))


def load_profile(name_or_path: str | os.PathLike[str]) -> Profile:
    """Loads a built-in profile, or the one in a TOML file. Raises BadInput."""
    path, names = Path(name_or_path), built_in_profiles()
    if name_or_path in names:
        path = _FOLDER / f"{name_or_path}.toml"
    elif re.fullmatch(r"[\w-]*", str(name_or_path)) and not os.path.isfile(path):
        raise BadInput(
            f"no profile is named {str(name_or_path)!r}; use {', '.join(names)}, or a TOML file"
        )
    values = _parse(path)
    try:
        return _Reader(values).profile(str(name_or_path))
    except BadKey as error:
        raise BadFile(f"{path}: {error}") from None


def _parse(path: Path) -> dict[str, Any]:
    text = read_text(path)
    try:
        values = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        # Before Python 3.14, only the message has the place.
        cause, _, place = str(error).partition(" (at ")
        lines = text.rstrip("\n").split("\n")
        found = re.match(r"line (\d+)", place)
        number = min(int(found[1]), len(lines)) if found else len(lines)
        line = lines[number - 1].strip()
        if odd := re.search(r"[\u2018\u2019\u201c\u201d\xa0\u200b\ufeff]", line):
            cause += f"; the line has U+{ord(odd[0]):04X}, where TOML wants plain quotes and spaces"
        raise BadFile(f"{path}:{number}: not valid TOML: {cause}: {line[:60]}") from None
    if not values:  # More likely cut short than meant, and it would pass for the full device.
        raise BadFile(f"{path}: the profile sets nothing")
    return values


class _Reader:
    def __init__(self, values: dict[str, Any]) -> None:
        self._values = values
        self._top = Table(values, "", _KEYS)
        self._extension_names: dict[str, str] = {}

    def profile(self, source: str) -> Profile:
        top = self._top
        # First, since a later format's keys would be reported as misspellings.
        if (number := top.get("format", int, str(_FORMAT))) not in (None, _FORMAT):
            top.fail("format", f"is {number}, but this nnhal reads only format {_FORMAT}")
        top.only(_KEYS)
        operations = self._names(top, "operations", _OPERATIONS, "an operation")
        excepted = self._names(top, "except_operations", _OPERATIONS, "an operation")
        if operations is not None and excepted is not None:
            top.fail("except_operations", "cannot be used together with operations")
        tensors = self._tensor_rules(top, TensorRules())
        per_operation = self._per_operation(tensors, operations, excepted or ())
        content = json.dumps(self._values, sort_keys=True, default=str)
        return Profile(
            source=source,
            digest=hashlib.sha256(content.encode()).hexdigest()[:8],
            name=self._device_name(),
            type=self._device_type(),
            operations=None if operations is None else frozenset(operations),
            except_operations=frozenset(excepted or ()),
            tensors=tensors,
            per_operation=per_operation,
            extension_names=self._extension_names,
            performance=self._performance([tensors, *per_operation.values()]),
            relaxed_float16=bool(top.get("relaxed_float16", bool, "true or false")),
            latency=self._latency(),
        )

    def _device_name(self) -> str | None:
        name: str | None = self._top.get("name", str, "a string")
        if name is not None and not re.fullmatch("[^-]+-[^-]+", name):
            self._top.fail("name", f"is {shown(name)}, must be VENDOR-DEVICE, with exactly one '-'")
        return name

    def _device_type(self) -> DeviceType | None:
        word = self._top.get("type", str, "a string")
        if word is None:
            return None
        return DeviceType[self._name(self._top, "type", word, DeviceType.__members__, "a type")]

    def _name(self, table: Table, key: str, word: str, known: Collection[str], noun: str) -> str:
        """Returns `word` as the HAL spells it."""
        if (name := word.strip().upper()) in known:
            return name
        extension = re.fullmatch(r"(.+):([0-9]{1,5})", word.strip())
        if extension and is_extension_name(extension[1]) and key != "type":
            name = f"{extension[1]}:{int(extension[2])}"
            self._extension_names[name] = table.path(key)
            return name
        advice = hint(f"TENSOR_{name}" if f"TENSOR_{name}" in known else name, known)
        return table.fail(key, f"has {shown(word)}, which is not {noun} of the HAL{advice}")

    def _names(
        self, table: Table, key: str, known: Collection[str], noun: str
    ) -> tuple[str, ...] | None:
        words = table.items(key, str, "names in quotes")
        if words is None:
            return None
        return tuple(dict.fromkeys(self._name(table, key, word, known, noun) for word in words))

    def _tensor_rules(self, table: Table, inherited: TensorRules) -> TensorRules:
        def types(key: str) -> Rule | None:
            names = self._names(table, key, _TENSOR_TYPES, "a tensor type")
            return None if names is None else Rule(table.path(key), names)

        ranks = table.items("ranks", int, "whole numbers")
        if ranks and min(ranks) < 0:
            table.fail("ranks", f"has {min(ranks)}, must have nothing below 0")
        rank_rule = Rule(table.path("ranks"), tuple(map(str, sorted(set(ranks or ())))))
        rules = TensorRules(
            types("types") or inherited.types,
            types("constant_types") or inherited.constant_types,
            inherited.ranks if ranks is None else rank_rule,
        )
        if rules.constant_types and not rules.types:
            table.fail("constant_types", "adds to types, which is not set and so allows them all")
        return rules

    def _per_operation(
        self, inherited: TensorRules, operations: Collection[str] | None, excepted: Collection[str]
    ) -> dict[str, TensorRules]:
        tables, found = self._top.table("per_operation"), {}
        for key in tables:
            name = self._name(self._top, "per_operation", key, _OPERATIONS, "an operation")
            if name in found:
                tables.fail(key, f"is a second table for {name}")
            if name in excepted or (operations is not None and name not in operations):
                tables.fail(key, f"has no effect: the profile does not allow {name} at all")
            found[name] = self._tensor_rules(tables.table(key).only(_TENSOR_KEYS), inherited)
        return found

    def _performance(self, rules: Collection[TensorRules]) -> dict[str, PerformanceInfo]:
        table, found = self._top.table("performance"), {}
        kinds = [kind.name for kind in OperandType if kind is not OperandType.SUBGRAPH]
        names = {name.upper(): name for name in ("default", "relaxed", "IF", "WHILE", *kinds)}
        for key in table:
            name = names.get(key.upper()) or table.unknown(key, names.values())
            if name in found:
                table.fail(key, f"is a second entry for {name}")
            needed = OperandType.TENSOR_FLOAT32.name if name == "relaxed" else name
            if needed in _TENSOR_TYPES and not computes_with(needed, rules):
                table.fail(key, f"would advertise {needed}, which types does not allow")
            costs = table.table(key).only(("exec_time", "power_usage"))
            found[name] = PerformanceInfo(
                costs.number("exec_time", *_COST_RANGE), costs.number("power_usage", *_COST_RANGE)
            )
        return found

    def _latency(self) -> Latency:
        keys = [field.name for field in fields(Latency)]
        table = self._top.table("latency").only(keys)
        return Latency(*(table.number(key, 0, _MAX_LATENCY_MS, 0.0) for key in keys))
