"""Checking a request against its model."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nnhal.common.model.budget import stoppable
from nnhal.common.model.enums import OperandType
from nnhal.common.model.errors import InvalidRequest
from nnhal.common.model.graph import MAX_RANK, Array, Buffer
from nnhal.common.model.request import Request, RequestArgument
from nnhal.common.model.tensor import PartialShape, Tensor, describe_shape, full_shape, merge_shapes
from nnhal.common.operations.blockwise import copied
from nnhal.common.support.shared_memory import identity_of
from nnhal.common.validation.valid_model import ValidModel


class OutputMemory(NamedTuple):
    """Where an output goes (None if it is not wanted), and what is fixed of its shape."""

    memory: memoryview | None
    shape: PartialShape


class ValidRequest(NamedTuple):
    """A request that fits its model. It views the pools of `source`, and so can be run again.

    `views` has each input, or None for an omitted one. `copied` are the positions of those that a
    driver must not get as views, and `copied_bytes` their total size.
    """

    views: Sequence[Array | None]
    copied: Sequence[int]
    copied_bytes: int
    outputs: Sequence[OutputMemory]
    output_buffers: Sequence[Array | None]
    source: Request

    def read_inputs(self) -> list[Array | None]:
        """Returns the inputs for a driver, with the values that the pools hold now."""
        inputs = list(self.views)
        for position in self.copied:
            if (view := inputs[position]) is not None:
                # The HAL reads any non-zero byte as true; numpy needs exactly 1.
                is_bool = view.dtype.kind == "b"
                copy = copied(view.view(np.uint8) if is_bool else view, view.dtype)
                copy.flags.writeable = False
                inputs[position] = copy
        return inputs


def required_inputs(model: ValidModel) -> dict[int, str]:
    """Returns the input operands that a request cannot omit, each with the reason."""
    inputs = set(model.model.input_indexes)
    return {
        index: f"{node} needs it as {node.place(param.name)}"
        for node in stoppable(model.nodes)
        for param, index in zip(node.input_params, node.operation.inputs, strict=True)
        if index in inputs and not param.omittable
    }


class RequestValidator:
    """Checks requests against one model."""

    def __init__(self, model: ValidModel) -> None:
        self._inputs = model.inputs
        self._inferred = model.outputs
        # Against the declared shapes: a mistake in what was inferred is not the request's.
        self._outputs = [Tensor.declared(tensor.index, tensor.operand) for tensor in model.outputs]
        self._required = required_inputs(model)

    def __call__(self, request: Request, unknown_outputs: bool) -> ValidRequest:
        """Raises InvalidRequest. `unknown_outputs` is whether the interface can report shapes."""
        for side, arguments, tensors in (
            ("inputs", request.inputs, self._inputs),
            ("outputs", request.outputs, self._outputs),
        ):
            if len(arguments) != len(tensors):
                raise InvalidRequest(
                    f"the request has {len(arguments)} {side}, but the model has {len(tensors)}"
                )
        spans: list[_Span] = []
        views = [self._input(i, a, request.pools, spans) for i, a in enumerate(request.inputs)]
        outputs = []
        for position, argument in enumerate(request.outputs):
            name = f"output {position}"
            memory = _memory(name, argument, request.pools, spans)
            shape = _shape(name, argument, self._outputs[position])
            if memory is not None and not unknown_outputs and full_shape(shape) is None:
                raise InvalidRequest(
                    f"{name} is {describe_shape(shape)}; before HAL 1.2 the model or the request "
                    "must give every extent"
                )
            outputs.append(OutputMemory(memory, shape))
        _check_overlaps(spans)
        sizes = {
            at: view.nbytes
            for at, view in enumerate(views)
            if view is not None and _needs_copy(self._inputs[at], view)
        }
        buffers = list(map(_output_buffer, self._inferred, outputs))
        return ValidRequest(views, list(sizes), sum(sizes.values()), outputs, buffers, request)

    def _input(
        self,
        position: int,
        argument: RequestArgument,
        pools: Sequence[Buffer],
        spans: list["_Span"],
    ) -> Array | None:
        name, tensor = f"input {position}", self._inputs[position]
        memory = _memory(name, argument, pools, spans)
        if memory is None:
            if tensor.index in self._required:
                raise InvalidRequest(f"{name} has no value, but {self._required[tensor.index]}")
            return None
        known = _shape(name, argument, tensor)
        if (shape := full_shape(known)) is None:
            raise InvalidRequest(
                f"{name} is {describe_shape(known)}; the model or request must give every extent"
            )
        size, length = math.prod(shape) * tensor.dtype.itemsize, len(memory)
        is_whole_pool = argument.location.length == 0
        if length < size or (length > size and not is_whole_pool):
            raise InvalidRequest(
                f"{name} has {length} bytes, but {tensor.type.name} {list(shape)} needs {size}"
            )
        return np.ndarray(shape, tensor.dtype, memory.toreadonly())


def _needs_copy(tensor: Tensor, view: Array) -> bool:
    """Returns whether an input is unaligned or boolean, or may hold shapes or parameters.

    A client can change a pool at any time, so a value that is checked before its use is a copy.
    """
    is_checked = tensor.type is OperandType.TENSOR_INT32 or not tensor.type.is_tensor
    return is_checked or view.dtype.kind == "b" or not view.flags.aligned


def _output_buffer(tensor: Tensor, output: OutputMemory) -> Array | None:
    """Returns an output's memory as an aligned array, if the model fixes a shape that fits it."""
    shape = full_shape(tensor.known_shape)
    if shape is None or not 0 < math.prod(shape) * tensor.dtype.itemsize <= len(
        output.memory or b""
    ):
        return None
    array: Array = np.ndarray(shape, tensor.dtype, output.memory)
    return array if array.flags.aligned else None


class _Span(NamedTuple):
    pool: tuple[int, int]
    start: int
    end: int
    name: str


def _memory(
    name: str, argument: RequestArgument, pools: Sequence[Buffer], spans: list[_Span]
) -> memoryview | None:
    """Returns an argument's bytes, or None if it has no value, and adds their range to `spans`."""
    location = argument.location
    if argument.has_no_value:
        if any(location) or argument.dimensions:
            raise InvalidRequest(f"{name} has no value, so it can have no location or dimensions")
        return None
    if fault := location.fault(pools):
        raise InvalidRequest(f"{name} {fault}")
    pool = pools[location.pool_index]
    end = location.offset + location.length or len(pool)
    if end > location.offset:
        # By identity, because a request may list one pool twice.
        spans.append(_Span(identity_of(pool), location.offset, end, name))
    return memoryview(pool)[location.offset : end]


def _shape(name: str, argument: RequestArgument, tensor: Tensor) -> PartialShape:
    given, declared = argument.dimensions, tensor.known_shape
    if not given:
        return declared
    if len(given) > MAX_RANK:
        raise InvalidRequest(f"{name} has rank {len(given)}; the limit is {MAX_RANK}")
    shape = tuple(extent or None for extent in given)
    try:
        if merge_shapes(shape, declared) == shape:
            return shape
    except ValueError:
        pass
    raise InvalidRequest(
        f"{name} has dimensions {list(given)}, but the model fixes {describe_shape(declared)}"
    )


def _check_overlaps(spans: list[_Span]) -> None:
    """Raises InvalidRequest if an output shares bytes with any argument. Inputs may overlap."""
    furthest: dict[tuple[object, bool], _Span] = {}
    for span in sorted(spans):
        written = span.name.startswith("output")
        for kind in {True, not written}:
            earlier = furthest.get((span.pool, kind))
            if earlier and earlier.end > span.start:
                raise InvalidRequest(f"{span.name} overlaps {earlier.name}")
        same = furthest.get((span.pool, written))
        if same is None or span.end > same.end:
            furthest[span.pool, written] = span
