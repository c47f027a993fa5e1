"""Every legal way to multiply matrices stays within the bounds of the cases that have a product."""

import functools

import pytest

from nnhal.client.cases.compare import mismatch
from nnhal.client.vts.graphs.patterns import wiring_tests
from nnhal.client.vts.sweep import case_of, rows_of
from nnhal.common import OperationType, Version, validate_model
from nnhal.common.operations.definitions import DEFINITIONS
from nnhal.server import Server
from tests.sampling import sized
from tests.support import built_in_cases, run

QUIRKS = [
    ["sequential-sums", "float-requantization", "relaxed-float16-sums", "gpu-functions"],
    ["reversed-sums", "single-rounding", "flushed-denormals"],
    ["pairwise-sums"],
    ["fused-multiply-add"],
]


@functools.cache
def cases():
    rows = [*rows_of(DEFINITIONS[OperationType.BATCH_MATMUL]).values()][:: sized(9, 1)]
    wired = [each.case(0) for each in wiring_tests(Version.AIDL2, True)][:: sized(9, 1)]
    stored = [c for c in built_in_cases() if c.version is Version.AIDL2 and not c.expect_failure]
    return [*(case_of(row, 0) for row in rows), *wired, *stored]


@pytest.mark.parametrize("quirks", QUIRKS, ids=lambda quirks: quirks[0])
def test_other_results_pass(quirks):
    with Server(quirks=quirks) as server:
        driver = server._host.device.driver
        results = {c: driver.prepare(validate_model(c.model)).run(c.inputs) for c in cases()}
    assert {c.name: why for c, got in results.items() if (why := mismatch(c, got))} == {}
    assert any((got[0] != run(case)[0]).any() for case, got in results.items())
