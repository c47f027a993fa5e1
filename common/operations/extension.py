"""Vendor extensions: operations and operand types that a driver adds to the HAL."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from nnhal.common.model.graph import ExtensionOperandType, ExtensionOperationType, Operand
from nnhal.common.operations.op import Op

NAME_RULE = "lower-case letters, digits, '_' and at least one '.'"
MAX_CODE = 0xFFFF


def is_extension_name(name: str) -> bool:
    """Returns whether `name` follows NAME_RULE."""
    return "." in name and re.fullmatch(r"[a-z0-9_.]+", name) is not None


@dataclass(frozen=True)
class Extension:
    """A named set of operations and operand types, listed in `Driver.extensions`."""

    name: str
    operations: Sequence[type[Op]] = ()
    operand_types: Sequence[ExtensionOperandType] = ()

    def __post_init__(self) -> None:
        if not is_extension_name(self.name):
            raise ValueError(f"extension name {self.name!r} must be made of {NAME_RULE}")
        codes = [*(op.code for op in self.operations), *self.operand_types]
        for code in codes:
            ours = isinstance(code, ExtensionOperationType | ExtensionOperandType) and (
                code.extension == self.name and 0 <= code.code <= MAX_CODE
            )
            if not ours:
                raise ValueError(f"{code.name} is not a 16-bit code of extension {self.name}")
            if codes.count(code) > 1:
                raise ValueError(f"extension {self.name} defines {code.name} twice")
        for operand_type in self.operand_types:
            if operand_type.byte_size < 1:
                raise ValueError(f"operand type {operand_type.name} needs a byte_size")


def extensions_of(definitions: Iterable[type[Op]], operands: Iterable[Operand]) -> list[Extension]:
    """Returns extensions that hold just these operations and the types of these operands."""
    operations: dict[str, list[type[Op]]] = defaultdict(list)
    types: dict[str, list[ExtensionOperandType]] = defaultdict(list)
    for op in definitions:
        if isinstance(op.code, ExtensionOperationType):
            operations[op.code.extension].append(op)
    for kind in dict.fromkeys(operand.type for operand in operands):
        if isinstance(kind, ExtensionOperandType):
            types[kind.extension].append(kind)
    return [Extension(name, operations[name], types[name]) for name in [*operations | types]]
