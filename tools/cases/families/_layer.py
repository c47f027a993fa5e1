"""A case of one recurrent operation, whose many inputs go by name."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nnhal.client.cases import Case
from nnhal.common.model.enums import Version
from nnhal.common.model.graph import Array
from tools.cases.graph import FLOAT16, FLOAT32, Graph

KINDS = {"float32": FLOAT32, "relaxed": FLOAT32, "float16": FLOAT16}
Given = Mapping[str, Any]


@dataclass(frozen=True)
class Omitted:
    """An input left out."""

    rank: int


def present(value: Any) -> bool:
    return isinstance(value, np.ndarray)


@dataclass
class Layer:
    """An operation, its inputs in the HAL's order, and its formula, which gives named outputs."""

    name: str
    operation: str
    label: str
    inputs: dict[str, Any]
    formula: Callable[[Given], dict[str, Array]]

    def expected(self, dtype: type[Any] = np.float64) -> dict[str, Array]:
        """The formula, worked in `dtype`, on the inputs as the model stores them."""
        kind = KINDS[self.label]
        stored = {n: kind.store(v).astype(dtype) for n, v in self.inputs.items() if present(v)}
        return self.formula(self.inputs | stored)

    def case(self, fed: bool = False, **changes: Any) -> Case:
        """`fed` leaves weights and omissions to the request. `changes` do not reach the formula."""
        kind, graph = KINDS[self.label], Graph(self.name)

        def operand(name: str, value: Any) -> Any:
            if isinstance(value, Omitted):
                return graph.omitted(kind, value.rank, by_request=fed)
            if present(value):
                is_input = fed or name in ("x", "aux_input") or name.endswith("state")
                return (graph.input if is_input else graph.constant)(kind, value)
            return kind.scalar(value) if isinstance(value, float) else value

        inputs = [operand(name, value) for name, value in (self.inputs | changes).items()]
        outputs = [
            graph.output(kind, v, ignored=n == "scratch") for n, v in self.expected().items()
        ]
        graph.operation(self.operation, inputs, outputs)
        return graph.case(relaxed=self.label == "relaxed")

    def illegal(self, **changes: Any) -> Case:
        """A case that must fail."""
        return replace(self.case(**changes), version=Version.V1_2, expect_failure=True)


def begin(operation: str, label: str, what: str) -> tuple[str, Callable[..., Array]]:
    """A case's name, and its source of values of a shape within [-bound, bound]."""
    name = f"{operation.lower()}_{label}_{what}"
    graph = Graph(name)
    return name, lambda *shape, bound=1.0: graph.random(*shape, low=-bound, high=bound)


def sequence_shape(time_major: int, times: int, batch: int, size: int) -> tuple[int, int, int]:
    return (times, batch, size) if time_major else (batch, times, size)


def one_way(given: Given, prefix: str) -> dict[str, Any]:
    """One direction's inputs without their prefix, and the inputs that both directions share."""
    return {name.removeprefix(prefix): value for name, value in given.items()}


def over_time(step: Callable[[Given], dict[str, Array]], given: Given, backward: bool) -> Array:
    """Every output of a cell."""
    return run_over_time(step, given, backward)[0]


def run_over_time(
    step: Callable[[Given], dict[str, Array]], given: Given, backward: bool
) -> tuple[Array, Given]:
    """Every output, and the last results. Each result of `step` goes to the next under its name."""
    axis = 0 if given["time_major"] else 1
    times = range(given["x"].shape[axis])
    now, outputs = dict(given), {}
    for time in reversed(times) if backward else times:
        for name in ("x", "aux_input"):
            if present(given.get(name)):
                now[name] = given[name].take(time, axis)
        now |= step(now)
        outputs[time] = now["output"]
    return np.stack([outputs[time] for time in times], axis), now


def both_ways(step: Callable[[Given], dict[str, Array]], given: Given) -> dict[str, Array]:
    fw = over_time(step, one_way(given, "fw_"), backward=False)
    bw = over_time(step, one_way(given, "bw_"), backward=True)
    return {"fw": np.concatenate([fw, bw], 2)} if given["merge_outputs"] else {"fw": fw, "bw": bw}
