"""What the AIDL versions compute: BATCH_MATMUL, quantized RSQRT, and attention made of them."""

from collections.abc import Iterator

import numpy as np

from nnhal.client.cases import Case
from nnhal.common.model.graph import Array
from nnhal.common.operations.aliases import AIDL2
from tools.cases.families._one_operation import FLOATS, finish, is_relaxed, refused, start
from tools.cases.graph import FLOAT32, INT32, Kind, quant8, quant8_signed

# The kinds of x, y and the output.
KINDS: dict[str, tuple[Kind, Kind, Kind]] = {
    **{label: (kind,) * 3 for label, kind in (FLOATS | {"int32": INT32}).items()},
    "quant8_signed": (quant8_signed(0.01, -20), quant8_signed(0.009, 11), quant8_signed(0.03, 5)),
}
# The shapes of x and y, and the two flags. Square matrices hide an ignored flag from a shape check.
PRODUCTS = {
    "matrices": ((3, 5), (5, 4), False, False),
    "adj_x": ((2, 5, 3), (2, 5, 4), True, False),
    "adj_y_with_heads": ((2, 3, 4, 5), (2, 3, 2, 5), False, True),
    "both_adjoint_square": ((2, 4, 4), (2, 4, 4), True, True),
    "constant_y": ((1, 6, 3), (1, 3, 7), False, False),
    "flags_as_inputs": ((2, 3, 3), (2, 3, 3), False, True),
}
# The kinds of x and the output.
ROOTS = {
    "quant8_own_scale": (quant8(0.05, 0), quant8(0.018, 3)),
    "quant8_same_scale": (quant8(0.04, 90), quant8(0.04, 90)),
    "quant8_saturated": (quant8(0.001, 10), quant8(0.03, 20)),
    "quant8_signed_own_scale": (quant8_signed(0.05, -128), quant8_signed(0.018, -128)),
    "quant8_signed_positive_zero_points": (quant8_signed(0.3, 40), quant8_signed(0.02, 17)),
}


def product(x: Array, y: Array, adj_x: bool = False, adj_y: bool = False) -> Array:
    rows, columns = x.swapaxes(-1, -2) if adj_x else x, y if adj_y else y.swapaxes(-1, -2)
    return np.asarray((rows[..., :, None, :] * columns[..., None, :, :]).sum(-1))


def _products() -> Iterator[Case]:
    for title, (x_shape, y_shape, *flags) in PRODUCTS.items():
        for label, (x_kind, y_kind, kind) in KINDS.items():
            graph = start("BATCH_MATMUL", label, title)
            reach = 15000 if kind is INT32 else 1  # So that float32 cannot hold the sums.
            x = graph.input(x_kind, graph.random(*x_shape, low=-reach, high=reach))
            make = graph.constant if title == "constant_y" else graph.input
            y = make(y_kind, graph.random(*y_shape, low=-reach, high=reach))
            given = map(graph.scalar_input, flags) if title == "flags_as_inputs" else flags
            expected = product(x.real, y.real, *flags)
            yield finish(graph, "BATCH_MATMUL", [x, y, *given], kind, expected)
    graph = start("BATCH_MATMUL", "quant8_signed", "multiplier_above_1")
    x = graph.input(quant8_signed(0.5, 3), graph.random(2, 4, 3))
    y = graph.input(quant8_signed(0.5, -2), graph.random(2, 3, 5))
    expected = product(x.real, y.real)
    yield finish(graph, "BATCH_MATMUL", [x, y, False, False], quant8_signed(0.15, -7), expected)
    for title, y_shape in (("unequal_inner_extents", (2, 5, 4)), ("unequal_ranks", (4, 4))):
        graph = start("BATCH_MATMUL", "float32", title)
        x, y = (graph.input(FLOAT32, graph.random(*shape)) for shape in ((2, 3, 4), y_shape))
        yield refused(graph, "BATCH_MATMUL", [x, y, False, False], FLOAT32, (2, 3, 4), AIDL2)


def _attention(label: str) -> Case:
    """Returns two heads of dot-product attention, with the scaling in SOFTMAX's beta."""
    graph, (kind, _, _) = start("ATTENTION", label, "two_heads"), KINDS[label]
    is_quantized = kind.type.is_quantized
    q, k, v = (graph.input(kind, graph.random(1, 2, 5, 4, low=-1, high=1)) for _ in range(3))
    scores = graph.temporary(
        quant8_signed(0.02, 0) if is_quantized else kind, product(q.real, k.real, adj_y=True)
    )
    graph.operation("BATCH_MATMUL", [q, k, False, True], [scores])
    powers = np.exp(scores.real / 2)
    shares = graph.temporary(
        quant8_signed(1 / 256, -128) if is_quantized else kind,
        powers / powers.sum(-1, keepdims=True),
    )
    graph.operation("SOFTMAX", [scores, kind.scalar(0.5)], [shares])
    mixed = graph.output(
        quant8_signed(0.025, 4) if is_quantized else kind, product(shares.real, v.real)
    )
    graph.operation("BATCH_MATMUL", [shares, v, False, False], [mixed])
    return graph.case(relaxed=is_relaxed(graph))


def cases() -> Iterator[Case]:
    yield from _products()
    yield from (_attention(label) for label in KINDS if label != "int32")
    for title, (kind, output) in ROOTS.items():
        graph = start("RSQRT", title, "every_positive_value")
        stored = np.arange(kind.zero_point + 1, np.iinfo(kind.type.dtype).max + 1)
        x = graph.input(kind, kind.load(graph.rng.permutation(stored)))
        yield finish(graph, "RSQRT", [x], output, x.real**-0.5)
    kind, output = ROOTS["quant8_signed_own_scale"]
    graph = start("RSQRT", "quant8_signed", "rank_5")
    x = graph.input(kind, graph.random(2, 1, 3, 2, 2, low=0.1, high=4))
    yield finish(graph, "RSQRT", [x], output, x.real**-0.5)
