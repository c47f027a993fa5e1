"""Matching a builder call's arguments to a variant of the operation, and converting them."""

import numbers
from collections.abc import Mapping, Sequence
from enum import Enum
from typing import Any

import numpy as np

from nnhal.client.builder.values import Value
from nnhal.client.library.arrays import as_stored
from nnhal.common.model.enums import OperandType, Version
from nnhal.common.model.graph import AnyOperandType, Array
from nnhal.common.operations.definitions import DEFINITIONS
from nnhal.common.operations.op import Aspect, Op, RuleViolation
from nnhal.common.operations.signature import NO_DEFAULT, Form, Param, Variant, is_default
from nnhal.common.support.spelling import suggestion
from nnhal.common.validation.binding import one_of

# MEAN's keep_dims, for one, is an INT32 where other operations have a BOOL. True serves for both.
_FLAGS = {
    param.name
    for op in DEFINITIONS.values()
    for form in op.inputs
    for param in form.params
    if param.type is OperandType.BOOL
}


def all_params(op: type[Op]) -> dict[str, Param]:
    """Returns the inputs of all forms by name, in order, with later alternatives after earlier."""
    ordered: list[Param] = []
    for form in op.inputs:
        place = len(ordered)
        for param in reversed(form.params):
            names = [known.name for known in ordered]
            if param.name in names:
                place = names.index(param.name)
            else:
                ordered.insert(place, param)
    return {param.name: param for param in ordered}


def positional_params(op: type[Op]) -> list[Param]:
    """Returns the leading inputs that every form has, up to the first that has a default."""
    leading = []
    for column in zip(*(form.params for form in op.inputs), strict=False):
        if len({param.name for param in column}) > 1 or column[0].default is not NO_DEFAULT:
            break
        leading.append(column[0])
    return leading


def name_arguments(op: type[Op], args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the arguments by name, less omitted tensors. Raises RuleViolation."""
    params, positional = all_params(op), [param.name for param in positional_params(op)]
    if len(args) > len(positional):
        fact = f"is given {len(args)} inputs by position, but takes {len(positional)}"
        raise RuleViolation("the call", f"{fact}: {', '.join(positional)}")
    given = dict(zip(positional, args, strict=False))
    for name, value in kwargs.items():
        if name not in params:
            meant = suggestion(name, params)
            hint = f"did you mean {meant}?" if meant else f"it has {', '.join(params)}"
            raise RuleViolation(name, f"is not a parameter of this operation; {hint}")
        if name in given:
            raise RuleViolation(name, "is given twice")
        given[name] = value
    for name, value in given.items():
        listed = value if params[name].many and isinstance(value, list | tuple) else ()
        if any(each is None for each in listed) or (value is None and not params[name].omittable):
            raise RuleViolation(name, "has no value")
    return {name: value for name, value in given.items() if value is not None}


def choose_form(op: type[Op], given: Mapping[str, Any]) -> Form:
    """Returns the oldest and shortest form that takes all of `given` and needs nothing more."""
    forms = sorted(op.inputs, key=lambda form: (form.since, len(form.params)))
    roomy = [form for form in forms if not given.keys() & form.absent.keys()]
    if not roomy:
        clashing = [name for name in given if any(name in form.absent for form in forms)]
        raise RuleViolation(", ".join(clashing), "cannot all be given together")
    missing = [
        [p.name for p in form.params if p.name not in given and p.default is NO_DEFAULT]
        for form in roomy
    ]
    if all(missing):
        raise RuleViolation(one_of(names[0] for names in missing), "is missing")
    return roomy[missing.index([])]


def choose_types(
    op: type[Op], form: Form, given: Mapping[str, Any], output_type: object = None
) -> tuple[list[Variant], list[tuple[Param, Any]]]:
    """Returns the variants that fit best, and each input as a Value, a typed array, or None."""
    inputs: list[tuple[Param, Any]] = []
    for param in form.params:
        value = given.get(param.name, param.default)
        if not param.many:
            inputs.append((param, value))
        elif isinstance(value, list | tuple) and value:
            inputs += [(param, each) for each in value]
        else:
            raise RuleViolation(param.name, "must be a list of one or more tensors")
    variants = [variant for variant in op.variants() if variant.inputs is form]
    # Bare numbers take a type of HAL 1.3 only if `output_type` asks, or no older type fits.
    older = [v for v in variants if v.types_since < Version.V1_3]
    try:
        fitting = _narrowed(older, inputs) if older else []
    except RuleViolation:
        fitting = []
    if not any(output_type in (None, output_type_of(v)) for v in fitting):
        fitting = _narrowed(variants, inputs)
    first = max(fitting, key=lambda variant: _preference(variant, inputs, output_type))
    variants = [v for v in fitting if all(v.type_of(p) == first.type_of(p) for p, _ in inputs)]
    converted = [(p, v if v is None else _convert(p, v, first.type_of(p))) for p, v in inputs]
    return variants, converted


def without_defaults(
    form: Form, inputs: list[tuple[Param, Any]]
) -> tuple[Form, list[tuple[Param, Any]]]:
    """Drops trailing groups that only repeat their defaults, since those need a newer version."""
    while form.shorter:
        start = len(inputs) - (len(form.params) - len(form.shorter.params))
        if not all(
            not p.is_tensor and isinstance(value, np.ndarray) and is_default(p, value, value.dtype)
            for p, value in inputs[start:]
            if value is not None
        ):
            break
        form, inputs = form.shorter, inputs[:start]
    return form, inputs


def output_type_of(variant: Variant) -> AnyOperandType:
    return variant.type_of(variant.outputs.params[0])


def _preference(
    variant: Variant, inputs: Sequence[tuple[Param, Any]], output_type: object
) -> tuple[bool, int, int]:
    """Ranks a variant where only a number chooses the type, as in FILL. Higher is better.

    Matching `output_type` counts first, and then matching the number's own type.
    """
    dtypes = [
        (variant.type_of(param).dtype, np.asarray(value).dtype)
        for param, value in inputs
        if not param.is_tensor and isinstance(value, numbers.Number)
    ]
    return (
        output_type_of(variant) == output_type,
        sum(ours == given for ours, given in dtypes),
        sum(ours.kind == given.kind for ours, given in dtypes),
    )


def _narrowed(variants: list[Variant], inputs: Sequence[tuple[Param, Any]]) -> list[Variant]:
    # Values have a type already, so they narrow the choice before anything is converted.
    for param, value in sorted(inputs, key=lambda pair: not isinstance(pair[1], Value)):
        if value is not None:
            variants = _fitting(variants, param, value)
    return variants


def _fitting(variants: list[Variant], param: Param, value: object) -> list[Variant]:
    faults: dict[AnyOperandType, str | None] = {}
    for kind in dict.fromkeys(variant.type_of(param) for variant in variants):
        try:
            _convert(param, value, kind)
            faults[kind] = None
        except (TypeError, ValueError) as error:
            faults[kind] = str(error) if isinstance(error, ValueError) else ""
    kinds = [kind for kind, fault in faults.items() if fault is None]
    if not kinds:
        wanted = f"is {_describe(value)}, must be {one_of(kind.name for kind in faults)}"
        raise RuleViolation(param.name, next(filter(None, faults.values()), wanted), Aspect.TYPE)
    if len(kinds) > 1 and param.is_tensor:
        dtype = np.asarray(value).dtype
        exact = [kind for kind in kinds if kind.dtype == dtype]
        kinds = exact or [kind for kind in kinds if kind.dtype.kind == dtype.kind] or kinds
    return [variant for variant in variants if variant.type_of(param) in kinds]


def _describe(value: object) -> str:
    if isinstance(value, Value):
        return value.type.name
    if isinstance(value, np.generic):
        return value.dtype.name
    return f"an array of {value.dtype}" if isinstance(value, np.ndarray) else type(value).__name__


def _convert(param: Param, value: Any, kind: AnyOperandType) -> Value | Array:
    """Converts `value` to `kind`. Raises ValueError if it can name the cause, or else TypeError."""
    if isinstance(value, Value):
        if value.type != kind:
            raise TypeError
        return value
    if not param.is_tensor:
        return _scalar(param, value, kind)
    if isinstance(value, list | tuple) and any(isinstance(each, Value) for each in value):
        raise ValueError(f"is a {type(value).__name__} of operands, must be one of them")
    if kind.is_quantized:
        raise ValueError(f"is an array, but {kind.name} needs a scale: make it with constant()")
    array = as_stored(value, kind)
    if array.size == 0:
        raise ValueError("is empty; a constant has at least one value")
    return np.atleast_1d(array)


def _scalar(param: Param, value: Any, kind: AnyOperandType) -> Array:
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value[()]
    if isinstance(value, str) and param.choices:
        codes = {name.lower(): code for code, name in param.members.items()}
        if value.lower() not in codes:
            raise ValueError(f"is {value!r}, must be {one_of(codes)}")
        value = codes[value.lower()]
    if isinstance(value, bool | np.bool_):
        fits = kind is OperandType.BOOL or (kind is OperandType.INT32 and param.name in _FLAGS)
        value = value if kind is OperandType.BOOL else int(value)
    elif kind.dtype.kind == "f":
        # A plain 2 may stand for 2.0, but a numpy integer has declared its type.
        fits = isinstance(value, float | np.floating) or type(value) is int
    elif kind.dtype.kind == "V":
        fits = isinstance(value, np.generic)
    else:
        foreign = isinstance(value, Enum) and param.choices and type(value) is not param.choices
        fits = isinstance(value, numbers.Integral) and kind is not OperandType.BOOL and not foreign
    if not fits:
        raise TypeError
    return as_stored(value, kind)
