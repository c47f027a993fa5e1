"""Faults that make one kind of operation compute the wrong thing.

Each rewrites a constant of the model before the good driver sees it, so it works on any driver.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from nnhal.common.model.enums import OperandLifeTime, Version
from nnhal.common.model.graph import Array
from nnhal.common.model.operation_type import OperationType
from nnhal.common.model.tensor import NotKnownYet, Tensor
from nnhal.common.runtime.driver import Executable
from nnhal.common.validation.models import validate_model
from nnhal.common.validation.valid_model import Node, ValidModel
from nnhal.server.alterations import Parts
from nnhal.server.faults.fault import declares
from nnhal.server.wrappers import DriverWrapper

# Yields the name of each input to change, and its new values.
Rewrite = Callable[[Node], Iterator[tuple[str, Array]]]


def _install(parts: Parts, rewrite: Rewrite) -> None:
    class Rewriting(DriverWrapper):
        def prepare(self, model: ValidModel) -> Executable:
            operands, operations = list(model.model.operands), list(model.model.operations)
            for node in model.nodes:
                inputs = list(node.operation.inputs)
                for name, values in _changes(rewrite, node):
                    position = [param.name for param in node.input_params].index(name)
                    # A new operand, since other operations may share the old one.
                    old = operands[inputs[position]]
                    value = values.astype(old.type.dtype).tobytes()
                    operands.append(
                        replace(old, lifetime=OperandLifeTime.CONSTANT_COPY, value=value)
                    )
                    inputs[position] = len(operands) - 1
                operations[node.index] = replace(node.operation, inputs=tuple(inputs))
            changed = replace(model.model, operands=tuple(operands), operations=tuple(operations))
            return self.inner.prepare(validate_model(changed, None, self.extensions))

    parts.host.device.driver = Rewriting(parts.host.device.driver)


def _changes(rewrite: Rewrite, node: Node) -> list[tuple[str, Array]]:
    try:
        return list(rewrite(node))
    except NotKnownYet:  # What it would change is not a constant.
        return []


def _has(node: Node, *names: str) -> bool:
    return {param.name for param in node.input_params}.issuperset(names)


def _filter_of(node: Node) -> Tensor | None:
    """Returns the weights of a convolution or of FULLY_CONNECTED, or else None."""
    if _has(node, "filter", "bias") or node.type is OperationType.FULLY_CONNECTED:
        return node.inputs[1]
    return None


_fault = partial(declares, _install)


@_fault()
def wrong_rounding(node: Node) -> Iterator[tuple[str, Array]]:
    """Quantized convolutions and FULLY_CONNECTED round down, not to the nearest step."""
    if (weights := _filter_of(node)) and node["x"].is_quantized:
        scales = np.array(weights.channel_quant.scales if weights.channel_quant else weights.scale)
        half_step = 0.5 * node["output"].scale / (node["x"].scale * scales)
        yield "bias", node["bias"].data - np.floor(half_step)


@_fault(Version.V1_2)
def wrong_quantization_axis(node: Node) -> Iterator[tuple[str, Array]]:
    """Per-channel scales are applied along the filter's width, not its channels."""
    if (weights := _filter_of(node)) and (quant := weights.channel_quant):
        scales = np.array(quant.scales)
        along_width = np.resize(scales, weights.shape[2]).reshape(-1, 1)
        right = scales.reshape(-1, *(1,) * (3 - quant.channel_dim))
        yield "filter", np.rint(weights.data * along_width / right).clip(-127, 127)


@_fault()
def wrong_depthwise(node: Node) -> Iterator[tuple[str, Array]]:
    """DEPTHWISE_CONV_2D uses its filter upside down and mirrored."""
    if node.type is OperationType.DEPTHWISE_CONV_2D:
        yield "filter", node["filter"].data[:, ::-1, ::-1]


@_fault()
def no_bias(node: Node) -> Iterator[tuple[str, Array]]:
    """Convolutions and FULLY_CONNECTED leave out their bias."""
    if _filter_of(node):
        yield "bias", np.zeros(node["bias"].data.shape)


@_fault()
def relu6_as_relu(node: Node) -> Iterator[tuple[str, Array]]:
    """A fused ReLU6 has no upper bound."""
    if _has(node, "activation") and node["activation"] == 3:
        yield "activation", np.array(1)


@_fault()
def swapped_padding(node: Node) -> Iterator[tuple[str, Array]]:
    """Explicit left and right padding change places."""
    if _has(node, "padding_left", "padding_right"):
        yield "padding_left", np.array(node["padding_right"])
        yield "padding_right", np.array(node["padding_left"])


@_fault()
def ignores_beta(node: Node) -> Iterator[tuple[str, Array]]:
    """SOFTMAX takes beta for 1."""
    if node.type is OperationType.SOFTMAX and node["beta"] != 1:
        yield "beta", np.array(1)
