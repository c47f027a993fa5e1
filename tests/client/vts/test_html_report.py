"""The HTML report's causes, its matrix and its long lists."""

import os
import re
import shutil
import subprocess
from dataclasses import replace

import pytest

from nnhal.client.vts.harness.cause import Cause, ErrorMap, MapAxis
from nnhal.client.vts.harness.checks import Target, Test
from nnhal.client.vts.harness.outcomes import Basis, Outcome
from nnhal.client.vts.harness.results import Result, Run
from nnhal.client.vts.reports.html import html_of
from nnhal.common import Version
from tests.support import built_in_cases

TARGET = Target(Version.V1_0, Version.V1_0)
MARKUP = "<img src=x>\t&amp;"
CAUSE = Cause("wrong", ["ADD"], "ADD: wrong at times", ["1.0/execute/t0"], "hal-vts --cases f", "")


def result(name, outcome=Outcome.FAILED, message="", operation=None):
    cases = (
        c for c in built_in_cases() if [o.type.name for o in c.model.operations] == [operation]
    )
    case = next(cases) if operation else None
    return Result(Test(TARGET, "execute", Basis.HAL, name, "", print, case), outcome, message)


def page_of(results, causes=()):
    return html_of(Run("a-device", "here", [TARGET], "hal-vts", results, causes=list(causes)))


def test_the_causes_come_first_and_stay_text():
    cause = replace(CAUSE, summary=MARKUP, message=f"one\n{MARKUP}", condition=[MARKUP])
    cause = replace(cause, details=[MARKUP], rerun=MARKUP)
    page = page_of([result("t0")], [CAUSE, cause])
    assert re.findall("<h2>(.*?)</h2>", page) == ["2 causes", "Totals", "Failed tests"]
    assert "<img" not in page
    assert page.count(r"&lt;img src=x&gt;\t&amp;amp;") == 5


def test_the_picture_marks_the_wrong_cells():
    cells = [[0, 0, 100], [10, 20, 100]]
    errors = ErrorMap([1, 2, 3, 8], MapAxis("height", 2), MapAxis("width", 3), cells)
    page = page_of([result("t0")], [replace(CAUSE, error_map=errors)])
    paths = dict(re.findall('<path opacity="(.*?)" d="(.*?)"', page))
    assert paths == {"1.0": "M2 0h1v1h-1zM2 1h1v1h-1z", "0.4": "M0 1h2v1h-2z"}
    assert "&darr; height (2)" in page
    assert "&rarr; width (3)" in page


def test_the_matrix_folds_away_what_is_wholly_declined():
    outcomes = {"ADD": Outcome.PASSED, "MUL": Outcome.UNSUPPORTED, "TANH": Outcome.FAILED}
    page = page_of([result(name, outcome, "", name) for name, outcome in outcomes.items()])
    shown, folded = page.split("1 operation that the device declines in every case")
    assert re.findall("<tr><th>([A-Z]+)</th>", shown) == ["ADD", "TANH"]
    assert re.findall("<tr><th>([A-Z]+)</th>", folded) == ["MUL"]


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
def test_a_browser_builds_only_the_first_of_many_failures(tmp_path):
    page = tmp_path / "report.html"
    page.write_text(page_of([result(f"t{n}", message=MARKUP) for n in range(5000)], [CAUSE]))
    flags = "--headless --disable-gpu --no-first-run --disable-background-networking"
    flags += " --disable-component-update --disable-sync" + " --no-sandbox" * (os.geteuid() == 0)
    command = ["chromium", *flags.split(), f"--user-data-dir={tmp_path}/user", "--dump-dom", page]
    dom = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stdout
    items = re.findall("<li><b>(.*?)</b>.*?<div>(.*?)</div><code>(.*?)</code>", dom)
    assert len(items) == 100
    assert items[1] == (
        "1.0/execute/t1",
        r"&lt;img src=x&gt;\t&amp;amp;",
        "hal-vts --only '^1\\.0/execute/t1$'",
    )
    assert "5,000 of 5,000" in dom
