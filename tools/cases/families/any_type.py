"""What HAL 1.3 does without arithmetic: RANK, FILL, CAST to the same type, and float16 lookups."""

from collections.abc import Iterator

import numpy as np

from nnhal.client.cases import Case
from nnhal.common.model.graph import ChannelQuant
from nnhal.common.operations.aliases import V1_3
from tools.cases.families._one_operation import FLOATS, finish, is_relaxed, refused, start
from tools.cases.graph import BOOL8, FLOAT16, FLOAT32, INT32, Kind, quant8, quant8_signed

# The signed CAST is in signed.py.
CAST_KINDS = {
    "bool8": BOOL8,
    "quant8_symm": Kind("quant8_symm", 0.016),
    "quant16": Kind("quant16", 0.00007, 31000),
    "quant16_symm": Kind("quant16_symm", 0.00007),
}
RANK_KINDS = (
    FLOATS
    | CAST_KINDS
    | {
        "int32": INT32,
        "quant8": quant8(0.02, 120),
        "quant8_signed": quant8_signed(0.02, -8),
        "per_channel": Kind("per_channel", channel_quant=ChannelQuant((0.25, 0.5), 0)),
    }
)


def rank(label: str, axes: int) -> Case:
    graph = start("RANK", label, f"{axes}_axes")
    x = graph.input(RANK_KINDS[label], graph.random(*(2, 1, 3, 1, 2)[:axes]))
    graph.operation("RANK", [x], [graph.scalar_output(axes)])
    return graph.case(relaxed=is_relaxed(graph))


def fill(label: str, fed: bool) -> Case:
    """Returns a case of FILL. The request supplies the value, and with `fed` the shape too."""
    kind = INT32 if label == "int32" else FLOATS[label]
    graph = start("FILL", label, "fed" if fed else "rank5")
    shape = (3, 4) if fed else (2, 3, 1, 4, 2)
    value = -(2**24) - 1 if label == "int32" else kind.scalar(-2.375)
    extents = (graph.input if fed else graph.constant)(INT32, shape)
    inputs = [extents, graph.scalar_input(value)]
    graph.operation("FILL", inputs, [graph.output(kind, np.full(shape, value))])
    return graph.case(relaxed=is_relaxed(graph))


def plain_fill(shape: tuple[int, ...], value: float) -> Case:
    """Returns a case of FILL with a shape and value that Arm NN's delegate tests also use."""
    label, kind = ("int32", INT32) if isinstance(value, int) else ("float32", FLOAT32)
    graph = start("FILL", label, f"rank{len(shape)}")
    # A model needs an input. It is the value, except in one case that has a constant value.
    if len(shape) == 3:
        inputs = [graph.input(INT32, shape), value]
    else:
        inputs = [graph.constant(INT32, shape), graph.scalar_input(value)]
    graph.operation("FILL", inputs, [graph.output(kind, np.full(shape, value))])
    return graph.case()


def cases() -> Iterator[Case]:
    yield from (rank(label, 1 + number % 5) for number, label in enumerate(RANK_KINDS))
    yield from (fill(label, fed) for label in (*FLOATS, "int32") for fed in (False, True))
    for shape, value in (((2, 2), 2.0), ((3, 3, 3), 5.0), ((2, 2, 4, 4), 3.0), ((2, 2), 2)):
        yield plain_fill(shape, value)
    graph = start("FILL", "float32", "negative_extent")
    # As a constant it makes the model invalid. Nothing says that an illegal input must fail.
    inputs = [graph.constant(INT32, [-2, -3]), graph.scalar_input(1.0)]
    yield refused(graph, "FILL", inputs, FLOAT32, (2, 3), V1_3)

    for label, kind in CAST_KINDS.items():
        graph = start("CAST", label, "to_itself")
        values = graph.random(2, 3, 5)
        x = graph.input(kind, values > 0 if kind is BOOL8 else values)
        yield finish(graph, "CAST", [x], kind, x.real, exact=True)
    graph = start("CAST", "quant8_signed", "to_float32")
    x = graph.input(RANK_KINDS["quant8_signed"], graph.random(2, 3))
    yield refused(graph, "CAST", [x], FLOAT32, (2, 3), V1_3)

    graph, rows = start("EMBEDDING_LOOKUP", "float16", "constant_table"), [5, 0, 3, 3, 1, 5, 2]
    table = graph.constant(FLOAT16, graph.random(6, 2, 3))
    inputs = [graph.input(INT32, rows), table]
    yield finish(graph, "EMBEDDING_LOOKUP", inputs, FLOAT16, table.real[rows])
