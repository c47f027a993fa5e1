"""Operations that move, repeat or pick values."""

import math

import numpy as np

from nnhal.client.vts.graphs.draw import Draw, setting
from nnhal.client.vts.graphs.recipes.recipe import Arguments, recipe
from nnhal.client.vts.graphs.steps import demand
from nnhal.client.vts.graphs.tiers import Tier
from nnhal.common.model.enums import Version
from nnhal.common.model.tensor import Tensor
from nnhal.common.operations.definitions.lsh_projection import LshProjectionType
from nnhal.common.operations.definitions.padding import MirrorMode


@recipe(Tier.STRICT, "RESHAPE")
def _reshape(draw: Draw) -> Arguments:
    x = draw.x()
    shape, rest = [], x.size
    for axes_left in range(draw.dice.pick((1, 2, 3, 4, 4, 4)), 1, -1):
        most = 2 * math.ceil(rest ** (1 / axes_left) - 0.01)
        shape.append(draw.dice.pick([n for n in range(1, most + 1) if rest % n == 0]))
        rest //= shape[-1]
    shape.append(rest)
    if draw.dice.chance():
        shape[draw.dice.between(0, len(shape) - 1)] = -1
    return {"x": x, "shape": setting(shape)}


@recipe(Tier.STRICT, "SQUEEZE")
def _squeeze(draw: Draw) -> Arguments:
    x = draw.x(tuple(draw.dice.pick((1, extent, extent)) for extent in draw.shape(min_rank=2)))
    ones = [axis for axis, extent in enumerate(x.shape) if extent == 1]
    axes = ones[draw.dice.between(0, len(ones) - 1) :]
    return {"x": x, "axes": setting(axes) if draw.dice.chance(0.7) else None}


@recipe(Tier.STRICT, "EXPAND_DIMS")
def _expand_dims(draw: Draw) -> Arguments:
    x = draw.x()
    demand(x.rank < 4, "few operations could follow")
    return {"x": x, "axis": draw.dice.between(-x.rank - 1, x.rank)}


@recipe(Tier.STRICT, "TRANSPOSE")
def _transpose(draw: Draw) -> Arguments:
    x = draw.x(draw.shape(min_rank=2))
    perm = draw.dice.order(x.rank)
    demand(perm != sorted(perm), "nothing moves")
    return {"x": x, "perm": None if x.rank == 2 and draw.dice.chance() else setting(perm)}


@recipe(Tier.STRICT, "CHANNEL_SHUFFLE")
def _channel_shuffle(draw: Draw) -> Arguments:
    x = draw.x()
    axis = draw.axis(x)
    return {"x": x, "num_groups": draw.divisor(x.shape[axis], x.shape[axis] // 2), "axis": axis}


@recipe(Tier.MEDIUM, "CONCATENATION")
def _concatenation(draw: Draw) -> Arguments:
    x = draw.x()
    axis = draw.dice.between(0, x.rank - 1)
    shared = x.is_quantized and (draw.version < Version.V1_2 or draw.dice.chance(0.3))

    def part() -> Tensor:
        shape = (*x.shape[:axis], draw.dice.between(1, x.shape[axis]), *x.shape[axis + 1 :])
        if not shared:
            return draw.reusable(x) or draw.tensor("x", shape, *draw.span())
        limits = np.iinfo(x.dtype)
        stored = draw.dice.integers(limits.min, limits.max, shape)
        return draw.storing("x", stored, x.scale, x.zero_point)

    parts = [part() for _ in range(draw.dice.between(1, 3))]
    parts.insert(draw.dice.between(0, len(parts)), x)
    return {"x": parts, "axis": axis, "out": (x.scale, x.zero_point) if shared else None}


@recipe(Tier.STRICT, "PACK")
def _pack(draw: Draw) -> Arguments:
    x = draw.x(draw.shape(longest=16))
    if draw.source and not draw.earlier:  # A graph may start with the parts of an image.
        x = draw.tensor("x", x.shape[1:], *draw.span())
    demand(x.rank < 4 or not draw.source, "few operations could follow")

    def part() -> Tensor:
        other = draw.reusable(x)
        if other and (other.scale, other.zero_point) == (x.scale, x.zero_point):
            return other
        real = draw.dice.uniform(float(x.data.min()), float(x.data.max()), x.shape)
        return draw.storing("x", real, x.scale, x.zero_point)

    parts = [part() for _ in range(draw.dice.between(0, 3))]
    parts.insert(draw.dice.between(0, len(parts)), x)
    return {"axis": draw.dice.between(0, x.rank), "x": parts}


@recipe(Tier.STRICT, "REVERSE")
def _reverse(draw: Draw) -> Arguments:
    x = draw.x()
    axis = draw.dice.pick([axis for axis, extent in enumerate(x.shape) if extent > 1])
    return {"x": x, "axis": setting([axis])}


@recipe(Tier.STRICT, "MIRROR_PAD")
def _mirror_pad(draw: Draw) -> Arguments:
    x, mode = draw.x(), draw.dice.pick(list(MirrorMode))
    room = [min(3, extent - (mode is MirrorMode.REFLECT)) for extent in x.shape]
    paddings = [[draw.dice.between(0, most) for _ in range(2)] for most in room]
    demand(np.any(paddings), "nothing is added")
    return {"x": x, "paddings": setting(paddings), "mode": int(mode)}


@recipe(Tier.MEDIUM, "SPLIT")
def _split(draw: Draw) -> Arguments:
    x = draw.x()
    axis = draw.axis(x)
    return {"x": x, "axis": axis, "num_splits": draw.divisor(x.shape[axis], 4)}


@recipe(Tier.STRICT, "TILE")
def _tile(draw: Draw) -> Arguments:
    x = draw.x(draw.shape(longest=16))
    multiples = [draw.dice.pick((1, 1, 2, 3)) for _ in x.shape]
    demand(max(multiples) > 1, "nothing repeats")
    return {"x": x, "multiples": setting(multiples)}


@recipe(Tier.STRICT, "PAD", "PAD_V2")
def _pad(draw: Draw) -> Arguments:
    x = draw.x()
    paddings = [[draw.dice.between(0, min(3, n // 2)) for _ in range(2)] for n in x.shape]
    demand(np.any(paddings), "nothing is added")
    value: float = draw.dice.between(-8, 8) / 4
    if x.is_quantized:
        value = draw.dice.between(np.iinfo(x.dtype).min, np.iinfo(x.dtype).max)
    return {"x": x, "paddings": setting(paddings), "pad_value": value}


def _run(draw: Draw, extent: int) -> tuple[int, int]:
    """Draws the first and last index of a large part of an axis."""
    first = draw.dice.between(0, extent // 3)
    return first, draw.dice.between(max(first, extent // 2), extent - 1)


@recipe(Tier.STRICT, "SLICE")
def _slice(draw: Draw) -> Arguments:
    x = draw.x()
    runs = [_run(draw, extent) for extent in x.shape]
    size = [last - first + 1 if draw.dice.chance(0.8) else -1 for first, last in runs]
    return {"x": x, "begin": setting([first for first, _ in runs]), "size": setting(size)}


@recipe(Tier.STRICT, "STRIDED_SLICE", several=True)
def _strided_slice(draw: Draw) -> Arguments:
    x, chance = draw.x(), draw.dice.chance
    rows, masks = [], dict.fromkeys(("begin_mask", "end_mask", "shrink_axis_mask"), 0)
    for axis, extent in enumerate(x.shape):
        first, last = _run(draw, extent)
        stride = draw.dice.pick((1, 1, 2, 3, -1, -2))
        if chance(0.1):
            masks["shrink_axis_mask"] |= 1 << axis
            rows.append((first, first + 1, 1))
            continue
        # Backwards, the end is counted from the back: -1 would not mean "before the first".
        begin, end = (first, last + 1) if stride > 0 else (last, first - 1 - extent)
        rows.append((begin - extent * chance(0.3), end, stride))
        masks["begin_mask"] |= chance(0.2) << axis
        masks["end_mask"] |= chance(0.2) << axis
    columns = map(setting, np.transpose(rows))
    return {"x": x, **dict(zip(("begin", "end", "strides"), columns, strict=True)), **masks}


@recipe(Tier.STRICT, "GATHER")
def _gather(draw: Draw) -> Arguments:
    x = draw.x()
    axis = draw.axis(x)
    shape = [draw.dice.between(2, 24)] + [draw.dice.between(1, 4)] * (x.rank < 4)
    indices = draw.dice.integers(0, x.shape[axis] - 1, shape[: draw.dice.between(1, 2)])
    return {"x": x, "axis": axis, "indices": draw.storing("indices", indices)}


@recipe(Tier.STRICT, "EMBEDDING_LOOKUP")
def _embedding_lookup(draw: Draw) -> Arguments:
    x = draw.x(draw.shape(min_rank=2))
    demand(x.shape[0] > 2, "too few rows to choose from")
    lookups = draw.dice.integers(0, x.shape[0] - 1, [draw.dice.between(2, 24)])
    return {"lookups": draw.storing("lookups", lookups), "x": x}


@recipe(Tier.STRICT, "HASHTABLE_LOOKUP", alone=True)
def _hashtable_lookup(draw: Draw) -> Arguments:
    between = draw.dice.between
    x = draw.x((between(4, 64), between(1, 48)))
    keys = 2 * draw.dice.integers(1, 500, x.shape[:1]).cumsum() - 4000
    picked = draw.dice.integers(0, len(keys) - 1, [between(16, 48)])
    lookups = keys[picked] + (draw.dice.uniform(0, 1, picked.shape) < 0.35)
    return {"lookups": draw.storing("lookups", lookups), "keys": draw.storing("keys", keys), "x": x}


@recipe(Tier.STRICT, "LSH_PROJECTION", alone=True)
def _lsh_projection(draw: Draw) -> Arguments:
    """Draws values that float16 holds exactly, because their bytes are hashed."""
    between, kind = draw.dice.between, draw.dice.pick(list(LshProjectionType))
    x = draw.holding("x", draw.dice.integers(-512, 512, (between(2, 12), between(1, 16))) / 128)
    seeds = draw.dice.integers(-512, 512, (between(16, 24), between(2, 6))) / 512
    dense = kind is LshProjectionType.DENSE
    return {
        "hash_functions": draw.holding("hash_functions", seeds),
        "x": x,
        "weights": draw.tensor("weights", x.shape[:1], 0.25, 1) if dense else None,
        "projection_type": int(kind),
    }
