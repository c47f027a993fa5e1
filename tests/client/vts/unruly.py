"""Drivers that crash, hang, flake or serve one call at a time, for `--driver`."""

import ctypes
import itertools
import os
import resource
import sys
import threading
import time
import weakref
from types import SimpleNamespace

from nnhal.server import ReferenceDriver


class Unruly(ReferenceDriver):
    """Each option names the operation that misbehaves in that way, unless its rank is 1."""

    def __init__(
        self, crash="", hang="", flake="", wrong="", overlap="", free="", seconds: float = 0
    ):
        super().__init__()
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        self._crash, self._hang, self._flake, self._wrong = crash, hang, flake, wrong
        self._overlap, self._free, self._seconds = overlap, free, seconds
        self._flaky_runs = itertools.count()
        self._one_at_a_time = threading.Lock()

    def prepare(self, model):
        run, names = super().prepare(model).run, {node.type.name for node in model.nodes}

        if all(len(each.known_shape or ()) == 1 for each in model.inputs):
            names = set()

        def misbehave(inputs):
            if self._overlap in names and self._one_at_a_time.locked():
                os.abort()
            with self._one_at_a_time:
                time.sleep(self._seconds)
                if self._crash in names:
                    print("<b>last words</b>", file=sys.stderr)
                    ctypes.string_at(0)
                if self._hang in names:
                    threading.Event().wait()
                is_flaking = self._flake in names and next(self._flaky_runs) % 5 == 0
                return [each + (is_flaking or self._wrong in names) for each in run(inputs)]

        if self._free in names:
            weakref.finalize(misbehave, os.abort)
        return SimpleNamespace(run=misbehave)
