"""Noticing a driver that has hung, as long as it lets other threads run."""

import logging
import sys
import threading
from types import TracebackType

from nnhal.common.hosting.resources import Resources
from nnhal.common.hosting.turns import Turn

_log = logging.getLogger("nnhal.server")
_LONGEST_PAUSE_SECONDS = 0.5


def await_hang(resources: Resources, stopped: threading.Event) -> bool:
    """Waits until some work shows no progress for the limit, and logs it; or for `stopped`."""
    limit = resources.limits.hang_seconds
    pause = min(limit / 4, _LONGEST_PAUSE_SECONDS)
    # Pauses are counted and not the clock, which runs on while the process is suspended.
    still: dict[Turn, float] = {}
    while limit and not stopped.wait(pause):
        busy = [turn for turn in resources.turns if turn.is_taken]
        still = {turn: 0 if turn.has_moved else still.get(turn, 0) + pause for turn in busy}
        for turn in busy:
            turn.has_moved = False
        if hung := [turn for turn in busy if still[turn] >= limit]:
            cause = f"no progress for {limit:g} s (--hang-seconds)"
            for turn in hung:
                error = TimeoutError(cause).with_traceback(_stack_of(turn))
                _log.error("the driver hung while %s", turn.describe(), exc_info=error)
            resources.why_closed = f"the device is shutting down: its driver made {cause}"
            return True
    return False


def _stack_of(turn: Turn) -> TracebackType | None:
    idents = {thread.native_id: thread.ident for thread in threading.enumerate()}
    frame, stack = sys._current_frames().get(idents.get(turn.thread[0]) or 0), None
    while frame and frame.f_code is not turn.call.__code__:
        stack = TracebackType(stack, frame, frame.f_lasti, frame.f_lineno)
        frame = frame.f_back
    return stack
