"""Operands of the operations that move, repeat or pick values."""

import math

import numpy as np

from nnhal.client.vts.sweep.assembly import Arguments
from nnhal.client.vts.sweep.maker import Maker, split
from nnhal.client.vts.sweep.recipes.images import pads
from nnhal.client.vts.sweep.recipes.recipe import recipe
from nnhal.common.model.graph import Array, Shape
from nnhal.common.operations.sweeps.basic import LARGE, LARGE_SIZE, numbers
from nnhal.common.operations.sweeps.movement import axes_named


def _acting(maker: Maker) -> list[tuple[int, bool]]:
    """Returns each extent of x, and whether the operation acts on its axis."""
    axes = axes_named(maker["axes"], maker["rank"])
    return [(extent, axis in axes) for axis, extent in enumerate(maker.shape())]


@recipe("PAD", "PAD_V2")
def _pad(maker: Maker) -> Arguments:
    unit = 1 if maker["amounts"] == "small" else 4
    paddings = [
        pads(maker, unit * (1 + axis % 2), unit * (2 - axis % 2)) if acts else (0, 0)
        for axis, (_, acts) in enumerate(_acting(maker))
    ]
    return {"x": maker.x(maker.shape()), "paddings": paddings}


@recipe("TILE")
def _tile(maker: Maker) -> Arguments:
    multiples = [2 + (axis == 1) if acts else 1 for axis, (_, acts) in enumerate(_acting(maker))]
    return {"x": maker.x(maker.shape()), "multiples": multiples}


@recipe("SLICE")
def _slice(maker: Maker) -> Arguments:
    begin = [max(1, extent // 3) if acts else 0 for extent, acts in _acting(maker)]
    size = np.subtract(maker.shape(), begin)
    size[-1] -= maker["end"] == "earlier"
    return {"x": maker.x(maker.shape()), "begin": begin, "size": size}


@recipe("STRIDED_SLICE")
def _strided_slice(maker: Maker) -> Arguments:
    shape, shrunk = maker.shape(), maker["shrink_axis_mask"] or 0
    rank = len(shape)
    if maker["strided_axes"] == "all" and maker["extent"] != LARGE:
        shape = (shape[0], *(extent + 4 for extent in shape[1:-1]), shape[-1])
    spans = []
    for axis, extent in enumerate(shape):
        stride = maker["stride"] if axis == rank - 1 or maker["strided_axes"] == "all" else 1
        low, high = extent // 3, extent - (extent > 3)
        if shrunk >> axis & 1:
            spans.append((extent - 1, extent, 1))
        elif stride < 0 and extent > 1:
            spans.append((high - 1, max(low - 1, 0), stride))
        else:
            spans.append((low, high, abs(stride)))
    begin, end, strides = map(list, zip(*spans, strict=True))
    arguments: Arguments = {"x": maker.x(shape), "begin": begin, "end": end, "strides": strides}
    if maker["bounds"] == "negative":
        for axis in range(rank):
            if not shrunk >> axis & 1:
                begin[axis] -= shape[axis]
                end[axis] -= shape[axis] * (end[axis] < shape[axis])
    if maker["bounds"] == "masked":
        # The masks differ, and neither reads the same from both ends.
        last = 1 << rank - 1
        arguments |= {
            "begin_mask": (last | last >> 1) & ~shrunk,
            "end_mask": (last | last >> 2) & ~shrunk,
        }
    return arguments


@recipe("SQUEEZE")
def _squeeze(maker: Maker) -> Arguments:
    axes = axes_named(maker["axes"], maker["rank"])
    others = maker.other_extents()[: maker["rank"] - len(axes) - 1]
    is_large = maker["extent"] == LARGE
    shape = [*others, math.ceil(LARGE_SIZE / math.prod(others)) if is_large else maker["extent"]]
    for axis in axes:
        shape.insert(axis, 1)
    return {"x": maker.x(shape), "axes": list(axes)}


@recipe("RESHAPE")
def _reshape(maker: Maker) -> Arguments:
    x = maker.x(maker.shape())
    shape = split(x.size, maker["output_rank"])
    if maker["inferred_extent"] != "none":
        shape[0 if maker["inferred_extent"] == "the first" else -1] = -1
    return {"x": x, "shape": shape}


@recipe("EXPAND_DIMS")
def _expand(maker: Maker) -> Arguments:
    return {"x": maker.x(maker.shape()), "axis": maker.axis(maker["rank"] + 1)[1]}


@recipe("TRANSPOSE")
def _transpose(maker: Maker) -> Arguments:
    return {"x": maker.x(maker.shape()), "perm": numbers(maker["permutation"])}


@recipe("SPLIT", "CHANNEL_SHUFFLE")
def _in_parts(maker: Maker) -> Arguments:
    length = maker["length"] * (maker["num_splits"] or maker["num_groups"])
    return {"x": maker.x(maker.shape_along(length)), "axis": maker.axis()[1]}


@recipe("CONCATENATION")
def _concatenation(maker: Maker) -> Arguments:
    parts = [
        maker.x(maker.shape_along(maker["length"] + at % 3)) for at in range(maker["operands"])
    ]
    x = parts[0]
    maker.output = x.scale, x.zero_point
    if maker["scales"] == "different":
        # A third part needs no requantizing.
        middle = int(np.iinfo(x.dtype).min) + 120
        maker.output = float(np.float32(x.scale * 1.3)), middle
        for at, part in enumerate(parts[1:], 1):
            own = (x.scale * (0.5 + at % 5 / 4), middle + at % 7)
            parts[at] = maker.storing("x", part.data, *(maker.output if at == 2 else own))
    if maker["constant_part"] != "none":
        maker.constants.append(parts[0 if maker["constant_part"] == "the first" else -1])
    return {"x": parts, "axis": maker.axis()[0]}


@recipe("PACK")
def _pack(maker: Maker) -> Arguments:
    parts = [maker.x(maker.shape()) for _ in range(maker["operands"])]
    if maker["constant_part"] != "none":
        maker.constants.append(parts[0 if maker["constant_part"] == "the first" else -1])
    return {"axis": maker.axis(maker["rank"] + 1)[0], "x": parts}


@recipe("REVERSE")
def _reverse(maker: Maker) -> Arguments:
    return {"x": maker.x(maker.shape_along(maker["length"])), "axis": [maker.axis()[0]]}


@recipe("MIRROR_PAD")
def _mirror_pad(maker: Maker) -> Arguments:
    paddings = []
    for axis, (extent, acts) in enumerate(_acting(maker)):
        most = extent - (maker["mode"] == "REFLECT")
        amounts = (most, most)
        if maker["amounts"] == "small":
            amounts = (min(1 + axis % 2, max(most - 1, 1)), min(2 - axis % 2, max(most - 1, 1)))
        paddings.append(pads(maker, *amounts) if acts else (0, 0))
    return {"x": maker.x(maker.shape()), "paddings": paddings}


def _indexes(maker: Maker, shape: Shape) -> Array:
    """Draws indexes below the property length. The first is the highest, and a second one is 0."""
    indexes = maker.dice.integers(0, maker["length"] - 1, [math.prod(shape)])
    indexes[-1], indexes[0] = 0, maker["length"] - 1
    return indexes.reshape(shape)


@recipe("GATHER")
def _gather(maker: Maker) -> Arguments:
    x = maker.x(maker.shape_along(maker["length"]))
    return {"x": x, "axis": maker.axis()[1], "indices": _indexes(maker, numbers(maker["indices"]))}


@recipe("EMBEDDING_LOOKUP", "HASHTABLE_LOOKUP")
def _lookup(maker: Maker) -> Arguments:
    length = maker["length"]
    inner = ((2, 3) if length < 1000 else (1, 1))[: maker["rank"] - 2]
    x, rows = maker.x((length, *inner, maker["extent"])), _indexes(maker, (maker["lookups"],))
    if not maker["hits"]:
        return {"x": x, "lookups": rows}
    # The keys are even, and so an odd lookup misses.
    keys = (maker.dice.integers(1, 200, [length]).cumsum() - 100) * 2
    misses = {"all": 0, "some": np.arange(len(rows)) % 2, "none": 1}[maker["hits"]]
    return {"x": x, "keys": keys, "lookups": keys[rows] + misses}
