"""The torch driver on the CPU: conformance, what it declines, its options and its errors."""

import re
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

from nnhal.client import ModelBuilder, connect
from nnhal.client.builder import Spec
from nnhal.client.vts.graphs import random_case, random_names
from nnhal.common import BadInput, DeviceType, GeneralFailure, HalError, OperandType, Version
from nnhal.common.hosting.limits import Limits
from nnhal.common.model.capabilities import WORST_PERFORMANCE, PerformanceInfo
from nnhal.common.model.enums import OperandLifeTime
from nnhal.common.model.errors import ResourceExhausted
from nnhal.common.validation.models import validate_model
from nnhal.server import Server
from nnhal.server.drivers import load_driver
from tests.server.drivers.conformance import OF_AIDL, covered_types, outcome_of, tally, vts_against
from tests.support import ROOT, SHARED, android_cases, built_in_cases, needs_shared

torch = pytest.importorskip("torch")
torch.set_num_threads(1)  # Idle threads spin, which is slow beside other tests.

from nnhal.server.drivers.torch.lowerings import LOWERINGS  # noqa: E402

DRIVER = load_driver("torch", {"device": "cpu"})
# Their cases all have a quantized operand, so none counts toward coverage.
CONVERSIONS = {"DEQUANTIZE", "QUANTIZE"}


def prepared(builder, *outputs):
    return DRIVER.prepare(validate_model(builder.finish(*outputs)))


def types_in(cases):
    return {operation.type.name for case in cases for operation in case.model.operations}


def test_no_built_in_case_fails_and_every_lowering_passes_some():
    result = tally(DRIVER, built_in_cases())
    assert result.failures() == []
    assert types_in(case for case in result.passed if not case.expect_failure) == set(LOWERINGS)
    assert any(case.expect_failure for case in result.passed)


def with_everything_fed(case):
    """The same case, with every constant in the request, and no shape of a result in the model."""
    operands, indexes, inputs = [], list(case.model.input_indexes), list(case.inputs)
    for tensor in validate_model(case.model).tensors:
        operand = tensor.operand
        if tensor.has_data:
            indexes.append(tensor.index)
            inputs.append(tensor.data)
            operand = replace(operand, lifetime=OperandLifeTime.MODEL_INPUT, value=None)
        elif operand.lifetime.is_computed:
            operand = replace(operand, dimensions=())
        operands.append(operand)
    model = replace(case.model, operands=tuple(operands), input_indexes=tuple(indexes))
    return replace(case, model=model, inputs=tuple(inputs))


def test_weights_parameters_and_shapes_may_all_come_with_the_request():
    cases = [
        c for c in built_in_cases() if types_in([c]) <= set(LOWERINGS) and not c.expect_failure
    ]
    result = tally(DRIVER, map(with_everything_fed, cases))
    assert result.failures() == []
    assert types_in(result.passed) == set(LOWERINGS)
    assert all("QUANT" in why for why in result.declined.values())


@needs_shared
def test_androids_cases_cover_every_type_and_the_conversions_pass():
    cases = [case for case in android_cases() if types_in([case]) <= set(LOWERINGS)]
    assert covered_types(DRIVER, cases) == set(LOWERINGS) - CONVERSIONS - OF_AIDL
    result = tally(DRIVER, [case for case in cases if types_in([case]) & CONVERSIONS])
    assert result.failures() == []
    assert [case.name for case in result.declined if types_in([case]) <= CONVERSIONS] == []


def test_the_page_lists_exactly_the_lowered_types():
    section = (ROOT / "docs/torch.md").read_text().split("## Operations")[1].split("\n## ")[0]
    rows = "".join(line for line in section.splitlines() if line.startswith("|"))
    assert set(re.findall(r"\b[A-Z][A-Z0-9_]{2,}\b", rows)) == set(LOWERINGS)
    assert f"{len(LOWERINGS)} operation types" in section
    assert f"{len(set(LOWERINGS) - CONVERSIONS - OF_AIDL)} are covered" in section


@pytest.mark.parametrize("stride", [2, 3, 9])
def test_a_filter_as_wide_as_the_image_with_any_stride(stride):
    b, random = ModelBuilder(), np.random.default_rng(0)
    filter, bias = random.normal(size=(24, 4, 2, 1)).astype("f4"), np.zeros(24, "f4")
    x = b.input((3, 25, 2, 1))
    b.finish(b.conv_2d(x, filter, bias, padding="valid", stride_width=stride, stride_height=1))
    result = tally(DRIVER, [b.case("one_column", [random.normal(size=x.shape).astype("f4")])])
    assert (result.failures(), len(result.passed)) == ([], 1)


def test_random_graphs_agree_with_the_reference():
    names = [n for n in random_names(Version.V1_3, False) if "graph" in n and "quant" not in n]
    result = tally(DRIVER, [random_case(name, 5) for name in names])
    assert result.failures() == []
    assert len(result.passed) > len(names) / 2


def test_hal_vts_passes_over_the_wire(tmp_path):
    only = "basic|/(fill|hard_swish)|coupling"
    ran = vts_against(DRIVER, tmp_path, "--version", "1.3", "--only", only)
    assert ran.status == 0, ran.out
    suites = {result["id"].split("/")[1] for result in ran.having("passed")}
    assert {"basic", "execute", "dynamic-shape", "validation"} <= suites
    assert ran.having("unsupported")


@needs_shared
@pytest.mark.parametrize(
    "name",
    [
        "blazeface_short_fp16",
        "deeplabv3_257_float",
        "mobilenet_v1_0.25_224_float",
        "resnet8_cifar_float",
    ],
)
def test_float_models_run_whole_and_agree_with_litert(name):
    pytest.importorskip("ai_edge_litert")
    from nnhal.client.tflite import explain, load_model, parity

    model = load_model(SHARED / f"models/{name}.tflite")
    with Server(DRIVER, "1.3") as server, connect(server.address) as device:
        if name.startswith("deeplab"):  # LiteRT's reference kernels take too long over it.
            assert not explain(model, device).plan.fallbacks
        else:
            assert parity(model, device, require_full=True).passed


def quantized_add(b):
    x = b.input([2], np.uint8, scale=0.5)
    return b.add(x, x, out=Spec(1.0, 0))


def sparse_convolution(b):
    filter, bias = np.ones((1, 2, 2, 1), np.float32), np.zeros(1, np.float32)
    dilation = {"dilation_width": 1000, "dilation_height": 2000}
    return b.conv_2d(b.input([1, 4, 4, 1]), filter, bias, padding="same", **dilation)


@pytest.mark.parametrize(
    ("build", "reason"),
    [
        (quantized_add, "input 0 (x) is TENSOR_QUANT8_ASYMM, not TENSOR_FLOAT32, "),
        (sparse_convolution, "input 0 (x) would be padded to 2004 x 1004, over 16 times"),
        (
            lambda b: b.hashtable_lookup([1], [1], b.input([1, 2]))[0],
            "there is no lowering of HASHTABLE_LOOKUP",
        ),
    ],
)
def test_a_reason_names_the_operand_and_the_value(build, reason):
    b = ModelBuilder()
    (node,) = validate_model(b.finish(build(b))).nodes
    assert DRIVER.why_unsupported(node).startswith(reason)


@pytest.mark.parametrize("index", [-1, 3])
@pytest.mark.parametrize("origin", ["constant", "input", "computed"])
def test_an_index_out_of_range_is_a_clean_failure(origin, index):
    b, indices = ModelBuilder(), np.array([0, index], np.int32)
    x, fed = b.input([3, 2]), b.input([2], np.int32)
    chosen = {"constant": indices, "input": fed, "computed": b.maximum(fed, fed)}[origin]
    executable = prepared(b, b.gather(x, axis=0, indices=chosen))
    with pytest.raises(GeneralFailure, match=rf"\(indices\) holds {index}, must be in \[0, 3\)"):
        executable.run([np.ones((3, 2), np.float32), indices])


def test_concurrent_runs_of_different_shapes_do_not_mix():
    b = ModelBuilder()
    weights = np.arange(6, dtype=np.float32).reshape(2, 3)
    executable = prepared(b, b.fully_connected(b.input([None, 3]), weights, np.ones(2, np.float32)))

    def check(number):
        x = np.full((1 + number % 7, 3), number, np.float32)
        np.testing.assert_array_equal(executable.run([x])[0], x @ weights.T + 1)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(check, range(300)))


def test_outputs_share_memory_with_neither_inputs_nor_weights():
    b, x = ModelBuilder(), np.arange(4, dtype=np.float32)
    executable = prepared(b, b.reshape(b.input([4]), [2, 2]), b.reshape(x + 1, [2, 2]))
    for output in executable.run([x]):
        output[...] = -1
    assert [o.ravel().tolist() for o in executable.run([x])] == [[0, 1, 2, 3], [1, 2, 3, 4]]


def test_a_shape_from_the_request_counts_against_the_servers_limit():
    b = ModelBuilder()
    model = b.finish(b.reduce_sum(b.fill(b.input([1], np.int32), np.float32(1)), [0]))
    limits = Limits(execution_bytes=1 << 20)
    with Server(DRIVER, "1.3", limits=limits) as server, connect(server.address) as device:
        run = device.prepare(model).execute
        with pytest.raises(HalError, match=r"\(FILL\) needs .* \(--max-execution-bytes\)"):
            run([np.array([1 << 20], np.int32)])
        assert run([np.array([5], np.int32)])[0].tolist() == [5]


def test_the_allocators_refusal_is_a_hal_status(monkeypatch):
    b = ModelBuilder()
    executable = prepared(b, b.fill([2], np.float32(1)), b.fill([9], np.float32(1)))
    monkeypatch.setattr(torch, "full", lambda *_, **__: torch.empty(1 << 60))
    with pytest.raises(ResourceExhausted, match="the device cpu is out of memory"):
        executable.run([])


def test_what_it_says_of_itself():
    assert (DRIVER.name, DRIVER.type) == ("nnhal-torch", DeviceType.CPU)
    assert f"torch {torch.__version__}" in DRIVER.version_string
    assert DRIVER.capabilities.of(OperandType.TENSOR_FLOAT16) == PerformanceInfo(1, 1)
    assert DRIVER.capabilities.of(OperandType.TENSOR_QUANT8_ASYMM) == WORST_PERFORMANCE
    assert DRIVER.capabilities.while_performance == WORST_PERFORMANCE


@pytest.mark.parametrize("name", ["gpu", "CPU", "cuda:", "cuda:-1", "cuda:0 ", "meta", ""])
def test_a_device_that_is_not_one(name):
    with pytest.raises(BadInput, match=f"device is {name!r}, must be cpu, cuda or cuda:N"):
        load_driver("torch", {"device": name})


@pytest.mark.parametrize(
    ("options", "built", "count", "why"),
    [
        ({}, False, 0, f"cuda: PyTorch {torch.__version__} is a CPU build"),
        ({}, True, 0, "cuda: PyTorch finds no CUDA device (the driver is too old)"),
        ({"device": "cuda:2"}, True, 2, "cuda:2: the last CUDA device is cuda:1"),
    ],
)
def test_a_missing_gpu_gets_its_cause_and_a_remedy(options, built, count, why, monkeypatch):
    def is_available():
        if not count:
            warnings.warn("the driver\nis too old", stacklevel=1)
        return bool(count)

    monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: built)
    monkeypatch.setattr(torch.cuda, "is_available", is_available)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: count)
    with pytest.raises(BadInput) as caught:
        load_driver("torch", options)
    remedy = "to run on the CPU, add --driver-option device=cpu"
    assert str(caught.value) == f"driver torch cannot use {why}; {remedy}"


def test_without_the_extra_one_line_names_it():
    code = "import sys; sys.modules['torch'] = None; from nnhal.server.cli import main; main()"
    command = [sys.executable, "-P", "-c", code, "--driver", "torch", "--listen", "127.0.0.1:0"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    (line,) = done.stderr.splitlines()
    assert done.returncode == 2
    assert "nnhal[torch]" in line


def test_the_checks_here_can_fail(monkeypatch):
    case = next(c for c in built_in_cases() if c.name.startswith("floor_float32"))
    assert covered_types(DRIVER, [case]) == {"FLOOR"}
    monkeypatch.setitem(LOWERINGS, "FLOOR", LOWERINGS["ABS"])
    assert outcome_of(DRIVER, case)[0] == "failed"
    assert covered_types(DRIVER, [case]) == set()
