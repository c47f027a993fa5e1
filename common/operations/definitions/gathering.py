"""Operations that pick slices of a tensor by index or by key."""

import math

import numpy as np

from nnhal.common.model.graph import Array, Shape
from nnhal.common.model.operation_type import OperationType
from nnhal.common.model.tensor import Tensor
from nnhal.common.operations.aliases import F16, F32, I32, Q8, Q8_SIGNED, V1_0, V1_2, V1_3
from nnhal.common.operations.blockwise import Block, assembled, blocks, fits
from nnhal.common.operations.definitions._movement import (
    NUMERIC_TYPES,
    Movement,
    require_rank_limit,
)
from nnhal.common.operations.error_bound import Bound
from nnhal.common.operations.op import (
    Aspect,
    Op,
    RuleViolation,
    require,
    require_axis,
    require_indexes,
    require_shape,
)
from nnhal.common.operations.quant import fixed, same_as
from nnhal.common.operations.signature import Types, forms, scalar, tensor
from nnhal.common.operations.sweeps import movement

_LOOKUPS = tensor("lookups", I32, rank=1)


def _take(x: Tensor, axis: int, indices: Tensor, param: str) -> Array:
    """Returns the slices of `x` at `indices`. Unlike in numpy, a negative index is an error."""
    require_indexes(indices.data, x.shape[axis], param)
    axis %= x.rank
    shape = (*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :])
    if fits(max(x.size, math.prod(shape))):
        return np.asarray(x.data.take(indices.data, axis))
    table = x.data.reshape(math.prod(x.shape[:axis]), x.shape[axis], -1)
    rows = indices.data.reshape(-1)

    def picked(block: Block) -> Array:
        return table[block[0], rows[block[1]], block[2]]

    return assembled((len(table), len(rows), table.shape[2]), picked).reshape(shape)


class Gather(Movement, code=OperationType.GATHER):
    """Picks the slices of x at `indices` along `axis`, which the axes of `indices` replace."""

    inputs = forms(tensor("x"), scalar("axis", default=0), tensor("indices", I32))
    types = NUMERIC_TYPES
    sweep = movement.GATHER

    @staticmethod
    def shape(x: Tensor, axis: int, indices: Tensor) -> Shape:
        axis = require_axis(axis, x.rank)
        require_rank_limit("indices", x.rank - 1 + indices.rank)
        return (*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :])

    @staticmethod
    def kernel(x: Tensor, axis: int, indices: Tensor) -> Array:
        return _take(x, axis, indices, "indices")


class EmbeddingLookup(Movement, code=OperationType.EMBEDDING_LOOKUP):
    """output[i] = x[lookups[i]], for a table x of rank 2 or more. An index out of range fails."""

    inputs = forms(_LOOKUPS, tensor("x"))
    types = (Types(V1_0, T=F32), Types(V1_2, T=(I32, Q8)), Types(V1_3, T=(F16, Q8_SIGNED)))
    sweep = movement.LOOKUP

    @staticmethod
    def shape(lookups: Tensor, x: Tensor) -> Shape:
        require(x.rank >= 2, "x", f"has rank {x.rank}, must be at least 2", Aspect.RANK)
        return (lookups.size, *x.shape[1:])

    @staticmethod
    def kernel(lookups: Tensor, x: Tensor) -> Array:
        return _take(x, 0, lookups, "lookups")


class HashtableLookup(Op, code=OperationType.HASHTABLE_LOOKUP):
    """output[i] = x[k] and hits[i] = 1, where keys[k] is lookups[i]. The keys must ascend.

    With no such key, hits[i] is 0 and output[i] is zero bytes, whatever the zeroPoint.
    """

    inputs = forms(_LOOKUPS, tensor("keys", I32, rank=1), tensor("x"))
    outputs = forms(
        tensor("output", quant=same_as("x")),
        tensor("hits", Q8, rank=1, quant=fixed(1.0, 0, when="hits")),
    )
    types = (Types(V1_0, T=(F32, I32, Q8)),)
    error_bound = Bound.LOOKUP
    sweep = movement.LOOKUP.plus(movement.HITS)

    @staticmethod
    def shape(lookups: Tensor, keys: Tensor, x: Tensor) -> list[Shape]:
        require_shape("keys", keys, x.shape[:1])
        return [(lookups.size, *x.shape[1:]), lookups.shape]

    @staticmethod
    def pack(keys: Tensor) -> Array:
        values = keys.data
        for block in blocks((len(values) - 1,)):
            earlier, later = values[:-1][block], values[1:][block]
            if (drops := np.flatnonzero(later < earlier)).size:
                fact = f"has {earlier[drops[0]]} before {later[drops[0]]}"
                raise RuleViolation("keys", f"{fact}, must be in ascending order")
        return values

    @staticmethod
    def kernel(lookups: Tensor, x: Tensor, packed: Array) -> list[Array]:
        table, hits = x.data.reshape(len(packed), -1), np.empty(lookups.shape, np.uint8)

        def picked(block: Block) -> Array:
            wanted = lookups.data[block[0]]
            rows = np.minimum(np.searchsorted(packed, wanted), len(packed) - 1)
            hits[block[0]] = found = packed[rows] == wanted
            values = table[rows, block[1]]
            values[~found] = 0
            return values

        result = assembled((len(hits), table.shape[1]), picked)
        return [result.reshape(len(hits), *x.shape[1:]), hits]
