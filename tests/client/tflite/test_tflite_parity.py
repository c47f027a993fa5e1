"""parity and export-cases against devices that are wrong in known ways."""

import json
from dataclasses import replace

import numpy as np
import pytest

from nnhal.client.cases import Case, load_cases, save_cases
from nnhal.client.cases.compare import mismatch
from nnhal.client.tflite import export_cases, load_model, parity
from nnhal.client.tflite.html_report import parity_html
from nnhal.common.model.errors import GeneralFailure
from nnhal.server.drivers.reference import ReferenceDriver
from tests.client.tflite.small_models import (
    F32,
    I8,
    I32,
    WINDOW,
    Kind,
    Net,
    device_with,
    i8,
    noise,
    one,
    small_cnn,
)


class Tampering(ReferenceDriver):
    """Passes the first output of each model that `applies` to through `change`."""

    def __init__(self, applies, change):
        self._applies, self._change = applies, change

    def prepare(self, model):
        honest, change = super().prepare(model), self._change
        if not self._applies([node.type.name for node in model.nodes]):
            return honest

        class Tampered:
            def run(self, inputs):
                first, *others = honest.run(inputs)
                return [change(first.copy()), *others]

        return Tampered()


def fault_in(case, device):
    with device.prepare(case.model) as prepared:
        return mismatch(case, prepared.execute(case.inputs))


@pytest.mark.parametrize("synthetic", [False, True])
def test_a_wrong_depthwise_is_named_and_its_case_fails_only_there(synthetic, device, tmp_path):
    model = load_model(small_cnn())
    items = list(export_cases(model, synthetic_weights=synthetic))
    assert [item.op for item in items if not isinstance(item, Case)] == ["COS"]
    save_cases(tmp_path / "cases.jsonl", [item for item in items if isinstance(item, Case)])
    cases = load_cases(tmp_path)
    with device_with(fault="wrong-depthwise") as faulty:
        report = parity(model, faulty)
        failing = [case.name for case in cases if fault_in(case, faulty)]
    assert (report.first_wrong.index, report.first_wrong.op) == (1, "DEPTHWISE_CONV_2D")
    assert [check.index for check in report.operations if check.outcome == "failed"] == [1, 3]
    assert report.to_json()["verdict"] == "failed"
    assert failing == ["model_001_DEPTHWISE_CONV_2D", "model_003_DEPTHWISE_CONV_2D"]
    assert [fault_in(case, device) for case in cases] == [None] * 5


def test_synthetic_cases_keep_shapes_and_scales_but_no_weights_or_activations():
    filter, bias = i8([0.002, 0.004] * 8).random(16, 3, 3, 8), I32.random(16, limit=5000)
    model = load_model(one("CONV_2D", [I8(1, 6, 6, 8), filter, bias], I8, **WINDOW))
    (real,), (synthetic,) = export_cases(model), export_cases(model, synthetic_weights=True)
    for ours, theirs in zip(synthetic.model.operands, real.model.operands, strict=True):
        assert replace(ours, value=None) == replace(theirs, value=None)
        if ours.value and ours.dimensions:
            same = np.equal(
                *(np.frombuffer(each.value, each.type.dtype) for each in (ours, theirs))
            )
            assert same.mean() < 0.1
    assert (synthetic.inputs[0] == real.inputs[0]).mean() < 0.1


def test_one_wrong_value_is_found_with_its_coordinates():
    def nudge(values):
        values[0, 2, 5, 1] += 0.01
        return values

    with device_with(Tampering(lambda names: names == ["CONV_2D"], nudge)) as device:
        report = parity(load_model(small_cnn()), device)
    assert [check.outcome for check in report.partitions] == ["passed", "passed"]
    assert (
        "0 (CONV_2D): largest error 0.01 at [batch 0, height 2, width 5, channel 1]"
        in report.failure
    )
    assert report.first_wrong.worst.bias == pytest.approx(0.01 / 256, rel=0.01)


def test_a_device_that_is_wrong_only_when_it_fuses_fails():
    fuses = Tampering(lambda names: len(names) == 3, lambda scores: 1 - scores)
    with device_with(fuses) as device:
        report = parity(load_model(small_cnn()), device)
    assert report.first_wrong is None
    assert report.failure.startswith("partition 1 is wrong")
    assert report.outputs[0].top_agrees is False


def test_a_device_that_fails_to_execute_is_wrong():
    def fail(values):
        raise GeneralFailure("overheated")

    with device_with(Tampering(lambda names: "MEAN" in names, fail)) as device:
        report = parity(load_model(small_cnn()), device)
    assert report.failure.endswith("4 (MEAN): the device failed: overheated")


def test_a_nan_from_the_device_is_wrong_and_named():
    with device_with(fault="nan-output") as device:
        report = parity(load_model(small_cnn()), device)
    saved = json.loads(json.dumps(report.to_json(), allow_nan=False))
    assert saved["first_wrong"]["index"] == 0
    assert saved["first_non_finite"] == {
        "index": 0,
        "op": "CONV_2D",
        "on_device": True,
        "in_litert": False,
    }


def test_a_nan_of_the_model_s_own_is_named_and_proves_nothing(device):
    net = Net()
    model = load_model(net.finish(net.op("NEG", [net.op("SQRT", [net.op("NEG", [F32(9)])])])))
    report = parity(model, device)
    assert report.passed
    assert report.first_non_finite.describe() == "operation 1 (SQRT), on the device and in LiteRT"
    assert "nothing can be compared" in parity(model, device, [np.ones(9)]).failure
    assert [fault_in(case, device) for case in export_cases(model)] == [None] * 3


@pytest.mark.parametrize("actual", [np.nan, np.inf, -np.inf, 3e38])
def test_an_infinity_matches_only_itself_and_the_oracle_s_nan_is_left_out(actual):
    def put(values):
        values[1] = actual
        return values

    model = load_model(one("NEG", [F32(2)]))
    with device_with(Tampering(lambda names: True, put)) as device:
        for expected in (np.inf, -np.inf, 3e38, np.nan):
            (check,) = parity(model, device, [np.float32([1, -expected])]).partitions
            right = actual == expected or np.isnan(expected)
            assert check.outcome == ("passed" if right else "failed")
            assert check.worst.compared == 2 - np.isnan(expected)


@pytest.mark.parametrize("fault", ["half-precision", "no-bias"])
def test_the_allowance_for_large_sums_hides_no_defect(fault, device):
    content = one("FULLY_CONNECTED", [F32(8, 4096), F32.random(64, 4096, limit=50), F32.random(64)])
    report = parity(load_model(content), device)
    assert report.passed
    assert report.operations[0].worst.error > 1e-4
    with device_with(fault=fault) as faulty:
        assert parity(load_model(content), faulty).first_wrong.index == 0


@pytest.mark.parametrize("beta", [1.0, 0.7])
def test_a_fault_is_named_only_where_the_model_meets_it(beta):
    model = load_model(one("SOFTMAX", [F32(3, 9)], beta=beta))
    with device_with(fault="ignores-beta") as faulty:
        report = parity(model, faulty)
    assert report.passed if beta == 1 else report.first_wrong.index == 0


def test_the_two_roundings_of_a_dense_layer_are_drift(device):
    net = Net()
    bias = Kind("int32", 0.05 * 0.1).random(8, limit=99)
    logits = net.op("FULLY_CONNECTED", [I8(200, 1), i8(0.1).random(8, 1, limit=9), bias], i8(0.031))
    model = load_model(net.finish(net.op("MUL", [logits, i8(1).of([4])], i8(0.032))))
    x = np.arange(-100, 100, dtype=np.int8)[:, None]
    report = parity(model, device, [x])
    assert report.operations[0].worst.error == 1
    assert report.partitions[0].describe().startswith("drift: largest error 4 steps")
    assert report.passed


def test_seeded_ramp_and_given_inputs(device):
    model = load_model(one("NEG", [F32(4)]))

    def inputs(**options):
        return next(export_cases(model, **options)).inputs[0].tolist()

    assert inputs(ramp=True) == [-0.75, -0.25, 0.25, 0.75]
    assert inputs(seed=3) == inputs(seed=3) != inputs(seed=4)
    assert inputs(inputs=[noise(4)]) == noise(4).tolist()


def test_made_up_indexes_narrow_until_litert_takes_them(device):
    assert parity(load_model(one("GATHER", [F32.random(2, 3), I32(9)])), device).passed


def test_the_page_plots_each_operation_and_keeps_names_as_text():
    model = replace(load_model(small_cnn()), name="<script>alert(1)</script>")
    with device_with(fault="wrong-depthwise") as device:
        page = parity_html(parity(model, device))
    assert (page.count('<rect class="passed"'), page.count('<rect class="failed"')) == (3, 2)
    assert "<script" not in page
    assert "&lt;script&gt;" in page
