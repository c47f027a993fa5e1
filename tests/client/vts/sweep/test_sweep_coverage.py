"""The reports say which values and pairs a device ran, and which it declined."""

import re

from nnhal.client.vts.harness.checks import Target, Test
from nnhal.client.vts.harness.expectations import Expectations
from nnhal.client.vts.harness.outcomes import Basis, Outcome
from nnhal.client.vts.harness.results import Result
from nnhal.client.vts.sweep import Row, RowCheck, coverage_line, coverage_of, swept_operations
from nnhal.common.model.enums import Version
from nnhal.common.model.replies import Mode
from tests.programs import hal_vts

FLOOR = next(op for op in swept_operations() if op.name == "FLOOR")


def result(outcome, **values):
    check = RowCheck("floor", Row(FLOOR, values), 0, Mode.ASYNC)
    test = Test(Target(Version.V1_0, Version.V1_0), "sweep", Basis.ARITHMETIC, "floor", "", check)
    return Result(test, outcome)


def test_a_value_or_pair_is_declined_only_if_no_test_ran_it():
    coverage = coverage_of(
        [
            result(Outcome.PASSED, type="float32", rank=1),
            result(Outcome.FAILED, type="float16", rank=2),
            result(Outcome.UNSUPPORTED, type="float32", rank=2),
            result(Outcome.UNSUPPORTED, type="float32", rank=4),
            result(Outcome.SKIPPED, type="relaxed", rank=3),
        ]
    )
    assert coverage["FLOOR"].as_json() == {
        "ran": {"type": ["float32", "float16"], "rank": [1, 2]},
        "declined": {"rank": [4]},
        "pairs": {"ran": 2, "declined": 2, "gaps": {"type=float32": ["rank=2"]}},
    }
    assert coverage_line(coverage) == (
        "the sweep ran 1 of 1 operations, 4 of 5 property values and 2 of 4 pairs"
    )


def test_a_required_test_that_is_declined_does_not_count_as_run(tmp_path):
    (rules := tmp_path / "rules.txt").write_text(".*\n")
    failed = Expectations(rules, None, False).apply(result(Outcome.UNSUPPORTED, type="float32"))
    assert failed.outcome is Outcome.FAILED
    assert coverage_of([failed])["FLOOR"].declined == {"type": ["float32"]}


def test_the_reports_show_what_a_small_device_declines(tmp_path):
    only = "/(reshape|floor)_"
    ran = hal_vts(tmp_path, "--profile", "dsp", "--suite", "sweep", "--only", only, "--html=r.html")
    page = (tmp_path / "r.html").read_text()
    assert '<th>type</th><td><span class="tag passed">quant8</span> <span class="tag uns' in page
    assert "Declined in every case</summary><p>FLOOR</p>" in page
    assert ran.status == 0, ran.out + ran.err
    assert set(coverage := ran.report["coverage"]) == {"FLOOR", "RESHAPE"}
    assert coverage["FLOOR"]["ran"] == {}
    assert coverage["RESHAPE"]["ran"]["type"] == ["quant8"]
    assert "float32" in coverage["RESHAPE"]["declined"]["type"]
    assert 3 in coverage["RESHAPE"]["declined"]["rank"]
    assert re.search(r"the sweep ran 1 of 2 operations, \d+ of \d+ property values", ran.out)
