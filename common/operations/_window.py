"""A window that slides over an image: padding, strides and dilation."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from nnhal.common.enums import PaddingCode
from nnhal.common.model import Array
from nnhal.common.op import require
from nnhal.common.signature import V1_0, either, scalar

_SIDES = ("left", "right", "top", "bottom")
PADDING = either(
    (V1_0, (scalar("padding", default=PaddingCode.VALID, choices=PaddingCode),)),
    (V1_0, tuple(scalar(f"padding_{side}", default=0, minimum=0) for side in _SIDES)),
)
STRIDES = tuple(scalar(f"stride_{axis}", default=1, minimum=1) for axis in ("width", "height"))
DILATION = tuple(scalar(f"dilation_{axis}", default=1, minimum=1) for axis in ("width", "height"))


@dataclass(frozen=True)
class Axis:
    """The window along one spatial axis of `size` cells."""

    size: int
    taps: int
    stride: int
    dilation: int
    before: int
    after: int

    @property
    def span(self) -> int:
        return (self.taps - 1) * self.dilation + 1

    @property
    def positions(self) -> int:
        return (self.before + self.size + self.after - self.span) // self.stride + 1


@dataclass(frozen=True)
class Window:
    """The window along both axes."""

    rows: Axis
    columns: Axis

    @classmethod
    def of(cls, image: tuple[int, int], taps: tuple[int, int], params: dict[str, Any]) -> "Window":
        """From heights and widths, and the operation's PADDING, STRIDES and any DILATION."""
        return cls(
            _axis(image[0], taps[0], params, "height", "top", "bottom"),
            _axis(image[1], taps[1], params, "width", "left", "right"),
        )

    @property
    def positions(self) -> tuple[int, int]:
        """The height and width of the result."""
        return self.rows.positions, self.columns.positions

    def patches(self, image: Array, fill: float = 0) -> Array:
        """A view [batch, y, x, tap y, tap x, channel] of an NHWC image padded with `fill`."""
        rows, columns = self.rows, self.columns
        pads = ((0, 0), (rows.before, rows.after), (columns.before, columns.after), (0, 0))
        if any(map(any, pads)):
            image = np.pad(image, pads, constant_values=fill)
        view = sliding_window_view(image, (rows.span, columns.span), axis=(1, 2))
        view = view[:, :: rows.stride, :: columns.stride, :, :: rows.dilation, :: columns.dilation]
        return view.transpose(0, 1, 2, 4, 5, 3)


def _axis(size: int, taps: int, params: dict[str, Any], axis: str, head: str, tail: str) -> Axis:
    stride, dilation = params[f"stride_{axis}"], params.get(f"dilation_{axis}", 1)
    require(size > 0, "x", f"has {axis} 0; only the batch may be empty")
    span = (taps - 1) * dilation + 1
    if params["padding"] is None:
        before, after = params[f"padding_{head}"], params[f"padding_{tail}"]
        for side, pad in ((head, before), (tail, after)):
            require(pad < span, f"padding_{side}", f"is {pad}, must be below the window's {span}")
    elif params["padding"] == PaddingCode.SAME:
        total = max(0, (size - 1) // stride * stride + span - size)
        before, after = total // 2, total - total // 2
    else:
        before = after = 0
    padded = before + size + after
    require(span <= padded, "x", f"has padded {axis} {padded}, less than the window's {span}")
    return Axis(size, taps, stride, dilation, before, after)
