"""The litert driver with a real shared library: the example delegate, built here."""

import shutil
import subprocess

import numpy as np
import pytest

from nnhal.client import ModelBuilder
from nnhal.common import BadInput, DeviceType, Executor, GeneralFailure, validate_model
from nnhal.common.flatbuffer import TfliteWriter
from nnhal.server import Declined, ModelFile
from nnhal.server.drivers import load_driver
from tests.programs import hal_vts, program
from tests.sampling import sized
from tests.support import ROOT

pytest.importorskip("ai_edge_litert")
pytestmark = pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler, cc")
STRICT = ("-std=c11", "-Wall", "-Wextra", "-Wpedantic", "-Werror")


def build(source, library, *flags):
    subprocess.run(["cc", "-O2", "-shared", "-fPIC", *flags, source, "-o", library], check=True)
    return library


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    path = tmp_path_factory.mktemp("delegate") / "example.so"
    return build(ROOT / "examples/delegate/delegate.c", path, *STRICT)


def vts(folder, library, *arguments):
    driver = ("--driver", "litert", "--driver-option", f"delegate={library}")
    return hal_vts(folder, *driver, *arguments)


def test_the_example_passes_with_its_other_operations_unsupported(tmp_path, library):
    some = ("--version", "1.0", "--suite", "execute", "--only", "/(add|conv_2d|relu|mul)_")
    ran = vts(tmp_path, library, *sized(some, ()))
    assert ran.status == 0, ran.out + ran.err
    executed = {each["case"] for each in ran.having("passed") if "/execute/" in each["id"]}
    families = {name.partition("_")[0] for name in executed}
    assert families >= {"add", "conv", "relu"}
    assert "mul" not in families
    assert any(
        "leaves MUL to LiteRT's CPU" in each["message"] for each in ran.having("unsupported")
    )


@pytest.mark.parametrize("diagnoses", [False, pytest.param(True, marks=pytest.mark.full)])
def test_the_planted_bug_is_found_and_named(tmp_path, library, diagnoses):
    only = ["--version", "1.0", "--suite", "execute", "--op", "CONV_2D"]
    only += [] if diagnoses else ["--no-diagnose"]
    ran = vts(tmp_path, library, "--driver-option", "delegate.bug=channels", *only)
    assert ran.status == 1, ran.out + ran.err
    (cause,) = ran.report["causes"]
    assert cause["operations"] == ["CONV_2D"]
    if diagnoses:
        assert "wrong when the number of channels is not a multiple of 4" in cause["summary"]


def test_a_graph_reaches_the_delegate_whole(library, monkeypatch):
    b, random = ModelBuilder(), np.random.default_rng(0)
    x, (filter, image) = b.input((1, 4, 4, 2)), random.normal(size=(2, 2, 4, 4, 2)).astype("f4")
    inner = b.relu(b.conv_2d(x, filter, np.float32([1, 2]), padding="same"))
    model = validate_model(b.finish(b.add(inner, x)))
    driver, files = load_driver("litert", {"delegate": str(library)}), []
    compile = driver.compile
    monkeypatch.setattr(driver, "compile", lambda file: files.append(file) or compile(file))
    (result,), (expected,) = (e.run([image[:1]]) for e in (driver.prepare(model), Executor(model)))
    np.testing.assert_allclose(result, expected, atol=1e-4)
    assert (len(files), driver.type) == (1, DeviceType.ACCELERATOR)


@pytest.mark.parametrize("names", ["ABS RELU", "RELU ABS", "RELU ABS RELU"])
def test_an_operator_that_is_left_is_found_anywhere(library, names):
    writer = TfliteWriter()
    tensors = [[writer.tensor([2])] for _ in range(len(names.split()) + 1)]
    for name, x, y in zip(names.split(), tensors, tensors[1:], strict=False):
        writer.operator(name, x, y)
    file = ModelFile(writer.finish(tensors[0], tensors[-1]), (), (), relaxed=False)
    with pytest.raises(Declined, match="leaves ABS"):
        load_driver("litert", {"delegate": str(library)}).compile(file)


def test_what_the_delegate_leaves_is_never_run(library):
    b = ModelBuilder()
    model = validate_model(b.finish(b.abs(b.relu(b.input((2,))))))
    with pytest.raises(GeneralFailure, match="leaves ABS"):
        load_driver("litert", {"delegate": str(library)}).prepare(model)


def test_the_version_follows_the_library_and_its_options(library):
    plain = {"delegate": str(library)}
    drivers = [
        load_driver("litert", o) for o in (plain, plain, plain | {"delegate.bug": "channels"})
    ]
    assert drivers[0].version_string == drivers[1].version_string != drivers[2].version_string


def test_a_library_that_cannot_be_used_is_explained(tmp_path, library):
    content = library.read_bytes()
    (tmp_path / "hexagon.so").write_bytes(content[:18] + bytes([164, 0]) + content[20:])
    (tmp_path / "half.so").write_bytes(content[:3000])
    (tmp_path / "text.so").write_text("This is not a library, though its name says so.\n" * 3)
    (tmp_path / "plain.c").write_text("int answer;")
    (tmp_path / "needy.c").write_text("int missing(void); int f(void) { return missing(); }")
    for name in ("plain", "needy"):
        build(tmp_path / f"{name}.c", tmp_path / f"{name}.so")
    faults = {
        "absent.so": "cannot be loaded: .*No such file",
        ".": "cannot be loaded: .*Is a directory",
        "hexagon.so": "is for Hexagon, but this Python is for ",
        "half.so": f"is cut short: it has 3000 of {len(content)} bytes",
        "text.so": "cannot be loaded: invalid ELF header",
        "plain.so": "is no external delegate: it does not export tflite_plugin_create_delegate",
        "needy.so": "cannot be loaded: undefined symbol: missing",
    }
    for name, words in faults.items():
        with pytest.raises(BadInput, match=words):
            load_driver("litert", {"delegate": str(tmp_path / name)})


def test_a_bare_name_is_looked_for_on_the_library_path():
    with pytest.raises(BadInput, match="does not export"):
        load_driver("litert", {"delegate": "libm.so.6"})


def test_refused_options_stop_the_server_with_the_delegates_words(library):
    options = (f"--driver-option=delegate={library.name}", "--driver-option=delegate.speed=11")
    ran = program("hal-server", "--driver", "litert", *options, cwd=library.parent)
    ran.assert_one_error(2, "example.so", "speed=11", "the only option is bug=channels")
