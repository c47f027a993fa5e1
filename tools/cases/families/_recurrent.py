"""What the cases of recurrent operations share. Their many inputs go by name."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nnhal.client.cases import Case
from nnhal.common.model.enums import Version
from nnhal.common.model.graph import Array
from tools.cases.families._one_operation import FLOATS, start
from tools.cases.graph import Graph

Given = Mapping[str, Any]
Formula = Callable[[Given], dict[str, Array]]


@dataclass(frozen=True)
class Omitted:
    """An input left out."""

    rank: int


def present(value: object) -> bool:
    return isinstance(value, np.ndarray)


@dataclass
class Layer:
    """An operation, its inputs in the HAL's order, and its formula, which gives named outputs."""

    name: str
    operation: str
    label: str
    inputs: dict[str, Any]
    formula: Formula

    def expected(self, dtype: type[Any] = np.float64) -> dict[str, Array]:
        """Evaluates the formula in `dtype`, on the inputs as the model stores them."""
        kind = FLOATS[self.label]
        stored = {n: kind.store(v).astype(dtype) for n, v in self.inputs.items() if present(v)}
        return self.formula(self.inputs | stored)

    def case(self, fed: bool = False, **changes: Any) -> Case:
        """Returns the case. With `fed`, the request supplies the weights and the omissions.

        `changes` replace inputs in the model, but not in the formula.
        """
        kind, graph = FLOATS[self.label], Graph(self.name)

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
        """Returns a case that must fail, because of `changes` to its inputs."""
        return replace(self.case(**changes), version=Version.V1_2, expect_failure=True)


# For each function that makes a layer, and each label, the names that choose the options.
Setups = Mapping[Callable[[str, str], Layer], Mapping[str, tuple[str, ...]]]


def layers_of(setups: Setups, prefix: str = "") -> Iterator[Layer]:
    for make, by_label in setups.items():
        for label, names in by_label.items():
            yield from (make(label, prefix + what) for what in names)


def cases_of(layers: Iterable[Layer]) -> Iterator[Case]:
    return (layer.case(fed=layer.name.endswith("_fed")) for layer in layers)


def begin(operation: str, label: str, what: str) -> tuple[str, Callable[..., Array]]:
    """Returns a case's name, and a function that draws its values within [-bound, bound]."""
    graph = start(operation, label, what)
    return graph.name, lambda *shape, bound=1.0: graph.random(*shape, low=-bound, high=bound)


def sequence_shape(time_major: int, times: int, batch: int, size: int) -> tuple[int, int, int]:
    return (times, batch, size) if time_major else (batch, times, size)


def one_way(given: Given, prefix: str) -> dict[str, Any]:
    """Returns one direction's inputs without their prefix, and those that both share."""
    return {name.removeprefix(prefix): value for name, value in given.items()}


def over_time(step: Formula, given: Given, backward: bool) -> tuple[Array, Given]:
    """Runs `step` along the sequence. Returns all outputs, and the last step's values."""
    axis = 0 if given["time_major"] else 1
    times = range(given["x"].shape[axis])
    now, outputs = dict(given), {}
    for time in reversed(times) if backward else times:
        for name in ("x", "aux_input"):
            if present(given.get(name)):
                now[name] = given[name].take(time, axis)
        now |= step(now)  # Each result goes to the next step under its name.
        outputs[time] = now["output"]
    return np.stack([outputs[time] for time in times], axis), now


def sequence(step: Formula, states: tuple[str, ...] = (), parallel: bool = False) -> Formula:
    """Returns the formula of a sequence operation in one or both directions, from its `step`.

    The final `states` follow the outputs. With `parallel`, the backward cell reads aux_input.
    """

    def formula(given: Given) -> dict[str, Array]:
        outputs, finals = {}, {}
        for way in ("fw_", "bw_") if "merge_outputs" in given else ("",):
            cell = one_way(given, way)
            if parallel and way == "bw_":
                cell["x"] = given["aux_input"]
            outputs[f"{way}output"], last = over_time(step, cell, backward=way == "bw_")
            finals |= {way + name: last[name] for name in states}
        if given.get("merge_outputs"):
            outputs = {"output": np.concatenate(list(outputs.values()), 2)}
        return outputs | finals

    return formula
