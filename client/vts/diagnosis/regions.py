"""The parts of an output to which an error can be confined, such as its last column."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np

from nnhal.client.vts.diagnosis.errors import IMAGE_AXES, Errors
from nnhal.common.model.graph import Array

# Marks some of an axis's positions. It gets them all, and their number.
_Along: TypeAlias = Callable[[Array, int], Array]
_LANES = (2, 4, 8, 16, 32)


class Claim(NamedTuple):
    """A sentence about wrong outputs. `support` gives the bits by which one bears it out.

    That is 0 for an output of which it says nothing, and None for one that refutes it.
    """

    sentence: str
    support: Callable[[Errors], float | None]


def region_claims(sample: Errors) -> Iterator[Claim]:
    """Yields each region that is worth testing, given one wrong output."""
    for name, axis in sample.axes.items():
        first = int(np.nonzero(sample.wrong)[axis].min())
        one, many = (name, f"{name}{'es' if name == 'batch' else 's'}")
        if name not in IMAGE_AXES:
            one, many = f"position on the {name}", f"positions on the {name}"
        for words, along in _parts(one, many, first):
            yield _claim(words, partial(_on_axes, {name: along}))
    if "row" in sample.axes:
        ends: dict[str, _Along] = {
            "first": lambda at, count: at == 0,
            "last": lambda at, count: at == count - 1,
        }
        for rows, on_rows in ends.items():
            for columns, on_columns in ends.items():
                words = f"the {rows} row and the {columns} column are"
                yield _claim(words, partial(_on_axes, {"row": on_rows, "column": on_columns}))
        for width in (1, 2, 3):
            words = "the border is" if width == 1 else f"a border {width} wide is"
            edge = partial(_border, width)
            yield _claim(words, partial(_on_axes, {"row": edge, "column": edge}))
    start = 1 << max(int(sample.wrong.argmax()).bit_length() - 1, 0)
    flat: dict[str, _Along] = {
        "the last value is": lambda at, count: at == count - 1,
        "the first value is": lambda at, count: at == 0,
        "the second half of the output is": lambda at, count: at >= count // 2,
        f"the values from index {start} on are": lambda at, count: at >= start,
    }
    flat |= {f"the values after the last whole {n} are": partial(_tail, n) for n in _LANES[1:]}
    for words, along in flat.items():
        yield _claim(words, partial(_on_values, along))


def _parts(one: str, many: str, first: int) -> Iterator[tuple[str, _Along]]:
    yield f"the last {one} is", lambda at, count: at == count - 1
    yield f"the first {one} is", lambda at, count: at == 0
    yield f"the first and the last {one} are", partial(_border, 1)
    for lanes in _LANES:
        yield f"the {many} after the last whole {lanes} are", partial(_tail, lanes)
    for length in (2, 3, 4):
        yield f"the last {length} {many} are", partial(_last, length)
    yield f"the {many} with an odd index are", lambda at, count: at % 2 == 1
    yield f"the {many} with an even index are", lambda at, count: at % 2 == 0
    if start := 1 << first.bit_length() >> 1:
        yield f"the {many} from index {start} on are", lambda at, count: at >= start


def _last(length: int, at: Array, count: int) -> Array:
    return at >= count - length


def _tail(lanes: int, at: Array, count: int) -> Array:
    return at >= count - count % lanes


def _border(width: int, at: Array, count: int) -> Array:
    return (at < width) | (at >= count - width)


def _on_axes(parts: dict[str, _Along], errors: Errors) -> Array:
    """Marks the values that lie in any of the parts. An axis that is lacking has one position."""
    marked, rank = np.zeros((), bool), errors.wrong.ndim
    for name, along in parts.items():
        axis = errors.axes.get(name)
        count = 1 if axis is None else errors.wrong.shape[axis]
        shape = [count if each == axis else 1 for each in range(rank)]
        marked = marked | along(np.arange(count), count).reshape(shape)
    return marked


def _on_values(along: _Along, errors: Errors) -> Array:
    return along(np.arange(errors.wrong.size), errors.wrong.size).reshape(errors.wrong.shape)


def _claim(words: str, region: Callable[[Errors], Array]) -> Claim:
    def support(errors: Errors) -> float | None:
        marked = region(errors)
        if (errors.wrong & ~marked).any():
            return None
        # Neighbouring errors are not independent, so many count for less than their number.
        return -math.log2(marked.mean()) * math.sqrt(errors.count)

    return Claim(f"Only {words} wrong.", support)
