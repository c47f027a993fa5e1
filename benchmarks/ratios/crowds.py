"""Contenders that are several processes at once."""

import time
from dataclasses import dataclass

from benchmarks.ratios.turns import Timer, in_own_process
from nnhal.client import connect

# Long enough that the runs which are under way at its end hardly count.
_TURN_SECONDS = 1.0


def _client_timer(address, model, mode, examples, atol):
    prepared = connect(address).prepare(model)
    return Timer(lambda x: prepared.execute([x], mode)[0], examples, atol)


def clients(servers, count, address, work, mode):
    """Processes that each prepare `work` on the server at `address`."""
    arguments = (address, work.model, mode, work.examples, work.atol)
    return [servers.enter_context(in_own_process(_client_timer, *arguments)) for _ in range(count)]


@dataclass
class Crowd:
    """Processes that run together. A turn's time is the seconds for each of all their runs."""

    members: list

    def turn(self):
        start = time.perf_counter()
        for member in self.members:
            member.begin(_TURN_SECONDS)
        runs = sum(1 + len(member.result()) for member in self.members)
        return [(time.perf_counter() - start) / runs]


@dataclass
class Beside:
    """A timer whose turns pass while the processes `others` are running."""

    others: list
    timer: Timer

    def turn(self):
        for other in self.others:
            other.begin(_TURN_SECONDS)
        times = self.timer.turn(_TURN_SECONDS)
        for other in self.others:
            other.result()
        return times
