"""Some operations of a model as a .tflite file of their own, and the host that runs them."""

import itertools
import weakref
from collections.abc import Mapping, Sequence
from copy import copy

from nnhal.client.delegate.graph import Values
from nnhal.client.delegate.plan import Step
from nnhal.client.tflite.graph import RANDOM, Operator, Table, TfliteModel
from nnhal.client.tflite.litert.process import Kernels, Mode, release_interpreter, run_litert
from nnhal.client.tflite.reader import integers
from nnhal.common.flatbuffer.writer import TfliteWriter
from nnhal.common.model.graph import Array

_KEYS = itertools.count()
_STATELESS_CUSTOM = "TFLite_Detection_PostProcess"


class Submodel(TfliteWriter):
    """A file of `operators` and their constants. Callers use the model's tensor indexes."""

    def __init__(
        self, model: TfliteModel, operators: Sequence[Operator], outputs: Sequence[int]
    ) -> None:
        super().__init__()
        self.inputs, self.outputs = model.needed_by(operators), tuple(outputs)
        self._model = model
        self._numbers = {-1: -1}
        for op in operators:
            self._add(op)
        if any(op.calls_subgraphs for op in operators):
            self._called = [self._subgraph(graph) for graph in model.file.subgraphs[1:]]
        self._content = self.finish(self._renumber(self.inputs), self._renumber(outputs))

    def run(
        self,
        values: Mapping[int, Array],
        choices: Sequence[Kernels] = tuple(Kernels),
        mode: Mode = "run",
        key: int | None = None,
    ) -> dict[int, Array]:
        """Returns the outputs by index, given `values` that hold the inputs. Raises LiteRtError."""
        inputs = {self._numbers[index]: values[index] for index in self.inputs if index in values}
        wanted = self._renumber(self.outputs)
        results, _ = run_litert(self._model, self._content, inputs, wanted, choices, mode, key)
        return {index: results[self._numbers[index]] for index in self.outputs}

    def _renumber(self, indexes: Sequence[int]) -> list[int]:
        for tensor in (self._model.tensors[i] for i in indexes if i not in self._numbers):
            table = self._copy_tensor(tensor.table, tensor.data)
            if tensor.shape is not None and tensor.shape != integers(table.shape):
                table.shape, table.shapeSignature = list(tensor.shape), None
            self._numbers[tensor.index] = len(self._tensors)
            self._tensors.append(table)
        return [self._numbers[index] for index in indexes]

    def _copy_tensor(self, original: Table, data: Array | None = None) -> Table:
        table = copy(original)
        if data is None and table.buffer:
            data = self._model.file.buffers[table.buffer].data
        table.buffer = self._buffer(data)
        return table

    def _copy_operator(self, original: Table) -> Table:
        table = copy(original)
        table.opcodeIndex = self._code(self._model.file.operatorCodes[table.opcodeIndex])
        return table

    def _add(self, op: Operator) -> None:
        table = self._copy_operator(op.table)
        table.inputs, table.outputs = self._renumber(op.inputs), self._renumber(op.outputs)
        table.intermediates = self._renumber(integers(table.intermediates))
        self._operators.append(table)

    def _subgraph(self, original: Table) -> Table:
        graph = copy(original)
        graph.tensors = [self._copy_tensor(table) for table in graph.tensors or ()]
        graph.operators = [self._copy_operator(table) for table in graph.operators or ()]
        return graph


class LiteRtHost:
    """Runs the steps of one model that fall back, building the interpreter for each only once.

    The interpreters are freed when it is closed or dropped.
    """

    def __init__(self, model: TfliteModel) -> None:
        self._model = model
        self._steps: dict[Step, tuple[Submodel, int | None]] = {}

    def run(self, step: Step, values: Values) -> Values:
        submodel, key = self._steps.get(step) or self._steps.setdefault(step, self._load(step))
        return submodel.run(values, key=key)

    def close(self) -> None:
        for _, key in list(self._steps.values()):
            if key is not None:
                release_interpreter(key)

    def _load(self, step: Step) -> tuple[Submodel, int | None]:
        """Returns the step's file, and the key for its interpreter if that can be reused."""
        model = self._model
        operators = model.own(step.operators)
        outputs = list(model.given_by(operators))
        if stateful := [op.index for op in operators if model.shares_state(op)]:
            # State cannot pass between interpreters, so what built it up is run again, and
            # what that reads is kept for later steps.
            outputs = list({*outputs, *(index for op in operators for index in op.outputs)})
            operators += [o for o in model.live if o.index < stateful[0] and model.shares_state(o)]
            operators.sort(key=lambda op: op.index)
        outputs = [index for index in outputs if not model.tensors[index].is_opaque]
        submodel = Submodel(model, operators, outputs)
        if any(map(self._outlives_reset, operators)):
            return submodel, None
        weakref.finalize(self, release_interpreter, key := next(_KEYS))
        return submodel, key

    def _outlives_reset(self, op: Operator) -> bool:
        """Whether `op` may hold state that only a new interpreter starts afresh.

        LiteRT resets the variable tensors of the main subgraph, and nothing else: not resources,
        random generators, or the variables of other subgraphs.
        """
        model = self._model
        names = model.operation_names if op.calls_subgraphs else {op.name}
        called = model.file.subgraphs[1:] if op.calls_subgraphs else ()
        return (
            model.uses_resources(op)
            or (not names.isdisjoint((*RANDOM, "CUSTOM")) and op.custom_name != _STATELESS_CUSTOM)
            or any(tensor.isVariable for graph in called for tensor in graph.tensors or ())
        )


class LiteRtTimer:
    """Times the unchanged file as an app runs it: with XNNPACK, on one interpreter."""

    def __init__(self, model: TfliteModel, inputs: Sequence[Array]) -> None:
        self._model, self._key = model, next(_KEYS)
        self._inputs = dict(zip(model.input_indexes, inputs, strict=True))
        weakref.finalize(self, release_interpreter, self._key)

    def __call__(self) -> float:
        """Returns the seconds of one run, from arrays to arrays. Raises LiteRtError."""
        model, kernels = self._model, [Kernels.XNNPACK]
        timed, _ = run_litert(
            model, model.content, self._inputs, model.output_indexes, kernels, "time", self._key
        )
        (seconds,) = timed.values()
        return float(seconds)
