import numpy as np
import pytest

from nnhal.common.model.enums import Version
from nnhal.common.model.errors import HalError
from tests.support import run
from tools.cases.graph import FLOAT16, FLOAT32, INT32, Graph

OLD_SPARSE, DENSE, SPARSE = 1, 2, 3
ROWS = [[1, 0], [2, 0], [3, -4]]


def projection(code, shape=(3, 4), weights=None, kind=FLOAT32):
    graph = Graph("lsh")
    inputs = [
        graph.constant(kind, np.arange(np.prod(shape)).reshape(shape) / 4),
        graph.input(INT32, ROWS),
        graph.omitted(kind, 1) if weights is None else graph.input(kind, weights),
        code,
    ]
    graph.operation("LSH_PROJECTION", inputs, [graph.output(INT32, [0], declared=(0,))])
    return graph.case()


def values(*args, **options):
    return run(projection(*args, **options))[0]


def test_sparse_types_pack_the_dense_bits_and_the_new_one_adds_offsets():
    packed = values(DENSE, weights=[1, 1, 1]).reshape(3, 4) @ [8, 4, 2, 1]
    assert values(OLD_SPARSE).tolist() == packed.tolist()
    assert (values(SPARSE) - packed).tolist() == [0, 16, 32]


def test_hashes_are_signed():
    bits = values(DENSE, weights=[1, 0, 0])
    assert 0 < bits.sum() < bits.size
    assert (values(DENSE, weights=[-1, 0, 0]) == 1 - bits).all()


def test_a_sum_of_zero_gives_zero():
    assert not values(DENSE, weights=[0, 0, 0]).any()


def test_half_precision_seeds_are_hashed_as_float32():
    assert values(SPARSE, kind=FLOAT16).tolist() == values(SPARSE).tolist()


def test_the_32nd_bit_is_the_sign():
    bits = values(DENSE, (8, 32), [1, 1, 1]).astype(np.uint8)
    assert values(OLD_SPARSE, (8, 32)).tolist() == np.packbits(bits).view(">i4").tolist()
    assert values(SPARSE, (2, 31))[1] < 0


def test_only_the_new_sparse_type_needs_hal_1_2():
    assert projection(OLD_SPARSE).version == Version.V1_0
    assert projection(SPARSE).version == Version.V1_2


@pytest.mark.parametrize(
    ("arguments", "param"),
    [
        ((0,), "projection_type"),
        ((4,), "projection_type"),
        ((DENSE,), "weights"),
        ((DENSE, (3, 4), [1, 1]), "weights"),
        ((OLD_SPARSE, (3, 4), [1, 1, 1]), "weights"),
        ((OLD_SPARSE, (1, 33)), "hash_functions"),
        ((SPARSE, (3, 31)), "hash_functions"),
    ],
)
def test_illegal_input_is_named(arguments, param):
    with pytest.raises(HalError, match=rf"LSH_PROJECTION.*\({param}\)"):
        values(*arguments)
