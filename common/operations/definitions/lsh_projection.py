"""Locality-sensitive hashing."""

from enum import IntEnum

import farmhash
import numpy as np

from nnhal.common.model.graph import Array, Shape
from nnhal.common.model.operation_type import OperationType
from nnhal.common.model.tensor import Tensor
from nnhal.common.operations.aliases import F16, F32, I32, Q8, V1_0, V1_2
from nnhal.common.operations.blockwise import Block, assembled, blocks, stop_between
from nnhal.common.operations.cost import Cost
from nnhal.common.operations.error_bound import Bound
from nnhal.common.operations.op import Aspect, Op, require, require_shape
from nnhal.common.operations.properties import Unswept
from nnhal.common.operations.signature import Gate, Types, forms, scalar, tensor

_MAX_BITS = 32
# A call of the hash function takes as long as this many multiply-adds, or more.
_HASH_WORK = 256
# A row as a Python object takes as much memory as this many values of a block.
_ROW_WEIGHT = 4


class LshProjectionType(IntEnum):
    """How LSH_PROJECTION reports its bits."""

    SPARSE_DEPRECATED = 1
    DENSE = 2
    SPARSE = 3


def _has_offsets(projection_type: int) -> bool:
    return projection_type == LshProjectionType.SPARSE


def _bits(seeds: Array, table: Array, weights: Tensor | None) -> Array:
    """Returns, for each seed, whether the weighted sum of the hashes of the rows is positive."""
    totals = np.zeros(len(seeds))
    for block in blocks(table.shape[:1], max(table.shape[1], _ROW_WEIGHT)):
        rows = [row.tobytes() for row in table[block]]
        factors = weights.data[block] if weights else 1.0
        for position, seed in enumerate(stop_between(each.tobytes() for each in seeds)):
            hashes = np.fromiter((farmhash.Fingerprint64(seed + row) for row in rows), np.uint64)
            terms = hashes.view(np.int64).astype(np.float64) * factors
            terms[0] += totals[position]
            # cumsum adds in order, as Android does; sum would pair the terms up.
            totals[position] = np.cumsum(terms)[-1]
        del rows
    return totals > 0


class LshProjection(Op, code=OperationType.LSH_PROJECTION):
    """One bit for each seed of hash_functions, which is [functions, bits].

    Each row of x is hashed by FarmHash's Fingerprint64 of the seed as a float32 followed by the
    row's bytes. The bit tells whether the weighted sum of these signed hashes is positive.
    DENSE needs weights and lists the bits. The sparse types take no weights and give an integer
    for each function, first bit highest; SPARSE adds the function's index times 2^bits.
    """

    inputs = forms(
        tensor("hash_functions", "H", rank=2),
        tensor("x"),
        tensor("weights", "H", rank=1, omittable=True),
        scalar("projection_type", choices=LshProjectionType),
    )
    outputs = forms(tensor("output", I32))
    types = (
        Types(V1_0, H=F32, T=(F32, I32, Q8)),
        Types(V1_2, H=F32, T=F16),
        Types(V1_2, H=F16, T=(F32, F16, I32, Q8)),
    )
    gates = (Gate(V1_2, "projection type 3 (SPARSE)", _has_offsets),)
    error_bound = Bound.EXACT
    sweep = Unswept("the HAL does not name its hash function")

    @staticmethod
    def shape(
        hash_functions: Tensor, x: Tensor, weights: Tensor | None, projection_type: int
    ) -> Shape:
        functions, bits = hash_functions.shape
        room = _MAX_BITS - ((functions - 1).bit_length() if _has_offsets(projection_type) else 0)
        require(bits <= room, "hash_functions", f"has {bits} bits a function, at most {room} fit")
        require(x.rank, "x", "has rank 0, must have at least 1", Aspect.RANK)
        if projection_type != LshProjectionType.DENSE:
            require(weights is None, "weights", "must be omitted in a sparse projection")
            return (functions,)
        require(weights, "weights", "is omitted, but a dense projection needs it")
        require_shape("weights", weights, x.shape[:1])
        return (functions * bits,)

    @staticmethod
    def cost(hash_functions: Tensor, x: Tensor) -> Cost:
        rows = x.shape[0]
        row_bytes = x.size // rows * x.dtype.itemsize
        return Cost(hash_functions.size * (x.size + _HASH_WORK * rows), 2 * row_bytes)

    @staticmethod
    def kernel(
        hash_functions: Tensor, x: Tensor, weights: Tensor | None, projection_type: int
    ) -> Array:
        functions, width = hash_functions.shape

        def compute(block: Block) -> Array:
            seeds = hash_functions.holding(hash_functions.data[block]).real
            bits = _bits(seeds.ravel(), x.data.reshape(x.shape[0], -1), weights).reshape(-1, width)
            if projection_type == LshProjectionType.DENSE:
                return bits.astype(np.int32)
            signatures = bits @ (1 << np.arange(width, dtype=np.int64))[::-1]
            if _has_offsets(projection_type):
                signatures += np.arange(block[0].start, block[0].stop, dtype=np.int64) << width
            return np.asarray(signatures.astype(np.int32))  # A 32nd bit becomes the sign.

        return assembled((functions,), compute, width).reshape(-1)
