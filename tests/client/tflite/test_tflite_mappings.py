"""Each mapping against LiteRT, as a model of one operation."""

import numpy as np
import pytest

from nnhal.client.tflite import Cause, delegate, load_model, parity
from nnhal.client.tflite.convert import convert
from nnhal.client.tflite.mappings import MAPPINGS
from tests.client.tflite.mapping_rows import (
    NATIVE_ROWS,
    NEW_ROWS,
    ROWS,
    TANH,
    lstm_weights,
    name_of,
)
from tests.client.tflite.small_models import (
    F32,
    FILLS,
    I32,
    Kind,
    Net,
    in_litert,
    noise,
    one,
)


def hal_form(model, device):
    return convert(model, model.live, device.version).model


def test_every_mapping_has_a_row():
    tested_apart = {"IF", "WHILE", "RANK", "MIRROR_PAD"}
    assert {row[1] for row in ROWS + NEW_ROWS} == set(MAPPINGS) - tested_apart


@pytest.mark.parametrize("row", ROWS, ids=name_of)
def test_agrees_with_litert_from_its_first_version(row, devices):
    version, name, inputs, out, options = row
    model = load_model(one(name, inputs, out, **options))
    report = parity(model, devices[version], require_full=True)
    assert not report.plan.fallbacks
    assert report.passed, report.failure
    assert [check.outcome for check in report.operations] == ["passed"]
    if older := [each for each in devices if each < version]:
        with delegate(model, devices[older[-1]]) as delegated:
            (fallback,) = delegated.plan.fallbacks
        assert fallback.cause is Cause.VERSION
        assert fallback.reason.endswith(f"needs HAL {version}")


@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        ("PAD", [[[0, 0], [1, 1], [0, 2], [0, 0]]]),
        ("SPACE_TO_BATCH_ND", [[2, 2], [[1, 1], [0, 2]]]),
    ],
)
def test_a_quantized_border_is_not_left_to_1_1_which_does_not_define_it(name, parameters, devices):
    kind = Kind("uint8", 0.05, 0)
    model = load_model(one(name, [kind(1, 2, 4, 3), *parameters], kind))
    with delegate(model, devices["1.1"]) as delegated:
        assert [each.cause for each in delegated.plan.fallbacks] == [Cause.VERSION]
    assert parity(model, devices["1.2"], require_full=True).passed


@pytest.mark.parametrize("row", NEW_ROWS, ids=name_of)
def test_agrees_with_litert_from_1_3(row, device, device_1_3):
    form, name, inputs, out, options = row
    model = load_model(one(name, inputs, out, **options))
    report = parity(model, device_1_3, require_full=True)
    assert report.passed, report.failure
    assert [op.type.name for op in hal_form(model, device_1_3).operations] == form
    with delegate(model, device) as delegated:
        (fallback,) = delegated.plan.fallbacks
    assert fallback.cause is Cause.VERSION
    assert fallback.reason.endswith("needs HAL 1.3")


@pytest.mark.parametrize("row", NATIVE_ROWS.values(), ids=name_of)
def test_int8_and_hard_swish_are_native_on_1_3(row, device_1_3):
    _, name, inputs, out, options = row
    model = load_model(one(name, inputs, out, **options))
    report = parity(model, device_1_3, require_full=True)
    assert report.passed, report.failure
    form = hal_form(model, device_1_3)
    ends = [form.operands[index] for index in (*form.input_indexes, *form.output_indexes)]
    signed = [t for t in (*model.inputs, *model.outputs) if t.dtype == np.int8]
    assert sum(end.type.name == "TENSOR_QUANT8_ASYMM_SIGNED" for end in ends) == len(signed)
    if name == "HARD_SWISH":
        assert [op.type.name for op in form.operations] == [name]


@pytest.mark.parametrize(("shape", "kind", "value"), FILLS)
def test_a_fill_whose_value_is_an_input_runs_as_fill(shape, kind, value, device_1_3):
    content, x = one("FILL", [list(shape), kind()], kind(*shape)), np.array(value, kind.dtype)
    model = load_model(content)
    with delegate(model, device_1_3, require_full=True) as delegated:
        (result,) = delegated.run([x])
    assert [op.type.name for op in hal_form(model, device_1_3).operations] == ["FILL"]
    np.testing.assert_array_equal(result, np.full(shape, x), strict=True)
    np.testing.assert_array_equal(result, *in_litert(content, [x]), strict=True)
    assert parity(model, device_1_3, [x]).passed


@pytest.mark.parametrize("kind", [F32, I32], ids=lambda kind: kind.dtype)
def test_a_fill_s_value_may_be_computed_or_also_read_as_a_tensor(kind, device_1_3):
    net = Net()
    x = net.input(kind())
    fills = [net.op("FILL", [[2, 3, 4], each], kind) for each in (x, net.op("NEG", [x], kind))]
    model = load_model(net.finish(net.op("SUB", fills, kind)))
    with delegate(model, device_1_3, require_full=True) as delegated:
        assert len(delegated.plan.partitions) == 1
        np.testing.assert_array_equal(*delegated.run([kind.of(3).values]), np.full((2, 3, 4), 6))
    assert parity(model, device_1_3).passed


def test_a_rank_that_cannot_be_folded_runs_as_rank(device_1_3):
    net = Net()
    tiled = net.op("TILE", [F32(2, 1, 3), I32(3)], F32(2, 2, 3))
    model, inputs = (
        load_model(net.finish(net.op("RANK", [tiled], I32))),
        [noise(2, 1, 3), [1, 2, 1]],
    )
    report = parity(model, device_1_3, inputs)
    assert report.passed, report.failure
    assert [check.op for check in report.operations] == ["RANK"]
    assert report.operations[0].outputs[0].actual == 3


@pytest.mark.parametrize("approximate", [False, True])
def test_gelu_follows_litert_over_all_of_its_range(approximate, device):
    x = np.concatenate([np.linspace(-9, 9, 2000), [-1e30, -1e4, 1e-20, 1e4, 1e30]]).astype("f4")
    content = one("GELU", [F32(x.size)], approximate=approximate)
    with delegate(load_model(content), device, require_full=True) as delegated:
        np.testing.assert_allclose(*delegated.run([x]), *in_litert(content, [x]), 5e-7, 4e-6)


def test_merged_batch_major_lstms_stay_in_litert_which_misplaces_their_state(device):
    weights = [*lstm_weights(3, 4, 4), *lstm_weights(3, 4, 4)]
    inputs = [F32(2, 5, 3), *weights, *[F32.state(2, 4)] * 4, *[None] * 9]
    content = one("BIDIRECTIONAL_SEQUENCE_LSTM", inputs, mergeOutputs=True, timeMajor=False, **TANH)
    with delegate(load_model(content), device) as delegated:
        assert [each.cause for each in delegated.plan.fallbacks] == [Cause.OPTION]
