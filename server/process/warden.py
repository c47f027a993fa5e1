"""A small process beside hal-server, which does what a crashed or frozen interpreter cannot.

It logs what was running when the server died, and ends a server whose driver keeps the GIL. No
call passes through it. It runs as a script, with the standard library alone; guard.py starts it.
What it needs only once something has gone wrong, it imports then.
"""

import mmap
import os
import select
import signal
import struct
import sys
import time

# What the server does on these needs no GIL. The last is also its exit status.
DUMP_THREAD, DUMP_ALL, END = signal.SIGUSR1, signal.SIGUSR2, signal.SIGALRM
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
BEAT_SECONDS = 0.25
# The board starts with a count of the server's heartbeats, which is 0 until it serves.
BEATS = struct.Struct("Q")
_FROZEN_SECONDS = 0.75
_STOPPING_SECONDS = 5.0
_PATIENCE_SECONDS = 1.0
_TRAILER = "\nExtension modules"  # It follows a fatal error's stack.


class Warden:
    """Watches the parent process. The arguments are hal-server's flags, and open descriptors."""

    def __init__(self, form: str, grace: str, hang: str, record: str, *numbers: str) -> None:
        self._form, self._grace, self._hang = form, float(grace), float(hang)
        self._record = struct.Struct(record)
        self._server, board, self._crashes, self._stacks, self._signals = map(int, numbers)
        self._board = mmap.mmap(board, 0, access=mmap.ACCESS_READ)
        self._deadline: float | None = None

    def watch(self) -> None:
        """Returns when the server has ended."""
        beats, silence, looked = 0, 0.0, time.monotonic()
        while os.getppid() == self._server:
            ready = select.select([self._crashes, self._signals], [], [], BEAT_SECONDS)[0]
            if self._crashes in ready:
                if not (dump := _read_dump(self._crashes)):
                    break
                return self._report_crash(dump)
            if self._signals in ready:
                self._note(os.read(self._signals, 64))
            before, (beats,), now = beats, BEATS.unpack_from(self._board), time.monotonic()
            is_alive = beats != before or self._is_suspended()
            # This process may have been suspended too, and then the time does not count.
            silence = 0 if is_alive else silence + min(now - looked, 2 * BEAT_SECONDS)
            looked = now
            if beats and self._hang and silence >= self._hang + _FROZEN_SECONDS:
                return self._end(f"the driver kept the GIL for {self._hang:g} s (--hang-seconds)")
            allowed = 0 if silence >= _FROZEN_SECONDS else _STOPPING_SECONDS
            if self._deadline is not None and now >= self._deadline + allowed:
                return self._end("the server did not stop in time (--grace-seconds)")
        if running := self._running():
            self._log(f"the server died{_during(running)}")
        return None

    def _note(self, signals: bytes) -> None:
        for number in signals:
            if number in STOP_SIGNALS:
                grace = self._grace if self._deadline is None else 0
                self._deadline = time.monotonic() + grace

    def _is_suspended(self) -> bool:
        """Returns whether a signal or a debugger has stopped the server."""
        try:
            with open(f"/proc/{self._server}/stat", "rb") as stat:
                return stat.read().rpartition(b")")[2].split()[0] in b"Tt"
        except OSError:
            return False

    def _running(self) -> dict[int, tuple[int, str]]:
        """Returns the thread and the work of each turn that is in use, by the turn's number."""
        records = enumerate(self._record.iter_unpack(self._board[BEATS.size :]))
        return {
            number: (thread, ", at ".join(text.decode().strip() for text in texts if text.strip()))
            for number, (thread, *texts) in records
            if thread
        }

    def _report_crash(self, dump: str) -> None:
        running = self._running()
        guilty = {n: work for n, work in running.items() if f" in turn_{n}\n" in dump}
        if "File " not in dump:  # It was a thread of the driver's own, which Python does not know.
            dump += self._stacks_of(running)
        self._log(f"the server crashed{_during(guilty or running)}", dump)
        while os.read(self._crashes, 4096) and os.getppid() == self._server:
            pass  # The server cannot die until it has written everything.

    def _end(self, why: str) -> None:
        running = self._running()
        self._log(f"{why}{_during(running)}", self._stacks_of(running))
        for number in (END, signal.SIGKILL):
            if self._send(number):
                select.select([self._crashes], [], [], _PATIENCE_SECONDS)

    def _send(self, number: int) -> bool:
        """Signals the server, unless it has gone and its id may be another process's."""
        if is_there := os.getppid() == self._server:
            os.kill(self._server, number)
        return is_there

    def _stacks_of(self, running: dict[int, tuple[int, str]]) -> str:
        """Asks for the stacks of the threads that are running work, or else of all."""
        import ctypes

        # Python lists at most 100 threads, so each is asked by itself where glibc allows that.
        if not (running and (tgkill := getattr(ctypes.CDLL(None), "tgkill", None))):
            return _read_dump(self._stacks, " in <module>\n") if self._send(DUMP_ALL) else ""
        stacks = ""
        for thread, _ in running.values():
            if not tgkill(self._server, thread, int(DUMP_THREAD)):
                stacks += _read_dump(self._stacks, " in _bootstrap\n")
                time.sleep(0.005)  # faulthandler drops a request while it finishes the last.
        return stacks

    def _log(self, message: str, stack: str = "") -> None:
        """Writes an error in the form that logs.py gives it."""
        import json
        from contextlib import suppress
        from datetime import UTC, datetime

        now = datetime.now(UTC).isoformat(timespec="milliseconds")
        lines = [line for line in stack.split("\n") if line]
        if self._form == "json":
            entry = {"time": now, "level": "error", "logger": "nnhal.server", "message": message}
            text = json.dumps(entry | ({"traceback": "\n".join(lines)} if lines else {}))
        else:
            printable = message.encode("unicode_escape").decode()
            text = "\n  ".join([f"{now} ERROR {printable}", *lines])
        # The server must be ended even if nobody reads its log.
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        with suppress(OSError, KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, _PATIENCE_SECONDS)
            os.write(sys.stderr.fileno(), f"{text}\n".encode())
        signal.signal(signal.SIGALRM, signal.SIG_IGN)


def _during(running: dict[int, tuple[int, str]]) -> str:
    return "; and".join(f" while {work}" for _, work in running.values())


def _read_dump(descriptor: int, end: str = _TRAILER) -> str:
    """Returns what faulthandler writes, until `end` has come or nothing more does."""
    text = ""
    while end not in text and select.select([descriptor], [], [], _PATIENCE_SECONDS)[0]:
        if not (part := os.read(descriptor, 4096)):
            break
        text += part.decode("ascii", "replace")
    return text.partition(_TRAILER)[0]


if __name__ == "__main__":
    for each in (*STOP_SIGNALS, signal.SIGHUP):  # A terminal sends them to the whole group.
        signal.signal(each, signal.SIG_IGN)
    Warden(*sys.argv[1:]).watch()
