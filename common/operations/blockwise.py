"""Working on large tensors a block at a time.

That bounds a kernel's temporaries, and lets an execution stop between two blocks. Every function
here handles small tensors in one piece.
"""

import math
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import replace
from typing import Any, TypeAlias, TypeVar

import numpy as np
import numpy.typing as npt

from nnhal.common.model.budget import budgets
from nnhal.common.model.graph import Array, ChannelQuant, Shape
from nnhal.common.model.tensor import Tensor

# The values in a block. A kernel may spend up to 128 bytes of temporaries on each.
BLOCK = 1 << 17
# The weight of a value in work that takes few bytes for each, and is faster in larger blocks.
LIGHT = 1 / 4
# A block has at least this many lines, since a narrow strip of a tensor is slow to read.
_FEWEST_LINES = 256

Block: TypeAlias = tuple[slice, ...]
_T = TypeVar("_T")
_Operand = TypeVar("_Operand", Array, Tensor)


def check_stop() -> None:
    """Raises a HalError if the work should stop. A kernel calls it in any loop of its own."""
    budgets.get().check()


def stop_between(items: Iterable[_T]) -> Iterator[_T]:
    """Yields `items`, and checks for a stop before each but the first."""
    check = budgets.get().check
    for number, item in enumerate(items):
        if number:
            check()
        yield item


def fits(size: float) -> bool:
    """Returns whether `size` values make at most one block."""
    return size <= BLOCK


def room(weight: float = 1) -> int:
    """Returns how many items make a block, if each counts as `weight` values. That is 1 or more."""
    return max(1, int(BLOCK / weight))


def blocks(shape: Shape, weight: float = 1) -> Iterator[Block]:
    """Yields indexes that cut `shape` into blocks, in row-major order. Checks for a stop between.

    Each element counts as `weight` values.
    """
    left, axes = room(weight), []
    for extent in reversed(shape):
        step = max(1, min(extent, left))
        left //= step
        axes.append((extent, step, -(-extent // step)))
    for number in stop_between(range(math.prod(count for _, _, count in axes))):
        block, rest = [], number
        for extent, step, count in axes:
            rest, at = divmod(rest, count)
            block.append(slice(at * step, min(at * step + step, extent)))
        yield tuple(reversed(block))


def part(operand: _Operand, block: Block) -> _Operand:
    """Returns the part of an array or a tensor that broadcasts to `block`."""
    shape = operand.shape
    spans = zip(block[len(block) - len(shape) :], shape, strict=True)
    index = tuple(span if extent > 1 else slice(None) for span, extent in spans)
    if not isinstance(operand, Tensor):
        return operand[index]
    declared = operand.operand
    if quant := operand.channel_quant:
        scales = quant.scales[index[quant.channel_dim]]
        declared = replace(declared, channel_quant=ChannelQuant(scales, quant.channel_dim))
    shape = tuple(len(range(extent)[span]) for span, extent in zip(index, shape, strict=True))
    return Tensor(operand.index, declared, shape, operand.data[index] if operand.has_data else None)


def assign(target: Array, source: Array | float) -> None:
    """Does `target[...] = source`."""
    if target.size * LIGHT <= BLOCK:
        target[...] = source
        return
    source = np.asarray(source)
    for block in blocks(target.shape, LIGHT):
        target[block] = part(source, block)


def copied(values: Array, dtype: npt.DTypeLike | None = None) -> Array:
    """Returns a C-contiguous copy of `values`, converted to `dtype` if that is given."""
    result = np.empty(values.shape, dtype or values.dtype)
    assign(result, values)
    return result


def assembled(shape: Shape, compute: Callable[[Block], Array], weight: float = 1) -> Array:
    """Returns an array of which `compute` gives each block. Its axes follow those of `shape`.

    A block's values may have further axes, which are not cut.
    """
    parts = blocks(shape, weight)
    block = next(parts, None) or tuple(slice(0, extent) for extent in shape)
    values = compute(block)
    if values.shape[: len(shape)] == shape:
        return values
    result = np.empty((*shape, *values.shape[len(shape) :]), values.dtype)
    assign(result[block], values)
    del values
    for block in parts:
        assign(result[block], compute(block))
    return result


def mapped(function: Callable[..., Array], x: Array | Tensor, *others: Array | Tensor) -> Array:
    """Returns `function(x, *others)`, which is element-wise. The others broadcast to x."""
    if x.size <= BLOCK:
        return function(x, *others)
    operands: tuple[Any, ...] = (x, *others)
    return assembled(x.shape, lambda block: function(*(part(each, block) for each in operands)))


def real_of(x: Tensor) -> Array:
    """Returns `x.real`."""
    if x.data.dtype.kind == "f" and x.data.itemsize > 2:
        return x.data
    return mapped(lambda each: each.real, x)


def reduced(
    combine: np.ufunc,
    axes: tuple[int, ...],
    dtype: npt.DTypeLike | None,
    term: Callable[..., Array],
    x: Array | Tensor,
    *others: Array | Tensor,
) -> Array:
    """Reduces `mapped(term, x, *others)` in `dtype`, without holding all of it.

    `axes` are not negative, and stay with extent 1.
    """
    if x.size <= BLOCK:
        return np.asarray(combine.reduce(term(x, *others), axes, dtype, keepdims=True))
    operands: tuple[Any, ...] = (x, *others)
    result = None
    for block in blocks(x.shape):
        values = reduced(combine, axes, dtype, term, *(part(each, block) for each in operands))
        if result is None:
            result = np.empty(_with_units(x.shape, axes), values.dtype)
        target = part(result, block)
        is_first = not any(block[axis].start for axis in axes)
        target[...] = values if is_first else combine(target, values)
    assert result is not None
    return result


def by_lines(function: Callable[[Tensor], Array], x: Tensor, axes: Collection[int]) -> Array:
    """Returns `function(x)`, which treats each line along `axes` by itself, and keeps the rank.

    It is given a block of lines at most, but those may be long.
    """
    if x.size <= BLOCK:
        return function(x)
    lines, result = _with_units(x.shape, axes), None
    for spans in blocks(lines, min(x.size // math.prod(lines), room(_FEWEST_LINES))):
        block = tuple(slice(None) if axis in axes else span for axis, span in enumerate(spans))
        values = function(part(x, block))
        if result is None:
            shape = tuple(values.shape[at] if at in axes else n for at, n in enumerate(lines))
            if values.shape == shape:
                return values
            result = np.empty(shape, values.dtype)
        assign(result[block], values)
        del values
    assert result is not None
    return result


def _with_units(shape: Shape, axes: Collection[int]) -> Shape:
    return tuple(1 if axis in axes else extent for axis, extent in enumerate(shape))
