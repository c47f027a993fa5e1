"""How each operation becomes TFLite operators."""

from nnhal.server.drivers.xnnpack.lowerings import (  # noqa: F401  Each registers its own.
    elementwise,
    layers,
    movement,
    recurrent,
    resize,
    statistics,
)
from nnhal.server.drivers.xnnpack.lowerings.lowering import LOWERINGS

__all__ = ["LOWERINGS"]
