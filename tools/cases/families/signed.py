"""Signed 8-bit cases of the older operations, converted from the built-in ones of 1.0 to 1.2."""

from collections.abc import Iterator
from pathlib import Path

from nnhal.client.cases import Case, load_cases
from nnhal.client.cases.signed import SIGNED, UNSIGNED, signed_twin
from nnhal.common.model.errors import InvalidModel
from nnhal.common.operations.aliases import V1_3
from nnhal.common.validation.binding import needs_of
from nnhal.common.validation.models import validate_signatures
from tools.cases.families._one_operation import refused, start
from tools.cases.graph import quant8_signed

WRITTEN = Path(__file__).parents[3] / "client/vts/cases"
# The scalars of each operation that fixes its output's quantization, its scale, and a wrong zero.
FIXED = {
    "LOGISTIC": ([], 1 / 256, 0),
    "SOFTMAX": ([1.0], 1 / 256, 0),
    "TANH": ([], 1 / 128, 127),
    "L2_NORMALIZATION": ([], 1 / 128, -128),
}


def twins() -> Iterator[tuple[Case, Case]]:
    """Yields each unsigned case that has a valid signed form, together with that form."""
    for folder in ("v1_0", "v1_1", "v1_2"):
        for case in load_cases(WRITTEN / folder):
            if not case.expect_failure and any(o.type is UNSIGNED for o in case.model.operands):
                twin = signed_twin(case)
                try:
                    validate_signatures(twin.model)
                except InvalidModel:
                    continue
                yield case, twin


def cases() -> Iterator[Case]:
    """Yields one or two signed cases for each variant, gate and use of empty tensors."""
    groups: dict[object, list[Case]] = {}
    for _, twin in twins():
        if "mobilenet" in twin.name:
            continue
        for node in validate_signatures(twin.model).nodes:
            if SIGNED in node.variant.variables.values():
                is_gated = any(need.is_gate for need in needs_of(node))
                is_empty = any(output.values.size == 0 for output in twin.outputs)
                groups.setdefault((node.variant, is_gated, is_empty), []).append(twin)
    for (_, is_gated, is_empty), group in groups.items():
        del group[1 : None if is_gated or is_empty else -1]
    yield from sorted({twin for group in groups.values() for twin in group}, key=lambda c: c.name)
    for name, (scalars, scale, zero_point) in FIXED.items():
        graph = start(name, "quant8_signed", "wrong_output_zero_point")
        x = graph.input(quant8_signed(0.03, -9), graph.random(2, 3))
        yield refused(graph, name, [x, *scalars], quant8_signed(scale, zero_point), (2, 3), V1_3)
