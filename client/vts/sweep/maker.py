"""Seeded operands that have the values of a row's properties, and the row's model."""

import math
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from nnhal.client.vts.graphs.draw import Dice, coarse
from nnhal.client.vts.sweep.assembly import (
    Arguments,
    Quantization,
    assemble,
    input_form,
    output_params,
    with_shapes,
)
from nnhal.client.vts.sweep.rows import Row
from nnhal.client.vts.sweep.space import lifetime_name, params_of, typings_of
from nnhal.common.model.enums import OperandLifeTime
from nnhal.common.model.graph import AnyOperandType, Array, ChannelQuant, Model, Operand, Shape
from nnhal.common.model.quantization import as_float32
from nnhal.common.model.tensor import Tensor
from nnhal.common.operations.aliases import I32
from nnhal.common.operations.sweeps.basic import LARGE, LARGE_SIZE, OTHER_EXTENTS, is_half, numbers
from nnhal.common.runtime.executor import Executor
from nnhal.common.validation.models import validate_model

# Where a zeroPoint lies, as a share of its type's range.
_PLACES = {"lowest": 0.0, "inside": 0.43, "centre": 0.5, "highest": 1.0}
# The size of results of which an activation clamps some, and not most.
_REACH = {"RELU1": 1.75, "RELU6": 9.0}
_INT32_REACH = 1000
_NARROW, _WIDER = 48, 30
# So few values are spread evenly, lest all of them happen to be near zero.
_FEW = 8


class Drawn(NamedTuple):
    """A model and its inputs. `preview` computes the first output with the reference kernel."""

    model: Model
    inputs: list[Array]
    preview: Callable[[], Array]


class Maker:
    """Draws the operands of one row. `maker["stride"]` is a property's value, or else None.

    Only data depends on the seed. Shapes and parameters follow from the row alone. A recipe may
    set `output` to the output's scale and zeroPoint, `wanted` to names of optional outputs, and
    `constants` to tensors that are constants whatever the row says of their parameter.
    """

    def __init__(self, row: Row, seed: int, draw: int = 0) -> None:
        self.op, self._values = row.op, row.values
        self.dice = Dice(f"{seed} {draw} {row.op.name} {sorted(row.values.items())}")
        self._typing = typings_of(row.op)[row.values["type"]]
        self.is_half = is_half(self["type"])
        self.output: Quantization | None = None
        self.wanted: list[str] = []
        self.constants: list[Tensor] = []

    def __getitem__(self, name: str) -> Any:
        return self._values.get(name)

    def type_of(self, name: str) -> AnyOperandType:
        param = self.op.outputs[0].params[0] if name == "output" else params_of(self.op)[name]
        return self._typing.variant.type_of(param)

    def other_extents(self) -> Shape:
        """Returns four extents for the axes that no other property decides."""
        return (*numbers(self[OTHER_EXTENTS.name] or OTHER_EXTENTS.common[0]), 2)

    def shape(self) -> Shape:
        """Returns the shape that the properties rank, batch and extent describe."""
        outer = (*[self["batch"]] * bool(self["batch"]), *self.other_extents())[: self["rank"] - 1]
        if self["extent"] != LARGE:
            return (*outer, self["extent"])
        if math.prod(outer) <= _NARROW:  # So that tiles are needed along more axes than the last.
            outer = tuple(n + _WIDER * (axis in (1, 2)) for axis, n in enumerate(outer))
        return (*outer, math.ceil(LARGE_SIZE / math.prod(outer)))

    def axis(self, rank: int | None = None) -> tuple[int, int]:
        """Returns the axis counted from the front, and as the operand spells it."""
        rank = rank or self["rank"]
        axis = rank - 1 if self["axis"] in ("last", None) else self["axis"]
        return axis, axis - rank * (self["axis_sign"] == "negative")

    def shape_along(self, length: int) -> Shape:
        """Returns a shape with `length` on the axis. Beside a long one, the others are short."""
        others = self.other_extents() if length < 2000 else (2, 1, 1, 1)
        others += (1, 2, 1) if length < 2000 else (1, 1, 1)  # Up to rank 8.
        shape = [1 if self["rows"] == "one" else n for n in others[: self["rank"] - 1]]
        shape.insert(self.axis()[0], length)
        return tuple(shape)

    def reach(self, large: float = 1e20, half: float = 3e4, ordinary: float = 4.0) -> float:
        """Returns the size of the largest input: `large` or `half` where values are to be large."""
        kind = self.type_of("x")
        if kind is I32:
            return min(large, 2.0**30) if self["values"] == "large" else _INT32_REACH
        ordinary = _REACH.get(self["activation"] or self.op.name, ordinary)
        if self["values"] == "large" and kind.is_quantized:
            # A clamp is to leave more than a few steps.
            return 4 * ordinary if self._is_clamped else min(half, 100)
        if self["values"] == "large":
            return half if self.is_half else large
        if self["values"] == "tiny":
            return 0.125 if kind.is_quantized else 2.0**-7 if self.is_half else 1e-5
        return ordinary

    @property
    def _is_clamped(self) -> bool:
        return (self["activation"] or self.op.name) in _REACH

    def noise(self, shape: Sequence[int], along: Collection[int] = ()) -> Array:
        """Draws values from -1 to 1. They keep to a level of their own along the axes `along`."""
        if along:
            levels = self.noise([1 if axis in along else n for axis, n in enumerate(shape)])
            return np.asarray(0.6 * levels + self.dice.uniform(-0.4, 0.4, shape))
        if (count := math.prod(shape)) > _FEW:
            return self.dice.uniform(-1, 1, shape)
        if count == 1:
            return self.dice.uniform(0.15, 0.55, shape) * self.dice.pick((-1, 1))
        places = self.dice.order(count) + self.dice.uniform(0.7, 0.9, [count])
        return np.asarray(places * 2 / count - 1).reshape(shape)

    def x(self, shape: Sequence[int], reach: float | None = None) -> Tensor:
        reach = reach or self.reach()
        return self.spanning("x", self.varied(self.noise(shape), reach), reach)

    def varied(self, noise: Array, reach: float) -> Array:
        """Makes the first half equal, or keeps only that large if a clamp follows.

        The other half keeps the result telling.
        """
        noise = np.ascontiguousarray(noise)
        is_float = self.type_of("x").dtype.kind == "f"
        if self["values"] == "large" and is_float and self["activation"] in _REACH:
            noise.ravel()[noise.size // 2 :] *= min(1, _REACH[self["activation"]] / reach)
        if self["values"] == "equal":
            noise.ravel()[: noise.size // 2] = 0.625
        return noise

    def spanning(self, name: str, noise: Array, reach: float, x: Tensor | None = None) -> Tensor:
        """Returns a tensor of `noise` times `reach`. If quantized, it spans its type's range."""
        kind = self.type_of(name)
        if kind.dtype.kind == "b":
            return self.storing(name, noise > 0)
        if not kind.is_quantized:
            return self.storing(name, noise * reach)
        limits = np.iinfo(kind.dtype)
        stored = limits.min + (noise + 1) / 2 * (limits.max - limits.min)
        span = reach if self["zero_point"] in ("lowest", "highest") else 2 * reach
        quantization = (as_float32(span / (limits.max - limits.min)), 0)
        if "ASYMM" in kind.name:
            quantization = quantization[0], zero_point(kind, self["zero_point"] or "inside")
        scale, zero = self._beside(name, x, quantization) if x else quantization
        # Beside a much finer operand, most values stay near zero, or they would swamp it.
        others = ("output_quantization", *["y_quantization"] * (name == "x"))
        if self[f"{name}_quantization"] == "much coarser" or "much finer" in map(
            self._values.get, others
        ):
            near = np.clip(zero + noise * 2, limits.min, limits.max)
            stored = np.where(self.dice.uniform(0, 1, noise.shape) < 0.75, near, stored)
        return self.storing(name, stored, scale, zero)

    def storing(
        self,
        name: str,
        stored: Array,
        scale: float = 0.0,
        zero_point: int = 0,
        channels: ChannelQuant | None = None,
    ) -> Tensor:
        """Returns a tensor for the parameter `name`, with the nearest values that it can hold."""
        kind = self.type_of(name)
        if kind.dtype.kind in "iu":
            stored = np.rint(stored)
        elif self._typing.relaxed and kind.dtype.kind == "f":
            stored = stored.astype(np.float16)
        lifetime, scale = OperandLifeTime.MODEL_INPUT, as_float32(scale)
        operand = Operand(kind, stored.shape, lifetime, scale, zero_point, channels)
        return Tensor(0, operand, stored.shape, stored.astype(kind.dtype))

    def fitted(self, results: Array, x: Tensor | None = None) -> Quantization:
        """Returns the output's scale and zeroPoint that the row asks for, given its real values."""
        if limit := _REACH.get(self["activation"]):
            results = results.clip(-limit, limit)
        low, high = min(float(results.min()), 0), max(float(results.max()), 0)
        span = coarse(high - low) or 1.0
        scale = span / 255 * (0.6 if self["saturation"] == "reached" else 1.1)
        place = min(max(0.05 - 0.9 * low / span, 0.02), 0.98)
        if x:
            scale = max(scale, x.scale / 16)
        own = as_float32(scale), zero_point(self.type_of("output"), round(place, 2))
        return self._beside("output", x, own, own=own)

    def _beside(
        self, name: str, x: Tensor | None, usual: Quantization, own: Quantization | None = None
    ) -> Quantization:
        """Returns the scale and zeroPoint that the row gives to an operand other than x."""
        kind, wanted = self.type_of(name), self[f"{name}_quantization"]
        scale, zero = own or (as_float32(usual[0] * 0.7), zero_point(kind, 0.56))
        if x and wanted == "that of x":
            return x.scale, x.zero_point
        if x and wanted == "much finer":
            return as_float32(x.scale / 70), zero
        if x and wanted == "much coarser":
            return as_float32(x.scale * 70), zero
        if wanted.endswith("zero point"):
            zero = zero_point(kind, wanted.split()[0])
        is_same = x and (scale, zero) == (x.scale, x.zero_point)
        return as_float32(scale * 1.125) if is_same else scale, zero

    def evaluate(self, arguments: Arguments) -> Array:
        """Returns the first output on real values in float32, without the activation."""

        def real(argument: Any) -> Any:
            if isinstance(argument, Tensor):
                return argument.real if argument.is_quantized else argument.data
            return argument

        arguments = {name: real(each) for name, each in self._completed(arguments).items()}
        arguments["activation"] = 0
        form = input_form(self.op, arguments, lambda name: False, False)
        variant = typings_of(self.op)["float32"].variant
        model, _ = assemble(self.op, variant, form, arguments, self.op.outputs[0].params)
        return Executor(validate_model(model)).run([])[0]

    def model(self, arguments: Arguments) -> Drawn:
        """Returns the row's model. Parameters that `arguments` lacks follow the row."""
        arguments = self._completed(arguments)
        if self["output_quantization"] and not self.output:
            self.output = self.fitted(self.evaluate(arguments), arguments["x"])
        form = input_form(self.op, arguments, self._is_input, self["trailing_defaults"] == "stated")
        outputs = output_params(self.op, arguments, self.wanted)

        def made(is_input: Callable[[str, Any], bool]) -> tuple[Model, list[Array]]:
            variant, output = self._typing.variant, self.output or (0.0, 0)
            return assemble(self.op, variant, form, arguments, outputs, output, is_input)

        # The outputs' shapes can be inferred only while the parameters are constants.
        plain, plain_inputs = made(lambda name, argument: name == "x")
        valid = validate_model(plain)
        model, inputs = made(
            lambda name, argument: (
                self._is_input(name) and argument not in self.constants
                if isinstance(argument, Tensor)
                else self._is_input(name)
            )
        )
        shapes = {output.index: output.shape for output in valid.outputs}
        return Drawn(
            with_shapes(model, shapes, self._typing.relaxed),
            inputs,
            lambda: Executor(valid).run(plain_inputs)[0],
        )

    def _is_input(self, name: str) -> bool:
        return self[lifetime_name(name)] in ("input", None)

    def _completed(self, arguments: Arguments) -> Arguments:
        """Adds each scalar that is itself a property, and drops each omitted operand."""
        found: Arguments = {"nchw": self["layout"] == "NCHW"}
        for name, param in params_of(self.op).items():
            if (value := self[name]) is None or param.is_tensor or name == "padding":
                continue
            if param.choices:
                value = {text: code for code, text in param.members.items()}[value]
            found[name] = value == "true" if value in ("true", "false") else value
        found |= arguments
        return {n: each for n, each in found.items() if self[lifetime_name(n)] != "omitted"}


def zero_point(kind: AnyOperandType, place: str | float) -> int:
    """Returns the zeroPoint at a named place in a type's range, or at a share of that range."""
    limits = np.iinfo(kind.dtype)
    share = _PLACES[place] if isinstance(place, str) else place
    return int(limits.min + round(share * (limits.max - limits.min)))


def split(number: int, count: int) -> list[int]:
    """Returns `count` factors of `number`, of sizes as alike as a simple rule makes them."""
    primes, divisor = [], 2
    while divisor * divisor <= number:
        if number % divisor:
            divisor += 1
        else:
            primes.append(divisor)
            number //= divisor
    factors = [1] * count
    for prime in reversed([*primes, number]):
        factors[factors.index(min(factors))] *= prime
    return factors
