"""The subgraphs that an IF or a WHILE calls, each as a model of its own."""

from dataclasses import replace

from nnhal.client.delegate.fallback import Cause, Unmappable, require
from nnhal.client.tflite.graph import Operator, Tensor, TfliteModel
from nnhal.client.tflite.loading import resolved
from nnhal.client.tflite.reader import read_subgraph
from nnhal.common.support.errors import BadInput

_ROLES = {"IF": ("then", "else"), "WHILE": ("cond", "body")}
CONTROL_FLOW = tuple(_ROLES)


def passed_by(model: TfliteModel, op: Operator) -> list[Tensor]:
    """Returns the tensors that `op` passes to its subgraphs: all but an IF's condition."""
    return [model.tensors[index] for index in op.reads[op.name == "IF" :]]


def called_by(model: TfliteModel, op: Operator) -> list[TfliteModel]:
    """Returns the branches of an IF, or the condition and body of a WHILE. Raises Unmappable."""
    numbers = (op.options.get(f"{role}SubgraphIndex", 0) for role in _ROLES.get(op.name, ()))
    return [_subgraph(model, number, passed_by(model, op)) for number in numbers]


def _subgraph(caller: TfliteModel, number: int, passed: list[Tensor]) -> TfliteModel:
    """Loads a subgraph for inputs that have the shapes of `passed`."""
    require(not any(x.is_variable for x in passed), Cause.OPTION, "it is given a variable tensor")
    key = (number, tuple(tensor.shape for tensor in passed))
    if key not in caller.called:
        exists = 0 < number < len(caller.file.subgraphs)
        require(exists, Cause.OPTION, f"it calls subgraph {number}, which cannot be called")
        try:
            graph = read_subgraph(caller, number)
            fault = f"subgraph {number} takes {len(graph.inputs)} inputs, not {len(passed)}"
            require(len(graph.inputs) == len(passed), Cause.OPTION, fault)
            pairs = zip(graph.inputs, passed, strict=True)
            caller.called[key] = resolved(graph, [replace(t, shape=x.shape) for t, x in pairs])
        except BadInput as error:
            reason = str(error).removeprefix(f"{caller.name}: ")
            raise Unmappable(Cause.OPTION, reason, f"in subgraph {number}, ") from None
    return caller.called[key]
