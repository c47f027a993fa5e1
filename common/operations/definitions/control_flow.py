"""IF and WHILE, which run other graphs of the model."""

import time
from collections.abc import Iterator, Sequence
from contextvars import ContextVar

from nnhal.common.model.budget import current_budget
from nnhal.common.model.enums import OperandLifeTime
from nnhal.common.model.errors import MissedDeadlineTransient
from nnhal.common.model.graph import Array, ExtensionOperandType, Operand
from nnhal.common.model.operation_type import OperationType
from nnhal.common.model.tensor import (
    PartialShape,
    Tensor,
    declared_shape,
    describe_shape,
    full_shape,
    merge_shapes,
)
from nnhal.common.operations.aliases import B8, V1_3
from nnhal.common.operations.error_bound import Bound
from nnhal.common.operations.op import Aspect, Op, RuleViolation, require, require_shape
from nnhal.common.operations.properties import Unswept
from nnhal.common.operations.signature import (
    RunnableSubgraph,
    Subgraph,
    Types,
    forms,
    passed,
    subgraph,
    tensor,
)

# When the outermost loop that this thread is in runs out of time.
_loop_end: ContextVar[float | None] = ContextVar("loop_end", default=None)


class If(Op, code=OperationType.IF):
    """Runs `then_model` on x if `condition`, of shape [1], is true, and otherwise `else_model`.

    The inputs and outputs of both subgraphs match x and the outputs in type, shape and
    quantization. Every extent must be declared, except on an output of the whole model.
    Subgraphs nest at most 32 deep.
    """

    inputs = forms(
        tensor("condition", B8, rank=1),
        subgraph("then_model"),
        subgraph("else_model"),
        passed("x", or_none=True),
    )
    outputs = forms(passed("results"))
    types = (Types(V1_3),)
    error_bound = Bound.SUBGRAPHS
    sweep = Unswept("it computes nothing itself, and only runs other operations")

    @staticmethod
    def check(
        condition: Tensor,
        then_model: Subgraph,
        else_model: Subgraph,
        x: list[Tensor],
        results: list[Tensor],
    ) -> None:
        shape = declared_shape(condition.operand)
        require(
            shape == (1,) or (shape == (None,) and _is_reported(condition.operand)),
            "condition",
            f"has shape {describe_shape(shape)}, must be [1]",
            Aspect.SHAPE,
        )
        for name, branch in (("then_model", then_model), ("else_model", else_model)):
            _require_match(name, "input", branch.inputs, "x", x)
            _require_match(name, "output", branch.outputs, "results", results)

    # The specification has this rule for both operations, Android's validator only for WHILE.
    @staticmethod
    def late_check(
        then_model: Subgraph, else_model: Subgraph, x: list[Tensor], results: list[Tensor]
    ) -> None:
        _require_sizes(x, results, then_model=then_model, else_model=else_model)
        _require_match(
            "else_model", "output", else_model.outputs, "then_model's outputs", then_model.outputs
        )

    @staticmethod
    def shape(
        condition: Tensor, then_model: Subgraph, else_model: Subgraph, x: list[Tensor]
    ) -> list[PartialShape]:
        require_shape("condition", condition, (1,))
        _require_fit(x, then_model=then_model, else_model=else_model)
        return [declared_shape(output.operand) for output in then_model.outputs]

    @staticmethod
    def kernel(
        condition: Tensor,
        then_model: RunnableSubgraph,
        else_model: RunnableSubgraph,
        x: list[Tensor],
    ) -> list[Array]:
        branch = then_model if condition.data[0] else else_model
        return branch([each.data for each in x])


class While(Op, code=OperationType.WHILE):
    """Runs `body_model` for as long as `condition_model` gives true, as a TENSOR_BOOL8 [1].

    Both take all of x. The body's outputs replace the leading values of x for the next iteration,
    and the leading ones of those are the outputs at the end. The body's other outputs are
    state-only, and the rest of x is input-only.

    Corresponding operands match in type, shape and quantization. Every extent must be declared,
    except on an output of the whole model. A loop that outlasts the execution's loop timeout ends
    with MISSED_DEADLINE_TRANSIENT. Subgraphs nest at most 32 deep.
    """

    inputs = forms(subgraph("condition_model"), subgraph("body_model"), passed("x"))
    outputs = forms(passed("results"))
    types = (Types(V1_3),)
    error_bound = Bound.SUBGRAPHS
    sweep = Unswept("it computes nothing itself, and only runs other operations")

    @classmethod
    def check(
        cls, condition_model: Subgraph, body_model: Subgraph, x: list[Tensor], results: list[Tensor]
    ) -> None:
        cls.check_matches(condition_model, body_model, x, results)
        _require_sizes(x, results, condition_model=condition_model, body_model=body_model)

    @staticmethod
    def check_matches(
        condition_model: Subgraph, body_model: Subgraph, x: list[Tensor], results: list[Tensor]
    ) -> None:
        _require_match("condition_model", "input", condition_model.inputs, "x", x)
        _require_match("body_model", "input", body_model.inputs, "x", x)
        flags = [(flag.type, flag.operand.dimensions) for flag in condition_model.outputs]
        if flags != [(B8, (1,))]:
            gives = ", ".join(_describe(flag.operand) for flag in condition_model.outputs)
            raise RuleViolation(
                "condition_model", f"gives {gives}, must give one {B8.name} [1]", Aspect.TYPE
            )
        carried = body_model.outputs
        require(
            len(results) <= len(carried) <= len(x),
            "body_model",
            f"has {len(carried)} outputs, must have at least the operation's {len(results)} "
            f"and at most one for each of its {len(x)} inputs",
        )
        _require_match("body_model", "output", carried[: len(results)], "results", results)
        replaced = body_model.inputs[: len(carried)]
        _require_match("body_model", "output", carried, "its inputs", replaced)

    @staticmethod
    def shape(
        condition_model: Subgraph,
        body_model: Subgraph,
        x: list[Tensor],
        results: list[Tensor],
    ) -> list[PartialShape]:
        _require_fit(x, condition_model=condition_model, body_model=body_model)
        return [declared_shape(output.operand) for output in body_model.outputs[: len(results)]]

    @staticmethod
    def kernel(
        condition_model: RunnableSubgraph,
        body_model: RunnableSubgraph,
        x: list[Tensor],
        results: list[Tensor],
    ) -> list[Array]:
        seconds = current_budget().loop_seconds
        # Every loop has the same timeout, so an enclosing one runs out first.
        end = _loop_end.get() or time.monotonic() + seconds
        token = _loop_end.set(end)
        try:
            values = [each.data for each in x]
            while condition_model(values)[0][0]:
                if time.monotonic() >= end:
                    fact = f"the loop timeout of {seconds:g} s has passed"
                    raise MissedDeadlineTransient(f"{body_model.node}: {fact}")
                carried = body_model(values)
                values[: len(carried)] = carried
            return values[: len(results)]
        finally:
            _loop_end.reset(token)


class UnsizedIf(If):
    """IF as the NDK has it: unlike in the HAL, extents and ranks may be left unknown."""

    late_check = None  # type: ignore[assignment]

    @staticmethod
    def shape(  # type: ignore[override]
        condition: Tensor, results: list[Tensor]
    ) -> list[PartialShape]:
        require_shape("condition", condition, (1,))
        return [None] * len(results)


class UnsizedWhile(While):
    """WHILE as the NDK has it: extents may be left unknown, and change with each iteration."""

    check = staticmethod(While.check_matches)

    @staticmethod
    def shape(results: list[Tensor]) -> list[PartialShape]:  # type: ignore[override]
        return [None] * len(results)


def _describe(operand: Operand) -> str:
    text = operand.type.name
    if operand.type.is_tensor:
        text += f" {describe_shape(declared_shape(operand))}"
    if operand.scale or operand.zero_point:
        text += f" with scale {operand.scale:.9g} and zeroPoint {operand.zero_point}"
    return text


def _agree(first: PartialShape, second: PartialShape) -> bool:
    try:
        merge_shapes(first, second)
    except ValueError:
        return False
    return True


def _require_match(
    param: str, side: str, inner: Sequence[Tensor], name: str, outer: Sequence[Tensor]
) -> None:
    """Requires the inputs or outputs of the subgraph `param` to be declared as `outer` are."""
    require(
        len(inner) == len(outer),
        param,
        f"has {len(inner)} {side}s, must have {len(outer)} to match {name}",
    )
    for position, (own, other) in enumerate(zip(inner, outer, strict=True)):
        a, b = own.operand, other.operand
        same = (a.type, a.scale, a.zero_point) == (b.type, b.scale, b.zero_point)
        if not same or not _agree(declared_shape(a), declared_shape(b)):
            fact = f"is {_describe(a)}, must be {_describe(b)}"
        elif (a.channel_quant, a.extension_params) != (b.channel_quant, b.extension_params):
            fact = "needs other extraParams"
        else:
            continue
        fact = f"has an {side} {position} that {fact} to match {name}"
        raise RuleViolation(param, fact, Aspect.TYPE)


def _is_reported(operand: Operand) -> bool:
    """Whether the device is to report the extents, as it can for any output of the model."""
    return operand.lifetime is OperandLifeTime.MODEL_OUTPUT and bool(operand.dimensions)


def _require_sizes(x: list[Tensor], results: list[Tensor], **subgraphs: Subgraph) -> None:
    def unsized(tensors: Sequence[Tensor]) -> Iterator[tuple[int, Operand]]:
        for position, each in enumerate(tensors):
            # Only its extension knows whether such a type has dimensions.
            is_own = not isinstance(each.type, ExtensionOperandType)
            if is_own and full_shape(declared_shape(each.operand)) is None:
                yield position, each.operand

    rule = "control flow needs every extent declared"
    for name, graph in subgraphs.items():
        for side, tensors in (("input", graph.inputs), ("output", graph.outputs)):
            for position, operand in unsized(tensors):
                raise RuleViolation(
                    name, f"has {_describe(operand)} as {side} {position}; {rule}", Aspect.TYPE
                )
    for name, tensors in (("x", x), ("results", results)):
        for position, operand in unsized(tensors):
            fact = f"has {_describe(operand)} at position {position}; {rule}"
            require(_is_reported(operand), name, fact, Aspect.TYPE)


def _require_fit(x: list[Tensor], **subgraphs: Subgraph) -> None:
    """Requires the shapes that x turns out to have to be those that the subgraphs take."""
    for name, graph in subgraphs.items():
        for position, (given, taken) in enumerate(zip(x, graph.inputs, strict=True)):
            if not _agree(given.shape, taken.known_shape):
                raise RuleViolation(
                    name,
                    f"takes {describe_shape(taken.known_shape)} as input {position}, "
                    f"but is given {list(given.shape)}",
                )
