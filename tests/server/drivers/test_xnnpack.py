"""The xnnpack driver as a device: conformance, its page, real models, options and errors."""

import functools
import json
import re
import subprocess
import sys
from collections import defaultdict
from dataclasses import replace
from importlib import metadata

import numpy as np
import pytest

from nnhal.client import connect
from nnhal.client.tflite import delegate, load_model
from nnhal.client.vts.graphs import random_case, random_names
from nnhal.common import BadInput, DeviceType, OperandType, Version
from nnhal.common.model.capabilities import WORST_PERFORMANCE, PerformanceInfo
from nnhal.common.model.enums import OperandLifeTime
from nnhal.common.validation.models import validate_model
from nnhal.server import Server
from nnhal.server.drivers import load_driver
from nnhal.server.drivers.lowering.tflite import TfliteFile
from nnhal.server.drivers.lowering.tflite.operations import LOWERINGS
from nnhal.server.drivers.xnnpack import XnnpackDriver
from nnhal.server.versions import installed_versions
from tests.programs import BIN
from tests.server.drivers.conformance import (
    OF_AIDL,
    counts_for_coverage,
    covered_types,
    tally,
    vts_against,
)
from tests.support import ROOT, SHARED, android_cases, built_in_cases, needs_shared

litert = pytest.importorskip("ai_edge_litert.interpreter")
DRIVER, WRITE = XnnpackDriver(), TfliteFile.write
PAGE = (ROOT / "docs/xnnpack.md").read_text()


def table(section):
    """The operation types in each row of a section's table, by the row's first cell."""
    text = PAGE.split(f"\n## {section}\n")[1].split("\n## ")[0]
    rows = re.findall(r"^\| (.*) \| (.*) \|$", text, re.MULTILINE)[1:]
    return {first: set(re.findall(r"[A-Z][A-Z0-9_]+", types)) for first, types in rows}


@pytest.fixture
def programs(monkeypatch):
    """Every file that the driver loads."""
    loaded = []
    monkeypatch.setattr(TfliteFile, "write", lambda file: loaded.append(file) or WRITE(file))
    return loaded


def outside_xnnpack(file):
    """The operators that LiteRT's execution plan leaves to its own kernels."""
    interpreter = litert.Interpreter(model_content=WRITE(file) + bytes(128), num_threads=1)
    interpreter.allocate_tensors()
    plan = interpreter._get_ops_details()
    # Of what a delegated part computes, only its results are listed.
    delegated = {
        int(number): step["inputs"]
        for step in plan
        if step["op_name"] == "DELEGATE"
        for number in step["outputs"]
    }
    wanted, found = set(file.indexes(file.outputs)), []
    for each in reversed(file.operators):
        for number in wanted.intersection(file.indexes(each.outputs)):
            if number in delegated:
                wanted.update(map(int, delegated[number]))
            else:
                wanted.update(file.indexes(each.inputs))
                found.append(each)
                break
    return found[::-1]


@functools.cache
def built_in_results():
    return tally(DRIVER, built_in_cases())


def sound_cases():
    return [case for case in built_in_results().passed if not case.expect_failure]


def test_no_built_in_case_fails_and_few_with_a_lowering_are_declined():
    result = built_in_results()
    assert result.failures() == []
    passed = {operation.type.name for case in sound_cases() for operation in case.model.operations}
    assert passed == set(LOWERINGS)
    assert any(case.expect_failure for case in result.passed)
    reasons = {why for case, why in result.declined.items() if not case.expect_failure}
    assert [
        why for why in reasons if not re.search("has no lowering|TENSOR_QUANT16|has no BATCH", why)
    ] == []


def with_roles_swapped(case):
    """The same case, with its inputs as constants and its constants as inputs."""
    operands, fed = list(case.model.operands), {}
    given = dict(zip(case.model.input_indexes, case.inputs, strict=True))
    for index, operand in enumerate(case.model.operands):
        if operand.lifetime.is_constant:
            fed[index] = np.frombuffer(operand.value, operand.type.dtype).reshape(
                operand.dimensions
            )
            operands[index] = replace(operand, lifetime=OperandLifeTime.MODEL_INPUT, value=None)
        elif (array := given.get(index)) is not None and array.size:
            stored = {"value": array.tobytes(), "dimensions": array.shape}
            operands[index] = replace(operand, lifetime=OperandLifeTime.CONSTANT_COPY, **stored)
        elif index in given:
            fed[index] = array
    model = replace(case.model, operands=tuple(operands), input_indexes=tuple(fed))
    return replace(case, model=model, inputs=tuple(fed.values()))


def test_any_operand_may_be_a_constant_or_come_with_the_request():
    result = tally(DRIVER, map(with_roles_swapped, sound_cases()))
    assert result.failures() == []
    assert {why for why in result.declined.values() if "not static" not in why} == set()
    assert len(result.passed) > 1000


def test_the_page_lists_exactly_the_lowered_types():
    assert set().union(*table("Operations").values()) == set(LOWERINGS)
    assert f"{len(LOWERINGS)} operation types" in PAGE


@needs_shared
def test_the_types_that_the_page_calls_covered_pass_androids_cases():
    *covered, quantization, recurrent = table("Operations").values()
    covered = set().union(*covered) - OF_AIDL
    assert covered_types(DRIVER, android_cases()) == covered
    assert f"{len(covered)} are covered" in PAGE
    rest = [
        case
        for case in android_cases()
        if {operation.type.name for operation in case.model.operations} <= quantization | recurrent
    ]
    assert not any(map(counts_for_coverage, rest))
    assert len(tally(DRIVER, rest).passed) == len(rest) > 100


def test_the_page_says_what_litert_runs_outside_xnnpack(programs):
    if f"LiteRT {(version := metadata.version('ai-edge-litert'))}'s" not in PAGE:
        pytest.skip(f"the page describes another LiteRT than {version}")
    seen = defaultdict(set)
    for case in sound_cases():
        programs.clear()
        executable = DRIVER.prepare(model := validate_model(case.model))
        executable.run(case.inputs)
        outside = {operator.origin for each in programs for operator in outside_xnnpack(each)}
        for node in model.nodes:
            seen[node.op.name].add(node.index in outside)
    listed = {True: set(), False: set()}
    for when, types in table("Outside XNNPACK").items():
        listed[when.startswith("Always")] |= types
    assert listed[True] == {name for name, found in seen.items() if found == {True}}
    assert listed[False] == {name for name, found in seen.items() if found == {True, False}}


def test_random_graphs_agree_with_the_reference_on_two_threads():
    names = [name for name in random_names(Version.V1_3, False) if "graph" in name][::2]
    result = tally(XnnpackDriver(threads=2), [random_case(name, 11) for name in names])
    assert result.failures() == []
    assert len(result.passed) == len(names) > 0


def test_hal_vts_passes_over_the_wire(tmp_path):
    only = "basic|/(fill_|hard_swish_quant8|if_)|coupling/conv"
    ran = vts_against(DRIVER, tmp_path, "--version", "1.3", "--only", only)
    assert ran.status == 0, ran.out
    assert {"basic", "execute", "dynamic-shape", "quantization-coupling"} <= {
        result["id"].split("/")[1] for result in ran.having("passed")
    }
    assert any("IF has no lowering" in result["message"] for result in ran.having("unsupported"))


@needs_shared
@pytest.mark.parametrize(
    ("name", "outside"),
    [
        ("mobilenet_v1_0.25_128_uint8", ["AVERAGE_POOL_2D", "SOFTMAX"]),
        ("mobilenet_v1_0.25_224_float", []),
        ("mobilenet_v2_1.0_224_int8pc", ["SOFTMAX"]),
        ("mobilenet_v2_1.0_224_uint8", ["AVERAGE_POOL_2D", "SOFTMAX"]),
    ],
)
def test_a_mobilenet_runs_whole_and_gives_just_what_litert_does(
    name, outside, programs, monkeypatch
):
    path, made, driver = SHARED / f"models/{name}.tflite", [], XnnpackDriver()
    monkeypatch.setattr(driver, "prepare", lambda m: made.append(DRIVER.prepare(m)) or made[-1])
    original = litert.Interpreter(str(path))
    original.allocate_tensors()
    (x,), (y,) = original.get_input_details(), original.get_output_details()
    image = np.random.default_rng(0).uniform(0, 200 if x["quantization"][0] else 1, x["shape"])
    original.set_tensor(x["index"], image := image.astype(x["dtype"]))
    original.invoke()
    with Server(driver, "1.3") as server, connect(server.address) as device:
        delegate(load_model(path), device, require_full=True)
    (executable,), (program,) = made, programs
    np.testing.assert_array_equal(executable.run([image])[0], original.get_tensor(y["index"]))
    assert [operator.name for operator in outside_xnnpack(program)] == outside


def test_what_it_reports():
    assert (DRIVER.name, DRIVER.type) == ("nnhal-xnnpack", DeviceType.CPU)
    assert f"LiteRT {metadata.version('ai-edge-litert')}" in DRIVER.version_string
    capabilities = DRIVER.capabilities
    assert capabilities.of(OperandType.TENSOR_QUANT8_ASYMM_SIGNED) == PerformanceInfo(1, 1)
    assert capabilities.of(OperandType.TENSOR_QUANT16_SYMM) == WORST_PERFORMANCE
    assert capabilities.if_performance == capabilities.while_performance == WORST_PERFORMANCE


@pytest.mark.parametrize(("options", "threads"), [({}, 1), ({"threads": "3"}, 3)])
def test_the_threads_reach_litert(options, threads, monkeypatch):
    asked, real = [], litert.Interpreter
    monkeypatch.setattr(litert, "Interpreter", lambda **given: asked.append(given) or real(**given))
    load_driver("xnnpack", options).prepare(validate_model(sound_cases()[0].model))
    assert asked[-1]["num_threads"] == threads


@pytest.mark.parametrize("text", ["0", "-1", "257", "two", "1.5"])
def test_a_bad_number_of_threads(text):
    with pytest.raises(BadInput, match=f"driver xnnpack: option threads is '?{text}'?, must be"):
        load_driver("xnnpack", {"threads": text})


def test_a_missing_extra_is_named():
    hidden = "import sys; sys.modules['ai_edge_litert'] = None"
    code = f"{hidden}; from nnhal.server.cli import main; main()"
    done = subprocess.run(
        [sys.executable, "-P", "-c", code, "--driver", "xnnpack"], capture_output=True, timeout=60
    )
    assert (done.returncode, done.stderr.count(b"\n")) == (2, 1)
    assert b"nnhal[xnnpack]" in done.stderr


def test_litert_writes_nothing_into_a_json_log():
    command = [BIN / "hal-server", "--driver", "xnnpack", "--listen", "127.0.0.1:0"]
    command += ["--version", str(installed_versions()[-1])]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([*command, "--log-format", "json"], **pipes) as server:
        try:
            with connect(server.stdout.readline().split()[-1]) as device:
                case = sound_cases()[0]
                device.prepare(case.model).execute(case.inputs)
        finally:
            server.terminate()
        log = server.communicate(timeout=60)[1]
    assert {json.loads(line)["logger"] for line in log.splitlines()} == {"nnhal.server"}
