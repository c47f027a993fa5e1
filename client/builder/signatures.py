"""The Python signature of an operation's method, for `help` and for the type stub."""

import keyword
from inspect import Parameter, Signature

from nnhal.client.builder.arguments import all_params, positional_params
from nnhal.common.operations.op import Op
from nnhal.common.operations.signature import NO_DEFAULT, Param


class _Text(str):
    """Prints in a signature as it is written."""

    def __repr__(self) -> str:
        return str(self)


def method_name(op: type[Op]) -> str:
    """Returns the operation's name in lower case, with an underscore after a Python keyword."""
    name = op.name.lower()
    return name + "_" * keyword.iskeyword(name)


def signature_of(op: type[Op]) -> Signature:
    positional = {param.name for param in positional_params(op)}
    parameters = [Parameter("self", Parameter.POSITIONAL_OR_KEYWORD)]
    for name, param in all_params(op).items():
        default = param.default
        if default is NO_DEFAULT:
            needed = not any(name in form.absent for form in op.inputs)
            default = Parameter.empty if needed else _Text("...")
        elif param.choices:
            default = param.members[default].lower()
        kind = Parameter.POSITIONAL_OR_KEYWORD if name in positional else Parameter.KEYWORD_ONLY
        parameters.append(Parameter(name, kind, default=default, annotation=_annotation(op, param)))
    out = _Text("Spec | Sequence[Spec] | None")
    parameters.append(Parameter("out", Parameter.KEYWORD_ONLY, default=None, annotation=out))
    return Signature(parameters, return_annotation=_Text(_result(op)))


def has_one_output(op: type[Op]) -> bool:
    """Returns whether the method returns a single Value rather than a tuple."""
    oldest = [form for form in op.outputs if form.since == op.outputs[0].since]
    return all(len(form.params) == 1 and not form.params[0].many for form in oldest)


def _annotation(op: type[Op], param: Param) -> _Text:
    if param.is_subgraph:
        return _Text("Model | ModelBuilder")
    if param.many:
        return _Text("Sequence[TensorLike]")
    if param.is_tensor:
        return _Text("TensorLike | None" if param.omittable else "TensorLike")
    if param.choices:
        names = ", ".join(repr(name.lower()) for name in param.members.values())
        return _Text(f"Literal[{names}] | int | Value")
    variants = (v for v in op.variants() if param.name not in v.inputs.absent)
    kinds = {variant.type_of(param).dtype.kind for variant in variants}
    return _Text(f"{'bool' if 'b' in kinds else 'float' if 'f' in kinds else 'int'} | Value")


def _result(op: type[Op]) -> str:
    if has_one_output(op):  # With a choice of outputs from the start, the arguments decide.
        return "Any" if sum(form.since <= op.code.since for form in op.outputs) > 1 else "Value"
    first = op.outputs[0].params
    if len(op.outputs) > 1 or first[0].many:
        return "tuple[Value, ...]"
    return f"tuple[{', '.join(['Value'] * len(first))}]"
