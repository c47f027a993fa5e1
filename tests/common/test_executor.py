import weakref

import numpy as np
import pytest

from nnhal.client import ModelBuilder
from nnhal.common import (
    ErrorStatus,
    Executor,
    Extension,
    ExtensionOperationType,
    GeneralFailure,
    Op,
    OperandType,
    Version,
    validate_model,
)
from nnhal.common.hosting.device import Device
from nnhal.common.model.quantization import Multiplier, round_half_away
from nnhal.common.model.request import DataLocation, Request, RequestArgument
from nnhal.common.operations.signature import Types, forms, tensor
from nnhal.server import ReferenceDriver


def spy():
    """An operation that records when it packs, and how many earlier results are still alive."""
    packs, alive, results = [], [], []

    class Scale(Op, code=ExtensionOperationType("test.spy", 0)):
        inputs = forms(tensor("x"), tensor("weights"))
        types = (Types(Version.V1_2, T=OperandType.TENSOR_FLOAT32),)

        @staticmethod
        def shape(x):
            return x.shape

        @staticmethod
        def pack(weights):
            packs.append(weights.data.tolist())
            return weights.data

        @staticmethod
        def kernel(x, packed):
            alive.append(sum(result() is not None for result in results))
            results.append(weakref.ref(result := x.data * packed))
            return result

    return Scale, packs, alive


def executor(op, builder, output):
    return Executor(validate_model(builder.finish(output), None, [Extension("test.spy", [op])]))


def test_constants_are_packed_once_and_fed_weights_each_time():
    op, packs, _ = spy()
    builder = ModelBuilder()
    x, fed = builder.input((None,)), builder.input((1,))
    planned = executor(op, builder, builder.operation(op, builder.operation(op, x, [2.0]), fed))
    assert packs == [[2]]
    for weight in (3, 4):
        (result,) = planned.run([np.float32([1, 10]), np.float32([weight])])
        assert result.tolist() == [2 * weight, 20 * weight]
    assert packs == [[2], [3], [4]]


def test_temporaries_are_freed_after_their_last_use():
    op, _, alive = spy()
    builder = ModelBuilder()
    value = builder.input((4,))
    for _ in range(5):
        value = builder.operation(op, value, [2.0])
    executor(op, builder, value).run([np.ones(4, np.float32)])
    assert alive == [0, 1, 1, 1, 1]


@pytest.mark.parametrize(("times", "words"), [(2**14, "the limit"), (2**30, "32-bit sizes")])
def test_a_huge_result_is_refused_before_it_is_made(times, words):
    builder = ModelBuilder()
    x, multiples = builder.input((1, 3)), builder.input((2,), np.int32)
    planned = Executor(validate_model(builder.finish(builder.tile(x, multiples))))
    with pytest.raises(GeneralFailure, match=rf"operation 0 \(TILE\).*{words}"):
        planned.run([np.ones((1, 3), np.float32), np.int32([times, times])])


def test_halves_round_away_from_zero():
    values = np.float32([0.5, 1.5, 2.5, -0.5, -2.5, 0.49999997])
    assert round_half_away(values).tolist() == [1, 2, 3, -1, -3, 0]


def test_the_multiplier_rounds_twice():
    # A quarter of 5 is 1.25; halved to 2.5 it rounds to 3, and halved again to 2.
    assert Multiplier.of(0.25)(np.int32([5, -5, 6, -6])).tolist() == [2, -1, 2, -2]
    assert Multiplier.of([3.0, 2.0**-40])(np.int32([7, 2**31 - 1])).tolist() == [21, 0]


@pytest.mark.parametrize("offset", [0, 1])
@pytest.mark.parametrize("name", ["add", "sub", "mul", "div"])
def test_large_outputs_are_computed_where_the_request_wants_them(name, offset):
    size, builder = 1 << 15, ModelBuilder()
    x, scales = builder.input((size,)), np.float32([[2], [-4]])
    first = getattr(builder, name)(x, scales, activation="relu6")
    model = validate_model(builder.finish(first, builder.relu1(first), builder.neg(first)))
    values = np.linspace(-30, 30, size, dtype=np.float32)
    pools = [values.tobytes(), *(bytearray(offset + 8 * size) for _ in range(3))]
    outputs = [RequestArgument(False, DataLocation(at, offset, 8 * size)) for at in (1, 2, 3)]
    prepared = Device(ReferenceDriver()).prepare(model)
    valid = prepared.validate(Request([RequestArgument()], outputs, pools), Version.V1_2)
    results = prepared.execute(valid, False).check().values
    written = [np.frombuffer(pool, np.float32, offset=offset) for pool in pools[1:]]
    assert list(map(np.shares_memory, results, written)) == [not offset, not offset, False]
    for actual, expected in zip(written, Executor(model).run([values]), strict=True):
        np.testing.assert_array_equal(actual, expected.ravel())

    pools[1], outputs[0] = bytearray(8 * size - 1), RequestArgument(False, DataLocation(1))
    valid = prepared.validate(Request([RequestArgument()], outputs, pools), Version.V1_2)
    assert prepared.execute(valid, False).status is ErrorStatus.OUTPUT_INSUFFICIENT_SIZE
    assert not any(pools[1])


def test_an_operand_named_out_is_not_given_an_output_buffer():
    class Shift(Op, code=ExtensionOperationType("test.spy", 0)):
        inputs = forms(tensor("x"), tensor("out"))
        types = (Types(Version.V1_2, T=OperandType.TENSOR_FLOAT32),)

        @staticmethod
        def shape(x):
            return x.shape

        @staticmethod
        def kernel(x, out=None):
            return x.data + out.data

    builder, x = ModelBuilder(), np.ones(1 << 15, np.float32)
    planned = executor(Shift, builder, builder.operation(Shift, builder.input(x.shape), [2.0]))
    assert (planned.run([x], [np.zeros_like(x)])[0] == 3).all()
