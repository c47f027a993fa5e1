"""IF and WHILE.

Values in loops lie on a grid that every type holds exactly, so that no error adds up.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from nnhal.client.cases import Case
from nnhal.common.model.enums import OperandLifeTime, OperandType, Version
from nnhal.common.model.graph import Model, Operand
from tools.cases.graph import (
    BOOL8,
    FLOAT16,
    FLOAT32,
    INT32,
    Graph,
    Kind,
    Value,
    quant8,
    quant8_signed,
)

SHAPE = (2, 3)
KINDS = (FLOAT32, FLOAT16, INT32, quant8(0.25, 120), quant8_signed(0.25, -9))


class Flow(Graph):
    """A graph that refers to subgraphs. All graphs of a case share one list of them."""

    def __init__(self, name: str, referenced: list["Flow"] | None = None) -> None:
        super().__init__(name)
        self._referenced = [] if referenced is None else referenced

    def subgraph(self, *like: Value) -> tuple["Flow", list[Value]]:
        """Returns a new subgraph, and its inputs, which take types and shapes from `like`."""
        graph = Flow(f"{self.name}_{len(self._referenced)}", self._referenced)
        self._referenced.append(graph)
        return graph, [
            graph.input(v.kind, v.real) if v.stored.ndim else graph.scalar_input(v.stored.item())
            for v in like
        ]

    def naming(self, graph: "Flow | int") -> Value:
        index = graph if isinstance(graph, int) else self._referenced.index(graph)
        stored = np.array(index, "<u4")
        lifetime = OperandLifeTime.SUBGRAPH
        self._operands.append(Operand(OperandType.SUBGRAPH, (), lifetime, value=stored.tobytes()))
        return Value(len(self._operands) - 1, INT32, stored)

    def grid(self, kind: Kind, reach: int = 12, shape: Sequence[int] = SHAPE) -> Any:
        """Draws distinct non-zero values, of up to `reach` steps of the grid."""
        steps = [step for step in range(-reach, reach + 1) if step]
        return self.rng.choice(steps, shape, replace=False) * (1 if kind is INT32 else 0.25)

    def apply(self, name: str, x: Value, y: Any, result: bool = True) -> Value:
        """Adds arithmetic or a comparison to a subgraph, as an output if it is a `result`."""
        y = y if isinstance(y, Value) else self.constant(x.kind, y)
        is_arithmetic = name in ("ADD", "SUB", "MUL")
        make = self.output if result else self.temporary
        output = make(x.kind if is_arithmetic else BOOL8, x.real)
        self.operation(name, [x, y, 0] if is_arithmetic else [x, y], [output])
        return output

    def if_(self, condition: Value, then: Any, other: Any, x: list[Value], *out: Value) -> None:
        self.operation("IF", [condition, self.naming(then), self.naming(other), *x], list(out))

    def while_(self, condition: Any, body: Any, x: list[Value], *out: Value) -> None:
        self.operation("WHILE", [self.naming(condition), self.naming(body), *x], list(out))

    def binary(self, name: str, x: Value, y: Value) -> "Flow":
        graph, (a, b) = self.subgraph(x, y)
        graph.apply(name, a, b)
        return graph

    def less(self, x: list[Value], first: int, second: int) -> "Flow":
        """Returns a loop condition: that value `first` is less than value `second`."""
        graph, values = self.subgraph(*x)
        graph.apply("LESS", values[first], values[second])
        return graph

    def case(self, relaxed: bool = False, **options: Any) -> Case:
        case = super().case(relaxed, version=Version.V1_3, **options)
        referenced = tuple(graph._alone() for graph in self._referenced)
        return replace(case, model=replace(case.model, referenced=referenced))

    def _alone(self) -> Model:
        return super().case(version=Version.V1_3).model


def _word(flag: bool) -> str:
    return "true" if flag else "false"


def _add_or_subtract(
    name: str, kind: Kind, flag: bool, source: str = "input", relaxed: bool = False
) -> Case:
    g = Flow(f"if_{name}_{_word(flag)}")
    x, y = g.input(kind, g.grid(kind)), g.input(kind, g.grid(kind, shape=SHAPE[1:]))
    if source == "computed":
        condition = g.temporary(BOOL8, [flag])
        sides = [g.input(FLOAT32, [1.5 if flag else -0.5]), g.constant(FLOAT32, [0.5])]
        g.operation("GREATER", sides, [condition])
    else:
        condition = (g.input if source == "input" else g.constant)(BOOL8, [flag])
    output = g.output(kind, x.real + y.real if flag else x.real - y.real)
    g.if_(condition, g.binary("ADD", x, y), g.binary("SUB", x, y), [x, y], output)
    return g.case(relaxed)


def _mixed_operands(flag: bool) -> Case:
    """Tests an IF with a scalar and a mask, whose branches compute in opposite orders."""
    g = Flow(f"if_mixed_operands_{_word(flag)}")
    x, axis = g.input(FLOAT32, g.grid(FLOAT32, shape=(3, 3))), g.scalar_input(1)
    mask = g.input(BOOL8, [True, False, False, True])
    branches = []
    for name in ("ARGMAX", "ARGMIN"):
        graph, (values, along, flags) = g.subgraph(x, axis, mask)
        index, logical = graph.output(INT32, np.zeros(3)), graph.output(BOOL8, mask.real)
        steps = [(name, [values, along], [index]), ("LOGICAL_NOT", [flags], [logical])]
        if name == "ARGMIN":
            other = graph.constant(BOOL8, [True, True, False, False])
            steps = [("LOGICAL_OR", [flags, other], [logical]), steps[0]]
        for step in steps:
            graph.operation(*step)
        branches.append(graph)
    index = g.output(INT32, x.real.argmax(1) if flag else x.real.argmin(1))
    logical = g.output(BOOL8, [False, True, True, False] if flag else [True, True, False, True])
    g.if_(g.input(BOOL8, [flag]), *branches, [x, axis, mask], index, logical)
    return g.case()


def _pooled_weights(flag: bool) -> Case:
    """Tests an IF in which every graph has a constant large enough to lie in a pool."""
    g = Flow(f"if_pooled_constants_{_word(flag)}")
    x, shift = g.input(FLOAT32, g.random(5, 8)), g.constant(FLOAT32, g.random(5, 8))
    shifted = g.temporary(FLOAT32, x.real + shift.real)
    g.operation("ADD", [x, shift, 0], [shifted])
    branches, results = [], []
    for _ in range(2):
        graph, (rows,) = g.subgraph(shifted)
        weights, bias = (graph.constant(FLOAT32, graph.random(*s)) for s in ((6, 8), (6,)))
        results.append(shifted.real @ weights.real.T + bias.real)
        dense = graph.output(FLOAT32, results[-1])
        graph.operation("FULLY_CONNECTED", [rows, weights, bias, 0], [dense])
        branches.append(graph)
    g.if_(g.input(BOOL8, [flag]), *branches, [shifted], g.output(FLOAT32, results[not flag]))
    return g.case()


def _shared_branches() -> Case:
    """Tests three IFs that share two subgraphs. The last uses one of them for both branches."""
    g = Flow("if_shared_subgraphs")
    x, y = (g.input(FLOAT32, g.grid(FLOAT32)) for _ in range(2))
    flag, add, mul = g.input(BOOL8, [True]), g.binary("ADD", x, y), g.binary("MUL", x, y)
    first = g.output(FLOAT32, x.real + y.real)
    second = g.temporary(FLOAT32, first.real * y.real)
    g.if_(flag, add, mul, [x, y], first)
    g.if_(flag, mul, add, [first, y], second)
    g.if_(flag, add, add, [second, x], g.output(FLOAT32, second.real + x.real))
    return g.case()


def _nested_if(outer: bool, inner: bool) -> Case:
    g = Flow(f"if_nested_{_word(outer)}_{_word(inner)}")
    x, y = (g.input(FLOAT32, g.grid(FLOAT32)) for _ in range(2))
    flags = [g.input(BOOL8, [flag]) for flag in (outer, inner)]
    branches = []
    for names in (("ADD", "SUB"), ("MUL", "ADD")):
        graph, (flag, a, b) = g.subgraph(flags[1], x, y)
        then, other = (g.binary(name, x, y) for name in names)
        graph.if_(flag, then, other, [b, a], graph.output(FLOAT32, x.real))
        branches.append(graph)
    results = {(True, False): y.real - x.real, (False, True): y.real * x.real}
    output = g.output(FLOAT32, results.get((outer, inner), y.real + x.real))
    g.if_(flags[0], *branches, [flags[1], x, y], output)
    return g.case()


def _counting(
    g: Flow, values: list[Value], compared: tuple[int, int] = (1, 2)
) -> tuple[Flow, Flow]:
    """Returns the condition and body of a loop over (total, counter, limit, step).

    It adds step to total while the counter is below limit.
    """
    body, (total, counter, _, step) = g.subgraph(*values)
    body.apply("ADD", total, step)
    body.apply("ADD", counter, [1])
    return g.less(values, *compared), body


def _repeated_sum(name: str, kind: Kind, count: int, relaxed: bool = False) -> Case:
    """Tests a loop with input-output (total), state-only (counter) and input-only operands."""
    g = Flow(f"while_{name}_{count}_iterations")
    total, step = g.input(kind, g.grid(kind)), g.input(kind, g.grid(kind, reach=8))
    values = [total, g.constant(INT32, [0]), g.input(INT32, [count]), step]
    g.while_(*_counting(g, values), values, g.output(kind, total.real + count * step.real))
    return g.case(relaxed)


def _doubling() -> Case:
    g = Flow("while_input_output_only")
    x = g.input(FLOAT32, [0.75])
    condition, (value,) = g.subgraph(x)
    condition.apply("LESS", value, [40.0])
    body, (value,) = g.subgraph(x)
    body.apply("MUL", value, [2.0])
    g.while_(condition, body, [x], g.output(FLOAT32, [48.0]))
    return g.case()


def _recurrence(count: int) -> Case:
    """Tests a loop whose results read both old values, which fails if updated in place."""
    g = Flow(f"while_crossed_state_{count}_iterations")
    values = [g.input(INT32, g.grid(INT32)) for _ in range(2)]
    values += [g.input(INT32, [2]), g.constant(INT32, [2 + count])]
    body, (a, b, counter, _) = g.subgraph(*values)
    body.apply("ADD", a, b)
    body.apply("SUB", a, b)
    body.apply("ADD", counter, [1])
    first, second = values[0].real, values[1].real
    for _ in range(count):
        first, second = first + second, first - second
    outputs = [g.output(INT32, real) for real in (first, second, [2 + count])]
    g.while_(g.less(values, 2, 3), body, values, *outputs)
    return g.case()


def _nested_loops() -> Case:
    """Tests an inner loop that restarts each time, and runs as often as the outer one has."""
    g = Flow("while_nested")
    total, step = (g.input(FLOAT32, g.grid(FLOAT32)) for _ in range(2))
    values = [total, g.constant(INT32, [0]), g.input(INT32, [5]), step]
    condition, inner = _counting(g, values)
    body, (so_far, counter, _, each) = g.subgraph(*values)
    passed = [so_far, body.constant(INT32, [0]), counter, each]
    body.while_(condition, inner, passed, body.output(FLOAT32, total.real))
    body.apply("ADD", counter, [1])
    output = g.output(FLOAT32, total.real + sum(range(5)) * step.real)
    g.while_(condition, body, values, output)
    return g.case()


def _loops_in_a_row() -> Case:
    g = Flow("while_shared_subgraphs")
    total, step = (g.input(FLOAT32, g.grid(FLOAT32)) for _ in range(2))
    zero = g.constant(INT32, [0])
    values = [total, zero, g.input(INT32, [3]), step]
    graphs = _counting(g, values)
    first = g.temporary(FLOAT32, total.real + 3 * step.real)
    g.while_(*graphs, values, first)
    second = g.output(FLOAT32, first.real + 2 * total.real)
    g.while_(*graphs, [first, zero, g.input(INT32, [2]), total], second)
    return g.case()


def _if_in_loop() -> Case:
    g = Flow("while_around_if")
    total, step = (g.input(FLOAT32, g.grid(FLOAT32)) for _ in range(2))
    values = [total, g.constant(INT32, [0]), g.input(INT32, [7]), step]
    body, (so_far, counter, _, each) = g.subgraph(*values)
    is_early = body.apply("LESS", counter, [2], result=False)
    branches = g.binary("ADD", total, step), g.binary("SUB", total, step)
    body.if_(is_early, *branches, [so_far, each], body.output(FLOAT32, total.real))
    body.apply("ADD", counter, [1])
    output = g.output(FLOAT32, total.real + (2 - 5) * step.real)
    g.while_(g.less(values, 1, 2), body, values, output)
    return g.case()


def _loop_in_if(flag: bool) -> Case:
    g = Flow(f"if_around_while_{_word(flag)}")
    x, y = (g.input(FLOAT32, g.grid(FLOAT32)) for _ in range(2))
    then, (total, step) = g.subgraph(x, y)
    values = [total, then.constant(INT32, [0]), then.constant(INT32, [4]), step]
    then.while_(*_counting(g, values), values, then.output(FLOAT32, x.real))
    output = g.output(FLOAT32, x.real + 4 * y.real if flag else x.real - y.real)
    g.if_(g.input(BOOL8, [flag]), then, g.binary("SUB", x, y), [x, y], output)
    return g.case()


def _illegal_ifs() -> Iterator[Case]:
    """Yields IFs that are invalid only in the branch that is not taken."""

    def with_else(name: str, make: Callable[[Flow, Value], Any], kind: Kind = FLOAT32) -> Case:
        g = Flow(f"if_{name}")
        x = g.input(kind, g.grid(kind))
        then, other = g.binary("ADD", x, x), make(g, x)
        g.if_(g.input(BOOL8, [True]), then, other, [x, x], g.output(kind, 2 * x.real))
        return g.case(expect_failure=True)

    def unlike(kind: Kind, shape: Sequence[int] = SHAPE) -> Callable[[Flow, Value], Flow]:
        other = Value(0, kind, kind.store(np.ones(shape)))
        return lambda g, x: g.binary("SUB", other, other)

    def one_input(g: Flow, x: Value) -> Flow:
        graph, (value,) = g.subgraph(x)
        graph.apply("SUB", value, value)
        return graph

    def recursive(g: Flow, x: Value) -> Flow:
        graph, values = g.subgraph(x, x)
        graph.if_(graph.constant(BOOL8, [True]), 0, graph, values, graph.output(x.kind, x.real))
        return graph

    def mistyped(g: Flow, x: Value) -> Flow:
        graph, (value, _) = g.subgraph(x, x)
        graph.apply("SUB", value, graph.constant(INT32, [1]))
        return graph

    yield with_else("branch_of_other_type", unlike(FLOAT16))
    yield with_else("branch_of_other_shape", unlike(FLOAT32, SHAPE[::-1]))
    yield with_else("branch_of_other_scale", unlike(quant8(0.5, 120)), quant8(0.25, 120))
    yield with_else("branch_with_fewer_inputs", one_input)
    yield with_else("branch_that_names_itself", recursive)
    yield with_else("branch_with_illegal_operation", mistyped)
    yield with_else("branch_that_does_not_exist", lambda g, x: 1)


def _illegal_loop(fault: str) -> Case:
    g = Flow(f"while_{fault}")
    x = g.input(FLOAT32, [0.5, 1.5], declared=(0,) if fault == "of_unknown_size" else None)
    values = [x, g.constant(INT32, [0]), g.input(INT32, [2]), g.constant(FLOAT32, [1.0, 2.0])]
    compared = (1, 2) if fault == "of_unknown_size" else (0, 3)
    g.while_(*_counting(g, values, compared), values, g.output(FLOAT32, [2.5, 5.5]))
    return g.case(expect_failure=True)


def cases() -> Iterator[Case]:
    for flag in (True, False):
        for kind in KINDS:
            yield _add_or_subtract(kind.name, kind, flag)
        for source in ("constant", "computed"):
            yield _add_or_subtract(f"{source}_condition", FLOAT32, flag, source)
        yield from (_mixed_operands(flag), _pooled_weights(flag), _loop_in_if(flag))
        yield from (_nested_if(flag, inner) for inner in (True, False))
    yield _add_or_subtract("relaxed", FLOAT32, False, relaxed=True)
    yield _shared_branches()
    for kind in KINDS:
        yield from (_repeated_sum(kind.name, kind, count) for count in (0, 1, 6))
    yield _repeated_sum("float32", FLOAT32, 100)
    yield _repeated_sum("relaxed", FLOAT32, 5, relaxed=True)
    yield from (_recurrence(count) for count in (0, 2, 5))
    yield from (_doubling(), _nested_loops(), _loops_in_a_row(), _if_in_loop())
    yield from _illegal_ifs()
    yield from map(_illegal_loop, ("of_unknown_size", "condition_of_two_values"))
