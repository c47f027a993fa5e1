"""The client's side of a burst on a gRPC stream, and what a same-host one shares with it."""

import itertools
import queue
import threading
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from nnhal.common.model.enums import ErrorStatus
from nnhal.common.model.replies import ExecutionResult, Mode
from nnhal.common.support.errors import NoLocalBurst, ProtocolError
from nnhal.hal_v1_0.convert import Wire
from nnhal.hal_v1_0.transport.link import Link, checked, read_reply
from nnhal.hal_v1_2.results import read_result
from nnhal.hal_v1_2.stubs.burst_pb2 import BurstClientMessage


class BurstCall:
    """An open configureExecutionBurst call, which has sent `configure`."""

    def __init__(self, link: Link, method: Callable[..., Any], **configuration: Any) -> None:
        self.link = link
        self._outbox: queue.SimpleQueue[Wire | None] = queue.SimpleQueue()
        self.send: Callable[[Wire], None] = self._outbox.put
        self.send(BurstClientMessage(configure=configuration))
        self._stream = link.open_stream(method, iter(self._outbox.get, None))
        self.receive = self._stream.receive
        # gRPC's sending thread waits for the outbox, however the call has ended.
        self._stream.when_done(partial(self._outbox.put, None))

    def close(self) -> None:
        self._stream.close()


def require_configured(message: Wire) -> str:
    """Raises the error in a `configured` message, or gives its text."""
    if not message.HasField("configured"):
        raise ProtocolError("a burst's first message from the device must be configured")
    return str(checked(message.configured).message)


def execute_message(inputs: Sequence[Wire], outputs: Sequence[Wire], measure: int) -> Wire:
    """Returns a burst's execute message with these arguments, and no slots yet."""
    message: Wire = BurstClientMessage()
    request = message.execute
    request.measure = measure
    request.inputs.extend(inputs)
    request.outputs.extend(outputs)
    return message


class Burst:
    """A configured burst. `execute` manages slots itself; other methods leave that to the caller.

    `memories` is what getMemories answers from, and `asked` has the slots that the device asked
    for during the last exchange. `why_not_local` is for one that was asked to be.
    """

    mode = Mode.STREAM_BURST

    def __init__(self, call: BurstCall, why_not_local: NoLocalBurst | None = None) -> None:
        self.why_not_local = why_not_local
        self.is_closed = False
        self.memories: dict[int, Any] = {}
        self.asked: list[int] = []
        self._call = call
        self._lock = threading.Lock()
        self._new_slots = itertools.count()
        self._held: list[tuple[int, object]] = []

    @property
    def is_local(self) -> bool:
        return self.mode is Mode.LOCAL_BURST

    def close(self) -> None:
        self.is_closed = True
        self._call.close()

    def free_memory(self, slot: int) -> None:
        self.memories.pop(slot, None)
        self._send(BurstClientMessage(free_memory=slot))

    def execute(self, request: Wire, measure: int = 0) -> ExecutionResult:
        """Runs an ordinary Request. An inline pool like the last in its place keeps its slot."""
        with self._lock:
            result = self.exchange(self._message(request, measure))
            # A slot would keep a registered pool alive on the device after its release.
            for index, memory in enumerate(request.pools):
                if memory.pool_id:
                    self._vacate(index)
            return result

    def bind(self, request: Wire) -> Callable[[Mapping[int, bytes], int], ExecutionResult]:
        """Returns a function that runs `request` with new contents in some of its inline pools.

        It takes those by index, and MeasureTiming. Any other request makes it invalid.
        """
        serialized = self._message(request, 0).SerializeToString()

        def run(contents: Mapping[int, bytes], measure: int) -> ExecutionResult:
            message: Wire = BurstClientMessage.FromString(serialized)
            for index, data in contents.items():
                message.execute.writes.add(pool_index=index, data=data)
            if measure:
                message.execute.measure = measure
            return self.exchange(message)

        return run

    def exchange(self, message: Wire, answer: Wire | None = None) -> ExecutionResult:
        """Sends any message and waits for its result. `answer` replaces that to getMemories."""
        self.asked = []
        return self._result(self._first_reply(message), message, answer)

    def _message(self, request: Wire, measure: int) -> Wire:
        message = execute_message(request.inputs, request.outputs, measure)
        for index, memory in enumerate(request.pools):
            data = memory.data
            identity = (memory.WhichOneof("kind"), memory.pool_id, memory.size, len(data))
            slot, is_new = self._slot_at(index, identity)
            if data and not is_new:
                message.execute.writes.add(pool_index=index, data=data)
            self.memories[slot] = memory
            message.execute.slots.append(slot)
        return message

    def _first_reply(self, message: Wire) -> Wire:
        try:
            self._send(message)
            return self._receive()
        except BaseException:
            # A result may still come, and the next request would take it for its own.
            self.close()
            raise

    def _slot_at(self, index: int, identity: object) -> tuple[int, bool]:
        """Returns the slot for a request's pool, and whether it is new."""
        if index == len(self._held):
            self._held.append((next(self._new_slots), identity))
        elif self._held[index][1] == identity:
            return self._held[index][0], False
        else:
            self._vacate(index)
            self._held[index] = (next(self._new_slots), identity)
        return self._held[index][0], True

    def _vacate(self, index: int) -> None:
        slot = self._held[index][0]
        self._held[index] = (slot, None)
        if slot in self.memories:
            self.free_memory(slot)

    def _result(self, reply: Wire, message: Wire, answer: Wire | None) -> ExecutionResult:
        try:
            result = self._after_questions(reply, message, answer).result
            return read_result(result, read_reply(result))
        except BaseException:
            self.close()
            raise

    def _after_questions(self, reply: Wire, message: Wire, answer: Wire | None) -> Wire:
        questions = 0
        while not reply.HasField("result"):
            if not reply.HasField("get_memories"):
                raise ProtocolError("a burst owed a result or get_memories, and sent neither")
            # A device may ask for one slot at a time, but not for ever.
            if (questions := questions + 1) > len(message.execute.slots):
                raise ProtocolError("the device keeps calling getMemories for one request")
            self.asked += (slots := reply.get_memories.slots)
            if answer is not None:
                self._send(answer)
            elif all(slot in self.memories for slot in slots):
                self._send_memories([self.memories[slot] for slot in slots])
            else:
                self._send(BurstClientMessage(memories={"status": ErrorStatus.INVALID_ARGUMENT}))
            reply = self._receive()
        return reply

    def _send_memories(self, memories: Sequence[Any]) -> None:
        self._send(BurstClientMessage(memories={"memories": memories}))

    def _send(self, message: Wire) -> None:
        self._call.send(message)

    def _receive(self) -> Wire:
        return self._call.receive()


def open_burst(link: Link, method: Callable[..., Any], model_id: str) -> Burst:
    """Configures a burst on the gRPC stream."""
    call = BurstCall(link, method, prepared_model_id=model_id)
    try:
        require_configured(call.receive())
    except BaseException:
        call.close()
        raise
    return Burst(call)
