"""The AIDL interface of the device under test, and the many calls with which it executes."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, cast

from nnhal.client.cases import Case
from nnhal.client.vts.harness.checks import Scope
from nnhal.client.vts.harness.corpus import simplest_first
from nnhal.client.vts.harness.device import DeviceUnderTest, Prepared
from nnhal.client.vts.harness.outcomes import Failed
from nnhal.client.vts.v1_3.buffers import has_nonempty_outputs
from nnhal.client.vts.v1_3.proxy import with_options
from nnhal.common.model.enums import Version
from nnhal.common.model.replies import Mode
from nnhal.common.model.tensor import declared_shape, full_shape
from nnhal.hal_aidl.proxy import Proxy


class Call(NamedTuple):
    """A method that executes, by its name in the HAL, and the mode and options that reach it."""

    name: str
    mode: Mode
    with_config: bool = False
    reusable: bool = False

    @property
    def since(self) -> Version:
        return Version.AIDL4 if self.with_config or self.reusable else Version.AIDL1

    @contextmanager
    def on(self, prepared: Prepared, **options: Any) -> Iterator[Prepared]:
        """Yields the model as this method executes it. A failure in the block names the method."""
        view = with_options(
            prepared, with_config=self.with_config, reusable=self.reusable, **options
        )
        try:
            yield view
        except Failed as failure:
            failure.args = (f"in {self.name}: {failure}",)
            raise
        view.close_runners()


CALLS = (
    Call("executeSynchronously", Mode.SYNC),
    Call("IBurst.executeSynchronously", Mode.BURST),
    Call("executeFenced", Mode.FENCED),
    Call("executeSynchronouslyWithConfig", Mode.SYNC, with_config=True),
    Call("IBurst.executeSynchronouslyWithConfig", Mode.BURST, with_config=True),
    Call("executeFencedWithConfig", Mode.FENCED, with_config=True),
    Call("IExecution.executeSynchronously", Mode.REUSABLE, reusable=True),
    Call("IExecution.executeFenced", Mode.FENCED, reusable=True),
)


def proxy_of(device: DeviceUnderTest) -> Proxy:
    """Returns the device's proxy as that of AIDL. These checks run on no other."""
    return cast(Proxy, device.proxy)


def calls_of(device: DeviceUnderTest, fenced: bool = True) -> list[Call]:
    """Returns the device's methods that execute, with or without the fenced ones."""
    known = (call for call in CALLS if call.since <= device.version)
    return [call for call in known if fenced or call.mode is not Mode.FENCED]


def suits_every_call(case: Case) -> bool:
    """Returns whether the model fixes the shape of each output, as a fenced execution needs."""
    declared = (declared_shape(case.model.operands[index]) for index in case.model.output_indexes)
    return has_nonempty_outputs(case) and None not in map(full_shape, declared)


def one_for_every_call(scope: Scope) -> Sequence[Case]:
    """Returns one case, for a costly check of a rule that does not depend on the operations."""
    suitable = [case for case in scope.spots if suits_every_call(case)]
    return suitable if scope.exhaustive else simplest_first(suitable)[:1]


def through(check: Callable[..., None], **options: Any) -> Callable[..., None]:
    """Returns an older version's check, changed so that its calls have these Options."""

    def changed(device: DeviceUnderTest, *arguments: Any) -> None:
        other = DeviceUnderTest(proxy_of(device).with_options(**options))
        device.cleanup.callback(other.end_test, keep=False)
        try:
            check(other, *arguments)
        finally:
            device.declined, device.case = device.declined or other.declined, other.case

    return changed
