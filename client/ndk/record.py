"""Makes cases of a program's model and its inputs."""

from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from nnhal.client.cases import Case
from nnhal.client.cases.bounds import Unbounded, bounded_case, is_telling
from nnhal.client.cases.record import record_case
from nnhal.client.delegate.graph import SourceOperator
from nnhal.client.ndk.finished import FinishedModel
from nnhal.client.ndk.oracle import ReferenceOracle
from nnhal.common.model.enums import Version
from nnhal.common.model.graph import Array, Model
from nnhal.common.validation.models import validate_model
from nnhal.common.validation.valid_model import ValidModel

# A value takes about 20 bytes of a file, and every layer of a MobileNet together 450 MB.
_SAMPLED_VALUES = 500_000


def cases_of(name: str, model: FinishedModel, inputs: Sequence[Array | None]) -> Iterator[Case]:
    """Yields the whole model with the reference's outputs, each with its bound. Raises HalError.

    Where the bounds are too wide to tell a wrong device, operations follow as cases too.
    """
    valid = validate_model(model.valid.model)  # A case is a HAL model, which has stricter rules.
    whole = _bounded(name, valid, inputs)
    if whole and (len(valid.nodes) == 1 or is_telling(whole)):
        yield whole
        return
    plain = record_case(name, valid, list(inputs))
    unjudged = [replace(o, margins=np.full(o.values.shape, np.inf, "f")) for o in plain.outputs]
    yield replace(plain, outputs=tuple(unjudged))
    oracle = ReferenceOracle(model, inputs)
    for op in _sample(oracle, valid.model):
        part = oracle.source.convert([op], max(Version))
        given, own = part.to_operands(oracle.values), f"{name}_{op.index}_{op.name.lower()}"
        if all(each.size for each in given) and (case := _bounded(own, part.model, given)):
            yield case


def _sample(oracle: ReferenceOracle, model: Model) -> list[SourceOperator]:
    """Returns the smallest operation of each kind, and then the smallest others that fit."""
    graph = oracle.source.graph

    def size(op: SourceOperator) -> int:
        return sum(graph.tensors[index].size for index in op.inputs + op.outputs)

    def kind(op: SourceOperator) -> Hashable:
        operands = (model.operands[index] for index in op.inputs)
        return op.name, *((o.type, o.type.is_tensor or o.value) for o in operands)

    chosen, kinds, total = [], set(), 0
    for op in sorted(graph.live, key=size):
        total += size(op)
        if total <= _SAMPLED_VALUES or kind(op) not in kinds:
            chosen.append(op)
        kinds.add(kind(op))
    return sorted(chosen, key=lambda op: op.index)


def _bounded(name: str, model: Model | ValidModel, inputs: Sequence[Array | None]) -> Case | None:
    with suppress(Unbounded):
        return bounded_case(name, model, inputs)
    return None
