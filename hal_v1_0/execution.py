"""Making an Execution of a request on the wire, or finding one that already has its layout."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from nnhal.common.hosting.device import PreparedModel
from nnhal.common.hosting.execution import Execution
from nnhal.common.hosting.host import Caller
from nnhal.common.model.enums import Version
from nnhal.common.model.graph import Buffer
from nnhal.common.model.replies import ExecutionResult
from nnhal.common.model.request import Request
from nnhal.hal_v1_0.convert import Wire, read_arguments
from nnhal.hal_v1_0.serving import read_pools

# Beyond this, moving the bytes costs far more than checking the request again.
_KEPT_POOL_BYTES = 64 << 10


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
    caller: Caller, call: Wire, memories: Sequence[Wire], version: Version, measure: bool = False
) -> Callable[[], ExecutionResult]:
    """Checks a call that executes a request, and returns the task that runs it.

    A model keeps its latest execution with small inline pools, for the next call of that layout.
    """
    model, host = caller.model(call.prepared_model_id), caller.host
    if (contents := _take_small_contents(memories)) is None:
        pools, inline = read_pools(caller, memories), [not m.HasField("pool_id") for m in memories]
        execution = new_execution(model.prepared, call.request, pools, inline, version)
        return partial(execution.run, measure)
    layout = call.SerializeToString()
    kept = model.take_execution()  # So that no other call can use its pools meanwhile.
    if kept and kept.layout == layout and kept.version is version:
        execution = kept
        for pool, data in zip(execution.pools, contents, strict=True):
            pool[:] = data  # type: ignore[index]  # Those of a kept execution are writable.
    else:
        host.limits.require("pool_bytes", max(map(len, contents), default=0), "a pool has {} bytes")
        pools, inline = [*map(bytearray, contents)], [True] * len(contents)
        execution = new_execution(model.prepared, call.request, pools, inline, version)
        execution.keep(layout, host.memory)

    def task() -> ExecutionResult:
        result = execution.run(measure)
        result.pools = {index: bytes(pool) for index, pool in result.pools.items()}
        model.put_back(execution)
        return result

    return task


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
