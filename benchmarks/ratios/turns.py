"""Timing several contenders in short turns, so that drift in the machine hits them all."""

import multiprocessing
import time
from collections.abc import Callable, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from nnhal.client.cases import Tolerance
from nnhal.client.cases.compare import values_mismatch
from nnhal.common import NnhalError

TURN_SECONDS = 0.1
# The thread pools of BLAS, XNNPACK and torch spin for a while after their last job.
PAUSE_SECONDS = 0.04


class Skipped(Exception):
    """Something that a contender needs is not there."""


class WrongResult(NnhalError):
    """It ends the run: a fast wrong answer is no result."""


@dataclass
class Timer:
    """Times `run` on each input of `examples` in turn, and checks it against the output there.

    The inputs differ, so a stale result is wrong. `stage` gets the input first, and is not timed.
    """

    run: Callable
    examples: Sequence[tuple]
    atol: float = 0
    stage: Callable = lambda given: None
    count: int = 0

    def once(self):
        given, expected = self.examples[self.count % len(self.examples)]
        self.count += 1
        self.stage(given)
        start = time.perf_counter()
        result = self.run(given)
        seconds = time.perf_counter() - start
        if not self._is_right(result, expected):
            raise WrongResult(f"run {self.count} is further than {self.atol} from what is expected")
        return seconds

    def turn(self, seconds=TURN_SECONDS):
        """The seconds of each run but the first, which finds cold caches and sleeping threads."""
        self.once()
        end = time.perf_counter() + seconds
        times = [self.once()]
        while time.perf_counter() < end:
            times.append(self.once())
        return times

    def _is_right(self, result, expected):
        if isinstance(expected, bytes | list):
            return result == expected
        return not values_mismatch(result, expected, Tolerance(self.atol))


def interleave(timers, rounds):
    """Each timer's times, by name, as a list for each round. One more round warms up."""
    names, times = list(timers), {name: [] for name in timers}
    for number in range(rounds + 1):
        first = number % max(len(names), 1)
        for name in names[first:] + names[:first]:
            time.sleep(PAUSE_SECONDS)
            try:
                times[name].append(timers[name].turn())
            except WrongResult as error:
                raise WrongResult(f"{name}: {error}") from None
    return {name: turns[1:] for name, turns in times.items()}


class Prompted:
    """A program that answers each line with the seconds of one run, and may be of any release."""

    def __init__(self, process):
        self._process = process

    def turn(self):
        print(file=self._process.stdin, flush=True)
        if not (line := self._process.stdout.readline()):
            raise WrongResult("the program has ended")
        return [float(line)]


class _Remote:
    def __init__(self, pipe):
        self._pipe = pipe
        self.result()

    def turn(self):
        self.begin(TURN_SECONDS)
        return self.result()

    def begin(self, seconds):
        self._pipe.send(seconds)

    def result(self):
        if isinstance(reply := self._pipe.recv(), Exception):
            raise reply
        return reply


@contextmanager
def in_own_process(make_timer, *arguments):
    """`make_timer(*arguments)` in a new process, which also holds the clock."""
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    process = context.Process(target=_take_turns, args=(theirs, make_timer, arguments))
    process.start()
    theirs.close()
    try:
        yield _Remote(ours)
    finally:
        process.kill()
        process.join()
        ours.close()


def _take_turns(pipe, make_timer, arguments):
    try:
        timer = make_timer(*arguments)
        pipe.send(None)
        while True:
            pipe.send(timer.turn(pipe.recv()))
    except (Skipped, WrongResult) as error:
        pipe.send(error)
