"""Building a model in code. docs/builder.md shows how."""

from nnhal.client.builder.builder import ModelBuilder
from nnhal.client.builder.values import (
    BuilderError,
    BuiltOperation,
    InvalidParameter,
    OperationForbidden,
    Spec,
    Value,
)

__all__ = [
    "BuilderError",
    "BuiltOperation",
    "InvalidParameter",
    "ModelBuilder",
    "OperationForbidden",
    "Spec",
    "Value",
]
