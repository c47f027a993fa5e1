"""Keeps a C program from ending inside a kernel, where unloading BLAS would hang or crash it."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager


class _Kernels:
    """Knows which threads are running the reference's kernels."""

    def __init__(self) -> None:
        self._reset()
        os.register_at_fork(after_in_child=self._reset)

    def _reset(self) -> None:
        self._changed = threading.Condition()
        self._threads: set[int] = set()
        self._stopper: int | None = None

    @contextmanager
    def running(self) -> Iterator[None]:
        """Delays the program's end until the block is over. After `stop`, it never starts."""
        with self._changed:
            self._changed.wait_for(lambda: self._stopper in (None, threading.get_ident()))
            self._threads.add(threading.get_ident())
        try:
            yield
        finally:
            with self._changed:
                self._threads.remove(threading.get_ident())
                self._changed.notify_all()

    def stop(self) -> None:
        """Waits until no other thread runs a kernel. shim.c calls it when the program ends."""
        with self._changed:
            self._stopper = threading.get_ident()
            self._changed.wait_for(lambda: self._threads <= {self._stopper})


KERNELS = _Kernels()
