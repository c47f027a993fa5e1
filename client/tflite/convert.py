"""Converts TFLite operations to a HAL model, or says why they have no HAL form."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from nnhal.client.builder import InvalidParameter, Spec, Value
from nnhal.client.delegate.fallback import Cause, Unmappable, require, require_since
from nnhal.client.delegate.source import Converted, Source
from nnhal.client.tflite.graph import Operator, TfliteModel
from nnhal.client.tflite.mappings import MAPPINGS, ONLY_AS_NAMESAKE, SCALE_FREE
from nnhal.client.tflite.mappings.high_rank import flat_tensors
from nnhal.client.tflite.mappings.source_op import SourceOp, Target
from nnhal.common.model.enums import Version
from nnhal.common.model.graph import Model
from nnhal.common.model.operation_type import OperationType
from nnhal.common.model.tensor import describe_shape
from nnhal.common.operations.op import Aspect
from nnhal.common.validation.subgraphs import MAX_NESTING

_CAUSES = {Aspect.TYPE: Cause.TYPE, Aspect.RANK: Cause.RANK, Aspect.SHAPE: Cause.SHAPE}


def convert(model: TfliteModel, operators: Sequence[Operator], version: Version) -> Converted:
    """Builds one HAL model of `operators`, in the forms meant for `version`. Raises Unmappable."""
    target = Target(model, version, _Subgraphs(version).convert)
    origins: list[int] = []
    with _as_unmappable():
        for op in operators:
            _lower(target, op)
            origins += [op.index] * (len(target.builder.operations) - len(origins))
        outputs = [index for index in model.given_by(operators) if index in target.values]
        results = (target.values[index] for index in outputs)
        result = target.builder.finish(*results, relaxed=model.is_relaxed_on(version))
    # The user never sees the HAL model, so its operations and options are named without indexes.
    need = target.builder._valid().need
    detail = _without_positions(need.detail)
    return Converted(
        result,
        [model.tensors[index] for index in target.inputs],
        [model.tensors[index] for index in outputs],
        origins,
        need.version,
        need.operation.name + detail if need.operation else detail,
        _operand_names(target),
        {position: str(model.operators[index]) for position, index in enumerate(origins)},
    )


def _without_positions(text: str) -> str:
    """Shortens "input 8 (dilation_width)", since the file's operation has no input 8."""
    return re.sub(r"\b(?:input|output) \d+ \((\w+)\)", r"\1", text)


def _operand_names(target: Target) -> dict[int, str]:
    """Names each operand as the file's tensor, or else by its part in the HAL form."""
    names = {
        index: f"the {param.name} of the HAL's {node.op.name}"
        for node in target.builder._valid().nodes
        for param, index in node.bound()
    }
    for index, value in target.values.items():
        name = target.model.tensors[index].name
        names[value.index] = f"tensor {index}" + f" [{name}]" * bool(name)
    return names


def source_of(model: TfliteModel) -> Source:
    """Returns `model` as the delegate takes it."""
    return Source(model, lambda operators, version: convert(model, model.own(operators), version))


@contextmanager
def _as_unmappable(place: str = "") -> Iterator[None]:
    """Turns the builder's refusal into Unmappable. The innermost `place` given is kept."""
    try:
        yield
    except InvalidParameter as error:
        name = f"the HAL's {error.operation.name}: " if error.operation else ""
        cause = _CAUSES.get(error.aspect, Cause.OPTION)
        raise Unmappable(cause, name + error.fact, place) from None
    except Unmappable as error:
        error.place = error.place or place
        raise


class _Subgraphs:
    """Converts the graphs that IF and WHILE call, each of them once."""

    def __init__(self, version: Version) -> None:
        self._version = version
        self._done: dict[TfliteModel, Model] = {}
        self._callers: list[int] = []

    def convert(self, graph: TfliteModel) -> Model:
        if graph not in self._done:
            name = f"subgraph {graph.number}"
            require(graph.number not in self._callers, Cause.OPTION, f"{name} calls itself")
            too_deep = f"subgraphs nest more than {MAX_NESTING} deep"
            require(len(self._callers) < MAX_NESTING, Cause.OPTION, too_deep)
            require(not graph.is_stateful, Cause.OPTION, f"{name} keeps state between calls")
            self._callers.append(graph.number)
            self._done[graph] = self._whole(graph, f"in {name}, ")
            self._callers.pop()
        return self._done[graph]

    def _whole(self, graph: TfliteModel, place: str) -> Model:
        target = Target(graph, self._version, self.convert)

        def operands(indexes: tuple[int, ...]) -> Iterator[Value]:
            edge = SourceOp(target, Operator(0, "", indexes, (), {}))
            return map(edge.value, range(len(indexes)))

        with _as_unmappable(place):
            list(operands(graph.input_indexes))  # All of them, in order, read or not.
        for op in graph.live:
            with _as_unmappable(f"{place}{op}: "):
                _lower(target, op)
        with _as_unmappable(place):
            outputs: list[Value] = []
            for x in operands(graph.output_indexes):
                # Each of the HAL's outputs is a result of its own, and only CAST copies any type.
                own = x.producer is not None and x not in outputs
                like = Spec(x.scale, x.zero_point, x.type)
                outputs.append(x if own else target.builder.cast(x, out=like))
            return target.builder.finish(*outputs)


def _lower(target: Target, op: Operator) -> None:
    _check_mappable(target, op)
    source_op = SourceOp(target, op, flat_tensors(target.model, op))
    try:
        results = MAPPINGS[op.name](source_op)
    except (ValueError, IndexError, TypeError, ZeroDivisionError) as error:
        # Mappings count on what LiteRT checks, and it puts some checks off until it runs.
        raise Unmappable(Cause.OPTION, f"its operands are malformed: {error}") from None
    values = [results] if isinstance(results, Value) else results
    require(len(values) == len(op.outputs), Cause.OPTION, f"it has {len(op.outputs)} outputs")
    for position, (value, tensor) in enumerate(zip(values, source_op.outputs, strict=True)):
        place = f"output {position}"
        if value is None:
            unread = not target.model.readers[tensor.index]
            require(unread, Cause.OPTION, f"{place} is used, and the HAL form does not give it")
            continue
        spec = source_op.out(position)
        require(
            (value.type, value.scale, value.zero_point) == (spec.type, spec.scale, spec.zero_point),
            Cause.TYPE,
            f"the HAL form cannot give {place} its type, scale and zero point",
        )
        require(
            value.shape == source_op.carried(tensor),
            Cause.SHAPE,
            f"{place} has shape {describe_shape(tensor.shape)}, "
            f"but the HAL form gives {describe_shape(value.shape)}",
        )
        target.values[tensor.index] = value


def _check_mappable(target: Target, op: Operator) -> None:
    """Raises Unmappable for the reasons that apply to any kind of operation."""
    model = target.model
    require(op.name != "CUSTOM", Cause.NO_HAL_FORM, f"it is the custom operation {op.custom_name}")
    require(op.name != "DENSIFY", Cause.TYPE, "input 0 is sparse")
    if op.name not in MAPPINGS or op.name in ONLY_AS_NAMESAKE:
        later = OperationType.__members__.get(op.name)
        require_since(target.version, target.version if later is None else later.since, op.name)
    require(op.name in MAPPINGS, Cause.NO_HAL_FORM, f"the HAL has no form of {op.name}")
    for side, indexes in (("input", op.inputs), ("output", op.outputs)):
        for position, tensor in ((at, model.tensors[i]) for at, i in enumerate(indexes) if i >= 0):
            require(not tensor.unreadable, Cause.TYPE, f"{side} {position} {tensor.unreadable}")
            unscaled = tensor.type_name in ("INT8", "UINT8") and not tensor.is_quantized
            fault = f"{side} {position} is {tensor.type_name} with no scale"
            require(op.name in SCALE_FREE or not unscaled, Cause.TYPE, fault)
    require(op.index not in model.rejected, Cause.OPTION, model.rejected.get(op.index, ""))
    require(op.outputs, Cause.OPTION, "it has no output")
    require(not model.shares_state(op), Cause.OPTION, "its state is also used elsewhere")
    fixed = all(model.tensors[index].shape is not None for index in (*op.reads, *op.outputs))
    require(fixed, Cause.SHAPE, "its shapes depend on values that only a run supplies")
