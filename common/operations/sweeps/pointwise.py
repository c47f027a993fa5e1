"""The properties of operations that compute each element from the elements in the same place."""

import itertools
from dataclasses import replace

import numpy as np

from nnhal.common.model.graph import Shape
from nnhal.common.operations.properties import Depth, Operands, Property, Sweep, Value
from nnhal.common.operations.sweeps.basic import (
    ANY_VALUES,
    BATCH,
    EXTENT,
    INNER_EXTENTS,
    LARGE,
    STEPS,
    TENSOR,
    ZERO_POINT,
    either_way,
    is_not_all_clamped,
    last_extent,
    magnitudes,
    quantization_of,
)

# The smaller operand's shape, with n where it has the result's extent.
_PATTERNS = tuple(
    f"[{','.join(extents)}]"
    for rank in range(1, 5)
    for extents in itertools.product("1n", repeat=rank)
    if extents.count("n") < 4
)
_USUAL = ("absent", "mutual", "[1]", "[n]")


def _has_room(broadcast: str, rank: int, batch: int | None) -> bool:
    """Returns whether a result of this rank and batch can show the pattern, and no other."""
    if broadcast == "mutual":
        return rank > 2 or (rank == 2 and batch != 1)
    extents = broadcast[1:-1].split(",")
    if broadcast == "absent" or len(extents) != rank:
        return broadcast == "absent" or len(extents) < rank
    return extents[0] == "1" and "1" in extents[1:] if batch == 1 else "1" in extents


def broadcasting(other: str, *ranks: int) -> Sweep:
    """Declares the shapes of x and of `other`, which broadcast. `ranks` are those above 4."""

    def shapes(given: Operands) -> tuple[Shape, Shape, Shape]:
        x, y = given["x"].shape, given[other].shape
        return x, y, np.broadcast_shapes(x, y)

    def pattern(given: Operands) -> Value:
        x, y, whole = shapes(given)
        if x == y or whole not in (x, y):
            return "absent" if x == y else "mutual"
        smaller = y if x == whole else x
        return f"[{','.join('1' if extent == 1 else 'n' for extent in smaller)}]"

    return Sweep(
        Property("rank", lambda given: given["output"].rank, (1, 2, 3, 4), rare=ranks),
        replace(EXTENT, read=lambda given: last_extent(given["output"])).only(7, 32),
        replace(BATCH, read=lambda given: given["output"].shape[0]),
        INNER_EXTENTS,
        Property("broadcast", pattern, ("absent", "mutual", *_PATTERNS)).only(*_USUAL),
        Property(
            "smaller_operand",
            lambda given: other if given["x"].shape == shapes(given)[2] else "x",
            (other, "x"),
            when=lambda broadcast: broadcast.startswith("["),
        ),
        either_way(other),
        Property("x_as", None, ("input",), optional=("constant",)),
        magnitudes("large", "equal"),
        _has_room,
    )


UNARY = TENSOR.plus(replace(EXTENT, common=STEPS).only(3, 16, 129))
# With the highest zeroPoint, no value is above zero.
RECTIFIER = UNARY.plus(ZERO_POINT.without_extremes())
# The result is of ordinary size, or might not be a number at all, where x is tiny.
STEEP = UNARY.plus(magnitudes("large", "tiny"))
# Both x and the result are above zero.
RECIPROCAL_ROOT = STEEP.plus(
    replace(ZERO_POINT, extreme=()),
    replace(quantization_of("output", like_x=False), extreme=("lowest zero point",)),
)
BINARY = broadcasting("y", 5)
# Some of the values that are compared are always equal.
COMPARISON = BINARY.plus(magnitudes("large", "tiny"))
EXTREME, PRELU = (
    each.plus(each.properties["broadcast"].mainly(*_USUAL))
    for each in (BINARY, broadcasting("alpha", 5))
)
POWER = BINARY.plus(Property("exponents", None, ("fractions", "whole, with negative bases")))
_ARITHMETIC = broadcasting("y").plus(
    BINARY.properties["extent"].mainly(3, 8, 17, 129),
    BINARY.properties["broadcast"].mainly(*_USUAL, "[n,1,1,n]", "[1,1,1,n]"),
    lambda type, activation: type != "int32" or activation == "NONE",
)
ARITHMETIC = _ARITHMETIC.plus(
    quantization_of("y"), quantization_of("output"), is_not_all_clamped, depth=Depth.TYPED_PAIRS
)
# The output's scale must exceed the product of the inputs'.
PRODUCT = ARITHMETIC.plus(
    replace(quantization_of("output"), extreme=("lowest zero point", "highest zero point")),
    lambda y_quantization, output_quantization: (
        (y_quantization, output_quantization) != ("much coarser", "that of x")
    ),
)
QUOTIENT = _ARITHMETIC.plus(ANY_VALUES)
QUANTIZE = UNARY.plus(quantization_of("output", like_x=False))
DEQUANTIZE = TENSOR.plus(
    Property(
        "channel_axis",
        lambda given: "last" if given["x"].channel_quant.channel_dim else "first",
        ("first", "last"),
        when=lambda type: "per_channel" in type,
    ),
    lambda channel_axis, rank: channel_axis != "last" or rank > 1,
    lambda channel_axis, extent, rank: not channel_axis or extent != LARGE or rank > 2,
)
_TWO_RANKS = Property("rank", None, (1, 4), more=(2, 3, 5))
CAST = Sweep(
    _TWO_RANKS,
    replace(EXTENT, common=(17,)).without_extremes(),
    without=("zero_point", "output_quantization"),
)
RANK = Sweep(_TWO_RANKS, Property("extent", EXTENT.read, (3,)), without=("zero_point",))
FILL = Sweep(
    Property("rank", lambda given: given["shape"].size, (1, 2, 3, 4), rare=(5,)),
    replace(EXTENT, read=lambda given: last_extent(given["output"])).only(7, 32),
    Property("value", lambda given: given["value"], (0, -3, 1001)),
    either_way("shape"),
    either_way("value"),
    lambda shape_as, value_as: "input" in (shape_as, value_as),
)
