"""hal-server's side of its warden: the board that it reads, heartbeats, stacks and signals."""

import ctypes
import faulthandler
import itertools
import mmap
import os
import signal
import socket
import struct
import subprocess
import sys
import tempfile
import threading
import time

from nnhal.common.hosting.turns import RECORD, thread_setups
from nnhal.common.support.closing import Closing
from nnhal.server.process import warden

_SIGNAL_STACK_BYTES = 256 << 10


class Guard(Closing):
    """Starts the warden, for the rest of this process's life. `board` takes the turns' records."""

    def __init__(self, log_format: str, threads: int, grace: float, hang: float) -> None:
        size = warden.BEATS.size + threads * RECORD.size
        file = _new_file()
        os.ftruncate(file, size)
        self._shared = memoryview(mmap.mmap(file, size))
        self.board = self._shared[warden.BEATS.size :]
        crashes, crashing = socket.socketpair()
        # A crash then waits for the warden to read it. In a container, both end with the server.
        crashing.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 1)
        (stacks, dumping), (signals, signalled) = os.pipe(), os.pipe()
        theirs = (file, crashes.detach(), stacks, signals)
        settings = (log_format, grace, hang, RECORD.format, os.getpid(), *theirs)
        self._warden = subprocess.Popen(
            [sys.executable, "-S", "-P", warden.__file__, *map(str, settings)],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=sys.stderr,
            pass_fds=theirs,
        )
        for descriptor in theirs:
            os.close(descriptor)
        faulthandler.enable(crashing.detach(), all_threads=False)
        if sys.platform == "linux":
            thread_setups.append(_add_signal_stack)
        faulthandler.register(warden.DUMP_THREAD, dumping, all_threads=False)
        faulthandler.register(warden.DUMP_ALL, dumping)
        os.set_blocking(signalled, False)
        signal.set_wakeup_fd(signalled, warn_on_full_buffer=False)
        # A container's first process ignores any signal that has no handler, even SIGKILL.
        libc = ctypes.CDLL(None)
        libc.signal(int(warden.END), libc._exit)
        os.register_at_fork(after_in_child=_disown)

    def start_beating(self) -> None:
        """Shows the warden, from now on, whenever Python is able to run."""

        def beat() -> None:
            for count in itertools.count(1):
                warden.BEATS.pack_into(self._shared, 0, count)
                time.sleep(warden.BEAT_SECONDS)

        threading.Thread(target=beat, name="nnhal-heartbeat", daemon=True).start()

    def close(self) -> None:
        self._warden.kill()
        self._warden.wait()


def _new_file() -> int:
    if hasattr(os, "memfd_create"):  # A container may have no folder to write in.
        return os.memfd_create("nnhal-board")
    with tempfile.TemporaryFile() as file:
        return os.dup(file.fileno())


def _add_signal_stack() -> object:
    """Lets this thread report an overflow of its stack. faulthandler prepares only the main one."""
    pages = mmap.mmap(-1, _SIGNAL_STACK_BYTES, mmap.MAP_PRIVATE)  # They cost nothing until used.
    stack = (ctypes.c_char * len(pages)).from_buffer(pages)
    stack_t = struct.pack("PiN", ctypes.addressof(stack), 0, len(stack))
    ctypes.CDLL(None).sigaltstack(stack_t, None)
    return stack


def _disown() -> None:
    """Keeps the signals and crashes of a driver's forked child from passing for the server's."""
    signal.set_wakeup_fd(-1)
    faulthandler.enable()
