"""Random graphs of only those operations that a device accepts, however few they are."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TypeAlias

from nnhal.client.cases import Case
from nnhal.client.vts.graphs.catalog import first_version, random_names, subject_of
from nnhal.client.vts.graphs.draw import Dice, Draw
from nnhal.client.vts.graphs.generate import drawn_step, links, next_step
from nnhal.client.vts.graphs.graph import GRAPH_ELEMENTS, Graph
from nnhal.client.vts.graphs.kinds import KINDS, Choice, Kind, definition
from nnhal.client.vts.graphs.network import Network
from nnhal.client.vts.graphs.recipes import RECIPES
from nnhal.client.vts.graphs.steps import NothingFits, Step, Unfit, demand, persist
from nnhal.common.model.enums import Version
from nnhal.common.model.graph import Model
from nnhal.common.operations.op import Op
from nnhal.common.operations.signature import Variant

# Many devices take only constant weights, and no random choice should hide an operation from them.
_CONSTANTS = 0.9
_SURVEY_DRAWS, _SURVEY_LONGEST = 16, 8
_DRAWS_OF_OPERATION, _OPERATIONS_TRIED, _GRAPHS_TRIED = 4, 30, 3
_FEW = 4
_Links: TypeAlias = Sequence[tuple[type[Op], list[Variant]]]


def stand_in_names(version: Version, exhaustive: bool) -> Iterator[tuple[str, str]]:
    """Yields the name of each random graph, and of the graph that runs if it is declined."""
    for name in random_names(version, exhaustive):
        if not subject_of(name)[0].op:
            yield name, name.replace("_graph", "_accepted")


class Repertoire:
    """What a device takes through an interface of `version`, found by asking it.

    `accepts` returns whether the device supports every operation of a model.
    """

    def __init__(self, version: Version, accepts: Callable[[Model], bool]) -> None:
        self._version, self._accepts = version, accepts
        self._answers: dict[tuple[type[Op], Kind], bool] = {}
        self._usable: dict[tuple[Kind, Version], _Links] = {}

    def kind_for(self, choice: Choice, operations: Iterable[str]) -> Kind:
        """Returns the first kind in which the device takes all these operations, or the first."""
        kinds = [kind for kind, since in choice.kinds.items() if since <= self._version]
        ops = [definition(name) for name in operations]
        usable = (k for k in kinds if len(kinds) == 1 or all(self.has(op, k) for op in ops))
        return next(usable, kinds[0])

    def stand_in(self, declined: str, name: str, seed: int) -> Case:
        """Returns an accepted graph as large as the random one named. Raises NothingFits.

        It has the same version and kind, unless the device takes no operation in those.
        """
        subject, _ = subject_of(declined)
        kinds = [kind for kind in KINDS if not kind.per_channel]
        own = next(k for k in kinds if (k.type, k.relaxed) == (subject.kind, subject.relaxed))
        dice = Dice(f"{seed}/{name}")
        for version in dict.fromkeys([subject.version, self._version]):
            for kind in dict.fromkeys([own, *(kinds[at] for at in dice.order(len(kinds)))]):
                if taken := self._links(kind, version):
                    with suppress(NothingFits):
                        grower = _Grower(dice, kind, version, taken, self._accepts)
                        return grower.case(name, subject.size)
        raise NothingFits("the device accepts no operations from which a graph can be made")

    def has(self, op: type[Op], kind: Kind) -> bool:
        """Returns whether the device takes some form of the operation in this kind."""
        if (op, kind) not in self._answers:
            self._answers[op, kind] = self._survey(op, kind)
        return self._answers[op, kind]

    def _links(self, kind: Kind, version: Version) -> _Links:
        """Returns the operations that the device takes, or none if they cannot form a graph."""
        if (kind, version) not in self._usable:
            is_expressible = version >= Version.V1_1 or not kind.relaxed
            every = links(kind.type, Version.V1_0, version) if is_expressible else ()
            taken = [link for link in every if self._has_in_type(link[0], kind)]
            # Finding out once that, say, only reductions do not chain saves a search in each test.
            if 0 < len({op for op, _ in taken}) <= _FEW:
                try:
                    _Grower(Dice("trial"), kind, version, taken, self._accepts).case("trial", 8)
                except NothingFits:
                    taken = []
            self._usable[kind, version] = taken
        return self._usable[kind, version]

    def _has_in_type(self, op: type[Op], kind: Kind) -> bool:
        """Also counts an operation that the device takes only with per-channel filters."""
        siblings = [each for each in KINDS if each.per_channel and each.type is kind.type]
        return self.has(op, kind) or any(
            each.version([op.name]) is not None and self.has(op, each) for each in siblings
        )

    def _survey(self, op: type[Op], kind: Kind) -> bool:
        """Offers the device a few small models of the operation, the oldest form first."""
        variants = [v for v in kind.variants(op) if first_version(op, v) <= self._version]
        dice, declined = Dice(f"survey/{op.name}"), 0
        # A window has so many forms that a device may decline all of a few random ones.
        if variants and op.name.endswith("_2D"):
            net = Network(dice, kind)
            model = net.finish([net(op.name, net.image())])
            if net.assembly.builder.version <= self._version and self._accepts(model):
                return True
        for _ in range(_SURVEY_DRAWS if variants and op.name in RECIPES else 0):
            variant = dice.pick(variants) if declined > 1 else variants[0]
            draw = Draw(dice, variant, self._version, kind.relaxed)
            draw.longest, draw.constants = _SURVEY_LONGEST, 1 - declined % 2
            with suppress(Unfit):
                if _is_taken(drawn_step(op, draw, GRAPH_ELEMENTS), draw, self._accepts):
                    return True
                if (declined := declined + 1) == _DRAWS_OF_OPERATION:
                    break
        return False


@dataclass
class _Grower:
    """Grows graphs from `links`, and asks the device about each operation before adding it."""

    dice: Dice
    kind: Kind
    version: Version
    links: _Links
    accepts: Callable[[Model], bool]

    def case(self, name: str, size: int) -> Case:
        def attempt() -> Case:
            graph, branches = Graph(self.kind.relaxed), 0
            while len(graph.steps) < size:
                branches += self._extend(graph)
                demand(branches <= 1 + len(graph.steps) // 3, "too few operations read a result")
            case = graph.case(name)
            demand(self.accepts(case.model), "the device declined the finished graph")
            return case

        return persist(name, attempt, _GRAPHS_TRIED)

    def _extend(self, graph: Graph) -> bool:
        """Adds a step. Returns whether no result would do as its x, so that it reads an input."""
        on_results = min(_OPERATIONS_TRIED, 8 * len({op for op, _ in self.links}))
        for number in range(on_results + _OPERATIONS_TRIED):
            op, variants = self.dice.pick(self.links)
            # Draw again what is declined, lest the operations with many options become rare.
            for retry in range(_DRAWS_OF_OPERATION):
                variant = self.dice.pick(variants) if retry < 2 else variants[0]
                draw = Draw(self.dice, variant, self.version, self.kind.relaxed)
                draw.constants = _CONSTANTS
                with suppress(Unfit):
                    if number >= on_results:
                        draw.source = draw.x(draw.shape(longest=24))
                    step = next_step(op, draw, graph)
                    if not _is_taken(step, draw, self.accepts):
                        continue
                    graph.add(step)
                    return number >= on_results
                break
        raise Unfit("no operation that the device accepts fits the graph")


def _is_taken(step: Step, draw: Draw, accepts: Callable[[Model], bool]) -> bool:
    demand(step.version <= draw.version, "the version")
    return accepts(replace(step.model, relaxed=draw.relaxed))
