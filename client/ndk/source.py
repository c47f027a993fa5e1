"""A finished model as a source graph of the delegate, which partitions it and judges devices."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from nnhal.client.delegate.fallback import Cause, Unmappable
from nnhal.client.delegate.graph import Graph, SourceOperator, SourceTensor
from nnhal.client.delegate.source import Converted, Source
from nnhal.common.model.enums import OperandLifeTime, OperandType, Version
from nnhal.common.model.errors import InvalidModel
from nnhal.common.model.graph import Model, Operand, Operation
from nnhal.common.model.tensor import Tensor, full_shape
from nnhal.common.validation.models import validate_model
from nnhal.common.validation.simplify import without_default_inputs
from nnhal.common.validation.subgraphs import relinked
from nnhal.common.validation.valid_model import ValidModel

# A HAL model needs an input, so a part that reads only constants is given this one, and ignores it.
SPARE_INPUT = np.zeros(1, np.float32)
_SPARE_OPERAND = Operand(OperandType.TENSOR_FLOAT32, (1,), OperandLifeTime.MODEL_INPUT)


@dataclass(frozen=True, eq=False)
class _Graph(Graph[SourceTensor, SourceOperator]):
    """Its operations have the program's numbers, and its last input is the spare one."""

    order: Sequence[int]

    @functools.cached_property
    def live(self) -> Sequence[SourceOperator]:
        return [self.operators[number] for number in self.order]


def source_of(valid: ValidModel, order: Sequence[int]) -> Source:
    """Returns the source of a model. `order` has the program's number for each operation."""
    converter = _Converter(valid, order)
    return Source(converter.graph, converter.convert)


def _source_tensor(tensor: Tensor) -> SourceTensor:
    lifetime, shape = tensor.operand.lifetime, full_shape(tensor.known_shape)
    return SourceTensor(
        tensor.index,
        f"operand {tensor.index}",
        tensor.dtype,
        None if 0 in (shape or ()) else shape,
        (tensor.scale,) * tensor.is_quantized,
        (tensor.zero_point,) * tensor.is_quantized,
        is_constant=not (lifetime.is_computed or lifetime is OperandLifeTime.MODEL_INPUT),
    )


class _Converter:
    """Cuts operations out of a model, with the shapes that validation has inferred."""

    def __init__(self, valid: ValidModel, order: Sequence[int]) -> None:
        self._model = model = valid.model
        self._tensors = [*valid.tensors, Tensor.declared(len(valid.tensors), _SPARE_OPERAND)]
        self._positions = {number: position for position, number in enumerate(order)}
        self._operations = dict(sorted(zip(order, model.operations, strict=True)))
        self.graph = _Graph(
            "the model",
            list(map(_source_tensor, self._tensors)),
            [
                SourceOperator(number, operation.type.name, operation.inputs, operation.outputs)
                for number, operation in self._operations.items()
            ],
            (*model.input_indexes, len(valid.tensors)),
            model.output_indexes,
            order,
            relaxed=model.relaxed,
        )
        # A device that is asked about a model and then prepares it is sent the weights once.
        self._whole: dict[Version, Converted] = {}

    def convert(self, operators: Sequence[SourceOperator], version: Version) -> Converted:
        """Returns `operators` as one HAL model. Raises Unmappable."""
        operators = sorted(operators, key=lambda op: self._positions[op.index])
        if len(operators) < len(self._operations):
            return self._converted(operators, version)
        if version not in self._whole:
            self._whole[version] = self._converted(operators, version)
        return self._whole[version]

    def _converted(self, operators: Sequence[SourceOperator], version: Version) -> Converted:
        graph = self.graph
        inputs = graph.needed_by(operators) or graph.input_indexes[-1:]
        outputs = graph.given_by(operators)
        used = sorted({*inputs, *(i for op in operators for i in op.inputs + op.outputs)})
        model = self._cut(operators, used, inputs, outputs)
        model = replace(model, relaxed=graph.is_relaxed_on(version))
        part = Converted(
            model,
            [graph.tensors[index] for index in inputs],
            [graph.tensors[index] for index in outputs],
            [op.index for op in operators],
            version,
            "",
            {at: f"operand {index}" for at, index in enumerate(used)},
            dict(enumerate(map(str, operators))),
        )
        try:
            if (valid := validate_model(model)).version > version:
                valid = validate_model(without_default_inputs(valid))
        except InvalidModel as error:
            raise Unmappable(Cause.NO_HAL_FORM, part.reword(str(error))) from None
        if len(valid.model.operands) < len(used):
            part = replace(part, operand_names={})
        feature = part.reword(valid.need.feature)
        return replace(part, model=valid.model, version=valid.version, feature=feature)

    def _cut(
        self,
        operators: Sequence[SourceOperator],
        used: Sequence[int],
        inputs: Sequence[int],
        outputs: Sequence[int],
    ) -> Model:
        lifetimes = {i: OperandLifeTime.TEMPORARY_VARIABLE for op in operators for i in op.outputs}
        lifetimes |= dict.fromkeys(inputs, OperandLifeTime.MODEL_INPUT)
        lifetimes |= dict.fromkeys(outputs, OperandLifeTime.MODEL_OUTPUT)
        places = {index: place for place, index in enumerate(used)}

        def operand(tensor: Tensor) -> Operand:
            if tensor.index not in lifetimes:
                return tensor.operand
            dimensions = tuple(extent or 0 for extent in tensor.known_shape or ())
            return replace(tensor.operand, dimensions=dimensions, lifetime=lifetimes[tensor.index])

        def placed(indexes: Sequence[int]) -> tuple[int, ...]:
            return tuple(places[index] for index in indexes)

        model = Model(
            tuple(operand(self._tensors[index]) for index in used),
            tuple(
                Operation(self._operations[op.index].type, placed(op.inputs), placed(op.outputs))
                for op in operators
            ),
            placed(inputs),
            placed(outputs),
            referenced=self._model.referenced,
        )
        named: dict[Model, int] = {}
        return replace(relinked(model, named), referenced=tuple(named))
