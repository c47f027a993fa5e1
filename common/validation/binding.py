"""Matching an operation against the variants of its definition."""

import functools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress

from nnhal.common.model.enums import OperandLifeTime, Version
from nnhal.common.model.graph import AnyOperandType, Operation
from nnhal.common.model.tensor import NotKnownYet, Tensor
from nnhal.common.operations.op import Aspect, Op, RuleViolation
from nnhal.common.operations.signature import ANY, Form, Param, Variant, is_default
from nnhal.common.validation.valid_model import (
    InvalidOperation,
    Need,
    Node,
    OperationId,
    ValidModel,
)


def bind(
    index: int,
    operation: Operation,
    op: type[Op],
    tensors: Sequence[Tensor],
    referenced: Mapping[int, ValidModel] | None = None,
    relaxed: bool = False,
) -> Node:
    """Names the operands of `operation`. Raises InvalidModel if no variant of `op` fits."""
    try:
        variant, inputs, outputs = _match(
            op,  # type: ignore[arg-type]  # mypy takes a class for unhashable.
            tuple([tensors[i].operand.type for i in operation.inputs]),
            tuple([tensors[i].operand.type for i in operation.outputs]),
        )
    except RuleViolation as error:
        raise InvalidOperation(OperationId(index, op.name), str(error), error.aspect) from None
    node = Node(index, operation, op, variant, inputs, outputs, tensors, referenced or {}, relaxed)
    try:
        for param, operand_index in node.bound():
            # An omitted operand's dimensions mean nothing, so its rank waits for its presence.
            if not param.omittable:
                tensor = tensors[operand_index]
                if tensor.operand.lifetime is OperandLifeTime.NO_VALUE:
                    raise RuleViolation(param.name, "is required, but its lifetime is NO_VALUE")
                if param.ranks and (param.has_max_rank or param.name in op.early_ranks):
                    check_rank(param, tensor)
        if op.check:
            with suppress(NotKnownYet):
                node.call(op.check, tensors)
    except RuleViolation as violation:
        raise node.invalid(violation) from None
    return node


def check_rank(param: Param, tensor: Tensor) -> None:
    """Requires a tensor's rank, if it is known, to be one that its parameter allows."""
    shape = tensor.known_shape
    if param.ranks and shape is not None and len(shape) not in param.ranks:
        raise RuleViolation(
            param.name, f"has rank {tensor.rank}, must be {one_of(param.ranks)}", Aspect.RANK
        )


def needs_of(node: Node) -> Iterator[Need]:
    """Yields each feature of an operation that bears on the oldest version to accept it."""
    operation = OperationId(node.index, node.op.name)
    yield Need(node.type.since, "", operation)
    variant = node.variant
    for form, siblings in ((variant.inputs, node.op.inputs), (variant.outputs, node.op.outputs)):
        if form.since > Version.V1_0:
            older = {p.name for other in siblings if other.since < form.since for p in other.params}
            new = [param.name for param in form.params if param.name not in older]
            # Inputs at their default are there only because a later one is not.
            bound = zip(node.input_params, node.inputs, strict=True)
            idle = {param.name for param, tensor in bound if says_nothing(param, tensor)}
            blamed = next((name for name in new if name not in idle), new[0])
            yield Need(form.since, f": {node.place(blamed)}", operation)
    if variant.types_since > Version.V1_0:
        types = dict.fromkeys(t.name for t in variant.variables.values() if t.is_tensor)
        yield Need(variant.types_since, f" on {' with '.join(types)}", operation)
    for gate in node.op.gates:
        with suppress(NotKnownYet):  # An unknown rank has a need of its own.
            if node.call(gate.applies, node.model_tensors):
                yield Need(gate.since, f": {gate.feature}", operation, is_gate=True)


def says_nothing(param: Param, tensor: Tensor) -> bool:
    """Returns whether an input is an omitted tensor, or a constant at its default."""
    if param.is_tensor:
        return tensor.operand.lifetime is OperandLifeTime.NO_VALUE
    return tensor.has_data and is_default(param, tensor.data, tensor.dtype)


def one_of(choices: Iterable[object]) -> str:
    """Joins alternatives for a message: "7, 8 or 10"."""
    *others, last = dict.fromkeys(map(str, choices))
    return f"{', '.join(others)} or {last}" if others else last


@functools.lru_cache(maxsize=4096)
def _match(
    op: type[Op], inputs: tuple[AnyOperandType, ...], outputs: tuple[AnyOperandType, ...]
) -> tuple[Variant, tuple[Param, ...], tuple[Param, ...]]:
    _check_count("inputs", len(inputs), op.inputs)
    _check_count("outputs", len(outputs), op.outputs)
    actual = inputs + outputs
    misses = []
    for variant in op.variants():
        input_params = variant.inputs.spread(len(inputs))
        output_params = variant.outputs.spread(len(outputs))
        if input_params is None or output_params is None:
            continue
        for position, param in enumerate(input_params + output_params):
            if param.type != ANY and variant.type_of(param) != actual[position]:
                misses.append((position, param.name, variant.type_of(param).name))
                break
        else:
            return variant, input_params, output_params
    # The variants that fit longest show best what was meant.
    position, name, _ = max(misses, key=lambda miss: miss[0])
    place = f"input {position}" if position < len(inputs) else f"output {position - len(inputs)}"
    wanted = one_of(type_name for at, _, type_name in misses if at == position)
    raise RuleViolation(
        f"{place} ({name})", f"is {actual[position].name}, must be {wanted}", Aspect.TYPE
    )


def _check_count(side: str, count: int, forms: Sequence[Form]) -> None:
    if not any(form.spread(count) for form in forms):
        counts = one_of(sorted(sum(not p.or_none for p in form.params) for form in forms))
        more = " or more" if any(param.many for form in forms for param in form.params) else ""
        raise RuleViolation(f"the number of {side}", f"is {count}, must be {counts}{more}")
