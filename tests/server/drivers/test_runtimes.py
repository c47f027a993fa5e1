"""The litert, openvino and onnxruntime drivers: their options, precision, privacy and kernels."""

import importlib.util
import os
import subprocess
import sys
from collections import Counter

import numpy as np
import pytest

from nnhal.client import ModelBuilder
from nnhal.client.tflite import load_model
from nnhal.client.tflite.convert import convert
from nnhal.common import BadInput, Executor, Version, validate_model
from nnhal.server.drivers import load_driver
from tests.sampling import cover, sized
from tests.server.drivers.conformance import tally
from tests.server.drivers.runtimes import driver_of, operations_of, sound_cases
from tests.support import SHARED, named, needs_shared


@pytest.mark.parametrize("runtime", ["litert", "onnxruntime"])
def test_it_takes_and_passes_all_that_is_lowered(runtime):
    result = tally(driver_of(runtime), sound_cases())
    assert result.failures() == []
    assert [why for why in result.declined.values() if "refuses" in why] == []
    assert len({kind for case in result.passed for kind in operations_of(case)}) >= 80


@pytest.mark.parametrize("runtime", ["openvino", "litert-gpu"])
def test_it_passes_cases_of_many_operations(runtime):
    result = tally(driver_of(runtime), cover(sound_cases(), operations_of)[:: sized(10, 1)])
    assert len({kind for case in result.passed for kind in operations_of(case)}) >= sized(5, 50)


@pytest.mark.parametrize(
    ("runtime", "relaxed", "least", "most"),
    [
        ("openvino", False, 0, 1e-5),
        ("openvino", True, 0, 2e-3),
        ("litert-gpu", False, 0, 1e-5),
        ("litert-gpu", True, 1e-5, 1e-2),
    ],
)
def test_only_a_relaxed_model_loses_precision_and_only_to_float16(runtime, relaxed, least, most):
    b, random = ModelBuilder(), np.random.default_rng(0)
    x, filter = (random.normal(size=s).astype("f4") for s in ((1, 8, 8, 16), (16, 1, 1, 16)))
    y = b.conv_2d(b.input(x.shape), filter, np.zeros(16, "f4"), padding="valid")
    model = validate_model(b.finish(y, relaxed=relaxed))
    (result,), (exact,) = driver_of(runtime).prepare(model).run([x]), Executor(model).run([x])
    assert least <= abs(result - exact).max() / abs(exact).max() <= most


def test_what_the_gpu_leaves_is_declined():
    b = ModelBuilder()
    pooled = b.l2_pool_2d(b.input((1, 2, 2, 1)), padding="valid", filter_width=2, filter_height=2)
    (node,) = validate_model(b.finish(pooled)).nodes
    assert driver_of("litert-gpu").why_unsupported(node) == "the GPU leaves it to LiteRT's CPU"


def test_what_a_provider_leaves_to_the_cpu_is_declined():
    if "AzureExecutionProvider" not in driver_of("onnxruntime")._runtime.get_available_providers():
        pytest.skip("needs a provider besides the CPU's")
    driver = load_driver("onnxruntime", {"provider": "azure"})  # It has no operators.
    result = tally(driver, [named("relu1_float32_rank4")])
    assert list(result.declined.values()) == [
        "AzureExecutionProvider leaves it to the CPU provider"
    ]


def optimized(model, folder, monkeypatch):
    """Counts the kinds of node that ONNX Runtime runs for a model."""
    driver, path = driver_of("onnxruntime"), folder / "optimized.onnx"
    settings = driver._runtime.SessionOptions()
    settings.optimized_model_filepath = str(path)
    monkeypatch.setattr(driver._runtime, "SessionOptions", lambda: settings)
    driver.prepare(validate_model(model))
    return Counter(node.op_type for node in pytest.importorskip("onnx").load(path).graph.node)


@pytest.mark.parametrize(
    ("case", "kernel"),
    [
        ("conv_2d_quant8_same_relu6", "QLinearConv"),
        ("conv_2d_per_channel_same_relu6", "QLinearConv"),
        ("depthwise_conv_2d_quant8_same_relu6", "QLinearConv"),
        ("fully_connected_quant8_rank_4_relu6", "QGemm"),
    ],
)
def test_onnx_runtime_uses_its_integer_kernels(case, kernel, tmp_path, monkeypatch):
    assert optimized(named(case).model, tmp_path, monkeypatch)[kernel] == 1


@needs_shared
@pytest.mark.parametrize("name", ["uint8", *sized([], ["int8pc"])])
def test_onnx_runtime_fuses_a_mobilenet_and_cancels_its_transposes(name, tmp_path, monkeypatch):
    file = load_model(SHARED / f"models/mobilenet_v2_1.0_224_{name}.tflite")
    kinds = optimized(convert(file, file.live, Version.V1_3).model, tmp_path, monkeypatch)
    assert kinds["QLinearConv"] >= 52
    assert kinds["Conv"] == 0
    assert kinds["Transpose"] <= 2


@pytest.mark.parametrize(
    ("driver", "options", "words"),
    [
        ("litert", "kernels=fast", "option kernels is 'fast', must be builtin or reference"),
        ("litert", "accelerator=npu", "option accelerator is 'npu', must be gpu"),
        ("litert", "kernels=builtin accelerator=gpu", "give only one of"),
        ("litert", "delegate.a=1", "delegate.a needs delegate=PATH"),
        ("litert", "delegate=", "must name a library"),
        ("litert", "kernel=builtin", "no option 'kernel'; it has delegate, .*, delegate.KEY"),
        ("litert", "threads=0", "threads is 0, must be from 1"),
        ("openvino", "device=TPU", "device is 'TPU', must be CPU or GPU or NPU"),
        ("openvino", "device=GPU.7", "there is no GPU.7; it finds CPU"),
        ("openvino", "property.SPEED=11", "CPU refuses: .*SPEED"),
        ("onnxruntime", "provider=Abacus", "there is no provider 'Abacus'; it has .*CPU"),
        ("onnxruntime", "session.=1", "no option 'session.'"),
    ],
)
def test_a_bad_option_is_explained(driver, options, words):
    driver_of(driver)
    with pytest.raises(BadInput, match=words):
        load_driver(driver, dict(option.split("=") for option in options.split()))


def python(code, *arguments, **variables):
    environment = {k: v for k, v in os.environ.items() if k != "ORT_DISABLE_TELEMETRY"} | variables
    command = [sys.executable, "-P", "-c", code, *arguments]
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)


SERVE = "from nnhal.server.cli import main; main()"


@pytest.mark.parametrize(
    ("driver", "module"),
    [("litert", "ai_edge_litert"), ("openvino", "openvino"), ("onnxruntime", "onnxruntime")],
)
def test_a_missing_extra_gives_the_install_command(driver, module):
    done = python(f"import sys; sys.modules['{module}'] = None; {SERVE}", "--driver", driver)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert f"pip install '.[{driver}]'" in done.stderr


def test_without_a_gpu_the_server_stops_with_the_cause():
    driver_of("litert")
    nothing = dict.fromkeys(("VK_ICD_FILENAMES", "VK_DRIVER_FILES"), "/nonexistent")
    done = python(SERVE, "--driver", "litert", "--driver-option", "accelerator=gpu", **nothing)
    assert done.returncode == 2
    assert "the GPU does not start" in done.stderr


RUN = """
import sys, numpy
from nnhal.client import ModelBuilder
from nnhal.common import validate_model
from nnhal.server.drivers import load_driver
b = ModelBuilder()
model = validate_model(b.finish(b.abs(b.input((1,)))))
print(*load_driver(sys.argv[1]).prepare(model).run([numpy.float32([-2])]))
"""


def test_openvinos_telemetry_is_never_loaded(tmp_path):
    """A stand-in for its telemetry package ends any process that imports it."""
    driver_of("openvino")
    (tmp_path / "openvino_telemetry.py").write_text("import os; os._exit(77)")
    assert python(RUN, "openvino", PYTHONPATH=str(tmp_path)).stdout == "[2.]\n"
    assert python("import openvino", PYTHONPATH=str(tmp_path)).returncode == 77


def test_onnx_runtimes_telemetry_is_off_before_it_starts(tmp_path):
    if not importlib.util.find_spec("onnxruntime"):
        pytest.skip("needs the onnxruntime extra")
    guard = (
        "import os, sys\n"
        "def audit(event, about):\n"
        "    if event == 'import' and about[0].startswith('onnxruntime'):\n"
        "        os.environ.get('ORT_DISABLE_TELEMETRY') == '1' or os._exit(77)\n"
        "sys.addaudithook(audit)\n"
    )
    home = dict.fromkeys(("HOME", "XDG_CACHE_HOME"), str(tmp_path))
    assert python(guard + RUN, "onnxruntime", **home).stdout == "[2.]\n"
    assert list(tmp_path.iterdir()) == []  # It would keep an identifier and its events there.
    assert python(f"{guard}import onnxruntime").returncode == 77
