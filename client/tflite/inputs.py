"""Inputs for a model: checking the arrays that are given, and making some up."""

from collections.abc import Sequence

import numpy as np
import numpy.typing as npt

from nnhal.client.tflite.graph import Tensor, TfliteModel
from nnhal.common.model.graph import Array
from nnhal.common.support.errors import BadInput

# Plain integers may be indexes or divisors, so narrower ranges follow if LiteRT refuses one.
INTEGER_RANGES = ((1, 9), (0, 1), (0, 0))


def fit_inputs(model: TfliteModel, given: Sequence[npt.ArrayLike]) -> list[Array]:
    """Converts each of `given` to the type and shape of its input. Raises BadInput."""
    if isinstance(given, np.ndarray):
        raise BadInput("inputs must be a list with one array for each input of the model")
    require_count(model, len(given))
    return [fit_input(model, position, values) for position, values in enumerate(given)]


def require_count(model: TfliteModel, count: int) -> None:
    if count != len(model.inputs):
        wanted = "; ".join(map(describe_tensor, model.inputs)) or "none"
        fact = f"takes {len(model.inputs)} input(s), but {count} are given"
        raise BadInput(f"{model.name} {fact}: it takes {wanted}")


def describe_tensor(tensor: Tensor) -> str:
    return f"{tensor.name!r}, {tensor.type_name.lower()} {list(tensor.shape or ())}"


def fit_input(model: TfliteModel, position: int, values: npt.ArrayLike) -> Array:
    """Converts `values`, which may lack the batch axis, for one input. Raises BadInput."""
    tensor = model.inputs[position]
    try:
        return _in_shape(_in_type(np.asarray(values), tensor), tensor)
    except ValueError as error:
        raise BadInput(f"input {position} ({tensor.name}) {error}") from None


def _in_type(array: Array, tensor: Tensor) -> Array:
    """Converts only between widths of one kind, since any other conversion hides a mistake."""
    dtype = tensor.dtype
    if dtype.kind == "S" and array.dtype.kind in "SU":
        return np.char.encode(array) if array.dtype.kind == "U" else array
    same_kind = array.dtype.kind == dtype.kind and not tensor.is_opaque
    if not same_kind or (dtype.itemsize == 1 and array.dtype != dtype):
        hint = ""
        if tensor.is_quantized and array.dtype.kind == "f":
            hint = "; quantize it with scale {:.9g} and zero point {}".format(*tensor.quantization)
        raise ValueError(f"is {array.dtype.name}, must be {tensor.type_name.lower()}{hint}")
    with np.errstate(over="ignore"):
        stored = array.astype(dtype, order="C", copy=False)
    lost = np.isinf(stored) & np.isfinite(array) if dtype.kind in "fc" else stored != array
    if lost.any():
        raise ValueError(f"has the value {array[lost].flat[0]}, which {dtype.name} cannot hold")
    return stored


def _in_shape(array: Array, tensor: Tensor) -> Array:
    shape = tensor.shape or ()
    if shape in (array.shape, (1, *array.shape)) or (not shape and array.shape == (1,)):
        return array.reshape(shape)
    free = len(tensor.signature) == array.ndim and all(
        declared in (-1, extent)
        for declared, extent in zip(tensor.signature, array.shape, strict=True)
    )
    hint = f"; the model allows --input-shape {','.join(map(str, array.shape))}" if free else ""
    raise ValueError(
        f"has shape {list(array.shape)}, must be {list(shape)}{hint * bool(array.size)}"
    )


def made_up(
    tensor: Tensor, rng: np.random.Generator | None, integers: tuple[int, int] = INTEGER_RANGES[0]
) -> Array:
    """Makes uniform values, or a ramp if no `rng`: floats in [-1, 1], bytes over their range."""
    kind = tensor.dtype.kind
    if kind not in "fciub":
        raise BadInput(f"no values can be made up for {describe_tensor(tensor)}; give an input")
    if rng is None:
        unit = (np.arange(tensor.size) + 0.5) / max(tensor.size, 1)
    else:
        unit = rng.random(tensor.size)
    if kind in "fc":
        values = 2 * unit - 1
    else:
        low, high = (0, 1) if kind == "b" else integers
        if kind != "b" and tensor.is_signal:
            low, high = np.iinfo(tensor.dtype).min, np.iinfo(tensor.dtype).max
        values = np.floor(low + unit * (high - low + 1))
    return np.asarray(values.astype(tensor.dtype).reshape(tensor.shape or ()))
