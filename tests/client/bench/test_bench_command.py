"""hal-client bench as users run it."""

import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from nnhal.client import ModelBuilder, save_cases
from nnhal.client.cases import Expected
from nnhal.client.library.prepared import PreparedModel
from nnhal.client.tflite.litert.process import LiteRtFailure
from nnhal.client.tflite.litert.submodel import LiteRtTimer
from nnhal.common.support.errors import NoLocalBurst
from nnhal.server import ReferenceDriver, Server
from tests.client.tflite.conftest import hal_client, reference  # noqa: F401
from tests.client.tflite.small_models import F32, noise, one, small_cnn
from tests.pages import blocks
from tests.support import ROOT, built_in_cases

PATHS = ["sync", "async", "burst", "local_burst", "reusable"]


def sum_case(name="sum"):
    builder = ModelBuilder()
    builder.finish(builder.add(builder.input((4,)), 1.0))
    return builder.case(name, [[1, 2, 3, 4]], [[2, 3, 4, 5]])


@pytest.fixture
def bench(hal_client, reference):  # noqa: F811
    """Gives the status, what was printed, and the report or else the error."""
    save_cases("sum.jsonl", [sum_case(), replace(sum_case("second"), expect_failure=True)])
    Path("cnn.tflite").write_bytes(small_cnn())
    Path("abs.tflite").write_bytes(one("ABS", [F32(2, 3)]))

    def run(line, target=reference):
        report = Path("report.json")
        report.unlink(missing_ok=True)
        stop = "" if "--seconds" in line else "--runs 4"
        status, out, err = hal_client(f"bench {line} {stop} --target {target} --json {report}")
        if not status:
            return status, out, json.loads(report.read_text())
        assert (out, report.exists(), len(err.splitlines())) == ("", False, 1)
        return status, out, err

    return run


def watch(monkeypatch, change=lambda mode, count, outputs: None):
    """The list of the modes that are executed from now on. `change` sees each one's outputs."""
    execute, modes = PreparedModel.execute, []

    def watched(self, inputs, mode=None, *rest):
        outputs = execute(self, inputs, mode, *rest)
        modes.append(mode)
        change(mode, modes.count(mode), outputs)
        return outputs

    monkeypatch.setattr(PreparedModel, "execute", watched)
    return modes


def test_the_first_case_is_timed_on_every_path(bench, monkeypatch):
    modes = watch(monkeypatch)
    status, printed, report = bench("sum.jsonl --warmup 2")
    assert (status, report["format"], report["case"]) == (0, 1, "sum")
    assert (list(report["paths"]), report["missing_paths"]) == (PATHS, {})
    for name, path in report["paths"].items():
        assert path["runs"] == 4
        assert 0 < path["min_ms"] <= path["p50_ms"] <= path["p99_ms"] <= path["max_ms"]
        assert path["on_device_ms"] is not None
        assert f"\n  {name} " in printed
    # Two to warm up, four that count, and three that the device measures.
    assert sorted(modes) == sorted(["sync", "async", "stream_burst", "local_burst", "reusable"] * 9)


def test_the_paths_take_turns_in_a_rotating_order(bench, monkeypatch):
    monkeypatch.setattr("nnhal.client.bench.timing._TURN_SECONDS", 0)
    modes = watch(monkeypatch)
    bench("sum.jsonl --warmup 1")
    assert modes[5:15] == [*modes[:5], *modes[1:5], modes[0]]


def test_however_short_the_time_each_path_is_run(bench):
    paths = bench("sum.jsonl --seconds 1e-9")[2]["paths"]
    assert [name for name in paths if paths[name]["runs"]] == PATHS


def test_an_older_interface_has_fewer_paths_and_says_why(bench):
    _, printed, report = bench("sum.jsonl --version 1.1")
    assert list(report["paths"]) == ["async", "reusable"]
    assert report["paths"]["async"]["on_device_ms"] is None
    assert list(report["missing_paths"]) == ["sync", "burst", "local_burst"]
    assert "no sync: it needs HAL 1.2" in printed


def test_an_aidl_device_has_every_path_but_async(bench):
    with Server(version="aidl4") as server:
        report = bench("sum.jsonl", server.address)[2]
    assert list(report["paths"]) == [path for path in PATHS if path != "async"]
    assert list(report["missing_paths"]) == ["async"]


def test_a_missing_local_burst_is_left_out_with_the_reason(bench, monkeypatch):
    def refuse(mode, count, outputs):
        if mode == "local_burst":
            raise NoLocalBurst("the device is on another host")

    watch(monkeypatch, refuse)
    report = bench("sum.jsonl")[2]
    assert list(report["paths"]) == [*PATHS[:3], "reusable"]
    assert report["missing_paths"] == {"local_burst": "the device is on another host"}


@pytest.mark.parametrize("model", ["sum.jsonl", "abs.tflite"])
def test_one_wrong_run_on_one_path_is_no_result(bench, monkeypatch, model):
    def spoil(mode, count, outputs):
        outputs[0] += (mode, count) == ("stream_burst", 6)

    watch(monkeypatch, spoil)
    status, _, error = bench(model)
    assert status == 1
    assert "the burst path gave a wrong result: output 0" in error


@pytest.mark.parametrize("model", ["sum.jsonl", "abs.tflite"])
@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("from_run", [1, 3])
def test_a_nan_or_an_infinity_for_a_number_is_no_result(bench, monkeypatch, model, value, from_run):
    def spoil(mode, count, outputs):
        if mode and count >= from_run:  # Parity names no mode, so its own runs are right.
            outputs[0].flat[0] = value

    watch(monkeypatch, spoil)
    status, _, error = bench(model)
    assert status == 1
    assert "gave a wrong result" in error


def test_paths_that_agree_on_a_wrong_answer_are_no_result(bench):
    with Server(faults=["wrong-depthwise"]) as server:
        status, _, error = bench("cnn.tflite", server.address)
    assert status == 1
    assert "the first wrong operation is 1 (DEPTHWISE_CONV_2D)" in error


def test_results_that_differ_within_tolerance_are_right(bench):
    with Server(faults=["unrepeatable"]) as server:
        assert [bench(model, server.address)[0] for model in ("sum.jsonl", "abs.tflite")] == [0, 0]


def test_litert_alone_has_a_row_with_the_keys_of_the_others(bench):
    _, printed, report = bench("cnn.tflite --version 1.1")
    device, _, litert = report["paths"].values()
    assert (list(report["paths"]), litert.keys()) == (
        ["async", "reusable", "litert"],
        device.keys(),
    )
    assert (litert["runs"], litert["on_device_ms"]) == (4, None)
    assert 0 < litert["min_ms"] <= litert["p50_ms"] <= litert["max_ms"]
    assert "\n  litert " in printed


def test_if_only_xnnpack_cannot_run_the_model_the_device_is_still_timed(bench, monkeypatch):
    def refuse(timer):
        raise LiteRtFailure(timer._model, "it will not")

    monkeypatch.setattr(LiteRtTimer, "__call__", refuse)
    report = bench("abs.tflite")[2]
    assert list(report["paths"]) == PATHS
    assert report["missing_paths"] == {"litert": "abs.tflite: it will not"}


def test_a_partly_delegated_model_is_timed_whole_and_says_so(bench):
    np.save("x.npy", noise(2, 8, 8, 3))
    Path("cnn.tflite").rename("cnn.bin")
    _, printed, report = bench("cnn.bin --input x.npy --input-shape 2,8,8,3")
    assert (report["operations"], report["delegated"], report["partitions"]) == (6, 5, 2)
    assert "the times are of the whole model" in printed
    assert list(report["paths"]) == [*PATHS, "litert"]
    assert all(report["paths"][n]["in_calls_ms"] < report["paths"][n]["p50_ms"] for n in PATHS)
    status, _, error = bench("cnn.bin --require-full")
    assert status == 1
    assert "the first is 2 (COS)" in error


@pytest.mark.parametrize(
    ("model", "words"),
    [("sum.jsonl", "declines operation 0 (ADD): not today"), ("abs.tflite", "nothing runs on")],
)
def test_what_the_device_declines_has_no_figure(bench, model, words):
    class Unwilling(ReferenceDriver):
        def why_unsupported(self, node):
            return "not today"

    with Server(Unwilling()) as server:
        status, _, error = bench(model, server.address)
    assert status == 1
    assert words in error


def test_a_case_with_wrong_expectations_fails(bench):
    save_cases("wrong.jsonl", [replace(sum_case(), outputs=(Expected.of(np.zeros(4, "f4")),))])
    status, _, error = bench("wrong.jsonl")
    assert status == 1
    assert "output 0[index 0] is 2.0, expected 0.0" in error


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("failing.jsonl", "failing.jsonl:1: case 'sum' is expectFailure"),
        ("newer.jsonl --version 1.0", "needs HAL 1.2"),
        ("nowhere.jsonl", "nowhere.jsonl: No such file"),
        ("text.tflite", "not a TFLite model"),
        ("sum.jsonl --seed 1", "--seed is for a .tflite model"),
        ("sum.jsonl --seconds nan", "must be a positive number"),
        ("sum.jsonl --seconds 1 --runs 1", "give one of them"),
    ],
)
def test_bad_input_gets_one_line(bench, line, words):
    save_cases("failing.jsonl", [replace(sum_case(), expect_failure=True)])
    save_cases("newer.jsonl", [next(c for c in built_in_cases() if c.name.startswith("argmax"))])
    Path("text.tflite").write_text("hello")
    status, _, error = bench(line)
    assert status == 2
    assert words in error


def test_an_unreachable_device_is_status_3(bench, tmp_path):
    assert bench("sum.jsonl", f"unix:{tmp_path}/none")[0] == 3


def test_a_case_file_needs_neither_the_extra_nor_a_target(bench):
    code = (
        "import sys; sys.modules.update(ai_edge_litert=None, PIL=None, flatbuffers=None);"
        "from nnhal.client.cli.hal_client import main; main()"
    )
    command = [sys.executable, "-c", code, "bench", "sum.jsonl", "--runs", "2"]
    assert "local_burst  2" in subprocess.check_output(command, text=True)


def test_the_commands_in_the_manual_work(bench):
    subprocess.run([sys.executable, ROOT / "examples/make_model.py", "demo"], check=True)
    lines = blocks("bench.md", "sh")[0].splitlines()
    line = next(line for line in lines if line.startswith("hal-client bench demo/"))
    assert bench(line.removeprefix("hal-client bench"))[2]["delegated"] == 7
