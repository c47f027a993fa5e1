"""Android's own test vectors: the *.example.cpp tables of a NeuralNetworks checkout."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from nnhal.client.cases.case import Case, with_android_tolerances
from nnhal.client.cases.cpp import CppError, Struct, read_value, without_comments
from nnhal.client.cases.fields import FieldError, brief
from nnhal.client.cases.reader import read_case
from nnhal.common.model.enums import Version
from nnhal.common.model.errors import InvalidModel
from nnhal.common.support.errors import BadFile
from nnhal.common.validation.models import validate_signatures

SUFFIX = ".example.cpp"
_GENERATED = ("runtime", "test", "generated")
_LABELS = {f"AIDL_V{each.aidl}" if each.aidl else each.name: each for each in Version}
_FOLDERS = {f"spec_{label}": version for label, version in _LABELS.items()}
_MODEL = re.compile(r"TestModel\s*&\s*(\w+)\s*\(\s*\)\s*\{\s*static\s+TestModel\s+\w+\s*=")
_REGISTRATION = re.compile(r'TestModelManager::get\(\)\s*\.add\(\s*"([^"]*)"\s*,\s*(\w+)\s*\(')
_PLACE = re.compile(r"(\w+)\[(\d+)\]\.")
_LIFETIMES = {"SUBGRAPH_INPUT": "MODEL_INPUT", "SUBGRAPH_OUTPUT": "MODEL_OUTPUT"}
_RENAMED = {
    "isIgnored": "ignored",
    "isRelaxed": "relaxed",
    "expectedMultinomialDistributionTolerance": "multinomialTolerance",
}


def is_example(file: Path) -> bool:
    return file.name.lower().removesuffix(".gz").endswith(SUFFIX)


def without_checkout_clutter(files: Sequence[Path]) -> list[Path]:
    """Drops an Android checkout's own .json files, and its examples that are of no HAL version."""
    folders = {file.parent.resolve() for file in files if is_example(file)}
    homes = {folder.parent for folder in folders if folder.name in _FOLDERS}
    checkouts = [home.parents[2] for home in homes if home.parts[-3:] == _GENERATED]

    def is_clutter(file: Path) -> bool:
        folder = file.parent.resolve()
        inside = any(folder.is_relative_to(checkout) for checkout in checkouts)
        if not is_example(file):
            return inside and ".jsonl" not in file.name.lower()
        if folder.name in _FOLDERS:
            return inside and folder.parent.parts[-3:] != _GENERATED
        return inside or (folder.parent in homes and folder.name.startswith("spec_"))

    return [file for file in files if not is_clutter(file)]


def read_examples(text: str, file: Path) -> Iterator[Case]:
    """Yields the cases of one file. Raises BadFile."""
    text = without_comments(text)
    folder = file.parent.resolve().name
    registered = {match[2]: match for match in _REGISTRATION.finditer(text)}
    line, counted, position = 1, 0, 0

    def fail(offset: int, cause: object) -> BadFile:
        return BadFile(f"{file}:{1 + text.count(chr(10), 0, offset)}: {cause}")

    while match := _MODEL.search(text, position):
        line, counted = line + text.count("\n", counted, match.start()), match.start()
        try:
            model, position = read_value(text, match.end())
        except CppError as error:
            raise fail(error.position, error) from None
        if not isinstance(model, Struct):
            raise fail(counted, "a TestModel must name its fields, as in {.main = ...}")
        if registration := registered.pop(match[1], None):
            name = registration[1]
        else:
            name = file.name.partition(".")[0] + match[1].removeprefix("get_test_model")
        label = str(model.pop("minSupportedVersion", "UNKNOWN"))
        if label != "UNKNOWN" and label not in _LABELS:
            raise fail(counted, f"minSupportedVersion is {brief(label)}, which is no HAL version")
        fields = _as_case(model) | {"name": name, "version": "1.0"}
        try:
            case = read_case(fields, f"{file}:{line}")
        except FieldError as error:
            raise fail(_offset_of(str(error), fields) or counted, f"{name}: {error}") from None
        version = _version(case, label, _FOLDERS.get(folder, Version.V1_0))
        yield with_android_tolerances(replace(case, version=version))
    for function, registration in registered.items():
        raise fail(registration.start(), f"{function} is registered, but holds no TestModel table")
    if not position:
        raise fail(0, "holds no TestModel table; those of Android 11 and later can be read")


def _as_case(model: Struct) -> dict[str, Any]:
    """Rewrites a TestModel in place to the fields of a case file."""
    if isinstance(main := model.pop("main", None), dict):  # Before subgraphs, there was no `main`.
        model |= main
    _rename(model)
    if model.get("multinomialTolerance") == 0:
        del model["multinomialTolerance"]
    for graph in (model, *_structs(model, "referenced")):
        for operand in _structs(graph, "operands"):
            _rename(operand)
            if (lifetime := str(operand.get("lifetime"))) in _LIFETIMES:
                operand["lifetime"] = _LIFETIMES[lifetime]
            if operand.get("channelQuant") == []:
                del operand["channelQuant"]
            operand.pop("numberOfConsumers", None)
    return model


def _rename(struct: Struct) -> None:
    for old in _RENAMED.keys() & struct.keys():
        struct[_RENAMED[old]] = struct.pop(old)


def _structs(owner: dict[str, Any], key: str) -> list[Struct]:
    values = owner.get(key)
    return [each for each in values if isinstance(each, Struct)] if isinstance(values, list) else []


def _offset_of(message: str, owner: Any) -> int | None:
    """Returns the text offset of the operand or operation that a FieldError's message names."""
    position = 0
    while match := _PLACE.match(message, position):
        owner, position = owner[match[1]][int(match[2])], match.end()
    return owner.position if isinstance(owner, Struct) else None


def _version(case: Case, label: str, folder: Version) -> Version:
    """Returns the version of the table's folder, or a later one if its model needs that.

    The VTS of a version links only the folders up to it. Android checks the label only on models
    that are neither relaxed nor meant to fail.
    """
    stated, model = _LABELS.get(label), case.model
    floor = max(folder, stated or folder)
    if stated and not (model.relaxed or case.expect_failure):
        return floor
    with suppress(InvalidModel):
        return max(floor, validate_signatures(model).version)
    kinds = [*(o.type for o in model.operands), *(o.type for o in model.operations)]
    relaxed = Version.V1_1 if model.relaxed else Version.V1_0
    return max(floor, relaxed, *(kind.since for kind in kinds))
