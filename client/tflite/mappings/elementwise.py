"""Arithmetic, activations, comparisons and conversions."""

import functools
import math

import numpy as np

from nnhal.client.builder import Value
from nnhal.client.delegate.fallback import Cause, Unmappable, require
from nnhal.client.tflite.mappings.source_op import Mapper, SourceOp
from nnhal.common.model.enums import Version
from nnhal.common.model.operation_type import OperationType
from nnhal.common.model.quantization import as_float32

# LiteRT rounds quantized values to multiples of this before it compares them.
_COMPARISON_GRID = 1 / 256
# The bounds of each fused activation, by its code: none, RELU, RELU1 and RELU6.
_LIMITS = ((), (0,), (-1, 1), (0, 6))
# The polynomials of `gelu`, lowest power first. The first restates the approximation by tanh.
_TANH_GELU = (math.sqrt(8 / math.pi), math.sqrt(8 / math.pi) * 0.044715 * 36)
# The HAL has no erf. This is a minimax fit, with which GELU is off by at most 3.1e-6.
_ERF_GELU = (1.5956552, 2.625835, -0.32523421, -2.8429559, 3.7375894)


def direct(s: SourceOp, name: str | None = None, **options: object) -> Value:
    """Maps to the HAL operation `name`, by default its namesake, on the same inputs."""
    return s.build(name or s.name, *s.values(), out=s.out(), **options)


def on_real_values(s: SourceOp, name: str | None = None, **options: object) -> Value:
    """Maps as `direct` does, between DEQUANTIZE and QUANTIZE if the tensors are quantized."""
    inputs = [s.real(position) for position in range(s.count)]
    return s.stored(s.build(name or s.name, *inputs, **options))


def is_int32(s: SourceOp) -> bool:
    return s.tensor(0).type_name == "INT32"


def _int32_arithmetic(s: SourceOp) -> Value:
    """Maps ADD, SUB, MUL or DIV of int32. The HAL fuses no activation, and rounds a DIV down."""
    x, y = s.value(0), s.value(1)
    result = _towards_zero(s, x, y) if s.name == "DIV" else s.build(s.name, x, y)
    for clamp, limit in zip((s.hal.maximum, s.hal.minimum), _LIMITS[s.activation()], strict=False):
        result = clamp(result, [limit])
    return result


def _towards_zero(s: SourceOp, x: Value, y: Value) -> Value:
    floor = s.hal.div(x, y)
    too_low = s.hal.logical_and(s.hal.less(floor, [0]), s.hal.not_equal(s.hal.mul(floor, y), x))
    return s.hal.select(too_low, s.hal.add(floor, [1]), floor)


def floor_div(s: SourceOp) -> Value:
    require(is_int32(s), Cause.NO_HAL_FORM, f"the HAL has no form of {s.name}, except for int32")
    return s.hal.div(s.value(0), s.value(1))


def floor_mod(s: SourceOp) -> Value:
    quotient = floor_div(s)
    return s.hal.sub(s.value(0), s.hal.mul(quotient, s.value(1)))


def arithmetic(s: SourceOp) -> Value:
    if is_int32(s):
        return _int32_arithmetic(s)
    if s.name == "DIV" and (kind := s.tensor(0).dtype).kind != "f":
        raise Unmappable(Cause.TYPE, f"the HAL has no division of {kind} that rounds alike")
    if s.name == "MUL":
        x, y, output = (t.quantization[0] for t in (s.tensor(0), s.tensor(1), s.outputs[0]))
        # In every version, a quantized MUL must scale its products down.
        if s.outputs[0].is_quantized and output <= max(x * y, as_float32(x * y)):
            return on_real_values(s, activation=s.activation())
    return direct(s, activation=s.activation())


def add_n(s: SourceOp) -> Value:
    require(s.count > 1, Cause.OPTION, "it has fewer than two inputs")
    return functools.reduce(s.hal.add, s.values())


def square(s: SourceOp) -> Value:
    x = s.real(0) if s.name == "SQUARE" else s.hal.sub(s.real(0), s.real(1))
    return s.stored(s.hal.mul(x, x))


def require_same_quantization(s: SourceOp, *positions: int) -> None:
    fault = "its tensors differ in scale or zero point, which LiteRT ignores and the HAL does not"
    require(not s.rescales(*positions), Cause.TYPE, fault)


def maximum_or_minimum(s: SourceOp) -> Value:
    require_same_quantization(s, 0, 1)
    return direct(s)


def relu(s: SourceOp) -> Value:
    name = "RELU1" if s.name == "RELU_N1_TO_1" else s.name
    return on_real_values(s, name) if s.rescales(0) else direct(s, name)


def hard_swish(s: SourceOp) -> Value:
    if s.version >= OperationType.HARD_SWISH.since:
        return direct(s)
    x = s.real(0)
    gate = s.hal.mul(s.hal.add(x, [3.0], activation="relu6"), [1 / 6])
    return s.stored(s.hal.mul(x, gate))


def rsqrt(s: SourceOp) -> Value:
    return direct(s) if s.version >= Version.AIDL3 else on_real_values(s)


def gelu(s: SourceOp) -> Value:
    """Maps to x * logistic(x * a polynomial in t), where t is (x / 6) ** 2, but at most 1."""
    *others, highest = _TANH_GELU if s.option("approximate") else _ERF_GELU
    x = s.real(0)
    share = s.hal.mul(x, [1 / 6], activation="relu1")
    t = s.hal.mul(share, share)
    polynomial: Value | list[float] = [highest]
    for coefficient in reversed(others):
        polynomial = s.hal.add(s.hal.mul(t, polynomial), [coefficient])
    return s.stored(s.hal.mul(x, s.hal.logistic(s.hal.mul(x, polynomial))))


def logistic_or_tanh(s: SourceOp) -> Value:
    """Maps LOGISTIC and TANH, through floats unless the output has the HAL's fixed scale."""
    output = s.outputs[0]
    if output.is_quantized:
        scale, zero_point = output.quantization
        steps_above_lowest = zero_point - np.iinfo(output.dtype).min
        if (scale, steps_above_lowest) != ((1 / 128, 128) if s.name == "TANH" else (1 / 256, 0)):
            return on_real_values(s)
    return direct(s)


def comparison(s: SourceOp) -> Value:
    x, y = s.tensor(0).quantization, s.tensor(1).quantization
    fault = "LiteRT rounds these quantized values before it compares them, and the HAL does not"
    require(x == y and x[0] >= _COMPARISON_GRID, Cause.TYPE, fault)
    return direct(s)


def select(s: SourceOp) -> Value:
    require_same_quantization(s, 1, 2)
    shape = s.outputs[0].shape or (1,)

    def full(position: int) -> Value:
        data = s.tensor(position).data
        # SELECT's condition lines up with the first axis, not the last.
        if data is None or (s.name == "SELECT" and position == 0):
            return s.value(position)
        return s.like(position, np.broadcast_to(data, shape))

    return s.hal.select(full(0), full(1), full(2), out=s.out())


def cast(s: SourceOp) -> Value:
    x, output = s.tensor(0), s.outputs[0]
    s.require_unshifted(x)
    narrows = output.dtype.itemsize == 1 and output.dtype.kind in "iu" and x.dtype != output.dtype
    require(not narrows, Cause.TYPE, f"out of {output.dtype}'s range, only the HAL saturates")
    if x.dtype.kind != "f" or output.dtype.kind != "i":
        return direct(s)
    # LiteRT drops the fraction, but the HAL's CAST may round it either way.
    above, below = (s.hal.floor(s.hal.relu(each)) for each in (s.value(0), s.hal.neg(s.value(0))))
    return s.build("CAST", s.hal.sub(above, below), out=s.out())


def quantize(s: SourceOp) -> Value:
    x, output = s.value(0), s.out()
    if (x.type, x.scale, x.zero_point) == (output.type, output.scale, output.zero_point):
        return s.hal.reshape(x, s.shape(0) or (1,))  # Only the sign changes, so a copy will do.
    return s.hal.quantize(s.real(0), out=output)


_COMPARISONS = ("EQUAL", "NOT_EQUAL", "GREATER", "GREATER_EQUAL", "LESS", "LESS_EQUAL")
MAPPINGS: dict[str, Mapper] = {
    **dict.fromkeys(("ADD", "SUB", "MUL", "DIV"), arithmetic),
    **dict.fromkeys(("ABS", "ELU", "EXP", "LOG", "SIN", "SQRT"), on_real_values),
    **dict.fromkeys(("FLOOR", "NEG", "POW", "PRELU"), direct),
    **dict.fromkeys(("LOGICAL_AND", "LOGICAL_NOT", "LOGICAL_OR"), direct),
    **dict.fromkeys(("LOGISTIC", "TANH"), logistic_or_tanh),
    **dict.fromkeys(("MAXIMUM", "MINIMUM"), maximum_or_minimum),
    **dict.fromkeys(("RELU", "RELU6", "RELU_N1_TO_1"), relu),
    **dict.fromkeys(("SELECT", "SELECT_V2"), select),
    **dict.fromkeys(_COMPARISONS, comparison),
    **dict.fromkeys(("SQUARE", "SQUARED_DIFFERENCE"), square),
    "ADD_N": add_n,
    "CAST": cast,
    "DEQUANTIZE": lambda s: direct(s, "CAST" if s.tensor(0).dtype.kind == "f" else "DEQUANTIZE"),
    "FLOOR_DIV": floor_div,
    "FLOOR_MOD": floor_mod,
    "GELU": gelu,
    "HARD_SWISH": hard_swish,
    "LEAKY_RELU": lambda s: s.stored(s.hal.prelu(s.real(0), [s.option("alpha")])),
    "QUANTIZE": quantize,
    "RSQRT": rsqrt,
    "RELU_0_TO_1": lambda s: s.stored(s.hal.relu1(s.hal.relu(s.real(0)))),
}
