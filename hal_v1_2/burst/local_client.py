"""The client's side of a same-host burst."""

import re
import socket
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from typing import Any, NoReturn

from google.protobuf.message import DecodeError

from nnhal.common.model.replies import ExecutionResult, Mode
from nnhal.common.model.request import RequestArgument
from nnhal.common.support.errors import NoLocalBurst, ProtocolError, Unreachable
from nnhal.common.support.shared_memory import (
    SHARE_FOR_BURSTS,
    SharedPool,
    boot_id,
    close_all,
    receive_packet,
    require_spare_descriptors,
)
from nnhal.hal_v1_0.convert import Wire, write_arguments
from nnhal.hal_v1_0.transport.link import Link
from nnhal.hal_v1_2.burst.client import Burst, BurstCall, execute_message, require_configured
from nnhal.hal_v1_2.burst.queue import Queue, new_socket, socket_address
from nnhal.hal_v1_2.stubs.burst_pb2 import BurstClientMessage, BurstDeviceMessage

_OTHER_HOST = "a same-host burst needs a device on this host, and in this network namespace"
_LONGEST_POLL_SECONDS = 3600
_RESULT_TAG = BurstDeviceMessage(result={}).SerializeToString()[:1]


class LocalBurst(Burst):
    """A burst in shared memory. A value of `memories` is a SharedPool, or a Memory to send."""

    mode = Mode.LOCAL_BURST

    def __init__(self, call: BurstCall, queue: Queue) -> None:
        super().__init__(call)
        self.queue = queue

    def close(self) -> None:
        super().close()
        self.queue.hang_up()

    def execute(self, request: Wire, measure: int = 0) -> ExecutionResult:
        """Runs an ordinary Request, with its inline pools copied to shared ones and back."""
        message = execute_message(request.inputs, request.outputs, measure)
        shared = {}
        with self._lock:
            for index, memory in enumerate(request.pools):
                data = memory.data or bytes(memory.size)
                slot, is_new = self._slot_at(index, len(data) or object())
                if is_new:
                    self.memories[slot] = SharedPool(len(data)) if data else memory
                if data:
                    shared[index] = self.memories[slot].memory
                    shared[index][:] = data
                message.execute.slots.append(slot)
            result = self.exchange(message)
            for index in set(range(len(request.pools))) - set(shared):
                self._vacate(index)
            result.pools = {index: memory.tobytes() for index, memory in shared.items()}
            return result

    def describe(
        self,
        inputs: Sequence[RequestArgument],
        outputs: Sequence[RequestArgument],
        pools: Sequence[SharedPool],
    ) -> list[bytes]:
        """Returns a serialized request, without and with timing. Earlier ones become invalid."""
        message = execute_message(write_arguments(inputs), write_arguments(outputs), 0)
        for index, pool in enumerate(pools):
            slot, _ = self._slot_at(index, pool)
            self.memories[slot] = pool
            message.execute.slots.append(slot)
        for index in range(len(pools), len(self._held)):
            self._vacate(index)
        untimed = message.SerializeToString()
        message.execute.measure = 1
        return [untimed, message.SerializeToString()]

    def exchange_serialized(self, request: bytes) -> bytes:
        """Sends a request from `describe`, and returns the message with its result, unparsed."""
        try:
            self._post(request)
            if (reply := self._take()).startswith(_RESULT_TAG):
                return reply
            message = BurstClientMessage.FromString(request)
            return bytes(self._after_questions(_parsed(reply), message, None).SerializeToString())
        except BaseException:
            self.close()
            raise

    def read_serialized(self, reply: bytes) -> ExecutionResult:
        """Returns the result in a message from `exchange_serialized`."""
        try:
            return self._result(_parsed(reply), BurstClientMessage(), None)
        except BaseException:
            self.close()
            raise

    def result_of(self, message: Wire) -> ExecutionResult:
        """Waits for the result of a message that the caller has posted itself."""
        return self._result(self._receive(), message, None)

    def _send_memories(self, memories: Sequence[Any]) -> None:
        pools = [each for each in memories if hasattr(each, "descriptor")]
        named = [{"size": len(m.memory)} if hasattr(m, "descriptor") else m for m in memories]
        message = BurstClientMessage(memories={"memories": named})
        self._send_packet(message, [pool.descriptor for pool in pools])

    def _send(self, message: Wire) -> None:
        if message.WhichOneof("kind") in ("memories", "free_memory"):
            self._send_packet(message, ())
        else:
            self._post(message.SerializeToString())

    def _send_packet(self, message: Wire, descriptors: Sequence[int]) -> None:
        try:
            socket.send_fds(self.queue.connection, [message.SerializeToString()], descriptors)
        except TimeoutError:
            raise self._call.link.timed_out(self._call.link.timeout) from None
        except ConnectionError:
            self._ended()
        except OSError as error:
            raise NoLocalBurst(f"{len(descriptors)} pools cannot be shared: {error}") from None

    def _post(self, message: bytes) -> None:
        if len(message) > self.queue.capacity:
            raise NoLocalBurst(
                f"the request takes {len(message)} bytes, and the queue has {self.queue.capacity}"
            )
        self.queue.post(message)

    def _receive(self) -> Wire:
        return _parsed(self._take())

    def _take(self) -> bytes:
        left = timeout = self._call.link.timeout
        deadline = time.monotonic() + timeout
        while left > 0:
            message, is_hung_up = self.queue.wait(min(left, _LONGEST_POLL_SECONDS))
            if message is not None:
                return message
            if is_hung_up:
                self._ended()
            left = deadline - time.monotonic()
        raise self._call.link.timed_out(timeout)

    def _ended(self) -> NoReturn:
        """Raises the reason why the device has ended the burst, which comes on the gRPC stream."""
        if self.is_closed:
            raise Unreachable(f"the burst on {self._call.link.target} is closed")
        with closing(self):
            self._call.receive()
        raise ProtocolError("the device sent a message on the stream of a same-host burst")


def _parsed(reply: bytes) -> Wire:
    try:
        return BurstDeviceMessage.FromString(reply)
    except (DecodeError, UnicodeError):
        raise ProtocolError("the device posted bytes that are not a BurstDeviceMessage") from None


def open_local_burst(link: Link, method: Callable[..., Any], model_id: str) -> Burst:
    """Configures a LocalBurst if possible, or else a burst on the stream that says why not."""
    call = BurstCall(link, method, prepared_model_id=model_id, local=True)
    try:
        first = call.receive()
        if first.HasField("offer"):
            return take_up(call, first.offer)
        reason = require_configured(first)
    except BaseException:
        call.close()
        raise
    text = "the device offers no same-host burst" + (f": {reason}" if reason else "")
    return Burst(call, NoLocalBurst(text, was_offered=False))


def take_up(call: BurstCall, offer: Wire) -> Burst:
    """Answers an offer, by attaching if that is possible."""
    try:
        connection = connect_to(offer, offer.key)
    except NoLocalBurst as reason:
        call.send(BurstClientMessage(attach=False))
        require_configured(call.receive())
        return Burst(call, reason.with_traceback(None))
    try:
        call.send(BurstClientMessage(attach=True))
        require_configured(call.receive())
        return _attached(call, connection)
    except BaseException:
        connection.close()
        raise


def _attached(call: BurstCall, connection: socket.socket) -> LocalBurst:
    connection.settimeout(call.link.timeout)
    try:
        _, descriptors = receive_packet(connection)
        if len(descriptors) != 3:
            close_all(descriptors)
            raise ValueError(f"came as {len(descriptors)} descriptors, not 3")
        try:
            return LocalBurst(call, Queue(connection, descriptors[0], descriptors[1:], False))
        finally:
            close_all(descriptors[:1])
    except ValueError as error:
        raise ProtocolError(f"the burst's queue {error}") from None
    except OSError as error:
        raise ProtocolError(f"the burst's queue cannot be used: {error}") from None


def connect_to(offer: Wire, key: bytes) -> socket.socket:
    """Connects to the socket of `offer`, and sends `key`. Raises NoLocalBurst."""
    # With the prefix, a device cannot steer the client to another program's socket.
    if not (re.fullmatch("[0-9a-f]{32}", offer.name) and 16 <= len(offer.key) <= 256):
        raise ProtocolError("an offer must have a name of 32 hexadecimal digits, and a key")
    if not boot_id() or offer.boot_id != boot_id():
        raise NoLocalBurst(_OTHER_HOST)
    try:
        with ExitStack() as undo:
            require_spare_descriptors(SHARE_FOR_BURSTS)
            connection = undo.enter_context(new_socket())
            connection.connect(socket_address(offer.name))
            connection.send(key)
            undo.pop_all()
    except ConnectionRefusedError:
        raise NoLocalBurst(_OTHER_HOST) from None
    except OSError as error:
        raise NoLocalBurst(f"the socket for a same-host burst cannot be used: {error}") from None
    return connection
