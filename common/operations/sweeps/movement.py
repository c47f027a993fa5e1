"""The properties of operations that move, repeat or pick values."""

import itertools
from collections.abc import Callable, Iterable
from dataclasses import replace

from nnhal.common.model.enums import Version
from nnhal.common.operations.properties import Depth, Operands, Property, Sweep, Value
from nnhal.common.operations.sweeps.basic import (
    ALONG_AXIS,
    AXIS,
    AXIS_SIGN,
    AXIS_UP_TO_RANK_4,
    BATCH,
    EXTENT,
    LARGE,
    LARGE_VALUES,
    LENGTH,
    OTHER_EXTENTS,
    OUTER_EXTENTS,
    STEPS,
    TENSOR,
    ZERO_POINT,
    either_way,
    first,
    has_axis,
    is_quantized,
    last_extent,
    numbers,
    scalar_values,
    sizes,
    spelled,
)
from nnhal.common.operations.sweeps.images import SPACE_TO_BATCH

_FEWEST_AXES = {"all": 1, "the first": 2, "the last": 2, "the inner ones": 3}


def axes_named(which: Value, rank: int) -> range:
    """Returns the axes that a value such as "the inner ones" stands for."""
    return {
        "all": range(rank),
        "the first": range(1),
        "the last": range(rank - 1, rank),
        "the inner ones": range(1, rank - 1),
    }[str(which)]


def _acting_on(acts: Callable[[Operands], Iterable[object]]) -> Sweep:
    """Declares the axes on which an operation acts. `acts` has a truth value for each axis."""

    def read(given: Operands) -> Value:
        flags = list(acts(given))
        axes = [axis for axis, flag in enumerate(flags) if flag]
        names = (name for name in _FEWEST_AXES if list(axes_named(name, len(flags))) == axes)
        return next(names, spelled(axes, ","))

    return Sweep(
        EXTENT.only(7, 32),
        replace(OTHER_EXTENTS, when=lambda rank: rank > 1),
        LARGE_VALUES,
        Property("axes", read, tuple(_FEWEST_AXES)),
        lambda axes, rank: rank >= _FEWEST_AXES[axes],
    )


def _sides(given: Operands) -> Value:
    before, after = given["paddings"].data.any(0).tolist()
    return ("neither", "before", "after", "both")[before + 2 * after]


def _bounds(given: Operands) -> Value:
    if given["begin_mask"] or given["end_mask"]:
        return "masked"
    return "negative" if given["begin"].data.min() < 0 else "positive"


def _inferred(given: Operands) -> Value:
    extents = given["shape"].data.tolist()
    return "none" if -1 not in extents else "the last" if extents.index(-1) else "the first"


def _new_axis(given: Operands) -> Value:
    rank = first(given["x"]).rank
    axis: int = given["axis"] % (rank + 1)
    return "last" if axis == rank else axis


def _reversed_axis(given: Operands) -> Value:
    axis: int = given["axis"].data.item()
    return "last" if axis == given["x"].rank - 1 else axis


def _mirrored(given: Operands) -> Value:
    """Says whether each axis that is padded gets as many values on a side as its mode allows."""
    longest = given["paddings"].data.max(1)
    spare = given["x"].shape - longest - (not given["mode"])
    return "small" if spare[longest > 0].any() else "the most"


def _constant_part(given: Operands) -> Value:
    found = [part.operand.lifetime.is_constant for part in given["x"]]
    return "the first" if found[0] else "a later one" if any(found) else "none"


def _scales(given: Operands) -> Value:
    found = {(each.scale, each.zero_point) for each in (*given["x"], given["output"])}
    return "equal" if len(found) == 1 else "different"


def _permutation(given: Operands) -> Value:
    perm = given["perm"]
    return spelled(perm.data if perm else reversed(range(given["x"].rank)), ",")


_SIDES = Property("sides", _sides, ("both", "before", "after"))
# Before HAL 1.2 the border of a quantized tensor is defined only for a zeroPoint of 0.
_BORDER_ZERO_POINT = replace(
    ZERO_POINT,
    since=dict.fromkeys(("inside", "centre", "highest"), Version.V1_2),
    when=is_quantized,
)
PAD = _acting_on(lambda given: given["paddings"].data.any(1)).plus(
    _SIDES,
    Property(
        "amounts",
        lambda given: "small" if (given["paddings"].data % 4).any() else "multiples of 4",
        ("small", "multiples of 4"),
    ),
    _BORDER_ZERO_POINT,
    depth=Depth.TYPED_PAIRS,
)
PAD_V2 = PAD.plus(scalar_values("pad_value", 0, 3, 100), depth=Depth.PAIRS)
PADDED_BLOCKS = SPACE_TO_BATCH.plus(
    replace(_SIDES, common=(*_SIDES.common, "neither")), _BORDER_ZERO_POINT
)
TILE = _acting_on(lambda given: given["multiples"].data > 1).plus(
    lambda extent, axes: extent != LARGE or axes in ("the first", "the last")
)
SLICE = _acting_on(lambda given: given["begin"].data).plus(
    Property(
        "end",
        lambda given: (
            "that of x"
            if tuple(given["begin"].data + given["output"].shape) == given["x"].shape
            else "earlier"
        ),
        ("earlier", "that of x"),
    )
)
STRIDED_SLICE = TENSOR.plus(
    Property("stride", lambda given: int(given["strides"].data[-1]), (1, 2, 3), optional=(-1, -2)),
    Property(
        "strided_axes",
        lambda given: "all" if (given["strides"].data[:-1] != 1).any() else "the last",
        ("the last", "all"),
        when=lambda rank, stride: rank > 1 and stride != 1,
    ),
    Property("bounds", _bounds, ("positive", "negative", "masked")),
    replace(scalar_values("shrink_axis_mask", 0, 1, 6), when=lambda rank: rank > 1),
    lambda shrink_axis_mask, rank: shrink_axis_mask != 6 or rank == 4,
    lambda shrink_axis_mask, rank, strided_axes: (
        strided_axes != "all" or rank > 2 or not shrink_axis_mask
    ),
)
SQUEEZE = _acting_on(lambda given: (extent == 1 for extent in given["x"].shape)).plus(
    replace(EXTENT.only(7, 32), read=lambda given: last_extent(given["output"])),
    Property("rank", lambda given: given["x"].rank, (2, 3, 4)),
)
SQUEEZE = SQUEEZE.plus(replace(SQUEEZE.properties["axes"], common=tuple(_FEWEST_AXES)[1:]))
RESHAPE = TENSOR.plus(
    Property("output_rank", lambda given: given["shape"].size, (1, 2, 3, 4)),
    Property("inferred_extent", _inferred, ("none", "the first", "the last")),
    lambda output_rank, inferred_extent: output_rank > 1 or inferred_extent != "the last",
)
EXPAND_DIMS = TENSOR.plus(
    replace(AXIS, read=_new_axis), AXIS_SIGN, lambda axis, rank: has_axis(axis, rank + 1)
)
_ORDERS = (itertools.permutations(range(rank)) for rank in range(1, 5))
TRANSPOSE = TENSOR.plus(
    # It is done in tiles, and often to an image's three colours.
    EXTENT.only(3, 32, 67),
    replace(BATCH, extreme=(35,)),
    lambda batch, extent: batch != 35 or extent == 67,
    Property(
        "permutation", _permutation, tuple(spelled(each, ",") for each in itertools.chain(*_ORDERS))
    ).mainly("0", "1,0", "0,2,1", "0,3,1,2", "0,2,3,1"),
    lambda permutation, rank: len(numbers(permutation)) == rank,
    # Android's executor takes no other, though the HAL's text does.
    lambda perm_as, permutation: perm_as != "omitted" or permutation == "1,0",
)


def _in_parts(count: Property) -> Sweep:
    """Declares an operation that cuts an axis into `count` parts, each of some `length`."""

    def length(given: Operands) -> Value:
        return int(given["x"].shape[given["axis"]] // given[count.name])

    lengths = sizes("length", length, *STEPS, extreme=(1500,)).only(1, 3, 16)
    return Sweep(AXIS, AXIS_SIGN, count, lengths, OUTER_EXTENTS, LARGE_VALUES, has_axis)


SPLIT = _in_parts(scalar_values("num_splits", 1, 2, 3, 4, extreme=(33,)).mainly(1, 2, 3))
SHUFFLE = _in_parts(scalar_values("num_groups", 1, 2, 3, 8, 33).mainly(2, 3, 8)).plus(
    AXIS_UP_TO_RANK_4
)
CONCATENATION = Sweep(
    AXIS_UP_TO_RANK_4,
    Property(
        "operands", lambda given: len(given["x"]), (1, 2, 3, 4, 5, 6, 9, 17, 130), (33,)
    ).mainly(1, 2, 3, 5),
    replace(LENGTH, common=STEPS, extreme=(20000,)).mainly(1, 3, 16, 67),
    Property("constant_part", _constant_part, ("none",), optional=("the first", "a later one")),
    Property("scales", _scales, ("equal", "different"), when=is_quantized).plain(
        "equal", Version.V1_2
    ),
    OUTER_EXTENTS,
    LARGE_VALUES,
    has_axis,
    lambda operands, length: operands * length < 100_000,
    lambda operands, constant_part: operands > 1 or constant_part == "none",
    depth=Depth.TYPED_PAIRS,
    without=("x_as", "output_quantization"),
)
GATHER = ALONG_AXIS.plus(
    Property("indices", lambda given: spelled(given["indices"].shape), ("1", "2x3", "130")),
    either_way("indices"),
    Property("x_as", None, ("input",), optional=("constant",)),
    LARGE_VALUES,
)
LOOKUP = Sweep(
    Property("rank", lambda given: given["x"].rank, (2, 3, 4)),
    replace(LENGTH.only(3, 129), read=lambda given: given["x"].shape[0]),
    sizes("extent", lambda given: given["x"].shape[-1], *STEPS).only(1, 7, 32),
    sizes("lookups", lambda given: given["lookups"].size, 1, 5, 130),
    either_way("lookups"),
    either_way("x"),
    LARGE_VALUES,
    lambda length, extent: length * extent < 200_000,
)
HITS = Property("hits", None, ("all", "some"), more=("none",), once=True)
PACK = Sweep(
    replace(AXIS, read=_new_axis),
    Property("operands", lambda given: len(given["x"]), (1, 2, 3, 4, 5, 9, 130), (33,)).mainly(
        1, 2, 3, 5
    ),
    replace(EXTENT, read=lambda given: last_extent(given["x"][0]), common=STEPS).only(1, 7, 32),
    replace(OTHER_EXTENTS, when=lambda rank: rank > 1),
    CONCATENATION.properties["constant_part"],
    LARGE_VALUES,
    lambda axis, rank: has_axis(axis, rank + 1),
    lambda operands, extent: operands <= (5 if extent == LARGE else 33) or extent in (1, 7),
    lambda operands, constant_part: operands > 1 or constant_part == "none",
    without=("x_as",),
)
MIRROR_PAD = _acting_on(lambda given: given["paddings"].data.any(1)).plus(
    _SIDES,
    Property("amounts", _mirrored, ("small", "the most")),
    # The most on every axis would make a tensor of rank 5 some 200 times as large.
    lambda amounts, axes, extent, rank: (
        amounts == "small" or axes in ("the first", "the last") or (extent != LARGE and rank < 4)
    ),
    depth=Depth.TYPED_VALUES,
)
REVERSE = Sweep(
    Property("rank", lambda given: given["x"].rank, (1, 2, 3, 4), rare=(5, 8)),
    replace(AXIS, read=_reversed_axis),
    replace(LENGTH, read=lambda given: given["x"].shape[given["axis"].data.item()]).only(3, 32),
    OUTER_EXTENTS,
    LARGE_VALUES,
    has_axis,
)
