"""Models that are nearly the same, which a device that shares compiled code or weights confuses."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from nnhal.client.cases import Case
from nnhal.client.vts.graphs.kinds import KINDS, choices, float_and_quantized
from nnhal.client.vts.graphs.network import Network, Written
from nnhal.common.model.enums import FusedActivationFunc, Version
from nnhal.common.model.graph import Operand
from nnhal.common.model.tensor import Tensor
from nnhal.common.validation.models import validate_model

# The shape of x. Each layer then has more than 16,000 weights.
_SHAPES = {
    "ADD": (1, 2, 64, 128),
    "CONV_2D": (1, 3, 3, 48),
    "DEPTHWISE_CONV_2D": (1, 3, 3, 1800),
    "FULLY_CONNECTED": (4, 128),
}
_CHANGED_VALUES = 96


def twin_tests(version: Version, exhaustive: bool) -> Iterator[Written]:
    """Yields a layer with many weights, in the kinds for which it needs this version."""
    for op in _SHAPES:
        since, stem = {kind: kind.version([op]) for kind in KINDS}, f"{op.lower()}_rerun_near_twins"
        for choice in choices(stem, since, float_and_quantized, version, exhaustive):
            yield Written(choice, [op], partial(_layer, op))


def _layer(op: str, net: Network) -> list[Tensor]:
    x = net.input(_SHAPES[op])
    return [net(op, x, net.constant(x.shape) if op == "ADD" else None)]


def near_twins(draft: Case) -> list[Case]:
    """Returns the draft of one layer, and others that each differ from it in one operand.

    A few weights differ, in the middle or at the end; or the bias, the activation or the output's
    scale. So neither a model's outline nor the start of its constants tells them apart.
    """
    (node,) = validate_model(draft.model).nodes
    indexes = {param.name: index for param, index in node.bound()}
    weights, output = node.inputs[1], node.outputs[0]
    starts = weights.size // 2 + _CHANGED_VALUES, weights.size - _CHANGED_VALUES
    changes = [(weights.index, _with_run_reversed(weights, start)) for start in starts]
    if "bias" in indexes:
        changes.append((indexes["bias"], _with_run_reversed(node["bias"], 0)))
    clamp = np.int32(FusedActivationFunc.RELU).tobytes()
    activation = indexes["activation"]
    changes.append((activation, replace(draft.model.operands[activation], value=clamp)))
    if output.is_quantized:
        changes.append((output.index, replace(output.operand, scale=2 * output.scale)))
    return [draft, *(_with_operand(draft, *change) for change in changes)]


def _with_run_reversed(tensor: Tensor, start: int) -> Operand:
    values, run = tensor.data.flatten(), slice(start, start + _CHANGED_VALUES)
    values[run] = values[run][::-1].copy()
    return replace(tensor.operand, value=values.tobytes())


def _with_operand(draft: Case, index: int, operand: Operand) -> Case:
    operands = (*draft.model.operands[:index], operand, *draft.model.operands[index + 1 :])
    return replace(draft, model=replace(draft.model, operands=operands))
