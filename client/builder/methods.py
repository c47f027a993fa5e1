"""One method for each operation, made from its definition. methods.pyi has their types."""

import inspect
from collections.abc import Callable
from typing import Any

from nnhal.client.builder.signatures import signature_of
from nnhal.common.op import Op
from nnhal.common.operations import DEFINITIONS


class OperationMethods:
    """The base of ModelBuilder, which supplies `operation`."""


def _method(op: type[Op]) -> Callable[..., Any]:
    def method(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        return self.operation(op, *args, **kwargs)

    method.__name__ = method.__qualname__ = op.name.lower()
    method.__doc__ = inspect.getdoc(op)
    method.__dict__["__signature__"] = signature_of(op)
    return method


for _op in DEFINITIONS.values():
    setattr(OperationMethods, _op.name.lower(), _method(_op))
