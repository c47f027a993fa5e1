"""ANeuralNetworksModel: a model that a program builds call by call."""

import math
from collections.abc import Sequence
from dataclasses import replace

from nnhal.client.ndk.errors import bad_data, bad_state, require_index
from nnhal.client.ndk.finished import NDK_DEFINITIONS, FinishedModel
from nnhal.client.ndk.memory import FileMemory, Memory
from nnhal.common.model.enums import OperandLifeTime, OperandType
from nnhal.common.model.graph import ChannelQuant, Model, Operand, Operation
from nnhal.common.model.operation_type import OperationType
from nnhal.common.model.tensor import Tensor, declared_shape, full_shape
from nnhal.common.nnapi.codes import IMMEDIATELY_COPIED_BYTES
from nnhal.common.validation.binding import bind
from nnhal.common.validation.operand_rules import extra_params_fault, type_fault
from nnhal.common.validation.subgraphs import relinked, subgraph_operand

_OPERATION_TYPES = {int(each): each for each in OperationType}


class Draft:
    """Checks each call as it comes, and the whole model at `finish`."""

    def __init__(self) -> None:
        self._tensors: list[Tensor] = []
        self._operations: list[Operation] = []
        self._inputs: tuple[int, ...] = ()
        self._outputs: tuple[int, ...] = ()
        self._is_relaxed = False
        # By operand index: the program's own bytes, which are read at `finish`, and subgraphs.
        self._borrowed: dict[int, memoryview] = {}
        self._subgraphs: dict[int, FinishedModel] = {}
        self._is_open = True
        self._finished: FinishedModel | None = None

    @property
    def finished(self) -> FinishedModel:
        if not self._finished:
            raise bad_state(f"the model is {'not finished' if self._is_open else 'invalid'}")
        return self._finished

    def add_operand(self, operand: Operand) -> None:
        self._require_open()
        index = len(self._tensors)
        if fault := type_fault(operand):
            raise bad_data(f"operand {index} ({operand.type.name}) {fault}")
        self._tensors.append(Tensor.declared(index, operand))

    def set_value(self, index: int, value: memoryview | None) -> None:
        """Makes an operand a constant or, with None, an omitted one."""
        if value is None:
            self._set(index, OperandLifeTime.NO_VALUE)
            return
        self._require_size(index, len(value))
        if len(value) <= IMMEDIATELY_COPIED_BYTES:
            self._set(index, OperandLifeTime.CONSTANT_COPY, value.tobytes())
        else:
            self._set(index, OperandLifeTime.CONSTANT_REFERENCE)
            self._borrowed[index] = value

    def set_value_from_memory(self, index: int, memory: Memory, offset: int, length: int) -> None:
        self._require_size(index, length)
        if not isinstance(memory, FileMemory):
            raise bad_data("a memory from a description cannot hold a constant")
        value = memory.region(offset, length)
        self._set(index, OperandLifeTime.CONSTANT_REFERENCE)
        self._borrowed[index] = value

    def set_subgraph(self, index: int, value: "Draft") -> None:
        self._require_open()
        subgraph = value.finished
        self._set(index, OperandLifeTime.SUBGRAPH)
        self._subgraphs[index] = subgraph
        if (operand := self._operand(index)).type is OperandType.SUBGRAPH:
            self._put(index, replace(operand, value=subgraph_operand(index).value))

    def set_channel_quant(self, index: int, quant: ChannelQuant) -> None:
        operand = replace(self._operand(index), channel_quant=quant)
        if operand.type is not OperandType.TENSOR_QUANT8_SYMM_PER_CHANNEL:
            raise bad_data(f"operand {index} is {operand.type.name}, which has no channel scales")
        if fault := extra_params_fault(operand):
            raise bad_data(f"operand {index} ({operand.type.name}) {fault}")
        self._put(index, operand)

    def add_operation(self, code: int, inputs: tuple[int, ...], outputs: tuple[int, ...]) -> None:
        self._require_open()
        if (kind := _OPERATION_TYPES.get(code)) is None:
            raise bad_data(f"{code} is not an operation type")
        subgraphs = {}
        for index in inputs + outputs:
            if self._operand(index).type is OperandType.SUBGRAPH:
                if index not in self._subgraphs:
                    raise bad_data(f"operand {index} has not been given its model")
                subgraphs[index] = self._subgraphs[index].valid
        operation = Operation(kind, inputs, outputs)
        if kind is not OperationType.OEM_OPERATION:
            bind(len(self._operations), operation, NDK_DEFINITIONS[kind], self._tensors, subgraphs)
        self._operations.append(operation)

    def identify(self, inputs: tuple[int, ...], outputs: tuple[int, ...]) -> None:
        self._require_open()
        seen: set[int] = set()
        for index in inputs + outputs:
            lifetime = self._operand(index).lifetime
            if index in seen or lifetime is not OperandLifeTime.TEMPORARY_VARIABLE:
                raise bad_data(f"operand {index} has a value, or is already an input or an output")
            seen.add(index)
        self._give_lifetime(inputs, OperandLifeTime.MODEL_INPUT)
        self._give_lifetime(outputs, OperandLifeTime.MODEL_OUTPUT)
        self._inputs, self._outputs = inputs, outputs

    def relax(self, allow: bool) -> None:
        self._require_open()
        self._is_relaxed = allow

    def finish(self) -> None:
        self._require_open()
        self._is_open = False
        operands = [tensor.operand for tensor in self._tensors]
        for index, value in self._borrowed.items():
            operands[index] = replace(operands[index], value=value.tobytes())
        referenced: dict[Model, int] = {}
        for index, subgraph in self._subgraphs.items():
            inner = replace(relinked(subgraph.valid.model, referenced), relaxed=False)
            link = subgraph_operand(referenced.setdefault(inner, len(referenced)))
            operands[index] = replace(operands[index], value=link.value)
        self._tensors, self._borrowed, self._subgraphs = [], {}, {}
        ends = self._inputs, self._outputs
        graph = tuple(operands), tuple(self._operations), *ends
        self._finished = FinishedModel(Model(*graph, self._is_relaxed, tuple(referenced)))

    def _require_open(self) -> None:
        if not self._is_open:
            raise bad_state("the model cannot change after Model_finish")

    def _operand(self, index: int) -> Operand:
        self._require_open()
        require_index(index, len(self._tensors), "operand")
        return self._tensors[index].operand

    def _require_size(self, index: int, length: int) -> None:
        operand = self._operand(index)
        if (shape := full_shape(declared_shape(operand))) is None:
            raise bad_data(f"operand {index} has unknown dimensions, so it cannot be a constant")
        size = math.prod(shape) * operand.type.dtype.itemsize
        if length != size and operand.type is not OperandType.OEM:
            raise bad_data(f"operand {index} is given {length} bytes, but needs {size}")

    def _give_lifetime(self, indexes: Sequence[int], lifetime: OperandLifeTime) -> None:
        for index in indexes:
            self._set(index, lifetime)

    def _set(self, index: int, lifetime: OperandLifeTime, value: bytes | None = None) -> None:
        self._put(index, replace(self._operand(index), lifetime=lifetime, value=value))
        self._borrowed.pop(index, None)
        self._subgraphs.pop(index, None)

    def _put(self, index: int, operand: Operand) -> None:
        self._tensors[index] = Tensor.declared(index, operand)
