"""ANeuralNetworksCompilation: a model's program, and the fallback to the reference device."""

import functools
import time
from collections.abc import Sequence
from enum import StrEnum
from pathlib import Path

from nnhal.client.library.layout import Outputs
from nnhal.client.ndk.devices import REFERENCE, Device
from nnhal.client.ndk.errors import bad_data, bad_state, log, require_index
from nnhal.client.ndk.finished import FinishedModel
from nnhal.client.ndk.observer import observer_of
from nnhal.client.ndk.program import Program
from nnhal.client.ndk.shutdown import KERNELS
from nnhal.client.ndk.steps import Call, Preferences, Value
from nnhal.common.model.enums import ExecutionPreference
from nnhal.common.model.errors import MissedDeadline
from nnhal.common.model.graph import Operand
from nnhal.common.nnapi.codes import PRIORITY_CODES
from nnhal.common.support.errors import NnhalError

# A cache line. Any alignment works, but a tensor that is not aligned for its type is copied.
_PREFERRED_BYTES = 64
# A timeout of more seconds than this is as good as none, and would overflow a device's clock.
_FOR_EVER = 1e8


class Side(StrEnum):
    INPUT = "input"
    OUTPUT = "output"


def deadline_after(nanoseconds: int) -> float | None:
    """Returns the time.monotonic() at which a timeout ends. One of 0 never does."""
    seconds = nanoseconds / 1e9
    return time.monotonic() + seconds if 0 < seconds < _FOR_EVER else None


class Compilation:
    """A model for `devices`. A program that has chosen them `is_explicit`, and gets no fallback."""

    def __init__(
        self, model: FinishedModel, devices: Sequence[Device], is_explicit: bool = False
    ) -> None:
        self.model, self._devices, self._is_explicit = model, devices, is_explicit
        self._wishes, self._timeout = Preferences(), 0
        self._is_open = True
        self._program: Program | None = None
        self._observer = observer_of(model)

    @property
    def program(self) -> Program:
        if not self._program:
            raise bad_state(f"the compilation {'is not finished' if self._is_open else 'failed'}")
        return self._program

    def operand(self, side: Side, index: int) -> Operand:
        operands = self.model.inputs if side is Side.INPUT else self.model.outputs
        require_index(index, len(operands), side)
        return operands[index]

    def require_one_device(self, feature: str) -> None:
        if not self._is_explicit or len(self._devices) > 1:
            raise bad_data(f"{feature} needs Compilation_createForDevices with one device")

    def set_preference(self, code: int) -> None:
        self._require_open()
        if code not in list(ExecutionPreference):
            raise bad_data(f"{code} is not a preference")
        self._wishes = self._wishes._replace(preference=ExecutionPreference(code))

    def set_priority(self, code: int) -> None:
        self._require_open()
        if (priority := {code: p for p, code in PRIORITY_CODES.items()}.get(code)) is None:
            raise bad_data(f"{code} is not a priority")
        self._wishes = self._wishes._replace(priority=priority)

    def set_caching(self, folder: Path, token: bytes) -> None:
        self._require_open()
        self._wishes = self._wishes._replace(caching=(folder, token))

    def set_timeout(self, nanoseconds: int) -> None:
        self._require_open()
        self.require_one_device("a timeout")
        self._timeout = nanoseconds

    def finish(self) -> None:
        self._require_open()
        self._is_open = False
        wishes = self._wishes._replace(deadline=deadline_after(self._timeout))
        if self.model.flaw:
            log.warning("no execution of this model can succeed: %s", self.model.flaw)
        try:
            self._program = Program(self.model, self._devices, wishes)
        except NnhalError as error:
            if self._is_explicit or len(self._devices) == 1:
                raise
            self._program = self._fallback
            self._fell_back("a compilation", error)

    def preferred_multiple(self, index: int, side: Side) -> int:
        """Returns the best alignment of an argument, which is also its best padding."""
        _ = self.program, self.operand(side, index)
        return _PREFERRED_BYTES

    def run(self, inputs: Sequence[Value], call: Call) -> Outputs:
        program = self.program
        try:
            outputs = program.run(inputs, call)
        except NnhalError as error:
            if not program.plan or isinstance(error, MissedDeadline):
                raise
            if self._is_explicit:
                if self._observer:
                    with KERNELS.running():
                        self._observer.saw_failure(inputs, error)
                raise
            program = self._fallback
            outputs = program.run(inputs, call)
            self._fell_back("an execution", error)
        if self._observer:
            with KERNELS.running():
                self._observer.saw(program, inputs, outputs)
        return outputs

    def close(self) -> None:
        program, self._program = self._program, None
        if program:
            program.close()

    @functools.cached_property
    def _fallback(self) -> Program:
        return Program(self.model, [REFERENCE], self._wishes)

    def _fell_back(self, work: str, error: NnhalError) -> None:
        log.warning("%s failed on a device, and fell back to %s: %s", work, REFERENCE.name, error)
        if self._observer:
            self._observer.blame(work, error)

    def _require_open(self) -> None:
        if not self._is_open:
            raise bad_state("the compilation cannot change after Compilation_finish")
