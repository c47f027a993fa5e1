"""Real programs under hal-client exec, and the building of the library."""

import json
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from nnhal.client import load_cases
from nnhal.client.ndk.build import library_path
from nnhal.common import BadInput
from nnhal.server import Server
from tests.programs import BIN, program
from tests.server.served import hal_server
from tests.support import ROOT

# Threads race for the first call, which must leave the process as the program has set it up.
RACE = r"""
#include <android/NeuralNetworks.h>
#include <locale.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
static void *count(void *into) { ANeuralNetworks_getDeviceCount(into); return NULL; }
int main(void) {
  pthread_t threads[4];
  uint32_t counts[4] = {0};
  signal(SIGINT, SIG_DFL);
  for (int i = 0; i < 4; i++) pthread_create(&threads[i], NULL, count, &counts[i]);
  for (int i = 0; i < 4; i++) pthread_join(threads[i], NULL);
  printf("%u ", counts[0] + counts[1] + counts[2] + counts[3]);
  printf("%d %s ", signal(SIGINT, SIG_DFL) == SIG_DFL, setlocale(LC_CTYPE, NULL));
  printf("%d", ANeuralNetworksModel_create(NULL));
}
"""
# Python runs this as it starts: a kernel that goes on until the program is ending.
LATE_KERNEL = """
import os, threading, time
from nnhal.client.ndk.shutdown import KERNELS
def kernel():
    with KERNELS.running():
        while not KERNELS._stopper:
            time.sleep(0.01)
        os.write(2, b"the kernel has ended")
threading.Thread(target=kernel).start()
"""


def compiled(source, library, folder):
    flags = ["-Wall", "-Werror", f"-I{library.parent}", f"-L{library.parent}", "-pthread"]
    subprocess.run(["cc", source, *flags, "-lneuralnetworks", "-o", folder / "a"], check=True)
    return folder / "a"


@pytest.fixture(scope="module")
def example(library, tmp_path_factory):
    return compiled(ROOT / "examples/ndk/add.c", library, tmp_path_factory.mktemp("example"))


def test_the_example_is_recorded_and_its_wrong_device_found(example, tmp_path):
    with Server(faults=["nan-output"]) as server:
        options = ("--target", server.address, "--record", "cases", "--check")
        ran = program("hal-client", "exec", *options, "--", example, cwd=tmp_path)
    assert (ran.status, ran.out) == (1, "nnhal-reference: 11 22 33 nan\n")
    assert "the first wrong operation is 0 (ADD)" in ran.err
    (case,) = load_cases(tmp_path / "cases")
    assert case.outputs[0].values.tolist() == [11, 22, 33, 44]


def test_a_device_that_ran_nothing_does_not_pass_the_check(library):
    with Server() as server:
        ran = program("hal-client", "exec", "--target", server.address, "--check", "true")
    assert ran.status == 1
    assert "no execution ran on a device" in ran.err


@pytest.mark.full
def test_a_driver_lives_as_long_as_the_program(example):
    ran = program("hal-client", "exec", "--profile", "gpu", "--check", example)
    assert (ran.status, ran.out) == (0, "nnhal-gpu: 11 22 33 44\n")
    assert ran.err == "hal-client: executions checked: 1 right, 0 wrong\n"


def test_a_c_program_needs_only_the_library(library, tmp_path):
    (tmp_path / "race.c").write_text(RACE)
    environment = {"LD_LIBRARY_PATH": library.parent, "LC_ALL": "C.UTF-8"}
    ran = program(compiled(tmp_path / "race.c", library, tmp_path), env=environment)
    assert (ran.status, ran.out) == (0, "4 1 C 3")
    assert ran.err.endswith("ANeuralNetworksModel_create: UNEXPECTED_NULL: model is null\n")


@pytest.fixture(scope="module")
def survivor(library, tmp_path_factory):
    source = Path(__file__).with_name("survivor.c")
    return compiled(source, library, tmp_path_factory.mktemp("survivor"))


def test_a_forked_child_goes_on_with_the_reference(library, survivor):
    ran = program(survivor, env={"LD_LIBRARY_PATH": library.parent}, input=b"")
    assert (ran.status, ran.out, ran.err) == (0, "0 0 0\n0\n", "")


def test_a_c_program_ends_after_its_kernels(library, example, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(LATE_KERNEL)
    ran = program(example, env={"LD_LIBRARY_PATH": library.parent, "PYTHONPATH": tmp_path})
    assert (ran.status, ran.err) == (0, "the kernel has ended")


def test_a_program_outlives_a_fork_and_its_device(library, survivor):
    with hal_server("--version", "1.3") as server:
        environment = {"LD_LIBRARY_PATH": library.parent, "NNHAL_TARGETS": server.address}
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        with subprocess.Popen(survivor, env=environment, text=True, **pipes) as process:
            after_fork = process.stdout.readline()
            server.kill()
            server.wait()
            after_death, log = process.communicate()
    assert (after_fork, after_death, process.returncode) == ("14 0 0\n", "14\n", 0), log
    assert "a forked child cannot use the devices" in log


def test_exec_passes_a_signal_on_and_gives_the_programs_status(library):
    script = 'trap "exit 7" TERM; echo "$LD_LIBRARY_PATH" "$1"; '
    script += "for i in $(seq 600); do sleep .1; done"
    command = [BIN / "hal-client", "exec", "sh", "-c", script, "sh", "--check"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        folders, argument = process.stdout.readline().split()
        process.send_signal(signal.SIGTERM)
    assert (folders.split(":")[0], argument) == (str(library.parent), "--check")
    assert process.returncode == 7


@pytest.mark.full
@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        (["./nothing"], 2, "./nothing cannot be run: No such file"),
        (["--target", "unix:none.sock", "true"], 3, "none.sock"),
        (["--driver", "none", "true"], 2, "no driver is named 'none'"),
        (["--record", "/dev/null/cases", "true"], 2, "cannot be written"),
    ],
)
def test_exec_refuses_before_the_program_starts(library, tmp_path, arguments, status, words):
    program("hal-client", "exec", *arguments, cwd=tmp_path).assert_one_error(status, words)


def test_the_library_is_compiled_once(library, monkeypatch, tmp_path):
    monkeypatch.setenv("CC", "no-such-compiler")
    assert library_path() == library
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    with pytest.raises(BadInput, match=r"no-such-compiler does not run.*install a C compiler"):
        library_path()


@pytest.mark.full
@pytest.mark.parametrize("fault", [None, "no-bias"])
def test_hal_vts_judges_the_device_behind_the_library(library, tmp_path, fault):
    suite = [BIN / "hal-vts", "--driver", "nnapi", "--quick", "--shard", "1/8", "--no-diagnose"]
    behind = ["--fault", fault] if fault else []
    ran = program("hal-client", "exec", *behind, "--", *suite, "--json", "out", cwd=tmp_path)
    outcomes = [each["outcome"] for each in json.loads((tmp_path / "out").read_text())["results"]]
    assert outcomes.count("passed") > 100
    assert (ran.status, "failed" in outcomes) == ((1, True) if fault else (0, False)), ran.out


@pytest.mark.full
def test_a_mobilenet_v2_from_pytorch_agrees_with_eager_pytorch(library):
    pytest.importorskip("torch")
    ran = program("hal-client", "exec", "--", sys.executable, ROOT / "examples/ndk/mobilenet.py")
    assert ran.status == 0, ran.err
    assert float(ran.out.split()[-1]) < 1e-4
