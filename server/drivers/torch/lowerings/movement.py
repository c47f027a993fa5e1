"""Operations that only move values, or make them from shapes.

Many work at rank 3, `around` their axis, since CUDA kernels limit the rank.
"""

import math
from collections.abc import Mapping

import numpy as np
import torch

from nnhal.common.runtime import around, require_indexes, strided_slices
from nnhal.server.drivers.torch.kernel import Binding, Kernel, Lowering, torch_dtype
from nnhal.server.drivers.torch.lowerings.geometry import padded


def _reshape(op: Binding) -> Kernel:
    shape = op.shape
    return Kernel(lambda x: x.reshape(shape), op.stored("x"))


def _transpose(op: Binding) -> Kernel:
    order = op["perm"].data.tolist() if op["perm"] else list(range(op["x"].rank))[::-1]
    return Kernel(lambda x: x.permute(order), op.stored("x"))


def _channel_shuffle(op: Binding) -> Kernel:
    outer, _, inner = around(shape := op.shape, op["axis"])
    groups = (outer, op["num_groups"], -1, inner)
    return Kernel(lambda x: x.reshape(groups).transpose(1, 2).reshape(shape), op.stored("x"))


def _concatenation(op: Binding) -> Kernel:
    axis, sources = op["axis"], [op.constants.source(part.index) for part in op["x"]]
    return Kernel(lambda *parts: torch.cat(parts, axis), *sources)


def _pack(op: Binding) -> Kernel:
    outer, _, inner = around(shape := op.shape, op["axis"])
    return Kernel(
        lambda *parts: torch.stack([x.reshape(outer, inner) for x in parts], 1).reshape(shape),
        *(op.constants.source(part.index) for part in op["x"]),
    )


def _reverse(op: Binding) -> Kernel:
    view = around(shape := op.shape, op["axis"].data.item())
    return Kernel(lambda x: x.reshape(view).flip(1).reshape(shape), op.stored("x"))


def _mirror_pad(op: Binding) -> Kernel:
    """Gathers along each axis, since PyTorch's own pad has one mode, and few ranks and types."""
    shape, extents, steps = op.shape, op["x"].shape, []
    for axis, pair in enumerate(op["paddings"].data.tolist()):
        if any(pair):
            cells = np.pad(np.arange(extents[axis]), pair, "symmetric" if op["mode"] else "reflect")
            steps.append(((math.prod(shape[:axis]), extents[axis], -1), op.upload(cells)))

    def pad(x: torch.Tensor) -> torch.Tensor:
        for view, chosen in steps:
            x = x.reshape(view).index_select(1, chosen)
        return x.reshape(shape)

    return Kernel(pad, op.stored("x"))


def _split(op: Binding) -> Kernel:
    axis, count = op["axis"], op["num_splits"]
    return Kernel(lambda x: x.chunk(count, axis), op.stored("x"))


def _tile(op: Binding) -> Kernel:
    before, shape, multiples = op["x"].shape, op.shape, op["multiples"].data.tolist()
    repeats = [(math.prod(before[:axis]), n) for axis, n in enumerate(multiples) if n > 1][::-1]

    def tile(x: torch.Tensor) -> torch.Tensor:
        for outer, count in repeats:
            x = x.reshape(outer, 1, -1).expand(-1, count, -1)
        return x.reshape(shape).contiguous()

    return Kernel(tile, op.stored("x"))


def _pad(op: Binding) -> Kernel:
    amounts = op["paddings"].data.tolist()
    fill = op["pad_value"] if op.node.type.name == "PAD_V2" else 0
    return Kernel(lambda x: padded(x, amounts, fill), op.stored("x"))


def _slice(op: Binding) -> Kernel:
    spans = zip(op["begin"].data.tolist(), op.shape, strict=True)
    region = tuple(slice(start, start + count) for start, count in spans)
    return Kernel(lambda x: x[region], op.stored("x"))


def _strided_slice(op: Binding) -> Kernel:
    params = {name: op[name] for name in ("begin", "end", "strides", "begin_mask", "end_mask")}
    extents, shape = op["x"].shape, op.shape
    spans = strided_slices(len(extents), params)
    cells = [range(extent)[span] for extent, span in zip(extents, spans, strict=True)]
    # PyTorch has no negative strides, so those axes are taken in rising order and flipped.
    flipped = [axis for axis, taken in enumerate(cells) if taken.step < 0]
    rising = [taken if taken.step > 0 else taken[::-1] for taken in cells]
    region = tuple(slice(each[0], each[-1] + 1, each.step if each[1:] else 1) for each in rising)
    return Kernel(
        lambda x: (x[region].flip(flipped) if flipped else x[region]).reshape(shape), op.stored("x")
    )


def _take(op: Binding, axis: int, param: str) -> Kernel:
    """Gathers, with the indices checked on the host: on a GPU a wrong one ends the context."""
    indices, view, shape = op[param].data.ravel(), around(op["x"].shape, axis), op.shape
    require_indexes(indices, view[1], param)
    chosen = op.upload(indices.astype(np.int64))
    return Kernel(lambda x: x.reshape(view).index_select(1, chosen).reshape(shape), op.stored("x"))


def _full(op: Binding, value: float) -> Kernel:
    shape, dtype, device = op.shape, torch_dtype(op.outputs[0]), op.constants.device
    return Kernel(lambda: torch.full(shape, value, dtype=dtype, device=device))


LOWERINGS: Mapping[str, Lowering] = {
    **dict.fromkeys(("RESHAPE", "SQUEEZE", "EXPAND_DIMS"), _reshape),
    **dict.fromkeys(("PAD", "PAD_V2"), _pad),
    "TRANSPOSE": _transpose,
    "CHANNEL_SHUFFLE": _channel_shuffle,
    "CONCATENATION": _concatenation,
    "PACK": _pack,
    "REVERSE": _reverse,
    "MIRROR_PAD": _mirror_pad,
    "SPLIT": _split,
    "TILE": _tile,
    "SLICE": _slice,
    "STRIDED_SLICE": _strided_slice,
    "GATHER": lambda op: _take(op, op["axis"], "indices"),
    "EMBEDDING_LOOKUP": lambda op: _take(op, 0, "lookups"),
    "FILL": lambda op: _full(op, op["value"]),
    "RANK": lambda op: _full(op, op["x"].rank),
}
