"""Fences, and executions that wait for them."""

from collections.abc import Callable
from contextlib import ExitStack

from nnhal.client.library.features import Proxy13
from nnhal.client.library.layout import Outputs
from nnhal.client.library.remote_object import RemoteObject
from nnhal.common.model.enums import FenceState
from nnhal.common.model.replies import ExecutionResult, FencedLaunch


class _Waitable(RemoteObject):
    def __init__(self, proxy: Proxy13, object_id: str) -> None:
        super().__init__(proxy.link, object_id)
        self._proxy = proxy

    def wait(self, timeout: float | None = None) -> FenceState:
        """Waits until the state is not ACTIVE, or for `timeout` seconds, and returns the state.

        Without a timeout, raises CallTimeout after the connection's.
        """
        return self._proxy.wait_fence(self._id, timeout)


class Fence(_Waitable):
    """A fence that the client signals, from `Device.fence`. Closing an active one fails it."""

    def signal(self) -> None:
        self._proxy.signal_fence(self._id)

    def fail(self) -> None:
        """Fails the fence, and with it every execution that waits for it."""
        self._proxy.signal_fence(self._id, error=True)


class FencedExecution(_Waitable):
    """A launched execution, from `execute_fenced`. Others can wait for it until it is closed."""

    def __init__(
        self,
        proxy: Proxy13,
        launch: FencedLaunch,
        outputs_of: Callable[[ExecutionResult], Outputs],
        resources: ExitStack,
    ) -> None:
        super().__init__(proxy, launch.fence)
        self._launch = launch
        self._outputs_of = outputs_of
        self._resources = resources
        resources.callback(proxy.discard_fenced, launch)

    def close(self) -> None:
        self._resources.close()

    def wait(self, timeout: float | None = None) -> FenceState:
        if self._id:
            return super().wait(timeout)
        # The device gave no fence, because the execution was already over.
        failed = self._proxy.finish_fenced(self._launch).status
        return FenceState.ERROR if failed else FenceState.SIGNALED

    def result(self) -> Outputs:
        """Waits, and returns the outputs or raises the execution's error."""
        return self._outputs_of(self._proxy.finish_fenced(self._launch))
