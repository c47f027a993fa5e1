"""What holds for every built-in driver, and the options that any driver can take."""

import os

import numpy as np
import pytest

from nnhal.client import ModelBuilder, connect
from nnhal.client.library.local_server import local_server
from nnhal.common import BadInput, OperandType
from nnhal.server import ReferenceDriver
from nnhal.server.drivers import load_driver
from tests.programs import hal_vts, program
from tests.server.served import hal_server

FLAGS = {"reference": (), "xnnpack": (), "torch": ("--driver-option", "device=cpu")}
NEEDS = {"reference": "numpy", "xnnpack": "ai_edge_litert", "torch": "torch"}
FILLS = ["float32_rank2", "float32_rank3", "float32_rank4", "int32_rank2"]


@pytest.fixture(scope="module", params=FLAGS)
def target(request):
    pytest.importorskip(NEEDS[request.param])
    with local_server("1.3", ["--driver", request.param, *FLAGS[request.param]]) as address:
        yield address


def test_the_fill_cases_pass(tmp_path, target):
    only = ("--version", "1.3", "--suite", "execute", "--only", f"/fill_({'|'.join(FILLS)})/")
    ran = hal_vts(tmp_path, "--target", target, *only)
    assert set(ran.outcomes().values()) == {"passed"}
    assert {result["case"] for result in ran.having("passed")} == {f"fill_{n}" for n in FILLS}


@pytest.mark.parametrize("fed", ["dims", "value", "dims value"])
@pytest.mark.parametrize("expected", [np.full((3, 3, 3), 5, "f4"), np.full((2, 2), 2, "i4")])
def test_fill_takes_either_operand_from_the_request(target, expected, fed):
    b, kind = ModelBuilder(), OperandType[expected.dtype.name.upper()]
    given = {"dims": np.int32(expected.shape), "value": np.array(expected.flat[0])}
    dims = b.input([expected.ndim], np.int32) if "dims" in fed else given["dims"]
    value = b.input([], kind) if "value" in fed else b.constant(given["value"], kind)
    with connect(target) as device:
        prepared = device.prepare(b.finish(b.fill(dims, value)))
        (output,) = prepared.execute([given[name] for name in fed.split()], "burst")
    np.testing.assert_array_equal(output, expected, strict=True)


class Optioned(ReferenceDriver):
    def __init__(self, label="", cores: int = 1, *, clock: "float" = 1):
        self.version_string = repr((label, cores, clock))


OPTIONED = f"{__name__}:Optioned"


def test_options_are_text_unless_annotated_as_numbers():
    driver = load_driver(OPTIONED, {"label": "7", "cores": "4", "clock": "1.5"})
    assert driver.version_string == "('7', 4, 1.5)"


@pytest.mark.parametrize(
    ("name", "options", "words"),
    [
        (OPTIONED, {"core": "4"}, "no option 'core'; it has label, cores, clock"),
        (OPTIONED, {"cores": "4.5"}, "option cores is '4.5', must be a whole number"),
        ("reference", {"threads": "4"}, "no option 'threads'; it has none"),
    ],
)
def test_a_wrong_option_is_named(name, options, words):
    with pytest.raises(BadInput, match=words):
        load_driver(name, options)


def test_options_come_from_flags_or_a_variable(tmp_path):
    (tmp_path / "mine.py").write_text(
        "from nnhal.server import ReferenceDriver\n"
        "class Mine(ReferenceDriver):\n"
        "    def __init__(self, **given): self.version_string = repr(given)\n"
    )
    with (
        hal_server("--driver", "mine:Mine", cwd=tmp_path, HAL_DRIVER_OPTION="a=x=y b=") as process,
        connect(process.address) as device,
    ):
        assert device.info().version_string == "{'a': 'x=y', 'b': ''}"
    program("hal-server", "--driver-option", "cpu").assert_one_error(2, "'cpu'", "KEY=VALUE")


@pytest.mark.parametrize(("variable", "threads"), [("", 1), ("2", 2)])
def test_blas_gets_one_thread_unless_the_user_says_otherwise(tmp_path, variable, threads):
    (tmp_path / "mine.py").write_text(
        "from threadpoolctl import threadpool_info\n"
        "from nnhal.server import ReferenceDriver\n"
        "class Mine(ReferenceDriver):\n"
        "    def __init__(self): self.version_string = str(threadpool_info()[0]['num_threads'])\n"
    )
    variables = {"OPENBLAS_NUM_THREADS": variable, "OMP_NUM_THREADS": "", "MKL_NUM_THREADS": ""}
    with (
        hal_server("--driver", "mine:Mine", cwd=tmp_path, **variables) as process,
        connect(process.address) as device,
    ):
        assert device.info().version_string == str(min(threads, len(os.sched_getaffinity(0))))
