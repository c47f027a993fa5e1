"""Graphs in which a compiler may share, reuse or drop a buffer that is still needed."""

from dataclasses import replace
from typing import Any

import numpy as np

from nnhal.client.builder import Spec
from nnhal.client.cases import Case
from nnhal.client.vts.graphs.network import Network
from nnhal.client.vts.graphs.patterns.pattern import Outputs, pattern
from nnhal.client.vts.graphs.steps import tensor_of, with_lifetime
from nnhal.common.model.enums import OperandLifeTime, Version
from nnhal.common.validation.simplify import with_operands

_CONSTANT = OperandLifeTime.CONSTANT_COPY


@pattern(
    each="CONV_2D DEPTHWISE_CONV_2D ADD",
    rare="FULLY_CONNECTED MAX_POOL_2D AVERAGE_POOL_2D MUL LOGISTIC TANH SOFTMAX",
)
def output_read_by(net: Network, op: str) -> Outputs:
    first = net(op, net.image())
    return [first, net(op, first)]


@pattern(each="ADD SUB MUL DIV", rare="MAXIMUM MINIMUM PRELU FULLY_CONNECTED")
def same_operand_twice(net: Network, op: str) -> Outputs:
    """Doubles an input and a result. x - x and x / x are constant, so each is used once more."""
    x = net.image(0.5, 2) if op == "DIV" else net.image()
    if op == "FULLY_CONNECTED":
        x = net.input((6, 8))
        return [net(op, x, x)]
    result = net(op, x)
    return [net(op, net(op, each, each), net.input(x.shape, 0.5, 2)) for each in (x, result)]


@pattern("ADD", each="RELU", rare="MUL TANH LOGISTIC SOFTMAX CONV_2D MAX_POOL_2D")
def still_needed_after(net: Network, op: str) -> Outputs:
    """An input and a result are each read by `op`, which could work in place, and then again."""
    x = net.image()
    result = net("ADD", net(op, x), x)
    return [net("ADD", result, net(op, result))]


@pattern(rare="CONV_2D DEPTHWISE_CONV_2D FULLY_CONNECTED MAX_POOL_2D AVERAGE_POOL_2D MUL")
def result_read_twice_by(net: Network, op: str) -> Outputs:
    """A result is read at once, and again after others could have taken its place."""
    early = net(op, net.image())
    first = net(op, net(op, early, activation="relu"))
    return [first, net(op, early)]


@pattern("ADD RESHAPE")
def view_still_needed(net: Network) -> Outputs:
    """Writing in place to a reshaped tensor would change the tensor itself, and the reverse."""
    result = net("ADD", net.input((1, 4, 6, 8)))
    first, second = (net("RESHAPE", result, shape=(1, 6, 4, 8)) for _ in range(2))
    return [net("ADD", first), net("ADD", result), net("ADD", second)]


@pattern(each="ADD", rare="MUL")
def broadcast_result_in(net: Network, op: str) -> Outputs:
    """The operands are results that nothing else reads, but too small to hold the new one."""
    column, row = net(op, net.input((1, 6, 1, 4))), net(op, net.input((1, 1, 7, 4)))
    return [net(op, net(op, net.input((4,))), net(op, column, row))]


@pattern(each="ADD", rare="CONV_2D")
def long_lived_results_of(net: Network, op: str) -> Outputs:
    """Runs three chains in turns, so that no operation reads the result of the one before it."""
    chains = [net.input((1, 3, size, 4)) for size in (4, 7, 4)]
    for _ in range(3):
        chains = [net(op, x, **{"size": 1} if op == "CONV_2D" else {}) for x in chains]
    return chains


@pattern("ADD")
def nested_skips(net: Network) -> Outputs:
    """The first result is read last, as in a U-Net."""
    results = [net.image(-1, 1)]
    for _ in range(4):
        results.append(net("ADD", results[-1], net.constant(results[0].shape, -1, 1)))
    total = results.pop()
    for skipped in reversed(results[1:]):
        total = net("ADD", total, skipped)
    return [total]


@pattern("RESHAPE")
def outputs_that_are_views(net: Network) -> Outputs:
    """Every output has the bytes of an input, and so of another output."""
    x = net.input((1, 4, 6, 8))
    first = net("RESHAPE", x, shape=(24, 8))
    return [first, net("RESHAPE", first, shape=(1, 6, 4, 8)), net("RESHAPE", x, shape=x.shape)]


@pattern(each="ADD", rare="SUB MUL")
def near_duplicates_of(net: Network, op: str) -> Outputs:
    """Two operations are equal. The others differ in activation, order or quantization."""
    x = net.image()
    y = net.input(x.shape)
    first = net(op, x, y)
    changes: tuple[dict[str, Any], ...] = (
        {},
        {"activation": "relu", "out": first},
        {"out": Spec(2 * first.scale, first.zero_point)},
    )
    return [first, net(op, y, x), *(net(op, x, y, **change) for change in changes)]


@pattern(each="CONV_2D", rare="DEPTHWISE_CONV_2D FULLY_CONNECTED MAX_POOL_2D")
def siblings_of(net: Network, op: str) -> Outputs:
    """Layers of one shape read one tensor, so a compiler may merge them or share their kernel."""
    x = net.image(-4, 4)
    return [net(op, x, activation=fused) for fused in ("none", "none", "relu1")]


@pattern(each="ADD", rare="CONV_2D")
def dead_code_around(net: Network, op: str) -> Outputs:
    """Nothing reads the first input, and only operations whose results are unused the second."""
    _, idle, x = net.image(), net.image(), net.image()
    net(op, idle)
    result = net(op, x)
    net(op, result)
    output = net(op, result)
    net(op, output)
    return [output]


def _renumbered(case: Case) -> Case:
    """Reverses the operands, so that results precede their sources, and rotates the inputs."""
    inputs = case.model.input_indexes
    model = replace(case.model, input_indexes=inputs[1:] + inputs[:1])
    model = with_operands(model, range(len(model.operands))[::-1])
    return replace(case, model=model, inputs=case.inputs[1:] + case.inputs[:1])


@pattern(each="ADD", rare="CONV_2D FULLY_CONNECTED RELU", rewrite=_renumbered)
def out_of_order(net: Network, op: str) -> Outputs:
    """Has twelve inputs and outputs, since sorting their names as text puts 10 before 2."""
    results = [net(op, net.input((1, 3, 4, 4))) for _ in range(12)]
    return [results[(5 * position + 3) % 12] for position in range(12)]


@pattern("CONCATENATION")
def wide_concatenations(net: Network) -> Outputs:
    """Joins 5, 9, 17 and 40 tensors, in which some occur several times, and then only one."""
    x = net.input((1, 2, 3, 3))
    parts = [x, *(net.input_like(x) for _ in range(10))]
    uneven = [x, *(net.input_like(x, (1, 2, 3, depth)) for depth in (1, 4, 8, 5))]
    lists = (uneven, 3), (parts[:9], 1), ((parts * 2)[:17], 2), ((parts * 4)[:40], 3), ([x, x], 0)
    return [net("CONCATENATION", each, axis=axis, out=x) for each, axis in (*lists, ([x], 3))]


@pattern("CONCATENATION", quantized_since=Version.V1_2)
def nested_concatenations(net: Network) -> Outputs:
    """Each tensor has its own quantization. Only a join along the same axis can be flattened."""
    a, b, c = (net.input((1, 3, 4, 4), -reach, reach / 2) for reach in (1, 2, 3))
    inner, other = net("CONCATENATION", [a, b], axis=3), net("CONCATENATION", [c, a], axis=3)
    return [
        net("CONCATENATION", [c, inner, b, a, c], axis=3),
        net("CONCATENATION", [other, inner], axis=1),
        other,
    ]


@pattern("CONCATENATION", each="CONV_2D", rare="ADD MAX_POOL_2D")
def concatenated_results_of(net: Network, op: str) -> Outputs:
    """The results could be written into the join, but one is in two joins and one is an output."""
    x = net.input((1, 5, 6, 3), -4, 4)
    first = net(op, x)
    second, third = (net(op, x, activation=fused, out=first) for fused in ("relu", "relu1"))
    joined = net("CONCATENATION", [first, second, third], axis=3, out=first)
    return [net(op, joined), net("CONCATENATION", [second, first], axis=1, out=first), third]


@pattern("CONCATENATION", rare=True)
def concatenated_constants(net: Network) -> Outputs:
    """Constants come first, last and in between. One of them is in both joins."""
    x = net.input((1, 3, 4, 4))
    a, b = (with_lifetime(tensor_of(x.operand, np.roll(x.data, n)), _CONSTANT) for n in (5, 11))
    joins = ([a, x, b], 3), ([x, a, x], 1)
    return [net("CONCATENATION", parts, axis=axis, out=x) for parts, axis in joins]


@pattern("CONCATENATION", rare="RELU RELU6 CONV_2D MAX_POOL_2D")
def concatenation_into(net: Network, op: str) -> Outputs:
    """Moving `op` to the parts must not change the part that is also joined elsewhere."""
    x = net.input((1, 4, 5, 3), -4, 8)
    inner = net("CONCATENATION", [x, net.input_like(x)], axis=3, out=x)
    joined = net("CONCATENATION", [net.input_like(x), inner], axis=3, out=x)
    return [net(op, joined), net("CONCATENATION", [inner, inner], axis=1, out=x)]


@pattern("SPLIT CONCATENATION", rare=True)
def split_and_rejoined(net: Network) -> Outputs:
    """The parts change places. Of the second split, one part is unused and one is an output."""
    x = net.input((1, 4, 6, 9))
    a, b, c = net.run("SPLIT", x=x, axis=3, num_splits=3)
    _, d, e = net.run("SPLIT", x=x, axis=2, num_splits=3)
    return [
        net("CONCATENATION", [c, a, b], axis=3, out=x),
        net("CONCATENATION", [d, e], axis=1, out=x),
        e,
    ]
