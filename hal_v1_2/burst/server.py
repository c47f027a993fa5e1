"""The device's side of a burst."""

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from nnhal.common.hosting.host import Caller
from nnhal.common.model.enums import Version
from nnhal.common.model.errors import GeneralFailure, InvalidArgument, InvalidRequest
from nnhal.common.model.graph import Buffer
from nnhal.common.model.replies import Execution
from nnhal.common.model.request import DataLocation
from nnhal.common.runtime.footprint import BOOKKEEPING_BYTES
from nnhal.hal_v1_0.convert import Wire
from nnhal.hal_v1_0.repeats import Repeat
from nnhal.hal_v1_0.serving import Binding, answer, failure, read_pools
from nnhal.hal_v1_0.transport.message_template import STENCIL_BYTES
from nnhal.hal_v1_2.results import read_measure, result_fields
from nnhal.hal_v1_2.stubs.burst_pb2 import BurstDeviceMessage

# Gets a descriptor's position in the latest packet, and a size.
MapPool = Callable[[Caller, int, int], memoryview]
# Set for a call whose burst has moved to shared memory.
shared_pools: ContextVar[MapPool | None] = ContextVar("shared_pools", default=None)


@dataclass(frozen=True)
class _Slot:
    pool: memoryview
    inline: bool


def serve_burst(caller: Caller, messages: Iterator[Wire]) -> Iterator[Wire]:
    """The device's messages in answer to the client's."""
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


def _write_result(result: Execution) -> Wire:
    return _reply(**result_fields(result))


class _Burst:
    def __init__(self, caller: Caller, model_id: str, messages: Iterator[Wire]) -> None:
        self._caller = caller
        self._prepared = caller.prepared_model(model_id)
        self._messages = messages
        self._slots: dict[int, _Slot] = {}
        # The latest execution while its slots last; at first, only the length of its message.
        self._kept: Repeat | int | None = None

    def serve(self) -> Iterator[Wire]:
        while (message := self._next()) is not None:
            if isinstance(self._kept, Repeat) and self._kept.load(message.SerializeToString()):
                yield answer(_reply, functools.partial(self._kept.run, self._prepared))
            elif message.HasField("execute"):
                earlier, self._kept = self._kept, message.ByteSize()
                yield from self._answer(message, earlier == self._kept <= STENCIL_BYTES)
            else:
                kind = message.WhichOneof("kind") or "an empty message"
                yield _reply(**failure(GeneralFailure(f"the burst expected execute, not {kind}")))

    def _answer(self, message: Wire, keep: bool) -> Iterator[Wire]:
        request = message.execute
        # Held here, so that a slot freed while others are fetched still serves this request.
        slots = {slot: self._slots.get(slot) for slot in request.slots}
        reply = None
        if unknown := [slot for slot, known in slots.items() if known is None]:
            yield BurstDeviceMessage(get_memories={"slots": unknown})
            reply = self._next()
        keep = keep and not (unknown or request.measure)
        yield answer(_reply, functools.partial(self._execute, message, slots, reply, keep))

    def _next(self) -> Wire | None:
        """The next message that is not a freeMemory, after carrying those out."""
        for message in self._messages:
            if not message.HasField("free_memory"):
                return message
            self._slots.pop(message.free_memory, None)
            self._kept = None
        return None

    def _execute(
        self, message: Wire, slots: dict[int, _Slot | None], reply: Wire | None, keep: bool
    ) -> dict[str, Any]:
        request = message.execute
        known = {slot: held for slot, held in slots.items() if held is not None}
        if unknown := [slot for slot in slots if slot not in known]:
            known |= self._learn(unknown, reply)
        pools = [known[slot].pool for slot in request.slots]
        inline = [known[slot].inline for slot in request.slots]
        measure = read_measure(request.measure)
        size = sum(len(known[slot].pool) for slot in request.slots if known[slot].inline)
        self._caller.host.limits.require("message_bytes", size, "inline slots have {} bytes")
        targets = []
        for index, write in enumerate(request.writes):
            data = write.data
            if fault := DataLocation(write.pool_index, write.offset, len(data)).fault(pools):
                raise InvalidRequest(f"write {index} {fault}")
            if data:
                targets.append(pools[write.pool_index][write.offset : write.offset + len(data)])
                targets[-1][:] = data
        binding = Binding(self._prepared, request, pools, inline, Version.V1_2)
        if keep and size <= STENCIL_BYTES:
            self._kept = Repeat(message, binding, targets, (), _write_result)
        return result_fields(binding.run(self._prepared, measure))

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
        with self._caller.host.memory.claim(BOOKKEEPING_BYTES, "a slot") as claim:
            slot = _Slot(
                pool if isinstance(pool, memoryview) else self._caller.pool_of(pool), inline
            )
            claim.pass_to(slot)
        return slot
