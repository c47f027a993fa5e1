"""Recurrent layers, as dense layers and arithmetic, with a sequence's steps written out.

LiteRT's own operators keep their state between runs, where the HAL passes it in and out.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, TypeAlias

from nnhal.common import Node
from nnhal.common.runtime import dynamic_shape, not_constant
from nnhal.server.drivers.lowering.tflite.graph import Graph, Value, floats
from nnhal.server.drivers.lowering.tflite.operations.elementwise import activate
from nnhal.server.drivers.lowering.tflite.operations.statistics import standardize
from nnhal.server.drivers.lowering.tflite.registry import lowers

_MAX_STEPS = 256
_LAYER_NORM_EPSILON = 1e-8
# From one step's input and the state to the next state, whose first part is the output.
_Step: TypeAlias = Callable[[Value, Sequence[Value]], list[Value]]
# From the operands and a direction's prefix to its step and its initial state.
_Cell: TypeAlias = Callable[[Graph, Mapping[str, Any], str], tuple[_Step, list[Value]]]


def _too_long(node: Node) -> str | None:
    if reason := dynamic_shape(node, ["x"]):
        return reason
    axes = (0, 1) if not_constant(node, ["time_major"]) else (0 if node["time_major"] else 1,)
    if (steps := max(node["x"].shape[axis] for axis in axes)) > _MAX_STEPS:
        return f"input 0 (x) has {steps} time steps; the limit is {_MAX_STEPS}"
    return None


def _product(graph: Graph, x: Value, weights: Value, bias: Value | None = None) -> Value:
    return graph.emit("FULLY_CONNECTED", [x, weights, bias], Value((x.shape[0], weights.shape[0])))


def _side_by_side(graph: Graph, given: Mapping[str, Any], *names: str) -> Value:
    return graph.join([given[name] for name in names if given.get(name)], 1)


def _rnn_cell(graph: Graph, given: Mapping[str, Any], way: str) -> tuple[_Step, list[Value]]:
    names = (f"{way}{kind}weights" for kind in ("", "aux_", "recurrent_"))
    weights = _side_by_side(graph, given, *names)

    def step(x: Value, state: Sequence[Value]) -> list[Value]:
        sums = _product(graph, graph.join([x, *state], 1), weights, given[f"{way}bias"])
        return [activate(graph, sums, given["activation"])]

    return step, [given[f"{way}hidden_state"]]


def _lstm_cell(graph: Graph, given: Mapping[str, Any], way: str) -> tuple[_Step, list[Value]]:
    sources = ("input", "aux_input", "recurrent")
    weights = {
        gate: _side_by_side(graph, given, *(f"{way}{each}_to_{gate}_weights" for each in sources))
        for gate in ("input", "forget", "cell", "output")
        if given[f"{way}input_to_{gate}_weights"]  # With CIFG there is no input gate.
    }
    add, multiply = (partial(graph.binary, name) for name in ("ADD", "MUL"))
    sigmoid = partial(graph.unary, "LOGISTIC")
    squash = partial(activate, graph, activation=given["activation"])

    def gate(name: str, seen: Value, cell: Value) -> Value:
        bias, norm = given[f"{way}{name}_gate_bias"], given.get(f"{way}{name}_layer_norm_weights")
        total = _product(graph, seen, weights[name], None if norm else bias)
        if peephole := given.get(f"{way}cell_to_{name}_weights"):
            total = add(total, multiply(cell, peephole))
        if norm:
            total = add(multiply(standardize(graph, total, [1], _LAYER_NORM_EPSILON), norm), bias)
        return total

    def clip(x: Value, bound: float) -> Value:
        return graph.clamp(x, -bound, bound) if bound else x

    def step(x: Value, state: Sequence[Value]) -> list[Value]:
        seen, cell = graph.join([x, state[0]], 1), state[1]
        keep = sigmoid(gate("forget", seen, cell))
        if "input" in weights:
            admit = sigmoid(gate("input", seen, cell))
        else:
            admit = graph.binary("SUB", floats([1]), keep)
        update = multiply(admit, squash(gate("cell", seen, cell)))
        cell = clip(add(multiply(keep, cell), update), given["cell_clip"])
        output = multiply(sigmoid(gate("output", seen, cell)), squash(cell))
        if projection := given[f"{way}projection_weights"]:
            projected = _product(graph, output, projection, given[f"{way}projection_bias"])
            output = clip(projected, given["proj_clip"])
        return [output, cell]

    return step, [given[f"{way}output_state"], given[f"{way}cell_state"]]


_CELLS: dict[str, _Cell] = {"RNN": _rnn_cell, "LSTM": _lstm_cell}


def _unroll(
    kind: str, graph: Graph, x: Value, given: Mapping[str, Any], way: str = ""
) -> list[Value]:
    """Returns the output of every time step, laid out as `x` is, and then the final state."""
    step, state = _CELLS[kind](graph, given, way)
    order = (0, 1, 2) if given["time_major"] else (1, 0, 2)
    times, batch, size = (x := graph.transpose(x, order)).shape
    rows, outputs = graph.reshape(x, (times * batch, size)), {}
    for time in reversed(range(times)) if way == "bw_" else range(times):
        state = step(graph.narrow(rows, 0, time * batch, batch), state)
        outputs[time] = state[0]
    joined = graph.join([outputs[time] for time in range(times)], 0)
    return [graph.transpose(graph.reshape(joined, (times, batch, joined.shape[1])), order), *state]


@lowers("RNN")
def rnn(graph: Graph, x: Value, **given: Any) -> list[Value]:
    step, state = _rnn_cell(graph, given, "")
    return step(x, state) * 2


@lowers("LSTM")
def lstm(graph: Graph, x: Value, scratch: Value, **given: Any) -> list[Value]:
    step, state = _lstm_cell(graph, given, "")
    output, cell = step(x, state)
    return [graph.full(scratch.shape, 0), output, cell, output]


@lowers("UNIDIRECTIONAL_SEQUENCE_RNN:RNN", "UNIDIRECTIONAL_SEQUENCE_LSTM:LSTM", rule=_too_long)
def one_way(kind: str, graph: Graph, node: Node, x: Value, **given: Any) -> list[Value]:
    return _unroll(kind, graph, x, given)[: len(node.outputs)]


@lowers("BIDIRECTIONAL_SEQUENCE_RNN:RNN", "BIDIRECTIONAL_SEQUENCE_LSTM:LSTM", rule=_too_long)
def both_ways(
    kind: str, graph: Graph, node: Node, x: Value, bw_output: Value | None, **given: Any
) -> list[Value]:
    inputs = [x, given["aux_input"] or x]
    if given.get("fw_aux_weights") or given.get("fw_aux_input_to_output_weights"):
        inputs = [graph.join(inputs, 2)] * 2
    (forward, *fw_state), (backward, *bw_state) = (
        _unroll(kind, graph, each, given, way)
        for each, way in zip(inputs, ("fw_", "bw_"), strict=True)
    )
    outputs = [forward, backward]
    if given["merge_outputs"]:
        unused = [graph.full(bw_output.shape, 0)] if bw_output else []
        outputs = [graph.join(outputs, 2), *unused]
    return [*outputs, *fw_state, *bw_state][: len(node.outputs)]


@lowers("SVDF")
def svdf(
    graph: Graph, x: Value, weights_time: Value, state: Value, output: Value, **given: Any
) -> list[Value]:
    batch, (filters, slots) = x.shape[0], weights_time.shape
    newest = graph.reshape(_product(graph, x, given["weights_feature"]), (batch, filters, 1))
    memory = newest
    if slots > 1:
        older = graph.narrow(graph.reshape(state, (batch, filters, slots)), 2, 0, slots - 1)
        memory = graph.join([older, newest], 2)
    terms = graph.binary("MUL", memory, weights_time)
    sums = graph.reduce("SUM", graph.reshape(terms, (*output.shape, given["rank"] * slots)), [2])
    sums = graph.reshape(sums, output.shape)
    if given["bias"]:
        sums = graph.binary("ADD", sums, given["bias"])
    moved_on = graph.narrow(graph.pad(memory, [(0, 0), (0, 0), (0, 1)]), 2, 1, slots)
    return [moved_on, activate(graph, sums, given["activation"])]
