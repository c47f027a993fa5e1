"""The argument of every mapping: one TFLite operation, and the builder of its HAL form."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from nnhal.client.builder import ModelBuilder, Spec, Value
from nnhal.client.builder.operands import operand_type
from nnhal.client.delegate.fallback import Cause, Unmappable, require
from nnhal.client.delegate.source import SIGN_SHIFT, recast
from nnhal.client.tflite.graph import Operator, Tensor, TfliteModel
from nnhal.client.tflite.loading import called_by
from nnhal.client.tflite.reader import integers
from nnhal.common.flatbuffer.names import enum_names
from nnhal.common.model.enums import FusedActivationFunc, OperandType, Version
from nnhal.common.model.graph import Array, Model, Shape

_HAL_TYPES = ("FLOAT32", "FLOAT16", "INT32", "INT64", "BOOL", "UINT8", "INT8", "INT16")
# An output that the HAL form lacks is None, which is allowed if nothing reads it.
Mapper = Callable[["SourceOp"], Value | Sequence[Value | None]]


class Target:
    """The HAL model that is being built, with the operand for each TFLite tensor so far.

    `subgraph` gives the HAL form of a graph that one of its operations calls.
    """

    def __init__(
        self, model: TfliteModel, version: Version, subgraph: Callable[[TfliteModel], Model]
    ) -> None:
        self.model, self.version, self.subgraph = model, version, subgraph
        self.builder = ModelBuilder()
        self.values: dict[int, Value] = {}
        self.inputs: list[int] = []


class SourceOp:
    """One operation. Inputs are named by their TFLite position. Any call may raise Unmappable.

    The tensors in `flat` travel with one axis, whatever their shape.
    """

    def __init__(self, target: Target, op: Operator, flat: Collection[int] = ()) -> None:
        self.hal, self.version, self.name = target.builder, target.version, op.name
        self._target, self._op, self.flat = target, op, flat
        self.outputs = [target.model.tensors[index] for index in op.outputs]
        self.count, self.subgraph = len(op.inputs), target.subgraph

    def carried(self, tensor: Tensor) -> Shape:
        """Returns the shape of the operand for `tensor`."""
        return (tensor.size,) if tensor.index in self.flat else tensor.shape or (1,)

    def option(self, name: str) -> Any:
        """Returns an option by the schema's name. LiteRT reads those of a missing table as 0."""
        return self._op.options.get(name, 0)

    def build(self, name: str, /, *inputs: object, **options: Any) -> Value:
        """Adds the HAL operation `name`, which has one output."""
        result: Value = self.hal.operation(name, *inputs, **options)
        return result

    def activation(self, last: int = FusedActivationFunc.RELU6) -> int:
        """Returns the fused activation, which TFLite and the HAL number alike up to `last`."""
        code = int(self.option("fusedActivationFunction"))
        name = enum_names("ActivationFunctionType").get(code, code)
        require(0 <= code <= last, Cause.OPTION, f"the HAL cannot fuse the activation {name}")
        return code

    def has(self, position: int) -> bool:
        return position < self.count and self._op.inputs[position] >= 0

    def tensor(self, position: int) -> Tensor:
        require(self.has(position), Cause.OPTION, f"input {position} is omitted")
        return self._target.model.tensors[self._op.inputs[position]]

    def shape(self, position: int, rank: int | None = None) -> Shape:
        """Returns the shape of an input, which must have `rank` if that is given."""
        shape = self.tensor(position).shape or ()
        fault = f"input {position} has rank {len(shape)}, must be {rank}"
        require(rank in (None, len(shape)), Cause.RANK, fault)
        return shape

    def constant(self, position: int, what: str) -> Array:
        """Returns the stored values of an input, which must be a constant. `what` names it."""
        data = self.tensor(position).data
        if data is None:
            raise Unmappable(Cause.OPTION, f"input {position} ({what}) is not a constant")
        return data

    def integers(self, position: int, what: str) -> list[int]:
        return [int(number) for number in self.constant(position, what).ravel()]

    def value(self, position: int, shape: Shape | None = None) -> Value:
        """Returns the operand for an input, reshaped to any `shape`. A scalar has shape [1]."""
        tensor, target = self.tensor(position), self._target
        declaration = self._declaration(position)
        if shape is not None and tensor.data is not None:
            return self.like(position, tensor.data.reshape(shape))
        if tensor.index not in target.values:
            if tensor.data is not None:
                value = self.like(position, tensor.data)
            elif tensor.is_variable:
                # LiteRT resets int8 to its zero point, and anything else to zero bytes.
                start = tensor.quantization[1] if tensor.dtype == np.int8 else 0
                value = self.like(position, np.full(tensor.shape or (), start, tensor.dtype))
            else:
                value = self.hal.input(self.carried(tensor), **declaration)
                target.inputs.append(tensor.index)
            target.values[tensor.index] = value
        value = target.values[tensor.index]
        return value if shape is None else self.shaped(value, shape)

    def values(self) -> list[Value]:
        """Returns the operands for all the inputs."""
        return [self.value(position) for position in range(self.count)]

    def scalar(self, position: int) -> Value | None:
        """Returns a scalar operand for an input of the whole model, or else None."""
        tensor, model = self.tensor(position), self._target.model
        kind = OperandType.__members__.get(tensor.type_name)
        requested = not model.number and tensor.index in model.input_indexes
        if not requested or kind is None or kind is OperandType.BOOL or tensor.size != 1:
            return None
        self._target.inputs.append(tensor.index)
        return self.hal.input((), kind)

    def called(self) -> list[TfliteModel]:
        """Returns the graphs that an IF or a WHILE calls."""
        return called_by(self._target.model, self._op)

    def intermediates(self) -> list[Tensor]:
        """Returns the tensors that only hold the scales of an integer LSTM's inner results."""
        return [self._target.model.tensors[i] for i in integers(self._op.table.intermediates)]

    def like(self, position: int, data: Array) -> Value:
        """Adds a constant with the type and quantization of the input at `position`."""
        return self.hal.constant(self.in_type_of(position, data), **self._declaration(position))

    def in_type_of(self, position: int, data: Array) -> Array:
        """Converts `data` to the type of the operand for the input at `position`."""
        return recast(data, self._declaration(position)["type"].dtype)

    def out(self, position: int = 0) -> Spec:
        """Returns the type and quantization of an output."""
        return self._spec(self.outputs[position], f"output {position}")

    def sized_outs(self) -> list[Spec]:
        """Returns a Spec with a shape for each output, where the HAL could not infer one."""
        shapes = (tensor.shape or (1,) for tensor in self.outputs)
        return [replace(self.out(position), shape=shape) for position, shape in enumerate(shapes)]

    def shaped(self, value: Value, shape: Shape | None = None) -> Value:
        """Reshapes `value` to `shape`, by default that of the output."""
        shape = (self.carried(self.outputs[0]) if shape is None else shape) or (1,)
        return value if value.shape == shape else self.hal.reshape(value, shape)

    def real(self, position: int) -> Value:
        """Returns the operand for an input, dequantized if it is quantized."""
        tensor = self.tensor(position)
        if not tensor.is_quantized:
            return self.value(position)
        if tensor.data is not None and len(tensor.scales) == 1:
            return self.hal.constant(tensor.real(tensor.data).astype(np.float32))
        return self.hal.dequantize(self.value(position))

    def stored(self, value: Value) -> Value:
        """Quantizes a float result if the output is quantized."""
        return self.hal.quantize(value, out=self.out()) if self.outputs[0].is_quantized else value

    def rescales(self, *positions: int) -> bool:
        """Whether any of these inputs is quantized otherwise than the output."""
        output = self.outputs[0]
        return any(self.tensor(at).quantization != output.quantization for at in positions)

    def require_unshifted(self, tensor: Tensor) -> None:
        """Refuses int8 that is sent as uint8, for an operation that reads the stored bytes."""
        fault = "its result depends on the stored int8 values, which this version carries as uint8"
        require(not self._is_shifted(tensor), Cause.TYPE, fault)

    def require_not_hybrid(self, x: int, *weights: int) -> None:
        kind = self.tensor(x).dtype
        for position in filter(self.has, weights):
            other = self.tensor(position).dtype
            mix = "hybrid weights" if kind.kind == "f" != other.kind else "mixed types"
            fault = f"{mix}: input {position} is {other}, but input {x} is {kind}"
            require(other == kind, Cause.TYPE, fault)

    def _is_shifted(self, tensor: Tensor) -> bool:
        """Whether `tensor` is sent as uint8, with 128 added to its values and its zero point."""
        return tensor.dtype == np.int8 and self.version < Version.V1_3

    def _declaration(self, position: int) -> dict[str, Any]:
        spec = self._spec(self.tensor(position), f"input {position}")
        return {"type": spec.type, "scale": spec.scale, "zero_point": spec.zero_point}

    def _spec(self, tensor: Tensor, place: str) -> Spec:
        """Returns the type and quantization of the operand that stands for `tensor`."""
        fault = f"{place} is {tensor.type_name}, for which the HAL has no type"
        require(tensor.type_name in _HAL_TYPES, Cause.TYPE, fault)
        require(tensor.dtype != np.int64 or self._fits_int32(tensor), Cause.TYPE, fault)
        one_scale = not tensor.is_quantized or len(tensor.scales) == 1
        require(one_scale, Cause.TYPE, f"{place} has a scale for each channel")
        require(tensor.size, Cause.SHAPE, f"{place} has no elements")
        shifted = self._is_shifted(tensor)
        kind = operand_type(np.uint8 if shifted else tensor.dtype, per_channel=False)
        scale, zero_point = tensor.quantization if kind.is_quantized else (0.0, 0)
        return Spec(scale, zero_point + SIGN_SHIFT * shifted, kind)

    def _fits_int32(self, tensor: Tensor) -> bool:
        if tensor.data is not None:
            return np.array_equal(tensor.data, tensor.data.astype(np.int32))
        producer = self._target.model.producers.get(tensor.index)
        return producer is not None and producer.name in ("ARG_MAX", "ARG_MIN")
