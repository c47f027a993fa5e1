"""How each operation becomes TFLite operators."""

# Each module registers its own.
from nnhal.server.drivers.lowering.tflite.operations import (  # noqa: F401
    direct,
    elementwise,
    layers,
    movement,
    recurrent,
    statistics,
)
from nnhal.server.drivers.lowering.tflite.registry import LOWERINGS, lowerings_for

__all__ = ["LOWERINGS", "lowerings_for"]
