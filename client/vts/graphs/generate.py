"""Generating a random case. Each operation is redrawn until it is valid and makes a good test."""

import functools
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from nnhal.client.builder import Spec
from nnhal.client.cases import Case, Tolerance
from nnhal.client.cases.compare import values_mismatch
from nnhal.client.vts.graphs.catalog import Subject, drawable, first_version, main_type, subject_of
from nnhal.client.vts.graphs.draw import Dice, Draw, calibrate
from nnhal.client.vts.graphs.graph import Graph
from nnhal.client.vts.graphs.recipes import RECIPES
from nnhal.client.vts.graphs.steps import MAX_ELEMENTS, Step, Unfit, demand, substituted, tensors_in
from nnhal.client.vts.graphs.tiers import EXACT, Tier
from nnhal.common.model.enums import Version
from nnhal.common.model.graph import AnyOperandType
from nnhal.common.model.tensor import Tensor
from nnhal.common.operations.op import Op
from nnhal.common.operations.signature import Variant

_ATTEMPTS = 2000
_MARGIN = 0.4
# Bounds on the elements of a result. Means over fewer are too noisy to judge.
_ALONE_SIZES = (16, MAX_ELEMENTS)
_GRAPH_SIZES = (96, MAX_ELEMENTS // 8)
# No more of a result than this may be one value, or be clamped.
_MOST_ALIKE = 0.8
# Besides the convolutions, networks have more of these than of other operations.
_COMMON = ("ADD", "DIV", "FULLY_CONNECTED", "MAX_POOL_2D", "MUL", "PRELU", "RELU1", "RELU6", "SUB")


def random_case(name: str, seed: int) -> Case:
    """Generates the case of one of `random_names`. It expects the reference's results."""
    subject, number = subject_of(name)
    dice, graph = Dice(f"{seed}/{name}"), Graph(subject.relaxed, _MARGIN)
    while len(graph.steps) < subject.size:
        _persist(name, functools.partial(_extend, graph, dice, subject, number))
    return graph.case(name)


def _persist(name: str, attempt: Callable[[], None]) -> None:
    for _ in range(_ATTEMPTS):
        with suppress(Unfit):
            return attempt()
    raise RuntimeError(f"{name}: nothing fit in {_ATTEMPTS} draws")


def _extend(graph: Graph, dice: Dice, subject: Subject, number: int) -> None:
    if subject.op:
        op, variants = subject.op, subject.choices[number % len(subject.choices)]
    else:
        oldest = Version.V1_0 if graph.steps else subject.version
        op, variants = dice.pick(_links(subject.kind, oldest, subject.version))
    draw = Draw(dice, dice.pick(variants), subject.version, subject.relaxed)
    if not subject.op:
        draw.earlier = [output for step in graph.steps for output in step.outputs]
        draw.source = _source(draw, graph)
    least, most = _ALONE_SIZES if subject.op else _GRAPH_SIZES
    step = _step(op, draw, most)
    needed = max(step.version, Version.V1_1 if subject.relaxed else Version.V1_0)
    # The first operation must make the model need exactly its version.
    demand(needed <= subject.version if graph.steps else needed == subject.version, "the version")
    for output in step.judged:
        demand(output.size >= least, "too few values")
        # Graphs have looser tolerances, so there it is enough that a constant output fails.
        share = 0.5 if subject.op else 0
        demand(_is_telling(output, graph.tolerance(step, output), share), "too little variety")
    graph.add(step)


@functools.cache
def _links(
    kind: AnyOperandType, oldest: Version, newest: Version
) -> Sequence[tuple[type[Op], list[Variant]]]:
    """Returns the operations that a graph may use. Those to be likelier are repeated."""
    links = []
    for op in drawable():
        recipe = RECIPES[op.name]
        variants = [
            v
            for v in op.variants()
            if main_type(v) is kind and oldest <= first_version(op, v) <= newest
        ]
        if variants and not recipe.alone:
            weight = 4 if recipe.tier is Tier.CONVOLUTION or op.name in _COMMON else 1
            links += [(op, variants)] * weight
    return links


def _source(draw: Draw, graph: Graph) -> Tensor:
    """Picks the next operation's x: usually a recent result, so that the graph gets deep."""
    dice = draw.dice
    if not graph.steps or dice.chance(0.02):
        return draw.tensor("x", draw.image_shape(24, 16), *draw.span())
    if dice.chance(0.85):
        return dice.pick(graph.outputs[-2:])
    return dice.pick(draw.earlier)


def _step(op: type[Op], draw: Draw, most: int) -> Step:
    drawn = RECIPES[op.name].draw(draw)
    arguments = {p.name: drawn[p.name] for p in draw.variant.inputs.params if p.name in drawn}
    demand(any(not t.operand.lifetime.is_constant for t in tensors_in(arguments)), "no input")
    specs = []
    for param in draw.variant.outputs.params:
        spec = Spec(type=(kind := draw.variant.type_of(param)))
        if kind.is_quantized and not param.quant:
            scale, zero_point = drawn.get("out") or _calibrated(op, arguments, draw, kind, most)
            spec = replace(spec, scale=scale, zero_point=zero_point)
        specs += [spec] * (arguments[param.many] if isinstance(param.many, str) else 1)
    return Step.run(op, arguments, specs, most)


def _calibrated(
    op: type[Op], arguments: Mapping[str, Any], draw: Draw, kind: AnyOperandType, most: int
) -> tuple[float, int]:
    """Returns a scale and zeroPoint that cover the operation's results in float32."""
    real = substituted(arguments, {t: draw.as_real(t) for t in tensors_in(arguments)})
    values = Step.run(op, real, [Spec()], most).outputs[0].data
    return calibrate(float(values.min()), float(values.max()), kind)


def _is_telling(output: Tensor, tolerance: Tolerance, share: float) -> bool:
    """Returns whether `output` varies enough to expose a wrong device.

    Values that keep only `share` of its variation must fail, and so must values shifted by one.
    """
    values = output.data.astype(np.float64)
    alike = np.mean(values == np.median(values))
    if tolerance is EXACT:
        return bool(alike <= _MOST_ALIKE)
    clamped = np.mean((values == values.min()) | (values == values.max()))
    if not np.isfinite(values).all() or max(alike, clamped) > _MOST_ALIKE:
        return False
    faded = values.mean() + share * (values - values.mean())
    return all(values_mismatch(v, output.data, tolerance) for v in (faded, np.roll(values, 1)))
