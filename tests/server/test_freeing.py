"""What a client releases is freed at once, with the collector of reference cycles turned off."""

import weakref

import numpy as np
import pytest

from nnhal.client import connect
from nnhal.common import GeneralFailure, HalError
from nnhal.server import ReferenceDriver, Server
from nnhal.server.versions import installed_versions
from tests.programs import hal_vts
from tests.sampling import sized
from tests.server.served import adder, eventually, held, no_collector
from tests.support import built_in_cases, up_to_installed


class Watching(ReferenceDriver):
    def __init__(self):
        self.alive = weakref.WeakSet()

    def prepare(self, model):
        executable = super().prepare(model)
        self.alive |= {executable, model, *model.referenced}
        return executable


@pytest.fixture
def driver():
    return Watching()


@pytest.fixture
def server(driver, request):
    version = getattr(request, "param", installed_versions()[-1])
    with Server(driver, version) as server, no_collector():
        yield server


def test_a_released_model_is_freed_whatever_its_operations(server, driver):
    cases = up_to_installed(built_in_cases())
    kinds = {frozenset(o.type for o in case.model.operations): case for case in cases}
    with connect(server.address) as device:
        for case in [case for case in kinds.values() if not case.expect_failure]:
            device.declined(case.model)
            with device.prepare(case.model) as prepared:
                assert driver.alive
                for _ in range(2):
                    prepared.execute(case.inputs)
            eventually(lambda: set(held(server)) == {"sessions"})
            assert not driver.alive, case.name


@pytest.mark.parametrize("error", [GeneralFailure, ValueError])
@pytest.mark.parametrize("mode", ["sync", "async", "stream_burst", "local_burst", "fenced"])
def test_a_model_whose_execution_failed_is_freed(caplog, error, mode):
    class Failing(ReferenceDriver):
        def prepare(self, model):
            return self

        def run(self, inputs):
            raise error("it broke")

    caplog.set_level("CRITICAL", "nnhal.server")  # pytest would keep the traceback.
    with Server(Failing(), "1.3") as server, no_collector(), connect(server.address) as device:
        with device.prepare(adder()) as prepared, pytest.raises(HalError, match="it broke"):
            prepared.execute([np.ones(4)], mode)
        eventually(lambda: set(held(server)) == {"sessions"})


@pytest.mark.parametrize("server", sized(["1.3"], ["1.3", "aidl4"]), indirect=True)
def test_every_kind_of_check_leaves_nothing_behind(server, driver, tmp_path):
    only = r"^[^/]*/(?!execute|dynamic-shape|random|validation|burst|fenced)|/(add|while)_"
    selection = ("--version", server.version, "--compat", "1.3", "--only", only, "--shard", "1/4")
    ran = hal_vts(tmp_path, "--target", server.address, *selection)
    assert ran.status == 0, ran.out + ran.err
    assert len({result["id"].split("/")[1] for result in ran.having("passed")}) >= 10
    eventually(lambda: not held(server))
    assert not driver.alive
