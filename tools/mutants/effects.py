"""The ways in which a faulty operation spoils its first output."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from nnhal.common.model.graph import Array
from nnhal.common.model.tensor import Tensor

# Changes float64 values in place. They have four axes or more, the last being the channels, and a
# quantized one is in steps from the zeroPoint. The second argument is the error that is tolerated.
Effect: TypeAlias = Callable[[Array, Array], None]
EFFECTS: dict[str, Effect] = {}


def _effect(function: Effect) -> Effect:
    EFFECTS[function.__name__.strip("_").replace("_", "-")] = function
    return function


@_effect
def _zeros(values: Array, tolerated: Array) -> None:
    values[...] = 0


@_effect
def _last_element(values: Array, tolerated: Array) -> None:
    values.flat[-1] = 0


@_effect
def _last_channel(values: Array, tolerated: Array) -> None:
    values[..., -1] = 0


@_effect
def _last_column(values: Array, tolerated: Array) -> None:
    values[..., -1, :] = 0


@_effect
def _last_row(values: Array, tolerated: Array) -> None:
    values[..., -1, :, :] = 0


@_effect
def _halved_border(values: Array, tolerated: Array) -> None:
    values[..., 0, :, :] /= 2
    values[..., 1:, 0, :] /= 2


@_effect
def _unwritten_half(values: Array, tolerated: Array) -> None:
    """Leaves stale memory, here the first values again, where a second thread was to write."""
    values.flat[values.size // 2 :] = values.flat[: values.size - values.size // 2]


@_effect
def _factor(values: Array, tolerated: Array) -> None:
    values *= 0.875


@_effect
def _offset(values: Array, tolerated: Array) -> None:
    values += np.maximum(np.abs(values).max() / 16, 2 * tolerated.min())


@_effect
def _few_steps(values: Array, tolerated: Array) -> None:
    values += 4 * tolerated


@_effect
def _saturation(values: Array, tolerated: Array) -> None:
    limit = np.abs(values).max() / 2
    values.clip(-limit, limit, out=values)


@_effect
def _transposed(values: Array, tolerated: Array) -> None:
    values[...] = values.swapaxes(-1, -2).reshape(values.shape)


@_effect
def _shifted(values: Array, tolerated: Array) -> None:
    values[...] = np.roll(values, 1)


def tolerated_error(output: Tensor, relaxed: bool) -> Array:
    """Returns the error that Android allows its own vectors, in the units of the stored values."""
    magnitudes = np.abs(output.data, dtype=np.float64)
    if output.dtype.kind != "f":
        return np.full(output.shape, 1.0 if output.is_quantized else 0.25)
    if relaxed or output.dtype.itemsize == 2:
        return 5 * 2.0**-10 * (1 + magnitudes)
    return 1e-5 + 5 * 2.0**-23 * magnitudes


@np.errstate(all="ignore")
def spoiled(effect: str, output: Tensor, relaxed: bool, nchw: bool) -> Array:
    """Returns the values of `output`, which is not empty, after `effect`."""
    zero = output.zero_point if output.is_quantized else 0
    values = np.array(output.data, np.float64, ndmin=4) - zero
    tolerated = tolerated_error(output, relaxed).reshape(values.shape)
    axes = (0, 2, 3, 1) if nchw else range(values.ndim)
    EFFECTS[effect](values.transpose(axes), tolerated.transpose(axes))
    values = values.reshape(output.shape) + zero
    if output.dtype.kind == "b":
        return np.asarray(np.rint(values) % 2 == 1)
    if output.dtype.kind != "f":
        limits = np.iinfo(output.dtype)
        values = np.rint(values).clip(limits.min, limits.max)
    return np.asarray(values, output.dtype)
