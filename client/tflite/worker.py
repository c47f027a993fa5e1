"""The process in which LiteRT runs, so that it can be stopped if it hangs and survived if it dies.

It is started by its path and imports nothing of nnhal, which would double the time to start. Each
job gets a new interpreter, so no state passes from one run to the next.
"""

import contextlib
import importlib
import os
import sys
import threading
from multiprocessing.connection import Connection
from typing import Any


def _do(
    litert: Any,
    content: bytes,
    resolver: str,
    inputs: dict[int, Any],
    wanted: list[int],
    mode: str,
) -> dict[int, Any]:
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
    for index, values in inputs.items():
        interpreter.set_tensor(index, values)
    if mode == "shapes":
        if inputs:
            with contextlib.suppress(RuntimeError):  # The made-up values may not suit the model.
                interpreter.invoke()
        shapes = {each["index"]: each["shape"] for each in interpreter.get_tensor_details()}
        return {index: tuple(map(int, shapes[index])) for index in wanted}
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
        return importlib.import_module("numpy").zeros(details["shape"], details["dtype"])


def _end_with_parent() -> None:
    os.read(0, 1)
    os._exit(0)


def main() -> None:
    threading.Thread(target=_end_with_parent, daemon=True).start()
    parent: Connection[Any, Any] = Connection(int(sys.argv[1]))
    litert = importlib.import_module("ai_edge_litert.interpreter")
    parent.send((True, None))
    while True:
        job = parent.recv()
        try:
            parent.send((True, _do(litert, *job)))
        except Exception as error:  # LiteRT's bindings raise many kinds.
            parent.send((False, str(error) or type(error).__name__))


if __name__ == "__main__":
    main()
