"""A check that samples cases still reaches a device that declines the whole sample."""

import pytest

from tests.programs import hal_vts

ONE_KERNEL = 'operations = ["DEPTHWISE_CONV_2D"]\ntypes = ["TENSOR_QUANT8_ASYMM", "TENSOR_INT32"]\n'


def run(folder, *arguments):
    (folder / "small.toml").write_text(ONE_KERNEL)
    return hal_vts(folder, "--profile", "small.toml", "--no-diagnose", "--jobs", 1, *arguments)


def test_a_device_with_one_kernel_gets_the_checks(tmp_path):
    outcomes = run(tmp_path, "--version", "1.3", "--only", "/any-accepted/").outcomes()
    assert len(outcomes) >= 40
    # These need a second operation, and a case with weights in a pool.
    assert {id: outcome for id, outcome in outcomes.items() if outcome != "passed"} == {
        "1.3/validation/any-accepted/model/execution-order": "unsupported",
        "1.3/robustness/any-accepted/constants-pool": "unsupported",
    }


@pytest.mark.parametrize(
    ("fault", "suite"),
    [("trusts-corrupt-cache", "cache"), ("ignores-output-dimensions", "validation")],
)
def test_its_faults_are_caught(tmp_path, fault, suite):
    ran = run(tmp_path, "--fault", fault, "--suite", suite, "--only", "/any-accepted/")
    assert "failed" in ran.outcomes().values()
