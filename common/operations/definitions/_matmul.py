"""Matrix products of any size."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from nnhal.common.model.graph import Array
from nnhal.common.operations.blockwise import LIGHT, blocks, fits

# BLAS does this many multiply-adds in about the time that a value of a block takes.
_PRODUCTS = 4096
# Weights that BLAS reads where they lie need no memory, and little time.
_IN_PLACE = 1 / 128
_Load: TypeAlias = Callable[[Array], Array]


def matmul(left: Array, right: Array) -> Array:
    """Returns `left @ right`, for equal batch axes. `right` may be of a narrower float type."""
    weight = _IN_PLACE if left.dtype == right.dtype else LIGHT
    if fits(max(right.size * weight, left.size * right.shape[-1] / _PRODUCTS)):
        return left @ right
    return converted_matmul(left, right, np.asarray, np.asarray)


def converted_matmul(left: Array, right: Array, load_left: _Load, load_right: _Load) -> Array:
    """Returns `load_left(left) @ load_right(right)`, and converts only a block at a time."""
    *batch, rows, terms = left.shape
    result = None
    for *matrices, columns, inner in blocks((*batch, right.shape[-1], terms), LIGHT):
        factors = load_right(right[*matrices, inner, columns])
        weight = factors.size / min(factors.shape[-2:]) * LIGHT
        # Integers do without BLAS, and are far slower.
        weight = max(weight, factors.size / (_PRODUCTS if factors.dtype.kind == "f" else 64))
        for (span,) in blocks((rows,), weight):
            products = load_left(left[*matrices, span, inner]) @ factors
            if result is None:
                result = np.empty((*batch, rows, right.shape[-1]), products.dtype)
            target = result[*matrices, span, columns]
            target[...] = target + products if inner.start else products
    assert result is not None
    return result
