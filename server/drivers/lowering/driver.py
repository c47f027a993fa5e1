"""The base class of a driver whose runtime reads .tflite or ONNX files. See docs/runtimes.md."""

import functools
import hashlib
import math
import threading
from abc import abstractmethod
from collections import OrderedDict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

import numpy as np

from nnhal.common import (
    WORST_PERFORMANCE,
    BadInput,
    Capabilities,
    Driver,
    Executable,
    GeneralFailure,
    HalError,
    Node,
    NotKnownYet,
    ValidModel,
)
from nnhal.common.flatbuffer import schema
from nnhal.common.runtime import Array, Shape, claim_memory, dynamic_shape, working_memory
from nnhal.server.drivers.lowering import onnx, tflite

Run: TypeAlias = Callable[[Sequence[Array]], Sequence[Array]]
_DIALECTS = {"tflite": tflite.Dialect.TFLITE, "onnx": tflite.Dialect.ONNX}
_KEPT_ANSWERS, _KEPT_SPARES = 4096, 4
_SPARE_BYTES = 4 << 20
_MAX_MESSAGE = 400
# XNNPACK's kernels may read this far past the end of a constant.
_OVERREAD_BYTES = 128


class Declined(Exception):
    """Raised by `RuntimeDriver.compile` when the runtime leaves part of a file to a fallback."""


@dataclass(frozen=True)
class FileTensor:
    """An input or an output of a ModelFile."""

    name: str
    shape: Shape
    dtype: np.dtype[Any]


@dataclass(frozen=True)
class ModelFile:
    """A model in a runtime's format. If it is `relaxed`, float32 may be computed in float16."""

    content: bytes = field(repr=False)
    inputs: tuple[FileTensor, ...]
    outputs: tuple[FileTensor, ...]
    relaxed: bool


class RuntimeDriver(Driver):
    """A driver for any runtime that reads files of `format`. A subclass writes only `compile`.

    An operation is supported if a file of that operation alone compiles.
    """

    format: Literal["tflite", "onnx"] = "tflite"
    capabilities = Capabilities(
        tuple(
            (kind, WORST_PERFORMANCE if kind in tflite.UNSUPPORTED_TYPES else even)
            for kind, even in Capabilities().operand_performance
        ),
        if_performance=WORST_PERFORMANCE,
        while_performance=WORST_PERFORMANCE,
    )

    def __init__(self) -> None:
        """Raises BadInput if the library that writes the format is not installed."""
        if self.format not in _DIALECTS:
            raise BadInput(f"driver {self.name}: format is {self.format!r}, must be tflite or onnx")
        (onnx.library if self.format == "onnx" else schema)()

    @abstractmethod
    def compile(self, file: ModelFile) -> Run:
        """Returns a function from the file's inputs to its outputs, or raises to refuse the file.

        The function is given one call at a time, and may reuse its results' memory in the next.
        For executions that overlap, the file is compiled again.
        """

    def why_unsupported(self, node: Node) -> str | None:
        if reason := tflite.why_unsupported(node, self.format, self._dialect):
            return reason
        try:
            lowered = tflite.lower_alone(node, self._dialect)
            if not lowered.operators:
                return "its results are empty, so the runtime would have no part in it"
            file = self._write(lowered, node.relaxed)
            return self._answers.to(file, self.compile, lowered.interpreter_bytes)
        except NotKnownYet as unknown:
            fact = dynamic_shape(node) or f"only a request settles {unknown}"
            return f"{fact}, so the runtime cannot be asked"
        except GeneralFailure as too_large:
            return str(too_large)

    def prepare(self, model: ValidModel) -> Executable:
        def compile(file: ModelFile) -> Run:
            return self._answers.take(file) or self.compile(file)

        def load(lowered: tflite.TfliteFile) -> _Program:
            file = self._write(lowered, model.relaxed)
            return _Program(file, compile, lowered.interpreter_bytes)

        try:
            return tflite.TfliteExecutable(model, load, self._dialect)
        except _NotTaken:  # It took each operation alone, so the promise can still be kept.
            return tflite.TfliteExecutable(model, load, self._dialect, one_by_one=True)

    @property
    def _dialect(self) -> tflite.Dialect:
        return _DIALECTS[self.format]

    @functools.cached_property
    def _answers(self) -> "_Answers":
        return _Answers()

    def _write(self, lowered: tflite.TfliteFile, relaxed: bool) -> ModelFile:
        is_onnx = self.format == "onnx"
        # The writer's buffer doubles as it grows, and is then copied.
        with working_memory(4 * lowered.file_bytes, "writing the model's file"):
            content = onnx.write(lowered) if is_onnx else lowered.write() + bytes(_OVERREAD_BYTES)
        inputs, outputs = (
            tuple(FileTensor(lowered.name(each), each.stored_shape, each.dtype) for each in values)
            for values in (lowered.inputs, lowered.outputs)
        )
        return ModelFile(content, inputs, outputs, relaxed)


class _NotTaken(GeneralFailure):
    """`compile` raised Declined for a file that is to be run."""


class _Answers:
    """Remembers which of the latest files compiled, since a client asks before it prepares.

    It keeps the last few small ones as compiled, because most tests have only one operation.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._reasons: OrderedDict[tuple[bytes, bool], str | None] = OrderedDict()
        self._spare: OrderedDict[ModelFile, Run] = OrderedDict()

    def take(self, file: ModelFile) -> Run | None:
        with self._lock:
            return self._spare.pop(file, None) if len(file.content) <= _SPARE_BYTES else None

    def to(self, file: ModelFile, compile: Callable[[ModelFile], Run], size: int) -> str | None:
        """Returns why `file`, which takes `size` bytes to run, does not compile, or None."""
        key = hashlib.sha256(file.content).digest(), file.relaxed
        with self._lock:
            if key in self._reasons:
                return self._reasons[key]
        reason = run = None
        try:
            run = compile(file)
        except HalError:  # A device that is busy or gone has not answered.
            raise
        except Declined as declined:
            reason = one_line(declined)
        except Exception as error:
            reason = f"the runtime refuses it: {one_line(error)}"
        with self._lock:
            self._reasons[key] = reason
            if len(self._reasons) > _KEPT_ANSWERS:
                self._reasons.popitem(last=False)
            if run and size <= _SPARE_BYTES:
                self._spare[file] = run
            if len(self._spare) > _KEPT_SPARES:
                self._spare.popitem(last=False)
        return reason


class _Program:
    """Runs a file. Calls that overlap each get a compiled copy, which later calls reuse."""

    def __init__(self, file: ModelFile, compile: Callable[[ModelFile], Run], size: int) -> None:
        self._file, self._compile, self._size = file, compile, size
        self._idle = [self._start()]

    def _start(self) -> Run:
        claim_memory(self._size, "an interpreter", holder=(held := _Held()))
        try:
            held.run = self._compile(self._file)
        except (HalError, MemoryError):
            raise
        except Declined as declined:
            raise _NotTaken(one_line(declined)) from None
        except Exception as error:
            raise GeneralFailure(f"the runtime failed to compile: {one_line(error)}") from None
        return held

    def run(self, inputs: Sequence[Array], buffers: Sequence[Array | None]) -> list[Array]:
        try:
            run = self._idle.pop()
        except IndexError:
            run = self._start()
        try:
            # No name holds the runtime's own arrays once `run` is free for another thread.
            outputs = self._copied(run(inputs), buffers)
        except (HalError, MemoryError):
            raise
        except Exception as error:
            raise GeneralFailure(f"the runtime failed: {one_line(error)}") from None
        self._idle.append(run)
        return outputs

    def _copied(self, results: Sequence[Array], buffers: Sequence[Array | None]) -> list[Array]:
        if len(results) != len(buffers):
            raise GeneralFailure(f"the runtime gave {len(results)} outputs, not {len(buffers)}")
        outputs = []
        for wanted, result, buffer in zip(self._file.outputs, results, buffers, strict=True):
            fits = result.shape == wanted.shape or result.shape == (math.prod(wanted.shape),)
            if not fits or result.dtype != wanted.dtype:
                raise GeneralFailure(
                    f"the runtime gave {result.dtype} {list(result.shape)} "
                    f"for an output of {wanted.dtype} {list(wanted.shape)}"
                )
            if buffer is not None:
                np.copyto(buffer, result.reshape(buffer.shape))
            outputs.append(result.copy() if buffer is None else buffer)
        return outputs


class _Held:
    """A compiled file, as an object whose end gives its memory back to the server's limits."""

    run: Run

    def __call__(self, inputs: Sequence[Array]) -> Sequence[Array]:
        return self.run(inputs)


def one_line(error: BaseException) -> str:
    """Returns a runtime's message on one line. Of a long one, that is the end, with the cause."""
    text = " ".join(str(error).split()) or type(error).__name__
    return text if len(text) <= _MAX_MESSAGE else f"...{text[-_MAX_MESSAGE:]}"
