"""A finished graph, and the LiteRT interpreters that run it."""

import functools
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from nnhal.common.flatbuffer.writer import TfliteWriter
from nnhal.common.model.errors import GeneralFailure
from nnhal.common.model.graph import Array
from nnhal.common.runtime.quota import current_claim
from nnhal.common.support.extras import need
from nnhal.server.drivers.xnnpack.graph import MAX_BYTES, Graph, Operator, Value

# XNNPACK's kernels may read this far past the end of a constant.
_OVERREAD_BYTES = 128
_TABLE_BYTES = 256  # A generous size for one tensor's or operator's entry in the file.


def litert() -> Any:
    """LiteRT's interpreter module. Raises BadInput if it is not installed."""
    return need("ai_edge_litert.interpreter", "xnnpack")


@functools.cache
def silence_greeting() -> None:
    """LiteRT announces a process's first XNNPACK delegate on standard error, with no switch."""
    graph, x = Graph(), Value((1,))
    y = graph.unary("ABS", x)
    litert()
    with suppress(AttributeError, ValueError):  # There may be no standard error.
        sys.stderr.flush()
    with open(os.devnull, "wb") as nowhere:
        kept = os.dup(2)
        try:
            os.dup2(nowhere.fileno(), 2)
            Program(graph, [x], [y], threads=1)
        finally:
            os.dup2(kept, 2)
            os.close(kept)


class Program:
    """Runs a graph. Calls that overlap each get an interpreter, which later calls reuse."""

    def __init__(
        self, graph: Graph, inputs: Sequence[Value], outputs: Sequence[Value], threads: int
    ) -> None:
        written = {value for operator in graph.operators for value in operator.outputs}
        # Every output is some operator's, which leaves LiteRT no special case.
        results = [v if v in written or not v.size else graph.copy(v, v.shape) for v in outputs]
        self.operators = _needed(graph.operators, results)
        tensors = dict.fromkeys(
            value for each in self.operators for value in (*each.inputs, *each.outputs) if value
        )
        constant_bytes = sum(value.nbytes for value in tensors if value.data is not None)
        file_bytes = constant_bytes + _TABLE_BYTES * (len(tensors) + len(self.operators))
        if file_bytes > MAX_BYTES:
            raise GeneralFailure(f"the model needs a file of {file_bytes} bytes, over {MAX_BYTES}")
        _claim_for(self, file_bytes, "the lowered model")
        self._interpreter_bytes = (
            file_bytes + graph.scratch_bytes + _peak_bytes(self.operators, results)
        )
        self._threads = threads
        self._numbers = numbers = {value: number for number, value in enumerate(tensors)}
        self._inputs = [(i, numbers[v], v) for i, v in enumerate(inputs) if v in numbers]
        self._fed = [(numbers[v], data) for v, data in graph.fed.items() if v in numbers]
        self._outputs = [(numbers.get(v), v.shape, v.dtype) for v in results]
        self._idle: list[Any] = []
        if self.operators:
            self._content = self._write() + bytes(_OVERREAD_BYTES)
            self._idle.append(self._start())

    def _write(self) -> bytes:
        writer = TfliteWriter()
        for value in self._numbers:
            quantization = value.scales, value.zero_point, value.axis
            if value.data is None:
                writer.tensor(value.stored_shape, value.dtype, *quantization)
            else:
                writer.constant(value.data.reshape(value.stored_shape), *quantization)
        for each in self.operators:
            inputs, outputs = (
                [self._numbers[value] if value else -1 for value in side]
                for side in (each.inputs, each.outputs)
            )
            writer.operator(each.name, inputs, outputs, **each.options)
        return writer.finish(
            [number for _, number, _ in self._inputs] + [number for number, _ in self._fed],
            list(dict.fromkeys(number for number, _, _ in self._outputs if number is not None)),
        )

    def _start(self) -> Any:
        try:
            interpreter = litert().Interpreter(
                model_content=self._content, num_threads=self._threads
            )
            _claim_for(interpreter, self._interpreter_bytes, "an interpreter")
            interpreter.allocate_tensors()
        except (RuntimeError, ValueError) as error:
            raise _failure(error) from None
        return interpreter

    def run(self, inputs: Sequence[Any]) -> list[Array]:
        """The outputs as the graph stores them, in arrays of their own."""
        if not self.operators:
            return [np.empty(shape, dtype) for _, shape, dtype in self._outputs]
        try:
            interpreter = self._idle.pop()
        except IndexError:
            interpreter = self._start()
        for position, number, value in self._inputs:
            array = inputs[position].astype(value.dtype, copy=False)
            interpreter.set_tensor(number, array.reshape(value.stored_shape))
        for number, array in self._fed:
            interpreter.set_tensor(number, array)
        try:
            interpreter.invoke()
        except RuntimeError as error:
            raise _failure(error) from None
        outputs = [
            np.empty(shape, dtype)
            if number is None
            else interpreter.get_tensor(number).reshape(shape)
            for number, shape, dtype in self._outputs
        ]
        self._idle.append(interpreter)
        return outputs

    def outside_xnnpack(self) -> list[Operator]:
        """The operators that LiteRT's execution plan leaves to its own kernels."""
        if not self.operators:
            return []
        plan = self._start()._get_ops_details()
        # Of what a delegated part computes, only its results are listed.
        delegated = {
            int(number): step["inputs"]
            for step in plan
            if step["op_name"] == "DELEGATE"
            for number in step["outputs"]
        }
        wanted, found = {number for number, _, _ in self._outputs}, []
        for each in reversed(self.operators):
            for number in wanted.intersection(self._numbers[value] for value in each.outputs):
                if number in delegated:
                    wanted.update(map(int, delegated[number]))
                else:
                    wanted.update(self._numbers[value] for value in each.inputs if value)
                    found.append(each)
                    break
        return found[::-1]


def _failure(error: Exception) -> GeneralFailure:
    return GeneralFailure(f"LiteRT failed: {' '.join(str(error).split())}")


def _needed(operators: Sequence[Operator], outputs: Sequence[Value]) -> list[Operator]:
    wanted: set[Value | None] = set(outputs)
    kept = []
    for each in reversed(operators):
        if wanted.intersection(each.outputs):
            wanted.update(each.inputs)
            kept.append(each)
    return kept[::-1]


def _peak_bytes(operators: Sequence[Operator], outputs: Sequence[Value]) -> int:
    """The most that the graph's variable tensors take at once."""
    live = set(outputs)
    peak = held = sum(value.nbytes for value in live)
    for each in reversed(operators):
        used = {value for value in (*each.inputs, *each.outputs) if value and value.data is None}
        held += sum(value.nbytes for value in used - live)
        peak = max(peak, held)
        held -= sum(value.nbytes for value in each.outputs)
        live |= used
    return peak


def _claim_for(holder: object, amount: int, what: str) -> None:
    """On a server, counts memory against its limit for as long as `holder` exists."""
    if claim := current_claim.get():
        before = claim.amount
        claim.shrink_to(0)
        claim.grow_to(amount, what)
        claim.pass_to(holder)
        claim.grow_to(before, what)
