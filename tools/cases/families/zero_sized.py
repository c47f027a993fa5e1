"""Every operation that takes zero-sized tensors, given one.

A model cannot declare such a tensor, since an extent of 0 means unknown. So BOX_WITH_NMS_LIMIT
keeps no box, and ROI_ALIGN then makes an image with an empty batch.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from nnhal.client.cases import Case
from nnhal.common.model.graph import Shape
from tools.cases.families._boxes import EIGHTHS, kind_for
from tools.cases.families._formulas import NONE, RELU
from tools.cases.families._images import SAME, VALID
from tools.cases.graph import FLOAT32, INT32, Graph, Kind, Value, quant8

QUANT8 = quant8(0.05, 120)
IMAGE = (0, 4, 6, 2)


@dataclass(frozen=True)
class Weights:
    """Stands for a constant of the image's type. A bias beside quantized weights is int32."""

    shape: Shape
    is_bias: bool = False

    def add_to(self, graph: Graph, kind: Kind) -> Value:
        if self.is_bias and kind == QUANT8:
            kind = Kind("int32", QUANT8.scale**2)
        return graph.constant(kind, graph.random(*self.shape, low=0.5))


def filter_and_bias(shape: Shape, depth: int) -> list[Weights]:
    return [Weights(shape), Weights((depth,), is_bias=True)]


# The type, the inputs after the image, and the output's shape. A list is an int32 tensor.
CONSUMERS: dict[str, tuple[str, list[Any], Shape]] = {
    "ADD": ("float32", [Weights((1, 4, 1, 2)), NONE], IMAGE),
    "SUB": ("quant8", [Weights((6, 2)), RELU], IMAGE),
    "MUL": ("quant8", [Weights((1, 1, 6, 1)), NONE], IMAGE),
    "DIV": ("float16", [Weights((2,)), NONE], IMAGE),
    "RELU": ("float32", [], IMAGE),
    "RELU1": ("float16", [], IMAGE),
    "RELU6": ("quant8", [], IMAGE),
    "LOGISTIC": ("quant8", [], IMAGE),
    "TANH": ("float16", [], IMAGE),
    "AVERAGE_POOL_2D": ("quant8", [SAME, 2, 1, 2, 3, NONE], (0, 4, 3, 2)),
    "L2_POOL_2D": ("float32", [VALID, 1, 2, 2, 2, NONE], (0, 2, 5, 2)),
    "MAX_POOL_2D": ("float16", [1, 0, 0, 1, 1, 1, 3, 2, NONE], (0, 4, 5, 2)),
    "CONV_2D": ("quant8", [*filter_and_bias((3, 3, 2, 2), 3), VALID, 1, 1, NONE], (0, 2, 5, 3)),
    "DEPTHWISE_CONV_2D": (
        "float32",
        [*filter_and_bias((1, 2, 3, 4), 4), SAME, 2, 2, 2, RELU],
        (0, 2, 3, 4),
    ),
    "TRANSPOSE_CONV_2D": (
        "float16",
        [*filter_and_bias((3, 2, 3, 2), 3), 0, 0, 0, 0, 1, 2, NONE, False],
        (0, 8, 8, 3),
    ),
    "FULLY_CONNECTED": ("float32", [*filter_and_bias((5, 2), 5), NONE], (0, 5)),
    "CONCATENATION": ("quant8", [3], (0, 4, 6, 4)),
    "SOFTMAX": ("float32", [1.0], IMAGE),
    "QUANTIZE": ("float16", [], IMAGE),
    "DEQUANTIZE": ("quant8", [], IMAGE),
    "RESIZE_BILINEAR": ("float32", [5, 3], (0, 3, 5, 2)),
    "RESIZE_NEAREST_NEIGHBOR": ("quant8", [1.5, 0.5, False], (0, 2, 9, 2)),
    "SLICE": ("float16", [[0, 1, 2, 0], [-1, 2, -1, 1]], (0, 2, 4, 1)),
    "TRANSPOSE": ("float32", [[0, 3, 1, 2]], (0, 2, 4, 6)),
}
OUTPUT_KINDS = {"LOGISTIC": quant8(1 / 256, 0), "QUANTIZE": QUANT8, "DEQUANTIZE": FLOAT32}


class EmptyBatch:
    """A graph in which no box is kept, with the operands that later operations read."""

    def __init__(self, op: str, label: str) -> None:
        self.graph = graph = Graph(f"{op.lower()}_{label}_zero_sized_batch")
        self.kind, self.coordinates = kind_for(label, QUANT8), kind_for(label, EIGHTHS)
        self.boxes = graph.temporary(self.coordinates, np.zeros((0, 4)))
        self.batches = graph.temporary(INT32, [])
        # Only the background, which is never kept, scores above the threshold.
        scores = graph.input(self.kind, [[0.9, 0.1]])
        rois = graph.constant(self.coordinates, [[1, 1, 5, 5, 0, 0, 4, 4]])
        self.suppress([scores, rois, graph.constant(INT32, [0])], self.boxes, self.batches)
        self.image = self.empty(self.kind, IMAGE, is_output=op == "ROI_ALIGN")
        features, ratio = graph.input(self.kind, graph.random(1, 3, 3, 2)), self.kind.scalar(2)
        inputs = [features, self.boxes, self.batches, 4, 6, ratio, ratio, 2, 2, False]
        graph.operation("ROI_ALIGN", inputs, [self.image])

    def empty(self, kind: Kind, shape: Shape, is_output: bool = True) -> Value:
        return (self.graph.output if is_output else self.graph.temporary)(kind, np.zeros(shape))

    def suppress(self, tensors: list[Value], boxes: Value, batches: Value) -> None:
        half = self.kind.scalar(0.5)
        outputs = [self.empty(self.kind, (0,)), boxes, self.empty(INT32, (0,)), batches]
        self.graph.operation("BOX_WITH_NMS_LIMIT", [*tensors, half, -1, 0, *[half] * 3], outputs)

    def feed(self, op: str, arguments: list[Any], output: Value) -> Value:
        inputs = [self.image] * (2 if op == "CONCATENATION" else 1)
        for argument in arguments:
            if isinstance(argument, Weights):
                argument = argument.add_to(self.graph, self.kind)
            elif isinstance(argument, list):
                argument = self.graph.constant(INT32, argument)
            inputs.append(argument)
        self.graph.operation(op, inputs, [output])
        return output

    def per_box(self, columns: int) -> Value:
        """Returns a tensor of shape [0, columns], computed from the image."""
        output = self.empty(self.kind, (0, columns), is_output=False)
        return self.feed("FULLY_CONNECTED", [*filter_and_bias((columns, 2), columns), NONE], output)

    def refined(self, is_output: bool) -> Value:
        sizes = self.graph.constant(self.coordinates, [[6, 6]])
        inputs = [self.boxes, self.per_box(8), self.batches, sizes]
        output = self.empty(self.coordinates, (0, 8), is_output)
        self.graph.operation("AXIS_ALIGNED_BBOX_TRANSFORM", inputs, [output])
        return output


def cases() -> Iterator[Case]:
    for op, (label, arguments, shape) in CONSUMERS.items():
        batch = EmptyBatch(op, label)
        batch.feed(op, arguments, batch.empty(OUTPUT_KINDS.get(op, batch.kind), shape))
        yield batch.graph.case()

    yield EmptyBatch("ROI_ALIGN", "float16").graph.case()

    batch = EmptyBatch("AXIS_ALIGNED_BBOX_TRANSFORM", "quant8")
    batch.refined(is_output=True)
    yield batch.graph.case()

    batch = EmptyBatch("BOX_WITH_NMS_LIMIT", "float32")
    tensors = [batch.per_box(2), batch.refined(is_output=False), batch.batches]
    batch.suppress(tensors, batch.empty(batch.coordinates, (0, 4)), batch.empty(INT32, (0,)))
    yield batch.graph.case()
