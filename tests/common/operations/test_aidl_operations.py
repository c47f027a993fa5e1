"""The operations of the AIDL versions: when each rule applies, and what only Android fixes."""

import numpy as np
import pytest

from nnhal.client.builder import ModelBuilder
from nnhal.client.cases.bounds import bounded_case
from nnhal.common import GeneralFailure, InvalidModel, Version
from nnhal.common.validation.models import validate_model, validate_signatures
from tests.support import run
from tools.cases.graph import FLOAT32, INT32, Graph, Kind, quant8, quant8_signed

BYTES, OTHER = quant8(0.5, 10), quant8(0.5, 11)


def case_of(name, inputs, kind=FLOAT32, declared=(), fed=False):
    """A tuple is a tensor's shape, after any kind. `fed` leaves the rest to the request."""
    graph = Graph(name)

    def operand(given):
        if isinstance(given, list):
            return (graph.input if fed else graph.constant)(INT32, given)
        if not isinstance(given, tuple):
            return graph.scalar_input(given) if fed else given
        own, *shape = given if isinstance(given[0], Kind) else (kind, *given)
        return graph.input(own, np.ones(shape), () if fed else None)

    graph.operation(name, list(map(operand, inputs)), [graph.output(kind, [0], declared)])
    return graph.case(version=Version.AIDL4)


EARLY = [
    ("BATCH_MATMUL", [(2, 3), (3, 2)], {}, "number of inputs is 2, must be 4"),
    ("BATCH_MATMUL", [(2, 2), (2, 2), False, False], {"kind": BYTES}, "is TENSOR_QUANT8_ASYMM,"),
    ("PACK", [0], {}, "must be 2 or more"),
    ("PACK", [0, (2,), (2, 1)], {}, "has rank 2, must be 1"),
    ("PACK", [0, (2,), (2,)], {"declared": (0, 0, 0)}, "has rank 3, must be 2"),
    ("PACK", [0, (2,), (OTHER, 2), (2,)], {"kind": BYTES}, "zeroPoint 11, must have 0.5 and 10"),
    ("PACK", [0, (OTHER, 2)], {"kind": BYTES}, "zeroPoint 10, must have 0.5 and 11"),
    ("MIRROR_PAD", [(2, 3), [[0, 1]], 0], {}, r"must be \[2, 2\]"),
    ("MIRROR_PAD", [(3,), [[0, 1, 0]], 0], {}, r"must be \[1, 2\]"),
    ("MIRROR_PAD", [(3,), [0, 1], 0], {}, "paddings"),
    ("MIRROR_PAD", [(3,), [[0, 1]], 0], {"declared": (0, 0)}, "has rank 2, must be 1"),
    ("MIRROR_PAD", [(OTHER, 3), [[0, 1]], 0], {"kind": BYTES}, "zeroPoint 10"),
    ("REVERSE", [(2, 3), 1], {}, "is INT32, must be TENSOR_INT32"),
    ("REVERSE", [(2, 3), [0, 1]], {}, r"must be \[1\]"),
    ("REVERSE", [(2, 3), [0]], {"declared": (0,)}, "has rank 1, must be 2"),
    ("REVERSE", [(OTHER, 3), [0]], {"kind": BYTES}, "zeroPoint 10"),
]
LATE = [
    ("BATCH_MATMUL", [(3,), (3,), False, False], "has rank 1, must be 2, 3 or 4"),
    ("BATCH_MATMUL", [(1,) * 5, (1,) * 5, False, False], "has rank 5"),
    ("BATCH_MATMUL", [(1, 2, 3), (3, 2), False, False], "has rank 2, must be 3"),
    ("BATCH_MATMUL", [(2, 2, 3), (1, 3, 2), False, False], r"has the batch \[1\], must have \[2\]"),
    ("BATCH_MATMUL", [(2, 3), (3, 2), True, False], "has 3 rows, must have one for each of the 2"),
    ("PACK", [-1, (2,)], "is -1, must be at least 0"),
    ("PACK", [2, (2,)], r"is 2, must be in \[0, 1\]"),
    ("PACK", [0, (2,), (3,)], "must be equal"),
    ("MIRROR_PAD", [(3,), [[3, 0]], 0], "REFLECT takes at most 2"),
    ("MIRROR_PAD", [(3,), [[0, 4]], 1], "SYMMETRIC takes at most 3"),
    ("MIRROR_PAD", [(3,), [[-1, 0]], 1], "at least 0"),
    ("MIRROR_PAD", [(3,), [[0, 1]], 2], r"must be 0 \(REFLECT\) or 1"),
    ("REVERSE", [(2, 3), [-1]], r"is -1, must be in \[0, 2\)"),
    ("REVERSE", [(2, 3), [2]], r"is 2, must be in \[0, 2\)"),
    ("REVERSE", [(1,) * 9, [0]], "has rank 9, must be at most 8"),
]


@pytest.mark.parametrize(("name", "inputs", "options", "words"), EARLY)
def test_an_early_rule_makes_the_model_invalid_on_every_device(name, inputs, options, words):
    with pytest.raises(InvalidModel, match=words):
        validate_signatures(case_of(name, inputs, **options).model)


@pytest.mark.parametrize(("name", "inputs", "words"), LATE)
def test_a_late_rule_is_checked_as_soon_as_its_operands_are_known(name, inputs, words):
    model = case_of(name, inputs).model
    validate_signatures(model)
    with pytest.raises(InvalidModel, match=words):
        validate_model(model)
    with pytest.raises(GeneralFailure, match=words):
        run(case_of(name, inputs, fed=True))


@pytest.mark.parametrize(
    ("name", "inputs", "kind", "since"),
    [
        ("BATCH_MATMUL", [(2, 2), (2, 2), False, False], FLOAT32, Version.AIDL2),
        ("PACK", [0, (2,)], BYTES, Version.AIDL2),
        ("RESHAPE", [(2, 2), [4]], INT32, Version.AIDL2),
        ("MIRROR_PAD", [(3,), [[0, 1]], 0], INT32, Version.AIDL3),
        ("REVERSE", [(3,), [0]], FLOAT32, Version.AIDL3),
        ("RSQRT", [(3,)], BYTES, Version.AIDL3),
    ],
)
def test_the_version_before_refuses_it(name, inputs, kind, since):
    model = case_of(name, inputs, kind).model
    assert validate_model(model, since).version is since
    with pytest.raises(InvalidModel, match=f"needs HAL {since}"):
        validate_model(model, Version(since - 1))


@pytest.mark.parametrize("kind", [quant8(0.25, 10), quant8_signed(0.25, 10)])
def test_a_quantized_root_of_zero_or_less_is_the_largest_value_and_is_not_judged(kind):
    graph = Graph("rsqrt")
    graph.operation("RSQRT", [graph.input(kind, [-1, 0, 0.25, 4])], [graph.output(kind, [0] * 4)])
    case, largest = graph.case(), np.iinfo(kind.type.dtype).max
    assert run(case)[0].tolist() == [largest, largest, 18, 12]
    margins = bounded_case("rsqrt", case.model, case.inputs).outputs[0].margins
    assert np.isfinite(margins).tolist() == [False, False, True, True]


def test_a_long_quantized_sum_is_exact():
    """The total is 1, but float32 cannot hold the partial sums."""
    graph, half = Graph("long"), 4096
    x = graph.input(quant8_signed(1, -128), [[255] * 2 * half + [1]])
    y = graph.input(quant8_signed(1, 0), np.transpose([[127] * half + [-127] * half + [1]]))
    graph.operation(
        "BATCH_MATMUL", [x, y, False, False], [graph.output(quant8_signed(1, 0), [[0]])]
    )
    assert run(graph.case())[0].tolist() == [[1]]


def test_the_builder_infers_their_shapes_and_version():
    b = ModelBuilder()
    x = b.input((None, 3, 4))
    scores = b.batch_matmul(x, x, adj_y=True)
    both = b.pack(1, [scores, b.reverse(scores, [2])])
    padded = b.mirror_pad(both, [[0, 0], [0, 0], [1, 2], [0, 3]], "symmetric")
    b.finish(padded)
    assert (padded.shape, b.version) == ((None, 2, 6, 6), Version.AIDL3)
