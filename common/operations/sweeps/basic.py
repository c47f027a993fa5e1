"""The properties that operations of every family have: sizes, axes, values and quantization."""

import functools
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any, Final

import numpy as np

from nnhal.common.model.graph import Shape
from nnhal.common.model.tensor import Tensor
from nnhal.common.operations.properties import Operands, Property, Sweep, Value

LARGE: Final = "large"
# A tensor is large if 16 bits cannot index it.
LARGE_SIZE: Final = 65537
# Beside an axis as long as this, the others are short.
LONG: Final = 1000


def spelled(extents: Iterable[int], separator: str = "x") -> str:
    """Writes numbers as a property's value, such as "3x3"."""
    return separator.join(map(str, extents))


@functools.cache
def numbers(value: Value) -> Shape:
    """Returns the numbers in a value such as "3x3" or "1,2"."""
    return tuple(map(int, str(value).replace(",", "x").split("x")))


@functools.cache
def pair(value: Value) -> tuple[int, int]:
    """Returns the height and the width in a value such as "1x2", or twice a single number."""
    found = numbers(value)
    return found[0], found[-1]


def paired(height: float, width: float) -> Value:
    """Does the reverse of `pair`."""
    return int(height) if height == width else spelled((int(height), int(width)))


def is_quantized(type: str) -> bool:
    """Returns whether a value of the property `type` has a quantized x."""
    return type.startswith("quant")


def is_half(type: str) -> bool:
    """Returns whether a value of the property `type` lets a device compute in float16."""
    return "relaxed" in type or "float16" in type


def scalar_values(name: str, *common: Value, extreme: tuple[Value, ...] = ()) -> Property:
    """Declares the values to try for the scalar operand `name`."""
    return Property(name, lambda given: given[name], common, extreme)


def sizes(
    name: str, read: Callable[[Operands], Value], *common: int, extreme: tuple[Value, ...] = ()
) -> Property:
    """Declares an extent, whose classes are 1, the multiples of 4, and the rest."""
    return Property(name, read, common, extreme, class_of=lambda size: (size == 1, size % 4 == 0))


def magnitudes(*extreme: str) -> Property:
    """Declares which of "large", "tiny" and "equal" values have a result that can be judged."""
    return Property("values", None, ("ordinary",), extreme, when=lambda type: "bool" not in type)


def either_way(operand: str) -> Property:
    """Declares that an operand is commonly an input, and commonly a constant."""
    return Property(f"{operand}_as", None, ("input", "constant"))


def place_of_zero(tensor: Tensor) -> str:
    """Names where a quantized tensor's zeroPoint lies in the range of its type."""
    limits = np.iinfo(tensor.dtype)
    centre = (limits.min + limits.max + 1) // 2
    places = {limits.min: "lowest", centre: "centre", limits.max: "highest"}
    return places.get(tensor.zero_point, "inside")


def quantization_of(operand: str, *, like_x: bool = True) -> Property:
    """Declares the scale and zeroPoint of an operand. With `like_x`, also relative to x's."""

    def read(given: Operands) -> Value:
        tensor, x = given[operand], given["x"]
        if like_x and (tensor.scale, tensor.zero_point) == (x.scale, x.zero_point):
            return "that of x"
        if (place := place_of_zero(tensor)) in ("lowest", "highest"):
            return f"{place} zero point"
        # An output is often much coarser because of what the operation computes.
        if like_x and operand != "output" and tensor.scale >= x.scale * 32:
            return "much coarser"
        return "much finer" if like_x and tensor.scale * 32 <= x.scale else "its own"

    common = ("its own", "that of x") if like_x else ("its own",)
    scales = ("much finer",) if operand == "output" else ("much finer", "much coarser")
    extreme = ("lowest zero point", "highest zero point", *scales * like_x)
    return Property(f"{operand}_quantization", read, common, extreme)


def first(x: Tensor | list[Tensor]) -> Tensor:
    return x[0] if isinstance(x, list) else x


def last_extent(x: Tensor) -> Value:
    return LARGE if x.size >= LARGE_SIZE else x.shape[-1]


def _axis(given: Operands) -> Value:
    rank = first(given["x"]).rank
    axis: int = given["axis"] % rank
    return "last" if axis == rank - 1 else axis


def _length(given: Operands) -> Any:
    return first(given["x"]).shape[given["axis"]]


# One on each side of 4, 8, 16, 32, 64 and 128, where vector code changes its path.
STEPS: Final = (1, 3, 4, 7, 8, 10, 16, 17, 32, 33, 64, 67, 128, 129)
# Beyond the tiles of 4, 8 and 16 rows in which matrix code takes a batch.
BATCHES: Final = (5, 16, 3, 19, 8)

ZERO_POINT = Property(
    "zero_point",
    lambda given: place_of_zero(first(given["x"])),
    ("inside", "centre", "lowest"),
    ("highest",),
    class_of=lambda place: place == "lowest",
)
SATURATION = Property(
    "saturation",
    None,
    ("avoided", "reached"),
    when=lambda output_quantization: output_quantization == "its own",
)


def is_not_all_clamped(output_quantization: str | None, activation: str) -> bool:
    """Returns whether the output's range and the activation's have more than zero in common."""
    return output_quantization != "highest zero point" or activation in ("NONE", "RELU1")


ANY_VALUES = magnitudes("large", "tiny", "equal")
LARGE_VALUES = magnitudes("large")

# The last axis of x, or whatever makes x large.
EXTENT = sizes("extent", lambda given: last_extent(given["x"]), *STEPS[1:], extreme=(LARGE,))
BATCH = Property(
    "batch", lambda given: given["x"].shape[0], (1, 2), more=BATCHES, when=lambda rank: rank > 1
)
# The first extents that no other property decides. The usual ones differ, so that a mix-up shows.
OTHER_EXTENTS = Property(
    "other_extents",
    None,
    ("3x4x2",),
    more=("8x8x2", "18x5x2", "2x35x3", "33x2x2", "5x16x3", "7x7x2"),
)
ANY_EXTENTS = replace(OTHER_EXTENTS, more=("1x6x1", "9x1x4", *OTHER_EXTENTS.more, "1x1x1"))
INNER_EXTENTS = replace(OTHER_EXTENTS, when=lambda rank: rank > 2)
OUTER_EXTENTS = replace(ANY_EXTENTS, when=lambda rank, length: rank > 1 and length < LONG)
TENSOR = Sweep(
    EXTENT.only(7, 32), BATCH, replace(ANY_EXTENTS, when=INNER_EXTENTS.when), LARGE_VALUES
)

AXIS = Property("axis", _axis, ("last", 0, 1, 2), rare=(3,))
AXIS_UP_TO_RANK_4 = replace(AXIS, rare=())
AXIS_SIGN = Property(
    "axis_sign",
    lambda given: "negative" if given["axis"] < 0 else "positive",
    ("negative", "positive"),
)
# The extent of x on the axis. The extremes are a classifier's and a vocabulary's.
LENGTH = sizes("length", _length, *STEPS[1:], extreme=(1001, 70001))
ROWS = Property(
    "rows",
    lambda given: "one" if given["x"].size == _length(given) else "several",
    ("several", "one"),
    when=lambda rank: rank > 1,
)


def has_axis(axis: Value, rank: int) -> bool:
    return isinstance(axis, str) or axis < rank - 1


ALONG_AXIS = Sweep(
    AXIS,
    AXIS_SIGN,
    LENGTH.only(3, 32),
    ROWS,
    replace(OTHER_EXTENTS, when=lambda rows, length: rows == "several" and length < LONG),
    has_axis,
)
# Only some rows are of equal values, so that the others still tell a wrong result from a right one.
ROWS_OF_ANY_VALUES = (ANY_VALUES, lambda values, rows: values != "equal" or rows == "several")
