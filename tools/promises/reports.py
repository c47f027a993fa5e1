"""Reads the keys of every JSON report, from small runs that fill each optional part."""

import json
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from nnhal.client.tflite import TfliteWriter
from nnhal.common import Extension, ExtensionOperandType, Node, OperationType
from nnhal.server import ReferenceDriver, Server
from tools.promises.programs import run
from tools.promises.surface import SNAPSHOT, Surface

_CASES = SNAPSHOT / "files/cases.jsonl"
_BASELINE = SNAPSHOT / "files/report.json"
_JSON_TYPES = {bool: "boolean", int: "number", float: "number", str: "text", list: "list"}


class _Driver(ReferenceDriver):
    """Has an extension to report, and makes an operation of the model fall back."""

    extensions = (Extension("com.example", (), [ExtensionOperandType("com.example", 0, True, 4)]),)

    def why_unsupported(self, node: Node) -> str | None:
        return "it has no TANH" if node.type is OperationType.TANH else None


def read() -> Surface:
    surface: Surface = {}
    with (
        tempfile.TemporaryDirectory() as name,
        Server(_Driver(), "1.3") as sound,
        Server(_Driver(), "1.3", faults=["nan-output"]) as faulty,
    ):
        folder = Path(name)
        _write_inputs(folder)
        for command, server, status, *arguments in (
            ("hal-vts", faulty, 1, "--cases", _CASES, "--suite=execute", "--baseline", _BASELINE),
            ("hal-client info", sound, 0),
            ("hal-client run", sound, 0, "m.tflite", "--input=x.npy", "--labels=l", "--output=y"),
            ("hal-client explain", sound, 0, "m.tflite"),
            ("hal-client parity", faulty, 1, "m.tflite"),
            ("hal-client export-cases", sound, 0, "m.tflite", "--out=cases", "--version=1.1"),
            ("hal-client bench", sound, 0, "m.tflite", "--runs=1"),
            ("hal-client bench", sound, 0, _CASES, "--runs=1", "--version=1.0"),
        ):
            arguments += ["--target", server.address, "--json", "report.json"]
            run(*command.split(), *arguments, status=status, cwd=folder)
            for key, traits in keys_of(command, json.loads((folder / "report.json").read_text())):
                surface.setdefault(key, set()).update(traits)
    return surface


def keys_of(path: str, value: object) -> Iterator[tuple[str, set[str]]]:
    """Yields the path of everything in a JSON value, with its type unless it is null."""
    yield path, set() if value is None else {_JSON_TYPES.get(type(value), "object")}
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from keys_of(f"{path}.{key}", inner)
    elif isinstance(value, list):
        for inner in value:
            yield from keys_of(f"{path}[]", inner)


def _write_inputs(folder: Path) -> None:
    """Writes a model whose TANH the driver declines, and whose EXP HAL 1.1 lacks."""
    file = TfliteWriter()
    x, total, squashed, y = (file.tensor((1, 3), np.float32, name=name) for name in "xaby")
    file.operator("ADD", [x, x], [total])
    file.operator("TANH", [total], [squashed])
    file.operator("EXP", [squashed], [y])
    (folder / "m.tflite").write_bytes(file.finish([x], [y]))
    np.save(folder / "x.npy", np.array([[0.1, 0.3, 0.2]], np.float32))
    (folder / "l").write_text("ant\nbee\ncat\n")
