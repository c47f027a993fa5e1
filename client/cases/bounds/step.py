"""One operation as the rules of its bound see it, and what they return."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from nnhal.client.cases.bounds.estimate import HALF, SINGLE, Estimate, Unbounded
from nnhal.common.model.enums import OperandLifeTime, OperandType, Version
from nnhal.common.model.graph import Array, Operand
from nnhal.common.model.tensor import Tensor
from nnhal.common.operations.activation import ACTIVATION
from nnhal.common.validation.valid_model import Node, Tensors

_WIDE = Operand(OperandType.TENSOR_FLOAT32, (), OperandLifeTime.TEMPORARY_VARIABLE)


class _WideTensor(Tensor):
    """A float32 tensor that holds float64, so that a definition's kernel computes in float64."""

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(np.float64)


@dataclass(frozen=True)
class Result:
    """An output's exact values, the error `carried` from the inputs, and the operation's `own`.

    `own` leaves out the rounding to the output's type, and is None if nothing is computed.
    `spread` and `own_spread` are as in Estimate; the first defaults to that of the inputs.
    A device may take an `approximated` result from a table or a polynomial.
    `rare` is a part of `own` that few elements need, as in Estimate.
    """

    values: Array
    carried: Array | float = 0.0
    own: Array | float | None = None
    spread: float | None = None
    own_spread: float | None = None
    approximated: bool = False
    rare: Array | None = None


class Step:
    """An operation with its operands: `tensors` as they are stored, and `estimates` as reals."""

    def __init__(
        self,
        node: Node,
        tensors: Tensors,
        estimates: Mapping[int, Estimate],
        relaxed: bool,
        version: Version,
    ) -> None:
        self.node, self.tensors, self.version = node, tensors, version
        types = {tensor.type for tensor in node.tensors}
        self.is_relaxed = relaxed and OperandType.TENSOR_FLOAT32 in types
        self.precision = HALF if self.is_relaxed or OperandType.TENSOR_FLOAT16 in types else SINGLE
        self.outputs: list[Tensor] = [tensors[t.index] or t for t in node.outputs]
        # The tensors that are computed with, by operand index. The others are parameters.
        self.inputs: dict[int, Estimate] = {}
        for param, index in zip(node.input_params, node.operation.inputs, strict=True):
            if (estimate := estimates.get(index)) is None:
                continue
            if param.is_tensor and param.type is not OperandType.TENSOR_INT32:
                self.inputs[index] = estimate
            elif not estimate.is_exact:
                raise Unbounded(f"{node}: rounding can change {node.place(param.name)}")

    def __getitem__(self, name: str) -> Any:
        return self.node.argument(name, self.tensors)

    def has(self, name: str) -> bool:
        return any(param.name == name for param in self.node.input_params)

    def estimate(self, name: str) -> Estimate:
        return self.inputs[self[name].index]

    def evaluate(self, changed: Mapping[int, Array] | None = None, **given: object) -> list[Array]:
        """Runs the kernel in float64, with no fused activation, and returns each output.

        `changed` replaces the values of operands by index, and `given` any argument by name.
        """
        op = self.node.op
        arguments = self.arguments(op.kernel, changed, given)
        if op.pack and "packed" not in given:
            arguments["packed"] = op.pack(**self.arguments(op.pack, changed, given))
        results = op.kernel(**arguments)
        return [
            np.asarray(each, np.float64)
            for each in (results if isinstance(results, list) else [results])
        ]

    def on(self, values: Array, **given: object) -> Array:
        """Returns the first output of `evaluate` with `values` as the input x."""
        return self.evaluate(None, x=wide(values), **given)[0]

    def arguments(
        self, function: Any, changed: Mapping[int, Array] | None, given: Mapping[str, object]
    ) -> dict[str, Any]:
        """Returns what one of the definition's functions takes, with tensors in float64."""

        def widened(argument: Any) -> Any:
            if isinstance(argument, list):
                return [widened(each) for each in argument]
            if not isinstance(argument, Tensor):
                return argument
            if (index := argument.index) in self.inputs:
                return wide((changed or {}).get(index, self.inputs[index].values))
            if index in self.node.operation.outputs:
                return _WideTensor(index, _WIDE, argument.known_shape)
            return argument

        fixed = {"activation": 0} if self.is_fused else {}
        names = self.node.wanted_by(function)
        arguments = {name: widened(self[name]) for name in names if name not in given} | {
            name: value for name, value in {**fixed, **given}.items() if name in names
        }
        return arguments | ({"packed": given["packed"]} if "packed" in given else {})

    @property
    def is_fused(self) -> bool:
        """Whether the operation ends with a fused activation."""
        return ACTIVATION in self.node.input_params


def wide(values: Array) -> Tensor:
    return _WideTensor(-1, _WIDE, values.shape, values)
