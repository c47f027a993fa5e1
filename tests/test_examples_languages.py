"""The very commands of docs/other-languages.md, against a real server."""

import shutil
import subprocess
from pathlib import Path

import pytest

from nnhal.server import ReferenceDriver, Server
from nnhal.server.profiles import load_profile
from tests.pages import blocks
from tests.programs import program
from tests.support import ROOT

PAGE = "other-languages.md"


def run_section(section, address, folder):
    """Its output, with each run of white space as one space."""
    script = "".join(blocks(PAGE, "sh", section)).replace("127.0.0.1:50051", address)
    done = subprocess.run(
        ["sh", "-e", "-c", script], cwd=folder, capture_output=True, text=True, timeout=300
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return " ".join(done.stdout.split())


@pytest.mark.skipif(not shutil.which("grpcurl"), reason="needs grpcurl on PATH")
def test_grpcurl_adds_with_reflection_alone(tmp_path):
    with Server() as server:
        printed = run_section("grpcurl", server.address, tmp_path)
    assert "nnhal.v1_2.IPreparedModel" in printed
    assert printed.endswith('11 22 33 44 { "status": "NONE", "message": "" }')


@pytest.mark.skipif(
    not (
        shutil.which("node")
        and shutil.which("npm")
        and (ROOT / "examples/node/node_modules").is_dir()
    ),
    reason="needs node and npm on PATH, and `npm install` in examples/node",
)
def test_node_adds_with_the_protos_alone(tmp_path, monkeypatch):
    monkeypatch.setenv("npm_config_offline", "true")
    for folder in ("protos", "examples/node"):
        shutil.copytree(ROOT / folder, tmp_path / folder, symlinks=True)
    with Server() as server:
        assert run_section("Node", server.address, tmp_path).endswith("11 22 33 44")
    with Server(load_profile("npu").apply(ReferenceDriver())) as server:
        node = Path(shutil.which("node"))
        ran = program(
            node.name, "examples/node/add.js", server.address, cwd=tmp_path, bin=node.parent
        )
    ran.assert_one_error(1, "INVALID_ARGUMENT", "is TENSOR_FLOAT32")
