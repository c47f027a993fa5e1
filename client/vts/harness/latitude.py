"""What the HAL leaves to a device in a valid case: models it may refuse, and undefined values."""

from dataclasses import replace

import numpy as np

from nnhal.client.cases import Case
from nnhal.common.model.enums import ErrorStatus, OperandLifeTime, Version
from nnhal.common.model.graph import Array, Model
from nnhal.common.model.operation_type import OperationType
from nnhal.common.model.tensor import Tensor, declared_shape, full_shape
from nnhal.common.runtime.compiler import Kernel, OutputBuffers
from nnhal.common.runtime.executor import ReferenceCompiler
from nnhal.common.runtime.runner import GraphRunner
from nnhal.common.validation.models import validate_model
from nnhal.common.validation.valid_model import Node, Tensors

# The operations to which types.hal grants an input of no elements. Android's vectors add the last.
_TAKE_EMPTY_INPUTS = {
    *("ADD", "SUB", "MUL", "DIV", "RELU", "RELU1", "RELU6", "LOGISTIC", "TANH", "ELU"),
    *("HARD_SWISH", "SOFTMAX", "QUANTIZE", "DEQUANTIZE", "CONCATENATION", "SLICE", "TRANSPOSE"),
    *("AVERAGE_POOL_2D", "L2_POOL_2D", "MAX_POOL_2D", "CONV_2D", "FULLY_CONNECTED"),
    *("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR", "ROI_ALIGN", "AXIS_ALIGNED_BBOX_TRANSFORM"),
    *("BOX_WITH_NMS_LIMIT", "TRANSPOSE_CONV_2D"),
}
PADS = (OperationType.PAD, OperationType.SPACE_TO_BATCH_ND)
_BORDER_IS_DEFINED_SINCE = Version.V1_2
_BORDERS = (255, 128, 1)


def allowed_refusals(model: Model, case: Case) -> tuple[ErrorStatus, ...]:
    """Returns the statuses with which a device may decline to execute `case` on `model`.

    The HAL promises success only if every tensor is fully specified. An empty tensor cannot be,
    but Android's VTS requires it to work in the operations that take one.
    """
    given = zip(model.input_indexes, case.inputs, strict=True)
    omitted = {index for index, values in given if values is None}
    unspecified = {
        index
        for index, operand in enumerate(model.operands)
        if full_shape(declared_shape(operand)) is None
        and operand.lifetime is not OperandLifeTime.NO_VALUE
        and index not in omitted
    }
    if not unspecified:
        return ()
    outputs = zip(model.output_indexes, case.outputs, strict=True)
    empty = {index for index, expected in outputs if not expected.values.size}
    if not empty or unspecified & {*model.input_indexes, *model.output_indexes} - empty:
        return (ErrorStatus.GENERAL_FAILURE,)
    readers = {each.type.name for each in model.operations if unspecified.intersection(each.inputs)}
    if readers <= _TAKE_EMPTY_INPUTS:
        return ()
    return ErrorStatus.GENERAL_FAILURE, ErrorStatus.INVALID_ARGUMENT


def may_be_called_invalid(model: Model) -> bool:
    """Returns whether the model breaks a rule of types.hal that Android does not always enforce.

    A graph needs an input, and the outputs of an IF or a WHILE need fully specified dimensions.
    """
    return not all(graph.input_indexes for graph in (model, *model.referenced)) or any(
        0 in model.operands[index].dimensions
        for operation in model.operations
        if operation.type in (OperationType.IF, OperationType.WHILE)
        for index in operation.outputs
    )


def without_undefined_borders(case: Case, version: Version) -> Case | None:
    """Returns `case` with no judgement of the values that depend on an undefined border.

    Before HAL 1.2, the value with which a quantized tensor is padded is undefined. Returns None
    if the case pads no such tensor.
    """
    operands = case.model.operands
    if version >= _BORDER_IS_DEFINED_SINCE or not any(
        each.type in PADS and operands[each.inputs[0]].type.is_quantized
        for each in case.model.operations
    ):
        return None
    model = validate_model(case.model)
    usual = GraphRunner(model, ReferenceCompiler()).run(case.inputs)
    others = [GraphRunner(model, _OtherBorder(value)).run(case.inputs) for value in _BORDERS]
    outputs = []
    for expected, values, *moved in zip(case.outputs, usual, *others, strict=True):
        depends = np.any([each != values for each in moved], 0).reshape(expected.values.shape)
        margins = np.where(depends, np.inf, 0 if expected.margins is None else expected.margins)
        outputs.append(replace(expected, margins=margins))
    return replace(case, outputs=tuple(outputs))


class _OtherBorder(ReferenceCompiler):
    """The reference, except that it pads quantized tensors with `border`."""

    def __init__(self, border: int) -> None:
        self._border = border

    def compile(self, node: Node, tensors: Tensors) -> Kernel:
        usual, x = super().compile(node, tensors), node.inputs[0]
        if node.type not in PADS or not x.is_quantized:
            return usual

        def kernel(tensors: Tensors, buffers: OutputBuffers) -> list[Array]:
            marks = np.full_like(node.argument("x", tensors).data, x.zero_point ^ 1)
            marked = list(tensors)
            marked[x.index] = Tensor(x.index, x.operand, marks.shape, marks)
            is_border = node.call(node.op.kernel, marked) == x.zero_point
            padded = np.array(usual(tensors, buffers)[0])
            padded[is_border] = self._border
            return [padded]

        return kernel
