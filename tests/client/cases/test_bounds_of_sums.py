"""Sums in any legal arithmetic stay within their bounds, and small faults do not."""

import numpy as np
import pytest

from nnhal.client import Spec
from nnhal.client.cases.bounds import is_telling
from nnhal.client.cases.compare import mismatch
from tests.client.cases.bounded import case_of, share_used, unjudged
from tests.client.cases.machines.machine import Machine
from tests.client.cases.machines.operations import run_on
from tests.sampling import sized

pytestmark = pytest.mark.filterwarnings("error")
ROWS = sized(8, 200)
# The operands' type, and that of the arithmetic.
TYPES = {"single": ("f4", "f4"), "half": ("f2", "f2"), "relaxed": ("f4", "f2")}
DATA = {
    "signed": lambda random, shape: random.normal(size=shape),
    "positive": lambda random, shape: random.uniform(0.5, 1.5, shape),
    "equal": lambda random, shape: np.ones(shape) * random.uniform(0.1, 1, (shape[0], 1)),
    "heavy-tailed": lambda random, shape: np.exp(1.5 * random.normal(size=shape)) / 8,
    "tiny": lambda random, shape: random.normal(size=shape) / 200,
}


def sequential(terms, dtype):
    """Terms wider than `dtype` join the sum unrounded, as in a fused multiply-add."""
    total = np.zeros(terms.shape[:-1], dtype)
    for term in np.moveaxis(terms, -1, 0):
        total = (total + term).astype(dtype)
    return total


def pairwise(terms):
    while terms.shape[-1] > 1:
        even = terms.shape[-1] // 2 * 2
        terms = np.concatenate([terms[..., :even:2] + terms[..., 1:even:2], terms[..., even:]], -1)
    return terms[..., 0]


def flushed(values):
    return np.where(np.abs(values) < np.finfo(values.dtype).tiny, 0, values)


def dense(x, weights, relaxed=False):
    bias = np.zeros(len(weights), x.dtype)
    return case_of(lambda b, x: b.fully_connected(x, weights, bias), x, relaxed=relaxed)


@pytest.mark.parametrize("count", [3, 27, 300, 2000])
@pytest.mark.parametrize("data", DATA)
@pytest.mark.parametrize("kind", TYPES)
def test_a_dense_layer_may_sum_in_any_order(kind, data, count):
    (stored, used), random = TYPES[kind], np.random.default_rng(count)
    x, weights = (DATA[data](random, (rows, count)).astype(stored) for rows in (ROWS, 8))
    case = dense(x, weights, kind == "relaxed")
    x, weights = x.astype(used)[:, None], weights.astype(used)
    terms = x * weights
    results = {
        "sequential": sequential(terms, used),
        "reversed": sequential(terms[..., ::-1], used),
        "pairwise": pairwise(terms),
        "fused": sequential(x.astype("f8") * weights, used),
        "flushed": sequential(flushed(flushed(x) * flushed(weights)), used),
    }
    if kind == "single":
        results["sorted"] = sequential(np.sort(terms), used)
    assert [name for name, result in results.items() if not share_used(case, result) < 1] == []


@pytest.mark.parametrize("count", [4, 49, 1024, 5000])
@pytest.mark.parametrize("data", DATA)
@pytest.mark.parametrize("dtype", ["f4", "f2"])
def test_a_reduction_may_sum_in_any_order_and_divide_first(dtype, data, count):
    x = DATA[data](np.random.default_rng(count), (ROWS, count)).astype(dtype)
    totals = [np.add.accumulate(x, -1)[:, -1], pairwise(x)]
    divided = np.add.accumulate(flushed(x * np.array(1 / count, dtype)), -1)[:, -1]
    total, mean = (
        case_of(lambda b, x: b.reduce_sum(x, [1]), x),
        case_of(lambda b, x: b.mean(x, [1]), x),
    )
    window = {"filter_width": count, "filter_height": 1}
    pool = case_of(lambda b, x: b.average_pool_2d(x, **window), x[:, None, :, None])
    assert max(share_used(total, each) for each in totals) < 1
    for result in (divided, *(each.astype("f4") / count for each in totals)):
        assert max(share_used(mean, result), share_used(pool, result)) < 1


@pytest.mark.parametrize("data", ["signed", "positive", "heavy-tailed"])
@pytest.mark.parametrize("count", [5, 1001])
@pytest.mark.parametrize("dtype", ["f4", "f2"])
def test_a_normalization_may_keep_a_running_sum(dtype, count, data):
    x = DATA[data](np.random.default_rng(0), (ROWS, count)).astype(dtype)

    def total(terms):
        return np.add.accumulate(terms, -1)[:, -1:]

    shifted = x - x.max(-1, keepdims=True)
    powers, mean = np.exp(shifted), total(x) / count
    results = {
        "softmax": powers / total(powers),
        "log_softmax": shifted - np.log(total(powers)),
        "l2_normalization": x / np.sqrt(total(x * x)),
    }
    for name, result in results.items():
        case = case_of(lambda b, x, name=name: getattr(b, name)(x), x)
        assert share_used(case, result) < 1, name
        assert dtype == "f2" or share_used(case, result * 1.01) > 1, name
    if dtype == "f4":
        case = case_of(lambda b, x: b.instance_normalization(x), x[:, None, :, None])
        one_pass = (x - mean) / np.sqrt(total(x * x) / count - mean * mean + 1e-5)
        assert share_used(case, one_pass) < 1 < share_used(case, one_pass * 1.01)


def convolution(dtype, data, depth, size=3, side=14, gain=1):
    random = np.random.default_rng(depth)
    image = (gain * DATA[data](random, (side, side, depth))).astype(dtype)
    filter = (DATA[data](random, (16, size, size, depth)) / size / depth**0.5).astype(dtype)
    case = case_of(lambda b, x: b.conv_2d(x, filter, np.zeros(16, dtype)), image[None])
    return case, image, filter


@pytest.mark.parametrize("data", ["signed", "positive", "heavy-tailed"])
@pytest.mark.parametrize("depth", sized([1, 16], [1, 16, 128]))
@pytest.mark.parametrize("tile", [2, 4, 6])
@pytest.mark.parametrize(("dtype", "size"), [("f4", 3), ("f4", 5), ("f2", 3)])
def test_a_convolution_may_use_winograd(dtype, size, tile, depth, data):
    gain = 100 if dtype == "f4" else 1  # Out of reach of the absolute tolerance, and of overflow.
    # In the smallest image, the corner of a tile is a quarter of the result.
    for side in (size + 1, sized(14, 50)):
        case, *_ = convolution(dtype, data, depth, size, side, gain)
        assert mismatch(case, run_on(Machine(tile=tile), case)) is None


def test_what_winograd_needs_in_a_few_elements_is_not_allowed_in_all():
    case, *_ = convolution("f2", "signed", 16)
    scaled = case.outputs[0].values * np.float16(0.9)
    assert share_used(case, scaled) < 1
    assert "has a mean squared error of" in mismatch(case, [scaled])


def test_terms_that_are_zero_do_not_widen_a_bound():
    x = np.random.default_rng(0).normal(size=(8, 16)).astype("f2")
    short, long = (
        case_of(lambda b, x: b.reduce_sum(x, [1]), np.pad(x, [(0, 0), (0, zeros)]))
        for zeros in (0, 4080)
    )
    np.testing.assert_allclose(long.outputs[0].margins, short.outputs[0].margins)


@pytest.mark.parametrize(("size", "depth"), [(1, 8), (1, 64), (8, 1)])
def test_a_float32_convolution_may_not_be_8e_6_too_large(size, depth):
    case, *_ = convolution("f4", "signed", depth, size, gain=3)
    assert share_used(case, case.outputs[0].values * np.float32(1 + 8e-6)) > 1


@pytest.mark.parametrize(
    ("dtype", "size", "depth"), [("f4", 3, 256), ("f2", 1, 256), ("f2", 3, 8), ("f2", 3, 16)]
)
def test_a_convolution_may_not_drop_a_term(dtype, size, depth):
    case, image, filter = convolution(dtype, "signed", depth, size)
    last = image[size - 1 :, size - 1 :, -1:] * filter[:, -1, -1, -1]
    assert mismatch(case, [case.outputs[0].values - last])


def test_a_float16_sum_may_not_overflow_or_saturate_unless_the_model_is_relaxed():
    x = np.random.default_rng(0).normal(np.arange(20, 28)[:, None], 1, (8, 4096))
    case = case_of(lambda b, x: b.mean(x, [1]), x.astype("f2"))
    assert is_telling(case)
    assert share_used(case, x.mean(1)) < 1
    for wrong in (np.inf, 65504 / 4096):
        assert "8 of 8 values differ" in mismatch(case, [np.full(8, wrong, "f2")])
    x[0] /= 20
    relaxed = case_of(lambda b, x: b.mean(x, [1]), x.astype("f4"), relaxed=True)
    assert unjudged(relaxed) == [False] + [True] * 7


@pytest.mark.parametrize("factor", [1 / 3001, 1 / 1024])
def test_a_quantized_sum_may_be_requantized_in_any_way_but_not_wrap(factor):
    random = np.random.default_rng(0)
    x, weights = (random.integers(0, 256, (rows, 200), np.uint8) for rows in (32, 16))

    def build(b, x):
        constant = b.constant(weights, scale=0.25, zero_point=128)
        out = Spec(scale=0.125 / factor, zero_point=120)
        return b.fully_connected(x, constant, np.arange(16, dtype=np.int32) * 999, out=out)

    case = case_of(build, x, scale=0.5, zero_point=127)
    sums = (x.astype(int) - 127) @ (weights.astype(int) - 128).T + np.arange(16) * 999
    mantissa, exponent = np.frexp(factor)
    twice = np.floor(np.floor(sums * mantissa + 0.5) * 2.0**exponent + 0.5)
    in_float = np.rint(sums.astype("f4") * np.float32(factor))

    def used(steps):
        return share_used(case, (steps + 120).clip(0, 255))

    assert max(used(twice), used(in_float), used(np.trunc(sums * factor))) <= 1
    assert min(used(in_float + 2), used(np.rint(sums.astype(np.int16) * factor))) > 1
    assert case.outputs[0].margins.max() <= 1


@pytest.mark.parametrize("dtype", ["f4", "f2"])
def test_errors_pass_through_layers_and_leave_the_case_telling(dtype):
    random = np.random.default_rng(0)
    x, *layers = (random.normal(size=(32, 32)).astype(dtype) for _ in range(5))

    def build(b, x):
        for weights in layers:
            x = b.fully_connected(x, weights / 4, np.zeros(32, dtype), activation="relu")
        return x

    case, values = case_of(build, x), x
    for weights in layers:
        values = np.maximum(sequential(values[:, None] * (weights / 4), dtype), 0)
    assert share_used(case, values) < 1
    assert share_used(case, values * (1.001 if dtype == "f4" else 1.2)) > 1


@pytest.mark.parametrize("rounding", [np.rint, np.floor, lambda steps: steps])
def test_a_quantized_intermediate_may_be_rounded_either_way_or_not_at_all(rounding):
    random = np.random.default_rng(0)
    x, *layers = (random.integers(0, 256, (64, 64), np.uint8) for _ in range(3))

    def build(b, x):
        for weights in layers:
            constant = b.constant(weights, scale=2.0**-10, zero_point=128)
            out = Spec(scale=1, zero_point=128)
            x = b.fully_connected(x, constant, np.zeros(64, np.int32), out=out)
        return x

    case, steps = case_of(build, x, scale=1, zero_point=128), x - 128.0
    for weights in layers:
        steps = rounding(steps @ (weights.T - 128.0) / 1024).clip(-128, 127)
    assert share_used(case, np.rint(steps) + 128) <= 1 < share_used(case, np.rint(steps) + 133)
