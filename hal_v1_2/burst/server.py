"""The device's side of a burst."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from typing import Any

from nnhal.common.hosting.execution import Execution
from nnhal.common.hosting.host import Caller
from nnhal.common.model.enums import Version
from nnhal.common.model.errors import GeneralFailure, InvalidArgument, InvalidRequest
from nnhal.common.model.graph import Buffer
from nnhal.common.model.request import DataLocation
from nnhal.common.runtime.footprint import BOOKKEEPING_BYTES
from nnhal.hal_v1_0.convert import Wire
from nnhal.hal_v1_0.execution import new_execution
from nnhal.hal_v1_0.serving import answer, failure, read_pools
from nnhal.hal_v1_2.results import read_measure, result_fields
from nnhal.hal_v1_2.stubs.burst_pb2 import BurstDeviceMessage

# Gets a descriptor's position in the latest packet, and a size.
MapPool = Callable[[Caller, int, int], memoryview]
# A pool's index, an offset, and the bytes to put there.
_Write = tuple[int, int, bytes]
# Set for a call whose burst has moved to shared memory.
shared_pools: ContextVar[MapPool | None] = ContextVar("shared_pools", default=None)


@dataclass(frozen=True)
class _Slot:
    pool: memoryview
    inline: bool


def serve_burst(caller: Caller, messages: Iterator[Wire]) -> Iterator[Wire]:
    """Yields the device's messages in answer to the client's."""
    first = next(messages, None)
    try:
        if first is None or not first.HasField("configure"):
            raise InvalidRequest("a burst must start with configure")
        burst = _Burst(caller, first.configure.prepared_model_id, messages)
    except InvalidArgument as error:
        yield BurstDeviceMessage(configured=failure(error))
        return
    yield BurstDeviceMessage(configured={})
    yield from burst.serve()


def _reply(**fields: Any) -> Wire:
    return BurstDeviceMessage(result=fields)


def _take_writes(request: Wire) -> list[_Write]:
    """Removes the writes from a request, which leaves only its layout, and returns them."""
    writes = [(write.pool_index, write.offset, write.data) for write in request.writes[:]]
    request.ClearField("writes")
    return writes


def _apply(writes: Sequence[_Write], pools: Sequence[Buffer]) -> None:
    for index, (pool, offset, data) in enumerate(writes):
        if pool >= len(pools) or (end := offset + len(data)) > len(pools[pool]):
            fault = DataLocation(pool, offset, len(data)).fault(pools)
            raise InvalidRequest(f"write {index} {fault}")
        pools[pool][offset:end] = data  # type: ignore[index]  # A slot's pool is writable.


class _Burst:
    """The slots of a burst, and the execution of its latest request for as long as they last."""

    def __init__(self, caller: Caller, model_id: str, messages: Iterator[Wire]) -> None:
        self._caller = caller
        self._prepared = caller.model(model_id).prepared
        self._messages = messages
        self._slots: dict[int, _Slot] = {}
        self._execution: Execution | None = None
        # The latest result without its pools, and its serialized message.
        self._latest: tuple[object, bytes] = (None, b"")

    def serve(self) -> Iterator[Wire]:
        while (message := self._next()) is not None:
            if not message.HasField("execute"):
                kind = message.WhichOneof("kind") or "an empty message"
                yield _reply(**failure(GeneralFailure(f"the burst expected execute, not {kind}")))
                continue
            request = message.execute
            writes = _take_writes(request) if request.writes else ()
            if self._execution and self._execution.layout == request.SerializeToString():
                yield answer(_reply, partial(self._run, self._execution, writes, request.measure))
            else:
                self._execution = None
                yield from self._serve_new(request, writes)

    def _serve_new(self, request: Wire, writes: Sequence[_Write]) -> Iterator[Wire]:
        # Held here, so that a slot freed while others are fetched still serves this request.
        slots = {slot: self._slots.get(slot) for slot in request.slots}
        reply = None
        if unknown := [slot for slot, known in slots.items() if known is None]:
            yield BurstDeviceMessage(get_memories={"slots": unknown})
            reply = self._next()
        yield answer(_reply, lambda: self._run_new(request, writes, slots, reply))

    def _next(self) -> Wire | None:
        """Returns the next message that is not a freeMemory, after carrying those out."""
        for message in self._messages:
            if not message.HasField("free_memory"):
                return message
            self._slots.pop(message.free_memory, None)
            self._execution = None
        return None

    def _run_new(
        self,
        request: Wire,
        writes: Sequence[_Write],
        slots: dict[int, _Slot | None],
        reply: Wire | None,
    ) -> Wire:
        known = {slot: held for slot, held in slots.items() if held is not None}
        if unknown := [slot for slot in slots if slot not in known]:
            known |= self._learn(unknown, reply)
        pools = [known[slot].pool for slot in request.slots]
        inline = [known[slot].inline for slot in request.slots]
        measure, host = read_measure(request.measure), self._caller.host
        size = sum(len(known[slot].pool) for slot in request.slots if known[slot].inline)
        host.limits.require("message_bytes", size, "inline slots have {} bytes")
        _apply(writes, pools)
        execution = new_execution(self._prepared, request, pools, inline, Version.V1_2)
        is_held = known.keys() <= self._slots.keys()
        if is_held and execution.keep(request.SerializeToString(), host.memory):
            self._execution = execution
        return self._run(execution, (), measure)

    def _run(self, execution: Execution, writes: Sequence[_Write], measure: int) -> Wire:
        if writes:
            _apply(writes, execution.pools)
        result = execution.run(bool(measure))
        # Parsing the message again is quicker than building it.
        outcome = (result.status, result.message, result.shapes, result.timing)
        if outcome != self._latest[0]:
            message = _reply(**result_fields(result) | {"pools": ()})
            self._latest = outcome, message.SerializeToString()
        reply = BurstDeviceMessage.FromString(self._latest[1])
        for index, pool in result.pools.items():
            reply.result.pools.add(pool_index=index, data=bytes(pool))
        return reply

    def _learn(self, slots: list[int], reply: Wire | None) -> dict[int, _Slot]:
        answered = reply is not None and reply.HasField("memories") and not reply.memories.status
        memories = reply.memories.memories if reply is not None and answered else ()
        if len(memories) != len(slots):
            raise InvalidRequest(f"getMemories did not give a pool for each of slots {slots[:8]}")
        map_pool = shared_pools.get()
        if map_pool:
            pools = self._mapped(memories, map_pool)
        else:
            pools = read_pools(self._caller, memories, "memory")
        learned = {
            slot: self._new_slot(pool, not (map_pool or memory.pool_id))
            for slot, pool, memory in zip(slots, pools, memories, strict=True)
        }
        self._slots |= learned
        return learned

    def _mapped(self, memories: Sequence[Wire], map_pool: MapPool) -> list[Buffer]:
        pools: list[Buffer] = []
        positions = itertools.count()
        for index, memory in enumerate(memories):
            try:
                if memory.HasField("size"):
                    pools.append(map_pool(self._caller, next(positions), memory.size))
                elif memory.HasField("pool_id"):
                    pools.append(self._caller.pool(memory.pool_id))
                else:
                    raise ValueError("must have a size or a pool_id, in a same-host burst")
            except ValueError as error:
                raise InvalidRequest(f"memory {index} {error}") from None
        return pools

    def _new_slot(self, pool: Buffer, inline: bool) -> _Slot:
        slot = _Slot(pool if isinstance(pool, memoryview) else self._caller.pool_of(pool), inline)
        self._caller.host.memory.hold_for(slot, BOOKKEEPING_BYTES, "a slot")
        return slot
