"""Cuts operations out of a graph, with the values that they have in an oracle, and judges them."""

import functools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Protocol

import numpy as np

from nnhal.client.cases import Case, Expected, Tolerance
from nnhal.client.cases.bounds import Unbounded, bounded_case
from nnhal.client.cases.compare import values_mismatch
from nnhal.client.delegate.difference import Difference, difference
from nnhal.client.delegate.graph import SourceOperator, Values
from nnhal.client.delegate.source import Source
from nnhal.common.model.enums import Version
from nnhal.common.model.errors import HalError
from nnhal.common.model.graph import Array


class Oracle(Protocol):
    """One run of a graph in a trusted implementation. `values` has every input and result.

    A subclass needs only `run`. The other methods widen the bounds, or give more to judge.
    """

    name: str
    values: Values

    def run(self, op: SourceOperator, inputs: Values) -> Values:
        """Returns the outputs of `op` alone on other inputs."""

    def spread(self, op: SourceOperator, values: Values) -> Mapping[int, float]:
        """Returns how far its own ways of computing `op` differ on `values`, for each output."""
        return {}

    def subgraphs(self, op: SourceOperator) -> Iterator[tuple[int, Source, "Oracle"]]:
        """Yields the number of each subgraph that `op` calls, with the subgraph and a run of it."""
        return iter(())


class Isolated:
    """Some operations as one HAL model. `values` has their inputs, and the oracle's outputs.

    A result is right if it is within the case tolerance of the oracle's, or within the derived
    bound of the exact one. Deriving takes time, so it waits for a result that needs it.
    """

    def __init__(
        self,
        source: Source,
        operators: Sequence[SourceOperator],
        version: Version,
        oracle: Oracle,
        values: Values,
    ) -> None:
        self.operators, self.values, self._oracle = operators, values, oracle
        self.converted = form = source.convert(operators, version)
        outputs = tuple(map(Expected.of, form.to_operands(values, outputs=True)))
        plain = Case("part", form.version, form.model, tuple(form.to_operands(values)), outputs)
        # Plain bytes travel as quantized ones, but have no rounding to allow for.
        tolerances = [
            plain.tolerance(position) if t.dtype.kind == "f" or t.is_quantized else Tolerance()
            for position, t in enumerate(form.outputs)
        ]
        pairs = zip(outputs, tolerances, strict=True)
        self._plain = replace(plain, outputs=tuple(replace(o, tolerance=t) for o, t in pairs))

    def against(self, results: Values, expected: Values) -> list[Difference]:
        """Compares the outputs in `results` with `expected`, by the case tolerance alone."""
        return [
            difference(t, results[t.index], expected[t.index], bound, self._oracle.name)
            for position, t in enumerate(self.converted.outputs)
            for bound in [self._plain.tolerance(position)]
        ]

    def judge(self, results: Values) -> list[Difference] | None:
        """Compares `results` with the oracle's, or returns None if no fair bound can tell."""
        differences = self.against(results, self.values)
        if not any(each.wrong for each in differences):
            return differences
        if self._expected is None:
            return None
        actual = self.converted.to_operands(results, outputs=True)
        return [self._judge(at, values, results) for at, values in enumerate(actual)]

    @property
    def has_bound(self) -> bool:
        """Whether there is a fair bound, as there always is for one operation."""
        return self._expected is not None

    def case(self, name: str) -> Case:
        """Returns the operations as a case. They must have a bound."""
        assert self._expected is not None
        return replace(self._plain, name=name, outputs=tuple(map(_compact, self._expected)))

    def _judge(self, position: int, actual: Array, results: Values) -> Difference:
        assert self._expected is not None
        tensor, expected = self.converted.outputs[position], self._expected[position]
        known, tolerance = self.values[tensor.index], expected.tolerance or Tolerance()
        with np.errstate(all="ignore"):
            exact = expected.values.astype(np.float64)
            oracle = self._plain.outputs[position].values.astype(np.float64)
            limits = np.maximum(tolerance.atol + tolerance.rtol * np.abs(exact), _margins(expected))
            # How far the bound reaches from the oracle's value, on the side where the result is.
            reach = limits + np.where(actual < oracle, oracle - exact, exact - oracle)
        found = difference(
            tensor,
            results[tensor.index],
            known,
            self._plain.tolerance(position),
            self._oracle.name,
            np.nan_to_num(reach, nan=0, posinf=np.inf).reshape(known.shape),
        )
        excess = None
        if tolerance.mse < math.inf and not found.wrong:
            means = replace(tolerance, atol=math.inf)
            excess = values_mismatch(actual, expected.values, means, margins=expected.margins)
        return replace(found, excess=excess, spread=self._spreads.get(tensor.index, 0.0))

    @functools.cached_property
    def _derived(self) -> Sequence[Expected] | None:
        try:
            outputs = bounded_case("part", self._plain.model, self._plain.inputs).outputs
        except (Unbounded, HalError):
            return None
        return [
            replace(each, tolerance=Tolerance()) if plain.tolerance == Tolerance() else each
            for each, plain in zip(outputs, self._plain.outputs, strict=True)
        ]

    @functools.cached_property
    def _spreads(self) -> Mapping[int, float]:
        """The oracle's own error, which is measured only where the derived bound does not serve."""
        if len(self.operators) > 1 or self._admits_oracle(self._derived):
            return {}
        return self._oracle.spread(self.operators[0], self.values)

    @functools.cached_property
    def _expected(self) -> Sequence[Expected] | None:
        """What the outputs may be.

        A derived bound is that of the HAL form. If the oracle is outside it, the form may mean
        something else than the source, and then the oracle decides. Nothing bounds how far one
        rounding takes several operations from the oracle, so those cannot be judged by it.
        """
        spreads = [self._spreads.get(tensor.index, 0.0) for tensor in self.converted.outputs]
        derived = self._derived and list(map(_widened, self._derived, spreads))
        if self._admits_oracle(derived):
            return derived
        if len(self.operators) > 1:
            return None
        return list(map(_widened, self._plain.outputs, spreads))

    def _admits_oracle(self, outputs: Sequence[Expected] | None) -> bool:
        return outputs is not None and not any(
            values_mismatch(known.values, o.values, o.tolerance or Tolerance(), margins=o.margins)
            for o, known in zip(outputs, self._plain.outputs, strict=True)
        )


def _margins(expected: Expected) -> Array:
    if expected.margins is None:
        return np.zeros(expected.values.shape, np.float32)
    return expected.margins


def _widened(expected: Expected, spread: float) -> Expected:
    return replace(expected, margins=_margins(expected) + 2 * spread) if spread else expected


def _compact(expected: Expected) -> Expected:
    """Drops margins that add nothing to the tolerance, since they double the size of a file."""
    idle = expected.tolerance and (_margins(expected) <= expected.tolerance.atol).all()
    return replace(expected, margins=None) if idle else expected


def isolate(source: Source, op: SourceOperator, version: Version, oracle: Oracle) -> Isolated:
    """Cuts out `op`, which must have a HAL form at `version`."""
    return Isolated(source, [op], version, oracle, _values_without_nan(source, op, oracle))


def has_nan(values: Array) -> bool:
    return values.dtype.kind == "f" and bool(np.isnan(values).any())


def _values_without_nan(source: Source, op: SourceOperator, oracle: Oracle) -> Values:
    """Returns the values of `op`, on other inputs if any is NaN, which the HAL leaves open."""
    inputs = {index: oracle.values[index] for index in source.graph.needed_by([op])}
    values = inputs | {index: oracle.values[index] for index in op.outputs}
    for repair in (np.positive, np.abs):
        if any(map(has_nan, values.values())):
            floats = {i: np.nan_to_num(x) for i, x in inputs.items() if x.dtype.kind == "f"}
            values = inputs | {index: np.asarray(repair(x)) for index, x in floats.items()}
            values |= oracle.run(op, values)
    return values
