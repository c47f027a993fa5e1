"""Making an Execution of a request on the wire, or finding one that already has its layout."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

from nnhal.common.hosting.device import PreparedModel
from nnhal.common.hosting.execution import Execution
from nnhal.common.hosting.host import Caller
from nnhal.common.model.enums import Version
from nnhal.common.model.graph import Buffer
from nnhal.common.model.replies import ExecutionResult
from nnhal.common.model.request import Request
from nnhal.hal_v1_0.convert import Wire, read_arguments
from nnhal.hal_v1_0.serving import Work, read_pools

# Beyond this, moving the bytes costs far more than checking the request again.
_KEPT_POOL_BYTES = 64 << 10

# Gives the fields of a version's ExecutionResult.
Fields: TypeAlias = Callable[[ExecutionResult], dict[str, Any]]


def new_execution(
    prepared: PreparedModel,
    request: Wire,
    pools: Sequence[Buffer],
    inline: Sequence[bool],
    version: Version,
) -> Execution:
    """Checks the arguments of `request` against `pools`. Raises InvalidRequest.

    The pools that are `inline` and hold an output go back in the reply.
    """
    outputs = read_arguments(request.outputs)
    written = {each.location.pool_index for each in outputs if not each.has_no_value}
    pools = [
        bytearray(pool) if index in written and isinstance(pool, bytes) else pool
        for index, pool in enumerate(pools)
    ]
    returned = [index for index in range(len(pools)) if index in written and inline[index]]
    checked = Request(read_arguments(request.inputs), outputs, pools)
    return Execution(prepared, checked, version, returned)


def launch_execution(
    caller: Caller,
    call: Wire,
    memories: Sequence[Wire],
    version: Version,
    reply: Wire,
    fields: Fields,
    measure: bool = False,
) -> Work:
    """Checks a call that executes a request, and returns the task that fills in `reply`.

    A model keeps its latest execution with small inline pools, for the next call of that layout.
    """
    model, host = caller.model(call.prepared_model_id), caller.host
    if (contents := _take_small_contents(memories)) is None:
        pools, inline = read_pools(caller, memories), [not m.HasField("pool_id") for m in memories]
        once = new_execution(model.prepared, call.request, pools, inline, version)
        return lambda: fields(once.run(measure))
    layout = call.SerializeToString()
    execution = model.take_execution()  # So that no other call can use its pools meanwhile.
    if execution and execution.layout == layout and execution.version is version:
        for pool, data in zip(execution.pools, contents, strict=True):
            pool[:] = data  # type: ignore[index]  # Those of a kept execution are writable.
    else:
        host.limits.require("pool_bytes", max(map(len, contents), default=0), "a pool has {} bytes")
        pools, inline = [*map(bytearray, contents)], [True] * len(contents)
        execution = new_execution(model.prepared, call.request, pools, inline, version)
        execution.keep(layout, host.memory)

    def task() -> Wire:
        run_into(reply, execution, measure, fields)
        model.put_back(execution)
        return reply

    return task


def run_into(reply: Wire, execution: Execution, measure: bool, fields: Fields) -> None:
    """Runs `execution`, and writes its result into the empty ExecutionResult `reply`."""
    result = execution.run(measure)
    outcome = (result.status, result.message, result.shapes, result.timing)
    if outcome != execution.reply[0]:
        message = type(reply)(**fields(replace(result, pools={})))
        execution.reply = (outcome, message.SerializeToString())
    reply.MergeFromString(execution.reply[1])
    for index, pool in result.pools.items():
        reply.pools.add(pool_index=index, data=bytes(pool))


def _take_small_contents(memories: Sequence[Wire]) -> list[bytes] | None:
    """Returns what each pool starts with and leaves only its size, if all are inline and small."""
    contents, filled, room = [], [], _KEPT_POOL_BYTES
    for memory in memories[:]:  # A slice of a repeated field is quicker than its iterator.
        data = memory.data
        if not 0 < (size := len(data) or memory.size) <= room:
            return None
        room -= size
        contents.append(data or bytes(size))
        if data:
            filled.append((memory, size))
    for memory, size in filled:
        memory.size = size
    return contents


def result_fields(result: ExecutionResult) -> dict[str, Any]:
    """Returns the fields that every version's ExecutionResult has."""
    pools = [{"pool_index": index, "data": bytes(pool)} for index, pool in result.pools.items()]
    return {"status": result.status, "message": result.message, "pools": pools}
