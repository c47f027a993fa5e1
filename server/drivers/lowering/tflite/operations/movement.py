"""Operations that only move values."""

from typing import Any

import numpy as np

from nnhal.common.runtime import around, strided_slices
from nnhal.server.drivers.lowering.tflite.graph import Graph, Value, integers
from nnhal.server.drivers.lowering.tflite.registry import lowers


def listed(value: Value) -> Any:
    """Returns the numbers in a fixed tensor as a list."""
    assert value.data is not None
    return value.data.tolist()


@lowers("EXPAND_DIMS", "RESHAPE", "SQUEEZE", fixed=("shape", "axes"))
def reshape(x: Value) -> Value:
    return x


@lowers("TRANSPOSE", fixed=("perm",))
def transpose(graph: Graph, x: Value, perm: Value | None) -> Value:
    return graph.transpose(x, listed(perm) if perm else list(reversed(range(len(x.shape)))))


@lowers("CHANNEL_SHUFFLE")
def shuffle(graph: Graph, x: Value, num_groups: int, axis: int) -> Value:
    outer, channels, inner = around(x.shape, axis)
    groups = graph.reshape(x, (outer, num_groups, channels // num_groups, inner))
    return graph.transpose(groups, (0, 2, 1, 3))


@lowers("DEPTH_TO_SPACE:", "SPACE_TO_DEPTH:")
def blocks(name: str, graph: Graph, x: Value, block_size: int, output: Value) -> Value:
    return x if block_size == 1 else graph.emit(name, [x], output, blockSize=block_size)


@lowers("BATCH_TO_SPACE_ND:", "SPACE_TO_BATCH_ND:", fixed=("block_shape", "paddings"))
def batches(name: str, graph: Graph, x: Value, output: Value, **params: Any) -> Value:
    margins = params.get("paddings") or integers(np.zeros((2, 2)))  # The HAL has no crops.
    return graph.emit(name, [x, params["block_shape"], margins], output)


@lowers("PAD", "PAD_V2", fixed=("paddings",))
def pad(graph: Graph, x: Value, paddings: Value, **params: Any) -> Value:
    return graph.pad(x, listed(paddings), params.get("pad_value"))


@lowers("CONCATENATION")
def concatenate(graph: Graph, x: list[Value], axis: int, output: Value) -> Value:
    return graph.join([graph.encode(part, output) for part in x if part.size], axis)


@lowers("PACK")
def pack(graph: Graph, x: list[Value], axis: int, output: Value) -> Value:
    outer, _, inner = around(output.shape, axis)
    return graph.join([graph.reshape(part, (outer, inner)) for part in x], 1)


@lowers("MIRROR_PAD", fixed=("paddings",))
def mirror_pad(graph: Graph, x: Value, paddings: Value, mode: int) -> Value:
    return graph.mirror(x, listed(paddings), mode)


@lowers("REVERSE", fixed=("axis",))
def reverse(graph: Graph, x: Value, axis: Value) -> Value:
    rows = graph.reshape(x, around(x.shape, *listed(axis)))
    return graph.emit("REVERSE_V2", [rows, integers([1])], rows)


@lowers("SPLIT")
def split(graph: Graph, x: Value, axis: int, num_splits: int) -> list[Value]:
    length = x.shape[axis] // num_splits
    return [graph.narrow(x, axis, part * length, length) for part in range(num_splits)]


@lowers("SLICE", fixed=("begin", "size"))
def plain_slice(graph: Graph, x: Value, begin: Value, output: Value) -> Value:
    return graph.slice(x, listed(begin), output.shape)


@lowers("STRIDED_SLICE", fixed=("begin", "end", "strides"))
def strided_slice(graph: Graph, x: Value, **params: Any) -> Value:
    slices = strided_slices(len(x.shape), params)
    spans = [range(extent)[each] for extent, each in zip(x.shape, slices, strict=True)]
    starts, shape = [span[0] for span in spans], tuple(map(len, spans))
    steps = [span.step if len(span) > 1 else 1 for span in spans]
    if set(steps) == {1}:
        return graph.slice(x, starts, shape)
    # A negative bound counts from the end, so that -1 - extent is just before the start.
    ends = [
        span[-1] + 1 if step > 0 else span[-1] - 1 - extent
        for span, step, extent in zip(spans, steps, x.shape, strict=True)
    ]
    return graph.emit("STRIDED_SLICE", [x, *map(integers, (starts, ends, steps))], x.shaped(shape))


@lowers("TILE", fixed=("multiples",))
def tile(graph: Graph, x: Value, multiples: Value) -> Value:
    return graph.tile(x, listed(multiples))


@lowers("GATHER", indices="indices")
def gather(graph: Graph, x: Value, axis: int, indices: Value) -> Value:
    outer, _, inner = shape = around(x.shape, axis)
    operands = [graph.reshape(x, shape), graph.reshape(indices, [indices.size])]
    return graph.emit("GATHER", operands, x.shaped((outer, indices.size, inner)), axis=1)


@lowers("EMBEDDING_LOOKUP", indices="lookups")
def look_up(graph: Graph, x: Value, lookups: Value) -> Value:
    return gather(graph, x, 0, lookups)


@lowers("FILL", fixed=("shape",), live=("value",))
def fill(graph: Graph, value: Value, output: Value) -> Value:
    return graph.tile(graph.reshape(value, [1]), [output.size])


@lowers("RANK")
def rank(x: Value) -> Value:
    return integers(len(x.shape))
