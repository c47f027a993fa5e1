"""IF and WHILE. Either runs on the device with all of its subgraphs, or not at all."""

from collections.abc import Sequence

from nnhal.client.builder import Value
from nnhal.client.delegate.fallback import Cause, require
from nnhal.client.tflite.graph import Tensor
from nnhal.client.tflite.mappings.source_op import Mapper, SourceOp
from nnhal.common.model.tensor import describe_shape


def _require_shapes(given: Sequence[Tensor], wanted: Sequence[Tensor], who: str) -> None:
    """LiteRT lets a shape vary with the branch or the iteration, and the HAL does not."""
    found, fixed = (", ".join(describe_shape(t.shape) for t in side) for side in (given, wanted))
    require(found == fixed, Cause.SHAPE, f"{who} gives {found}, but the HAL needs {fixed}")


def if_(s: SourceOp) -> Sequence[Value]:
    branches = s.called()
    for name, branch in zip(("then", "else"), branches, strict=True):
        _require_shapes(branch.outputs, s.outputs, f"its {name} branch")
    condition, *x = map(s.value, range(s.count))
    then_model, else_model = map(s.subgraph, branches)
    return s.hal.if_(condition, then_model, else_model, x)


def while_(s: SourceOp) -> Sequence[Value]:
    condition, body = s.called()
    models = s.subgraph(condition), s.subgraph(body)
    _require_shapes(body.outputs, body.inputs, "its body")
    _require_shapes(body.outputs, s.outputs, "its body")
    return s.hal.while_(*models, list(map(s.value, range(s.count))))


MAPPINGS: dict[str, Mapper] = {"IF": if_, "WHILE": while_}
