"""Operations that change a tensor's shape, or the order of its axes or along one."""

import math

import numpy as np

from nnhal.common.model.graph import Array, Shape
from nnhal.common.model.operation_type import OperationType
from nnhal.common.model.tensor import Tensor
from nnhal.common.operations.aliases import AIDL2, AIDL3, I32, V1_0, V1_1, V1_2
from nnhal.common.operations.blockwise import copied
from nnhal.common.operations.definitions._movement import (
    FIVE_TYPES,
    NUMERIC_TYPES,
    Movement,
    distinct_axes,
    integers,
    real_types,
    require_extents,
    require_like,
    require_rank_limit,
)
from nnhal.common.operations.op import Aspect, require, require_axis
from nnhal.common.operations.signature import Types, forms, scalar, tensor
from nnhal.common.operations.sweeps import movement

_MOST_REVERSED_AXES = 8


class _NewShape(Movement):
    @staticmethod
    def kernel(x: Tensor, output: Tensor) -> Array:
        return x.data.reshape(output.shape)


class Reshape(_NewShape, code=OperationType.RESHAPE):
    """The values of x, in row-major order, in a new shape. An extent of -1 is inferred."""

    inputs = forms(tensor("x", max_rank=4), tensor("shape", I32, rank=1))
    types = (*real_types(V1_0), Types(AIDL2, T=I32))
    sweep = movement.RESHAPE

    @staticmethod
    def shape(x: Tensor, shape: Tensor) -> Shape:
        require_rank_limit("shape", shape.size)
        extents = shape.data.tolist()
        fixed = [extent for extent in extents if extent != -1]
        require(
            len(extents) - len(fixed) <= 1 and all(extent > 0 for extent in fixed),
            "shape",
            f"is {extents}, must be positive but for at most one -1",
            Aspect.SHAPE,
        )
        result = tuple(x.size // math.prod(fixed) if e == -1 else e for e in extents)
        require(
            math.prod(result) == x.size,
            "shape",
            f"is {extents}, which does not fit the {x.size} values of x",
            Aspect.SHAPE,
        )
        return result


class Squeeze(_NewShape, code=OperationType.SQUEEZE):
    """Drops the listed axes, whose extents must be 1, or with no list every axis of extent 1.

    Axes may be negative or repeated. If none is left, the result has shape [1].
    """

    inputs = forms(tensor("x", max_rank=4), tensor("axes", I32, rank=1, omittable=True))
    types = real_types(V1_1)
    sweep = movement.SQUEEZE

    @staticmethod
    def shape(x: Tensor, axes: Tensor | None) -> Shape:
        dropped = units = {axis for axis, extent in enumerate(x.shape) if extent == 1}
        if axes:
            for axis in (int(axes.data.min()), int(axes.data.max())):
                require_axis(axis, x.rank, "axes")
            dropped = distinct_axes(axes, x.rank)
            require(
                dropped <= units,
                "axes",
                f"names {sorted(dropped - units)}, where the shape {list(x.shape)} of x is not 1",
                Aspect.SHAPE,
            )
        return tuple(extent for axis, extent in enumerate(x.shape) if axis not in dropped) or (1,)


class ExpandDims(_NewShape, code=OperationType.EXPAND_DIMS):
    """Inserts an extent of 1, which becomes axis `axis` of the result."""

    inputs = forms(tensor("x"), scalar("axis"))
    types = NUMERIC_TYPES
    sweep = movement.EXPAND_DIMS

    @staticmethod
    def shape(x: Tensor, axis: int) -> Shape:
        require_rank_limit("x", x.rank + 1)
        axis = require_axis(axis, x.rank + 1)
        return (*x.shape[:axis], 1, *x.shape[axis:])


class Transpose(Movement, code=OperationType.TRANSPOSE):
    """Makes axis perm[i] of x axis i of the result. With no `perm` the axes are reversed.

    Android's own executor takes an omitted `perm` only at rank 2.
    """

    inputs = forms(tensor("x", max_rank=4), tensor("perm", I32, rank=1, omittable=True))
    types = real_types(V1_1)
    zero_sized = True
    sweep = movement.TRANSPOSE

    @staticmethod
    def shape(x: Tensor, perm: Tensor | None) -> Shape:
        if perm is None:
            return x.shape[::-1]
        order = integers("perm", perm, x.rank)
        require(
            sorted(order) == list(range(x.rank)),
            "perm",
            f"is {order}, must list each of 0 to {x.rank - 1} once",
        )
        return tuple(x.shape[axis] for axis in order)

    @staticmethod
    def kernel(x: Tensor, perm: Tensor | None) -> Array:
        return x.data.transpose(perm.data.tolist()) if perm else x.data.T


class ChannelShuffle(Movement, code=OperationType.CHANNEL_SHUFFLE):
    """Cuts `axis` into equal groups and interleaves them: all their first entries, and so on."""

    inputs = forms(
        tensor("x", max_rank=4), scalar("num_groups", minimum=1), scalar("axis", default=-1)
    )
    types = real_types(V1_2)
    sweep = movement.SHUFFLE

    @staticmethod
    def shape(x: Tensor, num_groups: int, axis: int) -> Shape:
        channels = x.shape[require_axis(axis, x.rank)]
        require(
            channels % num_groups == 0,
            "num_groups",
            f"is {num_groups}, must divide the {channels} channels of x",
        )
        return x.shape

    @staticmethod
    def kernel(x: Tensor, num_groups: int, axis: int) -> Array:
        axis %= x.rank
        groups = x.data.reshape(*x.shape[:axis], num_groups, -1, *x.shape[axis + 1 :])
        return copied(groups.swapaxes(axis, axis + 1)).reshape(x.shape)


class Reverse(Movement, code=OperationType.REVERSE):
    """Reverses the order along one axis of x, whose rank is at most 8.

    `axis` is a tensor of one value, which is not negative.
    """

    inputs = forms(tensor("x"), tensor("axis", I32, rank=1))
    types = (Types(AIDL3, T=FIVE_TYPES),)
    sweep = movement.REVERSE

    @staticmethod
    def check(x: Tensor, axis: Tensor, output: Tensor) -> None:
        require_extents("axis", axis, (1,))
        require_like("output", output, x)

    @staticmethod
    def shape(x: Tensor, axis: Tensor) -> Shape:
        most = _MOST_REVERSED_AXES
        require(x.rank <= most, "x", f"has rank {x.rank}, must be at most {most}", Aspect.RANK)
        (number,) = integers("axis", axis, 1)
        require(0 <= number < x.rank, "axis", f"is {number}, must be in [0, {x.rank})")
        return x.shape

    @staticmethod
    def kernel(x: Tensor, axis: Tensor) -> Array:
        return copied(np.flip(x.data, axis.data.item()))  # BLAS takes no negative strides.
