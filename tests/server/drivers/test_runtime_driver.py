"""The base class of a runtime's driver, and the files that it writes."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from nnhal.client import ModelBuilder
from nnhal.common import BadInput, DeviceUnavailable, GeneralFailure, validate_model
from nnhal.server import Declined, RuntimeDriver
from nnhal.server.drivers.lowering import tflite
from tests.programs import hal_vts
from tests.server.drivers.runtimes import sound_cases
from tests.support import ROOT

onnx = pytest.importorskip("onnx")
pytest.importorskip("ai_edge_litert")
X = np.float32([-1, 2, -3])


class Scripted(RuntimeDriver):
    """Computes ABS, unless `on_compile` raises or returns another function."""

    format = "onnx"

    def __init__(self, on_compile=lambda file: None):
        self.files, self.on_compile = [], on_compile

    def compile(self, file):
        self.files.append(file)
        return self.on_compile(file) or (lambda inputs: [np.abs(inputs[0])])


def absolute(times=1, shape=(3,), **finish):
    builder = ModelBuilder()
    x = builder.input(shape)
    for _ in range(times):
        x = builder.abs(x)
    return validate_model(builder.finish(x, **finish))


def kinds_in(file):
    return [node.op_type for node in onnx.load_from_string(file.content).graph.node]


def raising(error):
    def function(*arguments):
        raise error

    return function


def test_the_example_is_short_and_passes_the_suite(tmp_path, monkeypatch):
    assert len((ROOT / "examples/runtime_driver.py").read_text().splitlines()) < 30
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    only = ("--version", "1.0", "--suite", "execute", "--only", "/softmax_.*/async$")
    ran = hal_vts(tmp_path, "--driver", "examples.runtime_driver:EvaluatorDriver", *only)
    assert ran.status == 0, ran.out + ran.err
    assert ran.having("passed")


@pytest.mark.parametrize(
    ("error", "reason"),
    [
        (Declined("not\n here"), "not here"),
        (KeyError("Abs"), "the runtime refuses it: 'Abs'"),
        (RuntimeError(), "the runtime refuses it: RuntimeError"),
    ],
)
def test_what_does_not_compile_is_declined_and_asked_about_once(error, reason):
    driver = Scripted(raising(error))
    assert [driver.why_unsupported(node) for node in absolute(2).nodes] == [reason] * 2
    assert len(driver.files) == 1


def test_a_device_that_is_gone_has_not_declined():
    driver, (node,) = Scripted(raising(DeviceUnavailable("unplugged"))), absolute().nodes
    with pytest.raises(DeviceUnavailable):
        driver.why_unsupported(node)
    driver.on_compile = lambda file: None
    assert driver.why_unsupported(node) is None


def test_the_runtime_is_asked_again_for_a_relaxed_model():
    driver = Scripted(lambda file: None if file.relaxed else raising(Declined("strict"))())
    models = absolute(relaxed=True), absolute()
    assert [driver.why_unsupported(model.nodes[0]) for model in models] == [None, "strict"]


def test_a_shape_that_comes_with_the_request_is_declined():
    reason = Scripted().why_unsupported(absolute(shape=(None, 3)).nodes[0])
    assert reason.startswith("input 0 (x) has a shape [?, 3]")


def test_a_graph_is_compiled_whole():
    (driver := Scripted()).prepare(absolute(3))
    (file,) = driver.files
    assert kinds_in(file) == ["Abs"] * 3
    assert [(each.shape, each.dtype) for each in file.inputs + file.outputs] == [((3,), "f4")] * 2


def test_a_graph_that_is_declined_only_as_a_whole_runs_in_parts():
    driver = Scripted(lambda file: raising(Declined("long"))() if kinds_in(file)[1:] else None)
    np.testing.assert_array_equal(driver.prepare(absolute(3)).run([X])[0], abs(X))
    assert [len(kinds_in(file)) for file in driver.files] == [3, 1, 1, 1]


def test_a_graph_that_fails_to_compile_is_not_run_in_parts():
    driver = Scripted(lambda file: raising(ValueError("fusion"))() if kinds_in(file)[1:] else None)
    with pytest.raises(GeneralFailure, match="failed to compile: fusion"):
        driver.prepare(absolute(3))


@pytest.mark.parametrize(
    ("run", "words"),
    [
        (lambda inputs: [], "gave 0 outputs, not 1"),
        (lambda inputs: [X.astype("f8")], r"gave float64 \[3\] for an output of float32 \[3\]"),
        (lambda inputs: [X[:, None]], r"gave float32 \[3, 1\]"),
        (raising(OSError("no\ndevice")), "the runtime failed: no device"),
    ],
)
def test_a_wrong_result_fails_the_execution(run, words):
    with pytest.raises(GeneralFailure, match=words):
        Scripted(lambda file: run).prepare(absolute()).run([X])


def test_overlapping_executions_get_their_own_copies_whose_memory_may_be_reused():
    meeting = threading.Barrier(2, timeout=60)

    def compile(file):
        result = np.empty(3, np.float32)
        return lambda inputs: [np.abs(inputs[0], out=result), meeting.wait()][:1]

    executable = (driver := Scripted(compile)).prepare(absolute())
    with ThreadPoolExecutor(2) as pool:
        results = list(pool.map(lambda times: executable.run([X * times])[0], range(4)))
    np.testing.assert_array_equal(results, [abs(X) * times for times in range(4)])
    assert len(driver.files) == 2


def test_an_unknown_format_is_named():
    class Other(Scripted):
        format, __init__ = "pb", RuntimeDriver.__init__

    with pytest.raises(BadInput, match="format is 'pb', must be tflite or onnx"):
        Other()


def test_every_onnx_file_is_valid():
    """A runtime would refuse one that is not, and that would look like its own choice."""
    driver = Scripted(lambda file: onnx.checker.check_model(file.content, full_check=True))
    nodes = [node for case in sound_cases() for node in validate_model(case.model).nodes]
    reasons = {driver.why_unsupported(node) for node in nodes}
    assert [reason for reason in reasons if reason and "refuses" in reason] == []
    assert len(driver.files) > 80


@pytest.mark.parametrize(
    ("operator", "build"),
    [
        ("SOFTMAX", lambda b, x: b.softmax(x, beta=2.0)),
        ("L2_NORMALIZATION", lambda b, x: b.l2_normalization(x)),
        ("DIV", lambda b, x: b.div(x, x)),
        ("MEAN", lambda b, x: b.mean(x, [0])),
        ("RESHAPE", lambda b, x: b.reshape(x, x.shape)),
    ],
)
def test_a_runtime_gets_the_operations_own_operator(operator, build):
    builder = ModelBuilder()
    (node,) = validate_model(builder.finish(build(builder, builder.input((1, 2, 2, 300))))).nodes
    file = tflite.lower_alone(node, tflite.Dialect.TFLITE)
    assert [each.name for each in file.operators] == [operator]
