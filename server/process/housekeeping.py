"""What a server does between calls, so that it can be left running."""

import ctypes
import threading

from nnhal.common.hosting.host import Host

_LONGEST_PAUSE_SECONDS = 1.0
# glibc keeps freed memory in an arena for each of many threads. Other C libraries lack this.
_malloc_trim = getattr(ctypes.CDLL(None), "malloc_trim", None)


def keep_house(host: Host, stopped: threading.Event) -> None:
    """Expires idle objects and returns freed memory to the system, until `stopped` is set."""
    used = 0
    while not stopped.wait(min(host.limits.idle_seconds / 4, _LONGEST_PAUSE_SECONDS)):
        host.objects.expire()
        was_used, used = used, host.memory.used
        if _malloc_trim and used != was_used:
            _malloc_trim(0)
