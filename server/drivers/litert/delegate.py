"""Loads an external delegate, and checks that it took all of a file."""

import ctypes
import hashlib
import os
import struct
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from nnhal.common import BadInput
from nnhal.server.drivers.litert.interpreter import Kernels, litert, runner
from nnhal.server.drivers.lowering.driver import Declined, ModelFile, Run, one_line

_ENTRY_POINTS = ("tflite_plugin_create_delegate", "tflite_plugin_destroy_delegate")
_ELF, _HEADER_BYTES = b"\x7fELF", 64
_MACHINES = {
    3: "x86",
    40: "32-bit Arm",
    62: "x86-64",
    164: "Hexagon",
    183: "AArch64",
    243: "RISC-V",
}


class ExternalDelegate:
    """The library at `path`, which gets `options`. Raises BadInput unless it makes a delegate."""

    def __init__(self, path: str, options: Mapping[str, str], threads: int) -> None:
        # The system's loader looks for a bare name everywhere but in the current folder.
        is_file = os.path.isfile(path)
        self._path, self._options = os.path.abspath(path) if is_file else path, dict(options)
        # XNNPACK is itself a delegate, and would hide what this one leaves.
        self._kernels = Kernels("BUILTIN_WITHOUT_DEFAULT_DELEGATES", threads)
        self._create = _delegate_class()
        try:
            content = Path(path).read_bytes() if is_file else b""
            fault = self._fault(content) if path else "must name a library"
        except OSError as error:
            fault = f"cannot be loaded: {one_line(error).removeprefix(f'{self._path}: ')}"
        if fault:
            raise BadInput(f"driver litert: delegate {path!r} {fault}")
        digest = hashlib.sha256(content + repr(sorted(options.items())).encode())
        self.description = f"{Path(path).name} {digest.hexdigest()[:8]}"

    def _fault(self, content: bytes) -> str | None:
        with open(sys.executable, "rb") as python:
            theirs, ours = _processor(content), _processor(python.read(_HEADER_BYTES))
        # For such a library, the system's loader says that there is no such file.
        if theirs and ours and theirs != ours:
            return f"is for {theirs}, but this Python is for {ours}"
        # The loader would map what is missing, and the process would end with SIGBUS.
        if theirs and len(content) < (size := _stated_size(content)):
            return f"is cut short: it has {len(content)} of {size} bytes"
        library = ctypes.CDLL(self._path)
        for name in _ENTRY_POINTS:
            if not hasattr(library, name):
                return f"is no external delegate: it does not export {name}"
        try:
            self._create(self._path, self._options)
        except ValueError as error:
            given = " ".join(f"{key}={value}" for key, value in self._options.items())
            cause = one_line(error) if str(error) else "it gives no reason"
            return f"refuses to start with {given or 'no options'}: {cause}"
        return None

    def compile(self, file: ModelFile) -> Run:
        # A delegate need not be fit to serve two interpreters.
        interpreter = self._kernels.interpreter(file, self._create(self._path, self._options))
        if left := _left_to_litert(interpreter):
            raise Declined(f"the delegate leaves {left} to LiteRT's CPU")
        return runner(interpreter)


def _delegate_class() -> Any:
    base: Any = litert().Delegate

    class Delegate(base):  # type: ignore[misc]
        def __del__(self) -> None:
            # LiteRT would have the library destroy a null pointer, which not all survive.
            if self._get_native_delegate_pointer():
                super().__del__()

    return Delegate


def _processor(header: bytes) -> str | None:
    """Names the processor of an ELF file. Returns None for any other file."""
    if not header.startswith(_ELF) or len(header) < _HEADER_BYTES:
        return None
    machine = int.from_bytes(header[18:20], "little" if header[5] == 1 else "big")
    return _MACHINES.get(machine, f"ELF machine {machine}")


def _stated_size(header: bytes) -> int:
    """Returns where an ELF file's table of sections ends, which linkers write last."""
    layout = ("<" if header[5] == 1 else ">") + ("32xI10xHH" if header[4] == 1 else "40xQ10xHH")
    start, entry_bytes, entries = struct.unpack_from(layout, header)
    return int(start + entry_bytes * entries)


def _left_to_litert(interpreter: Any) -> str | None:
    """Names an operator that LiteRT would run itself, or returns None.

    LiteRT lists the file's operators, replaced or not, and then a DELEGATE for each part that was
    taken. So an operator is left if something needs its result, and no DELEGATE gives that.
    """
    steps = interpreter._get_ops_details()
    taken = [step for step in steps if step["op_name"] == "DELEGATE"]
    needed = {each["index"] for each in interpreter.get_output_details()}
    needed.update(index for step in taken for index in step["inputs"])
    needed.difference_update(index for step in taken for index in step["outputs"])
    return next((step["op_name"] for step in steps if needed.intersection(step["outputs"])), None)
