"""Reruns of the operations that no recipe draws. Most are made of the stored cases."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from nnhal.client.builder import ModelBuilder
from nnhal.client.cases import Case
from nnhal.client.vts.graphs.opening import on_one_model, outline
from nnhal.client.vts.graphs.steps import Unfit
from nnhal.common.model.enums import OperandType, Version
from nnhal.common.model.graph import Model

_MOST_SERIES = 3


def stored_reruns(name: str, version: Version, stored: Sequence[Case]) -> Iterator[list[Case]]:
    """Yields series of requests to a model that has the named operation, one series a model."""
    if name in _WRITTEN:
        yield _WRITTEN[name]()
        return
    alike: dict[Model, list[Case]] = defaultdict(list)
    for case in stored:
        if not case.expect_failure and any(o.type.name == name for o in case.model.operations):
            alike[outline(case.model)] += [case]
            if name == "HEATMAP_MAX_KEYPOINT" and (other := _with_boxes_reversed(case)):
                alike[outline(case.model)] += [other]
    for cases in [cases for cases in alike.values() if len(cases) > 1][:_MOST_SERIES]:
        with suppress(Unfit):
            yield on_one_model([*cases, cases[0]], version)


def _with_boxes_reversed(case: Case) -> Case | None:
    """Reverses the first axis of every tensor, which is that of the boxes."""
    operands, (operation, *others) = list(case.model.operands), case.model.operations
    if others:
        return None
    for index in operation.inputs[:2]:
        if value := operands[index].value:
            rows = np.frombuffer(value, np.uint8).reshape(operands[index].dimensions[0], -1)
            operands[index] = replace(operands[index], value=rows[::-1].tobytes())
    return replace(
        case,
        model=replace(case.model, operands=tuple(operands)),
        inputs=tuple(x[::-1] if x is not None and x.ndim else x for x in case.inputs),
        outputs=tuple(replace(each, values=each.values[::-1]) for each in case.outputs),
    )


def _fills() -> list[Case]:
    builder = ModelBuilder()
    shape, value = builder.input((2,), np.int32), builder.input((), OperandType.FLOAT32)
    builder.finish(builder.operation("FILL", shape, value))
    requests = ((2, 3), 1.5), ((2, 3), -4), ((5, 4), -4), ((3, 2), 1.5)
    return [builder.case("fill", [np.array(s, np.int32), np.float32(v)]) for s, v in requests]


def _ranks() -> list[Case]:
    builder = ModelBuilder()
    builder.finish(builder.operation("RANK", builder.input(None)))
    shapes = (2, 3), (2, 1, 3, 2), (6,), (2, 3)
    return [builder.case("rank", [np.ones(shape, np.float32)]) for shape in shapes]


_WRITTEN = {"FILL": _fills, "RANK": _ranks}
