"""QUANTIZED_16BIT_LSTM.

Android pairs [x, output_state] with [recurrent weights, input weights], and its cases demand
that. These cases are built so that this and the specified pairing give the same result. Cell
states are small, where 16-bit fixed point stays within one step of the real formula.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from nnhal.client.cases import Case
from nnhal.common.model.graph import Array
from tools.cases.graph import Graph, Kind, quant8

UNIT_RANGE, CELL = quant8(1 / 128, 128), Kind("quant16_symm", 2**-11)


def build(
    graph: Graph,
    weight_kind: Kind,
    arrays: dict[str, Array],
    fed: bool = False,
    **kinds: Kind,
) -> Case:
    """Returns a case from `arrays`: x, cell, state, and by gate, input, recurrent and bias."""
    add = graph.input if fed else graph.constant
    bias_kind = Kind("int32", weight_kind.scale / 128)
    x = graph.input(kinds.get("x", UNIT_RANGE), arrays["x"])
    inputs = [add(weight_kind, values) for values in arrays["input"]]
    recurrent = [add(kinds.get("recurrent", weight_kind), values) for values in arrays["recurrent"]]
    biases = [add(kinds.get("bias", bias_kind), values) for values in arrays["bias"]]
    cell = graph.input(kinds.get("cell", CELL), arrays["cell"])
    state = graph.input(UNIT_RANGE, arrays["state"])
    i, f, g, o = (
        x.real @ w.real.T + state.real @ r.real.T + b.real
        for w, r, b in zip(inputs, recurrent, biases, strict=True)
    )
    new_cell = cell.real / (1 + np.exp(-f)) + np.tanh(g) / (1 + np.exp(-i))
    outputs = [
        graph.output(CELL, new_cell),
        graph.output(kinds.get("output", UNIT_RANGE), np.tanh(new_cell) / (1 + np.exp(-o))),
    ]
    graph.operation("QUANTIZED_16BIT_LSTM", [x, *inputs, *recurrent, *biases, cell, state], outputs)
    return graph.case()


def random_arrays(graph: Graph, batch: int, size: int, units: int) -> dict[str, Any]:
    shapes = {
        "x": (batch, size),
        "input": (4, units, size),
        "recurrent": (4, units, units),
        "bias": (4, units),
        "cell": (batch, units),
        "state": (batch, units),
    }
    return {name: graph.random(*shape, low=-0.75, high=0.75) for name, shape in shapes.items()}


def cases() -> Iterator[Case]:
    for fed, kind in ((False, quant8(0.0071, 113)), (True, quant8(0.0083, 147))):
        suffix = "_fed" if fed else ""
        graph = Graph(f"quantized_16bit_lstm_quant8_state_equals_input{suffix}")
        arrays = random_arrays(graph, 3, 5, 5)
        yield build(graph, kind, arrays | {"state": arrays["x"]}, fed)

        graph = Graph(f"quantized_16bit_lstm_quant8_repeating_weights{suffix}")
        arrays = random_arrays(graph, 2, 3, 6)
        yield build(graph, kind, arrays | {"recurrent": np.tile(arrays["input"], 2)}, fed)
