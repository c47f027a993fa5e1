"""Broadcasting arithmetic with a fused activation."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from nnhal.common.model import Array, Shape
from nnhal.common.op import Op, require
from nnhal.common.operation_type import OperationType
from nnhal.common.operations._activation import ACTIVATION, activate, activate_steps
from nnhal.common.operations._broadcast import broadcast_shape
from nnhal.common.quantization import Multiplier, as_float32
from nnhal.common.signature import F16, F32, Q8, V1_0, V1_1, V1_2, Types, forms, tensor
from nnhal.common.tensor import Tensor

# Bits of headroom, so that bringing both inputs to one scale loses nothing that matters.
_HEADROOM = 20


class _Arithmetic(Op):
    inputs = forms(tensor("x", max_rank=4), tensor("y", max_rank=4), ACTIVATION)
    zero_sized = True

    @staticmethod
    def shape(x: Tensor, y: Tensor) -> Shape:
        return broadcast_shape(x, y)


@dataclass(frozen=True)
class _CommonScale:
    """Each input's 256 possible bytes on a scale that both share, and the way back from it."""

    x: Array
    y: Array
    to_output: Multiplier


class _Additive(_Arithmetic):
    @staticmethod
    def pack(x: Tensor, y: Tensor, output: Tensor) -> _CommonScale | None:
        if not x.is_quantized:
            return None
        common = 2 * max(x.scale, y.scale)

        def table(side: Tensor) -> Array:
            steps = np.arange(256, dtype=np.uint8).view(side.dtype).astype(np.int32)
            rescale = Multiplier.of(side.scale / common)
            return rescale((steps - side.zero_point) << _HEADROOM).astype(np.int32)

        return _CommonScale(
            table(x), table(y), Multiplier.of(common / (output.scale * 2**_HEADROOM))
        )


def _additive(combine: np.ufunc, on_reals: Callable[[Array, Array], Array]) -> Callable[..., Array]:
    def kernel(
        x: Tensor, y: Tensor, activation: int, output: Tensor, packed: _CommonScale | None
    ) -> Array:
        if packed is None:
            return activate(on_reals(x.real, y.real), activation)
        total = combine(packed.x[x.data.view(np.uint8)], packed.y[y.data.view(np.uint8)])
        return activate_steps(packed.to_output(total), activation, output)

    return kernel


def _finite(values: Array) -> Array:
    """Even activation NONE clamps to the largest float32 in SUB, MUL and DIV."""
    largest = np.finfo(np.float32).max
    return values.clip(-largest, largest)


class Add(_Additive, code=OperationType.ADD):
    """x + y, broadcast."""

    types = (Types(V1_0, T=(F32, Q8)), Types(V1_2, T=F16))
    kernel = _additive(np.add, np.add)


class Sub(_Additive, code=OperationType.SUB):
    """x - y, broadcast."""

    types = (Types(V1_1, T=F32), Types(V1_2, T=(F16, Q8)))
    kernel = _additive(np.subtract, lambda x, y: _finite(x - y))


class Mul(_Arithmetic, code=OperationType.MUL):
    """x * y, broadcast. A quantized output's scale must exceed the product of the inputs'."""

    types = (Types(V1_0, T=(F32, Q8)), Types(V1_2, T=F16))

    @staticmethod
    def check(x: Tensor, y: Tensor, output: Tensor) -> None:
        product = as_float32(x.scale * y.scale)
        require(
            not x.is_quantized or output.scale > product,
            "output",
            f"has scale {output.scale:.9g}, must exceed the inputs' product {product:.9g}",
        )

    @staticmethod
    def pack(x: Tensor, y: Tensor, output: Tensor) -> Multiplier | None:
        if not x.is_quantized:
            return None
        return Multiplier.of(as_float32(x.scale * y.scale) / output.scale)

    @staticmethod
    def kernel(
        x: Tensor, y: Tensor, activation: int, output: Tensor, packed: Multiplier | None
    ) -> Array:
        if packed is None:
            return activate(_finite(x.real * y.real), activation)
        steps = (x.data.astype(np.int32) - x.zero_point) * (y.data.astype(np.int32) - y.zero_point)
        return activate_steps(packed(steps), activation, output)


class Div(_Arithmetic, code=OperationType.DIV):
    """x / y, broadcast."""

    types = (Types(V1_1, T=F32), Types(V1_2, T=F16))

    @staticmethod
    def kernel(x: Tensor, y: Tensor, activation: int) -> Array:
        return activate(_finite(x.real / y.real), activation)
