"""Writing a case's graph operand by operand, with no help from the operation definitions."""

import zlib
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import numpy.typing as npt

from nnhal.client.cases import Case, Expected, Tolerance
from nnhal.common.model.enums import OperandLifeTime, OperandType
from nnhal.common.model.graph import Array, ChannelQuant, Model, Operand, Operation, Shape
from nnhal.common.model.operation_type import OperationType
from nnhal.common.validation.models import validate_signatures

_TENSOR_TYPES = {
    "float32": OperandType.TENSOR_FLOAT32,
    "float16": OperandType.TENSOR_FLOAT16,
    "int32": OperandType.TENSOR_INT32,
    "bool8": OperandType.TENSOR_BOOL8,
    "quant8": OperandType.TENSOR_QUANT8_ASYMM,
    "quant8_signed": OperandType.TENSOR_QUANT8_ASYMM_SIGNED,
    "quant8_symm": OperandType.TENSOR_QUANT8_SYMM,
    "per_channel": OperandType.TENSOR_QUANT8_SYMM_PER_CHANNEL,
    "quant16": OperandType.TENSOR_QUANT16_ASYMM,
    "quant16_symm": OperandType.TENSOR_QUANT16_SYMM,
}
_SCALAR_TYPES = {
    bool: OperandType.BOOL,
    int: OperandType.INT32,
    float: OperandType.FLOAT32,
    np.float16: OperandType.FLOAT16,
}
# Android's runtime copies constants up to this size, and puts larger ones in a pool.
_COPY_LIMIT = 128


Scalar = bool | int | float | np.float16


@dataclass(frozen=True)
class Kind:
    """A tensor type by its short name, with its quantization."""

    name: str
    scale: float = 0.0
    zero_point: int = 0
    channel_quant: ChannelQuant | None = None

    @property
    def type(self) -> OperandType:
        return _TENSOR_TYPES[self.name]

    def _steps(self, rank: int) -> Array | float:
        if quant := self.channel_quant:
            shape = [-1 if axis == quant.channel_dim else 1 for axis in range(rank)]
            return np.float32(quant.scales).astype(np.float64).reshape(shape)
        return float(np.float32(self.scale)) or 1.0

    def store(self, real: npt.ArrayLike) -> Array:
        """Converts real values to stored ones."""
        real, dtype = np.asarray(real, np.float64), self.type.dtype
        if dtype.kind in "fb":
            return real.astype(dtype)
        steps = real / self._steps(real.ndim)
        nearest = np.sign(steps) * np.floor(np.abs(steps) + 0.5) + self.zero_point
        return np.clip(nearest, np.iinfo(dtype).min, np.iinfo(dtype).max).astype(dtype)

    def load(self, stored: Array) -> Array:
        """Converts stored values to real ones, in float64."""
        return (stored.astype(np.float64) - self.zero_point) * self._steps(stored.ndim)

    def scalar(self, value: float) -> float | np.float16:
        """Returns a float scalar of the precision that goes with this tensor type."""
        return np.float16(value) if self.name == "float16" else float(np.float32(value))


FLOAT32, FLOAT16, INT32, BOOL8 = map(Kind, ("float32", "float16", "int32", "bool8"))


def quant8(scale: float, zero_point: int) -> Kind:
    return Kind("quant8", scale, zero_point)


def quant8_signed(scale: float, zero_point: int) -> Kind:
    return Kind("quant8_signed", scale, zero_point)


@dataclass(frozen=True)
class Value:
    """An operand, and what it holds: `stored` raw, and `real` as float64 for formulas."""

    index: int
    kind: Kind
    stored: Array

    @property
    def real(self) -> Array:
        return self.kind.load(self.stored)


class Graph:
    """One case under construction. Its random numbers are seeded by its name."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.rng = np.random.default_rng(zlib.crc32(name.encode()))
        self._operands: list[Operand] = []
        self._operations: list[Operation] = []
        self._inputs: dict[int, Array | None] = {}
        self._outputs: dict[int, Expected] = {}

    def random(self, *shape: int, low: float = -2.0, high: float = 2.0) -> Array:
        """Draws uniform values of three decimals, which keeps the files small."""
        return self.rng.uniform(low, high, shape).round(3)

    def input(self, kind: Kind, real: npt.ArrayLike, declared: Shape | None = None) -> Value:
        """Adds a model input. `declared` replaces its dimensions in the model."""
        value = self._add(kind, kind.store(real), OperandLifeTime.MODEL_INPUT, declared)
        self._inputs[value.index] = value.stored
        return value

    def scalar_input(self, value: Scalar) -> Value:
        """Adds a scalar that the request supplies."""
        scalar_type = _SCALAR_TYPES[type(value)]
        stored = np.array(value, scalar_type.dtype)
        index = len(self._operands)
        self._operands.append(Operand(scalar_type, (), OperandLifeTime.MODEL_INPUT))
        self._inputs[index] = stored
        kinds = (FLOAT32, FLOAT16, INT32, BOOL8)
        return Value(index, next(kind for kind in kinds if kind.type.dtype == stored.dtype), stored)

    def constant(self, kind: Kind, real: npt.ArrayLike) -> Value:
        stored = kind.store(real)
        pooled = stored.nbytes > _COPY_LIMIT
        lifetime = OperandLifeTime.CONSTANT_REFERENCE if pooled else OperandLifeTime.CONSTANT_COPY
        return self._add(kind, stored, lifetime, None)

    def omitted(self, kind: Kind, rank: int, by_request: bool = False) -> Value:
        """Adds an omitted input: with lifetime NO_VALUE, or with hasNoValue in the request."""
        lifetime = OperandLifeTime.MODEL_INPUT if by_request else OperandLifeTime.NO_VALUE
        value = self._add(kind, kind.store(np.zeros((0,) * rank)), lifetime, None)
        if by_request:
            self._inputs[value.index] = None
        return value

    def temporary(self, kind: Kind, real: npt.ArrayLike, declared: Shape | None = None) -> Value:
        """Adds an intermediate result. Later formulas read it rounded, as a device stores it."""
        return self._add(kind, kind.store(real), OperandLifeTime.TEMPORARY_VARIABLE, declared)

    def output(
        self,
        kind: Kind,
        real: npt.ArrayLike,
        declared: Shape | None = None,
        ignored: bool = False,
        exact: bool = False,
    ) -> Value:
        """Adds a model output and its expected values. `exact` is for quantized flags."""
        value = self._add(kind, kind.store(real), OperandLifeTime.MODEL_OUTPUT, declared)
        tolerance = Tolerance() if exact else None
        self._outputs[value.index] = Expected(value.stored, value.stored.shape, ignored, tolerance)
        return value

    def scalar_output(self, value: int) -> Value:
        """Adds a model output that is an INT32 scalar, and its expected value."""
        index, stored = len(self._operands), np.array(value, np.int32)
        self._operands.append(Operand(OperandType.INT32, (), OperandLifeTime.MODEL_OUTPUT))
        self._outputs[index] = Expected.of(stored)
        return Value(index, INT32, stored)

    def operation(self, name: str, inputs: list[Value | Scalar], outputs: list[Value]) -> None:
        """Adds an operation. Scalar inputs become constants."""
        indexes = [v.index if isinstance(v, Value) else self._scalar(v) for v in inputs]
        written = tuple(value.index for value in outputs)
        self._operations.append(Operation(OperationType[name], tuple(indexes), written))

    def case(self, relaxed: bool = False, **options: Any) -> Case:
        """Returns the finished case. `options` are fields of Case, such as `expect_failure`."""
        model = Model(
            tuple(self._operands),
            tuple(self._operations),
            tuple(self._inputs),
            tuple(self._outputs),
            relaxed,
        )
        version = options.pop("version", None) or validate_signatures(model).version
        inputs, outputs = tuple(self._inputs.values()), tuple(self._outputs.values())
        return Case(self.name, version, model, inputs, outputs, **options)

    def _scalar(self, value: Scalar) -> int:
        kind = _SCALAR_TYPES[type(value)]
        stored = np.array(value, kind.dtype).tobytes()
        self._operands.append(Operand(kind, (), OperandLifeTime.CONSTANT_COPY, value=stored))
        return len(self._operands) - 1

    def _add(
        self, kind: Kind, stored: Array, lifetime: OperandLifeTime, declared: Shape | None
    ) -> Value:
        dimensions = stored.shape if declared is None else declared
        scale = float(np.float32(kind.scale))
        operand = Operand(
            kind.type, dimensions, lifetime, scale, kind.zero_point, kind.channel_quant
        )
        if lifetime.is_constant:
            operand = replace(operand, value=stored.tobytes())
        self._operands.append(operand)
        return Value(len(self._operands) - 1, kind, stored)
