"""One operation on known values. Steps form a graph by sharing Tensor objects."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar, cast

import numpy as np

from nnhal.client.builder import InvalidParameter, ModelBuilder, Spec, Value
from nnhal.client.builder.builder import valid_model_of
from nnhal.client.vts.graphs.tiers import is_half
from nnhal.client.vts.harness.outcomes import Skipped
from nnhal.common.model.enums import OperandLifeTime, OperandType, Version
from nnhal.common.model.errors import HalError
from nnhal.common.model.graph import Array, Model, Operand
from nnhal.common.model.tensor import Tensor
from nnhal.common.operations.op import Op
from nnhal.common.operations.signature import Param
from nnhal.common.runtime.executor import Executor

MAX_ELEMENTS = 64 * 64 * 32
_T = TypeVar("_T")


class Unfit(Exception):
    """What was drawn is invalid or would make a poor test, so it must be drawn again."""


class NothingFits(Skipped):
    """Every draw was unfit. That is no fault of the device, so it skips a test."""


def demand(condition: object, fault: str) -> None:
    if not condition:
        raise Unfit(fault)


def persist(name: str, attempt: Callable[[], _T], attempts: int = 2000) -> _T:
    """Calls `attempt` until it does not raise Unfit, and returns its result. Raises NothingFits."""
    for _ in range(attempts):
        try:
            return attempt()
        except Unfit as unfit:
            reason = str(unfit)
    raise NothingFits(f"{name}: nothing fit in {attempts} draws; in the last, {reason}")


def tensor_of(operand: Operand, values: Array, relaxed: bool = False) -> Tensor:
    """Returns a tensor of `operand` with `values`. If `relaxed`, they are rounded to float16."""
    if is_half(operand.type, relaxed):
        values = values.astype(np.float16)
    values = np.ascontiguousarray(values, operand.type.dtype)
    return Tensor(0, replace(operand, dimensions=values.shape, value=None), values.shape, values)


def with_lifetime(tensor: Tensor, lifetime: OperandLifeTime) -> Tensor:
    return tensor_of(replace(tensor.operand, lifetime=lifetime), tensor.data)


def tensors_in(arguments: Mapping[str, Any]) -> Iterator[Tensor]:
    for argument in arguments.values():
        for each in argument if isinstance(argument, list) else [argument]:
            if isinstance(each, Tensor):
                yield each


def substituted(arguments: Mapping[str, Any], others: Mapping[Tensor, Any]) -> dict[str, Any]:
    """Returns `arguments`, with each tensor that is a key of `others` replaced by its value."""

    def other(argument: Any) -> Any:
        if isinstance(argument, list):
            return [other(each) for each in argument]
        return others.get(argument, argument)

    return {name: other(argument) for name, argument in arguments.items()}


def specs_of(outputs: Iterable[Tensor], shaped: bool = False) -> list[Spec]:
    return [Spec(t.scale, t.zero_point, t.type, t.shape if shaped else None) for t in outputs]


class Assembly:
    """A ModelBuilder that takes tensors: it declares each as a constant or an input, once."""

    def __init__(self) -> None:
        self.builder = ModelBuilder()
        self.values: dict[Tensor, Value] = {}
        self.inputs: list[Tensor] = []

    def add(self, op: type[Op], arguments: Mapping[str, Any], out: Sequence[Spec]) -> list[Value]:
        self.declare(tensors_in(arguments))
        results = self.builder.operation(op, out=out, **substituted(arguments, self.values))
        return list(results) if isinstance(results, tuple) else [results]

    def connect(
        self, op: type[Op], arguments: Mapping[str, Any], outputs: Sequence[Tensor]
    ) -> None:
        """Adds an operation whose results are known, so that later ones can read them."""
        results = self.add(op, arguments, specs_of(outputs, shaped=True))
        self.values.update(zip(outputs, results, strict=True))

    def declare(self, tensors: Iterable[Tensor]) -> None:
        for tensor in tensors:
            if tensor not in self.values:
                self.values[tensor] = self._declare(tensor)

    def _declare(self, tensor: Tensor) -> Value:
        quant: dict[str, Any] = {"scale": tensor.scale, "zero_point": tensor.zero_point}
        if channels := tensor.channel_quant:
            quant = {"scale": channels.scales, "channel_dim": channels.channel_dim}
        if tensor.operand.lifetime.is_constant:
            return self.builder.constant(tensor.data, tensor.type, **quant)
        self.inputs.append(tensor)
        return self.builder.input(tensor.shape, tensor.type, **quant)


@dataclass(frozen=True, eq=False)
class Step:
    """An operation, its arguments by name, and the reference's results for them.

    `executor` runs it alone, as `model`, on values for `inputs`, the arguments that are not
    constants. `judged` has the outputs whose values are specified, with their parameters' names.
    """

    op: type[Op]
    arguments: Mapping[str, Any]
    inputs: Sequence[Tensor]
    outputs: Sequence[Tensor]
    judged: Mapping[Tensor, str]
    version: Version
    executor: Executor
    model: Model

    @classmethod
    def run(
        cls,
        op: type[Op],
        arguments: Mapping[str, Any],
        out: Sequence[Spec],
        max_elements: float = math.inf,
        kept: Param | None = None,
    ) -> "Step":
        """Runs an operation. Raises Unfit if it refuses the arguments or a result is too large.

        The optional scalar `kept` is an operand even if it has its default value.
        """
        assembly, given = Assembly(), dict(arguments)
        try:
            if kept:
                kind = cast(OperandType, kept.type)
                given[kept.name] = assembly.builder.constant(given[kept.name], kind)
            results = assembly.add(op, given, out)
            assembly.builder.finish(*results)
            valid = valid_model_of(assembly.builder)
            sizes = [output.size for output in valid.outputs if output.has_shape]
            demand(all(0 < size <= max_elements for size in sizes), "too large, or empty")
            executor = Executor(valid)
            arrays = executor.run([tensor.data for tensor in assembly.inputs])
        except (InvalidParameter, HalError) as error:
            raise Unfit(str(error)) from None
        demand(all(values.size for values in arrays), "a result is empty")
        outputs = [
            tensor_of(replace(t.operand, lifetime=OperandLifeTime.TEMPORARY_VARIABLE), values)
            for t, values in zip(valid.outputs, arrays, strict=True)
        ]
        if len(sizes) < len(outputs):  # Run again, with the shapes that only execution gave.
            return cls.run(op, arguments, specs_of(outputs, shaped=True), max_elements, kept)
        params = zip(valid.nodes[0].output_params, outputs, strict=True)
        judged = {output: param.name for param, output in params if not param.unspecified}
        return cls(
            op, arguments, assembly.inputs, outputs, judged, valid.version, executor, valid.model
        )
