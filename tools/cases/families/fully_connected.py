"""FULLY_CONNECTED."""

from collections.abc import Iterator

from nnhal.client.cases import Case
from tools.cases.families._formulas import NONE, RELU, RELU1, RELU6, activation
from tools.cases.families._weights import layer
from tools.cases.graph import Graph

ALL = ("float32", "float16", "quant8")
# The labels, the shapes of x and the weights, and the activation.
SETUPS = {
    "matrix": ((*ALL, "relaxed", "quant8_small_output_scale"), (3, 11), (7, 11), NONE),
    "rank_4_relu6": (ALL, (4, 2, 3, 4), (9, 24), RELU6),
    "rows_cross_axes_relu1": (ALL, (2, 3, 5), (7, 6), RELU1),
    "weights_as_inputs_relu": (ALL, (4, 9), (5, 9), RELU),
}


def cases() -> Iterator[Case]:
    for title, (labels, x_shape, weights_shape, code) in SETUPS.items():
        for label in labels:
            graph = Graph(f"fully_connected_{label}_{title}")
            made = layer(graph, label, x_shape, weights_shape, code, as_inputs="as_inputs" in title)
            rows = made.x.real.reshape(-1, 1, weights_shape[1])
            sums = (rows * made.weights.real).sum(2) + made.real_bias
            output = graph.output(made.output, activation(sums, code))
            graph.operation("FULLY_CONNECTED", [made.x, made.weights, made.bias, code], [output])
            yield graph.case(relaxed=label == "relaxed")
