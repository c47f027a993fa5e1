"""Each check has its basis in docs/checks.md, and advice is a warning in every report."""

import importlib
import re
import xml.etree.ElementTree as ElementTree

import pytest

from nnhal.client import save_cases
from nnhal.client.vts.harness.outcomes import Basis
from nnhal.common import Version
from nnhal.server import Server
from nnhal.server.versions import packages_up_to
from tests.programs import hal_vts, program
from tests.support import ROOT, named

CITED = {
    "hal": ".hal`|.aidl`",
    "vts": ".cpp`",
    "protocol": ".proto`|The same",
    "arithmetic": "bounds",
}
WARNING_TESTS = r"^1\.0/robustness/.*/repeatable$"
WORDS = "the answer differs from the first"


def documented():
    """Yields the name, version, bases and clause of each check in the tables."""
    row = re.compile(r"^\| (`.*`) \| (\d\.\d|aidl\d) \| ([a-z, ]+) \| ([^|]+) \|", re.MULTILINE)
    for names, version, bases, clause in row.findall((ROOT / "docs/checks.md").read_text()):
        for name in re.findall("`(.*?)`", names):
            yield name, version, bases.split(", "), clause


def declared():
    for version in packages_up_to(max(Version)):
        for checks in importlib.import_module(f"nnhal.client.vts.{version.package}").CHECKS:
            for check in checks.declared:
                since = str(max(version, checks.since))
                yield f"{checks.suite}/{check.name}".rstrip("/"), since, check.basis.value


def test_the_manual_lists_exactly_the_declared_checks():
    listed = [(name, version, bases[0]) for name, version, bases, _ in documented()]
    assert sorted(listed) == sorted(declared())


def test_what_aidl_withdraws_was_declared_and_is_in_the_manual():
    withdrawn = importlib.import_module("nnhal.client.vts.aidl").WITHDRAWN
    section = (ROOT / "docs/checks.md").read_text().partition("### What AIDL withdraws")[2]
    assert withdrawn <= {name for name, _, _ in declared()}
    assert withdrawn == set(re.findall(r"`([a-z]+/[a-z/-]+)`", section.partition("\n#")[0]))


def test_the_manual_cites_a_source_of_each_checks_basis():
    for name, _, bases, clause in documented():
        assert set(bases) <= set(Basis), name
        assert re.search(CITED.get(bases[0], "HAL"), clause), name
        for file in re.findall(r"`(\S+\.proto)`", clause):
            assert (ROOT / "protos/nnhal" / file).exists(), name


@pytest.fixture(scope="module")
def unrepeatable():
    with Server(version="1.0", faults=["unrepeatable"]) as server:
        yield server.address


@pytest.fixture
def folder(tmp_path):
    save_cases(tmp_path / "c.jsonl", [named("add_float32_same_shape")])
    return tmp_path


@pytest.mark.parametrize("strict", [False, True])
def test_a_warning_is_in_every_report_and_fails_only_with_strict(folder, unrepeatable, strict):
    selection = ("--target", unrepeatable, "--cases", "c.jsonl", "--only", WARNING_TESTS)
    ran = hal_vts(folder, *selection, "--junit", "r.xml", *["--strict"] * strict)
    (result,) = ran.report["results"]
    expected = (1, "failed", "advice") if strict else (0, "passed", None)
    assert (ran.status, result["outcome"], result.get("basis")) == expected
    count = len(result["warnings"])
    assert count == ran.report["warnings"] > 0
    assert WORDS in result["warnings"][0]
    assert WORDS in ran.out
    assert f"{count} warning" in ran.out.splitlines()[-1]
    junit = ElementTree.parse(folder / "r.xml")
    assert junit.find(".//property[@name='warnings']").get("value") == str(count)
    assert WORDS in junit.find(".//testcase/system-out").text
    failures = junit.iterfind(".//testcase/failure[@type]")
    assert [each.get("type") for each in failures] == ["advice"] * strict


@pytest.mark.parametrize("strict", [False, True])
def test_the_pytest_plugin_shows_a_warning(folder, unrepeatable, strict):
    plugin = ("-p", "nnhal.client.vts.pytest_plugin", "--hal-vts", "--hal-target", unrepeatable)
    selection = ("--hal-cases=c.jsonl", f"--hal-only={WARNING_TESTS}", *["--hal-strict"] * strict)
    ran = program("pytest", *plugin, *selection, cwd=folder)
    assert ran.status == strict
    assert WORDS in ran.out
    assert re.search(rf"1 {'failed' if strict else 'passed'}, \d+ warning", ran.out)
