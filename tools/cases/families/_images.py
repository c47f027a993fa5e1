"""What the cases of image operations share: layouts, and where a window lies."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from nnhal.common.model.graph import Array
from tools.cases.graph import Graph

SAME, VALID = 1, 2


def stored(image: Array, nchw: bool | None) -> Array:
    """Transposes an NHWC image to NCHW if `nchw` is true."""
    return np.ascontiguousarray(image.transpose(0, 3, 1, 2)) if nchw else image


def draw(graph: Graph, label: str, shape: tuple[int, ...], low: float, high: float) -> Array:
    """Draws random values. For half precision they are eighths, so that sums are exact."""
    values = graph.random(*shape, low=low, high=high)
    return (values * 8).round() / 8 if label in ("float16", "relaxed") else values


@dataclass(frozen=True)
class Slide:
    """A sliding window's size, padding, strides and dilation. Pairs are (height, width).

    `padding` is a scheme, or (left, right, top, bottom). None leaves an optional operand out.
    """

    taps: tuple[int, int]
    padding: int | tuple[int, int, int, int] = VALID
    strides: tuple[int, int] = (1, 1)
    nchw: bool | None = None
    dilation: tuple[int, int] | None = None

    def operands(self, *middle: Any) -> list[Any]:
        """Returns the scalars in the HAL's order, with `middle` between strides and layout."""
        padding = [self.padding] if isinstance(self.padding, int) else self.padding
        layout = [] if self.nchw is None else [self.nchw]
        return [*padding, *self.strides[::-1], *middle, *layout, *(self.dilation or ())[::-1]]

    def cells(self, axis: int, size: int) -> list[list[tuple[int, int]]]:
        """Lists, for each output along height (0) or width (1), its (filter, image) indexes."""
        stride, dilation = self.strides[axis], (self.dilation or (1, 1))[axis]
        span = (self.taps[axis] - 1) * dilation + 1
        if self.padding == SAME:
            count = math.ceil(size / stride)
            before = max(0, (count - 1) * stride + span - size) // 2
        else:
            pads = (0, 0, 0, 0) if isinstance(self.padding, int) else self.padding
            before, after = pads[:2] if axis else pads[2:]
            count = (before + size + after - span) // stride + 1
        return [
            [
                (tap, cell)
                for tap in range(self.taps[axis])
                if 0 <= (cell := position * stride - before + tap * dilation) < size
            ]
            for position in range(count)
        ]
