"""The device under test and its prepared models, which the checks reach only over the wire."""

import copy
import math
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from dataclasses import replace

from nnhal.client.cases import Case
from nnhal.client.vts.harness.judge import Observation, expect_correct
from nnhal.client.vts.harness.latitude import may_be_called_invalid
from nnhal.client.vts.harness.outcomes import (
    Basis,
    Skipped,
    Unsupported,
    Verdict,
    expect,
    expect_status,
    held_to,
)
from nnhal.client.vts.harness.trial import Layout, Trial
from nnhal.common.model.enums import ErrorStatus, ExecutionPreference
from nnhal.common.model.errors import InvalidModel
from nnhal.common.model.graph import Array, Model
from nnhal.common.model.replies import Mode, Preparation, Reply, Supported
from nnhal.common.validation.models import validate_signatures
from nnhal.common.validation.simplify import without_default_inputs
from nnhal.hal_v1_0.convert import Wire
from nnhal.hal_v1_0.proxy import Proxy, Runner, write_request
from nnhal.hal_v1_0.transport.pools import INLINE_BYTES, SentPools, discard

_PLAIN = Layout()


class Prepared:
    """A prepared model. It keeps one runner for each mode, as a real client would."""

    def __init__(self, proxy: Proxy, model: Model, model_id: str) -> None:
        self.proxy = proxy
        self.model = model
        self.id = model_id
        self._runners: dict[Mode, Runner] = {}
        self._views: list[Prepared] = []

    def through(self, proxy: Proxy) -> "Prepared":
        """Returns this model as `proxy` executes it. Its runners are closed with this one's."""
        self._views.append(view := Prepared(proxy, self.model, self.id))
        return view

    def close(self) -> None:
        self.close_runners()
        discard(self.proxy.link, self.id)

    def close_runners(self) -> None:
        while self._runners:
            self._runners.popitem()[1].close()
        while self._views:
            self._views.pop().close_runners()

    def runner(self, mode: Mode) -> Runner:
        if mode not in self._runners:
            self._runners[mode] = self.proxy.runner(self.id, mode)
        return self._runners[mode]

    def run(
        self,
        case: Case,
        mode: Mode,
        measure: int = 0,
        layout: Layout = _PLAIN,
        register: bool = False,
        tamper: Callable[[Wire], object] | None = None,
    ) -> Observation:
        """Executes `case`, and returns what came back, without checking it.

        `tamper` edits the request before it is sent. With `register`, all pools are registered, so
        that the inputs can be read back too.
        """
        # A same-host burst has the same messages on every interface.
        has_padding = self.proxy.has_padding and mode is not Mode.LOCAL_BURST
        write = self.proxy.write_request if has_padding else write_request
        layout = layout.with_padding() if has_padding else layout
        trial = Trial(case, layout, self.proxy.reports_shapes)
        # A same-host burst shares what would be inline, whatever its size.
        room = math.inf if mode is Mode.LOCAL_BURST else INLINE_BYTES
        with SentPools(self.proxy.link, trial.pools, register, room) as sent:
            request = write(trial.inputs, trial.outputs, sent)
            if tamper:
                tamper(request)
            result = self.runner(mode).execute(request, measure)
            visible = {index for index, memory in enumerate(sent.memories) if memory.pool_id}
            if not tamper:
                visible |= {index for index in result.pools if index < len(trial.pools)}
                visible |= set() if result.status else {trial.output_pool}
            pools = {index: sent.fetch(index, result) for index in visible}
        facts = (self.proxy.reports_shapes, self.proxy.version, has_padding)
        return Observation(self.model, trial, result, pools, bool(measure), *facts)

    def verify(self, case: Case, mode: Mode | None = None) -> list[Array]:
        """Executes `case`, checks the result, and returns the outputs."""
        return expect_correct(self.run(case, mode or self.proxy.modes[0]))


class DeviceUnderTest:
    """One interface of a device.

    `declined` is set once a test has used a model that the device said it does not support but
    prepared anyway. Wrong results then still fail, and right ones do not count as passed.
    `case` is the one whose model the test used last.
    """

    def __init__(self, proxy: Proxy) -> None:
        self.proxy = proxy
        self.version = proxy.version
        self.declined: str | None = None
        self.case: Case | None = None
        self.cleanup = ExitStack()
        self._kept: tuple[object, Prepared | Verdict, str | None] | None = None
        self._carried: tuple[Case, Model] | None = None
        self._accepts: dict[Case, bool] = {}

    def end_test(self, keep: bool) -> None:
        """Frees what the test made. With `keep`, the next test may reuse `prepared`'s model."""
        self.declined = self.case = None
        self.cleanup.close()
        if not keep:
            self._drop_kept()

    def model_of(self, case: Case) -> Model:
        """Returns the case's model, without default inputs that are too new for this interface."""
        self.case = case
        if not (self._carried and self._carried[0] is case):
            self._carried = (case, self._carry(case))
        return self._carried[1]

    def first_accepted(self, cases: Iterable[Case]) -> Case:
        """Returns the first case whose operations are all supported. Raises Unsupported."""
        for case in cases:
            if case not in self._accepts:
                reply = ask_support(self.proxy, self.model_of(case))
                self._accepts[case] = not reply.status and all(reply.operations)
            if self._accepts[case]:
                return case
        self.case = None
        raise Unsupported("the device declines every case that suits this check")

    def prepared(self, case: Case, unspecified: bool = False) -> Prepared:
        """Prepares the case's model, or reuses the last one if it is the same.

        With `unspecified`, the model leaves its outputs' dimensions unknown.
        """
        self.case = case
        if not (self._kept and self._kept[0] == (case, unspecified)):
            self._drop_kept()
            model = self.model_of(case)
            try:
                made = self._prepare(_without_output_extents(model) if unspecified else model)
                self._kept = ((case, unspecified), *made)
            except Verdict as verdict:
                self._kept = ((case, unspecified), verdict, None)
        _, prepared, declined = self._kept
        if isinstance(prepared, Verdict):
            raise copy.copy(prepared)
        self.declined = self.declined or declined
        return prepared

    def prepare(
        self, model: Model, preference: int = ExecutionPreference.FAST_SINGLE_ANSWER
    ) -> Prepared:
        """Prepares a model that is freed when the test ends."""
        prepared, declined = self._prepare(model, preference)
        self.cleanup.callback(prepared.close)
        self.declined = self.declined or declined
        return prepared

    def adopt(self, model: Model, preparation: Preparation) -> Prepared:
        """Wraps a preparation that a check made itself, and frees it when the test ends."""
        prepared = Prepared(self.proxy, model, preparation.model_id)
        if preparation.model_id:
            self.cleanup.callback(prepared.close)
        return prepared

    @held_to(Basis.VTS)
    def _prepare(
        self, model: Model, preference: int = ExecutionPreference.FAST_SINGLE_ANSWER
    ) -> tuple[Prepared, str | None]:
        with self.proxy.sent_model(model) as wire:
            supported = self.proxy.supported_operations(wire)
            _unless_called_invalid(model, supported)
            expect_status("getSupportedOperations", supported, ErrorStatus.NONE)
            declined = why_declined(model, supported)
            preparation = self.proxy.prepare(wire, preference)
        if preparation.status is not ErrorStatus.NONE:
            _unless_called_invalid(model, preparation)
            expect(
                preparation.launch is ErrorStatus.NONE,
                f"prepareModel refused a valid model at launch, with {preparation}",
            )
            expect(declined, f"every operation is supported, but prepareModel gave {preparation}")
            raise Unsupported(declined)
        return Prepared(self.proxy, model, preparation.model_id), declined

    def _carry(self, case: Case) -> Model:
        try:
            valid = validate_signatures(case.model)
        except InvalidModel:  # Only an expectFailure case gets this far; it goes as it is.
            return case.model
        if valid.version <= self.version:
            return case.model
        model = without_default_inputs(valid)
        need = validate_signatures(model).need
        if need.version > self.version and not case.expect_failure:
            raise Skipped(f"labelled {case.version}, but {need.feature} needs HAL {need.version}")
        return model

    def _drop_kept(self) -> None:
        kept, self._kept = self._kept, None
        if kept and isinstance(kept[1], Prepared):
            kept[1].close()


def ask_support(proxy: Proxy, model: Model) -> Supported:
    """Sends a model to getSupportedOperations, and returns the reply without checking it."""
    with proxy.sent_model(model) as wire:
        return proxy.supported_operations(wire)


def why_declined(model: Model, supported: Supported) -> str | None:
    """Returns a message about the first operation that the device declines, or None."""
    count, wanted = len(supported.operations), len(model.operations)
    expect(count == wanted, f"getSupportedOperations gave {count} answers for {wanted} operations")
    for index, is_supported in enumerate(supported.operations):
        if not is_supported:
            reason = f": {supported.reasons[index]}" if supported.reasons.get(index) else ""
            return f"operation {index} ({model.operations[index].type.name}) is declined{reason}"
    return None


def _unless_called_invalid(model: Model, reply: Reply) -> None:
    if reply.status is ErrorStatus.INVALID_ARGUMENT and may_be_called_invalid(model):
        kind = "no input, or unspecified outputs of IF or WHILE"
        raise Unsupported(f"a model with {kind} gave {reply}")


def _without_output_extents(model: Model) -> Model:
    operands = list(model.operands)
    for index in model.output_indexes:
        rank = len(operands[index].dimensions)
        operands[index] = replace(operands[index], dimensions=(0,) * rank)
    return replace(model, operands=tuple(operands))
