"""The client's side of a burst."""

import itertools
import queue
import threading
from collections.abc import Callable
from typing import Any

from nnhal.common.enums import ErrorStatus
from nnhal.common.errors import ProtocolError
from nnhal.common.replies import Execution
from nnhal.hal_v1_0.convert import Wire
from nnhal.hal_v1_0.link import Link, checked, read_reply
from nnhal.hal_v1_2.results import read_result
from nnhal.hal_v1_2.stubs.burst_pb2 import BurstClientMessage


class Burst:
    """An open burst. `execute` manages slots itself; the other methods leave that to the caller.

    `memories` is what getMemories answers from, and `asked` has the slots that the device asked
    for during the last exchange.
    """

    def __init__(self, link: Link, method: Callable[..., Any], model_id: str) -> None:
        self.memories: dict[int, Wire] = {}
        self.asked: list[int] = []
        self._lock = threading.Lock()
        self._new_slots = itertools.count()
        self._held: list[tuple[int, object]] = []
        self._outbox: queue.SimpleQueue[Wire | None] = queue.SimpleQueue()
        self._outbox.put(BurstClientMessage(configure={"prepared_model_id": model_id}))
        self._stream = link.open_stream(method, iter(self._outbox.get, None))
        try:
            message = self._stream.receive()
            if not message.HasField("configured"):
                raise ProtocolError("a burst's first message from the device must be configured")
            checked(message.configured)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._outbox.put(None)
        self._stream.close()

    def free_memory(self, slot: int) -> None:
        self.memories.pop(slot, None)
        self._outbox.put(BurstClientMessage(free_memory=slot))

    def execute(self, request: Wire, measure: int = 0) -> Execution:
        """Runs an ordinary Request. An inline pool like the last in its place keeps its slot."""
        message: Wire = BurstClientMessage()
        burst = message.execute
        burst.measure = measure
        burst.inputs.extend(request.inputs)
        burst.outputs.extend(request.outputs)
        with self._lock:
            for index, memory in enumerate(request.pools):
                data = memory.data
                identity = (memory.WhichOneof("kind"), memory.pool_id, memory.size, len(data))
                if index == len(self._held):
                    self._held.append((next(self._new_slots), identity))
                elif self._held[index][1] != identity:
                    if self._held[index][0] in self.memories:
                        self.free_memory(self._held[index][0])
                    self._held[index] = (next(self._new_slots), identity)
                elif data:
                    burst.writes.add(pool_index=index, data=data)
                slot = self._held[index][0]
                self.memories[slot] = memory
                burst.slots.append(slot)
            result = self.exchange(message)
            # A slot would keep a registered pool alive on the device after its release.
            for index, memory in enumerate(request.pools):
                if memory.pool_id:
                    self.free_memory(self._held[index][0])
                    self._held[index] = (self._held[index][0], None)
            return result

    def exchange(self, message: Wire, answer: Wire | None = None) -> Execution:
        """Sends any message and waits for its result. `answer` replaces that to getMemories."""
        self.asked = []
        self._outbox.put(message)
        try:
            return self._result(len(message.execute.slots), answer)
        except BaseException:
            # A result may still come, and the next request would take it for its own.
            self.close()
            raise

    def _result(self, slots: int, answer: Wire | None) -> Execution:
        # A device may ask for one slot at a time, but not for ever.
        for _ in range(slots + 1):
            message = self._stream.receive()
            if message.HasField("result"):
                return read_result(message.result, read_reply(message.result))
            if not message.HasField("get_memories"):
                raise ProtocolError("a burst owed a result or get_memories, and sent neither")
            self.asked += message.get_memories.slots
            self._outbox.put(answer or self._memories_for(message.get_memories.slots))
        raise ProtocolError("the device keeps calling getMemories for one request")

    def _memories_for(self, slots: list[int]) -> Wire:
        if all(slot in self.memories for slot in slots):
            return BurstClientMessage(memories={"memories": [self.memories[s] for s in slots]})
        return BurstClientMessage(memories={"status": ErrorStatus.INVALID_ARGUMENT})
