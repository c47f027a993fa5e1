"""LSH_PROJECTION. The hash, which the specification leaves open, is that of Android's cases."""

import struct
from collections.abc import Iterator

import farmhash
import numpy as np

from nnhal.client.cases import Case
from tools.cases.graph import FLOAT16, FLOAT32, INT32, Graph, Value, quant8

OLD_SPARSE, DENSE, SPARSE = 1, 2, 3
TYPES = {"old_sparse": OLD_SPARSE, "dense": DENSE, "sparse": SPARSE}
KINDS = {"float32": FLOAT32, "float16": FLOAT16, "int32": INT32, "quant8": quant8(0.5, 121)}


def formula(seeds: Value, x: Value, weights: Value | None, code: int) -> list[int]:
    result = []
    for index, function in enumerate(seeds.real):
        bits = []
        for seed in function:
            score = 0.0
            for position, row in enumerate(x.stored):
                unsigned = farmhash.Fingerprint64(struct.pack("<f", seed) + row.tobytes())
                (signed,) = struct.unpack("<q", struct.pack("<Q", unsigned))
                score += signed * (weights.real[position] if weights else 1)
            bits.append(int(score > 0))
        offset = index * 2 ** len(bits) if code == SPARSE else 0
        result += bits if code == DENSE else [int("".join(map(str, bits)), 2) + offset]
    return result


def case(
    label: str,
    x_label: str,
    mode: str,
    x_shape: tuple[int, ...],
    fed: bool = False,
    seeds_shape: tuple[int, int] = (3, 7),
) -> Case:
    graph = Graph(f"lsh_projection_{label}_of_{x_label}_{mode}{'_fed' if fed else ''}")
    kind, add = KINDS.get(label, FLOAT32), graph.input if fed else graph.constant
    # Seeds and weights are exact in float16, so that a relaxed device hashes the same bytes.
    seeds = add(kind, graph.rng.integers(-500, 500, seeds_shape) / 64)
    x = graph.input(KINDS[x_label], graph.random(*x_shape, low=-50, high=50))
    weights = add(kind, graph.rng.integers(-64, 64, x_shape[0]) / 32) if mode == "dense" else None
    output = graph.output(INT32, np.array(formula(seeds, x, weights, TYPES[mode])))
    inputs = [seeds, x, weights or graph.omitted(kind, 1, by_request=fed), TYPES[mode]]
    graph.operation("LSH_PROJECTION", inputs, [output])
    return graph.case(relaxed=label == "relaxed")


def cases() -> Iterator[Case]:
    # Keys of up to 16, 32 and 64 bytes, and longer ones, take different paths through FarmHash.
    yield case("float32", "int32", "dense", (5, 2))
    yield case("float32", "int32", "old_sparse", (6,), fed=True)
    yield case("float32", "int32", "sparse", (4, 6), seeds_shape=(4, 29))
    yield case("float32", "float32", "dense", (4, 3, 7), fed=True)
    yield case("float32", "float32", "old_sparse", (5, 11))
    yield case("float32", "quant8", "old_sparse", (7, 3))
    yield case("float32", "quant8", "sparse", (5, 2, 3, 3), fed=True)
    yield case("float32", "float16", "dense", (6, 5))
    yield case("relaxed", "int32", "dense", (5, 3))
    yield case("float16", "float16", "dense", (5, 3), fed=True)
    yield case("float16", "float32", "old_sparse", (4, 2))
    yield case("float16", "int32", "sparse", (6, 4))
    yield case("float16", "quant8", "dense", (9,))
