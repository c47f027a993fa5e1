"""What keeps a signal, or a broken standard output, from costing a run its reports."""

import io
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from nnhal.client.vts.harness.workers import STOP_SIGNALS

# A further signal within this time is the same wish again, and not a sign that the first was lost.
_WINDING_UP_SECONDS = 2


@contextmanager
def interruptible() -> Iterator[None]:
    """Makes Ctrl-C, SIGTERM and SIGHUP raise KeyboardInterrupt in the block, and nothing after."""
    quiet_until = 0.0

    def interrupt(*_: object) -> None:
        nonlocal quiet_until
        if time.monotonic() > quiet_until:
            quiet_until = time.monotonic() + _WINDING_UP_SECONDS
            raise KeyboardInterrupt

    numbers = [n for n in STOP_SIGNALS if signal.getsignal(n) is not signal.SIG_IGN]  # As by nohup.
    for number in numbers:
        signal.signal(number, interrupt)
    try:
        yield
    finally:
        for number in numbers:  # SIG_IGN would pass to a server that is started later.
            signal.signal(number, lambda *_: None)


def ignore_signals() -> None:
    """Keeps the exit status from a late signal, as Python drops its handlers while it exits."""
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)


class _Forgiving(io.FileIO):
    def write(self, data: Any, /) -> int:
        try:
            return super().write(data)
        except OSError:
            return len(data)


def forgive_output_errors() -> None:
    """Drops what standard output and error cannot take, as when the terminal has gone."""
    for name in ("stdout", "stderr"):
        stream = getattr(sys, name)
        raw = io.BufferedWriter(_Forgiving(stream.fileno(), "w", closefd=False))
        setattr(
            sys, name, io.TextIOWrapper(raw, stream.encoding, stream.errors, line_buffering=True)
        )
