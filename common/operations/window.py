"""A window that slides over an image: padding, strides and dilation."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from nnhal.common.model.enums import PaddingCode
from nnhal.common.model.graph import Array, Shape
from nnhal.common.operations.aliases import V1_0
from nnhal.common.operations.blockwise import stop_between
from nnhal.common.operations.layout import nhwc_shape
from nnhal.common.operations.op import Aspect, require
from nnhal.common.operations.signature import either, scalar

_SIDES = ("left", "right", "top", "bottom")
SCHEME = scalar("padding", default=PaddingCode.VALID, choices=PaddingCode)
PADDING = either(
    (V1_0, (SCHEME,)),
    (V1_0, tuple(scalar(f"padding_{side}", default=0, minimum=0) for side in _SIDES)),
)
STRIDES = tuple(scalar(f"stride_{axis}", default=1, minimum=1) for axis in ("width", "height"))
DILATION = tuple(scalar(f"dilation_{axis}", default=1, minimum=1) for axis in ("width", "height"))
_PARAMS = (
    "padding",
    *(f"padding_{side}" for side in _SIDES),
    *(param.name for param in STRIDES + DILATION),
)
# Each spatial axis of an image, with the parameters that pad its start and its end.
AXES = (("height", "padding_top", "padding_bottom"), ("width", "padding_left", "padding_right"))

# An index into an NHWC array.
Region: TypeAlias = tuple[slice, slice, slice]


def require_image(shape: Shape) -> None:
    """Requires the NHWC `shape` of the input x to be zero-sized in the batch at most."""
    for axis, extent in zip(("height", "width", "depth"), shape[1:], strict=True):
        require(extent, "x", f"has {axis} 0; only the batch may be empty")


def _same_padding(size: int, span: int, stride: int) -> int:
    """Returns the cells that SAME adds to an axis: negative if the last window ends early."""
    return (size - 1) // stride * stride + span - size


@dataclass(frozen=True)
class Axis:
    """A window along one spatial axis of `size` cells, padded by `before` and `after`.

    It has `taps` weights, covers `span` cells with its dilation, and stops at `positions` places.
    """

    size: int
    taps: int
    stride: int
    dilation: int
    before: int
    after: int

    @functools.cached_property
    def span(self) -> int:
        return (self.taps - 1) * self.dilation + 1

    @functools.cached_property
    def padded(self) -> int:
        return self.before + self.size + self.after

    @functools.cached_property
    def positions(self) -> int:
        return (self.padded - self.span) // self.stride + 1

    @property
    def is_same(self) -> bool:
        """Whether SAME padding would put the window at just these positions."""
        before = max(0, _same_padding(self.size, self.span, self.stride)) // 2
        return self.before == before and self.positions == -(-self.size // self.stride)

    def positions_starting(self, low: int, high: int) -> slice:
        """Returns the positions whose first tap is on a cell from `low` to `high` inclusive."""
        first = max(0, -(-(low + self.before) // self.stride))
        return slice(
            first, max(first, min(self.positions, (high + self.before) // self.stride + 1))
        )

    def reaches(self) -> Iterator[tuple[int, slice, slice]]:
        """Yields each tap that falls on the image, with the positions and cells where it does."""
        first = max(0, -(((self.positions - 1) * self.stride - self.before) // self.dilation))
        last = min(self.taps - 1, (self.before + self.size - 1) // self.dilation)
        for tap in stop_between(range(first, last + 1)):
            offset = tap * self.dilation
            found = self.positions_starting(-offset, self.size - 1 - offset)
            if count := found.stop - found.start:
                cell = found.start * self.stride + offset - self.before
                yield tap, found, slice(cell, cell + count * self.stride, self.stride)

    def bounds(self, positions: slice = slice(None)) -> tuple[Array, Array]:
        """Returns the first cell of a pool at each of `positions`, and the one past its last."""
        starts = np.arange(*positions.indices(self.positions)) * self.stride - self.before
        return np.maximum(starts, 0), np.minimum(starts + self.taps, self.size)

    def part(self, positions: slice, taps: slice = slice(None)) -> tuple["Axis", slice]:
        """Returns the window of only these `positions` and `taps`, and the cells that it is on."""
        first, last, _ = taps.indices(self.taps)
        start = positions.start * self.stride + first * self.dilation - self.before
        length = (positions.stop - 1 - positions.start) * self.stride + 1
        length += (last - 1 - first) * self.dilation
        before = min(max(0, -start), length)
        size = max(0, min(start + length, self.size) - max(0, start))
        axis = Axis(size, last - first, self.stride, self.dilation, before, length - before - size)
        return axis, slice(max(0, start), max(0, start) + size)

    def over(self, cells: slice) -> "Axis":
        """Returns the same window, with all but these `cells` counted as padding."""
        before, after = self.before + cells.start, self.after + self.size - cells.stop
        return replace(self, size=cells.stop - cells.start, before=before, after=after)


@dataclass(frozen=True)
class Window:
    """The window of a convolution or a pool, along the height and the width."""

    rows: Axis
    columns: Axis

    @classmethod
    def of(cls, image: Shape, taps: Shape, params: Mapping[str, Any]) -> "Window":
        """Resolves the window on an NHWC `image` from the operation's parameters, by name.

        `taps` are the filter's height and width. Raises RuleViolation if the window does not fit.
        """
        return _window(image, taps, tuple(map(params.get, _PARAMS)))

    @classmethod
    def transposed(cls, image: Shape, taps: Shape, params: Mapping[str, Any]) -> "Window":
        """Resolves the window of a TRANSPOSE_CONV_2D, which slides over the output.

        On each axis the input spreads over `padded` cells, and the output is `size` of those, from
        `before` on. A negative `after` extends the output past them.
        """
        axes = []
        for index, (name, head, tail) in enumerate(AXES):
            span, stride = taps[index], params[f"stride_{name}"]
            before, after = params[head] or 0, params[tail] or 0
            if params["padding"] == PaddingCode.SAME:
                wanted = nhwc_shape(params["output_shape"].data.tolist(), params["nchw"])[1 + index]
                require(
                    wanted > 0,
                    "output_shape",
                    f"has {name} {wanted}, must be positive",
                    Aspect.SHAPE,
                )
                total = _same_padding(wanted, span, stride)
                before = max(0, total) // 2
                after = total - before
            whole = (image[1 + index] - 1) * stride + span
            require(
                before + after < whole,
                head if params["padding"] is None else "output_shape",
                f"leaves no output: the padding takes {before} + {after} of a {name} of {whole}",
            )
            axes.append(Axis(whole - before - after, span, stride, 1, before, after))
        return cls(*axes)

    @functools.cached_property
    def positions(self) -> tuple[int, int]:
        """The height and width of the result."""
        return self.rows.positions, self.columns.positions

    @functools.cached_property
    def is_mostly_padding(self) -> bool:
        """Whether `patches` would copy the image into something many times its size."""
        return self.padded_pixels > 16 * self.rows.size * self.columns.size

    @functools.cached_property
    def padded_pixels(self) -> int:
        return self.rows.padded * self.columns.padded

    def part(
        self, positions: Sequence[slice], taps: Sequence[slice] = (slice(None), slice(None))
    ) -> tuple["Window", Region]:
        """Returns what `Axis.part` does, for both axes."""
        rows, down = self.rows.part(positions[0], taps[0])
        columns, across = self.columns.part(positions[1], taps[1])
        return Window(rows, columns), np.s_[:, down, across]

    def cell_counts(self) -> Array:
        """Returns how many cells at each position of a pool are not padding, as [y, x, 1]."""
        (top, bottom), (left, right) = self.rows.bounds(), self.columns.bounds()
        return np.outer(bottom - top, right - left)[..., None]

    def patches(self, image: Array) -> Array:
        """Returns a view [batch, y, x, tap y, tap x, channel] of a zero-padded NHWC image."""
        rows, columns = self.rows, self.columns
        batch, height, width, depth = image.shape
        if (rows.padded, columns.padded) != (height, width):
            padded = np.zeros((batch, rows.padded, columns.padded, depth), image.dtype)
            padded[:, rows.before :, columns.before :][:, :height, :width] = image
            image = padded
        if rows.taps == columns.taps == 1:
            return image[:, :: rows.stride, :: columns.stride, None, None]
        image = np.ascontiguousarray(image)
        to_image, down, right, to_channel = image.strides
        # A step beyond the image is never taken, and its bytes might not fit in 64 bits.
        strides = (
            to_image,
            down * min(rows.stride, rows.padded),
            right * min(columns.stride, columns.padded),
            down * min(rows.dilation, rows.padded),
            right * min(columns.dilation, columns.padded),
            to_channel,
        )
        shape = (batch, *self.positions, rows.taps, columns.taps, depth)
        return np.ndarray(shape, image.dtype, image, strides=strides)

    def reaches(self) -> Iterator[tuple[tuple[int, int], Region, Region]]:
        """Yields what `Axis.reaches` does, for both axes, with no padded copy of the image."""
        for row in self.rows.reaches():
            for column in self.columns.reaches():
                yield (row[0], column[0]), np.s_[:, row[1], column[1]], np.s_[:, row[2], column[2]]


@functools.lru_cache(maxsize=1024)  # On a small image this costs as much as the arithmetic.
def _window(image: Shape, taps: Shape, values: tuple[int | None, ...]) -> Window:
    require_image(image)
    params = dict(zip(_PARAMS, values, strict=True))
    return Window(
        _axis(image[1], taps[0], params, *AXES[0]), _axis(image[2], taps[1], params, *AXES[1])
    )


def _axis(size: int, taps: int, params: Mapping[str, Any], axis: str, head: str, tail: str) -> Axis:
    stride, dilation = params[f"stride_{axis}"], params[f"dilation_{axis}"] or 1
    span = (taps - 1) * dilation + 1
    if params["padding"] is None:
        before, after = params[head], params[tail]
        for side, pad in ((head, before), (tail, after)):
            require(pad < span, side, f"is {pad}, must be below the window's {span}")
    elif params["padding"] == PaddingCode.SAME:
        total = max(0, _same_padding(size, span, stride))
        before, after = total // 2, total - total // 2
    else:
        before = after = 0
    padded = before + size + after
    require(span <= padded, "x", f"has padded {axis} {padded}, less than the window's {span}")
    return Axis(size, taps, stride, dilation, before, after)
