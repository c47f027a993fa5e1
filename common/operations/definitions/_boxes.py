"""Axis-aligned boxes, held as [x1, y1, x2, y2] along the last axis."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from nnhal.common.model.graph import Array
from nnhal.common.model.tensor import Tensor
from nnhal.common.operations.aliases import (
    F16,
    F32,
    FLOAT16,
    FLOAT32,
    I32,
    Q8,
    Q8_SIGNED,
    Q16,
    V1_2,
    V1_3,
)
from nnhal.common.operations.blockwise import blocks
from nnhal.common.operations.op import RuleViolation
from nnhal.common.operations.quant import fixed
from nnhal.common.operations.signature import Param, Types, scalar, tensor

# T is for scores and feature maps, R for coordinates and S for scalars.
BOX_TYPES = (
    Types(V1_2, T=F32, R=F32, S=FLOAT32),
    Types(V1_2, T=F16, R=F16, S=FLOAT16),
    Types(V1_2, T=Q8, R=Q16, S=FLOAT32),
    Types(V1_3, T=Q8_SIGNED, R=Q16, S=FLOAT32),
)
BATCH_INDEXES = tensor("batch_indexes", I32, rank=1)
# The size of the original image over that of the feature map.
RATIOS = tuple(scalar(f"{axis}_ratio", "S", default=1.0) for axis in ("height", "width"))


def coordinates(name: str, type: str = "R", rank: int = 2) -> Param:
    """Declares a tensor of image coordinates. If quantized, its scale is 0.125."""
    return tensor(name, type, rank=rank, quant=fixed(0.125, 0))


def require_positive(**scalars: float) -> None:
    for name, value in scalars.items():
        if not value > 0:
            raise RuleViolation(name, f"is {value}, must be positive")


def require_rows(is_legal: Callable[[Array], Array], param: str, rows: Tensor, rule: str) -> None:
    """Raises RuleViolation for the first of `rows` whose real or int32 values are not legal."""
    for block in blocks(rows.shape[:1], math.prod(rows.shape[1:])):
        values = rows.data[block] if rows.type is I32 else real_at(rows, block)
        if not (legal := is_legal(values)).all():
            row = int(legal.argmin())
            fact = f"has {values[row].tolist()} at index {block[0].start + row}"
            raise RuleViolation(param, f"{fact}, must {rule}")


def require_ordered(param: str, boxes: Tensor) -> None:
    def is_ordered(rows: Array) -> Array:
        return np.asarray((rows[:, 0] <= rows[:, 2]) & (rows[:, 1] <= rows[:, 3]))

    require_rows(is_ordered, param, boxes, "have x1 <= x2 and y1 <= y2")


def require_batches(indexes: Tensor, count: int) -> None:
    rule = f"be in [0, {count})"
    require_rows(lambda rows: (rows >= 0) & (rows < count), BATCH_INDEXES.name, indexes, rule)


def real_at(x: Tensor, index: Any) -> Array:
    """Returns `x.real[index]`, and converts no other value."""
    return x.holding(x.data[index]).real


def around(centres: Array, sizes: Array) -> Array:
    """Returns the boxes with these centres and sizes."""
    return np.concatenate([centres - sizes / 2, centres + sizes / 2], -1)


def refine(boxes: Array, deltas: Array, image_sizes: Array) -> Array:
    """Moves and resizes boxes by [dx, dy, dw, dh], and clips them to [height, width]."""
    low, high = boxes[..., :2], boxes[..., 2:]
    sizes = high - low
    moved = around((low + high) / 2 + deltas[..., :2] * sizes, np.exp(deltas[..., 2:]) * sizes)
    return np.asarray(np.minimum(np.maximum(moved, 0), image_sizes[..., [1, 0, 1, 0]]))
