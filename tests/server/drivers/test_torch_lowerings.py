"""The lowerings against the reference kernels, where the cases do not reach."""

import itertools
import math
import random

import numpy as np
import pytest

from nnhal.client import ModelBuilder
from nnhal.client.builder import InvalidParameter, Spec
from nnhal.common import Executor, OperandType
from nnhal.common.validation.models import validate_model

torch = pytest.importorskip("torch")
torch.set_num_threads(1)  # Idle threads spin, which is slow beside other tests.

from nnhal.server.drivers.torch.driver import why_unsupported  # noqa: E402
from nnhal.server.drivers.torch.program import Program  # noqa: E402

HUGE = 2**31 - 1
SPECIAL = [0, -0.0, 1, -1, 0.5, -2.5, 100, -100, 6e4, 3e38, -3e38, np.inf, -np.inf, np.nan]
INTEGERS = [0, 1, -1, 7, -7, 2, HUGE, -HUGE - 1]


def assert_agrees(b, outputs, inputs, avoid_cudnn=False):
    model = validate_model(b.finish(*outputs if isinstance(outputs, tuple) else [outputs]))
    assert [why_unsupported(node) for node in model.nodes] == [None] * len(model.nodes)
    results = Program(model, torch.device("cpu"), avoid_cudnn).run(inputs)
    for actual, expected in zip(results, Executor(model).run(inputs), strict=True):
        bound = {"float32": 1e-5, "float16": 2**-9}.get(expected.dtype.name, 0)
        np.testing.assert_allclose(actual, expected, bound, bound, strict=True)


def check(name, *arrays, **params):
    b = ModelBuilder()
    inputs = [b.input(array.shape, array.dtype) for array in arrays]
    assert_agrees(b, b.operation(name, *inputs, **params), arrays)


def noise(*shape, dtype=np.float32):
    return np.random.default_rng(math.prod(shape)).uniform(-1, 1, shape).astype(dtype)


def draw_window(name, dice):
    """The shape of a filter for 4 channels, if there is one, and the parameters."""
    height, width = dice.randint(1, 4), dice.randint(1, 4)
    sizes = [1, 1, 2, 3, 5] + [HUGE] * (name != "TRANSPOSE_CONV_2D")
    params = {f"stride_{axis}": dice.choice(sizes) for axis in ("width", "height")}
    params |= {"nchw": dice.random() < 0.3, "activation": dice.randrange(4)}
    if dice.random() < 0.5:
        params["padding"] = dice.choice(["same", "valid"])
    else:
        least = -3 if name == "TRANSPOSE_CONV_2D" else 0
        params |= {f"padding_{side}": dice.randint(0, 2) for side in ("left", "top")}
        params |= {f"padding_{side}": dice.randint(least, 2) for side in ("right", "bottom")}
    if name in ("CONV_2D", "DEPTHWISE_CONV_2D"):
        params |= {f"dilation_{axis}": dice.randint(1, 3) for axis in ("width", "height")}
    if "POOL" in name:
        taps = [1, 2, 3, 4, 12, HUGE]
        return None, params | {f"filter_{axis}": dice.choice(taps) for axis in ("width", "height")}
    if name == "DEPTHWISE_CONV_2D":
        multiplier = dice.randint(1, 2)
        return (1, height, width, 4 * multiplier), params | {"depth_multiplier": multiplier}
    if name == "GROUPED_CONV_2D":
        groups = dice.choice([1, 2, 4])
        return (4, height, width, 4 // groups), params | {"num_groups": groups}
    if name == "TRANSPOSE_CONV_2D" and "padding" in params:
        extents = [dice.randint(1, 12), dice.randint(1, 12)]
        params["output_shape"] = [2, 3, *extents] if params["nchw"] else [2, *extents, 3]
    return (3, height, width, 4), params


@pytest.mark.parametrize(
    "name",
    [
        "CONV_2D",
        "DEPTHWISE_CONV_2D",
        "GROUPED_CONV_2D",
        "TRANSPOSE_CONV_2D",
        "AVERAGE_POOL_2D",
        "MAX_POOL_2D",
        "L2_POOL_2D",
    ],
)
def test_windows_of_every_geometry(name):
    dice, checked = random.Random(name), 0
    while checked < 100:
        filter, params = draw_window(name, dice)
        batch, extents = dice.randint(1, 2), (dice.randint(1, 7), dice.randint(1, 7))
        x = noise(batch, 4, *extents) if params["nchw"] else noise(batch, *extents, 4)
        depth = filter and filter[3 if name == "DEPTHWISE_CONV_2D" else 0]
        weights = (noise(*filter), noise(depth)) if filter else ()
        b = ModelBuilder()
        try:
            output = b.operation(name, b.input(x.shape), *weights, **params)
        except InvalidParameter:
            continue
        assert_agrees(b, output, [x], avoid_cudnn=checked % 2)
        checked += 1


def special(dtype):
    with np.errstate(over="ignore"):
        return np.array(INTEGERS if dtype is np.int32 else SPECIAL).astype(dtype)


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_infinities_and_nans(dtype):
    x = special(dtype)
    unary = "ABS NEG FLOOR EXP LOG SQRT RSQRT SIN RELU RELU1 RELU6 LOGISTIC TANH HARD_SWISH"
    for name in unary.split():
        check(name, x)
    for alpha in (1.0, 0.0, -0.5):
        check("ELU", x, alpha=alpha)
    for name in ["ADD", "SUB", "MUL", "DIV", "POW", "MAXIMUM", "MINIMUM", "PRELU", "LESS_EQUAL"]:
        check(name, x[:, None], x)
    pairs = np.array(list(itertools.product(x, x)))
    for name in ("REDUCE_PROD", "REDUCE_SUM", "REDUCE_MAX", "MEAN"):
        check(name, pairs, axes=[1])
    for name in ("ARGMAX", "ARGMIN", "SOFTMAX", "LOG_SOFTMAX", "L2_NORMALIZATION"):
        check(name, pairs)
    check("TOPK_V2", pairs, k=2)
    check("CAST", x, out=Spec(type=np.int32))
    check("CAST", x, out=Spec(1.0, 0, np.uint8))
    check("QUANTIZE", x, out=Spec(0.2, -3, OperandType.TENSOR_QUANT8_ASYMM_SIGNED))


def test_integers_wrap_and_never_trap():
    x = special(np.int32)
    for name in ("ADD", "SUB", "MUL", "DIV", "MAXIMUM", "GREATER"):
        check(name, x[:, None], x)
    for name in ("ABS", "NEG"):
        check(name, x)
    check("TOPK_V2", np.tile(x, 2), k=9)
    check("CAST", x, out=Spec(type=np.float16))


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_long_sums_stay_within_tolerance(dtype):
    x = noise(1, 300, 300, 2, dtype=dtype) / 8 + 0.5
    for name in ("AVERAGE_POOL_2D", "L2_POOL_2D"):
        check(name, x, filter_width=300, filter_height=300)
    for name in ("MEAN", "REDUCE_SUM"):
        check(name, x, axes=[1, 2])
    check("INSTANCE_NORMALIZATION", x)
    for name in ("LOG_SOFTMAX", "L2_NORMALIZATION"):
        check(name, x.reshape(-1, 2), axis=0)


def test_the_highest_rank():
    x = noise(*(2, 1, 1, 1) * 8)
    check("TILE", x, multiples=[1, 2] + [1] * 29 + [3])
    check("ARGMAX", x, axis=8)
    check("LOG_SOFTMAX", x, axis=4)
    check("TOPK_V2", x.T.copy(), k=1)
    check("GATHER", x, axis=4, indices=[1, 1, 0])
    check("SPLIT", x, axis=-4, num_splits=2)
    check("MAXIMUM", x, x.T.copy())


def test_strides_of_any_sign_and_size():
    for step in (1, 2, -1, -3, HUGE, -HUGE - 1):
        masks = {"begin_mask": 3, "end_mask": 3}
        check("STRIDED_SLICE", noise(5, 4), begin=[0, 0], end=[0, 0], strides=[step, -2], **masks)


def test_no_kernel_overwrites_what_another_reads():
    b, x = ModelBuilder(), noise(1, 1, 1, 3) * 9
    image = b.input(x.shape)
    pools = [
        b.operation(name, image, filter_width=1, filter_height=1, activation="relu1")
        for name in ("MAX_POOL_2D", "AVERAGE_POOL_2D")
    ]
    resized = b.resize_bilinear(image, output_width=2, output_height=1)
    assert_agrees(b, (*pools, resized, b.neg(image)), [x])


def test_a_parameter_that_an_operation_computes():
    b, x = ModelBuilder(), noise(2, 3, 4)
    image = b.input(None)
    dims = b.add(b.input([2], np.int32), np.array([1, 1], np.int32))
    outputs = b.expand_dims(image, b.rank(image)), b.neg(b.reshape(image, dims))
    assert_agrees(b, outputs, [x, np.array([5, 3], np.int32)])
