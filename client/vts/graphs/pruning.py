"""Cutting a graph down to what a device accepts, so that one declined form hides no other."""

from collections.abc import Sequence
from dataclasses import replace

from nnhal.client.cases import Case
from nnhal.common.validation.simplify import with_operands


def accepted_part(draft: Case, supported: Sequence[bool]) -> Case | None:
    """Returns the outputs to which only `supported` operations lead, or None if there are none.

    The part has only the operations and inputs that they need, and no expected values.
    """
    model, lost = draft.model, set[int]()
    for operation, is_supported in zip(model.operations, supported, strict=True):
        if not is_supported or lost.intersection(operation.inputs):
            lost.update(operation.outputs)
    outputs = tuple(index for index in model.output_indexes if index not in lost)
    needed, operations = set(outputs), []
    for operation in reversed(model.operations):
        if needed.intersection(operation.outputs):
            needed.update(operation.inputs, operation.outputs)
            operations.append(operation)
    inputs = {i: x for i, x in zip(model.input_indexes, draft.inputs, strict=True) if i in needed}
    if not inputs:
        return None
    part = replace(
        model,
        operations=tuple(reversed(operations)),
        input_indexes=tuple(inputs),
        output_indexes=outputs,
    )
    return replace(
        draft, model=with_operands(part, sorted(needed)), inputs=tuple(inputs.values()), outputs=()
    )
