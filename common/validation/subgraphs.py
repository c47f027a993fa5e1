"""Finds, checks and renumbers the references between a model's graphs."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter

from nnhal.common.model.enums import OperandLifeTime, OperandType
from nnhal.common.model.errors import InvalidModel
from nnhal.common.model.graph import Model, Operand
from nnhal.common.validation.valid_model import Node, ValidModel

# Planning and running a subgraph recurse, and Python's stack is short.
MAX_NESTING = 32
_CYCLE_SHOWN = 8


def subgraph_operand(index: int) -> Operand:
    """Returns the operand that names graph number `index` of `Model.referenced`."""
    value = index.to_bytes(4, "little")
    return Operand(OperandType.SUBGRAPH, (), OperandLifeTime.SUBGRAPH, value=value)


def references(graph: Model) -> dict[int, int]:
    """Maps the index of each SUBGRAPH operand to that of the graph that it names."""
    return {
        index: int.from_bytes(operand.value, "little")
        for index, operand in enumerate(graph.operands)
        if operand.type is OperandType.SUBGRAPH and operand.value is not None
    }


@contextmanager
def inside(index: int | None) -> Iterator[None]:
    """Makes an InvalidModel name the subgraph that it is about. None is the main graph."""
    try:
        yield
    except InvalidModel as error:
        if index is None:
            raise
        raise error.with_message(f"subgraph {index}: {error}") from None


def innermost_first(model: Model) -> list[int]:
    """Orders the indexes of `model.referenced`, each after those that it names. Refuses a cycle."""
    named = {index: references(graph).values() for index, graph in enumerate(model.referenced)}
    try:
        return list(TopologicalSorter(named).static_order())
    except CycleError as error:
        cycle = [str(index) for index in reversed(error.args[1])]
        if len(cycle) > _CYCLE_SHOWN:
            cycle[_CYCLE_SHOWN - 2 : -1] = ["..."]
        raise InvalidModel(f"subgraph {cycle[0]} refers to itself: {' -> '.join(cycle)}") from None


def nesting(model: Model) -> int:
    """Returns how deep the subgraphs nest, in a model that has no cycle."""
    depths: dict[int, int] = {}

    def depth(graph: Model) -> int:
        return max((depths[index] + 1 for index in references(graph).values()), default=0)

    for index in innermost_first(model):
        depths[index] = depth(model.referenced[index])
    return depth(model)


def check_structure(model: Model) -> None:
    """Requires every subgraph to be named by some graph, and none to lie too deep."""
    named = {i for graph in (model, *model.referenced) for i in references(graph).values()}
    if unnamed := set(range(len(model.referenced))) - named:
        raise InvalidModel(f"subgraph {min(unnamed)} is not named by any SUBGRAPH operand")
    if (depth := nesting(model)) > MAX_NESTING:
        raise InvalidModel(f"subgraphs are nested {depth} deep; the limit is {MAX_NESTING}")


def relinked(model: Model, target: dict[Model, int]) -> Model:
    """Returns the main graph of a valid `model`, naming its subgraphs by their indexes in `target`.

    Those that it reaches are added there, unless an equal one is there already.
    """
    return _relinked(model, model.referenced, target, {})


def _relinked(
    graph: Model, referenced: Sequence[Model], target: dict[Model, int], moved: dict[int, int]
) -> Model:
    operands = list(graph.operands)
    for position, index in references(graph).items():
        if index not in moved:
            inner = _relinked(referenced[index], referenced, target, moved)
            moved[index] = target.setdefault(inner, len(target))
        operands[position] = subgraph_operand(moved[index])
    return replace(graph, operands=tuple(operands), referenced=())


def declined_operations(
    model: ValidModel, why_unsupported: Callable[[Node], str | None]
) -> dict[int, str]:
    """Returns the reason for each operation that cannot run, itself or within its subgraphs."""
    return _reasons_in(model, why_unsupported, {})


def _reasons_in(
    graph: ValidModel,
    why_unsupported: Callable[[Node], str | None],
    known: dict[ValidModel, dict[int, str]],
) -> dict[int, str]:
    # Not a closure: one that calls itself is a reference cycle, which would keep the model alive.
    if graph in known:
        return known[graph]
    reasons = known[graph] = dict(graph.undefined)
    for node in graph.nodes:
        if (reason := why_unsupported(node)) is not None:
            reasons[node.index] = reason
            continue
        for name, inner in node.subgraphs.items():
            if declined := _reasons_in(inner, why_unsupported, known):
                index = min(declined)
                operation = f"operation {index} ({inner.model.operations[index].type.name})"
                place = f"in {name} (subgraph {inner.index}), {operation}"
                reasons[node.index] = f"{place}: {declined[index]}"
                break
    return reasons
