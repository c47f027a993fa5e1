"""What a HAL version accepts, as text. `python -m tools.signatures 1.2` writes its snapshot.

A snapshot is written once, when its version is added. A later change to one widens or narrows a
released version, and needs a reason from the specification.
"""

import sys
from pathlib import Path

from nnhal.common.model.enums import OperandType, Version
from nnhal.common.operations.definitions import DEFINITIONS
from nnhal.common.operations.signature import ANY, Form, Variant


def snapshot_path(version: Version) -> Path:
    is_shared = sum(each.package == version.package for each in Version) > 1
    name = f"signatures_{version}.txt" if is_shared else "signatures.txt"
    return Path(__file__).parents[1] / f"tests/hal_{version.package}" / name


def render(version: Version) -> str:
    lines = ["types: " + " ".join(kind.name for kind in OperandType if kind.since <= version)]
    for op in DEFINITIONS.values():
        variants = [variant for variant in op.variants() if variant.since <= version]
        lines += sorted(
            f"{op.name}({_operands(v, v.inputs)}) -> {_operands(v, v.outputs)}" for v in variants
        )
        gates = [gate for gate in op.gates if gate.since > version] if variants else []
        lines += [f"{op.name} refuses {gate.feature}" for gate in gates]
    return "\n".join(lines) + "\n"


def _operands(variant: Variant, form: Form) -> str:
    return " ".join(
        (ANY if param.type == ANY else variant.type_of(param).name.replace("TENSOR_", "T_"))
        + (f"[{','.join(map(str, param.ranks))}]" if param.ranks else "")
        + "?" * param.omittable
        + ("*" if param.or_none else "+" * bool(param.many))
        for param in form.params
    )


if __name__ == "__main__":
    chosen = Version.parse(sys.argv[1])
    snapshot_path(chosen).parent.mkdir(exist_ok=True)
    snapshot_path(chosen).write_text(render(chosen))
