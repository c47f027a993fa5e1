"""How an operation declares its operands, their types, and the HAL version of each variant."""

import functools
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import EnumType
from typing import Any, Final, Protocol

import numpy as np

from nnhal.common.model.enums import OperandType, Version
from nnhal.common.model.graph import AnyOperandType, Array
from nnhal.common.model.tensor import Tensor
from nnhal.common.operations.aliases import INT32, V1_0
from nnhal.common.operations.quant import Quant

NO_DEFAULT: Final[Any] = object()
# Stands in for a type variable where each operand has its own type, which the Op's `check` tests.
ANY: Final = "any"


@dataclass(frozen=True)
class Param:
    """One named input or output. A string `type` is a variable that `Types` rows fill in."""

    name: str
    type: AnyOperandType | str
    is_tensor: bool
    ranks: Sequence[int] | None = None
    omittable: bool = False
    many: bool | str = False
    quant: Quant | None = None
    default: Any = NO_DEFAULT
    minimum: float | None = None
    choices: EnumType | None = None
    unspecified: bool = False
    or_none: bool = False

    @functools.cached_property
    def is_subgraph(self) -> bool:
        return self.type is OperandType.SUBGRAPH

    @property
    def has_max_rank(self) -> bool:
        """Whether `ranks` is only an upper limit."""
        return isinstance(self.ranks, range) and self.ranks.start == 1

    @functools.cached_property
    def members(self) -> dict[int, str]:
        """The names of the legal values of a parameter with `choices`."""
        members: Mapping[str, int] = self.choices.__members__ if self.choices else {}
        return {int(code): name for name, code in members.items()}


def tensor(
    name: str,
    type: AnyOperandType | str = "T",
    *,
    rank: int | Sequence[int] | None = None,
    max_rank: int | None = None,
    omittable: bool = False,
    many: bool | str = False,
    quant: Quant | None = None,
    unspecified: bool = False,
) -> Param:
    """Declares a tensor operand, which shape rules and kernels get as a Tensor.

    An `omittable` one is None when omitted. `many` stands for one or more, given as a list; on an
    output it is the name of the scalar that says how many. An `unspecified` output is scratch
    space, whose values mean nothing.
    """
    ranks = (rank,) if isinstance(rank, int) else rank
    if max_rank is not None:
        ranks = range(1, max_rank + 1)
    default = None if omittable else NO_DEFAULT
    return Param(name, type, True, ranks, omittable, many, quant, default, unspecified=unspecified)


def scalar(
    name: str,
    type: AnyOperandType | str = INT32,
    *,
    default: Any = NO_DEFAULT,
    minimum: float | None = None,
    choices: EnumType | None = None,
) -> Param:
    """Declares a scalar operand, which shape rules and kernels get as an int, float or bool.

    `default` is what the builder fills in. Within `optional`, it is also the value when absent.
    """
    return Param(name, type, False, default=default, minimum=minimum, choices=choices)


class Subgraph(Protocol):
    """Another graph of the model, as a rule sees it."""

    @property
    def inputs(self) -> list[Tensor]: ...

    @property
    def outputs(self) -> list[Tensor]: ...


class RunnableSubgraph(Protocol):
    """Another graph of the model, as a kernel gets it. `node` is the operation that runs it."""

    @property
    def node(self) -> object: ...

    def __call__(self, inputs: Sequence[Array]) -> list[Array]: ...


def subgraph(name: str) -> Param:
    """Declares a graph of the model: a Subgraph for rules, and a RunnableSubgraph for kernels."""
    return Param(name, OperandType.SUBGRAPH, False)


def passed(name: str, *, or_none: bool = False) -> Param:
    """Declares a list of operands of any types, which go to or come from a subgraph."""
    return Param(name, ANY, True, many=True, or_none=or_none)


@dataclass(frozen=True)
class _Either:
    branches: tuple[tuple[Version, tuple[Param, ...]], ...]


@dataclass(frozen=True)
class _Optional:
    since: Version
    params: tuple[Param, ...]


def either(*branches: tuple[Version, tuple[Param, ...]]) -> _Either:
    """Declares alternative groups of operands, each with its first version. The rest are None."""
    return _Either(branches)


def optional(since: Version, *params: Param) -> _Optional:
    """Declares trailing operands that come together, and only after all earlier optional ones."""
    return _Optional(since, params)


@dataclass(frozen=True)
class Form:
    """One legal list of inputs, or of outputs.

    `absent` has the value of each parameter that only other forms list. `shorter` is this form
    without its last optional group.
    """

    since: Version
    params: tuple[Param, ...]
    absent: Mapping[str, Any]
    shorter: "Form | None" = None

    def spread(self, count: int) -> tuple[Param, ...] | None:
        """Returns the parameter for each of `count` operands, or None if that count is illegal."""
        extra = count - len(self.params)
        if extra == 0:
            return self.params
        fewest = -1 if any(param.or_none for param in self.params) else 0
        if extra < fewest or not any(param.many for param in self.params):
            return None
        return tuple(p for p in self.params for _ in range(1 + extra if p.many else 1))


def forms(*parts: Param | _Either | _Optional) -> tuple[Form, ...]:
    """Returns every operand list that `parts` allow, in the HAL's order, shortest first."""
    groups = [part for part in parts if isinstance(part, _Optional)]
    choices = [
        part.branches if isinstance(part, _Either) else ((V1_0, (part,)),)
        for part in parts
        if not isinstance(part, _Optional)
    ]
    unset: dict[str, Any] = {p.name: None for c in choices for _, run in c for p in run}
    unset |= {p.name: None if p.is_tensor else p.default for g in groups for p in g.params}

    def form(since: Version, params: tuple[Param, ...], shorter: Form | None) -> Form:
        listed = {param.name for param in params}
        return Form(since, params, {k: v for k, v in unset.items() if k not in listed}, shorter)

    result = []
    for chosen in itertools.product(*choices):
        required = tuple(param for _, run in chosen for param in run)
        result.append(form(max(since for since, _ in chosen), required, None))
        for group in groups:
            last = result[-1]
            result.append(form(max(last.since, group.since), last.params + group.params, last))
    return tuple(result)


class Types:
    """Types that may fill an operation's variables from `since` on. Tuples are alternatives."""

    def __init__(
        self, since: Version, **variables: AnyOperandType | tuple[AnyOperandType, ...]
    ) -> None:
        self.since = since
        self.variables = {
            name: types if isinstance(types, tuple) else (types,)
            for name, types in variables.items()
        }

    def __iter__(self) -> Iterator[dict[str, AnyOperandType]]:
        for types in itertools.product(*self.variables.values()):
            yield dict(zip(self.variables, types, strict=True))


@dataclass(frozen=True)
class Gate:
    """A use that needs version `since` for a reason other than types and operand counts.

    `applies` takes tensors by name, like a shape rule. `feature` completes "... needs HAL 1.2".
    """

    since: Version
    feature: str
    applies: Callable[..., bool]


@dataclass(frozen=True, eq=False)
class Variant:
    """One input form, one output form, and one choice of types."""

    inputs: Form
    outputs: Form
    types_since: Version
    variables: Mapping[str, AnyOperandType] = field(default_factory=dict)

    @property
    def since(self) -> Version:
        return max(self.inputs.since, self.outputs.since, self.types_since)

    def type_of(self, param: Param) -> AnyOperandType:
        """Returns a parameter's type in this variant. Raises KeyError if it is ANY."""
        return self.variables[param.type] if isinstance(param.type, str) else param.type


def is_default(param: Param, value: object, dtype: np.dtype[Any]) -> bool:
    """Returns whether a scalar's `value`, stored as `dtype`, equals the parameter's default."""
    return param.default is not NO_DEFAULT and bool(dtype.type(param.default) == value)
