"""Small models of the suite's own, for checks that are about the device and not an operation.

They add and multiply small whole numbers, which every type holds exactly, so the expected outputs
need no kernel. Each comes as float32 and as quant8, and a check uses the first that is supported.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol, TypeAlias, TypeVar

import numpy as np

from nnhal.client.builder import ModelBuilder, Spec, Value
from nnhal.client.cases import Case, Expected
from nnhal.client.vts.harness.device import DeviceUnderTest, Prepared
from nnhal.client.vts.harness.outcomes import Unsupported
from nnhal.common.model.enums import Version
from nnhal.common.model.graph import Array, Model

_DTYPES = (np.float32, np.uint8)
_T = TypeVar("_T")
Add: TypeAlias = Callable[[_T, _T], _T]


class Recipe(Protocol):
    """Makes the outputs from two inputs by additions: of a builder's values, or of arrays."""

    def __call__(self, add: Add[_T], x: _T, y: _T, /) -> Sequence[_T]: ...


def one_add(add: Add[_T], x: _T, y: _T) -> Sequence[_T]:
    return [add(x, y)]


@dataclass(frozen=True)
class Probe:
    """A prepared model of two inputs. `case` gives it different inputs for each seed."""

    recipe: Recipe
    dtype: type
    shape: tuple[int, ...]
    model: Model
    prepared: Prepared

    def case(self, seed: int = 0) -> Case:
        return _case(self.recipe, self.dtype, self.shape, self.model, seed)


def _case(recipe: Recipe, dtype: type, shape: tuple[int, ...], model: Model, seed: int) -> Case:
    inputs: Array = np.random.default_rng(seed).integers(1, 40, (2, *shape)).astype(dtype)
    outputs: Sequence[Array] = recipe(np.add, *inputs)
    expected = tuple(Expected.of(values) for values in outputs)
    return Case("probe", Version.V1_0, model, tuple(inputs), expected)


def probe(
    device: DeviceUnderTest, recipe: Recipe = one_add, shape: tuple[int, ...] = (1, 4, 5, 3)
) -> Probe:
    """Prepares `recipe` in the first type that the device supports. Raises Unsupported."""
    reasons = []
    for dtype in _DTYPES:
        model = probe_model(recipe, dtype, shape)
        device.case = _case(recipe, dtype, shape, model, 0)
        try:
            return Probe(recipe, dtype, shape, model, device.prepare(model))
        except Unsupported as reason:
            reasons.append(str(reason))
    raise Unsupported(f"the check needs ADD on float32 or quant8; {reasons[0]}")


def probe_model(
    recipe: Recipe = one_add, dtype: type = np.float32, shape: tuple[int, ...] = (1, 4, 5, 3)
) -> Model:
    builder, scale = ModelBuilder(), float(dtype is np.uint8)

    def add(x: Value, y: Value) -> Value:
        return builder.add(x, y, out=Spec(scale=scale))

    inputs = [builder.input(shape, dtype, scale=scale) for _ in range(2)]
    return builder.finish(*recipe(add, *inputs))
