"""The published models in ../shared/models."""

import functools
import json
import subprocess
import sys

import numpy as np
import pytest

from nnhal.client.cases import save_cases
from nnhal.client.library.device import connect
from nnhal.client.library.local_server import local_server
from nnhal.client.tflite import delegate, export_cases, load_model, parity, read_inputs
from nnhal.client.tflite.convert import convert
from nnhal.common.model.enums import Version
from tests.client.tflite.small_models import in_litert
from tests.support import SHARED, needs_shared

pytestmark = needs_shared
FOLDER = SHARED / "models"
PARROT = FOLDER / "samples/parrot.jpg"
# The operations on the device and the partitions, at HAL 1.0, 1.1 and 1.2.
EXPECTED = {
    "mobilenet_v1_0.25_224_float": ((30, 2), (31, 1), (31, 1)),
    "mobilenet_v1_0.25_128_uint8": ((31, 1), (31, 1), (31, 1)),
    "mobilenet_v2_1.0_224_uint8": ((66, 1), (66, 1), (66, 1)),
    "mobilenet_v2_1.0_224_int8pc": ((14, 12), (14, 12), (68, 1)),
    "ssd_mobilenet_v1_uint8": ((61, 2), (61, 2), (63, 1)),
    "deeplabv3_257_float": ((57, 12), (57, 12), (67, 2)),
    "movenet_lightning_int8pc": ((41, 22), (44, 21), (137, 7)),
    "resnet8_cifar_float": ((16, 1), (16, 1), (16, 1)),
    "kws_dscnn_int8pc": ((4, 1), (4, 1), (13, 1)),
    "mnist_lstm_float": ((3, 1), (3, 1), (4, 1)),
    "mnist_lstm_int8": ((3, 1), (3, 1), (3, 1)),
    "blazeface_short_fp16": ((79, 12), (90, 1), (90, 1)),
}
SIGNED_MOBILENET = "mobilenet_v2_1.0_224_int8pc"
CHANGED_BY_1_3 = {
    "deeplabv3_257_float": (70, 1),
    "movenet_lightning_int8pc": (146, 4),
    "kws_dscnn_int8pc": (13, 1),
    "mnist_lstm_int8": (4, 1),
}
VERSIONS = ("1.0", "1.1", "1.2")
# Their parity takes long, and the others have each of their types and a model in partitions.
LARGE = ("mobilenet_v2", "ssd", "deeplab", "movenet", "blazeface")


def large_only_in_full(names):
    return [pytest.param(name, marks=[pytest.mark.full] * name.startswith(LARGE)) for name in names]


@functools.cache
def published(name):
    return load_model(FOLDER / f"{name}.tflite")


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize("name", large_only_in_full(EXPECTED))
def test_passes_parity(name, version, devices):
    model, expected = published(name), dict(zip(VERSIONS, EXPECTED[name], strict=True))
    if version == "1.1" and expected["1.1"] == expected["1.0"]:  # The same partitions again.
        with delegate(model, devices[version]) as delegated:
            plan = delegated.plan
    else:
        report = parity(model, devices[version], read_inputs(model, [PARROT]))
        assert report.passed, report.failure
        assert {check.outcome for check in report.operations} == {"passed"}
        plan = report.plan
    assert (plan.delegated, len(plan.partitions)) == expected[version]


@pytest.mark.parametrize("name", large_only_in_full(CHANGED_BY_1_3))
def test_passes_parity_on_1_3(name, device_1_3):
    model = published(name)
    report = parity(model, device_1_3, read_inputs(model, [PARROT]))
    assert report.passed, report.failure
    assert {check.outcome for check in report.operations} == {"passed"}
    assert (report.plan.delegated, len(report.plan.partitions)) == CHANGED_BY_1_3[name]


@pytest.mark.parametrize("name", sorted({*EXPECTED} - {*CHANGED_BY_1_3, SIGNED_MOBILENET}))
def test_1_3_is_sent_the_model_that_passes_on_1_2(name):
    model = published(name)
    operators = [op for op in model.live if op.name != "CUSTOM"]
    older, newer = (convert(model, operators, v).model for v in (Version.V1_2, Version.V1_3))
    assert older == newer


def test_the_parrot_is_a_macaw_in_native_int8_on_1_3(device_1_3):
    model = published(SIGNED_MOBILENET)
    with delegate(model, device_1_3, require_full=True) as delegated:
        assert delegated.run(read_inputs(model, [PARROT]))[0].argmax() == 89


@pytest.mark.parametrize("name", [name for name in EXPECTED if name.startswith("mobilenet")])
def test_the_parrot_is_a_macaw(name, device):
    inputs = read_inputs(published(name), [PARROT])
    with delegate(published(name), device, require_full=True) as delegated:
        (scores,) = delegated.run(inputs)
    assert scores.argmax() == 89
    if name.endswith("uint8"):
        (expected,) = in_litert(published(name).content, inputs)
        assert np.abs(scores.astype(int) - expected).max() <= 1


def test_a_dynamic_batch(device):
    model = load_model(FOLDER / "resnet8_cifar_float.tflite", {0: (3, 32, 32, 3)})
    assert parity(model, device, require_full=True).passed
    assert model.outputs[0].shape == (3, 10)


def test_the_nested_loop_runs_in_litert_and_does_not_pass(device):
    model, x = published("while_loop"), np.array(1, np.float32)
    with delegate(model, device) as delegated:
        assert delegated.run([x]) == in_litert(model.content, [x])
    assert not parity(model, device).passed


def test_the_nested_loop_runs_on_a_1_3_device(device_1_3):
    model = published("while_loop")
    with delegate(model, device_1_3, require_full=True) as delegated:
        assert delegated.run([1.0]) == [2.0]
    for inputs in ([1.0], None):
        assert parity(model, device_1_3, inputs, require_full=True).passed


def test_a_wrong_depthwise_is_named_and_hal_vts_confirms_it(reference, tmp_path):
    def outcome(target):
        command = [sys.executable, "-c", "from nnhal.client.cli.hal_vts import main; main()"]
        command += ["--target", target, "--cases", tmp_path / "case.jsonl", "--suite", "execute"]
        done = subprocess.run([*command, "--json", tmp_path / "vts.json"], check=False)
        results = json.loads((tmp_path / "vts.json").read_text())["results"]
        return done.returncode, {result["outcome"] for result in results}

    model = published("mobilenet_v1_0.25_128_uint8")
    with local_server(flags=["--fault", "wrong-depthwise"]) as faulty, connect(faulty) as device:
        wrong = parity(model, device).first_wrong
        assert (wrong.index, wrong.op) == (1, "DEPTHWISE_CONV_2D")
        save_cases(tmp_path / "case.jsonl", [list(export_cases(model))[wrong.index]])
        assert outcome(faulty) == (1, {"failed"})
    assert outcome(reference) == (0, {"passed"})
