"""The comparisons. The rows of a group share servers, and their contenders take turns."""

import functools
import importlib.util
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from benchmarks.ratios import echo, mlserver_peer
from benchmarks.ratios.in_process import (
    eager_timer,
    litert,
    litert_timer,
    onnxruntime_timer,
    openvino_timer,
)
from benchmarks.ratios.turns import Skipped, Timer, in_own_process
from nnhal.client import ModelBuilder, connect
from nnhal.client.cases import Tolerance
from nnhal.client.cases.compare import values_mismatch
from nnhal.client.tflite import load_model
from nnhal.client.tflite.convert import convert
from nnhal.common import Version
from nnhal.hal_v1_0.stubs.device_pb2 import GetStatusReply

FLOAT_MOBILENET, QUANTIZED_MOBILENET = "mobilenet_v1_0.25_224_float", "mobilenet_v2_1.0_224_uint8"
NO_COPIES = "open_burst"
# Other runtimes round in other ways than LiteRT, and over 52 layers that adds up.
_DRIFT = 4
# For a server whose baseline has one thread.
_ONE_THREAD = dict.fromkeys(("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS"), "1")
_PATHS = {
    "sync": "sync",
    "async": "async",
    "stream_burst": "stream burst",
    "local_burst": "same-host burst",
    NO_COPIES: "same-host burst, no copies",
}
_ECHOES = {
    "sync": ("bare unary echo", echo.unary),
    "async": ("bare two-message stream", echo.two_messages),
    "stream_burst": ("bare bidirectional stream", echo.bidirectional),
}


class Contender(NamedTuple):
    """`start(servers)` gives what takes turns, or raises Skipped."""

    name: str
    start: Callable


class Target(NamedTuple):
    """Ours takes at most `times` the baseline's time, or is at least `times` faster."""

    times: float | None = None
    faster: bool = True


class Row(NamedTuple):
    work: str
    ours: Contender
    baseline: Contender
    target: Target = Target()

    @property
    def name(self):
        return f"{self.work}, {self.ours.name}"


def _ours(mode, work, *flags, **variables):
    """The public library against a hal-server with these flags and environment variables."""

    def start(servers):
        model, examples = work.model, work.examples
        device = servers.enter_context(connect(servers.hal(*flags, **variables).address))
        prepared = servers.enter_context(device.prepare(model))
        if mode != NO_COPIES:
            return Timer(lambda x: prepared.execute([x], mode)[0], examples, work.atol)
        burst = servers.enter_context(prepared.open_burst())
        if not burst.is_local:
            raise Skipped("this system has no same-host burst")

        def run(_):
            burst.run()
            return burst.outputs[0]

        return Timer(run, examples, work.atol, stage=lambda x: np.copyto(burst.inputs[0], x))

    return Contender(_PATHS[mode], start)


@dataclass
class _Sum:
    """One ADD, with `count` floats in and as many out."""

    count: int
    atol = 0

    @functools.cached_property
    def model(self):
        builder = ModelBuilder()
        return builder.finish(builder.add(builder.input((self.count,)), 1.0))

    @functools.cached_property
    def examples(self):
        return [(x, x + 1) for x in np.random.default_rng(0).random((2, self.count), np.float32)]

    def echo(self, mode):
        name, client = _ECHOES[mode]

        def start(servers):
            call = client(servers.channel(servers.echo().address))
            return Timer(call, [(x.tobytes(),) * 2 for x, _ in self.examples])

        return Contender(name, start)


def _status(servers):
    """Raw bytes through hal-server's gate, to a method that does nothing."""
    channel = servers.channel(servers.hal().address)
    call = channel.unary_unary("/nnhal.v1_0.IDevice/getStatus", _registered_method=True)
    return Timer(call, [(b"", GetStatusReply(device_status="AVAILABLE").SerializeToString())])


def _small_sum(options):
    work, name = _Sum(4), "Four-float ADD"
    ours = {mode: _ours(mode, work) for mode in _PATHS}
    peer = Contender(
        "MLServer",
        lambda servers: Timer(mlserver_peer.start(servers, options.mlserver), work.examples),
    )
    return [
        *(Row(name, ours[mode], work.echo(mode), Target(1.25, faster=False)) for mode in _ECHOES),
        Row("No work", Contender("getStatus", _status), work.echo("sync"), Target(faster=False)),
        Row(name, ours["local_burst"], work.echo("sync"), Target(5)),
        Row(name, ours[NO_COPIES], work.echo("sync"), Target(5)),
        *(Row(f"{name} beside MLServer", ours[mode], peer) for mode in ("sync", "local_burst")),
    ]


def _large_sum():
    work = _Sum(2**22)
    times = dict.fromkeys(_ECHOES, 2.5) | {"local_burst": 10, NO_COPIES: 10}
    name, whole = "16 MB in and out", work.echo("sync")

    def start(servers):
        parts = [[part.tobytes() for part in np.split(x, 16)] for x, _ in work.examples]
        call = echo.chunks(servers.channel(servers.echo().address))
        return Timer(call, [(each, each) for each in parts])

    return [
        *(Row(name, _ours(mode, work), whole, Target(times[mode])) for mode in _PATHS),
        Row(name, Contender("bare echo in 1 MiB chunks", start), whole),
    ]


class _Network:
    """A .tflite classifier. What is expected of it comes from LiteRT's kernels of `resolver`."""

    def __init__(self, options, name, resolver, atol):
        self.path, self._resolver, self.atol = options.models / f"{name}.tflite", resolver, atol

    @functools.cached_property
    def _file(self):
        if not self.path.is_file():
            raise Skipped(f"{self.path.name} is not there; give its folder with --models")
        _require("ai_edge_litert", "tflite")
        return load_model(self.path)

    @functools.cached_property
    def model(self):
        return convert(self._file, self._file.live, Version.V1_2).model

    @functools.cached_property
    def examples(self):
        (tensor,) = self._file.inputs
        # Coarse blocks of colour get clear and different answers, where noise would not.
        blocks = np.random.default_rng(0).integers(0, 256, (2, 1, 4, 4, 3))
        pixels = blocks.repeat(tensor.shape[1] // 4, 2).repeat(tensor.shape[2] // 4, 3)
        images = (pixels if tensor.is_quantized else pixels / 127.5 - 1).astype(tensor.dtype)
        first, second = map(litert(self.path, self._resolver, 1), images)
        if not values_mismatch(first, second, Tolerance(2 * self.atol)):
            sys.exit(f"{self.path} gives two images the same scores, so nothing can be checked")
        return [(images[0], first), (images[1], second)]

    def in_litert(self, name, threads):
        def start(servers):
            arguments = (self.path, self._resolver, threads, self.examples, self.atol)
            return servers.enter_context(in_own_process(litert_timer, *arguments))

        return Contender(name, start)


def _require(module, extra):
    if importlib.util.find_spec(module) is None:
        raise Skipped(f"needs the {extra} extra")


def _on_xnnpack(options, threads):
    work = _Network(options, QUANTIZED_MOBILENET, "BUILTIN", atol=1)
    count = f"{threads} thread{'s' * (threads > 1)}"
    name, baseline = f"{QUANTIZED_MOBILENET} on xnnpack, {count}", f"LiteRT in process, {count}"
    flags = ("--driver", "xnnpack", "--driver-option", f"threads={threads}")
    return [
        Row(name, _ours(mode, work, *flags), work.in_litert(baseline, threads), Target(most, False))
        for mode, most in (("local_burst", 1.1), (NO_COPIES, None))
    ]


def _on_runtime(options, driver):
    resolver = "BUILTIN_WITHOUT_DEFAULT_DELEGATES"
    work = _Network(options, QUANTIZED_MOBILENET, resolver, 1 if driver == "litert" else _DRIFT)
    served = _ours("local_burst", work, "--driver", driver)

    def alone(servers):
        _require(driver, driver)
        examples = work.examples
        is_onnx = driver == "onnxruntime"
        timer = (onnxruntime_timer, work.model) if is_onnx else (openvino_timer, work.path)
        return servers.enter_context(in_own_process(*timer, examples, work.atol))

    def start(servers):
        _require("ai_edge_litert" if driver == "litert" else driver, driver)
        return served.start(servers)

    baseline = Contender(f"{driver} in process", alone)
    if driver == "litert":
        baseline = work.in_litert("LiteRT's builtin kernels in process", 1)
    name = f"{QUANTIZED_MOBILENET} on {driver}"
    return [Row(name, Contender(served.name, start), baseline, Target(1.1, False))]


def _on_reference(options, name, atol, times):
    work = _Network(options, name, "BUILTIN_REF", atol)
    ours = _ours("sync", work)
    baseline = work.in_litert("LiteRT's reference kernels", 1)
    return [Row(f"{name} on reference", ours, baseline, Target(times))]


def _on_torch(options):
    work, device = _Network(options, FLOAT_MOBILENET, "BUILTIN_REF", 1e-4), options.torch_device

    def start(servers):
        _require("torch", "torch")
        # Asked elsewhere, so that the client that is timed never loads torch.
        probe = "import sys, torch; sys.exit(not torch.cuda.is_available())"
        if device == "cuda" and subprocess.call([sys.executable, "-P", "-c", probe]):
            raise Skipped("torch finds no GPU; --torch-device cpu runs it without")
        arguments = (work.model, device, work.examples, work.atol)
        return servers.enter_context(in_own_process(eager_timer, *arguments))

    name, eager = f"{FLOAT_MOBILENET} on torch, {device}", Contender("eager PyTorch", start)
    flags = ("--driver", "torch", "--driver-option", f"device={device}")
    return [
        Row(name, _ours(mode, work, *flags, **_ONE_THREAD), eager, Target(times))
        for mode, times in (("local_burst", 2 if device == "cuda" else None), (NO_COPIES, None))
    ]


def groups(options):
    yield _small_sum(options)
    yield _large_sum()
    for threads in options.threads:
        yield _on_xnnpack(options, threads)
    for driver in ("litert", "openvino", "onnxruntime"):
        yield _on_runtime(options, driver)
    yield _on_reference(options, FLOAT_MOBILENET, atol=1e-5, times=4)
    yield _on_reference(options, QUANTIZED_MOBILENET, atol=1, times=1.5)
    yield _on_torch(options)
