"""Many clients in mixed modes against one new server on loopback, some killed along the way.

python benchmarks/soak.py [--clients 32] [--executions 100000] [--version aidl4]

It fails on a wrong result or an error, on anything left alive at the end, on a health check that
takes over a second, and if the server's resident memory grows by more than a tenth after warm-up.
It needs Linux and the `metrics` extra.
"""

import argparse
import contextlib
import itertools
import multiprocessing
import random
import re
import statistics
import subprocess
import sys
import time
import urllib.request

import grpc
import numpy as np
from grpc_health.v1 import health_pb2, health_pb2_grpc
from prometheus_client.parser import text_string_to_metric_families

from nnhal.client import ModelBuilder, connect
from nnhal.client.library.local_server import server_environment
from nnhal.common import MissedDeadline

WARM_UP, MOST_GROWTH, MOST_HEALTH_SECONDS = 0.2, 0.1, 1.0
# Elements in a tensor, and executions of one model. The largest goes through registered pools.
SIZES = [(16, 200)] * 10 + [(4096, 100)] * 5 + [(600_000, 2)]


# Each kind of work yields, for every execution, whether it was right. Whole numbers keep it exact.
def whole_numbers(rng, shape):
    return rng.integers(-99, 99, shape).astype(np.float32)


def arithmetic(device, mode, rng):
    size, repeats = SIZES[rng.integers(len(SIZES))]
    weights, builder = whole_numbers(rng, size), ModelBuilder()
    x = builder.input((size if rng.random() < 0.7 or mode == "fenced" else None,))
    with device.prepare(builder.finish(builder.add(builder.mul(x, weights), x))) as prepared:
        for _ in range(repeats):
            values = whole_numbers(rng, size)
            yield np.array_equal(prepared.execute([values], mode)[0], values * weights + values)


def fenced_chains(device, mode, rng):
    """Passes a value between two device buffers, in executions that wait for one another."""
    builder, size = ModelBuilder(), int(rng.choice([16, 4096]))
    with contextlib.ExitStack() as objects:
        model = builder.finish(builder.add(builder.input((size,)), 1.0))
        role = [(step := objects.enter_context(device.prepare(model)), 0)]
        buffers = [objects.enter_context(device.allocate(role, role)) for _ in range(2)]
        for length in rng.integers(1, 9, 10):
            buffers[0].copy_from(values := whole_numbers(rng, size))
            with contextlib.ExitStack() as chain:
                last = go = chain.enter_context(device.fence())
                for link in range(length):
                    source, target = buffers[link % 2], buffers[1 - link % 2]
                    last = chain.enter_context(
                        step.execute_fenced([source], [last], outputs=[target])
                    )
                go.signal()
                last.result()
            yield from [np.array_equal(target.copy_to(), values + length)] * length


def loops(device, mode, rng):
    """Counts to 20 in a WHILE. With a step of 0 it never ends, and must time out."""
    condition, body, main = builders = [ModelBuilder() for _ in range(3)]
    (x, _), (y, step), given = ([each.input((1,)), each.input((1,))] for each in builders)
    condition.finish(condition.less(x, 20.0))
    body.finish(body.add(y, step))
    with device.prepare(main.finish(*main.while_(condition, body, given))) as prepared:
        for start in rng.integers(0, 20, 50):
            yield prepared.execute([[start], [1]], mode, loop_timeout=15)[0].tolist() == [20]
        try:
            prepared.execute([[0], [0]], mode, loop_timeout=0.05)
        except MissedDeadline:
            yield True
        else:
            yield False


def heavy(device, mode, rng):
    """Sums 9x9 windows over 32 channels into each of 32: 242 million products."""
    builder, shape = ModelBuilder(), (1, 62, 62, 32)
    ones = np.ones((32, 9, 9, 32), np.float32)
    model = builder.finish(
        builder.conv_2d(builder.input(shape), ones, np.zeros(32), padding="valid")
    )
    with device.prepare(model) as prepared:
        for _ in range(2):
            values = whole_numbers(rng, shape)
            sums = np.lib.stride_tricks.sliding_window_view(values.sum(3)[0], (9, 9)).sum((2, 3))
            (output,) = prepared.execute([values], mode)
            yield np.array_equal(output[0], np.repeat(sums[..., None], 32, 2))


WAYS = [
    ("1.2", "sync", arithmetic),
    ("1.2", "async", arithmetic),
    ("1.2", "stream_burst", arithmetic),
    ("1.2", "local_burst", arithmetic),
    ("1.1", "async", arithmetic),
    ("1.0", "async", arithmetic),
    ("1.3", "fenced", arithmetic),
    ("1.3", "fenced", fenced_chains),
    ("1.3", "sync", loops),
    ("1.3", "fenced", loops),
]
AIDL_WAYS = [
    *(("sync", arithmetic), ("reusable", arithmetic), ("fenced", arithmetic)),
    *(("stream_burst", arithmetic), ("local_burst", arithmetic), ("fenced", fenced_chains)),
    *((mode, loops) for mode in ("sync", "reusable", "stream_burst", "fenced")),
]


def client(address, served, seed, done, wrong):
    """Works in one of the ways until it is killed. Every client does heavy work now and then."""
    rng = np.random.default_rng(seed)
    ways = WAYS if served == "1.3" else [(served, *way) for way in AIDL_WAYS]
    version, mode, usual = ways[seed % len(ways)]
    with connect(address, version) as device:
        while True:
            for is_right in (heavy if rng.random() < 0.15 else usual)(device, mode, rng):
                wrong.value += not is_right
                done.value += 1


def health_seconds(address):
    """Returns how long a probe takes, on a new connection as a supervisor's is."""
    started = time.monotonic()
    with grpc.insecure_channel(address, [("grpc.use_local_subchannel_pool", 1)]) as channel:
        reply = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest(), 60)
        if reply.status != reply.SERVING:
            sys.exit("the server said that it is not serving")
        return time.monotonic() - started


class Clients:
    """Client processes. Each has counters of its own, as a killed one could not release a lock."""

    def __init__(self, address, version, count):
        self._context = multiprocessing.get_context("forkserver")
        self._context.set_forkserver_preload(["nnhal.client"])
        self._device, self._seeds, self._counters = (address, version), itertools.count(), []
        self.running = [self._start() for _ in range(count)]

    def _start(self):
        counters = [self._context.RawValue("q", 0) for _ in range(2)]
        self._counters.append(counters)
        arguments = (*self._device, next(self._seeds), *counters)
        process = self._context.Process(target=client, args=arguments, daemon=True)
        process.start()
        return process

    def totals(self):
        """Executions, and wrong results."""
        return [sum(each.value for each in column) for column in zip(*self._counters, strict=True)]

    def replace(self, index):
        self.running[index].kill()
        self.running[index].join()
        self.running[index] = self._start()

    def close(self):
        for process in self.running:
            process.kill()
            process.join()


@contextlib.contextmanager
def server(version):
    """Gives the addresses of the device and of its metrics."""
    command = [sys.executable, "-P", "-m", "nnhal.server", "--version", version]
    command += ["--listen", "127.0.0.1:0", "--metrics-listen", "127.0.0.1:0", "--stop-with-stdin"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(command, text=True, env=server_environment(), **pipes) as process:
        said = process.stdout.readline() + process.stdout.readline()
        found = re.search(r"metrics on (\S+).*listening on (\S+)", said, re.DOTALL)
        if not found:
            sys.exit(said)
        try:
            yield found[2], found[1]
        finally:
            print(process.communicate()[0], end="")


def scrape(address):
    """What is in use, and the process's resident MiB."""
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(f"http://{address}/metrics", timeout=60) as reply:
        families = {
            f.name: f.samples for f in text_string_to_metric_families(reply.read().decode())
        }
    in_use = {sample.labels["resource"]: int(sample.value) for sample in families["nnhal_in_use"]}
    return in_use, families["process_resident_memory_bytes"][0].value / 2**20


def load(clients, address, metrics, options):
    """Runs the clients. Returns (executions, MiB resident) samples, kills and probes' times."""
    probes = []
    deadline, chance, samples, kills = time.monotonic() + options.seconds, random.Random(0), [], 0
    while (done := clients.totals()[0]) < options.executions or kills < options.kills:
        if time.monotonic() > deadline or not all(each.is_alive() for each in clients.running):
            sys.exit(f"after {done} executions, a client failed or the time ran out")
        while kills < min(options.kills, done * (options.kills + 1) // options.executions):
            clients.replace(chance.randrange(options.clients))
            kills += 1
        samples.append((done, scrape(metrics)[1]))
        probes.append(health_seconds(address))
        time.sleep(0.25)
    return samples, kills, probes


def level(samples, start, end):
    """The median over a stretch of the run, since what is in flight makes single readings jump."""
    within = [resident for done, resident in samples if start <= done <= end]
    return statistics.median(within or [min(samples, key=lambda s: abs(s[0] - end))[1]])


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for name, default in {"clients": 32, "executions": 100_000, "kills": 100}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--seconds", type=float, default=1800, help="give up after this long")
    parser.add_argument("--version", default="1.3", help="1.3, or aidl1 to aidl4")
    options = parser.parse_args()
    with server(options.version) as (address, metrics):
        started = time.monotonic()
        with contextlib.closing(Clients(address, options.version, options.clients)) as clients:
            samples, kills, probes = load(clients, address, metrics, options)
        seconds, (done, wrong) = time.monotonic() - started, clients.totals()
        time.sleep(2)  # The server gives freed memory back once a second.
        for _ in range(100):
            in_use, idle = scrape(metrics)
            if not (left := {name: amount for name, amount in in_use.items() if amount}):
                break
            time.sleep(0.1)
    total = options.executions
    warm = level(samples, (WARM_UP - 0.1) * total, WARM_UP * total)
    last = level(samples, 0.9 * total, total)
    growth = max(last, idle) / warm - 1
    print(f"{done} executions by {options.clients} clients in {seconds:.0f} s, with {kills} killed")
    print(f"wrong results: {wrong}; left alive: {left or 'nothing'}")
    print(f"resident MiB: {warm:.0f} after warm-up, {last:.0f} in the last tenth, {idle:.0f} idle")
    print(f"growth: {growth:+.1%}, which may be at most {MOST_GROWTH:+.0%}")
    middle, slowest = statistics.median(probes), max(probes)
    print(f"{len(probes)} health checks: median {middle:.3f} s, slowest {slowest:.3f} s")
    return bool(wrong or left or growth > MOST_GROWTH or slowest > MOST_HEALTH_SECONDS)


if __name__ == "__main__":
    sys.exit(main())
