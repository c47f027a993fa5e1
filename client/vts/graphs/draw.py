"""Random choices, shapes and tensors for the operands of one operation."""

import hashlib
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np
import numpy.typing as npt

from nnhal.client.builder import Spec
from nnhal.client.builder.operands import quantized
from nnhal.client.vts.graphs.steps import (
    MAX_ELEMENTS,
    Step,
    demand,
    substituted,
    tensor_of,
    tensors_in,
)
from nnhal.common.model.enums import OperandLifeTime, Version
from nnhal.common.model.graph import AnyOperandType, Array, Operand, Shape
from nnhal.common.model.quantization import as_float32, quantize, round_half_away
from nnhal.common.model.tensor import Tensor
from nnhal.common.operations.aliases import F32, I32, Q8_PER_CHANNEL
from nnhal.common.operations.op import Op
from nnhal.common.operations.signature import Param, Variant

_T = TypeVar("_T")
# An int32 tensor holds real values times this, so that recipes can ignore the type.
_INT32_STEPS = 16
_LONGEST = {1: (2048,), 2: (48, 128), 3: (8, 32, 48), 5: (3, 4, 8, 8, 12)}


class Dice:
    """Random choices from numpy's RandomState, the one generator whose stream never changes."""

    def __init__(self, seed: str) -> None:
        digest = hashlib.sha256(seed.encode()).digest()
        self.state = np.random.RandomState(np.frombuffer(digest, "<u4"))

    def between(self, low: int, high: int) -> int:
        """Returns a random integer from `low` to `high`, both included."""
        demand(low <= high, "there is no room for a choice")
        return low + int(self.state.random_sample() * (high - low + 1))

    def chance(self, probability: float = 0.5) -> bool:
        return bool(self.state.random_sample() < probability)

    def pick(self, choices: Sequence[_T]) -> _T:
        return choices[self.between(0, len(choices) - 1)]

    def uniform(self, low: float, high: float, shape: Sequence[int]) -> Array:
        return np.asarray(low + (high - low) * self.state.random_sample(shape))

    def integers(self, low: int, high: int, shape: Sequence[int]) -> Array:
        return np.asarray(np.floor(self.uniform(low, high + 1, shape)), np.int32)

    def order(self, count: int) -> list[int]:
        return [int(index) for index in self.uniform(0, 1, [count]).argsort()]


def coarse(magnitude: float) -> float:
    """Rounds up to four significant bits, so that the model is the same on every machine."""
    fraction, exponent = math.frexp(magnitude)
    return math.ldexp(math.ceil(fraction * 16) / 16, exponent)


def calibrate(low: float, high: float, kind: AnyOperandType) -> tuple[float, int]:
    """Returns the scale and zeroPoint with which `kind` just covers zero and this range."""
    below, above = coarse(max(-low, 0)), coarse(max(high, 0))
    demand(below + above, "every value is zero")
    limits = np.iinfo(kind.dtype)
    if "ASYMM" not in kind.name:
        return as_float32(max(below, above) / limits.max), 0
    scale = (below + above) / (limits.max - limits.min)
    return as_float32(scale), limits.min + round(below / scale)


@dataclass
class Draw:
    """Draws random arguments for one variant of an operation.

    In a graph, `source` is the tensor that must become the operation's x, and `earlier` holds the
    tensors that it may reuse. `constants` is the chance that another tensor is a constant, unless
    its name ends with one of `fed`. `longest` limits the extents of drawn shapes.
    """

    dice: Dice
    variant: Variant
    version: Version
    relaxed: bool
    source: Tensor | None = None
    earlier: Sequence[Tensor] = ()
    constants: float = 0.6
    fed: tuple[str, ...] = ()
    longest: int = 2048
    # The real values of each int32 bias. With a per-channel filter, a bias has no scale.
    biases: dict[Tensor, Array] = field(default_factory=dict)

    def param(self, name: str) -> Param | None:
        """Returns the variant's input or output of this name, or None."""
        params = (*self.variant.inputs.params, *self.variant.outputs.params)
        return next((param for param in params if param.name == name), None)

    def known(self, drawn: Mapping[str, Any]) -> dict[str, Any]:
        """Returns those of a recipe's arguments that the variant has."""
        return {p.name: drawn[p.name] for p in self.variant.inputs.params if p.name in drawn}

    def type_of(self, name: str) -> AnyOperandType:
        param = self.param(name)
        assert param, name
        return self.variant.type_of(param)

    def flag(self, name: str) -> bool:
        """Draws a BOOL parameter. Returns False if the variant lacks it."""
        return bool(self.param(name)) and self.dice.chance()

    def axis(self, x: Tensor) -> int:
        """Draws an axis of x, possibly negative. Returns -1 if the variant has no axis."""
        return self.dice.between(-x.rank, x.rank - 1) if self.param("axis") else -1

    def image_shape(self, side: int = 64, depth: int = 48) -> Shape:
        """Draws an NHWC shape."""
        between, side, depth = self.dice.between, min(side, self.longest), min(depth, self.longest)
        batch, height, width = self.dice.pick((1, 1, 2, 3)), between(4, side), between(4, side)
        room = MAX_ELEMENTS // (batch * height * width)
        return batch, height, width, between(1, min(depth, room))

    def shape(self, min_rank: int = 1, longest: int = 2048) -> Shape:
        """Draws a shape of a rank that x may have."""
        param, longest = self.param("x"), min(longest, self.longest)
        ranks = [r for r in (param and param.ranks) or range(1, 6) if r >= min_rank]
        rank = self.dice.pick(ranks + [4] * (4 in ranks))
        if rank == 4:
            return self.image_shape(min(longest, 40), min(longest, 32))
        return tuple(self.dice.between(1, min(longest, extent)) for extent in _LONGEST[rank])

    def x(self, shape: Shape | None = None, span: tuple[float, float] | None = None) -> Tensor:
        """Returns `source` if there is one, or else draws a model input with values in `span`."""
        if self.source:
            param = self.param("x")
            demand(param and self.source.rank in (param.ranks or range(1, 6)), "the wrong rank")
            return self.source
        return self.holding("x", self.dice.uniform(*span or self.span(), shape or self.shape()))

    def span(self) -> tuple[float, float]:
        reach = self.dice.pick((1, 2, 4))
        return -reach * self.dice.pick((0, 0.5, 1, 1)), reach

    def tensor(self, name: str, shape: Sequence[int], low: float, high: float) -> Tensor:
        return self.holding(name, self.dice.uniform(low, high, shape))

    def holding(self, name: str, real: Array, channel_dim: int = 0) -> Tensor:
        """Returns a tensor for parameter `name`, with the nearest values that its type stores."""
        kind = self.type_of(name)
        if kind is Q8_PER_CHANNEL:
            others = tuple(axis for axis in range(real.ndim) if axis != channel_dim)
            scales = (np.abs(real).max(others, keepdims=True) / 127).astype(np.float32)
            # Older cases stay as they were drawn, so that a name and a seed keep their meaning.
            alike = self.version >= Version.V1_3 and scales.max() < 1.5 * scales.min()
            demand(not alike, "one scale would do for every channel")
            stored = round_half_away(real / scales)
            return self.storing(name, stored, scales.ravel().tolist(), 0, channel_dim)
        if kind.is_quantized:
            # Uneven room at the two ends moves the zeroPoint off the middle.
            low, high = self.dice.uniform(1, 1.4, [2]) * (real.min(), real.max())
            return self.quantizing(name, real, *calibrate(low, high, kind))
        if kind.dtype.kind == "b":
            return self.storing(name, real > real.mean())
        return self.storing(name, np.rint(real * _INT32_STEPS) if kind is I32 else real)

    def quantizing(self, name: str, real: Array, scale: float, zero_point: int) -> Tensor:
        stored = quantize(real, scale, zero_point, self.type_of(name).dtype)
        return self.storing(name, stored, scale, zero_point)

    def storing(
        self,
        name: str,
        stored: Array,
        scale: float | Sequence[float] = 0.0,
        zero_point: int = 0,
        channel_dim: int | None = None,
    ) -> Tensor:
        """Returns a tensor for parameter `name` with this data. Any but x may be a constant."""
        constant = name != "x" and self.dice.chance(self.constants) and not name.endswith(self.fed)
        lifetime = OperandLifeTime.CONSTANT_COPY if constant else OperandLifeTime.MODEL_INPUT
        operand = Operand(self.type_of(name), (), lifetime)
        return tensor_of(quantized(operand, scale, zero_point, channel_dim), stored, self.relaxed)

    def weights(
        self, name: str, shape: Shape, fan_in: int, x: Tensor, channel_dim: int = 0
    ) -> Tensor:
        """Draws weights such that a sum of `fan_in` products with x is a few units large."""
        size = coarse(math.sqrt(np.square(x.real, dtype=np.float64).mean()))
        demand(size, "every value is zero")
        reach = self.dice.pick((1, 2, 3)) * math.sqrt(3 / fan_in) / size
        # Channels of different magnitudes expose a device that uses the wrong channel's scale.
        channels = [extent if axis == channel_dim else 1 for axis, extent in enumerate(shape)]
        real = self.dice.uniform(-reach, reach, shape) * self.dice.uniform(0.3, 1.3, channels)
        return self.holding(name, real, channel_dim)

    def bias(self, count: int, x: Tensor, weights: Tensor) -> Tensor:
        real = self.dice.uniform(-1, 1, [count])
        if not x.is_quantized:
            return self.holding("bias", real)
        scales = weights.channel_quant.scales if weights.channel_quant else weights.scale
        stored = np.rint(real / (x.scale * np.array(scales)))
        bias = self.storing("bias", stored, x.scale * weights.scale)
        self.biases[bias] = real
        return bias

    def reusable(self, x: Tensor) -> Tensor | None:
        """Usually picks an earlier tensor with the shape of x, so that branches meet again."""
        alike = [t for t in self.earlier if t.shape == x.shape and t is not x]
        return self.dice.pick(alike) if alike and self.dice.chance(0.8) else None

    def broadcasting(self, x: Tensor) -> Shape:
        """Draws a shape that broadcasts with that of x."""
        if self.dice.chance(0.3):
            return x.shape
        return tuple(
            self.dice.between(1, 3) if extent == 1 else self.dice.pick((1, extent, extent))
            for extent in x.shape[self.dice.between(0, x.rank - 1) :]
        )

    def activation(self) -> int:
        """Draws a fused activation. int32 arithmetic gets NONE."""
        return 0 if self.type_of("x") is I32 else self.dice.pick((0, 0, 0, 1, 1, 2, 3))

    def divisor(self, number: int, most: int) -> int:
        """Draws a divisor of `number` from 2 to `most`."""
        return self.dice.pick([n for n in range(2, most + 1) if number % n == 0])

    def real_result(
        self, op: type[Op], arguments: Mapping[str, Any], most: float = math.inf
    ) -> Array:
        """Returns what an operation gives in float32 for the real values of its arguments."""
        real = substituted(arguments, {t: self._as_real(t) for t in tensors_in(arguments)})
        return Step.run(op, real, [Spec()], most).outputs[0].data

    def _as_real(self, tensor: Tensor) -> Tensor:
        """Converts a quantized tensor or its bias to float32, and returns any other as it is."""
        if not tensor.is_quantized and tensor not in self.biases:
            return tensor
        operand = Operand(F32, (), tensor.operand.lifetime)
        return tensor_of(operand, self.biases.get(tensor, tensor.real))


def setting(values: npt.ArrayLike) -> Tensor:
    """Returns a constant int32 tensor, for a parameter on which an output's shape depends."""
    return tensor_of(Operand(I32, (), OperandLifeTime.CONSTANT_COPY), np.asarray(values))
