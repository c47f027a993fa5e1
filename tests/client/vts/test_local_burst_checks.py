"""Each check of the same-host burst's own rules fails on a device that breaks that rule."""

import mmap
import re
import threading
from contextlib import closing
from types import SimpleNamespace

import pytest

from nnhal.client.library.connection import Connection
from nnhal.client.vts.harness.checks import Target
from nnhal.client.vts.harness.corpus import Corpus
from nnhal.client.vts.harness.plan import Selection, all_tests
from nnhal.client.vts.harness.runner import Runner
from nnhal.common import Version
from nnhal.hal_v1_2.burst import local_server as device
from nnhal.hal_v1_2.burst import queue as burst_queue
from nnhal.server import Limits, Server


@pytest.fixture(scope="module")
def tests():
    target = Target(Version.V1_2, Version.V1_0)
    return all_tests(Selection(suites=("burst",)), [target], Corpus((), False))


def results_of(tests, pattern, **settings):
    with (
        Server(**settings) as server,
        closing(Connection(server.address, timeout=2)) as connection,
        closing(Runner(connection)) as runner,
    ):
        return [runner.run(test) for test in tests if re.search(pattern, test.id)]


def maps_anything(patch):
    patch.setattr(device, "map_sealed", mmap.mmap)


def takes_any_key(patch):
    patch.setattr(device, "hmac", SimpleNamespace(compare_digest=lambda given, key: True))


def keeps_listening(patch):
    kept, new_socket = [], device.new_socket
    patch.setattr(device, "new_socket", lambda: kept.append((s := new_socket()).dup()) or s)


def reruns_after_a_bad_length(patch):
    class Trusting(burst_queue.Queue):
        last = b""

        def wait(self):
            message, has_packet = super().wait()
            if message == b"":
                message = self.last
            self.last = message or self.last
            return message, has_packet

    patch.setattr(device, "Queue", Trusting)


def ignores_the_end_of_the_call(patch):
    patch.setattr(device, "Queue", type("Deaf", (burst_queue.Queue,), {"hang_up": lambda _: None}))


def ignores_the_end_of_the_socket(patch):
    class Waiting(burst_queue.Queue):
        def __init__(self, *arguments, **named):
            super().__init__(*arguments, **named)
            self.ended = threading.Event()

        def hang_up(self):
            self.ended.set()
            super().hang_up()

    packets = device._Messages._packets

    def waiting(self, queue):
        return (yield from packets(self, queue)) or not queue.ended.wait()

    patch.setattr(device, "Queue", Waiting)
    patch.setattr(device._Messages, "_packets", waiting)


@pytest.mark.parametrize(
    ("fault", "check", "words"),
    [
        (maps_anything, "pool/no-seal", "a pool with no seal, the burst gave NONE"),
        (takes_any_key, "wrong-key", "gave the queue to a connection with the wrong key"),
        (takes_any_key, "stranger", "queue"),
        (keeps_listening, "declined-offer", "still listens"),
        (reruns_after_a_bad_length, "length", "the burst gave NONE"),
        (ignores_the_end_of_the_call, "ends-with-stream", "keeps its socket open"),
        (ignores_the_end_of_the_socket, "ends-with-socket", "keeps its call open"),
    ],
)
def test_a_broken_rule_is_caught(tests, monkeypatch, fault, check, words):
    fault(monkeypatch)
    (result,) = results_of(tests, f"/local/{check}$")
    assert result.outcome == "failed"
    assert words in result.message


def test_the_slots_of_both_kinds_are_checked(tests):
    results = results_of(tests, "/freed-slot", faults=["keeps-freed-slots"])
    assert [result.outcome for result in results] == ["failed", "failed"]


def test_without_an_offer_nothing_passes(tests):
    results = results_of(tests, "/local/", limits=Limits(local_bursts=0))
    assert {result.outcome for result in results} == {"unsupported"}


def test_from_another_host_nothing_passes(tests, monkeypatch):
    monkeypatch.setattr(device, "boot_id", lambda: "another kernel")
    results = results_of(tests, "/local/")
    assert {result.outcome for result in results} == {"skipped"}
    assert "on this host" in results[0].message
