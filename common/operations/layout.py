"""The NHWC and NCHW layouts of image tensors. Rules and kernels work in NHWC."""

from nnhal.common.model.graph import Array, Shape
from nnhal.common.operations.aliases import BOOL
from nnhal.common.operations.signature import scalar

NCHW = scalar("nchw", BOOL, default=False)


def nhwc_shape(shape: Shape, nchw: bool) -> Shape:
    """Returns the batch, height, width and channels of an image stored in either layout."""
    return (shape[0], shape[2], shape[3], shape[1]) if nchw else shape


def stored_shape(shape: Shape, nchw: bool) -> Shape:
    """Returns an NHWC shape as the operand stores it."""
    return (shape[0], shape[3], shape[1], shape[2]) if nchw else shape


def to_nhwc(image: Array, nchw: bool) -> Array:
    return image.transpose(0, 2, 3, 1) if nchw else image


def from_nhwc(image: Array, nchw: bool) -> Array:
    return image.transpose(0, 3, 1, 2) if nchw else image
