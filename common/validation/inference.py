"""Running an operation's shape rule, at preparation or at execution."""

import math
from contextlib import suppress

from nnhal.common.model.enums import OperandLifeTime
from nnhal.common.model.graph import MAX_OPERAND_BYTES, Operand
from nnhal.common.model.tensor import (
    NotKnownYet,
    PartialShape,
    Tensor,
    describe_shape,
    full_shape,
    merge_shapes,
)
from nnhal.common.operations.op import Aspect, RuleViolation
from nnhal.common.operations.signature import Param
from nnhal.common.validation.binding import check_rank, one_of
from nnhal.common.validation.valid_model import Node, Tensors


def check_late(node: Node) -> None:
    """Checks the declarations that a device may leave until execution. Raises RuleViolation."""
    for param, index in node.bound():
        if param.ranks and not param.omittable:
            check_rank(param, node.model_tensors[index])
    check_quantization(node)
    if node.op.late_check:
        with suppress(NotKnownYet):
            node.call(node.op.late_check, node.model_tensors)


def check_quantization(node: Node) -> None:
    """Requires each scale and zeroPoint that the operation fixes. Raises RuleViolation."""
    operands: dict[str, Operand] = {}
    for param, index in node.bound():
        if param.quant is None:
            continue
        operand = node.model_tensors[index].operand
        operands = operands or {
            each.name: node.model_tensors[i].operand for each, i in node.bound()
        }
        if operand.lifetime is OperandLifeTime.NO_VALUE or not (wanted := param.quant.of(operands)):
            continue
        scale, zero_point = wanted
        is_close = math.isclose(operand.scale, scale, rel_tol=param.quant.rtol)
        if not is_close or operand.zero_point != zero_point:
            raise RuleViolation(
                param.name,
                f"has scale {operand.scale:.9g} and zeroPoint {operand.zero_point}, "
                f"must have {scale:.9g} and {zero_point}",
                Aspect.TYPE,
            )


def infer_outputs(node: Node, tensors: Tensors) -> list[Tensor]:
    """Returns the outputs of `node`, with the shapes that its rule gives and the model allows.

    Raises RuleViolation, or NotKnownYet if the rule, or a check of an input, has to wait.
    """
    waiting = None
    for param, index in zip(node.input_params, node.operation.inputs, strict=True):
        try:
            _check_input(node, param, tensors, index)
        except NotKnownYet as unknown:
            waiting = str(unknown)  # Not the error, whose traceback would hold this frame.
    if waiting is not None:
        raise NotKnownYet(waiting)
    shapes = node.call(node.op.shape, tensors)
    if not isinstance(shapes, list):
        shapes = [shapes]
    return [
        with_shape(param, tensors[index] or node.model_tensors[index], shape)
        for param, index, shape in zip(
            node.output_params, node.operation.outputs, shapes, strict=True
        )
    ]


def with_shape(param: Param, output: Tensor, shape: PartialShape) -> Tensor:
    """Returns `output` with a computed shape, which must agree with what is known of it."""
    try:
        merged = merge_shapes(shape, output.known_shape)
    except ValueError:
        raise RuleViolation(
            param.name,
            f"comes out as {describe_shape(shape)}, "
            f"but is declared as {describe_shape(output.known_shape)}",
            Aspect.SHAPE,
        ) from None
    if (known := full_shape(merged)) is not None:
        size = math.prod(known) * output.operand.type.dtype.itemsize
        if max((size, *known)) > MAX_OPERAND_BYTES:
            fact = f"would have shape {list(known)}, too large for the HAL's 32-bit sizes"
            raise RuleViolation(param.name, fact, Aspect.SHAPE)
    return Tensor(output.index, output.operand, merged)


def _check_input(node: Node, param: Param, tensors: Tensors, index: int) -> None:
    value = tensors[index] if param.many else node.argument(param.name, tensors)
    if isinstance(value, Tensor):
        check_rank(param, value)
        if 0 in value.shape and not node.op.zero_sized:
            fact = f"has shape {list(value.shape)}; this operation takes no zero-sized tensor"
            raise RuleViolation(param.name, fact, Aspect.SHAPE)
    elif value is not None:
        if param.minimum is not None and not value >= param.minimum:
            raise RuleViolation(param.name, f"is {value}, must be at least {param.minimum}")
        if param.choices and value not in (members := param.members):
            legal = one_of(f"{code} ({name})" for code, name in members.items())
            raise RuleViolation(param.name, f"is {value}, must be {legal}")
