"""The peak memory of a real server, for every operation and type at a size just under its limit.

python -m benchmarks.peaks [--mib 256] [--version aidl4] [OPERATION]...

One execution may take the whole limit. It fails if a peak above idle is over 1.25 times the limit,
or if an operation cannot be run at any size. It needs Linux.
"""

import argparse
import itertools
import re
import subprocess
import sys
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from nnhal.client import connect
from nnhal.client.cases import load_cases
from nnhal.client.library.local_server import server_environment
from nnhal.common import GeneralFailure, MissedDeadline, NnhalError
from nnhal.common.runtime import require_feasible
from nnhal.common.runtime.footprint import packed_bytes, stored_bytes, working_bytes
from tools.growing import one_for_each_type, seeds

CASES = Path(__file__).parents[1] / "client/vts/cases"
MOST_PEAK = 1.25
SHRINK, TRIES = 0.85, 24


class Memory:
    """The resident memory of a process, above what it had when this was made."""

    def __init__(self, pid):
        self._folder = Path(f"/proc/{pid}")
        self._idle = self._read("VmRSS")

    def reset(self):
        (self._folder / "clear_refs").write_text("5")

    def peak(self):
        return self._read("VmHWM") - self._idle

    def _read(self, key):
        return int(re.search(rf"{key}:\s+(\d+)", (self._folder / "status").read_text())[1]) << 10


@contextmanager
def server(limit, version, flags):
    """Gives the address and the Memory of a server that has had one client."""
    command = [sys.executable, "-P", "-m", "nnhal.server", "--listen", "127.0.0.1:0", *flags]
    command += ["--version", version, "--stop-with-stdin", "--log-level", "error"]
    command += [f"--max-{name}-bytes={limit}" for name in ("memory", "execution")]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, text=True, env=server_environment(), **pipes) as process:
        address = process.stdout.readline().split()[-1]
        with connect(address) as device:
            device.info()
        yield address, Memory(process.pid)


def estimate(growth, constant, factor):
    """Returns about what is counted: pools, their copies and the kernel's own. 0 is refused."""
    if not (tensors := growth.tensors(factor)):
        return 0
    node = growth.seed.node
    outputs = [tensors[index] for index in node.operation.outputs]
    try:
        require_feasible(node, tensors, outputs, by_definition=True)
    except GeneralFailure:
        return 0
    pools = stored_bytes(tensors)
    copies = pools if constant else stored_bytes(outputs)
    scratch = node.call(node.op.cost, tensors).scratch if node.op.cost else 0
    working = 0 if constant else working_bytes(tensors)
    return pools + copies + max(working, scratch + packed_bytes(node, tensors))


def run_largest(address, growth, constant, limit, deadline):
    """Runs about the largest size that the server takes. Returns the outcome, and its details."""
    for shrunk in range(TRIES):
        size = int(0.99 * limit * SHRINK**shrunk)
        factor = growth.factor_for(size, partial(estimate, growth, constant))
        model = growth.model(factor, constant)
        with connect(address) as device:
            try:
                inputs = growth.inputs(model, factor)
                device.prepare(model.model).execute(inputs, deadline=deadline)
                return "ran", f"{size >> 20} MiB"
            except MissedDeadline:
                return "stopped", f"{size >> 20} MiB"
            except NnhalError as error:
                if "(--max-" not in str(refusal := error):
                    return "failed", error
    return "refused", refusal


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("operations", nargs="*", metavar="OPERATION")
    parser.add_argument("--mib", type=int, default=256, help="the server's memory limit")
    parser.add_argument("--version", default="aidl4", help="1.3 or later, for deadlines")
    parser.add_argument("--deadline", type=float, default=10, help="seconds for one execution")
    parser.add_argument("--flag", action="append", default=[], help="one more for the server")
    options = parser.parse_args()
    limit, rows = options.mib << 20, []
    found = [
        seed
        for seed in seeds(load_cases(CASES))
        if not options.operations or seed.node.op.name in options.operations
    ]
    growths = sorted(one_for_each_type(found), key=lambda growth: growth.seed.types)
    with server(limit, options.version, options.flag) as (address, memory):
        for growth, constant in zip(growths, itertools.cycle([False, False, False, True])):
            memory.reset()
            outcome, details = run_largest(address, growth, constant, limit, options.deadline)
            name = " ".join(growth.seed.types).replace("TENSOR_", "")
            rows.append((peak := memory.peak() / limit, name, outcome))
            what = f"{growth}{', as constants' * constant}"
            print(f"{peak:.2f} {name}: {outcome}, {details} ({what})", flush=True)
    peak, name, _ = max(rows)
    outcomes = [row[-1] for row in rows]
    print(", ".join(f"{outcomes.count(each)} {each}" for each in sorted({*outcomes})))
    print(f"the highest peak is {peak:.2f} times the limit, for {name}")
    return peak > MOST_PEAK or not {*outcomes} <= {"ran", "stopped"}


if __name__ == "__main__":
    sys.exit(main())
