"""What the AIDL versions move: PACK, MIRROR_PAD, REVERSE, and int32 values in RESHAPE."""

from collections.abc import Iterator, Sequence

from nnhal.client.cases import Case
from nnhal.common.model.graph import Array, Shape
from nnhal.common.operations.aliases import AIDL2, AIDL3
from tools.cases.families import _moves as moves
from tools.cases.families._one_operation import FLOATS, finish, refused, start
from tools.cases.graph import FLOAT32, INT32, Graph, Kind, quant8, quant8_signed

KINDS = FLOATS | {
    "int32": INT32,
    "quant8": quant8(0.07, 119),
    "quant8_signed": quant8_signed(0.07, -9),
}
REFLECT, SYMMETRIC = 0, 1
# The first two of each are made in every kind, and the kinds take turns in the others.
PACKS = {
    "middle_axis": ((2, 3, 4), 3, 1),
    "last_axis": ((3, 5), 2, 2),
    "one_tensor": ((4, 3), 1, 1),
    "vectors": ((7,), 5, 0),
    "first_axis_of_rank_4": ((2, 3, 2, 3), 2, 0),
    "rank_6": ((2, 1, 3, 2, 1, 2), 3, 4),
    "constant_part": ((2, 5), 3, 1),
    "axis_as_input": ((2, 3), 4, 1),
}
MIRRORS = {
    "reflect": ((1, 4, 5, 3), [[0, 0], [1, 2], [3, 1], [0, 0]], REFLECT),
    "symmetric": ((3, 4), [[2, 1], [1, 3]], SYMMETRIC),
    "reflect_the_most": ((3, 4), [[2, 2], [3, 3]], REFLECT),
    "symmetric_the_most": ((2, 1, 3), [[2, 2], [1, 1], [3, 3]], SYMMETRIC),
    "nothing": ((2, 1, 3), [[0, 0]] * 3, REFLECT),
    "rank_6": ((2, 1, 2, 3, 1, 2), [[1, 0], [0, 0], [0, 1], [2, 0], [0, 0], [0, 1]], REFLECT),
    "vector": ((5,), [[0, 4]], SYMMETRIC),
    "parameters_as_inputs": ((3, 4), [[1, 0], [2, 3]], SYMMETRIC),
}
REVERSALS = {
    "inner_axis": ((2, 5, 3, 4), 1),
    "last_axis": ((3, 6), 1),
    "vector": ((9,), 0),
    "first_axis": ((4, 2, 3), 0),
    "extent_1": ((3, 1, 2), 1),
    "rank_8": ((2, 1, 2, 1, 1, 3, 2, 2), 5),
    "axis_as_input": ((3, 4, 2), 1),
}
RESHAPES = {
    "fewer_axes": ((2, 3, 4, 2), [6, 8]),
    "inferred_extent": ((5, 12), [3, -1, 2, 5]),
    "shape_as_input": ((3, 2, 5), [5, 6]),
}


def _sample(graph: Graph, kind: Kind, shape: Shape) -> Array:
    if kind.name == "quant8_signed":
        return kind.load(graph.rng.integers(-128, 128, shape))
    return moves.sample(graph, kind, shape)


def _labelled(operation: str, titles: Sequence[str]) -> Iterator[tuple[Graph, Kind, str]]:
    for number, title in enumerate(titles):
        for label in KINDS if number < 2 else [[*KINDS][number % len(KINDS)]]:
            yield start(operation, label, title), KINDS[label], title


def _packs() -> Iterator[Case]:
    for graph, kind, title in _labelled("PACK", [*PACKS]):
        shape, count, axis = PACKS[title]
        makers = [graph.input] * count
        if title == "constant_part":
            makers[0] = graph.constant
        first = graph.scalar_input(axis) if title == "axis_as_input" else axis
        parts = [make(kind, _sample(graph, kind, shape)) for make in makers]
        yield finish(
            graph, "PACK", [first, *parts], kind, moves.pack([p.real for p in parts], axis)
        )
    graph = start("PACK", "float32", "one_tensor_twice")
    x = graph.input(FLOAT32, graph.random(3, 4))
    yield finish(graph, "PACK", [2, x, x], FLOAT32, moves.pack([x.real, x.real], 2))
    for title, axis, other in (("negative_axis", -1, (2, 3)), ("unequal_shapes", 2, (3, 2))):
        graph = start("PACK", "float32", title)
        parts = [graph.input(FLOAT32, graph.random(*shape)) for shape in ((2, 3), other)]
        yield refused(graph, "PACK", [axis, *parts], FLOAT32, (2, 3, 2), AIDL2)


def _mirrors() -> Iterator[Case]:
    for graph, kind, title in _labelled("MIRROR_PAD", [*MIRRORS]):
        shape, paddings, mode = MIRRORS[title]
        x = graph.input(kind, _sample(graph, kind, shape))
        if title == "parameters_as_inputs":
            inputs = [x, graph.input(INT32, paddings), graph.scalar_input(mode)]
        else:
            inputs = [x, graph.constant(INT32, paddings), mode]
        expected = moves.mirror_pad(x.real, paddings, mode)
        yield finish(graph, "MIRROR_PAD", inputs, kind, expected)
    for mode, expected in ((REFLECT, [1, 2, 3, 2, 1]), (SYMMETRIC, [1, 2, 3, 3, 2])):
        graph = start("MIRROR_PAD", "float32", f"specified_example_{mode}")
        inputs = [graph.input(FLOAT32, [1, 2, 3]), graph.constant(INT32, [[0, 2]]), mode]
        yield finish(graph, "MIRROR_PAD", inputs, FLOAT32, expected)
    for title, after, mode in (
        ("reflect_too_long", 3, REFLECT),
        ("symmetric_too_long", 4, SYMMETRIC),
        ("unknown_mode", 1, 2),
    ):
        graph = start("MIRROR_PAD", "float32", title)
        inputs = [graph.input(FLOAT32, [1, 2, 3]), graph.constant(INT32, [[0, after]]), mode]
        yield refused(graph, "MIRROR_PAD", inputs, FLOAT32, (3 + after,), AIDL3)


def _reversals() -> Iterator[Case]:
    for graph, kind, title in _labelled("REVERSE", [*REVERSALS]):
        shape, axis = REVERSALS[title]
        x = graph.input(kind, _sample(graph, kind, shape))
        axes = (graph.input if title == "axis_as_input" else graph.constant)(INT32, [axis])
        yield finish(graph, "REVERSE", [x, axes], kind, moves.reverse(x.real, [axis]))
    for title, axis in (("negative_axis", -1), ("axis_beyond_rank", 2)):
        graph = start("REVERSE", "float32", title)
        inputs = [graph.input(FLOAT32, graph.random(2, 3)), graph.constant(INT32, [axis])]
        yield refused(graph, "REVERSE", inputs, FLOAT32, (2, 3), AIDL3)


def cases() -> Iterator[Case]:
    yield from _packs()
    yield from _mirrors()
    yield from _reversals()
    for title, (shape, wanted) in RESHAPES.items():
        graph = start("RESHAPE", "int32", title)
        x = graph.input(INT32, _sample(graph, INT32, shape))
        extents = (graph.input if title == "shape_as_input" else graph.constant)(INT32, wanted)
        yield finish(graph, "RESHAPE", [x, extents], INT32, moves.reshape(x.real, wanted))
