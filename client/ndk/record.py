"""Makes cases of a program's model and its inputs."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from nnhal.client.cases import Case
from nnhal.client.cases.bounds import Unbounded, bounded_case, is_telling
from nnhal.client.cases.record import record_case
from nnhal.client.delegate.isolate import isolate
from nnhal.client.ndk.finished import FinishedModel
from nnhal.client.ndk.oracle import ReferenceOracle
from nnhal.common.model.enums import Version
from nnhal.common.model.graph import Array
from nnhal.common.validation.models import validate_model


def cases_of(name: str, model: FinishedModel, inputs: Sequence[Array | None]) -> Iterator[Case]:
    """Yields the whole model with the reference's outputs, each with its bound. Raises HalError.

    Where the bounds are too wide to tell a wrong device, each operation follows as a case too.
    """
    valid = validate_model(model.valid.model)  # A case is a HAL model, which has stricter rules.
    plain, bounded = record_case(name, valid, list(inputs)), None
    with suppress(Unbounded):
        bounded = bounded_case(name, valid, inputs)
    if bounded and (len(valid.nodes) == 1 or is_telling(bounded)):
        yield bounded
        return
    unjudged = [replace(o, margins=np.full(o.values.shape, np.inf, "f")) for o in plain.outputs]
    yield replace(plain, outputs=tuple(unjudged))
    oracle = ReferenceOracle(model, inputs)
    for op in oracle.source.graph.live:
        if all(oracle.values[i].size for i in oracle.source.graph.needed_by([op])):
            alone = isolate(oracle.source, op, max(Version), oracle)
            yield alone.case(f"{name}_{op.index}_{op.name.lower()}")
