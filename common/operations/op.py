"""How an operation is defined: variants, a shape rule and a kernel, in one class."""

import functools
import inspect
import itertools
from collections.abc import Callable, Mapping, Sequence
from enum import Enum, auto
from typing import Any, ClassVar

from nnhal.common.model.graph import AnyOperationType, Array, Shape
from nnhal.common.model.operation_type import OperationType
from nnhal.common.model.tensor import Tensor
from nnhal.common.operations.cost import Cost, Cut
from nnhal.common.operations.error_bound import UNDECLARED, ErrorBound
from nnhal.common.operations.properties import Sweep, Unswept
from nnhal.common.operations.signature import Form, Gate, Types, Variant, forms, tensor


class Op:
    """The definition of an operation. Subclass it with `code=`; it is never instantiated.

    `check`, `shape`, `pack`, `kernel` and `cost` are static or class methods. Each names the inputs
    and outputs that it wants as its parameters, and `**rest` collects the other inputs.

    check   Optional. Rules on scales and other metadata that make a model invalid. Those that
            another device need not apply at once go in `late_check` instead.
    shape   Checks shapes and parameters, and returns the output's shape, or a list with one for
            each output. An extent that depends on the data is None.
    pack    Optional. Work that need not be repeated, such as reordering weights. The kernel gets
            the result as `packed`. It runs at preparation if all that it reads is known by then.
    kernel  Returns the output's values, or a list with one array for each output. A float result
            is rounded to the output's float type; any other must have the output's dtype.
            If it has a parameter `out=None`, and no operand has that name, it may be given the
            array in which a large float32 output is wanted. Computing into that saves a copy.
            On large tensors it has a `cut`, or works in blocks itself (see blockwise.py). Beside
            its results it may hold a float32 copy of a float or quantized output. A result may be
            a view of an input, but only of all of it.
    cost    Optional. Returns the Cost of an operation whose work outgrows its tensors, or whose
            kernel needs more than that memory. It is called after `shape`.
    """

    code: ClassVar[AnyOperationType]
    name: ClassVar[str]

    inputs: ClassVar[Sequence[Form]]
    outputs: ClassVar[Sequence[Form]] = forms(tensor("output"))
    types: ClassVar[Sequence[Types]]
    gates: ClassVar[Sequence[Gate]] = ()
    # The operands whose rank a device must check with the model, beside those with a `max_rank`.
    early_ranks: ClassVar[Sequence[str]] = ()
    # Whether inputs may be zero-sized. The kernel is not called if every output is, too.
    zero_sized: ClassVar[bool] = False
    # The properties whose values the `sweep` suite combines.
    sweep: ClassVar[Sweep | Unswept] = Unswept("its definition declares no properties")
    error_bound: ClassVar[ErrorBound] = UNDECLARED
    cut: ClassVar[Cut | None] = None

    check: ClassVar[Callable[..., None] | None] = None
    late_check: ClassVar[Callable[..., None] | None] = None
    shape: ClassVar[Callable[..., Any]]
    pack: ClassVar[Callable[..., Any] | None] = None
    kernel: ClassVar[Callable[..., Any]]
    cost: ClassVar[Callable[..., Cost] | None] = None

    def __init_subclass__(cls, code: AnyOperationType | None = None) -> None:
        if code is None:  # A base that several operations share.
            return
        cls.code = code
        if "name" not in vars(cls):
            cls.name = code.name
        if isinstance(code, OperationType):
            if code in BASE_OPERATIONS:
                raise TypeError(f"{code.name} is already defined by {BASE_OPERATIONS[code]}")
            BASE_OPERATIONS[code] = cls

    @classmethod
    @functools.cache
    def variants(cls) -> tuple[Variant, ...]:
        """Returns every legal combination of operand lists and types, oldest first."""
        combinations = itertools.product(cls.inputs, cls.outputs, cls.types)
        found = [Variant(i, o, row.since, types) for i, o, row in combinations for types in row]
        return tuple(sorted(found, key=lambda variant: variant.since))


# Filled by importing nnhal.common.operations, which is where to get it from.
BASE_OPERATIONS: dict[OperationType, type[Op]] = {}


class Aspect(Enum):
    """What a rule is about. TYPE includes quantization, and VALUE is anything else."""

    TYPE = auto()
    RANK = auto()
    SHAPE = auto()
    VALUE = auto()


class RuleViolation(Exception):
    """A parameter breaks a rule of its operation. The caller adds which operation."""

    def __init__(self, param: str, fact: str, aspect: Aspect = Aspect.VALUE) -> None:
        super().__init__(f"{param} {fact}")
        self.param = param
        self.fact = fact
        self.aspect = aspect


def require(condition: object, param: str, fact: str, aspect: Aspect = Aspect.VALUE) -> None:
    """States a rule. `fact` follows the parameter's name: "is 0, must be positive"."""
    if not condition:
        raise RuleViolation(param, fact, aspect)


def require_shape(param: str, actual: Tensor | None, expected: Shape) -> None:
    """Requires a tensor, unless it is omitted, to have exactly this shape."""
    if actual is not None and actual.shape != expected:
        raise RuleViolation(
            param, f"has shape {list(actual.shape)}, must be {list(expected)}", Aspect.SHAPE
        )


def require_indexes(indexes: Array, extent: int, param: str) -> None:
    """Requires every index to be a position on an axis of `extent`. None may be negative."""
    for index in (int(indexes.min()), int(indexes.max())):
        require(0 <= index < extent, param, f"holds {index}, must be in [0, {extent})")


def require_axis(axis: int, rank: int, param: str = "axis") -> int:
    """Requires an axis to exist, and returns it counted from the front."""
    require(-rank <= axis < rank, param, f"is {axis}, must be in [{-rank}, {rank})")
    return axis % rank


@functools.cache
def parameters_of(function: Callable[..., Any]) -> tuple[Mapping[str, bool], bool]:
    """Returns whether each parameter of a rule or kernel has a default, and if it has `**rest`."""
    parameters = inspect.signature(function).parameters.values()
    named = {p.name: p.default is not p.empty for p in parameters if p.kind is not p.VAR_KEYWORD}
    return named, len(named) < len(parameters)
