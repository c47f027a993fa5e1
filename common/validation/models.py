"""Model validation. It binds operands to names and finds the oldest version that accepts them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import cast

from nnhal.common.model.budget import stoppable
from nnhal.common.model.enums import OperandLifeTime, Version
from nnhal.common.model.errors import InvalidModel
from nnhal.common.model.graph import (
    AnyOperationType,
    ExtensionOperandType,
    ExtensionOperationType,
    Model,
)
from nnhal.common.model.operation_type import OperationType
from nnhal.common.model.tensor import NotKnownYet, Tensor
from nnhal.common.operations.definitions import DEFINITIONS
from nnhal.common.operations.extension import Extension
from nnhal.common.operations.op import Op, RuleViolation
from nnhal.common.validation.binding import bind, needs_of
from nnhal.common.validation.inference import check_late, infer_outputs
from nnhal.common.validation.operand_rules import operand_fault
from nnhal.common.validation.subgraphs import check_structure, innermost_first, inside, references
from nnhal.common.validation.valid_model import Need, Node, OperationId, ValidModel


def validate_model(
    model: Model, version: Version | None = None, extensions: Sequence[Extension] = ()
) -> ValidModel:
    """Checks `model`, as sent through `version` if one is given. Raises InvalidModel."""
    return validate_shapes(validate_signatures(model, version, extensions))


def validate_shapes(valid: ValidModel) -> ValidModel:
    """Checks shapes, and adds them to `valid`: the second half of `validate_model`."""
    if (model := valid.model).referenced:
        check_structure(model)
    for index in innermost_first(model):
        with inside(index):
            _infer_shapes(valid.referenced[index])
    _infer_shapes(valid)
    return valid


def validate_signatures(
    model: Model,
    version: Version | None = None,
    extensions: Sequence[Extension] = (),
    base: Mapping[OperationType, type[Op]] = DEFINITIONS,
) -> ValidModel:
    """Checks operands, graph, counts, types and some ranks: the first half of `validate_model`.

    Every device must refuse a model that fails here. It may leave the rest until execution.
    `base` has the definitions of the operations that belong to no extension.
    """
    tensors = {}
    for index, graph in [(None, model), *enumerate(model.referenced)]:
        with inside(index):
            if index is not None and graph.referenced:
                raise InvalidModel("only the main graph can have a list of referenced graphs")
            tensors[index] = _check_operands(graph, extensions)
            _check_references(graph, len(model.referenced))
            _check_graph(graph)
    referenced: dict[int, ValidModel] = {}
    for index in innermost_first(model):
        with inside(index):
            graph = replace(model.referenced[index], relaxed=model.relaxed)
            bound = _bind_graph(graph, tensors[index], referenced, extensions, base)
            referenced[index] = replace(bound, index=index)
    valid = _bind_graph(model, tensors[None], referenced, extensions, base)
    need = valid.need
    for index, inner in referenced.items():
        if inner.version > need.version:
            need = replace(
                inner.need, detail=f"subgraph {index}: {inner.need.feature}", operation=None
            )
    if version is not None and need.version > version:
        raise InvalidModel(
            f"{need.feature} needs HAL {need.version}, but the model was sent as HAL {version}"
        )
    return replace(valid, need=need, referenced=tuple(referenced[i] for i in sorted(referenced)))


def _named_by(graph: Model, referenced: Mapping[int, ValidModel]) -> dict[int, ValidModel]:
    """Returns the subgraphs that `graph` names. With all of them, it would refer to itself."""
    return {i: referenced[i] for i in references(graph).values()} if referenced else {}


def _bind_graph(
    model: Model,
    tensors: Sequence[Tensor],
    referenced: Mapping[int, ValidModel],
    extensions: Sequence[Extension],
    base: Mapping[OperationType, type[Op]],
) -> ValidModel:
    definitions: dict[AnyOperationType, type[Op]] = {
        op.code: op for extension in extensions for op in extension.operations
    }
    nodes, undefined, named = [], {}, _named_by(model, referenced)
    for index, operation in enumerate(stoppable(model.operations)):
        kind = operation.type
        op = base.get(kind) if isinstance(kind, OperationType) else definitions.get(kind)
        if op:
            nodes.append(bind(index, operation, op, tensors, named, model.relaxed))
        else:
            undefined[index] = _why_undefined(index, kind, extensions)
    need = max(_needs(model, nodes, undefined), key=lambda need: need.version)
    return ValidModel(model, tensors, nodes, undefined, need, inferred=set())


def _infer_shapes(valid: ValidModel) -> None:
    """Completes the tensors of a graph that has just been bound, which its nodes share."""
    tensors, inferred = cast(list[Tensor], valid.tensors), cast(set[Node], valid.inferred)
    for node in stoppable(valid.nodes):
        try:
            check_late(node)
            for output in infer_outputs(node, tensors):
                tensors[output.index] = output
            inferred.add(node)
        except NotKnownYet:
            continue
        except RuleViolation as violation:
            raise node.invalid(violation) from None


def _check_operands(model: Model, extensions: Sequence[Extension]) -> list[Tensor]:
    offered = {extension.name: extension for extension in extensions}
    tensors = []
    for index, operand in enumerate(stoppable(model.operands)):
        kind = operand.type
        if isinstance(kind, ExtensionOperandType) and kind.extension in offered:
            types = offered[kind.extension].operand_types
            if kind not in types:
                raise InvalidModel(f"operand {index}: {kind.extension} has no type {kind.code}")
            operand = replace(operand, type=types[types.index(kind)])
        if fault := operand_fault(operand):
            raise InvalidModel(f"operand {index} ({kind.name}) {fault}")
        tensors.append(Tensor.declared(index, operand))
    return tensors


def _check_references(graph: Model, count: int) -> None:
    for index, named in references(graph).items():
        if named >= count:
            raise InvalidModel(f"operand {index} names subgraph {named}, but the model has {count}")


def _check_graph(model: Model) -> None:
    operands = model.operands
    if not operands or not model.operations:
        raise InvalidModel("the model needs at least one operand and one operation")
    _check_index_list(model, "inputIndexes", model.input_indexes, OperandLifeTime.MODEL_INPUT)
    _check_index_list(model, "outputIndexes", model.output_indexes, OperandLifeTime.MODEL_OUTPUT)
    writers: dict[int, int] = {}
    for number, operation in enumerate(stoppable(model.operations)):
        for side, indexes in (("input", operation.inputs), ("output", operation.outputs)):
            for position, index in enumerate(indexes):
                if not 0 <= index < len(operands):
                    fault = f"but the model has {len(operands)} operands"
                elif side == "input":
                    if index in writers or not operands[index].lifetime.is_computed:
                        continue
                    fault = "which no earlier operation writes"
                elif not operands[index].lifetime.is_computed:
                    fault = f"which is {operands[index].lifetime.name} and cannot be written"
                elif index in writers:
                    fault = f"which operation {writers[index]} already writes"
                else:
                    writers[index] = number
                    continue
                where = OperationId(number, operation.type.name)
                raise InvalidModel(f"{where}: {side} {position} is operand {index}, {fault}")
    for index, operand in enumerate(operands):
        if operand.lifetime.is_computed and index not in writers:
            raise InvalidModel(f"operand {index} is {operand.lifetime.name}, but has no writer")
    if not model.output_indexes:
        raise InvalidModel("the model needs at least one output")


def _check_index_list(
    model: Model, name: str, indexes: Sequence[int], lifetime: OperandLifeTime
) -> None:
    missing = {i for i, operand in enumerate(model.operands) if operand.lifetime is lifetime}
    for position, index in enumerate(indexes):
        if index in missing:
            missing.remove(index)
            continue
        if not 0 <= index < len(model.operands):
            fault = f"but the model has {len(model.operands)} operands"
        elif model.operands[index].lifetime is lifetime:
            fault = "which is already listed"
        else:
            fault = f"which is {model.operands[index].lifetime.name}, not {lifetime.name}"
        raise InvalidModel(f"{name}[{position}] is operand {index}, {fault}")
    if missing:
        raise InvalidModel(f"operand {min(missing)} is {lifetime.name}, but not in {name}")


def _why_undefined(index: int, kind: AnyOperationType, extensions: Sequence[Extension]) -> str:
    """Says why a legal operation has no definition. Raises InvalidModel for an illegal one."""
    if kind is OperationType.OEM_OPERATION:
        return "OEM operations have no defined meaning"
    if not isinstance(kind, ExtensionOperationType):
        raise InvalidModel(f"operation {index} ({kind.name}) of HAL {kind.since} is not supported")
    if any(extension.name == kind.extension for extension in extensions):
        raise InvalidModel(f"operation {index}: {kind.extension} has no operation {kind.code}")
    return f"the device does not have the extension {kind.extension}"


def _needs(model: Model, nodes: Sequence[Node], undefined: Mapping[int, str]) -> Iterator[Need]:
    """Yields what the model needs. Operations come first, since a tie reports the first."""
    for node in stoppable(nodes):
        yield from needs_of(node)
    for index in undefined:
        kind = model.operations[index].type
        yield Need(kind.since, "", OperationId(index, kind.name))
    newest = Version.V1_0
    for index, operand in enumerate(model.operands):
        if operand.type.since > newest:
            newest = operand.type.since
            yield Need(newest, f"operand {index}: the type {operand.type.name}")
        if operand.type.is_tensor and not operand.dimensions:
            yield Need(Version.V1_2, f"operand {index}: an unknown rank")
    if model.referenced:
        yield Need(Version.V1_3, "a subgraph")
    if model.relaxed:
        yield Need(Version.V1_1, "relaxComputationFloat32toFloat16")
