"""The benchmark runs, checks outputs and does its sums. No test is about a real time."""

import json

import numpy as np
import pytest

from benchmarks.ratios import turns
from benchmarks.ratios.contenders import Target
from benchmarks.ratios.results import compare
from tests.programs import program
from tests.support import ROOT, needs_shared


def ratios(folder, *flags):
    report = folder / "ratios.json"
    flags = ("--rounds", 1, "--threads", 1, "--json", report, *flags)
    ran = program("python", "-m", "benchmarks.ratios", *flags, cwd=ROOT)
    assert ran.status == 0, ran.err
    rows = json.loads(report.read_text())["rows"]
    table = [line.split(" | ") for line in ran.out.splitlines() if line.startswith("| ")]
    assert [cells[0] for cells in table[1:]] == [f"| {row['work']}" for row in rows]
    assert {len(cells) for cells in table} == {8}
    return rows


def test_without_models_their_rows_are_skipped_and_the_rest_are_measured(tmp_path):
    rows = ratios(tmp_path, "--models", tmp_path, "--only", "^(?!p99|MobileNet v2 float)")
    flags = {"mobilenet": "models", "MLServer": "mlserver", "Triton": "triton", "chain": "released"}
    assert sum("ratio" in row for row in rows) == 13
    for row in rows[:-1]:
        if needed := [flag for word, flag in flags.items() if word in row["work"]]:
            assert row["outcome"] == "skipped"
            assert f"--{needed[0]}" in row["reason"]
        else:
            assert row["outcome"] in (("met", "missed") if row["target"] else ("measured",))
            assert min(row["runs"]) > 0
    assert "resident_mb" in rows[-1]


@needs_shared
@pytest.mark.full
def test_each_driver_and_its_baseline_give_the_right_scores(tmp_path):
    rows = ratios(tmp_path, "--only", "mobilenet|p99", "--torch-device", "cpu")
    assert {"ratio" in row for row in rows} == {True}


@pytest.mark.parametrize(
    ("target", "ratio", "outcome"),
    [
        (Target(4), 4, "met"),
        (Target(5), 4, "missed"),
        (Target(0.25, faster=False), 0.25, "met"),
        (Target(0.2, faster=False), 0.25, "missed"),
        (Target(), 4, "measured"),
        (Target(5, faster=False, quantile=1), 3, "met"),
        (Target(2, faster=False, quantile=1), 3, "missed"),
    ],
)
def test_a_ratio_is_of_medians_or_the_stated_quantile(target, ratio, outcome):
    result = compare([[1, 2, 24]] * 2 + [[90]], [[8], [7, 8, 8], [1]], target)
    assert (result["ratio"], result["outcome"]) == (ratio, outcome)


def test_a_machine_that_changes_speed_does_not_move_the_ratio():
    # It slows down by half in the middle of round 3, between the two turns.
    ours, baseline = [[4], [4], [6], [6], [6]], [[2], [2], [2], [3], [3]]
    result = compare(ours, baseline, Target(faster=False))
    assert (result["ratio"], result["spread"]) == (2, [2, 2])


@pytest.mark.parametrize("atol", [0, 1])
def test_a_stale_result_ends_the_run(atol):
    examples = [(x, x) for x in np.array([[0], [255]], np.uint8)]
    timers = {"cheat": turns.Timer(lambda _: examples[0][1], examples, atol)}
    with pytest.raises(turns.WrongResult, match="cheat: run 2"):
        turns.interleave(timers, 1)
