"""A fence: something that happens once, for better or worse, and that others can wait for."""

import threading
from collections.abc import Callable

from nnhal.common.model.enums import FenceState

Listener = Callable[[FenceState], object]


class Fence:
    """A sync fence. It calls listeners when it settles, so that waiting holds no thread."""

    def __init__(self) -> None:
        self.state = FenceState.ACTIVE
        self._lock = threading.Lock()
        self._listeners: dict[Listener, None] = {}

    def settle(self, state: FenceState) -> bool:
        """Sets the state and calls the listeners. Returns False if the fence was not ACTIVE."""
        with self._lock:
            if self.state is not FenceState.ACTIVE:
                return False
            self.state = state
            listeners, self._listeners = self._listeners, {}
        for listener in listeners:
            listener(state)
        return True

    def listen(self, listener: Listener) -> None:
        """Calls `listener`, which must be quick, when the fence settles, or at once if it has."""
        with self._lock:
            if self.state is FenceState.ACTIVE:
                self._listeners[listener] = None
                return
        listener(self.state)

    def forget(self, listener: Listener) -> None:
        with self._lock:
            self._listeners.pop(listener, None)
