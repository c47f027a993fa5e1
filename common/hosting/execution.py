"""An execution on the device: a request that is checked once, and then run many times."""

from collections.abc import Iterable

from nnhal.common.hosting.device import PreparedModel
from nnhal.common.hosting.limits import reply_bytes
from nnhal.common.model.enums import Version
from nnhal.common.model.replies import ExecutionResult
from nnhal.common.model.request import Request
from nnhal.common.runtime.footprint import BOOKKEEPING_BYTES
from nnhal.common.runtime.quota import OverLimit, Quota


class Execution:
    """A valid request, bound to a prepared model and to its pools. Raises InvalidRequest.

    Each run reads what the pools hold then, so it is for one thread at a time. `returned` are the
    pools that go back in the reply. `layout` is its message without the tensors' bytes, once `keep`
    has succeeded.
    """

    def __init__(
        self, prepared: PreparedModel, request: Request, version: Version, returned: Iterable[int]
    ) -> None:
        self.pools = request.pools
        self.version = version
        self.layout: bytes | None = None
        self._prepared = prepared
        self._request = prepared.validate(request, version)
        self._returned = {index: request.pools[index] for index in returned}
        if copied := reply_bytes(sum(map(len, self._returned.values()))):
            self._request = self._request._replace(copied_bytes=self._request.copied_bytes + copied)

    def run(self, measure: bool = False) -> ExecutionResult:
        result = self._prepared.execute(self._request, measure)
        if not result.status:
            result.pools = self._returned
        return result

    def keep(self, layout: bytes, memory: Quota) -> bool:
        """Counts the execution against `memory` while it lives. Returns whether there was room."""
        inputs, outputs, pools = self._request.source
        size = BOOKKEEPING_BYTES * (1 + len(inputs) + len(outputs) + len(pools)) + len(layout)
        for pool in pools:  # A memoryview is a pool of the host's, which is counted already.
            size += 0 if isinstance(pool, memoryview) else len(pool)
        try:
            memory.hold_for(self, size, "a reusable execution")
        except OverLimit:
            return False
        self.layout = layout
        return True
