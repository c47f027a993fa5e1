"""Resizing images."""

import math
from typing import Any

import numpy as np

from nnhal.common.runtime import source_coordinates
from nnhal.server.drivers.lowering.tflite.graph import Graph, TooLarge, Value, floats, integers
from nnhal.server.drivers.lowering.tflite.operations.movement import gather
from nnhal.server.drivers.lowering.tflite.registry import lowers

# XNNPACK keeps four pointers and two weights for each pixel.
_PIXEL_BYTES = 40
# Past this, float32 no longer tells one cell from the next.
_MAX_EXTENT = 2**23


def _resize(name: str, graph: Graph, x: Value, output: Value, params: dict[str, Any]) -> Value:
    return graph.emit(
        name,
        [x, integers(output.shape[1:3])],
        x.shaped(output.shape),
        alignCorners=bool(params["align_corners"]),
        halfPixelCenters=bool(params["half_pixel_centers"]),
    )


@lowers("RESIZE_NEAREST_NEIGHBOR")
def nearest(graph: Graph, x: Value, output: Value, **params: Any) -> Value:
    """Resizes in float32, since the 8-bit kernels step in fixed point and drift to other cells."""
    return _resize("RESIZE_NEAREST_NEIGHBOR", graph, graph.real(x), output, params)


@lowers("RESIZE_BILINEAR")
def bilinear(graph: Graph, x: Value, output: Value, **params: Any) -> Value:
    """Interpolates with GATHER where XNNPACK would round half-pixel positions in its own way."""
    if (longest := max(*x.shape[1:3], *output.shape[1:3])) > _MAX_EXTENT:
        raise TooLarge(f"its image has a side of {longest}; the limit is {_MAX_EXTENT}")
    graph.reserve(output.shape[1] * output.shape[2] * _PIXEL_BYTES)
    ratios = {axis: output.shape[axis] / x.shape[axis] for axis in (1, 2)}
    is_exact = all(math.frexp(ratio)[0] == 0.5 for ratio in ratios.values())
    if is_exact or x.scales or not params["half_pixel_centers"]:
        return _resize("RESIZE_BILINEAR", graph, x, output, params)
    for axis in sorted(ratios, key=ratios.__getitem__):
        x = _interpolate(graph, x, axis, output.shape[axis])
    return x


def _interpolate(graph: Graph, x: Value, axis: int, extent: int) -> Value:
    size = x.shape[axis]
    centres = source_coordinates(size, extent, align_corners=False, half_pixel_centers=True)
    positions = (centres - 0.5).clip(0, size - 1)
    shares, cells = np.modf(positions)
    low, high = (
        graph.binary("MUL", gather(graph, x, axis, integers(at)), floats(weights[:, None]))
        for at, weights in ((cells, 1 - shares), (np.ceil(positions), shares))
    )
    shape = (*x.shape[:axis], extent, *x.shape[axis + 1 :])
    return graph.reshape(graph.binary("ADD", low, high), shape)
