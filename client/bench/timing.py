"""Timing the paths of a device in turns, so that a change in the machine's load hits them all."""

import itertools
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

import numpy as np

from nnhal.client.bench.workloads import NoResult, Workload, are_identical
from nnhal.client.library.device import Device
from nnhal.client.library.prepared import PreparedModel
from nnhal.client.tflite.litert.process import LiteRtError
from nnhal.common.model.enums import Version
from nnhal.common.model.graph import Array
from nnhal.common.support.errors import NoLocalBurst

# Each path's name in the report, its mode in the library, and its first version.
_PATHS = (
    ("sync", "sync", Version.V1_2),
    ("async", "async", Version.V1_0),
    ("burst", "stream_burst", Version.V1_2),
    ("local_burst", "local_burst", Version.V1_2),
    ("reusable", "reusable", Version.V1_0),
)
_TURN_SECONDS = 0.05
_MEASURED_RUNS = 3


def _milliseconds(seconds: Sequence[float], percentile: int) -> float | None:
    return round(1e3 * float(np.percentile(seconds, percentile)), 4) if seconds else None


class _Path(ABC):
    """The times of one way to run a workload."""

    def __init__(self, name: str) -> None:
        self.name = name
        # Seconds for each run: in all, within the device's calls, and as the device measured.
        self.whole: list[float] = []
        self._in_calls: list[float] = []
        self._on_device: list[float] = []

    @abstractmethod
    def run(self, counted: bool = True, measure: bool = False) -> None:
        """Runs once. With `measure`, a device is asked for its own time."""

    def take_turn(self, runs: int | None) -> None:
        end = time.perf_counter() + _TURN_SECONDS
        while len(self.whole) != runs:
            self.run()
            if time.perf_counter() >= end:
                break

    def to_json(self) -> dict[str, float | None]:
        shares = {"min_ms": 0, "p50_ms": 50, "p90_ms": 90, "p99_ms": 99, "max_ms": 100}
        return {
            "runs": len(self.whole),
            **{key: _milliseconds(self.whole, share) for key, share in shares.items()},
            "in_calls_ms": _milliseconds(self._in_calls, 50),
            "on_device_ms": _milliseconds(self._on_device, 50),
        }


class _LiteRtPath(_Path):
    """Runs the model with no device, as the figure to compare the others with."""

    def __init__(self, time_run: Callable[[], float]) -> None:
        super().__init__("litert")
        self._time_run = time_run

    def run(self, counted: bool = True, measure: bool = False) -> None:
        seconds = self._time_run()
        if counted:
            self.whole.append(seconds)
            self._in_calls.append(seconds)


class _DevicePath(_Path):
    """Runs a workload in one mode, and judges every run outside the time that is counted."""

    def __init__(self, name: str, mode: str, workload: Workload) -> None:
        super().__init__(name)
        self._mode, self._workload = mode, workload
        self._accepted: Sequence[Array] = ()

    def run(self, counted: bool = True, measure: bool = False) -> None:
        calls: list[float] = []
        reported: list[int | None] = []
        shapes = self._workload.output_shapes

        def execute(prepared: PreparedModel, inputs: Sequence[Array | None]) -> Sequence[Array]:
            called = time.perf_counter()
            results = prepared.execute(inputs, self._mode, measure, shapes)
            calls.append(time.perf_counter() - called)
            reported.append(results.timing.time_on_device)
            return results

        start = time.perf_counter()
        outputs = self._workload.run(execute)
        seconds = time.perf_counter() - start
        if not are_identical(outputs, self._accepted):
            if fault := self._workload.fault(outputs):
                raise NoResult(f"the {self.name} path gave a wrong result: {fault}")
            self._accepted = outputs
        if counted:
            self.whole.append(seconds)
            self._in_calls.append(sum(calls))
        if measure and None not in reported:
            self._on_device.append(sum(filter(None, reported)) / 1e6)


def time_paths(
    workload: Workload, device: Device, runs: int | None, seconds: float, warmup: int
) -> dict[str, object]:
    """Times `runs` of each path, or else as many as fit in `seconds`. Raises NoResult.

    Returns a part of the report, in which "missing_paths" says why the device lacks the others.
    """
    start = time.perf_counter()
    workload.prepare(device)
    prepare_ms = round(1e3 * (time.perf_counter() - start), 3)
    wanted: list[_Path] = []
    paths, missing = [], {}
    for name, mode, since in _PATHS:
        if device.version < since:
            missing[name] = f"it needs HAL {since}, and the interface in use is {device.version}"
        elif mode == "async" and device.version.aidl:
            missing[name] = "the AIDL HAL has no asynchronous execution"
        else:
            wanted.append(_DevicePath(name, mode, workload))
    if workload.time_litert:
        wanted.append(_LiteRtPath(workload.time_litert))
    for path in wanted:
        try:
            for _ in range(warmup):
                path.run(counted=False)
        except (NoLocalBurst, LiteRtError) as error:
            if isinstance(error, LiteRtError) and isinstance(path, _DevicePath):
                raise  # From a fallback, so the model does not run at all.
            missing[path.name] = str(error)
        else:
            paths.append(path)
    end = time.perf_counter() + seconds
    for first in itertools.cycle(range(len(paths))):
        for path in paths[first:] + paths[:first]:
            path.take_turn(runs)
        counts = {len(path.whole) for path in paths}
        if counts == {runs} if runs else time.perf_counter() >= end:
            break
    # Asking a device to measure may slow it, so these runs are apart from those that count.
    for path in paths if device.version >= Version.V1_2 else ():
        for _ in range(min(_MEASURED_RUNS, len(path.whole))):
            path.run(counted=False, measure=True)
    timed = {path.name: path.to_json() for path in paths}
    return {"prepare_ms": prepare_ms, "paths": timed, "missing_paths": missing}
