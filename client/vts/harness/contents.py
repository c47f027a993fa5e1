"""What a test has in it: its model's operations and types, and the way that it runs them."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

from nnhal.client.cases import Case
from nnhal.client.vts.harness.checks import Test
from nnhal.common.model.enums import OperandType
from nnhal.common.model.operation_type import OperationType
from nnhal.common.model.replies import Mode
from nnhal.common.support.errors import BadInput
from nnhal.common.support.spelling import did_you_mean


class Contents(NamedTuple):
    """The HAL names of the operations and of the operand types in a model and its subgraphs."""

    operations: frozenset[str] = frozenset()
    types: frozenset[str] = frozenset()


class Trait(NamedTuple):
    """One thing that tests can have in common, such as ("operation", "ADD")."""

    kind: str
    name: str


NO_KNOWN_MODEL = Trait("operation", "")


def contents_of(case: Case | None) -> Contents:
    graphs = (case.model, *case.model.referenced) if case else ()
    return Contents(
        frozenset(operation.type.name for graph in graphs for operation in graph.operations),
        frozenset(operand.type.name for graph in graphs for operand in graph.operands),
    )


def case_of(test: Test) -> Case | None:
    """Returns the test's case, which may take generating it, or None if it has none."""
    try:
        return test.generate() if test.generate else test.case
    except Exception:  # Running the test reports that.
        return None


def traits_of(test: Test, contents: Contents) -> frozenset[Trait]:
    """Returns what a crash of the test could depend on. `contents` is that of its case."""
    ways = {part.removesuffix("-timed") for part in test.name.split("/")}
    return frozenset(
        (
            *([Trait("operation", name) for name in contents.operations] or [NO_KNOWN_MODEL]),
            *(Trait("type", name) for name in contents.types if name.startswith("TENSOR_")),
            *(Trait("mode", mode.value) for mode in Mode if mode in ways),
            Trait("case", test.case_name or test.name),
            Trait("suite", test.suite),
            Trait("model", "invalid" if test.suite == "validation" else "valid"),
        )
    )


def parse_operations(words: Iterable[str], given: Collection[str]) -> frozenset[str]:
    """Returns the HAL names for --op. `given` has those in the cases, with any extension's."""
    return frozenset(_name("--op", word, {*OperationType.__members__, *given}) for word in words)


def parse_types(words: Iterable[str], given: Collection[str]) -> frozenset[str]:
    """Returns the HAL names for --type. A name without TENSOR_ stands for the tensor type too."""
    known = {*OperandType.__members__, *given}
    short = {name.removeprefix("TENSOR_") for name in known}
    names = {_name("--type", word, known | short) for word in words}
    return frozenset(known & (names | {f"TENSOR_{name}" for name in names}))


def _name(flag: str, word: str, known: Collection[str]) -> str:
    for name in (word, word.upper()):
        if name in known:
            return name
    raise BadInput(f"{flag} {word!r} is unknown{did_you_mean(word, known, 0)}")
