import shlex
import sys

import pytest

from nnhal.client import connect
from nnhal.client.cli import hal_client as cli
from nnhal.server import Server
from nnhal.server.versions import installed_versions


@pytest.fixture(scope="session")
def reference():
    with Server() as server:
        yield server.address


@pytest.fixture(scope="session")
def devices(reference):
    with connect(reference, "1.0") as a, connect(reference, "1.1") as b, connect(reference) as c:
        yield {"1.0": a, "1.1": b, "1.2": c}


@pytest.fixture(scope="session")
def reference_1_3():
    if "1.3" not in map(str, installed_versions()):
        pytest.skip("needs HAL 1.3")
    with Server(version="1.3") as server:
        yield server.address


@pytest.fixture(scope="session")
def device_1_3(reference_1_3):
    with connect(reference_1_3) as device:
        yield device


@pytest.fixture(scope="session")
def reference_aidl4():
    if "aidl4" not in map(str, installed_versions()):
        pytest.skip("needs the AIDL HAL")
    with Server(version="aidl4") as server:
        yield server.address


@pytest.fixture(scope="session")
def device_aidl4(reference_aidl4):
    with connect(reference_aidl4) as device:
        yield device


@pytest.fixture(scope="session")
def device(devices):
    return devices["1.2"]


@pytest.fixture
def hal_client(tmp_path, monkeypatch, capsys):
    """Runs a command line in `tmp_path`. Gives the status, the output and the errors."""
    monkeypatch.chdir(tmp_path)

    def run(line):
        monkeypatch.setattr(sys, "argv", ["hal-client", *shlex.split(line)])
        with pytest.raises(SystemExit) as stopped:
            cli.main()
        return stopped.value.code, *capsys.readouterr()

    return run
