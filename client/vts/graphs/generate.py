"""Generating a random case. Each operation is redrawn until it is valid and makes a good test."""

import functools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from nnhal.client.builder import Spec
from nnhal.client.cases import Case, Tolerance
from nnhal.client.cases.compare import values_mismatch
from nnhal.client.vts.graphs.catalog import Subject, drawable, first_version, main_type, subject_of
from nnhal.client.vts.graphs.draw import Dice, Draw, calibrate
from nnhal.client.vts.graphs.graph import GRAPH_ELEMENTS, Graph
from nnhal.client.vts.graphs.recipes import RECIPES
from nnhal.client.vts.graphs.steps import MAX_ELEMENTS, Step, demand, persist, tensors_in
from nnhal.client.vts.graphs.tiers import EXACT, Tier
from nnhal.common.model.enums import Version
from nnhal.common.model.graph import AnyOperandType
from nnhal.common.model.tensor import Tensor
from nnhal.common.operations.op import Op
from nnhal.common.operations.signature import Variant

# The fewest elements of a result. Means over fewer are too noisy to judge.
_LEAST_ALONE, _LEAST_IN_GRAPH = 16, 96
# No more of a result than this may be one value, or be clamped.
_MOST_ALIKE = 0.8
# Besides the convolutions, networks have more of these than of other operations.
_COMMON = (
    *("ADD", "DIV", "MUL", "SUB", "PRELU", "RELU1", "RELU6"),
    *("BATCH_MATMUL", "FULLY_CONNECTED", "MAX_POOL_2D"),
)


# The test that stands in for a declined graph asks for that graph again.
@functools.lru_cache(1)
def random_case(name: str, seed: int) -> Case:
    """Generates the case of one of `random_names`. It expects the reference's results."""
    subject, number = subject_of(name)
    dice, graph = Dice(f"{seed}/{name}"), Graph(subject.relaxed)
    while len(graph.steps) < subject.size:
        persist(name, functools.partial(_extend, graph, dice, subject, number))
    return graph.case(name)


def _extend(graph: Graph, dice: Dice, subject: Subject, number: int) -> None:
    if subject.op:
        op, variants = subject.op, subject.choices[number % len(subject.choices)]
    else:
        oldest = Version.V1_0 if graph.steps else subject.version
        op, variants = dice.pick(links(subject.kind, oldest, subject.version))
    draw = Draw(dice, dice.pick(variants), subject.version, subject.relaxed)
    step = lone_step(op, draw) if subject.op else next_step(op, draw, graph)
    needed = max(step.version, Version.V1_1 if subject.relaxed else Version.V1_0)
    # The first operation must make the model need exactly its version.
    demand(needed <= subject.version if graph.steps else needed == subject.version, "the version")
    graph.add(step)


def lone_step(op: type[Op], draw: Draw) -> Step:
    """Draws an operation that is to be tested on its own. Raises Unfit."""
    step = drawn_step(op, draw, MAX_ELEMENTS)
    _demand_variety(step, Graph(draw.relaxed), _LEAST_ALONE, 0.5)
    return step


def next_step(op: type[Op], draw: Draw, graph: Graph) -> Step:
    """Draws an operation on the graph's results, or on the `source` of `draw`. Raises Unfit."""
    draw.earlier = [output for step in graph.steps for output in step.outputs]
    draw.source = draw.source or _source(draw, graph)
    step = drawn_step(op, draw, GRAPH_ELEMENTS)
    # Graphs have looser tolerances, so there it is enough that a constant output fails.
    _demand_variety(step, graph, _LEAST_IN_GRAPH, 0)
    return step


def _demand_variety(step: Step, graph: Graph, least: int, share: float) -> None:
    for output in step.judged:
        demand(output.size >= least, "too few values")
        demand(_is_telling(output, graph.tolerance(step, output), share), "too little variety")


@functools.cache
def links(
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


def drawn_step(op: type[Op], draw: Draw, most: int) -> Step:
    """Draws and runs an operation whose results have at most `most` elements. Raises Unfit."""
    drawn = RECIPES[op.name].draw(draw)
    arguments = draw.known(drawn)
    demand(any(not t.operand.lifetime.is_constant for t in tensors_in(arguments)), "no input")
    specs = []
    for param in draw.variant.outputs.params:
        spec = Spec(type=(kind := draw.variant.type_of(param)))
        if kind.is_quantized and not param.quant:
            if not (out := drawn.get("out")):
                real = draw.real_result(op, arguments, most)
                out = calibrate(float(real.min()), float(real.max()), kind)
            spec = replace(spec, scale=out[0], zero_point=out[1])
        specs += [spec] * (arguments[param.many] if isinstance(param.many, str) else 1)
    return Step.run(op, arguments, specs, most)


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
