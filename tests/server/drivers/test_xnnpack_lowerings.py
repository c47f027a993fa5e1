"""The xnnpack driver on models that LiteRT, given them as they are, gets wrong or dies of."""

import gc
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from nnhal.client import ModelBuilder, connect
from nnhal.client.builder import Spec
from nnhal.common import Executor, GeneralFailure, HalError, OperandType
from nnhal.common.hosting.limits import Limits
from nnhal.common.runtime.quota import Claim, Quota, current_claim
from nnhal.common.validation.models import validate_model
from nnhal.server import Server
from nnhal.server.drivers.xnnpack import XnnpackDriver
from tests.server.drivers.conformance import read_only

litert = pytest.importorskip("ai_edge_litert.interpreter")
DRIVER = XnnpackDriver()


def model_of(build):
    builder = ModelBuilder()
    outputs = build(builder)
    return validate_model(builder.finish(*(outputs if isinstance(outputs, tuple) else [outputs])))


def prepared(build):
    model = model_of(build)
    assert [DRIVER.why_unsupported(node) for node in model.nodes] == [None] * len(model.nodes)
    return DRIVER.prepare(model)


def image(b, shape=(1, 4, 4, 1), dtype=np.uint8, scale=0.5):
    return b.input(shape, dtype, scale=scale)


def quantized_conv(b, out, bias=0):
    filter = b.constant(np.full((1, 1, 1, 1), 3, np.uint8), scale=0.5)
    return b.conv_2d(image(b), filter, np.array([bias], np.int32), out=Spec(out, 0))


def sequence(b, steps):
    square, bias = np.eye(2, dtype=np.float32), np.zeros(2, np.float32)
    return b.unidirectional_sequence_rnn(
        b.input([1, steps, 2]), square, square, bias, b.input([1, 2])
    )


def resized(b, name, x, **options):
    return b.operation(name, x, output_width=3, output_height=2007, **options)


HARD = {
    "a sum past 32 bits": lambda b: quantized_conv(b, 2.0**22, bias=2**31 - 1),
    "a vanishing multiplier": lambda b: quantized_conv(b, 2.0**40),
    "a sum with a tiny output scale": lambda b: b.add(image(b), image(b), out=Spec(1e-12, 0)),
    "a sum of distant scales": lambda b: b.add(image(b), image(b, scale=1e-9), out=Spec(0.5, 0)),
    "a bound of 2^31 steps": lambda b: b.add(
        image(b, scale=1e-12), image(b, scale=1e-12), activation=3, out=Spec(2e-12, 0)
    ),
    "a long int8 mean": lambda b: b.mean(image(b, (2, 70_000), np.int8), [1]),
    "a long float mean": lambda b: b.mean(b.input([1, 3000, 1001, 2]), [1, 2]),
    "a tall nearest resize": lambda b: resized(
        b, "RESIZE_NEAREST_NEIGHBOR", image(b, (1, 1000, 2, 1), np.int8)
    ),
    "a tall half-pixel resize": lambda b: resized(
        b, "RESIZE_BILINEAR", b.input([1, 1000, 2, 1]), half_pixel_centers=True
    ),
    "a broadcast at rank 9": lambda b: b.maximum(b.input([2, 1] * 4 + [2]), b.input([1, 2, 1] * 3)),
    "a slice at rank 9": lambda b: b.slice(b.input([3] * 9), [1, 0, 2] * 3, [2, -1, 1] * 3),
    "a step that only adds rank": lambda b: b.pad(
        b.mul(b.neg(b.input([3, 2])), np.ones((1, 1, 1), np.float32)), [[1, 0], [0, 1], [2, 0]]
    ),
    "a stride past the image": lambda b: b.max_pool_2d(
        b.input([1, 4, 4, 1]), filter_width=2, filter_height=2, stride_width=2**31 - 1
    ),
    "an empty part": lambda b: (
        empty := b.slice(x := b.input([2, 3]), [0, 0], [0, 3]),
        b.concatenation([b.relu(empty), x], 0),
    ),
}


@pytest.mark.parametrize("name", HARD)
def test_it_agrees_with_the_reference_on(name):
    model, rng = model_of(HARD[name]), np.random.default_rng(1)
    inputs = [rng.uniform(0, 127, x.shape).astype(x.dtype) for x in model.inputs]
    outputs = prepared(HARD[name]).run(list(map(read_only, inputs)))
    for actual, expected in zip(outputs, Executor(model).run(inputs), strict=True):
        tolerance = {"atol": 1e-5, "rtol": 1e-5} if actual.dtype.kind == "f" else {"atol": 1}
        np.testing.assert_allclose(actual * 1.0, expected * 1.0, **tolerance, strict=True)


def test_integer_division_and_casts_at_their_edges():
    lowest, highest = -(2**31), 2**31 - 1
    divide = prepared(lambda b: b.div(b.input([4], np.int32), b.input([4], np.int32)))
    operands = np.array([[7, -7, 5, lowest], [2, 2, 0, 1]], np.int32)
    assert divide.run(list(operands))[0].tolist() == [3, -4, 0, lowest]
    reals = np.array([np.nan, 3e9, -np.inf, -1.9, 1.0001], np.float32)
    whole = prepared(lambda b: b.cast(b.input([5]), out=Spec(type=OperandType.TENSOR_INT32)))
    assert whole.run([reals])[0].tolist() == [0, highest, lowest, -1, 1]
    half, single = Spec(type=OperandType.TENSOR_FLOAT16), Spec(type=OperandType.TENSOR_FLOAT32)
    rounded = prepared(lambda b: b.cast(b.cast(b.input([2]), out=half), out=single))
    assert rounded.run([reals[3:]])[0].tolist() == [-1.900390625, 1]


@pytest.mark.parametrize(
    ("build", "reason"),
    [
        (
            lambda b: b.hashtable_lookup([1], [1], b.input([1, 2]))[0],
            "HASHTABLE_LOOKUP has no lowering to LiteRT",
        ),
        (
            lambda b: b.rank(b.input([2], OperandType.TENSOR_QUANT16_SYMM, scale=1)),
            "input 0 (x) is TENSOR_QUANT16_SYMM; only 8-bit quantization is supported",
        ),
        (
            lambda b: b.relu(image(b, scale=2.0**60)),
            "input 0 (x) has scale 1.1529215e+18, outside [2^-50, 2^50]",
        ),
        (
            lambda b: quantized_conv(b, 2.0**-10),
            "output 0 (output) has scale 0.0009765625, so that sums are multiplied by 256; "
            "the limit is 255",
        ),
        (lambda b: sequence(b, 257), "input 0 (x) has 257 time steps; the limit is 256"),
        (lambda b: sequence(b, None), "input 0 (x) has a shape [1, ?, 2], which is not static"),
        (
            lambda b: b.gather(b.input([3, 2]), axis=1, indices=[0, 2]),
            "input 2 (indices) holds 2, must be in [0, 2)",
        ),
        (
            lambda b: b.neg(b.input([2**29])),
            "its NEG has a tensor of 2147483648 bytes; the limit is 2147483647",
        ),
        (
            lambda b: b.max_pool_2d(image(b), filter_width=40_000, filter_height=1, padding="same"),
            "its window or stride has width 40000; the limit is 32767",
        ),
        (
            lambda b: b.max_pool_2d(
                image(b), filter_width=8192, filter_height=8192, padding="same"
            ),
            "its windows need 8589934592 bytes of tables; the limit is 2147483647",
        ),
    ],
)
def test_why_it_declines(build, reason):
    assert DRIVER.why_unsupported(model_of(build).nodes[0]) == reason


@pytest.mark.parametrize("is_computed", [False, True])
def test_a_wrong_index_fails_only_its_own_execution(is_computed):
    def build(b):
        indices = b.input([1], np.int32)
        table = np.arange(6, dtype=np.float32).reshape(2, 3)
        return b.gather(
            table, axis=1, indices=b.maximum(indices, indices) if is_computed else indices
        )

    executable = prepared(build)
    for wrong in (3, -1):
        with pytest.raises(GeneralFailure, match=rf"GATHER.* holds {wrong}, must be in \[0, 3\)"):
            executable.run([np.array([wrong], np.int32)])
        assert executable.run([np.array([2], np.int32)])[0].tolist() == [[2], [5]]


@pytest.mark.parametrize("name", ["CONV_2D", "FULLY_CONNECTED"])
def test_weights_may_change_between_requests_in_the_same_memory(name):
    shape = (1, 1, 1, 2) if name == "CONV_2D" else (1, 2)
    executable = prepared(lambda b: b.operation(name, b.input(shape), b.input(shape), b.input([1])))
    x, weights, bias = np.ones(shape, np.float32), np.empty(shape, np.float32), np.float32([1])
    for value in (1, 2, 1, 5):
        weights[...] = value
        assert executable.run([x, weights, bias])[0].item() == 2 * value + 1


def kept_kernels(executable):
    ((_, step),) = executable._steps
    return list(step._kept.values())


def test_only_the_latest_shapes_stay_lowered():
    executable = prepared(lambda b: b.neg(b.input([None])))
    executable.run([np.ones(1, np.float32)])
    (first,) = kept_kernels(executable)
    for size in range(2, 12):
        for length in (size, 1):
            assert executable.run([np.ones(length, np.float32)])[0].tolist() == [-1] * length
    assert len(kept_kernels(executable)) == 4
    assert first in kept_kernels(executable)


@pytest.mark.parametrize("batch", [3, None])
def test_overlapping_runs_keep_their_own_results(batch, monkeypatch):
    weights, meeting = np.float32([[1, 2], [3, 4]]), threading.Barrier(4, timeout=60)
    executable = prepared(lambda b: b.fully_connected(b.input([batch, 2]), weights, weights[0]))
    invoke = litert.Interpreter.invoke
    # Four runs have set their inputs before any computes.
    monkeypatch.setattr(litert.Interpreter, "invoke", lambda self: (meeting.wait(), invoke(self)))
    inputs = [np.full((batch or 1 + n % 6, 2), n, np.float32) for n in range(120)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda x: executable.run([read_only(x)])[0], inputs))
    for x, result in zip(inputs, results, strict=True):
        np.testing.assert_array_equal(result, x @ weights.T + weights[0])


def test_an_interpreter_is_counted_for_as_long_as_it_is_kept():
    quota = Quota(1 << 30, "the limit")
    token = current_claim.set(Claim(quota))
    try:
        executable = prepared(lambda b: b.neg(b.input([1 << 18])))
    finally:
        current_claim.reset(token)
    assert quota.used >= 2 << 20
    del executable
    gc.collect()
    assert quota.used == 0


def test_a_server_refuses_a_request_that_would_need_too_much():
    model = model_of(lambda b: b.reduce_max(b.tile(b.input([1]), b.input([1], np.int32)), [0]))
    server = Server(DRIVER, "1.3", limits=Limits(execution_bytes=1 << 20))
    with server, connect(server.address) as device, device.prepare(model.model) as remote:
        for count, words in ((1 << 20, "--max-execution-bytes"), (1 << 29, "2147483648 bytes")):
            with pytest.raises(HalError, match=words):
                remote.execute([np.float32([7]), np.int32([count])])
        assert remote.execute([np.float32([7]), np.int32([9])])[0].tolist() == [7]
