"""Quirks that refuse what the reference runs, as late as the HAL lets them."""

from dataclasses import replace
from typing import NoReturn
from weakref import WeakKeyDictionary

from nnhal.common.hosting.device import PreparedModel
from nnhal.common.model.enums import Version
from nnhal.common.model.errors import GeneralFailure, InvalidModel
from nnhal.common.model.graph import Model
from nnhal.common.model.replies import ExecutionResult
from nnhal.common.model.request import Request
from nnhal.common.operations.definitions.convolution import DepthwiseConv2D
from nnhal.common.runtime.driver import Executable
from nnhal.common.validation.models import validate_signatures
from nnhal.common.validation.valid_model import InvalidOperation, Node, ValidModel
from nnhal.server.alterations import Execute, Parts, decline, wrap_executions
from nnhal.server.quirks.quirk import QUIRKS
from nnhal.server.quirks.replies import has_open_outputs
from nnhal.server.quirks.requantization import WEIGHTED
from nnhal.server.wrappers import DeviceWrapper, DriverWrapper, Runs

_VARIABLE_WEIGHTS = "what becomes of weights that are not constant"


def _why_variable(node: Node) -> str | None:
    is_variable = node.type in WEIGHTED and not node.inputs[1].has_data
    return "the weights are not constant" if is_variable else None


@QUIRKS.on_parts(
    clause="1.0/IPreparedModelCallback.hal: GENERAL_FAILURE if the preparation's task fails",
    decides=_VARIABLE_WEIGHTS,
)
def refuses_in_callback(parts: Parts) -> None:
    """Weights must be constant. A declined model launches, and then gets GENERAL_FAILURE."""

    class Late(DeviceWrapper):
        def prepare(self, model: ValidModel) -> PreparedModel:
            for index, reason in self.declined(model).items():
                raise GeneralFailure(f"operation {index} did not compile: {reason}")
            return self.inner.prepare(model)

    decline(parts, _why_variable)
    parts.host.device = Late(parts.host.device)


@QUIRKS.on_parts(
    clause="VtsHalNeuralnetworks.cpp, createPreparedModel: a driver in doubt says false",
    decides=_VARIABLE_WEIGHTS,
)
def cautious_support(parts: Parts) -> None:
    """Operations whose weights are not constant are called unsupported, and yet prepare and run."""

    class Cautious(DeviceWrapper):
        def declined(self, model: ValidModel) -> dict[int, str]:
            doubts = {node.index: why for node in model.nodes if (why := _why_variable(node))}
            return doubts | self.inner.declined(model)

    parts.host.device = Cautious(parts.host.device)


@QUIRKS.on_parts(
    clause="Android's validator checks signatures, and its CPU executor finds the rest as it runs"
)
def refuses_at_execution(parts: Parts) -> None:
    """A model whose shapes or parameters break a rule prepares, and every execution fails."""
    # By a model's first operation, which outlasts the copies that servicers make of the model.
    flaws: WeakKeyDictionary[Node, str] = WeakKeyDictionary()

    def flaw_of(model: ValidModel) -> str | None:
        return flaws.get(model.nodes[0]) if model.nodes else None

    class Late(DeviceWrapper):
        def validate(self, model: Model, version: Version) -> ValidModel:
            try:
                return self.inner.validate(model, version)
            except InvalidOperation as error:
                if model.referenced:  # Android's validator does compare a subgraph's shapes.
                    raise
                valid = validate_signatures(model, version, self.driver.extensions)
                flaws[valid.nodes[0]] = str(error)
                return valid

        def declined(self, model: ValidModel) -> dict[int, str]:
            return {} if flaw_of(model) else self.inner.declined(model)

        def prepare(self, model: ValidModel) -> PreparedModel:
            if not (flaw := flaw_of(model)):
                return self.inner.prepare(model)

            def fail(inputs: object) -> NoReturn:  # No driver is shown such a model.
                raise GeneralFailure(flaw)

            return PreparedModel(model, Runs(fail), parts.host.resources, 0)

    parts.host.device = Late(parts.host.device)


@QUIRKS.on_parts(clause='1.3/types.hal, inputIndexes: "There must be at least one"')
def needs_an_input(parts: Parts) -> None:
    """A model that has no inputs is invalid."""

    class Strict(DeviceWrapper):
        def validate(self, model: Model, version: Version) -> ValidModel:
            valid = self.inner.validate(model, version)
            if not model.input_indexes:
                raise InvalidModel("the model has no inputs")
            return valid

    parts.host.device = Strict(parts.host.device)


@QUIRKS.declares(
    wrap_executions,
    Version.V1_2,
    clause="1.2/IPreparedModel.hal promises success only if every tensor is fully specified",
)
def open_shapes_refused(
    model: ValidModel, request: Request, measure: bool, execute: Execute
) -> ExecutionResult:
    """An execution gets GENERAL_FAILURE if the model leaves an output's shape open."""
    result = execute()
    # An empty output can be declared in no other way, and Android's VTS requires it to work.
    if has_open_outputs(model) and all(0 not in shape.dimensions for shape in result.shapes):
        raise GeneralFailure("this device needs every output's shape at preparation")
    return result


class _DepthwiseOfSomething(DepthwiseConv2D):
    zero_sized = False


@QUIRKS.on_parts(
    Version.V1_2, clause="1.2/types.hal grants zero batches to CONV_2D, but not to this operation"
)
def empty_depthwise_refused(parts: Parts) -> None:
    """An execution gets GENERAL_FAILURE if DEPTHWISE_CONV_2D meets an input of zero batches."""

    class Refusing(DriverWrapper):
        def prepare(self, model: ValidModel) -> Executable:
            nodes = [
                replace(node, op=_DepthwiseOfSomething) if node.op is DepthwiseConv2D else node
                for node in model.nodes
            ]
            return self.inner.prepare(replace(model, nodes=nodes))

    parts.host.device.driver = Refusing(parts.host.device.driver)
