"""A TFLite graph under construction. Every shape in it is known."""

import enum
import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import numpy.typing as npt

from nnhal.common import Tensor
from nnhal.common.runtime import Array, Shape, around

FLOAT32, INT32, BOOL = np.dtype(np.float32), np.dtype(np.int32), np.dtype(np.bool_)
UINT8, INT8 = np.dtype(np.uint8), np.dtype(np.int8)
# All of LiteRT's kernels take this rank. A tensor of a higher one is stored flat.
MAX_RANK = 4
# LiteRT's kernels index with 32-bit integers.
MAX_BYTES = 2**31 - 1


class Dialect(enum.Enum):
    """Whom a graph is written for.

    XNNPACK's avoids whatever LiteRT and XNNPACK get wrong or do slowly. The others are for testing
    a runtime, so they give it each operation as directly as its format allows.
    """

    XNNPACK = enum.auto()
    TFLITE = enum.auto()
    ONNX = enum.auto()


class TooLarge(Exception):
    """A size is too large for TFLite's kernels. The message says which."""


@dataclass(frozen=True, eq=False)
class Value:
    """A tensor of the graph, or just a shape and a type for one. Only a constant has `data`.

    `scales` has one scale, or one for each slice along `axis`, or none.
    """

    shape: Shape
    dtype: np.dtype[Any] = FLOAT32
    scales: tuple[float, ...] = ()
    zero_point: int = 0
    axis: int = 0
    data: Array | None = field(default=None, repr=False)

    @classmethod
    def of(cls, tensor: Tensor) -> "Value":
        """Returns the shape and type of an operand. float16 is held as float32."""
        if quant := tensor.channel_quant:
            return cls(tensor.shape, tensor.dtype, quant.scales, axis=quant.channel_dim)
        if tensor.is_quantized:
            return cls(tensor.shape, tensor.dtype, (tensor.scale,), tensor.zero_point)
        return cls(tensor.shape, FLOAT32 if tensor.dtype.kind == "f" else tensor.dtype)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    @property
    def scale(self) -> float:
        return self.scales[0]

    @property
    def encoding(self) -> tuple[object, ...]:
        """The type and quantization, which decide how a number is stored."""
        return self.dtype, self.scales, self.zero_point

    @property
    def stored_shape(self) -> Shape:
        """Only a constant may have rank 0, which some operators' parameters must."""
        least = 1 if self.data is None else 0
        return self.shape if least <= len(self.shape) <= MAX_RANK else (self.size,)

    def shaped(self, shape: Sequence[int]) -> "Value":
        """Returns a new variable with this encoding and another shape."""
        return replace(self, shape=tuple(shape), data=None)

    def holding(self, data: npt.ArrayLike) -> "Value":
        """Returns a constant with this encoding."""
        values = np.asarray(data, self.dtype)
        return replace(self, shape=values.shape, data=values)

    def resigned(self) -> "Value":
        """Returns the encoding of the same numbers as uint8 if they are int8, and the reverse."""
        dtype, shift = (UINT8, 128) if self.dtype == INT8 else (INT8, -128)
        return Value(self.shape, dtype, self.scales, self.zero_point + shift)


def floats(data: npt.ArrayLike) -> Value:
    with np.errstate(over="ignore"):
        return Value(()).holding(data)


def integers(data: npt.ArrayLike) -> Value:
    return Value((), INT32).holding(data)


def _extended(shape: Shape, rank: int) -> Shape:
    return (1,) * (rank - len(shape)) + shape


@dataclass(frozen=True)
class Operator:
    """One TFLite operator. `origin` is the index of the HAL operation that it stands for."""

    name: str
    inputs: Sequence[Value | None]
    outputs: Sequence[Value]
    options: dict[str, Any]
    origin: int


class Graph:
    """Operators in execution order. Each method adds what it needs and returns the result."""

    def __init__(self, dialect: Dialect) -> None:
        self.dialect, self.is_direct = dialect, dialect is not Dialect.XNNPACK
        self.operators: list[Operator] = []
        self.origin = 0
        self.scratch_bytes = 0
        # Constants that are passed as inputs, with their values.
        self.fed: dict[Value, Array] = {}
        self._derived: dict[tuple[Value, Hashable], Value] = {}

    def emit(
        self, name: str, inputs: Sequence[Value | None], output: Value, **options: Any
    ) -> Value:
        """Adds an operator whose result has the shape and encoding of `output`."""
        return self.emit_many(name, inputs, [output], **options)[0]

    def emit_many(
        self, name: str, inputs: Sequence[Value | None], outputs: Sequence[Value], **options: Any
    ) -> list[Value]:
        results = [output.shaped(output.shape) for output in outputs]
        for value in filter(None, (*inputs, *results)):
            if value.nbytes > MAX_BYTES:
                raise TooLarge(
                    f"its {name} has a tensor of {value.nbytes} bytes; the limit is {MAX_BYTES}"
                )
        given, main = list(inputs), 2 if name == "TRANSPOSE_CONV" else 0
        # LiteRT and XNNPACK each fold some operators on constants, and mishandle others.
        if all(value.data is not None for value in given if value):
            constant = given[main]
            assert constant is not None
            variable = given[main] = constant.shaped(constant.shape)
            self.fed[variable] = np.asarray(constant.data).reshape(variable.stored_shape)
        self.operators.append(Operator(name, given, results, options, self.origin))
        return results

    def as_results(self, values: Sequence[Value]) -> list[Value]:
        """Copies those of `values` that no operator writes, to spare runtimes a special case."""
        written = {value for operator in self.operators for value in operator.outputs}
        return [v if v in written or not v.size else self.copy(v, v.shape) for v in values]

    def reserve(self, amount: int) -> None:
        """Notes working memory that a kernel takes besides its tensors."""
        if amount > MAX_BYTES:
            raise TooLarge(f"its windows need {amount} bytes of tables; the limit is {MAX_BYTES}")
        self.scratch_bytes += amount

    def _reversible(
        self, x: Value, step: Hashable, undo: Hashable, make: Callable[[], Value]
    ) -> Value:
        """Returns `make()`, unless `step` was already applied to `x` or undoes what made it."""
        if (x, step) not in self._derived:
            result = self._derived[x, step] = make()
            self._derived[result, undo] = x
        return self._derived[x, step]

    def copy(self, x: Value, shape: Sequence[int]) -> Value:
        result = x.shaped(shape)
        return self.emit("RESHAPE", [x, integers(result.stored_shape)], result)

    def reshape(self, x: Value, shape: Sequence[int]) -> Value:
        if tuple(shape) == x.shape:
            return x
        if x.data is not None:
            return x.holding(x.data.reshape(shape))
        steps = ("shape", tuple(shape)), ("shape", x.shape)
        return self._reversible(x, *steps, lambda: self.copy(x, shape))

    def transpose(self, x: Value, order: Sequence[int]) -> Value:
        result = x.shaped([x.shape[axis] for axis in order])
        if x.data is not None:
            return x.holding(x.data.transpose(order))
        if (moved := [axis for axis in order if x.shape[axis] > 1]) == sorted(moved):
            return self.reshape(x, result.shape)
        steps = ("order", *order), ("order", *np.argsort(order).tolist())
        return self._reversible(
            x, *steps, lambda: self.emit("TRANSPOSE", [x, integers(order)], result)
        )

    def resign(self, x: Value, dtype: np.dtype[Any]) -> Value:
        """Converts quantized numbers between uint8 and int8."""
        if x.dtype == dtype:
            return x
        if x.data is not None:
            return x.resigned().holding((x.data.view(UINT8) ^ 0x80).view(dtype))
        return self._reversible(x, "sign", "sign", lambda: self.emit("QUANTIZE", [x], x.resigned()))

    def cast(self, x: Value, dtype: npt.DTypeLike) -> Value:
        """Converts the stored values to another type."""
        if x.dtype == dtype:
            return x
        return self.emit("CAST", [x], Value(x.shape, np.dtype(dtype)))

    def real(self, x: Value) -> Value:
        """Dequantizes a quantized tensor to float32. Any other stays as it is."""
        if not x.scales:
            return x
        scales = np.array(x.scales, FLOAT32).reshape(-1, 1)
        slices = around(x.shape, x.axis) if scales.size > 1 else (x.size,)
        if x.data is not None:
            steps = x.data.astype(FLOAT32).reshape(slices) - x.zero_point
            return floats((steps * scales).reshape(x.shape))
        if scales.size > 1:
            stored = self.reshape(self.cast(x, FLOAT32), slices)
            return self.reshape(self.binary("MUL", stored, floats(scales)), x.shape)
        return self.emit("DEQUANTIZE", [x], Value(x.shape))

    def encode(self, x: Value, like: Value) -> Value:
        """Converts the numbers of `x` to the encoding of `like`."""
        if x.encoding == like.encoding:
            return x
        if x.scales and x.resigned().encoding == like.encoding:
            return self.resign(x, like.dtype)
        source = x if self.is_direct and x.data is None else self.real(x)
        return self.emit("QUANTIZE", [source], like.shaped(x.shape))

    def unary(self, name: str, x: Value) -> Value:
        return self.emit(name, [x], x)

    def binary(
        self, name: str, x: Value, y: Value | float, like: Value | None = None, **options: Any
    ) -> Value:
        """Adds an operator that broadcasts. Its result has the encoding of `like`, or of `x`."""
        y = y if isinstance(y, Value) else x.holding([y])
        rank = max(len(x.shape), len(y.shape))
        shape = tuple(map(max, _extended(x.shape, rank), _extended(y.shape, rank)))
        if rank <= MAX_RANK:
            # XNNPACK drops a step such as x * [[1]], and with it the rank that it would add.
            adds_rank = any(side.data is not None and len(side.shape) == rank for side in (x, y))
            if adds_rank and not self.is_direct:
                x, y = (self.reshape(side, _extended(side.shape, rank)) for side in (x, y))
            return self.emit(name, [x, y], (like or x).shaped(shape), **options)
        spread = [side if side.size == 1 else self.broadcast(side, shape) for side in (x, y)]
        flat = [self.reshape(side, [side.size]) for side in spread]
        result = self.emit(name, flat, (like or x).shaped([math.prod(shape)]), **options)
        return self.reshape(result, shape)

    def compare(self, name: str, x: Value, y: Value | float) -> Value:
        return self.binary(name, x, y, Value((), BOOL))

    def broadcast(self, x: Value, shape: Shape) -> Value:
        x = self.reshape(x, _extended(x.shape, len(shape)))
        return self.tile(x, [whole // part for whole, part in zip(shape, x.shape, strict=True)])

    def _by_axis(self, x: Value, shape: Shape, step: Callable[[Value, int], Value]) -> Value:
        """Brings a tensor of any rank to `shape` by a step of rank 3 for each axis that differs."""
        for axis, extent in enumerate(shape):
            if extent != x.shape[axis]:
                changed = step(self.reshape(x, around(x.shape, axis)), axis)
                x = self.reshape(changed, (*x.shape[:axis], extent, *x.shape[axis + 1 :]))
        return x

    def tile(self, x: Value, times: Sequence[int]) -> Value:
        shape = tuple(extent * count for extent, count in zip(x.shape, times, strict=True))
        if len(shape) > MAX_RANK or shape == x.shape:
            return self._by_axis(x, shape, lambda part, axis: self.tile(part, (1, times[axis], 1)))
        return self.emit("TILE", [x, integers(times)], x.shaped(shape))

    def slice(self, x: Value, begin: Sequence[int], shape: Shape) -> Value:
        if len(shape) > MAX_RANK or shape == x.shape:
            return self._by_axis(
                x, shape, lambda part, axis: self.narrow(part, 1, begin[axis], shape[axis])
            )
        return self.emit("SLICE", [x, integers(begin), integers(shape)], x.shaped(shape))

    def narrow(self, x: Value, axis: int, start: int, length: int) -> Value:
        """Slices along one axis."""
        begin, shape = [0] * len(x.shape), list(x.shape)
        begin[axis], shape[axis] = start, length
        return self.slice(x, begin, tuple(shape))

    def join(self, parts: Sequence[Value], axis: int) -> Value:
        if len(parts) == 1:
            return parts[0]
        if all(part.data is not None for part in parts):
            return parts[0].holding(np.concatenate([np.asarray(p.data) for p in parts], axis))
        shape = list(parts[0].shape)
        shape[axis] = sum(part.shape[axis] for part in parts)
        return self.emit("CONCATENATION", parts, parts[0].shaped(shape), axis=axis)

    def pad(self, x: Value, amounts: Sequence[Sequence[int]], fill: float | None = None) -> Value:
        """Pads with the stored value `fill`, or by default with the real number 0."""
        if not any(map(any, amounts)):
            return x
        result = x.shaped([size + sum(pair) for size, pair in zip(x.shape, amounts, strict=True)])
        if fill is None:
            return self.emit("PAD", [x, integers(amounts)], result)
        return self.emit("PADV2", [x, integers(amounts), x.holding(fill)], result)

    def mirror(self, x: Value, amounts: Sequence[Sequence[int]], mode: int) -> Value:
        """Pads with mirrored values. TFLite numbers the modes as the HAL does."""
        shape = tuple(size + sum(pair) for size, pair in zip(x.shape, amounts, strict=True))
        if len(shape) > MAX_RANK or (shape == x.shape and not self.is_direct):
            return self._by_axis(
                x,
                shape,
                lambda part, axis: self.mirror(part, [(0, 0), amounts[axis], (0, 0)], mode),
            )
        return self.emit("MIRROR_PAD", [x, integers(amounts)], x.shaped(shape), mode=mode)

    def full(self, shape: Shape, value: float) -> Value:
        """Fills a float32 tensor with one value, without storing it in the file."""
        row = self.pad(floats([value]), [(0, math.prod(shape) - 1)], value)
        return self.reshape(row, shape)

    def reduce(self, name: str, x: Value, axes: Sequence[int]) -> Value:
        """Reduces along `axes`, which stay with extent 1."""
        if not (axes := sorted({axis % len(x.shape) for axis in axes if x.shape[axis] > 1})):
            return x
        shape = [1 if axis in axes else extent for axis, extent in enumerate(x.shape)]
        return self.emit(name, [x, integers(axes)], x.shaped(shape), keepDims=True)

    def clamp(self, x: Value, low: float, high: float) -> Value:
        """Clamps to bounds that are stored values."""
        return self.binary("MINIMUM", self.binary("MAXIMUM", x, low), high)
