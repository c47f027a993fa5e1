"""What a server is in the middle of, so that it can stop when that is done."""

import threading
import time

# After its execution ends, a client needs a moment to ask for the outputs in registered pools.
_LINGER_SECONDS = 0.5


class Activity:
    """Counts work in progress. An open session, or a burst between executions, is not work."""

    def __init__(self) -> None:
        self.is_draining = False
        self._lock = threading.Lock()
        self._count = 0
        self._last_end = -_LINGER_SECONDS

    def begin(self) -> None:
        with self._lock:
            self._count += 1

    def end(self) -> None:
        with self._lock:
            self._count -= 1
            self._last_end = time.monotonic()

    @property
    def is_quiet(self) -> bool:
        with self._lock:
            return not self._count and time.monotonic() > self._last_end + _LINGER_SECONDS
