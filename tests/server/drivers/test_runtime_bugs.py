"""Each case in examples/bugs is right, and shows a bug of the runtime itself."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from nnhal.client.cases import load_cases
from nnhal.client.cases.compare import mismatch
from nnhal.client.vts.harness.rules import Rules
from nnhal.common import validate_model
from nnhal.server import RuntimeDriver
from tests.server.drivers.conformance import outcome_of
from tests.server.drivers.runtimes import driver_of
from tests.support import ROOT, fault_of

BUGS = ROOT / "examples/bugs"
FILES = sorted(BUGS.glob("*/*.jsonl"))
PAGE = (ROOT / "docs/runtimes.md").read_text()
each_bug = pytest.mark.parametrize(
    "path", FILES, ids=lambda path: f"{path.parent.name}/{path.stem}"
)


def test_the_page_lists_exactly_these_cases():
    linked = re.findall(r"\(\.\./(examples/bugs/\S+\.jsonl)\)", PAGE)
    assert sorted(ROOT / link for link in linked) == FILES != []


@pytest.mark.parametrize("path", sorted(BUGS.glob("*/known-failures.txt")), ids=str)
def test_the_known_failures_can_be_read(path):
    assert Rules(path).rules


@each_bug
def test_the_reference_and_another_runtime_pass_the_case(path):
    """LiteRT's kernels get the very file that OpenVINO and the GPU do."""
    (case,) = load_cases(path)
    assert fault_of(case) is None
    witness = "onnxruntime" if path.parent.name == "litert" else "litert"
    assert outcome_of(driver_of(witness), case) == ("passed", None)


class Recorder(RuntimeDriver):
    def compile(self, file):
        self.file = file


@pytest.mark.full
@each_bug
def test_the_runtime_alone_gets_it_wrong(path, tmp_path, monkeypatch):
    runtime, (case,), recorder = path.parent.name, load_cases(path), Recorder()
    driver = driver_of(runtime)
    if (release := re.search(r"\((.*?),", driver.version_string)[1]) not in PAGE:
        pytest.skip(f"the page is not about {release}")
    recorder.format = driver.format
    recorder.prepare(validate_model(case.model))
    if path.stem == "pairs_saturate":
        monkeypatch.setenv("ONEDNN_MAX_CPU_ISA", "AVX2")
    model, inputs, outputs = (tmp_path / name for name in (f"m.{driver.format}", "i.npz", "o.npz"))
    model.write_bytes(recorder.file.content)
    np.savez(inputs, *case.inputs)
    script = Path(__file__).with_name("alone.py")
    command = [sys.executable, "-P", script, runtime, model, inputs, outputs]
    done = subprocess.run(command, capture_output=True, text=True, timeout=600)
    if path.stem.endswith("_crashes"):
        assert done.returncode < 0, done.stderr
        return
    if path.stem.endswith("_fails"):  # It takes each operation, but not the graph.
        assert "While validating node" in done.stderr
        return
    assert done.returncode == 0, done.stderr
    results = zip(np.load(outputs).values(), case.outputs, strict=True)
    if not mismatch(case, [result.reshape(each.values.shape) for result, each in results]):
        pytest.skip("this processor's kernels do not have the bug")
