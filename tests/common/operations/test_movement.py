"""The data movement operations: what only Android's executor fixes, and illegal parameters."""

import re

import numpy as np
import pytest

from nnhal.common.model.enums import Version
from nnhal.common.model.errors import GeneralFailure, InvalidModel
from tests.support import run
from tools.cases.graph import FLOAT16, FLOAT32, INT32, Graph, quant8

HUGE = 2**31 - 1
QUANT8 = quant8(0.5, 10)


def case_of(name, x, *params, kind=FLOAT32, outputs=1, late=False):
    """Returns one operation on x. A list is an int32 tensor; `late` makes parameters inputs."""
    graph = Graph(name)
    operands = [graph.input(kind, x)]
    for param in params:
        if param is None:
            operands.append(graph.omitted(INT32, 1, late))
        elif isinstance(param, list):
            operands.append((graph.input if late else graph.constant)(INT32, param))
        else:
            operands.append(graph.scalar_input(param) if late else param)
    graph.operation(name, operands, [graph.output(kind, [0], declared=()) for _ in range(outputs)])
    return graph.case()


def apply(name, x, *params, **options):
    return run(case_of(name, x, *params, **options))[0]


def counting(*shape):
    return np.arange(np.prod(shape)).reshape(shape)


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize(
    "name", ["SPACE_TO_DEPTH", "DEPTH_TO_SPACE", "SPACE_TO_BATCH_ND", "BATCH_TO_SPACE_ND"]
)
def test_nchw_agrees_with_nhwc(name, seed):
    rng = np.random.default_rng(seed)
    n, h, w, c, tall, wide = rng.integers(1, 5, 6).tolist()
    top, left = int(rng.integers(tall + 1)), int(rng.integers(wide + 1))
    paddings = [[top, tall - top], [left, wide - left]]
    shape, *params = {
        "SPACE_TO_DEPTH": ((n, h * tall, w * tall, c), tall),
        "DEPTH_TO_SPACE": ((n, h, w, c * tall * tall), tall),
        "SPACE_TO_BATCH_ND": ((n, h * tall, w * wide, c), [tall, wide], paddings),
        "BATCH_TO_SPACE_ND": ((n * tall * wide, h, w, c), [tall, wide]),
    }[name]
    x, kind = rng.uniform(-5, 100, shape), (FLOAT32, FLOAT16, QUANT8)[seed % 3]
    nhwc = apply(name, x, *params, kind=kind)
    nchw = apply(name, x.transpose(0, 3, 1, 2), *params, True, kind=kind)
    np.testing.assert_array_equal(nchw.transpose(0, 2, 3, 1), nhwc, strict=True)


@pytest.mark.parametrize(
    ("begin", "end", "stride", "expected"),
    [
        (-3, -1, 1, [2, 3]),
        (-99, 99, 2, [0, 2, 4]),
        (99, -99, -1, [4, 3, 2, 1, 0]),
        (3, -5, -1, [3, 2, 1]),
        (-HUGE - 1, HUGE, HUGE, [0]),
        (HUGE, -HUGE - 1, -HUGE - 1, [4]),
        (3, 1, 1, []),
        (4, -1, -1, []),
    ],
)
def test_strided_slice_wraps_and_clamps_its_bounds(begin, end, stride, expected):
    result = apply("STRIDED_SLICE", counting(5), [begin], [end], [stride], 0, 0, 0)
    assert result.tolist() == expected


def test_strided_slice_ignores_mask_bits_past_the_rank():
    assert apply("STRIDED_SLICE", counting(3), [1], [2], [1], -1, -2, -2).tolist() == [0, 1]


@pytest.mark.parametrize(
    ("shape", "axes", "expected"),
    [((1, 2, 1, 1), [-1, 3, -4], (2, 1)), ((1, 1), None, (1,)), ((2, 3), None, (2, 3))],
)
def test_squeeze_shapes(shape, axes, expected):
    assert apply("SQUEEZE", counting(*shape), axes).shape == expected


def test_transpose_without_perm_reverses_any_rank():
    result = apply("TRANSPOSE", counting(2, 1, 3), None)
    assert result.tolist() == [[[0, 3]], [[1, 4]], [[2, 5]]]


def test_slice_may_start_at_the_end():
    assert apply("SLICE", counting(2, 3), [0, 3], [2, -1]).shape == (2, 0)


def test_pad_fills_with_the_zero_point_and_pad_v2_with_a_stored_value():
    assert apply("PAD", [1], [[1, 1]], kind=QUANT8).tolist() == [10, 12, 10]
    assert apply("PAD_V2", [1], [[1, 1]], 3, kind=QUANT8).tolist() == [3, 12, 3]


def concatenation(parts, output_kind, axis=0):
    graph = Graph("concatenation")
    operands = [graph.input(kind, values) for kind, values in parts]
    graph.operation("CONCATENATION", [*operands, axis], [graph.output(output_kind, [0], ())])
    return graph.case()


def test_concatenation_rounds_halves_away_from_zero_and_saturates():
    parts = [(QUANT8, [-2.5, -0.5, 0.5, 2.5]), (quant8(8, 128), [-800, 800])]
    assert run(concatenation(parts, quant8(1, 100)))[0].tolist() == [97, 99, 101, 103, 0, 255]


def test_concatenation_keeps_zero_at_any_ratio_of_scales():
    parts = [(quant8(1e30, 5), [-1e30, 0, 1e30])]
    assert run(concatenation(parts, quant8(1e-30, 100)))[0].tolist() == [0, 100, 255]


@pytest.mark.parametrize("other", [(2, 4), (2,), (2, 3, 1)])
def test_concatenation_refuses_shapes_that_differ_off_the_axis(other):
    parts = [(FLOAT32, counting(2, 3)), (FLOAT32, counting(*other))]
    with pytest.raises(InvalidModel, match=r"CONCATENATION\): inputs \(x\) have shapes"):
        run(concatenation(parts, FLOAT32))


@pytest.mark.parametrize(("zero_point", "version"), [(0, Version.V1_1), (1, Version.V1_2)])
def test_padding_with_a_zero_point_needs_1_2(zero_point, version):
    graph, kind = Graph("pad"), quant8(1, zero_point)
    operands = [graph.input(kind, [1]), graph.constant(INT32, [[0, 1]])]
    graph.operation("PAD", operands, [graph.output(kind, [1, 0])])
    assert graph.case().version == version


IMAGE = (2, 4, 6, 8)
NO_PADS = [[0, 0], [0, 0]]
# The operation, the shape of x, the other inputs, and the one at fault.
ILLEGAL = [
    ("RESHAPE", (2, 3), [[4, 2]], "shape"),
    ("RESHAPE", (2, 3), [[4, -1]], "shape"),
    ("RESHAPE", (2, 3), [[-1, -1]], "shape"),
    ("RESHAPE", (2, 3), [[0, -1]], "shape"),
    ("RESHAPE", (2, 3), [[-2, -3]], "shape"),
    ("RESHAPE", (2, 3), [[HUGE, HUGE, 6]], "shape"),
    ("RESHAPE", (1,), [[1] * 70], "shape"),
    ("SQUEEZE", (1, 3), [[1]], "axes"),
    ("SQUEEZE", (1, 3), [[2]], "axes"),
    ("SQUEEZE", (1, 3), [[-4]], "axes"),
    ("EXPAND_DIMS", (2, 3), [3], "axis"),
    ("EXPAND_DIMS", (2, 3), [-4], "axis"),
    ("EXPAND_DIMS", (1,) * 32, [0], "x"),
    ("TRANSPOSE", (2, 3), [[0, 0]], "perm"),
    ("TRANSPOSE", (2, 3), [[-1, 0]], "perm"),
    ("TRANSPOSE", (2, 3), [[0]], "perm"),
    ("CHANNEL_SHUFFLE", (2, 6), [0, 1], "num_groups"),
    ("CHANNEL_SHUFFLE", (2, 6), [4, 1], "num_groups"),
    ("CHANNEL_SHUFFLE", (2, 6), [2, 2], "axis"),
    ("CONCATENATION", (2, 3), [-1], "axis"),
    ("CONCATENATION", (2, 3), [2], "axis"),
    ("TILE", (2, 3), [[2]], "multiples"),
    ("TILE", (2, 3), [[0, 2]], "multiples"),
    ("TILE", (2, 3), [[HUGE, HUGE]], "output"),
    ("PAD", (2,), [[[-1, 2]]], "paddings"),
    ("PAD", (2, 3), [[[1, 1]]], "paddings"),
    ("PAD", (2,), [[[HUGE, HUGE]]], "output"),
    ("PAD_V2", (2,), [[[1, 1]], 256], "pad_value"),
    ("PAD_V2", (2,), [[[1, 1]], -1], "pad_value"),
    ("SLICE", (4,), [[-1], [1]], "begin"),
    ("SLICE", (4,), [[5], [-1]], "begin"),
    ("SLICE", (4,), [[1], [-2]], "size"),
    ("SLICE", (4,), [[1], [HUGE]], "size"),
    ("SLICE", (4,), [[1], [1, 1]], "size"),
    ("STRIDED_SLICE", (4,), [[0], [4], [0], 0, 0, 0], "strides"),
    ("STRIDED_SLICE", (4,), [[0], [4, 4], [1], 0, 0, 0], "end"),
    ("STRIDED_SLICE", (4,), [[0], [2], [1], 0, 0, 1], "shrink_axis_mask"),
    ("STRIDED_SLICE", (4,), [[-1], [0], [1], 0, 0, 1], "shrink_axis_mask"),
    ("STRIDED_SLICE", (4,), [[2], [1], [-1], 0, 0, 1], "shrink_axis_mask"),
    ("SPLIT", (4,), [1, 1], "axis"),
    ("SPLIT", (4,), [0, 0], "num_splits"),
    ("SPLIT", (4,), [0, 3], "num_splits"),
    ("SPLIT", (4,), [0, 2], "num_splits"),
    ("GATHER", (4,), [1, [0]], "axis"),
    ("GATHER", (1,) * 32, [0, [[0]]], "indices"),
    ("SPACE_TO_DEPTH", IMAGE, [0], "block_size"),
    ("SPACE_TO_DEPTH", IMAGE, [3], "block_size"),
    ("SPACE_TO_DEPTH", IMAGE, [4], "block_size"),
    ("DEPTH_TO_SPACE", IMAGE, [4], "block_size"),
    ("DEPTH_TO_SPACE", IMAGE, [2**16], "block_size"),
    ("SPACE_TO_BATCH_ND", IMAGE, [[0, 1], NO_PADS], "block_shape"),
    ("SPACE_TO_BATCH_ND", IMAGE, [[2, 4], NO_PADS], "block_shape"),
    ("SPACE_TO_BATCH_ND", IMAGE, [[2, 2], [[-2, 0], [0, 0]]], "paddings"),
    ("SPACE_TO_BATCH_ND", IMAGE, [[1, 1], [[HUGE, HUGE], [0, 0]]], "output"),
    ("BATCH_TO_SPACE_ND", IMAGE, [[-1, -2]], "block_shape"),
    ("BATCH_TO_SPACE_ND", IMAGE, [[2, 2]], "block_shape"),
    ("BATCH_TO_SPACE_ND", IMAGE, [[2]], "block_shape"),
]


@pytest.mark.parametrize("late", [False, True])
@pytest.mark.parametrize(("name", "shape", "params", "culprit"), ILLEGAL)
def test_an_illegal_parameter_is_named(name, shape, params, culprit, late):
    case = case_of(name, counting(*shape), *params, kind=QUANT8, late=late)
    with pytest.raises((InvalidModel, GeneralFailure), match=rf"\({name}\): \w+ \d \({culprit}\)"):
        run(case)


@pytest.mark.parametrize("index", [-1, 4])
def test_gather_refuses_an_index_out_of_range(index):
    message = f"(indices) holds {index}, must be in [0, 4)"
    with pytest.raises(GeneralFailure, match=re.escape(message)):
        apply("GATHER", counting(5, 4), -1, [0, index])


def embedding(lookups, table):
    graph = Graph("embedding")
    operands = [graph.input(INT32, lookups), graph.constant(FLOAT32, table)]
    graph.operation("EMBEDDING_LOOKUP", operands, [graph.output(FLOAT32, [0], ())])
    return run(graph.case())


def test_embedding_lookup_refuses_a_bad_index_or_table():
    with pytest.raises(GeneralFailure, match=r"EMBEDDING_LOOKUP\): input 0 \(lookups\) holds -1"):
        embedding([-1], counting(3, 2))
    with pytest.raises(InvalidModel, match=r"EMBEDDING_LOOKUP\): input 1 \(x\) has rank 1"):
        embedding([0], counting(3))


def hashtable(lookups, keys, table):
    graph = Graph("hashtable")
    operands = [graph.input(INT32, lookups), graph.constant(INT32, keys)]
    outputs = [graph.output(kind, [0], ()) for kind in (QUANT8, quant8(1, 0))]
    graph.operation("HASHTABLE_LOOKUP", [*operands, graph.constant(QUANT8, table)], outputs)
    return [output.tolist() for output in run(graph.case())]


def test_a_hashtable_miss_is_zero_bytes():
    result = hashtable([HUGE, 0, -HUGE - 1], [-HUGE - 1, HUGE], [[1], [2]])
    assert result == [[[14], [0], [12]], [1, 0, 1]]


def test_hashtable_lookup_refuses_bad_keys():
    with pytest.raises(GeneralFailure, match=r"input 1 \(keys\) has 5 before 3, must be in"):
        hashtable([3], [5, 3], [[1], [2]])
    with pytest.raises(InvalidModel, match=r"input 1 \(keys\) has shape \[1\], must be \[2\]"):
        hashtable([3], [3], [[1], [2]])
