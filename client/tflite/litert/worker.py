"""The process in which LiteRT runs, so that it can be stopped if it hangs and survived if it dies.

It is started by its path and imports nothing of nnhal, which would double the time to start. A job
is the tuple that `process._Job` describes, and its reply is the wanted tensors or an error's text.
"""

import contextlib
import importlib
import os
import sys
import threading
import time
from multiprocessing.connection import Connection
from typing import Any

import numpy as np
import numpy.typing as npt

Arrays = dict[int, npt.NDArray[Any]]
_LITERT = "ai_edge_litert.interpreter"


def _build(content: bytes, resolver: str, inputs: Arrays, mode: str) -> Any:
    litert = sys.modules[_LITERT]
    interpreter = litert.Interpreter(
        model_content=content,
        experimental_op_resolver_type=litert.OpResolverType[resolver],
        experimental_preserve_all_tensors=mode == "trace",
    )
    for details in interpreter.get_input_details():
        values = inputs.get(details["index"])
        if values is not None and values.shape != tuple(details["shape"]):
            interpreter.resize_tensor_input(details["index"], values.shape)
    interpreter.allocate_tensors()
    return interpreter


def _run(interpreter: Any, inputs: Arrays, wanted: list[int], mode: str) -> Arrays:
    for index, values in inputs.items():
        interpreter.set_tensor(index, values)
    if mode == "shapes":
        if inputs:
            with contextlib.suppress(RuntimeError):  # The made-up values may not suit the model.
                interpreter.invoke()
        shapes = {each["index"]: each["shape"] for each in interpreter.get_tensor_details()}
        return {index: shapes[index] for index in wanted}
    interpreter.reset_all_variables()
    interpreter.invoke()
    return {index: _value(interpreter, index) for index in wanted}


def _value(interpreter: Any, index: int) -> Any:
    try:
        return interpreter.get_tensor(index)
    except ValueError:  # A tensor with no elements has no memory, which get_tensor refuses.
        details = next(each for each in interpreter.get_tensor_details() if each["index"] == index)
        if details["shape"].all():
            raise
        return np.zeros(details["shape"], details["dtype"])


def _do(kept: dict[int, Any], job: tuple[Any, ...]) -> Arrays:
    content, resolver, inputs, wanted, mode, key = job
    interpreter = kept.pop(key, None)  # One that fails is not used again.
    if content is not None:
        interpreter = _build(content, resolver, inputs, mode)
    start = time.perf_counter()
    results = _run(interpreter, inputs, wanted, mode)
    if mode == "time":
        results = {-1: np.array(time.perf_counter() - start)}
    if key is not None:
        kept[key] = interpreter
    return results


def _end_with_parent() -> None:
    os.read(0, 1)
    os._exit(0)


def main() -> None:
    threading.Thread(target=_end_with_parent, daemon=True).start()
    parent: Connection[Any, Any] = Connection(int(sys.argv[1]))
    importlib.import_module(_LITERT)
    parent.send({})
    kept: dict[int, Any] = {}
    while True:
        job = parent.recv()
        if isinstance(job, int):  # The key of an interpreter that is released.
            kept.pop(job, None)
            continue
        try:
            parent.send(_do(kept, job))
        except Exception as error:  # LiteRT's bindings raise many kinds.
            parent.send(str(error) or type(error).__name__)


if __name__ == "__main__":
    main()
