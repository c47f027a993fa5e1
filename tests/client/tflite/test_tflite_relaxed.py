"""--relaxed lets a device use float16, and no more than that."""

import json
from pathlib import Path

import numpy as np
import pytest

from nnhal.client import connect, load_cases
from nnhal.client.cases.compare import mismatch
from nnhal.client.tflite import load_model, parity
from nnhal.server import Server
from tests.client.tflite.small_models import counting_loop, device_with, noise, small_cnn

CNN = small_cnn()


@pytest.fixture(scope="module")
def gpu():
    with Server(profile="gpu") as server:
        yield server.address


def test_each_command_sends_a_relaxed_model(gpu, hal_client):
    Path("cnn.tflite").write_bytes(CNN)
    np.save("x.npy", noise(8, 8, 3))
    for line in (
        "run --out strict.npy",
        "run --out relaxed.npy --relaxed",
        "bench --relaxed --runs 1",
    ):
        assert hal_client(f"{line} cnn.tflite --input x.npy --target {gpu}")[0] == 0
    strict, relaxed = np.load("strict.npy"), np.load("relaxed.npy")
    assert np.array_equal(relaxed, relaxed.astype(np.float16))
    assert 0 < np.abs(strict - relaxed).max() < 5e-3
    status, printed, _ = hal_client(f"parity cnn.tflite --relaxed --target {gpu} --json r.json")
    report = json.loads(Path("r.json").read_text())
    assert (status, report["relaxed"]) == (0, True)
    assert report["operation_checks"][0]["outputs"][0]["max_error"] > 1e-4
    assert "the model is relaxed" in printed
    assert hal_client("export-cases cnn.tflite --relaxed --out cases")[0] == 0
    with connect(gpu) as device:
        for case in load_cases("cases"):
            assert case.model.relaxed
            assert mismatch(case, device.prepare(case.model).execute(case.inputs)) is None


@pytest.mark.parametrize(
    ("fault", "relaxed", "first_wrong"),
    [
        ("half-precision", False, 0),
        ("half-precision", True, None),
        ("no-bias", True, 0),
        ("wrong-depthwise", True, 1),
    ],
)
def test_only_float16_s_rounding_is_forgiven(fault, relaxed, first_wrong):
    with device_with(fault=fault) as device:
        report = parity(load_model(CNN, relaxed=relaxed), device)
    assert (report.first_wrong and report.first_wrong.index) == first_wrong
    assert report.passed is (first_wrong is None)


def test_hal_1_0_gets_the_strict_model(devices):
    report = parity(load_model(CNN, relaxed=True), devices["1.0"])
    assert (report.passed, report.plan.delegated, report.to_json()["relaxed"]) == (True, 4, False)


def test_a_loop_may_be_relaxed(device_1_3):
    model = load_model(counting_loop(), relaxed=True)
    assert parity(model, device_1_3, [0.3], require_full=True).passed
