"""One method for each operation, made from its definition. methods.pyi has their types."""

import inspect
from collections.abc import Callable
from typing import Any

from nnhal.client.builder.signatures import method_name, signature_of
from nnhal.common.operations.definitions import DEFINITIONS
from nnhal.common.operations.op import Op


class OperationMethods:
    """The base of ModelBuilder, which supplies `operation`."""


def _method(op: type[Op]) -> Callable[..., Any]:
    def method(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        return self.operation(op, *args, **kwargs)

    method.__name__ = method.__qualname__ = method_name(op)
    method.__doc__ = inspect.getdoc(op)
    method.__dict__["__signature__"] = signature_of(op)
    return method


for _op in DEFINITIONS.values():
    setattr(OperationMethods, method_name(_op), _method(_op))
