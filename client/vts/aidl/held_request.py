"""A request whose registered pools a check keeps, and refills between executions."""

from nnhal.client.vts.harness.device import DeviceUnderTest
from nnhal.client.vts.harness.judge import Observation, expect_correct
from nnhal.client.vts.harness.probes import Probe
from nnhal.client.vts.harness.trial import Layout, Trial
from nnhal.common.model.replies import ExecutionResult
from nnhal.hal_v1_0.transport.pools import SentPools, write_pool


class HeldRequest:
    """The `request` for a probe. Its pools are registered, or else inline with the first inputs."""

    def __init__(
        self, device: DeviceUnderTest, made: Probe, seed: int, register: bool = True
    ) -> None:
        self._made, self._proxy = made, device.proxy
        self._trial = self._trial_of(seed)
        pools = SentPools(device.proxy.link, self._trial.pools, register)
        self._sent = device.cleanup.enter_context(pools)
        self.request = device.proxy.write_request(self._trial.inputs, self._trial.outputs, pools)

    def refill(self, seed: int) -> dict[int, bytes]:
        """Puts other inputs in the pools, and spoils the outputs. Returns inline pools' bytes."""
        self._trial = self._trial_of(seed)
        pairs = list(zip(self._sent.ids, self._trial.pools, strict=True))
        for pool_id, contents in pairs:
            if pool_id:
                write_pool(self._proxy.link, pool_id, contents)
        return {at: bytes(contents) for at, (pool_id, contents) in enumerate(pairs) if not pool_id}

    def expect_correct(self, result: ExecutionResult) -> None:
        """Checks an untimed execution of the latest inputs."""
        output = self._trial.output_pool
        pools = {} if result.status else {output: self._sent.fetch(output, result)}
        model, version = self._made.model, self._proxy.version
        expect_correct(Observation(model, self._trial, result, pools, False, True, version))

    def _trial_of(self, seed: int) -> Trial:
        return Trial(self._made.case(seed), Layout(padded=True), reports_shapes=True)
