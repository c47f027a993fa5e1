"""parity tells legal rounding, however far it drifts, from what is wrong only in a partition."""

import json
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from nnhal.client import load_cases
from nnhal.client.tflite import export_wrong_groups, load_model, parity
from nnhal.client.tflite.mappings import MAPPINGS
from nnhal.client.tflite.text_report import parity_lines
from nnhal.common import Executor, OperationType
from nnhal.common.model.errors import GeneralFailure
from nnhal.server import ReferenceDriver
from tests.client.tflite.small_models import F32, WINDOW, Kind, Net, device_with, i8, one
from tests.client.tflite.test_tflite_parity import Tampering, fault_in

STEP = i8(0.1)
POOLED = np.random.default_rng(0).integers(-4, 3, (1, 2, 2, 32), np.int8)


def magnified_pool():
    """A pool, and then the sum of its 32 channels, in which each of their steps is a step."""
    net = Net()
    window = {"filterWidth": 2, "filterHeight": 2, "strideW": 2, "strideH": 2, "padding": 1}
    x = net.op("AVERAGE_POOL_2D", [STEP(*POOLED.shape)], STEP, **window)
    ones, bias = i8(1 / 64).of(np.full((1, 1, 1, 32), 64)), Kind("int32", 0.1 / 64).of([0])
    return load_model(net.finish(net.op("CONV_2D", [x, ones, bias], STEP, **WINDOW)))


def deep(kind, depth=10):
    """Convolutions that keep their input's size, with an ADD of two of them in the middle."""
    net, rng = Net(), np.random.default_rng(1)
    layers = [net.input(kind(1, 8, 8, 8))]
    for number in range(depth):
        weights = rng.uniform(-1, 1, (8, 1, 1, 8))
        operands = [F32.of(weights * 0.6), F32.of(np.zeros(8))]
        if kind is not F32:
            bias = Kind("int32", kind.scale * 0.0047).of(np.zeros(8))
            operands = [i8(0.0047).of(np.rint(weights * 127)), bias]
        if number == 4:
            layers.append(net.op("ADD", [layers[-1], layers[-3]], kind))
        else:
            layers.append(net.op("CONV_2D", [layers[-1], *operands], kind, **WINDOW))
    return load_model(net.finish(layers[-1]))


def shifted(by):
    def change(values):
        if values.dtype.kind == "f":
            return values + np.float32(by * 1e-3)
        limits = np.iinfo(values.dtype)
        return (values.astype(int) + by).clip(limits.min, limits.max).astype(values.dtype)

    return change


def test_one_magnified_rounding_is_drift_and_three_steps_are_wrong(device):
    report = parity(magnified_pool(), device, [POOLED])
    assert report.passed, report.failure
    assert report.partitions[0].worst.error > 2
    assert report.to_json()["partition_checks"][0]["message"].startswith("drift: ")
    with device_with(Tampering(lambda names: names == ["AVERAGE_POOL_2D"], shifted(3))) as wrong:
        assert parity(magnified_pool(), wrong, [POOLED]).first_wrong.index == 0


def test_truncation_is_a_warning_that_names_the_layer(device):
    model = deep(STEP)
    assert parity(model, device, strict=True).warnings == []
    with device_with(fault="wrong-rounding") as truncating:
        report, strict = (parity(model, truncating, strict=each) for each in (False, True))
    assert report.passed, report.failure
    assert report.partitions[0].worst.error > 2
    assert report.to_json()["warnings"][0].startswith(
        "operation 0 (CONV_2D) has a mean error of -0."
    )
    assert list(parity_lines(report))[-1] == "parity passed, with 9 warnings"
    assert strict.first_wrong.index == 0
    assert "does not round to the nearest step" in strict.failure


def test_truncation_towards_zero_is_a_warning_though_its_mean_is_zero():
    model = load_model(one("MUL", [STEP(4096), i8(0.01).of([37])], STEP))

    class Truncating(ReferenceDriver):
        def prepare(self, model):
            return self

        def run(self, inputs):
            return [(np.trunc((inputs[0] - 128.0) * 0.37) + 128).astype(np.uint8)]

    with device_with(Truncating()) as device:
        (warning,) = parity(model, device).warnings
    assert "steps towards zero" in warning


class NeverRounds(ReferenceDriver):
    """Legal: it computes `deep` in float64, and rounds only the outputs of each model."""

    def prepare(self, model):
        class Fused:
            def run(self, inputs):
                def real(tensor, stored):
                    return (stored.astype(np.float64) - tensor.zero_point) * tensor.scale

                values = {t.index: real(t, x) for t, x in zip(model.inputs, inputs, strict=True)}
                for node in model.nodes:
                    x, other = node.inputs[:2]
                    if node.type is OperationType.ADD:
                        result = values[x.index] + values[other.index]
                    else:
                        result = values[x.index] @ real(other, other.data)[:, 0, 0].T
                    values[node.outputs[0].index] = result.clip(-12.8, 12.7)
                steps = (np.rint(values[t.index] / t.scale) + t.zero_point for t in model.outputs)
                return [each.astype(np.uint8) for each in steps]

        return Fused()


def test_a_device_that_fuses_everything_and_never_rounds_between_passes():
    with device_with(NeverRounds()) as device:
        report = parity(deep(STEP), device)
    assert report.passed, report.failure
    assert report.partitions[0].worst.error > 1


@pytest.mark.parametrize("kind", [F32, STEP], ids=["float", "int8"])
def test_a_wrong_fusion_is_narrowed_to_its_two_operations(kind):
    def fuses(names):
        return "ADD" in names[1:]

    with device_with(Tampering(fuses, shifted(6))) as device:
        report = parity(deep(kind), device)
    assert report.first_wrong is None
    assert report.to_json()["partition_checks"][0]["wrong_group"]["operations"][-1] == 4
    assert len(report.partitions[0].culprit.operators) == 2
    assert "and 4 (ADD) together: largest error" in report.failure


def test_a_wrong_fusion_is_found_though_a_saturated_output_hides_it():
    class WrongFusedNeg(ReferenceDriver):
        def prepare(self, model):
            if [node.type.name for node in model.nodes[:2]] != ["ABS", "NEG"]:
                return Executor(model)
            honest = Executor(model)
            return SimpleNamespace(run=lambda inputs: honest.run([inputs[0] * np.float32(1.01)]))

    net = Net()
    x = net.op("NEG", [net.op("ABS", [F32(64)])])
    model = load_model(net.finish(net.op("RELU", [x])))
    with device_with(WrongFusedNeg()) as device:
        report = parity(model, device)
    assert report.partitions[0].worst.error == 0
    assert "operations 0 (ABS) and 1 (NEG) together" in report.failure


class LargeModelsDiffer(ReferenceDriver):
    """From eight operations on, the first channel of the last result is wrong."""

    def __init__(self, by):
        self._change = shifted(by)

    def prepare(self, model):
        honest, change = Executor(model), self._change
        if len(model.nodes) < 8:
            return honest

        class Wrong:
            def run(self, inputs):
                *others, last = honest.run(inputs)
                last = last.copy()
                last[..., 0] = change(last[..., 0])
                return [*others, last]

        return Wrong()


@pytest.mark.parametrize(("kind", "by"), [(F32, 1), (STEP, 40)], ids=["float", "int8"])
def test_a_fault_that_needs_a_large_model_is_not_taken_for_drift(kind, by):
    with device_with(LargeModelsDiffer(by)) as device:
        report = parity(deep(kind), device)
    assert report.first_wrong is None
    assert len(report.partitions[0].culprit.operators) >= 8
    assert report.failure.startswith("partition 0 is wrong")


def test_a_mapping_that_means_something_else_fails_though_the_device_is_right(device, monkeypatch):
    monkeypatch.setitem(MAPPINGS, "NEG", lambda s: s.hal.abs(s.value(0)))
    assert parity(load_model(one("NEG", [F32(9)])), device).first_wrong.op == "NEG"


@pytest.mark.parametrize("flag", ["", "--synthetic-weights"])
@pytest.mark.parametrize("kind", [F32, STEP], ids=["float", "int8"])
def test_a_wrong_fusion_is_exported_and_only_that_device_fails_it(kind, flag, device, hal_client):
    model = deep(kind, depth=6)
    Path("m.tflite").write_bytes(model.content)
    with device_with(Tampering(lambda names: "ADD" in names[1:], shifted(6))) as wrong:
        line = f"export-cases m.tflite --out cases --json r.json {flag} --target {wrong.target}"
        assert hal_client(line)[0] == 0
        (failing,) = [case for case in load_cases("cases") if fault_in(case, wrong)]
    assert json.loads(Path("r.json").read_text())["groups"] == [f"cases/{failing.name}.jsonl"]
    assert [op.type.name for op in failing.model.operations] == ["CONV_2D", "ADD"]
    assert fault_in(failing, device) is None
    (filter,) = (o for o in failing.model.operands if o.dimensions == (8, 1, 1, 8))
    stored = np.frombuffer(filter.value, filter.type.dtype)
    ours = replace(model.tensors[1], zero_points=(filter.zero_point,)).real(stored)
    weights = [t.real(t.data).ravel() for t in model.tensors if t.shape == (8, 1, 1, 8)]
    assert any(np.allclose(ours, each) for each in weights) is not bool(flag)
    assert list(export_wrong_groups(model, device)) == []


def test_a_fault_that_synthetic_weights_hide_is_reported_and_no_real_ones_are_exported():
    model = deep(F32, depth=6)
    real = {t.data.tobytes() for t in model.tensors if t.shape == (8, 1, 1, 8)}

    class OnlyTheseWeights(Tampering):
        def prepare(self, model):
            known = any(operand.value in real for operand in model.model.operands)
            return super().prepare(model) if known else Executor(model)

    with device_with(OnlyTheseWeights(lambda names: "ADD" in names[1:], shifted(6))) as wrong:
        (lost,) = export_wrong_groups(model, wrong, synthetic_weights=True)
    assert lost.reason.endswith("have no case: the fault does not show on synthetic values")


def test_a_group_that_fails_to_prepare_is_exported(device):
    class CannotFuse(ReferenceDriver):
        def prepare(self, model):
            if any(node.type is OperationType.ADD for node in model.nodes[1:]):
                raise GeneralFailure("the fuser gave up")
            return Executor(model)

    with device_with(CannotFuse()) as wrong:
        (case,) = export_wrong_groups(deep(F32, depth=6), wrong)
        with pytest.raises(GeneralFailure, match="the fuser gave up"):
            wrong.prepare(case.model)
    assert (len(case.model.operations), fault_in(case, device)) == (2, None)


def test_an_output_that_is_lost_only_when_it_is_also_read_is_exported():
    net = Net()
    inner = net.op("NEG", [net.op("ABS", [F32(32)])])
    model = load_model(net.finish(inner, net.op("EXP", [inner])))
    with device_with(fault="loses-inner-output") as wrong:
        (case,) = export_wrong_groups(model, wrong)
        assert (case.name, bool(fault_in(case, wrong))) == ("model_001_NEG_to_002_EXP", True)
