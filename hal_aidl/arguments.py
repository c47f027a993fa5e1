"""The device's side of AIDL's own rules for a call, which it then serves as the 1.3 call."""

import math
from collections.abc import Sequence

from nnhal.common.hosting.host import Caller
from nnhal.common.model.budget import stoppable
from nnhal.common.model.errors import InvalidArgument, InvalidRequest
from nnhal.common.model.graph import MAX_RANK
from nnhal.common.model.tensor import Tensor, declared_shape, full_shape, merge_shapes
from nnhal.hal_aidl.convert import OMITTED, Codec, require_location, require_not_negative
from nnhal.hal_v1_0.convert import Wire
from nnhal.hal_v1_0.stubs import types_pb2 as v1_0
from nnhal.hal_v1_3.stubs import buffer_pb2

_CODEC = Codec()


def copy_time(source: Wire, field: str, target: Wire) -> None:
    """Copies FIELD_ns to a 1.3 message's `field`, if it is given. Raises InvalidArgument."""
    if source.HasField(name := f"{field}_ns") and (time := getattr(source, name)) != OMITTED:
        if time < 0:
            label = source.DESCRIPTOR.fields_by_name[name].json_name
            raise InvalidArgument(f"{label} is {time}; only -1, for none, may be negative")
        setattr(target, field, time)


def require_hints(config: Wire, hints: Sequence[Wire]) -> None:
    """Checks a config's list of hints. No driver is given any, since each may ignore them all."""
    _CODEC.require_prefixes(config)
    tokens = set()
    for index, hint in enumerate(stoppable(hints)):
        if hint.token in tokens:
            raise InvalidArgument(f"hint {index} repeats the token {hint.token:#x}")
        tokens.add(hint.token)


def execution_call(kind: type[Wire], caller: Caller, model_id: str, call: Wire) -> Wire:
    """Returns a 1.3 message of this `kind` for an AIDL call that has a request."""
    older = kind(prepared_model_id=model_id)
    settings: Wire = getattr(call, "config", call)
    if settings is not call:
        require_hints(settings, settings.execution_hints)
    older.measure = int(settings.measure_timing)
    copy_time(settings, "loop_timeout_duration", older)
    _copy_request(caller, model_id, call.request, older.request)
    return older


def require_memory_tokens(call: Wire) -> None:
    tokens, pools = call.memory_identifier_tokens, call.request.pools
    if len(tokens) != len(pools):
        raise InvalidRequest(
            f"there are {len(tokens)} memoryIdentifierTokens for {len(pools)} pools"
        )
    require_memory_token(min(tokens, default=OMITTED))


def require_memory_token(token: int) -> None:
    if token < OMITTED:
        raise InvalidArgument(f"a memory identifier token is {token}; only -1 may be negative")


def allocation_call(call: Wire) -> Wire:
    """Returns the 1.3 message for a call of allocate."""
    require_not_negative("the descriptor", "dimensions", call.desc.dimensions)
    for side in ("input", "output"):
        for number, role in enumerate(stoppable(getattr(call, f"{side}_roles"))):
            place = f"{side} role {number}"
            require_not_negative(place, "its indexes", [role.model_index, role.io_index])
            if not 0 < role.probability <= 1:
                raise InvalidArgument(
                    f"{place} has probability {role.probability:g}, must be in (0, 1]"
                )
    return buffer_pb2.AllocateRequest.FromString(call.SerializeToString())  # It has these numbers.


def _copy_request(caller: Caller, model_id: str, request: Wire, older: Wire) -> None:
    model = caller.model(model_id).prepared.model
    sizes = [
        _copy_pool(caller, index, pool, older.pools.add())
        for index, pool in enumerate(stoppable(request.pools))
    ]
    for side, tensors in (("input", model.inputs), ("output", model.outputs)):
        arguments, copies = getattr(request, f"{side}s"), getattr(older, f"{side}s")
        if len(arguments) != len(tensors):
            raise InvalidRequest(
                f"the request has {len(arguments)} {side}s, but the model has {len(tensors)}"
            )
        for position, (argument, tensor) in enumerate(zip(arguments, tensors, strict=True)):
            _require_argument(f"{side} {position}", argument, tensor, sizes)
            at = argument.location
            location = v1_0.DataLocation(
                pool_index=at.pool_index, offset=at.offset, length=at.length
            )
            copies.add(
                has_no_value=argument.has_no_value,
                location=location,
                dimensions=argument.dimensions,
            )


def _copy_pool(caller: Caller, index: int, pool: Wire, older: Wire) -> int | None:
    """Fills in a 1.3 MemoryPool. Returns the pool's size, or None for a device buffer."""
    if not (kind := pool.WhichOneof("kind")):
        raise InvalidRequest(f"pool {index} has no data, size, pool_id or token")
    value = getattr(pool, kind)
    if kind == "token":
        if value <= 0:
            raise InvalidRequest(f"pool {index} has token {value}; a device buffer's is above 0")
        older.token = value
        return None
    setattr(older.hidl_memory, kind, value)
    try:
        return value if kind == "size" else len(value if kind == "data" else caller.pool(value))
    except InvalidArgument as error:
        raise InvalidRequest(f"pool {index}: {error}") from None


def _require_argument(
    name: str, argument: Wire, tensor: Tensor, sizes: Sequence[int | None]
) -> None:
    """Checks signs, padding and length. What AIDL shares with 1.3 is checked there."""
    location, dimensions = argument.location, argument.dimensions[:]
    require_location(name, location)
    require_not_negative(name, "dimensions", dimensions)
    index, length, padding = location.pool_index, location.length, location.padding
    if not argument.has_no_value and index >= len(sizes):
        return
    if argument.has_no_value or (size := sizes[index]) is None:
        if padding:
            fact = "has no value" if argument.has_no_value else "is a device buffer"
            raise InvalidRequest(f"{name} {fact}, so its padding must be 0")
        return
    if (end := location.offset + length + padding) > size:
        raise InvalidRequest(
            f"{name} is at bytes {location.offset} to {end} of pool {index}, "
            f"its padding of {padding} included, but the pool has {size}"
        )
    if not length:
        raise InvalidRequest(f"{name} has length 0, which in AIDL is not the whole pool")
    needed = _known_size(tensor, dimensions)
    if needed and length != needed:
        raise InvalidRequest(
            f"{name} has length {length}; its dimensions are known, so that must be its size, "
            f"{needed}"
        )


def _known_size(tensor: Tensor, dimensions: Sequence[int]) -> int:
    """Returns an argument's size in bytes, or 0 if it is unknown.

    It is 0 for invalid dimensions too, so that the checks of 1.3 name the rule that they break.
    """
    if len(dimensions) > MAX_RANK:
        return 0
    given = tuple(extent or None for extent in dimensions) or None
    try:
        shape = full_shape(merge_shapes(given, declared_shape(tensor.operand)))
    except ValueError:
        return 0
    return 0 if shape is None else math.prod(shape) * tensor.dtype.itemsize
