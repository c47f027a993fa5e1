import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nnhal.common.model.enums import Version
from nnhal.common.model.errors import HalError, InvalidModel
from nnhal.common.model.graph import ChannelQuant
from nnhal.common.model.quantization import Multiplier
from nnhal.common.operations import blockwise
from tests.support import built_in_cases, fault_of, run
from tools.cases.families._images import SAME, VALID
from tools.cases.families._weights import bias_of
from tools.cases.graph import FLOAT32, INT32, Graph, Kind, quant8

HUGE = 2**31 - 1
ROW = np.reshape([1, 2, 3, 4], (1, 1, 4, 1))


def model(name, x, filter, *scalars, bias=None, kinds=(FLOAT32,) * 3, bias_kind=None):
    """Returns one operation with unknown output extents. A list among `scalars` is a tensor."""
    graph = Graph(name)
    filter = np.asarray(filter)
    if bias is None:
        bias = np.zeros(filter.shape[3 if name == "DEPTHWISE_CONV_2D" else 0])
    inputs = [graph.input(kinds[0], x), graph.constant(kinds[1], filter)]
    inputs.append(
        graph.constant(bias_kind, bias) if bias_kind else bias_of(graph, *kinds[:2], bias)
    )
    inputs += [graph.constant(INT32, v) if isinstance(v, list) else v for v in scalars]
    graph.operation(name, inputs, [graph.output(kinds[2], np.zeros((0,) * filter.ndim))])
    return graph.case()


def flat(*arguments, **options):
    return run(model(*arguments, **options))[0].ravel().tolist()


def taps(*values):
    return np.reshape(values, (1, 1, -1, 1))


def test_same_pads_the_odd_cell_at_the_end():
    assert flat("CONV_2D", ROW, taps(1, 10), SAME, 1, 1, 0) == [21, 32, 43, 4]


def test_padding_code_none_pads_nothing():
    assert flat("CONV_2D", ROW, taps(1, 10), 0, 1, 1, 0) == [21, 32, 43]


@pytest.mark.parametrize(("name", "extra"), [("CONV_2D", ()), ("DEPTHWISE_CONV_2D", (1,))])
def test_the_type_of_one_input_tells_dilation_from_explicit_padding(name, extra):
    assert flat(name, ROW, taps(1, 10), SAME, 1, 1, *extra, 0, False, 3, 1) == [30, 41, 2, 3]
    assert flat(name, ROW, taps(1, 10), 1, 0, 0, 0, 2, 1, *extra, 0) == [10, 32]


def test_depthwise_outputs_of_one_channel_are_adjacent():
    x, filter = np.reshape([1, 10], (1, 1, 1, 2)), np.reshape([1, 2, 3, 4], (1, 1, 1, 4))
    assert flat("DEPTHWISE_CONV_2D", x, filter, VALID, 1, 1, 2, 0) == [1, 2, 30, 40]


@pytest.mark.parametrize(
    ("name", "extra", "filter_shape"),
    [("CONV_2D", (), (2, 3, 3, 2)), ("DEPTHWISE_CONV_2D", (1,), (1, 3, 3, 2))],
)
def test_huge_dilation_and_stride_cost_nothing(name, extra, filter_shape):
    x, filter = np.arange(8).reshape(1, 2, 2, 2), np.ones(filter_shape)
    centre = x.sum(3, keepdims=True).repeat(2, 3) if name == "CONV_2D" else x
    dilated = flat(name, x, filter, SAME, 1, 1, *extra, 0, False, HUGE, HUGE)
    assert dilated == centre.ravel().tolist()
    strided = flat(name, x, filter, SAME, HUGE, HUGE, *extra, 0)
    assert strided == centre.sum((1, 2)).ravel().tolist()


@pytest.mark.parametrize("block", [1, 50, 400])
def test_results_do_not_depend_on_the_block_size(monkeypatch, block):
    monkeypatch.setattr(blockwise, "BLOCK", block)
    cases = [case for case in built_in_cases() if "conv_2d_quant8" in case.name]
    assert cases
    assert not any(map(fault_of, cases))


@pytest.mark.parametrize(
    ("scalars", "expected"),
    [
        ((1, -2, 0, 0, 2, 1), [10, 2, 20, 0, 0]),
        (([1, 1, 6, 1], SAME, 3, 1), [1, 10, 0, 2, 20, 0]),
        (([1, 1, 2, 1], SAME, 1, 1), [1, 12]),
        # Android's executor reads output_shape only to pad for SAME.
        (([1, 1, 5, 1], VALID, 2, 1), [1, 10, 2, 20]),
        ((HUGE - 1, 0, 0, 0, HUGE, 1), [0, 2, 20]),
    ],
)
def test_transposed_padding(scalars, expected):
    assert flat("TRANSPOSE_CONV_2D", taps(1, 2), taps(1, 10), *scalars, 0, False) == expected


def test_fully_connected_rows_follow_the_weights_not_the_last_axis():
    x = np.arange(6).reshape(2, 3)
    assert run(model("FULLY_CONNECTED", x, [[1, 10]], 0))[0].tolist() == [[10], [32], [54]]


def test_requantization_rounds_twice_and_away_from_zero():
    kinds = (quant8(1, 128), quant8(1, 0), quant8(4, 100))
    # 5 / 4 is first rounded to 3 halves, and those to 2.
    assert flat("FULLY_CONNECTED", [[5], [2], [-2], [-6]], [[1]], 0, kinds=kinds) == [
        102,
        101,
        99,
        98,
    ]


def test_sums_beyond_float32_stay_exact():
    kinds = (quant8(1, 0),) * 3
    x = np.full((1, 1001), 255)
    assert flat("FULLY_CONNECTED", x, x, 0, bias=[7 - 1001 * 255**2], kinds=kinds) == [7]


@settings(derandomize=True, deadline=None, max_examples=40, database=None)
@given(seed=st.integers(0, 2**16), zero_point=st.integers(0, 255))
def test_requantization_equals_the_integer_multiplier_for_any_factor(seed, zero_point):
    rng = np.random.default_rng(seed)
    scales = np.float32(2.0 ** np.arange(-34, 6) * rng.choice([1, rng.uniform(1, 2)], 40))
    # Biases that put each channel's results around a boundary between two steps.
    bias = ((rng.integers(-99, 99, 40) + 0.5) / scales).clip(-(2**30), 2**30).round()
    filter = Kind("per_channel", channel_quant=ChannelQuant(tuple(scales.tolist()), 0))
    x, kinds = (
        np.arange(-128, 128).reshape(1, 16, 16, 1),
        (quant8(1, 128), filter, quant8(1, zero_point)),
    )
    case = model(
        "CONV_2D",
        x,
        scales.reshape(-1, 1, 1, 1),
        VALID,
        1,
        1,
        0,
        bias=bias,
        kinds=kinds,
        bias_kind=INT32,
    )
    expected = (Multiplier.of(scales)(x + bias.astype(int)) + zero_point).clip(0, 255)
    np.testing.assert_array_equal(run(case)[0], expected)


@pytest.mark.parametrize(("scale", "version"), [(0.125, Version.V1_2), (0.126, Version.V1_0)])
@pytest.mark.parametrize(
    ("name", "filter", "scalars"),
    [
        ("CONV_2D", taps(1), (VALID, 1, 1, 0)),
        ("DEPTHWISE_CONV_2D", taps(1), (VALID, 1, 1, 1, 0)),
        ("FULLY_CONNECTED", [[1]], (0,)),
    ],
)
def test_a_small_output_scale_needs_1_2(name, filter, scalars, scale, version):
    kinds = (quant8(0.5, 0), quant8(0.25, 0), quant8(scale, 0))
    assert model(name, ROW, filter, *scalars, kinds=kinds).version == version


def test_the_bias_scale_must_be_the_product():
    kinds, bias_kind = (quant8(0.5, 0),) * 3, Kind("int32", 0.2501)
    with pytest.raises(InvalidModel, match=r"CONV_2D\): input 2 \(bias\) has scale"):
        flat("CONV_2D", ROW, taps(1), VALID, 1, 1, 0, kinds=kinds, bias_kind=bias_kind)


@pytest.mark.parametrize(
    ("name", "scalars"),
    [
        ("CONV_2D", (VALID, 1, 1, 0)),
        ("GROUPED_CONV_2D", (VALID, 1, 1, 1, 0, False)),
        ("TRANSPOSE_CONV_2D", (0, 0, 0, 0, 1, 1, 0, False)),
    ],
)
def test_per_channel_scales_must_follow_the_output_channel(name, scalars):
    filter = Kind("per_channel", channel_quant=ChannelQuant((1.0,), 3))
    with pytest.raises(InvalidModel, match=r"\(filter\) has channelDim 3, must be 0"):
        model(name, ROW, taps(1), *scalars, kinds=(quant8(1, 0), filter, quant8(1, 0)))


@pytest.mark.parametrize(
    ("name", "filter_shape", "scalars", "param"),
    [
        ("CONV_2D", (1, 1, 2, 2), (3, 1, 1, 0), "padding"),
        ("CONV_2D", (1, 1, 2, 2), (VALID, 0, 1, 0), "stride_width"),
        ("CONV_2D", (1, 1, 2, 2), (VALID, 1, 1, 4), "activation"),
        ("CONV_2D", (1, 1, 2, 2), (VALID, 1, 1, 0, False, 1, 0), "dilation_height"),
        ("CONV_2D", (1, 1, 2, 2), (-1, 0, 0, 0, 1, 1, 0), "padding_left"),
        ("CONV_2D", (1, 1, 2, 2), (0, 2, 0, 0, 1, 1, 0), "padding_right"),
        ("CONV_2D", (1, 1, 2, 3), (VALID, 1, 1, 0), "filter"),
        ("CONV_2D", (1, 1, 5, 2), (VALID, 1, 1, 0), "x"),
        ("CONV_2D", (1, 2, 1, 2), (0, 0, HUGE, HUGE, 1, 1, 0, False, 1, HUGE), "output"),
        ("DEPTHWISE_CONV_2D", (2, 1, 1, 2), (VALID, 1, 1, 1, 0), "filter"),
        ("DEPTHWISE_CONV_2D", (1, 1, 1, 4), (VALID, 1, 1, 1, 0), "depth_multiplier"),
        ("GROUPED_CONV_2D", (2, 1, 1, 1), (VALID, 1, 1, 0, 0, False), "num_groups"),
        ("GROUPED_CONV_2D", (2, 1, 1, 2), (VALID, 1, 1, 2, 0, False), "num_groups"),
        ("GROUPED_CONV_2D", (3, 1, 1, 1), (VALID, 1, 1, 2, 0, False), "num_groups"),
        ("TRANSPOSE_CONV_2D", (1, 1, 1, 2), ([1, 1, 4], SAME, 1, 1, 0, False), "output_shape"),
        ("TRANSPOSE_CONV_2D", (1, 1, 1, 2), ([1, 1, -4, 1], SAME, 1, 1, 0, False), "output_shape"),
        ("TRANSPOSE_CONV_2D", (1, 1, 1, 2), (2, 2, 0, 0, 1, 1, 0, False), "padding_left"),
        ("TRANSPOSE_CONV_2D", (1, 1, 1, 2), (0, 0, -1, 0, 1, 1, 0, False), "padding_top"),
        ("TRANSPOSE_CONV_2D", (1, 1, 1, 2), (0, 0, 0, 0, HUGE, 1, 0, False), "output"),
        ("FULLY_CONNECTED", (1, 3), (0,), "x"),
    ],
)
def test_an_illegal_value_is_named(name, filter_shape, scalars, param):
    with pytest.raises(HalError, match=rf"\({name}\): \w+ \d+ \({param}\)"):
        flat(name, np.ones((1, 1, 4, 2)), np.ones(filter_shape), *scalars)


@pytest.mark.parametrize(
    ("name", "filter", "scalars"),
    [("CONV_2D", taps(1), (VALID, 1, 1, 0)), ("FULLY_CONNECTED", [[1]], (0,))],
)
def test_the_bias_has_one_value_a_channel(name, filter, scalars):
    with pytest.raises(HalError, match=r"\(bias\) has shape \[2\], must be \[1\]"):
        flat(name, ROW, filter, *scalars, bias=[0, 0])


def test_only_the_batch_may_be_empty():
    (output,) = run(model("CONV_2D", np.ones((0, 1, 4, 1)), taps(1, 1), VALID, 1, 1, 0))
    assert output.shape == (0, 1, 3, 1)
    with pytest.raises(HalError, match=r"\(x\) has height 0"):
        flat("CONV_2D", np.ones((1, 0, 4, 1)), taps(1, 1), SAME, 1, 1, 0)
