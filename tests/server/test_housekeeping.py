from types import SimpleNamespace

from nnhal.server.process import housekeeping


def test_what_a_client_takes_during_a_collection_is_collected_after_it_has_gone(monkeypatch):
    memory, lane = SimpleNamespace(used=100), SimpleNamespace(used=0)

    class Objects(list):
        def expire(self):
            pass

    host = SimpleNamespace(limits=SimpleNamespace(idle_seconds=4), objects=Objects(), memory=memory)
    collections, pauses = [], iter([False, False, True])

    def collect():
        """The first frees 100 bytes just as a call takes as many."""
        collections.append(1)
        memory.used, lane.used = (100, 1) if len(collections) == 1 else (0, 0)

    def wait(seconds):
        lane.used = 0
        return next(pauses)

    monkeypatch.setattr(housekeeping, "gc", SimpleNamespace(collect=collect))
    gate = SimpleNamespace(lanes={"calls": lane, "bursts": lane})
    housekeeping.keep_house(host, gate, SimpleNamespace(wait=wait))
    assert memory.used == 0
