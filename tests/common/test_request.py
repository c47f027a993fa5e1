import numpy as np
import pytest

from nnhal.client import ModelBuilder
from nnhal.common import InvalidRequest, validate_model
from nnhal.common.model.request import DataLocation, Request, RequestArgument
from nnhal.common.validation.requests import RequestValidator


def at(offset, length=8, dimensions=(), pool=0):
    return RequestArgument(False, DataLocation(pool, offset, length), dimensions)


def check(x=None, y=None, output=None, unknown_outputs=True, pools=None):
    """x is [?], y is [2], and the output [2]."""
    builder = ModelBuilder()
    model = builder.finish(builder.add(builder.input((None,)), builder.input((2,))))
    pools = pools or [bytearray(np.arange(8, dtype=np.float32).tobytes())]
    request = Request([x or at(0, 8, (2,)), y or at(8)], [output or at(16)], pools)
    return RequestValidator(validate_model(model))(request, unknown_outputs)


def test_inputs_become_read_only_arrays():
    x, y = check().read_inputs()
    assert (x.tolist(), y.tolist(), x.flags.writeable) == ([0, 1], [2, 3], False)


def test_inputs_may_overlap_and_be_unaligned():
    pool = bytearray(b"\0" + np.float32([1, 2]).tobytes() + bytes(23))
    x, y = check(x=at(1, 8, (2,)), y=at(1), pools=[pool]).read_inputs()
    assert x.tolist() == y.tolist() == [1, 2]


def test_a_zero_location_is_the_whole_pool():
    valid = check(output=at(0, 0, pool=1), pools=[bytearray(16), bytearray(12)])
    assert len(valid.outputs[0].memory) == 12


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"x": at(0)}, "input 0 is [?]; the model or request must give every extent"),
        ({"y": at(8, 8, (3,))}, "input 1 has dimensions [3], but the model fixes [2]"),
        ({"y": at(8, 8, (0,))}, "input 1 has dimensions [0], but the model fixes [2]"),
        ({"y": at(8, 7)}, "input 1 has 7 bytes, but TENSOR_FLOAT32 [2] needs 8"),
        ({"y": at(8, pool=1)}, "input 1 is in pool 1, but there are 1 pools"),
        ({"y": RequestArgument(True)}, "has no value, but operation 0 (ADD) needs it as input 1"),
        ({"y": RequestArgument(True, dimensions=(2,))}, "can have no location or dimensions"),
        ({"output": at(28)}, "output 0 is at bytes 28 to 36 of pool 0, which has 32"),
        ({"output": at(12)}, "output 0 overlaps input 1"),
        ({"x": at(20, 4, (1,))}, "input 0 overlaps output 0"),
        ({"output": at(8, pool=1), "pools": [bytearray(32)] * 2}, "overlaps"),
    ],
)
def test_a_broken_rule_is_named(arguments, message):
    with pytest.raises(InvalidRequest) as raised:
        check(**arguments)
    assert message in str(raised.value)


def test_a_request_like_the_last_is_checked_against_its_own_pools():
    builder = ModelBuilder()
    validator = RequestValidator(validate_model(builder.finish(builder.neg(builder.input((2,))))))

    def validate(*pools):
        return validator(Request([at(0)], [at(0, pool=1)], pools), True)

    for value in (1, 2):
        pool = bytearray(np.float32([value, 0]).tobytes())
        assert validate(pool, bytearray(8)).read_inputs()[0].tolist() == [value, 0]
    with pytest.raises(InvalidRequest, match="output 0 overlaps input 0"):
        validate(pool, pool)
    with pytest.raises(InvalidRequest, match="which has 7"):
        validate(pool, bytearray(7))


def test_indexes_cannot_change_under_a_driver():
    builder = ModelBuilder()
    model = builder.finish(builder.gather(builder.input((2,)), indices=builder.input((2,), "i4")))
    pool = bytearray(24)
    valid = RequestValidator(validate_model(model))(Request([at(0), at(8)], [at(16)], [pool]), True)
    values, indexes = valid.read_inputs()
    pool[:16] = b"\x40" * 16
    assert values.all()
    assert not indexes.any()
    assert valid.read_inputs()[1].all()
