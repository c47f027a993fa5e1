import pytest

from nnhal.client import connect
from nnhal.server import Server


@pytest.fixture(scope="session")
def reference():
    with Server() as server:
        yield server.address


@pytest.fixture(scope="session")
def devices(reference):
    with connect(reference, "1.0") as a, connect(reference, "1.1") as b, connect(reference) as c:
        yield {"1.0": a, "1.1": b, "1.2": c}


@pytest.fixture(scope="session")
def device(devices):
    return devices["1.2"]
