"""CONV_2D, DEPTHWISE_CONV_2D, GROUPED_CONV_2D and TRANSPOSE_CONV_2D."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from nnhal.client.cases import Case
from nnhal.common.model.enums import Version
from nnhal.common.model.graph import Array
from tools.cases.families._formulas import NONE, RELU, RELU1, RELU6, activation
from tools.cases.families._images import SAME, VALID, Slide, stored
from tools.cases.families._weights import layer
from tools.cases.graph import INT32, Graph

ALL = ("float32", "float16", "quant8", "per_channel")
OLD = ("float32", "quant8")


@dataclass(frozen=True)
class Setup:
    """`image` is NHWC: the input, or for a transposed convolution the output."""

    labels: tuple[str, ...]
    image: tuple[int, int, int, int]
    slide: Slide
    activation: int = NONE
    depth_out: int = 4
    groups: int = 1
    weights_as_inputs: bool = False


SLIDING = {
    "same_relu6": Setup((*ALL, "relaxed"), (2, 5, 6, 2), Slide((2, 3), SAME, (1, 2)), RELU6),
    "explicit": Setup(ALL, (2, 6, 4, 2), Slide((3, 4), (3, 0, 1, 2), (2, 1))),
    "valid_nchw_relu": Setup(ALL, (2, 6, 7, 2), Slide((3, 2), VALID, (2, 1), True), RELU),
    "explicit_nchw_relu1": Setup(
        ALL, (1, 4, 6, 2), Slide((2, 3), (1, 2, 0, 1), (1, 2), True), RELU1
    ),
    "same_dilated": Setup(ALL, (1, 6, 7, 2), Slide((2, 3), SAME, (1, 1), False, (3, 2))),
    "explicit_dilated_nchw": Setup(
        ALL, (1, 7, 8, 2), Slide((3, 2), (3, 1, 0, 2), (1, 2), True, (2, 3))
    ),
    "valid_weights_as_inputs": Setup(
        (*OLD, "per_channel"), (1, 6, 9, 2), Slide((3, 2), VALID, (2, 3)), weights_as_inputs=True
    ),
    "same": Setup(("quant8_small_output_scale",), (1, 4, 5, 2), Slide((3, 2), SAME)),
}
SETUPS = {
    "CONV_2D": SLIDING | {"pointwise": Setup(OLD, (2, 3, 4, 9), Slide((1, 1)), depth_out=5)},
    "DEPTHWISE_CONV_2D": SLIDING
    | {"multiplier_1": Setup(OLD, (2, 6, 7, 5), Slide((3, 3), SAME, (2, 2)), depth_out=5)},
    "GROUPED_CONV_2D": {
        "same_relu6": Setup(
            (*ALL, "relaxed"), (2, 3, 6, 6), Slide((2, 3), SAME, (1, 2), False), RELU6, 4, 2
        ),
        "explicit_nchw": Setup(
            ALL, (2, 5, 4, 6), Slide((3, 2), (1, 0, 2, 1), (2, 1), True), NONE, 9, 3
        ),
        "valid_weights_as_inputs": Setup(
            OLD, (1, 4, 7, 3), Slide((2, 3), VALID, (1, 2), False), RELU1, 6, 3, True
        ),
    },
    "TRANSPOSE_CONV_2D": {
        "same_relu6": Setup(
            (*ALL, "relaxed"), (2, 6, 7, 3), Slide((3, 4), SAME, (2, 3), False), RELU6, 2
        ),
        "explicit_nchw": Setup(
            ALL, (2, 5, 7, 3), Slide((3, 4), (2, 1, 0, 1), (1, 2), True), NONE, 2
        ),
        "valid_nchw_weights_as_inputs": Setup(
            OLD, (1, 7, 5, 3), Slide((3, 2), VALID, (2, 1), True), RELU1, 2, 1, True
        ),
        "stride_above_filter": Setup(
            OLD, (1, 8, 5, 3), Slide((2, 3), VALID, (3, 2), False), NONE, 2
        ),
    },
}


def meetings(slide: Slide, height: int, width: int) -> Iterator[tuple[int, ...]]:
    """Yields each output position (y, x), filter index (i, j) and the image cell under it."""
    positions = itertools.product(
        enumerate(slide.cells(0, height)), enumerate(slide.cells(1, width))
    )
    for (y, rows), (x, columns) in positions:
        for (i, row), (j, column) in itertools.product(rows, columns):
            yield y, x, i, j, row, column


def convolve(image: Array, filter: Array, slide: Slide) -> Array:
    """Computes a grouped convolution with a filter [depth out, height, width, group depth]."""
    batch, height, width, depth = image.shape
    depth_out, group_depth = filter.shape[0], filter.shape[3]
    sums = np.zeros((batch, len(slide.cells(0, height)), len(slide.cells(1, width)), depth_out))
    for y, x, i, j, row, column in meetings(slide, height, width):
        for channel in range(depth_out):
            first = channel // (depth_out // (depth // group_depth)) * group_depth
            pixel = image[:, row, column, first : first + group_depth]
            sums[:, y, x, channel] += (pixel * filter[channel, i, j]).sum(1)
    return sums


def convolve_transposed(
    image: Array, filter: Array, slide: Slide, height: int, width: int
) -> Array:
    sums = np.zeros((len(image), height, width, len(filter)))
    for y, x, i, j, row, column in meetings(slide, height, width):
        sums[:, row, column] += (image[:, y, x, None] * filter[:, i, j]).sum(2)
    return sums


def build(name: str, label: str, title: str, setup: Setup) -> Graph:
    graph = Graph(f"{name.lower()}_{label}_{title}")
    slide, (batch, height, width, depth) = setup.slide, setup.image
    x_shape, filter_shape = setup.image, (setup.depth_out, *slide.taps, depth // setup.groups)
    channel_dim, middle = 0, []
    if name == "DEPTHWISE_CONV_2D":
        filter_shape, channel_dim = (1, *slide.taps, setup.depth_out), 3
        middle = [setup.depth_out // depth]
    elif name == "GROUPED_CONV_2D":
        middle = [setup.groups]
    elif name == "TRANSPOSE_CONV_2D":
        x_shape = (batch, len(slide.cells(0, height)), len(slide.cells(1, width)), depth)
    x_shape = stored(np.empty(x_shape), slide.nchw).shape
    made = layer(
        graph, label, x_shape, filter_shape, setup.activation, channel_dim, setup.weights_as_inputs
    )
    image = made.x.real.transpose(0, 2, 3, 1) if slide.nchw else made.x.real
    filter = made.weights.real.swapaxes(0, channel_dim)
    tensors = [made.x, made.weights, made.bias]
    if name == "TRANSPOSE_CONV_2D":
        sums = convolve_transposed(image, filter, slide, height, width)
        if isinstance(slide.padding, int):
            tensors.append(graph.constant(INT32, stored(sums, slide.nchw).shape))
    else:
        sums = convolve(image, filter, slide)
    result = stored(activation(sums + made.real_bias, setup.activation), slide.nchw)
    output = graph.output(made.output, result)
    graph.operation(name, [*tensors, *slide.operands(*middle, setup.activation)], [output])
    return graph


def wrong_channel_dim(name: str, channel_dim: int, scalars: list[int]) -> Case:
    """Returns a case that is valid except for its filter's channelDim."""
    graph = Graph(f"{name.lower()}_per_channel_wrong_channel_dim")
    filter_shape = (2, 2, 2, 2) if name == "CONV_2D" else (1, 2, 2, 2)
    made = layer(graph, "per_channel", (1, 3, 3, 2), filter_shape, NONE, channel_dim)
    output = graph.output(made.output, np.zeros((1, 2, 2, 2)))
    graph.operation(name, [made.x, made.weights, made.bias, VALID, *scalars], [output])
    return graph.case(expect_failure=True, version=Version.V1_2)


def cases() -> Iterator[Case]:
    for name, setups in SETUPS.items():
        for title, setup in setups.items():
            for label in setup.labels:
                yield build(name, label, title, setup).case(relaxed=label == "relaxed")
    yield wrong_channel_dim("CONV_2D", 3, [1, 1, NONE])
    yield wrong_channel_dim("DEPTHWISE_CONV_2D", 1, [1, 1, 1, NONE])
