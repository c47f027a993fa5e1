"""Folding, partitioning, shapes, state, and devices that refuse."""

import itertools

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

from nnhal.client.delegate.plan import schedule
from nnhal.client.tflite import Cause, NotFullyDelegated, delegate, explain, load_model, parity
from nnhal.client.tflite.reader import read_model
from nnhal.common.runtime.executor import ReferenceCompiler
from nnhal.common.runtime.runner import GraphRunner
from nnhal.common.support.errors import BadInput
from nnhal.server import ReferenceDriver
from tests.client.tflite.small_models import (
    BOOL,
    F16,
    F32,
    FILLS,
    I8,
    I32,
    I64,
    U8,
    Kind,
    Net,
    Picky,
    counting_loop,
    device_with,
    edited,
    in_litert,
    noise,
    one,
    small_cnn,
)


def counts(plan):
    return plan.delegated, plan.folded, len(plan.fallbacks), len(plan.partitions)


@pytest.mark.parametrize(("shape", "kind", "value"), FILLS)
def test_a_constant_fill_is_folded_even_if_its_constants_are_listed_as_inputs(
    shape, kind, value, device
):
    content = one("FILL", [list(shape), kind.of(value)], kind(*shape))
    model = load_model(edited(content, lambda file: setattr(file.subgraphs[0], "inputs", [0, 1])))
    with delegate(model, device, require_full=True) as delegated:
        assert counts(delegated.plan) == (0, 1, 0, 0)
        np.testing.assert_array_equal(
            *delegated.run([]), np.full(shape, value, kind.dtype), strict=True
        )
    assert not parity(model, device).passed


@pytest.mark.parametrize(("shape", "kind", "value"), FILLS)
def test_a_folded_fill_feeds_a_delegated_operation(shape, kind, value, device):
    net = Net()
    filled = net.op("FILL", [list(shape), kind.of(value)], kind)
    model = load_model(net.finish(net.op("MAXIMUM", [kind(*shape), filled], kind)))
    x = np.arange(np.prod(shape), dtype=kind.dtype).reshape(shape)
    with delegate(model, device) as delegated:
        assert counts(delegated.plan) == (1, 1, 0, 1)
        np.testing.assert_array_equal(*delegated.run([x]), np.maximum(x, value), strict=True)
    assert parity(model, device).passed


def test_float16_weights_are_folded_for_a_1_0_device(devices):
    net = Net()
    weights = net.op("DEQUANTIZE", [F16.random(3, 4)])
    model = load_model(net.finish(net.op("FULLY_CONNECTED", [F32(2, 4), weights, None])))
    report = parity(model, devices["1.0"])
    assert report.passed
    assert counts(report.plan) == (1, 1, 0, 1)


def test_a_shape_that_is_computed_from_a_dynamic_batch_is_folded(device):
    net = Net()
    x = net.op("RELU", [F32(1, 2, 3, shapeSignature=[-1, 2, 3])])
    batch = net.op(
        "STRIDED_SLICE",
        [net.op("SHAPE", [x], I32, outType=2), [0], [1], [1]],
        I32,
        shrinkAxisMask=1,
    )
    flat = net.op("RESHAPE", [x, net.op("PACK", [batch, I32.of(6)], I32, valuesCount=2)])
    model = load_model(net.finish(net.op("SOFTMAX", [flat], beta=1.0)), {0: (5, 2, 3)})
    report = parity(model, device)
    assert report.passed
    assert counts(report.plan) == (3, 3, 0, 1)
    assert model.outputs[0].shape == (5, 6)


def test_a_run_across_partitions_gives_litert_s_result(device):
    content, x = small_cnn(), noise(3, 8, 8, 3)
    with delegate(load_model(content, {"image": x.shape}), device) as delegated:
        assert counts(delegated.plan) == (5, 0, 1, 2)
        np.testing.assert_allclose(*delegated.run([x]), *in_litert(content, [x]), atol=1e-5)


def fewest_partitions(parents, off_device):
    """By trying every order of execution."""
    orders = (
        order
        for order in itertools.permutations(range(len(parents)))
        if all(p in order[:at] for at, op in enumerate(order) for p in parents[op])
    )
    sides = (itertools.groupby(op not in off_device for op in order) for order in orders)
    return min(sum(on_device for on_device, _ in side) for side in sides)


@pytest.mark.parametrize("seed", range(25))
def test_no_order_has_fewer_partitions(seed):
    rng, net = np.random.default_rng(seed), Net()
    tensors, parents = [net.input(F32(2))], []
    for _ in range(6):
        read = rng.integers(len(tensors), size=2).tolist()
        parents.append([at - 1 for at in read if at])
        tensors.append(net.op("ADD", [tensors[at] for at in read]))
    off_device = set(np.flatnonzero(rng.random(6) < 0.4).tolist())
    steps = schedule(read_model(net.finish(tensors[-1]), "graph"), off_device)
    order = [op.index for step in steps for op in step.operators]
    assert sorted(order) == list(range(6))
    assert all(p in order[:at] for at, op in enumerate(order) for p in parents[op])
    assert all((op.index in off_device) != s.on_device for s in steps for op in s.operators)
    assert sum(step.on_device for step in steps) == fewest_partitions(parents, off_device)


def test_outputs_may_be_inputs_constants_repeated_or_read_again(device):
    net = Net()
    x, constant = net.input(I8(2, 3)), net.add(F32.of([7]))
    inner = net.op("RELU", [x], I8)
    net.op("LOGISTIC", [F32(2)])
    best = net.op("ARG_MAX", [inner, [1]], I64, outputType=4)
    content = net.finish(best, x, inner, constant, inner, net.op("CAST", [best], F32))
    inputs = [np.array([[-100, 5, 9], [70, -3, 2]], np.int8), noise(2)]
    with delegate(load_model(content), device, require_full=True) as delegated:
        for ours, theirs in zip(delegated.run(inputs), in_litert(content, inputs), strict=True):
            np.testing.assert_array_equal(ours, theirs, strict=True)


def test_a_declared_shape_that_proves_wrong_falls_back(device):
    net = Net()
    model = load_model(net.finish(net.op("NEG", [net.op("TILE", [F32(2), I32(1)], F32(4))])))
    x = np.array([1, 2], np.float32)
    with delegate(model, device) as delegated:
        assert delegated.run([x, [2]])[0].tolist() == [-1, -2] * 2
        assert delegated.plan.delegated == 1
        assert delegated.run([x, [3]])[0].tolist() == [-1, -2] * 3
        assert delegated.plan.fallbacks[-1].cause is Cause.SHAPE
    assert not parity(model, device, [x, [3]]).passed


def test_a_cast_drops_the_fraction_on_a_device_that_rounds():
    class Rounding(ReferenceCompiler):
        def compile(self, node, tensors):
            if node.type.name != "CAST":
                return super().compile(node, tensors)
            return lambda tensors, _: [np.rint(tensors[node.inputs[0].index].data).astype("i4")]

    driver = ReferenceDriver()
    driver.prepare = lambda model: GraphRunner(model, Rounding())
    model, x = load_model(one("CAST", [F32(6)], I32)), [-2.75, -1, -0.6, 0.6, 3, 2**20 + 0.75]
    with device_with(driver) as device, delegate(model, device, require_full=True) as delegated:
        assert delegated.run([np.float32(x)])[0].tolist() == [-2, -1, 0, 0, 3, 2**20]


def test_an_empty_result_crosses_between_steps(device):
    net = Net()
    found = net.op("WHERE", [net.op("GREATER", [F32(4), F32.of(5)], BOOL)], I64)
    with delegate(load_model(net.finish(found)), device) as delegated:
        assert delegated.run([noise(4)])[0].shape == (0, 1)
        assert delegated.run([np.array([0, 9, 0, 9.0])])[0].tolist() == [[1], [3]]


@pytest.mark.parametrize("declined", ["RNN", "nothing"])
def test_state_starts_each_run_from_zero(declined):
    inputs = [F32(2, 3), F32.random(4, 3), F32.random(4, 4), F32.random(4), F32.state(2, 4)]
    content, x = one("RNN", inputs, fusedActivationFunction=4), noise(2, 3)
    with device_with(Picky(declined)) as device, delegate(load_model(content), device) as delegated:
        assert delegated.plan.model.is_stateful
        assert delegated.plan.delegated == (declined != "RNN")
        for _ in range(2):
            np.testing.assert_allclose(*delegated.run([x]), *in_litert(content, [x]), atol=1e-6)


def test_a_resource_variable_keeps_its_value_across_a_partition(device):
    net = Net()
    handle = net.add(F32(type=schema.TensorType.RESOURCE))
    net.writer.operator("VAR_HANDLE", [], [handle], container="", sharedName="total")
    net.op("ASSIGN_VARIABLE", [handle, net.op("COS", [F32(3)])], [])
    doubled = net.op("MUL", [net.op("READ_VARIABLE", [handle], F32(3)), F32.of(2)])
    before = net.op("READ_VARIABLE", [handle], F32(3))
    net.op("ASSIGN_VARIABLE", [handle, doubled], [])
    model = load_model(
        net.finish(net.op("ADD", [net.op("READ_VARIABLE", [handle], F32(3)), before]))
    )
    with delegate(model, device) as delegated:
        assert (delegated.plan.delegated, model.is_stateful) == (2, True)
        for x in (noise(3), -2 * noise(3)):
            np.testing.assert_allclose(*delegated.run([x]), 3 * np.cos(x), rtol=1e-6)
    assert parity(model, device).passed


def test_a_loop_that_never_ends_is_stopped_and_the_next_run_works(device):
    content = counting_loop()
    with pytest.raises(BadInput, match=r"LiteRT timed out after 0\.5 s"):
        parity(load_model(content, litert_timeout=0.5), device, [0.0])
    with delegate(load_model(content), device) as delegated:
        assert counts(delegated.plan) == (1, 0, 1, 1)
        assert delegated.run([3.0]) == [-192]


def test_a_refusal_is_traced_to_the_operation_whose_hal_form_has_it():
    content = one("MEAN", [U8(4, 5), [1]], Kind("uint8", 0.02, 9))
    with device_with(Picky("QUANTIZE")) as device:
        (fallback,) = explain(load_model(content), device).plan.fallbacks
        assert (fallback.op, fallback.cause) == ("MEAN", Cause.DECLINED)
        assert fallback.reason == "QUANTIZE, in its HAL form: not today"
        with pytest.raises(NotFullyDelegated, match=r"the first is 0 \(MEAN\): device refused"):
            delegate(load_model(content), device, require_full=True)


def test_a_partition_that_fails_to_prepare_runs_in_litert():
    content, x = one("RELU", [U8(6)], U8), np.arange(100, 160, 10, dtype=np.uint8)
    with device_with(fault="broken-promise") as device:
        with delegate(load_model(content), device) as delegated:
            assert [each.cause for each in delegated.plan.fallbacks] == [Cause.NOT_PREPARED]
            assert delegated.run([x])[0].tolist() == [120, 120, 120, 130, 140, 150]
        with pytest.raises(NotFullyDelegated, match="failed to prepare"):
            delegate(load_model(content), device, require_full=True)
        assert not parity(load_model(content), device).passed


def test_explain_ranks_blockers_and_compares_versions():
    with device_with(Picky("DEPTHWISE_CONV_2D", "SOFTMAX")) as device:
        report = explain(load_model(small_cnn()), device).to_json()
    blockers = [(each["op"], each["indexes"], each["cause"]) for each in report["blockers"]]
    assert blockers == [
        ("DEPTHWISE_CONV_2D", [1, 3], "declined"),
        ("COS", [2], "no_hal_form"),
        ("SOFTMAX", [5], "declined"),
    ]
    assert report["blockers"][0]["work_gained"] == pytest.approx(2 * 256 * 9 / (256 * 46 + 8))
    traffic = [(s["bytes_in"], s["bytes_out"]) for s in report["steps"] if s["on_device"]]
    assert traffic == [(768, 1024), (1024, 16)]
    by_version = [(v["version"], v["delegated"], v["partitions"]) for v in report["versions"]]
    assert by_version[:3] == [("1.0", 4, 3), ("1.1", 5, 2), ("1.2", 5, 2)]
