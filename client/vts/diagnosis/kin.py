"""Operations that a driver is likely to compute with the same code, and that then share faults."""

import functools
from collections.abc import Collection, Iterable

from nnhal.client.vts.diagnosis.evidence import Evidence
from nnhal.common.operations.definitions import DEFINITIONS
from nnhal.common.operations.op import Op

_FEWEST_KIN = 3
# The bits by which one condition for two operations may fit worse than one for each.
_SLACK = 4
_LAYERS = "layers"


def _key(op: type[Op]) -> object:
    names = {param.name for param in op.inputs[0].params}
    if "bias" in names and names & {"filter", "weights"} and len(op.outputs[0].params) == 1:
        return _LAYERS
    return op if op.__base__ is Op else (op.__base__, op.__module__)


@functools.cache
def _keys() -> dict[str, object]:
    return {op.name: _key(op) for op in DEFINITIONS.values()}


def family_of(name: str) -> set[str]:
    """Names the operation and its kin."""
    return {other for other, key in _keys().items() if key == _keys().get(name)}


def siblings_of(name: str) -> set[str]:
    """Names the kin that have the same operands. Layers do not."""
    return set() if _keys().get(name) == _LAYERS else family_of(name) - {name}


def are_enough(names: Collection[str]) -> bool:
    """Returns whether so many of a family fail that it is unlikely to be chance."""
    return len(names) >= min(_FEWEST_KIN, len(family_of(min(names))))


def with_siblings(own: Evidence, others: Iterable[Evidence]) -> Evidence:
    """Adds the evidence on each sibling that fails alike, so that one study serves them all."""
    pooled, pattern = own, own.pattern(own.table.failed)
    # What makes EQUAL wrongly true makes NOT_EQUAL wrongly false.
    is_predicate = own.examples[0].specimen.nodes[0].outputs[0].dtype.kind == "b"
    for other in (each for each in others if each.table.failed):
        if is_predicate or not pattern.conflicts(other.pattern(other.table.failed)):
            both = Evidence([*pooled.examples, *other.examples])
            if _bits(both) <= _bits(pooled) + _bits(other) + _SLACK:
                pooled = both
    return pooled if are_enough(pooled.operations) else own


def _bits(evidence: Evidence) -> float:
    return evidence.table.rule_for(evidence.table.failed).bits
