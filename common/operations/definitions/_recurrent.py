"""The activations and gate names that the recurrent operations share."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from nnhal.common.model.enums import RecurrentActivation
from nnhal.common.model.graph import Array
from nnhal.common.model.tensor import Tensor
from nnhal.common.operations.blockwise import assign
from nnhal.common.operations.cost import Cost
from nnhal.common.operations.signature import Param, scalar

GATES = ("input", "forget", "cell", "output")


def recurrent_activation(default: RecurrentActivation = RecurrentActivation.NONE) -> Param:
    return scalar("activation", default=default, choices=RecurrentActivation)


def recurrent_cost(x: Tensor, **given: Any) -> Cost:
    """Returns the cost of a cell, which multiplies a whole row of x by each matrix of weights."""
    matrices = [
        each for name, each in given.items() if "weights" in name and each and each.rank == 2
    ]
    units, length = (max(each.shape[axis] for each in matrices) for axis in (0, 1))
    work = x.size // x.shape[-1] * sum(each.size for each in matrices)
    return Cost(work, 256 * units + 32 * length, max(len(GATES) * units, length))


def joined(rows: Sequence[Sequence[Array]], dtype: np.dtype[Any]) -> Array:
    """Returns np.block(rows) in `dtype`, for matrices of one height."""
    height, widths = len(rows[0][0]), [each.shape[1] for each in rows[0]]
    result = np.empty((len(rows), height, sum(widths)), dtype)
    for target, row in zip(result, rows, strict=True):
        for position, matrix in enumerate(row):
            assign(target[:, sum(widths[:position]) :][:, : widths[position]], matrix)
    return result.reshape(-1, sum(widths))


def real_type(x: Tensor) -> np.dtype[Any]:
    """Returns the dtype of `x.real`."""
    return np.promote_types(x.dtype, np.float32)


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
