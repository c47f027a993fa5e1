"""What a row is made of: the work, the contenders that do it, and a target."""

import functools
import importlib.util
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from benchmarks.ratios import echo
from benchmarks.ratios.in_process import litert, litert_timer
from benchmarks.ratios.turns import Skipped, Timer, in_own_process
from nnhal.client import ModelBuilder, connect
from nnhal.client.cases import Tolerance
from nnhal.client.cases.compare import values_mismatch
from nnhal.client.tflite import load_model
from nnhal.client.tflite.convert import convert
from nnhal.common import Version

NO_COPIES = "open_burst"
PATHS = {
    "sync": "sync",
    "async": "async",
    "stream_burst": "stream burst",
    "local_burst": "same-host burst",
    NO_COPIES: "same-host burst, no copies",
}
ECHOES = {
    "sync": ("bare unary echo", echo.unary),
    "async": ("bare two-message stream", echo.two_messages),
    "stream_burst": ("bare bidirectional stream", echo.bidirectional),
}


class Contender(NamedTuple):
    """`start(servers)` gives what takes turns, or raises Skipped."""

    name: str
    start: Callable


class Target(NamedTuple):
    """Ours takes at most `times` the baseline's time, or is at least `times` faster.

    The time is that of the run at `quantile`, from the quickest to the slowest.
    """

    times: float | None = None
    faster: bool = True
    quantile: float = 0.5


class Row(NamedTuple):
    work: str
    ours: Contender
    baseline: Contender
    target: Target = Target()

    @property
    def name(self):
        return f"{self.work}, {self.ours.name}"


def ours(mode, work, *flags, **variables):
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

    return Contender(PATHS.get(mode, mode), start)


@dataclass
class Sum:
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
        name, client = ECHOES[mode]

        def start(servers):
            call = client(servers.channel(servers.echo().address))
            return Timer(call, [(x.tobytes(),) * 2 for x, _ in self.examples])

        return Contender(name, start)


class Network:
    """A .tflite classifier. What is expected of it comes from LiteRT's kernels of `resolver`."""

    def __init__(self, options, name, resolver, atol):
        self.path, self._resolver, self.atol = options.models / f"{name}.tflite", resolver, atol

    @functools.cached_property
    def _file(self):
        if not self.path.is_file():
            raise Skipped(f"{self.path.name} is not there; give its folder with --models")
        require("ai_edge_litert", "tflite")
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


def require(module, extra):
    if importlib.util.find_spec(module) is None:
        raise Skipped(f"needs the {extra} extra")
