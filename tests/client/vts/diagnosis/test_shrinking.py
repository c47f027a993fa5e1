"""Shrunk cases are small, still fail, and are fair to every legal device."""

import numpy as np
import pytest

from nnhal.client.cases import load_cases
from nnhal.client.vts.diagnosis.errors import map_of
from nnhal.client.vts.diagnosis.saving import save_numbered
from nnhal.common.support.errors import BadFile
from nnhal.server import ReferenceDriver
from tests.client.vts.diagnosis.flawed import Flawed, diagnose, with_faults
from tests.client.vts.graphs.simulated import correct_devices, verdict
from tests.sampling import sized
from tests.support import fault_of
from tools.mutants.causes import result_of


def with_saturating_pairs(use):
    """Adds the products of two neighbouring channels in 16 bits, as x86's PMADDUBSW does."""
    node, tensors = use.node, use.tensors
    x, weights = (node.argument(name, tensors) for name in ("x", "filter"))
    if x.dtype != np.int8 or x.shape[3] < 2 or node.argument("nchw", tensors):
        return None
    sums = np.zeros(use.output.shape)
    for at in range(0, x.shape[3] - 1, 2):  # Only of the first cell, which is enough to be wrong.
        pair = weights.data[:, 0, 0, at : at + 2] @ (x.data[0, 0, 0, at : at + 2].astype(int) + 128)
        sums[0, 0, 0] += pair.clip(-32768, 32767) - pair
    scales = np.array(weights.channel_quant.scales) if weights.channel_quant else weights.scale
    return np.rint(use.output.data + sums * x.scale * scales / use.output.scale).clip(-128, 127)


def test_an_overflow_of_two_terms_ends_as_a_case_of_two_terms(tmp_path):
    driver = Flawed(with_saturating_pairs, ["CONV_2D"])
    rows = sized("[0-4]/", "")
    (finding,) = diagnose(driver, rf"/sweep/conv_2d_quant8_signed_per_channel_{rows}")
    path = save_numbered(finding.smallest.failure.case, tmp_path, "CONV_2D")
    (case,) = load_cases(path)
    assert path.stat().st_size < 2048
    assert case.inputs[0].shape == (1, 1, 1, 2)
    assert "Only large products are wrong" in finding.pattern
    test = finding.failures[0].result.test
    assert result_of(driver, test, case).outcome == "failed"
    assert result_of(ReferenceDriver(), test, case).outcome == "passed"


OPERATIONS = [
    *("LOG", "ARGMAX", "RESHAPE", "DIV", "L2_NORMALIZATION", "LSTM", "QUANTIZE", "ROI_POOLING"),
    *("RESIZE_NEAREST_NEIGHBOR", "SPLIT", "AVERAGE_POOL_2D", "SOFTMAX", "TRANSPOSE_CONV_2D"),
]


@pytest.mark.parametrize("name", sized(OPERATIONS[:1], OPERATIONS))
def test_every_trial_is_passed_by_devices_with_other_legal_arithmetic(name):
    tried = []
    (finding,) = diagnose(
        with_faults(f"{name}/offset"), f"/sweep/{name.lower()}_[a-z0-9]+_[0-3]/", tried=tried
    )
    small = finding.smallest
    assert small.specimen.size < min(each.specimen.size for each in finding.failures)
    for case in [*tried[:: sized(4, 1)], small.failure.case]:
        assert fault_of(case) is None
        assert [fault for each in correct_devices(case) if (fault := verdict(case, each))] == []


def test_the_map_shows_where_the_error_lies():
    (finding,) = diagnose(with_faults("SPACE_TO_DEPTH/last-column"), "/sweep/space_to_depth_", 0)
    errors = map_of(
        max(
            (each.errors for each in finding.failures),
            key=lambda e: e.wrong.shape[e.axes["column"]],
        )
    )
    assert (errors.rows.name, errors.columns.name) == ("row", "column")
    assert errors.columns.extent > 64 >= len(errors.cells[0])
    assert all(row[-1] and not any(row[:-1]) for row in errors.cells)


def test_a_saved_case_never_replaces_another(tmp_path):
    (finding,) = diagnose(with_faults("FLOOR/offset"), "/sweep/floor_float32", 0)
    one, two = (each.case for each in finding.failures[:2])
    (tmp_path / "floor-1.jsonl").write_text("mine")
    names = [save_numbered(case, tmp_path, "FLOOR").name for case in (one, two, one)]
    assert names == ["floor-2.jsonl", "floor-3.jsonl", "floor-2.jsonl"]
    assert (tmp_path / "floor-1.jsonl").read_text() == "mine"
    with pytest.raises(BadFile, match="jsonl: cannot be made"):
        save_numbered(one, tmp_path / "floor-1.jsonl", "FLOOR")


@pytest.mark.full
def test_large_products_are_not_blamed_for_a_channel_of_zeros():
    driver = with_faults("CONV_2D/type=quant8_signed/last-channel")
    (finding,) = diagnose(driver, r"/sweep/conv_2d_quant8_signed_\d\d?/")
    assert "last channel" in finding.pattern
    assert "large products" not in finding.pattern
