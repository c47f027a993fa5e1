"""Loading a model and the subgraphs that it calls: working out shapes, and folding constants."""

import math
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from nnhal.client.delegate.fallback import Cause, Unmappable, require
from nnhal.client.tflite.graph import DEFAULT_LITERT_TIMEOUT, RANDOM, Operator, Tensor, TfliteModel
from nnhal.client.tflite.litert.process import Kernels, LiteRtFailure
from nnhal.client.tflite.litert.submodel import Submodel
from nnhal.client.tflite.reader import integers, read_model, read_subgraph
from nnhal.common.model.graph import MAX_OPERAND_BYTES
from nnhal.common.model.tensor import describe_shape
from nnhal.common.support.errors import BadInput
from nnhal.common.support.files import read_bytes

_MEASURING = ("SHAPE", "RANK")
# These make plain weights of ones that only LiteRT can read: sparse, or of a few bits.
_UNPACKING = ("DENSIFY", "DEQUANTIZE")
_NEVER_FIXED = ("WHERE", "UNIQUE")
_LONGEST_TIMEOUT = 86400
# The inputs whose values decide the shape of an operation's output.
_SHAPING_GROUPS = {
    (0,): "FILL SPLIT TRANSPOSE_CONV CONV_3D_TRANSPOSE WHERE UNIQUE RANDOM_UNIFORM "
    "RANDOM_STANDARD_NORMAL",
    (1,): "RESHAPE PAD PADV2 MIRROR_PAD TILE TRANSPOSE EXPAND_DIMS BROADCAST_TO TOPK_V2 ONE_HOT "
    "RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR ARG_MAX ARG_MIN MEAN SUM REDUCE_ALL REDUCE_ANY "
    "REDUCE_MAX REDUCE_MIN REDUCE_PROD SPARSE_TO_DENSE SEGMENT_SUM RFFT2D DILATE MULTINOMIAL",
    (2,): "SCATTER_ND NON_MAX_SUPPRESSION_V4 NON_MAX_SUPPRESSION_V5 EMBEDDING_LOOKUP_SPARSE "
    "UNSORTED_SEGMENT_MAX UNSORTED_SEGMENT_MIN UNSORTED_SEGMENT_PROD UNSORTED_SEGMENT_SUM",
    (1, 2): "SLICE SPLIT_V SPACE_TO_BATCH_ND BATCH_TO_SPACE_ND",
    (1, 2, 3): "STRIDED_SLICE",
    (0, 1, 2): "RANGE",
}
_SHAPING = {name: at for at, names in _SHAPING_GROUPS.items() for name in names.split()}
_ROLES = {"IF": ("then", "else"), "WHILE": ("cond", "body")}
CONTROL_FLOW = tuple(_ROLES)


def load_model(
    source: str | os.PathLike[str] | bytes,
    input_shapes: Mapping[int | str, Sequence[int]] | None = None,
    litert_timeout: float = DEFAULT_LITERT_TIMEOUT,
    *,
    relaxed: bool = False,
) -> TfliteModel:
    """Reads a .tflite file, or its bytes. Raises BadInput.

    `input_shapes` has new shapes for inputs, by position or name. `litert_timeout` bounds each
    run of the model, or of a part of it, in LiteRT, in seconds. `relaxed` lets a device compute
    float32 in float16, from HAL 1.1.
    """
    if not 0 < litert_timeout <= _LONGEST_TIMEOUT:
        raise BadInput(f"the LiteRT timeout is {litert_timeout}, must be in (0, 86400] seconds")
    if isinstance(source, bytes):
        model = read_model(source, "model")
    else:
        model = read_model(read_bytes(Path(source)), os.fspath(source))
    resized = [_resized(model, key, tuple(shape)) for key, shape in (input_shapes or {}).items()]
    return resolved(replace(model, litert_timeout=litert_timeout, relaxed=relaxed), resized)


def resolved(model: TfliteModel, inputs: Sequence[Tensor]) -> TfliteModel:
    """Gives `model` the shapes of `inputs`, works out all other shapes, and folds constants."""
    resized = [t for t in inputs if t.shape != model.tensors[t.index].shape]
    return _Resolver(model.with_tensors(resized), bool(resized)).resolve()


def _input_position(model: TfliteModel, key: int | str) -> int:
    """Returns the position of the input that has this name or position. Raises BadInput."""
    names = [tensor.name for tensor in model.inputs]
    for known in (names, list(map(str, range(len(names))))):
        if str(key) in known:
            return known.index(str(key))
    raise BadInput(f"{model.name} has no input {key!r}; it has {', '.join(names) or 'none'}")


def _resized(model: TfliteModel, key: int | str, shape: tuple[int, ...]) -> Tensor:
    position = _input_position(model, key)
    tensor = model.inputs[position]
    # Files from before signatures do not say which extents are free, so LiteRT decides.
    free = tensor.signature or (-1,) * len(tensor.shape or ())
    place = f"{model.name}: input {position} cannot have shape {list(shape)}"
    if len(shape) != len(free) or any(f not in (-1, e) for f, e in zip(free, shape, strict=True)):
        wanted = tuple(None if e < 0 else e for e in tensor.signature or tensor.shape or ())
        raise BadInput(f"{place}; the model declares {describe_shape(wanted)}")
    if min(shape, default=1) < 1 or math.prod(shape) * tensor.dtype.itemsize > MAX_OPERAND_BYTES:
        raise BadInput(f"{place}; it must have from 1 to {MAX_OPERAND_BYTES} bytes")
    return replace(tensor, shape=shape)


def passed_by(model: TfliteModel, op: Operator) -> list[Tensor]:
    """Returns the tensors that `op` passes to its subgraphs: all but an IF's condition."""
    return [model.tensors[index] for index in op.reads[op.name == "IF" :]]


def called_by(model: TfliteModel, op: Operator) -> list[TfliteModel]:
    """Returns the branches of an IF, or the condition and body of a WHILE. Raises Unmappable."""
    numbers = (op.options.get(f"{role}SubgraphIndex", 0) for role in _ROLES.get(op.name, ()))
    return [_subgraph(model, number, passed_by(model, op)) for number in numbers]


def _subgraph(caller: TfliteModel, number: int, passed: list[Tensor]) -> TfliteModel:
    """Loads a subgraph for inputs that have the shapes of `passed`."""
    require(not any(x.is_variable for x in passed), Cause.OPTION, "it is given a variable tensor")
    key = (number, tuple(tensor.shape for tensor in passed))
    if key not in caller.called:
        exists = 0 < number < len(caller.file.subgraphs)
        require(exists, Cause.OPTION, f"it calls subgraph {number}, which cannot be called")
        try:
            graph = read_subgraph(caller, number)
            fault = f"subgraph {number} takes {len(graph.inputs)} inputs, not {len(passed)}"
            require(len(graph.inputs) == len(passed), Cause.OPTION, fault)
            pairs = zip(graph.inputs, passed, strict=True)
            caller.called[key] = resolved(graph, [replace(t, shape=x.shape) for t, x in pairs])
        except BadInput as error:
            reason = str(error).removeprefix(f"{caller.name}: ")
            raise Unmappable(Cause.OPTION, reason, f"in subgraph {number}, ") from None
    return caller.called[key]


class _Resolver:
    """Finds shapes and folds constants in turns, since either may depend on the other.

    Where a shape depends on values, the declared one is presumed if it looks fixed. Nothing is
    folded from a presumed shape, and a run checks it before it reaches a device.
    """

    def __init__(self, model: TfliteModel, resized: bool) -> None:
        self._tensors = list(model.tensors)
        self._model = replace(model, tensors=self._tensors)
        self._resized = resized
        self._pending = {op.index: op for op in model.operators}
        self._unsettled = set(model.producers)
        self._presumed: set[int] = set()
        self._folded: set[int] = set()
        self._unfoldable: set[int] = set()
        self._rejected: dict[int, str] = {}

    def resolve(self) -> TfliteModel:
        while before := len(self._pending):
            for op, _ in self._failures_of_wave(self._foldable, self._fold):
                self._unfoldable.add(op.index)
            for op, error in self._failures_of_wave(self._measurable, self._measure):
                self._unmeasured(op, error)
            for op in [op for op in self._pending.values() if self._reads_fixed_shape(op)]:
                shape = self._tensors[op.reads[0]].shape or ()
                output = self._tensors[op.outputs[0]]
                value = np.array(shape if op.name == "SHAPE" else len(shape), output.dtype)
                self._settle(op, [output.holding(value)])
            if len(self._pending) == before:
                self._presume(next(iter(self._pending.values())))
        return replace(self._model, folded=frozenset(self._folded), rejected=self._rejected)

    def _failures_of_wave(
        self, admits: Callable[[Operator, set[int]], bool], settle: Callable[[list[Operator]], None]
    ) -> Iterator[tuple[Operator, LiteRtFailure]]:
        """Settles the operations that `admits` accepts: together, or singly if LiteRT fails."""
        wave: list[Operator] = []
        coming: set[int] = set()
        for op in self._pending.values():
            if not op.calls_subgraphs and not self._model.shares_state(op) and admits(op, coming):
                wave.append(op)
                coming.update(op.outputs)
        try:
            if wave:
                settle(wave)
        except LiteRtFailure:
            for op in wave:
                try:
                    if admits(op, set()):
                        settle([op])
                except LiteRtFailure as error:
                    yield op, error

    def _foldable(self, op: Operator, coming: set[int]) -> bool:
        if op.name in (*RANDOM, "CUSTOM") or op.index in self._unfoldable or not op.outputs:
            return False
        plain = not any(self._tensors[index].unreadable for index in op.outputs)
        read = (self._tensors[index] for index in op.reads if index not in coming)
        unpacks = op.name in _UNPACKING
        return plain and all(t.is_constant if unpacks else t.data is not None for t in read)

    def _fold(self, wave: list[Operator]) -> None:
        values = Submodel(self._model, wave, [i for op in wave for i in op.outputs]).run({})
        for op in wave:
            self._settle(op, [self._tensors[i].holding(values[i]) for i in op.outputs])

    def _has_shape(self, index: int) -> bool:
        return index not in self._unsettled and self._tensors[index].shape is not None

    def _reads_fixed_shape(self, op: Operator) -> bool:
        if op.name not in _MEASURING or len(op.reads) != 1 or len(op.outputs) != 1:
            return False
        fixed = self._has_shape(op.reads[0]) and op.reads[0] not in self._presumed
        return fixed and self._tensors[op.outputs[0]].dtype.kind == "i"

    def _measurable(self, op: Operator, coming: set[int]) -> bool:
        shaping = [op.inputs[at] for at in _SHAPING.get(op.name, ()) if at < len(op.inputs)]
        return (
            op.name not in _MEASURING
            and all(index < 0 or self._tensors[index].is_constant for index in shaping)
            and all(index in coming or self._has_shape(index) for index in op.reads)
        )

    def _measure(self, wave: list[Operator]) -> None:
        submodel = Submodel(self._model, wave, [i for op in wave for i in op.outputs])
        # A kernel may put off resizing its output until it runs.
        inputs = [self._tensors[index] for index in submodel.inputs if self._resized]
        zeros = {t.index: np.zeros(t.shape or (), t.dtype) for t in inputs}
        shapes = submodel.run(zeros, (Kernels.DEFAULT, Kernels.XNNPACK), "shapes")
        for op in wave:
            outputs = [replace(self._tensors[i], shape=integers(shapes[i])) for i in op.outputs]
            self._settle(op, outputs)

    def _unmeasured(self, op: Operator, error: LiteRtFailure) -> None:
        if self._resized and op.name != "CUSTOM" and self._presumed.isdisjoint(op.reads):
            place = f"{self._model.name}: {op} does not take these input shapes"
            raise BadInput(f"{place}: {error.cause}")
        self._rejected[op.index] = error.cause
        self._presume(op)

    def _presume(self, op: Operator) -> None:
        plausible = op.name not in _NEVER_FIXED and all(map(self._has_shape, op.reads))
        # A free extent that passes through such an operation is usually the batch.
        as_declared = not self._resized and op.name not in _SHAPING
        outputs = [self._tensors[index] for index in op.outputs]
        kept = [t for t in outputs if plausible and (as_declared or -1 not in t.signature)]
        self._presumed.update(op.outputs)
        self._settle(op, [t if t in kept else replace(t, shape=None) for t in outputs])

    def _settle(self, op: Operator, outputs: Sequence[Tensor]) -> None:
        del self._pending[op.index]
        self._unsettled.difference_update(op.outputs)
        if not self._presumed.isdisjoint(op.reads):
            self._presumed.update(op.outputs)
        for tensor in outputs:
            self._tensors[tensor.index] = tensor
            if tensor.is_constant:
                self._folded.add(op.index)
