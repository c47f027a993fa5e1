"""Whether preparation is linear: 20,000 operations may take at most 15 times as long as 2,000.

python benchmarks/long_chain.py

With --prompted, it prints the seconds for the long chain once for each line that it reads.
"""

import statistics
import sys
import time

import numpy as np

from nnhal.client import ModelBuilder, connect

SHORT, LONG, ROUNDS, MOST = 2_000, 20_000, 5, 15


def chain(length):
    builder = ModelBuilder()
    x = builder.input((4,))
    for _ in range(length):
        x = builder.add(x, np.ones(4, np.float32))
    return builder.finish(x)


def seconds_to_prepare(device, model):
    """The whole of `prepare`: the client's validation, the wire and the server."""
    started = time.perf_counter()
    with device.prepare(model) as prepared:
        seconds = time.perf_counter() - started
        (output,) = prepared.execute([np.zeros(4, np.float32)])
    if (output != len(model.operations)).any():
        sys.exit(f"a chain of {len(model.operations)} additions of 1 gave {output}")
    return seconds


def main():
    models = [chain(SHORT), chain(LONG)]
    with connect() as device:
        # In turns, so that other load on the machine falls on both.
        rounds = [[seconds_to_prepare(device, model) for model in models] for _ in range(ROUNDS)]
    short, long = map(statistics.median, zip(*rounds, strict=True))
    print(f"{SHORT} operations: {short:.3f} s; {LONG} operations: {long:.3f} s")
    print(f"ratio {long / short:.1f}, which may be at most {MOST}")
    return long > MOST * short


def prompted():
    model = chain(LONG)
    with connect() as device:
        for _ in sys.stdin:
            print(seconds_to_prepare(device, model), flush=True)


if __name__ == "__main__":
    sys.exit(prompted() if "--prompted" in sys.argv else main())
