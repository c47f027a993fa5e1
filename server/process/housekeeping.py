"""What a server does between calls, so that it can be left running."""

import ctypes
import gc
import threading

from nnhal.common.hosting.host import Host
from nnhal.server.gate.admission import Gate

_LONGEST_PAUSE_SECONDS = 1.0
# glibc keeps freed memory in an arena for each of many threads. Other C libraries lack this.
_malloc_trim = getattr(ctypes.CDLL(None), "malloc_trim", None)


def keep_house(host: Host, gate: Gate, stopped: threading.Event) -> None:
    """Expires idle objects and returns freed memory to the system, until `stopped` is set."""

    def is_busy() -> bool:
        return bool(host.objects or gate.lanes["calls"].used or gate.lanes["bursts"].used)

    left_over, used = 0, 0
    while not stopped.wait(min(host.limits.idle_seconds / 4, _LONGEST_PAUSE_SECONDS)):
        host.objects.expire()
        was_used, used = used, host.memory.used
        if is_busy():
            left_over = 0
        elif used not in (0, left_over):
            gc.collect()  # An idle process never does, and a reference cycle may hold a model.
            # A client may have come meanwhile, and what it holds is not left over.
            remaining = host.memory.used
            left_over = 0 if is_busy() else remaining
        if _malloc_trim and used != was_used:
            _malloc_trim(0)
