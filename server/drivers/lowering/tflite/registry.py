"""The table of lowerings by operation, and how one is called."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

from nnhal.common import Node, OperandLifeTime, Tensor
from nnhal.common.runtime import (
    Array,
    Tensors,
    infer_outputs,
    nhwc_shape,
    require_feasible,
    require_indexes,
)
from nnhal.server.drivers.lowering.tflite.graph import Dialect, Graph, Value

_Function = TypeVar("_Function", bound=Callable[..., Any])
_TO_NHWC, _TO_NCHW = (0, 2, 3, 1), (0, 3, 1, 2)


@dataclass(frozen=True)
class Lowering:
    """How one operation becomes TFLite operators.

    The parameters of `function` name what it wants: operands, the `graph` or the `node`. It gets
    tensors as Values, and images in NHWC. It returns a Value for each output, which is then
    reshaped and quantized as the output requires. It must take any shapes and parameters, since
    those may come with a request.

    fixed    Tensors whose values it needs. It also gets the value of each scalar that is not live.
    live     Scalars that it takes as Values, so that they can change without a new file.
    indices  The tensor whose values must be positions along an axis of x.
    rule     Returns any other reason to decline the operation.
    is_alone Returns whether the operation must have a file to itself.
    """

    function: Callable[..., Value | list[Value]]
    fixed: Collection[str] = ()
    fixed_if_quantized: Collection[str] = ()
    live: Collection[str] = ()
    indices: str | None = None
    rule: Callable[[Node], str | None] = lambda node: None
    is_alone: Callable[[Node], bool] = lambda node: False

    def fixed_operands(self, node: Node) -> set[int]:
        """Returns the operands whose values become part of the file."""
        fixed = {*self.fixed, *(p.name for p in node.input_params if not p.is_tensor)}
        if node.inputs[0].is_quantized:
            fixed.update(self.fixed_if_quantized)
        return {index for param, index in node.bound() if param.name in fixed - {*self.live}}

    def index_operands(self, node: Node) -> set[int]:
        return {index for param, index in node.bound() if param.name == self.indices}

    def seen_operands(self, node: Node) -> set[int]:
        """Returns the operands whose values are read here, to lower or to check `node`."""
        checked = {index for param, index in node.bound() if param.name in self.live}
        return self.fixed_operands(node) | self.index_operands(node) | checked

    def extent(self, node: Node, tensors: Tensors) -> int:
        """Returns the length of the axis that `indices` refer to."""
        has_axis = any(param.name == "axis" for param in node.input_params)
        axis = node.argument("axis", tensors) if has_axis else 0
        return int(node.argument("x", tensors).shape[axis])

    def check_indices(self, indices: Array, extent: int) -> None:
        """Raises RuleViolation for an index that is out of range, which LiteRT may not notice."""
        require_indexes(indices, extent, str(self.indices))

    def apply(
        self, graph: Graph, node: Node, tensors: list[Tensor | None], values: dict[int, Value]
    ) -> None:
        """Adds `node` to the graph, and its outputs to `tensors` and `values`.

        Raises RuleViolation, TooLarge, NotKnownYet, or GeneralFailure for absurd work.
        """
        for tensor in (inferred := infer_outputs(node, tensors)):
            tensors[tensor.index] = tensor
        require_feasible(node, tensors, inferred)
        results = outputs = [Value.of(tensor) for tensor in inferred]
        if any(output.size for output in outputs):
            graph.origin = node.index
            lowered = self._call(graph, node, tensors, values, outputs[0])
            results = [
                graph.reshape(graph.encode(result, output), output.shape)
                for result, output in zip(lowered, outputs, strict=True)
            ]
        values.update(zip(node.operation.outputs, results, strict=True))

    def _call(
        self, graph: Graph, node: Node, tensors: Tensors, values: dict[int, Value], first: Value
    ) -> list[Value]:
        """Calls `function` with the arguments that it names. `first` is the first output."""
        for index in self.fixed_operands(node):
            tensor = tensors[index]
            if tensor and tensor.operand.lifetime is not OperandLifeTime.NO_VALUE:
                _ = tensor.data  # Raises NotKnownYet.
        for index in self.index_operands(node):
            if (tensor := tensors[index]) and tensor.has_data:
                self.check_indices(tensor.data, self.extent(node, tensors))
        given: dict[str, object] = {"graph": graph, "node": node}
        given |= {p.name: tensors[index] for p, index in node.bound() if p.name in self.live}
        arguments = {
            name: _lowered(given[name] if name in given else node.argument(name, tensors), values)
            for name in node.wanted_by(self.function)
        }
        if nchw := "nchw" in (p.name for p in node.input_params) and node.argument("nchw", tensors):
            arguments["x"] = graph.transpose(arguments["x"], _TO_NHWC)
            if output := arguments.get("output"):
                arguments["output"] = replace(output, shape=nhwc_shape(output.shape, True))
        results = self.function(**arguments)
        if isinstance(results, list):
            return results
        return [graph.transpose(graph.encode(results, first), _TO_NCHW) if nchw else results]


def _lowered(argument: object, values: dict[int, Value]) -> Any:
    """Returns an operation's argument with a Value, kept in `values`, in place of each Tensor."""
    if isinstance(argument, list):
        return [_lowered(each, values) for each in argument]
    if not isinstance(argument, Tensor):
        return argument
    if argument.index not in values:
        value = Value.of(argument)
        values[argument.index] = value.holding(argument.data) if argument.has_data else value
    return values[argument.index]


LOWERINGS: dict[str, Lowering] = {}
DIRECT: dict[str, Lowering] = {}


def lowerings_for(dialect: Dialect) -> Mapping[str, Lowering]:
    return LOWERINGS if dialect is Dialect.XNNPACK else LOWERINGS | DIRECT


def lowers(
    *names: str, table: dict[str, Lowering] = LOWERINGS, **traits: Any
) -> Callable[[_Function], _Function]:
    """Registers a function for some operations, with the other fields of Lowering.

    "NAME:OPERATOR" passes the function the TFLite operator's name first, and "NAME:" its own.
    """

    def register(function: _Function) -> _Function:
        for entry in names:
            name, is_named, operator = entry.partition(":")
            bound = partial(function, operator or name) if is_named else function
            table[name] = Lowering(bound, **traits)
        return function

    return register
