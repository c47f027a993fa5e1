"""The terms that a fault may have about raw operands. They know nothing of the sweep."""

import itertools
from collections.abc import Callable, Iterator, Mapping

from nnhal.common.operations.properties import Value
from tools.mutants.fault import Term

_LANES = (2, 4, 8, 16)


def _named(facts: Mapping[str, Value], *kinds: str) -> list[str]:
    return [name for name in facts if name.partition(".")[2].startswith(kinds)]


def _remainders(facts: Mapping[str, Value]) -> Iterator[Term]:
    """Yields the tests by which code picks a vector path, a tail, or one case of a tail."""
    for name in _named(facts, "shape", "size"):
        yield from (Term(name, test, 0, lanes) for lanes in _LANES for test in ("=", "!="))
        yield from (Term(name, "=", rest, 4) for rest in (1, 2, 3))


def _thresholds(facts: Mapping[str, Value]) -> Iterator[Term]:
    """Yields the tests of whether an extent or a tensor exceeds a register, a tile or an index."""
    for name in _named(facts, "shape"):
        yield Term(name, "=", 1)
        yield from (Term(name, ">", 2**power) for power in range(9))
    for name in _named(facts, "size"):
        yield Term(name, "=", 1)
        yield from (Term(name, ">", 2**power) for power in range(4, 17, 2))
        yield from (Term(name, "<", lanes) for lanes in _LANES[1:])


def _parameters(facts: Mapping[str, Value]) -> Iterator[Term]:
    for name in _named(facts, "value", "least", "most", "rank", "count"):
        yield from (Term(name, "=", value) for value in range(-1, 5))
        yield from (Term(name, "<", value) for value in (0, 1))
        yield from (Term(name, ">", value) for value in (1, 2, 4))


def _relations(facts: Mapping[str, Value]) -> Iterator[Term]:
    """Yields comparisons of like things: of two extents, two zeroPoints or two strides."""
    for kind in ("shape", "size", "rank", "zero_point"):
        names = [n for n in _named(facts, kind) if n.split(".")[0] + ".least" not in facts]
        for left, right in itertools.combinations(names, 2):
            if set(left.split(".")) & set(right.split(".")):  # One operand, or one axis.
                yield from (Term(left, test, right) for test in "<=>")
    for left, right in itertools.combinations(_named(facts, "value"), 2):
        if set(left.split(".")[0].split("_")) & set(right.split(".")[0].split("_")):
            yield from (Term(left, test, right) for test in "<=>")


def _lifetimes(facts: Mapping[str, Value]) -> Iterator[Term]:
    yield from (Term(name, "=", value) for name in _named(facts, "is_constant") for value in (0, 1))


def _ranges(facts: Mapping[str, Value]) -> Iterator[Term]:
    """Yields the tests of quantization, and of the size of the values."""
    for name in _named(facts, "scale_ratio"):
        yield Term(name, "=", 1)
        yield from (Term(name, ">", ratio) for ratio in (1, 2, 16))
        yield from (Term(name, "<", 1 / ratio) for ratio in (1, 2, 16))
    for name in _named(facts, "zero_point"):
        yield from (Term(name, "=", 0), Term(name, "!=", 0), Term(name, "<", 0))
        yield Term(name, ">", 127)
    for name in _named(facts, "peak"):
        yield from (Term(name, ">", peak) for peak in (8, 256, 65504))
        yield Term(name, "<", 1)


# Each family yields terms about the operands that have these facts, whether they hold or not.
FAMILIES: tuple[Callable[[Mapping[str, Value]], Iterator[Term]], ...] = (
    _remainders,
    _thresholds,
    _parameters,
    _relations,
    _lifetimes,
    _ranges,
)
