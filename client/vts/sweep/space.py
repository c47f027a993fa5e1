"""All properties of an operation: those that it declares, and those that its signature implies."""

import functools
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar, cast

from nnhal.client.vts.sweep.constraints import Constraint, constraints_of
from nnhal.common.model.enums import Version
from nnhal.common.model.graph import AnyOperandType
from nnhal.common.operations.aliases import BOOL, F32
from nnhal.common.operations.error_bound import Bound
from nnhal.common.operations.layout import NCHW
from nnhal.common.operations.op import Op
from nnhal.common.operations.properties import Operands, Property, Rule, Sweep, Value
from nnhal.common.operations.signature import Param, Variant
from nnhal.common.operations.sweeps.basic import SATURATION, ZERO_POINT, first, quantization_of

_RELAXED_SINCE = Version.V1_1
# Most operations stop at this rank, and so do most drivers.
_USUAL_RANK = 4
_NO_ARITHMETIC = (Bound.SELECTION, Bound.PADDING, Bound.CLAMP, Bound.COMPARISON)
_Function = TypeVar("_Function", bound=Callable[..., Any])


def cached(function: _Function) -> _Function:
    """Applies `functools.cache`, but keeps the signature: mypy takes no class for Hashable."""
    return cast(_Function, functools.cache(function))


@dataclass(frozen=True)
class Typing:
    """One value of the property `type`: a choice of types, and the first version that has it."""

    variant: Variant
    relaxed: bool
    since: Version


@dataclass(frozen=True)
class Space:
    """An operation's properties by name, and which of their values may go together.

    `scalar_lifetimes` names the properties that say whether a scalar is a constant.
    """

    properties: Mapping[str, Property]
    constraints: Sequence[Constraint]
    scalar_lifetimes: Collection[str]

    def allows(self, values: Mapping[str, Value]) -> bool:
        """Returns whether `values` obey the rules, and are for just the properties that apply."""
        return all(
            holds(**{name: values.get(name) for name in names}) for names, holds in self.constraints
        )


@cached
def typings_of(op: type[Op]) -> Mapping[Value, Typing]:
    """Returns the operation's choices of types, under names such as quant8_per_channel."""
    typings: dict[Value, Typing] = {}
    for variant in op.variants():
        name, since = _type_name(op, variant.variables), max(variant.since, op.code.since)
        typings.setdefault(name, Typing(variant, False, since))
        if variant.variables["T"] is F32:
            relaxed = Typing(variant, True, max(since, _RELAXED_SINCE))
            typings.setdefault(name.replace("float32", "relaxed"), relaxed)
    return typings


def _type_name(op: type[Op], types: Mapping[str, AnyOperandType]) -> str:
    """Names the main type, and each other type that does not follow from it."""

    def short(kind: AnyOperandType) -> str:
        return re.sub("TENSOR_|_ASYMM", "", kind.name).lower()

    name = short(types["T"])
    alike = [row for rows in op.types for row in rows if row["T"] is types["T"]]
    for variable, kind in types.items():
        if any(other[variable] is not kind for other in alike):
            if variable == op.outputs[0].params[0].type:
                name += f"_to_{short(kind)}"
            elif kind is not types["T"]:
                name += "_" + short(kind).removeprefix("quant8_symm_")
    return name


@cached
def params_of(op: type[Op]) -> Mapping[str, Param]:
    """Returns the inputs of all the operation's forms, by name."""
    return {param.name: param for form in op.inputs for param in form.params}


@cached
def lifetime_name(operand: str) -> str:
    """Returns the property that says whether an operand is a constant. Like operands share one."""
    for pattern, stem in (
        (r"output_shape|padding_.*", "padding"),
        (r"output_(width|height)|(width|height)_scale", "size"),
        (r"(.*)_(?:width|height)", r"\1"),
        (r"(?:width|height)_(.*)", r"\1"),
        (r".*(weights|bias|state|mask|clip).*", r"\1"),
    ):
        if found := re.fullmatch(pattern, operand):
            return found.expand(stem) + "_as"
    return f"{operand}_as"


@cached
def space_of(op: type[Op]) -> Space:
    """Returns all properties and rules of an operation that has a sweep."""
    return _space(op, typings_of(op))


def spaces_by_version(op: type[Op]) -> list[Space]:
    """Splits the space into that of the types up to HAL 1.3, and one for each later version.

    Each gets rows of its own, so a new type changes no row that an older version's test id names.
    """
    groups: dict[Version, dict[Value, Typing]] = {}
    for name, typing in typings_of(op).items():
        groups.setdefault(max(typing.since, Version.V1_3), {})[name] = typing
    return [_space(op, typings) for typings in groups.values()]


def _space(op: type[Op], typings: Mapping[Value, Typing]) -> Space:
    declared = op.sweep
    assert isinstance(declared, Sweep), op.name
    types = Property("type", None, tuple(typings), since={n: t.since for n, t in typings.items()})
    # Such an operation has next to nothing to relax, unless an index is too long for float16.
    if (
        op.error_bound in _NO_ARITHMETIC
        and not declared.depth
        and "length" not in declared.properties
    ):
        types = types.mainly(*(name for name, each in typings.items() if not each.relaxed))
    properties = {"type": types, **declared.properties}
    if not any("quant" in str(name) for name in typings):
        for each in _quantization(op, typings_of(op)):
            properties.pop(each.name, None)
    for each in (*_structure(op), *_quantization(op, typings), *_lifetimes(op)):
        if each.name not in declared.without:
            # A declared property takes what it leaves open from the derived one.
            own = properties.get(each.name, each)
            properties[each.name] = replace(
                own, read=own.read or each.read, when=own.when or each.when
            )
    if all("bool" in str(name) for name in typings):
        properties.pop("values", None)
    if "output_quantization" in properties:
        properties[SATURATION.name] = SATURATION
    constraints = constraints_of(list(properties.values()), declared.rules)
    lifetimes = [name for name in properties if name.endswith("_as")]
    if "x_as" in lifetimes and len(lifetimes) > 1:
        # A model needs an input.
        other = next(name for name in lifetimes if name != "x_as")
        constraints.append((("x_as", other), lambda **values: "input" in values.values()))
    tensors = {lifetime_name(name) for name, param in params_of(op).items() if param.is_tensor}
    return Space(properties, constraints, set(lifetimes) - tensors)


def _since(op: type[Op], param: Param) -> Version:
    return min(form.since for form in op.inputs if param in form.params)


def _structure(op: type[Op]) -> Iterator[Property]:
    """Yields the rank, the layout, each enum and flag, and whether defaults are stated."""
    params = params_of(op)
    if "x" in params and len(ranks := params["x"].ranks or range(1, _USUAL_RANK + 2)) > 1:
        usual = tuple(rank for rank in ranks if rank <= _USUAL_RANK)
        rare = tuple(ranks[len(usual) :])
        yield Property(
            "rank",
            lambda given: first(given["x"]).rank,
            usual,
            rare=rare,
            class_of=lambda rank: rank == 2,
        )
    for param in params.values():
        if param.choices:
            yield _named_codes(param.name, param.name, param.members)
        elif param is NCHW:
            layout = _named_codes("layout", param.name, {0: "NHWC", 1: "NCHW"})
            yield layout.plain("NHWC", _since(op, param))
        elif param.type is BOOL:
            flag = _named_codes(param.name, param.name, {0: "false", 1: "true"})
            yield flag if param in op.inputs[0].params else flag.plain("false", _since(op, param))
    if trailing := [form.since for form in op.inputs if form.shorter]:
        stated: dict[Value, Version] = {"stated": max(trailing)}
        yield Property("trailing_defaults", None, ("left out",), rare=("stated",), since=stated)


def _named_codes(name: str, operand: str, names: Mapping[int, str]) -> Property:
    values = tuple(names.values())
    return Property(
        name, lambda given: names.get(given[operand]), values, class_of=lambda v: v == values[0]
    )


def _quantization(op: type[Op], typings: Mapping[Value, Typing]) -> Iterator[Property]:
    """Yields a property for each operand whose scale and zeroPoint the model may choose."""
    for param in (*params_of(op).values(), *op.outputs[0].params):
        names = {name for name, t in typings.items() if "ASYMM" in t.variant.type_of(param).name}
        if names and not param.quant:
            own = quantization_of(param.name).without_extremes()
            yield replace(ZERO_POINT if param.name == "x" else own, when=_is_one_of(names))


def _is_one_of(types: set[Value]) -> Rule:
    return lambda type: type in types


def _lifetimes(op: type[Op]) -> Iterator[Property]:
    groups: dict[str, list[Param]] = {}
    for param in params_of(op).values():
        groups.setdefault(lifetime_name(param.name), []).append(param)
    for name, params in groups.items():
        read = functools.partial(_lifetime, params)
        usual = ("constant", "omitted") if all(p.omittable for p in params) else ("constant",)
        if name == "x_as":
            yield Property(name, read, ("input",), rare=usual if len(groups) > 1 else ())
        elif name == "state_as":
            yield Property(name, read, ("input",), optional=usual)
        else:
            since: dict[Value, Version] = {"input": min(_since(op, param) for param in params)}
            yield Property(name, read, usual, rare=("input",), since=since)


def _lifetime(params: Sequence[Param], given: Operands) -> Value:
    found = {given.is_constant(param.name) for param in params}
    if False in found:
        return "input"
    return "omitted" if True not in found and params[0].omittable else "constant"
