"""What the server's tests share: small models, a driver that can be held, and real processes."""

import functools
import gc
import subprocess
import sys
import threading
import time
from contextlib import contextmanager

import grpc
import numpy as np
from google.protobuf import descriptor_pool
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)

from nnhal.client import ModelBuilder
from nnhal.client.library.local_server import server_environment
from nnhal.server import ReferenceDriver, Server
from nnhal.server.versions import installed_versions
from nnhal.server.wrappers import Runs

MIB = 1 << 20
# The newest HIDL and AIDL versions, whose servers have every installed method between them.
NEWEST = list({bool(version.aidl): version for version in installed_versions()}.values())


@functools.cache
def hal_methods(version):
    """Every method that a server of `version` has, from the descriptors of the services."""
    with Server(version=version) as server, grpc.insecure_channel(server.address) as channel:
        services = ProtoReflectionDescriptorDatabase(channel).get_services()
    found = map(descriptor_pool.Default().FindServiceByName, services)
    return [f"/{s.full_name}/{m.name}" for s in found if "nnhal" in s.full_name for m in s.methods]


def adder(size=4):
    """Adds 0, 1, 2 and so on to its input."""
    builder = ModelBuilder()
    return builder.finish(builder.add(builder.input((size,)), np.arange(size, dtype=np.float32)))


def check_adder(prepared, size=4, mode=None):
    (output,) = prepared.execute([np.full(size, 2, np.float32)], mode)
    np.testing.assert_array_equal(output, np.arange(size) + 2)


def check_serves(device):
    with device.prepare(adder()) as prepared:
        check_adder(prepared)


def eventually(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never came about"
        time.sleep(0.01)


def held(server):
    """What the server's clients still hold."""
    return {name: amount for name, amount in server.usage().items() if amount}


@contextmanager
def no_collector():
    """Turns off the collector of reference cycles, so that only what has none is freed."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


class HeldDriver(ReferenceDriver):
    """Its executions wait for `go`."""

    def __init__(self):
        self.started, self.go = threading.Event(), threading.Event()

    def prepare(self, model):
        executable = super().prepare(model)

        def run(inputs):
            self.started.set()
            assert self.go.wait(60)
            return executable.run(inputs)

        return Runs(run)


_PROGRAMS = {
    "server": "nnhal.server.cli",
    "client": "nnhal.client.cli.hal_client",
    "client.vts": "nnhal.client.cli.hal_vts",
}


def _command(module, words):
    return [sys.executable, "-c", f"from {_PROGRAMS[module]} import main; main()", *map(str, words)]


def run_cli(module, *words, **variables):
    """`module` is "server", "client" or "client.vts"."""
    env = server_environment() | variables
    return subprocess.run(
        _command(module, words), env=env, capture_output=True, text=True, timeout=120
    )


@contextmanager
def hal_server(*flags, cwd=None, before=None, **variables):
    """A process, with the line that it printed as `ready` and its `address`."""
    env = server_environment() | {"HAL_LISTEN": "127.0.0.1:0"} | variables
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    command = [*(before or ()), *_command("server", flags)]
    with subprocess.Popen(command, env=env, cwd=cwd, text=True, **pipes) as process:
        try:
            process.ready = process.stdout.readline()
            assert "listening on " in process.ready, process.stderr.read()
            process.address = process.ready.rpartition("listening on ")[2].strip()
            yield process
        finally:
            process.kill()
