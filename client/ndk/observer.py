"""Records and checks the executions of a compilation, as `hal-client exec` has asked."""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import cast

from nnhal.client.cases import save_cases
from nnhal.client.cases.record import record_case
from nnhal.client.ndk import journal
from nnhal.client.ndk.check import fault_of
from nnhal.client.ndk.devices import settings
from nnhal.client.ndk.errors import log
from nnhal.client.ndk.finished import FinishedModel
from nnhal.client.ndk.journal import Finding
from nnhal.client.ndk.program import Program
from nnhal.client.ndk.record import cases_of
from nnhal.client.ndk.steps import Value, as_array
from nnhal.common.model.errors import HalError, InvalidRequest
from nnhal.common.model.graph import Array

# Each file holds the weights again, and a program may run a model on every frame of a video.
MOST_INPUTS = 4


def observer_of(model: FinishedModel) -> "Observer | None":
    return Observer(model) if settings().record or settings().check else None


class Observer:
    """Sees each computation. Whatever it finds, the program gets the same result."""

    def __init__(self, model: FinishedModel) -> None:
        self._model, graph = model, model.valid.model
        digest = hashlib.sha256(repr(graph).encode())
        for each in (graph, *graph.referenced):
            for operand in each.operands:
                digest.update(operand.value or b"")
        self._name = f"model_{digest.hexdigest()[:8]}"
        self._tried: set[str] = set()

    def saw(self, program: Program, inputs: Sequence[Value], outputs: Sequence[Value]) -> None:
        given = list(map(as_array, inputs))
        if folder := settings().record:
            try:
                self._record(folder, given)
            except Exception as error:
                self._note(Finding.NOT_RECORDED, f"{self._name} is not recorded: {error}")
        if settings().check:
            try:
                self._check(program, given, cast(list[Array], list(map(as_array, outputs))))
            except Exception as error:
                self._note(Finding.NOT_CHECKED, f"{self._name} cannot be checked: {error}")

    def saw_failure(self, inputs: Sequence[Value], error: Exception) -> None:
        """Blames the devices for a failed computation, unless the reference fails on it too."""
        if settings().check:
            try:
                record_case(self._name, self._model.valid, list(map(as_array, inputs)))
            except HalError:
                return
            self.blame("an execution", error)

    def blame(self, work: str, error: Exception) -> None:
        """Notes that a device has failed at `work`, which the reference can do."""
        # The library raises InvalidRequest itself, as for an empty tensor between two partitions.
        if settings().check and not isinstance(error, InvalidRequest):
            self._note(Finding.WRONG, f"{self._name}: {work} failed on a device: {error}")

    def _record(self, folder: Path, inputs: Sequence[Array | None]) -> None:
        if len(self._tried) >= MOST_INPUTS:
            return
        digest = hashlib.sha256()
        for each in inputs:
            digest.update(b"-" if each is None else repr(each.shape).encode() + each.tobytes())
        if (name := f"{self._name}_{digest.hexdigest()[:8]}") in self._tried:
            return
        self._tried.add(name)
        path = folder / f"{name}.jsonl"
        if not path.exists():
            if len(list(folder.glob(f"{self._name}_*.jsonl"))) >= MOST_INPUTS:
                return
            save_cases(path, cases_of(name, self._model, inputs))
        self._note(Finding.RECORDED, path.name)

    def _check(
        self, program: Program, inputs: Sequence[Array | None], outputs: Sequence[Array]
    ) -> None:
        if not program.plan:
            self._note(Finding.ON_REFERENCE)
        elif fault := fault_of(self._model, program, inputs, outputs):
            self._note(Finding.WRONG, f"{self._name}: {fault}")
        else:
            self._note(Finding.RIGHT)

    def _note(self, finding: Finding, text: str = "") -> None:
        if path := settings().journal:
            with suppress(OSError):  # The program has outlived the command.
                journal.append(path, finding, text)
                return
        if text and finding is not Finding.RECORDED:
            log.error("%s", text)
