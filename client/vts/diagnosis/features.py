"""What a condition can be about: the sweep's properties of an operation, and its raw operands."""

import functools
import itertools
from collections.abc import Iterator, Mapping, Sequence
from enum import IntEnum
from typing import NamedTuple, TypeAlias

import numpy as np

from nnhal.client.cases.bounds.estimate import Estimate
from nnhal.client.cases.bounds.step import Step
from nnhal.client.vts.sweep import values_of
from nnhal.common.model.enums import OperandLifeTime, Version
from nnhal.common.model.tensor import Tensor
from nnhal.common.operations.aliases import I32
from nnhal.common.operations.error_bound import Formula
from nnhal.common.operations.layout import NCHW, nhwc_shape
from nnhal.common.operations.properties import Value
from nnhal.common.validation.valid_model import Node


class Source(IntEnum):
    """Where a feature comes from. The value is its cost in bits, so plainer ones are preferred."""

    TYPE = 3
    PROPERTY = 4
    CALL = 5
    NAMED = 6
    OPERAND = 7
    RELATION = 8
    DATA = 9


class Feature(NamedTuple):
    """Something that two executions can differ in. A relation compares `name` with `other`."""

    name: str
    source: Source
    other: str = ""


Features: TypeAlias = Mapping[Feature, Value]
_Found: TypeAlias = Iterator[tuple[Feature, Value]]
TENSOR_TYPE = Feature("the type", Source.TYPE)
OPERATION = Feature("the operation's type", Source.TYPE)
MODE = Feature("the mode", Source.CALL)
INTERFACE = Feature("the interface", Source.CALL)
_FROM_THE_END = ("last", "second last", "third last", "fourth last")
# Beyond these, an operation's tensors are compared only with its first input and output.
_COMPARED_TENSORS = 5


def features_of(node: Node, tensors: Sequence[Tensor], relaxed: bool) -> dict[Feature, Value]:
    """Returns the features of an operation. `tensors` has the values of an execution."""
    found = {Feature(n, Source.PROPERTY): v for n, v in values_of(node, relaxed, tensors).items()}
    scalars: dict[str, Value] = {}
    operands: dict[str, Tensor] = {}
    for param, index in node.bound():
        tensor, name = tensors[index], param.name
        if not tensor.has_data or param.unspecified or param.is_subgraph or name in operands:
            continue
        lifetime = tensor.operand.lifetime
        if index in node.operation.inputs:
            kind = "a constant" if lifetime.is_constant else "not a constant"
            found[Feature(name, Source.RELATION)] = kind
        if not tensor.type.is_tensor:
            scalars[name] = found[Feature(name, Source.NAMED)] = tensor.data.item() + 0
            continue
        operands[name] = tensor
        found.update(_of_tensor(name, tensor, is_list=param.type is I32))
    found.update(_of_types(node, tensors, relaxed))
    found.update(_of_steps(node, tensors))
    found.update(_of_images(node, tensors, operands))
    found.update(_of_pair(operands))
    found.update(_of_wiring(node, tensors))
    found.update(_relations(operands, scalars))
    return found


def _of_types(node: Node, tensors: Sequence[Tensor], relaxed: bool) -> _Found:
    output = tensors[node.operation.outputs[0]].type
    yield OPERATION, node.op.name
    yield TENSOR_TYPE, node.variant.variables.get("T", output).name
    yield Feature("the output's type", Source.CALL), output.name
    yield Feature("the model", Source.NAMED), "relaxed" if relaxed else "not relaxed"


def _of_steps(node: Node, tensors: Sequence[Tensor]) -> _Found:
    """Yields the sizes that fixed-point arithmetic with too few bits depends on."""
    inputs = [tensors[index] for index in node.operation.inputs]
    if scales := [t.scale for t in inputs if t.is_quantized and not t.channel_quant]:
        yield Feature("the scale of the finest input", Source.DATA), min(scales)
    output = tensors[node.operation.outputs[0]]
    if output.is_quantized and output.size and isinstance(node.op.error_bound, Formula):
        estimates = {each.index: Estimate.of(each) for each in inputs if each.type.is_tensor}
        with np.errstate(all="ignore"):
            (exact,) = Step(node, list(tensors), estimates, False, Version.V1_0).evaluate()
        if np.isfinite(steps := float(np.abs(exact).max() / output.scale)):
            yield Feature("the largest unclamped result in steps", Source.DATA), steps


def _of_pair(operands: Mapping[str, Tensor]) -> _Found:
    """Yields what holds for either operand, since a driver may swap them to put a constant last."""
    if operands.keys() == {"x", "y", "output"}:
        constants = [each for each in operands.values() if each.operand.lifetime.is_constant]
        yield Feature("the number of constant operands", Source.NAMED), len(constants)
        for each in constants[:1]:
            yield _amount("rank", "the constant operand"), each.rank
            yield _amount("size", "the constant operand"), each.size
            yield (
                _relation("size", "the constant operand", "size", "output"),
                _order(each.size, operands["output"].size),
            )


def _of_wiring(node: Node, tensors: Sequence[Tensor]) -> _Found:
    yield Feature("the number of inputs", Source.OPERAND), len(node.operation.inputs)
    yield Feature("the number of outputs", Source.OPERAND), len(node.operation.outputs)
    used = [tensors[index].operand for _, index in node.bound() if tensors[index].type.is_tensor]
    is_open = any(
        not all(each.dimensions or [0]) and each.lifetime is not OperandLifeTime.NO_VALUE
        for each in used
    )
    yield Feature("a shape", Source.NAMED), "left unspecified" if is_open else "never unspecified"


def _of_images(node: Node, tensors: Sequence[Tensor], operands: Mapping[str, Tensor]) -> _Found:
    if not is_on_images(node):
        return
    for name, owner in (("x", "the input's"), ("output", "the output's")):
        if name in operands and operands[name].rank == 4:
            shape = nhwc_shape(operands[name].shape, node.argument(NCHW.name, tensors))
            for axis, extent in zip(("height", "width", "depth"), shape[1:], strict=True):
                yield Feature(f"{owner} {axis}", Source.NAMED), extent


def is_on_images(node: Node) -> bool:
    """Returns whether the operation's tensors have a layout, NHWC or NCHW."""
    return NCHW in node.op.inputs[-1].params


def _of_tensor(name: str, tensor: Tensor, is_list: bool) -> _Found:
    for what, amount in _amounts(tensor).items():
        yield _amount(what, name), amount
    if not tensor.size or tensor.dtype.kind not in "fiu":
        return
    if is_list:
        yield Feature(f"the least of {name}", Source.OPERAND), int(tensor.data.min())
        yield Feature(f"the greatest of {name}", Source.OPERAND), int(tensor.data.max())
        return
    low, high = float(tensor.real.min()), float(tensor.real.max())
    if np.isfinite([low, high]).all():
        yield Feature(f"the largest magnitude in {name}", Source.DATA), max(-low, high)
    sign = "partly negative" if low < 0 else "nowhere negative"
    yield Feature(name, Source.DATA), sign
    if tensor.is_quantized and tensor.operand.lifetime.is_computed:
        limits = np.iinfo(tensor.dtype)
        is_reached = tensor.data.min() == limits.min or tensor.data.max() == limits.max
        yield (
            Feature(f"a limit of {name}'s range", Source.DATA),
            ("not reached", "reached")[bool(is_reached)],
        )


def _amounts(tensor: Tensor) -> dict[str, int]:
    shape = tensor.shape
    amounts = {"rank": len(shape), "size": tensor.size}
    amounts |= {f"{at} extent": n for at, n in zip(_FROM_THE_END, shape[::-1], strict=False)}
    if shape:
        amounts["first extent"] = shape[0]
    if tensor.is_quantized and not tensor.channel_quant:
        amounts["zero point"] = tensor.zero_point
    return amounts


@functools.cache
def _amount(what: str, name: str) -> Feature:
    return Feature(f"the {what} of {name}", Source.OPERAND)


@functools.cache
def _relation(what: str, name: str, other_what: str, other_name: str) -> Feature:
    return Feature(_amount(what, name).name, Source.RELATION, _amount(other_what, other_name).name)


def _relations(operands: Mapping[str, Tensor], scalars: Mapping[str, Value]) -> _Found:
    """Compares like things: two extents of a tensor, two tensors, or two strides."""
    amounts = {name: _amounts(tensor) for name, tensor in operands.items()}
    names = list(amounts)
    for name, own in amounts.items():
        for one, two in itertools.combinations([n for n in own if n.endswith("extent")], 2):
            yield _relation(one, name, two, name), _order(own[one], own[two])
    for left, right in itertools.combinations(names, 2):
        if len(names) <= _COMPARED_TENSORS or left == names[0] or right == "output":
            for what, amount in amounts[left].items():
                if what in amounts[right]:
                    yield _relation(what, left, what, right), _order(amount, amounts[right][what])
    for name in names[1:]:
        if (unit := operands[names[0]].scale) and operands[name].scale:
            ratio = Feature(f"the scale of {name} over that of {names[0]}", Source.RELATION)
            yield ratio, operands[name].scale / unit
    for left, right in itertools.combinations(scalars, 2):
        if set(left.split("_")) & set(right.split("_")):
            yield Feature(left, Source.RELATION, right), _order(scalars[left], scalars[right])


def _order(left: Value, right: Value) -> str:
    return (
        "equal to"
        if left == right
        else "less than"
        if float(left) < float(right)
        else "greater than"
    )
