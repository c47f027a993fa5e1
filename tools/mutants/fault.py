"""A derived fault: an operation, the condition under which it is wrong, and the effect."""

import operator
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from nnhal.client.vts.sweep import space_of
from nnhal.common.model.operation_type import OperationType
from nnhal.common.operations.definitions import DEFINITIONS
from nnhal.common.operations.op import Op
from nnhal.common.operations.properties import Sweep, Value
from nnhal.common.support.errors import BadInput
from tools.mutants.effects import EFFECTS

_TESTS = {"=": operator.eq, "!=": operator.ne, ">": operator.gt, "<": operator.lt}
_TERM = re.compile(r"([\w.\[\]-]+)(?:%([1-9][0-9]*))?(!?=|[<>])(.+)")


@dataclass(frozen=True)
class Term:
    """Tests one fact of an operation, or its remainder by `modulus`.

    The fact is a property of the sweep, such as "stride", or is read from an operand and has a dot
    in its name, such as "x.shape[-1]". `value` may name a second fact of an operand.
    """

    fact: str
    test: str
    value: Value
    modulus: int = 0

    @property
    def is_raw(self) -> bool:
        return "." in self.fact

    def holds(self, facts: Mapping[str, Value]) -> bool:
        """Returns whether the facts pass the test. One that the operation lacks passes none."""
        left, right = facts.get(self.fact), self.value
        if not self.is_raw:
            return left is not None and (left == right or str(left) == str(right))
        if isinstance(right, str):
            right = facts.get(right)
        if left is None or right is None:
            return False
        return bool(_TESTS[self.test](left % self.modulus if self.modulus else left, right))

    def __str__(self) -> str:
        return f"{self.fact}{f'%{self.modulus}' if self.modulus else ''}{self.test}{self.value}"


@dataclass(frozen=True)
class Fault:
    """Makes `operation` wrong by `effect` wherever every term of `condition` holds."""

    operation: str
    condition: tuple[Term, ...]
    effect: str

    @property
    def name(self) -> str:
        """Spells out the whole fault, as in "CONV_2D/type=quant8/stride=2/last-column"."""
        return "/".join([self.operation, *map(str, self.condition), self.effect])

    @classmethod
    def named(cls, name: str) -> "Fault":
        """Does the reverse of `name`. Raises BadInput."""
        operation, *terms = name.split("/")
        if operation not in {op.name for op in DEFINITIONS.values()}:
            raise BadInput(f"fault {name!r}: no operation is named {operation!r}")
        if not terms or (effect := terms.pop()) not in EFFECTS:
            raise BadInput(f"fault {name!r} must end with an effect: {', '.join(EFFECTS)}")
        op = DEFINITIONS[OperationType[operation]]
        return cls(operation, tuple(_term(op, name, text) for text in terms), effect)

    def applies(self, facts: Mapping[str, Value]) -> bool:
        return all(term.holds(facts) for term in self.condition)


def realistic_faults() -> list[Fault]:
    """Returns the faults that realistic.txt names."""
    lines = Path(__file__).with_name("realistic.txt").read_text().splitlines()
    return [Fault.named(line) for line in lines if line and not line.startswith("#")]


def _term(op: type[Op], name: str, text: str) -> Term:
    parts = _TERM.fullmatch(text)
    if not parts or ("." not in parts[1] and (parts[2] or parts[3] != "=")):
        raise BadInput(f"fault {name!r}: {text!r} must be a term like stride=2 or x.size%4!=0")
    subject, is_raw, _ = parts[1].partition(".")
    known = space_of(op).properties if isinstance(op.sweep, Sweep) else ()
    operands = {param.name for form in (*op.inputs, *op.outputs) for param in form.params}
    if subject not in ({*operands, "inputs"} if is_raw else known):
        noun = "operand" if is_raw else "property"
        raise BadInput(f"fault {name!r}: {op.name} has no {noun} {subject!r}")
    value = parts[4]
    for number in (float, int):
        with suppress(ValueError):
            value = number(parts[4])
    return Term(parts[1], parts[3], value, int(parts[2] or 0))
