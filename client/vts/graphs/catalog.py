"""Which random cases there are, derived from the variants of the operations."""

import functools
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from nnhal.client.vts.graphs.graph import LARGE_GRAPH, SMALL_GRAPH
from nnhal.client.vts.graphs.recipes import LEFT_OUT, RECIPES
from nnhal.common.model.enums import Version
from nnhal.common.model.graph import AnyOperandType
from nnhal.common.model.operation_type import OperationType
from nnhal.common.operations.aliases import F32
from nnhal.common.operations.definitions import DEFINITIONS
from nnhal.common.operations.op import Op
from nnhal.common.operations.signature import Variant
from nnhal.common.support.errors import BadInput

_SEVERAL = 3
_EXHAUSTIVE = 10
_GRAPHS = {SMALL_GRAPH: 4, LARGE_GRAPH: 2}
_RELAXED_SINCE = Version.V1_1
# A later version gives these no new quantized variant, but lets their quantizations differ.
_FREED = ("CONCATENATION", "PAD")


@dataclass(frozen=True)
class Subject:
    """What a series of numbered random cases tests: one operation, or a graph of `size`.

    An operation's cases cycle through `choices`. Each holds the variants for one set of types.
    """

    version: Version
    kind: AnyOperandType
    relaxed: bool
    count: int
    size: int = 1
    op: type[Op] | None = None
    choices: Sequence[Sequence[Variant]] = ()

    @property
    def stem(self) -> str:
        what = self.op.name if self.op else f"graph{self.size}"
        kind = re.sub(r"TENSOR_|_ASYMM", "", self.kind.name)
        return f"{self.version.name}_{what}_{'relaxed' if self.relaxed else kind}".lower()


def random_names(version: Version, exhaustive: bool) -> list[str]:
    """Returns the names of the random cases whose models need exactly `version`."""
    return [
        f"{stem}_{number}"
        for stem, subject in _subjects(version).items()
        for number in range(subject.count * (_EXHAUSTIVE if exhaustive else 1))
    ]


def subject_of(name: str) -> tuple[Subject, int]:
    """Returns the subject and the number in a random case's name. Raises BadInput."""
    if parts := re.fullmatch(r"(.*)_([0-9]{1,9})", name):
        for version in Version:
            if subject := _subjects(version).get(parts[1]):
                return subject, int(parts[2])
    raise BadInput(f"{name!r} is not the name of a random case")


def main_type(variant: Variant) -> AnyOperandType:
    return variant.variables["T"]


def first_version(op: type[Op], variant: Variant) -> Version:
    return max(variant.since, op.code.since)


def drawable() -> list[type[Op]]:
    return [op for op in DEFINITIONS.values() if op.name not in LEFT_OUT]


@functools.cache
def _subjects(version: Version) -> Mapping[str, Subject]:
    subjects = [subject for op in drawable() for subject in _operation_subjects(op, version)]
    # A type has graphs if it has convolutions.
    convolutions = DEFINITIONS[OperationType.CONV_2D].variants()
    kinds = dict.fromkeys(main_type(v) for v in convolutions if v.since <= version)
    families = [(kind, False) for kind in kinds] + [(F32, True)] * (version >= _RELAXED_SINCE)
    # A graph starts with an operation that needs its version, and some versions bring none.
    new = {subject.kind for subject in subjects}
    subjects += [
        Subject(version, kind, relaxed, count, size)
        for size, count in _GRAPHS.items()
        for kind, relaxed in families
        if kind in new
    ]
    return {subject.stem: subject for subject in subjects}


def _operation_subjects(op: type[Op], version: Version) -> Iterator[Subject]:
    freed = op.name in _FREED and any(gate.since == version for gate in op.gates)
    found: dict[tuple[AnyOperandType, bool], dict[object, list[Variant]]] = {}
    for variant in op.variants():
        kind, since = main_type(variant), first_version(op, variant)
        types = tuple(variant.variables.values())
        if since == version or (freed and kind.is_quantized and since < version):
            found.setdefault((kind, False), {}).setdefault(types, []).append(variant)
        if kind is F32 and max(since, _RELAXED_SINCE) == version:
            found.setdefault((kind, True), {}).setdefault(types, []).append(variant)
    for (kind, relaxed), choices in found.items():
        count = len(choices) * (_SEVERAL if RECIPES[op.name].several else 1)
        yield Subject(version, kind, relaxed, count, op=op, choices=list(choices.values()))
