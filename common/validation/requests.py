"""Checking a request against its model."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from nnhal.common.model.enums import OperandType
from nnhal.common.model.errors import InvalidRequest
from nnhal.common.model.graph import MAX_RANK, Array, Buffer, Shape, decode
from nnhal.common.model.request import Request, RequestArgument
from nnhal.common.model.tensor import PartialShape, Tensor, describe_shape, full_shape, merge_shapes
from nnhal.common.validation.valid_model import ValidModel


class OutputBuffer(NamedTuple):
    """Where an output goes (None if it is not wanted), and what is fixed of its shape."""

    memory: memoryview | None
    shape: PartialShape


class ValidRequest(NamedTuple):
    """A request that fits its model: inputs as arrays (None if omitted), and room for outputs.

    Most inputs are views of the pools of its `source`, but some are copies.
    """

    inputs: Sequence[Array | None]
    outputs: Sequence[OutputBuffer]
    source: Request

    def has_copies(self) -> bool:
        """Whether an input would miss a change to its pool."""
        pools = [np.frombuffer(pool, np.uint8) for pool in self.source.pools]
        return any(
            array is not None and not np.may_share_memory(array, pools[each.location.pool_index])
            for array, each in zip(self.inputs, self.source.inputs, strict=True)
        )


def required_inputs(model: ValidModel) -> dict[int, str]:
    """The input operands that a request cannot omit, each with the reason."""
    inputs = set(model.model.input_indexes)
    return {
        index: f"{node} needs it as {node.place(param.name)}"
        for node in model.nodes
        for param, index in zip(node.input_params, node.operation.inputs, strict=True)
        if index in inputs and not param.omittable
    }


class _Input(NamedTuple):
    """An input that has a value. If it `steers`, its values may be shapes or indexes."""

    pool: int
    where: slice
    dtype: np.dtype[Any]
    shape: Shape
    steers: bool


class _Plan(NamedTuple):
    """Where a valid request's arguments lie. An output has a pool and a range, if it is wanted."""

    inputs: Sequence[_Input | None]
    outputs: Sequence[tuple[int, slice | None, PartialShape]]


class RequestValidator:
    """Checks requests against one model."""

    def __init__(self, model: ValidModel) -> None:
        self._inputs = model.inputs
        # Against the declared shapes: a mistake in what was inferred is not the request's.
        self._outputs = [Tensor.declared(tensor.index, tensor.operand) for tensor in model.outputs]
        self._required = required_inputs(model)
        self._last: tuple[object, _Plan] = (None, _Plan((), ()))

    def __call__(self, request: Request, unknown_outputs: bool) -> ValidRequest:
        """Raises InvalidRequest. `unknown_outputs` is whether the interface can report shapes."""
        pools = request.pools
        # All that the checks depend on, unless the request lists one pool twice.
        facts = (tuple(request.inputs), tuple(request.outputs), unknown_outputs, *map(len, pools))
        checked, plan = self._last
        is_plain = len(set(map(id, pools))) == len(pools)
        if facts != checked or not is_plain:
            plan = self._check(request, unknown_outputs)
            if is_plain:
                self._last = (facts, plan)
        views = [memoryview(pool) for pool in pools]
        return ValidRequest(
            [each and _read(each, views[each.pool]) for each in plan.inputs],
            [OutputBuffer(where and views[at][where], shape) for at, where, shape in plan.outputs],
            request,
        )

    def _check(self, request: Request, unknown_outputs: bool) -> _Plan:
        for side, arguments, tensors in (
            ("inputs", request.inputs, self._inputs),
            ("outputs", request.outputs, self._outputs),
        ):
            if len(arguments) != len(tensors):
                raise InvalidRequest(
                    f"the request has {len(arguments)} {side}, but the model has {len(tensors)}"
                )
        spans: list[_Span] = []
        inputs = [self._input(i, a, request.pools, spans) for i, a in enumerate(request.inputs)]
        outputs = []
        for position, argument in enumerate(request.outputs):
            name = f"output {position}"
            where = _range(name, argument, request.pools, spans)
            shape = _shape(name, argument, self._outputs[position])
            if where is not None and not unknown_outputs and full_shape(shape) is None:
                raise InvalidRequest(
                    f"{name} is {describe_shape(shape)}; before HAL 1.2 the model or the request "
                    "must give every extent"
                )
            outputs.append((argument.location.pool_index, where, shape))
        _check_overlaps(spans)
        return _Plan(inputs, outputs)

    def _input(
        self,
        position: int,
        argument: RequestArgument,
        pools: Sequence[Buffer],
        spans: list["_Span"],
    ) -> _Input | None:
        name, tensor = f"input {position}", self._inputs[position]
        where = _range(name, argument, pools, spans)
        if where is None:
            if tensor.index in self._required:
                raise InvalidRequest(f"{name} has no value, but {self._required[tensor.index]}")
            return None
        known = _shape(name, argument, tensor)
        if (shape := full_shape(known)) is None:
            raise InvalidRequest(
                f"{name} is {describe_shape(known)}; the model or request must give every extent"
            )
        size, length = math.prod(shape) * tensor.dtype.itemsize, where.stop - where.start
        is_whole_pool = argument.location.length == 0
        if length < size or (length > size and not is_whole_pool):
            raise InvalidRequest(
                f"{name} has {length} bytes, but {tensor.type.name} {list(shape)} needs {size}"
            )
        steers = tensor.type is OperandType.TENSOR_INT32 or not tensor.type.is_tensor
        used = slice(where.start, where.start + size)
        return _Input(argument.location.pool_index, used, tensor.dtype, shape, steers)


def _read(place: _Input, pool: memoryview) -> Array:
    """A client can change a pool at any time, so what is checked before its use is a copy."""
    _, where, dtype, shape, steers = place
    return decode(pool[where].tobytes() if steers else pool[where], dtype, shape)


class _Span(NamedTuple):
    pool: int
    start: int
    end: int
    name: str


def _range(
    name: str, argument: RequestArgument, pools: Sequence[Buffer], spans: list[_Span]
) -> slice | None:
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
        spans.append(_Span(id(pool), location.offset, end, name))
    return slice(location.offset, end)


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
    """Inputs may share bytes with each other; an output may share them with nothing."""
    furthest: dict[tuple[int, bool], _Span] = {}
    for span in sorted(spans):
        written = span.name.startswith("output")
        for kind in {True, not written}:
            earlier = furthest.get((span.pool, kind))
            if earlier and earlier.end > span.start:
                raise InvalidRequest(f"{span.name} overlaps {earlier.name}")
        same = furthest.get((span.pool, written))
        if same is None or span.end > same.end:
            furthest[span.pool, written] = span
