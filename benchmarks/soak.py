"""Many clients in mixed modes against one new server on loopback, some killed along the way.

python benchmarks/soak.py [--clients 32] [--executions 100000]

It fails on a wrong result or an error, on anything left alive at the end, and if the server's
resident memory grows by more than a tenth after warm-up. It needs Linux and the `metrics` extra.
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

import numpy as np
from prometheus_client.parser import text_string_to_metric_families

from nnhal.client import ModelBuilder, connect
from nnhal.client.library.local_server import server_environment

WARM_UP, MOST_GROWTH = 0.2, 0.1
WAYS = [
    ("1.2", "sync"),
    ("1.2", "async"),
    ("1.2", "stream_burst"),
    ("1.2", "local_burst"),
    ("1.1", "async"),
    ("1.0", "async"),
]
# Elements in a tensor, and executions of one model. The largest goes through registered pools.
SIZES = [(16, 200)] * 10 + [(4096, 100)] * 5 + [(600_000, 2)]


def client(address, seed, done, wrong):
    """Prepares and executes until it is killed. Whole numbers make every answer exact."""
    rng = np.random.default_rng(seed)
    version, mode = WAYS[seed % len(WAYS)]
    with connect(address, version) as device:
        while True:
            size, repeats = SIZES[rng.integers(len(SIZES))]
            weights = rng.integers(-99, 99, size).astype(np.float32)
            builder = ModelBuilder()
            x = builder.input((size if rng.random() < 0.7 else None,))
            model = builder.finish(builder.add(builder.mul(x, weights), x))
            with device.prepare(model) as prepared:
                for _ in range(repeats):
                    values = rng.integers(-99, 99, size).astype(np.float32)
                    (output,) = prepared.execute([values], mode)
                    wrong.value += not np.array_equal(output, values * weights + values)
                    done.value += 1


class Clients:
    """Client processes. Each has counters of its own, as a killed one could not release a lock."""

    def __init__(self, address, count):
        self._context = multiprocessing.get_context("forkserver")
        self._context.set_forkserver_preload(["nnhal.client"])
        self._address, self._seeds, self._counters = address, itertools.count(), []
        self.running = [self._start() for _ in range(count)]

    def _start(self):
        counters = [self._context.RawValue("q", 0) for _ in range(2)]
        self._counters.append(counters)
        arguments = (self._address, next(self._seeds), *counters)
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
def server():
    """Gives the addresses of the device and of its metrics."""
    command = [sys.executable, "-P", "-m", "nnhal.server", "--stop-with-stdin"]
    command += ["--listen", "127.0.0.1:0", "--metrics-listen", "127.0.0.1:0"]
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


def load(clients, metrics, options):
    """Runs the clients. Returns (executions so far, MiB resident) samples, and the kills."""
    deadline, chance, samples, kills = time.monotonic() + options.seconds, random.Random(0), [], 0
    while (done := clients.totals()[0]) < options.executions:
        if time.monotonic() > deadline or not all(each.is_alive() for each in clients.running):
            sys.exit(f"after {done} executions, a client failed or the time ran out")
        if done * (options.kills + 1) > (kills + 1) * options.executions:
            clients.replace(chance.randrange(options.clients))
            kills += 1
        samples.append((done, scrape(metrics)[1]))
        time.sleep(0.25)
    return samples, kills


def level(samples, start, end):
    """The median over a stretch of the run, since what is in flight makes single readings jump."""
    within = [resident for done, resident in samples if start <= done <= end]
    return statistics.median(within or [min(samples, key=lambda s: abs(s[0] - end))[1]])


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for name, default in {"clients": 32, "executions": 100_000, "kills": 100}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--seconds", type=float, default=1800, help="give up after this long")
    options = parser.parse_args()
    with server() as (address, metrics):
        started = time.monotonic()
        with contextlib.closing(Clients(address, options.clients)) as clients:
            samples, kills = load(clients, metrics, options)
        seconds, (done, wrong) = time.monotonic() - started, clients.totals()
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
    return bool(wrong or left or growth > MOST_GROWTH)


if __name__ == "__main__":
    sys.exit(main())
