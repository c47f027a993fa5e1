"""Executions of one operation that differ in one way, and so show what a device keeps."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from nnhal.client.cases import Case
from nnhal.client.cases.compare import mismatch
from nnhal.client.vts.graphs.catalog import first_version
from nnhal.client.vts.graphs.cropping import axis_groups, cropped
from nnhal.client.vts.graphs.draw import Dice, Draw
from nnhal.client.vts.graphs.generate import lone_step
from nnhal.client.vts.graphs.graph import Graph
from nnhal.client.vts.graphs.kinds import (
    Choice,
    Kind,
)
from nnhal.client.vts.graphs.opening import differ, on_one_model, outline
from nnhal.client.vts.graphs.recipes import RECIPES
from nnhal.client.vts.graphs.steps import (
    MAX_ELEMENTS,
    Step,
    Unfit,
    demand,
    specs_of,
    substituted,
    tensor_of,
    tensors_in,
)
from nnhal.common.model.graph import Array
from nnhal.common.model.tensor import Tensor
from nnhal.common.operations.aliases import I32
from nnhal.common.operations.op import Op
from nnhal.common.operations.signature import Form, Param

_LONGEST, _DONORS = 12, 8
# The tensors besides x that a request usually supplies. Any other that holds data is a weight.
_FED = ("state", "condition", "deltas", "rois", "aux_input", "indexes", "indices", "lookups")
# The int32 tensors that hold data. The others hold parameters.
_INT32_DATA = (*_FED, "bias", "keys")
# These take new parameters only together with an x that was drawn for them.
_DRAWN_WHOLE = ("ARGMAX", "ARGMIN", "ROI_ALIGN", "ROI_POOLING", "SQUEEZE")


class _TwoDice(Dice):
    """Makes choices by one seed and draws arrays by another, so that only the values can differ."""

    def __init__(self, choices: str, values: str) -> None:
        super().__init__(choices)
        self._values = Dice(values)

    def uniform(self, low: float, high: float, shape: Sequence[int]) -> Array:
        return self._values.uniform(low, high, shape)

    def order(self, count: int) -> list[int]:
        return [int(index) for index in self.state.permutation(count)]


class Series:
    """A first step, and others that differ from it in one way. Every method may raise Unfit."""

    def __init__(
        self, choice: Choice, op: type[Op], way: str, forms: Sequence[Form], kind: Kind, seed: str
    ) -> None:
        self._op, self._kind, self._seed = op, kind, seed
        self._name, self._version = choice.name, choice.kinds[kind]
        self._fed = (*_FED, "y") if way == "sizes" else _FED
        variants = [
            variant
            for variant in kind.variants(self._op)
            if first_version(self._op, variant) <= self._version and variant.inputs in forms
        ]
        self._variant = Dice(seed).pick(variants)
        self._cases: dict[Step, Case] = {}
        self._kept: Param | None = None
        self._first = lone_step(self._op, self._draw(0, 0))
        form = self._variant.inputs
        if way == "parameters" and form.shorter and not form.params[-1].is_tensor:
            # Else the builder drops a default, and the models cannot become one.
            self._kept = form.params[-1]
            self._first = self._run(self._first.arguments)
        else:
            self._fair(self._first)

    def inputs(self) -> list[Case]:
        return self._joined(self._first, self._redrawn(self._first.inputs), self._first)

    def weights(self) -> list[Case]:
        """Changes the weights alone, and then the other inputs alone."""
        return self._joined(self._first, *self._with_other_weights())

    def twins(self) -> list[Case]:
        """Runs two models in turns on the same inputs, and then the second on others."""
        first, second = self._joined(self._first), self._joined(*self._with_other_weights())
        return [*first, second[0], *first, second[1]]

    def parameters(self) -> list[Case]:
        """Takes parameters from other draws, and then changes the whole numbers one at a time."""
        given = self._first.arguments
        names = [p.name for p in self._variant.inputs.params if is_parameter(p) and p.name in given]
        # Where only the recipe's own values are fair, none may be made up.
        nudged = [] if RECIPES[self._op.name].alone else names
        numbers = {name for name in nudged if isinstance(given[name], int)}
        steps = self._with_drawn(set(names) - numbers)
        for name in nudged:
            for changes in _nudges(given, name):
                with suppress(Unfit):
                    steps.append(self._with_parameters({**given, **changes}))
                    break
        demand(steps, "no parameter changes")
        return self._joined(self._first, *steps, self._first)

    def _with_drawn(self, names: set[str]) -> list[Step]:
        """Returns steps in which these parameters change, as far as a few draws change them."""
        given, steps, left = self._first.arguments, [], set(names)
        is_whole = self._op.name in _DRAWN_WHOLE
        for number in range(1, _DONORS):
            if not left:
                break
            draw = self._draw(number, number)
            if not (is_whole or RECIPES[self._op.name].alone or isinstance(given["x"], list)):
                draw.source = given["x"]
            with suppress(Unfit):
                donor = draw.known(RECIPES[self._op.name].draw(draw))
                new = {k: v for k, v in donor.items() if k in names and differ(v, given[k])}
                if is_whole and "axis" in new:
                    demand((new["axis"] - given["axis"]) % given["x"].rank, "the same axis")
                demand(left & new.keys(), "no parameter changes for the first time")
                arguments = self._stored_like_first(donor) if is_whole else {**given, **new}
                steps.append(self._with_parameters(arguments))
                left -= new.keys()
        return steps

    def _with_parameters(self, arguments: Mapping[str, Any]) -> Step:
        step = self._run(arguments)
        demand(outline(step.model) == outline(self._first.model), "other operands")
        return self._unlike_first(step)

    def sizes(self) -> list[Case]:
        """Grows and shrinks every axis that the constants let vary, and swaps two of them."""
        small, tried = self._first, set[object]()
        for extent, axes in axis_groups(self._first.inputs):
            places = {(self._first.inputs.index(tensor), axis) for tensor, axis in axes}
            if tried.isdisjoint(places):
                with suppress(Unfit):
                    now = [(small.inputs[at], axis) for at, axis in sorted(places)]
                    changes = cropped(now, (extent + 1) // 2, extent)
                    small = self._run(substituted(small.arguments, changes))
                    tried |= places
        demand(tried, "the constants fix every size")
        steps = [small, self._redrawn(self._first.inputs), small]
        # As many bytes in another shape.
        images = [t for t in small.inputs if t.rank > 2 and t.shape[1] != t.shape[2]]
        if images and not RECIPES[self._op.name].alone:
            with suppress(Unfit):
                turned = {t: tensor_of(t.operand, t.data.swapaxes(1, 2)) for t in images}
                return self._joined(*steps, self._run(substituted(small.arguments, turned)))
        return self._joined(*steps)

    def _joined(self, *steps: Step) -> list[Case]:
        return on_one_model([self._cases[step] for step in steps], self._version)

    def _draw(self, choices: int, values: int) -> Draw:
        dice = _TwoDice(f"{self._seed}/{choices}", f"{self._seed}/values/{values}")
        draw = Draw(dice, self._variant, self._version, self._kind.relaxed)
        return replace(draw, constants=1, fed=self._fed, longest=_LONGEST)

    def _with_other_weights(self) -> tuple[Step, Step]:
        """Returns a step with other constant tensors, and one that has other inputs too."""
        every = list(tensors_in(self._first.arguments))
        other = self._redrawn([tensor for tensor in every if tensor not in self._first.inputs])
        return other, self._redrawn(every)

    def _redrawn(self, tensors: Sequence[Tensor]) -> Step:
        """Returns the first step with other values in these tensors."""
        draw, given = self._draw(0, 1), self._first.arguments
        other = self._stored_like_first(draw.known(RECIPES[self._op.name].draw(draw)))
        pairs = zip(tensors_in(given), tensors_in(other), strict=True)
        changes = {old: new for old, new in pairs if old in tensors}
        return self._unlike_first(self._run(substituted(given, changes)))

    def _stored_like_first(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """Gives each tensor the quantization of its counterpart, which a model cannot change."""
        ours, theirs = list(tensors_in(self._first.arguments)), list(tensors_in(arguments))
        demand(len(ours) == len(theirs), "other operands are omitted")
        pairs = zip(ours, theirs, strict=True)
        return substituted(arguments, {b: tensor_of(a.operand, b.data) for a, b in pairs})

    def _unlike_first(self, step: Step) -> Step:
        stale = [output.data for output in self._first.outputs]
        demand(mismatch(self._cases[step], stale), "the first result would pass again")
        return step

    def _run(self, arguments: Mapping[str, Any]) -> Step:
        specs = specs_of(self._first.outputs)
        return self._fair(Step.run(self._op, arguments, specs, MAX_ELEMENTS, self._kept))

    def _fair(self, step: Step) -> Step:
        """Makes the step a case. Raises Unfit if that would be unfair, or could show nothing."""
        demand(step.version <= self._version, "the version")
        demand(all(t.data.min() < t.data.max() for t in step.judged), "a result is one value")
        graph = Graph(self._kind.relaxed)
        graph.add(step)
        self._cases[step] = graph.case(self._name)
        return step


def _nudges(arguments: Mapping[str, Any], name: str) -> Iterator[dict[str, Any]]:
    """Yields small changes of a parameter that is not a float. The operation may refuse them."""
    value, x = arguments[name], arguments["x"]
    if name == "nchw":
        turned = x.data.transpose((0, 2, 3, 1) if value else (0, 3, 1, 2))
        yield {name: not value, "x": tensor_of(x.operand, turned)}
    elif isinstance(value, Tensor):
        middle = np.arange(value.size).reshape(value.shape) == value.size // 2
        for change in (np.roll(value.data, 1) - value.data, 1, -1, 1 * middle, -1 * middle):
            yield {name: tensor_of(value.operand, value.data + change)}
    elif isinstance(value, bool):
        yield {name: not value}
    elif isinstance(value, int):
        yield from ({name: value + change} for change in (1, -1, 2))


def is_parameter(param: Param) -> bool:
    """Returns whether an operand says how to compute, rather than holding data."""
    return not param.is_tensor or (param.type is I32 and not param.name.endswith(_INT32_DATA))


def is_weight(param: Param) -> bool:
    """Returns whether an operand holds data, and is usually a constant."""
    return param.name != "x" and not (is_parameter(param) or param.name.endswith(_FED))
