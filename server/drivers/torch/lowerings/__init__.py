"""How each operation becomes PyTorch calls."""

from collections.abc import Mapping

from nnhal.server.drivers.torch.kernel import Lowering
from nnhal.server.drivers.torch.lowerings import (
    conversion,
    convolution,
    images,
    movement,
    pointwise,
    reduction,
)

LOWERINGS: Mapping[str, Lowering] = {
    **conversion.LOWERINGS,
    **convolution.LOWERINGS,
    **images.LOWERINGS,
    **movement.LOWERINGS,
    **pointwise.LOWERINGS,
    **reduction.LOWERINGS,
}
