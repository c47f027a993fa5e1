"""Models that leave extents, ranks or parameters for the request to settle.

A model with an output or temporary of unknown shape uses some feature of HAL 1.2, because older
versions cannot report such a shape.
"""

import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from nnhal.client.cases import Case
from nnhal.common.model.graph import Array, Shape
from tools.cases.families import _moves as moves
from tools.cases.families._formulas import NONE, RELU, RELU1, activation
from tools.cases.graph import FLOAT16, FLOAT32, INT32, Graph, Kind, Value, quant8

KINDS = {"float32": FLOAT32, "float16": FLOAT16, "quant8": quant8(0.07, 119)}
# What a model declares of a shape.
DECLARED: dict[str, Callable[[Shape], Shape]] = {
    "known": lambda shape: shape,
    "unknown_first_extent": lambda shape: (0, *shape[1:]),
    "unknown_extents": lambda shape: (0,) * len(shape),
    "unknown_rank": lambda shape: (),
}
# The case, the operation and its formula, the shape of x, and the parameters.
FROM_REQUEST: tuple[tuple[str, str, Callable[..., Any], Shape, tuple[Any, ...]], ...] = (
    ("reshape_shape", "RESHAPE", moves.reshape, (2, 3, 4), ([4, -1, 2],)),
    ("squeeze_axes", "SQUEEZE", moves.squeeze, (1, 4, 1, 3), ([2],)),
    ("transpose_perm", "TRANSPOSE", moves.transpose, (2, 3, 4), ([1, 2, 0],)),
    ("pad_paddings", "PAD", moves.pad, (3, 4), ([[1, 2], [3, 0]],)),
    ("slice_bounds", "SLICE", moves.slice_, (5, 6), ([1, 2], [3, -1])),
    (
        "strided_slice_bounds_and_masks",
        "STRIDED_SLICE",
        moves.strided_slice,
        (3, 5, 6),
        ([1, 3, 5], [2, 4, 0], [1, 2, -2], 0b010, 0b100, 0b001),
    ),
    ("tile_multiples", "TILE", moves.tile, (2, 3), ([3, 2],)),
    ("expand_dims_axis", "EXPAND_DIMS", moves.expand_dims, (3, 4), (-2,)),
    ("split_axis_and_count", "SPLIT", moves.split, (4, 6), (1, 2)),
    ("gather_axis_and_indices", "GATHER", moves.gather, (3, 5), (1, [[4, 0], [2, 2]])),
    ("channel_shuffle_groups_and_axis", "CHANNEL_SHUFFLE", moves.channel_shuffle, (6, 4), (2, 0)),
    (
        "space_to_depth_block_and_layout",
        "SPACE_TO_DEPTH",
        moves.space_to_depth,
        (1, 2, 4, 6),
        (2, True),
    ),
    (
        "depth_to_space_block_and_layout",
        "DEPTH_TO_SPACE",
        moves.depth_to_space,
        (1, 2, 3, 8),
        (2, False),
    ),
    (
        "space_to_batch_block_and_paddings",
        "SPACE_TO_BATCH_ND",
        moves.space_to_batch,
        (1, 3, 4, 2),
        ([2, 3], [[0, 1], [2, 0]]),
    ),
    ("batch_to_space_block", "BATCH_TO_SPACE_ND", moves.batch_to_space, (6, 2, 1, 2), ([3, 2],)),
)


def _declare(add: Callable[..., Value], kind: Kind, real: Array, how: str) -> Value:
    return add(kind, real, declared=DECLARED[how](real.shape))


def _chain(name: str, kind: Kind, inputs: str, temporaries: str, outputs: str) -> Case:
    """Chains ADD, TRANSPOSE, CONCATENATION and SPLIT, each of which needs the shape before it."""
    graph = Graph(name)
    x = _declare(graph.input, kind, graph.random(2, 3, 4), inputs)
    y = _declare(graph.input, kind, graph.random(3, 1), inputs)
    total = _declare(graph.temporary, kind, x.real + y.real, temporaries)
    graph.operation("ADD", [x, y, NONE], [total])
    turned = _declare(graph.temporary, kind, moves.transpose(total.real, [2, 0, 1]), temporaries)
    graph.operation("TRANSPOSE", [total, graph.constant(INT32, [2, 0, 1])], [turned])
    extra = graph.constant(kind, graph.random(4, 2, 2))
    real = moves.concatenation([turned.real, extra.real], 2)
    joined = _declare(graph.temporary, kind, real, temporaries)
    graph.operation("CONCATENATION", [turned, extra, 2], [joined])
    halves = [_declare(graph.output, kind, half, outputs) for half in moves.split(real, 0, 2)]
    graph.operation("SPLIT", [joined, 0, 2], halves)
    return graph.case()


def _unknown_shapes() -> Iterator[Case]:
    roles = ("inputs", "temporaries", "outputs")
    for how, role in itertools.product(list(DECLARED)[1:], roles):
        declared = [how if other == role else "known" for other in roles]
        yield _chain(f"shapes_float32_{role}_of_{how}", FLOAT32, *declared)
    for (label, kind), how in itertools.product(KINDS.items(), ("unknown_extents", "unknown_rank")):
        yield _chain(f"shapes_{label}_all_of_{how}", kind, how, how, how)


def _output_read_again() -> Case:
    graph = Graph("shapes_float32_unknown_output_feeds_an_operation")
    x = graph.input(FLOAT32, graph.random(2, 3), declared=(0, 3))
    tiled = graph.output(FLOAT32, moves.tile(x.real, [2, 3]), declared=(0, 0))
    graph.operation("TILE", [x, graph.constant(INT32, [2, 3])], [tiled])
    squares = graph.output(FLOAT32, tiled.real * tiled.real, declared=())
    graph.operation("MUL", [tiled, tiled, NONE], [squares])
    return graph.case()


def _zero_sized() -> Iterator[Case]:
    """Yields cases in which an empty slice goes through TRANSPOSE into a CONCATENATION."""
    for label, kind in KINDS.items():
        graph = Graph(f"shapes_{label}_zero_sized_temporaries")
        x = graph.input(kind, moves.sample(graph, kind, (3, 4)))
        bounds = [graph.constant(INT32, values) for values in ([0, 1], [3, 0])]
        empty = graph.temporary(kind, np.zeros((3, 0)))
        graph.operation("SLICE", [x, *bounds], [empty])
        turned = graph.temporary(kind, np.zeros((0, 3)))
        graph.operation("TRANSPOSE", [empty, graph.constant(INT32, [1, 0])], [turned])
        y = graph.input(kind, moves.sample(graph, kind, (5, 3)))
        graph.operation("CONCATENATION", [turned, y, 0], [graph.output(kind, y.real)])
        yield graph.case()


def _parameters_from_request() -> Iterator[Case]:
    for (what, name, formula, shape, params), (label, how) in itertools.product(
        FROM_REQUEST, (("float32", "unknown_rank"), ("float16", "unknown_extents"))
    ):
        graph, kind = Graph(f"shapes_{label}_{what}_from_request"), KINDS[label]
        x = graph.input(kind, moves.sample(graph, kind, shape))
        given = [
            graph.input(INT32, param) if isinstance(param, list) else graph.scalar_input(param)
            for param in params
        ]
        results = formula(x.real, *params)
        results = results if isinstance(results, list) else [results]
        graph.operation(name, [x, *given], [_declare(graph.output, kind, r, how) for r in results])
        yield graph.case()


def _computed_shape() -> Case:
    graph = Graph("shapes_float32_reshape_to_a_computed_shape")
    x = graph.input(FLOAT32, graph.random(4, 6))
    extents = graph.input(INT32, [7, 2, 4, 3], declared=(0,))
    shape = graph.temporary(INT32, [3, 2, 4])
    graph.operation("GATHER", [extents, 0, graph.constant(INT32, [3, 1, 2])], [shape])
    output = graph.output(FLOAT32, moves.reshape(x.real, [3, 2, 4]), declared=(0, 0, 0))
    graph.operation("RESHAPE", [x, shape], [output])
    return graph.case()


def _scalars_from_request() -> Iterator[Case]:
    """Yields cases with scalars as inputs but all shapes declared, so none is dynamic."""
    for label, kind in KINDS.items():
        graph = Graph(f"shapes_{label}_pad_value_and_activation_from_request")
        x = graph.input(kind, graph.random(3, 4))
        value = graph.scalar_input(128 if label == "quant8" else kind.scalar(0.625))
        paddings = [[1, 0], [0, 2]]
        padded = graph.temporary(kind, moves.pad(x.real, paddings, kind.load(value.stored)))
        graph.operation("PAD_V2", [x, graph.constant(INT32, paddings), value], [padded])
        y = graph.constant(kind, graph.random(6, low=-1, high=0.3))
        output = graph.output(kind, activation(padded.real + y.real, RELU1))
        graph.operation("ADD", [padded, y, graph.scalar_input(RELU1)], [output])
        yield graph.case()


def _convolution() -> Case:
    graph = Graph("shapes_float32_conv_2d_strides_from_request")
    x = graph.input(FLOAT32, graph.random(2, 5, 8, 2), declared=(0, 0, 0, 2))
    filter = graph.constant(FLOAT32, graph.random(3, 2, 2, 2))
    bias = graph.constant(FLOAT32, graph.random(3))
    sums = np.empty((2, 2, 3, 3))
    for n, row, column, channel in np.ndindex(sums.shape):
        patch = x.real[n, 2 * row : 2 * row + 2, 3 * column : 3 * column + 2]
        sums[n, row, column, channel] = np.sum(patch * filter.real[channel]) + bias.real[channel]
    valid_padding = 2
    scalars = [graph.scalar_input(value) for value in (valid_padding, 3, 2, RELU, False)]
    output = graph.output(FLOAT32, activation(sums, RELU), declared=(0, 0, 0, 3))
    graph.operation("CONV_2D", [x, filter, bias, *scalars], [output])
    return graph.case()


def _fixed_by_request() -> Iterator[Case]:
    """Yields cases for HAL 1.0, in which the request completes only an input's shape."""
    for label in ("float32", "quant8"):
        graph, kind = Graph(f"shapes_{label}_input_extent_fixed_by_request"), KINDS[label]
        x = graph.input(kind, graph.random(3, 2, 4), declared=(0, 2, 4))
        y = graph.constant(kind, graph.random(2, 4))
        graph.operation("ADD", [x, y, NONE], [graph.output(kind, x.real + y.real)])
        yield graph.case()


def cases() -> Iterator[Case]:
    yield from _fixed_by_request()
    yield from _unknown_shapes()
    yield _output_read_again()
    yield from _zero_sized()
    yield from _parameters_from_request()
    yield _computed_shape()
    yield from _scalars_from_request()
    yield _convolution()
