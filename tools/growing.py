"""Growing the built-in cases to any size, in every way that their operations' rules allow.

It knows no operation, so a new one is covered as soon as it has a case.
"""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from nnhal.client.cases import Case
from nnhal.common import (
    Model,
    NotKnownYet,
    OperandLifeTime,
    OperandType,
    Tensor,
    ValidModel,
    validate_model,
)
from nnhal.common.model.graph import Array, ChannelQuant
from nnhal.common.runtime import RuleViolation, infer_outputs
from nnhal.common.validation.models import validate_signatures

# An operand's index, with the axis that gets longer, or None if its integers are multiplied.
Knob: TypeAlias = tuple[int, int | None]
_TRIAL_FACTOR = 6
_MOST_TIED_AXES = 3
_INTEGERS = (OperandType.INT32, OperandType.TENSOR_INT32)
_MOST_RELATED_AXES = 16


def seeds(cases: Iterable[Case]) -> list["Seed"]:
    """Returns a seed for each operation, list of operand types, set of flags and of omissions."""
    found: dict[object, Seed] = {}
    for case in cases:
        model = case.model
        if len(model.operations) == 1 and not (case.expect_failure or model.referenced):
            seed = Seed(case)
            if all(each is None or each.size for each in seed.values.values()):
                best = found.setdefault(seed.kind, seed)
                found[seed.kind] = max(best, seed, key=lambda each: each.variety)
    return list(found.values())


def one_for_each_type(found: Iterable["Seed"]) -> list["Growth"]:
    """Returns a growth for each operation and list of types, which take turns at the growths."""
    typed = {seed.types: seed for seed in found}.values()
    return [
        growths[(2 * turn - 1) % len(growths)]
        for turn, growths in enumerate(seed.growths() for seed in typed)
    ]


class Seed:
    """A case of one operation. `values` has each input of that, or None for an omitted one."""

    def __init__(self, case: Case) -> None:
        self.case, (self.node,) = case, validate_signatures(case.model).nodes
        given = dict(zip(case.model.input_indexes, case.inputs, strict=True))
        self.values: dict[int, Array | None] = {
            each.index: each.data if each.has_data else given.get(each.index)
            for each in self.node.inputs
        }
        self.axes: list[tuple[int, int]] = []
        self.parameters: list[Knob] = []
        self.read = {index for index in self.values if self._is_read(index)}
        for param, each in zip(self.node.input_params, self.node.inputs, strict=True):
            if (values := self.values[each.index]) is None:
                continue
            self.axes += [(each.index, axis) for axis in range(values.ndim)]
            is_count = each.type in _INTEGERS and each.index in self.read and not param.choices
            if is_count and values.max() > 0:
                self.parameters.append((each.index, None))

    @property
    def types(self) -> tuple[str, ...]:
        """The operation's name, and the distinct types of its tensors."""
        return self.node.op.name, *dict.fromkeys(each.type.name for each in self.node.tensors)

    @property
    def kind(self) -> tuple[object, ...]:
        """What tells apart cases that may take different paths through a kernel."""
        flags = [
            values is None or (each.type is OperandType.BOOL and bool(values))
            for each in self.node.inputs
            for values in [self.values[each.index]]
        ]
        return self.types, *flags

    @property
    def variety(self) -> int:
        """How many different extents there are. The more, the fewer axes are tied by chance."""
        return len({self._extent(axis) for axis in self.axes})

    def growths(self) -> list["Growth"]:
        """Returns each axis with those tied to it, all of them at once, and each parameter too."""
        ties = list(dict.fromkeys(filter(None, map(self._tied_to, self.axes))))
        ties += [frozenset().union(*ties)]
        sets = [*ties, *(tie | {p} for p in self.parameters for tie in [frozenset(), *ties])]
        grown = (Growth(self, knobs) for knobs in dict.fromkeys(sets))
        return [growth for growth in grown if growth.largest(_TRIAL_FACTOR) > growth.largest(1)]

    def _is_read(self, index: int) -> bool:
        """Returns whether the shape rule reads the values of an input."""
        declared = self.node.model_tensors
        tensors: list[Tensor | None] = [Tensor(t.index, t.operand, None) for t in declared]
        for at, values in self.values.items():
            tensors[at] = None if values is None else declared[at].holding(values)
        if (tensor := tensors[index]) is None or not tensor.shape:
            return tensor is not None
        # As a temporary, it is present even without a value.
        operand = replace(tensor.operand, lifetime=OperandLifeTime.TEMPORARY_VARIABLE)
        tensors[index] = Tensor(index, operand, tensor.shape)
        try:
            infer_outputs(self.node, tensors)
        except NotKnownYet:
            return True
        return False

    def _extent(self, axis: tuple[int, int]) -> int:
        values = self.values[axis[0]]
        assert values is not None
        return int(values.shape[axis[1]])

    def _tied_to(self, axis: tuple[int, int]) -> frozenset[Knob] | None:
        """Returns a small set of knobs with `axis` that the operation's rules allow, if any."""
        own = self._extent(axis)
        others = [each for each in self.axes if each != axis]
        equal = [each for each in others if self._extent(each) == own]
        related = [e for e in others if self._extent(e) % own == 0 or own % self._extent(e) == 0]

        def candidates() -> Iterator[Iterable[Knob]]:
            yield from ((), equal)
            if len(related) <= _MOST_RELATED_AXES:
                for count in range(1, _MOST_TIED_AXES + 1):
                    yield from itertools.combinations([*related, *self.parameters], count)
            yield [each for each in others if self._extent(each) % own == 0]

        sets = (frozenset([axis, *each]) for each in candidates())
        return next((each for each in sets if Growth(self, each).largest(_TRIAL_FACTOR)), None)


@dataclass(frozen=True)
class Growth:
    """A way to make a seed larger: all of `knobs` are multiplied by one factor."""

    seed: Seed
    knobs: frozenset[Knob]

    def __str__(self) -> str:
        names = {index: param.name for param, index in self.seed.node.bound()}
        parts = sorted(names[i] + ("" if axis is None else f"[{axis}]") for i, axis in self.knobs)
        return f"{self.seed.case.name} with more {', '.join(parts[:4])}"

    def tensors(self, factor: int) -> list[Tensor | None]:
        """Returns the model's tensors with their shapes, or [] if the rules refuse the factor."""
        node = self.seed.node
        declared = node.model_tensors
        tensors: list[Tensor | None] = [Tensor(t.index, t.operand, None) for t in declared]
        for index, values in self.seed.values.items():
            if values is None:
                tensors[index] = None
            elif index in self.seed.read:
                tensors[index] = declared[index].holding(self.values(index, factor))
            else:  # Only its shape matters here.
                shape = self._shape(index, values, factor)
                tensors[index] = Tensor(index, declared[index].operand, shape, values)
        try:
            for output in infer_outputs(node, tensors):
                tensors[output.index] = output
        except RuleViolation:
            return []
        return tensors

    def largest(self, factor: int) -> int:
        """Returns the size of the largest tensor, or 0 if the rules refuse this factor."""
        return max((t.size for t in self.tensors(factor) if t and t.has_shape), default=0)

    def factor_for(self, size: int, measure: Callable[[int], int] | None = None) -> int:
        """Returns about the largest factor whose `measure`, or `largest`, is at most `size`."""
        low, high, measure = 1, size, measure or self.largest
        while high - low > max(1, low // 64):
            middle = max(low + 1, math.isqrt(low * high))
            low, high = (middle, high) if 0 < measure(middle) <= size else (low, middle)
        return low

    def model(self, factor: int, constant: bool = False) -> ValidModel:
        """Returns the model, whose tensors are inputs unless `constant`, or are parameters."""
        model, inputs = self.seed.case.model, []
        operands = list(model.operands)
        for index in model.output_indexes:
            operands[index] = replace(operands[index], dimensions=())
        for index, values in self.seed.values.items():
            operand = replace(operands[index], value=None)
            if values is None:
                operands[index] = replace(operand, lifetime=OperandLifeTime.NO_VALUE)
                continue
            shape = self._shape(index, values, factor)
            if quant := operand.channel_quant:
                scales = np.repeat(quant.scales, shape[quant.channel_dim] // len(quant.scales))
                quant = ChannelQuant(tuple(scales.tolist()), quant.channel_dim)
            operand = replace(operand, dimensions=shape, channel_quant=quant)
            if constant or index in self.seed.read:
                value = self.values(index, factor).tobytes()
                operand = replace(operand, lifetime=OperandLifeTime.CONSTANT_COPY, value=value)
            else:
                operand = replace(operand, lifetime=OperandLifeTime.MODEL_INPUT)
                inputs.append(index)
            operands[index] = operand
        return validate_model(
            Model(tuple(operands), model.operations, tuple(inputs), model.output_indexes)
        )

    def values(self, index: int, factor: int) -> Array:
        """Returns an input, with each entry repeated, which keeps keys and indexes valid."""
        values = self.seed.values[index]
        assert values is not None
        for axis in range(values.ndim):
            if (index, axis) in self.knobs:
                values = values.repeat(factor, axis)
        if (index, None) in self.knobs:
            return np.asarray((values.astype(np.int64) * factor).clip(None, 2**31 - 1), np.int32)
        if values.dtype.kind == "f" and {(index, 0), (index, 1)} <= self.knobs:
            return values / values.dtype.type(factor)  # Or a recurrence would run away.
        return values

    def inputs(self, model: ValidModel, factor: int) -> list[Array]:
        return [self.values(index, factor) for index in model.model.input_indexes]

    def _shape(self, index: int, values: Array, factor: int) -> tuple[int, ...]:
        extents = enumerate(values.shape)
        return tuple(each * factor if (index, at) in self.knobs else each for at, each in extents)
