"""The type stub of the builder's operation methods."""

import inspect
import textwrap

from nnhal.client.builder.signatures import method_name, signature_of
from nnhal.common.operations.definitions import DEFINITIONS

HEADER = """\
# Generated from the operation definitions by `make generated`.
from collections.abc import Sequence
from typing import Any, Literal

from nnhal.client.builder.builder import ModelBuilder
from nnhal.client.builder.values import Spec, TensorLike, Value
from nnhal.common.model.graph import Model

class OperationMethods:
"""


def render() -> str:
    methods = []
    for op in DEFINITIONS.values():
        doc = textwrap.indent(f'"""{inspect.getdoc(op)}"""', " " * 8)
        methods.append(f"    def {method_name(op)}{signature_of(op)}:\n{doc}\n")
    return HEADER + "".join(methods)
