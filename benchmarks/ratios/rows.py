"""The comparisons. The rows of a group share servers, and their contenders take turns."""

import subprocess
import sys
from pathlib import Path

import numpy as np

from benchmarks.ratios import crowds, echo, peers
from benchmarks.ratios.contenders import (
    ECHOES,
    NO_COPIES,
    PATHS,
    Contender,
    Network,
    Row,
    Sum,
    Target,
    ours,
    require,
)
from benchmarks.ratios.in_process import onnxruntime_timer, openvino_timer
from benchmarks.ratios.mobilenet import FloatMobileNet, eager_timer
from benchmarks.ratios.ndk import through_ndk
from benchmarks.ratios.turns import Prompted, Skipped, Timer, in_own_process
from nnhal.hal_v1_0.stubs.device_pb2 import GetStatusReply

FLOAT_MOBILENET, QUANTIZED_MOBILENET = "mobilenet_v1_0.25_224_float", "mobilenet_v2_1.0_224_uint8"
# Other runtimes round in other ways than LiteRT, and over 52 layers that adds up.
_DRIFT = 4
_OTHER_HOST = ("--max-local-bursts", "0")  # It then shares no memory.
# For a server whose baseline has one thread.
_ONE_THREAD = dict.fromkeys(("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS"), "1")


def _status(servers):
    """Raw bytes through hal-server's gate, to a method that does nothing."""
    channel = servers.channel(servers.hal().address)
    call = channel.unary_unary("/nnhal.v1_0.IDevice/getStatus", _registered_method=True)
    return Timer(call, [(b"", GetStatusReply(device_status="AVAILABLE").SerializeToString())])


def _small_sum(options):
    work, name = Sum(4), "Four-float ADD"
    path = {mode: ours(mode, work) for mode in PATHS}
    reusable = ours("reusable", work, "--version", "aidl4")

    def peer(title, start):
        return Contender(title, lambda servers: Timer(start(servers), work.examples))

    mlserver = peer("MLServer", peers.Peer("MLServer", peers.mlserver, options.mlserver).unary)
    triton = peers.Peer("Triton", peers.triton, options.triton)
    unary, stream = peer("Triton, unary", triton.unary), peer("Triton, stream", triton.stream)
    return [
        *(Row(name, path[mode], work.echo(mode), Target(1.25, faster=False)) for mode in ECHOES),
        Row(name, reusable, work.echo("sync"), Target(1.15, faster=False)),
        Row("No work", Contender("getStatus", _status), work.echo("sync"), Target(faster=False)),
        Row(name, path["local_burst"], work.echo("sync"), Target(10)),
        Row(name, path[NO_COPIES], work.echo("sync"), Target(10)),
        *(Row(f"{name} beside MLServer", path[mode], mlserver) for mode in ("sync", "local_burst")),
        Row(f"{name} beside Triton", path["sync"], unary),
        Row(f"{name} beside Triton", path["stream_burst"], stream, Target(1)),
        Row(f"{name} beside Triton", path["local_burst"], stream, Target(10)),
    ]


def _large_sum():
    work, name = Sum(2**22), "16 MB in and out"

    def start(servers):
        parts = [[part.tobytes() for part in np.split(x, 16)] for x, _ in work.examples]
        call = echo.chunks(servers.channel(servers.echo().address))
        return Timer(call, [(each, each) for each in parts])

    whole, in_chunks = work.echo("sync"), Contender("bare echo in 1 MiB chunks", start)
    wanted = dict.fromkeys(PATHS, 4) | {NO_COPIES: 10}
    remote = ours("sync", work, *_OTHER_HOST)._replace(name="sync, as to another host")
    return [
        Row(name, remote, in_chunks, Target(1.15, faster=False)),
        *(Row(name, ours(mode, work), whole, Target(times)) for mode, times in wanted.items()),
    ]


def _beside_large_sum(where, *flags):
    small, large = Sum(4), Sum(2**22)

    def among(name, count):
        def start(servers):
            others = crowds.clients(servers, count, servers.hal(*flags).address, large, "sync")
            return crowds.Beside(others, ours("sync", small, *flags).start(servers))

        return Contender(name, start)

    beside, alone = among(f"beside 16 MB {where}", 1), among("its p99 alone", 0)
    return [Row("p99 of a four-float ADD", beside, alone, Target(5, False, quantile=0.99))]


def _long_chain(options):
    def with_python(name, python):
        def start(servers):
            if python is None:
                raise Skipped("give --released PYTHON")
            script = Path(__file__).parents[1] / "long_chain.py"
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
            return Prompted(servers.spawn([python, "-P", script, "--prompted"], **pipes))

        return Contender(name, start)

    now, then = with_python("prepare", sys.executable), with_python("4745e1d", options.released)
    return [Row("A chain of 20,000 operations", now, then, Target(2))]


def _many_clients(options):
    work = Network(options, QUANTIZED_MOBILENET, "BUILTIN", atol=1)

    def eight(mode):
        def start(servers):
            server = servers.hal("--driver=xnnpack", "--driver-option=threads=1", "--threads=2")
            return crowds.Crowd(crowds.clients(servers, 8, server.address, work, mode))

        return Contender(f"8 clients, {PATHS[mode]}", start)

    def alone(servers):
        return crowds.Crowd([work.in_litert("", 1).start(servers) for _ in range(2)])

    name = f"{QUANTIZED_MOBILENET} on xnnpack, throughput"
    two = Contender("two LiteRT processes", alone)
    return [Row(name, eight(mode), two, Target(0.9)) for mode in ("sync", "local_burst")]


def _on_xnnpack(options, threads):
    work = Network(options, QUANTIZED_MOBILENET, "BUILTIN", atol=1)
    count = f"{threads} thread{'s' * (threads > 1)}"
    name, baseline = f"{QUANTIZED_MOBILENET} on xnnpack, {count}", f"LiteRT in process, {count}"
    flags = ("--driver", "xnnpack", "--driver-option", f"threads={threads}")
    paths = [(ours("local_burst", work, *flags), 1.1), (ours(NO_COPIES, work, *flags), None)]
    return [
        Row(name, path, work.in_litert(baseline, threads), Target(most, False))
        for path, most in (*paths, (through_ndk(work, *flags), 1.15))
    ]


def _on_runtime(options, driver):
    resolver = "BUILTIN_WITHOUT_DEFAULT_DELEGATES"
    work = Network(options, QUANTIZED_MOBILENET, resolver, 1 if driver == "litert" else _DRIFT)
    served = ours("local_burst", work, "--driver", driver)

    def alone(servers):
        require(driver, driver)
        examples = work.examples
        is_onnx = driver == "onnxruntime"
        timer = (onnxruntime_timer, work.model) if is_onnx else (openvino_timer, work.path)
        return servers.enter_context(in_own_process(*timer, examples, work.atol))

    def start(servers):
        require("ai_edge_litert" if driver == "litert" else driver, driver)
        return served.start(servers)

    baseline = Contender(f"{driver} in process", alone)
    if driver == "litert":
        baseline = work.in_litert("LiteRT's builtin kernels in process", 1)
    name = f"{QUANTIZED_MOBILENET} on {driver}"
    return [Row(name, Contender(served.name, start), baseline, Target(1.1, False))]


def _on_reference(options, name, atol, times):
    work = Network(options, name, "BUILTIN_REF", atol)
    baseline = work.in_litert("LiteRT's reference kernels", 1)
    return [Row(f"{name} on reference", ours("sync", work), baseline, Target(times))]


def _on_torch(options):
    work, device = FloatMobileNet(), options.torch_device

    def start(servers):
        require("torch", "torch")
        # Asked elsewhere, so that the client that is timed never loads torch.
        probe = "import sys, torch; sys.exit(not torch.cuda.is_available())"
        if device == "cuda" and subprocess.call([sys.executable, "-P", "-c", probe]):
            raise Skipped("torch finds no GPU; --torch-device cpu runs it without")
        arguments = (device, work.examples, work.atol)
        return servers.enter_context(in_own_process(eager_timer, *arguments))

    name, eager = f"MobileNet v2 float on torch, {device}", Contender("eager PyTorch", start)
    flags = ("--driver", "torch", "--driver-option", f"device={device}")
    return [
        Row(name, ours(mode, work, *flags, **_ONE_THREAD), eager, Target(times))
        for mode, times in (("local_burst", 2 if device == "cuda" else None), (NO_COPIES, None))
    ]


def groups(options):
    yield _small_sum(options)
    yield _large_sum()
    yield _beside_large_sum("in shared memory")
    yield _beside_large_sum("in chunks", *_OTHER_HOST)
    yield _long_chain(options)
    yield _many_clients(options)
    for threads in options.threads:
        yield _on_xnnpack(options, threads)
    for driver in ("litert", "openvino", "onnxruntime"):
        yield _on_runtime(options, driver)
    yield _on_reference(options, FLOAT_MOBILENET, atol=1e-5, times=4)
    yield _on_reference(options, QUANTIZED_MOBILENET, atol=1, times=1.5)
    yield _on_torch(options)
