"""The example driver, the walk in docs/drivers.md, and the ways to load a driver."""

import os
import shlex
import subprocess

import numpy as np
import pytest

from examples.simple_driver import SimpleDriver, SimpleExecutable
from nnhal.client import ModelBuilder, connect
from nnhal.client.library.local_server import local_server
from nnhal.common import DeviceUnavailable, GeneralFailure
from nnhal.server import Server
from tests.pages import blocks
from tests.programs import hal_vts, program
from tests.support import ROOT

EXAMPLE = (ROOT / "examples/simple_driver.py").read_text()
WALK = "From the example to a passing run"


def test_the_example_is_short():
    assert len(EXAMPLE.splitlines()) < 60


@pytest.mark.parametrize(
    ("kernel", "status", "outcome"),
    [(None, 0, "unsupported"), ("np.floor", 0, "passed"), ("np.trunc", 1, "failed")],
)
def test_the_walk_ends_as_the_page_says(kernel, status, outcome, tmp_path, monkeypatch):
    copy, serve, test = "".join(blocks("drivers.md", "sh", WALK)).splitlines()
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)
    subprocess.run(shlex.split(copy), check=True)
    if kernel:
        (line,) = blocks("drivers.md", "python", WALK)
        mine, start = tmp_path / "my_driver.py", "KERNELS = {\n"
        mine.write_text(mine.read_text().replace(start, start + line.replace("np.floor", kernel)))
    with local_server(flags=shlex.split(serve.replace(":50051", ":0"))[1:]) as target:
        ran = hal_vts(tmp_path, *shlex.split(test.replace("127.0.0.1:50051", target))[1:])
    assert ran.status == status, ran.out
    floors = {o for id, o in ran.outcomes().items() if id.startswith("1.0/execute/floor")}
    assert floors == {outcome}
    assert any("/execute/add" in each["id"] for each in ran.having("passed"))


def test_an_entry_point_names_a_driver_and_others_are_not_imported(tmp_path, monkeypatch):
    (tmp_path / "my_driver.py").write_text(EXAMPLE)
    (info := tmp_path / "mine-1.dist-info").mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: mine\nVersion: 1\n")
    entries = "[nnhal.drivers]\nmine = my_driver:SimpleDriver\nbroken = absent:Driver\n"
    (info / "entry_points.txt").write_text(entries)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    with local_server(flags=["--driver", "mine"]) as target, connect(target) as device:
        assert device.info().name == "example-simple"
    ran = program("hal-server", "--listen", "127.0.0.1:0", "--driver", "mien", timeout=60)
    ran.assert_one_error(2, "no driver is named 'mien'", "use broken, ", "did you mean mine?")


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("\n1 / 0", ["ZeroDivisionError", "bad.py:2)"]),
        ("def (", ["SyntaxError", "bad.py, line 1"]),
        ("raise SystemExit(0)", ["did not load: SystemExit"]),
        ("from nnhal.common import Driver as Mine", ["abstract", "prepare"]),
        ("Mine = dict", ["is a dict, not a nnhal.common.Driver"]),
        (f"{EXAMPLE}\nclass Mine(SimpleDriver): type = 'gpu'", ["type is 'gpu'", "DeviceType"]),
    ],
    ids=["raises", "syntax", "exits", "abstract", "not-a-driver", "bad-attribute"],
)
def test_a_driver_that_cannot_load_gets_one_line(source, words, tmp_path):
    (tmp_path / "bad.py").write_text(source)
    flags = ["--listen", "127.0.0.1:0", "--driver", "bad:Mine"]
    program("hal-server", *flags, cwd=tmp_path, timeout=60).assert_one_error(2, *words)


@pytest.mark.parametrize(
    ("owner", "method"),
    [(SimpleDriver, "why_unsupported"), (SimpleDriver, "prepare"), (SimpleExecutable, "run")],
)
def test_an_exception_is_a_general_failure_with_a_logged_traceback(
    owner, method, monkeypatch, caplog
):
    builder, errors = ModelBuilder(), [KeyError("register 7"), DeviceUnavailable("too hot")]
    model = builder.finish(builder.relu(builder.input((2,))))

    def simulator_bug(*arguments):
        raise errors.pop(0)

    with Server(SimpleDriver()) as server, connect(server.address) as device:
        with monkeypatch.context() as patch:
            patch.setattr(owner, method, simulator_bug)
            for expected in (GeneralFailure, DeviceUnavailable):
                with pytest.raises(expected):
                    device.prepare(model).execute([[-1, 2]])
        assert np.array_equal(device.prepare(model).execute([[-1, 2]])[0], [0, 2])
    assert caplog.text.count("in simulator_bug") == 1
    assert "KeyError: 'register 7'" in caplog.text
