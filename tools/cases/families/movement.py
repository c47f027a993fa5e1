"""The operations that reshape, reorder, cut, join and pad tensors."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from nnhal.client.cases import Case
from tools.cases.families import _moves as moves
from tools.cases.families._one_operation import FLOATS, refused, start
from tools.cases.graph import FLOAT32, INT32, Graph, quant8

KINDS = FLOATS | {"quant8": quant8(0.07, 119), "int32": INT32}
TAKE_INT32 = ("EXPAND_DIMS", "SLICE", "SPLIT", "TILE", "GATHER")

# For each operation its formula, and for each setup the shape of x and the other inputs. A list
# is an int32 constant, and None an omitted one.
SETUPS: dict[str, tuple[Callable[..., Any], dict[str, tuple[Any, ...]]]] = {
    "RESHAPE": (moves.reshape, {
        "fewer_axes": ((2, 3, 4, 2), [6, 8]),
        "inferred_extent": ((5, 12), [3, -1, 2, 5]),
        "flatten": ((3, 2, 5), [-1]),
    }),
    "SQUEEZE": (moves.squeeze, {
        "one_of_two_axes": ((1, 4, 1, 5), [2]),
        "two_axes": ((1, 6, 3, 1), [3, 0]),
        "no_axes": ((3, 1, 5, 1), None),
        "every_axis": ((1, 1, 1), [0, 1, 2]),
    }),
    "EXPAND_DIMS": (moves.expand_dims, {
        "to_rank_5": ((2, 3, 2, 4), 2),
        "after_last": ((3, 5), 2),
        "negative_last": ((4, 3), -1),
        "negative_first": ((7,), -2),
    }),
    "TRANSPOSE": (moves.transpose, {
        "rank_4": ((2, 3, 4, 5), [2, 0, 3, 1]),
        "rank_3": ((3, 2, 5), [1, 2, 0]),
        "rank_1": ((7,), [0]),
        "no_perm": ((4, 7), None),
    }),
    "CHANNEL_SHUFFLE": (moves.channel_shuffle, {
        "last_axis": ((2, 2, 3, 6), 2, 3),
        "negative_axis": ((2, 12, 3), 4, -2),
        "first_axis": ((10, 3), 5, 0),
        "rank_1": ((15,), 3, -1),
    }),
    "TILE": (moves.tile, {
        "rank_3": ((2, 3, 2), [2, 1, 3]),
        "rank_1": ((5,), [4]),
        "rank_5": ((2, 1, 2, 1, 3), [1, 3, 2, 1, 2]),
    }),
    "PAD": (moves.pad, {
        "rank_4": ((2, 2, 3, 2), [[1, 0], [0, 2], [2, 1], [0, 1]]),
        "rank_2": ((3, 4), [[2, 1], [0, 3]]),
        "rank_1": ((6,), [[3, 2]]),
    }),
    "SLICE": (moves.slice_, {
        "rank_4": ((3, 4, 3, 4), [1, 0, 2, 1], [2, 3, 1, 2]),
        "to_the_end": ((5, 7), [2, 1], [-1, 4]),
        "rank_1": ((9,), [3], [6]),
        "rank_5": ((2, 3, 2, 2, 3), [0, 1, 1, 0, 1], [2, 2, 1, -1, -1]),
    }),
    "STRIDED_SLICE": (moves.strided_slice, {
        "rank_4": ((2, 5, 3, 6), [0, 1, 1, 0], [2, 5, 3, 5], [1, 2, 1, 3], 0, 0, 0),
        "backwards": ((6, 7), [4, 6], [1, 1], [-1, -2], 0, 0, 0),
        "masks": ((4, 3, 5), [2, 1, 3], [3, 1, 2], [1, 1, -1], 0b001, 0b110, 0),
        "reversed_by_masks": ((9,), [2], [5], [-2], 1, 1, 0),
        "shrink": ((3, 4, 5), [1, 1, 0], [2, 4, 5], [1, 1, 2], 0, 0, 0b001),
        "shrink_every_axis": ((3, 4), [2, 1], [3, 2], [1, 1], 0, 0, 0b11),
    }),
    "SPLIT": (moves.split, {
        "middle_axis": ((2, 6, 4), 1, 3),
        "negative_axis": ((3, 8), -1, 2),
        "one_part": ((7,), 0, 1),
        "rank_5": ((4, 2, 1, 3, 2), 0, 4),
    }),
    "GATHER": (moves.gather, {
        "repeated_rows": ((5, 3), 0, [4, 0, 4, 2, 1, 0]),
        "matrix_of_indices": ((2, 5, 4), 1, [[3, 0, 4], [1, 1, 2]]),
        "negative_axis": ((2, 3, 1, 2, 4), -1, [3, 1]),
        "one_index": ((7,), 0, [5]),
    }),
    "SPACE_TO_DEPTH": (moves.space_to_depth, {
        "block_2": ((2, 4, 6, 3), 2),
        "block_3": ((1, 6, 3, 2), 3),
        "nhwc": ((2, 2, 4, 3), 2, False),
        "nchw": ((2, 3, 4, 6), 2, True),
    }),
    "DEPTH_TO_SPACE": (moves.depth_to_space, {
        "block_2": ((2, 2, 3, 12), 2),
        "block_3": ((1, 2, 1, 18), 3),
        "nhwc": ((2, 1, 3, 8), 2, False),
        "nchw": ((2, 12, 2, 3), 2, True),
    }),
    "SPACE_TO_BATCH_ND": (moves.space_to_batch, {
        "padded": ((2, 3, 4, 2), [2, 3], [[1, 0], [2, 3]]),
        "unpadded": ((2, 6, 2, 3), [3, 1], [[0, 0], [0, 0]]),
        "nhwc": ((1, 4, 3, 2), [2, 2], [[0, 2], [1, 0]], False),
        "nchw": ((2, 2, 3, 5), [3, 2], [[1, 2], [0, 1]], True),
    }),
    "BATCH_TO_SPACE_ND": (moves.batch_to_space, {
        "block_2_by_3": ((12, 2, 3, 2), [2, 3]),
        "block_3_by_1": ((3, 2, 4, 3), [3, 1]),
        "nhwc": ((4, 1, 3, 2), [2, 2], False),
        "nchw": ((12, 2, 1, 3), [3, 2], True),
    }),
}  # fmt: skip


def _labelled(name: str, setups: Iterable[str]) -> Iterator[tuple[Graph, str, str]]:
    """Yields a graph for each type and setup of an operation. Only the first is also relaxed."""
    for label in KINDS:
        if label != "int32" or name in TAKE_INT32:
            for setup in list(setups)[: 1 if label == "relaxed" else None]:
                yield start(name, label, setup), label, setup


def _one_operation(
    graph: Graph, name: str, label: str, setup: str, by_request: bool = False
) -> Case:
    formula, setups = SETUPS[name]
    kind, (shape, *params) = KINDS[label], setups[setup]
    x = graph.input(kind, moves.sample(graph, kind, shape))
    operands = [x]
    for param in params:
        if param is None:
            operands.append(graph.omitted(INT32, 1, by_request))
        else:
            operands.append(graph.constant(INT32, param) if isinstance(param, list) else param)
    results = formula(x.real, *params)
    results = results if isinstance(results, list) else [results]
    graph.operation(name, operands, [graph.output(kind, result) for result in results])
    return graph.case(relaxed=label == "relaxed")


def _pad_v2() -> Iterator[Case]:
    setups = SETUPS["PAD"][1]
    for graph, label, setup in _labelled("PAD_V2", setups):
        kind, (shape, paddings) = KINDS[label], setups[setup]
        x = graph.input(kind, moves.sample(graph, kind, shape))
        value = 203 if label == "quant8" else kind.scalar(-3.25)
        output = graph.output(kind, moves.pad(x.real, paddings, kind.load(np.array(value))))
        graph.operation("PAD_V2", [x, graph.constant(INT32, paddings), value], [output])
        yield graph.case(relaxed=label == "relaxed")


def _padding_before_1_2() -> Iterator[Case]:
    """Yields cases in which no pad value reaches the output, as HAL 1.1 leaves it undefined."""
    kind = quant8(0.07, 0)
    graph = Graph("pad_quant8_zero_point_0_then_cropped")
    x = graph.input(kind, moves.sample(graph, kind, (2, 3, 4, 2)))
    paddings = [[0, 0], [2, 1], [1, 3], [0, 1]]
    padded = graph.temporary(kind, moves.pad(x.real, paddings))
    graph.operation("PAD", [x, graph.constant(INT32, paddings)], [padded])
    bounds = [graph.constant(INT32, v) for v in ([0, 2, 1, 0], [2, 5, 5, 2], [1, 1, 1, 1])]
    graph.operation("STRIDED_SLICE", [padded, *bounds, 0, 0, 0], [graph.output(kind, x.real)])
    yield graph.case()

    graph = Graph("space_to_batch_nd_quant8_zero_point_0")
    x = graph.input(kind, moves.sample(graph, kind, (2, 4, 6, 2)))
    params = ([2, 3], [[0, 0], [0, 0]])
    output = graph.output(kind, moves.space_to_batch(x.real, *params))
    graph.operation("SPACE_TO_BATCH_ND", [x, *(graph.constant(INT32, p) for p in params)], [output])
    yield graph.case()


def _concatenation() -> Iterator[Case]:
    setups = {
        "last_axis": ([(2, 3, 2, 4), (2, 3, 2, 1)], 3),
        "three_inputs": ([(2, 1, 5), (2, 4, 5), (2, 2, 5)], 1),
        "first_axis": ([(3, 4), (5, 4)], 0),
        "one_input": ([(9,)], 0),
    }
    for graph, label, setup in _labelled("CONCATENATION", setups):
        kind, (shapes, axis) = KINDS[label], setups[setup]
        parts = [graph.input(kind, moves.sample(graph, kind, shape)) for shape in shapes[:2]]
        parts += [graph.constant(kind, moves.sample(graph, kind, shape)) for shape in shapes[2:]]
        output = graph.output(kind, moves.concatenation([part.real for part in parts], axis))
        graph.operation("CONCATENATION", [*parts, axis], [output])
        yield graph.case(relaxed=label == "relaxed")

    result = KINDS["quant8"]
    rescaled = {
        "other_scale": (result, quant8(0.031, 119)),
        "other_zero_point": (quant8(0.07, 100), result),
        "all_rescaled": (quant8(0.083, 131), quant8(0.02, 7), quant8(0.05, 160)),
    }
    for setup, kinds in rescaled.items():
        graph = Graph(f"concatenation_quant8_{setup}")
        parts = [
            graph.input(kind, moves.sample(graph, kind, (3, 2 + number, 4)))
            for number, kind in enumerate(kinds)
        ]
        output = graph.output(result, moves.concatenation([part.real for part in parts], 1))
        graph.operation("CONCATENATION", [*parts, 1], [output])
        yield graph.case()


def _illegal() -> Iterator[Case]:
    # The operation, the shape of x, the other inputs, and the shape that the output claims.
    faults = {
        "reshape_float32_wrong_count": ("RESHAPE", (3, 4), [[5, 2]], (5, 2)),
        "squeeze_float32_extent_not_1": ("SQUEEZE", (1, 3, 4), [[1]], (1, 4)),
        "slice_float32_past_the_end": ("SLICE", (3, 4), [[1, 2], [2, 3]], (2, 3)),
        "depth_to_space_float32_indivisible": ("DEPTH_TO_SPACE", (1, 2, 3, 6), [2], (1, 4, 6, 1)),
    }
    for case_name, (name, shape, params, claimed) in faults.items():
        graph = Graph(case_name)
        x = graph.input(FLOAT32, graph.random(*shape))
        operands = [graph.constant(INT32, p) if isinstance(p, list) else p for p in params]
        yield refused(graph, name, [x, *operands], FLOAT32, claimed)


def cases() -> Iterator[Case]:
    for name, (_, setups) in SETUPS.items():
        for graph, label, setup in _labelled(name, setups):
            yield _one_operation(graph, name, label, setup)
    for name, setup in (("SQUEEZE", "no_axes"), ("TRANSPOSE", "no_perm")):
        graph = Graph(f"{name.lower()}_float32_{setup}_by_request")
        yield _one_operation(graph, name, "float32", setup, by_request=True)
    yield from _pad_v2()
    yield from _padding_before_1_2()
    yield from _concatenation()
    yield from _illegal()
