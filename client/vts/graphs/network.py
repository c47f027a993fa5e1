"""Writing a graph once for every type: the values are drawn, and quantization is calibrated."""

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from nnhal.client.builder import InvalidParameter, Spec, Value
from nnhal.client.cases import Case
from nnhal.client.cases.bounds import bounded_case
from nnhal.client.vts.graphs.draw import Dice, Draw, calibrate, coarse, setting
from nnhal.client.vts.graphs.kinds import Choice, Kind, definition
from nnhal.client.vts.graphs.steps import (
    Assembly,
    Step,
    Unfit,
    demand,
    persist,
    specs_of,
    tensor_of,
    with_lifetime,
)
from nnhal.common.model.enums import OperandLifeTime, OperandType, Version
from nnhal.common.model.graph import Array, Model, Operand, Shape
from nnhal.common.model.quantization import quantize
from nnhal.common.model.tensor import Tensor
from nnhal.common.operations.op import Op

_ATTEMPTS = 50
_GROUPS = 2
_TEMPORARY = OperandLifeTime.TEMPORARY_VARIABLE
_BINARY = ("ADD", "SUB", "MUL", "DIV", "MAXIMUM", "MINIMUM")


class _Result(Tensor):
    """An output of `step`, which runs only if the values are asked for. Few results' are."""

    def __init__(self, value: Value, step: Callable[[], Step], position: int) -> None:
        shape = cast(Shape, value.shape)
        operand = Operand(value.type, shape, _TEMPORARY, value.scale, value.zero_point)
        super().__init__(0, operand, shape)
        self._step, self._position = step, position

    @property
    def data(self) -> Array:
        return self._step().outputs[self._position].data


class Network:
    """A graph of one kind, written with a call for each operation.

    Its tensors' values serve only to draw and calibrate what follows, so they are approximate.
    A quantized result has `room` times its range to spare at each end. Without any, its own
    limits would do the work of a fused activation. A layer's sums are about `gain` large.
    """

    def __init__(self, dice: Dice, kind: Kind) -> None:
        self.dice, self.kind, self.room, self.gain = dice, kind, 0.15, 3.0
        self.last_arguments: dict[str, Any] = {}
        self.assembly = Assembly()
        convolution = kind.variants(definition("CONV_2D"))[0]
        self._draw = Draw(dice, convolution, Version.V1_0, kind.relaxed, constants=1)

    def image(self, low: float = -2, high: float = 2) -> Tensor:
        """Returns a model input whose height, width and depth all differ."""
        height, width = self.dice.pick(((6, 7), (7, 6), (7, 10), (10, 9)))
        return self.input((1, height, width, self.dice.pick((4, 8))), low, high)

    def input(self, shape: Shape, low: float = -2, high: float = 2) -> Tensor:
        return self.fed(self._draw.tensor("x", shape, low, high))

    def input_of(self, real: Array) -> Tensor:
        return self.fed(self._draw.holding("x", real))

    def input_like(self, other: Tensor, shape: Shape | None = None) -> Tensor:
        """Returns a model input with the quantization and the range of `other`."""
        real = self.dice.uniform(other.real.min(), other.real.max(), shape or other.shape)
        return self.fed(
            self._draw.storing("x", other.from_real(real), other.scale, other.zero_point)
        )

    def fed(self, tensor: Tensor) -> Tensor:
        """Makes `tensor` the model's next input, whether or not an operation will read it."""
        self.assembly.declare([tensor])
        return tensor

    def constant(self, shape: Shape, low: float = -2, high: float = 2) -> Tensor:
        if high == low == 0:
            tensor = self._draw.storing("x", np.zeros(shape), self.kind.type.is_quantized / 256)
        else:
            tensor = self._draw.tensor("x", shape, low, high)
        return with_lifetime(tensor, OperandLifeTime.CONSTANT_COPY)

    def weights(self, x: Tensor, shape: Shape, channel_dim: int = 0) -> Tensor:
        """Draws constant weights whose sums with x are about `gain` large."""
        size = coarse(math.sqrt(np.square(x.real, dtype=np.float64).mean()))
        demand(size, "every value is zero")
        reach = self.gain * math.sqrt(3 * shape[channel_dim] / math.prod(shape)) / size
        channels = [extent if axis == channel_dim else 1 for axis, extent in enumerate(shape)]
        real = self.dice.uniform(-reach, reach, shape) * self.dice.uniform(0.5, 1.3, channels)
        return self.weights_of(real, channel_dim)

    def weights_of(self, real: Array, channel_dim: int = 0) -> Tensor:
        if self.kind.per_channel and real.ndim == 4:
            return self._draw.holding("filter", real, channel_dim)
        if self.kind.type is OperandType.TENSOR_QUANT8_ASYMM_SIGNED:
            # Converters make signed weights symmetric, and many devices take no others.
            scale, _ = calibrate(real.min(), real.max(), OperandType.TENSOR_QUANT8_SYMM)
            weights = self._draw.quantizing("x", real, scale, 0)
        else:
            weights = self._draw.holding("x", real)
        return with_lifetime(weights, OperandLifeTime.CONSTANT_COPY)

    def bias(self, x: Tensor, weights: Tensor, channel_dim: int = 0) -> Tensor:
        return self._draw.bias(weights.shape[channel_dim], x, weights)

    def run(
        self, name: str, out: Tensor | Spec | None = None, **arguments: Any
    ) -> Sequence[Tensor]:
        """Adds an operation, and returns its results. Tuples become constant int32 tensors.

        `out` is the result's type and quantization, or a tensor that has them.
        """
        op = definition(name)
        arguments = {k: setting(v) if isinstance(v, tuple) else v for k, v in arguments.items()}
        x = arguments["x"][0] if isinstance(arguments["x"], list) else arguments["x"]
        if isinstance(out, Tensor):
            (out,) = specs_of([out])
        if out or not x.is_quantized or self.kind.variants(op)[0].outputs.params[0].quant:
            specs = [out or Spec()] * arguments.get("num_splits", 1)
            step = functools.cache(lambda: Step.run(op, arguments, specs))
            values = self.assembly.add(op, arguments, specs)
            outputs: list[Tensor] = [_Result(v, step, at) for at, v in enumerate(values)]
            self.assembly.values.update(zip(outputs, values, strict=True))
        else:
            outputs = [self._calibrated(op, arguments, x)]
            self.assembly.connect(op, arguments, outputs)
        self.last_arguments = arguments
        return outputs

    def finish(self, outputs: Sequence[Tensor]) -> Model:
        values = [self.assembly.values[output] for output in outputs]
        return self.assembly.builder.finish(*values, relaxed=self.kind.relaxed)

    def _calibrated(self, op: type[Op], arguments: Mapping[str, Any], x: Tensor) -> Tensor:
        """Returns the operation's float result, quantized to fit."""
        real = self._draw.real_result(op, arguments)
        low, high = float(real.min()), float(real.max())
        spare = self.room * (high - low) if high > low else 1
        if op.name in ("ADD", "SUB"):  # Finer steps would magnify the operands' rounding.
            spare = max(spare, (255 * max(x.scale, arguments["y"].scale) - high + low) / 2)
        scale, zero_point = calibrate(low - spare, high + spare, x.type)
        operand = Operand(x.type, (), _TEMPORARY, scale, zero_point)
        return tensor_of(operand, quantize(real, scale, zero_point, x.dtype))

    def __call__(self, name: str, x: Tensor | list[Tensor], y: Any = None, **given: Any) -> Tensor:
        """Adds an operation on x, and draws the weights or the second operand unless given.

        A window has a `size`, a `stride` and a `dilation`, and a layer has `depth` channels or
        units. By default the result has the shape of x.
        """
        if isinstance(x, list):
            return self.run(name, x=x, **given)[0]
        if name in _BINARY:
            given["y"] = y or self.constant(x.shape[-1:], 0.5, 3)
        elif name == "PRELU":
            given["alpha"] = y or self.constant(x.shape[-1:], -0.5, 0.75)
        elif name == "FULLY_CONNECTED":
            shape = (given.pop("depth", x.shape[-1]), x.shape[-1])
            given["weights"] = weights = y or self.weights(x, shape)
            given["bias"] = given.get("bias") or self.bias(x, weights)
        elif name.endswith("_2D"):
            given = self._window(name, x, y, **given)
        return self.run(name, x=x, **given)[0]

    def _window(
        self,
        name: str,
        x: Tensor,
        filter: Tensor | None,
        size: int | Shape = 3,
        stride: int | Shape = 1,
        dilation: int = 1,
        depth: int | None = None,
        **given: Any,
    ) -> dict[str, Any]:
        taps, strides = ((n, n) if isinstance(n, int) else n for n in (size, stride))
        given |= {"stride_height": strides[0], "stride_width": strides[1]}
        if dilation > 1:
            given |= {"dilation_height": dilation, "dilation_width": dilation}
        if name == "TRANSPOSE_CONV_2D" and given.pop("padding", "same") == "same":
            given = dict.fromkeys(("padding_left", "padding_top"), taps[0] // 2) | given
            given = dict.fromkeys(("padding_right", "padding_bottom"), taps[0] // 2) | given
        elif name != "TRANSPOSE_CONV_2D" and not any(key.startswith("padding") for key in given):
            given["padding"] = "same"
        if "POOL" in name:
            return given | {"filter_height": taps[0], "filter_width": taps[1]}
        channels, channel_dim = x.shape[1 if given.get("nchw") else 3], 0
        shape = (depth or channels, *taps, channels)
        if name == "DEPTHWISE_CONV_2D":
            shape, channel_dim = (1, *taps, shape[0]), 3
            given["depth_multiplier"] = shape[3] // channels
        elif name == "GROUPED_CONV_2D":
            shape, given["num_groups"] = (*shape[:3], channels // _GROUPS), _GROUPS
        filter = filter or self.weights(x, shape, channel_dim)
        bias = given.get("bias") or self.bias(x, filter, channel_dim)
        return given | {"filter": filter, "bias": bias}


@dataclass(frozen=True)
class Written:
    """A test of a graph that `write` adds to a network. `rewrite` changes what a builder cannot."""

    choice: Choice
    operations: Sequence[str]
    write: Callable[[Network], Sequence[Tensor]]
    rewrite: Callable[[Case], Case] | None = None

    def draft(self, kind: Kind, seed: int) -> Case:
        """Returns the model and its inputs. The expected outputs are left to `with_bounds`."""
        name, dice = self.choice.name, Dice(f"{seed}/{self.choice.name}")

        def attempt() -> Case:
            network = Network(dice, kind)
            builder, version = network.assembly.builder, self.choice.kinds[kind]
            try:
                model = network.finish(self.write(network))
            except InvalidParameter as error:  # Such as scales that a quantized MUL refuses.
                raise Unfit(str(error)) from None
            demand(builder.version <= version, f"the model needs HAL {builder.version}")
            return Case(name, version, model, tuple(t.data for t in network.assembly.inputs), ())

        case = persist(name, attempt, _ATTEMPTS)
        return self.rewrite(case) if self.rewrite else case

    def case(self, seed: int) -> Case:
        """Returns the case that a device gets which accepts every kind."""
        return with_bounds(self.draft(next(iter(self.choice.kinds)), seed))


def with_bounds(case: Case) -> Case:
    """Returns the case with expected outputs that have derived bounds. Raises Unbounded."""
    return replace(case, outputs=bounded_case(case.name, case.model, case.inputs).outputs)
