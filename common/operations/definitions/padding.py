"""Operations that put a border around a tensor."""

from enum import IntEnum

import numpy as np

from nnhal.common.model.graph import Array, Shape
from nnhal.common.model.operation_type import OperationType
from nnhal.common.model.tensor import Tensor
from nnhal.common.operations.aliases import (
    AIDL3,
    F16,
    F32,
    FLOAT16,
    FLOAT32,
    I32,
    INT32,
    Q8,
    Q8_SIGNED,
    V1_1,
    V1_2,
    V1_3,
)
from nnhal.common.operations.blockwise import assign
from nnhal.common.operations.definitions._movement import (
    FIVE_TYPES,
    NONZERO_PAD,
    Movement,
    inside_padding,
    pad,
    pad_amounts,
    padded_shape,
    real_types,
    require_extents,
    require_like,
)
from nnhal.common.operations.error_bound import Bound
from nnhal.common.operations.op import require
from nnhal.common.operations.signature import Types, forms, scalar, tensor
from nnhal.common.operations.sweeps import movement

_TENSORS = (tensor("x", max_rank=4), tensor("paddings", I32, rank=2))


class Pad(Movement, code=OperationType.PAD):
    """Adds paddings[i, 0] zeros before and paddings[i, 1] after each axis i.

    A quantized tensor is padded with its zeroPoint.
    """

    inputs = forms(*_TENSORS)
    types = real_types(V1_1)
    gates = (NONZERO_PAD,)
    error_bound = Bound.PADDING
    sweep = movement.PAD

    @staticmethod
    def shape(x: Tensor, paddings: Tensor) -> Shape:
        return padded_shape(x.shape, pad_amounts(paddings, x.rank))

    @staticmethod
    def kernel(x: Tensor, paddings: Tensor) -> Array:
        return pad(x.data, paddings.data.tolist(), x.zero_point)


class PadV2(Movement, code=OperationType.PAD_V2):
    """Adds paddings[i, 0] copies of `pad_value` before and paddings[i, 1] after each axis i.

    For a quantized tensor `pad_value` is a stored value, not a real one.
    """

    inputs = forms(*_TENSORS, scalar("pad_value", "S"))
    types = (
        Types(V1_2, T=F32, S=FLOAT32),
        Types(V1_2, T=F16, S=FLOAT16),
        Types(V1_2, T=Q8, S=INT32),
        Types(V1_3, T=Q8_SIGNED, S=INT32),
    )
    error_bound = Bound.PADDING
    sweep = movement.PAD_V2

    @staticmethod
    def shape(x: Tensor, paddings: Tensor, pad_value: float) -> Shape:
        if x.is_quantized:
            limits = np.iinfo(x.dtype)
            require(
                limits.min <= pad_value <= limits.max,
                "pad_value",
                f"is {pad_value}, must be in [{limits.min}, {limits.max}]",
            )
        return padded_shape(x.shape, pad_amounts(paddings, x.rank))

    @staticmethod
    def kernel(x: Tensor, paddings: Tensor, pad_value: float) -> Array:
        return pad(x.data, paddings.data.tolist(), pad_value)


class MirrorMode(IntEnum):
    """Whether a mirrored border leaves out the value at the edge, or repeats it."""

    REFLECT = 0
    SYMMETRIC = 1


class MirrorPad(Movement, code=OperationType.MIRROR_PAD):
    """Adds paddings[i, 0] mirrored values before and paddings[i, 1] after each axis i.

    Two after [1, 2, 3] are 2, 1 with REFLECT, and 3, 2 with SYMMETRIC. No padding may be longer
    than the values that there are to mirror.
    """

    inputs = forms(tensor("x"), _TENSORS[1], scalar("mode", choices=MirrorMode))
    types = (Types(AIDL3, T=FIVE_TYPES),)
    sweep = movement.MIRROR_PAD

    @staticmethod
    def check(x: Tensor, paddings: Tensor, output: Tensor) -> None:
        require_extents("paddings", paddings, (None if x.known_shape is None else x.rank, 2))
        require_like("output", output, x)

    @staticmethod
    def shape(x: Tensor, paddings: Tensor, mode: int) -> Shape:
        amounts = pad_amounts(paddings, x.rank)
        for axis, (extent, pair) in enumerate(zip(x.shape, amounts, strict=True)):
            most = extent - (mode == MirrorMode.REFLECT)
            require(
                max(pair) <= most,
                "paddings",
                f"is {pair} on axis {axis}, where {MirrorMode(mode).name} takes at most {most}",
            )
        return padded_shape(x.shape, amounts)

    @staticmethod
    def kernel(x: Tensor, paddings: Tensor, mode: int) -> Array:
        amounts, skipped = paddings.data.tolist(), int(mode == MirrorMode.REFLECT)
        result = np.empty(padded_shape(x.shape, amounts), x.data.dtype)
        inside = inside_padding(x.shape, amounts)
        assign(result[inside], x.data)
        for axis, (before, after) in enumerate(amounts):
            # The earlier axes have their borders by now, and those are mirrored too.
            lines = result[(slice(None),) * (axis + 1) + inside[axis + 1 :]].swapaxes(0, axis)
            for view, count in ((lines, before), (lines[::-1], after)):
                assign(view[:count], view[count + skipped :][:count][::-1])
        return result
