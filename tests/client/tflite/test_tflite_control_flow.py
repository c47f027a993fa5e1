"""IF and WHILE on a HAL 1.3 device."""

import json
import subprocess
import sys

import numpy as np
import pytest

from nnhal.client.cases import Case
from nnhal.client.delegate.partition import unconvertible
from nnhal.client.tflite import Cause, delegate, export_cases, load_model, oracle, parity
from nnhal.client.tflite.convert import source_of
from nnhal.client.tflite.text_report import parity_lines
from nnhal.common.model.enums import Version
from tests.client.tflite.small_models import (
    BOOL,
    F32,
    I8,
    I32,
    LOOP,
    WINDOW,
    Net,
    Picky,
    counting_loop,
    device_with,
    in_litert,
    noise,
    one,
    with_subgraphs,
)

pytestmark = pytest.mark.usefixtures("reference_1_3")
BRANCHES = {"thenSubgraphIndex": 1, "elseSubgraphIndex": 2}
IMAGE = F32(1, 5, 5, 2)


def identity(slot):
    net = Net()
    return net.finish(net.input(slot))


def choice(x, *branches, out=None):
    return with_subgraphs(one("IF", [BOOL(), x], out or x, **BRANCHES), *branches)


def filter_or_not():
    weights = [F32.random(1, 3, 3, 2), F32.random(2)]
    return choice(IMAGE, one("DEPTHWISE_CONV_2D", [IMAGE, *weights], **WINDOW), identity(IMAGE))


def recurrence():
    """`limit` steps of a dense layer. It passes one value through, and makes one constant."""
    slots = [I32(), I32(), F32(2, 3), F32(2, 3), F32()]
    condition, body = Net(), Net()
    count, limit, *_ = map(condition.input, slots)
    more = condition.finish(condition.op("LESS", [count, limit], BOOL))
    count, limit, x, _, _ = map(body.input, slots)
    weights = body.op("NEG", [F32.random(3, 3)])  # Folded.
    x = body.op("TANH", [body.op("FULLY_CONNECTED", [x, weights, None])])
    step = body.finish(body.op("ADD", [count, I32.of(1)], I32), limit, x, x, body.add(F32.of(7)))
    return with_subgraphs(one("WHILE", [I32.of(0), *slots[1:]], slots, **LOOP), more, step)


def runs_as_in_litert(content, inputs, device):
    model = load_model(content)
    with delegate(model, device, require_full=True) as delegated:
        for ours, theirs in zip(delegated.run(inputs), in_litert(content, inputs), strict=True):
            np.testing.assert_allclose(ours, theirs, atol=1e-6, strict=True)
    report = parity(model, device, inputs)
    assert report.passed, report.failure


@pytest.mark.parametrize("limit", [0, 4])
def test_a_while_agrees_with_litert(limit, device_1_3):
    inputs = [np.array(limit, np.int32), noise(2, 3), -noise(2, 3), np.array(1, np.float32)]
    runs_as_in_litert(recurrence(), inputs, device_1_3)


@pytest.mark.parametrize("condition", [True, False])
def test_an_if_agrees_with_litert(condition, device_1_3):
    runs_as_in_litert(filter_or_not(), [np.array(condition), noise(*IMAGE.shape)], device_1_3)
    signed = choice(I8(9), one("RELU", [I8(9)], I8), identity(I8(9)))
    x = np.arange(-100, 80, 20, dtype=np.int8)
    runs_as_in_litert(signed, [np.array(condition), x], device_1_3)


def test_a_loop_may_be_in_a_branch_and_fill_a_tensor(device_1_3):
    net = Net()
    looping = net.finish(
        net.op("FILL", [[3], net.op("WHILE", [F32()], condSubgraphIndex=3, bodySubgraphIndex=4)])
    )
    graphs = [looping, one("FILL", [[3], F32()])]
    graphs += [one("LESS", [F32(), F32.of(9)], BOOL), one("ADD", [F32(), F32.of(2)])]
    content = choice(F32(), *graphs, out=F32(3))
    runs_as_in_litert(content, [np.array(True), np.array(2, np.float32)], device_1_3)


def test_a_wrong_operation_is_named_in_a_branch_that_is_not_taken():
    with device_with(fault="wrong-depthwise", version="1.3") as faulty:
        report = parity(load_model(filter_or_not()), faulty, [False, noise(*IMAGE.shape)])
    assert all(each.passed for each in report.first_wrong.outputs)
    assert "0 (IF): in subgraph 1, operation 0 (DEPTHWISE_CONV_2D): largest" in report.failure


def calling(number):
    net = Net()
    called = dict.fromkeys(BRANCHES, number)
    return net.finish(net.op("IF", [BOOL.of(True), F32(2)], F32(2), **called))


def growing_loop():
    net = Net()
    x = net.input(F32(2))
    body = net.finish(net.op("CONCATENATION", [x, x]))
    net = Net()
    more = net.finish(net.op("LESS", [net.op("SUM", [F32(2), [0]]), F32.of(9)], BOOL))
    return with_subgraphs(one("WHILE", [F32(2)], F32(2), **LOOP), more, body)


def with_branch(branch):
    return choice(F32(2), branch, identity(F32(2)))


REFUSED = {
    "in subgraph 1, operation 0 (COS): the HAL has no form": with_branch(one("COS", [F32(2)])),
    "then branch gives [4], but the HAL needs [2]": with_branch(one("TILE", [F32(2), [2]])),
    "body gives [4], but the HAL needs [2]": growing_loop(),
    "subgraph 1 takes 2 inputs, not 1": with_branch(one("ADD", [F32(2), F32(2)])),
    "subgraph 1 keeps state": with_branch(one("ADD", [F32(2), F32.state(2)])),
    "subgraph 1 calls itself": with_branch(calling(1)),
    "subgraph 0, which cannot be called": with_branch(calling(0)),
    "subgraph 9, which cannot be called": with_branch(calling(9)),
    "more than 32 deep": with_subgraphs(*map(calling, range(1, 36)), identity(F32(2))),
}


@pytest.mark.parametrize("words", REFUSED)
def test_falls_back_and_says_where(words):
    (fallback,) = unconvertible(source_of(load_model(REFUSED[words])), Version.V1_3).values()
    assert words in fallback.reason


def test_a_device_may_decline_an_operation_in_the_body():
    with (
        device_with(Picky("MUL"), version="1.3") as device,
        delegate(load_model(counting_loop()), device) as delegated,
    ):
        assert [(f.op, f.cause) for f in delegated.plan.fallbacks] == [("WHILE", Cause.DECLINED)]
        assert delegated.run([3.0]) == [-192]


def test_made_up_inputs_on_which_a_loop_is_endless_are_replaced(device_1_3, monkeypatch):
    monkeypatch.setattr(oracle, "_LOOP_SECONDS", 0.5)
    report = parity(load_model(counting_loop()), device_1_3, ramp=True, require_full=True)
    assert report.passed, report.failure
    assert report.to_json()["inputs_redrawn"]
    assert any("a loop did not end" in line for line in parity_lines(report))


def test_synthetic_cases_do_not_give_away_the_weights_in_a_subgraph():
    (item,) = export_cases(load_model(filter_or_not()), "1.3", synthetic_weights=True)
    assert "subgraphs hold weights" in item.reason
    items = export_cases(load_model(counting_loop()), "1.3", [3.0], synthetic_weights=True)
    assert [type(item) for item in items] == [Case, Case]


def test_the_commands_on_a_loop(reference_1_3, tmp_path, hal_client):
    (tmp_path / "loop.tflite").write_bytes(counting_loop())
    np.save("three.npy", 3.0)
    np.save("zero.npy", 0.0)

    def client(line):
        return hal_client(f"{line} loop.tflite --version 1.3 --target {reference_1_3}")

    assert client("run --input three.npy --output y.npy --require-full")[0] == 0
    assert np.load("y.npy") == -192
    status, _, errors = client("run --input zero.npy")
    assert (status, errors.count("\n")) == (1, 1)
    assert "loop timeout" in errors
    assert client("explain --json plan.json")[0] == 0
    versions = json.loads((tmp_path / "plan.json").read_text())["versions"]
    assert [(v["version"], v["fallbacks"]) for v in versions[2:4]] == [("1.2", 1), ("1.3", 0)]
    assert client("export-cases --input three.npy --out cases")[0] == 0
    command = [sys.executable, "-c", "from nnhal.client.cli.hal_vts import main; main()"]
    command += ["--target", reference_1_3, "--cases", "cases/loop_000_WHILE.jsonl"]
    subprocess.run([*command, "--suite", "execute", "--json", "vts.json"], check=True)
    results = json.loads((tmp_path / "vts.json").read_text())["results"]
    assert {result["outcome"] for result in results} == {"passed"}
