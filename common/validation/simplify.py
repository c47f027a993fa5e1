"""Rewriting a model to mean the same in an older version."""

from collections.abc import Sequence
from dataclasses import replace

from nnhal.common.model.enums import Version
from nnhal.common.model.graph import Model, Operation
from nnhal.common.validation.binding import says_nothing
from nnhal.common.validation.models import validate_model
from nnhal.common.validation.valid_model import Node, ValidModel


def for_version(model: Model, version: Version) -> ValidModel:
    """Validates `model`, dropping default inputs if `version` lacks them. Raises InvalidModel."""
    valid = validate_model(model)
    if valid.version <= version:
        return valid
    return validate_model(without_default_inputs(valid), version)


def without_default_inputs(valid: ValidModel) -> Model:
    """Returns the model without trailing optional inputs that are constants at their default.

    Android's runtime does this before a driver sees a model, so that a CONV_2D which spells out
    "NHWC, no dilation" still runs on HAL 1.0.
    """
    model = valid.model
    operations = list(model.operations)
    for node in valid.nodes:
        inputs = node.operation.inputs[: _needed_inputs(node)]
        operations[node.index] = replace(node.operation, inputs=inputs)
    dropped = _read_by(model.operations) - _read_by(operations)
    kept = [index for index in range(len(model.operands)) if index not in dropped]
    return with_operands(replace(model, operations=tuple(operations)), kept)


def with_operands(model: Model, kept: Sequence[int]) -> Model:
    """Returns the model with only the operands at the `kept` indexes, in that order."""
    new_index = {old: new for new, old in enumerate(kept)}

    def renumber(indexes: Sequence[int]) -> tuple[int, ...]:
        return tuple(new_index[index] for index in indexes)

    return replace(
        model,
        operands=tuple(model.operands[index] for index in kept),
        operations=tuple(
            Operation(o.type, renumber(o.inputs), renumber(o.outputs)) for o in model.operations
        ),
        input_indexes=renumber(model.input_indexes),
        output_indexes=renumber(model.output_indexes),
    )


def _read_by(operations: Sequence[Operation]) -> set[int]:
    return {index for operation in operations for index in operation.inputs}


def _needed_inputs(node: Node) -> int:
    form, count = node.variant.inputs, len(node.input_params)
    while form.shorter:
        start = count - (len(form.params) - len(form.shorter.params))
        group = zip(node.input_params[start:count], node.inputs[start:count], strict=True)
        if not all(says_nothing(param, tensor) for param, tensor in group):
            break
        form, count = form.shorter, start
    return count
