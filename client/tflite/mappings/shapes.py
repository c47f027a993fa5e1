"""Operations between a tensor and its shape."""

from nnhal.client.builder import Value
from nnhal.client.delegate.fallback import Cause, require
from nnhal.client.tflite.mappings.source_op import Mapper, SourceOp


def fill(s: SourceOp) -> Value:
    """The HAL's FILL takes a scalar, which a request can give but no operation on tensors can."""
    shape = s.integers(0, "shape") or [1]
    if (scalar := s.scalar(1)) is not None:
        return s.hal.fill(shape, scalar, out=s.sized_outs())
    x = s.value(1)
    for _ in shape[1:]:  # RESHAPE takes no int32.
        x = s.hal.expand_dims(x, 0)
    return s.hal.tile(x, shape, out=s.out())


def rank(s: SourceOp) -> Value:
    """It is folded unless the shape depends on values. FILL makes a tensor of the HAL's scalar."""
    require(s.shape(0), Cause.RANK, "input 0 has rank 0, and the HAL's tensors have an axis")
    return s.hal.fill([1], s.hal.rank(s.value(0)), out=s.sized_outs())


MAPPINGS: dict[str, Mapper] = {"FILL": fill, "RANK": rank}
