"""What a server is in the middle of, so that it can stop when that is done."""

import time
from weakref import WeakSet

# After its execution ends, a client needs a moment to ask for the outputs in registered pools.
_LINGER_SECONDS = 0.5
# The client of a fenced execution need not be waiting for it.
_UNCOLLECTED_SECONDS = 5.0


class Activity:
    """The work that was admitted and is not over. An open session or an idle burst is not work.

    `uncollected` are the fenced executions whose outcome nobody has asked for yet.
    """

    def __init__(self) -> None:
        self.is_draining = False
        self.uncollected: WeakSet[object] = WeakSet()
        self._open: set[object] = set()
        self._last_end = -_UNCOLLECTED_SECONDS

    def begin(self, work: object) -> None:
        self._open.add(work)

    def end(self, work: object) -> None:
        self._last_end = time.monotonic()
        self._open.discard(work)

    def drain(self) -> None:
        """Has the gate admit no new work."""
        self.is_draining = True
        if self.uncollected:
            self._last_end = time.monotonic()

    @property
    def is_quiet(self) -> bool:
        linger = _UNCOLLECTED_SECONDS if self.uncollected else _LINGER_SECONDS
        return not self._open and time.monotonic() > self._last_end + linger
