"""Runs the steps that fall back to LiteRT, building the interpreter for each only once."""

import itertools
import weakref

from nnhal.client.delegate.graph import Values
from nnhal.client.delegate.plan import Step
from nnhal.client.tflite.graph import RANDOM, Operator, TfliteModel
from nnhal.client.tflite.litert.process import release_interpreter
from nnhal.client.tflite.litert.submodel import Submodel

_KEYS = itertools.count()
_STATELESS_CUSTOM = "TFLite_Detection_PostProcess"


class LiteRtHost:
    """The host of one delegated model. Its interpreters are freed when it is closed or dropped."""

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
        submodel = Submodel(
            model, operators, [i for i in outputs if not model.tensors[i].is_opaque]
        )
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
