"""Broadcasting arithmetic with a fused activation."""

from collections.abc import Callable
from typing import ClassVar

import numpy as np

from nnhal.common.model.enums import FusedActivationFunc
from nnhal.common.model.graph import Array, Shape
from nnhal.common.model.operation_type import OperationType
from nnhal.common.model.quantization import Multiplier, as_float32
from nnhal.common.model.tensor import Tensor
from nnhal.common.operations.activation import ACTIVATION, activate, activate_steps
from nnhal.common.operations.aliases import F16, F32, I32, Q8, Q8_SIGNED, V1_0, V1_1, V1_2, V1_3
from nnhal.common.operations.cost import ELEMENTWISE
from nnhal.common.operations.definitions._broadcast import broadcast_shape
from nnhal.common.operations.definitions._byte_tables import every_pair, look_up_pair
from nnhal.common.operations.definitions._pointwise import steps
from nnhal.common.operations.error_bound import Formula, UlpsOf
from nnhal.common.operations.op import Aspect, Op, require
from nnhal.common.operations.signature import Types, forms, tensor
from nnhal.common.operations.sweeps import pointwise

# Bits of headroom, so that bringing both inputs to one scale loses nothing that matters.
_HEADROOM = 20
_SINCE_1_3 = Types(V1_3, T=(Q8_SIGNED, I32))


class _Arithmetic(Op):
    """A subclass gives its formula for floats, for int32 and for quantized tensors."""

    inputs = forms(tensor("x", max_rank=4), tensor("y", max_rank=4), ACTIVATION)
    zero_sized = True
    sweep = pointwise.ARITHMETIC
    cut = ELEMENTWISE

    on_reals: ClassVar[Callable[..., Array]]
    on_integers: ClassVar[np.ufunc]
    in_steps: ClassVar[Callable[..., Array]]

    @staticmethod
    def shape(x: Tensor, y: Tensor, activation: int) -> Shape:
        require(
            x.type is not I32 or activation == FusedActivationFunc.NONE,
            "activation",
            f"is {activation}, must be 0 (NONE) on {I32.name}",
            Aspect.TYPE,
        )
        return broadcast_shape(x, y)

    @classmethod
    def pack(cls, x: Tensor, y: Tensor, activation: int, output: Tensor) -> Array | None:
        if not x.is_quantized:
            return None
        return activate_steps(cls.in_steps(*every_pair(x, y), output), activation, output)

    @classmethod
    def kernel(
        cls, x: Tensor, y: Tensor, activation: int, packed: Array | None, out: Array | None = None
    ) -> Array:
        if x.type is I32:
            return np.asarray(cls.on_integers(x.data, y.data))
        if packed is None:
            return activate(cls.on_reals(x.real, y.real, out), activation, out)
        return look_up_pair(packed, x, y)


def _on_common_scale(combine: np.ufunc) -> Callable[[Tensor, Tensor, Tensor], Array]:
    def in_steps(x: Tensor, y: Tensor, output: Tensor) -> Array:
        common = 2 * max(x.scale, y.scale)
        terms = (Multiplier.of(side.scale / common)(steps(side) << _HEADROOM) for side in (x, y))
        return Multiplier.of(common / (output.scale * 2**_HEADROOM))(combine(*terms))

    return in_steps


def _kept_finite(combine: np.ufunc) -> Callable[..., Array]:
    """Wraps `combine` to clamp to finite float32, as SUB, MUL and DIV do with any activation."""
    largest = np.finfo(np.float32).max

    def on_reals(x: Array, y: Array, out: Array | None) -> Array:
        values: Array = combine(x, y, out)
        return values.clip(-largest, largest, out=values)

    return on_reals


class Add(_Arithmetic, code=OperationType.ADD):
    """x + y, broadcast. int32 takes no activation, and wraps around."""

    types = (Types(V1_0, T=(F32, Q8)), Types(V1_2, T=F16), _SINCE_1_3)
    on_reals = on_integers = np.add
    in_steps = _on_common_scale(np.add)
    error_bound = Formula(1, UlpsOf.LARGEST)


class Sub(_Arithmetic, code=OperationType.SUB):
    """x - y, broadcast. int32 takes no activation, and wraps around."""

    types = (Types(V1_1, T=F32), Types(V1_2, T=(F16, Q8)), _SINCE_1_3)
    on_reals = _kept_finite(np.subtract)
    on_integers = np.subtract
    in_steps = _on_common_scale(np.subtract)
    error_bound = Formula(1, UlpsOf.LARGEST)


class Mul(_Arithmetic, code=OperationType.MUL):
    """x * y, broadcast. int32 takes no activation, and wraps around.

    A quantized output's scale must exceed the product of the inputs'.
    """

    types = (Types(V1_0, T=(F32, Q8)), Types(V1_2, T=F16), _SINCE_1_3)
    on_reals = _kept_finite(np.multiply)
    on_integers = np.multiply
    error_bound = Formula(1)
    sweep = pointwise.PRODUCT

    @staticmethod
    def check(x: Tensor, y: Tensor, output: Tensor) -> None:
        product = as_float32(x.scale * y.scale)
        require(
            not x.is_quantized or output.scale > product,
            "output",
            f"has scale {output.scale:.9g}, must exceed the inputs' product {product:.9g}",
            Aspect.TYPE,
        )

    @staticmethod
    def in_steps(x: Tensor, y: Tensor, output: Tensor) -> Array:
        return Multiplier.of(as_float32(x.scale * y.scale) / output.scale)(steps(x) * steps(y))


class Div(_Arithmetic, code=OperationType.DIV):
    """x / y, broadcast. int32 takes no activation, rounds down, and gives 0 where y is 0."""

    types = (Types(V1_1, T=F32), Types(V1_2, T=F16), Types(V1_3, T=I32))
    on_reals = _kept_finite(np.divide)
    on_integers = np.floor_divide
    error_bound = Formula(3, turn=0)
    sweep = pointwise.QUOTIENT
