"""Running a flatbuffer in LiteRT, in a process of its own and under a time limit."""

import atexit
import multiprocessing
import subprocess
import sys
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from enum import Enum
from pathlib import Path
from typing import Literal, NamedTuple

from nnhal.client.tflite.graph import TfliteModel
from nnhal.common.model.graph import Array, Shape
from nnhal.common.support.errors import BadInput

Mode = Literal["run", "trace", "shapes", "time"]
_START_SECONDS = 120


class Kernels(Enum):
    """LiteRT's kernel sets, most trusted first, each with the name of its resolver."""

    REFERENCE = "BUILTIN_REF"
    DEFAULT = "BUILTIN_WITHOUT_DEFAULT_DELEGATES"
    XNNPACK = "BUILTIN"


class LiteRtError(BadInput):
    """LiteRT did not run a model. `cause` is the message without the model's name."""

    def __init__(self, model: TfliteModel, cause: str) -> None:
        super().__init__(f"{model.name}: {cause}")
        self.cause = cause


class LiteRtFailure(LiteRtError):
    """LiteRT refused the model or its inputs, or crashed."""


class LiteRtTimeout(LiteRtError):
    """LiteRT did not finish in time, and was stopped."""


class _Job(NamedTuple):
    """One run. The worker keeps the interpreter under any `key`; no `content` means reuse it."""

    content: bytes | None
    resolver: str
    inputs: dict[int, Array]
    wanted: list[int]
    mode: Mode
    key: int | None


class _Worker:
    """One process for all models. It starts when needed, and again after it was lost."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None
        # The resolver and the input shapes of each interpreter that the process holds.
        self._kept: dict[int | None, tuple[str, dict[int, Shape]]] = {}
        self._released: list[int] = []
        atexit.register(self._stop)

    def ask(self, job: _Job, timeout: float) -> dict[int, Array] | str:
        """Returns the tensors that the job wants, or else its error. Raises TimeoutError."""
        with self._lock:
            try:
                if self._process is None or self._process.poll() is not None:
                    self._start()
                self._send_releases()
                setup = job.resolver, {index: x.shape for index, x in job.inputs.items()}
                reuse = self._kept.pop(job.key, None) == setup
                self._pipe.send(tuple(job._replace(content=None) if reuse else job))
                result = self._reply(timeout)
                if not isinstance(result, str) and job.key is not None:
                    self._kept[job.key] = setup
                return result
            except (EOFError, ConnectionError):
                return f"its process ended with status {self._stop(patience=1)}"
            except BaseException:  # A late reply must not answer the next job.
                self._stop()
                raise

    def keeps(self, key: int | None, kernels: Kernels) -> bool:
        return self._kept.get(key, [None])[0] == kernels.value

    def release(self, key: int) -> None:
        """Frees a kept interpreter. A finalizer may call this, so it never waits for a job."""
        self._released.append(key)
        if self._lock.acquire(blocking=False):
            try:
                with suppress(ConnectionError):
                    self._send_releases()
            finally:
                self._lock.release()

    def _send_releases(self) -> None:
        while self._released:
            if self._kept.pop(key := self._released.pop(), None):
                self._pipe.send(key)

    def _reply(self, timeout: float) -> dict[int, Array] | str:
        if not self._pipe.poll(timeout):
            raise TimeoutError
        result: dict[int, Array] | str = self._pipe.recv()
        return result

    def _start(self) -> None:
        self._stop()
        self._pipe, theirs = multiprocessing.Pipe()
        with theirs:
            script = Path(__file__).with_name("worker.py")
            self._process = subprocess.Popen(
                [sys.executable, "-P", script, str(theirs.fileno())],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
            )
        self._reply(_START_SECONDS)

    def _stop(self, patience: float = 0) -> int | None:
        process, self._process = self._process, None
        self._kept.clear()
        if process is None:
            return None
        with process, self._pipe:
            try:
                return process.wait(patience)
            except subprocess.TimeoutExpired:
                process.kill()
                return process.wait()


_WORKER = _Worker()
release_interpreter = _WORKER.release


def has_faulty_reference(model: TfliteModel) -> str | None:
    """Says why LiteRT's reference kernels must not be used for `model`, or returns None."""
    if "LOCAL_RESPONSE_NORMALIZATION" in model.operation_names:
        return "its reference LOCAL_RESPONSE_NORMALIZATION leaves out the window's last element"
    return None


def run_litert(
    model: TfliteModel,
    content: bytes,
    inputs: Mapping[int, Array],
    wanted: Sequence[int],
    choices: Sequence[Kernels] = tuple(Kernels),
    mode: Mode = "run",
    key: int | None = None,
) -> tuple[dict[int, Array], Kernels]:
    """Returns the `wanted` tensors of `content`, from the first of `choices` that can run it.

    `content` is `model` or a part of it. "trace" keeps every tensor, "shapes" gives only shapes,
    and "time" only the run's seconds. With a `key`, the interpreter serves later calls too, until
    it is released, fails or gets other shapes. Raises LiteRtError.
    """
    causes = []
    if Kernels.REFERENCE in choices and (fault := has_faulty_reference(model)):
        choices, causes = [each for each in choices if each is not Kernels.REFERENCE], [fault]
    for kernels in sorted(choices, key=lambda each: not _WORKER.keeps(key, each)):
        job = _Job(content, kernels.value, dict(inputs), list(wanted), mode, key)
        try:
            result = _WORKER.ask(job, model.litert_timeout)
        except TimeoutError:
            raise LiteRtTimeout(
                model,
                f"LiteRT timed out after {model.litert_timeout:g} s; the model may never end on "
                "this input, or may need a longer --litert-timeout",
            ) from None
        if not isinstance(result, str):
            return result, kernels
        causes.append(" ".join(result.split()))
    # The reference set lacks some operations, so the next one's complaint is the more telling.
    raise LiteRtFailure(model, f"LiteRT cannot run it: {causes[:2][-1]}")
