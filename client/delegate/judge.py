"""Runs parts of a graph on one device, and judges each on the inputs that it had in an oracle."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from nnhal.client.delegate.difference import biased_rounding
from nnhal.client.delegate.graph import SourceOperator, Values
from nnhal.client.delegate.isolate import Isolated, Oracle, isolate
from nnhal.client.delegate.parity_report import Check
from nnhal.client.delegate.source import Converted, Source
from nnhal.client.library.device import Device
from nnhal.client.library.prepared import PreparedModel
from nnhal.common.model.errors import HalError
from nnhal.common.model.graph import Array
from nnhal.common.support.errors import BadInput, ProtocolError

DEVICE_FAILURES = (HalError, ProtocolError)
# How the names end of the operations whose results are spread evenly between two steps.
_REQUANTIZING = ("ADD", "SUB", "MUL", "CONV_2D", "FULLY_CONNECTED")


class Judge:
    """Checks operations of `source` on `device`.

    `chained` has the device's result for each operation checked so far, run alone on the results
    before it. `non_finite` has the tensors in which the device has put an infinity or NaN.
    """

    def __init__(self, source: Source, device: Device, oracle: Oracle) -> None:
        self.source, self.device, self.oracle = source, device, oracle
        self.chained: dict[int, Array] = dict(oracle.values)
        self.non_finite: set[int] = set()

    def cut(self, operators: Sequence[SourceOperator], values: Values | None = None) -> Isolated:
        """Cuts out `operators`, with `values` or else the oracle's."""
        known = self.oracle.values if values is None else values
        return Isolated(self.source, operators, self.device.version, self.oracle, known)

    def operation(self, op: SourceOperator) -> Check:
        """Judges `op` alone, and adds to `chained` what it gives on the device's own values."""
        alone = isolate(self.source, op, self.device.version, self.oracle)
        converted, drift = alone.converted, []
        try:
            with converted.prepare(self.device) as prepared:
                results = self._execute(converted, prepared, alone.values)
                with suppress(*DEVICE_FAILURES):
                    read = [tensor.index for tensor in converted.inputs]
                    same = all(np.array_equal(self.chained[i], alone.values[i]) for i in read)
                    later = results if same else self._execute(converted, prepared, self.chained)
                    self.chained |= later
                    drift = alone.against(later, self.oracle.values)
        except DEVICE_FAILURES as error:
            return self._failed(alone, error)
        inner, warning = self._wrong_inside(op), _advice(alone, results)
        return Check([op], alone.judge(results) or (), drift=drift, inner=inner, warning=warning)

    def group(self, operators: Sequence[SourceOperator]) -> Check:
        """Judges `operators` as one model, by the bound that is derived through them."""
        part = self.cut(operators)
        try:
            outputs = part.judge(self.run(part.converted))
        except DEVICE_FAILURES as error:
            return self._failed(part, error)
        if outputs is None:
            return Check(operators, skipped="no bound can be derived")
        return Check(operators, outputs)

    def run(self, converted: Converted) -> Values:
        """Runs a model on the oracle's values. Raises one of DEVICE_FAILURES."""
        with converted.prepare(self.device) as prepared:
            return self._execute(converted, prepared, self.oracle.values)

    def _failed(self, part: Isolated, error: Exception) -> Check:
        with suppress(*DEVICE_FAILURES):
            for reason in part.converted.declined(self.device).values():
                return Check(part.operators, skipped=f"the device declines it on its own: {reason}")
        return Check(part.operators, error=str(error))

    def _wrong_inside(self, op: SourceOperator) -> str | None:
        """Describes the first wrong operation in the subgraphs of `op`, which a run may not reach.

        Each subgraph is given what `op` is. A condition may be there to keep those values from
        it, so only a wrong result counts, and not a failure to run.
        """
        for number, source, oracle in self.oracle.subgraphs(op):
            with suppress(BadInput):
                for check in map(Judge(source, self.device, oracle).operation, source.graph.live):
                    if check.inner:
                        return check.inner
                    if any(each.is_wrong for each in check.outputs):
                        return f"in subgraph {number}, {check.operators[0]}: {check.describe()}"
        return None

    def _execute(self, converted: Converted, prepared: PreparedModel, values: Values) -> Values:
        """Runs on the device. A shape that the graph leaves open must be the one in `values`."""
        results = converted.execute(prepared, values)
        for tensor in converted.outputs:
            shape, wanted = list(results[tensor.index].shape), list(values[tensor.index].shape)
            if tensor.shape is None and shape != wanted:
                fact = f"has shape {shape}, {self.oracle.name} has {wanted}"
                raise ProtocolError(f"tensor {tensor.index} {fact}")
        self.non_finite |= {index for index, each in results.items() if is_non_finite(each)}
        return results


def is_non_finite(values: Array) -> bool:
    return values.dtype.kind == "f" and not np.isfinite(values).all()


def _advice(alone: Isolated, results: Values) -> str | None:
    """Describes rounding that is legal, but adds up in a deep network, or returns None."""
    form = alone.converted
    if any(op.type.name.endswith(_REQUANTIZING) for op in form.model.operations):
        for tensor in (each for each in form.outputs if each.is_quantized):
            return biased_rounding(tensor, results[tensor.index], alone.values[tensor.index])
    return None
