"""Processes that run batches of tests side by side, each on a connection of its own.

They are forked, so that they share the loaded cases and the plan. gRPC does not survive a fork, so
the parent must not have used it yet.
"""

import gc
import mmap
import multiprocessing
import os
import re
import signal
import threading
from collections.abc import Callable, Container, Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from multiprocessing.connection import Connection as Pipe
from multiprocessing.connection import wait
from typing import Any, NamedTuple, TypeVar

from nnhal.client.vts.harness.checks import Test
from nnhal.client.vts.harness.endpoint import Access
from nnhal.client.vts.harness.flakes import Repeats
from nnhal.client.vts.harness.outcomes import Outcome
from nnhal.client.vts.harness.results import Kind, Result
from nnhal.client.vts.harness.runner import Runner
from nnhal.common.support.closing import Closing
from nnhal.common.support.errors import NnhalError

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
# One server seldom keeps more clients busy.
_MOST_DEFAULT_JOBS = 8
# What a device says when its other clients leave no room, or no time, for a call.
_CROWDED = re.compile(
    "DEVICE_UNAVAILABLE|RESOURCE_EXHAUSTED|MISSED_DEADLINE|refused the call|the limit of|busy",
    re.IGNORECASE,
)
_FORK = multiprocessing.get_context("fork")
_T = TypeVar("_T")
_inherited: list[Callable[[int], Any]] = []


def default_jobs() -> int:
    """Returns three jobs for each core, since a job spends most of its time waiting."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(3 * (cores or 1), _MOST_DEFAULT_JOBS)


def forked_map(function: Callable[[int], _T], count: int, jobs: int) -> list[_T]:
    """Returns `function` of each number below `count`. With several jobs, children compute it."""
    if jobs == 1 or not count:
        return [function(number) for number in range(count)]
    _inherited[:] = [function]
    with ProcessPoolExecutor(min(jobs, count), _FORK, _become_child) as pool:
        return list(pool.map(_call_inherited, range(count), chunksize=8))


class Report(NamedTuple):
    """What became of a batch, by the tests' positions in the run.

    `suspect` was running when the device died or stalled. `left` were not run, or were disturbed.
    """

    results: dict[int, Result]
    suspect: tuple[int, Result] | None
    left: Sequence[int]


class Workers(Closing):
    """`count` processes, or fewer once some have died or found no room on the device."""

    def __init__(
        self,
        count: int,
        tests: Sequence[Test],
        lasts: Container[int],
        access: Access,
        repeats: Repeats,
    ) -> None:
        """`lasts` are the positions of the tests after which a shared model is freed."""
        self.idle: list[Pipe] = []
        self.busy: dict[Pipe, Sequence[int]] = {}
        self._tests = tests
        self._stopping = mmap.mmap(-1, 1)
        self._processes = []
        gc.freeze()  # Or each collection would walk the cases, and copy their pages.
        for _ in range(count):
            ours, theirs = _FORK.Pipe()
            worker = _Worker(tests, lasts, access, repeats, self._stopping)
            self._processes.append(_FORK.Process(target=worker.serve, args=[theirs], daemon=True))
            self._processes[-1].start()
            theirs.close()
            self.idle.append(ours)

    def send(self, batch: Sequence[int], address: str, recoveries: int) -> None:
        """Gives a batch to an idle worker, which connects anew if the device was recovered."""
        self._stopping[0] = False
        self.busy[pipe := self.idle.pop()] = batch
        try:
            pipe.send((batch, address, recoveries))
        except OSError:  # It has died, which `receive` will find.
            return

    def stop(self) -> None:
        """Has each worker report as soon as its current test ends."""
        self._stopping[0] = True

    def receive(self) -> Report:
        """Waits for the report of any busy worker."""
        pipe = wait(list(self.busy))[0]
        assert isinstance(pipe, Pipe)
        batch = self.busy.pop(pipe)
        try:
            done, suspect = pipe.recv()
        except (EOFError, OSError):
            pipe.close()
            return Report({}, None, batch)
        self.idle.append(pipe)
        results = {at: _unpacked(self._tests[at], packed) for at, packed in done}
        fatal = None if suspect is None else (suspect, results.pop(suspect))
        return Report(results, fatal, [at for at in batch if at not in results and at != suspect])

    def close(self) -> None:
        for process in self._processes:
            process.kill()
        while self._processes:
            self._processes.pop().join()
        for pipe in (*self.idle, *self.busy):
            pipe.close()
        self.idle, self.busy = [], {}


def is_crowded_out(result: Result) -> bool:
    """Returns whether a test may have failed only for want of room beside the others."""
    is_refusal = result.outcome is not Outcome.PASSED and result.kind is not Kind.WRONG
    return (
        is_refusal
        and " is declined" not in result.message
        and bool(_CROWDED.search(result.message))
    )


def _packed(result: Result) -> dict[str, Any]:
    """Returns a result's fields, less the test and its own case, which the parent has."""
    own = ("test", "case") if result.case is result.test.case else ("test",)
    return {name: value for name, value in vars(result).items() if name not in own}


def _unpacked(test: Test, packed: dict[str, Any]) -> Result:
    if packed["outcome"] is Outcome.FAILED:
        packed.setdefault("case", test.case)
    return Result(test, **packed)


class _Fatal(Exception):
    def __init__(self, result: Result) -> None:
        self.result = result


@dataclass
class _Worker:
    _tests: Sequence[Test]
    _lasts: Container[int]
    _access: Access
    _repeats: Repeats
    _stopping: mmap.mmap

    def serve(self, pipe: Pipe) -> None:
        _become_child()
        runner, seen = None, None
        while True:
            batch, address, recoveries = pipe.recv()
            if not runner or recoveries != seen:
                if runner:
                    runner.connection.close()
                try:
                    runner, seen = Runner(self._access.connect(address)), recoveries
                except NnhalError:  # The parent runs the batch, and finds out why.
                    os._exit(0)
            results, suspect = self._run(runner, batch)
            pipe.send(([(at, _packed(result)) for at, result in results], suspect))

    def _run(
        self, runner: Runner, batch: Sequence[int]
    ) -> tuple[Iterable[tuple[int, Result]], int | None]:
        def attempt() -> Result:
            result = runner.run(self._tests[at], is_last)
            if result.is_fatal or is_crowded_out(result):
                raise _Fatal(result)
            return result

        results = []
        for at in batch:
            if self._stopping[0]:
                break
            is_last = at in self._lasts or at == batch[-1]
            try:
                results.append((at, self._repeats.run(attempt)))
            except _Fatal as fatal:
                runner.close()
                return [*results, (at, fatal.result)], at
        runner.close()
        return results, None


def _become_child() -> None:
    """Leaves signals to the parent, and ends this process when the parent ends, however it does."""
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
    os._exit(1)


def _call_inherited(number: int) -> Any:
    return _inherited[0](number)
