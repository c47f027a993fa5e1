"""Builds a canonical model in a libneuralnetworks.so."""

import ctypes
from collections.abc import Sequence
from typing import Any

from nnhal.common.model.enums import OperandLifeTime
from nnhal.common.model.graph import Model, Operand, Shape
from nnhal.common.nnapi.caller import Nnapi
from nnhal.common.nnapi.codes import ChannelQuantStruct, OperandTypeStruct


def _array(values: Sequence[int]) -> Any:
    return (ctypes.c_uint32 * len(values))(*values)


def operand_type(operand: Operand, dimensions: Shape) -> Any:
    """Returns a pointer to the ANeuralNetworksOperandType of `operand`, with `dimensions`."""
    extents = _array(dimensions) if dimensions else None
    fields = operand.type, len(dimensions), extents, operand.scale, operand.zero_point
    return ctypes.byref(OperandTypeStruct(*fields))


class ModelWriter:
    """Writes `model` and the subgraphs that it names. Keep it for as long as its `handle` is used.

    The library may refer to the constants until `close` has freed the models.
    """

    def __init__(self, nnapi: Nnapi, model: Model) -> None:
        """Raises CallFailed."""
        self._nnapi, self._model = nnapi, model
        self._created: list[int] = []
        self._subgraphs: dict[int, int] = {}
        try:
            self.handle = self._write(model)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        for handle in self._created:
            self._nnapi.Model_free(handle)
        self._created = []

    def _write(self, graph: Model) -> int:
        nnapi = self._nnapi
        handle: int = nnapi.Model_create()
        self._created.append(handle)
        for index, operand in enumerate(graph.operands):
            nnapi.Model_addOperand(handle, operand_type(operand, operand.dimensions))
            if quant := operand.channel_quant:
                scales = (ctypes.c_float * len(quant.scales))(*quant.scales)
                params = ChannelQuantStruct(quant.channel_dim, len(scales), scales)
                nnapi.Model_setOperandSymmPerChannelQuantParams(handle, index, ctypes.byref(params))
            self._set_value(handle, index, operand)
        for operation in graph.operations:
            ends = _counted(operation.inputs, operation.outputs)
            nnapi.Model_addOperation(handle, operation.type, *ends)
        ends = _counted(graph.input_indexes, graph.output_indexes)
        nnapi.Model_identifyInputsAndOutputs(handle, *ends)
        if self._model.relaxed:
            nnapi.Model_relaxComputationFloat32toFloat16(handle, True)
        nnapi.Model_finish(handle)
        return handle

    def _set_value(self, handle: int, index: int, operand: Operand) -> None:
        value = operand.value or b""
        if operand.lifetime is OperandLifeTime.SUBGRAPH:
            if (number := int.from_bytes(value, "little")) not in self._subgraphs:
                self._subgraphs[number] = self._write(self._model.referenced[number])
            self._nnapi.Model_setOperandValueFromModel(handle, index, self._subgraphs[number])
        elif value or operand.lifetime is OperandLifeTime.NO_VALUE:
            self._nnapi.Model_setOperandValue(handle, index, value or None, len(value))


def _counted(inputs: Sequence[int], outputs: Sequence[int]) -> tuple[Any, ...]:
    return len(inputs), _array(inputs), len(outputs), _array(outputs)
