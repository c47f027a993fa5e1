"""A step that falls back keeps its interpreter, and no run sees what an earlier one did."""

import gc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

from nnhal.client.tflite import delegate, load_model
from nnhal.client.tflite.litert import process
from nnhal.common.support.errors import BadInput
from tests.client.tflite.small_models import (
    F32,
    I32,
    Kind,
    Net,
    counting_loop,
    edited,
    in_litert,
    noise,
    one,
)

# Loaded by LiteRT's process, in which it logs each interpreter that is built or freed.
SPY = """
from ai_edge_litert import interpreter

class Logged(interpreter.Interpreter):
    def __init__(self, **options):
        self.log("built")
        super().__init__(**options)

    def __del__(self):
        self.log("freed")
        super().__del__()

    def log(self, event):
        with open({log!r}, "a") as file:
            print(event, file=file)

interpreter.Interpreter = Logged
"""


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    folder = tmp_path_factory.mktemp("spy")
    (folder / "sitecustomize.py").write_text(SPY.format(log=str(folder / "log")))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(folder))
        process._WORKER._stop()
        yield folder / "log"
        process._WORKER._stop()


@pytest.fixture
def start(log, device):
    """Delegates a model. Also gives a function that counts an event from then on."""

    def delegated(content, **options):
        result = delegate(load_model(content, **options), device)
        log.write_text("")
        return result, lambda event="built": log.read_text().count(event)

    return delegated


def test_each_step_is_built_once_for_all_threads(start):
    net = Net()
    delegated, count = start(net.finish(net.op("COS", [net.op("NEG", [net.op("COS", [F32(3)])])])))
    inputs = noise(40, 3)
    with delegated, ThreadPoolExecutor(4) as pool:
        results = [outputs[0] for outputs in pool.map(lambda x: delegated.run([x]), inputs)]
        assert (count(), count("freed")) == (2, 0)
    np.testing.assert_allclose(results, np.cos(np.cos(inputs)), rtol=1e-6)


def test_variables_are_reset_in_a_kept_interpreter(start):
    # The HAL has no RNN with hybrid weights.
    weights = [Kind("int8", 0.01).random(4, n) for n in (3, 4)]
    content = one("RNN", [F32(2, 3), *weights, F32.random(4), F32.state(2, 4)])
    (delegated, count), x = start(content), noise(2, 3)
    with delegated:
        assert not delegated.plan.partitions
        for _ in range(3):
            np.testing.assert_allclose(*delegated.run([x]), *in_litert(content, [x]), atol=1e-6)
    assert count() == 1


def test_state_that_litert_cannot_reset_gets_a_new_interpreter(start):
    net = Net()
    handle = net.add(F32(type=schema.TensorType.RESOURCE))
    net.writer.operator("VAR_HANDLE", [], [handle], container="", sharedName="last")
    net.op("ASSIGN_VARIABLE", [handle, F32(3)], [])
    delegated, count = start(net.finish(net.op("READ_VARIABLE", [handle], F32(3))))
    with delegated:
        for x in noise(2, 3):
            np.testing.assert_array_equal(*delegated.run([x]), x)
    assert count() == 2


def test_a_seeded_generator_starts_each_run_afresh(start):
    def seed(file):
        (op,) = file.subgraphs[0].operators
        op.builtinOptionsType = schema.BuiltinOptions.RandomOptions
        op.builtinOptions = schema.RandomOptionsT(seed=1, seed2=2)

    delegated, _ = start(edited(one("RANDOM_UNIFORM", [[5]], F32(5)), seed))
    with delegated:
        np.testing.assert_array_equal(delegated.run([]), delegated.run([]))


def test_other_input_shapes_get_a_new_interpreter(start):
    net = Net()
    tiled = net.op("TILE", [F32(2), I32(1)], F32(4))
    delegated, count = start(net.finish(net.op("COS", [net.op("NEG", [tiled])])))
    x = noise(2)
    with delegated:
        for times in (2, 3, 3, 1):
            before = count()
            (result,) = delegated.run([x, [times]])
            np.testing.assert_allclose(result, np.cos(np.tile(x, times)), rtol=1e-6)
        assert count() - before == 2  # NEG, which has fallen back, and COS.


@pytest.mark.parametrize("mishap", ["crash", "timeout", "refusal"])
def test_the_run_after_a_mishap_builds_again(mishap, start):
    if mishap == "refusal":
        content = one("GATHER_ND", [F32.of([5, 6]), I32(1, 1)], F32(1))
        good, bad, result, words = np.int32([[1]]), np.int32([[9]]), [6], "cannot run it"
    else:
        content, good, bad, result, words = counting_loop(), 3.0, 0.0, -192, "timed out"
    delegated, count = start(content, litert_timeout=1 if mishap == "timeout" else 30)
    with delegated:
        assert delegated.run([good])[0].tolist() == result
        if mishap == "crash":
            process._WORKER._process.kill()
            process._WORKER._process.wait()
        else:
            with pytest.raises(BadInput, match=words):
                delegated.run([bad])
        before = count()
        assert [delegated.run([good])[0].tolist() for _ in range(3)] == [result] * 3
        assert count() == before + 1


@pytest.mark.parametrize("closed", [True, False])
def test_an_interpreter_is_freed_with_its_model(closed, start):
    content = one("COS", [F32(3)])
    (other, _), (delegated, count) = start(content), start(content)
    delegated.run([noise(3)])
    if closed:
        delegated.close()
    else:
        del delegated
        gc.collect()
    with other:
        other.run([noise(3)])  # Its reply shows that the process has got this far.
        assert (count(), count("freed")) == (2, 1)
