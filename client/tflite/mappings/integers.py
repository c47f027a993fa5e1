"""Arithmetic on int32, for which the HAL fuses no activation and rounds a division down."""

from nnhal.client.builder import Value
from nnhal.client.delegate.fallback import Cause, require
from nnhal.client.tflite.mappings.source_op import Mapper, SourceOp
from nnhal.common.model.enums import FusedActivationFunc

_LIMITS: dict[int, tuple[int, ...]] = {
    FusedActivationFunc.NONE: (),
    FusedActivationFunc.RELU: (0,),
    FusedActivationFunc.RELU1: (-1, 1),
    FusedActivationFunc.RELU6: (0, 6),
}


def is_int32(s: SourceOp) -> bool:
    return s.tensor(0).type_name == "INT32"


def arithmetic(s: SourceOp) -> Value:
    """Maps ADD, SUB, MUL or DIV, with MAXIMUM and MINIMUM for its activation."""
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


MAPPINGS: dict[str, Mapper] = {"FLOOR_DIV": floor_div, "FLOOR_MOD": floor_mod}
