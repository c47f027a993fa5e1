"""Turning what a caller passes into an array of an operand's type, without changing a value."""

from collections.abc import Sequence
from types import NoneType
from typing import Any

import numpy as np

from nnhal.common.model.errors import InvalidRequest
from nnhal.common.model.graph import AnyOperandType, Array, Shape
from nnhal.common.model.tensor import PartialShape, Tensor, describe_shape, merge_shapes


def fit_arrays(
    side: str, given: Sequence[Any], tensors: Sequence[Tensor], kept: type = NoneType
) -> list[Any]:
    """Returns an array for each "input" or "output" of a model. Raises InvalidRequest.

    None, and anything of the type `kept`, stays as it is.
    """
    if isinstance(given, np.ndarray):
        raise InvalidRequest(f"{side}s must be a list with one array for each {side} of the model")
    if len(given) != len(tensors):
        raise InvalidRequest(f"{len(given)} {side}s are given, but the model has {len(tensors)}")
    arrays: list[Any] = []
    for position, (values, tensor) in enumerate(zip(given, tensors, strict=True)):
        if values is None or isinstance(values, kept):
            arrays.append(values)
            continue
        try:
            array = as_stored(values, tensor.type)
            require_fit(array.shape, tensor.known_shape)
            # In a request, 0 means an unknown extent, and no extents an unknown rank.
            if side == "input" and (not array.size or array.ndim < tensor.type.is_tensor):
                raise ValueError(f"has shape {list(array.shape)}, which no request can carry")
        except ValueError as error:
            raise InvalidRequest(f"{side} {position} {error}") from None
        arrays.append(array)
    return arrays


def require_fit(shape: Shape, known: PartialShape) -> None:
    """Raises ValueError with the cause unless `shape` agrees with `known`."""
    try:
        merge_shapes(shape, known)
    except ValueError:
        raise ValueError(f"has shape {list(shape)}, must be {describe_shape(known)}") from None


def as_stored(values: Any, kind: AnyOperandType) -> Array:
    """Converts `values` to the dtype of `kind`, rounding only floats. Raises ValueError."""
    try:
        array = np.asarray(values)
    except (ValueError, TypeError, OverflowError):
        raise ValueError("is not a rectangular array of numbers") from None
    dtype = kind.dtype
    if array.dtype == dtype:
        return array
    if dtype.kind == "V" and array.dtype.itemsize == dtype.itemsize and array.dtype.kind != "O":
        return array.view(dtype)
    allowed = {"f": "fiu", "i": "iu", "u": "iu", "b": "b"}.get(dtype.kind, "")
    if array.size and array.dtype.kind not in allowed:
        hint = "; quantize it first" if kind.is_quantized and array.dtype.kind == "f" else ""
        raise ValueError(f"is {array.dtype.name}, but {kind.name} holds {dtype.name}{hint}")
    with np.errstate(over="ignore"):
        stored = array.astype(dtype)
    lost = np.isinf(stored) & np.isfinite(array) if dtype.kind == "f" else stored != array
    if lost.any():
        raise ValueError(f"has the value {array[lost].flat[0]}, which {kind.name} cannot hold")
    return stored
