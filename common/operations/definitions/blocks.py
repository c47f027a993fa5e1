"""Operations that move blocks of an image's pixels to or from the channels or the batch."""

from nnhal.common.model.graph import Array, Shape
from nnhal.common.model.operation_type import OperationType
from nnhal.common.model.tensor import Tensor
from nnhal.common.operations.aliases import I32, V1_0, V1_1, V1_2
from nnhal.common.operations.blockwise import copied
from nnhal.common.operations.definitions._movement import (
    NONZERO_PAD,
    Movement,
    integers,
    pad,
    pad_amounts,
    padded_shape,
    real_types,
)
from nnhal.common.operations.error_bound import Bound
from nnhal.common.operations.layout import NCHW, from_nhwc, nhwc_shape, stored_shape, to_nhwc
from nnhal.common.operations.op import Aspect, require
from nnhal.common.operations.signature import forms, optional, scalar, tensor
from nnhal.common.operations.sweeps import images, movement

_IMAGE = tensor("x", rank=4)
_BLOCK_SHAPE = tensor("block_shape", I32, rank=1)
_LAYOUT = optional(V1_2, NCHW)


def _rearranged(cells: Array, order: tuple[int, ...], output: Tensor, nchw: bool) -> Array:
    """Transposes the six axes of `cells` by `order`, and reshapes them to the output."""
    return from_nhwc(copied(cells.transpose(order)).reshape(nhwc_shape(output.shape, nchw)), nchw)


def _blocks(image: Array, rows: int, columns: int) -> Array:
    """Reshapes an NHWC image to [batch, y, row in block, x, column in block, channel]."""
    batch, height, width, depth = image.shape
    return image.reshape(batch, height // rows, rows, width // columns, columns, depth)


class _SquareBlocks(Movement):
    inputs = forms(_IMAGE, scalar("block_size", minimum=1), _LAYOUT)
    types = real_types(V1_0)


class SpaceToDepth(_SquareBlocks, code=OperationType.SPACE_TO_DEPTH):
    """Makes each square of `block_size` pixels a side one pixel with all their channels.

    The new channels run over a square's rows, then its columns, then the old channels.
    """

    sweep = images.SPACE_TO_DEPTH

    @staticmethod
    def shape(x: Tensor, block_size: int, nchw: bool) -> Shape:
        batch, height, width, depth = nhwc_shape(x.shape, nchw)
        require(
            height % block_size == width % block_size == 0,
            "block_size",
            f"is {block_size}, must divide the height {height} and the width {width} of x",
        )
        result = (batch, height // block_size, width // block_size, depth * block_size**2)
        return stored_shape(result, nchw)

    @staticmethod
    def kernel(x: Tensor, block_size: int, nchw: bool, output: Tensor) -> Array:
        cells = _blocks(to_nhwc(x.data, nchw), block_size, block_size)
        return _rearranged(cells, (0, 1, 3, 2, 4, 5), output, nchw)


class DepthToSpace(_SquareBlocks, code=OperationType.DEPTH_TO_SPACE):
    """Spreads each pixel's channels over a square of `block_size` pixels a side.

    The old channels run over a square's rows, then its columns, then the new channels.
    """

    sweep = images.DEPTH_TO_SPACE

    @staticmethod
    def shape(x: Tensor, block_size: int, nchw: bool) -> Shape:
        batch, height, width, depth = nhwc_shape(x.shape, nchw)
        require(
            depth % block_size**2 == 0,
            "block_size",
            f"is {block_size}; its square must divide the {depth} channels of x",
        )
        result = (batch, height * block_size, width * block_size, depth // block_size**2)
        return stored_shape(result, nchw)

    @staticmethod
    def kernel(x: Tensor, block_size: int, nchw: bool, output: Tensor) -> Array:
        image = to_nhwc(x.data, nchw)
        cells = image.reshape(*image.shape[:3], block_size, block_size, -1)
        return _rearranged(cells, (0, 1, 3, 2, 4, 5), output, nchw)


class SpaceToBatchND(Movement, code=OperationType.SPACE_TO_BATCH_ND):
    """Pads an image with zeros, cuts it into blocks, and makes an image of each place in a block.

    `block_shape` is [height, width] and `paddings` [[top, bottom], [left, right]]. The new batch
    runs over a block's rows, then its columns, then the old batch. A quantized image is padded
    with its zeroPoint.
    """

    inputs = forms(_IMAGE, _BLOCK_SHAPE, tensor("paddings", I32, rank=2), _LAYOUT)
    types = real_types(V1_1)
    gates = (NONZERO_PAD,)
    error_bound = Bound.PADDING
    sweep = movement.PADDED_BLOCKS

    @staticmethod
    def shape(x: Tensor, block_shape: Tensor, paddings: Tensor, nchw: bool) -> Shape:
        batch, height, width, depth = nhwc_shape(x.shape, nchw)
        rows, columns = integers("block_shape", block_shape, 2, minimum=1)
        height, width = padded_shape((height, width), pad_amounts(paddings, 2))
        require(
            height % rows == width % columns == 0,
            "block_shape",
            f"is {[rows, columns]}, must divide the padded height and width {[height, width]}",
            Aspect.SHAPE,
        )
        return stored_shape((batch * rows * columns, height // rows, width // columns, depth), nchw)

    @staticmethod
    def kernel(
        x: Tensor, block_shape: Tensor, paddings: Tensor, nchw: bool, output: Tensor
    ) -> Array:
        image = pad(to_nhwc(x.data, nchw), [(0, 0), *paddings.data.tolist(), (0, 0)], x.zero_point)
        cells = _blocks(image, *block_shape.data.tolist())
        return _rearranged(cells, (2, 4, 0, 1, 3, 5), output, nchw)


class BatchToSpaceND(Movement, code=OperationType.BATCH_TO_SPACE_ND):
    """Interleaves images, so that each fills one place in every block of a larger image.

    `block_shape` is [height, width]. The old batch runs over a block's rows, then its columns,
    then the new batch.
    """

    inputs = forms(_IMAGE, _BLOCK_SHAPE, _LAYOUT)
    types = real_types(V1_1)
    sweep = images.BATCH_TO_SPACE

    @staticmethod
    def shape(x: Tensor, block_shape: Tensor, nchw: bool) -> Shape:
        batch, height, width, depth = nhwc_shape(x.shape, nchw)
        rows, columns = integers("block_shape", block_shape, 2, minimum=1)
        require(
            batch % (rows * columns) == 0,
            "block_shape",
            f"is {[rows, columns]}; its product must divide the batch size {batch} of x",
            Aspect.SHAPE,
        )
        result = (batch // (rows * columns), height * rows, width * columns, depth)
        return stored_shape(result, nchw)

    @staticmethod
    def kernel(x: Tensor, block_shape: Tensor, nchw: bool, output: Tensor) -> Array:
        image = to_nhwc(x.data, nchw)
        cells = image.reshape(*block_shape.data.tolist(), -1, *image.shape[1:])
        return _rearranged(cells, (2, 3, 0, 4, 1, 5), output, nchw)
