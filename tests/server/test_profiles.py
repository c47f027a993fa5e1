"""Device profiles: what they decline, report and round, and how a bad one is refused."""

import re

import numpy as np
import pytest

from examples.exp_extension import Exp, ExpDriver
from examples.simple_driver import SimpleDriver
from nnhal.client import ModelBuilder, Spec, connect
from nnhal.client.cases.compare import mismatch
from nnhal.client.library.local_server import local_server
from nnhal.common import (
    BadInput,
    DeviceType,
    GeneralFailure,
    InvalidArgument,
    OperandType,
    OperationType,
    PerformanceInfo,
    validate_model,
)
from nnhal.common.model.capabilities import WORST_PERFORMANCE
from nnhal.server import ReferenceDriver, Server
from nnhal.server.profiles import built_in_profiles, load_profile, profile
from tests.pages import blocks
from tests.programs import hal_vts, program
from tests.support import built_in_cases

(DOCUMENTED,) = [text for text in blocks("drivers.md", "toml") if "acme-edge" in text]
HALF = "relaxed_float16 = true"


@pytest.fixture
def profiled(tmp_path):
    def apply(text, driver=None):
        path = tmp_path / "edge.toml"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_profile(path).apply(driver or ReferenceDriver())

    return apply


def model_of(make, shape=(2, 3), dtype=np.float32, relaxed=False):
    builder = ModelBuilder()
    x = builder.input(shape, dtype, scale=float(dtype is np.uint8))
    return builder.finish(make(builder, x), relaxed=relaxed)


def reason(driver, model):
    (node,) = validate_model(model, None, driver.extensions).nodes
    return driver.why_unsupported(node)


def result(driver, model, *inputs):
    with Server(driver) as server, connect(server.address) as device:
        return device.prepare(model).execute(inputs)[0].tolist()


def relu(b, x):
    return b.relu(x)


def dense(b, x, bias=None):
    weights = b.constant(np.ones((1, 3), np.uint8), scale=1.0)
    return b.fully_connected(x, weights, bias or np.zeros(1, np.int32), out=Spec(2.0))


def dense_with_late_bias(b, x):
    return dense(b, x, b.input((1,), np.int32, scale=1.0))


@pytest.mark.parametrize(
    ("text", "model", "expected"),
    [
        ('operations = ["relu"]', model_of(relu), None),
        ('operations = ["ADD"]', model_of(relu), "operations does not have RELU"),
        ("operations = []", model_of(relu), "operations does not have RELU"),
        ('except_operations = ["RELU"]', model_of(relu), "except_operations has RELU"),
        ('except_operations = ["ADD"]', model_of(relu), None),
        (
            'types = ["TENSOR_FLOAT32"]',
            model_of(lambda b, x: b.quantize(x, out=Spec(1.0))),
            "output 0 (output) is TENSOR_QUANT8_ASYMM, but types allows TENSOR_FLOAT32",
        ),
        ("types = []", model_of(relu), "input 0 (x) is TENSOR_FLOAT32, but types allows none"),
        ("ranks = [4, 1]", model_of(relu), "input 0 (x) has rank 2, but ranks allows 1 or 4"),
        ("ranks = [2]", model_of(relu, (None, 3)), None),
        (
            "ranks = [2]",
            model_of(relu, None),
            "input 0 (x) has no known rank before execution, but ranks allows 2",
        ),
        ("ranks = [1]\n[per_operation.RELU]\nranks = [2]", model_of(relu), None),
        (
            "ranks = [1]\n[per_operation.RELU]\ntypes = ['TENSOR_FLOAT32']",
            model_of(relu),
            "input 0 (x) has rank 2, but ranks allows 1",
        ),
    ],
)
def test_a_reason_names_the_rule_and_the_value(profiled, text, model, expected):
    assert reason(profiled(text), model) == (expected and f"profile: {expected}")


def test_constant_types_are_for_constants_alone():
    npu = load_profile("npu").apply(ReferenceDriver())
    assert reason(npu, model_of(dense, dtype=np.uint8)) is None
    assert reason(npu, model_of(dense_with_late_bias, dtype=np.uint8)) == (
        "profile: input 2 (bias) is TENSOR_INT32 and not a constant, "
        "but only constant_types has that type"
    )


def test_what_the_driver_declines_stays_declined(profiled):
    driver = profiled('operations = ["FLOOR"]', SimpleDriver())
    assert reason(driver, model_of(lambda b, x: b.floor(x))) == "there is no kernel for FLOOR"
    assert (driver.name, driver.type) == (SimpleDriver.name, SimpleDriver.type)
    assert driver.capabilities.operand_performance == SimpleDriver.capabilities.operand_performance


def test_an_extensions_operation_goes_by_its_code(profiled):
    text, model = 'operations = ["com.example.exp:0"]', model_of(lambda b, x: b.operation(Exp, x))
    assert reason(profiled(text, ExpDriver()), model) is None
    assert "com.example.exp:0" in reason(profiled('operations = ["ADD"]', ExpDriver()), model)
    with pytest.raises(BadInput, match=r"operations has com\.example\.exp:0, which nnhal-ref"):
        profiled(text)


def test_every_name_of_every_version_is_legal(profiled):
    tensors = [kind for kind in OperandType if kind.is_tensor]
    text = f"operations = {list(OperationType.__members__)}\ntypes = {[t.name for t in tensors]}\n"
    text += "performance.TENSOR_QUANT8_ASYMM_SIGNED = { exec_time = 3, power_usage = 4 }"
    with Server(profiled(text)) as server, connect(server.address, "1.2") as device:
        listed = dict(device.info().capabilities.operand_performance)
    assert OperandType.TENSOR_FLOAT16 in listed
    assert OperandType.TENSOR_QUANT8_ASYMM_SIGNED not in listed
    cost = profiled(text).capabilities.of(OperandType.TENSOR_QUANT8_ASYMM_SIGNED)
    assert cost == PerformanceInfo(3, 4)


def test_the_documented_profile_is_what_a_client_sees(profiled):
    softmax = model_of(lambda b, x: b.softmax(x), (1, 2, 2, 3))
    with Server(profiled(DOCUMENTED)) as server, connect(server.address) as device:
        info = device.info()
        assert [*device.declined(softmax).values()] == [blocks("drivers.md", "text")[0].strip()]
        with pytest.raises(InvalidArgument, match=r"per_operation\.SOFTMAX\.ranks"):
            device.prepare(softmax)
    assert (info.name, info.type) == ("acme-edge", DeviceType.ACCELERATOR)
    costs = info.capabilities
    assert costs.of(OperandType.TENSOR_QUANT8_ASYMM).exec_time == pytest.approx(0.1)
    assert costs.of(OperandType.TENSOR_FLOAT32).exec_time == pytest.approx(0.8)
    assert costs.relaxed_tensor.power_usage == 0.5
    assert costs.of(OperandType.TENSOR_FLOAT16) == WORST_PERFORMANCE


def test_a_device_without_float32_does_not_advertise_relaxed_models():
    costs = load_profile("npu").apply(ReferenceDriver()).capabilities
    assert costs.relaxed_tensor == costs.of(OperandType.TENSOR_FLOAT32) == WORST_PERFORMANCE


def test_control_flow_is_advertised_only_where_it_is_allowed(profiled):
    text = 'operations = ["IF"]\nperformance.IF = { exec_time = 3, power_usage = 4 }'
    costs = profiled(text).capabilities
    assert costs.if_performance == PerformanceInfo(3, 4)
    assert costs.while_performance == WORST_PERFORMANCE


def test_the_version_string_follows_the_profiles_meaning(profiled):
    first = profiled("ranks = [1]").version_string
    assert first == profiled("# A note.\nranks=[ 1 ]").version_string
    assert first != profiled("ranks = [2]").version_string


def test_latency_is_added_to_preparations_and_executions(profiled, monkeypatch):
    slept = []
    monkeypatch.setattr(profile, "sleep", slept.append)
    driver = profiled("[latency]\nprepare_ms = 250\nexecute_ms = 100\noperation_ms = 200")
    assert result(driver, model_of(lambda b, x: b.relu(b.relu(x)), (2,)), [-1, 2]) == [0, 2]
    assert slept == [0.25, 0.5]


# Float16 holds 2048 and 2050, but not 2049; and nothing between 1 and 1 + 2**-10.
@pytest.mark.parametrize("inner", [ReferenceDriver, SimpleDriver])
@pytest.mark.parametrize(
    ("make", "x", "single", "half"),
    [
        pytest.param(lambda b, x: b.add(x, [-2048.0]), 2049, 1, 0, id="input"),
        pytest.param(lambda b, x: b.add(x, [2049.0]), -2048, 1, 0, id="constant"),
        pytest.param(lambda b, x: b.add(b.add(x, [1.0]), [-2048.0]), 2048, 1, 0, id="intermediate"),
        pytest.param(lambda b, x: b.add(x, [1.0]), 2048, 2049, 2048, id="output"),
        pytest.param(lambda b, x: b.mul(b.mul(x, x), [2**-8]), 256, 256, np.inf, id="range"),
    ],
)
def test_only_relaxed_models_are_rounded(profiled, inner, make, x, single, half):
    driver, relaxed = profiled(HALF, inner()), model_of(make, (1,), relaxed=True)
    assert result(driver, relaxed, [x]) == [half]
    assert result(driver, model_of(make, (1,)), [x]) == [single]
    assert result(profiled("relaxed_float16 = false", inner()), relaxed, [x]) == [single]


def test_intermediates_inside_a_subgraph_are_rounded(profiled):
    branch = model_of(lambda b, x: b.add(b.add(x, [1.0]), [-2048.0]), (1,))

    def make(b, x):
        return b.if_([True], branch, branch, [x])[0]

    for relaxed, expected in [(True, 0), (False, 1)]:
        executable = profiled(HALF).prepare(validate_model(model_of(make, (1,), relaxed=relaxed)))
        assert executable.run([np.float32([2048])])[0].tolist() == [expected]


def test_every_built_in_relaxed_case_passes_in_float16(profiled):
    driver = profiled(HALF)
    cases = [case for case in built_in_cases() if case.model.relaxed and not case.expect_failure]
    assert len(cases) > 50
    for case in cases:
        outputs = driver.prepare(validate_model(case.model)).run(case.inputs)
        assert mismatch(case, outputs) is None, case.name
        for floats in (output for output in outputs if output.dtype == np.float32):
            assert np.array_equal(floats, floats.astype(np.float16)), case.name


def test_a_late_failure_in_float16_names_the_clients_operation(profiled):
    model = model_of(lambda b, x: b.add(b.relu(x), [1.0, 2.0]), (None,), relaxed=True)
    with pytest.raises(GeneralFailure, match=r"^operation 1 \(ADD\)"):
        profiled(HALF).prepare(validate_model(model)).run([np.ones(3, np.float32)])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", ": the profile sets nothing"),
        ("\nranks = [1\ntypes = []", ":3: not valid TOML: Unclosed array"),
        ("ranks = [1,\n", ":1: not valid TOML"),
        ("name = \u201ca-b\u201d", "U+201C"),
        (b"# caf\xe9\nranks = [1]", ":1: not valid utf-8"),
        ("format = 2\nnew = 1", "format is 2, but this nnhal reads only format 1"),
        ("operation = []", "operation is not a key; did you mean operations?"),
        ("[latency]\nexecute = 1", "latency.execute is not a key; did you mean execute_ms?"),
        ("[latency]\nranks = [1]", "move ranks above the first [heading]"),
        ("[latency]\nexecute_ms = -1", "latency.execute_ms is -1, must be from 0"),
        ("[latency]\nexecute_ms = nan", "latency.execute_ms is nan"),
        ("[latency]\nexecute_ms = '5'", 'is "5", must be a number, without quotes'),
        ("latency = 5", "latency is 5, must be a table"),
        ('name = "my-new-npu"', "must be VENDOR-DEVICE"),
        ('type = "tpu9"', "use OTHER, CPU, GPU, ACCELERATOR"),
        ('operations = "ADD"', 'operations is "ADD", must be a list'),
        ('operations = ["CONV2D"]', "did you mean CONV_2D?"),
        ("operations = [0]", "operations has 0, must have only names"),
        ("operations = []\nexcept_operations = []", "cannot be used together"),
        ('types = ["FLOAT32"]', "did you mean TENSOR_FLOAT32?"),
        ('types = ["uint8"]', "TENSOR_QUANT8_ASYMM,"),
        ('constant_types = ["TENSOR_INT32"]', "adds to types, which is not set"),
        ("ranks = [true]", "ranks has true, must have only whole numbers"),
        ("ranks = [-1]", "ranks has -1"),
        ("relaxed_float16 = 1", "must be true or false"),
        ("[per_operation.SOFTMX]", "did you mean SOFTMAX?"),
        ("[per_operation.ADD]\nrank = [1]", "per_operation.ADD.rank is not a key; did you mean"),
        ("[per_operation.ADD]\n[per_operation.add]", "a second table for ADD"),
        ("operations = []\n[per_operation.ADD]", "per_operation.ADD has no effect"),
        ("performance.default.exec_time = 1", "performance.default.power_usage is missing"),
        ("performance.default = { exec_time = 0, power_usage = 1 }", "exec_time is 0"),
        ("types = []\n[performance.relaxed]", "would advertise TENSOR_FLOAT32"),
    ],
)
def test_a_bad_profile_is_refused_with_its_place(profiled, tmp_path, text, message):
    with pytest.raises(BadInput, match=re.escape(message)) as caught:
        profiled(text)
    assert str(caught.value).startswith(str(tmp_path / "edge.toml"))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_profile_saved_on_windows_means_the_same(profiled, encoding):
    saved = DOCUMENTED.replace("\n", "\r\n").encode(encoding)
    assert profiled(saved).version_string == profiled(DOCUMENTED).version_string


def test_the_server_stops_with_one_line_and_status_2(tmp_path):
    (tmp_path / "edge.toml").write_text("[latency]\nexecute = 1")
    for name, message in [
        ("edge.toml", blocks("drivers.md", "text")[1]),
        ("tpu", "no profile is named 'tpu'; use dsp, gpu, npu"),
        ("absent.toml", "absent.toml: No such file"),
    ]:
        flags = ["--listen", "127.0.0.1:0", "--profile", name]
        program("hal-server", *flags, cwd=tmp_path, timeout=60).assert_one_error(2, message)


@pytest.mark.parametrize("name", built_in_profiles())
def test_a_built_in_profile_passes_with_the_rest_unsupported(name, tmp_path):
    flags = ["--suite", "basic", "--suite", "execute", "--only", "basic|/(add|softmax)"]
    with local_server(flags=["--profile", name]) as target:
        ran = hal_vts(tmp_path, "--target", target, *flags)
    assert (ran.status, ran.report["device"]) == (0, f"nnhal-{name}"), ran.out
    assert any("/execute/" in each["id"] for each in ran.having("passed"))
    assert ran.having("unsupported")
    assert all("profile: " in each["message"] for each in ran.having("unsupported"))


@pytest.mark.parametrize("name", ["npu", "dsp"])
def test_a_quantized_profile_couples_signed_and_unsigned_on_1_3(name, tmp_path):
    with Server(version="1.3", profile=name) as server:
        ran = hal_vts(tmp_path, "--target", server.address, "--suite", "quantization-coupling")
    assert ran.status == 0, ran.out
