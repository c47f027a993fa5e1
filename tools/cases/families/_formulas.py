"""Formulas of the specification that several families use."""

import numpy as np

from nnhal.common.model.graph import Array

NONE, RELU, RELU1, RELU6, TANH, SIGMOID = 0, 1, 2, 3, 4, 6


def activation(values: Array, code: int) -> Array:
    """Applies the fused or recurrent activation with this code."""
    return {
        0: lambda: values,
        1: lambda: np.maximum(values, 0),
        2: lambda: np.minimum(np.maximum(values, -1), 1),
        3: lambda: np.minimum(np.maximum(values, 0), 6),
        4: lambda: np.tanh(values),
        6: lambda: 1 / (1 + np.exp(-values)),
    }[code]()
