"""Which operations a device runs, by type and by interface."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from nnhal.client.cases import Case
from nnhal.client.vts.harness.outcomes import Outcome
from nnhal.client.vts.harness.results import Result
from nnhal.common.model.enums import OperandType, Version
from nnhal.common.model.graph import Operation

TYPE_LABELS = {
    OperandType.TENSOR_FLOAT32: "float32",
    OperandType.TENSOR_FLOAT16: "float16",
    OperandType.TENSOR_QUANT8_ASYMM: "quant8",
    OperandType.TENSOR_QUANT8_ASYMM_SIGNED: "signed",
    OperandType.TENSOR_QUANT8_SYMM_PER_CHANNEL: "per-channel",
    OperandType.TENSOR_INT32: "int32",
    OperandType.TENSOR_BOOL8: "bool8",
}
COLUMN_ORDER = ("float32", "relaxed", *list(TYPE_LABELS.values())[1:], "other")
_WORST_FIRST = (Outcome.FAILED, Outcome.UNSUPPORTED, Outcome.PASSED, Outcome.SKIPPED)


class Cell(NamedTuple):
    operation: str
    interface: Version
    type: str


def coverage(results: Iterable[Result]) -> dict[Cell, Counter[Outcome]]:
    """Counts the outcomes of the `execute` suite's cases in each cell, by each case's worst mode.

    A graph's failure cannot be blamed on one operation, so graphs count only in cells that have no
    single-operation case.
    """
    outcomes: dict[tuple[Version, Case], list[Outcome]] = defaultdict(list)
    for result in results:
        case = result.test.case
        if result.test.suite == "execute" and case and not case.expect_failure:
            outcomes[result.test.target.interface, case].append(result.outcome)
    alone: dict[Cell, Counter[Outcome]] = defaultdict(Counter)
    in_graphs: dict[Cell, Counter[Outcome]] = defaultdict(Counter)
    for (interface, case), found in outcomes.items():
        operations = case.model.operations
        for cell in {Cell(o.type.name, interface, _type_label(case, o)) for o in operations}:
            (alone if len(operations) == 1 else in_graphs)[cell][worst(found)] += 1
    return in_graphs | alone


def worst(outcomes: Iterable[Outcome]) -> Outcome:
    return min(outcomes, key=_WORST_FIRST.index)


def _type_label(case: Case, operation: Operation) -> str:
    kinds = [case.model.operands[index].type for index in operation.inputs]
    tensors = [kind for kind in kinds if kind.is_tensor] or kinds
    # Indexes and conditions may come before the values that the operation is about.
    values = [k for k in tensors if k not in (OperandType.TENSOR_INT32, OperandType.TENSOR_BOOL8)]
    if OperandType.TENSOR_QUANT8_SYMM_PER_CHANNEL in values:
        return "per-channel"
    main = values[0] if values else tensors[-1] if operation.type.name == "SELECT" else tensors[0]
    label = TYPE_LABELS.get(main, "other") if isinstance(main, OperandType) else "other"
    return "relaxed" if label == "float32" and case.model.relaxed else label
