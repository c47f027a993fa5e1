"""The activations and gate names that the recurrent operations share."""

from collections.abc import Callable, Mapping

import numpy as np

from nnhal.common.model.enums import RecurrentActivation
from nnhal.common.model.graph import Array
from nnhal.common.operations.signature import Param, scalar

GATES = ("input", "forget", "cell", "output")


def recurrent_activation(default: RecurrentActivation = RecurrentActivation.NONE) -> Param:
    return scalar("activation", default=default, choices=RecurrentActivation)


def sigmoid(values: Array) -> Array:
    return np.asarray(1 / (1 + np.exp(-values)))


ACTIVATIONS: Mapping[int, Callable[[Array], Array]] = {
    RecurrentActivation.NONE: lambda values: values,
    RecurrentActivation.RELU: lambda values: np.maximum(values, 0),
    RecurrentActivation.RELU1: lambda values: values.clip(-1, 1),
    RecurrentActivation.RELU6: lambda values: values.clip(0, 6),
    RecurrentActivation.TANH: np.tanh,
    RecurrentActivation.SIGMOID: sigmoid,
}
