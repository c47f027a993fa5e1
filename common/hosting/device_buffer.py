"""A buffer that stays on the device between executions, and the roles it may be used in."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from nnhal.common.model.errors import GeneralFailure, InvalidArgument
from nnhal.common.model.graph import MAX_RANK, Buffer, Shape
from nnhal.common.model.tensor import (
    PartialShape,
    Tensor,
    declared_shape,
    describe_shape,
    full_shape,
    merge_shapes,
)


class Role(NamedTuple):
    """An "input" or "output" of a prepared model."""

    model_id: str
    side: str
    position: int


class Contents(NamedTuple):
    """A buffer's value. It is replaced and never changed, so executions can go on reading it."""

    data: Buffer
    shape: Shape


class DeviceBuffer:
    """An IBuffer. Its descriptor and roles fix `shape`; `contents` is None until it is written."""

    def __init__(self, dimensions: Shape, roles: Mapping[Role, Tensor]) -> None:
        """Raises InvalidArgument if the roles' operands clash."""
        if not roles:
            raise InvalidArgument("a buffer needs at least one role")
        first, *others = (tensor.operand for tensor in roles.values())
        for name in ("type", "scale", "zero_point", "channel_quant", "extension_params"):
            if any(getattr(other, name) != getattr(first, name) for other in others):
                raise InvalidArgument(f"the roles' operands differ in {name}")
        self.roles = frozenset(roles)
        self.contents: Contents | None = None
        self._type = first.type
        self.shape = self.agreeing(
            "the descriptor", dimensions, None if first.type.is_tensor else ()
        )
        for role, tensor in roles.items():
            place = f"{role.side} {role.position} of a role's model"
            self.shape = _merged(place, declared_shape(tensor.operand), self.shape)

    def agreeing(self, place: str, dimensions: Sequence[int], known: PartialShape) -> PartialShape:
        """Merges `dimensions` into the shape `known`. Raises InvalidArgument if they disagree."""
        if len(dimensions) > MAX_RANK:
            raise InvalidArgument(f"{place} has rank {len(dimensions)}; the limit is {MAX_RANK}")
        if min(dimensions, default=0) < 0:
            raise InvalidArgument(
                f"{place} has dimensions {list(dimensions)}; none may be negative"
            )
        return _merged(place, tuple(extent or None for extent in dimensions) or None, known)

    def size_of(self, shape: Shape) -> int:
        return math.prod(shape) * self._type.dtype.itemsize

    def read(self, place: str) -> Contents:
        if (contents := self.contents) is None:
            raise GeneralFailure(
                f"{place} is uninitialized: nothing has written it, or that failed"
            )
        return contents

    def shape_for_copy(self, dimensions: Sequence[int], size: int) -> Shape:
        """Returns the buffer's shape after a copyFrom of `size` bytes. Raises InvalidArgument."""
        known = self.agreeing("the copy", dimensions, self.shape)
        shape = full_shape(known)
        if shape is None or 0 in dimensions:
            raise InvalidArgument(f"the copy is {describe_shape(known)}; it must give every extent")
        self.require_size(shape, size)
        return shape

    def require_size(self, shape: Shape, size: int) -> None:
        if size != self.size_of(shape):
            raise InvalidArgument(
                f"the memory has {size} bytes, but {self._type.name} {list(shape)} "
                f"has {self.size_of(shape)}"
            )


def _merged(place: str, shape: PartialShape, known: PartialShape) -> PartialShape:
    try:
        return merge_shapes(shape, known)
    except ValueError:
        raise InvalidArgument(
            f"{place} is {describe_shape(shape)}, but the buffer is {describe_shape(known)}"
        ) from None
