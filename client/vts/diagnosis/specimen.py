"""A model with the value of every operand, from which other cases are made by editing it."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from nnhal.client.builder.operands import constant_operand
from nnhal.client.cases import Case
from nnhal.client.cases.bounds import Unbounded, bounded_case
from nnhal.client.cases.record import record_case
from nnhal.common.model.enums import OperandLifeTime
from nnhal.common.model.errors import HalError
from nnhal.common.model.graph import Array, Model, Operand, Operation
from nnhal.common.model.tensor import Tensor
from nnhal.common.operations.error_bound import NoBound
from nnhal.common.runtime.executor import Executor
from nnhal.common.validation.models import validate_model
from nnhal.common.validation.valid_model import Node, ValidModel

_INPUT, _OUTPUT = OperandLifeTime.MODEL_INPUT, OperandLifeTime.MODEL_OUTPUT
_MOST_BYTES = 64 << 20


@dataclass(frozen=True, eq=False)
class Specimen:
    """`tensors` has each operand of `model`, with its given value or the reference's result."""

    model: Model
    tensors: Sequence[Tensor]
    valid: ValidModel

    @property
    def nodes(self) -> Sequence[Node]:
        return self.valid.nodes

    @property
    def inputs(self) -> list[Array | None]:
        given = (self.tensors[index] for index in self.model.input_indexes)
        return [tensor.data if tensor.has_data else None for tensor in given]

    @functools.cached_property
    def given(self) -> list[Tensor]:
        """The constants and the inputs that an operation reads."""
        read = dict.fromkeys(index for each in self.model.operations for index in each.inputs)
        tensors = (self.tensors[index] for index in read)
        return [t for t in tensors if t.has_data and not t.operand.lifetime.is_computed]

    @functools.cached_property
    def size(self) -> int:
        """The number of values in all operands."""
        return sum(tensor.size for tensor in self.tensors if tensor.has_data)

    def case(self, name: str, judges_values: bool) -> Case | None:
        """Returns a case with a derived bound for each result, or None if there is no fair one.

        Unless it `judges_values`, an operation without a bound gets outputs that are ignored.
        """
        try:
            if judges_values or not any(isinstance(n.op.error_bound, NoBound) for n in self.nodes):
                return bounded_case(name, self.model, self.inputs)
            case = record_case(name, validate_model(self.model), self.inputs)
        except (Unbounded, HalError):
            return None
        ignored = tuple(replace(output, ignored=True) for output in case.outputs)
        return replace(case, outputs=ignored, multinomial_tolerance=None)

    def edited(
        self,
        changes: Sequence[Tensor] = (),
        operations: Sequence[Operation] | None = None,
        outputs: Sequence[int] | None = None,
    ) -> "Specimen | None":
        """Returns a specimen with other tensors, operations or outputs. None if it is invalid.

        A change replaces the tensor of its index, or adds one. What no operation computes any more
        becomes an input, and what none reads any more an output.
        """
        tensors = dict(enumerate(self.tensors)) | {tensor.index: tensor for tensor in changes}
        operations = self.model.operations if operations is None else operations
        read = dict.fromkeys(index for each in operations for index in each.inputs)
        written = dict.fromkeys(index for each in operations for index in each.outputs)
        outputs = self.model.output_indexes if outputs is None else outputs
        listed = [index for index in outputs if index in written]
        listed += [i for i in written if i not in read and i not in listed]
        places = {old: new for new, old in enumerate(sorted(read | written))}
        operands = [
            _computed(tensors[old], old in listed, keeps_shape=bool(self.model.referenced))
            if old in written
            else _given(tensors[old])
            for old in places
        ]
        fed = [old for old, new in places.items() if operands[new].lifetime is _INPUT]

        def placed(indexes: Sequence[int]) -> tuple[int, ...]:
            return tuple(places[index] for index in indexes)

        model = replace(
            self.model,
            operands=tuple(operands),
            operations=tuple(
                Operation(o.type, placed(o.inputs), placed(o.outputs)) for o in operations
            ),
            input_indexes=placed(fed),
            output_indexes=placed(listed),
        )
        inputs = [tensors[old].data if tensors[old].has_data else None for old in fed]
        return _with_shapes(specimen_of(model, inputs)) if fed else None


def specimen_of(model: Model, inputs: Sequence[Array | None]) -> Specimen | None:
    """Runs a model on the reference. Returns None if the reference cannot run it."""
    computed = [at for at, operand in enumerate(model.operands) if operand.lifetime.is_computed]
    exposed = tuple(
        replace(operand, lifetime=_OUTPUT)
        if operand.lifetime is OperandLifeTime.TEMPORARY_VARIABLE
        else operand
        for operand in model.operands
    )
    try:
        valid = validate_model(replace(model, operands=exposed, output_indexes=tuple(computed)))
        if valid.undefined:
            return None
        with np.errstate(all="ignore"):
            results = Executor(valid, _MOST_BYTES).run(inputs)
    except HalError:
        return None
    tensors = list(valid.tensors)
    for index, values in zip((*model.input_indexes, *computed), (*inputs, *results), strict=True):
        if values is not None:
            tensors[index] = Tensor(index, model.operands[index], values.shape, values)
    return Specimen(model, tensors, valid)


def changed(tensor: Tensor, values: Array | None = None, **fields: object) -> Tensor:
    """Returns a tensor with other `values`, or with other `fields` of its operand."""
    data = tensor.data if values is None else np.asarray(values, tensor.dtype, order="C")
    return Tensor(tensor.index, replace(tensor.operand, **fields), data.shape, data)  # type: ignore[arg-type]


def _given(tensor: Tensor) -> Operand:
    operand = tensor.operand
    if not tensor.has_data or operand.lifetime is OperandLifeTime.SUBGRAPH:
        return operand
    if not operand.lifetime.is_constant:
        return replace(operand, dimensions=tensor.shape, lifetime=_INPUT, value=None)
    stored = constant_operand(operand.type, tensor.data)
    # A small constant stays in its pool, where a fault may need it.
    is_pooled = operand.lifetime is OperandLifeTime.CONSTANT_REFERENCE
    lifetime = operand.lifetime if is_pooled else stored.lifetime
    return replace(operand, dimensions=stored.dimensions, lifetime=lifetime, value=stored.value)


def _computed(tensor: Tensor, is_output: bool, keeps_shape: bool) -> Operand:
    lifetime = _OUTPUT if is_output else OperandLifeTime.TEMPORARY_VARIABLE
    return replace(tensor.operand, lifetime=lifetime, dimensions=tensor.shape * keeps_shape)


def _with_shapes(specimen: Specimen | None) -> Specimen | None:
    """Declares the shape of each result. Returns None if one is empty, as no model can say so."""
    if not specimen or any(t.has_data and not t.size for t in specimen.tensors):
        return None
    tensors = [
        changed(each, dimensions=each.shape) if each.operand.lifetime.is_computed else each
        for each in specimen.tensors
    ]
    model = replace(specimen.model, operands=tuple(tensor.operand for tensor in tensors))
    return Specimen(model, tensors, specimen.valid)
