"""DEQUANTIZE, QUANTIZE and CAST."""

import itertools
from collections.abc import Iterator

from nnhal.client.cases import Case
from nnhal.common.model.graph import ChannelQuant
from tools.cases.families._one_operation import FLOATS, finish, refused, start
from tools.cases.graph import FLOAT32, INT32, Kind, quant8

SHAPE = (2, 3, 4, 5)
SCALES = (0.03125, 0.0546875, 0.09375, 0.0390625, 0.15625)


def per_channel(axis: int) -> Kind:
    quant = ChannelQuant(scales=SCALES[: SHAPE[axis]], channel_dim=axis)
    return Kind("per_channel", channel_quant=quant)


QUANTIZED = {
    "quant8": quant8(0.033, 121),
    "quant8_symm": Kind("quant8_symm", 0.033),
    "per_channel_first": per_channel(0),
    "per_channel_inner": per_channel(2),
    "per_channel_last": per_channel(3),
}
CAST_KINDS = FLOATS | {"int32": INT32, "quant8": quant8(0.37, 100)}


def cases() -> Iterator[Case]:
    for (source, kind), (label, output_kind) in itertools.product(
        QUANTIZED.items(), FLOATS.items()
    ):
        if label != "relaxed" or source == "quant8":
            graph = start("DEQUANTIZE", label, f"from_{source}")
            x = graph.input(kind, graph.random(*SHAPE, low=-3.9, high=3.9))
            yield finish(graph, "DEQUANTIZE", [x], output_kind, x.real)
    for label, kind in FLOATS.items():
        graph = start("QUANTIZE", label, "rank5_saturates")
        x = graph.input(kind, graph.random(2, 3, 2, 4, 2, low=-4.5, high=6))
        yield finish(graph, "QUANTIZE", [x], quant8(0.033, 101), x.real)
    for source, target in itertools.product(CAST_KINDS, repeat=2):
        if target != "relaxed" and (source != "relaxed" or target == "int32"):
            yield cast(source, target)
    graph = start("CAST", "float32", "shapes_differ")
    yield refused(graph, "CAST", [graph.input(FLOAT32, graph.random(2, 3))], INT32, (3, 2))


def cast(source: str, target: str) -> Case:
    """Tests values that both types hold. The specification leaves rounding and overflow open."""
    graph = start("CAST", source, f"to_{target}")
    labels, shape = {source, target}, (2, 3, 1, 2, 3)
    if "quant8" in labels:
        values = graph.rng.integers(0, 256, shape)
        values.flat[:2] = 0, 255
    elif "int32" not in labels:
        values = graph.random(*shape, low=-90, high=90)
    else:
        bound = 2**31 if labels == {"int32"} else 2**24 if "float32" in labels else 2**11
        values = graph.rng.integers(-bound, bound, shape)
    x_kind, output_kind = CAST_KINDS[source], CAST_KINDS[target]
    if source == target == "quant8":
        output_kind = quant8(0.11, 7)
    # Graph takes real values, and `load` gives those that are stored as these numbers.
    x = graph.input(x_kind, x_kind.load(values))
    expected = output_kind.load(x.stored)
    return finish(graph, "CAST", [x], output_kind, expected, exact=target == "quant8")
