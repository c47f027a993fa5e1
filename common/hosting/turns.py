"""A turn on one of a device's threads, and the record of what is running in it.

The records are plain bytes, so that another process can read them after a crash.
"""

import struct
import threading
from collections import Counter
from collections.abc import Callable
from types import FunctionType
from typing import Any

from nnhal.common.model.budget import LABEL_BYTES, NO_LABEL, Progress, label_of
from nnhal.common.model.tensor import describe_shape
from nnhal.common.validation.valid_model import ValidModel

_TASK_BYTES = 312
# The system's id of the thread, or 0 while the turn is free; the task; and its operation.
RECORD = struct.Struct(f"Q{_TASK_BYTES}s{LABEL_BYTES}s")
_NAMED = 4


def task_of(doing: str, model: ValidModel | None = None) -> bytes:
    """Returns the record's text for work such as "preparing" `model`."""
    return label_of(f"{doing} {_describe(model)}" if model else doing, _TASK_BYTES) + NO_LABEL


def _describe(model: ValidModel) -> str:
    """Names a model by what it holds, since its only id is its client's secret."""
    kinds = Counter(operation.type for operation in model.model.operations).most_common()
    operations = [f"{count} {kind.name}" for kind, count in kinds[: _NAMED + 1]]
    inputs = [f"{t.type.name} {describe_shape(t.known_shape)}" for t in model.inputs[: _NAMED + 1]]
    return f"a model of {_listed(operations)} that takes {_listed(inputs) or 'no input'}"


def _listed(names: list[str]) -> str:
    return ", ".join(names[:_NAMED]) + (" and more" if len(names) > _NAMED else "")


def _call(work: Callable[..., Any], given: tuple[Any, ...]) -> Any:
    return work(*given)


# Each is called on a thread before its first turn. What it returns lives as long as the thread.
thread_setups: list[Callable[[], object]] = []


class _ThisThread(threading.local):
    def __init__(self) -> None:
        self.native_id = threading.get_native_id()
        self._kept = [set_up() for set_up in thread_setups]


this_thread = _ThisThread()


class Turn(Progress):
    """The right to run one piece of work. `call` shows in a stack as the function turn_NUMBER.

    `thread[0]` and `text` are the fields of its record, which whoever takes the turn fills in.
    """

    def __init__(self, number: int, board: memoryview) -> None:
        self._record = board[number * RECORD.size :][: RECORD.size]
        super().__init__(self._record[-LABEL_BYTES:])
        self.call = FunctionType(_call.__code__.replace(co_name=f"turn_{number}"), {})
        self.thread, self.text = self._record[:8].cast("Q"), self._record[8:]

    @property
    def is_taken(self) -> bool:
        return bool(self.thread[0])

    def describe(self) -> str:
        """Says what is running, and at which operation if that is known."""
        task, operation = (text.decode().rstrip() for text in RECORD.unpack(self._record)[1:])
        return f"{task}, at {operation}" if operation else task
