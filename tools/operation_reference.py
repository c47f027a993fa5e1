"""The operation reference, docs/operations.md."""

import inspect
from collections.abc import Iterable, Sequence

from nnhal.common.operations.definitions import DEFINITIONS
from nnhal.common.operations.op import Op
from nnhal.common.operations.signature import NO_DEFAULT, Form, Param
from nnhal.common.validation.binding import one_of
from nnhal.server.versions import installed_versions

INTRODUCTION = """\
# Operations

<!-- Generated from the definitions in common/operations by `make generated`. -->

A variant of an operation is one list of inputs, one list of outputs and one row of types. Its
first version is the latest among those three and any further condition listed. A capital letter
is a type that the row fills in. A default is what the [builder](builder.md) supplies, and what a
shorter list of inputs means. An omittable tensor keeps its place in the list, with lifetime
`NO_VALUE` or `hasNoValue` in the request. Images are NHWC unless `nchw` is true.
[bounds.md](bounds.md) explains the error bounds.

"""


def render() -> str:
    ops = sorted(DEFINITIONS.values(), key=lambda op: op.name)
    index = [
        (
            version,
            ", ".join(f"[{o.name}](#{o.name.lower()})" for o in ops if o.code.since == version),
        )
        for version in installed_versions()
    ]
    return INTRODUCTION + "\n".join([_table(("Since", "Operations"), index), *map(_section, ops)])


def _table(heads: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [heads, ["---"] * len(heads), *rows]
    return "".join(f"| {' | '.join(map(str, line))} |\n" for line in lines)


def _section(op: type[Op]) -> str:
    params = {p.name: p for form in (*op.inputs, *op.outputs) for p in form.params}
    lists = [*_lists(op, "Inputs", op.inputs), *_lists(op, "Outputs", op.outputs)]
    types = [
        (
            row.since,
            "; ".join(f"{n} = {one_of(t.name for t in ts)}" for n, ts in row.variables.items()),
        )
        for row in op.types
    ]
    variants = [
        *lists,
        *((since, "Types", text or "as below") for since, text in types),
        *((gate.since, "Condition", gate.feature) for gate in op.gates),
    ]
    facts = f"Code {op.code:d}, since HAL {op.code.since}."
    if op.zero_sized:
        facts += " Takes zero-sized tensors."
    facts += f" Error bound: {op.error_bound.value}."
    newest = installed_versions()[-1]
    return "\n".join(
        [
            f"## {op.name}\n\n{facts}\n\n{_escaped(inspect.getdoc(op) or '')}\n",
            _table(("Since", "Part", "Variant"), (row for row in variants if row[0] <= newest)),
            _table(("Operand", "Type", "Rules"), map(_operand, params.values())),
        ]
    )


def _escaped(text: str) -> str:
    return text.replace("*", r"\*").replace("<", r"\<").replace("|", r"\|")


def _lists(op: type[Op], side: str, forms: Sequence[Form]) -> list[tuple[object, ...]]:
    rows = []
    for form in forms:
        names = ", ".join(param.name + ("..." if param.many else "") for param in form.params)
        rows.append((max(form.since, op.code.since), side, names))
    return rows


def _operand(param: Param) -> tuple[str, str, str]:
    rules = []
    if param.ranks:
        ranks = list(param.ranks)
        is_run = len(ranks) > 2 and ranks == list(range(ranks[0], ranks[-1] + 1))
        rules.append(f"rank {ranks[0]} to {ranks[-1]}" if is_run else f"rank {one_of(ranks)}")
    if param.or_none:
        rules.append("any number")
    elif param.many:
        rules.append("one or more" if param.many is True else f"as many as {param.many}")
    if param.omittable:
        rules.append("omittable")
    if param.unspecified:
        rules.append("values not specified")
    if param.quant:
        rules.append(f"if quantized, scale and zeroPoint are {param.quant.text}")
    if param.minimum is not None:
        rules.append(f"at least {param.minimum}")
    if param.choices:
        rules.append(", ".join(f"{code} {name}" for code, name in param.members.items()))
    if not param.is_tensor and param.default is not NO_DEFAULT:
        rules.append(f"default {param.members[param.default] if param.choices else param.default}")
    kind = param.type if isinstance(param.type, str) else param.type.name
    return f"`{param.name}`", kind, "; ".join(rules)
