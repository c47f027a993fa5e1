"""ANeuralNetworksEvent: the end of a computation, or a fence that a program has made."""

import os
import select
import threading
import weakref
from collections.abc import Callable

from nnhal.client.ndk.errors import NdkError, bad_data, report
from nnhal.common.nnapi.codes import ResultCode


class WorkEvent:
    """Runs `work` in a new thread, and logs any failure as that of `function`.

    If it `has_fence`, that is a pipe: a byte signals success, and its end without one an error.
    """

    def __init__(self, function: str, work: Callable[[], None], has_fence: bool) -> None:
        self._has_fence, self._lock, self._is_done = has_fence, threading.Lock(), threading.Event()
        self._code: ResultCode | None = None
        self._pipes: list[tuple[int, int]] = []
        self._process = os.getpid()
        threading.Thread(target=self._run, args=(function, work), daemon=True).start()

    def wait(self) -> ResultCode:
        self.close()
        if self._code is None:
            raise NdkError(ResultCode.DEAD_OBJECT, "the computation is in this process's parent")
        return self._code

    def new_descriptor(self) -> int:
        """Returns a descriptor of the fence, which is the caller's to close."""
        if not self._has_fence:
            raise bad_data("only the event of startComputeWithDependencies has a fence")
        with self._lock:
            # With a reading end of our own, writing never raises SIGPIPE.
            self._pipes.append(pipe := os.pipe())
            try:
                return os.dup(pipe[0])
            finally:
                self._signal()

    def close(self) -> None:
        """Waits, since the program may free the computation's buffers next."""
        if os.getpid() == self._process:  # A fork does not copy the thread.
            self._is_done.wait()

    def _run(self, function: str, work: Callable[[], None]) -> None:
        code = ResultCode.NO_ERROR
        try:
            work()
        except Exception as error:
            code = report(function, error)
        with self._lock:
            self._code = code
            self._signal()
        self._is_done.set()

    def _signal(self) -> None:
        while self._pipes and self._code is not None:
            reading, writing = self._pipes.pop()
            if not self._code:
                os.write(writing, b"\1")
            os.close(writing)
            os.close(reading)


class FenceEvent:
    """A descriptor that becomes readable when it is signalled, as a sync file or an eventfd."""

    def __init__(self, descriptor: int) -> None:
        try:
            self._descriptor = os.dup(descriptor if descriptor > 0 else -1)
        except OSError as error:
            raise bad_data(f"descriptor {descriptor} is no fence: {error.strerror}") from None
        weakref.finalize(self, os.close, self._descriptor).atexit = False

    def wait(self) -> ResultCode:
        poll = select.poll()
        poll.register(self._descriptor, select.POLLIN)
        ((_, events),) = poll.poll()
        if events & select.POLLERR or not events & select.POLLIN:
            raise NdkError(ResultCode.OP_FAILED, "the fence has signalled an error")
        return ResultCode.NO_ERROR

    def new_descriptor(self) -> int:
        return os.dup(self._descriptor)

    def close(self) -> None:
        """The descriptor stays open for as long as a computation waits for it."""


Event = WorkEvent | FenceEvent
