"""What the AIDL versions add to delegation: each mapping, and a whole transformer block."""

import json

import pytest

from nnhal.client.tflite import Cause, delegate, load_model, parity
from nnhal.client.tflite.convert import convert
from tests.client.tflite.mapping_rows import AIDL_ROWS, name_of
from tests.client.tflite.small_models import F32, Kind, Net, device_with, i8, one
from tools.mutants import Mutant


@pytest.mark.parametrize("row", AIDL_ROWS, ids=lambda row: name_of(row[1:]))
def test_agrees_with_litert_and_names_its_first_version(row, device_aidl4, device_1_3):
    since, form, name, inputs, out, options = row
    model = load_model(one(name, inputs, out, **options))
    report = parity(model, device_aidl4, require_full=True)
    assert report.passed, report.failure
    operations = convert(model, model.live, device_aidl4.version).model.operations
    assert [op.type.name for op in operations] == form
    with delegate(model, device_1_3) as delegated:
        found = [
            (each.cause, f"needs HAL {since}" in each.reason) for each in delegated.plan.fallbacks
        ]
    assert found == [(Cause.VERSION, True)] * since.startswith("aidl")


def transformer_block(is_int8):
    """Returns an encoder layer in the forms that converters write, with 2 heads and 6 tokens."""
    net = Net()

    def within(low, high):
        scale = (high - low) / 255
        return i8(scale, round(-128 - low / scale)) if is_int8 else F32

    def dense(x, source, size, units, out):
        kinds = (
            (i8([0.003] * units), Kind("int32", [0.003 * source.scale] * units)) if is_int8 else ()
        )
        weights, bias = (
            (kinds[0].random(units, size), kinds[1].random(units, limit=900))
            if kinds
            else (F32.random(units, size, limit=0.4), F32.random(units, limit=0.1))
        )
        return net.op("FULLY_CONNECTED", [x, weights, bias], out, keepNumDims=True)

    def normalized(x):
        mean = net.op("MEAN", [x, [-1]], within(-1, 1), keepDims=True)
        squares = net.op("SQUARED_DIFFERENCE", [x, mean], within(0, 9))
        variance = net.op("MEAN", [squares, [-1]], within(0, 3), keepDims=True)
        epsilon = within(0, 0.02).of(127 if is_int8 else 0.02)
        factor = net.op("RSQRT", [net.op("ADD", [variance, epsilon], within(0, 3))], within(0, 4))
        return net.op("MUL", [net.op("SUB", [x, mean], wide), factor], wide)

    wide = within(-4, 4)
    x = net.input(within(-1, 1)(1, 6, 8))
    joined = net.op("RESHAPE", [dense(normalized(x), wide, 8, 24, wide), [1, 6, 3, 2, 4]], wide)
    joined = net.op("TRANSPOSE", [joined, [2, 0, 3, 1, 4]], wide)
    q, k, v = (
        net.op(
            "RESHAPE",
            [net.op("SLICE", [joined, [at, 0, 0, 0, 0], [1, 1, 2, 6, 4]], wide), [1, 2, 6, 4]],
            wide,
        )
        for at in range(3)
    )
    scores = net.op("BATCH_MATMUL", [q, k], wide, adjY=True)
    shares = net.op("SOFTMAX", [scores], i8(1 / 256, -128) if is_int8 else F32, beta=0.5)
    mixed = net.op("TRANSPOSE", [net.op("BATCH_MATMUL", [shares, v], wide), [0, 2, 1, 3]], wide)
    mixed = net.op("RESHAPE", [mixed, [1, 6, 8]], wide)
    y = net.op("ADD", [x, dense(mixed, wide, 8, 8, wide)], wide)
    hidden = net.op("GELU", [dense(normalized(y), wide, 8, 16, wide)], wide)
    return net.finish(net.op("ADD", [y, dense(hidden, wide, 16, 8, wide)], wide))


@pytest.mark.parametrize("is_int8", [False, True], ids=["float32", "int8"])
def test_a_transformer_block_runs_wholly_on_aidl4_and_1_3_names_the_level(
    is_int8, hal_client, tmp_path, reference_aidl4, reference_1_3
):
    (tmp_path / "block.tflite").write_bytes(transformer_block(is_int8))
    line = f"parity block.tflite --target {reference_aidl4} --require-full --json parity.json"
    status, out, err = hal_client(line)
    assert status == 0, out + err
    report = json.loads((tmp_path / "parity.json").read_text())
    assert (report["partitions"], report["delegated"]) == (1, report["operations"])

    status, out, _ = hal_client(f"explain block.tflite --target {reference_1_3} --json why.json")
    assert status == 0
    assert out.endswith("the model needs HAL aidl2 (feature level 6)\n")
    why = json.loads((tmp_path / "why.json").read_text())
    assert why["needed_version"] == "aidl2"
    assert [(each["op"], each["cause"]) for each in why["blockers"]] == [
        ("BATCH_MATMUL", "version")
    ]


@pytest.mark.usefixtures("reference_aidl4")
def test_parity_names_a_wrong_product_in_a_transformer_block():
    driver = Mutant(fault="BATCH_MATMUL/adj_y=true/last-column")
    with device_with(driver, version="aidl4") as device:
        report = parity(load_model(transformer_block(False)), device)
    assert not report.passed
    assert [check.op for check in report.operations if check.is_wrong] == ["BATCH_MATMUL"]
